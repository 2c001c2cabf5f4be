"""A conditional model's predictions, counts and contrasts, on choices among modes of travel."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax

import logitkit as lk
from logitkit.cli import app

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning")


def choices(n=300):
    rng = np.random.default_rng(0)
    mode, income, cost = np.tile([0, 1, 2], n), rng.normal(size=n).repeat(3), rng.normal(size=3 * n)
    utility = (0.3 * mode + 0.4 * mode * income - cost + rng.gumbel(size=3 * n)).reshape(n, 3)
    chosen = 1 * (utility == utility.max(axis=1, keepdims=True)).ravel()
    columns = {"mode": np.array(["air", "bus", "car"])[mode], "income": income, "cost": cost, "chosen": chosen}
    return pd.DataFrame(columns | {"chooser": [f"p{k // 3}" for k in range(3 * n)]})


ROWS = choices()
with warnings.catch_warnings(action="ignore", category=lk.AliasingWarning):
    FIT = lk.conditional("chosen ~ cost + mode + mode:income", ROWS, strata="chooser")


def test_predictions_share_out_each_stratum_in_any_order(tmp_path):
    eta = FIT.linear_predictor(ROWS)
    expected = softmax(eta.reshape(-1, 3), axis=1).ravel()
    shuffled = ROWS.sample(frac=1, random_state=0)
    FIT.save(tmp_path / "model.json")
    assert_allclose(FIT.predict(), expected)
    assert_allclose(lk.load(tmp_path / "model.json").predict(shuffled), expected[shuffled.index])
    assert_allclose(FIT.predict(ROWS.assign(cost=ROWS.cost + 1e5)), expected, rtol=1e-8)
    assert_allclose(np.log(expected[ROWS.chosen == 1]).sum(), FIT.loglik)
    assert_allclose(FIT.predict(ROWS.drop(columns="chooser")), expit(eta))
    assert_allclose(FIT.predict_one(ROWS.iloc[0]), expit(eta[0]))


def test_a_row_with_a_missing_input_or_stratum_takes_no_share():
    rows = ROWS[:6].copy()
    rows.loc[0, "cost"], rows.loc[5, "chooser"] = np.nan, None
    assert_allclose(FIT.predict(rows), [np.nan, *FIT.predict(ROWS[1:5]), np.nan])
    assert_array_equal(FIT.predict_interval(rows)["upper"].isna(), [1, 0, 0, 0, 0, 1])


def test_a_stratum_in_which_a_choosers_variable_differs_has_no_shares():
    rows = ROWS[:6].assign(income=[1.0, 1.0, 1.0, 1.0, 1.0, 2.0])
    assert_array_equal(np.isnan(FIT.predict(rows)), [0, 0, 0, 1, 1, 1])


def test_the_errors_of_shares_are_the_delta_methods():
    steps = 1e-5 * np.eye(len(FIT.params))
    shares = [
        [replace(FIT.estimates.model, params=FIT.params + k * step).predict(ROWS) for step in steps] for k in (1, -1)
    ]
    table = FIT.predict_interval(ROWS)
    assert_allclose(table["prob"], FIT.predict(ROWS))
    assert_allclose(table["prob_se"], np.linalg.norm(np.subtract(*shares).T / 2e-5 @ FIT.root, axis=1), rtol=1e-6)


def test_the_command_shares_out_strata_that_span_batches(tmp_path):
    rows = choices(60_000).sample(frac=1, random_state=0)
    model, file, output = (str(tmp_path / name) for name in ("model.json", "rows.csv", "scored.parquet"))
    FIT.save(model)
    pl.from_pandas(rows).write_csv(file)
    assert CliRunner().invoke(app, ["predict", model, file, "-o", output], catch_exceptions=False).exit_code == 0
    assert_allclose(pl.read_parquet(output)["probability_1"], FIT.predict(rows))


def test_a_dask_frame_may_not_split_strata():
    import dask.dataframe as dd

    with pytest.raises(lk.InputError, match="'chooser' whole"):
        FIT.predict(dd.from_pandas(ROWS, npartitions=7))


def test_counts_have_one_denominator():
    rows = ROWS.assign(chosen=ROWS.chosen.where(ROWS.index >= 90, 0))
    table = lk.conditional("chosen ~ cost + mode", rows, strata="chooser").odds_ratios()
    assert table.groupby("variable")[["n", "events"]].sum().to_numpy().tolist() == [[900, 270]] * 2


@pytest.mark.parametrize("reference", ["air", "car"])
@pytest.mark.parametrize("terms", ["mode + mode:income", "mode * income", "mode:income"])
def test_a_choosers_variable_is_reported_against_the_reference_mode(terms, reference):
    fit = lk.conditional(f"chosen ~ cost + {terms}", ROWS, strata="chooser", reference={"mode": reference})
    others = sorted({"air", "bus", "car"} - {reference})
    rows = ROWS.assign(**{mode: ROWS.income * (ROWS["mode"] == mode) for mode in others})
    by_hand = " + ".join(["cost", *others] + ["mode"] * (terms != "mode:income"))
    expected = lk.conditional(f"chosen ~ {by_hand}", rows, strata="chooser").odds_ratios().set_index("variable")
    table = fit.odds_ratios().query("variable == 'income'").set_index("at")
    figures = ["odds_ratio", "lower", "upper", "p"]
    found = table.loc[[f"mode = {mode} vs {reference}" for mode in others], figures]
    assert_allclose(found, expected.loc[others, figures], rtol=1e-6)
    assert len(table) == len(others)
