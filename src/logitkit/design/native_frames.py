from logitkit.design.tables import library_of, to_frame  # noqa: F401
