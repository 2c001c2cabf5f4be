"""Peers that fit arrays. Each answers with (coefficients, intercepts), one set for each alpha of the task."""

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.lane import Entrant, Task, Trial, decades
from benchmarks.storage import Data

CORES = os.cpu_count()
ROWS, COLUMNS = {"layout": "rows"}, {"layout": "columns"}
MAX_ITER = 10_000  # so that the tolerance alone decides when a peer stops


def _warm_started(model_at: Callable[[float], Any], X: Any, data: Data, alphas: list[float]) -> Trial:
    """Fit an estimator at each alpha in turn, starting from the fit before."""
    rows = (X, data.y) if data.weights is None else (X, data.y, data.weights)

    def run() -> list:
        model = model_at(alphas[0]).fit(*rows)
        fits = [(model.coef_.copy(), np.copy(model.intercept_))]
        for alpha in alphas[1:]:
            model.set_params(alpha=model_at(alpha).alpha, warm_start=True).fit(*rows)
            fits.append((model.coef_.copy(), np.copy(model.intercept_)))
        return fits

    return Trial(run, lambda fits: tuple(zip(*fits, strict=True)))


def _sklearn(solver: str, data: Data, task: Task, tol: float, layout: str) -> Trial:
    from sklearn.linear_model import LogisticRegression

    model = partial(LogisticRegression, l1_ratio=task.l1_ratio, solver=solver, tol=tol, max_iter=MAX_ITER)
    return _warm_started(lambda alpha: model(alpha=alpha), data.matrix(layout), data, task.alphas(data))


def _intelex(solver: str, data: Data, task: Task, tol: float, layout: str) -> Trial:
    os.environ["SKLEARNEX_PREVIEW"] = "1"  # enables its own newton-cg
    from sklearnex.linear_model import LogisticRegression

    model = partial(LogisticRegression, solver=solver, tol=tol, max_iter=MAX_ITER)
    # With C=inf it would hand the fit to scikit-learn.
    return _warm_started(lambda a: model(C=1 / a if a else 1e12), data.matrix(layout), data, [task.alpha])


def _glum(solver: str, data: Data, task: Task, tol: float, layout: str) -> Trial:
    from glum import GeneralizedLinearRegressor

    X, alphas = data.matrix(layout), np.array(task.alphas(data)) / len(data.y)
    penalty = {"alpha": list(alphas), "alpha_search": True} if task.depth else {"alpha": alphas[0]}
    options = {"family": "binomial", "l1_ratio": task.l1_ratio, "solver": solver, "max_iter": MAX_ITER}
    return Trial(
        lambda: GeneralizedLinearRegressor(gradient_tol=tol, **options, **penalty).fit(X, data.y, data.weights),
        lambda fit: (fit.coef_path_, fit.intercept_path_) if task.depth else (fit.coef_, fit.intercept_),
    )


def _skglm(data: Data, task: Task, tol: float, layout: str) -> Trial:
    from skglm import SparseLogisticRegression

    X, n = data.matrix(layout), len(data.y)
    model = partial(SparseLogisticRegression, l1_ratio=task.l1_ratio, max_iter=MAX_ITER)
    model(alpha=1e-3, max_iter=2).fit(X[:100, :5].copy(), np.arange(100) % 2)  # compiles, outside the time cap
    return _warm_started(lambda alpha: model(alpha=alpha, tol=tol), X, data, [a / n for a in task.alphas(data)])


def _liblinear(flags: str, data: Data, task: Task, tol: float) -> Trial:
    from liblinear.liblinearutil import train

    X, y = sparse.csr_matrix(data.X), 2.0 * data.y - 1
    cost = 1 / task.alpha if task.alpha else 1e12  # it cannot switch its penalty off
    options = f"-s {6 if task.l1_ratio else 0} -c {cost} -e {tol} -B 1 -R -q {flags}"  # -R frees the intercept
    train(y[:2], X[:2], "-q")  # compiles its converter, outside the time cap
    return Trial(lambda: train(y, X, options), lambda model: model.get_decfun(model.get_labels().index(1)))


def _approach(data: Data, task: Task, steps: int) -> Any:
    """Return the task's alphas for the mean loss, after `steps` larger ones: path solvers can gain from a run-up."""
    alphas = np.array(task.alphas(data))
    return np.r_[alphas[0] * 2.0 ** np.arange(steps, 0, -1), alphas] / len(data.y)


def _adelie(inner: float, data: Data, task: Task, tol: float, threads: int, run_up: int = 0) -> Trial:
    import adelie

    X, n_classes = data.matrix("columns"), data.y.max() + 1
    outputs = n_classes if n_classes > 2 else 1
    y = np.eye(n_classes)[data.y] if outputs > 1 else data.y.astype(float)
    family = adelie.glm.multinomial if outputs > 1 else adelie.glm.binomial
    wrap = adelie.matrix.sparse if sparse.issparse(X) else adelie.matrix.dense
    path = _approach(data, task, run_up) / outputs  # its multinomial loss is divided by the number of classes
    options = {"alpha": task.l1_ratio, "irls_tol": tol, "tol": inner * tol, "early_exit": False, "progress_bar": False}

    def read(state: Any) -> tuple:
        coefs = state.betas.toarray()[run_up:].reshape(-1, X.shape[1], outputs)
        return coefs.transpose(0, 2, 1), state.intercepts[run_up:]

    return Trial(
        lambda: adelie.grpnet(wrap(X, n_threads=threads), family(y), lmda_path=path, n_threads=threads, **options), read
    )


def _glmnet(data: Data, task: Task, tol: float, run_up: int = 0) -> Trial:
    from glmnet import LogNet, MultiClassNet
    from glmnet.paths.fastnet import FastNetControl

    X, multiclass, path = data.matrix("columns"), data.y.max() > 1, _approach(data, task, run_up)
    model = partial(MultiClassNet if multiclass else LogNet, alpha=task.l1_ratio, standardize=False)
    control = FastNetControl(thresh=tol, fdev=0.0, devmax=1.0)  # no early end to the path

    def read(fit: Any) -> tuple:
        return (fit.coefs_.transpose(0, 2, 1) if multiclass else fit.coefs_)[run_up:], fit.intercepts_[run_up:]

    return Trial(lambda: model(lambda_values=path.copy(), control=control).fit(X, data.y), read)


def sklearn(solver: str) -> Entrant:
    layouts = (COLUMNS, ROWS) if solver == "newton-cd" else (ROWS, COLUMNS)
    return Entrant("scikit-learn", solver, partial(_sklearn, solver), "main", decades(-1, -11), layouts)


def intelex(solver: str) -> Entrant:
    return Entrant(
        "scikit-learn-intelex", solver, partial(_intelex, solver), "intelex", decades(2, -9), (ROWS, COLUMNS)
    )


def glum(solver: str) -> Entrant:
    return Entrant("glum", solver, partial(_glum, solver), "main", decades(-1, -9), (COLUMNS, ROWS))


def adelie(inner: float, run_ups: tuple[int, ...] = (0,)) -> Entrant:
    """Adelie with its coordinate-descent tolerance at `inner` times its IRLS tolerance."""
    variants = tuple({"threads": threads, "run_up": steps} for steps in run_ups for threads in (CORES, 1))
    return Entrant("adelie", f"tol/irls_tol={inner:g}", partial(_adelie, inner), "adelie", decades(0, -10), variants)


SKGLM = Entrant("skglm", "", _skglm, "main", decades(-2, -10), (COLUMNS,))
GLMNET = Entrant("glmstar", "", _glmnet, "glmnet", decades(-3, -13))
LIBLINEAR = Entrant("liblinear-official", "", partial(_liblinear, ""), "main", decades(-1, -9))
MULTICORE = Entrant("liblinear-multicore", "", partial(_liblinear, f"-m {CORES}"), "multicore", decades(-1, -9))
