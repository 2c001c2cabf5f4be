"""What a fitted classifier shows of its columns: `explain`, `transform`, and `to_sklearn` for other people's tools."""

from typing import Any

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.utils.validation import check_is_fitted

from logitkit.errors import InputError
from logitkit.estimator.storing import StoringMixin
from logitkit.model import exporting
from logitkit.model.explaining import explain
from logitkit.partitions import refuse_dask


class TransformingMixin(StoringMixin, TransformerMixin):
    def explain(self, X: Any, offset: Any = None) -> Any:
        """A frame of each column's contribution to `decision_function`, against the average training row.

        With the column "baseline", a row sums to its linear predictor. Several classes have a row each.
        """
        refuse_dask(X, "explain", "Use X.map_partitions(model.explain).")
        model = self._model(offset is not None and len(self.classes_) == 2)
        model.check_offset(offset)
        return explain(model, X, model.features.table(X, type(self).__name__), offset, "all", "pandas")

    def transform(self, X: Any) -> Any:
        """The columns that `coef_` lines up with, which `terms_` names. Only a sparse X gives a sparse matrix."""
        refuse_dask(X, "transform", "Compute the rows first.")
        model, owner = self._model(), type(self).__name__
        if model.features.design is not None:
            return exporting.design_matrix(model, model.features.table(X, owner), "all")[:, 1:]
        columns = model.features.array(X, owner).astype(np.float64)
        if not np.isfinite(columns.tocsr().data if hasattr(columns, "tocsr") else columns).all():
            self.decision_function(X, 0.0 if model.has_offset else None)  # which names the cell
        return columns

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        """`terms_`, as scikit-learn's transformers give their names. `input_features` may name an array's columns."""
        check_is_fitted(self)
        features = self._features
        if input_features is None:
            return np.array(features.names, object)
        given = list(map(str, input_features))
        if len(given) != features.n_features or (features.labels and given != list(map(str, features.labels))):
            raise InputError("input_features is not equal to feature_names_in_, or has another length.")
        return np.array(features.names if features.design else given, object)

    def to_sklearn(self, transformed: bool = False) -> Any:
        """A fitted scikit-learn `LogisticRegression` with the same predictions, for converters to ONNX and PMML.

        A model with categories or missing values needs `transformed`, and its copy then takes `transform(X)`.
        """
        model = self._model()
        exporting.require_exportable(model)
        if model.features.design is not None and not transformed:
            exporting.require_plain_numbers(model)
        names = None if transformed else getattr(self, "feature_names_in_", None)
        alpha = getattr(self, "alpha_", None)
        return exporting.logistic_regression(self.coef_, self.intercept_, self.classes_, names, alpha)
