"""Transitional: a Dataset through inference's old door."""

from dataclasses import replace
from typing import Any

from logitkit.dataset.dataset import Dataset
from logitkit.dataset.settings import Settings
from logitkit.inference.assemble import fit_result
from logitkit.inference.training import Facts
from logitkit.result import Result


class _Facts(Facts):
    dataset: Any


def fit_dataset(dataset: Dataset, settings: Settings) -> Result:
    d = dataset
    settings = replace(settings, cov=d.sampling.cov, class_factors=d.class_factors)
    facts = _Facts(d.design, d.classes, d.roles, d.notes, d.library, d.totals, d.sampling, d.n_strata)
    facts.dataset = d
    return fit_result(settings, facts, d.problem(), d.parts, d.rows, d.matrix)
