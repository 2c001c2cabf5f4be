"""Ten times the rows may take 12 times the time and memory: the smaller data set gains more from the caches."""

from typing import Any

from benchmarks import scores, synthetic
from benchmarks.entrants import ours, tables
from benchmarks.lane import Lane
from benchmarks.storage import Dataset

ALLOWED = 12


def tenfold(name: str, title: str, n_rows: int, make: Any, shape: tuple, entrant: Any, score: Any) -> list[Lane]:
    def lane(suffix: str, n: int, **limits: Any) -> Lane:
        return Lane(name + suffix, f"{title}, {n:,} rows", Dataset(make, n, *shape), entrant, score, **limits)

    limit = (ALLOWED, name)
    return [
        lane("", n_rows, memory_limit=(1, "GB")),
        lane("-10x", 10 * n_rows, seconds_limit=limit, memory_limit=limit),
    ]


LANES = [
    *tenfold("grow-array", "The estimator, 20 columns", 400_000, synthetic.gaussian, (20,), ours.fit, scores.objective),
    *tenfold(
        "grow-frame",
        "A formula, 10 numbers and 2 text columns",
        300_000,
        synthetic.text_table,
        (10, (6, 50)),
        tables.logitkit,
        scores.log_loss,
    ),
]
