import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.cli import choosing
from tests.cli.running import run
from tests.formula.cases import simulated

DATA = simulated()
ROWS = np.arange(len(DATA))
CLUTTER = {
    "Customer ID": 1000 + 7 * ROWS,
    "name": [f"Person {row}" for row in ROWS],
    "ticket": [f"PC {row + 500}" if row % 4 == 0 else f"{113_000 + 3 * row}" for row in ROWS],
    "comment": [f"called about the bill for day {row}" for row in ROWS],
    "country": "UK",
    "joined": [f"{1 + row % 12:02}/{1 + row % 11:02}/2021" for row in ROWS],
    "created": 44_927 + ROWS % 90,  # days, as a spreadsheet counts them
    "cabin": [None if row % 5 else "AB"[row % 2] for row in ROWS],
}


def saved(tmp_path, frame, name="data.csv"):
    frame.to_excel(tmp_path / name, index=False) if name.endswith("xlsx") else frame.to_csv(
        tmp_path / name, index=False
    )
    return tmp_path / name


@pytest.mark.parametrize(("name", "way"), [("data.csv", "--stream"), ("data.csv", "--no-stream"), ("a.xlsx", "--json")])
@pytest.mark.parametrize("max_written", [200, 0])
def test_columns_that_cannot_predict_are_left_out_and_named(tmp_path, monkeypatch, name, way, max_written):
    monkeypatch.setattr(choosing, "MAX_WRITTEN_TERMS", max_written)
    path = saved(tmp_path, DATA[["y", "x", "g", "z", "n"]].assign(**CLUTTER), name)
    ran = run("fit", path, "--outcome", "Y", "--drop", "z", "--categorical", "n", way, "--json")
    assert_allclose(ran.json["coef"], lk.logit("y ~ x + g + C(n)", DATA).coef)
    for column in CLUTTER:
        assert f"note: Left out {column!r}" in ran.err
        assert any(repr(column) in note for note in ran.json["notes"])


@pytest.mark.parametrize(
    ("columns", "arguments", "model"),
    [
        ("grade x z", "", "multinomial"),
        ("grade x z", "--order 0,1,2,3", "ordinal"),
        ("y x z pair", "--strata PAIR", "conditional"),
        ("hits x z n w", "--trials n --weights w", "binomial"),
    ],
)
def test_the_model_follows_the_outcome_and_options(tmp_path, columns, arguments, model):
    outcome = columns.split()[0]
    found = run("fit", saved(tmp_path, DATA[columns.split()]), "--outcome", outcome, *arguments.split(), "--json").json
    assert (found["model"], found["formula"]) == (model, f"{outcome} ~ x + z")


@pytest.mark.parametrize(
    "name", ["price ($)", "a`b", "it's", "a\\b", "2nd", "in", "class", "年齢", "a~b", ".", "x²", "1"]
)
def test_any_column_name_can_be_fitted(tmp_path, name):
    expected = lk.logit("y ~ x + C(n)", DATA).coef
    for old in ("x", "y", "n"):
        frame = DATA[["y", "x", "n"]].rename(columns={old: name})
        arguments = ["--outcome", frame.columns[0], "--categorical", frame.columns[2], "--header-row", 1, "--json"]
        assert_allclose(run("fit", saved(tmp_path, frame), *arguments).json["coef"], expected)


@pytest.mark.parametrize("way", ["--stream", "--no-stream"])
def test_a_column_or_class_that_first_varies_in_a_later_file_counts(tmp_path, way):
    data = DATA[["grade", "x", "g"]].sort_values(["g", "grade"])
    saved(tmp_path, data[:30], "1.csv")
    saved(tmp_path, data[30:], "2.csv")
    found = run("fit", tmp_path / "*.csv", "--outcome", "grade", way, "--report", tmp_path / "page.html", "--json").json
    assert_allclose(found["coef"], lk.multinomial("grade ~ x + g", data).coef, atol=1e-6)
    assert "In-sample performance, on the 240 rows" in (tmp_path / "page.html").read_text()


@pytest.mark.parametrize("way", ["--stream", "--no-stream"])
def test_parquets_durations_are_days_and_its_lists_are_left_out(tmp_path, way):
    data = DATA[["y", "x"]].assign(stay=pd.to_timedelta(DATA["n"], unit="D"), tags=[[row] for row in ROWS])
    data.to_parquet(path := tmp_path / "a.parquet")
    fit = lk.logit("y ~ x + n", DATA)
    ran = run("fit", path, "--outcome", "y", way, "--json", "--save", model := tmp_path / "model.json")
    assert_allclose(ran.json["coef"], fit.coef, atol=1e-6)
    assert run("predict", model, path, "-o", tmp_path / "scored.parquet").code == 0
    assert_allclose(pd.read_parquet(tmp_path / "scored.parquet")["probability_1"], fit.predict(DATA), atol=1e-6)


def test_refusals(tmp_path):
    assert "no rows of data" in run("fit", saved(tmp_path, DATA[:0]), "--outcome", "y", "--stream").err
    assert "file comes first" in run("fit", "y ~ x", saved(tmp_path, DATA)).err
    assert "measurement" in run("fit", saved(tmp_path, DATA), "--outcome", "x").err
    assert "no usable column" in run("fit", saved(tmp_path, DATA[["y"]].assign(k=1)), "--outcome", "y").err
    stray = DATA[["y", "x"]].astype(str)
    stray.loc[99, "x"] = "<0.5"
    ran = run("fit", saved(tmp_path, stray), "--outcome", "y")
    assert ran.code == 1
    assert all(text in ran.err for text in ("'x' has '<0.5' in row 101", "--drop"))


@pytest.mark.parametrize("name", ["TRUE", "None", "in", "a`b", "a\\b", "größe.cm"])
def test_a_column_of_any_name_can_be_a_category(name, tmp_path):
    rows = DATA[["y", "x"]].assign(code=ROWS % 3)
    rows.rename(columns={"code": name}).to_csv(tmp_path / "rows.csv", index=False)
    found = run("fit", tmp_path / "rows.csv", "--outcome", "y", "--categorical", name, "--json").json
    assert_allclose(found["coef"], lk.logit("y ~ x + C(code)", rows).coef)
