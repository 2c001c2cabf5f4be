"""Entrants that start from a frame and end with standard errors. Each answers with its fitted probabilities."""

from typing import Any

from benchmarks.lane import Entrant, Task, Trial, decades
from benchmarks.storage import Data


def our_fit(data: Data, **options: Any) -> Any:
    import logitkit as lk

    return lk.logit(data.formula, data.pandas, **options)


def statsmodels_fit(data: Data, **options: Any) -> Any:
    import statsmodels.formula.api as smf

    return smf.logit(data.formula, data.pandas).fit(disp=False, **options)


def rustystats_fit(data: Data, **options: Any) -> Any:
    import rustystats

    terms = {name: {"type": "categorical" if name in data.categories else "linear"} for name in data.predictors}
    return rustystats.glm_dict("y", terms, data.polars, family="binomial").fit(**options)


def logitkit(data: Data, task: Task) -> Trial:
    def run() -> tuple:
        fit = our_fit(data)
        return fit, fit.se

    return Trial(run, lambda result: result[0].predict(data.pandas))


def _statsmodels(data: Data, task: Task, tol: float) -> Trial:
    def run() -> tuple:
        fit = statsmodels_fit(data, tol=tol)
        return fit, fit.bse

    return Trial(run, lambda result: result[0].predict())


def _rustystats(data: Data, task: Task, tol: float) -> Trial:
    def run() -> tuple:
        fit = rustystats_fit(data, tol=tol)
        return fit, fit.bse()

    return Trial(run, lambda result: result[0].predict(data.polars))


def _glum(data: Data, task: Task, tol: float) -> Trial:
    from glum import GeneralizedLinearRegressor

    X = data.pandas[data.predictors]

    def run() -> tuple:
        model = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True, robust=False, gradient_tol=tol)
        return model.fit(X, data.y, store_covariance_matrix=True), model.std_errors()

    return Trial(run, lambda result: result[0].predict(X))


GLUM = Entrant("glum", "", _glum, "main", decades(-1, -9))
STATSMODELS = Entrant("statsmodels", "", _statsmodels, "main", decades(0, -8))
RUSTYSTATS = Entrant("rustystats", "", _rustystats, "main", decades(-1, -10))
