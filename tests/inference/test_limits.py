"""An estimate and its limits are printed with the digits that tell them apart."""

import re

import numpy as np

import logitkit as lk
from logitkit.render import grid_of


def test_only_the_rows_that_need_them_get_more_digits():
    table = {
        "odds_ratio": [1.01012, 2.3456, 1.00000012, 1.0],
        "lower": [1.00981, 1.2345, 1.00000009, np.nan],
        "upper": [1.01043, 4.5678, 1.00000016, np.nan],
    }
    assert grid_of(table, 3).rows() == [
        ("1.0101", "1.0098", "1.0104"),
        ("2.35", "1.23", "4.57"),
        ("1.00000012", "1.00000009", "1.00000016"),
        ("1.00", "", ""),
    ]


def test_the_report_tells_narrow_limits_apart(tmp_path):
    x = np.arange(50.0)
    trials = np.full(50, 2_000_000)
    hits = np.random.default_rng(0).binomial(trials, 1 / (1 + np.exp(-0.01 * x)))
    fit = lk.logit("hits ~ x", {"x": x, "hits": hits, "n": trials}, trials="n")
    assert len(set(re.findall(r"1\.01\d*", lk.to_markdown(fit.odds_ratios())))) == 3
    fit.report(tmp_path / "report.html")
    sentence = re.search(r"ratio ([\d.]+), 95% interval ([\d.]+) to ([\d.]+)\)", (tmp_path / "report.html").read_text())
    assert len(set(sentence.groups())) == 3
