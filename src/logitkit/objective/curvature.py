"""Two ways to divide by a Hessian: factor it, or multiply by it until conjugate gradients have the answer."""

from collections.abc import Callable
from typing import Protocol

import numpy as np
from scipy.linalg.lapack import dpocon, dpotrf, dpotri, dpotrs

from logitkit.arrays import Floats

MAX_DENSE_PARAMS = 6_000  # a Hessian of 288 MB, of which a fit holds several
WELL_CONDITIONED = 1e-8  # with a unit diagonal, a smallest eigenvalue above this leaves 8 digits in a solve


class Curvature(Protocol):
    conditioning: float  # about the smallest eigenvalue, once the diagonal is scaled to 1

    def solve(self, gradient: Floats, negligible: float = 0.0) -> Floats:
        """H^-1 gradient. An approximate method must be accurate if it predicts a gain of `negligible` or less."""


class Cholesky:
    """A singular matrix is damped until it factors, and has a `conditioning` of 0."""

    def __init__(self, hessian: Floats) -> None:
        diagonal = hessian.diagonal()
        self.scale = np.sqrt(diagonal)
        if not np.minimum.reduce(diagonal, initial=1.0) > 0:
            self.scale[~(diagonal > 0)] = 1.0
        scaled = hessian / self.scale
        scaled /= self.scale[:, None]
        self.factor, failed = dpotrf(scaled.T, 1, 0)
        self.conditioning = 0.0 if failed else float(dpocon(self.factor, 1.0, "L")[0]) if len(scaled) else 1.0
        if not self.conditioning > 1e-15:
            self.conditioning, scaled = 0.0, np.nan_to_num(scaled, posinf=0.0, neginf=0.0)
            for damping in 10.0 ** np.arange(-13, 6, 2):
                self.factor, failed = dpotrf(scaled + damping * np.eye(len(scaled)), 1, 0)
                if not failed:
                    break

    def solve(self, gradient: Floats, negligible: float = 0.0) -> Floats:
        return dpotrs(self.factor, gradient / self.scale, 1)[0] / self.scale if len(gradient) else gradient

    def inverse(self) -> Floats:
        lower = np.tril(dpotri(self.factor, 1)[0]) if len(self.scale) else self.factor
        return (lower + np.tril(lower, -1).T) / self.scale / self.scale[:, None]

    def log_determinant(self) -> float:
        return 2 * float(np.log(self.factor.diagonal() * self.scale).sum())


class ConjugateGradients:
    """Preconditioned by the diagonal that the Hessian would have if each output's columns were centred."""

    ROUGH, ACCURATE = 1e-2, 1e-6  # how far the squared residual has to fall
    MAX_STEPS = 2_000

    def __init__(self, times: Callable[[Floats], Floats], diagonal: Floats, means: Floats) -> None:
        """`diagonal` and `means` have a row per output. The means are zero if there is no intercept."""
        self.times, self.means = times, means
        centred = np.maximum(diagonal - diagonal[:, :1] * means**2, 1e-12 * diagonal)
        self.conditioning = 1.0
        self.inverse_diagonal = 1 / np.where(centred > 0, centred, np.inf)

    def precondition(self, residual: Floats) -> Floats:
        residual = residual.reshape(self.means.shape)
        step = (residual - residual[:, :1] * self.means) * self.inverse_diagonal
        step[:, 0] -= np.einsum("kj,kj->k", step, self.means)
        return step.ravel()

    def solve(self, gradient: Floats, negligible: float = 0.0) -> Floats:
        solution, residual = np.zeros_like(gradient), gradient.copy()
        direction = self.precondition(residual)
        size = first_size = float(residual @ direction)
        gain = 0.0
        for n_steps in range(self.MAX_STEPS):
            if not size > first_size * (self.ROUGH if gain > negligible else self.ACCURATE):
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
