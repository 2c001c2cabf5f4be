"""Seeded synthetic data. Outcomes follow a logistic model with an AUC of about 0.87."""

from typing import Any

import numpy as np
from scipy import sparse, special


def _outcome(rng: np.random.Generator, signal: Any) -> Any:
    eta = 2 * (signal - signal.mean()) / signal.std() - 0.5
    return (rng.random(len(eta)) < special.expit(eta)).astype(np.int64)


def gaussian(n: int, p: int, correlation: float = 0.0, raw_units: bool = False, active: int | None = None) -> Any:
    """Normal columns, each correlated with its neighbour; `active` of them, by default all, affect the outcome."""
    rng = np.random.default_rng(0)
    columns = rng.standard_normal((p, n))
    for j in range(1, p if correlation else 0):
        columns[j] = correlation * columns[j - 1] + np.sqrt(1 - correlation**2) * columns[j]
    coef = rng.standard_normal(p) * (rng.permutation(p) < (active or p))
    y = _outcome(rng, coef @ columns)
    if raw_units:
        columns = (columns + rng.uniform(0, 5, (p, 1))) * 10 ** rng.uniform(-1, 3, (p, 1))
    return columns.T, y


def skewed(n: int, p: int, spread: float, intercept: float = 0.0) -> Any:
    """Standardised columns, and log-odds with this standard deviation and mean. A huge `spread` separates the data."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    signal = X @ rng.standard_normal(p)
    return X, (rng.logistic(size=n) < intercept + spread * signal / signal.std()).astype(np.int64)


def single_precision(n: int, p: int) -> Any:
    X, y = gaussian(n, p)
    return X.astype(np.float32), y


def weighted(n: int, p: int) -> Any:
    """With log-normal weights, like a survey's."""
    return *gaussian(n, p), np.random.default_rng(1).lognormal(size=n)


def classes(n: int, p: int, n_classes: int) -> Any:
    """Independent normal columns and a softmax outcome."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, p))
    eta = X @ rng.standard_normal((p, n_classes)) * 2 / np.sqrt(p)
    return X, np.argmax(eta + rng.gumbel(size=eta.shape), axis=1)


def text(n: int, p: int) -> Any:
    """TF-IDF rows of about 60 words drawn by Zipf's law; one word in twenty affects the outcome."""
    from sklearn.feature_extraction.text import TfidfTransformer

    rng = np.random.default_rng(0)
    lengths = 1 + rng.negative_binomial(4, 4 / 64, n)
    frequency = rng.permutation(1 / (np.arange(p) + 3))
    words = rng.choice(p, lengths.sum(), p=frequency / frequency.sum())
    counts = sparse.csr_matrix((np.ones(len(words)), words, np.r_[0, lengths.cumsum()]), shape=(n, p))
    counts.sum_duplicates()
    X = TfidfTransformer().fit_transform(counts)
    return X, _outcome(rng, X @ (rng.standard_normal(p) * (rng.random(p) < 0.05)))


def table(n: int, numeric: int, levels: tuple[int, ...] = ()) -> Any:
    """Numeric columns x0, x1, ... in their own units, and one category c0, c1, ... for each count in `levels`."""
    import pandas as pd

    rng = np.random.default_rng(0)
    frame, signal = {}, np.zeros(n)
    for j in range(numeric):
        column = rng.standard_normal(n)
        signal += rng.standard_normal() * column
        frame[f"x{j}"] = np.round((column + rng.uniform(0, 5)) * 10 ** rng.uniform(0, 2), 3)
    for j, count in enumerate(levels):
        share = rng.uniform(1, 5, count)
        codes = rng.choice(count, n, p=share / share.sum())
        signal += 0.5 * rng.standard_normal(count)[codes]
        frame[f"c{j}"] = pd.Categorical.from_codes(codes, [f"level{k:03}" for k in range(count)])
    return pd.DataFrame({"y": _outcome(rng, signal), **frame})


def text_table(n: int, numeric: int, levels: tuple[int, ...]) -> Any:
    """With its categories as plain text."""
    return table(n, numeric, levels).astype({f"c{j}": str for j in range(len(levels))})


def grouped_table(n: int, numeric: int, group_size: int) -> Any:
    """With consecutive rows in the same `group`."""
    return table(n, numeric).assign(group=np.arange(n) // group_size)


def matched_table(n_strata: int, numeric: int, cases: int, controls: int) -> Any:
    frame = grouped_table(n_strata * (cases + controls), numeric, cases + controls)
    risk = frame["y"] + np.random.default_rng(1).normal(size=len(frame))
    return frame.assign(y=(risk.groupby(frame["group"]).rank() > controls).astype(np.int64))


def graded_table(n: int, numeric: int, levels: tuple[int, ...], n_classes: int) -> Any:
    """With an outcome of ordered classes from 0."""
    frame = table(n, numeric, levels)
    grade = 3 * frame["y"] + np.random.default_rng(1).logistic(size=n)
    return frame.assign(y=np.searchsorted(np.quantile(grade, np.arange(1, n_classes) / n_classes), grade))


def empty_cell_table(n: int, numeric: int) -> Any:
    """With a further column of 0 and 1, which is 1 in one row in 200 of those with no event."""
    frame = table(n, numeric)
    return frame.assign(exposed=1.0 * ((frame["y"] == 0) & (np.arange(n) % 200 == 0)))
