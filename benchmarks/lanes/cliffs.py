"""Data on which finding separation, or fitting thousands of levels, could cost far more than an ordinary fit."""

from functools import partial
from typing import Any

import numpy as np

from benchmarks import scores, synthetic
from benchmarks.entrants import ours
from benchmarks.entrants.tables import our_fit
from benchmarks.lane import Lane, Task, Trial
from benchmarks.lanes.shapes import our_frame
from benchmarks.storage import Data, Dataset


def level_with_no_events(n_levels: int, empty: int) -> Any:
    """20 rows to a level. Every other level has both outcomes."""
    frame = synthetic.table(20 * n_levels, 1)
    level, turn = np.arange(len(frame)) % n_levels, np.arange(len(frame)) // n_levels
    y = np.where(turn < 2, turn, frame["y"]) * (level != empty)
    return frame.assign(y=y, c0=[f"level{k:05}" for k in level])


def one_separated_class(n: int, p: int, n_classes: int) -> Any:
    """The difference of two columns tells one class from the others."""
    X, y = synthetic.classes(n, p, n_classes)
    X[:, 3] = np.where(y == 7, 1.0, -1.0) * np.abs(X[:, 3] + 3) + X[:, 4]
    return X, y


def matched_levels(n_strata: int, cases: int, controls: int, n_levels: int, empty: int | None = None) -> Any:
    frame, rng = synthetic.matched_table(n_strata, 2, cases, controls), np.random.default_rng(2)
    level = rng.integers(n_levels, size=len(frame))
    if empty is not None:
        level[(level == empty) & (frame["y"] == 1)] += 1
    return frame.assign(c0=[f"level{k:05}" for k in level])


def long_tail(n: int, n_levels: int) -> Any:
    """A level's share of the rows is in inverse proportion to its rank."""
    shares = 1 / np.arange(1, n_levels + 1)
    drawn = np.random.default_rng(2).choice(n_levels, n - n_levels, p=shares / shares.sum())
    return synthetic.table(n, 2).assign(c0=[f"level{k:05}" for k in [*range(n_levels), *drawn]])


def formula(data: Data, task: Task, summary: bool = False, **options: Any) -> Trial:
    def run() -> Any:
        fit = our_fit(data, alpha=task.alpha, **options)
        return fit, str(fit.summary()) if summary else None

    return Trial(run, lambda result: -result[0].loglik)


def conditional(name: str, title: str, shape: tuple, **limits: Any) -> Lane:
    fit = partial(formula, model="conditional", strata="group", on_separation="ridge")
    return Lane(name, f"Conditional, {title}", Dataset(matched_levels, *shape), fit, scores.figures, **limits)


def empty_level(name: str, which: str, empty: int, **limits: Any) -> Lane:
    title, dataset = f"2,000 levels, {which} with no events", Dataset(level_with_no_events, 2_000, empty)
    return Lane(name, title, dataset, partial(our_frame, "pandas"), scores.log_loss, **limits)


LANES = [
    empty_level("empty-level", "the sixth", 5, seconds_limit=0.2),
    empty_level("empty-reference", "the first", 0, seconds_limit=(1.5, "empty-level")),
    Lane(
        "separated-class",
        "One separated class among 40, 5,000 x 12",
        Dataset(one_separated_class, 5_000, 12, 40),
        ours.fit,
        scores.objective,
        seconds_limit=0.5,
    ),
    conditional("strata-levels", "100 strata of 200 rows, 10 levels", (100, 60, 140, 10), memory_limit=(1, "GB")),
    conditional(
        "strata-empty",
        "the same with a level that has no cases, and the ridge remedy",
        (100, 60, 140, 10, 3),
        seconds_limit=(2, "strata-levels"),
    ),
    Lane(
        "long-tail",
        "A formula and its summary, 50,000 rows with 3,000 long-tailed levels",
        Dataset(long_tail, 50_000, 3_000),
        partial(formula, summary=True),
        scores.figures,
        seconds_limit=10,
    ),
    Lane(
        "ordinal-levels",
        "Ordinal, ridge, 70,000 rows with 7,000 levels",
        Dataset(synthetic.graded_table, 70_000, 2, (7_000,), 4),
        partial(formula, model="ordinal"),
        scores.figures,
        task=Task(alpha=1.0),
        memory_limit=(1, "GB"),
    ),
    conditional(
        "matched-levels",
        "ridge, 70,000 rows with 7,000 levels",
        (14_000, 1, 4, 7_000),
        task=Task(alpha=1.0),
        memory_limit=(1, "GB"),
    ),
]
