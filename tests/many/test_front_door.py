"""What `logit_many` takes, what it says, and what can be done with its fits."""

import pickle
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse, stats

import logitkit as lk
from logitkit.batched import forms
from logitkit.many import form, profiles
from tests.cli.running import run
from tests.many.loops import assert_is_logit, outcome, quietly, simulated

COLUMNS = ["fit", "term", "coef", "se", "p", "q", "lower", "upper", "nobs", "events", "method", "note"]


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    data = simulated(rng, 600).assign(store=[f"s{k % 5}" for k in range(600)])
    return data.assign(y=outcome(rng, data), z=outcome(rng, data), a=data.a / data.a.std())


@pytest.fixture
def genes():
    return np.random.default_rng(1).integers(0, 3, (600, 40), np.int8)


@pytest.fixture
def stores(data):
    """One is separated, one has a single class, and one has two rows."""
    data.loc[(data.store == "s1") & (data.g == "q"), "y"] = 0
    data.loc[data.store == "s2", "y"] = 1
    data.loc[[0, 5], ["store", "y", "a", "g"]] = [["tiny", 0, 1.0, "p"], ["tiny", 1, 2.0, "q"]]
    return data


def mapped(array, folder):
    np.save(folder / "genes.npy", array)
    return np.load(folder / "genes.npy", mmap_mode="r")


def named(genes):
    return {f"x{k}": column for k, column in enumerate(genes.T)}


STORAGES = {
    "float32": lambda genes, _: np.asfortranarray(genes, np.float32),
    "mapped": mapped,
    "sparse": lambda genes, _: sparse.csr_array(genes),
    "masked": lambda genes, _: np.ma.masked_equal(genes, 9),
    "objects": lambda genes, _: genes.astype(object),
    "dict": lambda genes, _: named(genes),
    "nullable": lambda genes, _: pd.DataFrame(named(genes), dtype="Int8"),
    "polars": lambda genes, _: pl.DataFrame(named(genes)),
    "arrow": lambda genes, _: pa.table(named(genes)),
}


@pytest.mark.parametrize("storage", STORAGES)
def test_storage_blocks_and_threads_change_no_digit(data, genes, storage, tmp_path, monkeypatch):
    expected = lk.logit_many("y ~ a", data, predictors=genes, n_jobs=1).coefficients()
    assert list(expected) == COLUMNS
    monkeypatch.setattr(forms, "BATCH_BLOCK_ENTRIES", 1 << 12)
    found = lk.logit_many("y ~ a", data, predictors=STORAGES[storage](genes, tmp_path), n_jobs=3).coefficients()
    assert_frame_equal(found, expected, check_exact=True)


def test_a_mask_marks_missing_values(data, genes):
    table = lk.logit_many("y ~ a", data, predictors=np.ma.masked_equal(genes, 2)).coefficients()
    assert_is_logit(table, "x3", "y ~ a + x3", data.assign(x3=np.where(genes[:, 3] == 2, np.nan, genes[:, 3])))


@pytest.mark.parametrize("is_frame", [False, True])
def test_the_predictors_are_never_copied_whole(is_frame, monkeypatch):
    rng = np.random.default_rng(2)
    data, genes = {"y": rng.integers(0, 2, 8000)}, rng.integers(0, 3, (8000, 400), np.int8)
    wide = pl.DataFrame(genes).select(pl.all().replace(2, None)) if is_frame else genes
    monkeypatch.setattr(forms, "BATCH_BLOCK_ENTRIES", 1 << 15)
    lk.logit_many("y ~ 1", data, predictors=genes[:, :9])
    tracemalloc.start()
    try:
        lk.logit_many("y ~ 1", data, predictors=wide, n_jobs=1)
        assert tracemalloc.get_traced_memory()[1] < genes.nbytes
    finally:
        tracemalloc.stop()


def test_an_interrupt_stops_after_a_block(data, genes, monkeypatch):
    monkeypatch.setattr(forms, "BATCH_BLOCK_ENTRIES", 1 << 10)
    reads = []

    class Interrupted:
        shape, dtype = genes.shape, genes.dtype

        def __getitem__(self, place):
            reads.append(place)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lk.logit_many("y ~ a", data, predictors=Interrupted(), n_jobs=2)
    assert len(reads) <= 2


def test_q_values_count_each_predictor_once_and_each_term_apart(data, genes):
    table = lk.logit_many("y ~ a", data.assign(**named(genes)), predictors=["g", "x0", "x1", "x2"]).coefficients()
    assert table.term.tolist() == ["g", "g[T.q]", "g[T.r]", "x0", "x1", "x2"]
    assert table.q.isna().tolist() == [False, True, True, False, False, False]
    assert_allclose(table.q.dropna(), stats.false_discovery_control(table.p[table.q.notna()]))
    fits = lk.logit_many("y ~ a + b", data, by="store")
    for term, rows in fits.coefficients().groupby("term"):
        assert_allclose(rows.q, stats.false_discovery_control(rows.p))
        assert_frame_equal(fits.tests(term), rows.sort_values("p", ignore_index=True))


def test_p_values_keep_their_digits():
    x, y = [0, 0, 1, 1], [0, 1, 0, 1]
    counts = pd.DataFrame({"x": x, "y": y, "n": np.array([3, 1, 1, 3]) * 750})
    row = lk.logit_many("y ~ 1", counts, predictors=["x"], weights="n").coefficients().iloc[0]
    z = np.log(9) / np.sqrt((1 / counts.n).sum())
    assert 0 < row.p < 1e-290
    assert_allclose(np.log(row.p), np.log(2) + stats.norm.logsf(z), rtol=1e-6)


def test_trouble_is_one_warning_and_a_note_for_each_fit(stores):
    with pytest.warns(lk.LogitkitWarning, match="Of 6 fits: 1 separated.*2 not fitted.*'s2'") as caught:
        fits = lk.logit_many("y ~ a + g", stores, by="store")
    assert len(caught) == 1
    assert caught[0].filename == __file__
    rows = fits.coefficients().groupby("fit").first()
    assert rows.note["s1"] == "Separated by 'g[T.q]', so this is Firth's estimate."
    assert "only one class" in rows.note["s2"]
    assert rows.events["s2"] == rows.nobs["s2"] > 100
    assert rows.note["tiny"] == "Too few rows: 2, for 3 coefficients."
    with pytest.raises(lk.InputError, match=r"'s2' could not be fitted.*one class"):
        fits["s2"]


def test_one_fit_is_an_ordinary_result(data, genes):
    fits = lk.logit_many("y ~ a + g", data, predictors=genes, cluster="site")
    wanted = lk.logit("y ~ a + g + x7", data.assign(x7=genes[:, 7]), cluster="site")
    assert (len(fits), "x7" in fits, "x40" in fits, list(fits)[7]) == (40, True, False, "x7")
    assert_frame_equal(fits["x7"].odds_ratios(), wanted.odds_ratios())
    assert fits[7].summary() == wanted.summary()
    with pytest.raises(KeyError, match="no fit 'x77'"):
        fits["x77"]
    genes[:, 7] = genes[:, 8]
    with pytest.raises(lk.InputError, match="have been changed"):
        fits["x7"]


def test_another_level(stores):
    table = quietly(lk.logit_many, "y ~ a + g", stores, by="store").coefficients(0.8)
    for store in ("s0", "s1"):
        fit = quietly(lk.logit, "y ~ a + g", stores[stores.store == store])
        assert_allclose(table[table.fit == store][["lower", "upper"]], fit.conf_int(level=0.8), atol=1e-6)


def test_a_dot_leaves_out_what_is_screened_and_names_do_not_collide(data, genes):
    table = data[["y", "a", "z", "store"]].assign(x0=data.eta)
    assert lk.logit_many("y ~ .", table, predictors=["z", "store"])["z"].terms == ["Intercept", "a", "x0", "z"]
    assert lk.logit_many("~ . - store", table, outcomes=["y", "z"])["z"].terms == ["Intercept", "a", "x0"]
    assert lk.logit_many("y ~ .", table, by="store")["s0"].terms == ["Intercept", "a", "z", "x0"]
    assert lk.logit_many("y ~ x0", table, predictors=genes)[0].terms == ["Intercept", "x0", "xx0"]
    odd = {"HLA-B*27:05": genes[:, 0], "a`b": genes[:, 1], "Intercept": genes[:, 2]}
    fits = lk.logit_many("y ~ a", data, predictors=odd)
    assert_allclose([fits[name].coef[-1] for name in odd], fits.coefficients().coef, atol=1e-6)


def test_a_screened_category_takes_a_reference(data):
    table = lk.logit_many("y ~ store", data, predictors=["g", "a"], reference={"g": "r", "store": "s2"}).coefficients()
    assert table.term.tolist() == ["g", "g[T.p]", "g[T.q]", "a"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "exactly one of"),
        ({"by": "store", "predictors": ["b"]}, "exactly one of"),
        ({"by": ["store", "g"]}, "one column"),
        ({"by": "stor"}, "Did you mean 'store'"),
        ({"predictors": ["b", "bb"]}, "no column 'bb'"),
        ({"predictors": ["b", "b"]}, "more than once"),
        ({"predictors": []}, "no columns"),
        ({"predictors": np.zeros((3, 600))}, "600 rows, but predictors= has 3"),
        ({"predictors": np.zeros(600)}, "rows by columns"),
        ({"predictors": {"a": np.zeros(600)}}, "another of that name"),
        ({"predictors": pd.DataFrame({"x": np.zeros(600)}, index=range(1, 601))}, "indexes"),
        ({"by": "store", "stream": True}, "no stream="),
        ({"by": "store", "on_separation": "ignore"}, "on_separation must be"),
    ],
)
def test_a_bad_request_is_refused(data, arguments, message):
    with pytest.raises(lk.InputError, match=message):
        lk.logit_many("y ~ a", data, **arguments)


def test_rows_go_to_their_segments_model(stores):
    stores.loc[(stores.store == "s3") & (stores.g == "r"), "g"] = "p"
    fits = quietly(lk.logit_many, "y ~ a + g", stores, by="store", offset="offset")
    new = pd.DataFrame({"store": ["s0", "s1", "s2", "new", "s3", None, "s0"], "a": [0.5] * 6 + [np.nan], "g": "r"})
    with pytest.warns(lk.LogitkitWarning, match="NaN for 3 rows.*'s2', 'new', 's3'"):
        found = fits.predict(new, offset=np.arange(7.0))
    wanted = [quietly(fits.__getitem__, f"s{k}").predict(new[:1], offset=k)[0] for k in (0, 1)]
    assert_allclose(found, wanted + [np.nan] * 5, atol=1e-6)
    with pytest.raises(lk.InputError, match="need the column 'store'"):
        fits.predict(new.drop(columns="store"), offset=0)


def test_fits_are_saved_and_pickled_without_private_counts(stores, tmp_path):
    stores.loc[stores.store == "s4", "y"] = np.where(np.arange(120) < 1, 7777, stores.y[stores.store == "s4"])
    fits = quietly(lk.logit_many, "~ a", stores, outcomes=["y", "z"])
    fits.save(tmp_path / "fits.json")
    assert "7777" in fits.coefficients().note[0]
    assert "7777.0," not in (tmp_path / "fits.json").read_text().split('"note"')[1]

    stores = stores[stores.store != "s4"]
    fits = quietly(lk.logit_many, "y ~ a + g", stores, by="store")
    fits.save(tmp_path / "fits.json")
    loaded, table = lk.load(tmp_path / "fits.json"), fits.coefficients()
    assert_frame_equal(pickle.loads(pickle.dumps(fits)).coefficients(), table, check_exact=True)
    assert_frame_equal(loaded.coefficients(), table.assign(events=table.events.where(table.nobs > 4)), check_exact=True)
    assert_array_equal(quietly(loaded.predict, stores), quietly(fits.predict, stores))
    with pytest.raises(lk.InputError, match="needs the training data"):
        loaded["s0"]


def test_the_plots_and_the_report(data, genes, tmp_path):
    fits = lk.logit_many("y ~ 1", data, predictors=named(genes) | {"<b>$a$": data.a})
    tests = fits.tests()
    ax = lk.plots.plot_volcano(fits, ax=Figure().add_subplot())
    assert_allclose(ax.collections[1].get_offsets()[0], [tests.coef[0], -np.log10(tests.p[0])])
    assert ax.texts[0].get_text() == "<b>$a$"
    ax = lk.plots.plot_qq(fits, ax=Figure().add_subplot())
    assert_allclose(ax.collections[1].get_offsets(), -np.log10(np.column_stack([np.arange(1, 42) / 42, tests.p])))
    inflation = np.median((tests.coef / tests.se) ** 2) / stats.chi2.median(1)
    assert f"{inflation:.3f}" in ax.get_legend().get_texts()[0].get_text()
    fits.report(tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert (page.count("<svg"), "<b>" in page, "&lt;b&gt;$a$" in page) == (2, False, True)
    with pytest.raises(lk.InputError, match="give one as term="):
        lk.plots.plot_qq(lk.logit_many("y ~ a + b", data, by="store"))


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with distributed.Client(n_workers=2, processes=False, dashboard_address=None, set_as_default=False) as client:
        yield client


def test_workers_give_the_same_fits(stores, genes, client, monkeypatch):
    import dask.array

    monkeypatch.setattr(form, "TASK_CELLS", 3000)
    genes[:, 11] = 0
    survey = {"weights": "sampling", "strata": "trials"}
    for given in {"predictors": genes}, {"outcomes": ["y", "z"]}, {"by": "store", **survey}, {"by": "store"}:
        here = quietly(lk.logit_many, "y ~ a + g", stores, **given)
        there = quietly(lk.logit_many, "y ~ a + g", stores, **given, scheduler=client)
        assert_frame_equal(there.coefficients(), here.coefficients())
    assert_allclose(quietly(there.predict, stores), quietly(here.predict, stores))
    lazy, table = dask.array.from_array(genes, (250, 16)), quietly(lk.logit_many, "y ~ a", stores, predictors=genes)
    for scheduler in None, client:
        fits = quietly(lk.logit_many, "y ~ a", stores, predictors=lazy, scheduler=scheduler)
        assert_frame_equal(fits.coefficients(), table.coefficients())
    assert_allclose(fits["x3"].coef, table["x3"].coef)


def test_the_command(data, genes, tmp_path):
    table = data.assign(**named(genes), **{"=x": data.eta})
    table.to_csv(file := tmp_path / "data.csv", index=False)
    names = [*(f"x{k}" for k in range(1, 40)), "=x"]
    ran = run("screen", file, "y ~ x0", "--predictors", "x*,=x", "--cluster", "site", "-o", tmp_path / "out.csv")
    wanted = lk.logit_many("y ~ x0", table, predictors=names, cluster="site").coefficients()
    written = pd.read_csv(tmp_path / "out.csv")
    assert written.fit.tolist() == [*names[:-1], "'=x"]
    assert_allclose(written.p, wanted.p, rtol=1e-6)
    assert len(ran.out.splitlines()) <= 22
    assert f"{wanted.p.iloc[-1]:.1e}" in ran.out.split("=x")[1].splitlines()[0]
    found = run("screen", "-", "~ a", "--outcomes", "y,z", "--json", stdin=file.read_bytes()).json
    assert_allclose(found["coef"], lk.logit_many("~ a", table, outcomes=["y", "z"]).coefficients().coef)
    assert run("screen", file, "y ~ a", "--by", "store", "--save", tmp_path / "fits.json").code == 0
    assert_allclose(
        lk.load(tmp_path / "fits.json").predict(table), lk.logit_many("y ~ a", file, by="store").predict(table)
    )
    assert run("screen", file, "y ~ a").code == 2
    assert "matches 'rs*'" in run("screen", file, "y ~ a", "--predictors", "rs*").err


@pytest.mark.parametrize(
    ("by", "formula"), [*((by, "y ~ a + g") for by in ("number", "day", "flag", "code")), ("store", "y ~ (1 | site)")]
)
def test_the_command_scores_by_segment(stores, by, formula, tmp_path):
    number = pd.factorize(stores.store)[0]
    stores = stores.assign(number=number, day=pd.Timestamp("2024-01-01") + pd.to_timedelta(number, "D"))
    stores = stores.assign(flag=number > 1, code=np.array(["007", "7", "07", "x", "y", "z"])[number])
    fits = quietly(lk.logit_many, formula, stores, by=by, **({"quadrature": 1} if "|" in formula else {}))
    fits.save(tmp_path / "fits.json")
    stores.to_csv(tmp_path / "new.csv", index=False)
    assert run("predict", tmp_path / "fits.json", tmp_path / "new.csv", "-o", tmp_path / "out.csv").code == 0
    scored, wanted = pd.read_csv(tmp_path / "out.csv"), quietly(fits.predict, stores)
    assert not np.isnan(wanted).all()
    assert_allclose(scored.filter(like="probability").squeeze(), wanted)
    assert scored["reason"].notna().tolist() == np.isnan(wanted).tolist()


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_an_outcome_of_labels_names_its_event(data, link):
    outcomes = {"y01": data.y, "health": np.where(data.y == 1, "ill", "well")}
    notes = lk.logit_many("~ 1", data, outcomes=outcomes, link=link).coefficients().note
    assert notes.fillna("").tolist() == ["", "The event is 'well', against 'ill'."]
    with pytest.raises(lk.InputError, match="event= applies only"):
        lk.logit_many("~ a", data, outcomes=["y", "z"], trials="trials", event=0)


@pytest.mark.parametrize("options", [{}, {"weights": "trials", "offset": "offset"}])
def test_the_loop_profiles_an_empty_cell_as_the_engine_does(data, options, monkeypatch):
    data = data.assign(y=data.y * (data.g != "q"), a=1000 + 50 * data.a, twice=2 * data.b)
    wanted = quietly(lk.logit, "y ~ a + g + b + twice", data, **options).coefficients()
    monkeypatch.setattr(profiles, "limits", None)
    found = quietly(lk.logit_many, "~ a + g + b + twice", data, outcomes=["y"], **options).coefficients()
    for column in ("lower", "upper"):
        assert_allclose((found[column] - wanted[column]) / wanted.se, 0 * wanted.se, atol=1e-4)
    assert_allclose(found.p, wanted.p, rtol=1e-4)


def test_a_level_of_two_rows_does_not_leave_firth_on_a_saddle():
    rows = pd.read_csv(Path(__file__).parent / "saddle.csv")  # simulated; the saddle is at t = 4.73
    fits = lk.logit_many("y ~ x + c", rows, predictors=["t"], firth=True)
    assert_allclose(fits.coefficients().coef, lk.logit("y ~ x + c + t", rows, firth=True).coef[-1], rtol=1e-6)
