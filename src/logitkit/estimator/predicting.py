"""What a fitted classifier says of new rows, and how well it does on them."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.dataset.targets import per_row, read_targets, require_aligned, share_right
from logitkit.engine import Problem
from logitkit.errors import InputError
from logitkit.estimator.distributed import accuracy, lazy, refuse_dask
from logitkit.estimator.exporting import ExportMixin
from logitkit.families import Binomial
from logitkit.links import softmax
from logitkit.matrices.scoring import for_scoring
from logitkit.partitions import is_dask
from logitkit.sources import MemorySource

if TYPE_CHECKING:
    from logitkit.evaluation import Evaluation

RARE = 1e-5  # the logarithm of 1 minus this still has 11 right digits


class PredictingMixin(ExportMixin):
    n_jobs: int | None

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
            if coef.ndim == 2:
                eta = chunk.matrix.matvec(coef)
                out[:] = softmax(eta)[1].T
                return bool(np.isfinite(eta).all())
            is_finite = chunk.matrix.write_probabilities(self._link, coef, chunk.offset, out)
            extreme = np.flatnonzero(out.ravel() < RARE) // 2
            np.log(out, out=out)
            if len(extreme):
                eta = chunk.matrix.matvec(coef)[extreme] + (0.0 if chunk.offset is None else chunk.offset[extreme])
                # The log link's probability stops at 1, where the non-event's logarithm is undefined.
                out[extreme, 0] = np.fmax(self._link.non_event(eta).log_probability, -np.inf)
                out[extreme, 1] = np.minimum(self._link.event(eta).log_probability, 0.0)
            return is_finite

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
        codes = self._likeliest(X, offset)
        return self.classes_.take(codes)

    def score(self, X: Any, y: Any, sample_weight: Any = None, offset: Any = None) -> float:
        """The share of rows that `predict` gets right."""
        if is_dask(X):
            return accuracy(self, X, y, sample_weight, offset)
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

        `class_weight` does not count here, so the calibration shows how far it moved the probabilities.
        """
        from logitkit.evaluation import evaluate_scores

        refuse_dask(X, "evaluate", "Compute the rows, or a sample of them, first.")
        require_aligned(X=X, y=y, sample_weight=sample_weight)
        eta = self.decision_function(X, offset)
        _, codes, weights = read_targets(y, len(eta), sample_weight, None, self.classes_)
        return evaluate_scores(self._link.name, self.classes_, eta, codes, weights, threshold, level)

    def _likeliest(self, X: Any, offset: Any) -> Any:
        eta = self.decision_function(X, offset)
        return eta.argmax(axis=1) if eta.ndim == 2 else eta >= self._link.quantile(0.5)

    def _by_chunk(self, X: Any, offset: Any, write: Callable[[Chunk, Floats, Floats], bool], shape: Any) -> Floats:
        if self._has_offset and offset is None:
            raise InputError("The model was fitted with an offset, so pass offset= here too (0 to leave it out).")
        if offset is not None and len(self.classes_) > 2:
            raise InputError("A model of several classes takes no offset. Drop it.")
        require_aligned(X=X, offset=offset)
        matrix = for_scoring(self._features.matrix(X, True, type(self).__name__), len(self.coef_))
        coef = np.concatenate([self.intercept_[:, None], self.coef_], axis=1)
        out = np.empty((matrix.n_rows, *shape))
        # The output rides along as y, so that it is cut into the same chunks.
        source = MemorySource(Chunk(matrix, out, None, per_row("offset", offset, len(out))), self.n_jobs, len(coef))
        with np.errstate(all="ignore"):
            if not all(source.gather(lambda chunk: write(chunk, coef[0] if len(coef) == 1 else coef, chunk.y))):
                Problem(source, Binomial(), True, self._features.namer(True)).refuse_numbers()
        return out
