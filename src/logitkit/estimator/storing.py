"""A classifier's fitted state, in a model file and in a pickle.

A file is only data, so its "estimator" section leaves out settings that are code. A pickle keeps every public
attribute as it is, and holds the private ones in the file's own terms, so that it names nothing internal.
"""

import json
import math
import re
from dataclasses import asdict, fields
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from logitkit.arrays import Floats
from logitkit.checked_json import Node, written
from logitkit.dataset.means import ColumnMeans
from logitkit.design import Categorical, Design, design_from_data, design_to_data
from logitkit.design.preparing import with_shares
from logitkit.engine import Separation
from logitkit.errors import InputError
from logitkit.estimator.memory_data import memory_data, memory_from, memory_state
from logitkit.families import Binomial, Family, Multinomial
from logitkit.links import Link, link_named
from logitkit.model.classifier_model import ClassifierModel, plain_labels
from logitkit.model.document import FilePath, envelope, opened, write_document
from logitkit.model.features import Features
from logitkit.model.rare_shares import without_rare_shares
from logitkit.model.stored import Coefficients, coefficients_from, model_section, outcome_from, roles_from
from logitkit.solvers.descent import GradientDescent
from logitkit.solvers.irls import IRLS
from logitkit.solvers.sgd import SGD

SOLVERS = {solver.__name__: solver for solver in (GradientDescent, IRLS, SGD)}
ESTIMATORS = ("LogitRegression", "LogitRegressionCV")
LABEL_TYPES = re.compile(
    r"bool|u?int(8|16|32|64)|float(16|32|64)|str|bytes|object|(datetime|timedelta)64\[[a-zA-Z]{1,2}\]"
)
SEARCH = ("alpha", "l1_ratio", "alphas", "scores", "mean_scores", "score_errors")
MAX_SETTING_DEPTH = 4
PICKLED = "_logitkit_state"  # the key, in a pickle, that stands for the private attributes


class StoringMixin:
    coef_: Any
    intercept_: Any
    classes_: Any
    standardize_: bool | str
    _features: Features
    _has_offset: bool
    _link: Link
    _means: ColumnMeans | None = None
    _kept_model: tuple[Any, ClassifierModel] | None = None  # by `predict_one`, with the state that it was made from

    def _model(self, has_offset: bool = False) -> ClassifierModel:
        """A view of the attributes as they are now. `has_offset` lets it take one though the fit had none."""
        if not hasattr(self, "coef_"):
            check_is_fitted(self)
        family, has_offset = _family(len(self.classes_), self._link), has_offset or self._has_offset
        means = self._means and self._means.values
        return ClassifierModel(self._features, family, self.classes_, self.intercept_, self.coef_, has_offset, means)

    def _adopt_features(self, features: Features) -> None:
        """With the attributes by which scikit-learn knows the columns."""
        self._features, self.n_features_in_ = features, features.n_features
        if features.labels and all(isinstance(label, str) for label in features.labels):
            self.feature_names_in_ = np.array(features.labels, object)
        else:
            vars(self).pop("feature_names_in_", None)

    def save(self, path: FilePath) -> None:
        """Write a JSON file, with no training rows and no code, that `logitkit.load` turns back into this estimator."""
        model = self._model()
        n_rows = self._means.n_rows or math.ceil(self._means.weight) if self._means else 0
        section = model_section(model, model.coefficients, n_rows)
        write_document(path, model=section, estimator=_estimator_section(self, n_rows))

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())  # type: ignore[call-overload]
        state.pop("_kept_model", None)
        if "_features" in state:
            state[PICKLED] = _packed(state)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        if PICKLED in state:
            state |= _unpacked(opened(state.pop(PICKLED)))
        super().__setstate__(state)  # type: ignore[misc]
        if "method_" in state and "standardize_" not in state:
            self.standardize_ = implied_scaling(self)

    def __copy__(self) -> Self:  # by way of the pickled state, a copy would share less and cost more
        twin = type(self).__new__(type(self))
        vars(twin).update(vars(self))
        return twin


def implied_scaling(estimator: Any) -> bool | str:
    """`standardize_`, where no fit tried the columns unscaled: after `partial_fit`, and in a store that lacks it."""
    alpha = getattr(estimator, "alpha", None)  # a search has none
    if estimator.method_ != "penalized":
        return False
    if alpha == "auto":
        return estimator.standardize or "auto"
    if alpha == 0 and getattr(estimator, "alpha_", 0):  # the remedy for separation
        return "auto"
    if alpha == 0 and estimator.separation_ and not hasattr(estimator, "alpha_"):  # version 0.1.0's remedy
        return True
    return estimator.standardize


def _family(n_classes: int, link: Link) -> Family:
    return Binomial(link) if n_classes == 2 else Multinomial(n_classes)


# Pickles


def _packed(state: dict[str, Any]) -> dict[str, Any]:
    """Take every object of an internal class out of `state`, and return them as plain data."""
    features, link = state.pop("_features"), state.pop("_link")
    sections = {
        "link": link.name,
        "n_features": features.n_features,
        "columns": features.labels,
        # As text, since skops writes a record for every entry of a list.
        "design": features.design and json.dumps(design_to_data(features.design)),
    }
    if isinstance(state.get("separation_"), Separation):
        separation = state.pop("separation_")
        sections["separation"] = {"terms": separation.met, "is_borderline": bool(separation.is_borderline)}
    if state.get("_memory") is not None:
        sections["memory"] = memory_state(state.pop("_memory"))
    if (means := state.pop("_means", None)) is not None:
        sections["means"] = means._asdict()
    return envelope(**sections)


def _unpacked(node: Node) -> dict[str, Any]:
    link = link_named(node["link"].text())
    design = node["design"].optional(lambda text: design_from_data(Node(json.loads(text.value), is_checked=False)))
    state = {"_link": link, "_features": Features(node["n_features"].count(), node["columns"].value, design)}
    if "separation" in node:
        terms, is_borderline = node["separation"]["terms"].texts(), node["separation"]["is_borderline"].flag()
        state["separation_"] = Separation(terms, is_borderline=is_borderline)
    if "memory" in node:
        n_classes = len(node["memory"]["class_totals"].numbers())
        state["_memory"] = memory_from(node["memory"], _family(n_classes, link))
    if "means" in node:
        state["_means"] = _means_from(node["means"])
    return state


def _means_from(node: Node, n_columns: int | None = None) -> ColumnMeans:
    means = ColumnMeans(node["values"].numbers(n_columns), node["weight"].number())
    means = means._replace(n_rows=node.get("n_rows").optional(Node.count) or 0)
    node.require(np.isfinite(means.values).all() and 0 < means.weight < math.inf, "are out of range")
    return means


# Model files


def _estimator_section(estimator: Any, n_rows: int) -> dict[str, Any]:
    kind: Any = next(kind for kind in type(estimator).__mro__ if kind.__name__ in ESTIMATORS)
    classes, labels = estimator.classes_, estimator._features.labels
    for label in [*(classes if classes.dtype == object else ()), *(labels or ())]:
        if not _is_label(label.item() if isinstance(label, np.generic) else label):
            raise InputError(
                f"The label {label!r} cannot be saved. Fit with labels that are text, numbers or booleans."
            )
    settings = {name: getattr(estimator, name) for name in kind().get_params()}
    if isinstance(settings.get("cv"), list | tuple):  # the training rows' numbers
        settings["cv"] = _not_saved(settings["cv"])
    separation, means = getattr(estimator, "separation_", None), estimator._means
    return {
        "class": kind.__name__,
        "settings": {name: _setting_data(value) for name, value in settings.items()},
        "label_type": {"U": "str", "T": "str", "S": "bytes"}.get(classes.dtype.kind, classes.dtype.name),
        "columns": labels and _setting_data(list(labels)),
        "method": estimator.method_,
        "separated_terms": separation and list(separation.met),
        "aliased": np.flatnonzero(estimator.aliased_).tolist(),
        "history": written(estimator.history_),
        "rows_seen": int(estimator.t_) if hasattr(estimator, "t_") else None,
        "search": {x: written(getattr(estimator, f"{x}_")) for x in SEARCH} if hasattr(estimator, "alphas_") else None,
        "alpha": getattr(estimator, "alpha_", None),
        "standardize": _setting_data(getattr(estimator, "standardize_", None)),
        "means": means and _means_data(means, estimator._features.design, estimator.coef_, n_rows),
        "memory": (memory := getattr(estimator, "_memory", None)) and memory_data(memory, estimator.t_),
    }


def _means_data(means: ColumnMeans, design: Design | None, coef: Floats, n_rows: int) -> dict[str, Any]:
    """The means of a category's columns are its levels' shares, and are hidden as those are."""
    values = means.values.copy()
    if design is not None and design.categories:
        design = without_rare_shares(with_shares(design, values, is_zero=False), coef, n_rows)
        for ((index, reduced),), span in design.product_columns():
            if isinstance(factor := design.factors[index], Categorical):
                values[span] = factor.by_column(factor.shares, reduced)
    return {"values": written(values), "weight": means.weight, "n_rows": n_rows}


def restore(estimator: Any, model: Node, node: Node) -> None:
    """Give a new estimator what a file's "model" and "estimator" sections hold."""
    from logitkit.result.saving import METHODS

    family, classes = outcome_from(model)
    coefficients = coefficients_from(model, family)
    known = estimator.get_params()
    for name, setting in node["settings"].fields().items():
        if name in known:
            setattr(estimator, name, _setting_from(setting))

    intercepts, coef, n_classes = coefficients.intercepts, coefficients.rows, len(classes or ())
    is_whole = intercepts is not None and np.isfinite(coef).all() and np.isfinite(intercepts).all()
    has_its_shape = family == _family(n_classes, family.link) and len(coef) == (1 if n_classes == 2 else n_classes)
    node.require(is_whole and has_its_shape, "does not match the model")
    estimator.coef_, estimator.intercept_ = coef, intercepts
    estimator.classes_ = _classes(classes, node["label_type"])
    estimator._adopt_features(_features(coefficients, node["columns"]))
    estimator._has_offset, estimator._link = "offset" in roles_from(model, family), family.link
    estimator._means = node.get("means").optional(_means_from, coef.shape[1])

    estimator.method_ = node["method"].choice(METHODS)
    estimator.separation_ = node["separated_terms"].optional(lambda terms: Separation(terms.texts()))
    estimator.aliased_ = np.isin(np.arange(coef.shape[1]), node["aliased"].counts())
    estimator.history_ = node["history"].numbers()
    estimator.n_iter_ = np.array([len(estimator.history_)])
    if node["class"].value == "LogitRegressionCV":
        for name in SEARCH:
            setattr(estimator, f"{name}_", _array(node["search"][name]))
    else:
        estimator.t_ = node["rows_seen"].count()
        if (alpha := node.get("alpha").optional(Node.number)) is not None:
            estimator.alpha_ = alpha
        estimator._memory = node.get("memory").optional(memory_from, family, coef.shape[1])
    scaling = node.get("standardize")
    scaling.require(isinstance(scaling.value, bool | None) or scaling.value == "auto", 'should be a boolean or "auto"')
    estimator.standardize_ = implied_scaling(estimator) if scaling.value is None else scaling.value


def _classes(labels: Any, node: Node) -> Any:
    node.require(LABEL_TYPES.fullmatch(node.text()), "is not a known type")
    try:
        with np.errstate(all="raise"):
            classes = np.array([x.encode("latin-1") for x in labels] if node.value == "bytes" else labels, node.value)
    except (ArithmeticError, AttributeError, TypeError, ValueError):
        classes = np.array([])
    node.require(plain_labels(classes) == labels, "does not match the classes")
    return classes


def _features(coefficients: Coefficients, node: Node) -> Features:
    if node.value is None:
        design = coefficients.design
        node.require(coefficients.terms is None or design, "should name the columns")
        return Features(len(design.variables) if design else coefficients.rows.shape[1], None, design)
    labels = tuple(_setting_from(label) for label in node.items())
    names = list(coefficients.design.variables) if coefficients.design else coefficients.terms
    node.require(_is_label(labels) and list(map(str, labels)) == names, "are not the model's")
    return Features(len(labels), labels, coefficients.design)


def _array(node: Node) -> Any:
    """A number, or an array of up to three dimensions."""
    first, depth = node.value, 0
    while isinstance(first, list) and first and depth < 3:
        first, depth = first[0], depth + 1
    if depth < 3:
        return (node.number, node.numbers, node.matrix)[depth]()
    shape = node.items()[0].matrix().shape
    return np.array([item.matrix(*shape) for item in node.items()])


# Settings and column labels. Anything that is code, or holds rows, is left out.


def _setting_data(value: Any, depth: int = 0) -> Any:
    """Plain values and lists are themselves, and anything else is an object that says what it is."""

    def each(items: Any) -> list[Any]:
        return [_setting_data(item, depth + 1) for item in items]

    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, float) and not math.isfinite(value):
        return {"number": written(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if depth < MAX_SETTING_DEPTH:
        if type(value) in SOLVERS.values():
            arguments = {name: _setting_data(argument, depth + 1) for name, argument in asdict(value).items()}
            return {"solver": type(value).__name__, "arguments": arguments}
        if hasattr(value, "items"):  # a pandas Series is read by its labels, like a mapping
            return {"pairs": [each(pair) for pair in value.items()]}
        if isinstance(value, tuple):
            return {"tuple": each(value)}
        if isinstance(value, list | range) or hasattr(value, "__array__"):
            return each(value if isinstance(value, list | range) else np.atleast_1d(value).tolist())
    return _not_saved(value)


def _not_saved(value: Any) -> str:
    """Text that no setting accepts, so that a refit stops where it would otherwise differ without a word."""
    return f"<{type(value).__name__}, not saved>"


def _setting_from(node: Node, depth: int = 0) -> Any:
    def each(parent: Node, length: int | None = None) -> list[Any]:
        return [_setting_from(item, depth + 1) for item in parent.items(length)]

    node.require(depth <= MAX_SETTING_DEPTH, "is nested too deeply")
    if not isinstance(node.value, dict):
        return each(node) if isinstance(node.value, list) else node.value
    if "number" in node:
        return node["number"].number()
    if "tuple" in node:
        return tuple(each(node["tuple"]))
    if "pairs" in node:
        pairs = [each(pair, 2) for pair in node["pairs"].items()]
        node.require(all(_is_label(key) for key, _ in pairs), "has a key that is not a label")
        return {key: item for key, item in pairs}  # noqa: C416
    solver, given = SOLVERS[node["solver"].choice(SOLVERS)], node["arguments"].fields()
    node.require(given.keys() <= {field.name for field in fields(solver)}, "has an unknown argument")
    for argument in given.values():
        argument.require(argument.value is not None and math.isfinite(argument.number()), "should be a number")
    return solver(**{name: argument.value for name, argument in given.items()})


def _is_label(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_label, value))
    return value is None or isinstance(value, str | int | float)
