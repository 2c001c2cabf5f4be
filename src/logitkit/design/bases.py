"""Polynomial and spline bases, learnt from a distribution and written out as polynomial pieces."""

import math
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.design.calls import Spec
from logitkit.design.distributions import Distribution
from logitkit.design.factors import Basis
from logitkit.errors import InputError

MAX_DEGREE = 12  # powers of x - mean lose about a digit for every three degrees
MAX_DF = 100


def polynomial_degree(spec: Spec) -> int:
    return _whole(spec, "degree", 1, 1, MAX_DEGREE)


def polynomial_basis(spec: Spec, distribution: Distribution, unit: float) -> Basis:
    """R's `poly`: each column has a weighted sum of squares of 1 and is orthogonal to those of lower degree."""
    degree = polynomial_degree(spec)
    if dict(spec.options).get("raw"):
        return _basis(spec, [], [0.0], np.eye(degree + 1)[1:, None, :], first_label=0)
    mean, centres, spreads = distribution.recurrence()
    if len(spreads) < degree:
        raise InputError(f"{spec.name} needs more than {degree} distinct values. Lower the degree.")
    coefs = np.zeros((degree + 1, degree + 1))
    coefs[0, 0] = 1 / math.sqrt(distribution.weights.sum() / unit)
    for k in range(degree):
        earlier = spreads[k - 1] * coefs[k - 1] if k else 0.0
        coefs[k + 1] = (np.roll(coefs[k], 1) - centres[k] * coefs[k] - earlier) / spreads[k]
    return _basis(spec, [], [mean], coefs[1:, None, :])


def spline_basis(spec: Spec, distribution: Distribution, unit: float) -> Basis:
    """R's `bs` and `ns`, and formulaic's `cr`. Past the boundary, `bs` extends its end pieces; the rest are linear."""
    from scipy.interpolate import BSpline, CubicSpline

    degree = _whole(spec, "degree", 3, 1, 5)
    constraints = dict(spec.options).get("constraints")
    if constraints not in (None, "center"):
        raise InputError(f"In {spec.name}, constraints can only be 'center'.")
    free = {"bs": degree, "ns": 1, "cr": 1 if constraints else 2}[str(spec.function)]
    knots = _knots(spec, distribution, unit, free)
    breaks = np.unique(knots)
    if spec.function == "cr":
        spline = CubicSpline(breaks, np.eye(len(breaks)), bc_type="natural")
    else:
        spline = BSpline(np.pad(knots, degree, mode="edge"), np.eye(len(knots) + degree - 1)[:, 1:], degree)
    origins = np.append(breaks[0], breaks)
    coefs = np.array([spline(origins, nu=power) / math.factorial(power) for power in range(degree + 1)]).T
    if spec.function == "ns":
        coefs = _constrained(coefs, spline(breaks[[0, -1]], nu=2))
    if spec.function != "bs":
        coefs[:, [0, -1], 2:] = 0.0
    if constraints:
        columns = _basis(spec, breaks, origins, coefs).columns(distribution.values)
        coefs = _constrained(coefs, (np.array(columns) @ distribution.weights)[None, :])
    return _basis(spec, breaks, origins, coefs)


def _constrained(coefs: Floats, constraints: Floats) -> Floats:
    """The combinations of the columns on which the constraints vanish."""
    rotation = np.linalg.qr(constraints.T + 0.0, mode="complete")[0]  # adding 0 clears a -0, which would flip signs
    return np.tensordot(rotation[:, len(constraints) :].T, coefs, axes=1)


def _knots(spec: Spec, distribution: Distribution, unit: float, free: int) -> Floats:
    """The boundary knots, with the inner ones between them. A basis with no inner knot has `free` columns."""
    options = {name: value for name, value in spec.options if value is not None}
    values = distribution.values
    bounds = [options.get("lower_bound", values.min()), options.get("upper_bound", values.max())]
    given = options.get("knots", ())
    given = given if isinstance(given, tuple) else (given,)
    if not all(isinstance(x, int | float | np.floating) for x in (*bounds, *given)) or len(given) > MAX_DF:
        raise InputError(f"In {spec.name}, the bounds and up to {MAX_DF} knots must be numbers.")
    if "df" in options and "knots" in options:
        raise InputError(f"Give {spec.name} either df or knots, not both.")
    low, high = map(float, bounds)
    inside = (values >= low) & (values <= high)
    if not (low < high and inside.any()):
        raise InputError(f"{spec.name} needs values that vary between its bounds, which are {low:g} and {high:g}.")
    inner = np.sort(np.array(given, dtype=float))
    if "df" in options:
        shares = np.linspace(0, 1, _whole(spec, "df", free, free, MAX_DF) - free + 2)[1:-1]
        if spec.function == "cr":
            inner = np.quantile(np.unique(values[inside]), shares)
        else:
            inner = distribution.quantiles_within(low, high, shares, unit)
        clear = inner[(inner > low) & (inner < high)]
        if len(clear):  # as R does, move knots that ties have put on a boundary an eighth of the way to the next
            inner = np.clip(inner, low + (clear[0] - low) / 8, high - (high - clear[-1]) / 8)
    if not ((inner > low) & (inner < high)).all():
        raise InputError(
            f"The knots of {spec.name} must lie strictly between {low:g} and {high:g}, but are "
            f"{', '.join(f'{knot:g}' for knot in inner)}. Lower df, or choose other knots."
        )
    return np.concatenate([[low], inner, [high]])


def _whole(spec: Spec, option: str, default: int, low: int, high: int) -> int:
    value = dict(spec.options).get(option, default)
    if type(value) is not int or not low <= value <= high:
        raise InputError(f"In {spec.name}, {option} must be a whole number from {low} to {high}.")
    return value


def _basis(spec: Spec, breaks: Any, origins: Any, coefs: Floats, first_label: int = 1) -> Basis:
    if not np.isfinite(coefs).all():
        raise InputError(f"The values in {spec.name} are too large or too close together. Rescale them.")
    nested = tuple(tuple(map(tuple, pieces)) for pieces in coefs.tolist())
    return Basis(tuple(map(float, breaks)), tuple(map(float, origins)), nested, first_label)
