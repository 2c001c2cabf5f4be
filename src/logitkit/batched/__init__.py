"""Thousands of small logistic regressions, by one compiled loop. What it cannot certify is left to the engine."""

from logitkit.batched.firth import firth_profiles
from logitkit.batched.forms import (
    Advance,
    Varying,
    WhenFirth,
    covariates_alone,
    fit_outcomes,
    fit_predictors,
    fit_segments,
)
from logitkit.batched.outputs import LoopFits
from logitkit.batched.shared_rows import SharedRows
from logitkit.kernels.batch.workspace import Status

__all__ = [
    "Advance", "LoopFits", "SharedRows", "Status", "Varying", "WhenFirth", "covariates_alone", "firth_profiles",
    "fit_outcomes", "fit_predictors", "fit_segments",
]  # fmt: skip
