"""A result's methods for new rows, and for scoring them elsewhere."""

from typing import Any

from logitkit.arrays import Floats
from logitkit.design.row_checks import Raises
from logitkit.inference import intervals
from logitkit.model import explaining, exporting
from logitkit.result.attributes import Attributes


class Predicting(Attributes):
    def predict(self, new: Any = None, offset: Any = None) -> Floats:
        """Each row's probability of the event, or of each class in the order of `classes`. NaN if an input is missing.

        Here and in the other methods for new rows, `new` is a table or the path of a file.

        It is NaN too where the training rows do not determine it, as for a crossing of levels that had none. Without
        `new`, the rows are those used in the fit, as in `residuals`. An offset is read from the column that the fit
        used, unless `offset` gives a number or one for each row. A conditional model gives each row's share of its
        stratum or, without that column, the chance that it is the case of a pair whose other row has a linear
        predictor of 0. With random effects, a known group has its own, and a new group's are averaged over.
        """
        model = self.estimates.model
        if new is None:
            rows = self.estimates.require_rows("predict without a table")
            new, offset = rows.table, rows.offset if offset is None else offset
            if model.matched_by is not None and model.matched_by not in new:
                new = new.assign(model.matched_by, rows.strata)
        return model.predict(new, offset)

    def linear_predictor(self, new: Any, offset: Any = None, raises: Raises = "unseen") -> Floats:
        """x'coef plus any offset. A multinomial model has a column for each class after the first."""
        return self.estimates.model.linear_predictor(new, offset, raises)

    def predict_one(self, row: Any, offset: float | None = None) -> Any:
        """What `predict` gives for one row, a mapping from column names to values, in a few microseconds.

        One row is no stratum, so a conditional model scores it as if it had none.
        """
        return self.estimates.model.predict_one(row, offset)

    def predict_interval(self, new: Any, level: float = 0.95, offset: Any = None) -> Any:
        """A table of predictions with standard errors and Wald limits. Several classes have a row each."""
        return self._frame(intervals.predict_interval(self.estimates, new, level, offset))

    def to_sql(self, dialect: str = "sqlite", label: Any = None) -> str:
        """A SQL expression for the probability of the event, or of the class `label`, in sqlite, duckdb or postgres.

        With several classes and no `label`, it is a list for SELECT: an expression for each, named probability_<class>.
        A row gives NULL where `predict` gives NaN or raises.
        """
        return self.estimates.model.to_sql(dialect, label)

    def explain(self, new: Any, offset: Any = None) -> Any:
        """A frame of each variable's contribution to the linear predictor, against the average training row.

        With the column "baseline", a row sums to its linear predictor. A multinomial model has a row for each class
        after the first.
        """
        model = self.estimates.explainable_model
        return explaining.explain(model, new, model.table_of(new), offset, "unseen", self.library)

    def transform(self, new: Any) -> Floats:
        """The columns that `coef` lines up with, which `terms` names. A row that cannot be encoded is NaN."""
        model = self.estimates.model
        return exporting.design_matrix(model, model.table_of(new), "unseen")

    def to_sklearn(self, transformed: bool = False) -> Any:
        """A fitted scikit-learn `LogisticRegression` with the same predictions, for converters to ONNX and PMML.

        A model with more than plain numbers needs `transformed`, and its copy then takes `transform(new)`.
        """
        return exporting.to_sklearn(self.estimates.model, transformed)
