"""Coefficients and cross-validated scores against alpha."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.plots.axes import MAX_LINES, axis, legend


def plot_path(alphas: Floats, coefs: Floats, terms: Sequence[str], classes: Any, label: str, ax: Any = None) -> Any:
    """One line for each coefficient that ever leaves zero. The largest are coloured and named."""
    ax, order = _alpha_axis(ax), np.argsort(alphas)
    lines = coefs.reshape(len(alphas), -1)[order]
    sizes = np.abs(lines).max(axis=0)
    ranked = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    if len(others := ranked[MAX_LINES:]):
        # One line, broken by NaN, draws far faster than thousands.
        broken = np.pad(lines[:, others].T, ((0, 0), (0, 1)), constant_values=np.nan).ravel()
        ax.plot(np.tile(np.append(alphas[order], np.nan), len(others)), broken, color="0.75", linewidth=0.6)
    if len(named := ranked[:MAX_LINES]):
        names = [terms[k] if coefs.ndim == 2 else f"{classes[k // len(terms)]}: {terms[k % len(terms)]}" for k in named]
        legend(ax, ax.plot(alphas[order], lines[:, named]), names)
    ax.set_ylabel(label)
    return ax


def plot_scores(
    alphas: Floats, mean: Floats, errors: Floats, l1_ratios: Sequence[float], chosen: float, label: str, ax: Any = None
) -> Any:
    """A curve with a band of one standard error for each l1_ratio, which is a row of the arrays."""
    ax, handles = _alpha_axis(ax), []
    for curve in np.stack([alphas, mean, errors], axis=1):
        x, y, error = curve[:, np.argsort(curve[0])]
        handles += ax.plot(x, y, marker=".")
        ax.fill_between(x, y - error, y + error, color=handles[-1].get_color(), alpha=0.2, linewidth=0)
    handles.append(ax.axvline(chosen, color="0.3", linestyle="--"))
    legend(ax, handles, [*(f"l1_ratio = {ratio:g}" for ratio in l1_ratios), f"chosen alpha = {chosen:.3g}"])
    ax.set_ylabel(f"cross-validated {label}", parse_math=False)
    return ax


def _alpha_axis(ax: Any) -> Any:
    ax = axis(ax)
    ax.set(xscale="log", xlabel="alpha")
    return ax
