"""Each way of saving a table gives the clean table, or a message that names the cause."""

import bz2
import io
import lzma
import sys
from datetime import date
from decimal import Decimal

import openpyxl
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from logitkit.errors import InputError
from logitkit.files import delimited, open_table, read_table
from tests.recorded import DATA, read

CLEAN = pl.DataFrame(
    {
        "city": ["Oslo", "Rome", "Oslo", "Bonn", "Rome", "Bonn"],
        "age": [34, 51, 28, 45, 62, 39],
        "income": [52000.5, 1234567.25, 980.75, 43000.0, 61000.1, -1500.5],
        "y": [1, 0, 1, 0, 1, 0],
    }
)
TEXT = CLEAN.write_csv()
HEADER, *LINES = TEXT.splitlines()
BODY = "\n".join(LINES) + "\n"
ROWS = [CLEAN.columns, *CLEAN.rows()]

FORMS = {
    "tabs": TEXT.replace(",", "\t"),
    "spaces": TEXT.replace(",", " "),
    "spaces that line columns up": "".join("".join(f"{cell:>12}" for cell in row) + " \n" for row in ROWS),
    "spaces and decimal commas": TEXT.replace(",", " ").replace(".", ","),
    "spaces below a comment": "# Six customers in three towns\n" + TEXT.replace(",", " "),
    "section title": TEXT.replace("Bonn,45", "\nThe south\nBonn,45"),
    "bars": TEXT.replace(",", "|"),
    "semicolons": TEXT.replace(",", ";"),
    "decimal commas": TEXT.replace(",", ";").replace(".", ","),
    "title with commas over semicolons": "Report, 2024, final\n" + TEXT.replace(",", ";").replace(".", ","),
    "BOM": "\ufeff" + TEXT,
    "CRLF": TEXT.replace("\n", "\r\n"),
    "CR": TEXT.replace("\n", "\r"),
    "doubled CR": TEXT.replace("\n", "\r\r\n"),
    "no final newline": TEXT.strip(),
    "all quoted": CLEAN.write_csv(quote_style="always"),
    "spaces before quotes": CLEAN.write_csv(quote_style="always").replace(",", ", "),
    "padded cells": TEXT.replace(",", " , "),
    "title": "Customer report\n\n" + TEXT,
    "title with a lone quote": 'Pipes of 5" and more\n' + TEXT,
    "title on two lines": '"Customer\nreport",,,\n,,,\n' + TEXT,
    "export details": "# Exported: 2021-01-15\nSource,survey\nRows,6\n" + TEXT,
    "sep line": "sep=;\n" + TEXT.replace(",", ";"),
    "group names": "Person,,Money,Result\n" + TEXT,
    "units": f"{HEADER}\n,years,EUR,-\n{BODY}",
    "blank rows": "\n\n" + TEXT.replace("Bonn,45", "\n,,,\n  \nBonn,45") + ",,,\n\n",
    "offset": ",,,,\n" + "".join(f",{line}\n" for line in TEXT.splitlines()),
    "separator after each row": TEXT.replace("\n", ",\n"),
    "separator after data rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "total": TEXT + "Total,259,1390048.1,3",
    "total in Chinese": TEXT + "合计,,1390048.1,\n",
    "total among numbers": TEXT + ",Grand Total:,1390048.1,3\n",
    "unlabelled total": TEXT + ",259,1390048.1,3\n",
    "total, mean and notes": TEXT + "\nTOTAL,259,,3\nAverage,43.2,,0.5\n\nSource: survey\nConfidential\n",
    "subtotals": TEXT.replace("Bonn,45", "North Total,,1287548.5,2\nBonn,45") + "Grand Total,,1390048.1,3\n",
    "code fence": f"```csv\n{TEXT}```\n",
    "repeated header": TEXT.replace("Bonn,45", f"{HEADER}\nBonn,45"),
    "padded header": " city ,age\xa0,income  ,y\n" + BODY,
}


@pytest.mark.parametrize("form", FORMS)
def test_text_forms_give_the_clean_table(save, form):
    assert_frame_equal(read_table(save(FORMS[form])).frame, CLEAN, check_exact=True)


@pytest.mark.parametrize("path", sorted(DATA.glob("*/data/*.csv")), ids=lambda path: path.stem)
def test_recorded_data_read_exactly(path):
    expected = pl.from_pandas(read(path.name))
    assert read_table(path).frame.to_dict(as_series=False) == expected.to_dict(as_series=False)


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        ("utf-8", ["Größe", "Zoë 👩", "北京"]),
        ("utf-8", ["año", "Sí", "No"]),
        ("utf-8-sig", ["Größe", "Köln", "Genève"]),
        ("utf-16", ["Größe", "Köln", "東京"]),
        ("utf-16-le", ["size", "Köln", "Oslo"]),
        ("utf-16-be", ["size", "Köln", "Oslo"]),
        ("cp1252", ["Größe", "Köln", "München"]),
        ("cp1252", ["région", "Île-de-France", "Côte d\u2019Azur"]),
        ("cp1252", ["city", "São Paulo", "Bogotá"]),
        ("cp1252", ["city", "Zürich", "Bern"]),
        ("cp1252", ["año", "Sí", "No"]),
        ("cp1252", ["price (€)", "low", "high"]),
        ("cp1252", ["dose µg", "low", "high"]),
        ("cp1252", ["Temp °C", "under £5", "over £5"]),
        ("cp949", ["도시", "서울특별시", "부산광역시"]),
        ("cp1252", ["nome", "SÃO JOÃO", "CONCEIÇÃO"]),
        ("gb18030", ["城市", "北京", "上海"]),
        ("gb18030", ["性别", "男", "女"]),
        ("shift_jis", ["都市", "東京", "大阪"]),
        ("shift_jis", ["性別", "男性", "女性"]),
    ],
)
@pytest.mark.parametrize("n_rows", [2, 400])
def test_encodings(save, encoding, words, n_rows):
    expected = pl.DataFrame({words[0]: words[1:] * (n_rows // 2), "x": [row / 8 for row in range(n_rows)]})
    assert_frame_equal(read_table(save(expected.write_csv(), encoding=encoding)).frame, expected)


@pytest.mark.parametrize(
    ("encoding", "words"), [("gb18030", ["是否流失", "是", "否"]), ("shift_jis", ["プラン", "はい", "いいえ"])]
)
def test_a_few_characters_repeated_are_right_or_shown(save, encoding, words):
    """Chardet may take a long text with so little variety for Windows-1252."""
    long = pl.DataFrame({words[0]: words[1:] * 200, "x": [row / 8 for row in range(400)]})
    assert_frame_equal(read_table(save(long.head(2).write_csv(), encoding=encoding)).frame, long.head(2))
    guessed = read_table(path := save(long.write_csv(), encoding=encoding))
    assert guessed.frame.equals(long) or "--encoding" in guessed.notes[0]
    assert guessed.frame[:, 0].n_unique() == 2
    assert_frame_equal(read_table(path, encoding=encoding).frame, long)


def test_first_accent_far_down_the_file(save, small_batches):
    table = read_table(save("city,y\n" + "Bern,1\n" * 50_000 + "Zürich,0\n", encoding="cp1252"))
    assert table.frame.row(-1) == ("Zürich", 0)
    assert table.notes == [
        "Read the text as Windows-1252. One cell reads 'Zürich'. If that is wrong, give encoding= (--encoding)."
    ]


def test_encoding_override(save):
    path = save("plzeň,y\nŁódź,1\nBrno,0\n", encoding="cp1250")
    assert read_table(path, encoding="cp1250").frame["plzeň"].to_list() == ["Łódź", "Brno"]
    with pytest.raises(InputError, match=r"not valid utf-8.*--encoding"):
        read_table(path, encoding="utf-8")


def test_gzip_and_standard_input(save, monkeypatch):
    path = save(FORMS["tabs"], "data.tsv.gz")
    assert_frame_equal(read_table(path).frame, CLEAN)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(path.read_bytes())))
    file = open_table("-")
    assert file.header == CLEAN.columns
    assert_frame_equal(file.read().frame, CLEAN)


def test_notes_and_row_numbers(save):
    table = read_table(save("Report\n\nx;y\n1,5;1\n\n2,5;0\nTotal;1\n"))
    assert table.notes == [
        "Columns are separated by semicolons.",
        "The header is row 3; the rows above it were skipped.",
        "Skipped row 7, which is a total.",
        "'x' was read as numbers, with a decimal comma.",
    ]
    assert table.locate(1) == f"row 6 of {table.name}"
    assert read_table(save(TEXT)).notes == []


@pytest.mark.parametrize(
    ("text", "header", "n_rows"),
    [
        ("surgery,y\nTotal,1\nPartial,0\nTotal,1\n", ["surgery", "y"], 3),
        ("rating,x\nGood,1\nPoor,3\nAverage,2\n", ["rating", "x"], 3),
        ("firm,x\nShell,1\nBP,3\nTotal,2.5\n", ["firm", "x"], 3),
        ("g,age,y\n,years,\na,30,yes\nb,40,no\n", ["g", "age", "y"], 2),
        ("^a$,*\n1,b\n2,B\nTotal,\n", ["column_1", "column_2"], 2),
        ("id,x,y\nA,1.5,1\nB,2.5,0\nC,,\n", ["id", "x", "y"], 3),
        ("x,z,y\nNA,NA,NA\n1.5,2,1\n2.5,3,0\n", ["x", "z", "y"], 3),
        ("name,2019,2020\na,1,2\nb,3,4\n", ["name", "2019", "2020"], 2),
        (",x,y\n0,1.5,1\n1,2.5,0\n", ["column_1", "x", "y"], 2),
        (",kind,y\na,big,yes\nb,small,no\n", ["column_1", "kind", "y"], 2),
        ("Source,survey\n\nx,y\n1.5,1\n2.5,0\n", ["x", "y"], 2),
        ("Report\nx,y\n1.5,1\n2.5,0\n", ["x", "y"], 2),
        ("x\n1.5\n2.5\n", ["x"], 2),
        ("1,2\n3,4\n", ["column_1", "column_2"], 2),
        ("0,1,2\n3,4,5\n", ["0", "1", "2"], 1),
        ("p,x\ne,b\np,b\ne,x\n", ["column_1", "column_2"], 4),
        ("smoker,sex\nsmoker,f\nnever,m\n", ["smoker", "sex"], 2),
        ("town\nBern\nNew York\nOslo\n", ["town"], 3),
        ("x^2,y\n1.5,1\n", ["x^2", "y"], 1),
        ('size,y\n5" pipe,1\n"a, ""b""",0\n', ["size", "y"], 2),
    ],
)
def test_what_is_header_and_what_is_data(save, text, header, n_rows):
    frame = read_table(save(text)).frame
    assert (frame.columns, frame.height) == (header, n_rows)


def test_layout_overrides(save):
    frame = read_table(save("a b\nx y\n1 2\n3 4\n"), separator=" ", header_row=2).frame
    assert frame.to_dict(as_series=False) == {"x": [1, 3], "y": [2, 4]}


def test_names_match_whatever_their_padding_or_case(save):
    file = open_table(save(" AGE ,x,X,z,z\n1,2,3,4,5\n"))
    assert file.read(["age", "X", "x"]).frame.to_dicts() == [{"age": 1, "X": 3, "x": 2}]
    with pytest.raises(InputError, match="2 columns named 'z'"):
        file.read(["z"])
    with pytest.raises(InputError, match="Did you mean 'AGE'"):
        file.read(["ages"])


@pytest.mark.parametrize(
    "sheets",
    [
        {"data": ROWS},
        {"notes": [["About this file"], ["age", "in years"]], "data": ROWS},
        {"empty": [], "data": ROWS, "later": ROWS[:-1]},
        {"data": [[]] * 150 + [[None, None, *row] for row in [["Title"], [], *ROWS]]},
        {"data": [*ROWS[:3], [], *ROWS[3:], ["Total", 259, 1390048.1, 3]]},
        {"data": [[str(cell).replace(".", ",") for cell in row] for row in ROWS]},
    ],
    ids=["plain", "later sheet", "several sheets", "lower down", "blank and total", "numbers as text"],
)
def test_workbooks_give_the_clean_table(save_book, sheets):
    assert_frame_equal(read_table(save_book(**sheets)).frame, CLEAN, check_exact=True)


def test_sheets_cells_and_rows_of_a_workbook(save_book):
    path = save_book(a=ROWS, b=[[], ["on", "ok", "x"], [date(2024, 2, 1), True, 1.234], [None, False, "#DIV/0!"]])
    assert "Read sheet 'a', not 'b'" in read_table(path).notes[0]
    for sheet in ("B", 2, "2"):
        table = read_table(path, sheet=sheet)
        assert table.frame.rows() == [(date(2024, 2, 1), True, 1.234), (None, False, None)]
        assert table.locate(0).startswith("row 3 of")
    with pytest.raises(InputError, match="sheets are 'a', 'b'"):
        read_table(path, sheet="c")


def test_a_merged_cell_belongs_to_each_of_its_rows(save_book):
    book = openpyxl.load_workbook(path := save_book(data=[["site", "y"], ["a", 1], [None, 0], ["b", 1], [None, 0]]))
    book.active.merge_cells("A2:A3")
    book.save(path)
    assert read_table(path).frame["site"].to_list() == ["a", "a", "b", None]


def test_parquet_keeps_its_types_and_its_text(tmp_path):
    grade = pl.Series(["low", "high", "low"], dtype=pl.Enum(["low", "high"]))
    stored = {"y": ["Yes", "yes ", "No"], "code": ["1", "2", "3"], "cost": [Decimal("1.5")] * 3, "grade": grade}
    pl.DataFrame(stored).write_parquet(tmp_path / "a[1].parquet")
    expected = pl.DataFrame(stored | {"cost": [1.5] * 3})
    assert_frame_equal(read_table(tmp_path / "a[1].parquet").frame, expected)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("x,y\n", "no rows"),
        ("x,y\n1,0\n1,234,1\n2,0\n", "Row 3 .* 3 cells"),
        ('x,y\n1,a\n2,"b\n3,c\n', "Row 3 .* not closed"),
        (b"\x1f\x8b\x08\x00broken", "gzip"),
        (b"PK\x03\x04broken", "workbook"),
        (b"PAR1\x15broken", "Parquet"),
        (",".join(f"x{place}" for place in range(20_001)), "20,001 columns"),
    ],
    ids=lambda value: str(value)[:12],
)
def test_broken_files_are_refused(save, content, message):
    with pytest.raises(InputError, match=message):
        read_table(save(content))


@pytest.mark.parametrize(
    "options", [{"separator": ";;"}, {"decimal": "x"}, {"date_order": "dym"}, {"header_row": 99}, {"encoding": "zip"}]
)
def test_bad_options_are_refused(save, options):
    with pytest.raises(InputError, match=str(*options.values())):
        read_table(save(TEXT), **options)


def test_paths_are_local_files_and_never_patterns(save, tmp_path):
    assert_frame_equal(read_table(save(TEXT, "data [1]*.csv")).frame, CLEAN)
    with pytest.raises(InputError, match="No such file"):
        read_table(tmp_path / "*.csv")
    with pytest.raises(InputError, match="only local files"):
        read_table((tmp_path / "data.csv").as_uri())


def test_limits(save, tmp_path, monkeypatch):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = "x", 1
    book.save(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="stray cells"):
        read_table(tmp_path / "far.xlsx")
    with pytest.raises(InputError, match="expands more than"):
        read_table(save("x,y\n" + f"{'a' * 100_000},1\n" * 800, "large.csv.gz"))
    monkeypatch.setattr(delimited, "MAX_ROW_BYTES", 1000)
    with pytest.raises(InputError, match="has a row of more than"):
        read_table(save("x" * 2000))
    monkeypatch.setattr(delimited, "MAX_TABLE_BYTES", 50)
    monkeypatch.setattr(delimited, "MAPPED_BYTES", 50)
    with pytest.raises(InputError, match="too much to read whole"):
        read_table(save(TEXT))


@given(st.text(st.sampled_from('ab1209,,;\t""\n\n\r .-/%é\0'), max_size=60))
def test_any_text_gives_a_table_or_a_clear_error(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_bytes(text.encode())
    try:
        outcome = read_table(path).name
    except InputError as error:
        outcome = str(error)
    assert "any.csv" in outcome


@pytest.mark.parametrize(
    ("content", "what"),
    [
        (bz2.compress(TEXT.encode()), "compressed"),
        (lzma.compress(TEXT.encode()), "compressed"),
        (CLEAN.write_ipc(None).getvalue(), "Arrow"),
        (CLEAN.write_json(), "JSON"),
        (CLEAN.write_ndjson(), "JSON"),
        ("<table><tr><td>x</td></tr></table>", "HTML"),
    ],
    ids=range(6),
)
def test_other_formats_are_named(save, content, what):
    with pytest.raises(InputError, match=f"{what}.*Save it as CSV"):
        read_table(save(content))


@pytest.mark.parametrize("typed", [["2,5", "1.000,25"], ["2.5", "1,000.25"]])
def test_a_workbooks_stored_numbers_keep_their_value_beside_typed_ones(save_book, typed):
    path = save_book(data=[["x", "y"], *([x, 1] for x in [1.234, 0.5, 7, *typed])])
    assert read_table(path).frame["x"].to_list() == [1.234, 0.5, 7, 2.5, 1000.25]


@pytest.mark.parametrize(
    ("head", "merged"),
    [
        ([["id", "Sizes", None, "y"], [None, "x", "z", None]], ["A1:A2", "B1:C1", "D1:D2"]),
        ([["id", "x", "z", "y"], [None, "kg", "cm", None]], ["A1:A2", "D1:D2"]),
    ],
)
def test_a_header_merged_over_two_rows(save_book, head, merged):
    rows = [("a", 1.5, 2.5, 1), ("b", 3.5, 4.5, 0), ("c", 5.5, 6.5, 0)]
    book = openpyxl.load_workbook(path := save_book(data=[*head, *rows]))
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(path)
    assert_frame_equal(read_table(path).frame, pl.DataFrame(rows, ["id", "x", "z", "y"], orient="row"))


def test_true_and_one_are_the_same_value(save):
    assert read_table(save("b,y\nTRUE,1\n0,1\n1,0\nfalse,0\n")).frame["b"].to_list() == [True, False, True, False]


def test_columns_typed_side_by_side_keep_their_order_and_notes(save, monkeypatch):
    path = save("a;b;c\n1,5;5%;x\n2,5;7%;X\n")
    usual = read_table(path)
    monkeypatch.setattr("logitkit.files.reader.MIN_THREADED_ROWS", 0)
    assert_frame_equal(read_table(path).frame, usual.frame)
    assert read_table(path).notes == usual.notes


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize("first", ["ann,a,1", '"ann, b","two\nlines",1', "ann,a,"])
def test_a_lone_row_that_a_stray_separator_has_shifted_is_refused(save, small_batches, end, first):
    rows = ["name,town,n", first, *["bob,b,2"] * 1_000, "Smith, J,7,", "cy,c,3"]
    path = save(end.join(rows))
    for read_it in (lambda: read_table(path), lambda: list(open_table(path).batches({"n": "number"}))):
        with pytest.raises(InputError, match=r"Row 1,003 .* more cells than the header"):
            read_it()
    closed = save(end.join([rows[0], *(f"{row}," for row in rows[1:-2])]))
    assert read_table(closed).frame.height == 1_001
