"""Tests that an ordinal model's odds are proportional (Peterson and Harrell 1990).

The larger model gives each cut j between classes its own coefficients: logit P(y > j) = x'theta[j] + offset. The fit is
the case in which they differ only in their intercepts. A hypothesis frees some columns, whose departures are their
coefficients at the later cuts less those at the first. Everything here is in the engine's working columns.
"""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from logitkit import engine
from logitkit.arrays import Floats, Ints
from logitkit.chunk import Chunk
from logitkit.dataset.dataset import Dataset
from logitkit.design.values import listed
from logitkit.errors import DataGone, InputError
from logitkit.inference.optimum import Optimum
from logitkit.inference.significance import Test, Untestable, all_zero, chi_squared
from logitkit.links import LOGIT, logit_terms
from logitkit.render import format_p, p_clause
from logitkit.solvers.curvature import Cholesky

OVERALL = "overall"
SIGNIFICANT = 0.05  # a summary speaks of a test with a p-value under this
MAX_PARAMS = 2_000  # of the larger model
MAX_PARAMS_UNASKED = 300  # a summary does not wait for the test of a larger one
MAX_STEPS = 30
FLAT = 1e-4  # of the curvature at the fit: with less, the larger model's likelihood has no peak


class _FreeCuts:
    """One chunk's loss in the larger model. It has what `Scores` needs of a `ChunkLoss`, and `at` is a family's.

    As in `OrdinalLoss`, P(y) = P(above the lower cut) * P(below the upper cut) * (1 - exp(-width)).
    """

    def __init__(self, chunk: Chunk, params: Floats) -> None:
        self.chunk, self.weights = chunk, chunk.weights_or_ones()
        theta = params.reshape(-1, chunk.matrix.n_columns)
        self.eta = chunk.matrix.matvec(theta) + (0.0 if chunk.offset is None else chunk.offset)  # [cut, row]
        cuts = np.arange(len(theta))[:, None]
        is_above = chunk.y == cuts + 1
        touches = (is_above | (chunk.y == cuts)) * self.weights
        losses, slopes, curvatures = logit_terms(self.eta, is_above.astype(np.float64))
        widths = np.where(is_above[:-1], -np.diff(self.eta, axis=0), np.inf)  # of each middle class, in its own rows
        pulls = 1 / np.expm1(widths)
        self.loss = float(np.sum(losses * touches) - np.sum(np.log(-np.expm1(-widths)) @ self.weights))
        self.slopes, self.curvatures = slopes * touches, curvatures * touches
        self.slopes[:-1] -= pulls * self.weights
        self.slopes[1:] += pulls * self.weights
        self.width_curvatures = pulls * (1 + pulls) * self.weights
        self.gradient = chunk.matrix.rmatvec(self.slopes).ravel()

    @classmethod
    def at(cls, chunk: Chunk, params: Floats) -> "_FreeCuts":
        return cls(chunk, params)

    def extras_slopes(self) -> None:
        return None

    def hessian(self) -> Floats:
        return self._blocks(self.curvatures, self.width_curvatures)

    def information(self) -> Floats:
        """The expected Hessian, which unlike the observed one has full rank where a level lacks some class."""
        above, below = LOGIT.probability(self.eta), LOGIT.probability(-self.eta)
        widths = -np.diff(self.eta, axis=0)
        middle = above[:-1] * below[1:] * -np.expm1(-widths)
        chances, pulls = np.vstack([below[:1], middle, above[-1:]]) * self.weights, 1 / np.expm1(widths)
        return self._blocks(above * below * (chances[:-1] + chances[1:]), pulls * (1 + pulls) * chances[1:-1])

    def _blocks(self, of_cuts: Floats, of_widths: Floats) -> Floats:
        """From each row's curvatures in the cuts, and in the widths between neighbouring cuts."""
        matrix, n_cuts = self.chunk.matrix, len(of_cuts)
        blocks = np.zeros((n_cuts, matrix.n_columns) * 2)
        for cut, curvatures in enumerate(of_cuts):
            blocks[cut, :, cut] = matrix.gram(curvatures)
        for cut, curvatures in enumerate(of_widths):
            pair = slice(cut, cut + 2)
            blocks[pair, :, pair] += np.einsum("ab,ij->aibj", [[1, -1], [-1, 1]], matrix.gram(curvatures))
        return blocks.reshape(len(self.gradient), -1)


class Departures:
    """`hypotheses` are the working columns of all the terms together, and then those of each term."""

    def __init__(self, dataset: Dataset, optimum: Optimum) -> None:
        self.dataset, self.problem, self.source = dataset, optimum.problem, optimum.fit.objective.source
        self.n_cuts, self.n_columns = dataset.family.n_thresholds, self.source.n_columns
        if self.n_cuts < 2 or self.n_columns < 2:
            raise InputError(
                "With two classes or no predictor, odds are always proportional. There is nothing to test."
            )
        if self.n_cuts * self.n_columns > MAX_PARAMS:
            raise InputError(
                f"An odds ratio at each threshold would make {self.n_cuts * self.n_columns:,} coefficients, and this "
                f"test allows {MAX_PARAMS:,}. Merge some of the outcome's classes, or use fewer terms."
            )
        params = optimum.fit.solution.params
        theta = np.tile(params[: self.n_columns], (self.n_cuts, 1))
        theta[1:, 0] -= params[self.n_columns :]
        self.fitted = theta.ravel()
        is_kept = ~np.isnan(optimum.model.coef)
        working = np.cumsum(is_kept)  # the first working column is the constant
        self.hypotheses = [(OVERALL, working[is_kept])]
        self.hypotheses += [(name, working[own][is_kept[own]]) for name, own in dataset.design.term_columns.items()]

    def _total(self, theta: Floats, expected: bool) -> tuple[Any, ...]:
        def sums(chunk: Chunk) -> tuple[float, Floats, Floats]:
            local = _FreeCuts(chunk, theta)
            return local.loss, local.gradient, local.information() if expected else local.hessian()

        with engine.computing(self.problem):
            return self.source.total(sums)

    @cached_property
    def _at_fit(self) -> tuple[Any, ...]:
        return self._total(self.fitted, expected=True)

    def _axes(self, columns: Ints) -> Floats:
        """The directions in theta of the fit's own parameters and then of the departures, as columns.

        Each is made orthogonal to those before it and of length 1, by the information. So the scores along the last
        ones are independent and standard normal, and allow for the fit's own parameters being estimates.
        """
        cuts, units = np.eye(self.n_cuts), np.eye(self.n_columns)
        shared, freed = np.kron(np.ones((self.n_cuts, 1)), units), np.kron(cuts[:, 1:], units[:, columns])
        directions = np.hstack([shared, np.kron(cuts[:, 1:], units[:, :1]), freed])
        information = directions.T @ self._at_fit[2] @ directions
        scale = np.sqrt(information.diagonal())
        return np.linalg.solve(np.linalg.cholesky(information / np.outer(scale, scale)), (directions / scale).T).T

    @cached_property
    def _meat(self) -> tuple[Floats, int | None]:
        """The variance of the total score by the fit's own covariance, and the degrees of freedom that go with it."""
        if self.dataset.sampling.cov == "model":
            return self._at_fit[2], None
        from logitkit.inference.covariance import MEATS  # which loads SciPy's sparse arrays
        from logitkit.inference.scores import Scores

        scores = Scores(self.source, _FreeCuts, self.fitted)  # type: ignore[arg-type]
        with engine.computing(self.problem):
            meat = MEATS[self.dataset.sampling.cov](scores, self.dataset, Cholesky(self._at_fit[2]).inverse_root())
        return meat.matrix, meat.df_resid

    def score_test(self, columns: Ints) -> Test:
        """It needs no refit. With a robust covariance it is the generalised score test (Boos 1992)."""
        df, (meat, df_resid) = (self.n_cuts - 1) * len(columns), self._meat
        if not df:
            return chi_squared(0, 0)
        try:
            axes = self._axes(columns)[:, -df:]
            variances, directions = np.linalg.eigh(axes.T @ meat @ axes)
            variances[variances < 1e-10 * variances[-1]] = 0.0  # rounding, in directions that few clusters do not reach
            if df_resid is not None and df > df_resid:
                raise Untestable
            return all_zero(self._at_fit[1] @ axes, directions * np.sqrt(variances), df, df_resid)
        except (Untestable, np.linalg.LinAlgError):
            return Test(np.nan, df, np.nan)

    def likelihood_ratio(self, columns: Ints) -> Test | None:
        """None if the larger model has no estimate, as when some level of a freed category lacks a class."""
        from scipy.optimize import minimize

        score = self.score_test(columns)
        if not score.df or np.isnan(score.statistic):
            return None
        axes = self._axes(columns)

        @lru_cache(maxsize=2)  # the minimiser asks for the Hessian apart from the loss, and each is a pass
        def at(point: bytes) -> tuple[float, Floats, Floats]:
            step = np.frombuffer(point)
            loss, gradient, hessian = self._total(self.fitted + axes @ step, expected=False)
            if not np.isfinite(loss):  # a row's own class has no probability left, so the step is refused
                return np.inf, np.zeros(len(step)), np.eye(len(step))
            return loss - self._at_fit[0], gradient @ axes, axes.T @ hessian @ axes

        reach = 1 + 2 * np.sqrt(score.statistic)  # in standard errors, as the axes are
        scoring_step = -self._at_fit[1] @ axes
        found = minimize(
            lambda step: at(step.tobytes())[:2],
            scoring_step if at(scoring_step.tobytes())[0] < 0 else np.zeros(axes.shape[1]),
            jac=True,
            hess=lambda step: at(step.tobytes())[2],
            method="trust-exact",
            options={"gtol": 1e-5, "maxiter": MAX_STEPS, "initial_trust_radius": reach, "max_trust_radius": 10 * reach},
        )
        # The loss of many rows is too rough to confirm the last steps, so the gradient is judged here.
        has_peak = np.linalg.norm(found.jac) < 1e-3 and np.linalg.eigvalsh(found.hess)[0] > FLAT
        return chi_squared(-2 * found.fun, score.df) if has_peak else None


def doubts(dataset: Dataset, optimum: Optimum) -> tuple[str, ...]:
    """A sentence for a summary if the score test, which takes one pass, rejects proportional odds."""
    n_cuts, n_columns = dataset.family.n_thresholds, optimum.fit.objective.source.n_columns
    if min(n_cuts, n_columns) < 2 or n_cuts * n_columns > MAX_PARAMS_UNASKED:
        return ()
    departures = Departures(dataset, optimum)
    try:
        (_, overall), *terms = [(name, departures.score_test(columns)) for name, columns in departures.hypotheses]
    except DataGone:  # the fit can still be summarised and saved
        return ()
    # Few clusters cannot test all the terms at once. Then Bonferroni's bound over the terms stands in.
    is_joint = not np.isnan(overall.p)
    p = overall.p if is_joint else len(terms) * min((test.p for _, test in terms if test.p >= 0), default=np.inf)
    if p >= SIGNIFICANT:
        return ()
    evidence = f"score test on {overall.df:,} df" if is_joint else "score tests of the terms"
    failing = [name for name, test in sorted(terms, key=lambda pair: np.nan_to_num(pair[1].p)) if test.p < SIGNIFICANT]
    which = f" for {listed(failing)}" if failing else ""
    return (
        f"The data reject proportional odds{which} ({evidence}, {p_clause(format_p(p))}). "
        "Such a term's odds ratio differs between thresholds, and the one shown is a blend of them. See "
        "test_proportional_odds(), and compare a multinomial model.",
    )
