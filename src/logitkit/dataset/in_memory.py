"""Fits on rows that are all in memory."""

from dataclasses import replace
from typing import Any

import numpy as np

from logitkit.arrays import Ints
from logitkit.dataset.observations import Observations, Pieces, fits_densely
from logitkit.dataset.settings import Settings
from logitkit.design import Design, Table
from logitkit.design.categories import category_columns, reduced_categories
from logitkit.design.columns import Column
from logitkit.engine import Problem
from logitkit.errors import InputError
from logitkit.families.conditional import matched
from logitkit.inference.assemble import fit_result, run_engine
from logitkit.inference.training import Facts, Training, public_params
from logitkit.matrices import Matrix
from logitkit.model.model import Model
from logitkit.result import Result
from logitkit.sources import MemorySource, Source


def fit_in_memory(settings: Settings, facts: Facts, rows: Observations, matrix: Matrix) -> Result:
    """The result keeps `rows` and `matrix`, so they must share no memory with the caller's data."""
    problem = problem_of(settings, facts, _source(settings, facts, rows, matrix))
    return fit_result(settings, facts, problem, Pieces(rows, settings.n_jobs), rows, matrix)


def problem_of(settings: Settings, facts: Facts, source: Source) -> Problem:
    design, is_ordinal = facts.design, settings.model == "ordinal"

    def name(column: int) -> str:
        return "thresholds" if column < is_ordinal else design.column_names[column - is_ordinal]

    problem = Problem(source, settings.family(facts.n_classes), settings.has_constant(design), name)
    problem.reduced_categories = reduced_categories(design, source.n_columns)
    if settings.penalty.standardize:
        problem.categories = category_columns(design, source.n_columns)
    if settings.class_factors is not None:
        problem.unit_weights = np.array(settings.class_factors)
    elif facts.sampling.weight_type == "sampling":
        problem.unit_weights = np.inf  # so that leaving one out drops a whole row
    return problem


def _source(settings: Settings, facts: Facts, rows: Observations, matrix: Matrix) -> MemorySource:
    chunk = rows.chunk(matrix, settings.model)
    origins: Any = slice(None)
    if settings.model == "conditional":
        chunk, origins = matched(chunk)
    if settings.cov != "model":
        copies, cluster = rows.counted().weights, rows.cluster
        chunk = chunk._replace(
            copies=None if copies is None else copies[origins], cluster=None if cluster is None else cluster[origins]
        )
    return MemorySource(chunk, settings.n_jobs, settings.family(facts.n_classes).n_outputs)


def refit(training: Training, rows: Ints, strata: Ints | None) -> Model:
    settings, facts, drawn = training.settings, training.facts, training.require_rows("Refitting").take(rows)
    assert training.matrix is not None
    drawn = drawn if strata is None else drawn._replace(strata=strata)
    problem = problem_of(settings, facts, _source(settings, facts, drawn, training.matrix.take(rows)))
    params = public_params(run_engine(settings, problem, precise=False))
    return Model(facts.design, settings.model, settings.link, facts.classes, params, facts.roles)


def unstored(design: Design, table: Table) -> Table:
    """A copy of the predictors that cannot be read back from the matrix."""
    names = [name for name in design.variables if name not in design.plain_columns or name in design.categories]
    columns = {name: replace(table[name], values=table[name].values.copy()) for name in names}
    return Table(columns, columns.__getitem__, table.n_rows)


def private_table(design: Design, table: Table, matrix: Matrix) -> Table:
    """The predictors, safe from changes to the caller's data. Those that `matrix` holds are read back when needed."""
    first, columns, places = matrix.n_columns - design.n_columns, unstored(design, table), design.plain_columns

    def fetch(name: str) -> Column:
        if name in columns:
            return columns[name]
        if not fits_densely(matrix, len(places)):
            raise InputError("This needs the sparse matrix as a dense one, which is too large. Use fewer columns.")
        return Column(design.variables[name], matrix.column(first + places[name]))

    return Table(design.variables, fetch, matrix.n_rows, table.origin)
