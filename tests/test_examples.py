import re
import runpy
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression

import logitkit as lk
from tests.model.databases import in_sqlite
from tests.recorded import REFERENCE, data_path

EXAMPLES = Path(__file__).parents[1] / "examples"


def run(name, monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
    return runpy.run_path(str(EXAMPLES / name))


def test_breast_cancer(monkeypatch, capsys):
    with pytest.warns(lk.LogitkitWarning) as warned:
        example = run("breast_cancer.py", monkeypatch)
    assert [w.category for w in warned] == [lk.ConvergenceWarning, lk.SeparationWarning, lk.ConvergenceWarning]
    descent, default, sgd = capsys.readouterr().out.splitlines()
    assert descent == "gradient descent: 170 of 171 right; intercept 0.585323; -0.585164, -0.689218, ..."
    assert default.startswith("default: 170 of 171 right")
    assert int(sgd.split()[1]) >= 165
    assert example["models"]["default"].method_ == "penalized"


def test_admissions(monkeypatch, capsys):
    run("admissions.py", monkeypatch, data_path("admissions.csv"))
    terms, coef = zip(*(line.split() for line in capsys.readouterr().out.splitlines()), strict=True)
    expected = REFERENCE["admissions_rank_numeric"]["expect"]
    assert list(terms) == expected["terms"]
    assert_allclose(list(map(float, coef)), expected["coef"], rtol=1e-6)


def test_paper_table(monkeypatch, capsys):
    """The figures are from a plain Firth fit and profile in R, with splines::ns."""
    with pytest.warns(lk.SeparationWarning, match="all 25 rows where group is 'child' and pclass is '2nd'"):
        example = run("paper_table.py", monkeypatch)
    rows = {row[:3]: row[3:8] for row in example["table"].rows()}
    assert rows["age", "50 vs 20", None][2] == pytest.approx(0.504193962)
    assert rows["group", "woman", "pclass = 3rd"][2:] == pytest.approx((4.83037294, 3.02043779, 7.78627206), rel=1e-5)
    assert rows["group", "child", "pclass = 2nd"][:3] == pytest.approx((25, 25, 230.653187))
    printed = capsys.readouterr().out
    assert "man (reference)" in printed
    assert "Dropped 263 of 1,309 rows with missing values (age: 263)." in printed


def test_credit_model(monkeypatch, capsys):
    example = run("credit_model.py", monkeypatch)
    fit, applications, scored = example["fit"], example["applications"], example["scored"]
    assert fit.nobs == 4_000
    assert applications["income"].has_nulls()
    assert "solar panels" in applications["purpose"]
    assert scored["risk"].is_finite().all()
    assert set(example["reasons"]) == set(applications.columns)
    sql = re.search(r"^SELECT (.*) FROM applications", capsys.readouterr().out, re.DOTALL | re.MULTILINE)[1]
    assert in_sqlite(sql.replace(" AS score", " + 0.0"), applications).tolist() == scored["score"].to_list()


def test_text_pipeline(monkeypatch):
    example = run("text_pipeline.py", monkeypatch)
    pipeline, new = example["pipeline"], example["new"]
    assert pipeline.predict(new).tolist() == ["billing", "delivery", "login"]
    original = clone(pipeline).set_params(logitregression=LogisticRegression(C=10, solver="newton-cg", tol=1e-10))
    original.fit(example["texts"], example["topics"])
    assert_allclose(pipeline.predict_proba(new), original.predict_proba(new), atol=1e-4)
