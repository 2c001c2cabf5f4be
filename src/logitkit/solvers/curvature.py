"""Ways to solve H d = g, where H is a Hessian or a cheap stand-in for one.

Cholesky factorises H = L L'. Conjugate gradients need only products H v, and a stand-in to precondition them.
"""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.linalg.blas import dtrsv
from scipy.linalg.lapack import dpocon, dpotrf, dpotri, dpotrs, dtrtri

from logitkit.arrays import Floats
from logitkit.threads import one_blas_thread
from logitkit.tuning import MIN_SIZE_FOR_TRIANGULAR_SOLVES

MAX_DENSE_PARAMS = 6_000  # a Hessian of 288 MB, of which a fit holds several
WELL_CONDITIONED = 1e-8  # with a unit diagonal, a smallest eigenvalue above this leaves 8 digits in a solve
SINGLE_PRECISION_CONDITIONING = 1e-5  # below this, single precision has too few digits even for a preconditioner


class Curvature(Protocol):
    conditioning: float  # about the smallest eigenvalue, once the diagonal is scaled to 1

    def solve(self, gradient: Floats, negligible: float = 0.0) -> Floats:
        """H^-1 gradient.

        An iterative method may be rough if the step gains more than `negligible`, since other steps will follow. With
        an infinite `negligible`, it is as exact as it can be.
        """


class Cholesky:
    """`factor` is lower triangular. A singular matrix is damped until it factors, and has a `conditioning` of 0."""

    def __init__(self, hessian: Floats) -> None:
        diagonal = hessian.diagonal()
        self.scale = np.sqrt(diagonal)
        if len(diagonal) and not diagonal[diagonal.argmin()] > 0:  # on a short array, far quicker than `min`
            self.scale[~(diagonal > 0)] = 1.0
        self.factor, failed = dpotrf(self._scaled(hessian), 1, 1, 1)  # lower, with zeros above, and in place
        self.conditioning = 0.0 if failed else float(dpocon(self.factor, 1.0, "L")[0]) if len(diagonal) else 1.0
        if not self.conditioning > 1e-15:
            self.conditioning, scaled = 0.0, np.nan_to_num(self._scaled(hessian), posinf=0.0, neginf=0.0)
            for damping in 10.0 ** np.arange(-13, 6, 2):
                self.factor, failed = dpotrf(scaled + damping * np.eye(len(scaled)), 1, 1)
                if not failed:
                    break

    def _scaled(self, hessian: Floats) -> Floats:
        """With a unit diagonal, in LAPACK's order."""
        scaled = hessian / self.scale
        scaled /= self.scale[:, None]
        return scaled.T

    def solve(self, gradient: Floats, negligible: float = 0.0) -> Floats:
        # LAPACK's solve is made for many vectors, and repacks the factor first.
        if len(gradient) > MIN_SIZE_FOR_TRIANGULAR_SOLVES:
            half = dtrsv(self.factor, gradient / self.scale, lower=1)
            return dtrsv(self.factor, half, lower=1, trans=1) / self.scale
        return dpotrs(self.factor, gradient / self.scale, 1)[0] / self.scale if len(gradient) else gradient

    def inverse(self) -> Floats:
        with one_blas_thread():  # OpenBLAS threads this routine at any size, and then waits on a busy core
            lower = dpotri(self.factor, 1)[0] if len(self.scale) else self.factor
        whole = lower + lower.T
        np.fill_diagonal(whole, lower.diagonal())
        return whole / self.scale / self.scale[:, None]

    def inverse_root(self) -> Floats:
        """R such that R R' is the inverse."""
        if not len(self.scale):
            return self.factor
        return dtrtri(self.factor, 1)[0].T / self.scale[:, None]

    def log_determinant(self) -> float:
        return 2 * float(np.log(self.factor.diagonal() * self.scale).sum())


class CentredDiagonal:
    """The diagonal that the Hessian would have if each output's columns were centred."""

    conditioning = 1.0

    def __init__(self, diagonal: Floats, means: Floats) -> None:
        """`means` has a row per output, and is zero without an intercept. `diagonal` is flat, with any extras last."""
        centred, rows = diagonal.copy(), diagonal[: means.size].reshape(means.shape)
        centred[: means.size] = np.maximum(rows - rows[:, :1] * means**2, 1e-12 * rows).ravel()
        self.means, self.inverse = means, 1 / np.where(centred > 0, centred, np.inf)

    def solve(self, gradient: Floats, negligible: float = 0.0) -> Floats:
        step, means = gradient.copy(), self.means
        rows = step[: means.size].reshape(means.shape)
        rows -= means * rows[:, :1]
        step *= self.inverse
        rows[:, 0] -= np.vecdot(rows, means)
        return step


class BlockDiagonal:
    """A factored block for each output."""

    def __init__(self, blocks: Floats) -> None:
        self.factors = [Cholesky(block) for block in blocks]
        self.conditioning = min(factor.conditioning for factor in self.factors)

    def solve(self, gradient: Floats, negligible: float = 0.0) -> Floats:
        rows = gradient.reshape(len(self.factors), -1)
        return np.concatenate([factor.solve(row) for factor, row in zip(self.factors, rows, strict=True)])


class Differenced:
    """Turns a curvature with a row for every class into one for the classes' differences from the first."""

    def __init__(self, inner: Curvature, n_outputs: int) -> None:
        self.inner, self.n_outputs, self.conditioning = inner, n_outputs, inner.conditioning

    def solve(self, gradient: Floats, negligible: float = 0.0) -> Floats:
        first = -gradient.reshape(self.n_outputs, -1).sum(axis=0)
        rows = self.inner.solve(np.concatenate([first, gradient])).reshape(self.n_outputs + 1, -1)
        return (rows[1:] - rows[0]).ravel()


class ConjugateGradients:
    ROUGH, ACCURATE, EXACT = 1e-2, 1e-6, 1e-20  # how far the squared residual has to fall
    MAX_STEPS = 2_000
    conditioning = 1.0

    def __init__(self, times: Callable[[Floats], Floats], preconditioner: Curvature) -> None:
        self.times, self.precondition = times, preconditioner.solve

    def solve(self, gradient: Floats, negligible: float = 0.0) -> Floats:
        solution, residual = np.zeros_like(gradient), gradient.copy()
        direction = self.precondition(residual)
        size = first_size = float(residual @ direction)
        gain, accurate = 0.0, self.EXACT if negligible == np.inf else self.ACCURATE
        for n_steps in range(self.MAX_STEPS):
            if not size > first_size * (self.ROUGH if gain > negligible else accurate):
                break
            product = self.times(direction)
            curvature = float(direction @ product)
            if not curvature > 0:
                return solution if n_steps else direction
            length = size / curvature
            solution += length * direction
            residual -= length * product
            gain += 0.5 * length * size
            preconditioned = self.precondition(residual)
            size, previous = float(residual @ preconditioned), size
            direction = preconditioned + size / previous * direction
        return solution
