"""A result's attributes, each read from its `Estimates`."""

from operator import attrgetter
from typing import Any

from logitkit.arrays import Floats
from logitkit.design import Design
from logitkit.design.tables import to_frame
from logitkit.design.values import Level
from logitkit.inference import intervals
from logitkit.inference.descriptions import Description
from logitkit.inference.estimates import Estimates, Statistics


def _view(path: str) -> Any:
    """A read-only attribute that is found at `path` in the result's estimates."""
    return property(attrgetter(f"estimates.{path}"))


class Attributes:
    estimates: Estimates

    model: str = _view("model.family.name")
    link: str = _view("model.family.link.name")
    design: Design = _view("model.design")
    formula: str | None = _view("model.formula")
    outcome: str = _view("model.outcome")
    classes: tuple[Level, ...] | None = _view("model.classes")
    event: Level | None = _view("model.event")
    roles: dict[str, str] = _view("model.roles")
    terms: list[str] = _view("model.terms")
    coef: Floats = _view("model.coef")
    thresholds: Floats | None = _view("model.thresholds")
    params: Floats = _view("model.params")
    param_names: list[str] = _view("model.param_names")

    se: Floats = _view("se")
    se_model: Floats = _view("se_model")
    thresholds_se: Floats | None = _view("thresholds_se")
    z: Floats = _view("z")
    errors: Floats = _view("errors")
    covariance: Floats = _view("covariance")
    root: Floats | None = _view("root")
    cov_type: str = _view("cov_type")
    df_resid: int | None = _view("df_resid")
    weight_type: str | None = _view("weight_type")
    profiles: Floats | None = _view("profiles")

    statistics: Statistics = _view("statistics")
    loglik: float = _view("loglik")
    penalized_loglik: float | None = _view("penalized_loglik")
    deviance: float = _view("deviance")
    null_deviance: float = _view("null_deviance")
    aic: float = _view("aic")
    bic: float = _view("bic")
    mcfadden_r2: float = _view("mcfadden_r2")
    nobs: int = _view("nobs")
    sum_weights: float = _view("sum_weights")
    n_params: int = _view("n_params")
    n_nonzero: int = _view("n_nonzero")
    n_clusters: int | None = _view("n_clusters")
    n_strata: int | None = _view("n_strata")
    n_informative_strata: int | None = _view("n_informative_strata")
    n_imputations: int | None = _view("n_imputations")
    n_absorbed: int = _view("n_absorbed")
    descriptions: dict[str, Description] = _view("descriptions")

    method: str = _view("method")
    penalty: str | None = _view("penalty")
    separation: Any = _view("separation")
    converged: bool = _view("converged")
    notes: list[str] = _view("notes")
    library: str = _view("library")

    @property
    def p(self) -> Floats:
        """The p-values of the summary: Wald's, or those of any `profiles`."""
        return self.estimates.model.like_coef(intervals.limits(self.estimates, 0.95)[:, 2])

    @property
    def quadrature(self) -> int | None:
        """A mixed fit's number of points for each effect, where 1 is Laplace's method."""
        return None if self.estimates.variances is None else self.estimates.variances.quadrature

    def _frame(self, columns: dict[str, Any]) -> Any:
        return to_frame(columns, self.library)
