"""`logitkit predict` and `logitkit export`."""

import csv
import io
import os

import numpy as np
import polars as pl
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

import logitkit as lk
from logitkit.cli import app
from tests.model.models import fitted, table

ROWS = """id,x,z,g,note,off
007,0.50,2,a,"said ""hi"", left",0
008,,2,b,=1+1,0
009,1e0,2,zz,NA,0
010,<0.5,2,c,,0
011,1,0,c,"two
lines",0
012,inf,2,c, padded ,0
013,-3,2, B ,é,0
014,1,2,a,,
,,,,,
015,1,2,a,,0
"""


@pytest.fixture
def fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    fit = lk.logit("y ~ x + log(z) + g", table(), offset="off")
    fit.save("model.json")
    (tmp_path / "rows.csv").write_text(ROWS, "utf-8")
    return fit


def run(line, code=0, **options):
    done = CliRunner().invoke(app, line.split(), catch_exceptions=False, **options)
    assert done.exit_code == code, done.output
    return done


def cells(text):
    return list(csv.reader(io.StringIO(text)))


def test_every_row_comes_back_as_it_was_with_a_score_or_a_reason(fit):
    done = run("predict model.json rows.csv")
    header, *rows = cells(done.stdout)
    assert [row[:6] for row in [header, *rows]] == cells(ROWS)
    assert header[6:] == ["probability_1", "class", "reason"]
    for row, x, g in (rows[0], 0.5, "a"), (rows[6], -3, "b"):
        p = fit.predict_one({"x": x, "z": 2, "g": g, "off": 0})
        assert (float(row[6]), row[7:]) == (pytest.approx(p, rel=1e-14), [str(int(p >= 0.5)), ""])
    reasons = {1: "'x' is missing", 2: "unseen level 'zz'", 3: "<0.5", 4: "log(z) is", 5: "inf", 7: "'off' is missing"}
    for place, reason in reasons.items():
        assert rows[place][6:8] == ["", ""]
        assert reason in rows[place][8]
    assert "Scored 3 of 10 rows" in done.stderr
    assert "row 3 of rows.csv" in done.stderr


def test_standard_input_and_other_formats_agree(fit):
    text = run("predict model.json - --threshold 0", input=ROWS).stdout
    run("predict model.json rows.csv -o scored.parquet --threshold 0")
    run("predict model.json rows.csv -o scored.tsv --threshold 0")
    scored = pl.read_parquet("scored.parquet")
    assert_frame_equal(pl.read_csv(text.encode(), schema=scored.schema), scored)
    assert_frame_equal(pl.read_csv("scored.tsv", separator="\t", schema=scored.schema), scored)
    assert scored["class"].drop_nulls().to_list() == [1, 1, 1]


@pytest.mark.parametrize("output", ["scored.csv", "scored.parquet"])
def test_many_batches_keep_their_order(fit, output, monkeypatch):
    monkeypatch.setattr("logitkit.files.delimited.BLOCK_BYTES", 2000)
    frame = table().with_columns(pl.col("x").replace(table()["x"][350], None))
    frame.write_csv("rows.csv")
    run(f"predict model.json rows.csv -o {output}")
    scored = pl.read_csv(output) if output.endswith("csv") else pl.read_parquet(output)
    assert_allclose(scored["probability_1"], fit.predict(frame), rtol=1e-13)


def test_parquet_columns_keep_their_types(fit):
    frame = table().with_columns(pl.col("g").cast(pl.Categorical), pl.col("n").cast(pl.Int8), list=pl.concat_list("x"))
    frame.write_parquet("rows.parquet")
    run("predict model.json rows.parquet -o scored.parquet")
    assert_frame_equal(pl.read_parquet("scored.parquet")[:, :-3], frame)
    assert "Write a .parquet file" in run("predict model.json rows.parquet -o scored.csv", 1).stderr


@pytest.mark.parametrize("output", ["-", "scored.parquet"])
def test_a_file_with_no_rows(fit, output):
    done = run(f"predict model.json - -o {output}", input="x,z,g,off\n")
    scored = pl.read_csv(done.stdout_bytes) if output == "-" else pl.read_parquet(output)
    assert scored.shape == (0, 7)


def test_added_text_is_never_a_formula_and_added_names_are_new(fit):
    labels = np.array(["=cmd|' /C calc'!A0", "-1", "@SUM(A1)", "ok;+1"])
    frame = pl.DataFrame({"=x": table()["grade"] + table()["x"], "y": labels[table()["grade"]].tolist()})
    lk.multinomial("y ~ `=x`", frame).save("model.json")
    header, *rows = cells(run("predict model.json -", input="=x,Class\n-9,a\n1,b\n2,c\n9,d\n=2+2,e\n").stdout)
    assert header[-3:] == ["probability_ok;'+1", "class_2", "reason"]
    assert [row[-2] for row in rows] == ["'=cmd|' /C calc'!A0", "-1", "'@SUM(A1)", "ok;'+1", ""]
    assert rows[-1][-1] == "'=x is not a number: =2+2"


def test_it_never_overwrites_an_input(fit, tmp_path):
    os.link("rows.csv", "hard.csv")
    os.symlink("rows.csv", "soft.csv")
    os.symlink("model.json", "model.csv")
    for name in ("rows.csv", "./rows.csv", "hard.csv", "soft.csv", "model.csv"):
        assert "will not be overwritten" in run(f"predict model.json rows.csv -o {name}", 1).stderr
    assert (tmp_path / "rows.csv").read_text("utf-8") == ROWS


@pytest.mark.parametrize("output", ["scored.csv", "scored.parquet"])
def test_a_failure_part_way_leaves_the_old_output(fit, output, tmp_path, monkeypatch):
    monkeypatch.setattr("logitkit.files.delimited.BLOCK_BYTES", 2000)
    (tmp_path / output).write_text("old")
    (tmp_path / "rows.csv").write_text("x,z,g,off\n" + "1,2,a,0\n" * 3000 + "1,2,a,0,5,6\n" + "1,2,a,0\n" * 3000)
    assert "3,002" in run(f"predict model.json rows.csv -o {output}", 1).stderr
    assert (tmp_path / output).read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("predict rows.csv model.json", "Cannot load rows.csv"),
        ("predict absent.json rows.csv", "absent.json: No such file"),
        ("predict model.json rows.csv -o scored.xlsx", ".csv, .tsv or .parquet"),
        ("predict model.json rows.csv --threshold 50", "from 0 to 1"),
        ("export model.json --dialect oracle", "Unknown SQL dialect"),
    ],
)
def test_mistakes(fit, line, message):
    assert message in run(line, 1).stderr


def test_an_estimator_scores_a_file(fit):
    frame = table().select("x", "g", "flag")
    model = lk.LogitRegression(1.0).fit(frame, table()["grade"])
    model.save("model.json")
    scored = pl.read_csv(run("predict model.json -", input=frame.write_csv()).stdout_bytes)
    assert_allclose(scored[:, 3:-2].to_numpy(), model.predict_proba(frame), rtol=1e-12)
    assert scored["class"].to_list() == model.predict(frame).tolist()


def test_export_prints_the_sql(fit):
    assert run("export model.json --to sql --dialect postgres").stdout == fit.to_sql("postgres") + "\n"
    fitted("ordinal")[0].save("model.json")
    assert run("export model.json --label 2").stdout == fitted("ordinal")[0].to_sql("sqlite", 2) + "\n"
