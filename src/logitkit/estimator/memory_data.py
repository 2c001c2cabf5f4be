"""What `partial_fit` remembers, to and from a model file or a pickle."""

from collections.abc import Callable
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.checked_json import Node, written
from logitkit.engine.batch_memory import ColumnMoments, Memory
from logitkit.families import Family
from logitkit.privacy import MIN_ROWS
from logitkit.solvers.quadratic_memory import MAX_WHOLE_PARAMS, DiagonalHessian, Quadratic, WholeHessian


def memory_data(memory: Memory, n_rows: int) -> dict[str, Any]:
    """For a file, which must not give rows away."""
    hessian = memory.loss.hessian
    # A rare indicator's products with the other columns would spell out its few rows.
    if _has_rare_indicator(hessian.diagonal(), n_rows):
        hessian = hessian.diagonal()
    data = _fields(memory, hessian, written) | {"columns": memory.columns.tolist()}
    if isinstance(hessian, WholeHessian):
        data["hessian"] = written(hessian.matrix[np.tril_indices(len(hessian.matrix))])
    return data


def memory_state(memory: Memory) -> dict[str, Any]:
    """For a pickle, which keeps the arrays whole."""
    return _fields(memory, memory.loss.hessian, np.asarray)


def _fields(memory: Memory, hessian: WholeHessian | DiagonalHessian, numbers: Callable[[Any], Any]) -> dict[str, Any]:
    loss, moments = memory.loss, memory.moments
    return {
        "intercept": hessian.intercept,
        "columns": memory.columns,
        "centre": numbers(memory.centre),
        "loss": float(loss.value),
        "gradient": numbers(loss.gradient),
        "hessian": hessian.matrix if isinstance(hessian, WholeHessian) else None,
        "diagonal": [numbers(hessian.squares), numbers(hessian.sums)] if isinstance(hessian, DiagonalHessian) else None,
        "class_totals": numbers(memory.class_totals),
        "moments": moments and {"weight": float(moments.weight), "columns": numbers(moments[1:])},
        "strength": float(memory.strength),
        "unsummed_rows": None if memory.n_unsummed is None else float(memory.n_unsummed),
        "pooled": bool(memory.is_pooled),
    }


def _has_rare_indicator(hessian: DiagonalHessian, n_rows: int) -> bool:
    squares, sums = hessian.squares.sum(axis=0), hessian.sums.sum(axis=0)
    if not hessian.intercept:  # indicators cannot be told from other columns, nor a row's usual curvature known
        return bool(((squares > 0) & (squares < MIN_ROWS / 4)).any())
    is_indicator = (squares > 0) & np.isclose(squares, np.abs(sums), rtol=1e-4, atol=0.0)
    return bool((is_indicator & (squares < MIN_ROWS * squares[0] / max(n_rows, 1)))[1:].any())


def memory_from(node: Node, family: Family, n_coefficients: float = np.inf) -> Memory:
    intercept, columns = node["intercept"].flag(), node["columns"].counts()
    is_ordered = len(columns) and columns[0] == 0 and (np.diff(columns) > 0).all()
    node["columns"].require(is_ordered and columns[-1] < intercept + n_coefficients, "are not the model's")
    width, size = len(columns), family.n_params(len(columns))

    def finite(name: str, values: Any, least: float = -np.inf) -> Any:
        node[name].require((np.isfinite(values) & (values >= least)).all(), "is out of range")
        return values

    hessian: WholeHessian | DiagonalHessian
    if node["hessian"].value is None:
        n_rows = len(family.symmetric(np.eye(family.n_outputs)))
        halves = (finite("diagonal", half.matrix(n_rows, width)) for half in node["diagonal"].items(2))
        hessian = DiagonalHessian(family, intercept, *halves)
    else:
        node["hessian"].require(size <= MAX_WHOLE_PARAMS, "is too large")
        entries = finite("hessian", node["hessian"].numbers(size * (size + 1) // 2))
        hessian = WholeHessian(family, intercept, entries if entries.ndim == 2 else _mirrored(entries, size))
    moments = None
    if node["moments"].value is not None:
        weight = finite("moments", node["moments"]["weight"].number(), 0)
        moments = ColumnMoments(weight, *finite("moments", node["moments"]["columns"].matrix(3, width)))
    gradient = finite("gradient", node["gradient"].matrix(family.n_outputs, width))
    return Memory(
        columns,
        finite("centre", node["centre"].numbers(width)),
        Quadratic(finite("loss", node["loss"].number()), gradient, hessian),
        finite("class_totals", node["class_totals"].numbers(family.n_classes), 0),
        moments,
        finite("strength", node["strength"].number(), 0),
        node["unsummed_rows"].optional(lambda count: finite("unsummed_rows", count.number(), 0)),
        node["pooled"].flag(),
    )


def _mirrored(triangle: Floats, size: int) -> Floats:
    matrix, (rows, columns) = np.empty((size, size)), np.tril_indices(size)
    matrix[rows, columns] = matrix[columns, rows] = triangle
    return matrix
