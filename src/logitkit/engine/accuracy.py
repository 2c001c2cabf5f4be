"""How close to its minimum a fit must leave the objective, and the two ways in which rounding can prevent that.

The *gap* is the objective less its minimum. Near the minimum it is d' H d / 2, for an error d in the coefficients and
the Hessian H, so a gap of g leaves every coefficient within sqrt(2 g) standard errors.
"""

import numpy as np

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.engine.fitted import Fit
from logitkit.engine.problem import Problem, weight_range
from logitkit.solvers.objective import own_moments
from logitkit.solvers.solution import Tolerance

RELATIVE_GAP = 1e-9  # of the objective: the accuracy that the docs promise
PRECISE_GAP = 5e-14  # for coefficients within 1e-6 standard errors
ROUNDING = 2 * float(np.finfo(np.float64).eps)  # of a term, which is rounded as a product and again in a sum
HARMLESS_TERMS = 1e9  # in eta: rounding terms of this size costs under 1e-12 of the loss
MAX_WEIGHT_RATIO = 1e15  # past this, a light row's terms are lost when they are added to a heavy row's
LIGHT = 1e-12  # of the largest weight


def tolerance_for(problem: Problem, precise: bool) -> Tolerance:
    if not precise:
        return Tolerance(RELATIVE_GAP)
    mean_weight = float(problem.class_totals.sum()) / problem.source.n_rows
    return Tolerance(RELATIVE_GAP, PRECISE_GAP * min(mean_weight, 1.0))


def rounding_advice(problem: Problem, fit: Fit) -> str:
    """A warning's text if rounding may leave a converged fit short of `RELATIVE_GAP`, and otherwise ''."""
    return _from_cancellation(problem, fit) or _from_weights(problem, fit)


def _from_cancellation(problem: Problem, fit: Fit) -> str:
    """Rounding a coefficient b by b * ROUNDING raises the loss by half its square, times the Hessian's diagonal."""
    family, basis = problem.family, fit.objective.coordinates
    if basis.mix is None:
        terms = (family.coef(fit.solution.params) * basis.centre).ravel()
        if not terms.dot(terms) > HARMLESS_TERMS**2:
            return ""
    params = fit.params

    def diagonal(chunk: Chunk) -> tuple[Floats]:
        return (own_moments(family.at(chunk, params))[0][-family.n_outputs :],)

    costs = 0.5 * (problem.source.total(diagonal)[0] * np.square(ROUNDING * family.coef(params))).sum(axis=0)
    share = costs.sum() / fit.objective.total(fit.solution.params, lambda local: (local.loss,))[0]
    if not share > RELATIVE_GAP:
        return ""
    costs[: int(problem.intercept)] = 0.0
    return (
        f"The model's terms cancel from such large values, above all in {problem.name(int(costs.argmax()))!r}, that "
        f"rounding its coefficients may raise the loss by {min(share, 1):.0e} of itself. Centre the variable first, "
        "before taking any powers of it."
    )


def _from_weights(problem: Problem, fit: Fit) -> str:
    """Very light rows are lost in the sums, which matters only if the heavy ones leave a coefficient undetermined."""
    objective, (least, most) = fit.objective, weight_range(problem.source.rows_at_hand())
    if most < MAX_WEIGHT_RATIO * least:
        return ""

    def sums(chunk: Chunk) -> tuple[Floats, Floats]:
        weights = chunk.weights_or_ones()
        return chunk.matrix.gram(1.0 * (weights > LIGHT * most)), chunk.matrix.gram_diagonal(1.0 * (weights > 0))

    is_singular = fit.solution.curvature is not None and fit.solution.curvature.conditioning == 0
    if objective.is_factored and not is_singular:
        heavy, squares = objective.source.total(sums)
        heavy += objective.ridge_matrix() / most
        used = np.flatnonzero(squares)
        scaled = heavy[np.ix_(used, used)] / np.sqrt(np.outer(squares[used], squares[used]))
        if np.linalg.eigvalsh(scaled).min(initial=1.0) > LIGHT:  # the heavy rows determine every coefficient
            return ""
    return (
        f"The weights differ by a factor of {most / least:.0e}, which is beyond double precision, so a coefficient "
        "that only the light rows determine may be short of its optimum. Drop those rows, or raise their weights."
    )
