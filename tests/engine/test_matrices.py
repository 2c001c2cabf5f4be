"""Every storage gives what NumPy gives on the plain array."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

from logitkit.errors import InputError
from logitkit.links import LOGIT
from logitkit.matrices import Indicators, for_fitting, from_array, from_blocks
from logitkit.matrices.narrow import narrowed


def stored(kind, n, p, rng):
    X = rng.normal(size=(n, p)) * (rng.random((n, p)) < 0.6)
    if kind == "coded":
        codes = rng.integers(-1, 6, n)
        blocks = [Indicators(codes, 6, X[:, 0]), X, Indicators(codes % 2, 2), Indicators(codes[::-1], 6)]
        dummies = codes[:, None] == np.arange(6)
        whole = np.hstack([dummies * X[:, :1], X, np.eye(2)[codes % 2], dummies[::-1]])
        return from_blocks(blocks, n, True, compiled=True), whole
    if kind == "float32":
        X = X.astype(np.float32)
    if kind == "unsorted":
        return from_array(sparse.csr_array(X[:, ::-1])[:, np.arange(p)[::-1]], True, compiled=True), X
    given = {"fortran": np.asfortranarray, "csc": sparse.csc_matrix}.get(kind, np.asarray)(X)
    return from_array(given, True, compiled=kind != "plain"), X


@pytest.mark.parametrize("kind", ["plain", "c", "fortran", "float32", "csc", "unsorted", "coded"])
@pytest.mark.parametrize(("n", "p"), [(1, 1), (7, 3), (1301, 4), (523, 9), (610, 170)])
def test_products(kind, n, p):
    rng = np.random.default_rng(n)
    matrix, X = stored(kind, n + 5, p, rng)
    centre = matrix.typical_row(np.arange(5))
    centre[0] = 0
    columns = rng.permutation(matrix.n_columns)[: matrix.n_columns - p % 2]
    matrix = pickle.loads(pickle.dumps(matrix.centred(centre).select(columns).part(2, n + 2)))
    A = (np.column_stack([np.ones(n + 5), X]) - centre)[2 : n + 2, columns]
    coef, weights, offset = rng.normal(size=(5, A.shape[1])), rng.random(n), rng.normal(size=n)
    gram, close = (
        A.T * weights @ A,
        lambda got, expected, tolerance=1e-11: assert_allclose(got, expected, 1e-11, tolerance),
    )

    assert_array_equal(matrix.to_dense(), A)
    assert_array_equal(matrix.to_sparse().toarray(), A)
    assert_array_equal(matrix.take(np.array([n - 1, 0])).to_dense(), A[[n - 1, 0]])
    assert_array_equal(matrix.with_columns(np.array([0]), weights[None]).to_dense(), np.c_[weights, A[:, 1:]])
    close(matrix.matvec(coef), coef @ A.T)
    close(matrix.matvec(coef[0]), A @ coef[0])
    close(matrix.rmatvec(weights), weights @ A)
    close(matrix.rmatvec(np.stack([weights, offset])), np.stack([weights, offset]) @ A)
    close(matrix.gram(weights), gram)
    close(matrix.gram(weights, rough=True), gram, 1e-6 * gram.max())
    close(matrix.gram_diagonal(weights), gram.diagonal())
    close(matrix.moments(weights), [gram.diagonal(), weights @ A])
    close(matrix.column_sums(None), A.sum(axis=0))
    close(matrix.gram_times(weights, coef[0]), gram @ coef[0])
    close(matrix.quadratic_forms(gram), np.einsum("ij,ij->i", A @ gram, A))

    y, eta = rng.integers(0, 2, n) * 1.0, A @ coef[0] + offset
    sweep = matrix.sweep(LOGIT, coef[0], y, weights, offset)
    close(sweep.loss, weights @ (np.logaddexp(0, eta) - y * eta))
    close(sweep.gradient, weights * (special.expit(eta) - y) @ A)

    y, eta = rng.integers(0, 6, n), np.vstack([np.zeros(n), coef @ A.T])
    sweep, P = matrix.softmax_sweep(coef, y, weights), special.softmax(eta, axis=0)
    close(sweep.loss, -weights @ special.log_softmax(eta, axis=0)[y, np.arange(n)])
    close(sweep.gradient, (P - np.eye(6)[:, y])[1:] * weights @ A)
    close(sweep.probabilities, P)
    close(matrix.softmax_times(P, weights, coef), (P * (eta - (P * eta).sum(axis=0)))[1:] * weights @ A)
    close(matrix.pair_grams(P)[5], A.T * P[1] * P[2] @ A)


@pytest.mark.parametrize("kind", ["c", "fortran", "float32", "csc", "coded"])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_sweep_of_one_view_finds_the_column_sums_of_another(kind, is_weighted, monkeypatch):
    rng, n = np.random.default_rng(0), 4_501
    matrix, X = stored(kind, n + 2, 5, rng)
    matrix, A = matrix.noting_sums(), np.column_stack([np.ones(n + 2), X])[2:]
    weights, other = rng.random(n) if is_weighted else None, rng.random(n)
    centre = matrix.typical_row(np.arange(5)) + 0.0
    centre[0] = 0
    coef, y = rng.normal(size=matrix.n_columns), rng.integers(0, 2, n) * 1.0
    first, second = (matrix.centred(centre).part(2, n + 2).sweep(LOGIT, coef, y, weights, None) for _ in range(2))
    assert first.loss == second.loss
    assert_array_equal(first.gradient, second.gradient)

    view = matrix.part(2, n + 2)
    assert_allclose(view.column_sums(other), other @ A, 1e-11, 1e-11)
    assert_allclose(matrix.take(np.arange(n + 2) * 0).part(2, n + 2).column_sums(None)[1:], n * X[0], 1e-6)
    monkeypatch.setattr(type(view), "_run", None)  # so that nothing can be read
    assert_allclose(view.column_sums(weights), A.sum(axis=0) if weights is None else weights @ A, 1e-11, 1e-11)


@pytest.mark.parametrize("n_jobs", [1, 3])
def test_a_narrow_copy_of_many_sparse_rows(n_jobs):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.normal(size=(30_001, 80)) * (rng.random((30_001, 80)) < 0.5))
    columns = np.array([0, 3, 4, 41, 79])
    narrow = narrowed(from_array(X, True).part(5, 30_000), columns, n_jobs)
    assert_array_equal(narrow.to_dense()[:, 1:], X[5:30_000][:, columns[1:] - 1].toarray())


@pytest.mark.parametrize("order", "CF")
def test_a_mostly_empty_array_is_stored_as_sparse_with_the_same_entries(order):
    rng = np.random.default_rng(0)
    X = np.eye(60)[rng.integers(0, 60, 20_000)]
    X[:, 7] = rng.normal(size=20_000)
    X[:300] = rng.normal(size=(300, 60))  # far more than the probe led it to expect
    matrix = for_fitting(np.asarray(X, order=order), True, None)
    assert matrix.entries_per_row < 10
    assert_array_equal(matrix.to_dense()[:, 1:], X)


def test_repeated_sparse_entries_are_summed_in_a_copy():
    X = sparse.csr_matrix((np.array([1.0, 2, 4, 8]), np.array([1, 0, 1, 1]), np.array([0, 3, 4])), shape=(2, 2))
    assert_array_equal(from_array(X, False, compiled=True).gram_diagonal(np.ones(2)), [4, 89])
    assert X.indices.tolist() == [1, 0, 1, 1]


def test_sparse_indices_out_of_range_are_refused():
    X = sparse.csr_matrix(np.eye(3))
    X.indices[1] = 7
    with pytest.raises(InputError, match="outside its shape"):
        from_array(X, False, compiled=True)


@pytest.mark.parametrize("order", "CF")
def test_single_columns_and_many_grams_match_the_dense_matrix(order):
    rng = np.random.default_rng(0)
    X, weights = np.asarray(rng.normal(size=(700, 5)), order=order), rng.random((9, 700))
    expected = np.column_stack([np.ones(700), X - 2])[:, [3, 0, 5]]
    for compiled in (False, True):
        matrix = from_array(X, True, compiled).centred(np.r_[0.0, np.full(5, 2.0)]).select(np.array([3, 0, 5]))
        np.testing.assert_allclose(np.column_stack([matrix.column(j) for j in range(3)]), expected)
        np.testing.assert_allclose(matrix.grams(weights), np.einsum("ki,ia,ib->kab", weights, expected, expected))
