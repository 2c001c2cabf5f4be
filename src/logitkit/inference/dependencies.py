"""The linear relations that hold among a design's columns in every training row.

An aliased column j has one: X d = 0, where d is 1 at j and elsewhere minus its regression on the columns kept. Adding d
to the coefficients changes no fitted value, so a new row x has a prediction only if x'd = 0 too.

A row that breaks any of the relations breaks a random combination of them, so two combinations stand for them all.
That keeps the check as cheap as a prediction, however many crossings of levels are empty.

Two kinds of relation are not kept, since the model promises to score every row. One makes a variable's learnt bins
repeat another's. The other involves a column that marks gaps, as when two variables were always missing together.
"""

from dataclasses import replace

import numpy as np

from logitkit import engine
from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.design import Design
from logitkit.engine import Fit, Problem
from logitkit.solvers.curvature import Cholesky

N_COMBINATIONS = 2  # one alone would miss a broken relation by chance, in about one crossing in 100,000
TOLERANCE = 1e-5  # of an aliased column's size: room for new rows that were stored in single precision
NEGLIGIBLE = 1e-7  # a column's part in a relation, on the same scale, that is only the regression's rounding
ZERO_COLUMN_SIZE = 1e-12  # a column of zeros has no units, so any value at all should break its relation


def with_dependencies(design: Design, problem: Problem, fit: Fit) -> Design:
    """The design, knowing the relations that made the fit drop columns."""
    if not fit.aliased.any():
        return design
    with engine.computing(problem):
        relations = _relations(design, problem, fit)
        if not len(relations):
            return design

        def largest(chunk: Chunk) -> float:
            return float(np.abs(chunk.matrix.matvec(relations)).max(initial=0.0))

        # Nearly collinear columns make the regression rough, and every training row must pass all the same.
        tolerance = max(TOLERANCE, 10 * max(problem.source.gather(largest)))
    if not problem.intercept:
        relations = np.insert(relations, 0, 0.0, axis=1)
    return replace(design, dependencies=tuple(map(tuple, (relations / tolerance).tolist())))


def _relations(design: Design, problem: Problem, fit: Fit) -> Floats:
    """A row for each combination, in the problem's columns. Each aliased column enters at a size of about 1."""
    centred, kept = problem.objective(), np.flatnonzero(~fit.aliased)
    (gram,) = centred.source.total(lambda chunk: (chunk.matrix.gram(np.ones(chunk.matrix.n_rows)),))
    centre, spreads = centred.coordinates.centre, np.sqrt(gram.diagonal() / problem.source.n_rows)
    factor = Cholesky(gram[np.ix_(kept, kept)])

    first = len(gram) - design.n_columns
    is_gap = np.pad(design.marks_gaps, (first, 0))
    is_enforced = fit.aliased & ~is_gap
    for term in design.terms:
        if term.name in design.binned_terms and len(term.factors) == 1:
            is_enforced[first + design.term_columns[term.name].start] = False
    aliased = np.flatnonzero(is_enforced)
    crossed, involves_gaps = gram[np.ix_(kept, aliased)], np.zeros(len(aliased), bool)
    for gap in kept[is_gap[kept]] if len(aliased) else ():
        slopes = factor.solve((kept == gap) * 1.0) @ crossed  # of each aliased column, on this one
        involves_gaps |= np.abs(slopes) * spreads[gap] > TOLERANCE * spreads[aliased]
    aliased = aliased[~involves_gaps]

    # Rounded to a power of ten, because a model file must not give away how many rows a rare level has.
    sizes = (spreads + np.abs(centre))[aliased]
    sizes = 10.0 ** np.ceil(np.log10(np.where(sizes > 0, sizes, ZERO_COLUMN_SIZE)))

    relations = np.zeros((min(len(aliased), N_COMBINATIONS), len(gram)))
    relations[:, aliased] = np.random.default_rng(0).uniform(0.5, 1.0, (len(relations), len(aliased))) / sizes
    for relation in relations:
        slopes = factor.solve(gram[np.ix_(kept, aliased)] @ relation[aliased])
        relation[kept] = np.where(np.abs(slopes) * spreads[kept] < NEGLIGIBLE, 0.0, -slopes)
        if problem.intercept:  # back from the centred columns
            constant = relation[0] - relation @ centre
            relation[0] = 0.0 if abs(constant) < NEGLIGIBLE else constant
    return relations
