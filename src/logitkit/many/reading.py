"""The table of many fits, from files."""

from typing import Any, NamedTuple

from logitkit.dataset.from_files import columns_needed, table_of
from logitkit.dataset.request import Request
from logitkit.design import Table
from logitkit.files import TableFile, open_tables, read_whole
from logitkit.many.outcomes import STAND_IN


class OpenFiles(NamedTuple):
    """For the command, which has read their header already. Standard input can be opened only once."""

    files: list[TableFile]


def read_files(request: Request, path: Any, screened: list[str], by: str | None) -> tuple[Table, list[str]]:
    """The columns that the request names and the `screened` ones, with the reader's notes."""
    files = path.files if isinstance(path, OpenFiles) else open_tables(path, **request.reading)
    files[0].find_header(screened)
    if STAND_IN in request.formula:  # any real column will do to say which others are needed
        name = screened[0] if screened else files[0].header[0]
        request = request._replace(formula=request.formula.replace(STAND_IN, name, 1))
    names, uses = columns_needed(request, files[0])
    names = list(dict.fromkeys([*names, *screened]))
    if by is None:
        uses["measured"] |= set(screened)
    else:
        uses["exact"] |= {by}
    rows = read_whole(files, names, **uses)
    return table_of(rows), rows.notes
