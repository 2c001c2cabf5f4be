from logitkit.design.distributions import Merging, Scattered  # noqa: F401
