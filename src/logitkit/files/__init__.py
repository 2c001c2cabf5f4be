"""Text tables and workbooks, read as people save them, and Parquet, Stata, SPSS and SAS files, taken as they are.

    table = read_table(path, columns=["y", "age"], **options)   # .frame (polars), .notes, .locate(frame_row)
    file = open_table(path, **options)                          # cheap: .header, .match(names), .size, .notes
    table = file.read(columns, types=..., **uses)
    for batch in file.batches(types): ...                       # scoring: .cells (untouched), .frame, .problems
    table = read_whole(open_tables(pattern), columns, **uses)
    stream = TableStream(open_tables(pattern), columns, **uses)
    stream.until_settled(lambda: [table for table in stream])   # fitting, in flat memory

Each format (`delimited`, `workbook`, `parquet`, `statistical`) is a `CellGrid`. In text and workbooks, `layout`
finds the header, `data_rows` drops totals and titles, `kinds` says what a column holds, and its `rules.Rule` reads it
with `numbers`, `dates` or `labels`. Typed files bypass all of those.

The reader repairs spelling, never meaning. `options` are the fields of `ReadOptions`, and `uses` those of
`rules.ColumnUses`. `types` maps a column to a `rules.ColumnType`. Names match headers whatever their padding or
case, and frames carry the names as they were asked for.

Text comes back as Int64, Float64, Boolean, Date, Datetime or String, missing values as null, and declared categories
as Enum. Standard input ("-") can be opened once only: keep the `open_table` result.
"""

from logitkit.files.locations import expand
from logitkit.files.options import ReadOptions
from logitkit.files.reader import Batch, FileRows, TableFile, open_table, open_tables, read_table
from logitkit.files.stream import TableStream, read_whole

__all__ = [
    "Batch",
    "FileRows",
    "ReadOptions",
    "TableFile",
    "TableStream",
    "expand",
    "open_table",
    "open_tables",
    "read_table",
    "read_whole",
]
