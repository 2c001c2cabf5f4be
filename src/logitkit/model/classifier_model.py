"""A classifier's model: a view of `coef_` and `intercept_`, which scores whole matrices on several threads."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.chunk import Chunk
from logitkit.design import Design
from logitkit.design.averaging import Averaging
from logitkit.design.values import Level, as_level, unused_name
from logitkit.errors import InputError
from logitkit.families import Family
from logitkit.links import softmax
from logitkit.matrices import Matrix
from logitkit.matrices.scoring import for_scoring
from logitkit.model.explaining import average_effects
from logitkit.model.features import Features
from logitkit.model.model import Model
from logitkit.model.stored import Coefficients
from logitkit.sources import MemorySource

MAX_EXPONENT = 700  # exp of it is finite
RARE = 1e-5  # the logarithm of 1 minus this still has 11 right digits

# Fills a chunk's rows of an output from the coefficients, and says whether all its linear predictors were finite.
Writer = Callable[[Chunk, Floats, Floats], bool]


class ClassifierModel(Model):
    """Making one copies nothing. A wide matrix's `design` is costly, so `Model`'s fields are made on first use."""

    features: Features
    labels: Any  # `classes_`
    intercepts: Floats
    rows: Floats  # `coef_`: one row for two classes, and otherwise one for each class
    has_offset: bool
    means: Floats | None  # of the columns in the training rows
    formula, outcome = None, "y"

    def __init__(
        self,
        features: Features,
        family: Family,
        labels: Any,
        intercepts: Floats,
        rows: Floats,
        has_offset: bool,
        means: Floats | None = None,
    ) -> None:
        vars(self).update(features=features, family=family, labels=labels, intercepts=intercepts, rows=rows)
        vars(self).update(has_offset=has_offset, means=means)

    @cached_property
    def coefficients(self) -> Coefficients:
        terms = None if self.features.labels is None and self.features.design is None else self.features.names
        return Coefficients(self.intercepts, self.rows, terms, self.features.design)

    @cached_property
    def design(self) -> Design:
        return self.coefficients.full_design()

    @cached_property
    def params(self) -> Floats:
        return self.coefficients.params(self.family)

    @cached_property
    def classes(self) -> tuple[Level, ...]:
        return plain_labels(self.labels)

    @cached_property
    def roles(self) -> dict[str, str]:
        return {"offset": unused_name("offset", self.features.labels or ())} if self.has_offset else {}

    @property
    def output_rows(self) -> Floats:
        return np.concatenate([self.intercepts[:, None], self.rows], axis=1)

    @cached_property
    def average_effects(self) -> Floats | None:
        if self.means is None:
            return None
        design = self.features.design
        return self.rows * self.means if design is None else average_effects(design, self.rows, self.means)

    def widened(self, averaging: Averaging) -> "ClassifierModel":
        """For a matrix that has the columns of the added levels too."""
        rows = averaging.widen(self.rows.T).T
        return ClassifierModel(self.features, self.family, self.labels, self.intercepts, rows, self.has_offset)

    # These three take a matrix with a leading column of ones. They give None if a linear predictor is not finite.

    def matrix_eta(self, matrix: Matrix, offset: Floats | None, n_jobs: int | None) -> Floats | None:
        """One for each row or, with several classes, [row, class]."""
        shape = (len(self.rows),) if self.has_several_classes else ()
        return self._by_chunk(self._write_eta, shape, matrix, offset, n_jobs)

    def matrix_probabilities(self, matrix: Matrix, offset: Floats | None, n_jobs: int | None) -> Floats | None:
        """[row, class], for two classes too."""
        return self._by_chunk(self._write_probabilities, self.labels.shape, matrix, offset, n_jobs)

    def matrix_log_probabilities(self, matrix: Matrix, offset: Floats | None, n_jobs: int | None) -> Floats | None:
        return self._by_chunk(self._write_log_probabilities, self.labels.shape, matrix, offset, n_jobs)

    def likeliest(self, eta: Floats) -> Any:
        """Each row's position in `labels`, from `matrix_eta`."""
        return eta.argmax(axis=1) if self.has_several_classes else eta >= self.family.link.quantile(0.5)

    def check_offset(self, offset: Any) -> None:
        if self.has_offset and offset is None:
            raise InputError("The model was fitted with an offset, so pass offset= here too (0 to leave it out).")
        if offset is not None and self.has_several_classes:
            raise InputError("A model of several classes takes no offset. Drop it.")

    def predict_vector(self, row: Any) -> Any:
        """`predict_one` as one product, however many columns there are. None for a row that needs a closer look."""
        if self.features.design or self.has_offset or row.shape != self.rows.shape[1:]:
            return None
        with np.errstate(all="ignore"):
            eta = (self.rows.dot(row) + self.intercepts).tolist()
        if not all(abs(x) < MAX_EXPONENT for x in eta):
            return None
        return self.family.scalar_probabilities(None)(eta if len(eta) > 1 else eta[0])

    def _by_chunk(
        self, write: Writer, shape: tuple[int, ...], matrix: Matrix, offset: Floats | None, n_jobs: int | None
    ) -> Floats | None:
        rows = np.ascontiguousarray(self.output_rows)
        coef, out = rows[0] if len(rows) == 1 else rows, np.empty((matrix.n_rows, *shape))
        # The output takes the place of y, so that it is cut into the same chunks.
        source = MemorySource(Chunk(for_scoring(matrix, len(rows)), out, None, offset), n_jobs, len(rows))
        with np.errstate(all="ignore"):
            return out if all(source.gather(lambda chunk: write(chunk, coef, chunk.y))) else None

    def _write_eta(self, chunk: Chunk, coef: Floats, out: Floats) -> bool:
        out[:] = chunk.matrix.matvec(coef).T
        if chunk.offset is not None:
            out += chunk.offset
        return bool(np.isfinite(out).all())

    def _write_probabilities(self, chunk: Chunk, coef: Floats, out: Floats) -> bool:
        if not self.has_several_classes:  # one kernel takes both steps
            return chunk.matrix.write_probabilities(self.family.link, coef, chunk.offset, out)
        eta = chunk.matrix.matvec(coef)
        out[:] = self.probabilities(eta.T)
        return bool(np.isfinite(eta).all())

    def _write_log_probabilities(self, chunk: Chunk, coef: Floats, out: Floats) -> bool:
        if self.has_several_classes:
            eta = chunk.matrix.matvec(coef)
            out[:] = softmax(eta)[1].T
            return bool(np.isfinite(eta).all())
        is_finite, link = self._write_probabilities(chunk, coef, out), self.family.link
        extreme = np.flatnonzero(out.ravel() < RARE) // 2
        np.log(out, out=out)
        if len(extreme):
            eta = chunk.matrix.matvec(coef)[extreme] + (0.0 if chunk.offset is None else chunk.offset[extreme])
            # The log link's probability stops at 1, where the non-event's logarithm is undefined.
            out[extreme, 0] = np.fmax(link.non_event(eta).log_probability, -np.inf)
            out[extreme, 1] = np.minimum(link.event(eta).log_probability, 0.0)
        return is_finite


def plain_labels(classes: Any) -> tuple[Level, ...]:
    """An array of labels as the values that stand for them in a file."""
    if classes.dtype.kind == "S":
        return tuple(label.decode("latin-1") for label in classes.tolist())
    if classes.dtype.kind in "Mm":
        return tuple(classes.astype(str if classes.dtype.kind == "M" else np.int64).tolist())
    return tuple(map(as_level, classes.tolist()))
