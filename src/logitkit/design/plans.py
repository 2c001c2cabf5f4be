"""What a fit asks of a table: its formula, the columns that have other roles, and any subset."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from logitkit.design.calls import LEARNT, Spec, read_factor
from logitkit.design.design import required_variables, variables_of
from logitkit.design.expressions import column, columns_in, walk
from logitkit.design.parsing import Formula, parse_formula
from logitkit.design.tables import no_such_column
from logitkit.design.treatment import UNTREATED, Treatment
from logitkit.design.values import Level
from logitkit.design.weights import check_weight_type
from logitkit.errors import InputError
from logitkit.families import FAMILIES, Family

CLUSTERS = ("cluster", "cluster2", "cluster3")  # the roles of the columns that cluster= lists
GROUPINGS = (*CLUSTERS, "strata")  # these hold labels, and the other roles hold numbers
SAMPLE_DESIGN = (*GROUPINGS, "fpc")
ROLE_OPTIONS = ("weights", "trials", "offset", "cluster", "strata", "fpc")  # the options that name columns
SUBSET_EXAMPLE = """as in subset="age >= 20 and sex == 'f'\""""


class Plan(NamedTuple):
    """`roles` names the column for each role in use: see `roles_named`."""

    formula: Formula
    model: str  # the name of the family
    roles: dict[str, str]
    event: Any
    order: Sequence[Any] | None
    reference: Mapping[str, Any]
    weight_type: str | None = None
    subset: Spec | None = None
    is_of_effects: bool = False  # whether the formula is the left of a random term's bar
    treatment: Treatment = UNTREATED
    fills: dict[str, Level] | None = None  # as in a `Design`, once they have been learnt

    @property
    def family(self) -> type[Family]:
        return FAMILIES[self.model]

    @property
    def absorbs_intercept(self) -> bool:
        """Whether thresholds, strata or absorbed effects stand in for it, so that the design has none."""
        return self.formula.has_absorbed_effects or (self.family.absorbs_intercept and not self.is_of_effects)

    @property
    def model_columns(self) -> list[str]:
        """Those that a row needs in order to be used."""
        # Under missing="indicator", a row still needs its groups and what their effects multiply.
        n_optional = len(self.formula.factors) if self.treatment.keeps_missing else 0
        variables = required_variables([self.formula.outcome, *self.formula.all_factors[n_optional:]])
        return list(dict.fromkeys([*variables, *self.formula.group_columns, *self.roles.values()]))

    @property
    def needs_fills(self) -> bool:
        """Whether the medians are still to be learnt, which comes before anything that is computed from them."""
        return self.treatment.keeps_missing and self.fills is None

    @property
    def columns(self) -> list[str]:
        """Those of the table that it reads."""
        specs, subset = (self.formula.outcome, *self.formula.all_factors), [self.subset] if self.subset else []
        return list(dict.fromkeys([*variables_of(specs), *self.model_columns, *variables_of(subset)]))


def roles_named(options: Mapping[str, Any]) -> dict[str, str]:
    """The column for each role that the options fill. A list of clusters fills those of `CLUSTERS` in turn."""
    named = {role: options[role] for role in ROLE_OPTIONS if options.get(role) is not None}
    if isinstance(clusters := named.get("cluster"), list | tuple):
        if not 0 < len(set(map(str, clusters))) == len(clusters) <= len(CLUSTERS):
            raise InputError("cluster= must be the name of a column, or a list of two or three different names.")
        named |= dict(zip(CLUSTERS, clusters, strict=False))
    for role, name in named.items():
        if not isinstance(name, str | int):
            option = "cluster" if role in CLUSTERS else role
            raise InputError(f"{option}= must be the name of a column. Add the values to the table and name them.")
    return {role: str(name) for role, name in named.items()}


def clusters_in(roles: Mapping[str, str]) -> list[str]:
    return [roles[role] for role in CLUSTERS if role in roles]


def options_naming(roles: Mapping[str, str]) -> dict[str, Any]:
    """The inverse of `roles_named`."""
    return {
        role: clusters_in(roles) if role == "cluster" else name for role, name in roles.items() if role in ROLE_OPTIONS
    }


def read_subset(text: object, names: Collection[str] = ()) -> Spec:
    """One of the table's `names` stands for that column, however it is spelt."""
    if not isinstance(text, str):
        raise InputError(f"subset= must be a condition or the name of a true/false column, {SUBSET_EXAMPLE}.")
    if text in names:
        return Spec(text, column(text))
    try:
        spec = read_factor(text)
    except InputError as error:
        raise InputError(f"subset= must be a condition, {SUBSET_EXAMPLE}. {error}") from None
    if spec.function or any(node.op in LEARNT for node in walk(spec.expr)):
        raise InputError(f"subset= is judged row by row, {SUBSET_EXAMPLE}. Compute {text[:80]!r} as a column first.")
    return spec._replace(name=text)


def subset_columns(options: Mapping[str, Any], names: Sequence[str]) -> tuple[str, ...]:
    """The columns that the options' subset reads, in a table with those `names`."""
    return () if options.get("subset") is None else columns_in(read_subset(options["subset"], names).expr)


def make_plan(
    formula: str,
    names: Iterable[str],
    *,
    model: str = "binomial",
    weights: str | None = None,
    trials: str | None = None,
    offset: str | None = None,
    cluster: str | Sequence[str] | None = None,
    strata: str | None = None,
    fpc: str | None = None,
    weight_type: str | None = None,
    subset: str | None = None,
    event: Any = None,
    order: Sequence[Any] | None = None,
    reference: Mapping[str, Any] | None = None,
    missing: str | None = None,
    unseen: str = "raise",
    min_frequency: float | None = None,
) -> Plan:
    """Check a request against a table's column names. No row is read."""
    if not isinstance(reference, Mapping | None):
        raise InputError("reference= must map columns to levels, as in reference={'rank': 4}.")
    if isinstance(order, str):
        raise InputError("order= must be a list of the outcome's levels, lowest first.")
    if event is not None and (trials is not None or FAMILIES[model].has_several_classes):
        raise InputError("event= applies only to an outcome with two labels, not to counts or to several classes.")
    names = names if isinstance(names, Collection) else tuple(names)
    roles = roles_named(dict(zip(ROLE_OPTIONS, (weights, trials, offset, cluster, strata, fpc), strict=True)))
    condition = None if subset is None else read_subset(subset, names)
    for name in [*roles.values(), *(columns_in(condition.expr) if condition else ())]:
        if name not in names:
            raise no_such_column(name, names)
    check_weight_type(weight_type, "weights" in roles)
    if FAMILIES[model].is_matched:
        weight_type = "frequency"  # its likelihood counts rows
    elif "strata" in roles or "fpc" in roles:
        weight_type = weight_type or "sampling"
    reserved = tuple(roles.values())  # which `.` does not stand for
    if condition and condition.expr.op == "column":
        reserved += (condition.expr.value,)
    parsed = parse_formula(formula, names, reserved)
    treatment = Treatment.named(missing, unseen, min_frequency, "drop")
    return Plan(parsed, model, roles, event, order, reference or {}, weight_type, condition, treatment=treatment)
