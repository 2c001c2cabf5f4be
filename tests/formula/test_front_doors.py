"""Options, files, refusals, and results without their data."""

import copy
import io
import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from logitkit import InputError, SeparationError, SeparationWarning
from logitkit.formula import conditional, logit, multinomial, ordinal
from logitkit.inference.fitting import refit
from tests.formula.cases import MODELS, fit_model, simulated

DATA = simulated()


def test_a_messy_file_fits_like_the_table(tmp_path):
    data = DATA[["y", "x", "g", "w"]].assign(y=np.where(DATA.y, "Yes", "No"))
    data.rename(columns={"x": " X "}).to_csv(tmp_path / "a.csv", sep=";", decimal=",", index=False)
    for formula in ("y ~ x + g", "y ~ x + ."):
        fit = logit(formula, tmp_path / "a.csv", weights="W", event="no", separator=";")
        assert_allclose(fit.coef, -logit("y ~ x + g", data, weights="w").coef)
        assert any("comma" in note for note in fit.notes)


def test_an_error_gives_the_row_of_the_file(tmp_path):
    (tmp_path / "a.csv").write_text("y,x\n0,1\n1,0\n0,2\n1,3\n")
    with pytest.raises(InputError, match="row 3 "):
        logit("y ~ log(x)", str(tmp_path / "a.csv"))


@pytest.mark.parametrize("level", ["a", "c"])
def test_an_empty_cell_is_named_even_at_the_reference(level):
    data = DATA.assign(y=DATA.y.where(DATA.g != level, 0), grade=DATA.grade.where(DATA.g != level, 3))
    with pytest.warns(SeparationWarning, match=f"'y' is 0 in all 80 rows where g is '{level}'"):
        assert logit("y ~ x + g", data).method == "firth"
    with pytest.raises(SeparationError, match=f"'grade' is 3 in all 80 rows where g is '{level}'"):
        ordinal("grade ~ x + g", data)
    with pytest.warns(SeparationWarning):
        assert "ridge" in ordinal("grade ~ x + g", data, on_separation="ridge").summary()
    assert f"where g is '{level}'" in logit("y ~ g", data, firth=True).notes[-1]


def test_an_empty_cell_of_an_interaction_or_one_class_is_named():
    data = DATA.assign(h=DATA.x > 0)
    cell = data.h & (data.g == "b")
    with pytest.warns(SeparationWarning, match=f"all {cell.sum()} rows where g is 'b' and h is True. This"):
        logit("y ~ g * h", data.assign(y=data.y.where(~cell, 1)))
    with pytest.warns(SeparationWarning, match="'grade' is never 1 in the 80 rows where g is 'b'"):
        multinomial("grade ~ g", data.assign(grade=data.grade.where((data.g != "b") | (data.grade != 1), 0)))


def test_an_id_column_is_refused_unless_penalised():
    data = {"y": np.arange(7000) % 2, "id": np.arange(7000)}
    with pytest.raises(InputError, match=r"7,000 coefficients.*C\(id\).*alpha"):
        logit("y ~ C(id)", data)
    assert "100 largest of 7,000" in logit("y ~ C(id)", data, alpha=1).summary()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: logit("y ~ x", DATA, cov="hc2"), "cov must be one of"),
        (lambda: logit("y ~ x", DATA, cov="cluster"), "needs cluster="),
        (lambda: logit("y ~ x", DATA, cov="HC0", cluster="site"), "would ignore cluster="),
        (lambda: logit("y ~ x", DATA.assign(site=1), cluster="site"), "same cluster"),
        (lambda: logit("y ~ x", DATA, cov="HC0", alpha=1), "no standard errors"),
        (lambda: logit("y ~ x", DATA, sheet=2), "only to a file"),
        (lambda: logit(DATA, "y ~ x"), "comes first"),
        (lambda: logit(DATA.y, DATA[["x"]]), r"infer\(X, y\)"),
        (lambda: logit("y ~ splines::ns(x, 3)", DATA), "package's name"),
        (lambda: logit("y ~ cut(x, 3)", DATA), r"C\(floor"),
        (lambda: multinomial("grade ~ x", DATA, offset="off"), "does not apply to multinomial"),
        (lambda: multinomial("grade ~ x", DATA, lower_bounds=0), "Bounds"),
        (lambda: ordinal("grade ~ x", DATA, firth=True), "does not apply to ordinal"),
        (lambda: conditional("y ~ x", DATA, "pair").margins(), "not defined for conditional"),
        (lambda: ordinal("grade ~ x", DATA).influence(), "not defined for ordinal"),
        (lambda: logit("y ~ x", DATA).conf_int(level=95), "between 0 and 1"),
        (lambda: logit("y ~ x", DATA, offset="off").predict(DATA[["x"]]), "need the column 'off'"),
        (lambda: logit("y ~ g", DATA).predict({"g": ["d"]}), "'g' has the unseen level 'd'"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(InputError, match=message):
        call()


def test_an_unknown_keyword_gets_a_suggestion():
    with pytest.raises(TypeError, match="Did you mean 'weights'"):
        logit("y ~ x", DATA, weight="w")
    with pytest.raises(TypeError, match="Use cov="):
        logit("y ~ x", DATA, cov_type="HC1")


def test_penalty_options_name_terms():
    fit = ordinal("grade ~ x + z + g", DATA, alpha=1e4, l1_ratio=1, penalty_factors={"x": 0})
    assert_allclose(fit.coef, [ordinal("grade ~ x", DATA).coef[0], 0, 0, 0], rtol=1e-6)
    assert logit("y ~ x + z", DATA, upper_bounds={"x": 0.1}).coef[1] == 0.1


@pytest.mark.parametrize("name", [name for name in MODELS if name != "conditional"])
def test_a_model_with_no_predictors(name):
    fit = fit_model(name, DATA, "1")
    assert fit.deviance == pytest.approx(fit.null_deviance, rel=1e-4 if "firth" in name else 1e-12)
    assert len(fit.margins()) == len(fit.drop1()) == 0
    assert "Method" in fit.summary()


@pytest.mark.parametrize("name", MODELS)
def test_a_pickle_keeps_everything_but_the_rows(name):
    fit = fit_model(name, DATA)
    copy = pickle.loads(pickle.dumps(fit))
    assert copy.summary() == fit.summary()
    assert_array_equal(copy.predict(DATA), fit.predict(DATA))
    assert fit.link in ("probit", "cauchit") or copy.odds_ratios().equals(fit.odds_ratios())
    with pytest.raises(InputError, match="needs the training data"):
        copy.drop1()


def test_scoring_imports_nothing_heavy(tmp_path):
    (tmp_path / "fit").write_bytes(pickle.dumps(logit("y ~ ns(x, 3) + g", DATA, firth=True)))
    script = (
        "import pickle, sys; fit = pickle.load(open(sys.argv[1], 'rb')); fit.predict({'x': [1.0], 'g': ['a']}); "
        "fit.summary(); print({'sklearn', 'numba', 'pandas', 'formulaic', 'logitkit.engine'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path / "fit"], text=True) == "set()\n"


@pytest.mark.parametrize("name", MODELS)
def test_a_pickle_names_only_the_public_class(name):
    names = set()

    class Recording(pickle.Unpickler):
        def find_class(self, module, name):
            names.add(f"{module}.{name}")
            return super().find_class(module, name)

    fit = fit_model(name, DATA)
    opened = Recording(io.BytesIO(pickle.dumps(fit))).load()
    assert {name for name in names if not name.startswith("numpy")} == {"logitkit.Result"}
    assert (opened.statistics, opened.descriptions) == (fit.statistics, fit.descriptions)


@pytest.mark.parametrize("name", MODELS)
def test_a_refit_is_a_fit_of_the_rows_drawn(name):
    rows = np.random.default_rng(0).integers(0, len(DATA), len(DATA))
    estimates = fit_model(name, DATA).estimates
    model = refit(estimates.dataset.take(rows), estimates.optimum.settings)
    assert_allclose(model.params, fit_model(name, DATA.iloc[rows]).params, atol=1e-4)


def test_a_copy_keeps_the_training_rows():
    fit = fit_model("logit", DATA)
    for twin in (copy.copy(fit), copy.deepcopy(fit)):
        assert_array_equal(twin.predict(), fit.predict())
    twin.notes.append("mine")
    assert "mine" not in fit.notes


def test_values_of_the_wrong_length_or_in_place_of_a_name_are_refused():
    fit = logit("y ~ x", DATA, offset="off")
    with pytest.raises(InputError, match="one for each of the 240 rows"):
        fit.predict(DATA, offset=np.zeros(3))
    with pytest.raises(InputError, match="weights= must be the name of a column"):
        fit.evaluate(DATA, weights=DATA.w)


def test_an_integer_beyond_floats_counts_as_infinite():
    fit = logit("y ~ x", DATA)
    for x in (float("inf"), 10**400):
        with pytest.raises(InputError, match="'x'"):
            fit.predict_one({"x": x})
