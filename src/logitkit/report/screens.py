"""Many fits in brief: their strongest results as a table, and as a page."""

from typing import Any

import numpy as np

from logitkit.design.design import INTERCEPT
from logitkit.render import Grid, format_number, grid_of

MAX_TERMS_DRAWN = 12
N_STRONGEST = 100


def strongest(table: Any, n_rows: int) -> Grid:
    """The rows of `ManyFits.coefficients` with the smallest p-values, which keep their digits. Intercepts come last."""
    import narwhals as nw

    frame = nw.from_native(table, eager_only=True)
    is_intercept = np.array([term == INTERCEPT for term in frame["term"].to_list()])
    columns = frame[np.lexsort([frame["p"].to_numpy(), is_intercept])[:n_rows].tolist()].to_dict(as_series=False)
    columns["fit"] = list(map(str, columns["fit"]))
    if columns["fit"] == columns["term"]:
        del columns["term"]
    if not any(isinstance(note, str) for note in columns["note"]):
        del columns["note"]
    grid = grid_of(columns, 3)
    for name in ("p", "q"):
        grid.columns[grid.header.index(name)] = [format_number(value, 2) for value in columns[name]]
    return grid


def render(fits: Any, terms: list[str | None], level: float) -> str:
    """`fits` must hold only what a file may, with limits at `level`. A term of None draws the predictors."""
    from logitkit import plots
    from logitkit.report.page import inline_svg, template

    drawn = plots.plot_volcano, plots.plot_qq
    figures = {term or "": [inline_svg(plot, fits, term) for plot in drawn] for term in terms[:MAX_TERMS_DRAWN]}
    grid = strongest(fits.coefficients(), N_STRONGEST)
    return template("screens.html").render(fits=fits, grid=grid, figures=figures, level=f"{100 * level:g}%")
