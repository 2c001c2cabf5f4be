"""A result's methods that judge the model: its performance, its diagnostics and the report."""

from typing import TYPE_CHECKING, Any

from logitkit.arrays import Floats
from logitkit.result.attributes import Attributes

if TYPE_CHECKING:
    from logitkit.evaluation import Evaluation, Scorecard, Validation


class Checking(Attributes):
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
