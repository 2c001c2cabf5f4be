"""Efron's optimism bootstrap: how much better a refit does on its own resample than on the original rows."""

import warnings
from collections import Counter
from typing import Any

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats, Ints
from logitkit.dataset.dataset import Dataset
from logitkit.dataset.groupings import distinct
from logitkit.dataset.observations import Observations
from logitkit.dataset.roster import Roster
from logitkit.design.plans import clusters_in
from logitkit.design.weights import are_sampling_weights
from logitkit.errors import ConvergenceWarning, InputError, LogitkitWarning, SeparationWarning, warn
from logitkit.evaluation.predictions import Predictions, class_counts, mean_of_known
from logitkit.evaluation.records import Figures, Validation
from logitkit.evaluation.rows import class_factors, require_risks
from logitkit.inference.estimates import Estimates
from logitkit.inference.fitting import refit
from logitkit.model.model import Model
from logitkit.privacy import Shareable
from logitkit.progress import progress
from logitkit.solvers.checks import require_count, require_positive

MANY_FAILURES = 0.1  # of the refits; past this share, the rest may not be typical


def validate(estimates: Estimates, bootstrap: int, random_state: Any) -> Validation:
    model = estimates.model
    require_risks(model, "validate")
    require_count("bootstrap", bootstrap)
    if not (random_state is None or isinstance(random_state, np.random.Generator)):
        require_positive("random_state", random_state, or_zero=True)
        random_state = int(random_state)
    dataset, random = estimates.require_dataset("validate"), np.random.default_rng(random_state)
    rows, factors = _without_class_weights(dataset), class_factors(dataset)
    encoded, counts = model.design.encode(rows.table), class_counts(model, rows)
    resampler = _Resampler(model, rows, dataset.sampling.roster)

    def predictions_of(fitted: Model) -> Predictions:
        offset = 0.0 if rows.offset is None else rows.offset
        own = fitted.design.encode(rows.table) if model.design.has_learnt_bins else encoded
        return Predictions(fitted, own.linear_predictor(fitted.coef.T) + offset, 2 * int(bootstrap))

    gaps, failures, n_separated, n_smaller = [], Counter[str](), 0, 0
    with progress("Bootstrap", total=bootstrap) as advance, threads.one_blas_thread():
        for _ in range(int(bootstrap)):
            drawn = resampler.draw(random)
            try:
                refitted, is_separated = _refit(estimates, drawn * factors)
            except InputError as error:
                failures[str(error).partition(". ")[0].rstrip(".")] += 1
            else:
                predictions = predictions_of(refitted)
                gaps.append(np.subtract(predictions.figures(drawn), predictions.figures(counts)))
                n_separated += is_separated
                n_smaller += int(np.count_nonzero(~np.isnan(refitted.params))) < estimates.n_params
            advance()
        apparent = predictions_of(model).figures(counts)

    n_failed, notes, cause = failures.total(), [], ""
    if failures:
        cause = f"Most often: {failures.most_common(1)[0][0]}."
        notes.append(f"{n_failed:,} of {bootstrap:,.0f} refits failed. {cause}")
        if not gaps:
            raise InputError(f"{notes[0]} Simplify the model, or add a penalty.")
        if n_failed > MANY_FAILURES * bootstrap:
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
    corrected = Figures(*np.subtract(apparent, optimism).tolist())
    return Validation(apparent, optimism, corrected, int(bootstrap), n_failed, n_separated, notes)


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
        outcomes = class_counts(model, counted)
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
        self.n_units = len(sizes)
        self.strata = [  # each one's units, its number of draws, and each unit's chance
            (units, round(sizes[units].sum()), sizes[units] / sizes[units].sum())
            for units in np.split(order, np.flatnonzero(np.diff(strata[order])) + 1)
        ]

    def draw(self, random: np.random.Generator) -> Floats:
        """The weight of each class in each row of one resample."""
        times, drawn = np.empty(self.n_units), np.zeros(self.shape)
        for units, n_draws, chances in self.strata:
            times[units] = random.multinomial(n_draws, chances)
        drawn.ravel()[self.cells] = self.cell_weights * times[self.unit_of_cell]
        return drawn


def _refit(estimates: Estimates, counts: Floats) -> tuple[Model, bool]:
    """A row drawn k times is fitted once with weight k. Also says whether the resample was separated."""
    dataset, settings = estimates.require_dataset("validate"), estimates.require_optimum("validate").settings
    rows, sizes = dataset.require_rows("validate"), np.einsum("nk->n", counts)  # quicker than sum
    if rows.trials is None:
        rows = rows._replace(weights=sizes)
    else:
        rows = rows._replace(y=counts[:, 1], trials=sizes, weights=None)
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = refit(dataset.with_rows(rows).resampled(np.flatnonzero(sizes > 0)), settings)
    kinds = {warning.category for warning in caught or ()}
    if estimates.converged and ConvergenceWarning in kinds:
        raise InputError("The solver did not converge.")
    return model, SeparationWarning in kinds
