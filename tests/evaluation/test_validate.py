import numpy as np
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.evaluation import Figures
from tests.formula.cases import fit_model, simulated
from tests.recorded import read

DATA = simulated(0)


def figures(evaluation):
    return np.array([getattr(evaluation, name) for name in Figures._fields])


@pytest.mark.parametrize(
    ("name", "options"),
    [("logit", {}), ("logit", {"alpha": 3}), ("firth", {}), ("cloglog", {}), ("multinomial", {}), ("ordinal", {})],
)
def test_it_equals_refitting_to_repeated_rows(name, options):
    fit, random, gaps = fit_model(name, DATA, **options), np.random.default_rng(7), []
    for _ in range(3):
        drawn = DATA.loc[DATA.index.repeat(random.multinomial(len(DATA), np.full(len(DATA), 1 / len(DATA))))]
        refit = fit_model(name, drawn, **options)
        gaps.append(figures(refit.evaluate()) - figures(refit.evaluate(DATA)))
    found = fit.validate(bootstrap=3, random_state=7)
    # Refits stop within 1e-9 of the optimal loss, so their coefficients are good to about its root.
    assert_allclose(figures(found.optimism), np.mean(gaps, axis=0), atol=2e-4)
    assert_allclose(figures(found.corrected), figures(fit.evaluate()) - figures(found.optimism))


def test_it_agrees_with_rms():
    """From rms 8.1.1: set.seed(1); validate(lrm(low ~ age + lwt + smoke + ui, d, x = TRUE, y = TRUE), B = 4000)."""
    found = lk.logit("low ~ age + lwt + smoke + ui", read("birthwt.csv")).validate(200)
    assert_allclose([found.apparent.gini, found.apparent.brier], [0.34524, 0.19937], atol=1e-5)
    # Each with its standard deviation between runs of 200 resamples.
    recorded = {"gini": (0.28010, 0.004), "brier": (0.21094, 0.001), "calibration_slope": (0.82719, 0.018)}
    for name, (value, spread) in recorded.items():
        assert getattr(found.corrected, name) == pytest.approx(value, abs=3 * spread)


def test_weights_and_trials_are_resampled_as_the_rows_they_stand_for():
    housing = read("housing.csv")
    counted = housing.assign(yes=housing.high_sat * housing.freq).groupby(["infl", "type"])[["yes", "freq"]].sum()
    fits = [
        lk.logit("high_sat ~ infl + type", housing.loc[housing.index.repeat(housing.freq)]),
        lk.logit("high_sat ~ infl + type", housing, weights="freq"),
        lk.logit("yes ~ infl + type", counted.reset_index(), trials="freq"),
    ]
    # Optimism in log-loss is about the number of coefficients per row; 100 resamples leave an error of 0.0007.
    assert_allclose([fit.validate(100).optimism.log_loss for fit in fits], -6 / 1681, atol=0.002)


def test_clusters_are_resampled_whole():
    copies = DATA[:60].assign(id=range(60)).loc[np.arange(60).repeat(8)]
    naive, clustered = (fit_model("logit", copies, **options).validate(40) for options in ({}, {"cluster": "id"}))
    assert clustered.optimism.log_loss < 3 * naive.optimism.log_loss < 0


def test_failed_and_separated_refits_are_counted():
    data = {"x": np.arange(12.0), "y": [0, 0, 0, 0, 1, 0, 1, 0, 1, 1, 1, 1]}
    remedied = lk.logit("y ~ x", data).validate(40)
    with pytest.warns(lk.LogitkitWarning, match="of 40 refits failed.*separated"):
        strict = lk.logit("y ~ x", data, on_separation="raise").validate(40)
    assert strict.n_failed == remedied.n_separated + remedied.n_failed > 4
    assert f"({strict.n_failed} failed)" in repr(strict)
    assert np.isfinite(figures(strict.corrected)).all()


def test_refusals():
    fit = fit_model("logit", DATA)
    for call, message in [
        (lambda: fit.validate(0), "above 0"),
        (lambda: fit.validate(5, random_state="x"), "random_state"),
        (fit.detached().validate, "training data"),
        (fit_model("conditional", DATA).validate, "not defined"),
    ]:
        with pytest.raises(lk.InputError, match=message):
            call()


def test_tiny_weights_are_not_taken_for_counts_of_zero():
    weights = DATA.z / 7
    usual, tiny = (lk.logit("y ~ x + g", DATA.assign(w=weights * k), weights="w").validate(10) for k in (1, 1e-9))
    assert_allclose(tiny.optimism.auc, usual.optimism.auc, atol=1e-4)
