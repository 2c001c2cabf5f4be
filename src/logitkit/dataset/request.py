"""Sort a front door's keywords by who reads them."""

from dataclasses import fields
from typing import Any, NamedTuple

from logitkit.dataset.grouped import check_group_options
from logitkit.dataset.settings import Settings, covariance_named
from logitkit.design.parsing import group_effects_in
from logitkit.design.plans import make_plan, roles_named
from logitkit.design.values import suggestion
from logitkit.errors import InputError
from logitkit.families import FAMILIES
from logitkit.penalties import NO_PENALTY, Penalty

GROUPS = {
    "plan": tuple(name for name in make_plan.__kwdefaults__ or () if name != "model"),
    "reading": ("encoding", "sheet", "separator", "decimal", "date_order", "header_row"),
    "place": ("scheduler", "stream"),
    "penalty": tuple(field.name for field in fields(Penalty)),
    "settings": ("link", "firth", "on_separation", "solver", "cov", "random_state", "n_jobs", "quadrature"),
}
GROUP_OF = {name: group for group, names in GROUPS.items() for name in names}
FROM_ELSEWHERE = {
    "family": "Drop it: the outcome is binomial, and link= chooses the link.",
    "cov_type": "Use cov=, or cluster= with the name of a column.",
    "freq_weights": 'Use weights= with weight_type="frequency".',
    "nAGQ": "Use quadrature=.",
    "ids": "Use cluster=.",
    "psu": "Use cluster=.",
}


class Request(NamedTuple):
    formula: str
    plan: dict[str, Any]  # the keywords of `design.make_plan`
    reading: dict[str, Any]  # the fields of `files.ReadOptions`
    settings: Settings
    scheduler: Any = None  # a Dask scheduler's address, or a client
    stream: bool | None = None  # for files; None decides by their size
    is_only_fit: bool = False  # whether the process will end after this fit: see `matrices.from_blocks`


def make_request(model: str, formula: str, options: dict[str, Any], is_only_fit: bool = False) -> Request:
    """An option that is None takes its default."""
    family = FAMILIES[model]
    given: dict[str, dict[str, Any]] = {group: {} for group in GROUPS}
    for name, value in options.items():
        if name not in GROUP_OF:
            hint = FROM_ELSEWHERE.get(name) or suggestion(name, GROUP_OF, "options")
            raise TypeError(f"Unknown option {name!r}. {hint}")
        if value is None or (name == "firth" and value is False) or (name == "link" and value == "logit"):
            continue
        if name in family.refused_options:
            raise InputError(f"{name}= does not apply to {model} models. Drop it, or choose another model.")
        given[GROUP_OF[name]][name] = value
    plan, settings = given["plan"], given["settings"]
    if not isinstance(formula, str):
        raise InputError(
            f"The formula must be text such as 'y ~ x', not {type(formula).__name__}. It comes first. For arrays, use "
            "LogitRegression().infer(X, y)."
        )
    if family.is_matched and "strata" not in plan:
        raise InputError(f"A {model} model needs strata=, the column that says which rows are matched.")
    if family.is_matched and plan.get("weight_type") == "sampling":
        raise InputError(
            f"A {model} model counts rows, so it takes no sampling weights. For a survey's strata, use logit()."
        )
    settings["cov"] = covariance_named(settings.get("cov"), roles_named(plan), family.is_matched)
    penalty = Penalty(**given["penalty"]) if given["penalty"] else NO_PENALTY
    if not isinstance(given["place"].get("stream", False), bool):
        raise InputError(f"stream must be True, False or None (decide by size), not {options['stream']!r}.")
    chosen = Settings(model, penalty=penalty, group_effects=group_effects_in(formula), **settings)
    if chosen.group_effects:
        check_group_options(chosen, plan)
    return Request(
        formula, plan | {"model": model}, given["reading"], chosen, **given["place"], is_only_fit=is_only_fit
    )
