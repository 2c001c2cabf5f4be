"""Separation: what is known of it, and the proofs that cost no more than a pass."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.engine.problem import Problem
from logitkit.objective import Cholesky, Objective
from logitkit.sources import MemorySource

NAMES_SHOWN = 8
MAX_ROWS_TO_INTERPOLATE = 600  # with more, solving is usually the quicker proof
MAGNIFY = 1e4  # makes any real margin's loss vanish, and leaves rounding errors too small to pass for one


class Separation:
    """Some direction lowers the loss for ever, so no maximum-likelihood estimate exists."""

    def __init__(
        self, met: Sequence[str], find_all: Callable[[], Sequence[str]] | None = None, is_columnwise: bool = False
    ) -> None:
        """`is_columnwise` says that each of the terms is known to separate the data alone, as an empty cell does."""
        self.met, self._find_all, self.is_columnwise = list(met), find_all, is_columnwise

    @property
    def terms(self) -> list[str]:
        """Every coefficient with no finite estimate. On large data the first request reads the data again.

        A pickled copy holds no data, so it knows only the terms that had been met by then.
        """
        if self._find_all is not None:
            self.met, self._find_all = list(self._find_all()), None
        return self.met

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.met,)

    def __repr__(self) -> str:
        return f"Separation({self._listed()})"

    def __str__(self) -> str:
        return f"The outcome is separated: there is no finite maximum-likelihood estimate for {self._listed()}."

    def _listed(self) -> str:
        return list_names(self.met) + (" and perhaps others" if self._find_all else "")


def list_names(names: Sequence[str]) -> str:
    rest = f" and {len(names) - NAMES_SHOWN:,} more" if len(names) > NAMES_SHOWN else ""
    return ", ".join(map(repr, names[:NAMES_SHOWN])) + rest


def separating_columns(problem: Problem) -> Ints:
    """The columns that separate the data on their own: one-signed, and zero throughout some class."""
    family = problem.family
    (class_sums,) = problem.source.total(lambda chunk: (chunk.matrix.rmatvec(family.class_shares(chunk)),))
    if not np.isfinite(class_sums).all():
        problem.refuse_numbers()
    candidates = np.flatnonzero(family.separated_by(class_sums != 0))
    if not len(candidates):
        return candidates

    def signs(chunk: Chunk) -> tuple[Any, Any]:
        columns, weights = chunk.matrix.select(candidates).to_sparse(), chunk.weights_or_ones()
        return weights @ (columns > 0), weights @ (columns < 0)

    positive, negative = problem.source.total(signs)
    return candidates[(positive == 0) | (negative == 0)]


def interpolates(problem: Problem, objective: Objective) -> bool:
    """Whether least squares puts every row on its own side, as it does where the rows are independent."""
    source, family = objective.source, problem.family
    is_dense = source.entries_per_row >= source.n_columns
    is_cheap = source.n_rows <= MAX_ROWS_TO_INTERPOLATE and source.n_rows * source.n_columns <= 1 << 24
    if not (isinstance(source, MemorySource) and family.has_products and is_dense and is_cheap):
        return False
    X, shares = source.whole.matrix.to_dense(), family.class_shares(source.whole)
    lengths = np.linalg.norm(X, axis=0)
    lengths[lengths == 0] = 1.0
    scaled = X / lengths
    products = Cholesky(scaled @ scaled.T)
    duals = np.array([products.solve(side) for side in np.sign(shares[1:] - shares[0])])
    return proves_complete(problem, objective, (duals @ scaled / lengths).ravel())


def proves_complete(problem: Problem, objective: Objective, params: Floats) -> bool:
    """Whether a multiple of `params` has less loss than one row would cost if it were not strictly on its own side."""
    family = problem.family

    def cheapest_mistake(chunk: Chunk) -> float:
        if chunk.offset is not None or family.needs_negative_eta:
            return 0.0  # a row can then be on its own side without any help from the coefficients
        shares = family.class_shares(chunk)
        return 0.4 * float(shares.min(where=shares > 0, initial=np.inf))  # every link's loss at eta = 0 is over 0.4

    least = min(problem.source.gather(cheapest_mistake))
    return least > 0 and objective.at(MAGNIFY * params, with_hessian=False).value < least
