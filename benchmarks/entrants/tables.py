"""Entrants that start from a frame and end with standard errors. Each answers with its fitted probabilities."""

from collections.abc import Callable
from functools import partial
from typing import Any

from benchmarks.lane import Entrant, Task, Trial, decades
from benchmarks.storage import Data


def our_fit(data: Data, model: str = "logit", library: str = "pandas", **options: Any) -> Any:
    import logitkit as lk

    return getattr(lk, model)(data.formula, getattr(data, library), **options)


def statsmodels_fit(data: Data, model: str = "logit", **options: Any) -> Any:
    import statsmodels.formula.api as smf

    return getattr(smf, model)(data.formula, data.pandas).fit(disp=False, **options)


def rustystats_terms(data: Data) -> dict:
    return {name: {"type": "categorical" if name in data.categories else "linear"} for name in data.predictors}


def rustystats_fit(data: Data, **options: Any) -> Any:
    import rustystats

    return rustystats.glm_dict("y", rustystats_terms(data), data.polars, family="binomial").fit(**options)


def glum_model(tol: float, robust: bool = False) -> Any:
    from glum import GeneralizedLinearRegressor

    return GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True, robust=robust, gradient_tol=tol)


def glum_columns(data: Data) -> Callable[[], Any]:
    """It cannot read text, so turning any into categories is part of its work."""
    X = data.pandas[data.predictors]
    text = {name: "category" for name in data.categories if X[name].dtype != "category"}
    return lambda: X.astype(text) if text else X


def logitkit(data: Data, task: Task, **options: Any) -> Trial:
    def run() -> tuple:
        fit = our_fit(data, **options)
        return fit, fit.se

    return Trial(run, lambda result: result[0].predict(data.pandas))


def _statsmodels(model: str, data: Data, task: Task, tol: float) -> Trial:
    def run() -> tuple:
        fit = statsmodels_fit(data, model, tol=tol)
        return fit, fit.bse

    return Trial(run, lambda result: result[0].predict())


def _rustystats(data: Data, task: Task, tol: float) -> Trial:
    def run() -> tuple:
        fit = rustystats_fit(data, tol=tol)
        return fit, fit.bse()

    return Trial(run, lambda result: result[0].predict(data.polars))


def _glum(data: Data, task: Task, tol: float) -> Trial:
    columns = glum_columns(data)

    def run() -> tuple:
        model = glum_model(tol).fit(columns(), data.y, store_covariance_matrix=True)
        return model, model.std_errors()

    return Trial(run, lambda result: result[0].predict(columns()))


def statsmodels(model: str) -> Entrant:
    return Entrant("statsmodels", "", partial(_statsmodels, model), "main", decades(0, -8))


GLUM = Entrant("glum", "", _glum, "main", decades(-1, -9))
STATSMODELS = statsmodels("logit")
RUSTYSTATS = Entrant("rustystats", "", _rustystats, "main", decades(-1, -10))
