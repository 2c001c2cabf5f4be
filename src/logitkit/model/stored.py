"""The "model" section of a file: all that scoring needs, alike for formula results and estimators."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.checked_json import Node, written
from logitkit.design import Categorical, Design, design_from_data, design_to_data
from logitkit.design.design import numeric_design, variables_of
from logitkit.design.values import Level
from logitkit.links import LINKS
from logitkit.model.document import MAX_BYTES
from logitkit.model.model import Model

FAMILIES = ("binomial", "multinomial", "ordinal", "conditional")


class Scoring(NamedTuple):
    family: str
    link: str
    classes: tuple[Level, ...] | None
    design: Design | None  # None where the inputs are the columns themselves
    terms: list[str] | None  # None where those have no names
    intercepts: Floats | None
    coefficients: Floats  # a multinomial model has a row for each class, or for each after the first
    thresholds: Floats | None = None
    offset: str | None = None
    strata: str | None = None  # a conditional model's

    @classmethod
    def of(cls, model: Model) -> "Scoring":
        design, rows = model.design, np.atleast_2d(model.coef)
        first = int(design.intercept)
        return cls(
            model.model, model.link, model.classes, design, model.terms[first:], rows[:, 0] if first else None,
            rows[:, first:], model.thresholds, model.roles.get("offset"), model.matched_by,
        )  # fmt: skip

    def as_model(self) -> Model:
        rows, intercept = self.coefficients, self.intercepts is not None
        design = self.design or numeric_design(self.terms or [f"x{j}" for j in range(rows.shape[1])], intercept=False)
        if self.intercepts is not None:
            rows = np.column_stack([self.intercepts, rows])
        if self.family == "multinomial" and len(rows) == len(self.classes or ()):
            rows = rows[1:] - rows[0]
        params = np.concatenate([rows.ravel(), [] if self.thresholds is None else self.thresholds])
        roles = {role: name for role, name in (("offset", self.offset), ("strata", self.strata)) if name is not None}
        return Model(replace(design, intercept=intercept), self.family, self.link, self.classes, params, roles)

    def to_data(self) -> dict[str, Any]:
        return {
            "family": self.family,
            "link": self.link,
            "classes": self.classes and list(self.classes),
            "terms": self.terms,
            "intercepts": None if self.intercepts is None else written(self.intercepts),
            "coefficients": written(self.coefficients),
            "thresholds": None if self.thresholds is None else written(self.thresholds),
            "offset": self.offset,
            "strata": self.strata,
            "design": self.design and design_to_data(self.design),
        }


def scoring_from(node: Node) -> Scoring:
    family = node["family"].choice(FAMILIES)
    link = node["link"].choice(LINKS if family == "binomial" else ["logit"])
    classes = node["classes"].optional(Node.labels)
    n_classes = 2 if classes is None and family == "binomial" else len(classes or ())
    is_binary = family in ("binomial", "conditional")
    node["classes"].require(n_classes == 2 or (n_classes > 2 and not is_binary), "has the wrong number of labels")

    design, terms = node["design"].optional(_design), node["terms"].optional(Node.texts)
    width = design.n_columns - design.intercept if design else None if terms is None else len(terms)
    rows = node["coefficients"].matrix(None, width)
    n_rows = (n_classes - 1, n_classes) if family == "multinomial" else (1,)
    node["coefficients"].require(len(rows) in n_rows, "has the wrong number of rows")
    if design:
        node["terms"].require(terms == design.column_names[design.intercept :], "are not the design's columns")
    else:
        node["terms"].require(rows.size and len(set(terms or ())) == len(terms or ()), "are empty or repeated")

    intercepts = node["intercepts"].optional(Node.numbers, len(rows))
    for name, values in ("coefficients", rows), ("intercepts", intercepts):
        node[name].require(values is None or not np.isinf(values).any(), "should be finite")
    thresholds = node["thresholds"].numbers(n_classes - 1) if family == "ordinal" else None
    if thresholds is not None:
        in_order = np.isfinite(thresholds).all() and (thresholds[1:] >= thresholds[:-1]).all()
        node["thresholds"].require(in_order, "should be finite and in order")
    offset = node["offset"].optional(Node.text)
    node["offset"].require(offset is None or family != "multinomial", "does not apply to a multinomial model")
    strata = node.get("strata").optional(Node.text)
    return Scoring(family, link, classes, design, terms, intercepts, rows, thresholds, offset, strata)


def _design(node: Node) -> Design:
    """An object's keys have no order in JSON, but a matrix's columns are matched to the variables by position."""
    design = design_from_data(node.value)
    node.require(_length_of_names(design) <= MAX_BYTES, "has columns whose names no file could hold")
    return replace(design, variables={name: design.variables[name] for name in variables_of(design.factors)})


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


def model_section(model: Model) -> dict[str, Any]:
    return Scoring.of(model).to_data()


def model_from(node: Node) -> Model:
    return scoring_from(node).as_model()
