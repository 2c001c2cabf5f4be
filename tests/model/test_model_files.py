"""What a model file holds, and what the loader makes of one that is damaged."""

import contextlib
import copy
import json
import os
import pickle
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from polars.testing import assert_frame_equal

import logitkit as lk
from logitkit.loading import load_model
from logitkit.model import document
from tests.model.models import FORMULAS, fitted, table

KEPT = Path(__file__).parent / "version1"


@pytest.fixture
def saved(tmp_path):
    fitted("logit")[0].save(tmp_path / "model.json")
    return tmp_path / "model.json"


def test_it_is_strict_json_whatever_is_not_finite(tmp_path):
    fit = fitted("birthwt_aliased")[0]
    fit.save(tmp_path / "model.json")
    content = json.loads((tmp_path / "model.json").read_text(), parse_constant=pytest.fail)
    assert content["model"]["coefficients"] == [[None if np.isnan(x) else x for x in fit.coef[1:]]]


def test_what_needs_the_training_data_says_so(saved):
    loaded = lk.load(saved)
    for method in (loaded.drop1, loaded.margins, loaded.influence, lambda: loaded.conf_int("profile")):
        with pytest.raises(lk.InputError, match="needs the training data"):
            method()


@pytest.mark.parametrize("name", ["logit", "ordinal", "titanic_interaction_missing", "endometrial_firth", "trials"])
def test_odds_ratios_survive(name, tmp_path):
    fit = fitted(name)[0]
    fit.save(tmp_path / "model.json")
    unsaved = ["n", "events"] if "interaction" in name else []  # the counts of crossed levels
    tables = (pl.DataFrame(x.odds_ratios()).drop(unsaved) for x in (lk.load(tmp_path / "model.json"), fit))
    assert_frame_equal(*tables)


def test_without_the_covariance(tmp_path):
    fit, frame = fitted("firth")
    fit.save(tmp_path / "model.json", covariance=False)
    loaded = lk.load(tmp_path / "model.json")
    assert_array_equal(loaded.predict(frame), fit.predict(frame))
    assert "Firth" in loaded.summary()
    with pytest.raises(lk.InputError, match="needs standard errors"):
        loaded.conf_int()


def test_it_gives_no_row_away(tmp_path):
    frame = table().with_columns(
        id=pl.int_range(400).cast(str), w=pl.lit(50), x=pl.col("x").replace(table()["x"][0], 987654.321)
    )
    lk.logit("y ~ id + x + g", frame, weights="w", alpha=1).save(tmp_path / "model.json")
    text = (tmp_path / "model.json").read_text()
    assert not any(repr(x) in text for x in (frame["x"].min(), frame["x"].max()))
    variables = json.loads(text)["fit"]["variables"]
    assert variables["id"]["counts"] == [[None, None]] * 400
    assert np.sum(variables["g"]["counts"]) == 400 * 50

    few = {"y": [0, 1, 0, 1, 1], "x": [1.2345, 2.3456, 3.4567, 4.5678, 5.6789]}
    lk.logit("y ~ x", few).save(tmp_path / "model.json")
    assert not any(str(x) in (tmp_path / "model.json").read_text() for x in few["x"])


def test_a_failed_save_leaves_the_old_file_and_nothing_else(saved, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    before = saved.read_bytes()
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        fitted("probit")[0].save(saved)
    assert (saved.read_bytes(), list(saved.parent.iterdir())) == (before, [saved])


def test_saving_keeps_links_and_permissions(saved):
    saved.chmod(0o600)
    (link := saved.with_name("current.json")).symlink_to(saved)
    fitted("probit")[0].save(link)
    assert (link.is_symlink(), lk.load(saved).link, saved.stat().st_mode & 0o777) == (True, "probit", 0o600)
    with pytest.raises(FileNotFoundError, match=r"absent/model\.json"):
        fitted("probit")[0].save(saved.with_name("absent") / "model.json")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_new_layout_is_no_alteration(saved, encoding):
    saved.write_text(json.dumps(json.loads(saved.read_text()), indent=1, sort_keys=True), encoding, newline="\r\n")
    loaded, fit = lk.load(saved), fitted("logit")[0]
    assert (loaded.summary(), list(loaded.design.variables)) == (fit.summary(), list(fit.design.variables))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-40], "truncated"),
        (lambda text: b"", "truncated"),
        (lambda text: pickle.dumps(print), "not JSON"),
        (lambda text: b"[1]", "not a logitkit model"),
        (lambda text: b"[" * 100_000, "nested too deeply"),
        (lambda text: b"[%b]" % (b"[]," * 4_000_001), "too many"),
        (lambda text: b"9" * 100_000, "damaged"),
        (lambda text: text.replace(b'"link": "logit"', b'"link": "probit"'), "altered"),
        (lambda text: text.replace(b'"version": 2', b'"version": 3'), "version 3, newer .* Upgrade"),
    ],
)
def test_damage_is_named(saved, change, message):
    saved.write_bytes(change(saved.read_bytes()))
    with pytest.raises(lk.InputError, match=rf"model\.json.*{message}"):
        lk.load(saved)


def test_the_limit_on_size_holds_both_ways(saved, monkeypatch):
    monkeypatch.setattr(document, "MAX_BYTES", 1000)
    with pytest.raises(lk.InputError, match="too large"):
        lk.load(saved)
    with pytest.raises(lk.InputError, match="covariance=False"):
        fitted("logit")[0].save(saved)


def places(node, path=()):
    for key in node if isinstance(node, dict) else range(min(len(node), 2)) if isinstance(node, list) else ():
        yield (*path, key)
        yield from places(node[key], (*path, key))


@cache
def originals():
    return [json.loads(path.read_text()) for path in sorted(KEPT.glob("*.model.json"))]


JUNK = [
    None,
    True,
    -1,
    0,
    3,
    10**400,
    1.5,
    -1e308,
    1e308,
    "Infinity",
    "",
    "x",
    "__import__",
    [],
    [[]],
    {},
    [0],
    "delete",
]


def alter(content, place, junk):
    """With the checksum put right, as someone who meant harm would."""
    node = content = copy.deepcopy(content)
    for key in place[:-1]:
        node = node[key]
    node[place[-1]] = junk
    if junk == "delete":
        del node[place[-1]]
    return json.dumps(content | {"checksum": document.checksum(content)})


def use(path, frame):
    with contextlib.suppress(lk.InputError), np.errstate(all="ignore"):
        loaded, model = lk.load(path), load_model(path)
        assert len(model.predict(frame)) == len(frame)
        assert model.to_sql("postgres")
        loaded.predict_one(frame.row(0, named=True))
        loaded.save(path)
        assert (
            loaded.summary() if hasattr(loaded, "summary") else len(loaded.predict(frame[list(model.design.variables)]))
        )


@settings(max_examples=250)
@given(st.data())
def test_a_forged_file_gives_a_clear_error_or_a_model_that_works(tmp_path_factory, data):
    content = originals()[data.draw(st.integers(0, len(originals()) - 1))]
    place, junk = data.draw(st.sampled_from(list(places(content)))), data.draw(st.sampled_from(JUNK))
    path = tmp_path_factory.getbasetemp() / "forged.json"
    path.write_text(alter(content, place, junk))
    use(path, table().head(3))


def test_names_that_would_fill_the_memory_are_refused(saved):
    content = json.loads(saved.read_text())
    category = {"name": "g" * 10**6, "expr": "g", "levels": list(range(10**5)), "reference": 0}
    saved.write_text(alter(content, ("model", "design", "factors", 1), category))
    with pytest.raises(lk.InputError, match="no file could hold"):
        lk.load(saved)


@settings(max_examples=200)
@given(st.integers(0, 10**6), st.integers(0, 3), st.binary(max_size=3))
def test_changed_bytes_give_a_clear_error_or_the_same_model(tmp_path_factory, start, length, junk):
    original = KEPT / "binomial.model.json"
    text, path = original.read_bytes(), tmp_path_factory.getbasetemp() / "changed.json"
    start %= len(text)
    path.write_bytes(text[:start] + junk + text[start + length :])
    with contextlib.suppress(lk.InputError):
        assert_array_equal(lk.load(path).predict(table()), lk.load(original).predict(table()))


PIECES = "x z g I( C( ) ) log( ns( , 3 + * : ** - . ' ` [ ] lambda __import__('os') x.real == %in%"
WORDS = st.sampled_from(PIECES.split())


@settings(max_examples=150)
@given(st.lists(WORDS, max_size=6).map(" ".join) | st.text(max_size=12))
def test_arbitrary_text_gives_a_clear_error_or_a_model_that_serves(tmp_path_factory, text):
    frame, path = table().select("y", "x", "z", "g"), tmp_path_factory.getbasetemp() / "text.json"
    try:
        fit = lk.logit(f"y ~ {text}", frame, alpha=1)
    except lk.InputError:
        return
    fit.save(path)
    assert lk.load(path).predict_one(frame.row(0, named=True)) == pytest.approx(fit.predict(frame)[0], abs=1e-12)


def test_loading_and_scoring_import_nothing_heavy(tmp_path):
    fitted(FORMULAS[7])[0].save(tmp_path / "splines.json")
    fitted("probit")[0].save(tmp_path / "probit.json")
    script = """
import sys
import logitkit as lk
row = {"x": 0.5, "z": 2, "g": "a", "off": 0.1, "n": 3}
for model in map(lk.load, sys.argv[1:]):
    model.predict_one(row), model.predict([row]), model.to_sql("duckdb")
print(sorted({"sklearn", "numba", "pandas", "formulaic", "polars"} & set(sys.modules)))
"""
    done = subprocess.run([sys.executable, "-c", script, *tmp_path.iterdir()], capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
