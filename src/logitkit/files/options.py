"""What a caller may settle about a file, and the limits on what is read."""

from dataclasses import dataclass

from logitkit.errors import InputError

MAX_COLUMNS = 20_000
MAX_ROW_BYTES = 16 << 20
MAX_TABLE_BYTES = 4 << 30  # of text held at once; batches have no such limit
MAX_WHOLE_CELLS = 1 << 25  # more are streamed, since a fit in memory peaks at about 24 bytes a cell
MAX_EXPANSION = 250  # tables compress 3 to 30 times, and gzip's ceiling is 1,032
MAX_WORKBOOK_BYTES = 1 << 30  # unzipped
MAX_SHEET_CELLS = 50_000_000  # a sheet is loaded as a full rectangle
SEPARATOR_NAMES = {"tab": "\t", r"\t": "\t", "space": " "}


@dataclass(frozen=True, slots=True)
class ReadOptions:
    """Each is detected when None."""

    encoding: str | None = None
    sheet: str | int | None = None  # a name, or a position counted from 1
    separator: str | None = None  # one character, "tab" or "space"
    decimal: str | None = None  # "." or ","
    date_order: str | None = None  # "dmy", "mdy" or "ymd"
    header_row: int | None = None  # counted from 1, or 0 if there is none

    def __post_init__(self) -> None:
        if self.separator in SEPARATOR_NAMES:
            object.__setattr__(self, "separator", SEPARATOR_NAMES[self.separator])
        if self.separator is not None and (len(self.separator.encode()) != 1 or self.separator in '"\r\n'):
            raise InputError(f"The separator must be one character, such as ';', or 'tab', not {self.separator!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"The decimal mark must be '.' or ',', not {self.decimal!r}.")
        if self.date_order not in (None, "dmy", "mdy", "ymd"):
            raise InputError(f"The date order must be 'dmy', 'mdy' or 'ymd', not {self.date_order!r}.")
        if self.header_row is not None and self.header_row < 0:
            raise InputError(f"The header row is counted from 1, or is 0 if there is none, not {self.header_row}.")
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"{self.encoding!r} is not an encoding. Try utf-8, cp1252, gb18030 or cp932.") from None


def option(name: str) -> str:
    """An option as both Python and the command line spell it, for messages."""
    return f"{name}= (--{name.replace('_', '-')})"
