"""Transitional: delete once inference has its own refit."""

from typing import Any

from logitkit.inference.assemble import run_engine
from logitkit.inference.training import public_params
from logitkit.model.model import Model


def refit(training: Any, rows: Any, strata: Any) -> Model:
    settings, facts = training.settings, training.facts
    problem = facts.dataset.with_rows(training.require_rows("Refitting")).take(rows, strata).problem()
    params = public_params(run_engine(settings, problem, precise=False))
    return Model(facts.design, settings.model, settings.link, facts.classes, params, facts.roles)
