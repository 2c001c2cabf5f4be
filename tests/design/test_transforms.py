"""Learnt transforms: against R, under weights, in chunks, row by row, and differentiated."""

import itertools
import json
import math
from functools import reduce
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from logitkit.dataset.from_table import prepare
from logitkit.dataset.selection import select_rows, summarise
from logitkit.design import Categorical, DataSummary, as_table, distributions, learn, make_plan, row_function
from logitkit.design.expressions import FUNCTIONS
from logitkit.errors import InputError
from tests.design.samples import matrix, sample

R = json.loads((Path(__file__).parent / "bases.json").read_text())
DATA = pl.DataFrame(sample())
LEARNING = "y ~ a + center(x) + scale(z) + poly(x, 4) + ns(z, 4) + bs(x, 5) + cr(z, 3, constraints='center')"
LEARNING += " + poly(scale(log(z)), 2) + scale(center(x)**2) + C(center(z) > 0)"
EVERYTHING = [
    "y ~ a * x * b + x:z + C(k) + I(x / z - z**x) + I((a == 'q') * z) + I(x > 0 or k == 2)",
    "y ~ ns(z, 3) * a + a:bs(x, 4) + poly(x, 3):log(z) + scale(x):I(x**2)",
    "y ~ " + " + ".join(f"{name}(z{', x' * (len(op.slopes) - 1)})" for name, op in FUNCTIONS.items()),
]


@pytest.mark.parametrize("term", R["bases"])
def test_bases_match_r_inside_and_outside_the_data(term):
    design = prepare(f"y ~ 0 + {term}", {"y": [0, 1] * 20, "x": R["x"], "tied": R["tied"]}).design
    assert_allclose(design.encode({"x": R["new"], "tied": R["new"]}).dense(), R["bases"][term], rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("term", ["poly(x, 3)", "ns(x, 4)", "bs(x, 5)", "scale(x)"])
@pytest.mark.parametrize(("unit", "origin"), [(1e-12, 0), (1e15, 0), (1e4, 1.7e9)])
def test_units_and_origin_do_not_change_a_basis(term, unit, origin):
    moved = DATA.with_columns(pl.col("x") * unit + origin)
    assert_allclose(matrix(prepare(f"y ~ {term}", moved)), matrix(prepare(f"y ~ {term}", DATA)), atol=1e-9)


def test_a_weight_of_k_equals_k_rows():
    counts = np.random.default_rng(1).integers(0, 4, len(DATA))
    weighted = prepare(LEARNING, DATA.with_columns(w=counts), weights="w")
    repeated = prepare(LEARNING, DATA[np.repeat(np.arange(len(DATA)), counts)])
    assert_allclose(weighted.design.encode(DATA).dense(), repeated.design.encode(DATA).dense(), atol=1e-11)


@pytest.mark.parametrize("weight", [1e-9, 0.1, 0.7])
def test_equal_weights_below_one_learn_what_no_weights_do(weight):
    weighted = prepare(LEARNING, DATA.with_columns(w=weight), weights="w")
    assert_allclose(matrix(weighted), matrix(prepare(LEARNING, DATA)), atol=1e-11)


def learn_in_chunks(formula, chunks, **options):
    plan = make_plan(formula, as_table(chunks[0]), **options)
    rows = [select_rows(plan, chunk) for chunk in chunks]
    return learn(plan, lambda plan: reduce(DataSummary.merge, (summarise(plan, part).compact() for part in rows)))


@pytest.mark.parametrize("weights", [None, "k"])
def test_chunks_learn_what_the_whole_does(weights):
    data = DATA.sort("a", "y").with_columns(pl.when(pl.col("x") < 1.5).then("x"))
    chunks = [data[start:stop] for start, stop in itertools.pairwise([0, 0, 1, 4, 30, 30, 70, 90])]
    chunked, whole = learn_in_chunks(LEARNING, chunks, weights=weights), prepare(LEARNING, data, weights=weights)
    assert_allclose(chunked.design.encode(DATA).dense(), whole.design.encode(DATA).dense(), atol=1e-10)
    assert chunked.notes == whole.notes


def test_chunks_with_few_distinct_values_keep_their_moments():
    chunks = [part for _, part in DATA.sort("k").group_by(pl.col("k") > 2, maintain_order=True)]
    design = learn_in_chunks("y ~ poly(k, 3)", chunks).design
    assert_allclose(design.encode(DATA).dense(), matrix(prepare("y ~ poly(k, 3)", DATA)), atol=1e-11)


def test_a_thinned_summary_keeps_the_range_and_nearly_the_quantiles(monkeypatch):
    monkeypatch.setattr(distributions, "MAX_POINTS", 500)
    data = pl.DataFrame(sample(20_000)).sort("x")
    learnt = learn_in_chunks("y ~ ns(x, 4)", list(data.iter_slices(1000)))
    knots = learnt.design.factors[0].basis.breaks
    assert (knots[0], knots[-1]) == (data["x"].min(), data["x"].max())
    assert_allclose([(data["x"] < knot).mean() for knot in knots[1:-1]], [0.25, 0.5, 0.75], atol=2 / 500)
    assert all(len(part.values) <= 500 for part in learnt.summary.distributions.values())


@pytest.mark.parametrize("step", [1, -1])
def test_levels_are_named_alike_whichever_chunk_comes_first(step):
    chunks = [{"y": [0, 1], "k": [1, 2]}, {"y": [0, 1], "k": [2.0, 2.5]}][::step]
    assert learn_in_chunks("y ~ C(k)", chunks).design.column_names[1:] == ["C(k)[T.2.0]", "C(k)[T.2.5]"]


def test_a_basis_is_the_same_across_tiles():
    design, x = prepare("y ~ ns(x, 4)", DATA).design, np.linspace(-4, 4, 40_001)
    assert_allclose(design.encode({"x": x}).dense()[::400], design.encode({"x": x[::400]}).dense(), rtol=1e-15)


def test_chunks_that_disagree_on_a_type_are_refused():
    with pytest.raises(InputError, match="'x' is number in some parts of the data and text in others"):
        learn_in_chunks("y ~ x", [{"y": [0], "x": [1.5]}, {"y": [1], "x": ["high"]}])


def encode_row(design, row):
    def values(index, reduced):
        factor = design.factors[index]
        value = row[factor.expr.value] if isinstance(factor, Categorical) else row_function(factor.expr)(row)
        if isinstance(factor, Categorical):
            return np.arange(factor.width(reduced)) == factor.positions(reduced)[factor.code(value)]
        return factor.basis.at(value) if factor.basis else [value]

    products = [[values(*pair) for pair in product[::-1]] for term in design.terms for product in term.products]
    return [1.0] + [math.prod(parts) for product in products for parts in itertools.product(*product)]


@pytest.mark.parametrize("formula", EVERYTHING)
def test_single_rows_agree_with_the_batch(formula):
    design = prepare(formula, DATA[:40]).design
    assert_allclose([encode_row(design, row) for row in DATA.to_dicts()], design.encode(DATA).dense(), atol=1e-13)


@pytest.mark.parametrize("variable", ["x", "z"])
@pytest.mark.parametrize("formula", EVERYTHING)
def test_derivatives_match_finite_differences(formula, variable):
    design, table, step = prepare(formula, DATA).design, as_table(DATA), 1e-6
    above, below = (design.encode(table.assign(variable, DATA[variable] + move)).dense() for move in (step, -step))
    assert_allclose(design.differentiate(table, variable).dense(), (above - below) / (2 * step), rtol=1e-6, atol=1e-7)


@pytest.mark.parametrize("shape", [(), (3,)])
@pytest.mark.parametrize("formula", [*EVERYTHING, "y ~ 1", "y ~ 0 + a"])
def test_the_linear_predictor_is_the_matrix_product(formula, shape):
    design = prepare(formula, DATA).design
    coef = np.random.default_rng(0).normal(size=(design.n_columns, *shape))
    coef[-1] = np.nan
    for encoded in (design.encode(DATA), design.differentiate(DATA, "z")):
        assert_allclose(encoded.linear_predictor(coef), encoded.dense() @ np.nan_to_num(coef), atol=1e-11)
