"""What every logitkit classifier shares: its parameters, reading the training data, and the fitted attributes."""

from numbers import Integral
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.dataset.targets import per_row, read_targets, require_aligned
from logitkit.engine import Fit, Problem
from logitkit.errors import InputError
from logitkit.estimator.distributed import read_dask
from logitkit.estimator.hints import advice_on
from logitkit.estimator.predicting import PredictingMixin
from logitkit.families import Binomial, Family, Multinomial
from logitkit.links import link_named
from logitkit.model.features import Features
from logitkit.partitions import is_dask
from logitkit.sources import MemorySource, Source


class Training(NamedTuple):
    problem: Problem
    features: Features
    classes: Any
    has_offset: bool


def _problem(source: Source, family: Family, intercept: bool, features: Features) -> Problem:
    problem = Problem(source, family, intercept, features.namer(intercept))
    if features.design is not None:
        from logitkit.design.categories import category_columns, reduced_categories

        problem.categories = category_columns(features.design, source.n_columns)
        problem.reduced_categories = reduced_categories(features.design, source.n_columns)
    return problem


def class_factors(rows: Chunk, sample_weight: Any, n_classes: int) -> Floats:
    """What each class's weights were multiplied by. It is 1 for a class that has none."""
    codes, given = rows.y.astype(np.intp), per_row("sample_weight", sample_weight, len(rows.y))
    kept = rows.weights_or_ones() > 0
    before = np.bincount(codes, kept if given is None else kept * given, n_classes)
    return np.divide(np.bincount(codes, rows.weights, n_classes), before, out=np.ones(n_classes), where=before > 0)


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
    ) -> Training:
        """`features` and `classes` are learnt from the data unless given."""
        if self.n_jobs is not None and not (isinstance(self.n_jobs, Integral) and self.n_jobs):
            raise InputError(f"n_jobs must be None (every core) or a whole number other than 0, not {self.n_jobs!r}.")
        if not isinstance(self.fit_intercept, bool | np.bool_):
            raise InputError(f"fit_intercept must be True or False, not {self.fit_intercept!r}.")
        require_aligned(X=X, y=y, sample_weight=sample_weight, offset=offset)
        intercept = bool(self.fit_intercept)
        if is_dask(X):
            chunks, family, totals, features, classes = read_dask(self, X, y, sample_weight, offset, all_levels)
            problem = _problem(chunks, family, intercept, features)
            problem.class_totals = totals
            return Training(problem, features, classes, offset is not None)
        if features is None:
            features, matrix = Features.learn(X, intercept, all_levels, self.n_jobs)
        else:
            matrix = features.matrix(X, intercept, type(self).__name__)
        classes, codes, weights = read_targets(y, matrix.n_rows, sample_weight, self.class_weight, classes)
        family = self._family(len(classes), offset)
        chunk = Chunk(matrix, codes, weights, per_row("offset", offset, matrix.n_rows))
        source = MemorySource(chunk, self.n_jobs, family.n_outputs)
        problem = _problem(source, family, intercept, features)
        if self.class_weight is not None:
            problem.unit_weights = class_factors(chunk, sample_weight, len(classes))
        return Training(problem, features, classes, offset is not None)

    def _family(self, n_classes: int, offset: Any) -> Family:
        link = link_named(self.link)
        if n_classes == 2:
            return Binomial(link)
        if link.name != "logit" or offset is not None:
            raise InputError(f"y has {n_classes} classes, but an offset or a link other than logit needs two. Drop it.")
        return Multinomial(n_classes)

    def _adopt(self, training: Training, params: Floats, history: list[float]) -> None:
        """Set the fitted attributes. Nothing is set earlier, so a failed fit leaves the model as it was."""
        problem, features = training.problem, training.features
        coef = problem.family.symmetric(problem.family.coef(params))
        self.coef_ = coef[:, int(problem.intercept) :]
        self.intercept_ = coef[:, 0] if problem.intercept else np.zeros(len(coef))
        self.classes_, self.n_features_in_ = training.classes, features.n_features
        self.history_ = np.array(history) / np.add.reduce(problem.class_totals)
        self.n_iter_ = np.array([len(history)])
        self._features, self._has_offset, self._link = features, training.has_offset, link_named(self.link)
        if features.labels is not None and all(isinstance(label, str) for label in features.labels):
            self.feature_names_in_ = np.array(features.labels, object)
        else:
            self.__dict__.pop("feature_names_in_", None)

    def _adopt_fit(self, training: Training, fit: Fit) -> None:
        self._adopt(training, fit.params, fit.solution.history)
        self.method_, self.separation_ = fit.method, fit.separation
        self.aliased_ = fit.aliased[int(training.problem.intercept) :]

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
