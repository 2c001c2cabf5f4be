"""What users ask of a fit. The methods only route: `result` and `inference` modules compute."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from logitkit.arrays import Floats
from logitkit.design.native_frames import to_frame
from logitkit.errors import InputError
from logitkit.inference import wald
from logitkit.inference.estimates import Estimates
from logitkit.inference.records import Description, Separated, Test, WaldTest
from logitkit.privacy import for_files

if TYPE_CHECKING:
    from logitkit.evaluation import Validation
    from logitkit.inference.training import Training
    from logitkit.report.summary import Summary

# What users of statsmodels, R and scikit-learn look for.
KNOWN_AS = {
    "bse": "se", "pvalues": "p", "tvalues": "z", "llf": "loglik", "prsquared": "mcfadden_r2", "coef_": "coef",
    "cov_params": "covariance", "vcov": "covariance", "confint": "conf_int()", "get_margeff": "margins()",
    "fittedvalues": "predict()", "fitted": "predict()", "predict_proba": "predict()", "anova": "drop1() or compare()",
    "get_prediction": "predict_interval()", "get_influence": "influence()", "fit": "the result itself, which is fitted",
}  # fmt: skip


@dataclass(frozen=True, eq=False, repr=False)
class Result(Estimates):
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

    library: str = "polars"  # whose frames the tables are
    kept_profiles: Floats | None = None  # `profiles` and `descriptions`, once there is no `training` to work from
    kept_descriptions: dict[str, Description] | None = None
    training: "Training | None" = None

    def __repr__(self) -> str:
        return f"<Result: {self.model} {self.formula or 'model'}, method {self.method}, {self.nobs:,} rows>"

    if not TYPE_CHECKING:  # a type checker would take any name for an attribute

        def __getattr__(self, name: str) -> Any:
            if name in KNOWN_AS:
                raise AttributeError(f"A result has no {name!r}. Use {KNOWN_AS[name]}.")
            return object.__getattribute__(self, name)

    def _repr_html_(self) -> str:
        return self.summary().to_html()

    def __reduce__(self) -> tuple[Any, ...]:
        detached = self.detached()
        return type(self), tuple(getattr(detached, field.name) for field in fields(self))

    def __copy__(self) -> "Result":  # unlike a pickle, a copy keeps the training rows, which never change
        return replace(self, notes=list(self.notes))

    def __deepcopy__(self, memo: Any) -> "Result":
        return self.__copy__()

    def detached(self) -> "Result":
        """The same result with no training rows, as it is pickled or saved."""
        if self.training is None:
            return self
        separation = self.separation and Separated(list(self.separation.met))
        kept: dict[str, Any] = {"kept_profiles": self.profiles, "kept_descriptions": self.descriptions}
        return replace(self, notes=for_files(self.notes), separation=separation, training=None, **kept)

    def save(self, path: Any, covariance: bool = True) -> None:
        """Write a JSON file for `logitkit.load`, with no training rows. Without the `covariance` it is far smaller."""
        from logitkit.result.saving import save_result

        save_result(self, path, covariance)

    def require_training(self, purpose: str) -> "Training":
        if self.training is None:
            raise InputError(
                f"{purpose} needs the training data, which a saved or pickled result does not hold. Fit it again."
            )
        return self.training

    @property
    def p(self) -> Floats:
        """The p-values of the summary: Wald's, or those of any `profiles`."""
        return self.like_coef(wald.inference(self, 0.95)[:, 2])

    @cached_property
    def profiles(self) -> Floats | None:
        """Each parameter's 95% profile limits and likelihood-ratio p-value, where Wald's would mislead.

        That is for a Firth fit, and for a log-link fit on the edge of its model, unless the covariance is robust. A row
        is NaN where Wald's figures stand in: see `inference.profile.default_profiles`.
        """
        if self.training is None or self.root is None or self.is_robust or not self.training.needs_profiles:
            return self.kept_profiles
        from logitkit.inference.profile import default_profiles

        return default_profiles(self)

    @cached_property
    def descriptions(self) -> dict[str, Description]:
        """The counts and quartiles that `odds_ratios` shows."""
        if self.training is None:
            return self.kept_descriptions or {}
        from logitkit.inference.describe import describe

        return describe(self)

    def predict(self, new: Any = None, offset: Any = None) -> Floats:
        """Each row's probability of the event, or of each class in the order of `classes`. NaN if an input is missing.

        It is NaN too where the training rows do not determine it, as for a crossing of levels that had none. Without
        `new`, the rows are those used in the fit, as in `residuals`. An offset is read from the column that the fit
        used, unless `offset` gives a number or one for each row. A conditional model gives each row's share of its
        stratum or, without that column, the chance that it is the case of a pair whose other row has a linear
        predictor of 0.
        """
        if new is None:
            rows = self.require_training("predict without a table").require_rows("predict without a table")
            new, offset = rows.table, rows.offset if offset is None else offset
            if self.matched_by is not None and self.matched_by not in new:
                new = new.assign(self.matched_by, rows.strata)
        return super().predict(new, offset)

    def conf_int(self, method: str | None = None, level: float = 0.95) -> Floats:
        """Lower and upper limits along a last axis. `method` is "wald" or "profile"; the default is the summary's."""
        self.require_root("conf_int")
        return self.like_coef(wald.inference(self, level, method, tests=False)[:, :2])

    def summary(self, level: float = 0.95) -> "Summary":
        """Text to print, which a notebook shows as a table, and which has `to_markdown()` and `to_html()`."""
        from logitkit.report.summary import summarise

        return summarise(self, level)

    def coefficients(self, level: float = 0.95) -> Any:
        """The summary's table as a frame."""
        return to_frame(wald.coefficients(self, level), self.library)

    def odds_ratios(
        self,
        per: Mapping[str, float] | None = None,
        between: Mapping[str, Sequence[Any]] | None = None,
        at: Mapping[str, Any] | None = None,
        level: float = 0.95,
        method: str | None = None,
    ) -> Any:
        """A row for each level against its reference, each number `per` a unit, and each curve `between` values.

        `per={"age": 10}` gives the ratio for ten years, and `between={"age": (40, 50, 60)}` gives 50 and 60 against 40.
        A variable in an interaction has a ratio at each level (or the median) of the others, or `at` the values given.
        `method` is "wald" or "profile", and by default the summary's.
        """
        from logitkit.inference.ratios import odds_ratios

        return to_frame(odds_ratios(self, per or {}, between or {}, at or {}, level, method), self.library)

    def predict_interval(self, new: Any, level: float = 0.95, offset: Any = None) -> Any:
        """A table of predictions with standard errors and Wald limits. Several classes have a row each."""
        from logitkit.inference.intervals import predict_interval

        return to_frame(predict_interval(self, new, level, offset), self.library)

    def wald_test(self, hypotheses: Any, value: Any = 0.0) -> WaldTest:
        """Test that linear combinations equal `value`. Each is a name, a dict of multipliers, or a row of them."""
        return wald.test(self, hypotheses, value)

    def drop1(self, test: str | None = None) -> Any:
        """Test each term that no interaction contains, by "lr" (likelihood ratio; penalised, for Firth) or "wald".

        The default is "lr", but a robust covariance allows only "wald", which is an F test if there is a `df_resid`.
        """
        from logitkit.inference.nested import drop1

        if test == "lr":
            self.require_likelihood("A likelihood ratio", 'test="wald"')
        return to_frame(drop1(self, test or ("wald" if self.is_robust else "lr")), self.library)

    def compare(self, other: "Result") -> Test:
        """Test this fit against a nested one on the same rows, in either order.

        The test is a likelihood ratio or, if the larger fit's covariance is robust, Wald's.
        """
        from logitkit.inference.nested import compare

        return compare(self, other)

    def margins(self, variables: Any = None, level: float = 0.95) -> Any:
        """Each variable's average marginal effect on the probability, with its delta-method error."""
        from logitkit.inference.margins import margins

        return to_frame(margins(self, variables, level), self.library)

    def validate(self, bootstrap: int = 200, random_state: Any = 0) -> "Validation":
        """The figures of `evaluate`, corrected for optimism by refitting to `bootstrap` resamples."""
        from logitkit.evaluation import validate

        return validate(self, bootstrap, random_state)

    def report(self, path: Any, test: Any = None, validation: "Validation | None" = None, level: float = 0.95) -> None:
        """Write one self-contained HTML page. Performance is judged on the table or file `test`, or else in-sample."""
        from logitkit.report.page import render
        from logitkit.writing import replacing

        page = render(self, test, validation, level).encode()
        with replacing(path) as file:
            file.write(page)

    def residuals(self, kind: str = "deviance") -> Floats:
        """The "deviance", "pearson" or "response" residual of each row used."""
        from logitkit.inference.influence import residuals

        return residuals(self, kind)

    def influence(self) -> Any:
        """Each row's fitted probability, residuals, leverage and Cook's distance."""
        from logitkit.inference.influence import influence

        return to_frame(influence(self), self.library)

    def vif(self, kind: str = "terms") -> Any:
        """Generalised variance inflation of each term, or with "design", 1 / (1 - R2) of each column."""
        from logitkit.inference.collinearity import vif

        return to_frame(vif(self, kind), self.library)

    def condition_number(self) -> float:
        """Of the design matrix, without its aliased columns."""
        from logitkit.inference.collinearity import condition_number

        return condition_number(self)
