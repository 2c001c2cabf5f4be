"""Dask arrays and frames in the estimator: encoded once where they are, and scored lazily."""

from collections.abc import Callable
from copy import copy
from functools import partial, reduce, wraps
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils.validation import check_is_fitted

from logitkit.chunk import Chunk
from logitkit.dataset.targets import per_row, read_labels, read_targets, read_weights, require_aligned
from logitkit.errors import InputError
from logitkit.families import Family
from logitkit.matrices import from_array, from_blocks
from logitkit.model.features import Features, as_array, has_plain_numbers
from logitkit.partitions import aligned_blocks, is_dask, lazily, naming
from logitkit.sources import Source


class _Block(NamedTuple):
    name: str
    X: Any  # an array, a sparse matrix, or a frame with columns other than plain numbers
    labels: Any  # those that occur
    codes: Any
    weights: Any
    offset: Any


def refuse_dask(X: Any, purpose: str, way_out: str) -> None:
    if is_dask(X):
        raise InputError(f"{purpose} needs every row in memory, so it takes no Dask collection. {way_out}")


def read_dask(
    model: Any, X: Any, y: Any, sample_weight: Any, offset: Any, all_levels: bool
) -> tuple[Source, Family, Any, Features, Any]:
    """The source, family and classes' weights, then the features and the classes."""
    from logitkit.sources.dask import client_for, from_tasks
    from logitkit.sources.remote import sampled

    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    tasks = [(k, *block) for k, block in enumerate(aligned_blocks(X, y=y, sample_weight=sample_weight, offset=offset))]
    is_plain = not hasattr(X, "columns") or has_plain_numbers(X._meta)
    blocks = from_tasks(
        partial(_block, is_plain), tasks, client_for(), model.n_jobs, None if hasattr(X, "columns") else X
    )
    if not (found := blocks.gather(partial(_survey, is_plain))):
        raise InputError("X has no rows, so there is nothing to fit.")
    n_rows, widths, *tallies, columns = zip(*found, strict=True)

    # Each block's labels, with their total weights, stand in for its rows.
    labels, totals = (np.concatenate(each) for each in tallies)
    classes, codes, weights = read_targets(labels, len(labels), totals, model.class_weight)
    factors = weights / np.where(totals > 0, totals, np.inf)
    coding = {label: (code, 0.0) for label, code in zip(labels.tolist(), codes, strict=True)}
    coding |= {label: (code, f) for label, code, f in zip(labels.tolist(), codes, factors, strict=True) if f}
    class_totals = np.bincount(codes.astype(np.intp), weights).astype(np.float64)

    intercept, family = bool(model.fit_intercept), model._family(len(classes), offset)
    features = _features(X, columns, intercept, all_levels)
    encode = partial(_encode, features.design, intercept, coding, model.class_weight is not None, codes.dtype)
    n_params = family.n_params(features.design.n_columns if features.design else features.n_features)
    chunks = blocks.map(encode).keep()
    del blocks  # so that a cluster can free them
    source = sampled(chunks, sum(n_rows), max(widths), n_params, class_totals, family.n_outputs)
    return source, family, class_totals, features, classes


def _block(is_plain: bool, number: int, X: Any, y: Any, sample_weight: Any, offset: Any) -> list[_Block]:
    with naming(name := f"chunk {number}"):
        require_aligned(X=X, y=y, sample_weight=sample_weight, offset=offset)
        if not (n_rows := X.shape[0]) and not len(y):
            return []
        found, codes = read_labels(np.ravel(y) if np.shape(y)[1:] == (1,) else y, n_rows)
        weights = read_weights(sample_weight, n_rows)
        return [_Block(name, as_array(X) if is_plain else X, found, codes, weights, per_row("offset", offset, n_rows))]


def _survey(is_plain: bool, block: _Block) -> tuple[Any, ...]:
    from logitkit.design import as_table
    from logitkit.design.preparing import summarise_columns

    X, totals = block.X, np.bincount(block.codes.astype(np.intp, copy=False), block.weights, len(block.labels))
    with naming(block.name):
        columns = None if is_plain else summarise_columns(as_table(X))
    return X.shape[0], getattr(X, "nnz", X.size) // X.shape[0] + 1, block.labels, totals, columns


def _features(X: Any, summaries: Any, intercept: bool, all_levels: bool) -> Features:
    if not hasattr(X, "columns"):
        return Features(X.shape[1])
    labels = tuple(X.columns.tolist())
    if len(set(labels)) < len(labels):
        raise InputError("X has several columns of one name. Give each column its own name.")
    if summaries[0] is None:
        return Features(len(labels), labels)
    from logitkit.design import Summary
    from logitkit.design.preparing import design_of_columns

    return Features(len(labels), labels, design_of_columns(reduce(Summary.merge, summaries), intercept, all_levels))


def _encode(design: Any, intercept: bool, coding: Any, is_reweighted: bool, dtype: Any, block: _Block) -> Chunk:
    with naming(block.name):
        if design is None:
            matrix = from_array(block.X, intercept, compiled=True)
        else:
            matrix = from_blocks(design.encode(block.X, "all").blocks, len(block.X), intercept, compiled=True)
    codes, factors = np.array([coding[label] for label in block.labels.tolist()]).T
    own, weights = block.codes.astype(np.intp, copy=False), block.weights
    if is_reweighted:
        weights = factors[own] * (1.0 if weights is None else weights)
    return Chunk(matrix, codes.astype(dtype)[own], weights, block.offset)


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
