"""What to write in place of the parameters of scikit-learn's LogisticRegression."""

from collections.abc import Mapping
from typing import Any

EXACT = "Drop it: the default solver always runs to the optimum."
HINTS = {
    "C": "Use alpha, which is 1 / C.",
    "Cs": "Use alphas, which are 1 / C.",
    "penalty": "Set its strength with alpha (1 / C, or 0 for none), and l1_ratio=0 for l2 or 1 for l1.",
    "l1_ratios": "Give l1_ratio a list.",
    "max_iter": EXACT,
    "tol": EXACT,
    "dual": EXACT,
    "verbose": "Drop it: history_ holds the objective after each iteration.",
    "intercept_scaling": "Drop it: the intercept is never penalised.",
    "multi_class": "Drop it: several classes get a multinomial model. OneVsRestClassifier gives the other kind.",
    "positive": "Use lower_bounds=0.",
}


def advice_on(estimator: Any, params: Mapping[str, Any]) -> str:
    """On each of `params` that is scikit-learn's. A subclass may have added one, and then there is none to give."""
    names = [name for name in params if name in HINTS and name not in estimator._get_param_names()]
    return " ".join(f"{estimator.__name__} has no parameter {name!r}. {HINTS[name]}" for name in names)
