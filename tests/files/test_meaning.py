"""A file gives the answer that its rows give: the reader repairs spelling, never meaning."""

import io
import subprocess
import sys
from datetime import date, time, timedelta
from decimal import Decimal
from functools import partial
from itertools import permutations
from uuid import UUID

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.files import TableStream, open_table, open_tables, read_table
from logitkit.files.stream import Retyped
from tests.cli.running import run
from tests.recorded import DATA

pytestmark = pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning")
WAYS = pytest.mark.parametrize("stream", [False, True])


def table(n=400, seed=0, **columns):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n).round(3)
    drawn = {name: rng.choice(values, n) for name, values in columns.items()}
    return pd.DataFrame({"y": (x > rng.logistic(size=n)) * 1, "x": x, **drawn})


def assert_same(got, want):
    assert (got.terms, got.nobs, got.classes, got.n_clusters) == (want.terms, want.nobs, want.classes, want.n_clusters)
    assert_allclose([got.coef, got.se], [want.coef, want.se], rtol=1e-5, atol=1e-6)


def write(path, *frames):
    """One file, or a folder of them."""
    if len(frames) == 1:
        frames[0].to_csv(path, index=False)
    else:
        path.mkdir()
        for number, frame in enumerate(frames):
            frame.to_csv(path / f"{number}.csv", index=False)
    return path


IDS = [f"0035g{k}{letter}x" for k in range(25) for letter in "aA"]


@pytest.mark.parametrize("ids", [IDS, [form.format(k) for k in range(10) for form in ("{}", "0{}", "{}.0", "{}e1")]])
def test_identifiers_stay_apart(tmp_path, ids):
    path = write(tmp_path / "t.csv", data := table(account=ids))
    assert_same(*(lk.conditional("y ~ x", rows, strata="account") for rows in (path, data)))
    expected = lk.logit("y ~ x", data, cluster="account")
    for stream in False, True:
        assert_same(lk.logit("y ~ x", path, cluster="account", stream=stream), expected)
    assert_allclose(run("fit", path, "--outcome", "y", "--cluster", "account", "--json").json["se"], expected.se)


@WAYS
@pytest.mark.parametrize(
    "codes", [["250.1", "250.10", "401.9"], ["a1", "A1"], ["7", "007"], [2, 10, 1], [2.0, 10.0, 0.5]]
)
def test_codes_inside_c_keep_their_spelling(tmp_path, codes, stream):
    data = table(icd=codes).sort_values("icd")
    assert_same(
        lk.logit("y ~ C(icd)", write(tmp_path / "t", data[:50], data[50:]), stream=stream), lk.logit("y ~ C(icd)", data)
    )


def test_codes_survive_reading_ahead(tmp_path, monkeypatch):
    monkeypatch.setattr("logitkit.cli.opening.MIN_AHEAD_CELLS", 0)
    path = write(tmp_path / "t.csv", data := table(icd=["250.1", "250.10"]))
    for arguments in ["y ~ x + C(icd)"], ["--outcome", "y", "--categorical", "icd"]:
        assert run("fit", path, *arguments, "--json").json["terms"] == lk.logit("y ~ x + C(icd)", data).terms


def test_predict_counts_what_it_matched_by_spelling(tmp_path, save):
    lk.logit("y ~ g + C(code)", table(g=["No", "Yes"], code=["a1", "b1"])).save(model := tmp_path / "m.json")
    done = run("predict", model, save("g,code\nYes,a1\nyes ,a1\nNO,b1\nNO,b1\nNo,A1\n"))
    assert "In 'g', matched 3 cells to a level by spelling" in done.err
    assert pd.read_csv(io.StringIO(done.out)).probability_1.isna().tolist() == [False] * 4 + [True]


def declared():
    data = table(dose=["low", "mid", "high"], country=["NA", "ZA", "za", ""], version=["1.1", "1.10"], site=[3, 10, 20])
    data["y"] = pd.Categorical.from_codes(data.y, ["survived", "dead"], ordered=True)
    data["dose"] = pd.Categorical(data.dose, ["none", "low", "mid", "high"])
    data["site"] = pd.Categorical(data.site)
    data["stay"] = pd.to_timedelta(np.arange(len(data)) % 7, unit="h")
    return data


@WAYS
def test_parquet_gives_the_fit_of_its_frame(tmp_path, stream):
    data = declared().sample(frac=1, random_state=0)  # which makes pandas write its index
    data.to_parquet(path := tmp_path / "t.parquet", row_group_size=150)
    assert_same(fit := lk.logit("y ~ .", path, stream=stream), expected := lk.logit("y ~ .", data))
    assert fit.design.variables == expected.design.variables
    fit.save(model := tmp_path / "m.json")
    run("predict", model, path, "-o", tmp_path / "scored.parquet")
    scored = pl.read_parquet(tmp_path / "scored.parquet")
    assert_allclose(scored[f"probability_{fit.event}"], expected.predict(data), rtol=1e-5)


@WAYS
def test_a_partitioned_folder_is_read_with_its_keys(tmp_path, stream):
    data = declared().assign(
        year=lambda rows: 2020 + rows.index % 3, region=lambda rows: np.where(rows.x > 1, "a/b", "NA")
    )
    data.to_parquet(folder := tmp_path / "run=7" / "t", partition_cols=["year", "region"])
    formula = "y ~ x + dose + site + year + region"
    for pattern in folder, folder / "**" / "*.parquet", folder / "year=*":
        assert_same(lk.logit(formula, pattern, stream=stream), lk.logit(formula, data))
    assert "run" not in open_tables(folder)[0].header
    assert run("fit", folder, "y ~ year", "--json").json["nobs"] == len(data)


def test_text_files_have_partition_keys_too(tmp_path):
    for month, size in ("01", 1), ("02", 2):
        (folder := tmp_path / f"month={month}" / f"size={size}").mkdir(parents=True)
        write(folder / "part.csv", table(seed=size))
    data = pd.concat([table(seed=size).assign(month=f"0{size}", size=size) for size in (1, 2)])
    for formula in "y ~ x + month", "y ~ x + size":
        assert_same(lk.logit(formula, tmp_path), lk.logit(formula, data))


def test_parquet_keeps_its_names_and_invents_no_order(tmp_path):
    data = declared().rename(columns={"x": " x  1"})
    data.to_parquet(path := tmp_path / "t.parquet", use_dictionary=False)
    read = read_table(path)
    assert read.frame.columns == list(data)
    assert read.frame["dose"].dtype.categories.to_list() == ["high", "low", "mid"]
    assert "no one order for 'dose'" in " ".join(read.notes)


@pytest.mark.parametrize("name", ["b.xlsx", "b.csv.bz2", "_b.csv", "b.txt", "part-00000"])
def test_a_table_that_a_folder_would_leave_out_is_an_error(tmp_path, name):
    (tmp_path / "deep").mkdir()
    for path in "a.csv", "deep/b.csv":
        write(tmp_path / path, table())
    (tmp_path / "README.txt").write_text("Two tables,\nmade up\n")
    assert lk.logit("y ~ x", tmp_path).nobs == 800
    (tmp_path / "deep" / name).write_text("y,x\n1,2\n")
    with pytest.raises(lk.InputError, match=f"{name} looks like a table"):
        lk.logit("y ~ x", tmp_path)


@WAYS
def test_parquet_that_polars_cannot_hold_is_read(tmp_path, stream, small_batches):
    data = table(3000)
    odd = pa.table(data).append_column("at", pa.array(range(len(data)), pa.timestamp("s", "+05:30")))
    odd = odd.append_column("cost", pa.array([Decimal(row % 9) for row in data.index], pa.decimal256(50, 2)))
    pq.write_table(odd, path := tmp_path / "t.parquet")
    assert_same(
        lk.logit("y ~ x + cost", path, stream=stream), lk.logit("y ~ x + cost", data.assign(cost=data.index % 9))
    )
    assert read_table(path).frame["at"].dt.epoch("s").to_list() == list(data.index)


@pytest.mark.parametrize(
    "values",
    [
        pd.period_range("2024-01", periods=3, freq="M").insert(3, pd.NaT),
        pd.period_range("2024-01", periods=3, freq="Q"),
        pd.interval_range(0, 3),
        pd.Index([UUID(int=k) for k in range(3)]),
    ],
    ids=["months", "quarters", "intervals", "uuids"],
)
def test_objects_that_arrow_stores_as_numbers_or_bytes_stay_labels(tmp_path, small_batches, values):
    data = table(n=2_000).assign(v=values[np.arange(2_000) % len(values)])
    data.to_parquet(path := tmp_path / "t.parquet")
    expected = lk.logit("y ~ x + v", data)
    assert len(expected.terms) == 4
    assert_same(lk.logit("y ~ x + v", pa.Table.from_pandas(data)), expected)
    for stream in False, True:
        assert_same(lk.logit("y ~ x + v", path, stream=stream), expected)


def test_periods_are_known_whether_or_not_pandas_is_there(tmp_path):
    table(n=40).assign(v=pd.period_range("2024-01", periods=40, freq="M")).to_parquet(path := tmp_path / "t.parquet")
    read = f"from logitkit.files import read_table; print(read_table({str(path)!r}).frame['v'][0])"
    start = partial(subprocess.run, [sys.executable, "-c", read], cwd=tmp_path, capture_output=True, text=True)
    assert start().stdout.strip() == "2024-01"
    (tmp_path / "pandas.py").write_text("raise ImportError")
    assert "Install pandas" in start().stderr


def test_an_ordered_arrow_dictionary_of_numbers_is_a_category():
    data = table(v=[1, 2, 3]).astype({"v": pd.CategoricalDtype([3, 1, 2], ordered=True)})
    halves = pa.concat_tables([pa.Table.from_pandas(half) for half in (data[:200], data[200:])])
    assert_same(lk.logit("y ~ x + v", halves), lk.logit("y ~ x + v", data))


def test_a_category_of_dates_is_scored_from_parquet(tmp_path):
    data = table(v=pd.date_range("2024-01-01", periods=3)).astype({"v": "category"})
    data.to_parquet(path := tmp_path / "t.parquet")
    (fit := lk.logit("y ~ x + v", data)).save(model := tmp_path / "m.json")
    run("predict", model, path, "-o", scored := tmp_path / "scored.csv")
    assert_allclose(pd.read_csv(scored)["probability_1"], fit.predict(data), rtol=1e-5)


def test_a_late_cell_under_no_name_is_not_lost_in_silence(save):
    assert read_table(save("a,b,\n" + "1,2,\n" * 150)).notes == []
    assert "column 3, which has no name" in read_table(save("a,b,\n" + "1,2,\n" * 150 + "1,234,5\n")).notes[0]


@WAYS
def test_parquet_files_that_differ_in_zone_or_in_declaring_a_category_are_pooled(tmp_path, stream):
    data = table(v=[*"bac"], at=pd.date_range("2024-01-01", periods=3, freq="7h")).sort_values("v", ascending=False)
    data["at"] = data["at"].dt.tz_localize("UTC")
    data[::2].astype({"v": pd.CategoricalDtype([*"bca"])}).to_parquet(tmp_path / "0.parquet", index=False)
    data[1::2].assign(at=data["at"].dt.tz_convert("Asia/Tokyo")).to_parquet(tmp_path / "1.parquet", index=False)
    fit = lk.logit("y ~ x + v + center(at)", tmp_path, stream=stream)
    assert_same(fit, lk.logit("y ~ x + v + center(at)", data))
    assert "Only some files declare 'v' a category, so that was ignored." in fit.notes


def test_stata_labels_and_missing_values(tmp_path):
    data = table(dose=["low", "mid", "high"])
    data["dose"] = pd.Categorical(data.dose, ["low", "mid", "high"])
    data.loc[:9, ["x", "dose"]] = np.nan
    data.to_stata(path := tmp_path / "t.dta", write_index=False)
    assert_same(*(lk.logit("y ~ x + dose", rows) for rows in (path, data)))
    assert_allclose(
        lk.logit("y ~ I(dose)", path).coef, lk.logit("y ~ dose", data[10:].assign(dose=data.dose.cat.codes)).coef
    )
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(lk.InputError, match="Cannot read the Stata file"):
        read_table(path)


def test_spss_labels_and_missing_values(tmp_path):
    codes = table(vote=[1, 2, 3, 4, 9], trust=[1, 2, 3, 4, 5, 99])
    labels = {"vote": {2: "Left", 1: "Right", 3: "Other", 4: "Other", 9: "Refused"}, "trust": {1: "Low", 5: "High"}}
    gaps = {"vote": [9], "trust": [{"lo": 90, "hi": 99}]}
    pyreadstat.write_sav(codes, path := tmp_path / "t.sav", variable_value_labels=labels, missing_ranges=gaps)
    votes = pd.Categorical.from_codes(codes.vote.replace(9, 0) - 1, ["Right", "Left", "Other (3)", "Other (4)"])
    data = codes.assign(vote=votes, trust=codes.trust.replace(99, np.nan))
    assert_same(fit := lk.logit("y ~ .", path), lk.logit("y ~ .", data))
    fit.save(model := tmp_path / "m.json")
    assert_allclose(pd.read_csv(io.StringIO(run("predict", model, path).out)).probability_1, fit.predict(data))


def test_a_sas_catalog_gives_the_levels_and_their_order():
    fit = lk.logit("ill ~ stage", DATA / "exports" / "stages.sas7bdat")
    assert fit.terms == ["Intercept", "stage[T.Regional]", "stage[T.Distant]"]
    assert_allclose(np.exp(fit.coef), [5 / 15, 3, 9])
    assert fit.design.labels == {"stage": "Tumour stage"}


@WAYS
def test_a_questionnaires_codes_and_labels_mean_what_its_words_do(tmp_path, stream):
    words = table(smokes=["Yes", "No"], age=[*range(20, 30), 99]).replace({"y": {1: "Yes", 0: "No"}})
    codes = words.assign(y=1 + (words.y == "No"), smokes=1 * (words.smokes == "Yes"))
    values = {"y": {1: "Yes", 2: "No"}, "smokes": {0: "No", 1: "Yes", 9: "Refused"}, "age": {99: "Refused"}}
    names = {"y": "Has asthma", "age": " Age in years "}
    pyreadstat.write_dta(codes, path := tmp_path / "t.dta", column_labels=names, variable_value_labels=values)
    fit = lk.logit("y ~ smokes + AGE", path, event="Yes", stream=stream)
    assert_same(fit, lk.logit("y ~ smokes + AGE", words.assign(AGE=words.age)))
    assert fit.design.labels == {"y": "Has asthma", "AGE": "Age in years"}
    assert any("99 ('Refused')" in note for note in fit.notes)


@WAYS
@pytest.mark.parametrize("mark", "-/")
def test_fiscal_years_are_labels_and_months_are_dates(tmp_path, small_batches, stream, mark):
    years = [f"{year}{mark}{(year + 1) % 100:02}" for year in (1999, 2009, 2010, 2011)]
    months = [f"2010{mark}11", f"2010{mark}12", f"2011{mark}01"]
    data = table(2_000, year=years, month=months).sort_values("month")
    fit = lk.logit("y ~ year + center(month)", write(tmp_path / "t.csv", data), stream=stream)
    dated = data.assign(month=pd.to_datetime(data.month, format=f"%Y{mark}%m"))
    assert_same(fit, lk.logit("y ~ year + center(month)", dated))


@WAYS
def test_a_workbooks_durations_are_durations(save_book, stream):
    data = table(hours=[0.5, 3, 26, 50])
    data["stay"] = pd.to_timedelta(data.pop("hours"), unit="h")
    rows = [[y, x, time(3) if stay == timedelta(hours=3) else stay.to_pytimedelta()] for y, x, stay in data.to_numpy()]
    path = save_book(data=[list(data), *rows])
    assert_same(fit := lk.logit("y ~ x + stay", path, stream=stream), expected := lk.logit("y ~ x + stay", data))
    assert fit.design.variables == expected.design.variables
    fit.save(model := path.with_name("m.json"))
    assert_allclose(pd.read_csv(io.StringIO(run("predict", model, path).out)).probability_1, fit.predict(data))


def on_workers(stream):
    """As a cluster reads it: each part by itself."""

    def work():
        parts, frames = list(stream.split(10**6)), []
        for part in parts:
            try:
                frames += [batch.frame for batch in part]
            except Retyped:
                continue
        stream.reconcile(parts)
        return pl.concat(frames, how="vertical_relaxed")

    return stream.until_settled(work)


@pytest.mark.parametrize(
    "parts",
    [
        [["NA", "UK"], ["EU", "APAC"]],
        [["yes", "No"], ["Yes", "Yes", "Yes", "no"], ["No"]],
        [["", ""], ["Checked"], ["Checked", ""]],
        [["0", "0"], ["5%", "0"]],
        [["12", "7"], ["$5", "$1,200"]],
        [["1", "2"], ["01", "02"]],
        [["10", "20"], ["01", "02"]],
        [["1", "0"], ["true", "NA"]],
        [["2024-01-02"], ["01/02/2024"], ["13/02/2024"]],
    ],
    ids=str,
)
def test_the_order_of_files_decides_nothing(save, parts):
    texts = ["".join(f'"{cell}",1\n' for cell in part) for part in parts]
    for order in permutations(texts):
        whole = read_table(save("v,y\n" + "".join(order), "whole.csv"))
        paths = [save("v,y\n" + text, f"{number}.csv") for number, text in enumerate(order)]
        stream, other = (TableStream(list(map(open_table, paths)), ["v"]) for _ in range(2))
        values = stream.until_settled(lambda: [value for batch in stream for value in batch.frame["v"]])  # noqa: B023
        assert values == on_workers(other)["v"].to_list() == whole.frame["v"].to_list()
        assert stream.signs == other.signs == {name: sign for name, sign in whole.signs.items() if name == "v"}


@pytest.mark.parametrize("parts", [["12%", "12"], ["$5", "€5"], ["13/01/2024", "01/13/2024"]], ids=str)
def test_files_that_disagree_are_refused_in_either_order(save, parts):
    for order in permutations(parts):
        paths = [save(f"v,y\n{cell},1\n", f"{number}.csv") for number, cell in enumerate(order)]
        for read in list, on_workers:
            with pytest.raises(lk.InputError, match=r"'v' has .* of .*\.csv"):
                read(TableStream(list(map(open_table, paths)), ["v"]))


def test_a_late_cell_settles_the_decimal_mark_of_earlier_batches(save, small_batches):
    path = save("v,y\n" + '"1,234",1\n' * 20_000 + '"0,5",1\n')
    assert next(iter(TableStream([open_table(path)], ["v"]))).frame["v"][0] == read_table(path).frame["v"][0] == 1.234


@WAYS
@pytest.mark.parametrize(("fitted", "other"), [("{}%", "{}"), ("{}", "{}%"), ("${}", "€{}")])
def test_a_model_remembers_a_columns_sign(tmp_path, fitted, other, stream):
    data = table().assign(x=lambda rows: (20 + 4 * rows.x).round(1))
    same, odd = (
        write(tmp_path / f"{n}.csv", data.assign(x=data.x.map(f.format))) for n, f in enumerate((fitted, other))
    )
    (fit := lk.logit("y ~ x", same, stream=stream)).save(model := tmp_path / "m.json")
    scored = pd.read_csv(io.StringIO(run("predict", model, same).out))
    assert_allclose(scored.probability_1, lk.logit("y ~ x", data).predict(data), rtol=1e-5)
    assert (done := run("predict", model, odd)).code == 1
    assert "when the model was fitted" in done.err
    with pytest.raises(lk.InputError, match="when the model was fitted"):
        fit.evaluate(odd)


@WAYS
@pytest.mark.parametrize("note", ["a", '"a,\nb"', '5" pipe'])
def test_a_lone_short_row_is_named_and_not_fitted(save, small_batches, note, stream):
    data = table(9000, visits=[1, 2, 3])
    lines = ["note,y,x,visits"] + [f"{note},{y:g},{x},{visits:g}" for y, x, visits in data.to_numpy()]
    lines[8000] = f"{note},1,3"
    fit = lk.logit("y ~ x", path := save("\n".join(lines)), stream=stream)
    assert "Skipped row 8,001, which has fewer cells than the header." in fit.notes
    assert_same(fit, lk.logit("y ~ x", data.drop(index=7999)))
    problems = pl.concat(batch.problems for batch in open_table(path).batches({"x": "number"}))
    assert problems.is_not_null().arg_true().to_list() == [7999]


def test_rows_that_often_end_early_end_in_missing_values(save):
    read = read_table(save("x,y,z\n1,0,5\n2,1\n3,0\n4,1,6\n"))
    assert read.frame["z"].to_list() == [5, None, None, 6]
    assert "the first being row 3" in read.notes[0]


@WAYS
@pytest.mark.parametrize("last", ["Total SA", "Total", "Average"])
def test_a_complete_last_row_is_a_total_only_if_it_adds_up(tmp_path, small_batches, last, stream):
    data = table(9000).assign(firm=lambda rows: [f"Firm {k}" for k in rows.index[:-1]] + [last])[["firm", "x", "y"]]
    expected = lk.logit("y ~ x", data)
    assert_same(lk.logit("y ~ x", write(tmp_path / "t.csv", data), stream=stream), expected)
    data.loc[len(data)] = "Grand total", data.x.sum(), data.y.sum()
    assert_same(lk.logit("y ~ x", write(tmp_path / "t.csv", data), stream=stream), expected)


def test_subtotals_are_skipped_in_every_batch(save, small_batches):
    path = save("region,x,y\nEast,1.5,1\nEast Total,1.5,\n" + "West,2.5,0\n" * 20_000 + "Grand Total,50001.5,\n")
    assert sum(len(batch.frame) for batch in TableStream([open_table(path)], ["x"])) == 20_001


def test_two_digit_birth_years_are_in_the_past(save):
    soon = date.today() + timedelta(40)
    rows = read_table(
        save(f"birth_date,expires\n25/12/35,25/12/35\n{soon:%d/%m/%y},25/12/99\n13/01/05,13/01/05\n")
    ).frame
    assert [day.year for day in rows["birth_date"]] == [1935, soon.year - 100, 2005]
    assert [day.year for day in rows["expires"]] == [2035, 1999, 2005]


@pytest.mark.parametrize("cells", [["£5", "£12", "£30"], ["5 €", "12 €"], ["AÇÃO", "SÃO JOÃO", "CONCEIÇÃO"]])
def test_windows_text_reads_as_utf_8_does(save, cells):
    text = table(v=cells).to_csv(index=False)
    assert read_table(save(text, encoding="cp1252")).frame.equals(read_table(save(text)).frame)


def test_a_guessed_encoding_is_shown_on_the_terminal_only(save, tmp_path):
    path = save(table(town=["Москва", "Казань"]).to_csv(index=False), encoding="cp1251")
    said = run("fit", path, "y ~ x", "--save", model := tmp_path / "m.json").err
    assert "One cell reads" in said
    assert "--encoding" in said
    assert "One cell reads" not in model.read_text()


AWKWARD = [
    "NA",
    "EU",
    "null",
    "1.1",
    "1.10",
    "007",
    "7",
    "Yes",
    "yes",
    "a,b",
    'q"',
    "-",
    "+",
    "12%",
    "true",
    "é",
    "Total",
]


def write_spss(data, path):
    labels = dict(enumerate(data.dose.cat.categories))
    pyreadstat.write_sav(data.assign(dose=data.dose.cat.codes), path, variable_value_labels={"dose": labels})


TYPED = {
    "parquet": lambda data, path: data.to_parquet(path),
    "pq": lambda data, path: pl.from_pandas(data).cast({"dose": pl.Enum(data.dose.cat.categories)}).write_parquet(path),
    "dta": lambda data, path: data.to_stata(path, write_index=False, version=118),
    "sav": write_spss,
    "xpt": lambda data, path: pyreadstat.write_xport(data.assign(dose=data.dose.astype(str)), path),  # it has no labels
}


@settings(max_examples=6, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.lists(st.sampled_from(AWKWARD), min_size=2, max_size=4, unique=True), st.integers(0, 1000))
def test_every_way_of_storing_a_table_gives_one_fit(tmp_path_factory, labels, seed):
    folder, rng = tmp_path_factory.mktemp("stored"), np.random.default_rng(seed)
    data = table(300, seed, g=labels, dose=labels, smoker=["Yes", "yes ", "No"], account=IDS)
    data["dose"] = pd.Categorical(data.dose, labels)
    formula, options = "y ~ x + g + dose + smoker", {"cluster": "account"}
    typed = data.assign(smoker=data.smoker.str.strip())  # Stata, SPSS and SAS pad their text
    for suffix, save in TYPED.items():
        save(typed, path := folder / f"t.{suffix}")
        expected = lk.logit(formula, typed.astype({"dose": str}) if suffix == "xpt" else typed, **options)
        for stream in False, True:
            assert_same(lk.logit(formula, path, stream=stream, **options), expected)

    # Text may spell a missing value, so the reference is one file. Where nothing is missing, that must be the frame.
    data = pd.concat([data, data[:40].assign(g="other")], ignore_index=True)
    formula = "y ~ x + C(g) + smoker"
    expected = lk.logit(formula, write(folder / "whole.csv", data), **options)
    if {"NA", "null", "-"}.isdisjoint(labels):
        assert_allclose(expected.coef, lk.logit(formula, data.replace("yes ", "Yes"), **options).coef, atol=1e-6)
    rows = data.sort_values(str(rng.choice(["g", "smoker", "x"])))
    cuts = [0, *sorted(rng.choice(len(rows), 3)), len(rows)]
    parts = write(folder / "parts", *(rows[cuts[k] : cuts[k + 1]] for k in rng.permutation(4)))
    for stream in False, True:
        assert_same(lk.logit(formula, parts, stream=stream, **options), expected)


def test_a_stray_separator_in_a_row_that_ends_in_a_gap_is_named(save):
    rows = [f"{row % 2},{row},{'' if row % 7 == 0 else row}" for row in range(60)]
    rows[49] = "1,1,234,"
    with pytest.raises(lk.InputError, match=r"Row 51 .* more cells"):
        read_table(save("\n".join(["y,income,visits", *rows, ""])))
