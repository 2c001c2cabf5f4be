"""Tables of every library and type, at fit time and at prediction."""

import datetime as dt
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from logitkit.dataset.from_table import prepare
from logitkit.dataset.groupings import group_codes
from logitkit.design import as_table, prepare_columns
from logitkit.errors import InputError
from logitkit.matrices.blocks import Indicators
from tests.design.samples import blocks, matrix, outcome, sample

LIBRARIES = {
    "dict": dict,
    "rows": lambda data: pl.DataFrame(data).to_dicts(),
    "pandas": pd.DataFrame,
    "pandas objects": lambda data: pd.DataFrame(data, dtype=object),
    "pandas nullable": lambda data: pd.DataFrame(data).convert_dtypes(),
    "pandas arrow": lambda data: pa.table(data).to_pandas(types_mapper=pd.ArrowDtype),
    "pandas category": lambda data: pd.DataFrame(data).astype({"a": "category"}),
    "polars": pl.DataFrame,
    "polars lazy": pl.LazyFrame,
    "polars categorical": lambda data: pl.DataFrame(data).cast({"b": pl.Categorical, "a": pl.Categorical}),
    "arrow": pa.table,
    "arrow dictionary": lambda data: pa.table(data | {"a": pa.array(data["a"]).dictionary_encode()}),
}
Y = [0, 1, 1, 0]


@pytest.mark.parametrize("n", [60, 5100])
@pytest.mark.parametrize("library", LIBRARIES)
def test_the_library_changes_nothing(library, n):
    data = {name: np.asarray(values).tolist() for name, values in sample(n).items()}
    for row, name in enumerate(["x", "a", "flag", "y", "k"]):
        data[name][row] = data[name][7] = None
    formula = "y ~ x * a + b + flag + k"
    prepared = prepare(formula, LIBRARIES[library](data))
    complete = prepare(formula, {name: np.delete(v, [0, 1, 2, 3, 4, 7]) for name, v in sample(n).items()})
    assert prepared.design.column_names == complete.design.column_names
    assert_array_equal(matrix(prepared), matrix(complete))
    assert outcome(prepared) == outcome(complete)
    assert prepared.rows.kept.tolist() == [5, 6, *range(8, n)]
    assert prepared.notes[0] == f"Dropped 6 of {n:,} rows with missing values (y: 2, x: 2, a: 2, flag: 2, k: 2)."
    eta = prepared.design.encode(LIBRARIES[library](data)).linear_predictor(np.ones(prepared.design.n_columns))
    assert np.flatnonzero(np.isnan(eta)).tolist() == [0, 1, 2, 4, 7]


DECIMALS = [Decimal(1), Decimal("2.0"), None, Decimal(4)]
DAYS = [dt.date(1970, 1, 2), dt.date(1970, 1, 3), None, dt.date(1970, 1, 5)]
SPANS = [dt.timedelta(1), dt.timedelta(2), None, dt.timedelta(4)]


@pytest.mark.parametrize(
    "x",
    [
        *[make(values) for make in (list, pd.Series, pl.Series, pa.array) for values in (DECIMALS, DAYS, SPANS)],
        *[pd.Series([1, 2, None, 4], dtype=dtype) for dtype in ("Int8", "UInt64", "Float32", "float16", object)],
        *[pl.Series([1, 2, None, 4], dtype=dtype) for dtype in (pl.UInt8, pl.Int128, pl.Float32)],
        pd.Series([1, np.float32(2), pd.NA, Decimal(4)]),
        pd.Series([1, 2, np.nan, 4], dtype="Sparse[float]"),
        pd.Series(pd.to_datetime(DAYS)),
        pd.Series(pd.to_datetime(DAYS, utc=True)).dt.tz_convert("Asia/Tokyo"),
        pl.Series(DAYS).cast(pl.Datetime("ns", "UTC")).dt.convert_time_zone("Asia/Tokyo"),
        pl.Series([1, 2, np.nan, 4], strict=False),
        np.array(DAYS, "datetime64[s]"),
        np.ma.masked_equal([1, 2, 3, 4], 3),
    ],
)
def test_numbers_and_dates_of_any_type_fit_like_floats(x):
    (block,) = blocks(prepare("y ~ x", {"y": Y, "x": x}))
    assert block.dtype == np.float64
    assert block.tolist() == [1, 2, 4]


def test_dates_may_be_iso_text_at_prediction_and_are_named_as_levels():
    design = prepare("y ~ 0 + x", {"y": Y, "x": DAYS}).design
    assert design.encode({"x": ["1970-01-11", "1970-01-01T12:00"]}).dense().tolist() == [[10], [0.5]]
    assert prepare("y ~ C(x)", {"y": Y, "x": DAYS}).design.column_names[1] == "C(x)[T.1970-01-03]"


def test_dates_are_refused_where_the_model_saw_numbers():
    with pytest.raises(InputError, match="'x' holds dates"):
        prepare("y ~ x", {"y": Y, "x": [1e9, 2e9, 3e9, 4e9]}).design.encode({"x": DAYS})


def test_integers_do_not_wrap_and_long_ids_stay_apart():
    ids = [2**60, 2**60 + 1, 2**60, 2**60 + 2]
    for make in (dict, pd.DataFrame, pl.DataFrame):
        prepared = prepare("y ~ x:z", make({"y": Y, "x": [2**40] * 4, "z": [2**40] * 4, "id": ids}), cluster="id")
        assert blocks(prepared)[0][0] == 2.0**80
        assert group_codes(prepared.rows.table["id"]).tolist() == [0, 1, 0, 2]
    for column in ([*ids, None], pl.Series([*ids, None]), pd.Series([*ids, None], dtype="Int64")):
        assert group_codes(prepare("y ~ 1", {"y": [*Y, 1], "id": column}, cluster="id").rows.table["id"]).tolist() == [
            0,
            1,
            0,
            2,
        ]


@pytest.mark.parametrize("make", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_float_columns_are_not_copied_and_categories_stay_codes(make):
    data = make(sample())
    x, a = blocks(prepare("y ~ x + a", data))
    assert np.shares_memory(x, np.asarray(data["x"]))
    assert isinstance(a, Indicators)


SIZES = ["mid", "low", "high", "mid"]
DECLARED = ["none", "low", "mid", "high"]


@pytest.mark.parametrize(
    "size",
    [
        pd.Series(pd.Categorical(SIZES, DECLARED, ordered=True)),
        pl.Series(SIZES, dtype=pl.Enum(DECLARED)),
        pa.chunked_array([pa.array(pd.Categorical(SIZES, DECLARED, ordered=True))]),
    ],
)
def test_a_declared_order_is_kept_without_its_unused_levels(size):
    data = {"y": Y, "size": size}
    prepared = prepare("y ~ size", data)
    assert prepared.design.column_names == ["Intercept", "size[T.mid]", "size[T.high]"]
    assert "no row used has: 'none'" in prepared.notes[-1]
    assert prepare("y ~ size", data, reference={"size": "mid"}).design.column_names[1] == "size[T.low]"
    ordinal = prepare("size ~ 0 + C(y)", data, model="ordinal")
    assert (outcome(ordinal), ordinal.design.column_names) == ([1, 0, 2, 1], ["C(y)[T.1]"])


@pytest.mark.parametrize(
    ("formula", "options", "classes", "y"),
    [
        ("s ~ x", {}, ("no", "yes"), [1, 0, 0, 1]),
        ("s ~ x", {"event": "no"}, ("yes", "no"), [0, 1, 1, 0]),
        ("C(y) ~ x", {"event": "0"}, (1, 0), [1, 0, 0, 1]),
        ("x > 2 ~ y", {}, (False, True), [0, 0, 1, 1]),
        ("I(size == 'mid') ~ x", {}, (False, True), [1, 0, 0, 1]),
        ("size ~ x", {"model": "multinomial", "reference": {"size": "mid"}}, ("mid", "high", "low"), [0, 2, 1, 0]),
        ("size ~ x", {"model": "ordinal", "order": DECLARED}, ("low", "mid", "high"), [1, 0, 2, 1]),
        ("y ~ s", {"trials": "x"}, None, Y),
    ],
)
def test_outcomes(formula, options, classes, y):
    prepared = prepare(formula, {"y": Y, "x": [1, 2, 3, 4], "s": ["yes", "no", "no", "yes"], "size": SIZES}, **options)
    assert (prepared.design.classes, outcome(prepared)) == (classes, y)


@pytest.mark.parametrize("role", ["weights", "trials"])
def test_rows_that_count_for_nothing_teach_nothing(role):
    data = {"y": [0, 1, 7, 0], "x": [1, 3, np.inf, None], "a": ["p", "q", "junk", None], "n": [2, 2, 0, 0]}
    prepared = prepare("y ~ center(x) + a", data, **{role: "n"})
    assert matrix(prepared).tolist() == [[1, -1, 0], [1, 1, 1]]
    assert prepared.notes[0] == "Left out 2 rows where 'n' is 0."


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        ({"x": [None, 1, np.inf, 2]}, {}, "'x' is infinite in row 3 "),
        ({"x": [1, 2, "<0.5", 4]}, {}, "'x' holds both numbers and text .'<0.5'"),
        ({"x": [None] * 4}, {}, r"no rows to fit. Dropped 4 of 4 rows with missing values \(x: 4\)"),
        ({"x": [1, 2]}, {}, "'x' has 2 rows"),
        ({"x": [[1], [2], [3], [4]]}, {}, "one number or label"),
        ({"x": pd.Series(Y), "y": pd.Series(Y, index=[3, 2, 1, 0])}, {}, "different pandas indexes"),
        ({"w": [1, -2, 1, 1]}, {"weights": "w"}, r"'w' is negative \(-2\) in row 2 "),
        ({"w": [1, "2", 1, 1]}, {"offset": "w"}, "'w' is not a number .'2'"),
        ({"w": [1, 2.5, 1, 1]}, {"trials": "w"}, "whole numbers"),
        ({"y": [0, 3, 1, 1]}, {"trials": "x"}, "'y' is 3 where 'x' is 2"),
        ({"y": [0, 0.5, 1, 1]}, {"trials": "x"}, "not a share"),
        ({"y": [0] * 4}, {"trials": "x"}, "no successes"),
        ({}, {"weights": np.ones(4)}, "name of a column"),
        ({}, {"strata": "xx"}, "Did you mean 'x'"),
        ({}, {"event": 2}, "event 2 is not among"),
        ({}, {"reference": {"x": 2}}, r"Write C\(x\)"),
        ({"x": SIZES}, {"reference": {"x": "huge"}}, "reference level 'huge'"),
        ({"y": SIZES}, {}, "'y' has 3 values"),
        ({"y": SIZES}, {"model": "ordinal"}, "order="),
        ({"y": SIZES}, {"model": "ordinal", "order": ["low", "mid"]}, "'high', which the order given leaves out"),
    ],
)
def test_bad_tables_and_options_are_refused(change, options, message):
    with pytest.raises(InputError, match=message):
        blocks(prepare("y ~ x", {"y": Y, "x": [1, 2, 3, 4]} | change, **options))


def test_a_repeated_column_name_is_refused_only_if_used():
    frame = pd.DataFrame(np.c_[Y, Y, Y], columns=["y", "x", "x"])
    assert prepare("y ~ 1", frame).rows.table.n_rows == 4
    with pytest.raises(InputError, match="More than one column is named 'x'"):
        prepare("y ~ x", frame)


def test_crossing_two_id_columns_is_refused():
    ids = np.arange(2000)
    with pytest.raises(InputError, match=r"4,000,000 columns.*C\(i\):C\(j\)"):
        prepare("y ~ C(i):C(j)", {"y": ids % 2, "i": ids, "j": ids})


def test_interactions_too_large_for_memory_are_refused_before_they_are_built():
    data = {"y": np.arange(200_000) % 2} | dict.fromkeys(range(120), np.ones(200_000))
    with pytest.raises(InputError, match="7,140 columns of 200,000 rows, or 11 GB"):
        blocks(prepare("y ~ (.)**2", data))


def test_prediction_matches_names_and_equal_levels():
    data = sample()
    prepared = prepare("y ~ x + C(k)", data)
    for k in (data["k"] * 1.0, data["k"].astype(str), pd.Categorical(data["k"], [4, 3, 2, 1])):
        assert_array_equal(prepared.design.encode({"k": k, "b": k, "x": data["x"]}).dense(), matrix(prepared))
    assert prepared.design.encode({"k": [], "x": []}).dense().shape == (0, 5)
    with pytest.raises(InputError, match="no column 'k'"):
        prepared.design.encode({"x": [1]})


def test_rows_that_cannot_be_scored_raise_or_get_a_reason():
    design = prepare("y ~ log(z) + a", sample()).design
    new = {"z": [1, None, 1, 0, "n/a", np.inf], "a": ["p", "p", "new", "q", "q", "q"]}
    encoded = design.encode(new, "none")
    assert encoded.reasons.tolist() == [
        None,
        "column 'z' is missing",
        "column 'a' has the unseen level 'new'",
        "log(z) is infinite where 'z' is 0",
        "column 'z' is not a number ('n/a')",
        "column 'z' is infinite",
    ]
    assert_array_equal(encoded.linear_predictor(np.ones(4)), [1] + [np.nan] * 5)
    with pytest.raises(InputError, match="Column 'a' has the unseen level 'new' in row 3 "):
        design.encode({name: values[:3] for name, values in new.items()})


def test_a_counterfactual_sets_one_variable_in_every_row():
    data = sample()
    design = prepare("y ~ a * x", data).design
    expected = design.encode(data | {"a": ["q"] * 90, "x": [2.0] * 90}).dense()
    assert_array_equal(design.encode(as_table(data).assign("a", "q").assign("x", 2)).dense(), expected)


def test_columns_without_a_formula():
    frame = pd.DataFrame({0: [1.0, 2, 3, 4], ("a", 1): [True, False] * 2, "size": SIZES})
    design, encoded = prepare_columns(frame)
    assert design.column_names == ["Intercept", "0", "('a', 1)", "size[T.low]", "size[T.mid]"]
    assert encoded.dense()[1].tolist() == [1, 2, 0, 1, 0]
    assert_array_equal(design.encode(frame.iloc[:, ::-1], "all").dense(), encoded.dense())
    for options in ({"all_levels": True}, {"intercept": False}):
        assert prepare_columns(frame, **options)[0].column_names[-3:] == ["size[high]", "size[low]", "size[mid]"]
    for name in ("size", 0):
        holed = frame.copy()
        holed.loc[2, name] = None
        with pytest.raises(InputError, match=rf"Column '{name}' is missing \(NaN\) in row 3 "):
            prepare_columns(holed)


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame])
def test_columns_read_on_threads_are_the_same(make, monkeypatch):
    data = make({"y": [0, 1, 1, 0, 1], "x": [1.0, None, 3.0, 4.0, 5.0], "a": ["u", "v", "v", None, "u"]})
    serial = prepare("y ~ x + a", data)
    monkeypatch.setattr("logitkit.design.tables.MIN_THREADED_CELLS", 0)
    threaded = prepare("y ~ x + a", data, n_jobs=2)
    assert threaded.notes == serial.notes
    assert_array_equal(matrix(threaded), matrix(serial))


def test_a_subclass_of_a_series_keeps_its_declared_order():
    class Labelled(pd.Series):
        pass

    data = {"y": Y, "size": Labelled(pd.Categorical(SIZES, ["low", "mid", "high"]))}
    assert prepare("y ~ size", data).design.column_names == ["Intercept", "size[T.mid]", "size[T.high]"]
