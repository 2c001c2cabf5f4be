from logitkit.solvers.checks import require_count, require_positive  # noqa: F401
