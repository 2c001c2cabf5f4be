"""A model with its likelihood and covariance, and the figures that follow from those alone."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import InputError
from logitkit.inference.records import Statistics
from logitkit.inference.wald import lengths
from logitkit.model.model import Model

CLASS_WEIGHTS = "(class weights)"  # what `roles` calls weights that include a classifier's
NOT_IN_LIKELIHOOD = {"cluster": "the clusters", "survey": "the survey design (sampling weights, strata and clusters)"}


def _statistic(name: str) -> Any:
    return property(lambda self: getattr(self.statistics, name))


@dataclass(frozen=True, eq=False, repr=False)
class Estimates(Model):
    """The figures of a `Result`, which describes them."""

    method: str  # "mle", "firth" or "penalized"
    statistics: Statistics
    notes: list[str]
    separation: Any = None  # None, or an object whose `terms` have no finite maximum-likelihood estimate
    penalty: str | None = None  # in words
    converged: bool = True
    # The covariance of `params` is root @ root.T. For a raw cubic or a timestamp, x'Cx would cancel to noise where
    # |root'x| keeps its digits. An aliased parameter's row is zero, and a penalised fit has None.
    root: Floats | None = None
    cov_type: str = "model"  # or "HC0", "HC1", "HC3", "cluster", "survey"
    model_errors: Floats | None = None  # with a robust `cov_type`, the usual standard errors of `params`

    loglik, deviance, null_deviance = _statistic("loglik"), _statistic("deviance"), _statistic("null_deviance")
    nobs, sum_weights, n_clusters = _statistic("nobs"), _statistic("sum_weights"), _statistic("n_clusters")
    n_strata, n_informative_strata = _statistic("n_strata"), _statistic("n_informative_strata")
    penalized_loglik = _statistic("penalized_loglik")
    df_resid, weight_type = _statistic("df_resid"), _statistic("weight_type")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.root is not None:  # sums follow the layout, and a reloaded result must give the same bits
            object.__setattr__(self, "root", np.ascontiguousarray(self.root))

    @property
    def is_robust(self) -> bool:
        """Whether the covariance is a sandwich. Then only Wald's tests and limits follow it."""
        return self.cov_type != "model"

    @property
    def has_true_likelihood(self) -> bool:
        """With sampling weights it is a pseudo-likelihood, which gives estimates but no information criteria."""
        return self.method != "penalized" and self.weight_type != "sampling"

    def require_likelihood(self, purpose: str, way_out: str) -> None:
        if not self.is_robust:
            return
        if self.roles.get("weights") == CLASS_WEIGHTS:
            raise InputError(f"{purpose} would count class weights as rows. Use {way_out}, or drop class_weight.")
        ignored = NOT_IN_LIKELIHOOD.get(self.cov_type, f"the robust covariance ({self.cov_type})")
        raise InputError(f"{purpose} would ignore {ignored}, which this fit's errors allow for. Use {way_out}.")

    def require_root(self, purpose: str) -> Floats:
        if self.root is None:
            cause = "is penalised" if self.method == "penalized" else "has none"
            raise InputError(
                f"{purpose} needs standard errors, and this fit {cause}. Use a maximum-likelihood or Firth fit."
            )
        return self.root

    @cached_property
    def errors(self) -> Floats:
        """The standard error of each of `params`. NaN where aliased or untestable, and throughout a penalised fit."""
        errors = np.full(len(self.params), np.nan) if self.root is None else lengths(self.root) + 0 * self.params
        errors[list(self.statistics.untestable)] = np.nan
        errors.flags.writeable = False
        return errors

    @property
    def se(self) -> Floats:
        """The standard error of each of `coef`, of the kind that `cov_type` names."""
        return self.like_coef(self.errors)

    @property
    def se_model(self) -> Floats:
        """The usual standard errors, whatever `se` is."""
        return self.se if self.model_errors is None else self.like_coef(self.model_errors)

    @property
    def thresholds_se(self) -> Floats | None:
        return None if self.thresholds is None else self.errors[self.n_coefs :]

    @property
    def z(self) -> Floats:
        return self.coef / self.se

    @property
    def covariance(self) -> Floats:
        """Of `params`, with NaN for those that have no standard error."""
        root = self.require_root("The covariance")
        is_unknown = np.isnan(self.errors)
        return np.where(is_unknown | is_unknown[:, None], np.nan, root @ root.T)

    @property
    def n_params(self) -> int:
        return int(np.count_nonzero(~np.isnan(self.params)))

    @property
    def n_nonzero(self) -> int:
        """The number of slopes that are neither zero nor aliased."""
        return int(np.count_nonzero(np.abs(self.coef[..., int(self.design.intercept) :]) > 0))

    @property
    def aic(self) -> float:
        return 2 * self.n_params - 2 * self.loglik if self.has_true_likelihood else math.nan

    @property
    def bic(self) -> float:
        return self.aic + (math.log(self.sum_weights) - 2) * self.n_params

    @property
    def mcfadden_r2(self) -> float:
        null_loglik = self.loglik - (self.null_deviance - self.deviance) / 2
        return 1 - self.loglik / null_loglik if null_loglik else float("nan")
