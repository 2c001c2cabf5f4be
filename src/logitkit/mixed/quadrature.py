"""The integral of exp(-h(u)) over the effects of a block, by Laplace's method or by adaptive quadrature.

With H = L L' at the mode and R = inverse(L)', put u = mode + R z. For a rule with nodes z_k and weights w_k,

    loss = log det L - log sum_k w_k exp(|z_k|^2 / 2 - h(mode + R z_k)),

and one node at zero is Laplace's h(mode) + log det L. Write E for the mean over the nodes, weighted by the terms of
that sum. A change of the parameters moves h itself, the mode and H:

    d loss = E[dh] + E[grad h]' d mode + trace(C dH) / 2,    C = R (I - G) R',

where G is symmetric and has the lower triangle of E[z (R' grad h)']. For Laplace's method, C = inverse(H).

Liu and Pierce (1994), "A note on Gauss-Hermite quadrature"; Pinheiro and Chao (2006), "Efficient Laplacian and adaptive
Gaussian quadrature algorithms for multilevel generalized linear mixed models".
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from logitkit.arrays import Floats
from logitkit.kernels import effects as kernels
from logitkit.mixed.modes import Block, Mode
from logitkit.mixed.rules import product_rule
from logitkit.tuning import MIXED_BATCH_ENTRIES


class Integral(NamedTuple):
    """The loss, and the parts of its derivative that depend on the rule."""

    loss: float
    mean_slopes: Floats  # E[slope] of each row
    mean_score: Floats  # E[grad h]
    sensitivity: Floats  # C, in the pattern of H
    factor_gradient: Floats  # E[Z' slopes (u - mode)'], the part of E[dh / d Lambda] that the mode leaves out


def laplace(mode: Mode) -> Integral:
    loss, size = mode.penalized_loss + mode.precision.half_log_determinant(), len(mode.loadings)
    return Integral(loss, mode.terms[1], mode.score.copy(), mode.precision.inverse(), np.zeros((size, size)))


def information_at_mode(block: Block, mode: Mode) -> Floats:
    """X' W X - X' W A inverse(H) A' W X: Laplace's Hessian in the coefficients, but for the change in log det H."""
    pattern, curvatures = block.pattern, mode.terms[2]
    columns = zip(pattern.effects, pairwise(pattern.bounds.tolist()), mode.loadings, strict=True)
    cross = np.vstack([block.matrix.sums_by_group(own - a, b - a, x * curvatures) for own, (a, b), x in columns])
    return block.matrix.gram(curvatures) - mode.precision.solve(cross.T) @ cross


class Quadrature:
    """For a block with one grouping factor. The last axis of every small array runs over the groups."""

    def __init__(self, block: Block, mode: Mode, n_points: int) -> None:
        self.block, self.mode, self.size = block, mode, len(mode.loadings)
        self.nodes, self.weights = product_rule(n_points, self.size)
        self.groups, self.modes = block.pattern.effects[0], mode.u.reshape(self.size, -1)
        self.scales = mode.precision.scales()
        self.at_mode = self._group_sums(mode.terms[:1])[0] + 0.5 * np.einsum("ag,ag->g", self.modes, self.modes)

        # No node's h is under the mode's, so these sums cannot overflow.
        moments = np.zeros((self.size + 1, self.size + 1, len(self.at_mode)))
        self.slope_moments = np.zeros((self.size + 1, len(self.groups)))  # mass E[slope], and then mass E[z slope]
        for nodes, masses, terms in self._batches():
            kernels.add_node_moments(self.groups, nodes, masses, terms[1], moments, self.slope_moments)
        self.mass = moments[0, 0]
        self.mean_z, self.mean_zz = moments[1:, 0] / self.mass, _symmetrized(moments[1:, 1:] / self.mass)
        self.mean_slopes = self.slope_moments[0] / self.mass.take(self.groups)

    def integral(self, factor: Floats) -> Integral:
        block, size, modes, scales = self.block, self.size, self.modes, self.scales
        # E[z_b Z_j' slopes] as [b, j], with z_0 = 1 first; from it, E[z_b (grad h)_a] in the same way.
        by_column = self._group_sums((self.slope_moments[:, None] * block.columns).reshape(-1, len(self.groups)))
        by_column = by_column.reshape(size + 1, size, -1) / self.mass
        scores = np.einsum("bjg,ja->bag", by_column, factor)
        scores[0] += modes + np.einsum("cag,cg->ag", scales, self.mean_z)
        scores[1:] += self.mean_z[:, None] * modes + np.einsum("cag,bcg->bag", scales, self.mean_zz)

        inner = _symmetrized(np.eye(size)[:, :, None] - np.einsum("acg,bcg->abg", scores[1:], scales))
        sensitivity = block.pattern.new_values()
        places = block.pattern.square_places(slice(0, size), block.first_rows[0])
        sensitivity[places] = np.einsum("cag,cbg->abg", scales, np.einsum("cdg,dbg->cbg", inner, scales))

        loss = float(np.add.reduce(self.at_mode - np.log(self.mass))) + self.mode.precision.half_log_determinant()
        factor_gradient = np.ascontiguousarray(np.einsum("bjg,bag->ja", by_column[1:], scales))
        return Integral(loss, self.mean_slopes, scores[0].flatten(), sensitivity, factor_gradient)

    def coef_information(self) -> Floats:
        """Louis's (1982) X' E[W] X - Var[X' slopes], which is the Hessian in the coefficients if the rule is exact."""
        matrix, groups = self.block.matrix, self.groups.astype(np.intp)
        curvatures, variance = np.zeros(len(groups)), np.zeros((matrix.n_columns,) * 2)
        for _, masses, terms in self._batches():
            for shares, slopes, at_node in zip(masses / self.mass, terms[1], terms[2], strict=True):
                curvatures += shares.take(groups) * at_node
                scores = matrix.sums_by_group(groups, len(shares), slopes - self.mean_slopes)
                variance += scores.T * shares @ scores
        return matrix.gram(np.maximum(curvatures, 0.0)) - variance

    def _batches(self) -> Iterator[tuple[Floats, Floats, Floats]]:
        """Some nodes, each group's term of the sum at each, and the rows' terms. The next batch overwrites them."""
        mode, n_rows, scratch = self.mode, len(self.groups), np.empty(len(self.at_mode))
        spreads = np.zeros((self.size, n_rows))  # d eta / dz
        for scale, spread in zip(self.scales, spreads, strict=True):
            kernels.write_eta(self.block.pattern.effects, mode.loadings, scale.reshape(-1), spread, spread)
        write_terms = self.block.responses.writer_for_nodes(mode.eta)
        batch = min(max(MIXED_BATCH_ENTRIES // n_rows, 1), len(self.nodes))
        space = np.empty(4 * batch * n_rows)
        for first in range(0, len(self.nodes), batch):
            nodes, weights = self.nodes[first : first + batch], self.weights[first:]
            arrays = space[: 4 * len(nodes) * n_rows].reshape(4, len(nodes), n_rows)
            eta, terms = arrays[0], arrays[1:]
            kernels.write_node_etas(mode.eta, spreads, nodes, eta)
            write_terms(eta, terms)
            masses = self._group_sums(terms[0])
            kernels.write_node_masses(nodes, weights, self.modes, self.scales, self.at_mode, masses, scratch)
            yield nodes, masses, terms

    def _group_sums(self, values: Floats) -> Floats:
        sums = np.empty((len(values), self.modes.shape[1]))
        kernels.write_group_sums(self.block.outer_bounds, values, sums)
        return sums


def _symmetrized(lower: Floats) -> Floats:
    """Make each group's matrix symmetric, in place."""
    for a in range(1, len(lower)):
        lower[:a, a] = lower[a, :a]
    return lower
