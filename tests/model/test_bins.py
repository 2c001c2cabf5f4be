"""bin() and cut(): what is learnt, and that every way of scoring agrees on it."""

import datetime as dt
import json
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit

import logitkit as lk
from logitkit.cli import app

FORMULA = (
    "bad ~ bin(income, monotone='down') + bin(log(debt)) + bin(months, special=[-1]) + bin(purpose) + bin(opened)"
    " + bin(owner) + bin(branch, categorical=True) + cut(age, [25, 40]) + region"
)


def loans(n=3000, seed=0):
    rng = np.random.default_rng(seed)
    income, debt, age = rng.lognormal(10, 0.5, n).round(), rng.lognormal(0, 1, n), rng.integers(18, 70, n)
    months, branch, days = rng.integers(-1, 12, n), rng.integers(1, 9, n), rng.integers(0, 700, n)
    purpose = rng.choice(["car", "house", "it's", "travel", "boat", "yacht"], n, p=[0.4, 0.3, 0.15, 0.14, 0.005, 0.005])
    is_unstated, owner = rng.random(n) < 0.1, rng.random(n) < 0.5
    eta = -np.log(income / 22_000) + 0.4 * np.log(debt) + is_unstated + (months == -1) + 0.08 * months - 0.6 * owner
    eta += 0.7 * (purpose == "travel") + 0.5 * (age <= 25) + days / 700 + 0.5 * (branch % 2) - 2.5
    columns = {
        "bad": (rng.random(n) < expit(eta)).astype(int),
        "income": pl.Series(np.where(is_unstated, np.nan, income), nan_to_null=True),
        "purpose": pl.Series(purpose).scatter(range(0, n, 40), None),
        "opened": [dt.date(2020, 1, 1) + dt.timedelta(int(day)) for day in days],
        "region": rng.choice(["north", "south"], n),
    }
    return pl.DataFrame(columns | {"debt": debt, "age": age, "months": months, "branch": branch, "owner": owner})


@pytest.fixture(scope="module")
def data():
    return loans()


@pytest.fixture(scope="module")
def fit(data):
    return lk.logit(FORMULA, data)


def rows_of(card, variable):
    return card.table.filter(variable=variable)


@pytest.fixture(scope="module")
def awkward(fit, data):
    """One change to a row at a time: on and beside each edge, missing, or never seen."""
    card, changes = fit.scorecard(), [("age", 25), ("age", 40), ("age", 41), ("age", None), ("months", -1)]
    for name, source in ("income", "income"), ("months", "months"), ("debt", "bin(log(debt))"):
        edges = rows_of(card, source)["upper"].filter(rows_of(card, source)["upper"].is_finite()).to_numpy()
        values = np.exp(np.r_[edges - 1e-9, edges + 1e-9]) if name == "debt" else np.r_[edges, edges + 1, edges - 1]
        changes += [(name, x) for x in values.astype(data[name].drop_nulls().to_numpy().dtype).tolist()]
    for days in rows_of(card, "opened")["upper"][:-2]:
        changes += [("opened", dt.date(1970, 1, 1) + dt.timedelta(days + step)) for step in (0, 1)]
    changes += [(name, None) for name in ("income", "debt", "months", "purpose", "opened", "owner", "branch")]
    changes += [("income", np.nan), ("purpose", "spaceship"), ("purpose", "it's"), ("branch", 99)]
    return pl.DataFrame([data.row(1, named=True) | {name: value} for name, value in changes], data.schema)


@pytest.mark.filterwarnings("ignore::logitkit.UnseenLevelWarning")
def test_every_way_of_scoring_agrees(fit, awkward, in_sql, tmp_path):
    expected = fit.predict(awkward)
    assert_array_equal(np.isnan(expected), awkward["age"].is_null())
    fit.save(tmp_path / "model.json")
    for model in fit, lk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        assert_allclose(model.predict(awkward), expected, rtol=1e-12)
        assert_allclose([model.predict_one(row) for row in awkward.iter_rows(named=True)], expected, rtol=1e-12)
    assert_allclose(in_sql(fit, awkward).ravel(), expected, rtol=1e-10)


@pytest.mark.filterwarnings("ignore::logitkit.UnseenLevelWarning")
def test_points_add_up_in_sql(fit, awkward, in_database):
    (dialect, run), card = in_database, fit.scorecard()
    assert_array_equal(run(f"CAST({card.to_sql(dialect)} AS DOUBLE PRECISION)", awkward), card.score(awkward))
    expected = np.column_stack([card.points(awkward).to_numpy(), card.score(awkward)])
    listed = card.to_sql(dialect, by_variable=True).replace("END AS", "END * CAST(1 AS DOUBLE PRECISION) AS")
    assert_array_equal(run(listed, awkward), expected)


def test_points_follow_the_treatment_of_gaps_and_new_levels(data, awkward, in_database):
    rows = data.with_columns(data["age"].scatter(range(0, 3000, 25), None))
    formula = "bad ~ bin(income) + cut(age, [25, 40]) + purpose + C(branch) + cut(log(debt), [0])"
    fit = lk.logit(formula, rows, missing="indicator", unseen="average", min_frequency=50)
    (dialect, run), card = in_database, fit.scorecard(0, 1, 1e5)
    new = awkward.with_columns(awkward["purpose"].scatter(0, "boat"))
    with pytest.warns(lk.LogitkitWarning):
        scores, exact = card.score(new), -1e5 / np.log(2) * fit.linear_predictor(new)
    assert np.abs(scores - exact).max() <= 3
    assert_array_equal(run(f"CAST({card.to_sql(dialect)} AS DOUBLE PRECISION)", new), scores)
    assert_allclose(pickle.loads(pickle.dumps(fit)).stability(rows)["psi"], 0, atol=1e-12)


def test_an_undefined_value_is_not_a_missing_one(fit, data, in_sql):
    rows = data.head(2).with_columns(debt=pl.Series([-1.0, 1.0]), income=pl.Series([1.0, np.inf]))
    assert np.isnan(in_sql(fit, rows)).all()
    for k, message in enumerate(["undefined", "infinite"]):
        with pytest.raises(lk.InputError, match=message):
            fit.predict(rows[k])
        with pytest.raises(lk.InputError, match=message):
            fit.predict_one(rows.row(k, named=True))


def test_the_card_counts_what_is_in_each_bin(fit, data):
    card, n_bad = fit.scorecard(), data["bad"].sum()
    assert fit.nobs == len(data)
    assert set(card.table.group_by("variable").agg(pl.col("count").sum())["count"]) == {len(data)}
    table = rows_of(card, "income")
    for row in table.iter_rows(named=True):
        income = pl.col("income")
        inside = data.filter(
            income.is_null() if row["bin"] == "missing" else income.is_between(row["lower"], row["upper"], "right")
        )
        assert (row["count"], row["events"]) == (len(inside), inside["bad"].sum())
    good, bad = (
        ((table["count"] - table["events"]) / (len(data) - n_bad)).to_numpy(),
        (table["events"] / n_bad).to_numpy(),
    )
    assert_allclose(table["woe"], np.log(good / bad))
    assert_allclose(card.information_values["income"], (good - bad) @ np.log(good / bad))
    assert len(table) > 4
    assert table["count"].min() >= 0.05 * len(data)
    assert (np.diff(table["event_rate"][:-1]) < 0).all()
    assert rows_of(card, "months").filter(bin="-1")["count"].item() == (data["months"] == -1).sum()
    assert rows_of(card, "age")["bin"].to_list() == ["(-inf, 25]", "(25, 40]", "(40, inf)"]


@pytest.mark.parametrize("scale", [(600, 50, 20), (0, 1, 1000)])
def test_the_score_is_the_scaled_log_odds(fit, data, scale):
    (points, odds, pdo), card = scale, fit.scorecard(*scale)
    exact = points + pdo * (-logit(fit.predict(data)) - np.log(odds)) / np.log(2)
    assert np.abs(card.score(data) - exact).max() <= (len(fit.design.terms) + 1) / 2


def test_one_variable_s_weights_of_evidence_are_its_log_odds(data):
    fit = lk.logit("bad ~ bin(income)", data)
    assert_allclose(fit.coef, [logit(data["bad"].mean()), -1], atol=1e-8)
    assert "optimistic" in str(fit.summary())


@pytest.mark.parametrize("right", [True, False])
def test_a_cut_is_the_category_that_pandas_makes(data, right):
    frame = pd.DataFrame({"bad": data["bad"].to_numpy(), "age": data["age"].to_numpy()})
    frame["band"] = pd.cut(frame["age"], [0, 25, 40, 100], right=right)
    ours, theirs = lk.logit(f"bad ~ cut(age, [25, 40], right={right})", frame), lk.logit("bad ~ band", frame)
    assert_allclose([ours.coef, ours.se], [theirs.coef, theirs.se])


def test_bins_do_not_depend_on_order_chunks_units_or_container(fit, data, tmp_path):
    shuffled = data.sort("income", "purpose")  # so that some files have no income at all
    for k, part in enumerate(shuffled.iter_slices(250)):
        part.write_parquet(tmp_path / f"{k}.parquet")
    shuffled.write_csv(tmp_path / "all.csv")
    streamed = lk.logit(FORMULA, tmp_path / "*.parquet", stream=True)
    for other in (
        streamed,
        lk.logit(FORMULA, tmp_path / "all.csv"),
        lk.logit(FORMULA, shuffled.to_dict(as_series=False)),
    ):
        assert other.scorecard().table.equals(fit.scorecard().table)
    cents = data.with_columns(pl.col("income") * 100, pl.col("debt") / 7)
    assert_allclose(lk.logit(FORMULA, cents).predict(), fit.predict(), rtol=1e-8)


def test_weights_and_trials_are_repeated_rows(data):
    formula, weights = "bad ~ bin(months) + bin(purpose)", np.arange(len(data)) % 3
    repeated = data[np.repeat(np.arange(len(data)), weights)]
    expected = lk.logit(formula, repeated).scorecard().table
    assert lk.logit(formula, data.with_columns(w=weights), weights="w").scorecard().table.equals(expected)
    grouped = repeated.group_by("months", "purpose").agg(pl.col("bad").sum(), n=pl.len())
    assert lk.logit(formula, grouped, trials="n").scorecard().table.equals(expected)
    small, large = (lk.logit(formula, data.with_columns(w=k * (weights + 0.3)), weights="w") for k in (0.001, 77.7))
    assert_allclose(small.predict(), large.predict())


def test_an_unseen_level_joins_the_rare_ones(fit, data):
    rows = data.head(1).drop("purpose").join(pl.DataFrame({"purpose": ["boat", "yacht", "spaceship"]}), how="cross")
    with pytest.warns(lk.UnseenLevelWarning, match="rare or unseen"):
        assert len(set(fit.predict(rows))) == 1


@pytest.mark.parametrize("labels", [("Good", "Bad"), ("Fully Paid", "Charged Off"), ("current", "late")], ids=str)
def test_the_card_does_not_depend_on_how_the_outcome_is_spelt(labels, data):
    spelt = data.with_columns(pl.col("bad").replace_strict([0, 1], labels))
    first, second = (lk.logit("bad ~ bin(income, monotone='down')", rows).scorecard() for rows in (data, spelt))
    assert first.table.equals(second.table)
    with pytest.warns(lk.LogitkitWarning, match=f"most points go to {labels[1]!r}"):
        lk.logit("bad ~ cut(age, [25])", spelt, event=labels[0]).scorecard()


def test_a_file_is_scored_as_its_frame_is(fit, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows, card = loans(300, 1).drop("bad"), fit.scorecard(pdo=40)
    rows.write_csv("new.csv")
    assert_allclose(fit.predict("new.csv"), fit.predict(rows))
    assert_allclose(fit.explain(tmp_path / "new.csv").to_numpy(), fit.explain(rows).to_numpy())
    assert_array_equal(card.score("new.csv"), card.score(rows))
    rows.with_columns(rows["age"].cast(str).scatter(1, "old")).write_csv("new.csv")
    with pytest.raises(lk.InputError, match=r"row 3 of new\.csv, age is not a number"):
        fit.predict("new.csv")
    fit.save("model.json")
    scored = CliRunner().invoke(app, ["predict", "model.json", "new.csv", "--pdo", "40"]).stdout
    assert pl.read_csv(scored.encode())["score"].to_list() == pl.Series(card.score(rows)).scatter(1, None).to_list()
    rows.with_columns(rows["income"].scatter(1, np.inf)).write_parquet("new.parquet")
    assert (
        CliRunner().invoke(app, ["predict", "model.json", "new.parquet", "--pdo", "40"]).stdout.count("infinite") == 1
    )


def test_new_rows_outside_the_subset_are_not_judged(data, tmp_path):
    fit, rows = lk.logit("bad ~ bin(income)", data, subset="age > 40 and owner"), loans(500, 1)
    rows.write_csv(tmp_path / "new.csv")
    inside = rows.filter(pl.col("age") > 40, "owner").drop("age")
    assert "subset was not applied" in fit.evaluate(inside).notes[0]
    for given in rows, tmp_path / "new.csv":
        assert fit.evaluate(given).figures == pytest.approx(fit.evaluate(inside).figures)
        assert_allclose(fit.stability(given)["psi"], fit.stability(inside)["psi"])


def test_a_long_label_is_wrapped_and_a_table_names_the_column(data):
    jobs = [f"assistant to the manager {k % 30}" for k in range(len(data))]
    fit = lk.logit("bad ~ bin(job) + bin(income)", data.with_columns(job=pl.Series(jobs)))
    text = str(fit.scorecard())
    assert max(map(len, text.splitlines())) < 120
    assert text.count("assistant") == " ".join(fit.scorecard().table["bin"]).count("assistant")
    assert "Pay" in str(lk.table(fit, labels={"income": "Pay"}))
    assert "bin(job)" not in str(lk.table(fit))


def test_an_ordered_category_can_follow_a_trend(data):
    grades = pl.Enum([str(k) for k in range(-1, 12)])
    graded = data.with_columns(grade=pl.col("months").cast(str).cast(grades))
    by_grade, by_number = (
        lk.logit(f"bad ~ bin({x}, monotone='up', special=[-1])", graded) for x in ("grade", "months")
    )
    assert_allclose(by_grade.predict(), by_number.predict())


@pytest.fixture(scope="module")
def noise():
    rng = np.random.default_rng(0)
    rows = pl.DataFrame({f"x{j}": rng.normal(size=400) for j in range(4)} | {"y": rng.integers(0, 2, 400)})
    return "y ~ " + " + ".join(f"bin(x{j}, monotone=None)" for j in range(4)), rows


def test_validation_sees_through_bins_of_noise(noise):
    found = lk.logit(*noise)
    bootstrap, folds = found.validate(20), found.validate(folds=10)
    assert bootstrap.apparent.auc > 0.7
    assert bootstrap.optimism.auc > 0.12  # it is 0.01 if the bins are held fixed
    assert folds.corrected.auc == pytest.approx(0.5, abs=0.08)
    assert folds.corrected.ks < 1.63 * np.sqrt(4 / 400)  # Kolmogorov's 1% point; one fold's is about 0.25
    assert "10-fold" in folds.title


def test_alpha_is_not_fooled_by_bins_of_noise(noise):
    formula, rows = noise
    found = lk.logit(formula, rows, alpha="auto")
    assert found.predict().std() < 0.25 * lk.logit(formula, rows).predict().std()
    assert_allclose(lk.logit(formula, rows.reverse(), alpha="auto").coef, found.coef, atol=1e-8)


def test_alpha_keeps_bins_that_predict(fit, data):
    later = loans(seed=1)
    assert lk.logit(FORMULA, data, alpha="auto").evaluate(later).log_loss < fit.evaluate(later).log_loss + 0.001


def test_a_variable_whose_bins_repeat_another_s_is_left_out(data):
    with pytest.warns(lk.AliasingWarning, match="twin"):
        fit = lk.logit("bad ~ bin(debt) + bin(twin)", data.with_columns(twin="debt"))
    assert_allclose(fit.predict(data.with_columns(twin=1.0)), lk.logit("bad ~ bin(debt)", data).predict())


def test_a_variable_with_one_bin_is_noted(data):
    with pytest.warns(lk.AliasingWarning):
        fit = lk.logit("bad ~ bin(flat) + bin(income)", data.with_columns(flat=1))
    assert any("bin(flat) found no bins" in note for note in fit.notes)
    assert np.isfinite(fit.scorecard().score(data.with_columns(flat=2))).all()


def test_ratios_and_margins_go_bin_by_bin(fit):
    ratios, table = (
        fit.odds_ratios().filter(variable="bin(income, monotone='down')"),
        rows_of(fit.scorecard(), "income"),
    )
    assert_array_equal(ratios["n"], table["count"])
    slope = fit.coef[fit.terms.index("bin(income, monotone='down')")]
    assert_allclose(ratios["odds_ratio"], np.exp(slope * (table["woe"] - table["woe"][0])))
    assert fit.margins()["estimate"].is_finite().all()


def test_stability_is_the_index_of_the_bins_shares(fit, data, tmp_path):
    assert_allclose(fit.stability(data)["psi"], 0, atol=1e-12)
    later = loans(2000, 1).drop("bad").with_columns(pl.col("age") + 5)
    found = fit.stability(later)
    before, now = (np.histogram(rows["age"], [0, 25.5, 40.5, 200])[0] / len(rows) for rows in (data, later))
    assert_allclose(found.filter(variable="age")["psi"], (now - before) @ np.log(now / before))
    assert found["variable"][0] == "score"
    assert found.filter(pl.col("shift") != "small")["variable"].to_list() == ["age"]
    fit.save(tmp_path / "model.json")
    later.write_csv(tmp_path / "later.csv")
    loaded = lk.load(tmp_path / "model.json")
    assert_allclose(loaded.stability(tmp_path / "later.csv")["psi"], found["psi"])
    assert loaded.scorecard().table.equals(fit.scorecard().table)


def test_stability_does_not_take_text_for_missing(fit, data):
    with pytest.raises(lk.InputError, match="not a number"):
        fit.stability(data.with_columns(income=pl.lit("lots")))


def test_stability_needs_no_bins(data):
    fit = lk.multinomial(
        "purpose ~ log(debt) + region", data.filter(pl.col("purpose").is_in(["car", "house", "travel"]))
    )
    moved = data.with_columns(pl.col("debt") * 3, region=pl.lit("east"))
    assert fit.stability(moved).tail(2)["shift"].to_list() == ["large", "large"]
    with pytest.raises(lk.InputError, match="bin"):
        fit.detached().stability(data)


def test_a_file_hides_a_rare_level_s_counts(data, tmp_path):
    isle = np.sort(data["bad"].to_numpy().argsort()[[0, 1, -1]])  # Polars 1.34 wants sorted indices
    region = pl.Series(["east", "west", "north"] * 1000).scatter(isle, "isle")
    rows = data.with_columns(region=region)
    lk.logit("bad ~ bin(income) + region", rows).save(tmp_path / "model.json")
    loaded = lk.load(tmp_path / "model.json")
    assert rows_of(loaded.scorecard(), "region").filter(bin="isle")["count"].is_nan().all()
    assert_allclose(loaded.stability(rows)["psi"], 0, atol=1e-12)


def test_lift_by_decile(data):
    fit = lk.logit("bad ~ debt", data)
    events = data.sort("debt", descending=True)["bad"].to_numpy().reshape(10, -1).sum(axis=1)
    lift = fit.evaluate().lift
    assert_allclose([lift["events"], lift["lift"]], [events, events / events.mean()])
    assert_allclose(lift["share_of_events"], events.cumsum() / events.sum())
    uneven = fit.evaluate(data.head(1234)).lift
    assert set(uneven["count"]) == {123, 124}
    assert_allclose(uneven["events"], np.rint(uneven["events"]))
    assert_allclose(lk.logit("bad ~ 1", data).evaluate().lift["lift"], 1)


@pytest.mark.parametrize("options", [{}, {"cov": "HC1"}, {"weights": "debt"}])
def test_bounds_that_do_not_bind_keep_the_errors(data, options):
    formula = "bad ~ bin(income) + age"
    free, bounded = lk.logit(formula, data, **options), lk.logit(formula, data, upper_bounds=0.5, **options)
    assert bounded.method == "mle"
    assert_allclose([bounded.coef, bounded.se], [free.coef, free.se])
    binding = lk.logit(formula, data, lower_bounds=-0.5, **options)
    assert binding.method == "penalized"
    assert binding.coef[1] == -0.5
    assert np.isnan(binding.se).all()


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("bad ~ bin(income, monotone='rising')", "monotone must be"),
        ("bad ~ bin(income, min_size=100)", "share of the rows"),
        ("bad ~ bin(income, special=['none'])", "must be numbers"),
        ("bad ~ bin(purpose, monotone='up')", "no order"),
        ("bad ~ bin(log(months))", "undefined|infinite"),
        ("bad ~ log(bin(income))", "inside another"),
        ("bad ~ cut(age, 3)", "list of numbers"),
        ("bad ~ cut(age, [40, 25])", "rising order"),
        ("bad ~ cut(purpose, [1])", "not a number"),
        ("bad ~ bin(nothing)", "missing in every row"),
        ("bad ~ bin(income) + age", r"Write bin\(age\)"),
        ("bad ~ bin(income) * region", "own points"),
    ],
)
def test_refusals(data, formula, message):
    with pytest.raises(lk.InputError, match=message):
        lk.logit(formula, data.with_columns(nothing=None)).scorecard()


@pytest.mark.parametrize(("field", "value"), [("edges", [2.0, 1.0]), ("woe", [0.0]), ("empty", [99]), ("options", {})])
def test_a_damaged_file_is_refused(fit, field, value, tmp_path):
    fit.save(path := tmp_path / "model.json")
    document = json.loads(path.read_text())
    document["model"]["design"]["factors"][0]["expr"][2][field] = value
    path.write_text(json.dumps(document))
    with pytest.raises(lk.InputError, match="damaged"):
        lk.load(path)


@pytest.mark.filterwarnings("ignore::logitkit.UnseenLevelWarning")
def test_the_commands_and_the_report(fit, data, awkward, tmp_path, monkeypatch):
    def run(*arguments):
        done = CliRunner().invoke(app, arguments)
        assert done.exit_code == 0, done.output
        return done.stdout

    monkeypatch.chdir(tmp_path)
    data.write_csv("loans.csv")
    run("fit", "loans.csv", FORMULA, "--save", "model.json", "--test", "loans.csv", "--report", "report.html")
    page = (tmp_path / "report.html").read_text()
    assert all(part in page for part in ("<h2>Scorecard", "Information values", "<h2>Stability", "Lift by decile"))
    assert json.loads(run("scorecard", "model.json", "--pdo", "40", "--json"))["table"]["points"] == list(
        fit.scorecard(pdo=40).table["points"]
    )
    assert "CASE" in run("scorecard", "model.json", "--sql", "duckdb")
    assert json.loads(run("stability", "model.json", "loans.csv", "--json"))["psi"] == pytest.approx([0] * 10)
    awkward.with_columns(awkward["income"].cast(str).scatter(0, "lots")).write_csv("new.csv")
    scored = pl.read_csv(run("predict", "model.json", "new.csv").encode(), infer_schema=False)
    assert "not a number" in scored["reason"][0]
    probabilities = scored.select(pl.selectors.starts_with("probability").cast(float)).to_numpy().ravel()
    assert_allclose(probabilities, [np.nan, *fit.predict(awkward)[1:]], rtol=1e-8)


def test_labels_reach_an_interaction_s_values_in_a_table_and_a_forest(data):
    from matplotlib.figure import Figure

    fit, labels = lk.logit("bad ~ region * owner", data), {"region": "Area", "north": "N"}
    forest = lk.plots.plot_forest(fit, Figure().add_subplot(), labels=labels)
    assert "where Area = N" in [tick.get_text() for tick in forest.get_yticklabels()]
    assert "where Area = N" in str(lk.table(fit, labels=labels))
