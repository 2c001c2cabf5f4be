"""What a formula fit returns. Its methods only route: the layers below compute.

Those that need the engine, the file format or a plotting library import it when they are called, so that a fit and a
saved result each start quickly.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from logitkit.errors import InputError
from logitkit.inference.estimates import Estimates
from logitkit.result.checking import Checking
from logitkit.result.inferring import Inferring
from logitkit.result.predicting import Predicting

__all__ = ["Result", "pool"]

# What users of statsmodels, R and scikit-learn look for.
KNOWN_AS = {
    "bse": "se", "pvalues": "p", "tvalues": "z", "llf": "loglik", "prsquared": "mcfadden_r2", "coef_": "coef",
    "cov_params": "covariance", "vcov": "covariance", "confint": "conf_int()", "get_margeff": "margins()",
    "fittedvalues": "predict()", "fitted": "predict()", "predict_proba": "predict()", "anova": "drop1() or compare()",
    "get_prediction": "predict_interval()", "get_influence": "influence()", "fit": "the result itself, which is fitted",
}  # fmt: skip


class Result(Inferring, Predicting, Checking):
    """A fitted model with its standard errors, tests and notes, as `logit` and the other formula functions return.

    Start with `summary()` or `odds_ratios()`. Tables are frames of the library that the data came from.

    Attributes
    ----------
    terms, coef, se, z, p : The coefficients' names, and NumPy arrays in that order, with NaN where one is aliased.
    params, param_names, errors, covariance : All coefficients and any thresholds, as one vector.
    loglik, deviance, null_deviance, aic, bic, mcfadden_r2, nobs, sum_weights : The fit's statistics.
    cov_type, df_resid, weight_type : The covariance, the degrees of freedom of its t tests, and what weights mean.
    classes, event : The outcome's labels, and the one whose probability is modelled.
    method : "mle", "firth" or "penalized".
    separation : None, or an object whose `terms` have no finite maximum-likelihood estimate.
    notes : What was done to the data, such as the rows that were dropped.
    """

    __module__ = "logitkit"  # so that a pickle names nothing internal

    def __init__(self, estimates: Estimates) -> None:
        self.estimates = estimates

    def __repr__(self) -> str:
        return f"<Result: {self.model} {self.formula or 'model'}, method {self.method}, {self.nobs:,} rows>"

    if not TYPE_CHECKING:  # a type checker would take any name for an attribute

        def __getattr__(self, name: str) -> Any:
            if name in KNOWN_AS:
                raise AttributeError(f"A result has no {name!r}. Use {KNOWN_AS[name]}.")
            return object.__getattribute__(self, name)

    def _repr_html_(self) -> str:
        return self.summary().to_html()

    def __getstate__(self) -> dict[str, Any]:
        from logitkit.result.saving import to_state

        return to_state(self.estimates)

    def __setstate__(self, state: dict[str, Any]) -> None:
        from logitkit.result.saving import from_state

        self.estimates = from_state(state)

    def __copy__(self) -> "Result":  # unlike a pickle, a copy keeps the training rows, which never change
        return Result(replace(self.estimates, notes=list(self.notes)))

    def __deepcopy__(self, memo: Any) -> "Result":
        return self.__copy__()

    def detached(self) -> "Result":
        """The same result with no training rows, as it is pickled or saved."""
        return self if (estimates := self.estimates.detached()) is self.estimates else Result(estimates)

    def save(self, path: Any, covariance: bool = True) -> None:
        """Write a JSON file for `logitkit.load`, with no training rows. Without the `covariance` it is far smaller."""
        from logitkit.result.saving import save

        save(self.estimates, path, covariance)


def pool(fits: Iterable[Result]) -> Result:
    """Pool fits of one formula to several imputations of the same data, by Rubin's rules.

    Tests and limits are on Barnard and Rubin's degrees of freedom. The result has no likelihood.
    """
    from logitkit.inference.refitting import pooled

    given: list[Any] = list(fits) if isinstance(fits, Iterable) and not hasattr(fits, "columns") else [fits]
    for fit in given:
        if not isinstance(fit, Result):
            raise InputError(f"pool takes a list of fits, one to each imputation, and got a {type(fit).__name__}.")
    return Result(pooled([fit.estimates for fit in given]))
