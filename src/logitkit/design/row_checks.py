"""What to do about rows that cannot be encoded: raise, or flag them and carry on."""

import re
from collections.abc import Callable
from typing import Literal, TypeAlias

import numpy as np

from logitkit.arrays import Bools, Floats, Ints
from logitkit.design.columns import all_finite
from logitkit.design.expressions import Expr, columns_in, evaluate
from logitkit.design.factors import Categorical, source_column
from logitkit.design.tables import Table
from logitkit.design.values import UNSEEN, Level, as_number, listed
from logitkit.errors import InputError

# "unseen": a missing input is flagged and anything else raises. "all": everything raises. "none": nothing does.
Raises: TypeAlias = Literal["unseen", "all", "none"]

MISSING_ADVICE = 'Fill in or drop those rows, or fit with missing="indicator".'


class RowChecks:
    """The first thing wrong with each row of a table."""

    def __init__(self, table: Table, raises: Raises):
        self.table = table
        self.raises = raises
        self.rows: Bools | None = None
        self.reasons = np.full(table.n_rows, None) if raises == "none" else None
        self.unseen: dict[str, Bools] = {}  # by category, the rows with an unseen level, if those do not raise

    def report(self, rows: Bools, reason: Callable[[int], str], advice: str, tolerated: bool = False) -> None:
        fresh = rows if self.rows is None else rows & ~self.rows
        if not fresh.any():
            return
        found = np.flatnonzero(fresh).tolist()
        if self.reasons is not None:
            self.reasons[found] = list(map(reason, found))
        elif not tolerated:
            others = f" and {len(found) - 1:,} more" if len(found) > 1 else ""
            sentence = f"{reason(found[0])} in {self.table.row_name(found[0])}{others}. {advice}"
            raise InputError(re.sub("^column ", "Column ", sentence))
        self.rows = fresh if self.rows is None else self.rows | fresh

    def check_present(self, name: str) -> None:
        column = self.table[name]
        if not column.complete:
            reason = f"column {name!r} is missing (NaN)" if self.raises == "all" else f"column {name!r} is missing"
            self.report(column.missing(), lambda row: reason, MISSING_ADVICE, tolerated=self.raises != "all")

    def check_numbers(self, name: str, fitted_kind: str | None = None) -> None:
        """Require finite numbers. Where dates are expected and ISO text is found, `table` gets them in its place."""
        column, date = self.table[name], fitted_kind == "date"
        if column.kind == "date" and fitted_kind not in (None, "date"):
            raise InputError(f"Column {name!r} holds dates, but the model was fitted on numbers. Convert it likewise.")
        if column.levels is None and column.complete:
            return
        cell = column.cell
        if column.levels is not None:
            numbers = np.array([*(_number_or_nan(level, date) for level in column.levels), np.nan]).take(column.values)
            if date:
                self.table = self.table.assign(name, numbers)
            advice = "Correct those values, or convert the column."
            if fitted_kind is not None:  # the formula is fixed by now
                advice = "Correct those values, convert the column, or pass the path of a file to have it read."
            elif np.isnan(numbers).all() and column.levels:
                advice = f"It holds labels, so convert it, or compare it as in {name} == {column.levels[0]!r}."
            self.report(
                np.isnan(numbers) & ~column.missing(),
                lambda row: f"column {name!r} is not a {'date' if date else 'number'} ({cell(row)!r})",
                advice,
            )
        infinite = np.isinf(column.numbers)
        self.report(infinite, lambda row: f"column {name!r} is infinite", "Correct or drop those rows.")

    def check_finite(self, name: str, expr: Expr | None, values: Floats) -> None:
        if not all_finite(values):
            self.report(
                ~np.isfinite(values),
                lambda row: f"{name} is {'undefined' if np.isnan(values[row]) else 'infinite'}{self._where(expr, row)}",
                "Correct or drop those rows, or change the transform.",
            )

    def check_seen(self, factor: Categorical, table: Table, codes: Ints, rows: Ints, policy: str) -> None:
        """`codes` and `rows` are the factor's `lookup` in `table`, and `policy` is the design's `unseen`."""
        bare = factor.expr.op == "column"
        if not bare:
            self.check_finite(factor.name, factor.expr, evaluate(factor.expr, table))
        if UNSEEN in codes.tolist() and (is_unseen := codes.take(rows) == UNSEEN).any():
            self.unseen[factor.name] = is_unseen
            if policy == "average":
                return
            levels = source_column(factor.expr, table).coded[1]
            subject = f"column {factor.expr.value!r}" if bare else factor.name
            self.report(
                is_unseen,
                lambda row: f"{subject} has the unseen level {levels[rows[row]]!r}",
                f'The model knows {listed(factor.levels)}. Recode or drop those rows, or fit with unseen="average".',
                tolerated=policy == "nan",
            )

    def _where(self, expr: Expr | None, row: int) -> str:
        cells = [f"{name!r} is {self.table[name].cell(row)!r}" for name in (columns_in(expr) if expr else ())]
        return f" where {' and '.join(cells)}" if cells else ""


def _number_or_nan(level: Level, date: bool) -> float:
    try:
        return as_number(level, date)
    except ValueError:
        return np.nan
