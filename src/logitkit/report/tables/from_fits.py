"""Several fits' ratios side by side, with counts and crude ratios before them."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import NamedTuple

from logitkit.errors import InputError
from logitkit.inference.estimates import Estimates
from logitkit.inference.ratios import ratio_name
from logitkit.inference.refitting import crude_fit
from logitkit.render import format_short_p
from logitkit.report.tables.footnotes import ABBREVIATIONS, RATIOS_OF_RATIOS, footnotes, outcome_of
from logitkit.report.tables.layout import Layout, Row
from logitkit.report.tables.ratio_columns import Comparisons, Key, Ratio, RatioColumns, variables_in
from logitkit.report.tables.style import Style, events_of


class Series(NamedTuple):
    """A fit's ratios, or those of one class of a multinomial fit."""

    heading: str
    estimates: Estimates
    output: int
    ratios: dict[Key, Ratio]


class Column(NamedTuple):
    heading: tuple[str, ...]
    cells: dict[Key, str]
    total: str = ""


def of_fits(
    fits: dict[str, Estimates], crude: bool, variables: Sequence[str] | None, asked: Comparisons, style: Style
) -> Layout:
    """Fits of one outcome share their counts and crude ratios, which are from the first to have each variable."""
    source = RatioColumns(list(fits.values()), variables, asked, style.level)
    by_outcome: dict[tuple[str, str], list[Series]] = {}
    for heading, fit in fits.items():
        for output, ratios in enumerate(source.of(fit)):
            series = Series(heading or ("Adjusted" if crude else ""), fit, output, ratios)
            by_outcome.setdefault((outcome_of(fit.model, output, style), ratio_name(fit)), []).append(series)

    crude_methods: dict[str, str] = {}

    @cache  # the classes of a multinomial fit share one refit
    def alone(fit: Estimates, variable: str) -> list[dict[Key, Ratio]]:
        refit = crude_fit(fit, variable)
        crude_methods[variable] = refit.method
        return source.of(refit, variable)

    columns, has_outcomes = list[Column](), len({outcome for outcome, _ in by_outcome}) > 1
    for (outcome, kind), group in by_outcome.items():
        crude_ratios: dict[Key, Ratio] = {}
        for variable in source.variables if crude else ():
            if first := next((each for each in group if variable in variables_in(each.estimates)), None):
                crude_ratios |= alone(first.estimates, variable)[first.output]
        above = (outcome,) if has_outcomes else ()
        columns += [column._replace(heading=above + column.heading) for column in _of(group, crude_ratios, kind, style)]

    keys = dict.fromkeys(key for column in columns for key in column.cells)
    rows = list(_rows(keys, source, columns, style))
    if not rows:
        raise InputError("The fits have no variable with a ratio. Use logitkit.table(fit.coefficients()).")
    rows.append(Row(["Total", *(column.total for column in columns)], is_ruled=True))
    notes = footnotes(fits, crude_methods, source.variables, style)
    if source.ratios_of_ratios:
        notes.append(RATIOS_OF_RATIOS)
    return Layout([("Variable",), *(column.heading for column in columns)], rows, notes)


def _of(group: list[Series], crude: dict[Key, Ratio], kind: str, style: Style) -> Iterator[Column]:
    """The columns of one outcome. Its total stands under the counts or, if the fits' differ, under each fit."""

    def estimates(heading: str, ratios: dict[Key, Ratio], has_limits: bool, total: str = "") -> Iterator[Column]:
        above = (heading,) if heading else ()
        name = f"{ABBREVIATIONS[kind]} ({style.interval})" if has_limits else ABBREVIATIONS[kind]
        yield Column((*above, name), {key: _cell(ratio, style) for key, ratio in ratios.items()}, total)
        if style.p_values and has_limits:
            yield Column((*above, "p"), {key: format_short_p(ratio.p) for key, ratio in ratios.items()})

    totals = [_total(each) for each in group]
    is_shared, counts = len(set(totals)) == 1, dict[Key, str]()
    for ratios in [*(each.ratios for each in group), crude]:
        with_levels = {key.variable for key, ratio in ratios.items() if ratio.is_reference}
        for key, ratio in ratios.items():  # a number's step selects no rows, and would only repeat the total
            counts.setdefault(key, events_of(ratio.events, ratio.n) if key.at or key.variable in with_levels else "")
    is_ordered = group[0].estimates.model.family.is_ordered
    yield Column(("N" if is_ordered else "Events/N (%)",), counts, totals[0] if is_shared else "")
    if crude:
        yield from estimates("Crude", crude, True)
    for each, total in zip(group, totals, strict=True):
        yield from estimates(each.heading, each.ratios, each.estimates.root is not None, "" if is_shared else total)


def _cell(ratio: Ratio, style: Style) -> str:
    return "1 (reference)" if ratio.is_reference else style.estimate(ratio.estimate, ratio.lower, ratio.upper)


def _total(series: Series) -> str:
    totals = series.estimates.statistics.reported_counts
    return events_of(None if series.estimates.model.family.is_ordered else totals[series.output + 1], sum(totals))


def _rows(keys: Iterable[Key], source: RatioColumns, columns: list[Column], style: Style) -> Iterator[Row]:
    """A variable is a heading over its levels, with a further one for each value of those that it interacts with."""

    def row(label: str, key: Key | None, indent: int) -> Row:
        return Row([label, *(column.cells.get(key, "") if key else "" for column in columns)], indent)

    steps: dict[str, dict[str, list[Key]]] = {variable: {"": []} for variable in source.variables}
    for key in keys:
        steps[key.variable].setdefault(key.at, []).append(key)
    for variable, by_place in steps.items():
        name, own = style.labels.name(variable), [key for found in by_place.values() for key in found]
        if len(own) == 1 and not own[0].at:
            yield row(f"{name}, {style.labels.level(variable, own[0].step)}", own[0], 0)
        elif own:
            yield row(name, None, 0)
            for at, found in by_place.items():
                if at:
                    yield row(style.labels.where(at, (variable, at) in source.ratios_of_ratios), None, 1)
                yield from (row(style.labels.level(variable, key.step), key, 2 if at else 1) for key in found)
