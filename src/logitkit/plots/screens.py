"""Many fits at a glance."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.errors import InputError
from logitkit.inference.significance import critical_value
from logitkit.plots.axes import GUIDE, axis, label, legend, literal, shortened

N_LABELLED = 5
MAX_VECTOR_POINTS = 5_000  # more are drawn as an image, which keeps a PDF or an SVG small
MAX_BAND_POINTS = 200


def plot_volcano(fits: Any, term: str | None = None, ax: Any = None, fdr: float = 0.05) -> Any:
    """Each fit's coefficient against -log10 p. Those with a q of `fdr` or less are coloured, and the first few named.

    With outcomes or segments, `term` says which coefficient to draw. It may be left out if there is one slope.
    """
    if not 0 < fdr < 1:
        raise InputError(f"fdr must lie between 0 and 1, such as 0.05, not {fdr!r}.")
    names, coef, p, q = _tests(fits, term, "plot_volcano")
    ax, heights, has_coef = axis(ax), _minus_log10(p), ~np.isnan(coef)
    is_found, style = (q <= fdr) & has_coef, {"s": 10, "linewidths": 0, "rasterized": len(p) > MAX_VECTOR_POINTS}
    ax.axvline(0, **GUIDE)
    ax.scatter(coef[has_coef & ~is_found], heights[has_coef & ~is_found], color="0.6", **style)
    found = ax.scatter(coef[is_found], heights[is_found], color="C3", **style)
    for row in np.flatnonzero(is_found)[np.argsort(p[is_found], kind="stable")[:N_LABELLED]]:
        place = {"xy": (coef[row], heights[row]), "xytext": (3, 2), "textcoords": "offset points"}
        ax.annotate(shortened(names[row], 24), fontsize="small", **place, **literal())
    legend(ax, [found], [f"q ≤ {fdr:g} ({is_found.sum():,} of {has_coef.sum():,})"], loc="best")
    label(ax, f"coefficient of {term}" if term else "coefficient", "-log10 p")
    return ax


def plot_qq(fits: Any, term: str | None = None, ax: Any = None, level: float = 0.95) -> Any:
    """The p-values against those expected if nothing had an effect, with a pointwise band. `term` is as for a volcano.

    The legend gives the inflation factor: the median chi-squared statistic over its expected value.
    """
    from scipy.special import betaincinv, chdtri

    critical_value(level)
    p = np.sort(_tests(fits, term, "plot_qq")[2])
    ax, n = axis(ax), len(p)
    expected, ranks = (
        _minus_log10(np.arange(1, n + 1) / (n + 1)),
        np.unique(np.geomspace(1, n, MAX_BAND_POINTS).round()),
    )
    # The k-th smallest of n uniform numbers has a beta distribution.
    band = (_minus_log10(betaincinv(ranks, n + 1 - ranks, (1 + sign * level) / 2)) for sign in (-1, 1))
    ax.fill_between(_minus_log10(ranks / (n + 1)), *band, color="0.9", linewidth=0)
    ax.plot([0, expected[0]], [0, expected[0]], **GUIDE)
    points = ax.scatter(expected, _minus_log10(p), s=10, linewidths=0, rasterized=n > MAX_VECTOR_POINTS)
    inflation = chdtri(1, np.median(p)) / chdtri(1, 0.5)
    legend(ax, [points], [f"{n:,} tests, λ = {inflation:.3f}"], loc="upper left")
    label(ax, "expected -log10 p", "observed -log10 p")
    return ax


def _minus_log10(p: Floats) -> Floats:
    """A p-value that has underflowed to 0 is drawn at the least that a double holds."""
    return -np.log10(np.maximum(p, np.finfo(float).smallest_subnormal))


def _tests(fits: Any, term: str | None, plot: str) -> tuple[Any, Floats, Floats, Floats]:
    """The names, coefficients, p-values and q-values of one family of tests."""
    if not hasattr(fits, "tests"):
        raise InputError(f"{plot} draws what logit_many returns, not a {type(fits).__name__}.")
    columns = fits.tests(term)
    return np.asarray(columns["fit"]), *(np.asarray(columns[name]) for name in ("coef", "p", "q"))  # type: ignore[return-value]
