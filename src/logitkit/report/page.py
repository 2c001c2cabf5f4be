"""One HTML page about a fit, which needs no other file, no script and no network."""

import io
import re
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import matplotlib.style
import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from logitkit import plots
from logitkit.design.variables import by_variable
from logitkit.errors import InputError
from logitkit.evaluation import Evaluation, Scorecard, Validation, evaluate, scorecard, stability
from logitkit.inference.diagnostics import vif
from logitkit.inference.estimates import Estimates
from logitkit.inference.linearity import nonlinearity
from logitkit.inference.margins import margins
from logitkit.inference.nested import drop1, proportional_odds
from logitkit.inference.population import has_bins
from logitkit.inference.ratios import RATIOS, readable_ratios
from logitkit.inference.variances import variance_components
from logitkit.plots.effects import is_relative
from logitkit.plots.forest import forest_height
from logitkit.plots.subgroups import subgroups_height
from logitkit.privacy import MIN_ROWS, for_files
from logitkit.progress import progress
from logitkit.render import Grid, Relabelling, grid_of, printable
from logitkit.report.sentences import sentences
from logitkit.report.summary import summarise
from logitkit.report.tables import table
from logitkit.version import __version__

MAX_EFFECTS = 24
MAX_TABLE_ROWS = 500
MAX_REFIT_WORK = 5e7  # rows times parameters times terms; past it, terms get Wald's tests, which need no refit
WIDTH = 4.2  # inches: legible both on a phone and two abreast
FOREST_WIDTH = 4.9  # with its column of figures
SUBGROUPS_WIDTH = 8.5  # with its counts and tests too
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


def render(
    estimates: Estimates,
    test: Any,
    validation: Validation | None,
    level: float,
    card: Scorecard | None = None,
    shifts: Any = None,
    risks: Any = None,
    subgroups: Any = None,
) -> str:
    """A part that is undefined for the model, or needs rows that are no longer at hand, is left out."""
    model, summary = estimates.model, summarise(estimates, level)
    ratio = RATIOS.get(model.family.link.name, "")
    if test is not None:
        evaluation = test if isinstance(test, Evaluation) else evaluate(estimates, test, level=level)
    else:
        evaluation = _if_defined(evaluate, estimates, level=level)
    effects = _if_defined(readable_ratios, estimates, level) if ratio else _if_defined(margins, estimates, None, level)
    effects = effects if effects and len(effects["variable"]) else None
    variables = list(by_variable(model.design).variables)
    figures = _figures(estimates, variables[:MAX_EFFECTS], effects if ratio else None, evaluation, level)

    is_cheap = estimates.nobs * len(model.params) * len(model.design.terms) <= MAX_REFIT_WORK
    refits = is_cheap and estimates.dataset is not None and not estimates.is_robust
    tests = _if_defined(drop1, estimates, "lr" if refits else "wald")
    odds_tests = _if_defined(proportional_odds, estimates, "lr" if refits else "score")
    if subgroups is not None:
        size = (SUBGROUPS_WIDTH, subgroups_height(subgroups))
        figures["subgroups"] = _if_defined(inline_svg, plots.plot_subgroups, subgroups, level=level, size=size)
    frames = {"Standardised risks": risks, "Subgroups": subgroups}
    treatment = [table(frame, level=level, title=title) for title, frame in frames.items() if frame is not None]
    inflation = _if_defined(vif, estimates, "terms")
    if shifts is None and test is not None and not isinstance(test, Evaluation):
        shifts = _if_defined(stability, estimates, test)
    if card is None and has_bins(model.design):
        card = _if_defined(scorecard, estimates)
    return template("page.html").render(
        fit=estimates,
        outcome=model.outcome,
        has_edge=model.family.needs_negative_eta,
        summary=summary,
        notes=[*for_files(estimates.notes), *summary.notes[len(estimates.notes) :]],
        performance_notes=for_files(note for part in (evaluation, validation) if part for note in part.notes),
        level=f"{100 * level:g}%",
        ratio=ratio.replace("_", " "),
        sentences=sentences(model, effects, level) if effects else {},
        effects=effects and _effects_grid(estimates, effects),
        effect_notes=list(dict.fromkeys(filter(None, (effects or {}).get("note", ())))),
        is_relative=is_relative(model),
        figures=figures,
        effect_figures=[svg for name, svg in figures.items() if name.startswith("effect ") and svg],
        spline_figures=[svg for name, svg in figures.items() if name.startswith("spline ") and svg],
        components=_components(estimates, level),
        group_figures=[svg for name, svg in figures.items() if name.startswith("groups ") and svg],
        n_variables=len(variables),
        evaluation=evaluation,
        validation=validation,
        scorecard=card and card.shareable(estimates.nobs),
        stability=None if shifts is None else grid_of(shifts, 3),
        tests=grid_of(tests) if tests and tests["term"] else None,
        odds_tests=odds_tests and grid_of(odds_tests),
        treatment=[Markup(each.to_html()) for each in treatment],
        inflation=grid_of(inflation, 3) if inflation and len(model.design.terms) > 1 else None,
    )


def _effects_grid(estimates: Estimates, effects: dict[str, Any]) -> Grid:
    """Without the counts of rare levels, nor those that would give them by subtraction."""
    columns = {name: values for name, values in effects.items() if name != "note"}
    if "n" in columns:
        sizes, variables = np.nan_to_num(columns["n"] * 1.0), np.array(columns["variable"])
        total = sum(estimates.statistics.reported_counts)
        is_hidden = (sizes > 0) & (sizes < MIN_ROWS * total / estimates.nobs * (1 - 1e-9))
        for name in set(variables[is_hidden]):
            others = sizes[(variables == name) & ~is_hidden & (sizes > 0)]
            # In an interaction, several totals are known.
            is_hidden |= (variables == name) & ("at" in columns or sizes <= others.min(initial=np.inf))
        columns |= {key: np.where(is_hidden, np.nan, columns[key]) for key in columns.keys() & {"n", "events"}}
    columns["variable"] = list(map(Relabelling(None, [estimates.model.design]).name, columns["variable"]))
    return grid_of(columns, 3)


def _components(estimates: Estimates, level: float) -> Any:
    """A mixed fit's variance components, without the columns that do not apply to it."""
    if (variances := estimates.variances) is None:
        return None
    table = variance_components(estimates.model, variances, level, variances.unasked_method(estimates.nobs, level))
    return grid_of({name: cells for name, cells in table.items() if any(cell == cell for cell in cells)}, 3)


def _figures(
    estimates: Estimates, variables: list[str], ratios: Any, evaluation: Evaluation | None, level: float
) -> dict[str, Markup | None]:
    """Each plot by the name that the template uses, or None if it is undefined."""
    effect = partial(inline_svg, plots.plot_effect, estimates, level=level, size=(3.3, 2.9))
    drawings = {f"effect {name}": partial(effect, name) for name in variables}
    if ratios:
        for name in variables:
            if _if_defined(nonlinearity, estimates, name):
                drawings[f"spline {name}"] = partial(inline_svg, plots.plot_spline, estimates, name, level=level)
        size = (FOREST_WIDTH, forest_height(ratios))
        drawings["forest"] = partial(inline_svg, plots.plot_forest, estimates, level=level, ratios=ratios, size=size)
    if evaluation:
        drawings["roc"] = partial(inline_svg, plots.plot_roc, evaluation, size=(WIDTH, 3.7))
        drawings["calibration"] = partial(inline_svg, plots.plot_calibration, evaluation, size=(WIDTH, 3.7))
        drawings["decision"] = partial(inline_svg, plots.plot_decision_curve, evaluation, size=(WIDTH, 3.2))
    caterpillar = partial(inline_svg, plots.plot_random_effects, estimates, level=level, names=False, size=(3.3, 2.9))
    for term in (group.term for group in estimates.model.groups if estimates.model.has_random_effects):
        for name in term.design.column_names[:MAX_EFFECTS]:
            drawings[f"groups {term.name} {name}"] = partial(caterpillar, term.grouping.name, name)
    drawings["influence"] = partial(inline_svg, plots.plot_influence, estimates)
    drawings["convergence"] = partial(inline_svg, plots.plot_convergence, estimates)
    figures = {}
    with progress("Drawing the report", total=len(drawings)) as advance:
        for name, drawing in drawings.items():
            figures[name] = _if_defined(drawing)
            advance()
    return figures


def inline_svg(
    plot: Callable[..., Any], *arguments: Any, size: tuple[float, float] = (WIDTH, 3.0), **options: Any
) -> Markup:
    """A plot as inline SVG. Its labels stay text, so the browser's fonts show any script."""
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


def _if_defined(compute: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        return compute(*arguments, **options)
    except InputError:
        return None


def template(name: str) -> Any:
    def as_text(value: Any) -> Any:
        return value if isinstance(value, Markup) else printable(str(value))

    options: dict[str, Any] = {"undefined": StrictUndefined, "finalize": as_text, "trim_blocks": True}
    environment = Environment(loader=PackageLoader("logitkit.report.page", ""), autoescape=True, **options)
    environment.globals |= {"max_rows": MAX_TABLE_ROWS, "version": __version__}
    return environment.get_template(name)
