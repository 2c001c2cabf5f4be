from logitkit.design.levels import widened  # noqa: F401
