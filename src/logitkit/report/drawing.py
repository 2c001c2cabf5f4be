"""Plots as inline SVG. Their labels stay text, so the browser's fonts show any script."""

import io
import re
import warnings
from collections.abc import Callable
from typing import Any

import matplotlib.style
from markupsafe import Markup
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

WIDTH = 4.2  # inches: legible both on a phone and two abreast
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "logitkit",  # the same fit gives the same page
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "0.55",
    "axes.formatter.use_mathtext": False,
    "legend.edgecolor": "none",
    "xtick.color": "0.3",
    "ytick.color": "0.3",
}


def draw(plot: Callable[..., Any], *arguments: Any, size: tuple[float, float] = (WIDTH, 3.0), **options: Any) -> Markup:
    with matplotlib.style.context(["default", STYLE]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure, svg = Figure(size, dpi=72), io.StringIO()
        plot(*arguments, ax=figure.add_subplot(), **options)
        canvas = FigureCanvasSVG(figure)
        ConstrainedLayoutEngine().execute(figure)  # savefig would draw everything once more to do this
        canvas.print_svg(svg, metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    # Matplotlib escapes all text, so these match only its own tags. Its groups' ids would repeat from plot to plot.
    opened = re.sub(r'\A.*?<svg [^>]*(viewBox="[^"]*")[^>]*>', r'<svg role="img" \1>', svg.getvalue(), flags=re.DOTALL)
    return Markup(re.sub(r'<g id="[^"]*"', "<g", opened))
