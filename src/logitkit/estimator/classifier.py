"""Logistic regression as a scikit-learn classifier."""

from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from logitkit import engine
from logitkit.arrays import Floats, Ints
from logitkit.dataset.dataset import Dataset
from logitkit.dataset.from_arrays import with_sample_design
from logitkit.dataset.means import ColumnMeans, column_means
from logitkit.dataset.settings import Settings
from logitkit.dataset.targets import read_weights
from logitkit.design.preparing import widened
from logitkit.design.weights import check_weight_type
from logitkit.engine import Problem, batches, solver_named
from logitkit.engine.batch_memory import Memory, remember
from logitkit.engine.textbook import continue_sgd
from logitkit.errors import InputError
from logitkit.estimator.base import LinearClassifier
from logitkit.estimator.storing import implied_scaling
from logitkit.model.features import Features
from logitkit.partitions import refuse_dask, require_aligned
from logitkit.penalties import Penalty
from logitkit.solvers.sgd import SGD

if TYPE_CHECKING:
    from logitkit.result import Result


class LogitRegression(LinearClassifier):
    """Logistic regression, exact by default whatever the columns' units.

    Minimises `sum(weight * log_loss) + alpha * (l1_ratio * |coef|_1 + (1 - l1_ratio) / 2 * |coef|^2)`, with a free
    intercept.

    Parameters
    ----------
    alpha : The penalty's strength, which is scikit-learn's `1 / C`. The default, 0, is maximum likelihood.
        "auto" lets the data choose it, by approximate leave-one-out log-loss.
    l1_ratio : 0 is ridge, 1 is the lasso, and anything between is an elastic net.
    solver : "auto", "gd", "sgd", "irls", or a `GradientDescent`, `SGD` or `IRLS` with its own settings.
    link : "logit", "probit", "cloglog", "cauchit" or "log".
    standardize : True penalises each coefficient as if its column had unit variance, except a frame's categories.
        "auto", which alpha="auto" implies, scales indicators and mostly-zero columns by their non-zeros instead.
        `coef_` stays in the columns' units.
    penalty_factors : Multiplies each column's penalty: 0 leaves it unpenalised, and infinity leaves it out.
    lower_bounds, upper_bounds : Limits on `coef_`. Like the factors, they are one number, one for each column, or a
        dict from names or positions to numbers.
    fit_intercept : Whether to fit an intercept.
    class_weight : None, "balanced", or a dict from label to weight. It multiplies `sample_weight`.
    missing : "raise", or "indicator": a category gets a level for its gaps, and a number its median and an indicator.
    unseen : What a level that the fit never saw gives: the "average" effect of its column, "nan" or "raise".
    min_frequency : Levels with fewer rows than this, or under 1 a smaller share of them, are pooled into one.
    on_separation : What to return where no maximum-likelihood estimate exists: "ridge", "firth", or "raise".
    warm_start : Start from the last fit's coefficients.
    n_jobs : The number of threads. None is every core.
    random_state : Seeds SGD's shuffling. The other solvers are deterministic.

    Attributes
    ----------
    coef_, intercept_, classes_, n_iter_, n_features_in_, feature_names_in_ : As in scikit-learn.
    alpha_ : The strength that was applied, which the data chose if alpha is "auto" or they were separated.
    standardize_ : The scaling that `alpha_` applies to, which the data may have chosen too.
    terms_ : The name of each column of `coef_`.
    history_ : The objective after each iteration, divided by the total weight: with no penalty, the mean log-loss.
    method_ : "mle", "penalized" or "firth".
    separation_ : None, or an object whose `terms` have no finite maximum-likelihood estimate.
    aliased_ : True for each column that was left out, with a coefficient of 0, because earlier ones determine it.
    """

    __module__ = "logitkit"  # so that a pickle names nothing internal
    _memory: Memory | None = None  # of the rows so far, for `partial_fit`

    def __init__(
        self,
        alpha: float | str = 0.0,
        l1_ratio: float = 0.0,
        *,
        solver: Any = "auto",
        link: str = "logit",
        standardize: bool | str = False,
        penalty_factors: Any = None,
        lower_bounds: Any = None,
        upper_bounds: Any = None,
        fit_intercept: bool = True,
        class_weight: Any = None,
        missing: str = "raise",
        unseen: str = "average",
        min_frequency: float | None = None,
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
        self.missing = missing
        self.unseen = unseen
        self.min_frequency = min_frequency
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

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, offset: Any = None, *, decay: float = 1.0
    ) -> Self:
        """Add a batch to the rows of the last fit or batches, and come close to one fit of them all.

        Earlier rows are remembered as a quadratic, so there is no step size, and the columns need no scaling.
        The first call needs `classes` unless its batch has them all. A frame may bring new levels.
        `decay` multiplies the weight of all earlier rows: 0.9 follows drift over about the last ten batches.
        With solver="sgd", this takes one textbook step for each row instead.
        """
        refuse_dask(X, "partial_fit", "Use fit, or pass one computed chunk at a time.")
        if isinstance(self.class_weight, str):
            raise InputError("Batches cannot be balanced one by one. Give class_weight as a dict for partial_fit.")
        if not (isinstance(decay, Real) and 0 < decay <= 1):
            raise InputError(f"decay must be above 0 and at most 1 (which forgets nothing), not {decay!r}.")
        penalty, solver = self._penalty(), solver_named(self.solver)
        dataset, start, memory, earlier = self._read_batch(X, y, classes, sample_weight, offset)
        problem = dataset.problem()
        n_earlier = self.t_ if self.__sklearn_is_fitted__() else 0
        with engine.computing(problem):
            if not isinstance(solver, SGD):
                self._adopt_update(dataset, problem, batches.update(problem, penalty, memory.decayed(decay), start))
            elif decay == 1 and not penalty.chooses_alpha:
                seed = self.random_state
                if n_earlier and isinstance(seed, int):  # alone, it would shuffle every batch alike
                    seed = [seed, n_earlier]
                fit = continue_sgd(solver, problem, penalty, start, n_earlier, seed)
                self._adopt_fit(dataset, problem, replace(fit, penalty=penalty), penalty)
                self._memory = None
            else:
                raise InputError('SGD takes neither decay nor alpha="auto" in partial_fit. Use solver="auto".')
        self._adopt_means(dataset, penalty, earlier and earlier._replace(weight=decay * earlier.weight))
        self.t_: int = n_earlier + dataset.source.n_rows
        return self

    def infer(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        cov: str | None = None,
        cluster: Any = None,
        weight_type: str | None = None,
        strata: Any = None,
        fpc: Any = None,
        firth: bool = False,
        on_separation: str | None = None,
    ) -> "Result":
        """Fit with this estimator's settings, and return what `logit` or `multinomial` would. It stays as it was.

        `cluster`, `strata` and `fpc` have a value for each row, and `cluster` may have two or three columns. They and
        `weight_type` mean what they do with a formula. So does separation, which gets Firth's estimate unless
        `on_separation` here says otherwise or the estimator's is "raise". Class weights are sampling weights.
        """
        from logitkit.inference.fitting import estimate
        from logitkit.result import Result

        refuse_dask(X, "infer", "Give a Dask frame to logit() or multinomial(), which return the same result.")
        require_aligned(X=X, cluster=cluster, strata=strata, fpc=fpc)
        check_weight_type(weight_type, sample_weight is not None)
        penalty = self._penalty()
        dataset = self._read(X, y, sample_weight, offset, all_levels=penalty.shrinks)
        settings = Settings(
            dataset.family.name,
            self.link,
            penalty,
            firth,
            on_separation or ("raise" if self.on_separation == "raise" else "firth"),
            self.solver,
            random_state=self.random_state,
            n_jobs=self.n_jobs,
        )
        dataset = replace(dataset, predictors=self._with_shares(dataset.features, column_means(dataset), penalty))
        sampling = {"cov": cov, "weight_type": weight_type, "cluster": cluster, "strata": strata, "fpc": fpc}
        return Result(estimate(with_sample_design(dataset, settings, X, sample_weight, **sampling), settings))

    def _read_batch(
        self, X: Any, y: Any, classes: Any, sample_weight: Any, offset: Any
    ) -> tuple[Dataset, Floats, Memory, ColumnMeans | None]:
        """The batch, and the present parameters, memory and means in its columns."""
        classes, shrinks = None if classes is None else np.unique(classes), self._penalty().shrinks
        if not self.__sklearn_is_fitted__():
            dataset = self._read(X, y, sample_weight, offset, shrinks, None, classes)
            family, n_columns = dataset.family, dataset.source.n_columns
            return dataset, np.zeros(family.n_params(n_columns)), Memory.blank(family, dataset.intercept), None
        if classes is not None and not np.array_equal(classes, self.classes_):
            raise InputError(f"classes must stay {self.classes_.tolist()}, as before. Clone the model to start over.")
        if self._has_offset and offset is None:
            raise InputError("The earlier rows had an offset, so this batch needs one. Pass offset=0 if it is zero.")
        features, places = self._with_new_columns(X, sample_weight)
        dataset = self._read(X, y, sample_weight, offset, shrinks, features, self.classes_)
        family, intercept, memory = dataset.family, dataset.intercept, self._memory
        means = self._means and self._means.at(places, dataset.source.n_columns - intercept)
        places = np.r_[0, 1 + places] if intercept else places
        params = np.zeros(family.n_params(dataset.source.n_columns))
        family.coef(params)[:, places] = family.coef(self._fitted_params(dataset))
        if memory is None or (memory.loss.hessian.family, memory.loss.hessian.intercept) != (family, intercept):
            return dataset, params, Memory.blank(family, intercept, self.t_), means
        return dataset, params, memory._replace(columns=places[memory.columns]), means

    def _with_new_columns(self, X: Any, sample_weight: Any) -> tuple[Features, Ints]:
        """The features with any levels and indicators that X adds, and where the present coefficients are in them."""
        features = self._features
        if features.design is None or not (features.design.categories or features.design.fills):
            return features, np.arange(self.coef_.shape[1])
        table = features.table(X, type(self).__name__)
        weights = read_weights(sample_weight, table.n_rows) if table.n_rows else None
        design, places = widened(features.design, table, self._treatment(), weights)
        return replace(features, design=design), places[design.intercept :] - design.intercept

    def _adopt_update(self, dataset: Dataset, problem: Problem, update: batches.Update) -> None:
        self._adopt(dataset, problem, problem.family.from_symmetric(update.rows).ravel(), update.history)
        self.coef_, self.history_ = update.rows[:, int(problem.intercept) :], np.array(update.history)
        self.method_, self.alpha_, self._memory = update.method, update.alpha, update.memory
        self.separation_, self.aliased_ = None, np.zeros(self.coef_.shape[1], bool)
        self.standardize_ = implied_scaling(self)

    def _penalty(self) -> Penalty:
        return self._penalty_at(self.alpha, self.l1_ratio)

    def _fit(self, solver: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> Self:
        penalty, textbook = self._penalty(), solver_named(solver)
        if isinstance(textbook, SGD):
            refuse_dask(X, "SGD", 'Use solver="auto".')
        dataset = self._read(X, y, sample_weight, offset, all_levels=penalty.shrinks)
        start = self._fitted_params(dataset) if self._can_start_warm(dataset) else None
        with engine.computing(problem := dataset.problem()):
            fit = engine.fit(
                problem,
                penalty,
                solver=solver,
                on_separation=self.on_separation,
                start=start,
                random_state=self.random_state,
            )
            # A textbook solver may have stopped anywhere, so its gradient is not known.
            self._memory = remember(problem, fit, penalty) if textbook is None else None
        self._adopt_fit(dataset, problem, fit, penalty)
        self._adopt_means(dataset, penalty)
        epochs = len(self.history_) if isinstance(textbook, SGD) else 1
        self.t_ = epochs * dataset.source.n_rows
        return self

    def _can_start_warm(self, dataset: Dataset) -> bool:
        if not (self.warm_start and self.__sklearn_is_fitted__()):
            return False
        return dataset.features.names == self.terms_ and np.array_equal(dataset.classes, self.classes_)

    def _fitted_params(self, dataset: Dataset) -> Floats:
        coef = np.column_stack([self.intercept_, self.coef_]) if dataset.intercept else self.coef_
        return dataset.family.from_symmetric(coef).ravel()
