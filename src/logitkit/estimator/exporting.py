"""Saving an estimator, its SQL, and scoring one row."""

from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.utils.validation import check_is_fitted

from logitkit.errors import InputError
from logitkit.model.features import Features

if TYPE_CHECKING:
    from logitkit.model.document import FilePath
    from logitkit.model.model import Model
    from logitkit.model.stored import Scoring

MAX_EXPONENT = 700  # exp of it is finite

# Kept outside the estimators, so that scoring changes nothing that is pickled or compared.
_models: "WeakKeyDictionary[Any, tuple[Any, Model]]" = WeakKeyDictionary()


class ExportMixin:
    coef_: Any
    intercept_: Any
    classes_: Any
    _features: Features
    _has_offset: bool
    _link: Any

    def save(self, path: "FilePath") -> None:
        """Write a JSON file, with no training rows and no code, that `logitkit.load` turns back into this estimator."""
        from logitkit.estimator.storing import estimator_data
        from logitkit.model.document import write_document

        write_document(path, model=self._scoring().to_data(), estimator=estimator_data(self))

    def to_sql(self, dialect: str = "sqlite", label: Any = None) -> str:
        """As `Result.to_sql`. An array's columns are called x0, x1 and so on, and an offset's is called offset."""
        return self._model().to_sql(dialect, label)

    def predict_one(self, row: Any, offset: float | None = None) -> Any:
        """The event's probability for one row, or with several classes, an array of each one's.

        The row maps column names to values, or lists the values in order. A missing value gives NaN.
        """
        is_vector = type(row) is np.ndarray and row.dtype.kind in "fiub" and offset is None
        if is_vector and (scored := self._score_vector(row)) is not None:
            return scored
        model = self._model()
        if not hasattr(row, "keys"):
            names, values = model.design.variables, np.atleast_1d(row).tolist() if hasattr(row, "dtype") else row
            if not isinstance(values, list | tuple) or len(values) != len(names):
                raise InputError(f"The row must be a mapping from names to values, or a list of {len(names):,} values.")
            row = dict(zip(names, values, strict=True))
        if offset is not None and not self._has_offset and len(self.classes_) == 2:
            model = self._scoring()._replace(offset="(offset)").as_model()
        return model.predict_one(row, offset)

    def _score_vector(self, row: Any) -> Any:
        """One product, however many columns there are. None for a row that needs a closer look."""
        from logitkit.model.one_row import PROBABILITIES, shares

        if not hasattr(self, "coef_") or self._features.design or self._has_offset or row.shape != self.coef_.shape[1:]:
            return None
        with np.errstate(all="ignore"):
            eta = (self.coef_.dot(row) + self.intercept_).tolist()
        if not all(abs(x) < MAX_EXPONENT for x in eta):
            return None
        return shares(eta) if len(eta) > 1 else PROBABILITIES[self._link.name](eta[0])

    def _model(self) -> "Model":
        known = _models.get(self)
        if known is None:
            check_is_fitted(self)
        state = self._features, self._link, self._has_offset, self.coef_.tobytes(), self.intercept_.tobytes()
        if known is None or known[0] != state:
            known = _models[self] = state, self._scoring().as_model()
        return known[1]

    def _scoring(self) -> "Scoring":
        from logitkit.estimator.storing import plain_labels
        from logitkit.model.stored import Scoring

        check_is_fitted(self)
        features, classes = self._features, plain_labels(self.classes_)
        names = None if features.labels is None else features.names
        offset = ("(offset)" if "offset" in map(str, features.labels or ()) else "offset") if self._has_offset else None
        family = "binomial" if len(classes) == 2 else "multinomial"
        return Scoring(
            family, self._link.name, classes, features.design, names, self.intercept_, self.coef_, None, offset
        )
