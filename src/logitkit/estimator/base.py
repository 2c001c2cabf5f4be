"""What every logitkit classifier shares: its parameters, reading the training data, and the fitted attributes."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from logitkit.arrays import Floats
from logitkit.dataset.dataset import Dataset
from logitkit.dataset.from_arrays import from_arrays
from logitkit.dataset.settings import ArraySettings, check_n_jobs
from logitkit.engine import Fit, Problem
from logitkit.errors import InputError
from logitkit.estimator.hints import advice_on
from logitkit.estimator.predicting import PredictingMixin
from logitkit.links import link_named
from logitkit.model.features import Features


class LinearClassifier(PredictingMixin, ClassifierMixin, BaseEstimator):
    fit_intercept: bool
    class_weight: Any
    link: str

    def __new__(cls, *_: Any, **params: Any) -> Self:
        if params and (advice := advice_on(cls, params)):
            raise TypeError(advice)
        return super().__new__(cls)

    def set_params(self, **params: Any) -> Self:
        """Change parameters, as in scikit-learn."""
        if advice := advice_on(type(self), params):
            raise InputError(advice)
        return super().set_params(**params)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "coef_")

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
        check_n_jobs(self.n_jobs)
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        name, intercept = type(self).__name__, bool(self.fit_intercept)
        settings = ArraySettings(name, self.link, intercept, self.class_weight, all_levels, self.n_jobs)
        return from_arrays(settings, X, y, sample_weight, offset, features, classes)

    def _adopt(self, dataset: Dataset, problem: Problem, params: Floats, history: list[float]) -> None:
        """Set the fitted attributes. Nothing is set earlier, so a failed fit leaves the model as it was."""
        features = dataset.features
        coef = problem.family.symmetric(problem.family.coef(params))
        self.coef_ = coef[:, int(problem.intercept) :]
        self.intercept_ = coef[:, 0] if problem.intercept else np.zeros(len(coef))
        self.classes_, self.n_features_in_ = dataset.classes, features.n_features
        self.history_ = np.array(history) / np.add.reduce(problem.class_totals)
        self.n_iter_ = np.array([len(history)])
        self._features, self._has_offset, self._link = features, "offset" in dataset.roles, link_named(self.link)
        if features.labels is not None and all(isinstance(label, str) for label in features.labels):
            self.feature_names_in_ = np.array(features.labels, object)
        else:
            self.__dict__.pop("feature_names_in_", None)

    def _adopt_fit(self, dataset: Dataset, problem: Problem, fit: Fit) -> None:
        self._adopt(dataset, problem, fit.params, fit.solution.history)
        self.method_, self.separation_ = fit.method, fit.separation
        self.aliased_ = fit.aliased[int(dataset.intercept) :]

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
