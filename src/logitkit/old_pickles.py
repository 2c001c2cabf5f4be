"""Opens the pickles of version 0.1.0, which name internal classes by modules that have since gone.

Python asks this finder only for a module that it cannot find elsewhere, so nothing else is imported until then.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# For each old module, the module that now has each of its classes.
MOVED = {
    "estimator.features": {"Features": "model.features"},
    "frames": {},
    "frames.design": {"Design": "design", "Term": "design"},
    "frames.expressions": {"Expr": "design"},
    "frames.factors": {"Basis": "design", "Categorical": "design", "Numeric": "design"},
    "path": {"LogitPath": "estimator.logit_path"},
    "result.records": {
        "Description": "inference.descriptions",
        "Separated": "inference.estimates",
        "Statistics": "inference.estimates",
        "Test": "inference.significance",
        "WaldTest": "inference.wald",
    },
    "result.render": {"Grid": "render"},
    "result.result": {"Result": "old_pickles"},
    "result.summary": {"Summary": "report.summary"},
}
# What followed the model's own fields in the call that rebuilt a result. A last argument was always None.
ESTIMATES_FIELDS = (
    "method", "statistics", "notes", "separation", "penalty", "converged", "root", "cov_type", "model_errors",
    "library", "kept_profiles", "kept_descriptions",
)  # fmt: skip


def Result(design: Any, family: str, link: str, classes: Any, params: Any, roles: Any, *rest: Any) -> Any:
    """Stands in for the old class, which held everything itself."""
    from logitkit import result
    from logitkit.families import family_named
    from logitkit.inference.estimates import Estimates
    from logitkit.model.model import Model
    from logitkit.privacy import Shareable
    from logitkit.result.saving import QUOTING_IN_VERSION_1

    model = Model(design, family_named(family, len(classes or (0, 1)), link), classes, params, roles)
    fields = dict(zip(ESTIMATES_FIELDS, rest[:-1], strict=True))
    # As in a version-1 file, a note that quotes no cell may be stored again.
    fields["notes"] = [note if QUOTING_IN_VERSION_1.search(note) else Shareable(note) for note in fields["notes"]]
    return result.Result(Estimates(model, **fields))


class OldModules:
    """A finder and a loader, as importlib defines them."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        package, _, module = name.partition(".")
        if package != "logitkit" or module not in MOVED:
            return None
        return ModuleSpec(name, self, is_package=not MOVED[module])  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for name, home in MOVED[module.__name__.removeprefix("logitkit.")].items():
            setattr(module, name, getattr(import_module(f"logitkit.{home}"), name))


sys.meta_path.append(OldModules())
