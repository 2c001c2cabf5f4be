"""Logistic regression as a scikit-learn classifier."""

from numbers import Real
from typing import Any, Self

import numpy as np

from logitkit import engine
from logitkit.arrays import Floats
from logitkit.engine.penalized import terms_of
from logitkit.engine.textbook import continue_sgd, solver_named
from logitkit.errors import InputError
from logitkit.estimator.base import LinearClassifier, Training
from logitkit.estimator.distributed import refuse_dask
from logitkit.estimator.infer import InferenceMixin
from logitkit.penalties import Penalty
from logitkit.solvers.sgd import SGD


class _PenaltyName:
    """Says "l1" of a lasso, so that `SelectFromModel` keeps every column that it kept. A subclass may overwrite it."""

    def __get__(self, model: Any, owner: Any = None) -> str:
        ratio = getattr(model, "l1_ratio_", getattr(model, "l1_ratio", None))
        if isinstance(ratio, Real) and ratio == 1 and getattr(model, "alpha", 1) != 0:
            return "l1"
        raise AttributeError("There is no penalty attribute. See alpha and l1_ratio.")


class PenalizedClassifier(LinearClassifier):
    standardize: bool
    penalty_factors: Any
    lower_bounds: Any
    upper_bounds: Any

    penalty = _PenaltyName()

    def _penalty_at(self, alpha: float, l1_ratio: float) -> Penalty:
        return Penalty(alpha, l1_ratio, self.standardize, self.penalty_factors, self.lower_bounds, self.upper_bounds)

    def _adopt_penalized(self, training: Training, fit: engine.Fit, penalty: Penalty) -> None:
        """Under a lasso or bounds, several classes' coefficients need not sum to 0."""
        self._adopt_fit(training, fit)
        if len(self.coef_) > 1 and not penalty.is_plain_ridge:
            problem = training.problem
            terms = terms_of(problem, penalty).take(np.arange(problem.intercept, problem.source.n_columns))
            self.coef_: Floats = terms.levelled(self.coef_)


class LogitRegression(PenalizedClassifier, InferenceMixin):
    """Logistic regression, exact by default whatever the columns' units.

    Minimises `sum(weight * log_loss) + alpha * (l1_ratio * |coef|_1 + (1 - l1_ratio) / 2 * |coef|^2)`, with a free
    intercept.

    Parameters
    ----------
    alpha : The penalty's strength, which is scikit-learn's `1 / C`. The default, 0, is maximum likelihood.
    l1_ratio : 0 is ridge, 1 is the lasso, and anything between is an elastic net.
    solver : "auto", "gd", "sgd", "irls", or a `GradientDescent`, `SGD` or `IRLS` with its own settings.
    link : "logit", "probit", "cloglog", "cauchit" or "log".
    standardize : Penalise each coefficient as if its column had unit variance. `coef_` stays in the columns' units.
    penalty_factors : Multiplies each column's penalty: 0 leaves it unpenalised, and infinity leaves it out.
    lower_bounds, upper_bounds : Limits on `coef_`. Like the factors, they are one number, one for each column, or a
        dict from names or positions to numbers.
    fit_intercept : Whether to fit an intercept.
    class_weight : None, "balanced", or a dict from label to weight. It multiplies `sample_weight`.
    on_separation : What to return where no maximum-likelihood estimate exists: "ridge", "firth", or "raise".
    warm_start : Start from the last fit's coefficients.
    n_jobs : The number of threads. None is every core.
    random_state : Seeds SGD's shuffling. The other solvers are deterministic.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, n_features_in_, feature_names_in_ : As in scikit-learn.
    terms_ : The name of each column of `coef_`.
    history_ : The objective after each iteration, divided by the total weight: with no penalty, the mean log-loss.
    method_ : "mle", "penalized" or "firth".
    separation_ : None, or an object whose `terms` have no finite maximum-likelihood estimate.
    aliased_ : True for each column that was left out, with a coefficient of 0, because earlier ones determine it.
    """

    def __init__(
        self,
        alpha: float = 0.0,
        l1_ratio: float = 0.0,
        *,
        solver: Any = "auto",
        link: str = "logit",
        standardize: bool = False,
        penalty_factors: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        on_separation: str = "ridge",
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.l1_ratio = l1_ratio
        self.solver = solver
        self.link = link
        self.standardize = standardize
        self.penalty_factors = penalty_factors
        self.lower_bounds = lower_bounds
        self.upper_bounds = upper_bounds
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.on_separation = on_separation
        self.warm_start = warm_start
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> Self:
        """Fit to an array, a sparse matrix or a frame. A weight of k counts as k rows; `offset` is added to eta."""
        return self._fit(self.solver, X, y, sample_weight, offset)

    def fit_sgd(self, X: Any, y: Any, n_iters: float = 5, t0: float = 5, t1: float = 50) -> Self:
        """Fit with `SGD(n_iters, t0, t1)`, whatever `solver` is."""
        return self._fit(SGD(n_iters, t0, t1), X, y, None, None)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None) -> Self:
        """Take one SGD step for each row of a batch, going on from the last fit or batch.

        The first call needs `classes` unless its batch has them all.
        """
        refuse_dask(X, "partial_fit", "Use fit, or pass one computed chunk at a time.")
        if isinstance(self.class_weight, str):
            raise InputError("Batches cannot be balanced one by one. Give class_weight as a dict for partial_fit.")
        penalty, features, t = self._penalty(), None, 0
        classes = None if classes is None else np.unique(classes)
        if is_fitted := self.__sklearn_is_fitted__():
            if classes is not None and not np.array_equal(classes, self.classes_):
                raise InputError(
                    f"classes must stay {self.classes_.tolist()}, as before. Clone the model to start over."
                )
            features, classes, t = self._features, self.classes_, self.t_
        training = self._read(X, y, sample_weight, offset, penalty.alpha > 0, features, classes)
        problem, solver = training.problem, solver_named(self.solver)
        start = (
            self._fitted_params(training) if is_fitted else np.zeros(problem.family.n_params(problem.source.n_columns))
        )
        # A fixed seed would shuffle every batch alike.
        seed = [self.random_state, t] if t and isinstance(self.random_state, int) else self.random_state
        with engine.computing(problem):
            fit = continue_sgd(solver if isinstance(solver, SGD) else SGD(), problem, penalty, start, t, seed)
        self._adopt_penalized(training, fit, penalty)
        self.t_: int = t + problem.source.n_rows
        return self

    def _penalty(self) -> Penalty:
        return self._penalty_at(self.alpha, self.l1_ratio)

    def _fit(self, solver: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> Self:
        penalty = self._penalty()
        if isinstance(solver_named(solver), SGD):
            refuse_dask(X, "SGD", 'Use solver="auto".')
        training = self._read(X, y, sample_weight, offset, all_levels=penalty.alpha > 0)
        fit = engine.fit(
            training.problem,
            penalty,
            solver=solver,
            on_separation=self.on_separation,
            start=self._fitted_params(training) if self._can_start_warm(training) else None,
            random_state=self.random_state,
        )
        self._adopt_penalized(training, fit, penalty)
        epochs = len(self.history_) if isinstance(solver_named(solver), SGD) else 1
        self.t_ = epochs * training.problem.source.n_rows
        return self

    def _can_start_warm(self, training: Training) -> bool:
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return False
        return training.features.names == self.terms_ and np.array_equal(training.classes, self.classes_)

    def _fitted_params(self, training: Training) -> Floats:
        coef = np.column_stack([self.intercept_, self.coef_]) if training.problem.intercept else self.coef_
        return training.problem.family.from_symmetric(coef).ravel()
