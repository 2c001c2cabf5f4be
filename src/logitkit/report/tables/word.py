"""Tables as a Word document, ruled as journals rule them: above, under the header, and below."""

import io
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import docx
import numpy as np
from docx.enum.section import WD_ORIENT
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.shared import Emu, Inches, Pt

from logitkit.arrays import Floats
from logitkit.render import printable
from logitkit.report.tables.layout import Layout

MARGIN = Inches(0.9)
POINTS = 9.0
LEAST_POINTS = 6.0
CHARACTER_WIDTH = 0.53  # of the type's size; a digit of Times New Roman is 0.5
CELL_PADDING = 16  # points: a cell's two margins, and room for a wider font that may stand in
MAX_UNBROKEN_ROWS = 30  # a table with no more is kept on one page


def word_document(layouts: Sequence[Layout]) -> bytes:
    """The page is turned if the widest table needs it, and only then does the type shrink."""
    document = docx.Document()
    about, page = document.core_properties, document.sections[0]
    about.author = about.comments = ""  # python-docx would name itself
    about.created = about.modified = datetime.now(UTC)
    page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = MARGIN
    points = min(_points_to_fit(layout, page) for layout in layouts)
    if points < POINTS:
        page.orientation, page.page_width, page.page_height = WD_ORIENT.LANDSCAPE, page.page_height, page.page_width
        points = min(_points_to_fit(layout, page) for layout in layouts)
    points = max(int(2 * min(points, POINTS)) / 2, LEAST_POINTS)  # Word has sizes in half points
    styles = {
        "title": _style(document, "Table Title", POINTS + 1, is_bold=True),
        "heading": _style(document, "Table Heading", points, is_bold=True),
        "cell": _style(document, "Table Text", points),
        "note": _style(document, "Table Note", POINTS - 1),
    }
    for layout in layouts:
        if layout.title:
            document.add_paragraph(printable(layout.title), styles["title"]).paragraph_format.keep_with_next = True
        _add_table(document, layout, styles, _column_widths(layout, points, _room(page)))
        for note in layout.notes:
            document.add_paragraph(printable(note), styles["note"])
        document.add_paragraph()  # Word would join two tables that touch
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


def _style(document: Any, name: str, points: float, is_bold: bool = False) -> str:
    """Named styles let an author restyle every table at once. Returns the style's name."""
    style = document.styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH)
    style.font.name, style.font.size, style.font.bold = "Times New Roman", Pt(points), is_bold
    style.paragraph_format.space_before = style.paragraph_format.space_after = Pt(1.5)
    style.paragraph_format.line_spacing = 1.0
    return name


def _room(page: Any) -> float:
    return float(Emu(page.page_width - 2 * MARGIN).pt)


def _points_to_fit(layout: Layout, page: Any) -> float:
    widths = layout.widths(wraps_headings=True)
    return (_room(page) - CELL_PADDING * len(widths)) / (CHARACTER_WIDTH * sum(widths))


def _column_widths(layout: Layout, points: float, room: float) -> list[Pt]:
    """In proportion to their text, and together as wide as the page.

    Headings wrap only if they must. After them cells do, between words, so that a number is never split.
    """

    def in_points(widths: Any) -> Floats:
        return CHARACTER_WIDTH * points * np.array(widths) + CELL_PADDING

    if (widths := in_points(layout.widths(wraps_headings=False))).sum() > room:
        widths = in_points(layout.widths(wraps_headings=True))
    least = np.minimum(in_points(layout.widths_of_words()), widths)
    if widths.sum() > max(room, least.sum()):
        widths = least + (widths - least) * max(room - least.sum(), 0.0) / (widths - least).sum()
    return [Pt(width * room / widths.sum()) for width in widths]


def _add_table(document: Any, layout: Layout, styles: dict[str, str], widths: list[Pt]) -> None:
    table, header = document.add_table(0, 0), layout.header()
    table.autofit = False
    for width in widths:
        table.add_column(width)
    ids = {kind: document.styles[name].style_id for kind, name in styles.items()}
    is_unbroken = len(layout.rows) <= MAX_UNBROKEN_ROWS

    def write(cell: Any, text: str, column: int, kind: str, rules: list[str], keeps_next: bool) -> Any:
        paragraph = cell.paragraphs[0]
        paragraph._p.style = ids[kind]  # python-docx would search the styles again for every cell
        paragraph.add_run(printable(text))
        paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER if column else WD_ALIGN_PARAGRAPH.LEFT
        paragraph.paragraph_format.keep_with_next = keeps_next
        _rule(cell, rules)
        return paragraph

    for spans in header:
        row = table.add_row()
        row._tr.get_or_add_trPr().append(OxmlElement("w:tblHeader"))  # repeated on each page
        cells = row.cells
        for text, start, count in spans:
            cell = cells[start].merge(cells[start + count - 1]) if count > 1 else cells[start]
            rules = ["top"] if spans is header[0] else []
            write(cell, text, start, "heading", [*rules, "bottom"] if text or spans is header[-1] else rules, True)
    for line in layout.rows:
        rules = [side for side, is_ruled in [("top", line.is_ruled), ("bottom", line is layout.rows[-1])] if is_ruled]
        for column, (cell, text) in enumerate(zip(table.add_row().cells, line.cells, strict=True)):
            paragraph = write(cell, text, column, "cell", rules, is_unbroken or line.is_heading)
            if line.indent and not column:
                paragraph.paragraph_format.left_indent = Pt(10 * line.indent)


def _rule(cell: Any, sides: list[str]) -> None:
    """python-docx has no call for borders."""
    if sides:
        borders = OxmlElement("w:tcBorders")
        for side in sides:
            borders.append(OxmlElement(f"w:{side}", {qn("w:val"): "single", qn("w:sz"): "6", qn("w:color"): "auto"}))
        cell._tc.get_or_add_tcPr().append(borders)
