"""No cell of an ID or left-out column, and no rare level's counts, reach a file."""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

import logitkit as lk
from logitkit.cli import app
from logitkit.model.document import checksum
from logitkit.privacy import MIN_ROWS, Shareable, for_files

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning")


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def people(n=400):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=n).round(3), "town": rng.choice(["A", "B", "C"], n, p=[0.5, 0.3, 0.2])})
    data["y"] = (data.x > rng.logistic(size=n)) * 1
    data["email"] = [f"p{k % 100}@example.org" for k in range(n)]
    data["national_id"] = [f"0{77001000 + k}" for k in range(n)]
    data.loc[0, ["email", "town", "y"]] = "P0@EXAMPLE.org", "Tiny", 1
    return data


def saved(fit):
    fit.save("model.json")
    return json.loads(Path("model.json").read_text())["fit"]


def test_only_what_is_marked_is_shared():
    quoted = Shareable("Skipped row 9. It says 'Ann'. Check it.", quoting="It says 'Ann'.")
    notes = [Shareable("Dropped 2 rows."), "Read 'Ann' as 'ann'.", f"a.csv: {quoted}", quoted]
    shared = for_files(pickle.loads(pickle.dumps(notes)))
    assert shared[:2] == ["Dropped 2 rows.", "Skipped row 9. Check it."]
    assert "(2)" in shared[2]
    assert for_files(shared) == shared
    assert b"Ann" not in pickle.dumps(shared)
    assert for_files([Shareable("A. B.", quoting=Shareable("B."))]) == ["A. B."]


@pytest.mark.parametrize("options", [{}, {"stream": True}, {"firth": True}], ids=str)
def test_no_cell_of_an_id_column_reaches_a_model_file_a_pickle_or_a_report(options):
    people().to_csv("t.csv", index=False)
    fit = lk.logit("y ~ town", "t.csv", cluster="email", **options)
    assert "the 1 row where" in fit.summary()
    notes = " ".join(saved(fit)["notes"])
    assert "separated" in notes
    assert "the 1 row where" not in notes
    fit.report("report.html")
    for content in Path("model.json").read_bytes(), Path("report.html").read_bytes(), pickle.dumps(fit):
        assert b"example.org" not in content.lower()


def test_the_command_keeps_left_out_columns_and_footnotes_to_the_terminal():
    text = people().drop(columns="email").to_csv(index=False) + "Source: exported by ann@example.org\n"
    Path("t.csv").write_text(text)
    line = "fit t.csv --outcome y --save model.json --report report.html --test t.csv"
    done = CliRunner().invoke(app, line.split(), catch_exceptions=False)
    assert done.exit_code == 0, done.output
    for content in Path("model.json").read_text(), Path("report.html").read_text():
        assert "Left out" in content
        assert "077001" not in content
        assert "example.org" not in content


def test_a_common_level_s_empty_cell_is_kept_unless_it_gives_a_rare_one_s_counts():
    data = people().assign(y=lambda d: d.y * (d.town != "C"))
    assert "rows where town is 'C'" in " ".join(saved(lk.logit("y ~ town", data[1:]))["notes"])
    assert "rows where" not in " ".join(saved(lk.logit("y ~ town", data))["notes"])


@settings(max_examples=25)
@given(st.lists(st.integers(1, 12), min_size=1, max_size=5))
def test_a_rare_level_s_counts_do_not_follow_from_the_totals(sizes):
    sizes = np.array([40, *sizes])
    levels = np.repeat(list("abcdef"[: len(sizes)]), sizes)
    lk.logit("y ~ g", {"y": np.arange(len(levels)) % 2, "g": levels}).save("model.json")
    lk.load("model.json").save("model.json")
    is_hidden = np.isnan(np.array(lk.load("model.json").descriptions["g"].counts)).all(axis=1)
    is_rare = sizes < MIN_ROWS
    assert is_hidden[is_rare].all()
    assert is_hidden[~is_rare].sum() == is_rare.any()


@pytest.mark.parametrize("options", [{}, {"alpha": 1}], ids=str)
def test_nor_from_a_category_that_holds_it(options):
    data = people().assign(region=lambda d: np.where(d.town.isin(["A", "Tiny"]), "north", "south"))
    variables = saved(lk.logit("y ~ region + town", data, **options))["variables"]
    assert np.sum(variables["region"]["counts"]) == len(data)
    assert variables["town"]["counts"] == [[None, None]] * 4


def test_nor_from_a_rare_level_s_heavy_sampling_weight():
    data = people().assign(w=lambda d: np.where(d.town == "Tiny", 30.5, 1.5))
    assert saved(lk.logit("y ~ town", data, weights="w"))["variables"]["town"]["counts"][-1] == [None, None]


def test_a_version_1_file_shows_its_notes_and_passes_on_no_cell():
    content = json.loads((Path(__file__).parent / "version1" / "firth.model.json").read_text())
    content["fit"]["notes"] = notes = ["Dropped 2 rows.", "In 'email', read 'P0@EXAMPLE.org' as 'p0@example.org'."]
    Path("old.json").write_text(json.dumps(content | {"checksum": checksum(content)}))
    assert lk.load("old.json").notes == notes
    assert saved(lk.load("old.json"))["notes"] == for_files([Shareable(notes[0]), notes[1]])


def test_uninformative_strata_do_not_make_a_rare_level_common():
    data = people().assign(pair=lambda d: d.index // 2, y=lambda d: d.index % 2 * (d.index < 100))
    data.loc[[3, 4], "town"] = "Tiny"
    assert saved(lk.conditional("y ~ town", data, strata="pair"))["variables"]["town"]["counts"][-1] == [None, None]
