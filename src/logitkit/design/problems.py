from logitkit.design.row_checks import Raises, RowChecks as Problems  # noqa: F401, I001
