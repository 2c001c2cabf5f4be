"""Scoring the batches of a file, and writing them out as they come."""

import io
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import polars as pl
from polars.io.plugins import register_io_source

from logitkit import threads
from logitkit.arrays import Floats, Ints
from logitkit.design import Table, as_table
from logitkit.design.values import spelling
from logitkit.errors import InputError
from logitkit.files import Batch, TableFile
from logitkit.model.explaining import strongest
from logitkit.model.file_rows import STRATA, column_types, present_in, table_of
from logitkit.model.model import NEW_GROUP, UNDETERMINED, LinearPredictor, Model
from logitkit.model.shares import shares_within
from logitkit.model.sql import probability_names

# Where a spreadsheet may start a cell (it may split on other marks than ours), and what starts a formula there.
FORMULA_START = r"(^|[;,\t\r\n])([\s\"]*[=+\-@＝＋－＠])"  # noqa: RUF001


def shares_of_strata(model: Model, file: TableFile) -> Floats | None:
    """Every row's probability, if the model is conditional and the file has its strata, which may span batches."""
    name = model.matched_by
    if name is None or not present_in(file, [name]):
        return None
    parts = []
    for batch in file.batches({name: STRATA} | column_types(model)):
        scored = _linear_predictor(model, batch, table_of(batch.frame, batch.rows))
        parts.append((batch.frame[name], scored.eta, model.design.departures(scored.encoded)))
    keys, etas, departures = zip(*parts, strict=True)
    codes = as_table({name: pl.concat(keys)})[name].coded[0]
    return shares_within(codes, np.concatenate(etas), np.concatenate(departures))


def _linear_predictor(model: Model, batch: Batch, table: Table) -> LinearPredictor:
    with np.errstate(all="ignore"):
        scored = model.score_table(table, raises="none")
    if batch.problems.count():  # the reader leaves such a cell empty, and it must not be scored as a missing one
        scored.eta[batch.problems.is_not_null().to_numpy()] = np.nan
    return scored


def score(
    model: Model, batch: Batch, table: Table, threshold: float, shares: Floats | None = None, n_reasons: int = 0
) -> tuple[pl.DataFrame, Counter[str]]:
    """The probabilities, the class, the strongest contributions, and for a row that has none of those, the reason.

    Also the number of rows that were given each kind of average.
    `table` is of the batch's frame, and `shares` is what `shares_of_strata` gave, from this batch's first row on.
    """
    n_rows, names = batch.cells.height, probability_names(model)
    scored = _linear_predictor(model, batch, table)
    eta, reasons, variance = scored.eta, scored.reasons, scored.variance
    if shares is not None:
        reasons.append(np.where(np.isfinite(eta), f"its stratum is missing, or {UNDETERMINED}", None))  # type: ignore[call-overload]
    p = (model.probabilities(eta, variance) if shares is None else shares[:n_rows]).reshape(n_rows, len(names))
    unscored = np.flatnonzero(np.isnan(p[:, 0]))
    codes = p.argmax(axis=1) if model.has_several_classes else (p[:, 0] >= threshold).astype(np.intp)

    reason = pl.repeat(None, n_rows, dtype=pl.String, eager=True)
    if len(unscored):
        found = [batch.problems.gather(unscored), *(pl.Series(x[unscored].tolist(), dtype=pl.String) for x in reasons)]
        first = pl.select(pl.coalesce(*(x.alias(str(j)) for j, x in enumerate(found)), pl.lit("a term overflows")))
        reason = reason.scatter(unscored, inert(first.to_series()))
    labels = model.classes or (0, 1)
    classes = pl.Series(labels if len(set(map(type, labels))) == 1 else list(map(spelling, labels)))
    columns = [pl.Series(name, values, nan_to_null=True) for name, values in zip(names, p.T, strict=True)]
    chosen = classes.gather(pl.Series(codes).scatter(unscored, None) if len(unscored) else codes)
    columns += [chosen.alias("class"), *_strongest(model, scored, codes, n_reasons), reason.alias("reason")]
    averaged = {"the average effect to an unseen level": scored.encoded.unseen_rows}
    if variance is not None:
        averaged[NEW_GROUP] = variance > 0
    counts = Counter({what: int(np.count_nonzero(rows & ~np.isnan(p[:, 0]))) for what, rows in averaged.items()})
    return pl.DataFrame(columns), counts


def _strongest(model: Model, scored: LinearPredictor, classes: Ints, count: int) -> Iterator[pl.Series]:
    if not count:
        return
    names, places, sizes = strongest(model, scored, classes, count)
    variables, unscored = inert(pl.Series(names, dtype=pl.String)), np.flatnonzero(scored.unscored)
    for rank, (place, size) in enumerate(zip(places, sizes, strict=True), 1):
        yield variables.gather(pl.Series(place).scatter(unscored, None)).alias(f"reason_{rank}")
        yield pl.Series(f"contribution_{rank}", size, nan_to_null=True)


def with_score(scores: pl.DataFrame, table: Table, points_of: Callable[[Table], Floats]) -> pl.DataFrame:
    """With a scorecard's score before the reason, in the rows that have no reason."""
    rows, points = np.flatnonzero(scores["reason"].is_null().to_numpy()), np.full(table.n_rows, np.nan)
    points[rows] = points_of(table if len(rows) == table.n_rows else table.select(table, rows))
    return scores.insert_column(scores.width - 1, pl.Series("score", points, nan_to_null=True).cast(pl.Int64))


def inert(text: pl.Series) -> pl.Series:
    """With an apostrophe before anything that a spreadsheet would run."""
    return text.str.replace_all(FORMULA_START, "${1}'${2}")


def beside(cells: pl.DataFrame, scores: pl.DataFrame, for_spreadsheet: bool) -> pl.DataFrame:
    """The input's columns, untouched, and then the scores, under names that the input has not taken."""
    if for_spreadsheet and scores["class"].dtype == pl.String:
        labels = scores["class"].unique().drop_nulls()
        risky = labels.filter((inert(labels) != labels) & ~labels.str.contains(r"^[+-]\d+(\.\d+)?$"))
        if len(risky):
            scores = scores.with_columns(scores["class"].replace(risky, inert(risky)))
    taken, added = {name.casefold() for name in cells.columns}, []
    for column, wanted in zip(scores, inert(pl.Series(scores.columns)), strict=True):
        name, copy = wanted, 1
        while name.casefold() in taken or (copy > 1 and name in scores.columns):
            name = f"{wanted}_{(copy := copy + 1)}"
        taken.add(name.casefold())
        added.append(column.alias(name))
    return cells.hstack(added)


def write_csv(frames: Iterator[pl.DataFrame], file: BinaryIO, separator: str) -> None:
    first = next(frames)
    for name, dtype in first.schema.items():
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            raise InputError(f"Column {name!r} holds {dtype} values, which CSV cannot. Write a .parquet file.")

    def write(frame: pl.DataFrame, include_header: bool) -> None:
        text = io.BytesIO()  # given the file, polars would hide a closed pipe in an error of its own
        frame.write_csv(text, include_header=include_header, separator=separator)
        file.write(text.getbuffer())

    with threads.Pool(1) as writer:  # writes one batch while the next is scored
        writing = writer.submit(write, first, True)
        del first
        for frame in frames:
            writing.result()
            writing = writer.submit(write, frame, False)
        writing.result()


def write_parquet(frames: Iterator[pl.DataFrame], file: BinaryIO) -> None:
    first, failures = next(frames), []

    def source(*_: Any) -> Iterator[pl.DataFrame]:
        try:
            yield from chain([first], frames)
        except Exception as error:  # polars would wrap it in one of its own
            failures.append(error)

    try:
        register_io_source(source, schema=first.schema).sink_parquet(file)
    except pl.exceptions.ComputeError as error:  # as for a full disk
        raise OSError(f"Cannot write the output: {error}") from None
    if failures:
        raise failures[0]
