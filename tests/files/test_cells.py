"""How a column's cells are typed."""

from datetime import date, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from logitkit.errors import InputError
from logitkit.files import read_table


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("cells") / "data.csv"

    def read(cells, mark=",", name="x", **options):
        pl.DataFrame({name: cells, "y": range(len(cells))}).write_csv(path, separator=mark)
        return read_table(path, **options).frame[name].to_list()

    return read


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "12", "1,234,567"], [1234.5, 12, 1234567]),
        (["1,234", "987"], [1234, 987]),
        (["1.234,5", "12", "1.234"], [1234.5, 12, 1234]),
        (["1\u202f234,5", "2 000"], [1234.5, 2000]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["7.1%", "100 %", "0", "-3%"], [0.071, 1, 0, -0.03]),
        (["$1,200.50", "-$3", "$-4", "($5.25)", "7"], [1200.5, -3, -4, -5.25, 7]),
        (["12,50 €", "1.200,00 €"], [12.5, 1200]),
        (["\u22121.5", "2.5-", "\uff11\uff12", "1E-3", "-inf"], [-1.5, -2.5, 12, 0.001, float("-inf")]),
        (["1.5", "NA", "n/a", "#N/A", "NaN", "NULL", "-", ".", "?", "None", " ", "missing"], [1.5] + [None] * 11),
        (["9007199254740993", "NA", "1"], [9007199254740993, None, 1]),
        (["007", "012", "120"], ["007", "012", "120"]),
        (["12345"] * 2000 + ["02134"], ["12345"] * 2000 + ["02134"]),
        (["98765432109876543210", "98765432109876543211"], ["98765432109876543210", "98765432109876543211"]),
        (["0", "1", "2", "3+", "3+"], ["0", "1", "2", "3+", "3+"]),
        (["TRUE", "false ", "NA", "True"], [True, False, None, True]),
        (["Yes", "yes ", "YES", "No", " no", "No"], ["Yes", "Yes", "Yes", "No", "No", "No"]),
        (["Yes", "Yes", "yes", "no"], ["Yes", "Yes", "Yes", "No"]),
        (["None", "Mild", "NA", "n/a", "Unknown", ""], ["None", "Mild", None, None, "Unknown", None]),
        (["NA", "EMEA", "N/A"], ["NA", "EMEA", None]),
        (["None", "Unknown"], ["None", "Unknown"]),
        (["male", "male.", "\uff4d\uff41\uff4c\uff45"], ["male"] * 3),
        (["+", "-"], ["+", "-"]),
        (["AA", "Aa", "aa"], ["AA", "Aa", "aa"]),
        (["Zoe\u0308", "Zoë", "New\xa0York"], ["Zoë", "Zoë", "New York"]),
        (["Jan", "Feb", "May"], ["Jan", "Feb", "May"]),
        (["18-24", "25-34", "10-12"], ["18-24", "25-34", "10-12"]),
    ],
    ids=lambda cells: str(cells[0]),
)
def test_cells(read, cells, expected):
    assert read(cells) == expected


@given(st.lists(st.floats(allow_nan=False), min_size=1, max_size=5), st.sampled_from(".,"))
def test_floats_round_trip(read, values, mark):
    assert read([repr(value).replace(".", mark) for value in [0.5, *values]], ";") == [0.5, *values]


@pytest.mark.parametrize("first", ["7", "42"])
def test_a_decimal_first_met_on_row_31201(read, small_batches, first):
    assert read([first] * 31_199 + ["2.5"] + [first] * 30_000)[31_198:31_200] == [int(first), 2.5]


@pytest.mark.parametrize("numbers", [["1.5", "2.5"], ["0", "1"] * 20_000], ids=["few", "many"])
def test_one_stray_is_an_error_only_where_its_column_is_needed(save, numbers):
    path = save("x,y\n" + "".join(f"{cell},1\n" for cell in [*numbers, "<0.5", "1"]))
    with pytest.raises(InputError, match=f"'x' has '<0.5' in row {len(numbers) + 2:,} "):
        read_table(path)
    assert read_table(path, columns=["y"]).frame["y"].sum() == len(numbers) + 2
    assert read_table(path, categorical=["x"]).frame["x"][-2] == "<0.5"


@pytest.mark.parametrize(
    ("cells", "mark", "message"),
    [
        ([f"{value}.5" for value in range(12)] + ["<0.5"] * 20, ",", "'<0.5' in row 14"),
        (["1,234", "5"], "\t", "'1,234' in row 2.*--decimal"),
        (["5", "1.234"], ";", "'1.234' in row 3.*--decimal"),
        (["1.5", "2.5", "3,5"], ";", "'3,5' in row 4"),
        (["$1", "$2", "€3"], ",", "'€3' in row 4.*not an amount in"),
        (["10%", "20%", "30"], ",", "'30' in row 4.*not a percentage"),
        (["10", "20", "30%"], ",", "'30%' in row 4"),
        (["01/02/2024", "03/04/2024"], ",", "'x' has '01/02/2024' in row 2.*--date-order"),
        (["13/02/2024", "14/02/2024", "02/15/2024"], ",", "'02/15/2024' in row 4.*not a date"),
        (["2024-01-31", "2024-02-30", "2024-03-01"], ",", "'2024-02-30' in row 3"),
        (["24-01-31", "24-02-15", "24-03-02"], ",", "--date-order"),
    ],
)
def test_ambiguity_names_the_cause_row_and_column(read, cells, mark, message):
    with pytest.raises(InputError, match=message):
        read(cells, mark)


def test_other_columns_or_an_option_settle_the_decimal_mark(read, save):
    assert read_table(save("a;b\n1.234;0,5\n12;1,5\n"), columns=["a"]).frame["a"].to_list() == [1234, 12]
    assert read_table(save("a;b\n1.234;0.5\n12;1.5\n"), columns=["a"]).frame["a"].to_list() == [1.234, 12]
    assert read(["$1,234"], "\t") == [1234]
    assert read(["1,234"], "\t", decimal=",") == [1.234]
    assert read(["1.234", "5"], decimal=",") == [1234, 5]


DAYS = [date(2024, 2, 1), date(2023, 12, 31), date(1999, 3, 14)]
SPELLINGS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%m/%d/%y", "%d-%m-%y", "%Y/%m/%d", "%d %b %Y", "%d-%b-%y"]
SPELLINGS += ["%B %d, %Y", "%A, %d %B %Y", "%d%b%Y", "%Y年%m月%d日", "%Y%m%d", "%Y-%m-%d 00:00:00", "%d/%m/%Y 0:00"]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_dates(read, spelling):
    assert read([day.strftime(spelling) for day in DAYS] + ["NA"], name="date") == [*DAYS, None]


def test_times_and_zones(read):
    cells = ["2024-01-31T23:30:00-02:00", "2024-01-31 12:05 AM", "2024-01-31T01:02:03.5Z", "31 Jan 2024 1:00 pm"]
    times = [(2, 1, 1, 30), (1, 31, 0, 5), (1, 31, 1, 2, 3, 500_000), (1, 31, 13)]
    assert read(cells) == [datetime(2024, *time) for time in times]


def test_ambiguous_dates_can_be_settled_or_left_unread(read):
    assert read(["01/02/2024"], date_order="dmy") == [date(2024, 2, 1)]
    assert read(["01/02/2024"], date_order="mdy") == [date(2024, 1, 2)]
    assert read(["01/02/2024"] * 5000 + ["13/02/2024"])[0] == date(2024, 2, 1)
    assert read(["01/02/2024"], dates=False) == ["01/02/2024"]


def test_known_levels(read):
    levels = ["007", "7", "Yes", "NA", "a", "A"]
    cells = ["007", "7", "yes ", "NA", "a", "A", "n/a", "new "]
    assert read(cells, types={"X": levels}) == [*levels, None, "new"]
    assert read(["1", "22"], types={"x": ["1", "22"]}) == ["1", "22"]
