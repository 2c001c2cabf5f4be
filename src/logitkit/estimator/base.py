"""What every logitkit classifier shares: reading the training data, and predicting."""

from collections.abc import Callable
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.validation import check_is_fitted

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.engine import Fit, Problem
from logitkit.errors import InputError
from logitkit.estimator.distributed import accuracy, lazy, read_dask, refuse_dask
from logitkit.estimator.exporting import ExportMixin
from logitkit.estimator.features import Features
from logitkit.estimator.hints import advice_on
from logitkit.estimator.targets import per_row, read_targets, require_aligned
from logitkit.families import Binomial, Family, Multinomial
from logitkit.links import link_named, logit_terms, softmax
from logitkit.partitions import is_dask
from logitkit.sources import MemorySource

if TYPE_CHECKING:
    from logitkit.evaluation import Evaluation


class Training(NamedTuple):
    problem: Problem
    features: Features
    classes: Any
    has_offset: bool


class LinearClassifier(ExportMixin, ClassifierMixin, BaseEstimator):
    fit_intercept: bool
    class_weight: Any
    link: str
    n_jobs: int | None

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
            problem = Problem(chunks, family, intercept, _namer(features, intercept))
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
        return Training(
            Problem(source, family, intercept, _namer(features, intercept)), features, classes, offset is not None
        )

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
        return self._features.names

    @lazy
    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The linear predictor: one per row for two classes, and otherwise one per row and class."""

        def write(chunk: Chunk, coef: Floats, out: Floats) -> bool:
            out[:] = chunk.matrix.matvec(coef).T
            if chunk.offset is not None:
                out += chunk.offset
            return bool(np.isfinite(out).all())

        check_is_fitted(self)
        return self._by_chunk(X, offset, write, () if len(self.classes_) == 2 else self.classes_.shape)

    @lazy
    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """Each class's probability, with one column per class."""

        def write(chunk: Chunk, coef: Floats, out: Floats) -> bool:
            if coef.ndim == 1:
                return chunk.matrix.write_probabilities(self._link, coef, chunk.offset, out)
            eta = chunk.matrix.matvec(coef)
            out[:] = softmax(eta)[0].T
            return bool(np.isfinite(eta).all())

        check_is_fitted(self)
        return self._by_chunk(X, offset, write, self.classes_.shape)

    @lazy
    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """The logarithms of `predict_proba`, finite even where that underflows to 0."""

        def write(chunk: Chunk, coef: Floats, out: Floats) -> bool:
            eta = chunk.matrix.matvec(coef) if chunk.offset is None else chunk.matrix.matvec(coef) + chunk.offset
            if coef.ndim == 2:
                out[:] = softmax(eta)[1].T
            elif self._link.name == "logit":  # both classes share the likelier one's loss
                least = logit_terms(np.abs(eta), 1.0)[0]
                out[:, 0], out[:, 1] = -np.maximum(eta, 0.0) - least, np.minimum(eta, 0.0) - least
            else:
                out[:, 0], out[:, 1] = self._link.non_event(eta).log_probability, self._link.event(eta).log_probability
            return bool(np.isfinite(eta).all())

        check_is_fitted(self)
        return self._by_chunk(X, offset, write, self.classes_.shape)

    @lazy
    def predict_probability(self, X: Any, offset: Any = None) -> Floats:
        """The probability of the event, `classes_[1]`, as a 1-D array."""
        probabilities = self.predict_proba(X, offset)
        if probabilities.shape[1] > 2:
            raise InputError("A model of several classes has no one event. Use predict_proba.")
        return probabilities[:, 1].copy()

    @lazy
    def predict(self, X: Any, offset: Any = None) -> Any:
        """The likeliest class. Of two, that is the event at a probability of 0.5 or more."""
        eta = self.decision_function(X, offset)
        return self.classes_.take(eta.argmax(axis=1) if eta.ndim == 2 else eta >= self._link.quantile(0.5))

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of rows that `predict` gets right."""
        if is_dask(X):
            return accuracy(self, X, y, sample_weight, offset)
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        predicted = self.predict(X, offset)
        if self.classes_.dtype.kind == "f":  # accuracy_score takes labels such as 0.5 for a continuous target
            return float(np.average(predicted == np.ravel(y), weights=sample_weight))
        return float(accuracy_score(y, predicted, sample_weight=sample_weight))

    def evaluate(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        offset: Any = None,
        *,
        threshold: float | None = None,
        level: float = 0.95,
    ) -> "Evaluation":
        """Log-loss, Brier score, AUC, Gini, KS, calibration and the confusion matrix, as `Result.evaluate` gives them.

        `class_weight` does not count here, so the calibration shows how far it moved the probabilities.
        """
        from logitkit.evaluation import evaluate_scores

        refuse_dask(X, "evaluate", "Compute the rows, or a sample of them, first.")
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        eta = self.decision_function(X, offset)
        _, codes, weights = read_targets(y, len(eta), sample_weight, None, self.classes_)
        return evaluate_scores(self._link.name, self.classes_, eta, codes, weights, threshold, level)

    def _by_chunk(self, X: Any, offset: Any, write: Callable[[Chunk, Floats, Floats], bool], shape: Any) -> Floats:
        if self._has_offset and offset is None:
            raise InputError("The model was fitted with an offset, so pass offset= here too (0 to leave it out).")
        if offset is not None and len(self.classes_) > 2:
            raise InputError("A model of several classes takes no offset. Drop it.")
        require_aligned(X=X, offset=offset)
        matrix = self._features.matrix(X, True, type(self).__name__)
        coef = np.concatenate([self.intercept_[:, None], self.coef_], axis=1)
        out = np.empty((matrix.n_rows, *shape))
        # The output rides along as y, so that it is cut into the same chunks.
        source = MemorySource(Chunk(matrix, out, None, per_row("offset", offset, len(out))), self.n_jobs, len(coef))
        with np.errstate(all="ignore"):
            if not all(source.gather(lambda chunk: write(chunk, coef[0] if len(coef) == 1 else coef, chunk.y))):
                Problem(source, Binomial(), True, _namer(self._features, True)).refuse_numbers()
        return out


def _namer(features: Features, intercept: bool) -> Callable[[int], str]:
    names: list[str] = []

    def name(column: int) -> str:
        if not names:  # built on first use, since a wide matrix has very many
            names.extend(["Intercept"] * intercept + features.names)
        return names[column]

    return name
