"""A small table with every sort of column."""

import numpy as np


def sample(n=90, seed=0):
    rng = np.random.default_rng(seed)
    return {
        "y": rng.integers(0, 2, n),
        "x": rng.normal(size=n),
        "z": rng.gamma(2, size=n) + 0.1,
        "k": rng.integers(1, 5, n),
        "a": rng.choice(["r", "p", "q"], n).tolist(),
        "b": rng.choice(["u", "v"], n).tolist(),
        "c": rng.choice(["m", "n", "o"], n).tolist(),
        "flag": rng.random(n) < 0.5,
        "my z": rng.gamma(3, size=n),
        "年齢": rng.uniform(20, 80, n),
    }


def matrix(prepared):
    return prepared.design.encode(prepared.rows.table, "all").dense()


def blocks(prepared):
    return prepared.design.encode(prepared.rows.table, "all").blocks


def outcome(prepared):
    return prepared.design.encode_outcome(prepared.rows.table).tolist()
