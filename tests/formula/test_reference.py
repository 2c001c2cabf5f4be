"""Every value recorded from R."""

from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

from logitkit import AliasingWarning, SeparationWarning
from logitkit.formula import logit
from tests.formula.cases import fit_case
from tests.recorded import REFERENCE, read

RTOL = 1e-5
ATTRIBUTES = [
    "se", "se_model", "z", "p", "loglik", "deviance", "null_deviance", "aic", "nobs", "sum_weights", "thresholds",
    "thresholds_se", "n_clusters", "n_strata", "n_informative_strata", "penalized_loglik", "n_nonzero",
]  # fmt: skip
NUMBERS = {name: lambda fit, name=name: getattr(fit, name) for name in ATTRIBUTES} | {
    "wald_ci": lambda fit: fit.conf_int("wald"),
    "profile_ci": lambda fit: fit.conf_int("profile"),
    "penalized_lr_p": lambda fit: fit.p,
    "hat": lambda fit: fit.influence()["hat"][:5],
    "cooks": lambda fit: fit.influence()["cooks"][:5],
    "vif_design": lambda fit: fit.vif("design")["vif"],
    "condition_number": lambda fit: fit.condition_number(),
}
TABLES = {"drop1": "drop1", "ame": "margins", "vif": "vif"}
CHECKED_BY_NAME = {"terms", "classes", "coef", "predict", "separation", "infinite", "finite_coef", "objective"}
NOT_OF_THE_FIT = {"auc", "auc_se", "auc_ci", "coef_glmnet"}  # evaluation's; and where glmnet stops short


def is_separated(name):
    return REFERENCE[name]["expect"].get("separation", "none") != "none"


@cache
def fitted(name):
    if name == "birthwt_aliased":
        with pytest.warns(AliasingWarning, match="nonsmoker"):
            return fit_case(REFERENCE[name])
    if not is_separated(name):
        return fit_case(REFERENCE[name])
    with pytest.warns(SeparationWarning):
        return fit_case(REFERENCE[name])


def having(*keys):
    pairs = [(name, key) for name, case in REFERENCE.items() for key in keys if key in case["expect"]]
    return pytest.mark.parametrize(("name", "key"), pairs)


def test_no_recorded_key_goes_unchecked():
    recorded = {key for case in REFERENCE.values() for key in case["expect"]}
    assert recorded == {*NUMBERS, *TABLES, *CHECKED_BY_NAME, *NOT_OF_THE_FIT}


@having("terms", "classes")
def test_names(name, key):
    assert list(getattr(fitted(name), key)) == REFERENCE[name]["expect"][key]


@having("coef")
def test_coefficients(name, key):
    expect, fit = REFERENCE[name]["expect"], fitted(name)
    coef = np.array(expect[key], float)
    if "se" in expect:
        se = np.array(expect.get("se_model", expect["se"]), float)
        assert_allclose(fit.coef / se, coef / se, rtol=0, atol=1e-6)
    else:
        assert_allclose(fit.coef, coef, rtol=1e-6)


@having(*NUMBERS)
def test_numbers(name, key):
    fit = limit_of_endometrial() if (name, key) == ("endometrial_separation", "deviance") else fitted(name)
    assert_allclose(NUMBERS[key](fit), np.array(REFERENCE[name]["expect"][key], float), rtol=RTOL)


@having(*TABLES)
def test_tables(name, key):
    table, rows = getattr(fitted(name), TABLES[key])(), REFERENCE[name]["expect"][key]
    found = table[list(rows[0])].astype(object).where(table.notna(), None).to_dict("records")
    label = next(iter(rows[0]))
    found.sort(key=lambda row: [each[label] for each in rows].index(row[label]))
    close = [{k: pytest.approx(x, RTOL, 0) if isinstance(x, float) else x for k, x in row.items()} for row in rows]
    assert found == close


@having("predict")
def test_predictions(name, key):
    expect, fit = dict(REFERENCE[name]["expect"][key]), fitted(name)
    new = expect.pop("newdata")
    assert_allclose(fit.predict(new), expect["prob"], rtol=RTOL)
    for column, values in expect.items():
        assert_allclose(fit.predict_interval(new)[column], np.ravel(values), rtol=RTOL)


@having("objective")
def test_penalised_minimum(name, key):
    case, fit = REFERENCE[name], fitted(name)
    alpha, l1_ratio, slopes = case["options"]["alpha"], case["options"]["l1_ratio"], fit.coef[1:]
    penalty = alpha * (l1_ratio * np.abs(slopes).sum() + (1 - l1_ratio) / 2 * slopes @ slopes)
    assert penalty - fit.loglik == pytest.approx(case["expect"][key], rel=1e-9)
    assert fit.method == "penalized"


@having("separation")
def test_separation(name, key):
    expect, fit = REFERENCE[name]["expect"], fitted(name)
    assert fit.method == ("firth" if is_separated(name) else "mle")
    infinite = np.array(expect.get("infinite", np.sign(fit.coef)))
    assert (fit.separation.terms if fit.separation else []) == np.array(fit.terms)[infinite != 0].tolist()
    assert (np.sign(fit.coef) == infinite)[infinite != 0].all()


def limit_of_endometrial():
    """The rows with NV = 1 are fitted perfectly in the limit, so the rest decide it."""
    return logit("HG ~ PI + EH", read("endometrial.csv").query("NV == 0"))


def test_finite_limits_under_separation():
    limits = [x for x in REFERENCE["endometrial_separation"]["expect"]["finite_coef"] if x is not None]
    assert_allclose(limit_of_endometrial().coef, limits, rtol=RTOL)
