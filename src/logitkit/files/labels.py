"""Text columns: one spelling for each level."""

from collections.abc import Sequence

import polars as pl

from logitkit.files.cells import MISSING, tidy

# Beside one of these levels, a spelling of missing is itself a level.
SIBLINGS = {"-": ["+", "++"], "na": ["eu", "emea", "apac", "latam"]}
WORDS = ["Na", "Nan", "Nat"]  # sodium, and two names
MAX_LEVELS = 100_000  # beyond this a column holds IDs or prose, whose case may matter


class Labels:
    """Gives `Yes`, `yes ` and `YES` one spelling, and keeps to it from batch to batch."""

    what, settled = "text", True

    def __init__(self, levels: Sequence[str] = ()) -> None:
        self.levels = pl.Series(list(levels), dtype=pl.String)
        self.spellings = pl.DataFrame({"key": _key(tidy(self.levels)), "label": self.levels}).unique(
            "key", keep="first", maintain_order=True
        )
        self.missing: list[str] | None = None
        self.changes: dict[str, str | None] = {}  # a few examples, for the notes

    def __call__(self, cells: pl.Series) -> pl.Series:
        table = cells.drop_nulls().alias("cell").value_counts(name="rows")
        if table.height > MAX_LEVELS:
            text = cells.str.strip_chars()
            return text.set(text.str.to_lowercase().is_in(MISSING), None)
        text = tidy(table["cell"])
        table = table.hstack([text.alias("text"), _key(text).alias("key")])
        if self.missing is None:
            seen = set(table["key"]) | set(self.spellings["key"])
            self.missing = [word for word in MISSING if seen.isdisjoint(SIBLINGS.get(word, []))]
        known = table["key"].is_in(self.spellings["key"].implode())
        missing = table["key"].is_in(self.missing) & ~text.is_in(WORDS)
        if (fresh := table.filter(~known & ~missing)).height and self.spellings.height < MAX_LEVELS:
            self.spellings = self.spellings.vstack(_choose(fresh))
        label = pl.col("key").replace_strict(self.spellings["key"], self.spellings["label"], default=pl.col("text"))
        exact = pl.col("cell").is_in(self.levels.implode())
        table = table.with_columns(label=pl.when(exact).then("cell").when(known | ~missing).then(label))
        changed = table.filter(table["cell"].ne_missing(table["label"]))
        if changed.is_empty():
            return cells
        shown = changed.filter(changed["text"].ne_missing(changed["label"]) & (changed["text"] != ""))
        self.changes |= dict(shown.select("text", "label").sort("text").head(6).iter_rows())
        return cells.replace(changed["cell"], changed["label"])


def _key(text: pl.Series) -> pl.Series:
    """Lower case, except that the genotypes AA, Aa and aa stay apart."""
    lower = text.str.to_lowercase()
    return text.zip_with(lower.is_in([2 * letter for letter in "abcdefghijklmnopqrstuvwxyz"]), lower)


def _choose(table: pl.DataFrame) -> pl.DataFrame:
    """Each key's commonest spelling; among equals, `Yes` before `yes` before `YES`."""
    if table["key"].is_unique().all():
        return table.select("key", label="text")
    text = pl.col("text")
    ranked = table.group_by("key", "text").agg(pl.col("rows").sum())
    ranked = ranked.sort("key", -pl.col("rows").cast(pl.Int64), text == text.str.to_uppercase(), text)
    chosen = ranked.unique("key", keep="first", maintain_order=True).select("key", label="text")
    if chosen["label"].is_sorted() or ranked.height == chosen.height:
        return chosen
    # "Yes" sorts before "no", which would swap the event and the reference level.
    label = pl.col("label")
    initial = chosen.with_columns(label.str.head(1).str.to_uppercase() + label.str.slice(1))
    return initial if initial["label"].is_sorted() and initial["label"].is_unique().all() else chosen
