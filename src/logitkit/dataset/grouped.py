"""The random or absorbed terms of a formula, learnt from rows in memory, and the options that they rule out."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Ints
from logitkit.dataset.observations import Observations
from logitkit.dataset.selection import summarise
from logitkit.dataset.settings import Settings
from logitkit.design import Design, Plan, Table, learn
from logitkit.design.calls import Spec
from logitkit.design.groups import INTERCEPT_ONLY, GroupTerm, learn_grouping
from logitkit.design.parsing import Formula
from logitkit.errors import InputError
from logitkit.links import link_named

CLUSTER_INSTEAD = "remove the terms with `|` and give the groups as cluster="
SAMPLING_WEIGHTS = (
    "Random effects cannot have sampling weights, which would be needed for the groups as well as for the rows. If the "
    f'weights count rows, pass weight_type="frequency". Otherwise {CLUSTER_INSTEAD}.'
)


def learn_group_terms(plan: Plan, rows: Observations) -> tuple[tuple[GroupTerm, ...], Ints | None]:
    """The terms, and each row's group in each of them, as [row, term]."""
    terms, codes = [], []
    for written in plan.formula.groups:
        grouping, groups = learn_grouping(written.columns, rows.table)
        design = INTERCEPT_ONLY if written.effects is None else _effects_design(plan, written.effects, rows)
        if not design.n_columns:
            raise InputError(f"The random term {written.name} has no effect to estimate. Remove it.")
        terms.append(GroupTerm(written.name, grouping, design, written.correlated))
        codes.append(groups)
    return tuple(terms), np.array(codes).T if codes else None


def _effects_design(plan: Plan, effects: Formula, rows: Observations) -> Design:
    if not effects.terms:
        return replace(INTERCEPT_ONLY, intercept=effects.intercept)
    reference = {name: level for name, level in plan.reference.items() if str(name) in _names(effects.factors)}
    treatment = replace(plan.treatment, keeps_missing=False)
    own = plan._replace(formula=effects, reference=reference, is_of_effects=True, treatment=treatment)
    return replace(learn(own, lambda plan: summarise(plan, rows)).design, outcome=None, formula=None)


def of_fixed_terms(plan: Plan) -> Plan:
    """The plan without the reference levels of categories that only a random term has."""
    formula = plan.formula
    if not (formula.groups and plan.reference):
        return plan
    others = _names(formula.all_factors) - _names(formula.factors)
    return plan._replace(reference={name: level for name, level in plan.reference.items() if str(name) not in others})


def _names(specs: Sequence[Spec]) -> set[str]:
    """Those by which reference= may call them."""
    return {spec.name for spec in specs} | {spec.expr.value for spec in specs if spec.expr.op == "column"}


def with_group_variables(kept: Table, terms: tuple[GroupTerm, ...], table: Table) -> Table:
    """The `kept` predictors, with a copy of each other column of `table` that the terms read."""
    names = [name for term in terms for name in term.variables if name not in kept]
    if not names:
        return kept
    copies = {name: table[name].copy() for name in names}
    return Table([*kept, *copies], lambda name: (copies if name in copies else kept)[name], kept.n_rows, kept.origin)


def check_group_options(settings: Settings, plan: Mapping[str, Any]) -> None:
    """Of a formula with random or absorbed effects. `plan` has the keywords of `make_plan`."""
    effects, kind = settings.group_effects, settings.kind
    if not (kind.supports_random_effects if settings.has_random_effects else kind.is_glm):
        way_out = f"Write a factor of few groups as C(g), or {CLUSTER_INSTEAD}."
        if kind.is_matched:
            way_out = "strata= already gives each stratum its own baseline. Write any other factor as C(g)."
        raise InputError(f"The {settings.model} model cannot have {effects}. {way_out}")
    is_given = {
        "a penalty or bounds": settings.penalty.is_active,
        "firth=True": settings.firth,
        f"on_separation={settings.on_separation!r}": settings.on_separation not in ("firth", "raise"),
        "solver=": settings.solver != "auto",
    }
    if settings.has_random_effects:
        link_named(settings.link).require_latent()
        if plan.get("weight_type") == "sampling":
            raise InputError(SAMPLING_WEIGHTS)
        is_given |= {f"{role}=": role in plan for role in ("strata", "fpc", "cluster")}
        is_given[f"cov={settings.cov!r}"] = settings.cov not in (None, "model")
    elif settings.cov == "HC3":
        raise InputError(f"HC3 needs leverages, which a model with {effects} does not have. Use HC1.")
    for option in filter(is_given.__getitem__, is_given):
        raise InputError(f"A model with {effects} cannot have {option}. Drop it, or remove the terms with `|`.")
