"""Whole numbers that say which group each row is in."""

import numpy as np

from logitkit.arrays import Ints


def distinct(numbers: Ints) -> tuple[Ints, Ints]:
    """The different numbers, rising, and each row's place among them. Small ones are marked, which beats sorting."""
    if not len(numbers) or numbers.min() < 0 or (largest := numbers.max()) >= 4 * len(numbers):
        return np.unique(numbers, return_inverse=True)
    is_met = np.zeros(int(largest) + 1, bool)
    is_met[numbers] = True
    places = numbers.astype(np.intp, copy=False) if is_met.all() else (np.cumsum(is_met) - 1).take(numbers)
    return np.flatnonzero(is_met), places
