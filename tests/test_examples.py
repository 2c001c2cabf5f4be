import runpy
import sys
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import logitkit as lk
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
