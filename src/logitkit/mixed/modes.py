"""A block of rows, and the conditional modes of its random effects.

With eta = X coef + offset + A u and A = Z Lambda, the mode minimises the penalised loss

    h(u) = sum(loss(eta)) + |u|^2 / 2,    whose gradient is A' slopes + u and whose Hessian is H = I + A' W A.

h is strictly convex, and Newton's method finds its minimum. This is the penalised iteratively reweighted least squares
of Bates, Maechler, Bolker and Walker (2015), with the observed curvatures W.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.kernels import effects as kernels
from logitkit.mixed.nesting import run_bounds
from logitkit.mixed.precision import Pattern, Precision
from logitkit.mixed.responses import BinomialRows, Responses
from logitkit.mixed.terms import RandomTerm
from logitkit.solvers.line_search import ROUNDING

MODE_TOLERANCE = 1e-10  # on a step in u. Differences of the gradient, over steps near 1e-6, rely on it
NOISE_TOLERANCE = 1e-6  # a shorter Newton step that does not shrink is rounding error, as with billions of trials
MAX_MODE_STEPS = 200
MIN_CONTRACTION = 0.3  # an old dense factor is used for as long as each step is under this share of the last


class Effects(NamedTuple):
    """What is kept of a mode, from which a nearby one is soon found. Unlike a `Mode`, it has nothing for each row."""

    u: Floats
    precision: Precision


class Mode(NamedTuple):
    u: Floats
    loadings: Floats  # the entries of A
    eta: Floats
    terms: Floats  # the rows' losses, slopes and curvatures
    penalized_loss: float
    score: Floats  # what is left of its gradient
    precision: Precision


class Block:
    """Rows that share no group with any other block's. The first `n_nested` terms are the chain."""

    def __init__(self, data: BinomialRows, terms: Sequence[RandomTerm], n_nested: int, rows: Ints) -> None:
        chunk, terms = data.chunk.take(rows), [term.take(rows) for term in terms]
        self.matrix, self.offset = chunk.matrix, chunk.offset
        self.responses = Responses(data.link, np.asarray(chunk.y, float), np.asarray(chunk.weights_or_ones(), float))
        self.columns = np.concatenate([term.columns for term in terms])
        self.column_reach = np.abs(self.columns).max(axis=1)

        self.first_rows: list[Ints] = []  # of each term's groups
        codes, sizes = [], []
        for k, term in enumerate(terms):
            if k < n_nested:
                self.outer_bounds = run_bounds(term.codes)  # those of the outermost term are kept
                first = self.outer_bounds[:-1]
                own_codes = np.repeat(np.arange(len(first)), np.diff(self.outer_bounds))
            else:
                first, own_codes = np.unique(term.codes, return_index=True, return_inverse=True)[1:]
            self.first_rows.append(first)
            codes += [own_codes] * len(term.columns)
            sizes += [len(first)] * len(term.columns)
        self.groups = [term.codes[first] for term, first in zip(terms, self.first_rows, strict=True)]
        self.pattern = Pattern(codes, sizes, sum(len(term.columns) for term in terms[:n_nested]))

        # Effects that depend on each other form a cluster: an outermost group, or everything if terms are crossed.
        self.cluster_starts = np.zeros(1, np.intp) if self.pattern.n_dense else self.outer_bounds[:-1]
        self.clusters = np.zeros(self.pattern.n_effects, np.intp)
        if not self.pattern.n_dense:
            outer = [codes[-1][first] for first in self.first_rows]
            self.clusters = np.concatenate([outer[k] for k, term in enumerate(terms) for _ in term.columns])

    def mode(self, coef: Floats, factor: Floats, start: Effects | None) -> Mode | None:
        """None means that the loss overflows."""
        pattern, n_rows = self.pattern, self.matrix.n_rows
        u, precision = start or (np.zeros(pattern.n_effects), None)
        fixed = self.matrix.matvec(coef)
        if self.offset is not None:
            fixed += self.offset
        loadings, score = np.empty(self.columns.shape), np.empty(len(u))
        kernels.write_loadings(factor, self.columns, loadings)
        eta_row, terms_row = np.empty((1, n_rows)), np.empty((3, 1, n_rows))
        eta, terms = eta_row[0], terms_row[:, 0]
        reach = float(np.add.reduce(self.column_reach @ np.abs(factor)))  # no eta moves by more, per unit of u

        lowest, last_size, last_newton_size, step = np.inf, np.inf, np.inf, None
        for _ in range(MAX_MODE_STEPS):
            kernels.write_eta(pattern.effects, loadings, u, fixed, eta)
            self.responses.write_terms(eta_row, terms_row)
            loss = kernels.write_score(pattern.effects, loadings, u, terms, score)
            if not loss <= lowest * (1 + ROUNDING):
                if step is None:
                    return None
                step *= 0.5
                u, last_size = u + step, 0.0
                continue
            size = 0.0
            if pattern.n_dense and precision is not None:
                step = precision.solve(score)
                size = np.maximum.reduce(np.abs(step))
            if not MODE_TOLERANCE < size < MIN_CONTRACTION * last_size:
                precision = Precision(pattern, loadings, terms[2])
                step = precision.solve(score)
                size = np.maximum.reduce(np.abs(step))
                if size <= MODE_TOLERANCE or last_newton_size / 2 < size < NOISE_TOLERANCE:
                    return Mode(u, loadings, eta, terms, loss, score, precision)
                if not size < np.inf:
                    return None
                last_newton_size = size
            assert step is not None
            if size * reach > 1:
                step *= self._damping(loadings, step)
            u, lowest, last_size = u - step, loss, size
        return None

    def _damping(self, loadings: Floats, step: Floats) -> Floats:
        """A curvature holds for about one unit of eta, so cut each cluster's longer move d to 1 + log(d)."""
        moves = np.zeros(self.matrix.n_rows)
        kernels.write_eta(self.pattern.effects, loadings, step, moves, moves)
        longest = np.maximum(np.maximum.reduceat(np.abs(moves), self.cluster_starts), 1.0)
        return ((1 + np.log(longest)) / longest)[self.clusters]
