"""Each textbook solver against its formula, written out."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.special import expit

import logitkit as lk
from tests.recorded import FAULTS, read

short = pytest.mark.filterwarnings("ignore::logitkit.errors.ConvergenceWarning")

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3)) + np.eye(3)[1]
y = 1 * (rng.random(120) < expit(X @ [1, -1, 0.3]))
A = np.column_stack([np.ones(120), X])


def params(model):
    return np.r_[model.intercept_, model.coef_[0]]


def mean_loss(w):
    return np.mean(np.logaddexp(0, A @ w) - y * (A @ w))


@short
@pytest.mark.parametrize(("eta", "n_iters", "eps"), [(0.01, 50, 1e-8), (0.5, 1e4, 1e-6)])
def test_gradient_descent(eta, n_iters, eps):
    w, losses = np.zeros(4), [np.log(2)]
    while len(losses) <= n_iters and (len(losses) < 2 or abs(losses[-1] - losses[-2]) >= eps):
        w = w - eta * A.T @ (expit(A @ w) - y) / len(y)
        losses.append(mean_loss(w))
    model = lk.LogitRegression(solver=lk.GradientDescent(eta, n_iters, eps)).fit(X, y)
    assert_allclose(params(model), w, rtol=1e-12)
    assert_allclose(model.history_, losses[1:], rtol=1e-12)
    assert model.n_iter_ == len(losses) - 1


@short
@pytest.mark.parametrize("store", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_sgd(store):
    shuffler, w, t = np.random.default_rng(7), np.zeros(4), 0
    for _ in range(3):
        for i in shuffler.permutation(len(y)):
            w, t = w - 2 / (30 + t) * (expit(A[i] @ w) - y[i]) * A[i], t + 1
    model = lk.LogitRegression(random_state=7).fit_sgd(store(X), y, n_iters=3, t0=2, t1=30)
    assert_allclose(params(model), w, rtol=1e-12)
    assert_allclose(model.history_[-1], mean_loss(w), rtol=1e-12)


@pytest.mark.parametrize("alpha", [0, 30])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_partial_fit_approaches_the_optimum(alpha, n_classes):
    features = np.random.default_rng(1).normal(size=(6000, 3))
    labels = np.argmax(features[:, :n_classes] + np.random.default_rng(2).gumbel(size=(6000, n_classes)), axis=1)
    model = lk.LogitRegression(alpha, random_state=0, solver=lk.SGD(t0=10, t1=100))
    model.partial_fit(features[:1], labels[:1], classes=range(n_classes))
    for rows in np.array_split(np.arange(1, 6000), 10):
        model.partial_fit(features[rows], labels[rows])
    assert model.t_ == 6000
    assert_allclose(model.coef_, lk.LogitRegression(alpha).fit(features, labels).coef_, atol=0.12)


@short
@pytest.mark.parametrize("max_iter", [1, 2, 3])
def test_irls(max_iter):
    w = np.zeros(4)
    for _ in range(max_iter):
        mu = expit(A @ w)
        S = np.diag(mu * (1 - mu))
        w = np.linalg.inv(A.T @ S @ A) @ A.T @ (S @ A @ w + y - mu)
    assert_allclose(params(lk.LogitRegression(solver=lk.IRLS(max_iter=max_iter)).fit(X, y)), w, rtol=1e-10)


def test_irls_halves_a_step_that_overshoots():
    data = read("newton_overshoot.csv")
    model = lk.LogitRegression(solver="irls").fit(data[["x1", "x2"]], data["y"])
    assert_allclose(params(model), FAULTS["newton_overshoot"]["expect"]["coef"], rtol=1e-7)
    assert (np.diff(model.history_) <= 1e-12).all()


@pytest.mark.parametrize("solver", ["gd", "sgd", lk.IRLS(max_iter=1), lk.IRLS(tol=1e3)], ids=str)
def test_a_solver_that_ends_short_says_so_and_does_not_overflow(solver):
    with pytest.warns(lk.ConvergenceWarning, match='short of the optimum.*solver="auto"'):
        model = lk.LogitRegression(solver=solver, random_state=0).fit(X * 1e6, y)
    assert np.isfinite(model.history_).all()
    assert np.isfinite(model.predict_log_proba(X * 1e6)).all()


def test_a_solver_that_reaches_the_optimum_is_silent():
    model = lk.LogitRegression(solver=lk.GradientDescent(eta=1, eps=1e-14)).fit(X, y)
    assert_allclose(params(model), params(lk.LogitRegression().fit(X, y)), atol=1e-5)


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: lk.GradientDescent(eta=0), "eta"),
        (lambda: lk.SGD(n_iters=2.5), "n_iters"),
        (lambda: lk.IRLS("a"), "tol"),
    ],
)
def test_bad_settings_are_named(make, name):
    with pytest.raises(ValueError, match=name):
        make()
