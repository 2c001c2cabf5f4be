"""Logistic regression that is fast, right by default, and complete.

Each name is imported on first use, so importing the package costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from logitkit.errors import (
    AliasingWarning,
    ConvergenceWarning,
    InputError,
    LogitkitWarning,
    SeparationError,
    SeparationWarning,
)

if TYPE_CHECKING:
    from logitkit.estimator import LogitRegression
    from logitkit.solvers.descent import GradientDescent
    from logitkit.solvers.irls import IRLS
    from logitkit.solvers.sgd import SGD

__version__ = "0.1.0"

_HOMES = {
    "GradientDescent": "solvers.descent",
    "IRLS": "solvers.irls",
    "LogitRegression": "estimator",
    "SGD": "solvers.sgd",
}

__all__ = [
    "IRLS",
    "SGD",
    "AliasingWarning",
    "ConvergenceWarning",
    "GradientDescent",
    "InputError",
    "LogitRegression",
    "LogitkitWarning",
    "SeparationError",
    "SeparationWarning",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'logitkit' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"logitkit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
