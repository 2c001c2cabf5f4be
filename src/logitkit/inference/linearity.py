"""Wald's test that a curve, such as a spline, is a straight line on the scale of the linear predictor."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.design import Design
from logitkit.design.variables import by_variable, involving, is_linear, levels_of, require_variables
from logitkit.errors import InputError
from logitkit.inference.estimates import Estimates
from logitkit.inference.significance import Test
from logitkit.inference.wald import contrasts_test

PROBES_PER_COLUMN = 30  # enough that every piece of a spline is met at every level that it is crossed with
ROUNDING = 1e-11  # of a column's size: the most that the second differences of a straight line come to


def nonlinearity(estimates: Estimates, variable: str) -> Test:
    """A line is what has no second differences. Put that way, the hypothesis suits any basis and any interaction."""
    model, design = estimates.model, by_variable(estimates.model.design)
    estimates.require_root("test_nonlinearity")
    require_variables(design, "test_nonlinearity", [variable])
    part, columns = involving(design, variable)
    if undescribed := part.variables.keys() - estimates.descriptions.keys():
        raise InputError(f"This result holds no range of {undescribed.pop()!r}, so its curve cannot be tested.")
    if estimates.descriptions[variable].quartiles is None or is_linear(part, variable):
        raise InputError(f"{variable!r} does not enter the model as a curve. Fit one, such as ns({variable}, 3).")

    is_estimated = ~np.isnan(model.params[columns])
    first, middle, last = _probes(estimates, part, variable)[..., is_estimated]
    sizes = np.maximum(np.abs(first).max(axis=0), np.finfo(float).tiny)
    steps, bends = _row_space((last - first) / sizes), _row_space((first - 2 * middle + last) / sizes)
    if len(bends) in (0, len(steps)):
        raise InputError(
            f"A straight line in {variable!r} is not a smaller case of this model's curve, so there is no test. Add "
            f"{variable} to the formula, or use ns({variable}, 3)."
        )
    contrasts = np.zeros((len(bends), design.n_columns))
    contrasts[:, columns[is_estimated]] = bends * sizes
    every_output = np.kron(np.eye(model.n_outputs), contrasts)
    return contrasts_test(estimates, np.pad(every_output, [(0, 0), (0, len(model.params) - model.n_coefs)]))


def _probes(estimates: Estimates, part: Design, variable: str) -> Floats:
    """The columns of `part` at three equally spaced values of the variable, many times over: [value, probe, column].

    The probes are drawn at random. The test depends only on the space that their differences span, and so not on them.
    """
    rng, n_probes = np.random.default_rng(0), PROBES_PER_COLUMN * part.n_columns

    def drawn(name: str) -> Any:
        if quartiles := estimates.descriptions[name].quartiles:
            return np.interp(rng.random(n_probes), np.linspace(0, 1, len(quartiles)), quartiles)
        levels = levels_of(part, name)
        return [levels[code] for code in rng.integers(len(levels), size=n_probes)]

    rows, ends = {name: drawn(name) for name in part.variables}, drawn(variable)
    values = rows[variable], (rows[variable] + ends) / 2, ends
    return np.array([part.encode(rows | {variable: x}, "all").dense() for x in values])


def _row_space(rows: Floats) -> Floats:
    _, sizes, directions = np.linalg.svd(rows, full_matrices=False)
    return directions[sizes > ROUNDING * np.sqrt(len(rows))]
