"""Tables for a paper. `table` fills a `Layout` from fits or from a frame, and each format has its writer."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import Any

from logitkit.errors import InputError
from logitkit.inference.estimates import Estimates
from logitkit.inference.significance import critical_value
from logitkit.render import Relabelling
from logitkit.report.tables.from_fits import of_fits
from logitkit.report.tables.from_frame import of_frame
from logitkit.report.tables.paper_table import PaperTable, writer_for
from logitkit.report.tables.ratio_columns import Comparisons
from logitkit.report.tables.style import Style

__all__ = ["PaperTable", "table", "writer_for"]

MAX_DECIMALS = 10


def table(
    fits: Any,
    *,
    crude: bool = False,
    labels: Mapping[Any, str | None] | None = None,
    variables: Sequence[str] | None = None,
    per: Mapping[str, float] | None = None,
    between: Mapping[str, Sequence[Any]] | None = None,
    at: Mapping[str, Any] | None = None,
    level: float = 0.95,
    p_values: bool = True,
    decimals: int = 2,
    title: str = "",
    notes: str | Sequence[str] = (),
) -> PaperTable:
    """Odds ratios as a paper prints them. Print the table, show it in a notebook, or `save` it.

    Parameters
    ----------
    fits : A result, a list of them, or a dict of them by column heading. Or a frame, such as `fit.risks(...)`.
    crude : Add each variable's ratio from a model of it alone, on the same rows and with the same kind of errors.
    labels : What to print for a variable, a level, or one variable's level, as in
        {"sbp": "Systolic pressure", "f": "Female", ("smoke", 1): "Smoker"}. Other keys are ignored.
        By default, a variable has any label that its Stata, SPSS or SAS file gave it.
    variables : Those to show, in that order. A footnote names the rest.
    per, between, at : As in `Result.odds_ratios`.
    level : Of the intervals. A frame's are as they were computed, and this only names their level.
    p_values, decimals : Whether to show p-values, and the fewest decimals of a ratio.
    title, notes : A caption, and footnotes to follow those that state the method.
    """
    critical_value(level)
    if not (isinstance(decimals, Integral) and 0 <= decimals <= MAX_DECIMALS):
        raise InputError(f"decimals must be a whole number from 0 to {MAX_DECIMALS}, not {decimals!r}.")
    named = _named_fits(fits)
    style = Style(Relabelling(labels, [fit.model.design for fit in (named or {}).values()]), level, p_values, decimals)
    if named is not None:
        shown = [variables] if isinstance(variables, str) else variables
        layout = of_fits(named, crude, shown, Comparisons(per or {}, between or {}, at or {}), style)
    elif crude or variables or per or between or at:
        raise InputError("crude=, variables=, per=, between= and at= apply to fits, and this is a frame. Drop them.")
    else:
        layout = of_frame(fits, style)
    own_notes = [notes] if isinstance(notes, str) else list(map(str, notes))
    return PaperTable(layout._replace(title=str(title), notes=[*layout.notes, *own_notes]))


def _named_fits(fits: Any) -> dict[str, Estimates] | None:
    """By column heading, which a lone fit does not have. None for anything that may be a frame."""
    if hasattr(fits, "infer"):
        raise InputError("A classifier has no standard errors. Make the table of its infer(X, y).")
    if isinstance(fits, list | tuple):
        fits = {f"Model {number}": fit for number, fit in enumerate(fits, 1)}
    elif _is_fit(fits):
        fits = {"": fits}
    elif not isinstance(fits, Mapping) or (fits and not any(map(_is_fit, fits.values()))):
        return None
    if not fits:
        raise InputError("There are no fits to make a table of. Pass a result, or a list or dict of them.")
    for name, fit in fits.items():
        if not _is_fit(fit):
            raise InputError(
                f"{name!r} is a {type(fit).__name__}. Pass a formula's fit, or a classifier's infer(X, y)."
            )
    return {str(name): fit.estimates for name, fit in fits.items()}


def _is_fit(fit: Any) -> bool:
    return isinstance(getattr(fit, "estimates", None), Estimates)
