"""Dask arrays and frames in the estimator: encoded once where they are, and scored lazily."""

from collections.abc import Callable
from copy import copy
from functools import wraps
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from logitkit.dataset.targets import per_row
from logitkit.model.features import Features
from logitkit.partitions import aligned_blocks, is_dask, lazily, refuse_dask

__all__ = ["accuracy", "lazy", "refuse_dask"]


def _frozen(model: Any) -> Any:
    """A copy to send to the workers, which a later fit does not change."""
    check_is_fitted(model)
    frozen = copy(model)
    frozen.__dict__.pop("separation_", None)  # it may refer to the training data
    return frozen


def _example(features: Features, X: Any) -> Any:
    """One row that can be scored if X's columns are right. It shows the output's shape, and any mistake at once."""
    if not hasattr(X, "columns"):
        return np.zeros((1, *X.shape[1:]))
    categories = features.design.categories if features.design else {}
    cells = {label: [categories[str(label)].levels[0] if str(label) in categories else 0.0] for label in X.columns}
    return type(X._meta)(cells)


def lazy(method: Callable[..., Any]) -> Callable[..., Any]:
    """Given a Dask collection, a method that scores rows returns a Dask array and computes nothing."""

    @wraps(method)
    def scoring(self: Any, X: Any, offset: Any = None) -> Any:
        if not is_dask(X):
            return method(self, X, offset)
        frozen, name = _frozen(self), method.__name__
        example = method(frozen, _example(frozen._features, X), None if offset is None else 0.0)
        return lazily(getattr(frozen, name), X, offset, example.shape[1:], example.dtype)

    return scoring


def accuracy(model: Any, X: Any, y: Any, sample_weight: Any, offset: Any) -> float:
    import dask

    frozen = _frozen(model)

    def right_and_all(X: Any, y: Any, sample_weight: Any, offset: Any) -> Any:
        weights = per_row("sample_weight", sample_weight, X.shape[0]) if X.shape[0] else None
        total = X.shape[0] if weights is None else weights.sum()
        return np.array([total and total * frozen.score(X, y, weights, offset), total])

    count = dask.delayed(right_and_all, pure=False)
    blocks = aligned_blocks(X, y=y, sample_weight=sample_weight, offset=offset)
    right, total = np.sum(dask.compute(*(count(*block) for block in blocks)), axis=0)
    return float(right / total)
