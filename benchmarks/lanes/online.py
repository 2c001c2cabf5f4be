"""Learning batch by batch, and refusing a measurement that is passed as labels."""

from typing import Any

import numpy as np

from benchmarks import real
from benchmarks.lane import Entrant, Lane, Task, Trial
from benchmarks.storage import Data, Dataset

N_BATCHES, N_TRAINING = 30, 270_000  # the other flights are held out
N_PRICES = 8_553


def hashed_flights() -> Any:
    """Every field as a label, with the date and the hour, in a fixed random order."""
    from sklearn.feature_extraction import FeatureHasher

    table = real.flights_table(aircraft=True).sample(frac=1, random_state=0)
    fields = table[["carrier", "origin", "dest", "tailnum", "month", "weekday"]].assign(
        date=100 * table["month"] + table["day"], hour=table["sched_dep_time"] // 100
    )
    return FeatureHasher(2**18).transform(fields.astype(str).to_dict("records")), table["y"].to_numpy(np.int64)


def held_out_loss(data: Data, task: Task, model: Any) -> float:
    y = data.y[N_TRAINING:]
    return -np.log(model.predict_proba(data.X[N_TRAINING:])[np.arange(len(y)), y]).mean()


def _in_batches(data: Data, make: Any) -> Trial:
    size = N_TRAINING // N_BATCHES
    batches = [(data.X[start : start + size], data.y[start : start + size]) for start in range(0, N_TRAINING, size)]

    def run() -> Any:
        model = make()
        for X, y in batches:
            model.partial_fit(X, y, classes=[0, 1])
        return model

    return Trial(run)


def our_batches(data: Data, task: Task) -> Trial:
    from logitkit import LogitRegression

    return _in_batches(data, LogitRegression)


def sgd_batches(data: Data, task: Task, tol: None) -> Trial:
    from sklearn.linear_model import SGDClassifier

    return _in_batches(data, lambda: SGDClassifier("log_loss", random_state=0))


def one_fit(data: Data, task: Task, tol: None) -> Trial:
    from logitkit import LogitRegression

    X, y = data.X[:N_TRAINING], data.y[:N_TRAINING]
    return Trial(lambda: LogitRegression().fit(X, y))


def prices(n_rows: int) -> Any:
    rng = np.random.default_rng(0)
    return rng.standard_normal((n_rows, 10)), 300 + 2 * (rng.permutation(n_rows) % N_PRICES)


def our_refusal(data: Data, task: Task) -> Trial:
    from logitkit import InputError, LogitRegression

    X, y = data.X, data.y

    def run() -> str:
        try:
            LogitRegression().fit(X, y)
        except InputError as error:
            return str(error)
        raise AssertionError("Prices were fitted as classes.")

    return Trial(run)


LANES = [
    Lane(
        "batches",
        "`partial_fit`, 30 batches of hashed flights; the gap is in held-out log-loss, from one fit",
        Dataset(hashed_flights),
        our_batches,
        held_out_loss,
        reference=Entrant("logitkit", "one fit", one_fit, "logitkit"),
        peers=(Entrant("scikit-learn", "SGDClassifier", sgd_batches, "main"),),
        accuracy=0.01,
        peer_accuracy=0.1,
    ),
    Lane(
        "prices",
        f"Refusing {N_PRICES:,} prices as labels, 50,000 rows",
        Dataset(prices, 50_000),
        our_refusal,
        lambda data, task, message: len(message),
        seconds_limit=0.1,
    ),
]
