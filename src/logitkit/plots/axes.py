"""Axes, and labels in which a user's text stays text."""

import math
from collections.abc import Iterable, Sequence
from functools import cache
from typing import Any

import numpy as np
from rich.cells import cell_len, set_cell_size

from logitkit.arrays import Floats
from logitkit.errors import InputError
from logitkit.inference.estimates import Estimates
from logitkit.render import printable

GUIDE = {"color": "0.6", "linewidth": 0.8, "linestyle": "--", "zorder": 1}
MAX_LINES = 10  # as many as Matplotlib has default colours
MAX_RATIO = 1e6  # an interval that goes further runs off the plot
TICK_STEPS = (1.01, 1.02, 1.05, 1.1, 1.2, 1.5, 2, 10**0.5, 10, 100, 1000)  # each tick is this times the last, rounded
CJK_FONTS = (
    "Noto Sans CJK JP", "Noto Sans CJK SC", "Source Han Sans", "Hiragino Sans", "PingFang SC", "Microsoft YaHei",
    "Yu Gothic", "WenQuanYi Zen Hei", "Arial Unicode MS",
)  # fmt: skip


def estimates_of(fit: Any, plot: str) -> Estimates:
    """Users pass a result, which holds them, and the report passes them as they are."""
    estimates = getattr(fit, "estimates", fit)
    if not isinstance(estimates, Estimates):
        raise InputError(
            f"{plot} draws a result, not a {type(fit).__name__}. Pass a formula's fit, or a classifier's infer(X, y)."
        )
    return estimates


def axis(ax: Any, size: tuple[float, float] | None = None) -> Any:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(figsize=size, layout="constrained")[1]
    return ax


def shortened(text: Any, width: int = 48) -> str:
    """The middle goes, since names tend to differ at their ends."""
    text, half = printable(str(text)), width // 2
    if cell_len(text) <= width:
        return text
    return f"{set_cell_size(text, half).rstrip()}…{set_cell_size(text[::-1], half - 1).rstrip()[::-1]}"


def literal() -> dict[str, Any]:
    """Properties for text that is never mathematics, with installed fonts for Chinese and Japanese."""
    from matplotlib import rcParams

    return {"parse_math": False, "usetex": False, "fontfamily": [*rcParams["font.family"], *_installed_cjk_fonts()]}


@cache
def _installed_cjk_fonts() -> list[str]:
    from matplotlib.font_manager import get_font_names

    return sorted(set(CJK_FONTS).intersection(get_font_names()), key=CJK_FONTS.index)


def label(ax: Any, x: str = "", y: str = "") -> None:
    ax.set_xlabel(shortened(x), **literal())
    ax.set_ylabel(shortened(y, 40), **literal())


def legend(ax: Any, handles: Sequence[Any], names: Iterable[str], **options: Any) -> None:
    """The names are set afterwards, since a legend would skip one that starts with an underscore."""
    texts = ax.legend(handles, [" "] * len(handles), fontsize="small", **options).get_texts()
    for text, name in zip(texts, names, strict=True):
        text.set(text=shortened(name, 40), **literal())


def ratio_scale(ax: Any, which: str, values: Floats) -> None:
    """Make the axis "x" or "y" logarithmic, with room for 1 and the values, and with ticks at round ratios.

    Call it before drawing, since Matplotlib would overflow in fitting the axis to a huge ratio.
    """
    values = np.append(values, 1.0)
    low, high = np.clip([np.nanmin(values), np.nanmax(values)], 1 / MAX_RATIO, MAX_RATIO)
    margin = max((high / low) ** 0.06, 1.01)
    low, high = low / margin, high * margin
    step = next(step for step in TICK_STEPS if step**4.5 > high / low or step == TICK_STEPS[-1])
    powers = step ** np.arange(math.ceil(math.log(low, step)), math.floor(math.log(high, step)) + 1.0)
    digits = 3 if step < 1.1 else 2 if step < 3 else 1
    ticks = [float(f"{tick:.{digits}g}") for tick in powers]
    ax.set(**{f"{which}scale": "log", f"{which}lim": (low, high)})
    getattr(ax, f"{which}axis").set_ticks(ticks, [f"{tick:g}" for tick in ticks])
    ax.minorticks_off()
