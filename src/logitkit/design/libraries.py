from logitkit.design.columns import to_column  # noqa: F401
