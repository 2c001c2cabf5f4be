"""Tables as programs export them, with invented values, through the command."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.files import read_table
from tests.cli.running import run
from tests.recorded import DATA

EXPORTS = DATA / "exports"
pytestmark = pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning")


def csv(name, **options):
    return pd.read_csv(EXPORTS / name, **options)


def loans():
    rows = csv("loans_sections.csv", skiprows=1).dropna()
    return rows.assign(term=rows.term.str.strip(), rate=rows.rate.str.rstrip("%").astype(float) / 100)


# The file, its options, and the formula and rows that it stands for.
CASES = {
    "surveymonkey.csv": ([], "`Do you cycle?` ~ Home + `Owns a car`", lambda name: csv(name, skiprows=[1])),
    "qualtrics.csv": ([], "Q1 ~ Q2 + Q3", lambda name: csv(name, skiprows=[1, 2])),
    "two_headers.xlsx": (
        [],
        "`default next month` ~ LIMIT + AGE",
        lambda name: pd.read_excel(EXPORTS / name, header=1, engine="openpyxl"),
    ),
    "prose_above.csv": ([], "y ~ arm + age + dose", lambda name: csv(name, skiprows=4)),
    "no_header_mixed.csv": (
        [],
        "column_4 ~ column_1 + column_2 + column_3",
        lambda name: csv(name, names=[f"column_{place}" for place in range(1, 5)]),
    ),
    "loans_sections.csv": ([], "status ~ amount + term + rate", lambda name: loans()),
    "dup_names.csv": (["--drop", "other"], "y ~ home + score", csv),
    "yes_blank.csv": ([], "y ~ age + smoker", lambda name: csv(name).fillna("(blank)")),
    "zip_numeric.csv": ([], "y ~ C(zip_code) + age", csv),
    "ja_nein.csv": ([], "y ~ alter", lambda name: csv(name).assign(y=lambda rows: rows.y == "ja")),
    "sparse_columns.csv": ([], "y ~ age + a + b + c + d", csv),
}


@pytest.mark.parametrize("way", ["--no-stream", "--stream"])
@pytest.mark.parametrize("name", CASES)
def test_an_export_gives_the_fit_of_its_rows(name, way):
    options, formula, rows = CASES[name]
    found = run("fit", EXPORTS / name, "--outcome", formula.split(" ~")[0].strip("`"), *options, way, "--json").json
    expected = lk.logit(formula, rows(name))
    assert (found["formula"], found["terms"], found["nobs"]) == (formula, expected.terms, expected.nobs)
    assert_allclose((found["coef"] - expected.coef) / expected.se, 0, atol=1e-6)


def test_losing_most_rows_to_gaps_is_a_warning():
    assert "warning: Only 16 of 120 rows" in (said := run("fit", EXPORTS / "sparse_columns.csv", "--outcome", "y").err)
    assert "--drop" in said


def test_a_name_with_hyphens_is_offered_backticks():
    formula = "y ~ age + hours-per-week"
    for data in EXPORTS / "hyphen_name.csv", csv("hyphen_name.csv"):
        with pytest.raises(lk.InputError, match="`hours-per-week`"):
            lk.logit(formula, data)


def test_either_of_two_headers_may_be_asked_for():
    by_code = lk.logit("Y ~ X1 + X2", EXPORTS / "two_headers.xlsx")
    assert_allclose(by_code.coef, lk.logit("`default next month` ~ LIMIT + AGE", EXPORTS / "two_headers.xlsx").coef)
    assert lk.logit("`Would you buy it?` ~ `Your age`", EXPORTS / "qualtrics.csv").nobs == 40


def test_a_label_is_not_taken_for_a_header():
    with pytest.raises(lk.InputError, match="no column 'House'"):
        read_table(EXPORTS / "surveymonkey.csv", columns=["House"])


def test_header_row_0_says_that_there_is_none(save):
    path = save("ann,1.5,1\nbob,2.5,0\ncy,0.5,0\n")
    assert read_table(path).frame.height == 2
    assert read_table(path, header_row=0).frame.height == read_table(path, columns=["column_2"]).frame.height == 3


def test_spaces_as_r_and_pandas_write_them(save):
    rows = read_table(save('"x" "g"\n"1" 1.5 "a b"\n"2" NA "c"\n')).frame
    assert rows.to_dict(as_series=False) == {"column_1": [1, 2], "x": [1.5, None], "g": ["a b", "c"]}
    assert read_table(save("x z y\n1.5  1\n2.5 3 0\n 4 1\n")).frame.rows() == [
        (1.5, None, 1),
        (2.5, 3, 0),
        (None, 4, 1),
    ]
    assert read_table(save("start day\n1 Jan\n2 Jan\n"), columns=["start day"]).frame.height == 2


def test_a_tick_box_is_scored_as_it_was_fitted(tmp_path):
    path, model = EXPORTS / "yes_blank.csv", tmp_path / "model.json"
    run("fit", path, "--outcome", "y", "--save", model)
    scored = pd.read_csv(io.StringIO(run("predict", model, path).out))
    assert_allclose(scored.probability_1, lk.load(model).predict(csv("yes_blank.csv").fillna("(blank)")))
    assert np.isfinite(json.loads(run("evaluate", model, path, "--json").out)["auc"])
