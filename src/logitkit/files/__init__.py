"""CSV, TSV (also gzipped, or "-" for standard input), Excel and Parquet files, read as people save them.

    table = read_table(path, columns=["y", "age"], **options)   # .frame (polars), .notes, .locate(frame_row)
    file = open_table(path, **options)                          # cheap: .header, .match(names), .size, .notes
    table = file.read(columns, types=..., categorical=..., dates=...)
    for batch in file.batches(types): ...                       # scoring: .cells (untouched), .frame, .problems
    stream = TableStream([open_table(path) for path in expand(pattern)], columns)
    stream.until_settled(lambda: [table for table in stream])   # fitting, in flat memory
    why_unusable(column)                                        # as a predictor; None if it is usable

`options` are the fields of `ReadOptions`. Names match headers whatever their padding or case, and frames carry the
names as they were asked for. `types` maps a column to "number", "date", "boolean", "text" or its known levels.
`categorical` names columns that may mix numbers and words, such as those inside `C()`. `dates=False` leaves dates
written as text unread, so an ambiguous one is no error; `why_unusable` still knows them.

Columns come back as Int64, Float64, Boolean, Date, Datetime or String (Parquet keeps its own types), missing values as
null. Standard input can be opened once only: keep the `open_table` result.
"""

from logitkit.files.options import ReadOptions
from logitkit.files.paths import expand
from logitkit.files.predictors import why_unusable
from logitkit.files.stream import TableStream
from logitkit.files.table import Batch, Table, TableFile, open_table, read_table

__all__ = [
    "Batch",
    "ReadOptions",
    "Table",
    "TableFile",
    "TableStream",
    "expand",
    "open_table",
    "read_table",
    "why_unusable",
]
