from logitkit.solvers.working_sets import entry_alphas, follow  # noqa: F401
