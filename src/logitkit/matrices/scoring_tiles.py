"""A large matrix whose product with several outputs' coefficients rounds every row alike."""

from dataclasses import fields
from typing import Any, Self

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels.scoring import OUTPUTS_AT_ONCE, multiply_tile
from logitkit.matrices.compiled import KERNEL_TILE_BYTES, CompiledMatrix


class TiledScores(CompiledMatrix):
    @classmethod
    def like(cls, matrix: Any) -> Self:
        return cls(*(getattr(matrix, field.name) for field in fields(CompiledMatrix)))

    def matvec(self, coef: Floats) -> Floats:
        coef, n_outputs = self._to_stored(coef), len(coef)
        padded = np.pad(coef[:, : self._n_tiled], [(0, -n_outputs % OUTPUTS_AT_ONCE), (0, 0)])
        eta, products = np.empty((n_outputs, self.n_rows)), np.empty(0)
        for rows, filled, tile in self._tiles(KERNEL_TILE_BYTES):
            products = products if rows.start else np.empty((len(padded), tile.shape[1]))
            multiply_tile(padded, tile, filled.shape[1], products)
            eta[:, rows] = products[:n_outputs, : filled.shape[1]]
        if self.sparse is not None:
            eta += (self._sparse_rows() @ coef[:, self._n_tiled :].T).T
        return eta
