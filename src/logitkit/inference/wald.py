"""Wald's tests, which need only the estimates and their covariance."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.design.values import suggestion
from logitkit.design.variables import involving
from logitkit.errors import InputError
from logitkit.inference.aliasing import estimated_places, places_of
from logitkit.inference.estimates import Estimates
from logitkit.inference.roots import lengths, loadings_of
from logitkit.inference.significance import Test, Untestable, all_zero, chi_squared, joint_df, joint_test, whitening
from logitkit.model.model import Model


class WaldTest(NamedTuple):
    """Each linear combination's estimate and standard error, and the joint test of them all."""

    estimate: list[float]
    se: list[float]
    statistic: float
    df: int
    p: float


def wald_test(estimates: Estimates, hypotheses: Any, value: Any = 0.0) -> WaldTest:
    model = estimates.model
    estimates.require_root("wald_test")
    is_one = isinstance(hypotheses, str | Mapping) or not np.iterable(hypotheses)
    is_one = is_one or all(isinstance(item, Real) for item in hypotheses)
    contrasts = np.vstack([_contrasts(model, hypothesis) for hypothesis in ([hypotheses] if is_one else hypotheses)])
    found, wanted = estimates.values_of(contrasts), _numbers(value)
    if np.isnan(found).any():
        name = model.param_names[int(np.argmax(contrasts.any(axis=0) & np.isnan(model.params)))]
        raise InputError(f"{name!r} is aliased, so it has no estimate to test. Leave it out of the hypothesis.")
    if wanted.shape not in ((), found.shape) or not np.isfinite(wanted).all():
        raise InputError(f"value must be one number, or one for each of the {len(found)} combinations.")
    if not contrasts.any(axis=1).all():
        raise InputError("A hypothesis has only zeros, so it tests nothing. Give some coefficient a multiplier.")
    _refuse_contradiction(contrasts * np.nan_to_num(estimates.errors), np.broadcast_to(wanted, found.shape))
    test = contrasts_test(estimates, contrasts, wanted)
    return WaldTest(found.tolist(), estimates.errors_of(contrasts).tolist(), *test)


def contrasts_test(estimates: Estimates, contrasts: Floats, wanted: Any = 0.0) -> Test:
    _refuse_untestable(estimates, np.flatnonzero(contrasts.any(axis=0)).tolist())
    loadings = loadings_of(contrasts, estimates.require_root("Wald's test"))
    rank = int(np.linalg.matrix_rank(contrasts / lengths(contrasts)[:, None]))  # one may follow from the others
    return _all_zero(estimates, estimates.values_of(contrasts) - wanted, loadings, rank)


def _all_zero(estimates: Estimates, values: Floats, loadings: Floats, rank: int) -> Test:
    """`all_zero`, by the fit's own distribution. Of pooled estimates, it is the D1 test.

    Few imputations cannot estimate a whole covariance, so it takes the added one as a multiple of the rest.
    """
    if (m := estimates.n_imputations) is None:
        return all_zero(values, loadings, rank, estimates.df_resid)
    whiten = whitening(loadings[:, :-m], rank)
    increase = float(np.square(whiten @ loadings[:, -m:]).sum()) / rank
    wald = float(np.square(whiten @ values).sum()) / (1 + increase)
    return joint_test(wald, rank, joint_df(increase, rank, m, estimates.df_resid))


def places_test(estimates: Estimates, places: list[int]) -> Test:
    """That some estimated parameters are all zero."""
    _refuse_untestable(estimates, places)
    root = estimates.require_root("Wald's test")
    return _all_zero(estimates, estimates.model.params[places], root[places], len(places))


def term_test(estimates: Estimates, places: list[int]) -> Test:
    """`places_test`, or NaN if the covariance cannot test them."""
    try:
        return places_test(estimates, places) if places else chi_squared(0, 0)
    except Untestable:
        return Test(np.nan, len(places), np.nan)


def _refuse_untestable(estimates: Estimates, places: list[int]) -> None:
    if untestable := set(places).intersection(estimates.statistics.untestable):
        name = estimates.model.param_names[min(untestable)]
        raise Untestable(f"{name!r} has no robust standard error. Leave it out of the hypothesis.")


def _contrasts(model: Model, hypothesis: Any) -> Floats:
    """A name stands for a parameter, or for all those of a column, of a formula's term, or else of a variable."""
    design, names = model.design, model.param_names
    if isinstance(hypothesis, str):
        columns: Any
        if hypothesis in design.term_columns:
            columns = design.term_columns[hypothesis]
        elif hypothesis in design.column_names:
            columns = [design.column_names.index(hypothesis)]
        elif hypothesis in design.variables:
            columns = involving(design, hypothesis)[1].tolist()
        else:
            return _contrasts(model, {hypothesis: 1.0})
        places = estimated_places(model, columns) or places_of(model, columns)
        return (np.array(places)[:, None] == np.arange(len(names))).astype(np.float64)
    if isinstance(hypothesis, Mapping):
        if unknown := hypothesis.keys() - set(names):
            name = unknown.pop()
            raise InputError(f"There is no coefficient {name!r}. {suggestion(str(name), names, 'coefficients')}")
        hypothesis = [hypothesis.get(name, 0.0) for name in names]
    row = _numbers(hypothesis)
    if row.shape != model.params.shape or not np.isfinite(row).all():
        raise InputError(f"A row of multipliers needs a finite number for each of the {len(names)} `param_names`.")
    return row[None]


def _refuse_contradiction(contrasts: Floats, values: Floats) -> None:
    """Some parameters must be able to meet all the hypotheses at once. `contrasts` are per standard error."""
    sizes = np.maximum(lengths(contrasts), np.finfo(float).tiny)
    rows, wanted = contrasts / sizes[:, None], values / sizes
    if wanted.any() and np.linalg.matrix_rank(rows) < len(rows):
        reached = rows @ np.linalg.lstsq(rows, wanted, rcond=None)[0]
        if np.abs(reached - wanted).max() > 1e-8 * np.abs(wanted).max():
            raise InputError(
                "The hypotheses contradict each other: no coefficients could meet them all. One combination follows "
                "from the others, but its value does not. Leave it out, or correct value=."
            )


def _numbers(values: Any) -> Floats:
    """As an array, or NaN if they are not numbers."""
    try:
        return np.array(values, np.float64)
    except (TypeError, ValueError):
        return np.array(np.nan)
