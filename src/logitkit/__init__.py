"""Logistic regression that is fast, right by default, and complete.

    fit = logit("survived ~ sex * pclass + age", table)    # also multinomial, ordinal and conditional
    print(fit.summary(), fit.odds_ratios())

    model = LogitRegression(alpha=1.0).fit(X, y)           # a scikit-learn classifier; alpha is 1 / C

Each name is imported on first use, so importing the package is quick.
"""

from typing import TYPE_CHECKING, Any

# `old_pickles` lets `pickle` find the modules that old pickles name. `threads` has to be imported while the main thread
# runs, and before any fork.
from logitkit import old_pickles, threads  # noqa: F401
from logitkit.errors import (
    AliasingWarning,
    ConvergenceWarning,
    InputError,
    LogitkitWarning,
    SeparationError,
    SeparationWarning,
    UnseenLevelWarning,
)
from logitkit.importing import import_quickly
from logitkit.version import __version__  # noqa: F401

if TYPE_CHECKING:
    from logitkit import plots
    from logitkit.estimator.classifier import LogitRegression
    from logitkit.estimator.cv import LogitRegressionCV
    from logitkit.estimator.logit_path import logit_path
    from logitkit.evaluation import compare_auc
    from logitkit.formula import conditional, logit, multinomial, ordinal
    from logitkit.loading import load
    from logitkit.many.fitting import logit_many
    from logitkit.many.results import ManyFits
    from logitkit.render import to_html, to_markdown
    from logitkit.report.tables import table
    from logitkit.result import Result, pool
    from logitkit.solvers.descent import GradientDescent
    from logitkit.solvers.irls import IRLS
    from logitkit.solvers.sgd import SGD

_MODULES = {
    "estimator.classifier": ["LogitRegression"],
    "estimator.cv": ["LogitRegressionCV"],
    "evaluation": ["compare_auc"],
    "report.tables": ["table"],
    "loading": ["load"],
    "many.fitting": ["logit_many"],
    "many.results": ["ManyFits"],
    "formula": ["conditional", "logit", "multinomial", "ordinal"],
    "estimator.logit_path": ["logit_path"],
    "result": ["Result", "pool"],
    "render": ["to_html", "to_markdown"],
    "solvers.descent": ["GradientDescent"],
    "solvers.irls": ["IRLS"],
    "solvers.sgd": ["SGD"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}

__all__ = [
    "IRLS", "SGD", "AliasingWarning", "ConvergenceWarning", "GradientDescent", "InputError", "LogitRegression",
    "LogitRegressionCV", "LogitkitWarning", "ManyFits", "Result", "SeparationError", "SeparationWarning",
    "UnseenLevelWarning", "compare_auc", "conditional", "load", "logit", "logit_many", "logit_path", "multinomial",
    "ordinal", "plots", "pool", "table", "to_html", "to_markdown",
]  # fmt: skip


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_quickly("logitkit.plots")
    if name not in _HOMES:
        raise AttributeError(f"module 'logitkit' has no attribute {name!r}")
    value = globals()[name] = getattr(import_quickly(f"logitkit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
