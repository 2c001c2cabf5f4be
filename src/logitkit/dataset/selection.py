"""The three steps that a table goes through, whole or part by part: select its usable rows, summarise, encode."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np

from logitkit.arrays import Bools, Floats
from logitkit.dataset.observations import LeftOut, Observations
from logitkit.design import Design, Plan, Table, as_table
from logitkit.design.binning import ClassRows, class_rows, histograms_of, is_grouped
from logitkit.design.calls import LEARNT, Spec
from logitkit.design.design import variables_of
from logitkit.design.distributions import Distribution
from logitkit.design.expressions import Expr, evaluate, number, numbers_in, values_to_bin, walk
from logitkit.design.factors import source_column
from logitkit.design.plans import GROUPINGS, SAMPLE_DESIGN, SUBSET_EXAMPLE
from logitkit.design.row_checks import RowChecks
from logitkit.design.summaries import DataSummary, basis_key, compared_labels, is_categorical, is_learnt, tally
from logitkit.design.treatment import summarise_gaps
from logitkit.design.values import Level
from logitkit.design.weights import are_sampling_weights
from logitkit.matrices import Matrix
from logitkit.partitions import naming


def select_part(plan: Plan, part: str, data: Any) -> Observations:
    """`select_rows` of one file or partition, which any error will name."""
    with naming(part):
        return select_rows(plan, data)._replace(part=part)


def select_rows(plan: Plan, data: Any, n_jobs: int | None = 1) -> Observations:
    """Drop the rows that are outside the subset, count for nothing or are incomplete.

    The arrays may be views of the caller's data: never write to them.
    """
    table, names = as_table(data), plan.columns
    table.read_ahead(names, n_jobs)
    table = table.select(names)
    sampled = table.select(name for role, name in plan.roles.items() if role in (*SAMPLE_DESIGN, "weights"))
    outside = np.zeros(table.n_rows, bool) if plan.subset is None else ~_is_in_subset(plan.subset, table)
    labels = {} if plan.subset is None else compared_labels(plan.subset.expr, table)
    ignored = outside
    for role in plan.roles.keys() & {"weights", "trials"}:
        ignored = ignored | (table[plan.roles[role]].numbers == 0)
    dropped, missing = ignored, {}
    for name in plan.model_columns:
        if not table[name].complete and (absent := table[name].missing() & ~ignored).any():
            missing[name] = int(np.count_nonzero(absent))
            dropped = dropped | absent
    n_outside, n_ignored, n_dropped = (int(np.count_nonzero(rows)) for rows in (outside, ignored, dropped))
    kept = np.flatnonzero(~dropped) if n_dropped else None
    if kept is not None:
        table = table.select(table, kept)
    numbers = {role: checked_role(table, role, name) for role, name in plan.roles.items() if role not in GROUPINGS}
    left_out = LeftOut(n_outside, n_ignored - n_outside, n_dropped - n_ignored, missing, sampled, labels)
    return Observations(
        table,
        weights=numbers.get("weights"),
        trials=numbers.get("trials"),
        offset=numbers.get("offset"),
        kept=kept,
        left_out=left_out,
    )


def _is_in_subset(subset: Spec, table: Table) -> Bools:
    """A row for which the condition is unknown is outside, as in R and SQL."""
    problems = RowChecks(table, "all")
    for name in numbers_in(subset.expr):
        problems.check_numbers(name)
    truth = _truth(subset.expr, table)
    problems.report(
        (truth != 0) & (truth != 1) & ~np.isnan(truth),
        lambda row: f"The subset {subset.name!r} is {truth[row]:g}",
        f"It must be true or false, {SUBSET_EXAMPLE}.",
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


def checked_role(table: Table, role: str, name: str) -> Floats:
    problems = RowChecks(table, "all")
    problems.check_numbers(name)
    values = table[name].numbers
    if role != "offset":
        problems.report(
            values < 0, lambda row: f"column {name!r} is negative ({values[row]:g})", f"The {role} must be 0 or more."
        )
    if role == "trials":
        problems.report(
            _is_fractional(values), lambda row: f"column {name!r} is {values[row]:g}", "Trials must be whole numbers."
        )
    return values


def _is_fractional(counts: Floats) -> Bools:
    """Allows for the rounding in a count that was computed as a share times a total."""
    return np.abs(counts - np.rint(counts)) > 1e-7 * np.maximum(1, np.abs(counts))


def summarise(plan: Plan, rows: Observations) -> DataSummary:
    """What the design is learnt from. This also checks the outcome and the predictors."""
    assert rows.left_out is not None
    table, weights, (n_outside, n_empty, n_incomplete, missing, _, labels) = rows.table, rows.weights, rows.left_out
    totals = Counter(rows=table.n_rows, empty=n_empty, incomplete=n_incomplete, outside=n_outside)
    summary = DataSummary(totals, Counter(missing), tallies=dict(labels))
    if not table.n_rows:
        return summary
    totals["weight"] = table.n_rows if weights is None else weights.sum()
    totals["sampling"] = int(are_sampling_weights(weights, plan.weight_type))
    # A column that is missing throughout, as one in bin() may be, says nothing of its kind.
    summary.kinds.update({name: x.kind for name, x in table.items() if x.complete or not x.missing().all()})
    given, table, sizes = table, table.filled(plan.fills), rows.sizes()
    if plan.treatment.keeps_missing:
        gaps = summarise_gaps(given, variables_of(plan.formula.factors), sizes, with_numbers=plan.needs_fills)
        summary = summary.merge(gaps)
        if plan.needs_fills:
            return summary
    kinds = {name: column.kind for name, column in given.items()}
    problems = RowChecks(table, "all")

    def checked(spec: Spec, expr: Expr) -> Floats:
        for name in numbers_in(expr):
            problems.check_numbers(name)
        values = evaluate(expr, table)
        problems.check_finite(spec.name, expr, values)
        return values

    outcome = plan.formula.outcome
    for spec in (outcome, *plan.formula.factors):
        for expr, degree in _distributions_needed(spec):
            shares = np.broadcast_to(1.0, table.n_rows) if weights is None else weights
            summary.distributions[expr, degree] = Distribution(checked(spec, expr), shares, degree)
        if spec is outcome and rows.trials is not None:
            if is_learnt(spec.expr):
                summary.totals.update(_successes(plan, checked(spec, spec.expr), rows.trials, problems))
        elif spec is not outcome and spec.expr.op == "column" and is_categorical(spec, kinds):
            if kinds[name := spec.expr.value] == "number":
                problems.check_numbers(name)
            if name in summary.kinds:  # which a part that has only gaps does not show
                summary.tallies[spec.expr] = tally(given[name], sizes)
        elif (spec is outcome or is_categorical(spec, kinds)) and is_learnt(spec.expr):
            if spec.expr.op != "column" or table[spec.expr.value].kind == "number":
                checked(spec, spec.expr)
            summary.tallies[spec.expr] = tally(source_column(spec.expr, table), sizes)
    binned = [spec for spec in plan.formula.factors if spec.function == "bin" and is_learnt(spec.expr)]
    if binned and is_learnt(outcome.expr):
        classes = _rows_by_class(outcome, rows)
        for spec in binned:
            _check_binned(spec, RowChecks(given, "all"))
            found = histograms_of(spec.expr, given, list(classes.values()))
            summary.histograms.update({(spec.expr, label): x for label, x in zip(classes, found, strict=True)})
    return summary


def _rows_by_class(outcome: Spec, rows: Observations) -> dict[Level, ClassRows]:
    """With trials, False stands for the failures and True for the successes. Empty if there are too many classes."""
    weights = np.ones(rows.table.n_rows) if rows.weights is None else rows.weights
    if rows.trials is not None:
        successes = np.rint(evaluate(outcome.expr, rows.table))
        failed, succeeded = class_rows(weights * [np.rint(rows.trials) - successes, successes])
        return {False: failed, True: succeeded}
    codes, levels = source_column(outcome.expr, rows.table).coded
    met = np.flatnonzero(np.bincount(codes))
    if len(met) > 2:
        return {}
    labels = [levels[code] for code in met.tolist()]
    return dict(zip(labels, class_rows(weights * (codes == met[:, None])), strict=True))


def _check_binned(spec: Spec, problems: RowChecks) -> None:
    source = spec.expr.args[0]
    column, is_undefined = values_to_bin(source, problems.table)
    if not is_grouped(spec.expr.value, column.kind) or column.kind == "number":
        for name in numbers_in(source):
            problems.check_numbers(name)
    if is_undefined is not None:
        problems.check_finite(spec.name, source, np.where(is_undefined, column.values, 0.0))


def _distributions_needed(spec: Spec) -> Iterator[tuple[Expr, int | None]]:
    if spec.expr.args:
        yield from ((node.args[0], 1) for node in walk(spec.expr) if node.op in LEARNT and is_learnt(node.args[0]))
    if spec.function not in (None, "C", "bin") and is_learnt(spec.expr):
        yield basis_key(spec)


def _successes(plan: Plan, y: Floats, trials: Floats, problems: RowChecks) -> dict[str, float]:
    name, total = plan.formula.outcome.name, plan.roles["trials"]
    problems.report(
        (y < 0) | (y > trials) | _is_fractional(y),
        lambda row: f"column {name!r} is {y[row]:g} where {total!r} is {trials[row]:g}",
        "With trials=, the outcome is a whole count of successes from 0 to the number of trials, not a share.",
    )
    return {"successes": float(y.sum()), "failures": float((trials - y).sum())}


def encode_rows(
    design: Design, rows: Observations, intercept: bool, n_jobs: int | None, **storage: bool
) -> tuple[Matrix, Observations]:
    """Only the table that this returns may share memory with the caller's. `storage` goes to `Design.matrix`."""
    table = rows.table
    matrix = design.matrix(table, intercept, n_jobs, **storage)
    y, trials = design.encode_outcome(table), rows.trials
    if trials is not None:
        y, trials = np.rint(y), np.rint(trials)
    weights, offset = (None if values is None else values.copy() for values in (rows.weights, rows.offset))
    return matrix, Observations(table, y, weights, trials, offset, kept=rows.kept)
