"""The classifier that chooses its penalty by cross-validation."""

from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils import _safe_indexing, indexable
from sklearn.utils.validation import _num_samples, check_is_fitted

from logitkit import engine
from logitkit.arrays import Floats
from logitkit.dataset.dataset import Dataset
from logitkit.dataset.targets import read_targets
from logitkit.engine import Problem
from logitkit.engine.regularization_path import Fold
from logitkit.errors import InputError
from logitkit.estimator.alpha_search import cross_validate, make_folds, scorer_on
from logitkit.estimator.base import LinearClassifier
from logitkit.estimator.classifier import LogitRegression
from logitkit.partitions import refuse_dask, require_aligned


class LogitRegressionCV(LinearClassifier):
    """Penalised logistic regression, with alpha chosen by cross-validation and then fitted to all the rows.

    Parameters
    ----------
    alphas : A list of alphas to try, or how many to spread over the useful range.
    l1_ratio : 0 is ridge and 1 is the lasso. Given a list, each is tried.
    cv : A number of stratified folds, a scikit-learn splitter, or a list of (train, test) rows.
    scoring : None for the log-loss, or a scikit-learn scorer or its name. A name scores the event, `classes_[1]`.
    one_standard_error : Take the largest alpha whose score is within one standard error of the best.
    min_ratio : The smallest alpha over the largest, where `alphas` is a count.

    The others are those of `LogitRegression`.

    Attributes
    ----------
    alpha_, l1_ratio_ : What was chosen.
    alphas_ : What was tried, with a row for each l1_ratio if there is a list.
    scores_ : Each fold's scores, each shaped like `alphas_`. Higher is better: the default is minus the log-loss.
    mean_scores_, score_errors_ : Their mean and its standard error, with each fold counted by its weight.

    The others are those of `LogitRegression`.
    """

    __module__ = "logitkit"  # so that a pickle names nothing internal

    def __init__(
        self,
        alphas: Any = 100,
        l1_ratio: Any = 0.0,
        *,
        cv: Any = 5,
        scoring: Any = None,
        one_standard_error: bool = False,
        min_ratio: float | None = None,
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
        n_jobs: int | None = None,
    ) -> None:
        self.alphas = alphas
        self.l1_ratio = l1_ratio
        self.cv = cv
        self.scoring = scoring
        self.one_standard_error = one_standard_error
        self.min_ratio = min_ratio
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
        self.n_jobs = n_jobs

    def fit(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None, groups: Any = None) -> Self:
        """Weights count in both fitting and scoring. A number of folds keeps each of the `groups` in one fold."""
        penalties = [self._penalty_at(1.0, ratio) for ratio in np.ravel(self.l1_ratio).tolist() or [None]]
        self._refuse_offset(offset)
        if isinstance(self.scoring, list | tuple | set | dict):
            raise InputError("One score chooses alpha, so scoring must be a single scorer or name. Pick one.")
        require_aligned(X=X, groups=groups)
        refuse_dask(X, "LogitRegressionCV", "Use logit_path, and score it on rows that you hold out.")
        dataset = self._read(X, y, sample_weight, offset, all_levels=True)
        problem = dataset.problem()
        folds = make_folds(dataset, problem, self.cv, X, groups)
        scorer = None if self.scoring is None else partial(self._score, dataset, problem, X)
        with engine.computing(problem):
            search = cross_validate(problem, folds, penalties, self.alphas, self.min_ratio, scorer)
            penalty, start = search.choice(bool(self.one_standard_error))
        self._adopt_fit(dataset, problem, engine.fit(problem, penalty, start=start), penalty)
        self._adopt_means(dataset, penalty)
        self.alpha_, self.l1_ratio_ = penalty.alpha, penalty.l1_ratio
        tried = slice(None) if np.ndim(self.l1_ratio) else 0
        self.alphas_, self.scores_ = search.alphas[tried], search.scores[:, tried]
        self.mean_scores_, self.score_errors_ = search.mean[tried], search.errors[tried]
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The score that `scoring` names, or with none the share of rows that `predict` gets right."""
        if self.scoring is None:
            return super().score(X, y, sample_weight, offset)
        check_is_fitted(self)
        self._refuse_offset(offset)
        refuse_dask(X, "A scikit-learn scorer", "Score computed rows.")
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        _, codes, weights = read_targets(y, _num_samples(X), sample_weight, None, self.classes_)
        plain = LogitRegression()  # a scorer may call `score`, and must not come back here
        plain.__dict__ |= self.__dict__
        return float(scorer_on(self.scoring, plain, X, codes.astype(np.intp), weights)())

    def plot(self, ax: Any = None) -> Any:
        """Draw the mean score and its standard error against alpha, and return the Matplotlib axis."""
        from logitkit.plots.paths import plot_scores

        check_is_fitted(self)
        sign, label = (-1, "log-loss") if self.scoring is None else (1, self.scoring)
        alphas, mean, errors = np.atleast_2d(self.alphas_, sign * self.mean_scores_, self.score_errors_)
        ratios = np.ravel(self.l1_ratio).tolist()
        return plot_scores(alphas, mean, errors, ratios, self.alpha_, label if isinstance(label, str) else "score", ax)

    def _refuse_offset(self, offset: Any) -> None:
        if offset is not None and self.scoring is not None:
            raise InputError("A scikit-learn scorer cannot pass on an offset. Use scoring=None, the log-loss.")

    def _score(self, dataset: Dataset, problem: Problem, X: Any, fold: Fold, path: Floats) -> list[float]:
        """The scorer gets a real model and the real rows, since it may use either in any way."""
        whole = fold.whole
        model = LogitRegression(link=self.link, fit_intercept=self.fit_intercept, n_jobs=self.n_jobs)
        model._adopt(dataset, problem, np.zeros(dataset.family.n_params(path.shape[-1])), [])
        weights = None if whole.weights is None else whole.weights[fold.test]
        X, codes = _safe_indexing(indexable(X)[0], fold.test), whole.y[fold.test].astype(np.intp)
        score = scorer_on(self.scoring, model, X, codes, weights)
        scores = []
        for rows in path:
            model.coef_ = rows[:, int(self.fit_intercept) :]
            model.intercept_ = (rows[:, 0] if self.fit_intercept else 0.0) + fold.class_offsets
            scores.append(score())
        return scores
