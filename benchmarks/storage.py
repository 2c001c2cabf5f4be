"""Data sets, made once and kept on disk in formats that every environment reads."""

import hashlib
import inspect
import os
import shutil
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

ROOT = Path(__file__).resolve().parent.parent
SHARED = ROOT.parent / "shared" / "data"
CACHE = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "logitkit-benchmarks"


class Unavailable(Exception):
    """A data set or an entrant cannot be had on this machine; the message says why."""


class Dataset:
    """A call of `make`, which returns (X, y), (X, y, weights), or a pandas frame whose outcome is the column `y`."""

    def __init__(self, make: Callable[..., Any], *args: Any, csv: bool = False, **options: Any) -> None:
        self._make = lambda: make(*args, **options)
        self._csv = csv
        recipe = f"{inspect.getsource(make)}{args}{options}{csv}"
        self.folder = CACHE / "data" / f"{make.__name__}-{hashlib.sha256(recipe.encode()).hexdigest()[:12]}"

    def create(self) -> None:
        if self.folder.exists():
            return
        made = self._make()
        draft = self.folder.with_suffix(".draft")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir(parents=True)
        if isinstance(made, tuple):
            X, y, *weights = made
            np.save(draft / "y.npy", y)
            if weights:
                np.save(draft / "weights.npy", *weights)
            if sparse.issparse(X):
                sparse.save_npz(draft / "X.npz", X, compressed=False)
            else:
                np.save(draft / "X.npy", np.ascontiguousarray(X))
        else:
            np.save(draft / "y.npy", made["y"].to_numpy())
            made.to_parquet(draft / "frame.parquet", index=False)
            if self._csv:
                Data(draft).polars.write_csv(draft / "frame.csv")
        draft.rename(self.folder)


class Data:
    """A stored data set, loaded in whichever form an entrant prefers."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.parquet = folder / "frame.parquet"
        self.csv = folder / "frame.csv"

    @cached_property
    def y(self) -> Any:
        return np.load(self.folder / "y.npy")

    @cached_property
    def weights(self) -> Any:
        return np.load(path) if (path := self.folder / "weights.npy").exists() else None

    @cached_property
    def X(self) -> Any:
        """The matrix by rows: C-ordered, or CSR."""
        dense = self.folder / "X.npy"
        return np.load(dense) if dense.exists() else sparse.csr_matrix(sparse.load_npz(self.folder / "X.npz"))

    @cached_property
    def _by_columns(self) -> Any:
        return self.X.tocsc() if sparse.issparse(self.X) else np.asfortranarray(self.X)

    def matrix(self, layout: str) -> Any:
        return self.X if layout == "rows" else self._by_columns

    @property
    def matrix_bytes(self) -> int:
        X = self.X
        return X.data.nbytes + X.indices.nbytes + X.indptr.nbytes if sparse.issparse(X) else X.nbytes

    @cached_property
    def pandas(self) -> Any:
        import pandas as pd

        return pd.read_parquet(self.parquet)

    @cached_property
    def polars(self) -> Any:
        import polars as pl

        return pl.read_parquet(self.parquet)

    @cached_property
    def predictors(self) -> list[str]:
        return [name for name in self.pandas.columns if name not in ("y", "group")]

    @cached_property
    def categories(self) -> list[str]:
        return list(self.pandas.select_dtypes(exclude="number").columns)

    @property
    def formula(self) -> str:
        return "y ~ " + " + ".join(self.predictors)
