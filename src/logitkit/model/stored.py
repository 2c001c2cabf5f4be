"""The "model" section of a file: all that scoring needs, alike for formula results and classifiers."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.checked_json import Node, written
from logitkit.design import Categorical, Design, design_from_data, design_to_data
from logitkit.design.design import numeric_design
from logitkit.design.values import Level
from logitkit.families import FAMILIES, Family, family_named
from logitkit.links import LINKS
from logitkit.model.document import MAX_BYTES
from logitkit.model.group_storing import group_data, groups_from
from logitkit.model.model import Model
from logitkit.model.rare_shares import without_rare_shares


class Coefficients(NamedTuple):
    """A model's coefficients and columns, laid out as in a file and as in scikit-learn."""

    intercepts: Floats | None
    rows: Floats  # with a baseline class, a row for each class or for each after the first
    terms: list[str] | None  # None where the columns have no names
    design: Design | None  # None where the inputs are the columns themselves

    def full_design(self) -> Design:
        """One that reads a table, and has the intercept if there is one."""
        design = self.design or numeric_design(self.terms or [f"x{j}" for j in range(self.rows.shape[1])], False)
        return replace(design, intercept=self.intercepts is not None)

    def params(self, family: Family) -> Floats:
        """As a `Model` has them, before any thresholds."""
        rows = self.rows if self.intercepts is None else np.column_stack([self.intercepts, self.rows])
        return (rows if len(rows) == family.n_outputs else family.from_symmetric(rows)).ravel()


def model_section(model: Model, coefficients: Coefficients | None = None, n_rows: int = 0) -> dict[str, Any]:
    """A classifier gives its own `coefficients`, so that they come back to the last bit.

    A file gives the fit's `n_rows`, which say which levels are too rare for their shares to be in it.
    """
    intercepts, rows, terms, design = coefficients or _coefficients_of(model)
    if design and n_rows:
        design = without_rare_shares(design, rows, n_rows)
    return {
        "family": model.family.name,
        "link": model.family.link.name,
        "classes": model.classes and list(model.classes),
        "terms": terms,
        "intercepts": None if intercepts is None else written(intercepts),
        "coefficients": written(rows),
        "average_effects": None if model.average_effects is None else written(model.average_effects),
        "thresholds": None if model.thresholds is None else written(model.thresholds),
        "offset": model.roles.get("offset"),
        "strata": model.matched_by,
        "design": design and design_to_data(design),
        **({"groups": list(map(group_data, model.groups))} if model.groups else {}),
    }


def _coefficients_of(model: Model) -> Coefficients:
    rows = np.atleast_2d(model.coef)
    if model.design.intercept:
        return Coefficients(rows[:, 0], rows[:, 1:], model.terms[1:], model.design)
    return Coefficients(None, rows, model.terms, model.design)


def model_from(node: Node) -> Model:
    family, classes = outcome_from(node)
    coefficients = coefficients_from(node, family)
    params = coefficients.params(family)
    if family.is_ordered:
        thresholds = node["thresholds"].numbers(family.n_thresholds)
        in_order = np.isfinite(thresholds).all() and (thresholds[1:] >= thresholds[:-1]).all()
        node["thresholds"].require(in_order, "should be finite and in order")
        params = np.concatenate([params, thresholds])
    design = coefficients.full_design()
    averages = node.get("average_effects").optional(Node.matrix, len(coefficients.rows), len(design.terms))
    if averages is not None:
        node["average_effects"].require(np.isfinite(averages).all(), "should be finite")
        averages = averages if len(averages) == family.n_outputs else family.from_symmetric(averages)
    groups = groups_from(node.get("groups"), family, design)
    return Model(design, family, classes, params, roles_from(node, family), groups, averages)


def outcome_from(node: Node) -> tuple[Family, tuple[Level, ...] | None]:
    kind = FAMILIES[node["family"].choice(FAMILIES)]
    link = node["link"].choice(["logit"] if "link" in kind.refused_options else LINKS)
    classes = node["classes"].optional(Node.labels)
    counts_trials = classes is None and "trials" not in kind.refused_options
    n_classes = 2 if counts_trials else len(classes or ())
    is_allowed = n_classes == 2 or (n_classes > 2 and kind.has_several_classes)
    node["classes"].require(is_allowed, "has the wrong number of labels")
    return family_named(kind.name, n_classes, link), classes


def coefficients_from(node: Node, family: Family) -> Coefficients:
    design, terms = node["design"].optional(_design), node["terms"].optional(Node.texts)
    width = design.n_columns - design.intercept if design else None if terms is None else len(terms)
    rows = node["coefficients"].matrix(None, width)
    has_every_class = family.has_baseline_class and len(rows) == family.n_classes
    node["coefficients"].require(len(rows) == family.n_outputs or has_every_class, "has the wrong number of rows")
    if design:
        node["terms"].require(terms == design.column_names[design.intercept :], "are not the design's columns")
    else:
        node["terms"].require(rows.size and len(set(terms or ())) == len(terms or ()), "are empty or repeated")
    intercepts = node["intercepts"].optional(Node.numbers, len(rows))
    for name, values in ("coefficients", rows), ("intercepts", intercepts):
        node[name].require(values is None or not np.isinf(values).any(), "should be finite")
    return Coefficients(intercepts, rows, terms, design)


def roles_from(node: Node, family: Family) -> dict[str, str]:
    offset, strata = node["offset"].optional(Node.text), node.get("strata").optional(Node.text)
    takes_offset = "offset" not in family.refused_options
    node["offset"].require(offset is None or takes_offset, f"does not apply to a {family.name} model")
    return {role: name for role, name in (("offset", offset), ("strata", strata)) if name is not None}


def _design(node: Node) -> Design:
    design = design_from_data(node)
    node.require(_length_of_names(design) <= MAX_BYTES, "has columns whose names no file could hold")
    return design


def _length_of_names(design: Design) -> float:
    """About, and without making them: a small file can cross long names into terabytes."""
    lengths = [
        len(f.name) + (sum(len(str(level)) for level in f.levels) / len(f.levels) if isinstance(f, Categorical) else 0)
        for f in design.factors
    ]
    return sum(
        math.prod(design.factors[index].width(reduced) or 1 for index, reduced in product)
        * sum(lengths[index] + 1 for index, _ in product)
        for term in design.terms
        for product in term.products
    )
