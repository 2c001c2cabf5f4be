"""Intervals and tests from a fit's covariance, and the choice between those and the profile likelihood."""

import math
from collections.abc import Mapping
from numbers import Real
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.design.values import suggestion
from logitkit.design.variables import involving
from logitkit.errors import InputError
from logitkit.inference.records import Test, WaldTest

if TYPE_CHECKING:
    from logitkit.result.result import Result

PROFILE_LEVEL = 0.95  # of `Result.profiles`


def lengths(rows: Floats) -> Floats:
    return np.sqrt(np.einsum("...j,...j->...", rows, rows))


def triangle_of(columns: Floats) -> Any:
    """T such that T'T is their Gram matrix, found without squaring the condition number."""
    return np.linalg.qr(columns, mode="r")


def critical_value(level: float, df_resid: int | None = None) -> float:
    """The two-sided quantile of t on a fit's `df_resid`, or of the normal distribution if it has none."""
    if not (isinstance(level, Real) and 0 < level < 1):
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    if df_resid is None:
        return -NormalDist().inv_cdf((1 - level) / 2)
    from scipy.special import stdtrit

    return -float(stdtrit(df_resid, (1 - level) / 2))


def chi_squared(statistic: float, df: int) -> Test:
    from scipy.special import chdtrc

    statistic = max(float(statistic), 0.0)
    return Test(statistic, df, float(chdtrc(df, statistic)) if df else math.nan)


def joint_test(wald: float, df: int, df_resid: int | None) -> Test:
    """Wald's statistic as chi-squared or, with a fit's `df_resid`, divided by `df` as F."""
    if df_resid is None:
        return chi_squared(wald, df)
    from scipy.special import fdtrc

    return Test(float(wald / df), df, float(fdtrc(df, df_resid, wald / df)))


def limits_and_p(estimates: Floats, errors: Floats, level: float, df_resid: int | None = None) -> Floats:
    """Columns of lower limits, upper limits and two-sided p-values, from the distribution of `critical_value`."""
    reach = critical_value(level, df_resid) * errors
    with np.errstate(all="ignore"):
        distances = np.abs(estimates / errors)
    if df_resid is None:  # the usual summary is spared the import of SciPy's special functions
        p: Any = [math.erfc(z) for z in (distances / math.sqrt(2)).tolist()]
    else:
        from scipy.special import stdtr

        p = 2 * stdtr(df_resid, -distances)
    return np.column_stack([estimates - reach, estimates + reach, p])


def inference(
    fit: "Result", level: float, method: str | None = None, contrasts: Floats | None = None, tests: bool = True
) -> Floats:
    """Limits and p-values, as in `limits_and_p`, of the parameters or of `contrasts`. By default, the summary's."""
    if method not in (None, "wald", "profile"):
        hint = " Give a level by name, as in level=0.9." * isinstance(method, Real)
        raise InputError(f'method must be "wald" or "profile", not {method!r}.{hint}')
    if method == "profile":
        fit.require_likelihood("A profile interval", 'method="wald"')
    if contrasts is None:
        table = limits_and_p(fit.params, fit.errors, level, fit.df_resid)
    else:
        errors = lengths(_spreads(contrasts, fit.require_root("An interval")))
        errors[contrasts[:, list(fit.statistics.untestable)].any(axis=1)] = np.nan
        table = limits_and_p(estimates_of(fit, contrasts), errors, level, fit.df_resid)
    if method == "wald" or (method is None and fit.profiles is None):
        return table
    is_usable = ~np.isnan(table[:, 0])
    known = np.full((len(fit.params), 3), np.nan) if fit.profiles is None else fit.profiles
    for row in np.flatnonzero(is_usable).tolist():
        used = np.array([row]) if contrasts is None else np.flatnonzero(contrasts[row])
        multipliers = np.ones(1) if contrasts is None else contrasts[row, used]
        is_known = ~np.isnan(known[used, 2])
        if len(used) == 1 and is_known[0] and level == PROFILE_LEVEL:
            table[row] = [*np.sort(multipliers * known[used[0], :2]), known[used[0], 2]]
        elif len(used) and (method == "profile" or is_known.any()):
            profile = fit.require_training('A profile interval (unlike method="wald")').profile(fit)
            table[row] = profile.of(used, multipliers, level, tests)
    return table


def _spreads(contrasts: Floats, root: Floats) -> Floats:
    """contrasts @ root, from only the parameters in play."""
    used = np.flatnonzero(contrasts.any(axis=0))
    return contrasts[:, used] @ root[used]


def estimates_of(fit: "Result", contrasts: Floats) -> Floats:
    """NaN for a contrast that involves an aliased parameter."""
    is_aliased = np.isnan(fit.params)
    return np.where(contrasts[:, is_aliased].any(axis=1), np.nan, contrasts @ np.where(is_aliased, 0.0, fit.params))


def coefficients(fit: "Result", level: float) -> dict[str, Any]:
    columns: dict[str, Any] = {"term": fit.param_names, "coef": fit.params}
    if fit.model == "multinomial":
        labels = [str(label) for label in (fit.classes or ())[1:] for _ in range(fit.design.n_columns)]
        columns = {"class": labels} | columns | {"term": fit.terms * fit.n_outputs}
    if fit.root is None:
        return columns
    lower, upper, p = inference(fit, level).T
    return columns | {"se": fit.errors, "z": fit.params / fit.errors, "p": p, "lower": lower, "upper": upper}


def test(fit: "Result", hypotheses: Any, value: Any) -> WaldTest:
    root = fit.require_root("wald_test")
    is_one = isinstance(hypotheses, str | Mapping) or not np.iterable(hypotheses)
    is_one = is_one or all(isinstance(item, Real) for item in hypotheses)
    contrasts = np.vstack([_contrasts(fit, hypothesis) for hypothesis in ([hypotheses] if is_one else hypotheses)])
    estimates = estimates_of(fit, contrasts)
    if np.isnan(estimates).any():
        name = fit.param_names[int(np.argmax(contrasts.any(axis=0) & np.isnan(fit.params)))]
        raise InputError(f"{name!r} is aliased, so it has no estimate to test. Leave it out of the hypothesis.")
    value = _numbers(value)
    if value.shape not in ((), estimates.shape) or not np.isfinite(value).all():
        raise InputError(f"value must be one number, or one for each of the {len(estimates)} combinations.")
    if not contrasts.any(axis=1).all():
        raise InputError("A hypothesis has only zeros, so it tests nothing. Give some coefficient a multiplier.")
    for place in fit.statistics.untestable:
        if contrasts[:, place].any():
            raise Untestable(
                f"{fit.param_names[place]!r} has no robust standard error. Leave it out of the hypothesis."
            )
    spread = _spreads(contrasts, root)
    _refuse_contradiction(contrasts * np.nan_to_num(fit.errors), np.broadcast_to(value, estimates.shape))
    rank = int(np.linalg.matrix_rank(contrasts / lengths(contrasts)[:, None]))  # one may follow from the others
    outcome = test_of_spread(estimates - value, spread, rank, fit.df_resid)
    return WaldTest(estimates.tolist(), lengths(spread).tolist(), *outcome)


class Untestable(InputError):
    """The covariance does not reach every direction of a hypothesis."""


def test_of_spread(misses: Floats, spread: Floats, rank: int, df_resid: int | None) -> Test:
    """That `misses`, whose covariance is spread @ spread.T, are all zero. `rank` of them are not redundant."""
    errors = lengths(spread)
    directions, sizes, _ = np.linalg.svd(spread / np.where(errors > 0, errors, 1.0)[:, None], full_matrices=False)
    df = int(np.count_nonzero(sizes > 1e-12 * sizes[0]))
    if df < rank:
        raise Untestable("The covariance has too low a rank for this test, as with few clusters. Test fewer terms.")
    scores = (misses / errors) @ directions[:, :df] / sizes[:df]
    return joint_test(scores @ scores, df, df_resid)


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
    """NaN for anything else."""
    try:
        return np.array(values, np.float64)
    except (TypeError, ValueError):
        return np.array(np.nan)


def places_of(fit: "Result", columns: Any) -> list[int]:
    """The parameters of some design columns, in every row of coefficients."""
    return [k * fit.design.n_columns + j for k in range(fit.n_outputs) for j in columns]


def separated_places(fit: "Result") -> list[int]:
    """The parameters of the separated terms, for a fit that still has its training rows."""
    met = set(fit.separation.met if fit.separation else ())
    places = places_of(fit, [j for j, name in enumerate(fit.terms) if name in met])
    return [place for place in places if not np.isnan(fit.params[place])]


def _contrasts(fit: "Result", hypothesis: Any) -> Floats:
    """A name stands for a parameter, or for all those of a column, of a formula's term, or else of a variable."""
    design, names = fit.design, fit.param_names
    if isinstance(hypothesis, str):
        columns: Any
        if hypothesis in design.term_columns:
            columns = design.term_columns[hypothesis]
        elif hypothesis in design.column_names:
            columns = [design.column_names.index(hypothesis)]
        elif hypothesis in design.variables:
            columns = involving(design, hypothesis)[1].tolist()
        else:
            return _contrasts(fit, {hypothesis: 1.0})
        places = places_of(fit, columns)
        places = [j for j in places if not np.isnan(fit.params[j])] or places
        return 1.0 * (np.array(places)[:, None] == np.arange(len(names)))
    if isinstance(hypothesis, Mapping):
        for name in hypothesis.keys() - set(names):
            raise InputError(f"There is no coefficient {name!r}. {suggestion(str(name), names, 'coefficients')}")
        hypothesis = [hypothesis.get(name, 0.0) for name in names]
    row = _numbers(hypothesis)
    if row.shape != fit.params.shape or not np.isfinite(row).all():
        raise InputError(f"A row of multipliers needs a finite number for each of the {len(names)} `param_names`.")
    return row[None]
