"""What every logitkit classifier shares: its parameters, reading the training data, and the fitted attributes."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from logitkit.arrays import Floats
from logitkit.dataset.dataset import Dataset
from logitkit.dataset.from_arrays import from_arrays
from logitkit.dataset.means import ColumnMeans, column_means
from logitkit.dataset.settings import ArraySettings
from logitkit.design.preparing import with_shares
from logitkit.design.treatment import Treatment
from logitkit.engine import Fit, Problem
from logitkit.errors import InputError
from logitkit.estimator.predicting import PredictingMixin
from logitkit.estimator.transforming import TransformingMixin
from logitkit.links import link_named
from logitkit.model.features import Features
from logitkit.penalties import Penalty

EXACT = "Drop it: the default solver always runs to the optimum."
# What to write in place of the parameters of scikit-learn's LogisticRegression.
HINTS = {
    "C": "Use alpha, which is 1 / C.",
    "Cs": "Use alphas, which are 1 / C.",
    "penalty": "Set its strength with alpha (1 / C, or 0 for none), and l1_ratio=0 for l2 or 1 for l1.",
    "l1_ratios": "Give l1_ratio a list.",
    "max_iter": EXACT,
    "tol": EXACT,
    "dual": EXACT,
    "verbose": "Drop it: history_ holds the objective after each iteration.",
    "intercept_scaling": "Drop it: the intercept is never penalised.",
    "multi_class": "Drop it: several classes get a multinomial model. OneVsRestClassifier gives the other kind.",
    "positive": "Use lower_bounds=0.",
}


def _advice_on(estimator: Any, params: Mapping[str, Any]) -> str:
    """On each of `params` that is scikit-learn's. A subclass may have added one, and then there is none to give."""
    names = [name for name in params if name in HINTS and name not in estimator._get_param_names()]
    return " ".join(f"{estimator.__name__} has no parameter {name!r}. {HINTS[name]}" for name in names)


class _PenaltyName:
    """Says "l1" of a lasso, so that `SelectFromModel` keeps every column that it kept. A subclass may overwrite it."""

    def __get__(self, model: Any, owner: Any = None) -> str:
        ratio = getattr(model, "l1_ratio_", getattr(model, "l1_ratio", None))
        if isinstance(ratio, Real) and ratio == 1 and getattr(model, "alpha", 1) != 0:
            return "l1"
        raise AttributeError("There is no penalty attribute. See alpha and l1_ratio.")


class LinearClassifier(PredictingMixin, TransformingMixin, ClassifierMixin, BaseEstimator):
    fit_intercept: bool
    class_weight: Any
    link: str
    standardize: bool | str
    penalty_factors: Any
    lower_bounds: Any
    upper_bounds: Any
    # With the defaults, for pickles from before there were these settings.
    missing: str = "raise"
    unseen: str = "average"
    min_frequency: float | None = None

    penalty = _PenaltyName()

    def __new__(cls, *_: Any, **params: Any) -> Self:
        if params and (advice := _advice_on(cls, params)):
            raise TypeError(advice)
        return super().__new__(cls)

    def set_params(self, **params: Any) -> Self:
        """Change parameters, as in scikit-learn."""
        if advice := _advice_on(type(self), params):
            raise InputError(advice)
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = self.missing == "indicator"
        tags.input_tags.sparse = not tags.input_tags.allow_nan
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

    def _penalty_at(self, alpha: float | str, l1_ratio: float) -> Penalty:
        return Penalty(alpha, l1_ratio, self.standardize, self.penalty_factors, self.lower_bounds, self.upper_bounds)

    def _treatment(self) -> Treatment:
        return Treatment.named(self.missing, self.unseen, self.min_frequency, "raise")

    def _read(
        self,
        X: Any,
        y: Any,
        sample_weight: Any,
        offset: Any,
        all_levels: bool,
        features: Features | None = None,
        classes: Any = None,
    ) -> Dataset:
        """`features` and `classes` are learnt from the data unless given."""
        owner, treatment = type(self).__name__, self._treatment()
        settings = ArraySettings(
            self.link, self.fit_intercept, self.class_weight, all_levels, self.n_jobs, owner, treatment
        )
        return from_arrays(settings, X, y, sample_weight, offset, features, classes)

    def _adopt(self, dataset: Dataset, problem: Problem, params: Floats, history: list[float]) -> None:
        """Set the fitted attributes. Nothing is set earlier, so a failed fit leaves the model as it was."""
        coef = problem.family.symmetric(problem.family.coef(params))
        self.coef_ = coef[:, int(problem.intercept) :]
        self.intercept_ = coef[:, 0] if problem.intercept else np.zeros(len(coef))
        self.classes_ = dataset.classes
        self.history_ = np.array(history) / np.add.reduce(problem.class_totals)
        self.n_iter_ = np.array([len(history)])
        self._has_offset, self._link = "offset" in dataset.roles, link_named(self.link)
        self._adopt_features(dataset.features)

    def _adopt_fit(self, dataset: Dataset, problem: Problem, fit: Fit, penalty: Penalty) -> None:
        self._adopt(dataset, problem, fit.params, fit.solution.history)
        self.method_, self.separation_ = fit.method, fit.separation
        self.aliased_ = fit.aliased[int(dataset.intercept) :]
        self.alpha_, self.standardize_ = float(fit.penalty.alpha), fit.penalty.standardize
        penalty = fit.penalty if penalty.chooses_alpha else penalty
        # Under a lasso or bounds, several classes' coefficients need not sum to 0.
        if len(self.coef_) > 1 and not penalty.is_plain_ridge:
            terms = problem.penalty_terms(penalty).take(np.arange(problem.intercept, problem.source.n_columns))
            self.coef_ = terms.levelled(self.coef_)

    def _adopt_means(self, dataset: Dataset, penalty: Penalty, earlier: ColumnMeans | None = None) -> None:
        """What `explain` compares a row with, and what an unseen level is averaged by. It comes after `_adopt`."""
        means = column_means(dataset) if earlier is None else earlier.pooled(column_means(dataset))
        self._means, self._features = means, self._with_shares(self._features, means, penalty)

    @staticmethod
    def _with_shares(features: Features, means: ColumnMeans, penalty: Penalty) -> Features:
        if features.design is None or not features.design.categories:
            return features
        # A ridge shrinks every level towards 0, so that is its own estimate for a level with no rows.
        is_ridge = penalty.shrinks and not penalty.l1_ratio and penalty.penalty_factors is None
        return replace(features, design=with_shares(features.design, means.values, is_ridge))

    @property
    def interception_(self) -> float:
        """A binary model's intercept, as a scalar."""
        if len(self.intercept_) > 1:
            raise AttributeError("A model of several classes has an intercept for each. Use intercept_.")
        return float(self.intercept_[0])

    @property
    def terms_(self) -> list[str]:
        """The name of each column of `coef_`. A frame's text column has one for each level."""
        check_is_fitted(self)
        return self._features.names
