"""Risks, subgroups, proportional odds and pooling from the command."""

import pandas as pd
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from tests.cli.running import run
from tests.recorded import DATA

BIRTHS, FORMULA = DATA / "reference/data/birthwt.csv", "low ~ smoke + race + age"
FIT = lk.logit(FORMULA, BIRTHS)


def test_risks_and_margins_take_by_and_at():
    found = run(
        "fit", BIRTHS, FORMULA, "--risks", "smoke", "--show", "margins", "--by", "ui", "--at", "age=20, 30", "--json"
    ).json
    options = {"by": "ui", "at": {"age": [20, 30]}}
    assert_allclose(found["risks"]["risk_upper"], FIT.risks("smoke", **options)["risk_upper"])
    assert_allclose(found["margins"]["se"], FIT.margins(**options)["se"])


def test_population_limits_are_named_as_an_option_and_given_on_request():
    asked = "fit", BIRTHS, FORMULA, "--cluster", "age", "--risks", "smoke", "--show", "margins"
    assert "use --population." in (plain := run(*asked)).out.replace("\n", " ")
    assert "population=" not in plain.out + plain.err
    found, fit = run(*asked, "--population", "--json").json, lk.logit(FORMULA, BIRTHS, cluster="age")
    assert_allclose(found["risks"]["risk_se"], fit.risks("smoke", population=True)["risk_se"])
    assert_allclose(found["margins"]["se"], fit.margins(population=True)["se"])


def test_subgroups_are_printed_and_go_into_the_report_and_the_table(tmp_path):
    page, table = tmp_path / "report.html", tmp_path / "table.md"
    asked = ["--risks", "smoke", "--subgroups", "smoke", "--by", "race", "--by", "age >= 25"]
    ran = run("fit", BIRTHS, FORMULA, *asked, "--report", page, "--table", table)
    p = f"{FIT.subgroups('smoke', by='race')['p_interaction'][0]:.3f}"
    for text in ran.out, page.read_text(), table.read_text():
        assert p in text
        assert f"{100 * FIT.risks('smoke')['risk'][1]:.1f} (" in text
    assert "odds ratio of smoke, 1 vs 0" in page.read_text()


def test_proportional_odds_are_tested_on_request():
    ran = run(
        "fit", DATA / "effects/data/values.csv", "y ~ country", "--model", "ordinal", "--show", "proportional-odds"
    )
    assert "Tests of proportional odds" in ran.out
    assert "reject proportional odds" in ran.err


def test_saved_fits_are_pooled(tmp_path):
    fits = [lk.logit(FORMULA, part) for _, part in pd.read_csv(DATA / "effects/data/imputed.csv").groupby(".imp")]
    paths = [tmp_path / f"{k}.json" for k in range(len(fits))]
    for fit, path in zip(fits, paths, strict=True):
        fit.save(path)
    assert_allclose(run("pool", *paths, "--json").json["conf_int"], lk.pool(fits).conf_int())
    ran = run(
        "pool",
        *paths,
        "--save",
        tmp_path / "all.json",
        "--report",
        tmp_path / "all.html",
        "--table",
        tmp_path / "all.md",
    )
    for text in ran.out, (tmp_path / "all.html").read_text(), (tmp_path / "all.md").read_text():
        assert "5 imputations" in " ".join(text.split())
    assert lk.load(tmp_path / "all.json").n_imputations == 5


@pytest.mark.parametrize(
    "flags", [["--subgroups", "smoke"], ["--by", "race"], ["--at", "age=3"], ["--risks", "smoke", "--at", "age"]]
)
def test_an_option_without_its_partner_is_a_usage_error(flags):
    assert run("fit", BIRTHS, FORMULA, *flags).code == 2
