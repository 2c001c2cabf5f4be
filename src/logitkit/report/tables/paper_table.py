"""The table that users hold, as text, Markdown, HTML, LaTeX or Word."""

import html
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from rich.cells import cell_len, set_cell_size

from logitkit import render
from logitkit.errors import InputError
from logitkit.report.tables.latex import latex_table
from logitkit.report.tables.layout import Layout
from logitkit.writing import replacing

EM_SPACE = "\u2003"  # Markdown drops ordinary spaces from the start of a cell


class PaperTable:
    """What `logitkit.table` returns. `headings`, `rows` and `notes` hold its text."""

    def __init__(self, layout: Layout) -> None:
        self.layout = layout

    @property
    def headings(self) -> list[str]:
        return self.layout.grid("").header

    @property
    def rows(self) -> list[list[str]]:
        return [row.cells for row in self.layout.rows]

    @property
    def notes(self) -> list[str]:
        return self.layout.notes

    def __repr__(self) -> str:
        notes = "\n".join(map(render.printable, self.notes))
        blocks = [render.printable(self.layout.title), _text(self.layout), notes]
        return "\n\n".join(filter(None, blocks))

    def to_markdown(self) -> str:
        return _markdown(self.layout)

    def to_html(self) -> str:
        """Styled inline, so that it pastes into a word processor."""
        return _html(self.layout)

    _repr_html_ = to_html

    def to_latex(self) -> str:
        """A table for \\input. Its first line names the packages that it needs."""
        return latex_table(self.layout)

    def save(self, path: str | os.PathLike[str], *others: "PaperTable") -> None:
        """Write a .docx, .tex, .html or .md file, with any `others` after this table."""
        write = writer_for(path)
        if not all(isinstance(other, PaperTable) for other in others):
            raise InputError("Only tables can follow a table in its file. Make each with logitkit.table().")
        content = write([each.layout for each in (self, *others)])
        with replacing(path) as file:
            file.write(content)


def writer_for(path: str | os.PathLike[str]) -> Callable[[Sequence[Layout]], bytes]:
    writers = {".docx": _word_file, ".tex": _latex_file, ".html": _html_file, ".md": _markdown_file}
    if (suffix := Path(path).suffix.lower()) not in writers:
        raise InputError(f"A table is saved as {', '.join(writers)}, and {os.fspath(path)!r} ends in none of those.")
    return writers[suffix]


def _word_file(layouts: Sequence[Layout]) -> bytes:
    from logitkit.report.tables.word import word_document  # python-docx is slow to import

    return word_document(layouts)


def _latex_file(layouts: Sequence[Layout]) -> bytes:
    return "\n".join(map(latex_table, layouts)).encode()


def _markdown_file(layouts: Sequence[Layout]) -> bytes:
    return ("\n\n".join(map(_markdown, layouts)) + "\n").encode()


def _html_file(layouts: Sequence[Layout]) -> bytes:
    title = html.escape(render.printable(layouts[0].title)) or "Table"
    head = f'<!doctype html>\n<html lang="en">\n<head><meta charset="utf-8"><title>{title}</title></head>'
    body = '<body style="font-family:system-ui,sans-serif;margin:2em">'
    return "\n".join([head, body, *map(_html, layouts), "</body>\n</html>\n"]).encode()


def _text(layout: Layout) -> str:
    """Each heading that spans columns starts over the first of them."""
    *spanning, own = ([span._replace(text=render.printable(span.text)) for span in row] for row in layout.header())
    grid = render.wrapped(layout.grid("  "))._replace(header=[span.text for span in own])
    widths = [
        max(cell_len(render.printable(x)) for x in [name, *cells]) + 2 for name, cells, _ in zip(*grid, strict=True)
    ]
    for text, start, width in (span for row in reversed(spanning) for span in row):
        widths[start + width - 1] += max(cell_len(text) + 2 - sum(widths[start : start + width]), 0)
    above = ["".join(set_cell_size(x, sum(widths[start : start + n])) for x, start, n in row) for row in spanning]
    header = [set_cell_size(name, width - 2) for name, width in zip(grid.header, widths, strict=True)]
    return "\n".join([*map(str.rstrip, above), render.text_table(grid._replace(header=header))])


def _markdown(layout: Layout) -> str:
    title = [f"**{render.as_markdown(layout.title.strip())}**"] if layout.title else []
    return "\n\n".join([*title, render.markdown_table(layout.grid(EM_SPACE)), *map(render.as_markdown, layout.notes)])


def _html(layout: Layout) -> str:
    def cell(tag: str, text: str, column: int, styles: list[str], attributes: str = "") -> str:
        placing = "text-align:center;white-space:nowrap" if column else "text-align:left"
        style = ";".join(["padding:2px 8px", placing, *styles])
        return f'<{tag}{attributes} style="{style}">{render.as_html(text)}</{tag}>'

    header, lines = layout.header(), []
    for spans in header:
        cells = []
        for text, start, width in spans:
            rules = [f"border-bottom:{render.RULE}"] if spans is header[-1] else []
            # Spanning headings are underlined one by one, which a border would join into a single line.
            if text and spans is not header[-1]:
                rules = ["background:linear-gradient(currentColor,currentColor) bottom/calc(100% - 16px) 1px no-repeat"]
            cells.append(cell("th", text, start, rules, f' colspan="{width}"' if width > 1 else ""))
        lines.append(f"<tr>{''.join(cells)}</tr>")
    lines = ["<thead>", *lines, "</thead>", "<tbody>"]
    for row in layout.rows:
        rules = [f"border-top:{render.RULE}"] if row.is_ruled else []
        cells = [cell("td", row.cells[0], 0, [*rules, f"padding-left:{8 + 16 * row.indent}px"])]
        cells += [cell("td", text, column, rules) for column, text in enumerate(row.cells[1:], 1)]
        lines.append(f"<tr>{''.join(cells)}</tr>")

    frame = f"border-top:{render.RULE};border-bottom:{render.RULE}"
    table = [f'<table style="border-collapse:collapse;font-variant-numeric:tabular-nums;{frame}">', *lines]
    # With no width of its own, a paragraph wraps at the table's.
    paragraph = '<p style="width:0;min-width:100%;margin:4px 0;{}">{}</p>'.format
    title = [paragraph("font-weight:bold", render.as_html(layout.title))] if layout.title else []
    notes = [paragraph("font-size:0.85em", render.as_html(note)) for note in layout.notes]
    opening = '<div style="display:table;margin-bottom:2em">'
    return "\n".join([opening, *title, *table, "</tbody>", "</table>", *notes, "</div>"])
