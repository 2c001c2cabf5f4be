"""The negative marginal log-likelihood and its exact gradient, in the coefficients followed by `theta`.

`quadrature` gives d loss = E[dh] + E[grad h]' d mode + trace(C dH) / 2. The mode's own equation gives d mode, and one
solve with H stands for all the parameters (the adjoint method). With w' for the rows' third derivatives, and a_i for
the rows of A,

    t_i = w'_i a_i' C a_i / 2,    v = inverse(H) (E[grad h] + A' t),    r = E[slopes] + t - W A v,
    d loss / d coef = X' r,
    d loss / d Lambda = sum_i z_i (r_i mode - slope_i v + w_i C a_i + E[slope_i (u - mode)])'.

Kristensen, Nielsen, Berg, Skaug and Bell (2016), "TMB: automatic differentiation and Laplace approximation".
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from logitkit import threads
from logitkit.arrays import Floats
from logitkit.kernels import effects as kernels
from logitkit.mixed.modes import Block, Effects, Mode
from logitkit.mixed.nesting import Nesting, independent_blocks
from logitkit.mixed.quadrature import Quadrature, information_at_mode, laplace
from logitkit.mixed.responses import BinomialRows
from logitkit.mixed.terms import CovarianceFactor, RandomTerm, standardized
from logitkit.tuning import MIN_MIXED_THREAD_ROWS

MIN_LOUIS_POINTS = 5  # with fewer, the variance over the nodes is a worse guide than the curvature at the mode
MAX_PARALLEL_ENTRIES = 1 << 25  # of dense corners that are held at once


class Point(NamedTuple):
    """Outside the model, the value is infinite and the rest means nothing."""

    params: Floats
    n_points: int  # of the quadrature, for each effect
    value: float  # the loss
    gradient: Floats
    modes: list[Effects]  # one for each block


class MarginalLikelihood:
    """Its `terms` are the caller's, standardised and in `order`: the nested ones, and then the crossed."""

    def __init__(self, data: BinomialRows, terms: Sequence[RandomTerm], nesting: Nesting, n_jobs: int | None) -> None:
        self.data, self.nesting, self.n_jobs = data, nesting, n_jobs
        self.order, n_nested = nesting.chain + nesting.crossed, len(nesting.chain)
        weights = data.chunk.weights_or_ones()
        self.terms, self.transforms = zip(*(standardized(terms[k], weights) for k in self.order), strict=True)
        self.factor, self.n_rows, self.n_coef = CovarianceFactor(self.terms), len(weights), data.chunk.matrix.n_columns
        self.rows = independent_blocks(self.terms[:n_nested], may_split=not nesting.crossed)
        self.blocks = threads.each(lambda rows: Block(data, self.terms, n_nested, rows), self.rows, n_jobs)
        self.cuts = slice(self.n_coef - len(data.inner_class_totals), self.n_coef)
        self.pivots = self.n_coef + self.factor.diagonal  # where Lambda's diagonal is among the parameters

    def split(self, params: Floats) -> tuple[Floats, Floats]:
        """The coefficients, and Lambda."""
        return params[: self.n_coef], self.factor.matrix(params[self.n_coef :])

    def at(self, params: Floats, n_points: int, near: Point | None = None) -> Point:
        """The search for the modes starts from those of `near`."""
        coef, factor = self.split(params)

        def evaluate(k: int) -> tuple[Effects, float, Floats] | None:
            block = self.blocks[k]
            if (mode := block.mode(coef, factor, near and near.modes[k])) is None:
                return None
            return Effects(mode.u, mode.precision), *self._loss_and_gradient(block, mode, factor, n_points)

        loss, gradient, modes = 0.0, np.zeros(len(params)), []
        if len(self.data.inner_class_totals):
            loss, gradient[self.cuts], _ = self.data.width_loss(coef)
        for part in threads.each(evaluate, range(len(self.blocks)), self.n_jobs):
            if part is None:
                return Point(params, n_points, np.inf, gradient * np.nan, [])
            modes.append(part[0])
            loss += part[1]
            gradient += part[2]
        return Point(params, n_points, loss if np.isfinite(loss + gradient.sum()) else np.inf, gradient, modes)

    def _loss_and_gradient(self, block: Block, mode: Mode, factor: Floats, n_points: int) -> tuple[float, Floats]:
        integral = laplace(mode) if n_points == 1 else Quadrature(block, mode, n_points).integral(factor)
        pattern, score, factor_gradient = block.pattern, integral.mean_score, integral.factor_gradient
        residuals = block.responses.curvature_slopes(mode.eta, mode.terms[2])
        products = np.zeros((len(factor) + 1, len(residuals)))
        kernels.add_leverage_terms(
            pattern.effects, pattern.places, mode.loadings, integral.sensitivity, residuals, products, score
        )
        residuals += integral.mean_slopes
        adjoint = mode.precision.solve(score)
        kernels.add_gradient_terms(
            pattern.effects, mode.loadings, block.columns, mode.u, adjoint, mode.terms, products, residuals,
            factor_gradient,
        )  # fmt: skip
        return integral.loss, np.concatenate([block.matrix.rmatvec(residuals), self.factor.entries(factor_gradient)])

    def coef_information(self, point: Point) -> Floats:
        """Nearly the Hessian in the coefficients, for the cost of one or two evaluations."""
        coef, factor = self.split(point.params)

        def of_block(k: int) -> Floats:
            block = self.blocks[k]
            mode = block.mode(coef, factor, point.modes[k])
            assert mode is not None
            if point.n_points < MIN_LOUIS_POINTS:
                return information_at_mode(block, mode)
            return Quadrature(block, mode, point.n_points).coef_information()

        information = np.add.reduce(threads.each(of_block, range(len(self.blocks)), self.n_jobs))
        if len(self.data.inner_class_totals):
            information[self.cuts, self.cuts] += self.data.width_loss(coef)[2]
        return information

    def n_parallel_points(self) -> int:
        """How many evaluations are worth making at once. Where there are several blocks, those have the threads."""
        if len(self.blocks) > 1 or self.n_rows < MIN_MIXED_THREAD_ROWS:
            return 1
        n_corners = MAX_PARALLEL_ENTRIES // max(self.blocks[0].pattern.n_dense, 1) ** 2
        return min(threads.count(self.n_jobs), max(n_corners, 1))

    def squared_modes(self, point: Point) -> Floats:
        """|u|^2 over the effects of each random column."""
        pairs = zip(self.blocks, point.modes, strict=True)
        return np.add.reduce([np.add.reduceat(np.square(mode.u), block.pattern.bounds[:-1]) for block, mode in pairs])
