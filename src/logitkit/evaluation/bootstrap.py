"""Efron's optimism bootstrap: how much better a refit does on its own resample than on the original rows.

Cross-validation measures the same optimism as how much worse a refit does on the rows that it never saw.
"""

import warnings
from collections import Counter
from collections.abc import Iterator
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats, Ints
from logitkit.dataset.dataset import Dataset
from logitkit.dataset.observations import Observations
from logitkit.dataset.roster import Roster
from logitkit.design.plans import clusters_in
from logitkit.design.weights import are_sampling_weights
from logitkit.errors import ConvergenceWarning, InputError, LogitkitWarning, SeparationWarning, warn
from logitkit.evaluation.predictions import Predictions, mean_of_known
from logitkit.evaluation.records import Figures, Validation
from logitkit.evaluation.rows import class_factors, require_risks
from logitkit.inference.estimates import Estimates
from logitkit.inference.fitting import refit
from logitkit.inference.resampling import counts_by_fold, with_counts
from logitkit.matrices.codes import distinct
from logitkit.model.model import Model
from logitkit.privacy import Shareable
from logitkit.progress import progress
from logitkit.solvers.checks import require_count, require_positive

MANY_FAILURES = 0.1  # of the refits; past this share, the rest may not be typical
MAX_FOLDS = 100


def validate(estimates: Estimates, bootstrap: int, random_state: Any, folds: int | None = None) -> Validation:
    model = estimates.model
    require_risks(model, "validate")
    estimates.refuse_group_effects("validate")
    require_count("bootstrap", bootstrap)
    if folds is not None and not (isinstance(folds, Integral) and 2 <= folds <= MAX_FOLDS):
        raise InputError(f"folds must be a whole number from 2 to {MAX_FOLDS}, not {folds!r}.")
    n_refits = int(folds or bootstrap)
    if not (random_state is None or isinstance(random_state, np.random.Generator)):
        require_positive("random_state", random_state, or_zero=True)
        random_state = int(random_state)
    dataset, random = estimates.require_dataset("validate"), np.random.default_rng(random_state)
    rows, factors = _without_class_weights(dataset), class_factors(dataset)
    encoded, counts = model.design.encode(rows.table), rows.class_counts(model.family.n_classes)
    resampler = _Resampler(model, rows, dataset.sampling.roster)

    def eta_of(fitted: Model) -> Floats:
        own = fitted.design.encode(rows.table) if model.design.has_learnt_bins else encoded
        return own.linear_predictor(fitted.coef.T) + (0.0 if rows.offset is None else rows.offset)

    out_of_fold: list[tuple[Floats, Floats]] = []  # each fold's linear predictors and counts
    gaps, failures, n_separated, n_smaller = [], Counter[str](), 0, 0
    draws = (
        resampler.without_each_fold(n_refits, random) if folds else (resampler.draw(random) for _ in range(n_refits))
    )
    with progress("Folds" if folds else "Bootstrap", total=n_refits) as advance, threads.one_blas_thread():
        apparent = Predictions(model, eta_of(model), 2 * n_refits).figures(counts)
        for drawn in draws:
            try:
                refitted, is_separated = _refit(estimates, drawn * factors)
            except InputError as error:
                failures[str(error).partition(". ")[0].rstrip(".")] += 1
            else:
                predictions = Predictions(refitted, eta := eta_of(refitted), 2 * n_refits)
                if not folds:
                    gaps.append(np.subtract(predictions.figures(drawn), predictions.figures(counts)))
                elif (held_out := resampler.whole - drawn).any():
                    gaps.append(np.subtract(apparent, predictions.figures(held_out)))
                    out_of_fold.append((eta[held_out.any(axis=1)], held_out[held_out.any(axis=1)]))
                n_separated += is_separated
                n_smaller += int(np.count_nonzero(~np.isnan(refitted.params))) < estimates.n_params
            advance()

    n_failed, notes, cause = failures.total(), [], ""
    if failures:
        cause = f"Most often: {failures.most_common(1)[0][0]}."
        notes.append(f"{n_failed:,} of {n_refits:,} refits failed. {cause}")
        if not gaps:
            raise InputError(f"{notes[0]} Simplify the model, or add a penalty.")
        if n_failed > MANY_FAILURES * n_refits:
            warn(LogitkitWarning(notes[0]))
    if n_separated:
        notes.append(f"{n_separated:,} refits were separated, and used the remedy that the fit itself would.")
    if n_smaller:
        notes.append(f"{n_smaller:,} refits could not estimate some term, such as a rare level, and left it out.")
    if model.design.has_learnt_bins:
        notes.append("The bins were learnt again in each resample.")
    if resampler.account:
        notes.append(f"{resampler.account}.")
    notes = [Shareable(note, quoting=cause) for note in notes]
    optimism = Figures(*mean_of_known(np.array(gaps)).tolist())
    if out_of_fold:  # KS is a maximum, which the noise in a small fold raises, so it is taken over all folds at once
        eta, held_out = map(np.concatenate, zip(*out_of_fold, strict=True))
        optimism = optimism._replace(ks=apparent.ks - Predictions(model, eta).figures(held_out).ks)
    corrected = Figures(*np.subtract(apparent, optimism).tolist())
    return Validation(
        apparent, optimism, corrected, 0 if folds else n_refits, n_failed, n_separated, notes, folds and n_refits
    )


def _without_class_weights(dataset: Dataset) -> Observations:
    """The rows as they were sampled. Each refit applies a classifier's class weights afresh."""
    rows = dataset.require_rows("validate")
    if dataset.class_factors is None:
        return rows
    factors = class_factors(dataset)[rows.y.astype(np.intp)]
    sampling_weights = None if rows.sampling_weights is None else rows.sampling_weights / factors
    return rows._replace(weights=rows.sizes_or_ones() / factors, sampling_weights=sampling_weights)


class _Resampler:
    """Draws clusters if there are any, and otherwise single outcomes: a row of k trials or frequency k holds k.

    Each is drawn within its stratum, if the sample has strata. A cell is one class of one row, and a unit is a cell or
    a cluster.
    """

    def __init__(self, model: Model, rows: Observations, roster: Roster | None) -> None:
        counted = rows.counted()
        if counted.weights is not None and are_sampling_weights(counted.weights, None):  # they cannot be drawn singly
            counted = rows._replace(weights=None)
        outcomes = counted.class_counts(model.family.n_classes)
        self.shape, self.cells = outcomes.shape, np.flatnonzero(outcomes)
        row_of_cell, sizes = self.cells // self.shape[1], outcomes.take(self.cells)
        self.cell_weights = (rows.sizes_or_ones() / counted.sizes_or_ones())[row_of_cell]  # each time it is drawn
        self.unit_of_cell, self.account = np.arange(len(self.cells)), ""

        if names := clusters_in(model.roles):
            assert rows.cluster is not None
            way = int(rows.cluster[:, : len(names)].max(axis=0).argmin())  # of several, the one with fewest clusters
            groups, clusters = distinct(rows.cluster[:, way])
            self.unit_of_cell, self.cell_weights = clusters[row_of_cell], sizes * self.cell_weights
            sizes, self.account = np.ones(len(groups)), f"Whole clusters of {names[way]} were resampled"
        elif rows.cluster is not None:
            groups, self.account = rows.cluster[row_of_cell, 0], "Rows were resampled"

        strata: Ints = np.zeros(len(sizes), np.intp)
        if roster is not None and "strata" in model.roles:
            strata = roster.strata[roster.groups.searchsorted(groups)]
            self.account += f" within the strata of {model.roles['strata']}"
        order = np.argsort(strata, kind="stable")
        self.sizes = sizes
        self.strata = [  # each one's units, its number of draws, and each unit's chance
            (units, round(sizes[units].sum()), sizes[units] / sizes[units].sum())
            for units in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1)
        ]

    def draw(self, random: np.random.Generator) -> Floats:
        """The weight of each class in each row of one resample."""
        times = np.empty(len(self.sizes))
        for units, n_draws, chances in self.strata:
            times[units] = random.multinomial(n_draws, chances)
        return self._weights(times)

    @cached_property
    def whole(self) -> Floats:
        """The weights of the sample itself."""
        return self._weights(self.sizes)

    def without_each_fold(self, n_folds: int, random: np.random.Generator) -> Iterator[Floats]:
        return (self._weights(self.sizes - held_out) for held_out in counts_by_fold(self.sizes, n_folds, random))

    def _weights(self, times: Floats) -> Floats:
        """From how often each unit is drawn."""
        drawn = np.zeros(self.shape)
        drawn.ravel()[self.cells] = self.cell_weights * times[self.unit_of_cell]
        return drawn


def _refit(estimates: Estimates, counts: Floats) -> tuple[Model, bool]:
    """Also says whether the resample was separated."""
    dataset, settings = estimates.require_dataset("validate"), estimates.require_optimum("validate").settings
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = refit(with_counts(dataset, counts), settings)
    kinds = {warning.category for warning in caught or ()}
    if estimates.converged and ConvergenceWarning in kinds:
        raise InputError("The solver did not converge.")
    return model, SeparationWarning in kinds
