"""Errors of `averages` as estimates of a population's, in which the other variables were sampled too.

A row sways an average in two ways: through the coefficients, by its score, and by its own value's distance from the
average. The sum of the two goes through the fit's own covariance, so it follows any clusters or survey design
(Graubard and Korn 1999, "Predictive margins with survey data").
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from logitkit import engine
from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.dataset.observations import Observations
from logitkit.errors import InputError
from logitkit.families.curves import Slopes
from logitkit.inference.averages import Averages, RowSums, Scenarios, Variable, subgroup_codes
from logitkit.inference.covariance import MEATS
from logitkit.inference.estimates import Estimates
from logitkit.inference.intervals import probability_moves
from logitkit.inference.scores import Scores
from logitkit.matrices import from_array
from logitkit.model.model import Model
from logitkit.sources import MemorySource
from logitkit.sources.remote import RemoteSource

PURPOSE = "population=True"
MAX_FIGURES = 1_000
MAX_ENTRIES = 200_000_000  # rows in memory times figures: 1.6 GB


class _RowValues(RowSums):
    """Each method gives its figure for each class and row, in place of the sums."""

    def slope(self, variable: Variable) -> Floats:
        derivative = variable.part.differentiate(self.table, variable.name)
        return self.curves.along(self.change_in_eta(variable, derivative))[0]

    def _joined(self, values: Floats, in_coef: Floats, slopes: Slopes) -> Floats:
        return values


class _Influences(NamedTuple):
    """Stands in for a family and its `ChunkLoss`, where the matrix holds each row's scores as they are."""

    chunk: Chunk
    slopes: Floats

    @classmethod
    def at(cls, chunk: Chunk, params: Floats) -> "_Influences":
        return cls(chunk, np.ones(len(chunk.y)))

    def extras_slopes(self) -> None:
        return None


def unconditional_loadings(
    estimates: Estimates, scenarios: Scenarios, figures: Callable[[RowSums], list[Floats]], found: Averages
) -> Floats:
    """A root of the averages' covariance, laid out as their gradients are. `found` is what `averages` gave."""
    root, optimum = estimates.require_root(PURPOSE), estimates.require_optimum(PURPOSE)
    dataset, gradients = estimates.require_dataset(PURPOSE), np.nan_to_num(found.gradients).reshape(-1, len(root))
    _refuse_unsuited(estimates, len(gradients))
    # Under the model's own covariance the two ways are independent, and the first is known already.
    bread = optimum.public_root
    steps = bread @ (gradients @ bread).T if estimates.is_robust else None
    chunk_of = partial(_influences, estimates.model, scenarios, figures, found, steps)
    with engine.computing(optimum.problem):
        if dataset.rows is None:
            parts: Any = dataset.parts
            example = MemorySource(Chunk(from_array(np.zeros((1, len(gradients))), False), np.zeros(1)))
            source: Any = RemoteSource(parts.map(chunk_of), dataset.totals.n_rows, example, None)
        else:
            source = MemorySource(chunk_of(dataset.rows), dataset.n_jobs)
        scores = Scores(source, _Influences, np.zeros(len(gradients)), estimates.n_params - len(gradients))  # type: ignore[arg-type]
        covariance = MEATS[estimates.cov_type if estimates.is_robust else "HC0"](scores, dataset, bread).matrix
        scale = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), 1.0))  # so that units do not matter
        variances, directions = np.linalg.eigh(covariance / scale / scale[:, None])
    loadings = scale[:, None] * directions * np.sqrt(np.maximum(variances, 0.0))
    if steps is None:
        loadings = np.hstack([loadings, gradients @ root])
    return np.where(np.isnan(found.values)[..., None], np.nan, loadings.reshape(*found.values.shape, -1))


def _refuse_unsuited(estimates: Estimates, n_figures: int) -> None:
    dataset = estimates.require_dataset(PURPOSE)
    if estimates.cov_type == "HC3" or (estimates.is_robust and estimates.separation):
        raise InputError(f"{PURPOSE} is not available with HC3, or with robust errors under separation. Drop it.")
    if dataset.totals.n_rows < estimates.nobs:
        raise InputError(f"{PURPOSE} needs every row of the fit to be in a subgroup. Give the gaps in by= a label.")
    if n_figures > MAX_FIGURES or (dataset.rows is not None and n_figures * estimates.nobs > MAX_ENTRIES):
        raise InputError(f"{PURPOSE} cannot take {n_figures:,} figures of these rows at once. Ask for fewer.")


def _influences(
    model: Model,
    scenarios: Scenarios,
    figures: Callable[[RowSums], list[Floats]],
    found: Averages,
    steps: Floats | None,
    rows: Observations,
) -> Chunk:
    """A matrix of what each row adds to each average. `steps` are the bread times the averages' gradients."""
    averages = found.values.reshape(len(found.subgroups), scenarios.n_values, -1)
    table: Floats = np.zeros((len(rows.y), *averages.shape))
    places = np.searchsorted(found.subgroups, subgroup_codes(scenarios.by, rows))
    shares = rows.sizes_or_ones() / found.sizes[places]
    for k, fixed in enumerate(scenarios.crossings()):
        own = np.vstack(figures(_RowValues(model, rows, fixed))).T
        table[np.arange(len(places)), places, k] = np.nan_to_num((own - averages[places, k]) * shares[:, None])
    table = table.reshape(len(places), -1)
    if steps is not None:
        table += _scores_along(model, rows, steps)
    return Chunk(from_array(table, False), rows.y, copies=rows.counted().weights, cluster=rows.cluster)


def _scores_along(model: Model, rows: Observations, steps: Floats) -> Floats:
    """How each row's log-likelihood changes along each column of `steps`, a direction in the parameters."""
    encoded, curves = model.design.encode(rows.table), model.curves(model.linear_predictor(rows.table, rows.offset))
    by_output = np.split(steps[: model.n_coefs], model.n_outputs)
    moves = probability_moves(model, curves.slopes, [encoded.linear_predictor(each) for each in by_output], steps)
    counts, p = rows.class_counts(model.family.n_classes).T, curves.probabilities
    if not model.has_several_classes:  # whose curves are of the event alone
        p, moves = np.vstack([1 - p, p]), np.vstack([-moves, moves])
    return np.einsum("cn,cnr->nr", np.divide(counts, p, out=np.zeros_like(p), where=p > 0), moves)
