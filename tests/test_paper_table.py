import runpy
from pathlib import Path

import pytest

import logitkit as lk


def test_paper_table(capsys):
    """The figures are from a plain Firth fit and profile in R, with splines::ns."""
    with pytest.warns(lk.SeparationWarning, match="all 25 rows where group is 'child' and pclass is '2nd'"):
        example = runpy.run_path(str(Path(__file__).parents[1] / "examples/paper_table.py"))
    rows = {row[:3]: row[5:8] for row in example["table"].rows()}
    assert rows["age", "50 vs 20", None][0] == pytest.approx(0.504193962)
    assert rows["group", "woman", "pclass = 3rd"] == pytest.approx((4.83037294, 3.02043779, 7.78627206), rel=1e-5)
    assert rows["group", "child", "pclass = 2nd"][0] == pytest.approx(230.653187)
    printed = capsys.readouterr().out
    assert "man (reference)" in printed
    assert "Dropped 263 of 1,309 rows with missing values (age: 263)." in printed
