"""The regularisation path: the coefficients at each of many alphas."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.dataset.from_arrays import from_arrays
from logitkit.dataset.settings import ArraySettings
from logitkit.engine import computing
from logitkit.engine.penalized import PenalizedProblem
from logitkit.engine.regularization_path import choose_alphas, fit_path
from logitkit.errors import warn
from logitkit.penalties import Penalty
from logitkit.progress import progress


@dataclass(frozen=True, eq=False)
class LogitPath:
    alphas: Floats
    coefs: Floats  # (n_alphas, p), or (n_alphas, n_classes, p) with more than two classes
    intercepts: Floats  # (n_alphas,), or (n_alphas, n_classes)
    terms: list[str]  # the name of each of the p columns
    classes: Any
    scales: Floats | None = None  # what the columns were scaled by, if the penalty was standardised

    def plot(self, ax: Any = None) -> Any:
        """Draw each coefficient, as it was penalised, against alpha, and return the Matplotlib axis."""
        from logitkit.plots.paths import plot_path

        if self.scales is None:
            return plot_path(self.alphas, self.coefs, self.terms, self.classes, "coefficient", ax)
        return plot_path(
            self.alphas, self.coefs * self.scales, self.terms, self.classes, "standardised coefficient", ax
        )


def logit_path(
    X: Any,
    y: Any,
    alphas: Any = 100,
    l1_ratio: float = 1.0,
    *,
    min_ratio: float | None = None,
    sample_weight: Any = None,
    offset: Any = None,
    link: str = "logit",
    standardize: bool | str = False,
    penalty_factors: Any = None,
    lower_bounds: Any = None,
    upper_bounds: Any = None,
    fit_intercept: bool = True,
    class_weight: Any = None,
    n_jobs: int | None = None,
) -> LogitPath:
    """Fit at each alpha, to within 1e-6 of its optimal objective, relatively.

    `alphas` is a list, or a count: that many fall geometrically from the smallest alpha that keeps every coefficient
    at zero, to `min_ratio` of it. The other arguments are those of `LogitRegression` and its `fit`.
    """
    penalty = Penalty(1.0, l1_ratio, standardize, penalty_factors, lower_bounds, upper_bounds)
    settings = ArraySettings(link, fit_intercept, class_weight, all_levels=True, n_jobs=n_jobs)
    dataset = from_arrays(settings, X, y, sample_weight, offset)
    with computing(problem := dataset.problem()):
        model = PenalizedProblem(problem, penalty)
        alphas = choose_alphas(model, alphas, l1_ratio, min_ratio)
        with progress("Fitting the path", len(alphas)) as advance:
            rows, remarks = fit_path(model, alphas, advance)
        scales = problem.penalty_scales(penalty)[int(fit_intercept) :] if standardize else None
    for remark in remarks:
        warn(remark)
    rows = rows[:, 0] if len(dataset.classes) == 2 else rows
    intercepts = rows[..., 0] if fit_intercept else np.zeros(rows.shape[:-1])
    return LogitPath(
        alphas, rows[..., int(fit_intercept) :], intercepts, dataset.features.names, dataset.classes, scales
    )
