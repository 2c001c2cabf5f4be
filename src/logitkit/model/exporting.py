"""A model for other people's tools: its columns as an array, and its coefficients as a scikit-learn estimator."""

from typing import Any

import numpy as np

from logitkit.arrays import Floats
from logitkit.design import Table
from logitkit.design.row_checks import Raises
from logitkit.errors import InputError
from logitkit.model.model import Model

MAX_CELLS = 1_000_000_000  # 8 GB


def design_matrix(model: Model, table: Table, raises: Raises) -> Floats:
    """Any intercept's column is first. An unseen level that gets the average effect has each level's share."""
    if (n_cells := table.n_rows * model.design.n_columns) > MAX_CELLS:
        raise InputError(f"The columns would have {n_cells:,} cells, over {MAX_CELLS:,}. Give fewer rows at a time.")
    encoded = model.design.encode(table, raises)
    encoded.warn_of_averages()
    return encoded.dense()


def require_exportable(model: Model) -> None:
    family = model.family
    if family.link.name != "logit" or family.is_ordered or family.is_matched or model.groups or "offset" in model.roles:
        raise InputError(
            "scikit-learn's LogisticRegression is a binomial or multinomial model with the logit link, no offset and "
            "no effects by group, and this is not. Use to_sql or save."
        )


def require_plain_numbers(model: Model) -> None:
    design = model.design
    is_plain = len(design.plain_columns) == len(design.terms) and design.fills is None
    if not is_plain or {"date", "duration"} & set(design.variables.values()):
        raise InputError(
            "scikit-learn's LogisticRegression takes only plain numbers, and this model codes categories, dates, "
            "transforms or missing values. Use to_sklearn(transformed=True), and give it transform(X)."
        )


def logistic_regression(coef: Floats, intercepts: Floats, classes: Any, names: Any, alpha: float | None) -> Any:
    """A fitted estimator. `alpha` is the strength of a plain ridge, if that is how it would be fitted again."""
    from sklearn.linear_model import LogisticRegression

    estimator = LogisticRegression(C=1 / alpha if alpha else np.inf)
    estimator.coef_, estimator.intercept_ = np.array(coef, order="C"), np.array(intercepts)
    estimator.classes_, estimator.n_features_in_ = np.array(classes), coef.shape[1]
    estimator.n_iter_ = np.zeros(1, np.int32)
    if names is not None:
        estimator.feature_names_in_ = np.array(names, object)
    return estimator


def to_sklearn(model: Model, transformed: bool) -> Any:
    """Of a formula's model. Its transformed columns include the intercept's."""
    require_exportable(model)
    rows, classes = model.family.symmetric(np.nan_to_num(model.output_rows)), model.classes or (0, 1)
    if transformed:
        return logistic_regression(rows, np.zeros(len(rows)), classes, None, None)
    require_plain_numbers(model)
    places = model.design.plain_columns
    intercepts = rows[:, 0] if model.design.intercept else np.zeros(len(rows))
    return logistic_regression(rows[:, list(places.values())], intercepts, classes, list(places), None)
