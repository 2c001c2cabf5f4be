"""What the layers above may ask of a data set, wherever its rows are."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, Generic, TypeVar

from logitkit.arrays import Floats
from logitkit.chunk import Chunk

Item = TypeVar("Item")
Value = TypeVar("Value")


class Summable(ABC, Generic[Item]):
    """Items that stay where they are. Functions go to them, and only the results come back."""

    @abstractmethod
    def total(self, function: Callable[[Item], tuple[Any, ...]]) -> tuple[Any, ...]:
        """Add up, place by place, the tuples that `function` returns."""

    @abstractmethod
    def gather(self, function: Callable[[Item], Value]) -> list[Value]:
        """Each item's result, in row order."""


class Source(Summable[Chunk]):
    n_rows: int
    n_columns: int
    entries_per_row: float
    gram_cost: float  # what taking a Gram matrix adds to a pass, in passes
    is_small: bool = False  # whether per-row results are cheap to `hold` at every step
    is_remote: bool = False  # whether every pass is a read of files or a round trip to a cluster

    @abstractmethod
    def map(self, function: Callable[[Chunk], Chunk]) -> "Source":
        """The same rows with other columns, weights or offsets."""

    @abstractmethod
    def hold(self, function: Callable[[Chunk], Value]) -> Summable[Value]:
        """Each chunk's result, kept beside the chunk for repeated use."""

    @abstractmethod
    def sample(self, n_rows: int, class_totals: Floats) -> "Source | None":
        """About `n_rows` rows in memory, weighted to stand for all of them. The draw is the same every time."""

    @abstractmethod
    def typical_row(self) -> Floats:
        """A robust centre for the columns: see `Matrix.typical_row`."""

    def for_work(self, n_passes: int) -> "Source":
        """The same rows, cut into enough chunks to keep the threads busy if each sum costs `n_passes` passes."""
        return self

    def rows_at_hand(self) -> "Source":
        """Rows in this process that stand for all, for a rough figure that is not worth a pass."""
        return self

    def visit(self, function: Callable[["Source"], Value]) -> Value:
        """Run `function` on this source in the process that holds it. A cluster's subsample is on one worker."""
        return function(self)


def add_up(tuples: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    total: tuple[Any, ...] = ()
    for parts in tuples:
        total = tuple(a + b for a, b in zip(total, parts, strict=True)) if total else parts
    return total
