"""What a model file, a pickle or a report may say of the training rows.

A note may quote a cell or count a handful of rows, so by default it stays in `notes` and on the terminal. It is
written to a file only if its author has made it `Shareable`. Editing such a note gives a plain string again.
"""

import math
from collections.abc import Iterable

import numpy as np

from logitkit.arrays import Bools, Floats

MIN_ROWS = 5  # behind a stored count, and between stored quartiles; fewer would give rows away


class Shareable(str):
    """A note that quotes no cell, other than a level that the model holds, and gives no rare level's counts.

    `quoting` is a part of the text that may do so. Files leave it out, unless it is `Shareable` too.
    """

    in_files: str

    def __new__(cls, text: str, quoting: str = "") -> "Shareable":
        self = super().__new__(cls, text)
        is_whole = not quoting or isinstance(quoting, Shareable)
        self.in_files = str(text) if is_whole else text.replace(f"{quoting} ", "").replace(quoting, "").strip()
        return self


def for_files(notes: Iterable[str]) -> list[str]:
    """The notes as a file may hold them, and how many it may not."""
    notes = list(notes)
    kept: list[str] = [Shareable(note.in_files) for note in notes if isinstance(note, Shareable)]
    if n_private := len(notes) - len(kept):
        kept.append(Shareable(f"Notes that may quote the data ({n_private:,}) were shown only at the time."))
    return kept


def is_rare(counts: Floats, n_rows: int) -> Bools:
    """Which levels have rows, but less weight than `MIN_ROWS` average ones. `counts` has a column for each class."""
    sizes = counts.sum(axis=1)
    return (sizes > 0) & (sizes < MIN_ROWS * np.nansum(sizes) / n_rows * (1 - 1e-9))


def is_withheld(counts: Floats, n_rows: int) -> Bools:
    """The rare levels and, if there are any, the smallest other one, so that the totals do not give them away."""
    is_hidden, sizes = is_rare(counts, n_rows), counts.sum(axis=1)
    if is_hidden.any():
        is_hidden[np.where(is_hidden | ~(sizes > 0), np.inf, sizes).argmin()] = True
    return is_hidden


def rounded_share(part: float, total: float) -> float:
    """Up to a hundredth, which counts no rows."""
    return math.ceil(round(100 * part / total, 9)) / 100
