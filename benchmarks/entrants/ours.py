"""logitkit's estimator, always at its defaults."""

from typing import Any

from benchmarks.lane import Task, Trial
from benchmarks.storage import Data


def _coefficients(model: Any) -> tuple:
    return model.coef_, model.intercept_


def fit(data: Data, task: Task, layout: str = "rows") -> Trial:
    from logitkit import LogitRegression

    X, y, weights = data.matrix(layout), data.y, data.weights
    return Trial(lambda: LogitRegression(alpha=task.alpha, l1_ratio=task.l1_ratio).fit(X, y, weights), _coefficients)


def sgd(data: Data, task: Task) -> Trial:
    from logitkit import SGD, LogitRegression

    X, y = data.X, data.y
    return Trial(lambda: LogitRegression(solver=SGD(n_iters=5), random_state=0).fit(X, y), _coefficients)


def path(data: Data, task: Task) -> Trial:
    from logitkit import logit_path

    X, y, alphas = data.X, data.y, task.alphas(data)
    return Trial(lambda: logit_path(X, y, alphas=alphas, l1_ratio=task.l1_ratio), lambda p: (p.coefs, p.intercepts))
