"""Transitional: what dataset/bridge.py calls until the front doors use `estimate`."""

from typing import Any

from logitkit.inference.fitting import estimate
from logitkit.result import Result


def fit_result(settings: Any, facts: Any, *unused: Any) -> Result:
    return Result(estimate(facts.dataset, settings))
