"""scikit-learn's scorers, applied so that a name such as "f1" means the same whatever the labels are."""

import warnings
from collections.abc import Callable
from inspect import signature
from typing import Any

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.utils import _safe_indexing, indexable

from logitkit.arrays import Floats, Ints
from logitkit.errors import InputError


def scorer_on(scoring: Any, model: Any, X: Any, codes: Ints, weights: Floats | None) -> Callable[[], float]:
    """Returns a function that scores `model` as it then is. The score is NaN where a missing class leaves none.

    `model` is ours to change. A named scorer takes the label 1 for the event, so it gets the classes' positions for
    labels. Any other gets the real labels, since it may name one.
    """
    scorer, n_classes = check_scoring(model, scoring), len(model.classes_)
    options = {} if weights is None else {"sample_weight": weights}
    if options and not any(p.name in options or p.kind is p.VAR_KEYWORD for p in signature(scorer).parameters.values()):
        raise InputError("Row and class weights count in scoring too. Give the scorer a sample_weight parameter.")
    if not isinstance(scoring, str):
        return lambda: scorer(model, X, model.classes_[codes], **options)
    model.classes_ = np.arange(n_classes)
    absent = np.setdiff1d(model.classes_, codes)
    if not len(absent):
        return lambda: scorer(model, X, codes, **options)

    # Some scorers read the classes off the labels. A row of no weight shows them each class that is absent.
    padded = _safe_indexing(indexable(X)[0], np.pad(np.arange(len(codes)), (0, len(absent)))), np.append(codes, absent)
    padded_weights = np.pad(np.ones(len(codes)) if weights is None else weights, (0, len(absent)))

    def score() -> float:
        for rows, given in (((X, codes), options), (padded, {"sample_weight": padded_weights})):
            try:
                with warnings.catch_warnings(action="ignore", category=UserWarning):  # that a class is absent
                    return scorer(model, *rows, **given)
            except InputError:
                raise
            except ValueError:
                continue
        return np.nan

    return score
