"""Refits to resampled rows, and the cross-validation that chooses alpha for a model whose bins were learnt.

The engine chooses alpha by leaving out one row at a time with the columns fixed. Bins have already seen that row's
outcome, so even a variable of noise would seem to predict it. Here each fold has bins of its own.
"""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.dataset.dataset import Dataset
from logitkit.dataset.observations import Observations
from logitkit.dataset.settings import Settings
from logitkit.design.columns import Column
from logitkit.design.values import in_order
from logitkit.errors import InputError, LogitkitWarning
from logitkit.model.model import Model

N_FOLDS = 5
ALPHA_STEP = 3.0
LEAST_ALPHA = 0.1  # on scaled columns, next to no penalty
LEAST_PROBABILITY = 1e-15


def with_counts(dataset: Dataset, counts: Floats) -> Dataset:
    """`counts` has the new weight of each class in each row. A row drawn k times is fitted once, with weight k."""
    rows, sizes = dataset.require_rows("Refitting"), np.einsum("nk->n", counts)  # quicker than sum
    if rows.trials is None:
        rows = rows._replace(weights=sizes)
    else:
        rows = rows._replace(y=counts[:, 1], trials=sizes, weights=None)
    return dataset.with_rows(rows).resampled(np.flatnonzero(sizes > 0))


def counts_by_fold(sizes: Floats, n_folds: int, random: np.random.Generator) -> Ints:
    """[fold, unit]: how many of each unit's `sizes` fall in each fold, at random."""
    return random.multinomial(np.rint(sizes).astype(np.int64), np.full(n_folds, 1 / n_folds)).T


def with_alpha_from_folds(
    dataset: Dataset, settings: Settings, refit: Callable[[Dataset, Settings], Model]
) -> Settings:
    """The settings with a number for an alpha of "auto", if the model has learnt bins."""
    if not (settings.penalty.chooses_alpha and dataset.design.has_learnt_bins):
        return settings
    if dataset.rows is None or dataset.family.is_matched:
        raise InputError(
            'alpha="auto" learns the bins again in each fold, which needs unmatched rows in memory. Give a number.'
        )
    rows, unit = dataset.rows, settings.penalty.at_unit_alpha()
    n_rows = len(rows.y)
    counts = rows.class_counts(2)
    n_steps = max(2, int(np.log(10 * counts.sum() / LEAST_ALPHA) / np.log(ALPHA_STEP)))
    choices = [replace(settings, penalty=replace(unit, alpha=LEAST_ALPHA * ALPHA_STEP**k)) for k in range(n_steps)]
    losses = np.zeros(len(choices))
    with warnings.catch_warnings(action="ignore", category=LogitkitWarning):
        for held_out in _held_out_counts(rows, counts, dataset.design.variables):
            if not (counts - held_out).sum(axis=0).all():  # the fold holds the whole of a class
                continue
            training = with_counts(dataset, counts - held_out)
            encoded = training.design.encode(rows.table)
            for k, choice in enumerate(choices):
                model = refit(training, choice)
                eta = encoded.linear_predictor(model.coef.T).ravel() + (0.0 if rows.offset is None else rows.offset)
                p = model.probabilities(eta.reshape(n_rows, *model.coef.shape[:-1])).reshape(n_rows, -1)[:, -1]
                losses[k] -= np.sum(held_out * np.log(np.maximum(np.column_stack([1 - p, p]), LEAST_PROBABILITY)))
    return choices[int(losses.argmin())]


def _held_out_counts(rows: Observations, counts: Floats, variables: dict[str, str]) -> list[Floats]:
    """For each fold. The rows are sorted before they are dealt, so that their order does not matter."""
    keys = [_sort_key(rows.table[name]) for name in variables]
    order = np.lexsort([*keys, *counts.T, *([] if rows.offset is None else [rows.offset])])
    counted = rows.counted().class_counts(2)
    units = np.where(counted > 0, np.maximum(np.rint(counted), 1), 0)
    shares = np.empty((N_FOLDS, *counts.shape))
    shares[:, order] = counts_by_fold(units[order].ravel(), N_FOLDS, np.random.default_rng(0)).reshape(shares.shape)
    return list(counts * (shares / np.maximum(units, 1)))


def _sort_key(column: Column) -> Floats:
    if column.levels is None:
        return column.numbers
    ranks = {level: rank for rank, level in enumerate(in_order(column.levels))}
    return np.array([*map(ranks.__getitem__, column.levels), np.nan]).take(column.values)
