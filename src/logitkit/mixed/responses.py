"""Every family as binomial rows, and those rows' losses and derivatives in eta."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.families import Family
from logitkit.families.ordinal import width_terms
from logitkit.kernels.effects import PIECE_DEGREE, write_interpolated_terms, write_logit_terms
from logitkit.links import LOGIT, Link

TABLE_REACH = 40.0  # in eta. Beyond it a loss is a line, or so large that its node has no weight
PIECES_PER_UNIT = 8  # for an error near 1e-14


@cache
def _loss_pieces(link: Link) -> Floats:
    """Polynomials through the link's own two losses at Chebyshev points, which a kernel can evaluate."""
    points = np.polynomial.chebyshev.chebpts1(PIECE_DEGREE + 1) / 2
    eta = (np.arange(2 * TABLE_REACH * PIECES_PER_UNIT) + 0.5 + points[:, None]) / PIECES_PER_UNIT - TABLE_REACH
    losses = -np.array([link.non_event(eta).log_probability, link.event(eta).log_probability])
    return np.linalg.solve(np.vander(points, increasing=True), losses).transpose(0, 2, 1).copy()


class Responses(NamedTuple):
    link: Link
    y: Floats  # the share of events
    weights: Floats  # all positive

    def write_terms(self, eta: Floats, terms: Floats) -> None:
        """Fill `terms` with the weighted losses, slopes and curvatures at each row of `eta`."""
        if self.link is LOGIT:
            write_logit_terms(eta, self.y, self.weights, terms)
            return
        for out, values in zip(terms, self.link.terms(eta, self.y), strict=True):
            np.multiply(values, self.weights, out=out)

    def writer_for_nodes(self, at_modes: Floats) -> Callable[[Floats, Floats], None]:
        """A compiled `write_terms` for nodes around `at_modes`, where quadrature spends nearly all its time."""
        if self.link is LOGIT:
            return self.write_terms
        if ((np.abs(at_modes) > TABLE_REACH / 2) & (self.y != (at_modes > 0))).any():
            return self.write_terms  # a row is so badly predicted that its nodes could leave the table
        pieces = _loss_pieces(self.link)
        return lambda eta, terms: write_interpolated_terms(pieces, TABLE_REACH, eta, self.y, self.weights, terms)

    def curvature_slopes(self, eta: Floats, curvatures: Floats) -> Floats:
        """The weighted third derivatives."""
        if self.link is LOGIT:
            return curvatures * np.tanh(-0.5 * eta)
        log_density_curvature, total = self.link.require_latent().log_density_curvature(eta), np.zeros(len(eta))
        for share, sign, side in ((self.y, -1, self.link.event(eta)), (1 - self.y, 1, self.link.non_event(eta))):
            slope = sign * side.pull
            curvature = slope * side.pull_growth
            total += share * (curvature * side.pull_growth + slope * (log_density_curvature + curvature))
        return total * self.weights


class BinomialRows(NamedTuple):
    """Rows whose loss, plus `width_loss`, is the family's. The matrix has a column for each of its parameters."""

    chunk: Chunk
    link: Link
    sources: Ints | None  # the caller's row behind each, unless they are the same rows
    inner_class_totals: Floats  # of the ordered classes that lie between two cuts

    def width_loss(self, coef: Floats) -> tuple[float, Floats, Floats]:
        """The part of an ordinal loss that is in the cuts alone, with its gradient and Hessian in the cuts."""
        totals = self.inner_class_totals
        differences = np.eye(len(totals)) - np.eye(len(totals), k=-1)
        loss, slopes, curvatures = width_terms(differences @ coef[len(coef) - len(totals) :], totals)
        return loss, slopes @ differences, differences.T * curvatures @ differences


def binomial_rows(chunk: Chunk, family: Family) -> BinomialRows:
    rows, sources = family.as_binomial(chunk)
    inner_class_totals = family.class_totals(chunk)[1:-1] if family.n_extras else np.zeros(0)
    return BinomialRows(rows, family.link, sources, inner_class_totals)
