"""From factors to blocks of columns, and the linear predictor of those blocks."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import Any, TypeAlias

import numpy as np

from logitkit.arrays import Bools, Floats
from logitkit.design.averaging import Averaging, warn_of_averages
from logitkit.matrices import Matrix, from_blocks
from logitkit.matrices.blocks import Block, Indicators

# A factor in some rows: a category's indicators, or a number's columns.
Evaluated: TypeAlias = Indicators | list[Floats]


@dataclass(frozen=True, eq=False)
class Encoded:
    """The design columns after the intercept, for every row given.

    Rows flagged `unusable` hold arbitrary values. `reasons`, if asked for, says why for each row, or holds None.
    """

    blocks: list[Block]
    n_rows: int
    intercept: bool
    unusable: Bools | None = None
    reasons: Any = None
    constant: float = 1.0  # what the intercept's column holds: 0 in a derivative
    n_blocks: Sequence[int] = ()  # of each term
    unseen: Mapping[str, Bools] = field(default_factory=dict)  # by category, the rows that have an unseen level
    averaging: Averaging | None = None  # if the blocks are those of the wider design. The methods allow for that
    has_averaged_unseen: bool = False

    @property
    def unseen_rows(self) -> Bools:
        return np.any([np.zeros(self.n_rows, bool), *self.unseen.values()], axis=0)

    def warn_of_averages(self) -> None:
        if self.has_averaged_unseen:
            warn_of_averages([*self.unseen], int(np.count_nonzero(self.unseen_rows)), self.n_rows)

    def linear_predictor(self, coef: Floats) -> Floats:
        """X @ coef, for `coef` of shape (p,) or (p, k), intercept first. A NaN (aliased) coefficient counts as 0."""
        coef = self._for_blocks(coef)
        eta = np.full((*coef.shape[1:], self.n_rows), self.constant * coef[0][..., None] if self.intercept else 0.0)
        with np.errstate(invalid="ignore"):
            for effect in self._block_effects(coef):
                eta += effect
        if self.unusable is not None:
            eta[..., self.unusable] = np.nan
        return eta.T

    def term_effects(self, coef: Floats) -> Iterator[Floats]:
        """Each term's part of the linear predictor, with the rows along the last axis."""
        effects = self._block_effects(self._for_blocks(coef))
        for count in self.n_blocks:
            yield sum(islice(effects, count), np.zeros((*coef.shape[1:], self.n_rows)))

    def _for_blocks(self, coef: Floats) -> Floats:
        coef = np.where(np.isnan(coef), 0.0, coef)
        return coef if self.averaging is None else self.averaging.widen(coef)

    def _block_effects(self, coef: Floats) -> Iterator[Floats]:
        start = int(self.intercept)
        for block in self.blocks:
            if isinstance(block, Indicators):
                padded = np.concatenate([coef[start : start + block.width], np.zeros((1, *coef.shape[1:]))])
                effect = padded.T.take(block.codes, axis=-1)
                yield effect if block.values is None else effect * block.values
            else:
                yield coef[start][..., None] * block
            start += _width(block)

    @cached_property
    def _matrix(self) -> Matrix:
        return from_blocks(self.blocks, self.n_rows, self.intercept)

    def column_sums(self, values: Floats) -> Floats:
        """X' values, for values whose last axis is the rows. Every row must be usable."""
        flat = values.reshape(-1, self.n_rows)
        sums = self._matrix.rmatvec(flat[0] if len(flat) == 1 else flat).reshape(*values.shape[:-1], -1)
        sums[..., : int(self.intercept)] *= self.constant
        return sums if self.averaging is None else self.averaging.narrow(sums.T).T

    def dense(self) -> Floats:
        """The whole matrix, intercept included, with NaN in unusable rows. Meant for few rows or few levels."""
        start = int(self.intercept)
        matrix: Floats = np.zeros((self.n_rows, start + sum(map(_width, self.blocks))), order="F")
        matrix[:, :start] = self.constant
        for block in self.blocks:
            if isinstance(block, Indicators):
                rows = np.flatnonzero(block.codes >= 0)
                matrix[rows, start + block.codes[rows]] = 1.0 if block.values is None else block.values[rows]
            else:
                matrix[:, start] = block
            start += _width(block)
        if self.averaging is not None:
            matrix = self.averaging.narrow(matrix.T).T
        if self.unusable is not None:
            matrix[self.unusable] = np.nan
        return matrix


def _width(block: Block) -> int:
    return block.width if isinstance(block, Indicators) else 1


def multiply(factors: Sequence[Evaluated]) -> list[Block]:
    """Every product of one column from each factor, the first factor varying fastest."""
    blocks: list[Block] = [factors[0]] if isinstance(factors[0], Indicators) else list(factors[0])
    for factor in factors[1:]:
        if isinstance(factor, Indicators) and len(blocks) == 1:
            blocks = [_cross(blocks[0], factor)]
            continue
        # After a basis, a category's columns are not adjacent, so they cannot stay as codes.
        columns = map(factor.codes.__eq__, range(factor.width)) if isinstance(factor, Indicators) else factor
        with np.errstate(all="ignore"):
            blocks = [_scale(block, values) for values in columns for block in blocks]
    return blocks


def _scale(block: Block, values: Any) -> Block:
    if not isinstance(block, Indicators):
        return block * values
    return block._replace(values=values * (1.0 if block.values is None else block.values))


def _cross(block: Block, category: Indicators) -> Indicators:
    if not isinstance(block, Indicators):
        return category._replace(values=block)
    codes = np.where((block.codes | category.codes) < 0, np.int32(-1), block.codes + block.width * category.codes)
    return Indicators(codes, block.width * category.width, block.values)


def add(first: Block, second: Any) -> Block:
    """The sum of two blocks with the same pattern."""
    if isinstance(first, Indicators):
        return first._replace(values=first.values + second.values)
    return first + second
