"""From the summary of all rows to a Design, with notes on what was done to the data."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from logitkit.design.bases import polynomial_basis, spline_basis
from logitkit.design.binning import kind_to_bin, learn_bins
from logitkit.design.calls import LEARNT, Spec
from logitkit.design.design import Design, variables_of
from logitkit.design.expressions import Expr, columns_in, groups_in, number
from logitkit.design.factors import Categorical, Factor, Numeric
from logitkit.design.histograms import Histogram
from logitkit.design.levels import categorical_factor, is_yes_then_no, outcome_factor
from logitkit.design.plans import Plan
from logitkit.design.summaries import DataSummary, basis_key, is_categorical, is_learnt, unmet_labels
from logitkit.design.terms import make_terms, with_distinct_names
from logitkit.design.treatment import learn_fills, treated, treatment_notes
from logitkit.design.values import counted, listed, suggestion
from logitkit.errors import InputError, LogitkitWarning, warn
from logitkit.links import LOGIT
from logitkit.privacy import Shareable


class Learnt(NamedTuple):
    design: Design
    notes: list[str]
    summary: DataSummary


def learn(plan: Plan, summarise_all: Callable[[Plan], DataSummary]) -> Learnt:
    """`summarise_all` merges the summaries of all chunks. It is called again for medians, and for poly(scale(x), 2)."""
    summary = summarise_all(plan)
    unmet = unmet_labels(summary.tallies) if plan.subset and not plan.is_of_effects else []
    if not summary.totals["rows"]:
        advice = ['To keep rows that lack a predictor, use missing="indicator".'] if summary.missing else []
        raise InputError(" ".join(["There are no rows to fit.", *_row_notes(plan, summary), *unmet, *advice]))
    for sentence in unmet:
        warn(LogitkitWarning(f"Check subset=. {sentence}"))
    if plan.needs_fills:
        if empty := [name for name in variables_of(plan.formula.factors) if name not in summary.kinds]:
            raise InputError(f"Column {empty[0]!r} is missing in every row used. Leave it out.")
        plan = plan._replace(fills=learn_fills(plan.formula.factors, summary))
        summary = summarise_all(plan)
    while not all(is_learnt(spec.expr) for spec in (plan.formula.outcome, *plan.formula.factors) if spec.expr.args):
        before = plan.formula
        outcome, *factors = (
            spec._replace(expr=_as_arithmetic(spec, spec.expr, summary)) for spec in (before.outcome, *before.factors)
        )
        plan = plan._replace(formula=before._replace(outcome=outcome, factors=tuple(factors)))
        # The levels, knots or mean of a value that has only now become known take another pass.
        changed = [new for old, new in zip(before.factors, factors, strict=True) if new != old]
        if outcome != before.outcome or any(spec.function or not is_learnt(spec.expr) for spec in changed):
            summary = summarise_all(plan)
    design = treated(_design(plan, summary), plan.treatment, summary, plan.fills)
    notes = [*map(Shareable, _row_notes(plan, summary)), *_level_notes(plan, design, summary), *treatment_notes(design)]
    return Learnt(design, [*notes, *unmet, *map(Shareable, _bin_notes(design))], summary)


def _as_arithmetic(spec: Spec, expr: Expr, summary: DataSummary) -> Expr:
    """Turn each innermost center() and scale() into arithmetic."""
    if expr.op not in LEARNT or not is_learnt(expr.args[0]):
        return expr._replace(args=tuple(_as_arithmetic(spec, arg, summary) for arg in expr.args))
    mean, _, spreads = summary.distributions[expr.args[0], 1].recurrence()
    centred = Expr("-", (expr.args[0], number(mean)))
    if expr.op == "center":
        return centred
    if not spreads:
        raise InputError(f"{spec.name} cannot be scaled, since it is {mean:g} in every row used. Leave it out.")
    count = summary.totals["weight"] / summary.unit_weight
    return Expr("/", (centred, number(spreads[0] * math.sqrt(count / (count - 1)))))


def _design(plan: Plan, summary: DataSummary) -> Design:
    formula, used = plan.formula, set()

    def reference(spec: Spec) -> Any:
        names = (spec.name, spec.expr.value) if spec.expr.op == "column" else (spec.name,)
        keys = [key for key in plan.reference if str(key) in names]
        used.update(keys)
        return plan.reference[keys[0]] if keys else None

    factors: list[Factor] = []
    for spec in formula.factors:
        if is_categorical(spec, summary.kinds):
            check_unmixed(spec, summary.kinds, summary.tallies[spec.expr].counts)
            factors.append(categorical_factor(spec, summary.tallies[spec.expr], reference(spec)))
        elif spec.function not in (None, "bin"):
            make = polynomial_basis if spec.function == "poly" else spline_basis
            basis = make(spec, summary.distributions[basis_key(spec)], summary.unit_weight)
            factors.append(Numeric(spec.name, spec.expr, basis))
        else:
            factors.append(Numeric(spec.name, spec.expr))
    outcome: Factor = Numeric(formula.outcome.name, formula.outcome.expr)
    if "trials" not in plan.roles:
        outcome = outcome_factor(plan, summary.tallies[outcome.expr], reference(formula.outcome))
    elif not (summary.totals["successes"] and summary.totals["failures"]):
        lacking = "failures" if summary.totals["successes"] else "successes"
        raise InputError(f"The outcome {outcome.name!r} has no {lacking} in the rows used. A model needs both.")
    factors = [_with_bins(factor, outcome, summary) if factor.expr.op == "bin" else factor for factor in factors]
    for key in plan.reference.keys() - used:
        known = [factor.name for factor in factors if isinstance(factor, Categorical)]
        hint = suggestion(str(key), known, "categories") if known and key not in summary.kinds else f"Write C({key})."
        raise InputError(f"reference= names {key!r}, which is not a category in the formula. {hint}")
    absorbed = plan.absorbs_intercept
    terms = make_terms(factors, formula.terms, formula.intercept or absorbed)
    variables = {name: summary.kinds[name] for name in variables_of(factors)}
    design = Design(tuple(factors), terms, formula.intercept and not absorbed, variables, outcome, formula.text)
    if not (design.n_columns or plan.family.is_ordered or formula.has_absorbed_effects):  # thresholds and effects count
        raise InputError(f"The formula {formula.text!r} leaves nothing to estimate. Add a predictor.")
    return with_distinct_names(design)


def _with_bins(factor: Factor, outcome: Factor, summary: DataSummary) -> Numeric:
    name, expr = factor.name, factor.expr
    classes = outcome.levels if isinstance(outcome, Categorical) else (False, True)
    if len(classes) > 2:
        raise InputError(f"{name} learns from an outcome of two classes, and this has {len(classes)}. Use cut().")
    for column in columns_in(expr):
        if column not in summary.kinds:
            raise InputError(f"Column {column!r} is missing in every row used. Leave {name} out.")
    non_events, events = (summary.histograms.get((expr, label), Histogram(Counter())) for label in classes)
    if kind_to_bin(expr, summary.kinds) == "mixed" and not expr.value.categorical:
        check_unmixed(Spec(expr.args[0].value, expr.args[0]), summary.kinds, non_events.named + events.named)
    return Numeric(name, learn_bins(name, expr, summary.kinds, (non_events, events), summary.unit_weight))


def _bin_notes(design: Design) -> Iterator[str]:
    binned = [factor for factor in design.factors if factor.expr.op == "bin"]
    if binned:
        yield (
            "The bins were learnt from the outcome, so p-values, intervals and in-sample figures are optimistic. "
            "validate() learns them again in each resample."
        )
    for factor in binned:
        if (groups := groups_in(factor.expr)) and not groups.levels:
            yield f"Every value in {factor.name} is rare, as an identifier's are. Leave it out."
        elif not any(factor.expr.value.woe):
            yield f"{factor.name} found no bins whose event rates differ, so it has no effect. Try a lower min_size."


def check_unmixed(spec: Spec, kinds: dict[str, str], levels: Any) -> None:
    if spec.function is None and kinds[spec.expr.value] == "mixed":
        text = [level for level in levels if isinstance(level, str)]
        raise InputError(
            f"Column {spec.name!r} holds both numbers and text ({listed(text, 3)}). Correct those values, or convert "
            "the column to text if it is a category."
        )


def _row_notes(plan: Plan, summary: DataSummary) -> Iterator[str]:
    totals = summary.totals
    if plan.subset:
        yield f"Left out {counted(totals['outside'], 'row')} outside the subset."
    if totals["incomplete"]:
        columns = ", ".join(f"{name}: {count:,}" for name, count in summary.missing.items())
        given = totals["rows"] + totals["incomplete"] + totals["empty"]
        yield f"Dropped {totals['incomplete']:,} of {counted(given, 'row')} with missing values ({columns})."
    if totals["empty"]:
        columns = " or ".join(repr(plan.roles[role]) for role in ("weights", "trials") if role in plan.roles)
        yield f"Left out {counted(totals['empty'], 'row')} where {columns} is 0."


def _level_notes(plan: Plan, design: Design, summary: DataSummary) -> Iterator[str]:
    name, classes = plan.formula.outcome.name, design.classes
    if classes is None:
        yield Shareable(f"The event is a success: {name} counts them out of {plan.roles['trials']}.")
    else:
        yield Shareable(plan.family.of(len(classes), LOGIT).outcome_note(name, classes))
        if plan.event is None and not plan.family.has_several_classes and is_yes_then_no(classes):
            # A declared order is kept, as in R, though questionnaires code yes as 1 and no as 2 out of habit.
            yes, no = classes
            yield Shareable(f"Every ratio is for {no!r}. For {yes!r}, pass event={yes!r}.")
    for spec, factor in zip(
        (plan.formula.outcome, *plan.formula.factors), (design.outcome, *design.factors), strict=False
    ):  # the design may end with indicators of missing values
        if isinstance(factor, Categorical):
            asked = dict(spec.options).get("levels", summary.tallies[factor.expr].declared)
            if factor is design.outcome and plan.order is not None:
                asked = tuple(plan.order)
            has_fewer = isinstance(asked, tuple) and len(asked) > len(factor.values)
            if has_fewer and (unused := [level for level in asked or () if factor.code(level) < 0]):
                names = f": {listed(unused)}"
                yield Shareable(f"Left out the levels of {factor.name} that no row used has{names}.", quoting=names)
            if len(factor.levels) == 1:
                yield Shareable(
                    f"{factor.name} is {factor.levels[0]!r} in every row used, so it has no contrast to estimate."
                )
