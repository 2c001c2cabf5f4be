"""Work that must not grow with what it does not use: the square of the classes, or a frame's other columns."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks import scores, synthetic
from benchmarks.entrants.tables import our_fit
from benchmarks.lane import Lane, Task, Trial
from benchmarks.storage import Data, Dataset

NARROW = Dataset(synthetic.table, 2_000, 4, (5,))
N_UNUSED = 6_800


def our_ordinal_margins(data: Data, task: Task) -> Trial:
    return Trial(our_fit(data, "ordinal").margins, lambda table: np.r_[table["estimate"], table["se"]])


def our_fit_and_prediction(n_unused: int, data: Data, task: Task) -> Trial:
    import pandas as pd

    import logitkit as lk

    unused = pd.DataFrame(np.zeros((len(data.y), n_unused), np.float32)).add_prefix("unused")
    frame = pd.concat([data.pandas, unused], axis=1)
    return Trial(lambda: lk.logit(data.formula, frame).predict(frame))


def ordinal_margins(name: str, n_classes: int, **limits: Any) -> Lane:
    dataset = Dataset(synthetic.graded_table, 20_000, 4, (3,), n_classes)
    title = f"Ordinal margins, {n_classes} classes, 20,000 x 5"
    return Lane(name, title, dataset, our_ordinal_margins, scores.figures, minimised=False, **limits)


LANES = [
    ordinal_margins("margins-30-classes", 30),
    ordinal_margins("margins-300-classes", 300, seconds_limit=(12, "margins-30-classes")),
    Lane("used-columns", "Fit and predict, 2,000 x 5", NARROW, partial(our_fit_and_prediction, 0), scores.log_loss),
    Lane(
        "unused-columns",
        f"The same in a pandas frame with {N_UNUSED:,} unused columns",
        NARROW,
        partial(our_fit_and_prediction, N_UNUSED),
        scores.log_loss,
        seconds_limit=(1.2, "used-columns"),
    ),
]
