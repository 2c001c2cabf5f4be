"""Shapes that a route of the solvers exists for, and that no other lane has."""

from typing import Any

import numpy as np
from scipy import sparse

from benchmarks import scores, synthetic
from benchmarks.entrants import ours
from benchmarks.lane import Lane, Task
from benchmarks.storage import Dataset


def dummies(n: int, levels: tuple[int, ...]) -> Any:
    """Every level of a few categories, as sparse columns."""
    rng = np.random.default_rng(0)
    X = sparse.hstack([sparse.eye(k, format="csr")[rng.integers(k, size=n)] for k in levels], format="csr")
    return X, 1.0 * (X @ rng.normal(0, 0.5, X.shape[1]) > rng.logistic(size=n))


LANES = [
    Lane(
        "classes-8-mle",
        "8 classes, 4,000 x 40, unpenalised",
        Dataset(synthetic.classes, 4_000, 40, 8),
        ours.fit,
        scores.objective,
        seconds_limit=0.1,
    ),
    Lane(
        "classes-100-mle",
        "100 classes, 20,000 x 30, unpenalised",
        Dataset(synthetic.classes, 20_000, 30, 100),
        ours.fit,
        scores.objective,
        seconds_limit=(4, "classes-100"),
    ),
    Lane(
        "path-ridge",
        "100-step ridge path, 3,000 x 400",
        Dataset(synthetic.gaussian, 3_000, 400, 0.5),
        ours.path,
        scores.objective,
        task=Task(depth=1e-3),
        seconds_limit=1,
    ),
    Lane(
        "path-levels",
        "20-step lasso path, 100,000 rows with 2,042 levels",
        Dataset(dummies, 100_000, (2_000, 30, 12)),
        ours.path,
        scores.objective,
        task=Task(l1_ratio=1.0, depth=1e-3, steps=20),
        seconds_limit=1,
    ),
]
