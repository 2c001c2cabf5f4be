import re
import runpy
import sys
from pathlib import Path

import docx
import matplotlib.pyplot as plt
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


def test_paper_table(monkeypatch, tmp_path):
    """The adjusted ratio is R's, from glm(low ~ smoke + race + age + lwt + ht + ui)."""
    run("paper_table.py", monkeypatch, tmp_path)
    tables = docx.Document(tmp_path / "tables.docx").tables
    ratios, risks = ([[cell.text for cell in row.cells] for row in table.rows] for table in tables)
    assert ratios[4] == ["Yes", "30/74 (40.5)", "2.02 (1.08 to 3.78)", "0.028", "2.79 (1.29 to 6.05)", "0.009"]
    assert risks[0][1] == "Risk, % (95% CI)"
    assert (tmp_path / "subgroups.png").read_bytes().startswith(b"\x89PNG")
    plt.close("all")


def test_survey(monkeypatch, capsys):
    example = run("survey.py", monkeypatch)
    assert [row[0] for row in example["prevalence"].rows] == ["Race", "White", "Hispanic", "Black", "Other"]
    assert "design-based (linearised) errors, t on 16 df" in capsys.readouterr().out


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
