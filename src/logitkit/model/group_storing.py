"""The "groups" of a file's model section: each term's labels and effects, and a random term's covariance."""

import math
from typing import Any

import numpy as np

from logitkit.checked_json import Node, written
from logitkit.design import Design, design_from_data, design_to_data
from logitkit.design.columns import KINDS
from logitkit.design.groups import MAX_CROSSINGS, Grouping, GroupTerm
from logitkit.families import Family
from logitkit.model.group_effects import GroupEffects

ROUNDING = 1e-9  # of a covariance's largest eigenvalue: how far under zero its smallest may be


def group_data(group: GroupEffects) -> dict[str, Any]:
    term, grouping = group.term, group.term.grouping
    return {
        "name": term.name,
        "columns": [
            {"name": x, "kind": kind, "labels": list(grouping.labels[x])} for x, kind in grouping.kinds.items()
        ],
        "members": None if grouping.members is None else grouping.members.tolist(),
        "design": design_to_data(term.design),
        "correlated": term.correlated,
        "effects": written(group.effects.T),
        "covariance": None if group.covariance is None else written(group.covariance),
        "departures": None if group.departures is None else written(group.departures.T),
        "determined": list(group.determined),
        "mean_effect": written(group.mean_effect),
    }


def groups_from(node: Node, family: Family, design: Design) -> tuple[GroupEffects, ...]:
    groups = tuple(_group(item, len(design.dependencies)) for item in node.optional(Node.items) or ())
    node.require(not groups or family.n_outputs == 1, f"do not apply to a {family.name} model")
    can_average = family.supports_random_effects and family.link.latent is not None
    node.require(can_average or all(group.covariance is None for group in groups), "cannot be random in this model")
    return groups


def _group(node: Node, n_dependencies: int) -> GroupEffects:
    term = GroupTerm(node["name"].text(), _grouping(node), design_from_data(node["design"]), node["correlated"].flag())
    size = term.design.n_columns
    node["design"].require(size, "has no columns")
    effects = node["effects"].matrix(size, term.grouping.n_groups).T
    node["effects"].require(not np.isinf(effects).any(), "should be finite")
    covariance = node["covariance"].optional(Node.matrix, size, size)
    if covariance is not None:
        node["covariance"].require(np.isfinite(covariance).all(), "should be finite")
        eigenvalues = np.linalg.eigvalsh(covariance)
        node["covariance"].require(eigenvalues[0] >= -ROUNDING * eigenvalues[-1], "has a negative variance")
    departures = node["departures"].optional(Node.matrix, n_dependencies, term.grouping.n_groups)
    mean_effect = node.get("mean_effect").optional(Node.number) or 0.0
    node.require(math.isfinite(mean_effect), "should have a finite mean_effect")
    return GroupEffects(
        term, np.ascontiguousarray(effects), covariance, None if departures is None else departures.T,
        tuple(node.get("determined").optional(Node.texts) or ()), mean_effect,
    )  # fmt: skip


def _grouping(node: Node) -> Grouping:
    columns = node["columns"].items()
    labels = {each["name"].text(): each["labels"].labels() for each in columns}
    kinds = {each["name"].text(): each["kind"].choice(KINDS) for each in columns}
    sizes = list(map(len, labels.values()))
    node["columns"].require(0 < len(sizes) == len(columns), "are empty or repeated")
    node["columns"].require(0 < math.prod(sizes) <= MAX_CROSSINGS, "have too few or too many labels")
    if len(columns) == 1:
        return Grouping(labels, kinds)
    rows = [row.counts() for row in node["members"].items(len(columns))]
    is_in_range = all(0 < len(x) == len(rows[0]) and x.max() < size for x, size in zip(rows, sizes, strict=True))
    node["members"].require(is_in_range, "do not match the labels")
    node["members"].require((np.diff(np.ravel_multi_index(rows, sizes)) > 0).all(), "are out of order")
    return Grouping(labels, kinds, np.array(rows))
