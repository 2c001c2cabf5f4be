"""What a fitted classifier says of new rows. These methods read scikit-learn's arguments, and its model computes."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import wraps
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.dataset.targets import read_targets, share_right
from logitkit.engine import Problem
from logitkit.errors import InputError
from logitkit.estimator.storing import StoringMixin
from logitkit.families import Binomial
from logitkit.model.classifier_model import ClassifierModel
from logitkit.model.features import Features
from logitkit.partitions import aligned_blocks, is_dask, lazily, per_row, refuse_dask, require_aligned
from logitkit.sources import MemorySource

if TYPE_CHECKING:
    from logitkit.evaluation import Evaluation


def _lazy_on_dask(method: Callable[..., Any]) -> Callable[..., Any]:
    """Given a Dask collection, a method that scores rows returns a Dask array and computes nothing."""

    @wraps(method)
    def scoring(self: Any, X: Any, offset: Any = None) -> Any:
        if not is_dask(X):
            return method(self, X, offset)
        sent = self._for_workers()
        example = method(sent, _example_row(sent._features, X), None if offset is None else 0.0)
        return lazily(getattr(sent, method.__name__), X, offset, example.shape[1:], example.dtype)

    return scoring


def _example_row(features: Features, X: Any) -> Any:
    """One row that can be scored if X's columns are right. It shows the output's shape, and any mistake at once."""
    if not hasattr(X, "columns"):
        return np.zeros((1, *X.shape[1:]))
    categories = features.design.categories if features.design else {}
    cells = {label: [categories[str(label)].levels[0] if str(label) in categories else 0.0] for label in X.columns}
    return type(X._meta)(cells)


class PredictingMixin(StoringMixin):
    n_jobs: int | None

    @_lazy_on_dask
    def decision_function(self, X: Any, offset: Any = None) -> Floats:
        """The linear predictor: one per row for two classes, and otherwise one per row and class."""
        return self._scored(ClassifierModel.matrix_eta, X, offset)

    @_lazy_on_dask
    def predict_proba(self, X: Any, offset: Any = None) -> Floats:
        """Each class's probability, with one column per class."""
        return self._scored(ClassifierModel.matrix_probabilities, X, offset)

    @_lazy_on_dask
    def predict_log_proba(self, X: Any, offset: Any = None) -> Floats:
        """The logarithms of `predict_proba`, finite even where that underflows to 0."""
        return self._scored(ClassifierModel.matrix_log_probabilities, X, offset)

    @_lazy_on_dask
    def predict_probability(self, X: Any, offset: Any = None) -> Floats:
        """The probability of the event, `classes_[1]`, as a 1-D array."""
        probabilities = self.predict_proba(X, offset)
        if probabilities.shape[1] > 2:
            raise InputError("A model of several classes has no one event. Use predict_proba.")
        return probabilities[:, 1].copy()

    @_lazy_on_dask
    def predict(self, X: Any, offset: Any = None) -> Any:
        """The likeliest class. Of two, that is the event at a probability of 0.5 or more."""
        codes = self._likeliest(X, offset)
        return self.classes_.take(codes)

    def predict_one(self, row: Any, offset: float | None = None) -> Any:
        """The event's probability for one row, or with several classes, an array of each one's.

        The row maps column names to values, or lists the values in order. A missing value gives NaN, unless
        the fit had missing="indicator".
        """
        is_vector = type(row) is np.ndarray and row.dtype.kind in "fiub" and offset is None
        if is_vector and (scored := self._model().predict_vector(row)) is not None:
            return scored
        model = self._model_for_rows(offset is not None)
        if not hasattr(row, "keys"):
            names, values = model.design.variables, np.atleast_1d(row).tolist() if hasattr(row, "dtype") else row
            if not isinstance(values, list | tuple) or len(values) != len(names):
                raise InputError(f"The row must be a mapping from names to values, or a list of {len(names):,} values.")
            row = dict(zip(names, values, strict=True))
        return model.predict_one(row, offset)

    def to_sql(self, dialect: str = "sqlite", label: Any = None) -> str:
        """As `Result.to_sql`. An array's columns are called x0, x1 and so on, and an offset's is called offset."""
        return self._model().to_sql(dialect, label)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of rows that `predict` gets right."""
        if is_dask(X):
            return self._score_blocks(X, y, sample_weight, offset)
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        predicted = self._likeliest(X, offset)
        return share_right(y, self.classes_, predicted, sample_weight)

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

        `class_weight` does not count here, so the calibration shows how far it moved the probabilities. Rows with an
        unseen level are left out and counted, unless they get the average effect.
        """
        from logitkit.evaluation import evaluate_scores

        refuse_dask(X, "evaluate", "Compute the rows, or a sample of them, first.")
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        lenient = self._for_workers()
        if (design := self._features.design) is not None:
            lenient._features = replace(self._features, design=design.skipping_unseen())
        eta = lenient.decision_function(X, offset)
        _, codes, weights = read_targets(y, len(eta), sample_weight, None, self.classes_)
        return evaluate_scores(self._model(), eta, codes, weights, threshold, level)

    def _scored(self, method: Callable[..., Floats | None], X: Any, offset: Any) -> Floats:
        model = self._model()
        model.check_offset(offset)
        require_aligned(X=X, offset=offset)
        matrix, encoded = model.features.read(X, True, type(self).__name__, self.n_jobs, warns=True)
        if encoded is not None and encoded.averaging is not None:
            model = model.widened(encoded.averaging)
        scores = method(model, matrix, per_row("offset", offset, matrix.n_rows), self.n_jobs)
        if scores is None:  # the engine finds the cell that is to blame, as it does in a fit
            source = MemorySource(Chunk(matrix, np.zeros(matrix.n_rows)), self.n_jobs)
            with np.errstate(all="ignore"):
                Problem(source, Binomial(), True, model.features.namer(True)).refuse_numbers()
        if encoded is not None and encoded.unusable is not None:
            scores[encoded.unusable] = np.nan
        return scores

    def _likeliest(self, X: Any, offset: Any) -> Any:
        eta, design = self.decision_function(X, offset), self._features.design
        if design is not None and design.unseen == "nan" and np.isnan(eta).any():
            raise InputError(
                f'Row {np.nonzero(np.isnan(eta))[0][0]} has an unseen level, and with unseen="nan" no class. Use '
                'predict_proba, or fit with unseen="average".'
            )
        return self._model().likeliest(eta)

    def _model_for_rows(self, is_offset_given: bool) -> ClassifierModel:
        """Preparing to score single rows is slow, so the model is kept for as long as the coefficients stay."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        has_offset = self._has_offset or (is_offset_given and len(self.classes_) == 2)
        state = self._features, self._link, has_offset, self.coef_.tobytes(), self.intercept_.tobytes()
        kept = self._kept_model
        if kept is None or kept[0] != state:
            kept = self._kept_model = state, self._model(has_offset)
        return kept[1]

    def _for_workers(self) -> Self:
        """A copy that a later fit does not change, without what only fitting needs."""
        check_is_fitted(self)
        sent = copy(self)
        for name in ("separation_", "_memory"):
            vars(sent).pop(name, None)
        return sent

    def _score_blocks(self, X: Any, y: Any, sample_weight: Any, offset: Any) -> float:
        import dask

        sent = self._for_workers()

        def right_and_all(X: Any, y: Any, sample_weight: Any, offset: Any) -> Any:
            weights = per_row("sample_weight", sample_weight, X.shape[0]) if X.shape[0] else None
            total = X.shape[0] if weights is None else weights.sum()
            return np.array([total * sent.score(X, y, weights, offset) if total else 0, total])

        count = dask.delayed(right_and_all, pure=False)
        blocks = aligned_blocks(X, y=y, sample_weight=sample_weight, offset=offset)
        right, total = np.sum(dask.compute(*(count(*block) for block in blocks)), axis=0)
        return float(right / total)
