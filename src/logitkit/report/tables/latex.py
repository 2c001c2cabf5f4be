"""A table as LaTeX, in which a user's text is never a command."""

import re

from logitkit.render import printable
from logitkit.report.tables.layout import MAX_LABEL_WIDTH, Layout, Span

MAX_FLOAT_ROWS = 40  # a float cannot be broken across pages
MAX_WIDTH = 75  # characters of small type in a line of the standard article, with two between columns
MAX_PAGE_WIDTH = 160  # likewise of script-size type, across the whole page

GREEK = (
    "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho varsigma sigma tau "
    "upsilon phi chi psi omega"
)
# pdflatex reads accented Latin letters itself, but none of these.
SYMBOLS = {chr(code): name for code, name in enumerate(GREEK.split(), ord("\N{GREEK SMALL LETTER ALPHA}"))} | {
    "\N{GREEK CAPITAL LETTER DELTA}": "Delta",
    "≤": "leq",
    "≥": "geq",
    "≠": "neq",
    "≈": "approx",
    "∞": "infty",
}
ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    # At the start of a row, the line break before it would take these for its own options.
    | {mark: f"{{{mark}}}" for mark in "[]*"}
    | {symbol: f"\\ensuremath{{\\{name}}}" for symbol, name in SYMBOLS.items()}
    | {chr(ord("\N{SUBSCRIPT ZERO}") + digit): f"\\textsubscript{{{digit}}}" for digit in range(10)}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
        "\N{MINUS SIGN}": r"\ensuremath{-}",
        "\N{GREEK SMALL LETTER OMICRON}": "o",
    }
)


def as_latex(text: str) -> str:
    signed = re.sub(r"(?<![^ (])-(?=\d)", "\N{MINUS SIGN}", printable(text))
    return re.sub(r"-(?=-)", "-{}", signed.translate(ESCAPES))  # two hyphens would be set as a dash


def latex_table(layout: Layout) -> str:
    widths = layout.widths(wraps_headings=False)
    columns = ("l" if widths[0] < MAX_LABEL_WIDTH else "p{15em}") + "c" * (len(widths) - 1)
    *spanning, own = layout.header()
    header = [r"\toprule", *map(_spanning, spanning), _line([as_latex(span.text) for span in own]), r"\midrule"]
    body = []
    for row in layout.rows:
        label, *cells = map(as_latex, row.cells)
        body += [r"\midrule"] if row.is_ruled else []
        # A wrapped label is not justified. In the first column, \raggedright leaves the row's line break alone.
        ragged = r"\raggedright " if columns[0] == "p" and cells else ""
        body.append(_line([ragged + r"\quad " * row.indent + label, *cells]))
    body.append(r"\bottomrule")
    title = re.sub(r"^Table \w*\d\w*\b[.:]?\s*", "", layout.title)  # LaTeX numbers its own tables
    caption = [rf"\caption{{{as_latex(title)}}}"] if layout.title else []
    notes = [rf"{as_latex(note)}\par" for note in layout.notes]
    if notes:
        notes = [r"\par\smallskip{\footnotesize\raggedright", *notes, "}"]
    width = sum(widths) + 2 * len(widths)

    if len(layout.rows) > MAX_FLOAT_ROWS:
        # A longtable cannot be scaled. A wide one gets smaller type, and is centred across both margins.
        packages, size = "booktabs,longtable", r"\small"
        if width > MAX_WIDTH:
            size = r"\scriptsize" if width <= MAX_PAGE_WIDTH else r"\tiny"
            size += r"\setlength{\tabcolsep}{3pt}\setlength{\LTleft}{-20cm plus 1fill}\setlength{\LTright}{\LTleft}"
        heads = [*(line + r" \\" for line in caption), *header, r"\endfirsthead", *header, r"\endhead"]
        lines = [r"\begingroup" + size, rf"\begin{{longtable}}{{{columns}}}", *heads, *body, r"\end{longtable}"]
        lines += [*notes, r"\endgroup"]
    else:
        packages, tabular = "booktabs", [rf"\begin{{tabular}}{{{columns}}}", *header, *body, r"\end{tabular}"]
        if width > MAX_WIDTH:  # shrunk only if it is wider than this document's line
            packages = "booktabs,graphicx"
            tabular = [r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%", *tabular[:-1]]
            tabular.append(r"\end{tabular}}")
        spacing = r"\setlength{\belowcaptionskip}{4pt}\setlength{\tabcolsep}{4pt}"
        lines = [r"\begin{table}[htbp]", r"\centering\small" + spacing, *caption, *tabular, *notes, r"\end{table}"]
    return "\n".join([rf"% Needs \usepackage{{{packages}}}", *lines, ""])


def _line(cells: list[str]) -> str:
    return " & ".join(cells) + r" \\"


def _spanning(spans: list[Span]) -> str:
    cells = [rf"\multicolumn{{{width}}}{{c}}{{{as_latex(text)}}}" for text, _, width in spans]
    rules = [rf"\cmidrule(lr){{{start + 1}-{start + width}}}" for text, start, width in spans if text]
    return " ".join([_line(cells), *rules])
