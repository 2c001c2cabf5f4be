"""The condition that chooses a subpopulation, in the closed language of formulas."""

from collections.abc import Collection

import numpy as np

from logitkit.arrays import Bools, Floats
from logitkit.design.calls import LEARNT, Spec, read_factor
from logitkit.design.expressions import Expr, column, evaluate, number, numbers_in, walk
from logitkit.design.row_checks import RowChecks
from logitkit.design.tables import Table
from logitkit.errors import InputError

EXAMPLE = """as in subset="age >= 20 and sex == 'f'\""""


def read_subset(text: object, names: Collection[str] = ()) -> Spec:
    """One of the table's `names` stands for that column, however it is spelt."""
    if not isinstance(text, str):
        raise InputError(f"subset= must be a condition or the name of a true/false column, {EXAMPLE}.")
    if text in names:
        return Spec(text, column(text))
    try:
        spec = read_factor(text)
    except InputError as error:
        raise InputError(f"subset= must be a condition, {EXAMPLE}. {error}") from None
    if spec.function or any(node.op in LEARNT for node in walk(spec.expr)):
        raise InputError(f"subset= is judged row by row, {EXAMPLE}. Compute {text[:80]!r} as a column first.")
    return spec._replace(name=text)


def is_in_subset(subset: Spec, table: Table) -> Bools:
    """A row for which the condition is unknown is outside, as in R and SQL."""
    problems = RowChecks(table, "all")
    for name in numbers_in(subset.expr):
        problems.check_numbers(name)
    truth = _truth(subset.expr, table)
    problems.report(
        (truth != 0) & (truth != 1) & ~np.isnan(truth),
        lambda row: f"The subset {subset.name!r} is {truth[row]:g}",
        f"It must be true or false, {EXAMPLE}.",
    )
    return truth == 1


def _truth(expr: Expr, table: Table) -> Floats:
    """1, 0 or NaN. Unlike in a predictor, one side of `or` or `and` can settle it when the other is missing."""
    if expr.op in ("and", "or"):
        first, second = (np.abs(np.sign(_truth(arg, table))) for arg in expr.args)
        settling = float(expr.op == "or")
        return np.where((first == settling) | (second == settling), settling, np.maximum(first, second))
    if expr.op == "==" and expr.args[1] == number(0):  # which is how `not` is written
        return 1 - np.abs(np.sign(_truth(expr.args[0], table)))
    return np.broadcast_to(evaluate(expr, table), table.n_rows).astype(np.float64)
