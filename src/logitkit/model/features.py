"""A classifier's X, in whatever container, to a matrix."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from logitkit.design import Encoded, Table, as_table
from logitkit.design.design import numeric_design
from logitkit.design.tables import matrix_table
from logitkit.errors import InputError
from logitkit.matrices import Matrix, from_array, from_blocks
from logitkit.model.fallbacks import warn_of_fallbacks

MAX_LISTED_PER_USED = 50  # in a frame this much wider than the model, looking names up beats listing them all


@dataclass(frozen=True)
class Features:
    """What a fit remembers of X, to read later ones the same way. It holds no rows."""

    n_features: int
    labels: tuple[Any, ...] | None = None  # a frame's column labels
    design: Any = None  # a `Design`, where X had more than plain numbers, or may have missing values

    def read(
        self, X: Any, intercept: bool, owner: str, n_jobs: int | None, warns: bool = False
    ) -> tuple[Matrix, Encoded | None]:
        """The matrix and, if the design made it, what that found of the rows. `warns` is of unseen levels."""
        if self.design is None or not self._needs_design(X):
            return from_array(self.array(X, owner), intercept), None
        encoded = self.design.encode(table := self.table(X, owner), "all")
        if warns:
            encoded.warn_of_averages()
            warn_of_fallbacks(self.design, table)
        return from_blocks(encoded.blocks, encoded.n_rows, intercept, n_jobs=n_jobs), encoded

    def table(self, X: Any, owner: str) -> Table:
        """A frame's columns are matched by name, if the fit saw names; anything else goes by position."""
        if self.labels is not None and labels_of(X) is not None:
            return as_table(X)
        return matrix_table(self.array(X, owner), self.names if self.design is None else self.design.variables)

    def array(self, X: Any, owner: str) -> Any:
        """Likewise, as numbers: an array or a sparse matrix."""
        is_plain_frame = self.design is None and self.labels is not None and _is_pandas(X)
        if is_plain_frame and X.shape[1] > MAX_LISTED_PER_USED * self.n_features:
            X = X[[label for label in self.labels or () if label in X.columns]]
        labels = labels_of(X)
        if self.design is not None and (self.design.categories or "date" in self.design.variables.values()):
            raise InputError(f"{owner} was fitted on a table with labels or dates. Pass a table with the same names.")
        if labels is not None and self.labels is not None and labels != self.labels:
            X = self._in_fitted_order(X, labels)
        if labels is not None and not has_plain_numbers(X):
            X = _as_numbers(X, self._keeps_missing)
        array = as_array(X, min_rows=0)
        if array.shape[1] != self.n_features:
            raise InputError(
                f"X has {array.shape[1]} features, but {owner} is expecting {self.n_features} features as input."
            )
        return array

    @property
    def _keeps_missing(self) -> bool:
        return self.design is not None and self.design.fills is not None

    def _needs_design(self, X: Any) -> bool:
        return self._keeps_missing or labels_of(X) is not None

    @property
    def names(self) -> list[str]:
        """One for each coefficient."""
        if self.design is not None:
            return list(self.design.column_names[self.design.intercept :])
        return [f"x{j}" for j in range(self.n_features)] if self.labels is None else list(map(str, self.labels))

    def namer(self, intercept: bool) -> Callable[[int], str]:
        """From a matrix's column to its name."""
        names: list[str] = []

        def name(column: int) -> str:
            if not names:  # built on first use, since a wide matrix has very many
                names.extend(["Intercept", *self.names] if intercept else self.names)
            return names[column]

        return name

    def _in_fitted_order(self, X: Any, labels: tuple[Any, ...]) -> Any:
        assert self.labels is not None
        present = set(labels)
        if missing := [label for label in self.labels if label not in present]:
            raise InputError(
                f"X lacks {len(missing):,} of the columns that the model was fitted on, such as {missing[0]!r}. "
                "Columns are matched by name, so add or rename them."
            )
        return X.select(list(self.labels)) if hasattr(X, "select") and not _is_pandas(X) else X[list(self.labels)]


def _is_pandas(X: Any) -> bool:
    return "pandas" in sys.modules and isinstance(X, sys.modules["pandas"].DataFrame)


def labels_of(X: Any) -> tuple[Any, ...] | None:
    if isinstance(X, np.ndarray):
        return None
    if _is_pandas(X):
        return tuple(X.columns.tolist())
    if isinstance(X, Mapping) and not hasattr(X, "tocsr"):  # a DOK sparse matrix is a dict too
        raise InputError("X is a dict. Make a pandas or polars frame of it.")
    if hasattr(X, "collect"):
        raise InputError("X is a lazy frame. Pass X.collect().")
    names = getattr(getattr(X, "schema", None), "names", None)  # polars and Arrow
    return None if names is None else tuple(names() if callable(names) else names)


def has_plain_numbers(frame: Any) -> bool:
    """Whether the frame's own conversion to an array is exact, and often free."""
    if _is_pandas(frame):
        return all(isinstance(dtype, np.dtype) and dtype.kind in "fiub" for dtype in frame.dtypes.tolist())
    return hasattr(frame, "dtypes") and all(
        dtype.is_float() or (dtype.is_integer() and not str(dtype).endswith("128")) for dtype in set(frame.dtypes)
    )


def training_labels(X: Any) -> tuple[Any, ...] | None:
    """Later rows will be matched by these, so none may be repeated."""
    labels = labels_of(X)
    if labels is not None and len(set(labels)) < len(labels):
        repeated = next(label for label in labels if labels.count(label) > 1)
        raise InputError(f"X has several columns named {repeated!r}. Give each column its own name.")
    return labels


def training_table(X: Any) -> Table:
    """For a design to be learnt from. An array's columns are x0, x1 and so on."""
    if labels_of(X) is not None:
        return as_table(X)
    if hasattr(array := as_array(X), "tocsr"):
        raise InputError('missing="indicator" needs a frame or a dense array, and X is sparse. Pass X.toarray().')
    return matrix_table(array, Features(array.shape[1]).names)


def _as_numbers(frame: Any, keeps_missing: bool) -> Any:
    table = as_table(frame)
    design = replace(numeric_design(list(table), False), fills={} if keeps_missing else None)
    return design.encode(table, "all").dense()


def as_array(X: Any, min_rows: int = 1) -> Any:
    """Finiteness is not checked here: the first pass over the data finds that out for nothing."""
    if _is_pandas(X):
        X = X.to_numpy(np.float32 if all(dtype == np.float32 for dtype in X.dtypes.tolist()) else np.float64)
    elif hasattr(X, "schema"):
        X = X.to_numpy()
    elif isinstance(X, np.ma.MaskedArray):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    elif isinstance(X, np.matrix):  # as a sparse matrix's todense() gives
        X = np.asarray(X)
    if type(X) is np.ndarray and X.ndim == 2 and X.size and X.dtype.kind in "fiub":
        return X
    if isinstance(X, np.ndarray) and X.dtype.kind in "MmV":  # as numbers, dates would depend on their unit
        raise InputError("X is an array of dates, durations or records. Make a pandas or polars frame of it.")
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "OUS":
        for j, column in enumerate(X.T):
            try:
                column.astype(np.float64)
            except ValueError as error:
                raise InputError(
                    f"Column 'x{j}' is not all numbers ({error}). Pass a frame to use text as categories."
                ) from None
        X = X.astype(np.float64)
    from sklearn.utils import check_array

    array = check_array(X, True, dtype=[np.float64, np.float32], ensure_all_finite=False, ensure_min_samples=min_rows)
    return array if hasattr(array, "tocsr") else np.asarray(array)
