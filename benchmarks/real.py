"""Real data sets, read from ../shared/data. Their sources are credited in docs/performance.md."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from benchmarks.storage import SHARED, Unavailable


def _path(name: str) -> Path:
    if not (SHARED / name).exists():
        raise Unavailable(f"../shared/data/{name} is absent")
    return SHARED / name


def _read(name: str) -> Any:
    import pandas as pd

    return pd.read_parquet(_path(f"{name}.parquet"))


def _dummy_coded(frame: Any) -> Any:
    import pandas as pd

    X = pd.get_dummies(frame.drop(columns="y"), drop_first=True).to_numpy(dtype=float)
    return X, pd.factorize(frame["y"], sort=True)[0]


def matrix(name: str) -> Any:
    return _dummy_coded(_read(name))


def spambase_table() -> Any:
    return _read("spambase")


def flights_table(aircraft: bool = False) -> Any:
    """Flights without any destination that has one outcome only, where no maximum-likelihood estimate exists."""
    frame = _read("flights")
    frame = frame[frame.groupby("dest")["y"].transform("nunique") == 2].reset_index(drop=True)
    frame["dest"] = frame["dest"].cat.remove_unused_categories()
    return frame if aircraft else frame.drop(columns="tailnum")


def flights_matrix() -> Any:
    return _dummy_coded(flights_table())


def carriers() -> Any:
    """Which of seven carriers, with 544 to 57,782 flights each, runs a flight, from its schedule and origin."""
    frame = _read("flights")
    frame = frame[frame["carrier"].isin(["UA", "AA", "9E", "WN", "VX", "FL", "YV"])]
    return _dummy_coded(frame.assign(y=frame["carrier"]).drop(columns=["carrier", "dest", "tailnum"]))


def sms_spam() -> Any:
    return sparse.load_npz(_path("sms_spam_X.npz")).astype(float), np.load(_path("sms_spam_y.npy")).astype(np.int64)
