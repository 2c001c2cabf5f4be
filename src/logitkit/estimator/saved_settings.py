"""An estimator's settings and column labels as JSON. Anything that is code, or holds rows, is left out."""

import math
from collections.abc import Mapping
from dataclasses import asdict, fields
from typing import Any

import numpy as np

from logitkit.checked_json import Node, written

MAX_DEPTH = 4


def setting_data(value: Any, solvers: Mapping[str, type], depth: int = 0) -> Any:
    """Plain values and lists are themselves, and anything else is an object that says what it is."""

    def each(items: Any) -> list[Any]:
        return [setting_data(item, solvers, depth + 1) for item in items]

    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return {"number": written(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if depth < MAX_DEPTH:
        if type(value) in solvers.values():
            arguments = asdict(value)
            return {
                "solver": type(value).__name__,
                "arguments": dict(zip(arguments, each(arguments.values()), strict=True)),
            }
        if hasattr(value, "items"):  # a pandas Series is read by its labels, like a mapping
            return {"pairs": [each(pair) for pair in value.items()]}
        if isinstance(value, tuple):
            return {"tuple": each(value)}
        if isinstance(value, list | range) or hasattr(value, "__array__"):
            return each(value if isinstance(value, list | range) else np.atleast_1d(value).tolist())
    return not_saved(value)


def not_saved(value: Any) -> str:
    """Text that no setting accepts, so that a refit stops where it would otherwise differ without a word."""
    return f"<{type(value).__name__}, not saved>"


def setting_from(node: Node, solvers: Mapping[str, type], depth: int = 0) -> Any:
    def each(parent: Node, length: int | None = None) -> list[Any]:
        return [setting_from(item, solvers, depth + 1) for item in parent.items(length)]

    node.require(depth <= MAX_DEPTH, "is nested too deeply")
    if not isinstance(node.value, dict):
        return each(node) if isinstance(node.value, list) else node.value
    if "number" in node:
        return node["number"].number()
    if "tuple" in node:
        return tuple(each(node["tuple"]))
    if "pairs" in node:
        pairs = [each(pair, 2) for pair in node["pairs"].items()]
        node.require(all(is_label(key) for key, _ in pairs), "has a key that is not a label")
        return {key: item for key, item in pairs}  # noqa: C416
    solver, given = solvers[node["solver"].choice(solvers)], node["arguments"].fields()
    node.require(given.keys() <= {field.name for field in fields(solver)}, "has an unknown argument")
    for argument in given.values():
        argument.require(argument.value is not None and math.isfinite(argument.number()), "should be a number")
    return solver(**{name: argument.value for name, argument in given.items()})


def is_label(value: Any) -> bool:
    return (
        all(map(is_label, value)) if isinstance(value, tuple) else value is None or isinstance(value, str | int | float)
    )
