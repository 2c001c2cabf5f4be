"""Factors and bounds, the columns they leave unpenalised, and the textbook solvers."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from logitkit import (
    SGD,
    AliasingWarning,
    ConvergenceWarning,
    GradientDescent,
    InputError,
    LogitRegression,
    SeparationError,
    SeparationWarning,
)
from tests.penalties.optimality import draw, objective, relative_gap

X, Y = draw(0, 400, 4)
FRAME = pd.DataFrame(X, columns=["age", "income", "debt", "tenure"])
MLE = LogitRegression().fit(X, Y).coef_[0]
FLAG = 1.0 * (Y == 1) * (np.arange(400) < 30)  # only ever set on events


def test_a_binding_bound_equals_dropping_the_column():
    wrong_side = {"upper_bounds" if MLE[1] > 0 else "lower_bounds": {"income": 0}}
    model = LogitRegression(**wrong_side).fit(FRAME, Y)
    assert (model.coef_[0, 1], model.method_) == (0, "penalized")
    assert_allclose(model.coef_[0, [0, 2, 3]], LogitRegression().fit(X[:, [0, 2, 3]], Y).coef_[0], rtol=1e-5)


def test_slack_bounds_change_nothing():
    assert_allclose(LogitRegression(lower_bounds=-50, upper_bounds=50).fit(X, Y).coef_[0], MLE, rtol=1e-5)


def test_equal_bounds_act_as_an_offset():
    model = LogitRegression(2.0, 1.0, lower_bounds={0: 0.7}, upper_bounds={0: 0.7}).fit(X, Y)
    rest = LogitRegression(2.0, 1.0).fit(X[:, 1:], Y, offset=0.7 * X[:, 0])
    assert_allclose(model.coef_[0], [0.7, *rest.coef_[0]], rtol=1e-5)


@pytest.mark.parametrize("factors", [{"debt": 0}, {2: 0}, [1, None, 0, 1], pd.Series({"debt": 0, "age": 1})])
def test_a_factor_of_zero_leaves_a_column_unpenalised(factors):
    model = LogitRegression(1e4, 1.0, penalty_factors=factors).fit(FRAME, Y)
    assert_allclose(model.coef_[0], [0, 0, LogitRegression().fit(X[:, 2:3], Y).coef_[0, 0], 0], rtol=1e-5)


@pytest.mark.parametrize("solver", ["auto", "irls", GradientDescent(1.0, eps=1e-15)])
def test_ridge_factors(solver):
    factors = np.array([0, 1, 5, 20])
    model = LogitRegression(3.0, solver=solver, penalty_factors=factors).fit(X, Y)
    assert relative_gap(X, Y, model.coef_, model.intercept_, 3.0, 0.0, factors) < 1e-9


def test_an_infinite_factor_leaves_a_column_out():
    model = LogitRegression(1.0, penalty_factors={0: np.inf}).fit(X, Y)
    assert_allclose(model.coef_[0], [0, *LogitRegression(1.0).fit(X[:, 1:], Y).coef_[0]], rtol=1e-5)


def test_a_variable_names_all_its_levels_and_a_level_overrides_it():
    frame = FRAME.assign(region=np.tile(list("abcd"), 100))
    last = LogitRegression(1.0).fit(frame, Y).terms_[-1]
    model = LogitRegression(1.0, lower_bounds={last: 2.0, "region": 0.5}, upper_bounds={"region": 2.0}).fit(frame, Y)
    assert model.coef_[0, -1] == 2
    assert model.coef_[0, 4:-1].min() >= 0.5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lower_bounds": {"incom": 0}}, "Did you mean 'income'"),
        ({"lower_bounds": {"Intercept": 0}}, "'Intercept', which is not"),
        ({"upper_bounds": {4: 0}}, "from 0 to 3"),
        ({"upper_bounds": [0, 0]}, "there are 4"),
        ({"upper_bounds": [0, np.nan, 0, 0]}, "NaN"),
        ({"upper_bounds": "high"}, "must be a number"),
        ({"lower_bounds": {"debt": 1}, "upper_bounds": 0}, "'debt' lies from 1 to 0"),
        ({"penalty_factors": {"age": -1}}, "'age' is negative"),
        ({"l1_ratio": 1.5}, "l1_ratio"),
        ({"l1_ratio": 1.0, "solver": "gd"}, "GradientDescent needs a smooth"),
        ({"l1_ratio": 0.5, "solver": "irls"}, "IRLS needs a smooth"),
        ({"lower_bounds": 0, "solver": "sgd"}, "SGD cannot keep"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(InputError, match=message):
        LogitRegression(1.0, **options).fit(FRAME, Y)


def test_a_position_is_not_mistaken_for_a_label():
    frame = pd.DataFrame(X, columns=[1, 2, 3, 4])
    with pytest.raises(InputError, match="Use '2'"):
        LogitRegression(lower_bounds={2: 5}).fit(frame, Y)
    assert LogitRegression(lower_bounds={"2": 5}).fit(frame, Y).coef_[0, 1] == 5


@pytest.mark.parametrize(
    "options",
    [
        {"alpha": 1.0, "l1_ratio": 1.0, "penalty_factors": {"flag": 0}},
        {"alpha": 1.0, "penalty_factors": {"flag": 0}},
        {"lower_bounds": {"flag": 0}},
        {"upper_bounds": {"age": 9}},
    ],
)
def test_an_unpenalised_column_can_be_separated(options):
    frame = FRAME.assign(flag=FLAG)
    with pytest.warns(SeparationWarning, match="'flag'"):
        model = LogitRegression(**options).fit(frame, Y)
    assert model.separation_.terms == ["flag"]
    assert 1 < model.coef_[0, -1] < 10
    with pytest.raises(SeparationError, match="'flag'"):
        LogitRegression(**options, on_separation="raise").fit(frame, Y)


def test_a_bound_can_block_separation():
    model = LogitRegression(upper_bounds={4: 3.0}).fit(np.c_[X, FLAG], Y)
    assert (model.separation_, model.coef_[0, 4]) == (None, 3.0)


@pytest.mark.parametrize("options", [{"l1_ratio": 1.0}, {}, {"solver": "irls"}])
def test_an_unpenalised_copy_is_aliased(options):
    with pytest.warns(AliasingWarning, match="'x4'"):
        model = LogitRegression(3.0, penalty_factors={0: 0, 4: 0}, **options).fit(np.c_[X, 2 * X[:, 0] + 1], Y)
    assert_array_equal(model.aliased_, [0, 0, 0, 0, 1])
    without = LogitRegression(3.0, penalty_factors={0: 0}, **options).fit(X, Y)
    assert_allclose(model.coef_[0], [*without.coef_[0], 0], rtol=1e-4)


def test_bounded_copies_are_both_kept():
    limit = 0.75 * abs(MLE[0])
    with pytest.warns(AliasingWarning, match="one of many"):
        model = LogitRegression(lower_bounds={0: -limit, 4: -limit}, upper_bounds={0: limit, 4: limit}).fit(
            np.c_[X, X[:, 0]], Y
        )
    assert_allclose(model.coef_[0, 0] + model.coef_[0, 4], MLE[0], rtol=1e-5)


@pytest.mark.filterwarnings("ignore::logitkit.ConvergenceWarning")
@pytest.mark.parametrize("n_classes", [2, 3])
def test_sgd_minimises_the_elastic_net(n_classes):
    X, y = draw(1, 2_000, 6, n_classes)
    models = [LogitRegression(60.0, 0.8, solver=solver, random_state=0).fit(X, y) for solver in (SGD(30), "auto")]
    reached, best = (objective(X, y, model.coef_, model.intercept_, 60.0, 0.8) for model in models)
    assert best <= reached < 1.002 * best
    assert_allclose(models[0].history_[-1] * len(y), reached, rtol=1e-3)


def test_a_short_run_states_both_losses():
    with pytest.warns(ConvergenceWarning, match=r"mean loss is 0\.\d+, where 0\.\d+ is reachable"):
        LogitRegression(5.0, 1.0, solver=SGD(1, t0=0.01)).fit(X, Y)
