"""Text columns: one spelling for each level."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping, Sequence

import polars as pl

from logitkit.files.cells import MISSING, tidy

# In a column that has one of these levels, a spelling of missing is itself a level.
SIBLINGS = {"-": ["+", "++"], "na": ["eu", "emea", "apac", "latam"]}
WORDS = ["Na", "Nan", "Nat"]  # sodium, and two names
MISSING_OR_SIBLING = f"(?i)^(?:{'|'.join(map(re.escape, [*MISSING, *SIBLINGS['-'], *SIBLINGS['na']]))})$"
TICKS = {"checked", "ticked", "selected", "x", "✓", "✔", "yes", "y", "on", "ja", "oui", "sí"}
UNTICKED = "(blank)"  # the level of an empty cell in a column of ticks
MAX_LEVELS = 50_000  # beyond this a column holds IDs or prose, and is read exactly

Spellings = dict[str, str | None]  # each cell's label, or None if it is missing


class Labels:
    """Gives `Yes`, `yes ` and `YES` one spelling. `exact` labels, such as IDs, only lose their padding.

    The labels follow from how often each cell occurs in the whole column. Until `settle` is called, each batch is
    read by its own counts. With the known `levels` of a model, no counts are needed.
    """

    what, settled = "text", True

    def __init__(self, levels: Sequence[str] = (), exact: bool = False) -> None:
        self.levels, self.exact = set(levels), exact
        self.counts: Counter[str] = Counter()
        self.spellings: Spellings | None = None
        self.n_respelt = 0  # cells matched to a known level from which they differ by more than spaces
        self._given: set[tuple[str, str | None]] = set()
        keys = Counter(map(self._key, levels))
        self._by_key = {self._key(level): level for level in levels if keys[self._key(level)] == 1}

    def __call__(self, cells: pl.Series) -> pl.Series:
        if self.levels:
            return self._matched(cells)
        if self.spellings is None and not self.exact and len(cells) > MAX_LEVELS:
            self.exact = cells.head(2 * MAX_LEVELS).n_unique() > MAX_LEVELS  # which saves counting a column of IDs
        cells = cells.str.strip_chars() if self.exact else cells
        if self.spellings is not None:
            return _respelt(cells, self.spellings)
        counts = _counts(cells.filter(cells.str.contains(MISSING_OR_SIBLING)) if self.exact else cells)
        self.counts.update(counts)
        self.exact |= len(self.counts) > MAX_LEVELS
        spellings = self._choose(counts)
        self._given.update(spellings.items())
        return _respelt(cells, spellings)

    def add(self, other: "Labels") -> None:
        """Take in the counts of another part of the column."""
        self.counts.update(other.counts)
        self._given |= other._given
        self.exact |= other.exact or len(self.counts) > MAX_LEVELS

    def settle(self) -> bool:
        """Fix the labels, once every row has been read. Returns whether the batches were given these very labels."""
        if self.spellings is not None:
            return True
        self.spellings = spellings = self._choose(self.counts)
        given, self._given = self._given, set()
        return all(spellings[cell] == label for cell, label in given)

    def restart(self) -> None:
        if self.spellings is None:
            self.counts, self._given = Counter(), set()

    def _key(self, cell: str) -> str:
        """Without case, full-width forms or a closing full stop, except that genotypes AA, Aa and aa stay apart."""
        if self.exact:
            return cell.strip()
        text = tidy(cell)
        lower = unicodedata.normalize("NFKC", text).lower()
        lower = lower.removesuffix(".") or lower
        return text if len(lower) == 2 and lower[0] == lower[1] and text.isascii() and text.isalpha() else lower

    def _choose(self, counts: Mapping[str, int]) -> Spellings:
        texts = {cell: cell.strip() if self.exact else tidy(cell) for cell in counts}
        keys = {text: self._key(text) for text in texts.values()}
        lowered = {text: key.lower() for text, key in keys.items()}
        seen = set(lowered.values())
        missing = {word for word in MISSING if seen.isdisjoint(SIBLINGS.get(word, []))}
        keys = {text: key for text, key in keys.items() if lowered[text] not in missing or text in WORDS}
        rows: Counter[str] = Counter()
        for cell, text in texts.items():
            rows[text] += counts[cell]
        chosen = _commonest(rows, keys) if len(set(keys.values())) < len(keys) else {k: x for x, k in keys.items()}
        labels: Spellings = {text: chosen[key] for text, key in keys.items()}
        if len(chosen) == 1 and chosen.keys() <= TICKS and not self.exact:
            labels[""] = UNTICKED
        return {cell: labels.get(text) for cell, text in texts.items()}

    def _matched(self, cells: pl.Series) -> pl.Series:
        odd = _counts(cells.filter(~cells.is_in(list(self.levels)).fill_null(False)))
        spellings = self._choose(odd)
        for cell, label in spellings.items():
            if not cell.strip():
                spellings[cell] = cell if cell in self.levels else UNTICKED if UNTICKED in self.levels else None
            elif level := self._by_key.get(self._key(cell)):
                spellings[cell] = level
                self.n_respelt += 0 if tidy(cell) == level else odd[cell]
            elif label is not None:
                spellings[cell] = cell.strip()  # an unseen level
        return _respelt(cells, spellings)


def _counts(cells: pl.Series) -> dict[str, int]:
    """An empty cell is counted as empty text."""
    counts: dict[str | None, int] = dict(cells.alias("cell").value_counts().iter_rows())
    if None in counts:
        counts[""] = counts.get("", 0) + counts.pop(None)
    return counts  # type: ignore[return-value]


def _respelt(cells: pl.Series, spellings: Spellings) -> pl.Series:
    changed = {cell: label for cell, label in spellings.items() if cell != label}
    cells = cells.replace(changed) if changed else cells
    return cells.fill_null(UNTICKED) if spellings.get("") == UNTICKED else cells


def _commonest(rows: Counter[str], keys: dict[str, str]) -> dict[str, str]:
    """Each key's commonest spelling; among equals, `Yes` before `yes` before `YES`."""
    chosen: dict[str, str] = {}
    for text in sorted(keys, key=lambda text: (keys[text], -rows[text], text.isupper(), text)):
        chosen.setdefault(keys[text], text)
    # "Yes" sorts before "no", which would swap the event and the reference level.
    capitalised = {key: text[0].upper() + text[1:] for key, text in chosen.items()}
    for spellings in (chosen, capitalised):
        if list(spellings.values()) == sorted(set(spellings.values())):
            return spellings
    return chosen
