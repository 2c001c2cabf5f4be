"""The labels and weights that go with X, and the rule that tells class labels from measurements."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from logitkit.arrays import Floats, Ints
from logitkit.design.columns import to_column
from logitkit.design.levels import MAX_CLASSES
from logitkit.errors import InputError
from logitkit.partitions import per_row, require_length

MANY_LABELS = 5_000
MANY_CLASSES = 100  # up to here, any labels are taken as classes
MIN_ROWS_PER_CLASS = 10  # on average, once there are more classes than a formula allows


class Targets(NamedTuple):
    classes: Any
    y: Any  # 0.0 or 1.0 for two classes, else integer codes
    weights: Floats | None


def read_targets(y: Any, n_rows: int, sample_weight: Any, class_weight: Any, classes: Any = None) -> Targets:
    """Unless `classes` fixes them, the classes are the labels of the rows that have weight."""
    found, codes = read_labels(y, n_rows)
    if classes is not None:
        found, codes = classes, _recode(found, classes)[codes.astype(np.intp)]

    given = Targets(found, codes, read_weights(sample_weight, n_rows))
    return weigh_classes(given, n_rows, class_weight, _described("y", y), are_fixed=classes is not None)


def weigh_classes(given: Targets, n_rows: int, class_weight: Any, name: str, are_fixed: bool = False) -> Targets:
    """Multiply in the class weights and, unless the classes `are_fixed`, drop those that are left with no weight.

    An entry of `given` may stand for many of the `n_rows`, with their total weight.
    """
    classes, codes, weights = given
    if not are_fixed and len(classes) > MANY_CLASSES:
        n_cases = n_rows if weights is None else max(n_rows, weights.sum())
        rule = f"; past {MAX_CLASSES:,} of them, they need {MIN_ROWS_PER_CLASS} rows each on average"
        refuse_measurements(classes.tolist(), n_cases, name, rule)
    if weights is not None or class_weight is not None:
        codes = codes.astype(np.intp, copy=False)
        totals: Any = np.bincount(codes, weights, len(classes))
        if class_weight is not None:
            factors = _read_class_weight(class_weight, classes, totals)
            weights, totals = factors[codes] * (1.0 if weights is None else weights), totals * factors
        if not totals.any():
            raise InputError("Every weight is zero, so there is nothing to fit. Give some rows a positive weight.")
        if not are_fixed and not totals.all():
            classes, codes = classes[totals > 0], np.maximum(np.cumsum(totals > 0) - 1, 0)[codes]
    if len(classes) < 2:
        raise InputError(
            f"{name} has only one class, {classes.tolist()[0]!r}, among the rows that count, and a fit "
            "needs two. Check the outcome and any filter or weights on the rows."
        )
    return Targets(classes, codes.astype(np.float64 if len(classes) == 2 else np.intp, copy=False), weights)


def class_factors(weighted: Targets, given: Floats | None) -> tuple[float, ...]:
    """What each class's `given` weights were multiplied by. It is 1 for a class that has none."""
    assert weighted.weights is not None
    codes, n_classes, kept = weighted.y.astype(np.intp), len(weighted.classes), weighted.weights > 0
    before = np.bincount(codes, kept if given is None else kept * given, n_classes)
    after = np.bincount(codes, weighted.weights, n_classes)
    return tuple(np.divide(after, before, out=np.ones(n_classes), where=before > 0).tolist())


def refuse_measurements(labels: Sequence[Any], n_rows: float, name: str, further_rule: str = "") -> None:
    """Prices or IDs, passed as labels by mistake, would be fitted for hours. Names and codes from 0 may be meant."""
    if len(labels) <= MANY_CLASSES:
        return
    is_measured = False
    if all(isinstance(label, Real) for label in labels):
        numbers = np.array(labels, np.float64)
        has_gaps = float(np.ptp(numbers)) >= 1.1 * len(labels)  # more than the few codes that a fold may lack
        is_measured = has_gaps or bool((numbers % 1).any())
    if len(labels) > MAX_CLASSES:
        is_mistake = is_measured or n_rows < MIN_ROWS_PER_CLASS * len(labels)
    else:
        is_mistake = is_measured and n_rows < 2 * len(labels)
    if is_mistake:
        raise InputError(
            f"{name} has {len(labels):,} classes in {n_rows:,.0f} rows, so it looks like a measurement or an ID. Cut "
            f"it into a few bands, or use a regression model. If they are classes, number them from 0{further_rule}."
        )


def require_labels(y: Any) -> None:
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")


def read_labels(y: Any, n_rows: int) -> tuple[Any, Any]:
    """The sorted labels that occur, and each row's code."""
    require_labels(y)
    if not n_rows:
        raise InputError("X has no rows. Check any filter on them.")
    name = _described("y", y)
    distinct, places = _without_repeats(y)
    labels = np.asarray(distinct)
    if labels.dtype.kind == "U" and isinstance(y, list | tuple) and set(map(type, y)) - {str, np.str_, list}:
        labels = np.array(y, object)  # NumPy would make NaN the label "nan"
    if np.ma.isMaskedArray(y) and np.ma.is_masked(y):
        raise InputError(f"{name} is masked in row {np.ma.getmaskarray(y).argmax()}. Drop the rows with no label.")
    if labels.ndim != 1:
        from sklearn.utils import column_or_1d  # formula fits do without scikit-learn

        labels = column_or_1d(labels, warn=True)
    require_length("y", labels if places is None else places, n_rows)
    found, codes = _encode(labels, name)
    return found, codes if places is None else codes.take(places)


def read_weights(sample_weight: Any, n_rows: int) -> Floats | None:
    weights = per_row("sample_weight", sample_weight, n_rows)
    if weights is not None and weights.min() < 0:
        row = int(np.argmax(weights < 0))
        name = _described("sample_weight", sample_weight)
        raise InputError(f"{name} is {weights[row]:g} in row {row}. Weights count rows, so none may be negative.")
    return weights


def share_right(y: Any, classes: Any, predicted: Any, sample_weight: Any) -> float:
    """`predicted` are positions among `classes`. A label that is none of those is a miss."""
    (found, codes), weights = read_labels(y, len(predicted)), read_weights(sample_weight, len(predicted))
    if isinstance(found[0], str) != isinstance(classes[0], str):
        raise InputError(f"y has the label {found.tolist()[0]!r}, but the classes are {classes.tolist()}. Convert it.")
    if weights is not None and not weights.any():
        raise InputError("Every weight is zero, so there is nothing to score. Give some rows a positive weight.")
    is_class = found[:, None] == classes
    places = np.where(is_class.any(axis=1), is_class.argmax(axis=1), -1)
    return float(np.average(places.take(codes) == predicted, weights=weights))


def _without_repeats(y: Any) -> tuple[Any, Ints | None]:
    """One of each text label and each row's place among them, since NumPy compares objects slowly. Else y and None."""
    is_object = getattr(getattr(y, "dtype", None), "kind", "O") == "O"  # polars' types have no kind
    if not is_object or len(getattr(y, "shape", ())) != 1 or len(y) < MANY_LABELS:
        return y, None
    if isinstance(y, np.ndarray) and len(set(map(str, y[:100]))) <= 2:  # `_encode` is quicker still
        return y, None
    try:
        column = to_column(y)
    except TypeError:
        return y, None
    if column.kind not in ("text", "category") or not column.complete:
        return y, None
    examples = np.full(int(column.values.max()) + 1, -1)
    examples[column.values] = np.arange(len(y))
    rows = examples[examples >= 0]
    return y.take(rows) if hasattr(y, "take") else y[rows], (np.cumsum(examples >= 0) - 1).take(column.values)


def _described(argument: str, values: Any) -> str:
    name = getattr(values, "name", None)
    return f"{argument} ({name!r})" if isinstance(name, str) and name not in ("", argument) else argument


def _encode(labels: Any, name: str) -> tuple[Any, Any]:
    """Sorted classes and each row's code. Two classes are found without sorting the rows."""
    try:
        differs = labels != labels[0]
        other = differs.argmax()
        if other and np.count_nonzero(labels == labels[other]) == np.count_nonzero(differs):
            is_later = labels[0] < labels[other]
            classes, codes = labels[[0, other] if is_later else [other, 0]], differs if is_later else ~differs
        else:
            classes, codes = np.unique(labels, return_inverse=True)
        is_missing = [label is None or label != label or label in (np.inf, -np.inf) for label in classes.tolist()]
    except TypeError:
        raise InputError(
            f"{name} has missing labels, or mixes types such as text and numbers. Drop or convert those rows."
        ) from None
    if any(is_missing):
        row = int(np.argmax(codes == is_missing.index(True)))
        raise InputError(f"{name} contains NaN, infinity or a missing label in row {row}. Drop those rows.")
    if len(classes) > 2 and any(isinstance(label, float) and label % 1 for label in classes.tolist()):
        raise InputError(f"Unknown label type: {name} is continuous, with {len(classes):,} values. Pass class labels.")
    return classes, codes


def _recode(found: Any, classes: Any) -> Any:
    places = {label: code for code, label in enumerate(classes.tolist())}
    if unknown := [label for label in found.tolist() if label not in places]:
        raise InputError(
            f"y has the label {unknown[0]!r}, which is not among the classes {list(places)}. "
            "Drop those rows, or fit with every class: partial_fit takes classes=."
        )
    return np.array([places[label] for label in found.tolist()])


def _read_class_weight(class_weight: Any, classes: Any, totals: Any) -> Floats:
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    if not isinstance(class_weight, Mapping):
        raise InputError(f"class_weight must be None, 'balanced' or a dict from label to weight, not {class_weight!r}.")
    labels = classes.tolist()
    unknown = [label for label in class_weight if label not in labels]
    if unknown and not all(label in class_weight for label in labels):  # a fold may lack a class
        raise InputError(f"class_weight names {unknown[0]!r}, but the classes are {labels}. Use those as its keys.")
    factors = [class_weight.get(label, 1.0) for label in labels]
    if not all(isinstance(factor, Real) and 0 <= float(factor) < np.inf for factor in factors):
        raise InputError(f"class_weight must hold finite numbers, 0 or more, not {class_weight!r}.")
    return np.array(factors, np.float64)
