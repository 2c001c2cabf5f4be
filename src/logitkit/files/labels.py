"""Text columns: one spelling for each level."""

import unicodedata
from collections import Counter
from collections.abc import Sequence

import polars as pl

from logitkit.files.cells import MISSING, tidy

# Beside one of these levels, a spelling of missing is itself a level.
SIBLINGS = {"-": ["+", "++"], "na": ["eu", "emea", "apac", "latam"]}
WORDS = ["Na", "Nan", "Nat"]  # sodium, and two names
MAX_LEVELS = 50_000  # beyond this a column holds IDs or prose, and is only trimmed


class Labels:
    """Gives `Yes`, `yes ` and `YES` one spelling, and keeps to it from batch to batch."""

    what, settled = "text", True

    def __init__(self, levels: Sequence[str] = ()) -> None:
        self.levels = set(levels)
        self.spellings = {_key(tidy(level)): level for level in reversed(levels)}
        self.changes: dict[str, str | None] = {}  # a few examples, for the notes

    def __call__(self, cells: pl.Series) -> pl.Series:
        many = len(cells) > MAX_LEVELS and cells.head(MAX_LEVELS // 10).n_unique() > MAX_LEVELS // 20
        if many and not self.levels and cells.approx_n_unique() > MAX_LEVELS:  # type: ignore[operator]
            text = cells.str.strip_chars()
            return text.set(text.str.to_lowercase().is_in(MISSING), None)
        texts = {cell: tidy(cell) for cell in cells.unique() if cell is not None and cell not in self.levels}
        keys = {text: _key(text) for text in texts.values()}
        seen = {*keys.values(), *self.spellings}
        missing = {word for word in MISSING if seen.isdisjoint(SIBLINGS.get(word, []))}
        fresh = {
            text: key
            for text, key in keys.items()
            if key not in self.spellings and (key not in missing or text in WORDS)
        }
        chosen = {key: text for text, key in fresh.items()}
        if len(chosen) < len(fresh):
            chosen = _commonest(cells, texts, fresh)
        labels = {cell: self.spellings.get(keys[text]) or chosen.get(keys[text]) for cell, text in texts.items()}
        if len(self.spellings) < MAX_LEVELS:
            self.spellings |= chosen
        changed = {cell: label for cell, label in labels.items() if cell != label}
        shown = sorted(cell for cell, label in changed.items() if texts[cell] not in (label, ""))
        self.changes |= {texts[cell]: changed[cell] for cell in shown[:6] if len(self.changes) < 6}
        return cells.replace(changed) if changed else cells


def _key(text: str) -> str:
    """Without case, full-width forms or a closing full stop, except that the genotypes AA, Aa and aa stay apart."""
    lower = unicodedata.normalize("NFKC", text).lower()
    lower = lower.removesuffix(".") or lower
    return text if len(lower) == 2 and lower[0] == lower[1] and text.isascii() and text.isalpha() else lower


def _commonest(cells: pl.Series, texts: dict[str, str], keys: dict[str, str]) -> dict[str, str]:
    """Each key's commonest spelling; among equals, `Yes` before `yes` before `YES`."""
    rows: Counter[str] = Counter()
    for cell, count in cells.alias("cell").value_counts().iter_rows():
        rows[texts.get(cell, "")] += count
    chosen: dict[str, str] = {}
    for text in sorted(keys, key=lambda text: (keys[text], -rows[text], text.isupper(), text)):
        chosen.setdefault(keys[text], text)
    # "Yes" sorts before "no", which would swap the event and the reference level.
    capitalised = {key: text[0].upper() + text[1:] for key, text in chosen.items()}
    for spellings in (chosen, capitalised):
        if list(spellings.values()) == sorted(set(spellings.values())):
            return spellings
    return chosen
