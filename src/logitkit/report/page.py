"""One HTML page about a fit, which needs no other file, no script and no network."""

from collections.abc import Callable
from functools import partial
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from logitkit import __version__, plots
from logitkit.design.variables import by_variable
from logitkit.errors import InputError
from logitkit.evaluation import Evaluation, Validation
from logitkit.inference.collinearity import vif
from logitkit.inference.margins import margins
from logitkit.inference.nested import drop1
from logitkit.inference.ratios import RATIOS, readable_ratios
from logitkit.plots.forest import forest_height
from logitkit.privacy import for_files
from logitkit.progress import progress
from logitkit.render import grid_of, printable
from logitkit.report.drawing import WIDTH, draw
from logitkit.report.sentences import sentences
from logitkit.result import Result

MAX_EFFECTS = 24
MAX_TABLE_ROWS = 500
MAX_REFIT_WORK = 5e7  # rows times parameters times terms; past it, terms get Wald's tests, which need no refit


def render(fit: Result, test: Any, validation: Validation | None, level: float) -> str:
    """A part that is undefined for the model, or needs rows that the result does not hold, is left out."""
    summary, has_ratios = fit.summary(level), fit.link in RATIOS
    if test is not None:
        evaluation = test if isinstance(test, Evaluation) else fit.evaluate(test, level=level)
    else:
        evaluation = _if_defined(fit.evaluate, level=level)
    effects = _if_defined(readable_ratios, fit, level) if has_ratios else _if_defined(margins, fit, None, level)
    effects = effects if effects and len(effects["variable"]) else None
    variables = list(by_variable(fit.design).variables)

    effect = partial(draw, plots.plot_effect, fit, level=level, size=(3.3, 2.9))
    drawings = {f"effect {name}": partial(effect, name) for name in variables[:MAX_EFFECTS]}
    if effects and has_ratios:
        drawings["forest"] = partial(draw, plots.plot_forest, fit, ratios=effects, size=(WIDTH, forest_height(effects)))
    if evaluation:
        drawings["roc"] = partial(draw, plots.plot_roc, evaluation, size=(WIDTH, 3.7))
        drawings["calibration"] = partial(draw, plots.plot_calibration, evaluation, size=(WIDTH, 3.7))
    drawings["influence"] = partial(draw, plots.plot_influence, fit)
    drawings["convergence"] = partial(draw, plots.plot_convergence, fit)
    figures = {}
    with progress("Drawing the report", total=len(drawings)) as advance:
        for name, drawing in drawings.items():
            figures[name] = _if_defined(drawing)
            advance()

    is_cheap = fit.nobs * len(fit.params) * len(fit.design.terms) <= MAX_REFIT_WORK
    tests = _if_defined(drop1, fit, "lr" if is_cheap and fit.training and fit.cov_type == "model" else "wald")
    inflation = _if_defined(vif, fit, "terms")
    return _template().render(
        fit=fit,
        summary=summary,
        notes=[*for_files(fit.notes), *summary.notes[len(fit.notes) :]],
        performance_notes=for_files(note for part in (evaluation, validation) if part for note in part.notes),
        level=f"{100 * level:g}%",
        ratio=RATIOS.get(fit.link, "").replace("_", " "),
        sentences=sentences(fit, effects, level) if effects else {},
        effects=effects and grid_of(effects, 3),
        figures=figures,
        effect_figures=[svg for name, svg in figures.items() if name.startswith("effect ") and svg],
        n_variables=len(variables),
        evaluation=evaluation,
        validation=validation,
        tests=grid_of(tests) if tests and tests["term"] else None,
        inflation=grid_of(inflation, 3) if inflation and len(fit.design.terms) > 1 else None,
        max_rows=MAX_TABLE_ROWS,
        version=__version__,
    )


def _if_defined(compute: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    try:
        return compute(*arguments, **options)
    except InputError:
        return None


def _template() -> Any:
    def as_text(value: Any) -> Any:
        return value if isinstance(value, Markup) else printable(str(value))

    options: dict[str, Any] = {"undefined": StrictUndefined, "finalize": as_text, "trim_blocks": True}
    return Environment(loader=PackageLoader("logitkit.report.page", ""), autoescape=True, **options).get_template(
        "page.html"
    )
