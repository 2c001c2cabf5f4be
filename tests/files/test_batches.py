"""Reading in batches, for scoring and for streamed fits."""

from datetime import date, datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from logitkit.errors import InputError
from logitkit.files import TableStream, expand, open_table, read_table

pytestmark = pytest.mark.usefixtures("small_batches")


def streamed(*paths):
    files = [open_table(path) for path in paths]
    stream = TableStream(files, files[0].header)
    return stream.until_settled(lambda: pl.concat([table.frame for table in stream], how="vertical_relaxed"))


def test_scoring_keeps_cells_and_gives_reasons(save):
    path = save("Title\nID, Age ,smoker\n007,34,yes \n008,<5,No\n\n,,\n009,NA,maybe\n010,1.50,NO\nTotal,35.5,\n")
    (batch,) = open_table(path).batches({"age": "number", "smoker": ["No", "Yes"]})
    assert batch.cells.to_dict(as_series=False) == {
        "ID": ["007", "008", None, "009", "010"],
        " Age ": ["34", "<5", None, "NA", "1.50"],
        "smoker": ["yes ", "No", None, "maybe", "NO"],
    }
    assert batch.frame.rows() == [(34, "Yes"), (None, "No"), (None, None), (None, "maybe"), (1.5, "No")]
    assert batch.problems.to_list() == [None, "age is not a number: <5", None, None, None]
    assert batch.rows.to_list() == [3, 4, 6, 7, 8]


def test_an_odd_sign_spoils_only_its_own_row(save):
    (batch,) = open_table(save("x,p\n$1,5%\n$2,10%\n€3,20%\n4,7\n")).batches({"x": "number", "p": "number"})
    assert batch.frame.rows() == [(1, 0.05), (2, 0.1), (None, 0.2), (4, None)]
    assert batch.problems.to_list() == [None, None, "x is not an amount in $: €3", "p is not a percentage: 7"]


def test_scoring_a_header_alone_gives_one_empty_batch(save):
    (batch,) = open_table(save("x,g,d\n")).batches({"x": "number", "g": ["a"], "d": "date"})
    assert batch.frame.shape == batch.cells.shape == (0, 3)


def test_scoring_typed_files(tmp_path, save_book):
    stored = pl.DataFrame({"code": [7.0, 8.0], "x": ["1.5", "?!"], "on": [datetime(2024, 2, 1)] * 2, "ok": [1, 0]})
    stored.write_parquet(tmp_path / "a.parquet")
    for path in (tmp_path / "a.parquet", save_book(data=[stored.columns, *stored.rows()])):
        (batch,) = open_table(path).batches({"code": ["7", "8"], "x": "number", "on": "date", "ok": "boolean"})
        assert batch.frame.rows() == [("7", 1.5, datetime(2024, 2, 1), True), ("8", None, datetime(2024, 2, 1), False)]
        assert batch.problems.is_null().to_list() == [True, False]


@pytest.mark.parametrize(("name", "encoding"), [("a.csv", "utf-8"), ("a.csv.gz", "utf-16")])
def test_batches_never_cut_a_quoted_cell(save, name, encoding):
    stored = pl.DataFrame({"text": [f'é,\n"{row}"\nend' for row in range(12_000)], "x": map(str, range(12_000))})
    batches = list(open_table(save(stored.write_csv() + "Total,", name, encoding)).batches({"x": "number"}))
    assert len(batches) > 2
    assert_frame_equal(pl.concat(batch.cells for batch in batches), stored)
    assert batches[-1].rows[-1] == 12_001


def test_a_stream_has_one_spelling_for_all_its_files(save, tmp_path):
    save("x,g,late\n" + "1,Yes,\n" * 30_000, "1.csv")
    save("late,x,g\n", "2.csv")
    save("G ;late;X\nyes;a;2,5\nNo;b;1.000\n", "3.csv")
    pl.DataFrame({"x": [3] * 3000, "g": ["NO"] * 3000, "late": ["A"] * 3000}).write_parquet(tmp_path / "4.parquet")
    counts = streamed(*expand(tmp_path)).group_by(pl.all(), maintain_order=True).len().rows()
    assert counts == [(1, "Yes", None, 30_000), (2.5, "Yes", "A", 1), (1000, "NO", "b", 1), (3, "NO", "A", 3000)]


def test_a_stream_equals_the_whole_table(save):
    rows = "".join(f"{row / 7},{row % 3:03},{row % 2 == 0},{2**60 + row}\n" for row in range(8000))
    path = save("x,code,ok,id\n" + rows)
    assert_frame_equal(streamed(path), read_table(path).frame)


def test_a_stream_reads_on_until_the_order_of_dates_shows(save):
    files = [save("d,y\n" + "01/02/2024,1\n" * 20_000, "1.csv"), save("d,y\n13/02/2024,0\n", "2.csv")]
    days = streamed(*files)["d"]
    assert days.unique().sort().to_list() == [date(2024, 2, 1), date(2024, 2, 13)]
    with pytest.raises(InputError, match="--date-order"):
        streamed(files[0])


def test_scoring_reads_on_until_the_order_of_dates_shows(save):
    path = save("d,y\n" + "01/02/2024,1\n" * 20_000 + "13/02/2024,0\n")
    assert next(open_table(path).batches({"d": "date"})).frame["d"][0] == datetime(2024, 2, 1)


def test_files_that_disagree_are_named(save):
    first = save("x,y\n1,0\n2,1\n", "1.csv")
    with pytest.raises(InputError, match=r"2\.csv differ .* lacks 'x', adds 'z'"):
        streamed(first, save("z,y\n1,0\n", "2.csv"))
    with pytest.raises(InputError, match=r"'x' has 'low' in row 2 of .*3\.csv"):
        streamed(first, save("x,y\nlow,0\n", "3.csv"))


def test_expand(save, tmp_path):
    paths = [str(save("x\n1\n", name)) for name in ("a.csv", "b[1].csv", "_SUCCESS")]
    assert expand(tmp_path / "*.csv") == expand(tmp_path) == paths[:2]
    assert expand(paths[1]) == [paths[1]]
    with pytest.raises(InputError, match="No table file matches"):
        expand(tmp_path / "*.parquet")


@pytest.mark.parametrize("row", [0, 3000])
def test_na_is_missing_among_numbers_and_may_be_a_level_beside_them(save, row):
    rows = [(n + 0.5, n, "NA" if n % 2 else "EU") for n in range(4000)]
    rows[row] = (None, None, "NA")
    expected = pl.DataFrame(rows, ["x", "n", "region"], orient="row")
    path = save(expected.write_csv(null_value="NA"))
    assert_frame_equal(read_table(path).frame, expected)
    assert_frame_equal(streamed(path), expected)
