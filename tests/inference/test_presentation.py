"""Odds ratios, the summary and exports."""

import html
import re

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rich.cells import cell_len

from logitkit import InputError
from logitkit.formula import logit
from logitkit.render import format_number, to_html, to_markdown
from tests.formula.cases import MODELS, fit_model, simulated
from tests.recorded import read

DATA = simulated()


def test_odds_ratios_have_reference_rows_counts_and_units():
    fit = logit("low ~ age + race + smoke", read("birthwt.csv"), reference={"race": "white"})
    table = fit.odds_ratios(per={"age": 10})
    assert table.level.tolist() == ["per 10", "white (reference)", "black", "other", "0 (reference)", "1"]
    assert (table.n.tolist(), table.events.tolist()) == ([189, 96, 26, 67, 115, 74], [59, 23, 11, 25, 29, 30])
    estimated, units = table.iloc[[0, 2, 3, 5]], np.array([10, 1, 1, 1])
    assert_allclose(estimated.odds_ratio, np.exp(units * fit.coef[1:]))
    assert_allclose(estimated[["lower", "upper"]], np.exp(units[:, None] * fit.conf_int()[1:]))
    assert table.odds_ratio[[1, 4]].tolist() == [1, 1]


def test_a_spline_has_one_ratio_between_two_values():
    fit = logit("y ~ ns(x, 3) * g", DATA)
    table = fit.odds_ratios(between={"x": (-1, 1)}, at={"g": "b", "x": 0})
    assert table[["level", "at"]].values.tolist()[:2] == [["1 vs -1", "g = b"], ["a (reference)", "x = 0"]]
    low, high = fit.linear_predictor({"x": [-1, 1], "g": ["b", "b"]})
    assert table.odds_ratio[0] == pytest.approx(np.exp(high - low))
    assert fit.odds_ratios().level[0] == "{:.3g} vs {:.3g}".format(*DATA.x.quantile([0.75, 0.25]))
    with pytest.raises(InputError, match="Use between="):
        fit.odds_ratios(per={"x": 2})
    with pytest.raises(InputError, match="not a variable"):
        fit.odds_ratios(per={"q": 2})
    with pytest.raises(InputError, match="'g' has no level 'q'"):
        fit.odds_ratios(at={"g": "q"})


def test_several_values_are_each_compared_with_the_first():
    fit = logit("y ~ ns(x, 3)", DATA)
    table, eta = fit.odds_ratios(between={"x": [0, -1, 1]}), fit.linear_predictor({"x": [0, -1, 1]})
    assert table.level.tolist() == ["-1 vs 0", "1 vs 0"]
    assert_allclose(table.odds_ratio, np.exp(eta[1:] - eta[0]))
    for wrong in (1, [1], "ab", [(0, 1), (0, 2)]):
        with pytest.raises(InputError, match="two or more values"):
            fit.odds_ratios(between={"x": wrong})


@pytest.mark.parametrize("at", [{}, {"g": ["c", "a", "c"]}])
def test_ratios_in_an_interaction_count_the_rows_with_their_levels(at):
    data = DATA.assign(s=1 * (DATA.z > DATA.z.median()))
    fit = logit("y ~ g * s + x * g + x * s", data, weights="w", reference={"g": "b"})
    table = fit.odds_ratios(at=at)
    assert len(table) == 3 * 2 + 2 * 3 + 3 * 2
    for row in table.itertuples():
        levels = dict(re.findall(r"([gs]) = (\w)", row.at))
        levels |= {} if row.variable == "x" else {row.variable: row.level[0]}
        rows = data[(data.g == levels["g"]) & (data.s == int(levels["s"]))]
        assert (row.n, row.events) == (rows.w.sum(), rows.w @ rows.y)
    assert fit.detached().odds_ratios().n.isna().all()


def test_a_streamed_fit_counts_its_crossings(tmp_path):
    DATA.to_parquet(tmp_path / "rows.parquet")
    streamed, held = (logit("y ~ g * I(x > 0)", tmp_path / "rows.parquet", stream=on) for on in (True, False))
    assert streamed.odds_ratios()["n"].to_list() == held.odds_ratios()["n"].to_list()
    assert held.odds_ratios()["n"].sum() == 2 * len(DATA)


def test_a_ratio_at_one_level_keeps_its_counts_without_the_rows():
    table = logit("y ~ x * g", DATA, reference={"g": "b"}).detached().odds_ratios()
    assert table["at"][:3].tolist() == ["g = a", "g = b", "g = c"]
    assert table.n.tolist() == DATA.g.value_counts()[list("abcbac")].tolist()


def test_a_pandas_index_of_labels_is_exported():
    table = logit("y ~ x", DATA).coefficients()
    assert (
        to_markdown(table.set_index("term")) == to_markdown(table) == to_markdown(table.set_index("term", drop=False))
    )
    assert "index" not in to_markdown(table[1:])


def test_other_libraries_names_point_to_ours():
    fit = logit("y ~ x", DATA)
    with pytest.raises(AttributeError, match="Use se"):
        _ = fit.bse
    assert not hasattr(fit, "nonsense")


@pytest.mark.parametrize("name", MODELS)
def test_predict_without_a_table_scores_the_rows_used(name):
    options = {} if "multinomial" in name else {"offset": "off"}
    data = DATA.assign(x=DATA.x.where(DATA.index > 2), off=DATA.off / 100)
    fit = fit_model(name, data, **options)
    assert_allclose(fit.predict(), fit.predict(data[3:]))
    with pytest.raises(InputError, match="training data"):
        fit.detached().predict()


def test_ratios_do_not_depend_on_the_coding():
    tables = [logit(f"y ~ {terms}", DATA, firth=True).odds_ratios() for terms in ("x + g", "0 + scale(x) + g")]
    for column in ("odds_ratio", "lower", "upper", "p"):
        assert_allclose(tables[0][column], tables[1][column], rtol=1e-4)


def test_ratios_are_named_for_the_link():
    assert "risk_ratio" in fit_model("log", DATA).odds_ratios()
    with pytest.raises(InputError, match="probit"):
        fit_model("probit", DATA).odds_ratios()


@pytest.mark.parametrize("name", MODELS)
def test_every_summary_states_outcome_method_and_dropped_rows(name):
    fit = fit_model(name, DATA.assign(x=DATA.x.where(DATA.index > 2)))
    summary = fit.summary()
    for text in (summary, summary.to_markdown().replace("\\", ""), html.unescape(fit._repr_html_())):
        assert "Dropped 3 of 240 rows with missing values (x: 3)." in text
        assert ("Firth" if "firth" in name else "maximum likelihood") in text
        assert ("Outcome" if fit.estimates.model.family.has_several_classes else "Event") in text
        assert all(term in text for term in fit.terms)


def test_a_penalised_fit_has_no_p_values():
    fit = logit("y ~ x + g", DATA, alpha=1)
    assert fit.terms == ["Intercept", "x", "g[T.b]", "g[T.c]"]
    assert fit.summary().grid.header == ["term", "coef"]
    assert "p" not in {*fit.odds_ratios(), *fit.margins(), *fit.coefficients()}
    assert np.isnan([fit.se, fit.p]).all()
    for method in (fit.conf_int, fit.drop1, fit.vif, fit.influence):
        with pytest.raises(InputError, match="penalised"):
            method()


def test_wide_characters_keep_columns_aligned():
    data = DATA.assign(地域=DATA.g.map({"a": "a", "b": "東京都", "c": "a long label " * 5}))
    lines = logit("y ~ x + 地域", data).summary().split("\n\n")[2].splitlines()[2:]
    assert len({cell_len(line[: line.rindex(".")]) for line in lines}) == 1


def test_labels_stay_text():
    label = "<script>a|b</script> [x](http://y) *z* \x1b[31m\n"
    fit = logit("y ~ g", DATA.assign(g=DATA.g.replace("b", label)), reference={"g": "a"})
    assert "\x1b" not in fit.summary()
    for page in (fit.summary().to_html(), to_html(fit.odds_ratios())):
        assert "<script" not in page
        assert "<script>a|b" in html.unescape(page)
    lines = to_markdown(fit.odds_ratios()).splitlines()
    assert {len(re.findall(r"(?<!\\)\|", line)) for line in lines} == {9}
    assert not re.search(r"(?<!\\)[<\[*]", lines[3])


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.99996, "1.000"), (-1234.56, "-1,235"), (0.0012344, "0.001234"), (1e-9, "1.000e-09"), (0, "0")],
)
def test_numbers_keep_four_digits(value, text):
    assert format_number(value) == text


def test_text_that_is_only_compared_needs_a_value():
    fit = logit("y ~ I(x * (g == 'a'))", DATA)
    assert fit.odds_ratios(at={"g": "a"}).odds_ratio.tolist() == pytest.approx([np.exp(fit.coef[1])])
    with pytest.raises(InputError, match="Give one by at="):
        fit.odds_ratios()
