"""The "estimator" section of a model file: what an estimator adds to its model."""

import re
from typing import Any

import numpy as np

from logitkit.checked_json import Node, written
from logitkit.design.values import as_level
from logitkit.engine.separation import Separation
from logitkit.errors import InputError
from logitkit.estimator.classifier import LogitRegression
from logitkit.estimator.cv import LogitRegressionCV
from logitkit.estimator.memory_data import memory_data, memory_from
from logitkit.estimator.saved_settings import is_label, not_saved, setting_data, setting_from
from logitkit.families import Binomial, Multinomial
from logitkit.links import link_named
from logitkit.model.features import Features
from logitkit.model.stored import Scoring
from logitkit.result.saving import METHODS
from logitkit.solvers.descent import GradientDescent
from logitkit.solvers.irls import IRLS
from logitkit.solvers.sgd import SGD

SOLVERS = {solver.__name__: solver for solver in (GradientDescent, IRLS, SGD)}
ESTIMATORS = ("LogitRegression", "LogitRegressionCV")
LABEL_TYPES = re.compile(
    r"bool|u?int(8|16|32|64)|float(16|32|64)|str|bytes|object|(datetime|timedelta)64\[[a-zA-Z]{1,2}\]"
)
SEARCH = ("alpha", "l1_ratio", "alphas", "scores", "mean_scores", "score_errors")


def plain_labels(classes: Any) -> tuple[Any, ...]:
    if classes.dtype.kind == "S":
        return tuple(label.decode("latin-1") for label in classes.tolist())
    if classes.dtype.kind in "Mm":
        return tuple(classes.astype(str if classes.dtype.kind == "M" else np.int64).tolist())
    return tuple(map(as_level, classes.tolist()))


def estimator_data(estimator: Any) -> dict[str, Any]:
    kind: Any = next(kind for kind in type(estimator).__mro__ if kind.__name__ in ESTIMATORS)
    classes, labels = estimator.classes_, estimator._features.labels
    for label in [*(classes if classes.dtype == object else ()), *(labels or ())]:
        if not is_label(label.item() if isinstance(label, np.generic) else label):
            raise InputError(
                f"The label {label!r} cannot be saved. Fit with labels that are text, numbers or booleans."
            )
    settings = {name: getattr(estimator, name) for name in kind().get_params()}
    if isinstance(settings.get("cv"), list | tuple):  # the training rows' numbers
        settings["cv"] = not_saved(settings["cv"])
    separation = getattr(estimator, "separation_", None)
    return {
        "class": kind.__name__,
        "settings": {name: setting_data(value, SOLVERS) for name, value in settings.items()},
        "label_type": {"U": "str", "T": "str", "S": "bytes"}.get(classes.dtype.kind, classes.dtype.name),
        "columns": labels and setting_data(list(labels), SOLVERS),
        "method": estimator.method_,
        "separated_terms": separation and list(separation.met),
        "aliased": np.flatnonzero(estimator.aliased_).tolist(),
        "history": written(estimator.history_),
        "rows_seen": int(estimator.t_) if hasattr(estimator, "t_") else None,
        "search": {x: written(getattr(estimator, f"{x}_")) for x in SEARCH} if hasattr(estimator, "alphas_") else None,
        "alpha": getattr(estimator, "alpha_", None),
        "memory": (memory := getattr(estimator, "_memory", None)) and memory_data(memory, estimator.t_),
    }


def restored(scoring: Scoring, node: Node) -> Any:
    is_search = node["class"].choice(ESTIMATORS) == "LogitRegressionCV"
    estimator: Any = LogitRegressionCV() if is_search else LogitRegression()
    known = estimator.get_params()
    for name, setting in node["settings"].fields().items():
        if name in known:
            setattr(estimator, name, setting_from(setting, SOLVERS))

    coef, intercepts, n_classes = scoring.coefficients, scoring.intercepts, len(scoring.classes or ())
    shape = ("binomial", 1) if n_classes == 2 else ("multinomial", n_classes)
    is_whole = intercepts is not None and np.isfinite(coef).all() and np.isfinite(intercepts).all()
    node.require(is_whole and (scoring.family, len(coef)) == shape, "does not match the model")
    estimator.coef_, estimator.intercept_ = coef, intercepts
    estimator.classes_ = _classes(scoring.classes, node["label_type"])
    estimator._features = features = _features(scoring, node["columns"])
    estimator._has_offset, estimator._link = scoring.offset is not None, link_named(scoring.link)
    estimator.n_features_in_ = features.n_features
    if features.labels and all(isinstance(label, str) for label in features.labels):
        estimator.feature_names_in_ = np.array(features.labels, object)

    estimator.method_ = node["method"].choice(METHODS)
    estimator.separation_ = node["separated_terms"].optional(lambda terms: Separation(terms.texts()))
    estimator.aliased_ = np.isin(np.arange(coef.shape[1]), [place.count() for place in node["aliased"].items()])
    estimator.history_ = node["history"].numbers()
    estimator.n_iter_ = np.array([len(estimator.history_)])
    if is_search:
        for name in SEARCH:
            setattr(estimator, f"{name}_", _array(node["search"][name]))
    else:
        estimator.t_ = node["rows_seen"].count()
        if (alpha := node.get("alpha").optional(Node.number)) is not None:
            estimator.alpha_ = alpha
        family = Binomial(estimator._link) if n_classes == 2 else Multinomial(n_classes)
        estimator._memory = node.get("memory").optional(memory_from, family, coef.shape[1])
    return estimator


def _classes(labels: Any, node: Node) -> Any:
    node.require(LABEL_TYPES.fullmatch(node.text()), "is not a known type")
    try:
        with np.errstate(all="raise"):
            classes = np.array([x.encode("latin-1") for x in labels] if node.value == "bytes" else labels, node.value)
    except (ArithmeticError, AttributeError, TypeError, ValueError):
        classes = np.array([])
    node.require(plain_labels(classes) == labels, "does not match the classes")
    return classes


def _features(scoring: Scoring, node: Node) -> Features:
    if node.value is None:
        node.require(scoring.terms is None, "should name the columns")
        return Features(scoring.coefficients.shape[1])
    labels = tuple(setting_from(label, SOLVERS) for label in node.items())
    names = list(scoring.design.variables) if scoring.design else scoring.terms
    node.require(is_label(labels) and list(map(str, labels)) == names, "are not the model's")
    return Features(len(labels), labels, scoring.design)


def _array(node: Node) -> Any:
    """A number, or an array of up to three dimensions."""
    first, depth = node.value, 0
    while isinstance(first, list) and first and depth < 3:
        first, depth = first[0], depth + 1
    if depth < 3:
        return (node.number, node.numbers, node.matrix)[depth]()
    shape = node.items()[0].matrix().shape
    return np.array([item.matrix(*shape) for item in node.items()])
