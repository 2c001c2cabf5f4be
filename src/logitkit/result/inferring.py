"""A result's tables, tests and effects."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from logitkit.arrays import Floats
from logitkit.errors import InputError
from logitkit.inference import intervals
from logitkit.inference.significance import Test
from logitkit.inference.variances import random_effects, variance_components
from logitkit.inference.wald import WaldTest, wald_test
from logitkit.result.attributes import Attributes

if TYPE_CHECKING:
    from logitkit.report.summary import Summary


class Inferring(Attributes):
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

    def compare(self, other: Attributes) -> Test:
        """Test this fit against a nested one on the same rows, in either order.

        The test is a likelihood ratio or, if the larger fit's covariance is robust, Wald's. That of a random effect's
        variance allows for zero being the edge of its range.
        """
        from logitkit.inference.nested import compare

        if not isinstance(other, Attributes):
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
        population: bool = False,
    ) -> Any:
        """Each variable's average marginal effect on the probability, with its delta-method error.

        `at`, `by`, `data` and `population` are as in `risks`.
        """
        from logitkit.inference.margins import margins

        return self._frame(margins(self.estimates, variables, level, at, by, data, population))

    def risks(
        self,
        variable: str,
        by: str | Sequence[str] | None = None,
        at: Any = None,
        level: float = 0.95,
        data: Any = None,
        *,
        population: bool = False,
    ) -> Any:
        """The standardised risk at each level of a variable, and its difference and ratio against the first.

        Each is the mean prediction when every row is given that level. A number is set to its quartiles.

        Parameters
        ----------
        by : Average within the subgroups of one or more columns, or of conditions such as "age >= 65".
        at : Values to give every row, as in {"age": [40, 60]}. Those of `variable` itself are the ones compared.
        data : The fitted table, if `by` names a column outside the model and the table that was passed is gone.
        population : Give limits for the population's mean, which allow for the sampling of the other variables too.
            Otherwise they are for the mean over these rows. Use it to report a survey's risks.
        """
        from logitkit.inference.margins import risks

        return self._frame(risks(self.estimates, variable, by, at, level, data, population))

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
