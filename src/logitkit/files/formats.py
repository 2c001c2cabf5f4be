"""A file's format, by its first bytes."""

import re
from pathlib import Path

from logitkit.errors import InputError
from logitkit.files.delimited import Delimited
from logitkit.files.options import ReadOptions
from logitkit.files.parquet import Parquet
from logitkit.files.source import Source
from logitkit.files.statistical import Statistical

STATISTICAL = {  # by pyreadstat's name for each
    "dta": rb"<stata_dta>|[h-s][\x01\x02]\x01",
    "sav": rb"\$FL[23]@",
    "sas7bdat": rb"\0{12}\xc2\xea\x81\x60",
    "xport": rb"HEADER RECORD\*",
}
# Read as delimited text, these would get a message that is beside the point.
UNREAD = {
    "compressed, but not by gzip": rb"BZh[1-9]1AY|\xfd7zXZ|\(\xb5/\xfd|7z\xbc\xaf",
    "an Arrow or Feather file": rb"ARROW1\0",
    "HTML or XML": rb"(?i)\s*<(?:!doctype|html|table|\?xml)\b",
    "JSON": rb'[\s\[]*\{\s*"',
}


def open_source(path: Path, name: str, options: ReadOptions) -> Source:
    with path.open("rb") as file:
        start = file.read(32)
    if start.startswith(b"PAR1\x15"):
        return Parquet(path, name)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from logitkit.files.workbook import Workbook

        return Workbook(path, name, options)
    for kind, pattern in STATISTICAL.items():
        if re.match(pattern, start):
            return Statistical(path, name, kind, options.encoding)
    for what, pattern in UNREAD.items():
        if options.header_row is None and re.match(pattern, start):  # a table may follow a line of metadata
            raise InputError(f"{name} is {what}. Save it as CSV, Excel or Parquet.")
    return Delimited(path, name, options)
