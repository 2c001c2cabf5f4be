"""Tables as text, Markdown and HTML. Whatever a user's names and levels hold, they stay text."""

import html
import math
import re
from collections.abc import Iterable, Mapping
from itertools import repeat, zip_longest
from typing import Any, NamedTuple

from rich.cells import cell_len

from logitkit.design import Design
from logitkit.design.binning import binned_columns
from logitkit.design.values import NUMBER_TYPES, is_missing, spelling
from logitkit.errors import InputError

# Control characters and the marks that reorder text could rewrite a terminal or disguise a label.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# An underscore inside a word, and < before a digit, mean nothing to Markdown. Addresses are broken, so none is a link.
MARKDOWN = re.compile(r"[\\`*\[\]>|~$&#@]|<(?!\d)|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
RULE = "1px solid currentColor"
ESTIMATES = ("coef", "estimate", "odds_ratio", "risk_ratio", "hazard_ratio", "prob")  # columns that limits belong to
MAX_TEXT_WIDTH = 60  # of a list in a text table's cell, past which it goes on over more lines
MAX_DECIMALS = 6
MAX_DIGITS = 15  # that a float always holds


class Grid(NamedTuple):
    """Formatted cells, column by column. Numbers are aligned to the right."""

    header: list[str]
    columns: list[list[str]]
    is_numeric: list[bool]

    def rows(self) -> list[tuple[str, ...]]:
        return list(zip(*self.columns, strict=True))


class Relabelling:
    """What a user wants printed for variables and levels. A key is either of those, or a (variable, level) pair."""

    def __init__(self, labels: Mapping[Any, str | None] | None, designs: Iterable[Design] = ()) -> None:
        """By default, the variables of the `designs` have their files' labels, and bin(x) is called what x is."""
        if labels is not None and not isinstance(labels, Mapping):
            raise InputError(f"labels= must be a dict, as in labels={{'sbp': 'Systolic pressure'}}, not {labels!r}.")
        self.texts: dict[Any, str] = {}
        for key, text in (labels or {}).items():
            if text and isinstance(key, tuple) and len(key) == 2:
                self.texts |= {(key[0], level): str(text) for level in _spellings(key[1])}
            elif text:
                self.texts[str(key)] = str(text)
        self.defaults: dict[str, str] = {}
        self.variables: set[str] = set()
        for design in designs:
            from_file = {name: text for name, text in (design.labels or {}).items() if name not in (labels or ())}
            self.defaults = from_file | self.defaults  # the first design's label stands
            self.defaults |= {term: self.name(name) for term, name in binned_columns(design).items()}
            self.variables.update(design.variables, (factor.name for factor in design.factors))

    def name(self, name: str, default: str | None = None) -> str:
        return self.texts.get(name) or self.defaults.get(name) or default or name

    def level(self, variable: str, level: str) -> str:
        """Of a level, or of a comparison of two, as in "1 vs 0"."""
        if text := self.texts.get((variable, level)) or self.texts.get(level):
            return text
        return " vs ".join(self.level(variable, side) for side in level.split(" vs ")) if " vs " in level else level

    def column(self, name: str) -> str:
        """Of a design's column or a grouping, as in "sex[T.f]:age" or "school:class"."""

        def relabelled(part: re.Match[str]) -> str:
            variable, coding, level = part.groups()
            return self.name(variable) + ("" if level is None else f"[{coding}{self.level(variable, level)}]")

        return self.name(name, re.sub(r"([^:\[\]]+)(?:\[(T\.|)([^\]]*)\])?", relabelled, name))

    def where(self, values: str, is_ratio_of_ratios: bool) -> str:
        """A heading for the values at which an interaction is read, such as "sex = f, age = 40"."""
        names = "|".join(map(re.escape, sorted(self.variables, key=len, reverse=True)))
        _, *parts = re.split(f"(?:^|, )({names}) = ", values)
        pairs = zip(parts[::2], parts[1::2], strict=True)
        relabelled = ", ".join(f"{self.name(name)} = {self.level(name, level)}" for name, level in pairs) or values
        return f"ratio of ratios, {relabelled}" if is_ratio_of_ratios else f"where {relabelled}"


UNLABELLED = Relabelling(None)


def _spellings(level: Any) -> set[str]:
    """A table's levels are text by the time that they are labelled. True is 1, and so is 1.0."""
    if isinstance(level, str) or level not in (0, 1):
        return {str(level), spelling(level)}
    return {str(int(level)), str(bool(level))}


def printable(text: str) -> str:
    return UNPRINTABLE.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def as_markdown(text: str) -> str:
    return MARKDOWN.sub(r"\\\g<0>", printable(text))


def as_html(text: str) -> str:
    """A dollar sign has an element to itself, which keeps a notebook from reading a pair of them as mathematics."""
    return html.escape(printable(text)).replace("$", "<span>$</span>")


def format_number(value: float, digits: int = 4) -> str:
    """With `digits` significant digits, in fixed notation unless that would be long."""
    if not math.isfinite(value) or value == 0:
        return "" if math.isnan(value) else f"{value + 0.0:g}"
    decimals = digits - 1 - math.floor(math.log10(abs(float(f"{value:.{digits}g}"))))
    return f"{value:,.{max(decimals, 0)}f}" if -4 < decimals <= max(MAX_DECIMALS, digits) else f"{value:.{digits - 1}e}"


def digits_for(estimate: float, lower: float, upper: float, digits: int) -> int:
    """`digits`, or as many more as it takes to tell an estimate and its limits apart."""
    figures = {x for x in (estimate, lower, upper) if math.isfinite(x)}
    while digits < MAX_DIGITS and len({f"{x:.{digits - 1}e}" for x in figures}) < len(figures):
        digits += 1
    return digits


def format_p(p: float) -> str:
    return "" if math.isnan(p) else "<0.0001" if p < 0.0001 else f"{p:.4f}"


def format_short_p(p: float) -> str:
    """To the three decimals that journals ask for."""
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else ">0.999" if p > 0.999 else f"{p:.3f}"


def p_clause(formatted: str) -> str:
    """Such as "p = 0.031" or "p < 0.001"."""
    return f"p {formatted[0]} {formatted[1:]}" if formatted.startswith(("<", ">")) else f"p = {formatted or 'nan'}"


def format_count(count: float) -> str:
    return f"{count:,.0f}"


def format_interval(value: float, lower: float, upper: float, decimals: int = 2) -> str:
    """Such as "1.04 (0.75 to 1.45)". It takes more decimals where those would show no difference, or a false 0."""
    figures = [value] if math.isnan(lower) and math.isnan(upper) else [value, lower, upper]
    finite = {x for x in figures if math.isfinite(x)}

    def are_clear(decimals: int) -> bool:
        rounded = {round(x, decimals) for x in finite}
        return len(rounded) == len(finite) and (value == 0 or round(value, decimals) != 0)

    def shown(x: float) -> str:
        if not math.isfinite(x):
            return "?" if math.isnan(x) else "∞" if x > 0 else "-∞"
        is_lost = x != 0 and round(x, enough) == 0
        return format_number(x, 1 if is_lost else 2) if is_lost or abs(x) >= 1e6 else f"{x:,.{enough}f}"

    enough = next(filter(are_clear, range(decimals, MAX_DECIMALS + 1)), decimals)
    middle, *ends = map(shown, figures)
    return f"{middle} ({ends[0]} to {ends[1]})" if ends else middle


def columns_of(table: Any) -> dict[Any, list[Any]]:
    """From a frame of any library, or a dict of columns."""
    if not isinstance(table, Mapping):
        import narwhals as nw

        frame = nw.from_native(table, eager_only=True, pass_through=True)
        if not isinstance(frame, nw.DataFrame):
            raise InputError(
                f"Expected a table, not {type(table).__name__}. A summary has to_markdown() and to_html()."
            )
        index = nw.maybe_get_index(frame)  # pandas holds labels there after set_index or groupby
        if index is not None and (any(index.names) or index.dtype.kind not in "iu"):
            frame = nw.from_native(table.reset_index(drop=set(index.names) <= set(frame.columns)), eager_only=True)
        table = frame.to_dict(as_series=False)
    return {name: list(values) for name, values in table.items()}


def rows_of(columns: Mapping[str, Any]) -> list[dict[str, Any]]:
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def grid_of(table: Any, digits: int = 4) -> Grid:
    columns = columns_of(table)
    precise = _digits_by_row(columns, digits)
    formatted = [_cells(str(name), values, precise.get(name) or repeat(digits)) for name, values in columns.items()]
    return Grid(list(map(str, columns)), [cells for cells, _ in formatted], [is_numeric for _, is_numeric in formatted])


def _digits_by_row(columns: dict[Any, list[Any]], digits: int) -> dict[str, tuple[int, ...]]:
    """For the columns of an estimate and its limits, if the table has them."""
    if not columns.keys() >= {"lower", "upper"}:
        return {}
    names = [next((name for name in ESTIMATES if name in columns), "lower"), "lower", "upper"]
    figures = ([x if isinstance(x, float) else math.nan for x in columns[name]] for name in names)
    return dict.fromkeys(names, tuple(digits_for(x, low, high, digits) for x, low, high in zip(*figures, strict=True)))


def _cells(name: str, values: list[Any], digits: Iterable[int]) -> tuple[list[str], bool]:
    present = [value for value in values if not is_missing(value)]
    if not all(isinstance(value, NUMBER_TYPES) and not isinstance(value, bool) for value in present):
        return ["" if is_missing(value) else str(value) for value in values], False
    numbers = [math.nan if is_missing(value) else float(value) for value in values]
    if name == "p":
        return list(map(format_p, numbers)), True
    if name == "z" or all(float(value).is_integer() and abs(value) < 1e15 for value in present):
        decimals = 2 if name == "z" else 0
        return ["" if math.isnan(x) else f"{x:,.{decimals}f}" for x in numbers], True
    return list(map(format_number, numbers, digits)), True


def _on_the_point(cells: list[str]) -> list[str]:
    """Pad numbers on the right until their decimal points line up."""
    tails = [len(cell) - cell.index(".") if "." in cell else 0 for cell in cells]
    longest = max(tails, default=0)
    return [cell + " " * (longest - tail) for cell, tail in zip(cells, tails, strict=True)]


def _padded(cells: list[str], is_numeric: bool) -> list[str]:
    widths = list(map(cell_len, cells))
    widest = max(widths)
    gaps = [" " * (widest - width) for width in widths]
    return [gap + cell if is_numeric else cell + gap for cell, gap in zip(cells, gaps, strict=True)]


def wrapped(grid: Grid) -> Grid:
    """With a long list, such as a bin's levels, broken at its commas. The last column pushes no other aside."""

    def lines(cell: str) -> list[str]:
        found = [""]
        for item in re.split("(?<=, )", cell) if len(cell) > MAX_TEXT_WIDTH else [cell]:
            if found[-1] and len(found[-1] + item) > MAX_TEXT_WIDTH:
                found.append("  ")
            found[-1] += item
        return found

    if all(len(cell) <= MAX_TEXT_WIDTH for cells in grid.columns[:-1] for cell in cells):
        return grid
    rows = (line for *cells, last in grid.rows() for line in zip_longest(*map(lines, cells), [last], fillvalue=""))
    return grid._replace(columns=list(map(list, zip(*rows, strict=True))))


def text_table(grid: Grid) -> str:
    columns = [
        _padded([printable(name), *(_on_the_point(cells) if is_numeric else map(printable, cells))], is_numeric)
        for name, cells, is_numeric in zip(*wrapped(grid), strict=True)
    ]
    header, *lines = ("  ".join(row) for row in zip(*columns, strict=True))
    return "\n".join(line.rstrip() for line in [header, "-" * cell_len(header), *lines])


def markdown_table(grid: Grid) -> str:
    columns = []
    for name, cells, is_numeric in zip(*grid, strict=True):
        header, *body = _padded([as_markdown(name).ljust(3), *map(as_markdown, cells)], is_numeric)
        dashes = "-" * (cell_len(header) - 1)
        columns.append([header, dashes + ":" if is_numeric else ":" + dashes, *body])
    return "\n".join(f"| {' | '.join(row)} |" for row in zip(*columns, strict=True))


def html_table(grid: Grid) -> str:
    """Styled inline, which is what survives a paste into a word processor."""

    def row(tag: str, cells: Any, rules: str) -> str:
        sides = ["right" if is_numeric else "left" for is_numeric in grid.is_numeric]
        opened = [f'<{tag} style="text-align:{side};padding:2px 8px{rules}">' for side in sides]
        return f"<tr>{''.join(f'{a}{as_html(b)}</{tag}>' for a, b in zip(opened, cells, strict=True))}</tr>"

    rows = grid.rows()
    body = [row("td", cells, f";border-bottom:{RULE}" if k == len(rows) else "") for k, cells in enumerate(rows, 1)]
    head = row("th", grid.header, f";border-top:{RULE};border-bottom:{RULE}")
    opening = '<table style="border-collapse:collapse;font-variant-numeric:tabular-nums">'
    return "\n".join([opening, f"<thead>{head}</thead>", "<tbody>", *body, "</tbody>", "</table>"])


def to_markdown(table: Any, digits: int = 3) -> str:
    """A table such as `fit.odds_ratios()` as Markdown, with `digits` significant digits."""
    return markdown_table(grid_of(table, digits))


def to_html(table: Any, digits: int = 3) -> str:
    """A table such as `fit.odds_ratios()` as HTML that pastes into Word, with `digits` significant digits."""
    return html_table(grid_of(table, digits))
