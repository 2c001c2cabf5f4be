"""A paper's table: its figures are the fits' own, and its labels stay text in every format."""

import html
import json
import pickle
import re
import shutil
import subprocess
import warnings

import docx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import logitkit as lk
from logitkit.render import format_interval
from tests import recorded
from tests.cli.running import run
from tests.formula.cases import fit_model, simulated

DATA = simulated(n_rows=480)
FIT = fit_model("logit", DATA)
LIMITS = ["odds_ratio", "lower", "upper"]
HOSTILE = ["50% & $x^2$ #1 _a_ {b} ~", r"\input{absent} \\ \end{table}", "<script>a</script> | *b* `c`", "[1] ≥ β -- é"]


def column(table, heading):
    """Its cells that are not empty, without the total."""
    place = table.headings.index(heading)
    return [row[place] for row in table.rows[:-1] if row[place]]


def figures(cells):
    return np.array([re.findall(r"-?\d+\.\d+", cell) for cell in cells if "reference" not in cell], float)


def ratios(fit, **options):
    return fit.odds_ratios(**options).dropna(subset="lower").iloc[:, -4:-1].to_numpy()


def test_the_cells_are_those_of_a_journal():
    births = recorded.read("birthwt.csv")
    fits = {"A": lk.logit("low ~ smoke", births), "B": lk.logit("low ~ smoke + age", births)}
    table = lk.table(fits, labels={"smoke": "Smoking", ("smoke", True): "Yes", "0": "No", "age": None}, per={"age": 5})
    assert table.headings == ["Variable", "Events/N (%)", "A: OR (95% CI)", "A: p", "B: OR (95% CI)", "B: p"]
    # The 2 x 2 table's own ratio is 30 * 86 / (44 * 29), with Woolf's limits.
    assert [row[:4] for row in table.rows] == [
        ["Smoking", "", "", ""],
        ["No", "29/115 (25.2)", "1 (reference)", ""],
        ["Yes", "30/74 (40.5)", "2.02 (1.08 to 3.78)", "0.028"],
        ["age, per 5", "", "", ""],
        ["Total", "59/189 (31.2)", "", ""],
    ]
    assert "Logistic regression by maximum likelihood; Wald tests and limits, model-based errors." in table.notes


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("logit", {"weights": "w", "cluster": "site"}),
        ("logit", {"weights": "n", "weight_type": "sampling", "subset": "x > -1 and z > 0"}),
        ("cloglog", {}),
        ("log", {"cov": "HC1"}),
        ("trials", {}),
        ("firth", {}),
        ("ordinal", {}),
        ("conditional", {}),
    ],
)
def test_a_crude_ratio_is_that_of_the_variable_alone_on_the_same_rows(name, options):
    data = DATA.assign(z=DATA.z.where(DATA.index % 9 > 0))
    fit = fit_model(name, data, "ns(x, 3) + z + g", **options)
    between = {"x": (0, 1)}
    table = lk.table(fit, crude=True, between=between, level=0.9, decimals=6)
    crude, adjusted = (column(table, heading) for heading in table.headings if heading.endswith("R (90% CI)"))
    same = data if "subset" in options else data.dropna()  # incomplete rows stay in a survey's design
    alone = [
        ratios(fit_model(name, same, term, **options), level=0.9, between=between if "x" in term else None)
        for term in ("ns(x, 3)", "z", "g")
    ]
    assert figures(crude) == pytest.approx(np.vstack(alone), abs=1e-6)
    assert figures(adjusted) == pytest.approx(ratios(fit, level=0.9, between=between), abs=1e-6)


@pytest.mark.parametrize("stream", [False, True])
def test_crude_ratios_in_a_survey_match_svyglm(stream):
    expected = json.loads((recorded.DATA / "prediction/cases.json").read_text())["crude_in_survey"]
    design = {"weights": "w", "strata": "stratum", "cluster": "psu", "stream": stream}
    table = lk.table(
        lk.logit("chol ~ race + age + sex", recorded.data_path("nhanes.csv"), **design), crude=True, decimals=6
    )
    assert figures(column(table, "Crude: OR (95% CI)")) == pytest.approx(np.vstack([*expected.values()]), abs=1e-6)
    assert table.rows[-1][1] == "787/7,846 (10.0)"
    assert re.search("design-based.*15 strata.*unweighted", " ".join(table.notes))


def test_each_class_has_its_columns():
    table = lk.table(fit_model("multinomial", DATA, "x + g"), crude=True, decimals=6, variables="g")
    alone = ratios(fit_model("multinomial", DATA, "g"))
    assert figures(column(table, "grade: 2 vs 0: Crude: OR (95% CI)")) == pytest.approx(alone[2:4], abs=1e-6)
    assert table.rows[-1][table.headings.index("grade: 3 vs 0: Events/N (%)")].startswith(f"{sum(DATA.grade == 3)}/480")
    assert "Ratios are adjusted for x." in table.notes


def test_crude_ratios_need_neither_main_effects_nor_an_intercept():
    table = lk.table(fit_model("logit", DATA, "0 + g + x:g"), crude=True, decimals=6, labels={"g": "G", "b": "Bee"})
    alone = [ratios(fit_model("logit", DATA, term)) for term in "gx"]
    assert figures(column(table, "Crude: OR (95% CI)")) == pytest.approx(np.vstack(alone), abs=1e-6)
    assert "where G = Bee" in column(table, "Variable")


def test_a_pooled_fit_has_pooled_crude_ratios():
    sets = [DATA.assign(x=DATA.x + np.random.default_rng(k).normal(0, 0.5, len(DATA))) for k in range(4)]
    full, alone = (lk.pool([fit_model("logit", each, terms) for each in sets]) for terms in ("x + g", "x"))
    table = lk.table(full, crude=True, decimals=6)
    assert figures(column(table, "Crude: OR (95% CI)")[:1]) == pytest.approx(ratios(alone), abs=1e-6)
    assert figures(column(table, "Adjusted: OR (95% CI)")) == pytest.approx(ratios(full), abs=1e-6)
    assert "Rubin" in " ".join(table.notes)


def test_fits_to_different_rows_share_their_lines_and_have_their_own_totals():
    fits = [
        fit_model("logit", rows, "ns(x, 2) + g", reference={"g": g}) for rows, g in [(DATA, "a"), (DATA[:300], "b")]
    ]
    table = lk.table(fits, p_values=False)
    assert len(table.rows) == 6
    assert [row[2:].count("1 (reference)") for row in table.rows[2:5]] == [1, 1, 0]
    assert [cell.split()[0] for cell in table.rows[-1][2:]] == [f"{DATA.y.sum()}/480", f"{DATA.y[:300].sum()}/300"]
    assert "differ in their rows" in table.notes[-1]


def test_a_saved_or_penalised_or_aliased_fit_shows_what_it_has():
    assert lk.table(pickle.loads(pickle.dumps(FIT))).rows == lk.table(FIT).rows
    assert lk.table(fit_model("logit", DATA, alpha=1)).headings[2:] == ["OR"]
    with pytest.warns(lk.AliasingWarning):
        aliased = fit_model("logit", DATA.assign(v=2 * DATA.x), "x + v")
    assert column(lk.table(aliased), "OR (95% CI)")[-1] == "not estimable"


def test_a_crude_fit_that_is_separated_says_so():
    data = DATA.assign(y=DATA.y.where(DATA.g != "c", 1))
    with pytest.warns(lk.SeparationWarning):
        notes = lk.table(fit_model("logit", data, "x + g"), crude=True).notes
    assert "as the outcome is separated" in notes[1]
    assert notes[-1].endswith("Those of x are by maximum likelihood.")


def test_frames_put_each_estimate_with_its_limits():
    risks = FIT.risks("g").iloc[1]
    risk, difference = (
        [100 * risks[name + end] for end in ("", "_lower", "_upper")] for name in ("risk", "difference")
    )
    rows = lk.table(FIT.risks("g")).rows
    assert rows[1][2:4] == ["0 (reference)", "1 (reference)"]
    assert rows[2][:3] == ["b", *("{:.1f} ({:.1f} to {:.1f})".format(*x) for x in (risk, difference))]
    subgroups = FIT.subgroups("x", by=["g"])
    table = lk.table(subgroups, labels={"g": "Group"})
    assert [table.rows[0][0], table.rows[0][-1]] == ["Group", f"{subgroups.p_interaction[0]:.3f}"]
    assert figures(row[-3] for row in table.rows[1:]) == pytest.approx(subgroups[LIMITS].to_numpy(), abs=0.005)


@pytest.mark.parametrize(
    ("numbers", "text"),
    [
        ((1.004, 0.75, 1.449), "1.00 (0.75 to 1.45)"),
        ((1.0023, 1.0001, 1.0044), "1.002 (1.000 to 1.004)"),
        ((0.003, 0.00002, 0.4), "0.003 (0.00002 to 0.400)"),
        ((2500.0, 3.0, np.inf), "2,500.00 (3.00 to ∞)"),
        ((3e12, 0.5, 2e30), "3.0e+12 (0.50 to 2.0e+30)"),
        ((0.5, np.nan, np.nan), "0.50"),
    ],
)
def test_no_interval_prints_as_a_point_or_a_false_zero(numbers, text):
    assert format_interval(*numbers) == text


def hostile_table(n_rows=4):
    data = DATA.assign(g=np.array(HOSTILE)[DATA.index % 4])
    table = lk.table({HOSTILE[0]: fit_model("logit", data, "g")}, crude=True, title=HOSTILE[1], notes=HOSTILE[2])
    return table, lk.table({"variable": HOSTILE * (n_rows // 4), "n": range(n_rows)}, title="Table 3. Long")


def test_word_holds_every_cell_as_text(tmp_path):
    table, other = hostile_table()
    table.save(tmp_path / "t.DOCX", other)
    document = docx.Document(tmp_path / "t.DOCX")
    first, second = ([[cell.text for cell in row.cells] for row in each.rows] for each in document.tables)
    assert first[0] == ["", "", "Crude", "Crude", HOSTILE[0], HOSTILE[0]]
    assert (first[2:], second[1:]) == (table.rows, other.rows)
    assert {HOSTILE[1], *table.notes} <= {paragraph.text for paragraph in document.paragraphs}


@pytest.mark.skipif(not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and Poppler")
def test_latex_compiles_and_prints_its_labels(tmp_path):
    table, long = hostile_table(80)
    table.save(tmp_path / "t.tex", long)
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx,longtable}"
    (tmp_path / "paper.tex").write_text(preamble + r"\begin{document}\input{t}\end{document}")
    subprocess.run(
        ["pdflatex", "-halt-on-error", "-no-shell-escape", "paper"], cwd=tmp_path, capture_output=True, check=True
    )
    text = subprocess.run(["pdftotext", "paper.pdf", "-"], cwd=tmp_path, capture_output=True, text=True).stdout
    assert text.count(r"\input{absent}") == 22
    assert text.count("<script>a</script>") == 22
    assert "Table 2: Long" in text


@given(st.text(min_size=1))
def test_any_label_stays_in_its_cell(label):
    table = lk.table(pd.DataFrame({"name": [label], "value": [1.5]}, dtype=object), title=label)
    assert set(re.findall(r"</?(\w+)", table.to_html())) <= {
        "div",
        "p",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "span",
    }
    line = table.to_markdown().splitlines()[-1]
    assert re.sub(r"\\.", "", line).count("|") == 3
    assert re.sub(r"\\.", "", table.to_latex().split("\\midrule")[1]).count("&") == 1


def test_files_hold_what_the_methods_give(tmp_path):
    table, _ = hostile_table()
    for suffix, text in {"html": table._repr_html_(), "md": table.to_markdown(), "tex": table.to_latex()}.items():
        table.save(tmp_path / f"t.{suffix}")
        assert text in (tmp_path / f"t.{suffix}").read_text("utf-8")
    assert html.escape(HOSTILE[2]) in table.to_html()
    assert all(label in repr(table) for label in HOSTILE)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lk.table([]), "no fits"),
        (lambda: lk.table({"a": FIT, "b": lk.LogitRegression()}), "'b' is a LogitRegression"),
        (lambda: lk.table(lk.LogitRegression()), "infer"),
        (lambda: lk.table(FIT, per={"xx": 2}), "which no fit has"),
        (lambda: lk.table(FIT, variables=["q"]), "which no fit has"),
        (lambda: lk.table(FIT, labels=["a"]), "must be a dict"),
        (lambda: lk.table(FIT, decimals=-1), "whole number"),
        (lambda: lk.table(FIT.detached(), crude=True), "training data"),
        (lambda: lk.table(fit_model("logit", DATA, alpha=1), crude=True), "penalty"),
        (lambda: lk.table(fit_model("probit", DATA)), "margins"),
        (lambda: lk.table(fit_model("logit", DATA, "1")), "no variable"),
        (lambda: lk.table(FIT.margins(), crude=True), "apply to fits"),
        (lambda: lk.table(FIT.margins()[:0]), "no rows"),
        (lambda: lk.table(FIT).save("table.pdf"), "ends in none"),
    ],
)
def test_what_cannot_be_shown_is_refused(make, message):
    with pytest.raises(lk.InputError, match=message):
        make()


def test_the_command_writes_the_table(tmp_path):
    births, formula, path = recorded.data_path("birthwt.csv"), "low ~ smoke + race", tmp_path / "t.md"
    assert run("fit", births, formula, "--table", path, "--crude", "--label", "race=Race = R").code == 0
    expected = lk.table(lk.logit(formula, births), crude=True, labels={"race": "Race = R"})
    assert path.read_text("utf-8") == expected.to_markdown() + "\n"
    refused = run("fit", births, formula, "--table", tmp_path / "t.pdf")
    assert (refused.code, refused.out, list(tmp_path.iterdir())) == (1, "", [path])
    assert run("fit", births, formula, "--crude").code == 2


def test_a_separated_fit_shows_firths_ratios_with_profile_limits():
    """The figures are from a plain Firth fit and profile in R, with splines::ns."""
    rows = recorded.read("titanic.csv")
    rows["group"] = rows.sex.map({"female": "woman", "male": "man"}).mask(rows.age < 14, "child")
    with pytest.warns(lk.SeparationWarning, match="all 25 rows where group is 'child' and pclass is '2nd'"):
        fit = lk.logit("survived ~ ns(age, 3) + group * pclass", rows, reference={"group": "man", "pclass": "3rd"})
    found = fit.odds_ratios(between={"age": (20, 35, 50)}).fillna({"at": ""}).set_index(["level", "at"])
    assert found.odds_ratio["50 vs 20", ""] == pytest.approx(0.504193962)
    assert [*found.loc["woman", "pclass = 3rd"][3:6]] == pytest.approx([4.83037294, 3.02043779, 7.78627206], rel=1e-5)
    assert [*found.loc["child", "pclass = 2nd"][1:4]] == pytest.approx([25, 25, 230.653187])
    assert "Dropped 263 of 1,309 rows with missing values (age: 263)." in fit.notes
    table = lk.table(fit)
    assert "4.83 (3.02 to 7.79)" in column(table, "OR (95% CI)")
    assert "Firth's penalised likelihood, as the outcome is separated" in table.notes[1]


@pytest.mark.parametrize(
    ("groups", "said"),
    [("+ (1 | site)", "groups have the same effects.*sd of Intercept"), ("| site", "Absorbed: site")],
)
def test_effects_by_group_stay_in_the_crude_fits_and_are_named(groups, said):
    data = DATA.assign(y=1 * (DATA.grade + DATA.site % 3 > 2))
    with warnings.catch_warnings(action="ignore"):  # of groups that have one outcome
        fit, alone = (lk.logit(f"y ~ {terms} {groups}", data) for terms in ("x + g", "g"))
        table = lk.table(fit, crude=True, variables="g", decimals=6)
    assert figures(column(table, "Crude: OR (95% CI)")) == pytest.approx(
        alone.odds_ratios()[1:][LIMITS].to_numpy(), abs=1e-5
    )
    assert figures(column(table, "Adjusted: OR (95% CI)")) == pytest.approx(
        fit.odds_ratios()[2:][LIMITS].to_numpy(), abs=1e-6
    )
    assert re.search(said, " ".join(table.notes))


def test_learnt_bins_carry_their_caution():
    assert "learnt from the outcome" in lk.table(fit_model("logit", DATA, "bin(x)")).notes[-1]


def test_a_word_table_too_wide_for_its_page_wraps_intervals_and_not_p_values(tmp_path):
    lk.table([FIT] * 7).save(tmp_path / "wide.docx")
    (table,) = docx.Document(tmp_path / "wide.docx").tables
    for column in list(table.columns)[1:]:
        longest = max(len(word) for cell in column.cells[1:] for word in cell.text.split())
        assert column.width.pt >= 10.8 + 3 * longest  # two margins, and digits in 6-point type


@pytest.mark.parametrize("model", ["absorbed", "conditional"])
def test_a_ratio_of_odds_ratios_is_called_one(model, tmp_path):
    rng = np.random.default_rng(0)
    unit, year = np.divmod(np.arange(1200), 6)
    rows = pd.DataFrame({"unit": unit, "year": year, "treat": unit % 2, "post": year // 3, "x": rng.normal(size=1200)})
    rows["y"] = 1 * (rng.logistic(size=1200) < rows.treat * rows.post - 0.3)
    if model == "absorbed":
        fit = lk.logit("y ~ x + treat:post | unit + year", rows)
    else:
        fit = lk.conditional("y ~ x + post + treat:post", rows, strata="unit")
    ratios = fit.odds_ratios().dropna(subset="note")
    assert ratios.odds_ratio.to_numpy() == pytest.approx(np.exp(fit.coef[-1]))
    assert ratios.variable.tolist() == (["treat", "post"] if model == "absorbed" else ["treat"])
    table = lk.table(fit, labels={"post": "Later"})
    assert "ratio of ratios, Later = 1 vs 0" in column(table, "Variable")
    assert "divided by its ratio at the second" in table.notes[-1]
    assert "ratio of ratios, post = 1 vs 0" in [x.get_text() for x in lk.plots.plot_forest(fit).get_yticklabels()]
    fit.report(tmp_path / "fit.html")
    said = r"Where post = 1 vs 0, the odds ratio of y = 1 when treat is 1 rather than 0[^(]*\(ratio of odds ratios"
    assert re.search(said, (tmp_path / "fit.html").read_text())
    assert "ratio of ratios" not in str(lk.table(lk.logit("y ~ treat * post", rows)))


@pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning")
def test_a_survey_s_subgroups_say_that_counts_are_unweighted_and_which_refit_is_firth_s():
    rows = DATA.assign(sw=np.linspace(0.5, 3, 480), t=DATA.index % 2, rare=(DATA.index < 40) & (DATA.y == 1))
    fit = lk.logit("y ~ t + x", rows, weights="sw")
    table = lk.table(fit.subgroups("t", by=["g", "rare"]), labels={"rare": "Rare"})
    assert table.notes[1:3] == [
        "Counts and their percentages are unweighted.",
        "Rare: Firth's estimate, since the outcome is separated in a subgroup.",
    ]
    assert "Note" not in table.headings
    assert "Firth's" in lk.table(lk.logit("y ~ t + x", rows, firth=True).subgroups("t", by="g")).notes[1]
    assert "note" not in lk.logit("y ~ t + x", rows).subgroups("t", by="g")


def test_a_table_of_margins_says_what_it_estimates():
    assert "average marginal effects on the probability" in lk.table(FIT.margins()).notes[-1]
    assert "marginal" not in str(lk.table(FIT.coefficients()))


@pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning")
def test_labels_reach_the_footnotes():
    rows, labels = DATA.assign(arm=np.tile(["c", "t", "t"], 160)), {"site": "Clinic", "arm": "Arm", "t": "Drug"}
    mixed = " ".join(lk.table(lk.logit("y ~ arm + (arm | site)", rows), labels=labels).notes)
    assert re.search(r"of Clinic\..*Random: Clinic: .*sd of Arm\[T.Drug\]", mixed)
    assert "clusters of Clinic" in " ".join(lk.table(lk.logit("y ~ arm", rows, cluster="site"), labels=labels).notes)
