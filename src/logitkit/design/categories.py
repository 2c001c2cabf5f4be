from logitkit.design.design import category_columns, reduced_categories  # noqa: F401
