"""The vocabulary in which lanes are declared."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from benchmarks.storage import Data, Dataset


@dataclass(frozen=True)
class Task:
    """What every entrant is asked for. With `depth`, a path from the all-zero fit down to that share of its alpha."""

    alpha: float = 0.0
    l1_ratio: float = 0.0
    depth: float | None = None
    steps: int = 100

    def alphas(self, data: Data) -> list[float]:
        if self.depth is None:
            return [self.alpha]
        largest = np.abs(data.X.T @ (data.y - data.y.mean())).max()
        return list(largest * np.geomspace(1, self.depth, self.steps))


@dataclass(frozen=True)
class Trial:
    """`run` is timed. `read` is not: it turns what `run` returned into the answer that the lane scores."""

    run: Callable[[], Any]
    read: Callable[[Any], Any] = lambda result: result
    starts_process: bool = False


@dataclass(frozen=True)
class Entrant:
    """One library and solver. `prepare(data, task, tol, **variant)` does the untimed set-up and returns a Trial."""

    package: str
    method: str
    prepare: Callable[..., Trial]
    environment: str  # a key of environments.REQUIREMENTS or PROGRAMS, or "logitkit"
    tolerances: tuple[float | None, ...] = (None,)  # loosest first
    variants: tuple[dict[str, Any], ...] = ({},)  # layouts and thread counts, the likeliest first

    @property
    def name(self) -> str:
        return f"{self.package} {self.method}".strip()


@dataclass(frozen=True)
class Lane:
    """One race. `score(data, task, answer)` gives objective values or, unless `minimised`, figures that must agree."""

    name: str
    title: str
    dataset: Dataset
    ours: Callable[[Data, Task], Trial]
    score: Callable[[Data, Task, Any], Any]
    target: float | None = None  # the fastest peer's time over ours
    peers: tuple[Entrant, ...] = ()  # the likeliest winner first, so that tuning abandons the others early
    task: Task = field(default_factory=Task)
    reference: Entrant | None = None  # run at its tightest tolerance to place the optimum; by default the first peer
    minimised: bool = True
    accuracy: float = 1e-9
    peer_accuracy: float = 1e-6
    seconds_limit: float | tuple[float, str] | None = None  # or a multiple of our time in the lane so named
    memory_limit: tuple[float, str] | None = None  # a multiple of "X", of "GB", or of our peak in the lane so named


def decades(loosest: int, tightest: int) -> tuple[float, ...]:
    """Return the tolerances from 10**loosest down to 10**tightest."""
    return tuple(float(f"1e{power}") for power in range(loosest, tightest - 1, -1))
