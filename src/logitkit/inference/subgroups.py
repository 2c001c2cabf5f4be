"""A treatment's odds ratio within each subgroup, from the model with their interaction added.

The other terms keep one effect across the subgroups. Each variable of by= has a model of its own.
"""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from logitkit.design import Categorical, Design
from logitkit.design.design import variables_of
from logitkit.design.variables import by_variable, has_learnt_bins, require_variables, shown
from logitkit.errors import AliasingWarning, InputError
from logitkit.inference.aliasing import estimated_places
from logitkit.inference.by_option import name_of, names_in, subgrouped
from logitkit.inference.descriptions import MEAN_COUNTS, UNWEIGHTED_COUNTS, whole_if_possible
from logitkit.inference.estimates import Estimates
from logitkit.inference.profiles import Profile
from logitkit.inference.ratios import REFERENCE, ratio_name, ratios_of
from logitkit.inference.refitting import refitted, with_terms
from logitkit.inference.significance import chi_squared, critical_value
from logitkit.inference.wald import term_test
from logitkit.render import rows_of

Row = dict[str, Any]
LABELS = ("by", "subgroup", "class", "variable", "level", "at")
FIRTH = "Firth's estimate, since the outcome is separated in a subgroup."
COUNTS = ("n", "events", "exposed_n", "exposed_events", "reference_n", "reference_events")


def subgroups(
    estimates: Estimates, name: Any, by: Any, level: float, per: Any, between: Any, test: str | None, data: Any
) -> dict[str, Any]:
    kind, names = ratio_name(estimates), names_in(by)
    estimates.require_root("subgroups")
    critical_value(level)
    if not isinstance(name, str) or not names:
        raise InputError('subgroups takes one variable and one or more to divide by, as in ("treated", by=["sex"]).')
    require_variables(by_variable(estimates.model.design), "subgroups", [name])
    if has_learnt_bins(by_variable(estimates.model.design), name):
        raise InputError(f"The ratios of {name!r} rest on learnt bins, so they have no tests. Use cut() or C() for it.")
    estimates.chosen_test(test)  # to check it, since the default depends on each refit
    rows: list[Row] = []
    for each in names:
        fit, group = _with_interaction(estimates, name, each, data)
        p = _interaction_p(fit, name, group, test)
        shared = {"by": each, "p_interaction": p, "note": " ".join(_cautions(fit, estimates)) or None}
        rows += [row | shared for row in _rows(fit, name, group, level, per, between)]
    table: dict[str, Any] = {key: [row.get(key) for row in rows] for key in LABELS if any(row.get(key) for row in rows)}
    table |= {key: whole_if_possible(np.array([row[key] for row in rows], float)) for key in COUNTS if key in rows[0]}
    table |= {key: np.array([row[key] for row in rows]) for key in (kind, "lower", "upper", "p", "p_interaction")}
    return table | {"note": [row["note"] for row in rows]} if any(row["note"] for row in rows) else table


def _cautions(fit: Estimates, original: Estimates) -> Iterator[str]:
    if fit.method == "firth":
        yield "Firth's estimate, as in the fit itself." if original.method == "firth" else FIRTH
    if fit.weight_type == "sampling":
        yield UNWEIGHTED_COUNTS
    if fit.n_imputations:
        yield MEAN_COUNTS


def _with_interaction(estimates: Estimates, name: str, by: str, data: Any) -> tuple[Estimates, str]:
    """The fit in which `name` has an effect in each subgroup, and what that fit calls the subgroups' variable."""
    design = estimates.model.design
    own = design.categories.get(by) if by != name else None
    if own is not None and _factor_sets(_crossed(estimates, name, own, {})) == _factor_sets(design):
        return estimates, by  # with no refit, so a saved result will do
    estimates, (group,) = subgrouped(estimates, [by], data, "subgroups")
    if name in (name_of(group), *variables_of([group])):
        raise InputError(f"by= names {by!r}, which is the variable being compared. Divide the rows by another.")
    if len(group.levels) < 2:
        raise InputError(f"{by!r} is {group.levels[0]!r} in every row used, so it makes no subgroups. Check by=.")
    rows = estimates.members[0].require_dataset("subgroups").rows
    kinds = {} if rows is None else {each: rows.table[each].kind for each in variables_of([group])}
    with warnings.catch_warnings():  # a subgroup with only one treatment shows in the table, as a count of 0 and NaN
        warnings.simplefilter("ignore", AliasingWarning)
        try:
            return refitted(estimates, _crossed(estimates, name, group, kinds), "subgroups"), name_of(group)
        except InputError as error:
            raise type(error)(f"Adding {by!r} and its interaction to the model failed. {error}") from None


def _factor_sets(design: Design) -> set[frozenset[str]]:
    return {frozenset(design.factors[index].name for index in term.factors) for term in design.terms}


def _crossed(estimates: Estimates, name: str, group: Categorical, kinds: dict[str, str]) -> Design:
    design = estimates.model.design
    reads = [variables_of([factor]) for factor in by_variable(design).factors]
    added = len(design.factors)
    # A category spans every function of its variable, so it stands in for a factor such as a site's number.
    place = [added if read == (name_of(group),) else index for index, read in enumerate(reads)]
    terms = [tuple(dict.fromkeys(place[index] for index in term.factors)) for term in design.terms]
    own = [tuple(dict.fromkeys(index for index in term.factors if name in reads[index])) for term in design.terms]
    own = [term for term in own if term]
    terms += [(added,), *own, *((*term, added) for term in own)]
    return with_terms(estimates.model, [*design.factors, group], terms, kinds)


def _interaction_p(fit: Estimates, name: str, group: str, test: str | None) -> float:
    design = by_variable(fit.model.design)
    crossed = [term for term, read in design.term_variables.items() if name in read and group in read]
    places = estimated_places(fit.model, [j for term in crossed for j in design.term_columns[term]])
    # Wald's test misleads where the summary shows profile limits, as it does for a Firth fit.
    if not places or test == "wald" or (test is None and fit.profiles is None):
        return term_test(fit, places).p
    optimum = fit.require_optimum('A likelihood-ratio test of subgroups (unlike test="wald")')
    return chi_squared(Profile(optimum).likelihood_ratio(places), len(places)).p


def _rows(fit: Estimates, name: str, group: str, level: float, per: Any, between: Any) -> list[Row]:
    """The variable's odds ratios, subgroup by subgroup. Each reference level's counts join the rows that follow it."""
    design = by_variable(fit.model.design)
    table, crossings = ratios_of(fit, name, per, between, level)
    levels, totals = design.categories[group].levels, np.array(fit.descriptions[group].counts)
    classes, rows, reference = fit.model.class_labels, [], None
    for row, crossing in zip(rows_of(table), crossings, strict=True):
        if row["level"].endswith(REFERENCE):
            reference = row
            continue
        counts = [key for key in ("n", "events") if key in row]
        if reference is not None:
            row |= {f"exposed_{key}": row[key] for key in counts}
            row |= {f"reference_{key}": reference[key] for key in counts}
            row["level"] += f" vs {reference['level'].removesuffix(REFERENCE)}"
        code = levels.index(crossing[group])
        whole = {"n": totals[code].sum(), "events": totals[code, classes.index(row["class"]) if "class" in row else 1]}
        others = [f"{other} = {shown(design, other, value)}" for other, value in crossing.items() if other != group]
        labels = {"subgroup": str(levels[code]), "at": ", ".join(others) or None}
        rows.append((code, row | labels | {key: whole[key] for key in counts}))
    if not rows:
        raise InputError(f"{name!r} has one level in the rows used, so there is nothing to compare.")
    return [row for _, row in sorted(rows, key=lambda pair: pair[0])]
