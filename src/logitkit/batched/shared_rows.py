"""The rows that a batch of fits draws on."""

from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.design import Encoded
from logitkit.kernels.batch.workspace import BY_CLUSTER, BY_LEVERAGE, BY_ROW, NO_SANDWICH, Sides
from logitkit.matrices.blocks import Block, Indicators

SANDWICHES = {
    "model": NO_SANDWICH,
    "HC0": BY_ROW,
    "HC1": BY_ROW,
    "HC3": BY_LEVERAGE,
    "cluster": BY_CLUSTER,
    "survey": BY_ROW,  # or by cluster, if there are clusters. The factor for its PSUs is left to the caller
}


class SharedRows(NamedTuple):
    """An encoded design with its side columns, all complete and checked."""

    blocks: list[Block]  # the columns after the intercept
    n_rows: int
    n_columns: int  # with the intercept
    intercept: bool
    weights: Floats | None
    trials: Floats | None  # outcomes then count successes
    offset: Floats | None
    cluster: Ints | None  # codes from 0
    has_sampling_weights: bool  # otherwise weights are frequencies
    cov: str  # one of `SANDWICHES`

    @property
    def is_robust(self) -> bool:
        return self.cov != "model"

    @property
    def n_clusters(self) -> int:
        return 0 if self.cluster is None else int(self.cluster.max(initial=-1)) + 1

    def take(self, rows: Ints | slice) -> "SharedRows":
        def taken(field: Any) -> Any:
            if isinstance(field, Indicators):
                return Indicators._make(map(taken, field))
            return field[rows] if isinstance(field, np.ndarray) else field

        n_rows = rows.stop - rows.start if isinstance(rows, slice) else len(rows)
        return SharedRows._make(map(taken, self))._replace(blocks=list(map(taken, self.blocks)), n_rows=n_rows)

    def lines(self) -> Floats:
        """The design with a line for each column, the intercept first."""
        return Encoded(self.blocks, self.n_rows, self.intercept).dense().T

    def sides(self) -> Sides:
        ones = np.ones(self.n_rows)
        weights = ones if self.weights is None else np.array(self.weights)
        copies = ones if self.has_sampling_weights else weights
        sizes, counts = (weights, copies) if self.trials is None else (weights * self.trials, copies * self.trials)
        offset = np.zeros(self.n_rows) if self.offset is None else np.array(self.offset)
        cluster = np.zeros(0, np.intp) if self.cluster is None else np.array(self.cluster, np.intp)
        sandwich = BY_CLUSTER if self.cov == "survey" and self.cluster is not None else SANDWICHES[self.cov]
        return Sides(sizes, counts, offset, copies, cluster, self.intercept, sandwich)

    def shares(self, outcomes: Floats) -> Floats:
        """Each outcome as a share of its row's trials."""
        return outcomes if self.trials is None else outcomes / self.trials
