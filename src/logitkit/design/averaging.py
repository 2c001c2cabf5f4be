"""How a level that training never saw gets the average effect of its column.

Each category is given one more level, which takes every such value. Wherever the category occurs, that level's
coefficient is the mean of the others', weighted by their shares of the training rows. So whatever can score known
levels, on arrays, on one row or in SQL, can score the rest with the wider design and its wider coefficients.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.design.values import counted, listed
from logitkit.errors import UnseenLevelWarning, warn


def warn_of_averages(names: list[str], n_unseen: int, n_rows: int) -> None:
    rows = f"{n_unseen:,} of {counted(n_rows, 'row')}"
    warn(UnseenLevelWarning(f"Gave the average effect to an unseen level of {listed(names)} in {rows}."))


class Axis(NamedTuple):
    """One factor of a product."""

    width: int
    shares: Floats | None  # of each of its columns, if it is a category that has the added level


class Averaging(NamedTuple):
    """Goes between a design's columns and the wider design's, along an array's first axis. Any intercept is first."""

    products: list[list[Axis]]

    def widen(self, coef: Floats) -> Floats:
        """Coefficients, with those of the added levels."""

        def with_mean(values: Floats, shares: Floats) -> Floats:
            return np.concatenate([values, np.tensordot(shares, values, 1)[None]])

        return self._along_categories(with_mean, coef, 0)

    def narrow(self, columns: Floats) -> Floats:
        """The transpose of `widen`: each added level's column is shared out among the others."""
        return self._along_categories(lambda x, shares: x[:-1] + np.multiply.outer(shares, x[-1]), columns, 1)

    def _along_categories(self, change: Callable[[Floats, Floats], Floats], values: Floats, n_added: int) -> Floats:
        shapes = [[width + (0 if shares is None else n_added) for width, shares in axes] for axes in self.products]
        start, others = len(values) - sum(map(math.prod, shapes)), values.shape[1:]
        parts = [values[:start]]
        for axes, shape in zip(self.products, shapes, strict=True):
            end = start + math.prod(shape)
            part = values[start:end].reshape(*shape, *others, order="F")  # the first factor varies fastest
            for place, (_, shares) in enumerate(axes):
                if shares is not None:
                    part = np.moveaxis(change(np.moveaxis(part, place, 0), shares), 0, place)
            parts.append(part.reshape(math.prod(part.shape[: len(axes)]), *others, order="F"))
            start = end
        return np.concatenate(parts)
