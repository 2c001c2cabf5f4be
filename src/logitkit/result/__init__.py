"""What a formula fit returns. Its methods only route: the layers below compute.

Those that need the engine or a plotting library import it when they are called, so that a saved result opens quickly.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from logitkit.arrays import Floats
from logitkit.design import Design
from logitkit.design.row_checks import Raises
from logitkit.design.tables import to_frame
from logitkit.design.values import Level
from logitkit.errors import InputError
from logitkit.inference import intervals
from logitkit.inference.descriptions import Description
from logitkit.inference.estimates import Estimates, Statistics
from logitkit.inference.significance import Test
from logitkit.inference.variances import random_effects, variance_components
from logitkit.inference.wald import WaldTest, wald_test
from logitkit.model import explaining, exporting
from logitkit.result import saving

if TYPE_CHECKING:
    from logitkit.evaluation import Evaluation, Scorecard, Validation
    from logitkit.report.summary import Summary

__all__ = ["Result", "pool"]

# What users of statsmodels, R and scikit-learn look for.
KNOWN_AS = {
    "bse": "se", "pvalues": "p", "tvalues": "z", "llf": "loglik", "prsquared": "mcfadden_r2", "coef_": "coef",
    "cov_params": "covariance", "vcov": "covariance", "confint": "conf_int()", "get_margeff": "margins()",
    "fittedvalues": "predict()", "fitted": "predict()", "predict_proba": "predict()", "anova": "drop1() or compare()",
    "get_prediction": "predict_interval()", "get_influence": "influence()", "fit": "the result itself, which is fitted",
}  # fmt: skip


def _view(path: str) -> Any:
    """A read-only attribute that is found at `path` in the result's estimates."""
    return property(attrgetter(f"estimates.{path}"))


class Result:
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

    def _frame(self, columns: dict[str, Any]) -> Any:
        return to_frame(columns, self.library)

    # Storing

    def __getstate__(self) -> dict[str, Any]:
        return saving.to_state(self.estimates)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.estimates = saving.from_state(state)

    def __copy__(self) -> "Result":  # unlike a pickle, a copy keeps the training rows, which never change
        return Result(replace(self.estimates, notes=list(self.notes)))

    def __deepcopy__(self, memo: Any) -> "Result":
        return self.__copy__()

    def detached(self) -> "Result":
        """The same result with no training rows, as it is pickled or saved."""
        return self if (estimates := self.estimates.detached()) is self.estimates else Result(estimates)

    def save(self, path: Any, covariance: bool = True) -> None:
        """Write a JSON file for `logitkit.load`, with no training rows. Without the `covariance` it is far smaller."""
        saving.save(self.estimates, path, covariance)

    # Predicting

    def predict(self, new: Any = None, offset: Any = None) -> Floats:
        """Each row's probability of the event, or of each class in the order of `classes`. NaN if an input is missing.

        It is NaN too where the training rows do not determine it, as for a crossing of levels that had none. Without
        `new`, the rows are those used in the fit, as in `residuals`. An offset is read from the column that the fit
        used, unless `offset` gives a number or one for each row. A conditional model gives each row's share of its
        stratum or, without that column, the chance that it is the case of a pair whose other row has a linear
        predictor of 0. With random effects, a known group has its own, and a new group's are averaged over.
        """
        model = self.estimates.model
        if new is None:
            rows = self.estimates.require_rows("predict without a table")
            new, offset = rows.table, rows.offset if offset is None else offset
            if model.matched_by is not None and model.matched_by not in new:
                new = new.assign(model.matched_by, rows.strata)
        return model.predict(new, offset)

    def linear_predictor(self, new: Any, offset: Any = None, raises: Raises = "unseen") -> Floats:
        """x'coef plus any offset. A multinomial model has a column for each class after the first."""
        return self.estimates.model.linear_predictor(new, offset, raises)

    def predict_one(self, row: Any, offset: float | None = None) -> Any:
        """What `predict` gives for one row, a mapping from column names to values, in a few microseconds.

        One row is no stratum, so a conditional model scores it as if it had none.
        """
        return self.estimates.model.predict_one(row, offset)

    def to_sql(self, dialect: str = "sqlite", label: Any = None) -> str:
        """A SQL expression for the probability of the event, or of the class `label`, in sqlite, duckdb or postgres.

        With several classes and no `label`, it is a list for SELECT: an expression for each, named probability_<class>.
        A row gives NULL where `predict` gives NaN or raises.
        """
        return self.estimates.model.to_sql(dialect, label)

    def explain(self, new: Any, offset: Any = None) -> Any:
        """A frame of each variable's contribution to the linear predictor, against the average training row.

        With the column "baseline", a row sums to its linear predictor. A multinomial model has a row for each class
        after the first.
        """
        model = self.estimates.explainable_model
        return explaining.explain(model, new, model.table_of(new), offset, "unseen", self.library)

    def transform(self, new: Any) -> Floats:
        """The columns that `coef` lines up with, which `terms` names. A row that cannot be encoded is NaN."""
        model = self.estimates.model
        return exporting.design_matrix(model, model.table_of(new), "unseen")

    def to_sklearn(self, transformed: bool = False) -> Any:
        """A fitted scikit-learn `LogisticRegression` with the same predictions, for converters to ONNX and PMML.

        A model with more than plain numbers needs `transformed`, and its copy then takes `transform(new)`.
        """
        return exporting.to_sklearn(self.estimates.model, transformed)

    # Inference, evaluation and diagnostics

    @property
    def p(self) -> Floats:
        """The p-values of the summary: Wald's, or those of any `profiles`."""
        return self.estimates.model.like_coef(intervals.limits(self.estimates, 0.95)[:, 2])

    def conf_int(self, method: str | None = None, level: float = 0.95) -> Floats:
        """Lower and upper limits along a last axis. `method` is "wald" or "profile"; the default is the summary's."""
        self.estimates.require_root("conf_int")
        return self.estimates.model.like_coef(intervals.limits(self.estimates, level, method, tests=False)[:, :2])

    def summary(self, level: float = 0.95) -> "Summary":
        """Text to print, which a notebook shows as a table, and which has `to_markdown()` and `to_html()`."""
        from logitkit.report.summary import summarise

        return summarise(self.estimates, level)

    def coefficients(self, level: float = 0.95) -> Any:
        """The summary's table as a frame."""
        return self._frame(intervals.coefficients(self.estimates, level))

    @property
    def quadrature(self) -> int | None:
        """A mixed fit's number of points for each effect, where 1 is Laplace's method."""
        return None if self.estimates.variances is None else self.estimates.variances.quadrature

    def variance_components(self, level: float = 0.95, method: str | None = None) -> Any:
        """Each random effect's standard deviation and correlations, with limits, the ICC and the median odds ratio.

        `method` is "profile", which refits the model several times, or "wald", on the log scale. The default is the
        profile, unless a saved result does not hold it.
        """
        found = self.estimates.require_variances("variance_components")
        return self._frame(variance_components(self.estimates.model, found, level, method))

    def random_effects(self, level: float = 0.95) -> Any:
        """Each group's most likely effects, with their errors given the data and the estimated parameters."""
        found = self.estimates.require_variances("random_effects")
        return self._frame(random_effects(self.estimates.model, found, level))

    def fixed_effects(self) -> Any:
        """Each group's absorbed effect, or NaN if it was dropped. The first factor's effects include the intercept."""
        from logitkit.inference.fixed_effects import fixed_effects

        return self._frame(fixed_effects(self.estimates.model))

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

        return self._frame(odds_ratios(self.estimates, per or {}, between or {}, at or {}, level, method))

    def predict_interval(self, new: Any, level: float = 0.95, offset: Any = None) -> Any:
        """A table of predictions with standard errors and Wald limits. Several classes have a row each."""
        return self._frame(intervals.predict_interval(self.estimates, new, level, offset))

    def wald_test(self, hypotheses: Any, value: Any = 0.0) -> WaldTest:
        """Test that linear combinations equal `value`. Each is a name, a dict of multipliers, or a row of them."""
        return wald_test(self.estimates, hypotheses, value)

    def test_nonlinearity(self, variable: str) -> Test:
        """Wald's test that a variable's curve, such as a spline, is a straight line in the linear predictor."""
        from logitkit.inference.linearity import nonlinearity

        return nonlinearity(self.estimates, variable)

    def drop1(self, test: str | None = None) -> Any:
        """Test each term that no interaction contains, by "lr" (likelihood ratio; penalised, for Firth) or "wald".

        The default is "lr", but a robust covariance allows only "wald", which is an F test if there is a `df_resid`.
        """
        from logitkit.inference.nested import drop1

        return self._frame(drop1(self.estimates, test))

    def compare(self, other: "Result") -> Test:
        """Test this fit against a nested one on the same rows, in either order.

        The test is a likelihood ratio or, if the larger fit's covariance is robust, Wald's. That of a random effect's
        variance allows for zero being the edge of its range.
        """
        from logitkit.inference.nested import compare

        if not isinstance(other, Result):
            raise InputError(f"compare takes another fit, not {type(other).__name__}.")
        return compare(self.estimates, other.estimates)

    def margins(
        self,
        variables: Any = None,
        level: float = 0.95,
        *,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        data: Any = None,
    ) -> Any:
        """Each variable's average marginal effect on the probability, with its delta-method error.

        `at`, `by` and `data` are as in `risks`.
        """
        from logitkit.inference.margins import margins

        return self._frame(margins(self.estimates, variables, level, at, by, data))

    def risks(
        self,
        variable: str,
        by: str | Sequence[str] | None = None,
        at: Any = None,
        level: float = 0.95,
        data: Any = None,
    ) -> Any:
        """The standardised risk at each level of a variable, and its difference and ratio against the first.

        Each is the mean prediction when every row is given that level. A number is set to its quartiles.

        Parameters
        ----------
        by : Average within the subgroups of one or more columns, or of conditions such as "age >= 65".
        at : Values to give every row, as in {"age": [40, 60]}. Those of `variable` itself are the ones compared.
        data : The fitted table, if `by` names a column outside the model and the table that was passed is gone.
        """
        from logitkit.inference.margins import risks

        return self._frame(risks(self.estimates, variable, by, at, level, data))

    def subgroups(
        self,
        variable: str,
        by: str | Sequence[str],
        level: float = 0.95,
        *,
        per: float | None = None,
        between: Sequence[Any] | None = None,
        test: str | None = None,
        data: Any = None,
    ) -> Any:
        """A variable's odds ratio within each subgroup, and for each of `by` a test that the subgroups' are equal.

        Each of `by` in turn is added to the model, with its interaction. `by` and `data` are as in `risks`. `per` and
        `between` choose a number's step, as in `odds_ratios`. `test` is "wald" or "lr", the default of a Firth fit.
        """
        from logitkit.inference.subgroups import subgroups

        return self._frame(subgroups(self.estimates, variable, by, level, per, between, test, data))

    def test_proportional_odds(self, test: str | None = None) -> Any:
        """Test that an ordinal model's odds ratios are the same at every threshold: overall, and for each term.

        `test` is "lr" (likelihood ratio) or "score". The default is "lr", but a robust covariance allows only "score".
        """
        from logitkit.inference.nested import proportional_odds

        return self._frame(proportional_odds(self.estimates, test))

    def evaluate(
        self,
        data: Any = None,
        threshold: float | None = None,
        *,
        level: float = 0.95,
        weights: str | None = None,
        outcome: str | None = None,
        **reading: Any,
    ) -> "Evaluation":
        """Log-loss, Brier score, AUC, calibration and the confusion matrix on a table or file, or else in-sample.

        The event is predicted at `threshold` (0.5) or more, and `level` is that of the AUC's interval. `weights` and
        `outcome` name those columns where they are not the fit's. Any other option is for reading a file.
        """
        from logitkit.evaluation import evaluate

        return evaluate(self.estimates, data, threshold, level=level, weights=weights, outcome=outcome, **reading)

    def validate(self, bootstrap: int = 200, random_state: Any = 0, *, folds: int | None = None) -> "Validation":
        """The figures of `evaluate`, corrected for optimism by refitting to `bootstrap` resamples.

        With `folds`, they are cross-validated instead. Either way, any bins are learnt again in each refit.
        """
        from logitkit.evaluation import validate

        return validate(self.estimates, bootstrap, random_state, folds)

    def scorecard(self, points: float = 600, odds: float = 50, pdo: float = 20) -> "Scorecard":
        """Whole points for each bin of a model of `bin()`, `cut()` and categories, with counts and information values.

        A row whose odds against the event are `odds` to 1 scores `points`, and `pdo` more points double the odds.
        """
        from logitkit.evaluation import scorecard

        return scorecard(self.estimates, points, odds, pdo)

    def stability(self, new: Any, by_bin: bool = False, **reading: Any) -> Any:
        """The population stability index of the score and of each variable, from the training rows to a table or file.

        It needs no outcome. `by_bin` gives each bin's shares instead. Any other option is for reading a file.
        """
        from logitkit.evaluation import stability

        return self._frame(stability(self.estimates, new, by_bin, **reading))

    def report(
        self,
        path: Any,
        test: Any = None,
        validation: "Validation | None" = None,
        level: float = 0.95,
        *,
        scorecard: "Scorecard | None" = None,
        stability: Any = None,
        risks: Any = None,
        subgroups: Any = None,
    ) -> None:
        """Write one self-contained HTML page. Performance is judged on the table or file `test`, or else in-sample.

        A binned model shows its default scorecard, and `test` its stability, unless those are given. `risks` and
        `subgroups` are tables from those methods.
        """
        from logitkit.report.page import render
        from logitkit.writing import replacing

        page = render(self.estimates, test, validation, level, scorecard, stability, risks, subgroups).encode()
        with replacing(path) as file:
            file.write(page)

    def residuals(self, kind: str = "deviance") -> Floats:
        """The "deviance", "pearson" or "response" residual of each row used."""
        from logitkit.inference.diagnostics import residuals

        return residuals(self.estimates, kind)

    def influence(self) -> Any:
        """Each row's fitted probability, residuals, leverage and Cook's distance."""
        from logitkit.inference.diagnostics import influence

        return self._frame(influence(self.estimates))

    def vif(self, kind: str = "terms") -> Any:
        """Generalised variance inflation of each term, or with "design", 1 / (1 - R2) of each column."""
        from logitkit.inference.diagnostics import vif

        return self._frame(vif(self.estimates, kind))

    def condition_number(self) -> float:
        """Of the design matrix, without its aliased columns."""
        from logitkit.inference.diagnostics import condition_number

        return condition_number(self.estimates)


def pool(fits: Iterable[Result]) -> Result:
    """Pool fits of one formula to several imputations of the same data, by Rubin's rules.

    Tests and limits are on Barnard and Rubin's degrees of freedom. The result has no likelihood.
    """
    from logitkit.inference.refitting import pooled

    given = list(fits) if isinstance(fits, Iterable) and not hasattr(fits, "columns") else [fits]
    for fit in given:
        if not isinstance(fit, Result):
            raise InputError(f"pool takes a list of fits, one to each imputation, and got a {type(fit).__name__}.")
    return Result(pooled([fit.estimates for fit in given]))
