"""Batches that come sorted by label.

A fit to one class predicts it with certainty, so its rows have no curvature, and a quadratic taken there forgets them.
While batches differ from the earlier rows in their classes by more than chance, all are instead expanded at the fit
with no columns. For the logit link and the classes' shares p, the gradient and the Hessian there are

    g_k = p_k * sum(x) - sum(x in class k),      H = (diag(p) - p p') (x) X'X,

which hold only sums over the rows, so no order of the batches changes them. With the scatter within classes in place of
X'X, that quadratic's minimum is linear discriminant analysis. It estimates the logistic model's coefficients if the
columns are normal within classes (Efron 1975, JASA 70, 892-898), and usually predicts well if they are not.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri, entr, rel_entr

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.engine.batch_memory import Memory
from logitkit.engine.problem import Problem
from logitkit.families import Family
from logitkit.links import LOGIT
from logitkit.solvers.objective import Objective
from logitkit.solvers.quadratic_memory import DiagonalHessian, Quadratic, WholeHessian
from logitkit.solvers.symmetric import symmetrizer

MIN_SHARE = 1e-4  # of a class that has no rows yet, so that the sums can be read back from the Hessian
MIN_ROWS_PER_COLUMN = 2
SIGNIFICANCE = 1e-3  # of the test that a batch's classes differ from the earlier rows'


def is_sorted(batch: Problem, memory: Memory) -> bool:
    """Whether the stream began without half of its classes, and no batch since has looked like the rows before it."""
    family, totals, earlier = batch.family, batch.class_totals, memory.class_totals
    is_first = not (earlier.any() or memory.has_stand_ins)
    if not (is_first or memory.is_pooled) or family.link != LOGIT or not batch.intercept:
        return False
    if any(batch.source.gather(lambda chunk: chunk.offset is not None)):
        return False
    lacks_half = 2 * int(np.count_nonzero(earlier + totals)) <= family.n_classes
    expected = earlier + batch.observation_weight / 2
    deviance = 2 * rel_entr(totals, totals.sum() * expected / expected.sum()).sum() / batch.observation_weight
    differs = bool(deviance > chdtri(family.n_outputs, SIGNIFICANCE))
    if is_first:
        return lacks_half and differs
    # The batch that brings a class may end with only a few of its rows, so the next one decides.
    return lacks_half or differs or bool(totals[earlier == 0].any())


class PooledRows(NamedTuple):
    """Sums over all the rows so far, in working columns, of which the first is the intercept."""

    family: Family
    class_sums: Floats  # a row for each class
    gram: Floats  # X'X, or its diagonal
    class_totals: Floats

    @classmethod
    def of(cls, batch: Objective, memory: Memory, anchor: Floats) -> "PooledRows":
        """The batch's sums, and those in the memory, whose quadratic is about `anchor`."""
        family, hessian, is_whole = batch.family, memory.loss.hessian, memory.loss.is_whole

        def sums(chunk: Chunk) -> tuple[Floats, Floats]:
            matrix, weights = chunk.matrix, chunk.weights_or_ones()
            gram = matrix.gram(weights) if is_whole else matrix.gram_diagonal(weights)
            return matrix.rmatvec(family.class_shares(chunk)), gram

        class_sums, gram = batch.source.total(sums)
        if not memory.is_pooled:
            return cls(family, class_sums, gram, batch.class_totals)
        earlier = cls(family, class_sums, gram, memory.class_totals)
        shares, width = earlier.shares, len(gram)
        if isinstance(hessian, WholeHessian):
            earlier_gram = hessian.matrix[:width, :width] / (shares[1] * (1 - shares[1]))
            total = earlier_gram[0]
        else:
            curvature = shares[-1] * (1 - shares[-1])
            earlier_gram, total = hessian.squares[-1] / curvature, hessian.sums[-1] / curvature
        others = shares[1:, None] * total - memory.loss.after(earlier.null_params - anchor).gradient
        class_sums = class_sums + np.vstack([total - others.sum(axis=0), others])
        return cls(family, class_sums, gram + earlier_gram, batch.class_totals + memory.class_totals)

    @property
    def shares(self) -> Floats:
        shares = np.maximum(self.class_totals / self.class_totals.sum(), MIN_SHARE)
        return shares / shares.sum()

    @property
    def null_params(self) -> Floats:
        coef = np.zeros((self.family.n_outputs, len(self.gram)))
        coef[:, 0] = self.family.null_intercepts(self.shares)
        return coef.ravel()

    def expansion(self, params: Floats) -> Quadratic:
        """The loss's expansion at the fit with no columns, written about `params`."""
        return self._quadratic(self.gram).after(params - self.null_params)

    def discriminant(self, params: Floats, observation_weight: float) -> Quadratic:
        """Likewise, with the scatter between the classes' means taken out of the Hessian.

        With few rows for each column, much of that scatter is chance, and less is taken out.
        """
        columns_per_row = len(self.gram) * observation_weight / self.class_totals.sum()
        share = max(1 - MIN_ROWS_PER_COLUMN * columns_per_row, 0.0)
        scaled = self._deviations() * np.sqrt(self.class_totals)[:, None]
        between = scaled.T @ scaled if self.gram.ndim == 2 else np.square(scaled).sum(axis=0)
        return self._quadratic(self.gram - share * between).after(params - self.null_params)

    def with_intercepts(self, params: Floats, observation_weight: float) -> Floats:
        """The same slopes with Bayes's intercepts for normal classes. A class with no rows counts as half of one."""
        totals, mean = np.maximum(self.class_totals, observation_weight / 2), self._mean()
        coef = np.vstack([np.zeros(len(mean)), self.family.coef(params)])
        coef[:, 0] = 0.0
        coef -= self.shares @ coef
        coef[:, 0] = np.log(totals) - np.vecdot(coef, mean + self._deviations() / 2)
        slopes = self.family.coef(params)[:, 1:]  # as they were, so that a lasso's zeros stay exact
        return np.column_stack([coef[1:, 0] - coef[0, 0], slopes]).ravel()

    def _mean(self) -> Floats:
        return self.class_sums.sum(axis=0) / self.class_totals.sum()

    def _deviations(self) -> Floats:
        """Each class's mean less the mean of all rows, and 0 for a class with none."""
        totals = self.class_totals[:, None]
        return np.where(totals > 0, self.class_sums / totals - self._mean(), 0.0)

    def _quadratic(self, gram: Floats) -> Quadratic:
        family, shares, total = self.family, self.shares, self.class_sums.sum(axis=0)
        hessian: WholeHessian | DiagonalHessian
        if gram.ndim == 2:
            hessian = WholeHessian(family, True, np.kron((np.diag(shares) - np.outer(shares, shares))[1:, 1:], gram))
        else:
            curvatures = (shares * (1 - shares))[-len(symmetrizer(family)) :, None]
            hessian = DiagonalHessian(family, True, curvatures * gram, curvatures * total)
        value = float(entr(shares).sum() * self.class_totals.sum())
        return Quadratic(value, shares[1:, None] * total - self.class_sums[1:], hessian)
