from logitkit.design.terms import with_distinct_names  # noqa: F401
