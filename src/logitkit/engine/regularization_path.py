"""Fits at many alphas, each started from the last, and their loss on held-out rows.

For the gradient g at the fit with no penalised column, a lasso's coefficients are all zero for

    alpha >= max(|g| / lasso).

The default alphas fall geometrically from there (Friedman, Hastie and Tibshirani 2010, Journal of Statistical
Software 33, issue 1).
"""

from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats, Ints
from logitkit.engine.penalized import PenalizedProblem
from logitkit.engine.problem import Problem
from logitkit.engine.separation import list_names
from logitkit.errors import AliasingWarning, ConvergenceWarning, InputError, LogitkitWarning, SeparationWarning
from logitkit.links import softmax
from logitkit.penalties import Penalty
from logitkit.solvers.proximal import ProximalNewton
from logitkit.solvers.solution import Status, Tolerance
from logitkit.solvers.working_sets import entry_alphas
from logitkit.sources import MemorySource

PATH_TOLERANCE = Tolerance(1e-6)
# The smallest alpha over the largest, as in glmnet. With more columns than rows, smaller alphas only interpolate.
TALL_RATIO, WIDE_RATIO = 1e-4, 1e-2
MAX_ALPHAS = 10_000
ABSENT = -1e6  # added to the linear predictor of a class that training never saw
SCORES_AT_ONCE, ENTRIES_AT_ONCE = 1 << 17, 1 << 20  # of held-out rows, so that the temporaries stay small


def choose_alphas(prepared: PenalizedProblem, alphas: Any, l1_ratio: float, min_ratio: float | None) -> Floats:
    """The caller's alphas, or that many, falling geometrically from the first at which no coefficient has moved."""
    is_count = isinstance(alphas, Integral)
    try:
        given = np.array(alphas, np.float64)
    except (TypeError, ValueError):
        given = np.zeros(0)
    count = int(alphas) if is_count else given.size
    if not (1 <= count <= MAX_ALPHAS and (is_count or given.ndim == 1) and np.all((given > 0) & (given < np.inf))):
        raise InputError(
            f"alphas must be a count from 1 to {MAX_ALPHAS:,}, or a list of at most that many finite numbers above 0. "
            "For one fit, or for alpha=0, use LogitRegression."
        )
    if not (min_ratio is None or (isinstance(min_ratio, Real) and 0 < float(min_ratio) < 1)):
        raise InputError(f"min_ratio must be None or a number between 0 and 1, not {min_ratio!r}.")
    if not is_count:
        return given
    largest, smallest = _alpha_range(prepared, l1_ratio)
    return np.geomspace(largest, smallest if min_ratio is None else min_ratio * largest, count)


def _alpha_range(prepared: PenalizedProblem, l1_ratio: float) -> tuple[float, float]:
    """The low end is set by a column of typical size, so that one in large units does not cut the path short."""
    problem, terms = prepared.problem, prepared.column_terms
    is_penalized = (terms.lasso + terms.ridge - terms.remedy > 0) & (terms.lower < terms.upper)
    if not is_penalized.any():
        raise InputError("No column is penalised, so alpha has no effect. Give some a penalty factor above 0.")
    gradient = _null_gradient(prepared, np.flatnonzero(~is_penalized))
    entry = entry_alphas(prepared.loss, prepared.terms, gradient)
    largest, sizes = float(entry[is_penalized].max()), problem.standard_deviations[prepared.kept]
    if sizes[is_penalized].any():  # a constant column, such as a word that no row uses, is not typical
        is_penalized &= sizes > 0
    sizes = np.where(sizes > 0, sizes, 1.0)[is_penalized]
    weight = float(problem.class_totals.sum())
    ratio = TALL_RATIO if max(weight, problem.n_counted_rows) > len(sizes) else WIDE_RATIO
    if l1_ratio == 0:  # a ridge matters once it is comparable to the loss's curvature
        variance = 1 - float(np.square(problem.class_totals / weight).sum())
        curvatures = weight * variance / 2 * sizes**2 / terms.ridge[is_penalized]
        return 10 * float(curvatures.sum()), ratio * float(np.median(curvatures))
    if not largest > 0:
        return 1.0, ratio  # no alpha moves any coefficient
    sizes /= terms.lasso[is_penalized]
    typical = min(largest, float((entry[is_penalized] / sizes).max() * np.median(sizes)) or largest)
    return largest * (1 + 1e-6), ratio * l1_ratio * typical


def _null_gradient(prepared: PenalizedProblem, free: Ints) -> Floats:
    """The loss's gradient where only the `free` columns are fitted."""
    loss, x = prepared.loss, prepared.start()
    columns = np.union1d(free, np.flatnonzero(loss.rows(x).any(axis=0)))
    if len(columns):
        places = loss.places(columns)
        huge = prepared.terms.take(places).times(1e20 * loss.objective.total_weight)
        narrow = loss.restricted(columns)
        x[places] = ProximalNewton(narrow, narrow.at(x[places])).minimize(huge, Tolerance(1e-14)).params
    gradient = loss.at(x).gradient
    if not np.isfinite(gradient).all():
        prepared.problem.refuse_numbers()
    return loss.rows(gradient)


def fit_path(
    prepared: PenalizedProblem, alphas: Floats, advance: Callable[[], None], start: Floats | None = None
) -> tuple[Floats, list[LogitkitWarning]]:
    """`PenalizedProblem.rows` at each alpha, in the order given, and what the caller should be warned of.

    `start` is for the largest alpha, in the caller's columns.
    """
    problem, order = prepared.problem, np.argsort(-alphas, kind="stable")
    rows, unconverged = np.empty((len(alphas), prepared.loss.n_coef_rows, problem.source.n_columns)), []
    with threads.one_blas_thread():  # a path has many small products, and threads would cost more than they save
        for k, solution in zip(order, prepared.follow(alphas[order].tolist(), PATH_TOLERANCE, start), strict=True):
            rows[k] = prepared.rows(solution.params)
            if solution.status is not Status.CONVERGED:
                unconverged.append(alphas[k])
            advance()

    remarks: list[LogitkitWarning] = []
    if prepared.separation:
        remedy = "The unpenalised columns have a ridge instead, of a strength that the data chose."
        remarks.append(SeparationWarning(f"{prepared.separation} {remedy}"))
    if len(aliased := np.union1d(np.flatnonzero(prepared.loss.objective.coordinates.aliased), prepared.undetermined)):
        names = list_names(problem.names(aliased))
        remarks.append(AliasingWarning(f"Unpenalised, and aliased (constant, or a combination of others): {names}."))
    if unconverged:
        remarks.append(
            ConvergenceWarning(
                f"The solver ended before the optimum at {len(unconverged)} alphas, the largest {unconverged[0]:.3g}. "
                "Look for extreme values in the data, or use larger alphas."
            )
        )
    return rows, remarks


class Fold:
    """One split of a problem's rows. Training gives the held-out rows no weight, so X is not copied.

    Test rows of a class that training lacks are not scored: every alpha would fail on them alike.
    """

    def __init__(self, problem: Problem, train: Ints, test: Ints) -> None:
        assert isinstance(problem.source, MemorySource)
        self.problem, self.whole, self.n_jobs = problem, problem.source.whole, problem.source.n_jobs
        everyone, weights = np.arange(len(self.whole.y)), self.whole.weights_or_ones()
        self.train, test = everyone[train], everyone[test]
        codes = self.whole.y.astype(np.intp)
        is_seen = np.bincount(codes[self.train], weights[self.train], problem.family.n_classes) > 0
        self.classes, self.test = np.flatnonzero(is_seen), test[is_seen[codes[test]] & (weights[test] > 0)]
        self.test_weight = float(weights[self.test].sum())
        self.class_offsets = np.where(is_seen, 0.0, ABSENT) if len(is_seen) > 2 else np.zeros(1)

    def fit_path(
        self, penalty: Penalty, alphas: Floats, advance: Callable[[], None], start: Floats | None
    ) -> tuple[Floats, list[LogitkitWarning]]:
        """See `fit_path`. An absent class's coefficients are zeros."""
        whole, family = self.whole, self.problem.family
        chunk = whole._replace(weights=whole.weights_or_ones() * np.bincount(self.train, minlength=len(whole.y)))
        lacks_classes = len(self.classes) < family.n_classes
        if lacks_classes:
            family = family.of(len(self.classes), family.link)
            chunk = chunk._replace(y=np.searchsorted(self.classes, whole.y).clip(max=len(self.classes) - 1))
        problem = replace(self.problem, source=self.problem.source.map(lambda _: chunk), family=family)
        rows, remarks = fit_path(PenalizedProblem(problem, penalty), alphas, advance, None if lacks_classes else start)
        if lacks_classes:
            rows, seen = np.zeros((len(alphas), len(self.class_offsets), rows.shape[2])), rows
            rows[:, self.classes] = seen
        return rows, remarks


def log_losses(fold: Fold, path: Floats) -> Floats:
    """The weighted mean log-loss of the test rows, for each set of coefficients."""
    family, coefs = fold.problem.family, path.reshape(-1, path.shape[2])

    def summed(rows: Ints) -> Any:
        chunk = fold.whole.take(rows)
        eta = chunk.matrix.matvec(coefs) + (0.0 if chunk.offset is None else chunk.offset)
        if not family.has_several_classes:
            losses = family.link.terms(eta, chunk.y)[0]
        else:
            by_class = eta.reshape(*path.shape[:2], -1).swapaxes(0, 1) + fold.class_offsets[:, None, None]
            losses = -softmax(by_class)[1][chunk.y, :, np.arange(len(rows))].T
        return losses @ chunk.weights_or_ones()

    matrix = fold.whole.matrix
    size = max(min(SCORES_AT_ONCE / len(coefs), ENTRIES_AT_ONCE / matrix.entries_per_row), matrix.n_columns / 8)
    parts = np.array_split(fold.test, min(int(len(fold.test) / size) + 1, len(fold.test)))
    totals = np.sum(threads.each(summed, parts, fold.n_jobs), axis=0)
    return np.where(np.isnan(totals), np.inf, totals) / fold.test_weight  # a row may be outside the log link's model
