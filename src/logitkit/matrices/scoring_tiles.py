"""A large matrix whose product with several outputs' coefficients rounds every row alike."""

from dataclasses import fields
from typing import Any, Self

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels import tiles
from logitkit.kernels.scores import OUTPUTS_AT_ONCE, multiply_tile
from logitkit.matrices.compiled import KERNEL_TILE_BYTES, CompiledMatrix


class TiledScores(CompiledMatrix):
    @classmethod
    def like(cls, matrix: Any) -> Self:
        return cls(*(getattr(matrix, field.name) for field in fields(CompiledMatrix)))

    def matvec(self, coef: Floats) -> Floats:
        coef, n_outputs = self._to_stored(coef), len(coef)
        padded = np.pad(coef[:, : self._n_tiled], [(0, -n_outputs % OUTPUTS_AT_ONCE), (0, 0)])
        tile = self._new_tile(KERNEL_TILE_BYTES)
        ones, products = np.ones(tile.shape[1]), np.empty((len(padded), tile.shape[1]))
        eta = np.empty((n_outputs, self.n_rows))
        for rows, filled in self._spans(tile):
            n_rows = filled.shape[1]
            tiles.fill_tile(self._storage, rows.start, ones[:n_rows], tile)
            multiply_tile(padded, tile, n_rows, products)
            eta[:, rows] = products[:n_outputs, :n_rows]
        if self.sparse is not None:
            eta += (self._sparse_rows() @ coef[:, self._n_tiled :].T).T
        return eta
