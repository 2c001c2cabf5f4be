"""A Design as JSON-ready data, and back. What is read is checked in full, since it may come from anywhere."""

from typing import Any

import numpy as np

from logitkit.checked_json import Node
from logitkit.design.bins import MAX_EDGES, Binning, Bins, Groups, Intervals, rule_from
from logitkit.design.columns import KINDS
from logitkit.design.design import UNSEEN_POLICIES, Design, Product, Term, variables_of
from logitkit.design.expressions import MAX_DEPTH, OPERATIONS, Expr, column, columns_in, missing, number, numbers_in
from logitkit.design.factors import Basis, Categorical, Factor, Numeric
from logitkit.design.values import MISSING, UNSEEN

MAX_FACTORS_IN_TERM = 8
FIRST_DAY, LAST_DAY = -719_162, 2_932_896  # of the years 1 and 9999, counted from 1970


def design_to_data(design: Design) -> dict[str, Any]:
    return {
        "formula": design.formula,
        "intercept": design.intercept,
        "variables": dict(design.variables),
        "outcome": design.outcome and _factor_data(design.outcome),
        "factors": [_factor_data(factor) for factor in design.factors],
        "terms": [{"name": t.name, "factors": _lists(t.factors), "products": _lists(t.products)} for t in design.terms],
        "dependencies": _lists(design.dependencies),
        "signs": design.signs and dict(design.signs),
        "unseen": design.unseen,
        "fills": None if design.fills is None else dict(design.fills),
        "labels": design.labels and dict(design.labels),
    }


def _lists(nested: Any) -> Any:
    return list(map(_lists, nested)) if isinstance(nested, tuple) else nested


def _factor_data(factor: Factor) -> dict[str, Any]:
    data = {"name": factor.name, "expr": _expr_data(factor.expr)}
    if isinstance(factor, Categorical):
        added = {
            "pool": None if factor.pool_code is None else {"level": factor.pool_code, "values": list(factor.pooled)},
            "missing": None if factor.missing_code == MISSING else factor.missing_code,
            "shares": _lists(factor.shares),
            "pool_share": factor.pool_share,
        }
        data |= {"levels": list(factor.levels), "reference": factor.reference}
        return data | {name: value for name, value in added.items() if value is not None}
    return data | {"basis": factor.basis and {name: _lists(value) for name, value in vars(factor.basis).items()}}


def _expr_data(expr: Expr) -> Any:
    """A column is its name, a number is itself, and anything else is [operation, argument, ...]."""
    if not expr.args:
        return expr.value
    if expr.op == "cut":
        return ["cut", _expr_data(expr.args[0]), bins_to_data(expr.value)]
    if expr.op == "bin":
        binning = expr.value
        options = {name: _lists(value) for name, value in binning.rule._asdict().items()}
        learnt = {"woe": list(binning.woe), "empty": list(binning.empty), "rare_share": binning.rare_share}
        return ["bin", _expr_data(expr.args[0]), bins_to_data(binning.bins) | learnt | {"options": options}]
    return [expr.op, *map(_expr_data, expr.args), *([expr.value] if expr.op == "is" else [])]


def bins_to_data(bins: Bins) -> dict[str, Any]:
    if isinstance(bins, Groups):
        return {"groups": _lists(bins.members), "other": bins.other}
    return {"edges": list(bins.edges), "right": bins.right, "special": list(bins.special), "dates": bins.are_dates}


def design_from_data(data: Any) -> Design:
    """From plain data, or their `Node` in a file. What `design_to_data` could not have written is refused."""
    node = data if isinstance(data, Node) else Node(data, "design")
    factors = tuple(map(_factor, node["factors"].items()))
    terms = tuple(_term(term, factors) for term in node["terms"].items())
    node["terms"].require(len({term.name for term in terms}) == len(terms), "repeats a name")
    kinds, names = node["variables"].fields(), variables_of(factors)
    node["variables"].require(kinds.keys() == set(names), "are not those that the factors read")
    design = Design(
        factors,
        terms,
        node["intercept"].flag(),
        # An object's keys have no order in JSON, but a matrix's columns are matched to the variables by position.
        {name: kinds[name].choice(KINDS) for name in names},
        node["outcome"].optional(_factor),
        node["formula"].optional(Node.text),
        node.get("dependencies").optional(_floats, 2) or (),
        node.get("signs").optional(_texts_by_name),
        node.get("unseen").optional(Node.choice, UNSEEN_POLICIES) or "raise",
        node.get("fills").optional(_fills, factors),
        labels=node.get("labels").optional(_texts_by_name),
    )
    if design.unseen == "average" or design.fills is not None:
        node.require(all(f.shares for f in factors if isinstance(f, Categorical)), "has a category with no shares")
    width = design.n_columns + 1 - design.intercept
    node.require(all(len(row) == width for row in design.dependencies), "has a dependency of the wrong length")
    return design


def _texts_by_name(node: Node) -> dict[str, str]:
    return {name: text.text() for name, text in node.fields().items()}


def _fills(node: Node, factors: tuple[Factor, ...]) -> dict[str, Any]:
    fills = {name: Node([fill.value], fill.place, node.is_checked).labels()[0] for name, fill in node.fields().items()}
    filled = [factor for factor in factors if not factor.takes_missing]
    node.require(fills.keys() == set(variables_of(filled)), "are not for the columns that need them")
    numbers = [fills.get(name) for factor in filled for name in numbers_in(factor.expr)]
    node.require(not any(isinstance(fill, str) for fill in numbers), "have text for a number")
    return fills


def _floats(node: Node, depth: int) -> Any:
    """Finite numbers, in tuples that are nested `depth` deep."""
    if depth > 1:
        return tuple(_floats(item, depth - 1) for item in node.items())
    numbers = node.numbers() if depth else node.number()
    node.require(np.isfinite(numbers).all(), "should be finite")
    return tuple(np.asarray(numbers).tolist()) if depth else numbers


def _expr(node: Node, depth: int = 0) -> Expr:
    node.require(depth <= MAX_DEPTH, "is nested too deeply")
    match node.value:
        case str() as name:
            return column(name)
        case ["is", str() as name, str() as text]:
            return Expr("is", (column(name),), text)
        case ["cut" | "bin" as op, _, dict()] if depth == 0:
            source, details = _expr(node.items()[1], 1), node.items()[2]
            bins = _groups(details) if op == "bin" and "groups" in details else intervals_from_data(details)
            node.require(source.op == "column" or isinstance(bins, Intervals), "groups the levels of no column")
            node.require(op == "bin" or not details["special"].value, "gives a cut special values")
            return Expr(op, (source,), _binning(details, bins) if op == "bin" else bins)
        case ["missing", str() as name] if not depth:
            return missing(name)
        case [str() as op, *args]:
            is_known = op in OPERATIONS and len(args) == len(OPERATIONS[op].slopes)
            node.require(is_known, f"has the unknown operation {op[:40]!r}")
            return Expr(op, tuple(_expr(arg, depth + 1) for arg in node.items()[1:]))
    return number(_floats(node, 0))


def intervals_from_data(node: Node) -> Intervals:
    edges, special, are_dates = _floats(node["edges"], 1), _floats(node["special"], 1), node["dates"].flag()
    node["edges"].require(list(edges) == sorted(set(edges)), "are out of order")
    node["special"].require(len(set(special)) == len(special), "repeats a value")
    node.require(max(len(edges), len(special)) <= MAX_EDGES, "has too many bins")
    node.require(not are_dates or all(FIRST_DAY <= x <= LAST_DAY for x in edges + special), "has a date out of range")
    return Intervals(edges, node["right"].flag(), special, are_dates)


def _groups(node: Node) -> Groups:
    groups = Groups(tuple(group.labels() for group in node["groups"].items()), node["other"].count())
    node["groups"].require(len(set(groups.levels)) == len(groups.levels), "repeat a level")
    node["other"].require(groups.other < groups.missing, "is not one of the groups")
    return groups


def _binning(node: Node, bins: Bins) -> Binning:
    woe, empty, options = _floats(node["woe"], 1), tuple(node["empty"].counts().tolist()), node["options"]
    node["woe"].require(len(woe) == bins.missing + 1, "should have an entry for each bin")
    node["empty"].require(set(empty) < set(range(len(woe))), "should be some of the bins")
    monotone, min_size = options["monotone"].value, options["min_size"].number()
    rule = rule_from(node.place, monotone, min_size, options["special"].labels(), options["categorical"].flag())
    return Binning(rule, bins, woe, empty, node.get("rare_share").optional(_share))


def _share(node: Node) -> float:
    node.require(0 <= node.number() <= 1, "should lie between 0 and 1")
    return node.number()


def _factor(node: Node) -> Factor:
    name, expr = node["name"].text(), _expr(node["expr"])
    node.require(columns_in(expr), "reads no column")
    if "levels" not in node:
        node.require(expr.op != "cut", "is a cut with no levels")
        return Numeric(name, expr, node["basis"].optional(_basis))
    levels, reference = node["levels"].labels(), node["reference"].count()
    node["reference"].require(reference < len(levels), "is not one of the levels")
    node.require(expr.op != "bin", "gives levels to a weight of evidence")
    pool, missing_code = node.get("pool"), node.get("missing").optional(Node.count)
    pool_code, pooled = pool.optional(lambda pool: (pool["level"].count(), pool["values"].labels())) or (None, ())
    added = [code for code in (pool_code, missing_code) if code is not None]
    node.require(added == list(range(len(levels)))[len(levels) - len(added) :], "should end with its added levels")
    pool.require(pool_code is None or set(levels).isdisjoint(pooled), "should hold other values")
    shares = node.get("shares").optional(_floats, 1)
    node.require(shares is None or len(shares) == len(levels), "should have a share for each level")
    missing_code = MISSING if missing_code is None else missing_code
    node.require(missing_code == MISSING or expr.op == "column", "has a level for the gaps of no column")
    codes = pool_code, missing_code, UNSEEN if pool_code is None or pooled else pool_code
    factor = Categorical(name, expr, levels, reference, pooled, *codes, shares, node.get("pool_share").optional(_share))
    node["levels"].require(expr.op != "cut" or set(factor.values) <= set(expr.value.labels[:-1]), "are not the cut's")
    return factor


def _basis(node: Node) -> Basis:
    breaks, origins, coefs = _floats(node["breaks"], 1), _floats(node["origins"], 1), _floats(node["coefs"], 3)
    first_label = node["first_label"].count()
    node["breaks"].require(list(breaks) == sorted(set(breaks)), "are out of order")
    node.require({len(pieces) for pieces in coefs} == {len(origins)} == {len(breaks) + 1}, "lacks a piece")
    sizes = {len(piece) for pieces in coefs for piece in pieces}
    node.require(len(sizes) == 1 and min(sizes) > 1 and first_label <= 1, "has pieces that do not match")
    return Basis(breaks, origins, coefs, first_label)


def _term(node: Node, factors: tuple[Factor, ...]) -> Term:
    members = tuple(member.count() for member in node["factors"].items())
    node.require(members and max(members) < len(factors), "lacks a factor")
    node.require(len(members) <= MAX_FACTORS_IN_TERM, "has too many factors")
    products = tuple(_product(product, members, factors) for product in node["products"].items())
    return Term(node["name"].text(), members, products)


def _product(node: Node, members: tuple[int, ...], factors: tuple[Factor, ...]) -> Product:
    product = tuple((index.count(), reduced.flag()) for index, reduced in (pair.items(2) for pair in node.items()))
    node.require(product and len(dict(product)) == len(product), "is empty or repeats a factor")
    for index, reduced in product:
        node.require(index in members, "has a factor that its term lacks")
        node.require(isinstance(factors[index], Categorical) or not reduced, "leaves out a level of a number")
    return product
