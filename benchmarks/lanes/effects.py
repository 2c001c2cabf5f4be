"""From a fit to a treatment's standardised risks, with their differences and ratios."""

from copy import copy
from typing import Any

import numpy as np

from benchmarks import scores, synthetic
from benchmarks.entrants import r
from benchmarks.entrants.tables import our_fit
from benchmarks.lane import Lane, Task, Trial
from benchmarks.storage import Data, Dataset


def our_risks(data: Data, task: Task) -> Trial:
    fit = our_fit(data)
    # A copy has nothing cached, so each run also finds the treatment's levels.
    return Trial(lambda: copy(fit).risks("c0"), _figures)


def _figures(table: Any) -> Any:
    compared = table.loc[1, ["difference", "difference_se", "ratio", "ratio_se"]]
    return np.r_[table["risk"], table["risk_se"], compared.to_numpy(float)]


LANES = [
    Lane(
        "risks",
        "Standardised risks, 100,000 x 10",
        Dataset(synthetic.table, 100_000, 5, (2, 5), csv=True),
        our_risks,
        scores.figures,
        10,
        (r.entrant("marginaleffects", "risks"),),
        minimised=False,
        accuracy=1e-4,  # the peer's errors come from one-sided differences
        peer_accuracy=1e-4,
    ),
]
