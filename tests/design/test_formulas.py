"""Names, order and values of design columns, against formulaic's own matrices and R's recorded terms."""

import numpy as np
import pandas as pd
import pytest
from formulaic import model_matrix
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from logitkit.dataset.from_table import prepare
from logitkit.design import design_from_data, design_to_data
from logitkit.errors import InputError
from tests.design.samples import blocks, matrix, sample
from tests.recorded import FAULTS, REFERENCE, read

DATA = pd.DataFrame(sample())


def assert_matches_formulaic(right):
    # Formulaic 1.1 does not know the text type of pandas 3.
    expected = model_matrix(right, DATA.astype(dict.fromkeys("abc", object)))
    if not expected.shape[1]:
        return
    prepared = prepare(f"y ~ {right}", DATA)
    assert prepared.design.column_names == list(expected.columns)
    assert_allclose(matrix(prepared), expected.to_numpy(float), atol=1e-11)


@pytest.mark.parametrize(
    "right",
    [
        *["1", "x + z", "a * b + x", "0 + a + b", "a:b", "0 + a:b", "a / x", "a:x", "x:a + b - 1", "a:b:c", "b %in% a"],
        *["x - 0", "x + -z + z", "x - -z", "x + (0 + z)", "(-x + z):a", "[a + x]:z", "a:b * x", "a / b:x", "(1 + x):a"],
        *["(a + b + x)**2", "(a + b + c)^3 - a:b", "x:z:a + a", "a + a:b + a:b:c", "-1 + x + a:x", "flag + C(flag)"],
        *["C(k) * x", "C(a, Treatment('q'))", "0 + C(a, Treatment('q'))", "C(a, contr.treatment(base='r')):x + x"],
        *["C(a, levels=['r', 'p', 'q'])", "log(z) + exp(x) + np.sqrt(z) + log10(z)", "I(x**2) + {x+1} + I(x>0)"],
        *["C(x > 0)", "I(a == 'q')", "center(x) * scale(z)", "I(center(x)**2)", "scale(center(x)**2)"],
        *["poly(x, 3)", "poly(x, 2, raw=True)", "poly(scale(z), 2)", "poly(x, 2):a", "a:poly(x, 2)"],
        *["a * poly(x, 2) * b", "poly(x, 2):poly(z, 2)", "bs(x, df=6)", "bs(z, knots=[1, 2], degree=2)", "bs(x)"],
        *["cr(x, df=4)", "cr(x, df=3, constraints='center')", "`my z` + log(`my z`) + Q('my z'):a", "年齢 + log(年齢)"],
    ],
)
def test_columns_match_formulaic(right):
    assert_matches_formulaic(right)


TERMS = st.recursive(
    st.sampled_from(["a", "b", "c", "x", "z"]),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from("++**::/"), inner) | st.builds("({})**2".format, inner)
    ),
    max_leaves=6,
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.sampled_from(["", "0 + "]), TERMS, st.sampled_from(["", " - a", " - a:b"]))
def test_any_algebra_matches_formulaic(start, terms, end):
    assert_matches_formulaic(start + terms + end)


@pytest.mark.parametrize("case", [*REFERENCE.values(), *FAULTS.values()], ids=lambda case: case["name"])
def test_recorded_cases_have_their_terms_rows_and_errors(case):
    names = ("weights", "trials", "offset", "cluster", "strata", "order")
    options = {name: value for name, value in case["options"].items() if name in names}
    expect, data = case["expect"], read(case["data"])
    if "error" in expect:
        with pytest.raises(InputError, match=expect["error"][0]):
            matrix(prepare(case["formula"], data, model=case["model"], **options))
        return
    prepared = prepare(case["formula"], data, model=case["model"], **options)
    assert prepared.design.column_names == expect["terms"]
    assert prepared.rows.table.n_rows == expect.get("nobs", prepared.rows.table.n_rows)
    if "classes" in expect:
        assert list(prepared.design.classes) == expect["classes"]


def test_dot_leaves_out_the_outcome_and_side_columns():
    prepared = prepare("I(k > 1) ~ . - a", DATA[["k", "x", "z", "a", "b"]], weights="z")
    assert list(prepared.design.term_columns) == ["x", "b"]


def test_a_caret_inside_a_function_is_a_power():
    prepared = prepare("y ~ 0 + I(2*x^2 + 1) + I((2*x)^2)", DATA)
    assert prepared.design.column_names == ["I(2 * x ^ 2 + 1)", "I((2 * x) ^ 2)"]
    assert_allclose(matrix(prepared), np.c_[2 * DATA.x**2 + 1, 4 * DATA.x**2])


@pytest.mark.parametrize("name", ["class", "lambda", "Sepal.Length", "µg", "आयु", "_0", "log", "C"])
def test_awkward_names_need_no_quotes(name):
    prepared = prepare(f"y ~ {name} + log({name})", {"y": DATA.y, name: DATA.z})
    assert prepared.design.column_names == ["Intercept", name, f"log({name})"]
    assert_allclose(matrix(prepared)[:, 2], np.log(DATA.z))


@pytest.mark.parametrize("name", [".", "1", "a:b", "it's", "x ~ y", "price ($)", "2^n"])
def test_any_name_can_be_quoted(name):
    prepared = prepare(f"y ~ `{name}` + log(`{name}`)", {"y": DATA.y, name: DATA.z})
    assert_allclose(matrix(prepared)[:, 1:], np.c_[DATA.z, np.log(DATA.z)])


def test_conditions_combine():
    prepared = prepare("y ~ 0 + I(a in ['p', 'r'] and not x > 0) + I((k == 1) | (b != 'u'))", DATA)
    expected = np.c_[DATA.a.isin(["p", "r"]) & (DATA.x <= 0), (DATA.k == 1) | (DATA.b != "u")]
    assert_allclose(matrix(prepared), expected)


def test_a_sum_of_thousands_of_columns_is_read():
    names = [f"x{j}" for j in range(3000)]
    prepared = prepare("y ~ " + " + ".join(names), {"y": [0, 1]} | dict.fromkeys(names, np.ones(2)))
    assert prepared.design.column_names[1:] == names


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ flga", "Did you mean 'flag'"),
        ("y ~ log(X)", "Did you mean 'x'"),
        ("y ~ sqr(z)", "Did you mean 'sqrt'"),
        ("y ~ factor(k)", r"Use C\(\)"),
        ("y ~ ns(x, dff=3)", "Did you mean 'df'"),
        ("x + z", "outcome ~ predictors"),
        ("y ~", "outcome ~ predictors"),
        ("y + k ~ x", "one column"),
        ("cbind(y, k) ~ x", "trials="),
        ("y ~ y + x", "also a predictor"),
        ("y ~ x +", "Cannot read"),
        ("y ~ x z", "lacks an operator before 'z'"),
        ("y ~ (x + z", "lacks an operator or '.' at its end"),
        ("y ~ log(x", "never closed"),
        ("y ~ `x", "never closed"),
        ("y ~ x + 0:z", "0 is not a term"),
        ("y ~ (x + z)^2^2", "from 1 to 8"),
        ("y ~ splines::ns(x, 3)", "package's name"),
        ("y ~ x & a", "no operator"),
        ("y ~ x ~ a", "only one"),
        ("y ~ (x] / a", "closes nothing"),
        ('y ~ I("' + '\\"' * 50_000 + ")", "Cannot read"),
        ("y ~ 0", "nothing to estimate"),
        ("y ~ log(a)", "'a' is not a number"),
        ("y ~ log(x)", r"log\(x\) is undefined where 'x' is -"),
        ("y ~ poly(k, 4)", "distinct values"),
        ("y ~ I(2 * poly(x, 2))", "inside another"),
        ("y ~ C(a, Sum)", "only treatment"),
        ("y ~ __import__('os').system('true')", "no function '__import__'"),
        ("y ~ I([v for v in x])", "Cannot read"),
        ("y ~ eval('1')", "no function 'eval'"),
        ("y ~ (x + z)**99999", "from 1 to 8"),
        ("y ~ poly(x, 1000000)", "from 1 to 12"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, "nested"),
        ("y ~ " + "log(" * 60 + "x" + ")" * 60, "nested"),
        ("y ~ " + "*".join(f"I(x + {j})" for j in range(40)), "8 factors"),
        ("y ~ (" + "+".join(f"I(x + {j})" for j in range(100)) + ")**5", "too many terms"),
        ("y ~ " + "x + " * 100_000, "characters"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_formula_gets_a_clear_refusal(formula, message):
    with pytest.raises(InputError, match=message):
        blocks(prepare(formula, DATA))


WORDS = [*"xzak()[]{}`'\"+-*/:^~.,=<>%|&\\ 012", "**", "in", " not ", "1e308", "log(", "I(", "C(", "ns(", "bs(", "cr("]
WORDS += ["poly(", "scale(", "df=", "knots=", "levels=", "Treatment(", "True", "None", "x, ", "(x)", " + "]


@settings(max_examples=400, deadline=None, derandomize=True)
@given(st.text(max_size=20) | st.lists(st.sampled_from(WORDS), max_size=10).map("".join))
def test_arbitrary_text_gives_a_valid_design_or_a_clear_error(text):
    for formula in (f"y ~ {text}", f"y ~ I({text})", f"y ~ ns(x, {text})", f"y ~ C(a, {text})", f"{text} ~ x"):
        try:
            prepared = prepare(formula, DATA)
        except InputError:
            continue
        assert np.isfinite(matrix(prepared)).all()
        assert design_from_data(design_to_data(prepared.design)) == prepared.design


def test_a_design_describes_its_terms():
    prepared = prepare("y ~ a * log(z) + ns(x, 3) + C(k)", DATA)
    design = prepared.design
    assert design.term_columns == {
        "a": range(1, 3),
        "log(z)": range(3, 4),
        "ns(x, 3)": range(4, 7),
        "C(k)": range(7, 10),
        "a:log(z)": range(10, 12),
    }
    assert design.term_variables["a:log(z)"] == ("a", "z")
    assert design.variables == {"a": "text", "z": "number", "x": "number", "k": "integer"}
    assert list(design.categories) == ["a", "k"]
    assert design.categories["k"].codes(prepared.rows.table).tolist() == list(DATA.k - 1)


@pytest.mark.parametrize("label", ["(0, 10]", "[18,25)", "a)b", "x`y", "{z}", "it's"])
def test_quoted_text_may_hold_brackets(label):
    data = {"y": [0, 1, 1, 0], "g": [label, "A", label, "B"], "it's": [1, 2, 3, 5]}
    prepared = prepare(f"y ~ `it's` + C(g, Treatment({label!r})) + {{g == {label!r}}}", data)
    assert matrix(prepared)[:, 2:].T.tolist() == [[0, 1, 0, 0], [0, 0, 0, 1], [1, 0, 1, 0]]
