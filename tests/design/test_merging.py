"""Merging bins against trying every way, and histograms against chunking."""

import itertools
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import xlogy

from logitkit.design import histograms
from logitkit.design.binning import edge_between
from logitkit.design.histograms import Histogram, histogram_of_numbers, summed
from logitkit.design.merging import BIN_COST, FREE_BIN_COST, merged

COUNTS = st.lists(st.tuples(st.integers(1, 60), st.integers(1, 60)), min_size=1, max_size=7)


def loglik(counts):
    return xlogy(counts, counts / counts.sum(axis=1, keepdims=True)).sum()


def is_allowed(counts, min_rows, monotone):
    steps = np.diff(counts[:, 1] / counts.sum(axis=1))
    follows = {"up": all(steps > 0), "down": all(steps < 0), True: all(steps > 0) or all(steps < 0), None: True}
    return len(counts) == 1 or (counts.sum(axis=1).min() >= min_rows and follows[monotone])


@settings(max_examples=120, derandomize=True, deadline=None)
@given(COUNTS, st.integers(0, 150), st.sampled_from(["up", "down", True, None]))
def test_no_other_merging_is_better(rows, min_rows, monotone):
    counts = np.array(rows, float)

    def value(bins):
        return loglik(bins) - (FREE_BIN_COST if monotone is None else BIN_COST) * len(bins)

    ways = (summed(counts, np.cumsum([0, *cuts])) for cuts in itertools.product([0, 1], repeat=len(rows) - 1))
    found = summed(counts, merged(counts, min_rows, monotone))
    assert is_allowed(found, min_rows, monotone)
    assert_allclose(value(found), max(value(way) for way in ways if is_allowed(way, min_rows, monotone)))


def test_the_trend_turns_only_on_strong_evidence():
    peak = np.array([[90, 10], [80, 20], [70, 30], [80, 20], [88, 12]], float)
    assert_array_equal(merged(peak, 1, "auto"), merged(peak, 1, True))
    assert_array_equal(merged(20 * peak, 1, "auto"), range(5))
    slight = 1e6 * np.array([[90, 10], [70, 30], [50, 50], [51, 49]])
    assert_array_equal(merged(slight, 1, "auto"), [0, 1, 2, 2])


def test_a_bin_of_one_class_needs_strong_evidence():
    assert_array_equal(merged(np.array([[20.0, 0], [95, 5], [80, 20]]), 1, "up"), [0, 0, 1])
    assert_array_equal(merged(np.array([[100.0, 0], [0, 100]]), 1, "up"), [0, 1])


@pytest.mark.parametrize("limit", [50, 100_000])
def test_a_histogram_is_the_same_in_any_chunks(monkeypatch, limit):
    monkeypatch.setattr(histograms, "MAX_POINTS", limit)
    rng = np.random.default_rng(0)
    x = rng.permutation(np.r_[rng.standard_cauchy(900), [0.0, -0.0, np.nan, -9.0] * 25])
    weights = rng.integers(1, 4, len(x)).astype(float)
    whole = histogram_of_numbers(x, weights, [-9])
    assert len(whole.cells.lows) <= limit
    assert whole.named == {-9: weights[x == -9].sum(), None: weights[np.isnan(x)].sum()}
    for n_chunks in (2, 7, 100):
        chunks = np.array_split(rng.permutation(len(x)), n_chunks)
        added = reduce(Histogram.merge, (histogram_of_numbers(x[rows], weights[rows], [-9]) for rows in chunks))
        assert added.named == whole.named
        for ours, theirs in zip(added.cells, whole.cells, strict=True):
            assert_array_equal(ours, theirs)


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=2, max_size=2, unique=True), st.booleans())
def test_an_edge_parts_its_neighbours(pair, is_computed):
    below, above = sorted(pair)
    assert below <= edge_between(below, above, is_computed) < above


def test_edges_are_round():
    assert edge_between(25, 26, False) == 25
    assert edge_between(25, 26, True) == 25.5
    assert edge_between(41_987.3, 42_113.9, False) == 42_000
