from logitkit.files.rules import ColumnType, Reading  # noqa: F401
