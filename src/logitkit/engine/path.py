"""Fits at many alphas, and the choice of those alphas."""

from collections.abc import Callable
from numbers import Integral, Real
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.engine.penalized import Penalized
from logitkit.engine.separation import list_names
from logitkit.errors import AliasingWarning, ConvergenceWarning, InputError, LogitkitWarning, SeparationWarning
from logitkit.solvers.path import entry_alphas
from logitkit.solvers.proximal import ProximalNewton
from logitkit.solvers.solution import Status, Tolerance
from logitkit.threads import one_blas_thread

PATH_TOLERANCE = Tolerance(1e-6)
TALL_DEPTH, WIDE_DEPTH = 1e-4, 1e-2  # with more columns than rows, smaller alphas only interpolate
MAX_ALPHAS = 10_000


def choose_alphas(model: Penalized, alphas: Any, l1_ratio: float, min_ratio: float | None) -> Floats:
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
    largest, smallest = _range(model, l1_ratio)
    return np.geomspace(largest, smallest if min_ratio is None else min_ratio * largest, count)


def _range(model: Penalized, l1_ratio: float) -> tuple[float, float]:
    """The low end is set by a column of typical size, so that one in large units does not cut the path short."""
    problem, terms = model.problem, model.column_terms
    is_penalized = (terms.lasso + terms.ridge - terms.remedy > 0) & (terms.lower < terms.upper)
    if not is_penalized.any():
        raise InputError("No column is penalised, so alpha has no effect. Give some a penalty factor above 0.")
    gradient = _null_gradient(model, np.flatnonzero(~is_penalized))
    entry = entry_alphas(model.loss, model.terms, gradient)
    largest, sizes = float(entry[is_penalized].max()), problem.standard_deviations[model.kept]
    if sizes[is_penalized].any():  # a constant column, such as a word that no row uses, is not typical
        is_penalized &= sizes > 0
    sizes = np.where(sizes > 0, sizes, 1.0)[is_penalized]
    weight = float(problem.class_totals.sum())
    depth = TALL_DEPTH if max(weight, problem.n_counted_rows) > len(sizes) else WIDE_DEPTH
    if l1_ratio == 0:  # a ridge matters once it is comparable to the loss's curvature
        variance = 1 - float(np.square(problem.class_totals / weight).sum())
        curvatures = weight * variance / 2 * sizes**2 / terms.ridge[is_penalized]
        return 10 * float(curvatures.sum()), depth * float(np.median(curvatures))
    if not largest > 0:
        return 1.0, depth  # no alpha moves any coefficient
    sizes /= terms.lasso[is_penalized]
    typical = min(largest, float((entry[is_penalized] / sizes).max() * np.median(sizes)) or largest)
    return largest * (1 + 1e-6), depth * l1_ratio * typical


def _null_gradient(model: Penalized, free: Any) -> Floats:
    """The loss's gradient where only the `free` columns are fitted."""
    loss, x = model.loss, model.start()
    columns = np.union1d(free, np.flatnonzero(loss.rows(x).any(axis=0)))
    if len(columns):
        places = loss.places(columns)
        huge = model.terms.take(places).times(1e20 * loss.objective.total_weight)
        narrow = loss.restricted(columns)
        x[places] = ProximalNewton(narrow, narrow.at(x[places])).minimize(huge, Tolerance(1e-14)).params
    gradient = loss.at(x).gradient
    if not np.isfinite(gradient).all():
        model.problem.refuse_numbers()
    return loss.rows(gradient)


def fit_path(model: Penalized, alphas: Floats, advance: Callable[[], None]) -> tuple[Floats, list[LogitkitWarning]]:
    """`Penalized.rows` at each alpha, in the order given, and what the caller should be warned of."""
    problem, order = model.problem, np.argsort(-alphas, kind="stable")
    rows, short = np.empty((len(alphas), model.loss.n_rows, problem.source.n_columns)), []
    with one_blas_thread():  # a path has many small products, and threads would cost more than they save
        for k, solution in zip(order, model.follow(alphas[order].tolist(), PATH_TOLERANCE), strict=True):
            rows[k] = model.rows(solution.params)
            short += [alphas[k]] * (solution.status is not Status.CONVERGED)
            advance()

    remarks: list[LogitkitWarning] = []
    if model.separation:
        remedy = "The unpenalised columns have a ridge instead, of a strength that the data chose."
        remarks.append(SeparationWarning(f"{model.separation} {remedy}"))
    if len(aliased := np.union1d(np.flatnonzero(model.loss.objective.coordinates.aliased), model.undetermined)):
        names = list_names([problem.name(column) for column in aliased.tolist()])
        remarks.append(AliasingWarning(f"Unpenalised, and aliased (constant, or a combination of others): {names}."))
    if short:
        remarks.append(
            ConvergenceWarning(
                f"The solver ended before the optimum at {len(short)} alphas, the largest {short[0]:.3g}. "
                "Look for extreme values in the data, or use larger alphas."
            )
        )
    return rows, remarks
