"""Results that follow a sampling design keep it in their files and reports, and give none of its labels away."""

import html
import pickle
import re

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import logitkit as lk
from logitkit.render import format_number
from tests.model.models import table

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning")

SURVEY = {"weights": "share", "strata": "stratum", "cluster": "psu", "fpc": "n_psu", "subset": "z > 1.2"}
CASES = {
    "survey": (lk.logit, "y", SURVEY),
    "ordinal survey": (lk.ordinal, "grade", SURVEY),
    "multinomial strata": (lk.multinomial, "grade", {"strata": "stratum"}),
    "Firth with sampling weights": (lk.logit, "y", {"weights": "share", "firth": True}),
    "penalised sampling weights": (lk.logit, "y", {"weights": "share", "alpha": 1}),
    "three-way clusters": (lk.logit, "y", {"cluster": ["psu", "wave", "rater"], "link": "probit"}),
    "clustered conditional": (lk.conditional, "y", {"strata": "psu", "cluster": "stratum"}),
}


def fitted(name):
    row = pl.int_range(400)
    keys = {"psu": row // 10, "stratum": row // 40, "wave": row % 53, "rater": row % 71}
    frame = table().with_columns(
        share=pl.col("z") * 7.3,
        n_psu=50,
        treated=pl.col("n") % 2,
        **{name: pl.format("secret-{}", key) for name, key in keys.items()},
    )
    function, outcome, options = CASES[name]
    return function(f"{outcome} ~ x + g + treated", frame, **options), frame


@pytest.mark.parametrize("name", CASES)
def test_a_saved_or_pickled_result_keeps_its_design(name, tmp_path):
    fit, frame = fitted(name)
    fit.save(tmp_path / "model.json")
    assert b"secret" not in (tmp_path / "model.json").read_bytes() + pickle.dumps(fit)
    for loaded in lk.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(fit)):
        assert (loaded.summary(), loaded.roles, loaded.statistics) == (fit.summary(), fit.roles, fit.statistics)
        assert_frame_equal(loaded.coefficients(), fit.coefficients())
        np.testing.assert_array_equal(loaded.predict(frame), fit.predict(frame))
        if fit.link == "logit":
            assert_frame_equal(loaded.odds_ratios(), fit.odds_ratios())


@pytest.mark.parametrize("name", ["survey", "three-way clusters", "clustered conditional"])
def test_the_report_follows_the_design(name, tmp_path):
    fit = fitted(name)[0]
    fit.report(tmp_path / "report.html")
    text = html.unescape(re.sub(r"<[^>]*>", " ", (tmp_path / "report.html").read_text()))
    assert "secret" not in text
    assert "likelihood ratio" not in text
    assert "F tests of leaving out each term" in text
    assert "when treated is 1 rather than 0" in text
    assert all(words in text for _, words in fit.summary().facts)
    effects, scale = (fit.odds_ratios(), 1) if fit.link == "logit" else (fit.margins(), 100)
    lower, upper = (format_number(scale * effects[limit][-1], 3) for limit in ("lower", "upper"))
    assert f"interval {lower} to {upper}" in text


def test_a_log_link_fit_on_the_edge_keeps_its_profile_limits(tmp_path):
    fit = lk.logit("y ~ x", table().with_columns(y=pl.max_horizontal("y", pl.col("x") > 0.5)), link="log")
    fit.save(tmp_path / "model.json")
    assert "profile limits" in fit.summary()
    assert lk.load(tmp_path / "model.json").summary() == fit.summary()
    fit.report(tmp_path / "report.html")
    assert "not those of the best fit" not in (tmp_path / "report.html").read_text()
