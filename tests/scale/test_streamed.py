"""Fits on streamed files equal those in memory."""

import gc
import os
import pickle
import tempfile

import numpy as np
import polars as pl
import psutil
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit.files.delimited import Delimited
from logitkit.files.parquet import Parquet
from logitkit.sources.parts import Streamed
from tests.cli.running import run
from tests.scale.awkward import CASES, assert_same_fit, table, uneven

pytestmark = [pytest.mark.usefixtures("small_batches"), pytest.mark.filterwarnings("ignore::logitkit.LogitkitWarning")]
FRAME = table()


def save(folder, parts, kind):
    for number, part in enumerate(parts):
        getattr(part, f"to_{kind}")(folder / f"{number}.{kind}", index=False)
    return folder / f"*.{kind}"


@pytest.fixture(scope="module", params=["parquet", "csv"])
def files(request, tmp_path_factory):
    return save(tmp_path_factory.mktemp("parts"), uneven(FRAME), request.param)


@pytest.mark.parametrize("case", CASES)
def test_a_streamed_fit_equals_one_in_memory(files, case):
    model, formula, options = CASES[case]
    fit, expected = (
        getattr(lk, model)(formula, data, **options, **how) for data, how in [(files, {"stream": True}), (FRAME, {})]
    )
    assert fit.estimates.dataset.rows is None
    assert_same_fit(fit, expected)
    assert fit.notes[-len(expected.notes) :] == expected.notes


@pytest.mark.parametrize(("formula", "most"), [("y ~ x + z", 3), ("y ~ x + g", 8)])
def test_a_streamed_fit_takes_few_reads(tmp_path, monkeypatch, formula, most):
    """The sample misses some of g's rare levels, and has one outcome in others."""
    monkeypatch.setattr("logitkit.files.parquet.BATCH_CELLS", 1_000_000)
    rng, n = np.random.default_rng(0), 200_000
    x, z = rng.normal(size=(2, n))
    levels = np.r_[np.zeros(n - 480, int), np.repeat(np.arange(1, 25), 20)]
    y = rng.random(n) < 1 / (1 + np.exp(-x - z / 2))
    frame = pl.DataFrame({"y": y, "x": x, "z": z, "g": np.char.mod("level%d", rng.permutation(levels))})
    frame.write_parquet(tmp_path / "rows.parquet")
    reads, results = [], Streamed._results
    monkeypatch.setattr(Streamed, "_results", lambda *arguments: reads.append(1) or results(*arguments))
    fit = lk.logit(formula, tmp_path / "rows.parquet", stream=True)
    assert len(reads) <= most
    assert_allclose(fit.coef, lk.logit(formula, frame).coef, atol=1e-7)


@pytest.mark.parametrize("kind", ["rare events", "heavy tails", "outliers"])
def test_the_unevaluated_last_step_keeps_six_digits(tmp_path, monkeypatch, kind):
    """Here the sample foresees the curvature badly, so the fit has to notice and read on."""
    monkeypatch.setattr("logitkit.files.parquet.BATCH_CELLS", 1_000_000)
    rng, n = np.random.default_rng(2), 100_000
    X = rng.standard_t(2, (n, 3)) if kind == "heavy tails" else rng.normal(size=(n, 3))
    y = X @ [0.5, -0.3, 0.1] - (6 if kind == "rare events" else 0) > rng.logistic(size=n)
    if kind == "outliers":
        X[[11, 22, 33], [0, 1, 2]] = 3_000, -1_000, 500
    (frame := pl.DataFrame(X).with_columns(y=y)).write_parquet(tmp_path / "rows.parquet")
    fit, expected = lk.logit("y ~ .", tmp_path / "rows.parquet", stream=True), lk.logit("y ~ .", frame)
    assert_allclose(fit.coef / expected.se, expected.coef / expected.se, rtol=0, atol=1e-6)
    assert_allclose(fit.se, expected.se, rtol=1e-6)
    assert_allclose(fit.loglik, expected.loglik, rtol=1e-12)


def test_size_alone_decides_whether_to_stream(files, monkeypatch):
    whole = lk.logit("y ~ x + g + C(rank)", files)
    assert_same_fit(whole, lk.logit("y ~ x + g + C(rank)", FRAME))
    assert len(whole.residuals()) == len(FRAME)
    monkeypatch.setattr("logitkit.files.stream.MAX_WHOLE_CELLS", 5_000)
    assert lk.logit("y ~ x + g", files.parent).estimates.dataset.rows is None
    assert lk.logit("y ~ x + g", files, stream=False).estimates.dataset.rows is not None


def test_what_follows_a_fit_works_or_says_why_not(files):
    formula = "y ~ ns(x, 3) + g * flag + income"
    fit, expected = lk.logit(formula, files, stream=True), lk.logit(formula, pl.from_pandas(FRAME))
    for method in ("margins", "drop1", "vif", "odds_ratios"):
        found, wanted = (getattr(each, method)().select(pl.col(pl.Float64)).to_numpy() for each in (fit, expected))
        assert_allclose(found, wanted, rtol=1e-5, atol=1e-12, err_msg=method)
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(FRAME), expected.predict(FRAME), rtol=1e-6)
    assert_allclose(*(lk.logit("y ~ x", files, stream=how).conf_int("profile") for how in (True, False)), rtol=1e-6)
    for method in ("residuals", "influence", "validate"):
        with pytest.raises(lk.InputError, match="needs every row in memory"):
            getattr(fit, method)()


def test_the_command_streams_a_glob(files, monkeypatch, tmp_path):
    monkeypatch.setattr("logitkit.files.stream.MAX_WHOLE_CELLS", 5_000)
    assert "--folds needs every row in memory" in run("fit", files, "y ~ x + g", "--folds", 3).err
    done = run("fit", files, "y ~ x + g", "--json", "--save", tmp_path / "model.json")
    assert_allclose(done.json["se"], lk.logit("y ~ x + g", FRAME).se, rtol=1e-6)
    assert_allclose(lk.load(tmp_path / "model.json").coef, done.json["coef"])


def test_what_cannot_be_streamed_is_refused_by_name(files):
    with pytest.raises(lk.InputError, match=r"conditional model .* stream=False"):
        lk.conditional("y ~ x", files, strata="person", stream=True)
    with pytest.raises(lk.InputError, match="SGD"):
        lk.logit("y ~ x", files, solver="sgd", stream=True)
    with pytest.raises(lk.InputError, match="stream= applies only to a file"):
        lk.logit("y ~ x", FRAME, stream=True)


@pytest.mark.parametrize("order", ["y", "x0", "x2"])
def test_sorted_files_take_four_reads_with_standard_errors(tmp_path, monkeypatch, order):
    monkeypatch.setattr("logitkit.files.parquet.BATCH_CELLS", 10_000)
    rng = np.random.default_rng(1)
    X = rng.standard_normal((200_000, 3))
    frame = pl.DataFrame(X * [1, 100, 0.01] + 50, ["x0", "x1", "x2"])
    frame = frame.with_columns(y=rng.logistic(size=len(X)) < X @ [1, -1, 0.5]).sort(order)
    frame.write_parquet(tmp_path / "a.parquet")
    n_rows, frames = [], Parquet.frames
    monkeypatch.setattr(Parquet, "frames", lambda *a, **k: (n_rows.append(len(f)) or f for f in frames(*a, **k)))
    fit = lk.logit("y ~ .", tmp_path / "a.parquet", stream=True)
    assert sum(n_rows[1:]) <= 4 * len(frame)  # the first batch is also read for its types
    assert_same_fit(fit, lk.logit("y ~ .", frame))


def test_text_is_parsed_once_and_its_copy_leaves_nothing_behind(tmp_path, monkeypatch):
    files, spare = save(tmp_path, [FRAME], "csv"), tmp_path / "spare"
    lk.logit("y ~ x + g", files, stream=True)  # the first such fit opens descriptors that libraries keep for good
    spare.mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(spare))
    n_rows, frames = [], Delimited.frames
    monkeypatch.setattr(Delimited, "frames", lambda *a, **k: (n_rows.append(len(f)) or f for f in frames(*a, **k)))
    before = psutil.Process().num_fds()
    fit = lk.logit("y ~ x + g", files, stream=True)
    assert len(FRAME) <= sum(n_rows) < 1.5 * len(FRAME)
    os.remove(tmp_path / "0.csv")
    assert_allclose(fit.margins()["estimate"], lk.logit("y ~ x + g", FRAME).margins()["estimate"], rtol=1e-6)
    assert not os.listdir(spare)
    del fit
    gc.collect()
    assert psutil.Process().num_fds() <= before


def test_a_changed_file_is_not_read_again(tmp_path):
    fit = lk.logit("y ~ x", save(tmp_path, [FRAME], "parquet"), stream=True)
    save(tmp_path, [FRAME[:2000]], "parquet")
    with pytest.raises(lk.InputError, match=r"0\.parquet has been changed"):
        fit.margins()
    assert_allclose(pickle.loads(pickle.dumps(fit)).se, fit.se)


@pytest.mark.parametrize("kind", ["parquet", "csv"])
@pytest.mark.parametrize("stream", [True, False])
def test_files_that_disagree_are_named(tmp_path, kind, stream):
    first, second = FRAME[:2000], FRAME[2000:]
    for odd, message in [
        (second.rename(columns={"x": "z"}), rf"1\.{kind} differ .* lacks 'x'"),
        (second.assign(y=np.where(second.y, "yes", "no")), rf"'y' .*1\.{kind}"),
    ]:
        with pytest.raises(lk.InputError, match=message):
            lk.logit("y ~ x", save(tmp_path, [first, odd], kind), stream=stream)


def test_a_bad_value_is_located_in_its_file(tmp_path):
    frame = FRAME.assign(w=np.where(FRAME.index == 2500, -1, 1))
    with pytest.raises(lk.InputError, match=r"1\.csv: Column 'w' is negative .* row 502"):
        lk.logit("y ~ x", save(tmp_path, [frame[:2000], frame[2000:]], "csv"), weights="w", stream=True)


@pytest.mark.parametrize(
    ("early", "late", "term"),
    [
        (["1", "2"], ["2", "3+"], "C(v)"),
        (["1", "2"], ["1.5", "2"], "C(v)"),
        (["1", "2"], ["none of them", "several"], "v"),
        (["10001", "94110"], ["02134", "10001"], "v"),
        (["true", "false"], ["true", "unsure"], "v"),
        (["1", "2"], [str(2**60), str(2**60 + 1)], "C(v)"),
        ([None], ["a", "b"], "v"),
    ],
)
def test_a_column_is_typed_by_all_its_rows(tmp_path, early, late, term):
    rng = np.random.default_rng(0)
    frame = table(9000)[["y", "x", "income"]].sample(frac=1, random_state=0)
    files = save(tmp_path, [frame.assign(v=[*rng.choice(early, 6000), *rng.choice(late, 3000)])], "csv")
    assert_same_fit(*(lk.logit(f"y ~ x + {term}", files, stream=how) for how in (True, False)))


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("term", ["ns(x, 5)", "bs(tied, df=6)", "ns(x, df=3, lower_bound=-1, upper_bound=2)"])
def test_knots_are_exact_however_many_values_there_are(tmp_path, monkeypatch, term, weights):
    monkeypatch.setattr("logitkit.design.distributions.MAX_POINTS", 40)
    frame = FRAME.assign(tied=np.where(FRAME.index % 3, FRAME.x, 0.25))
    fit = lk.logit(f"y ~ {term}", save(tmp_path, uneven(frame), "parquet"), weights=weights, stream=True)
    expected = lk.logit(f"y ~ {term}", frame, weights=weights)
    assert_allclose(fit.design.factors[0].basis.breaks, expected.design.factors[0].basis.breaks, rtol=1e-12)
    assert_same_fit(fit, expected)


def test_a_spline_that_needs_every_value_is_refused(files, monkeypatch):
    monkeypatch.setattr("logitkit.design.distributions.MAX_POINTS", 40)
    with pytest.raises(lk.InputError, match=r"cr\(x, df=4\) needs all its distinct values"):
        lk.logit("y ~ cr(x, df=4)", files, stream=True)


@pytest.mark.parametrize("formula", ["y ~ x", "y ~ x + site"])
def test_clusters_too_many_to_hold_are_summed_in_turn(files, monkeypatch, formula):
    monkeypatch.setattr("logitkit.inference.scores.MAX_ENTRIES", 400 if formula == "y ~ x" else 9_000)
    assert_same_fit(lk.logit(formula, files, cluster="person", stream=True), lk.logit(formula, FRAME, cluster="person"))


def test_an_id_as_a_category_is_refused_early(tmp_path):
    files = save(tmp_path, [table(8000).assign(id=np.arange(8000))], "parquet")
    with pytest.raises(lk.InputError, match="'id' has over 6,001 different values"):
        lk.logit("y ~ C(id)", files, stream=True)


def test_sums_do_not_depend_on_the_threads():
    values = np.random.default_rng(0).standard_normal((50, 100)) * 10.0 ** np.arange(-25, 25)[:, None]
    totals = [Streamed(lambda: values, n_jobs).total(lambda row: (row.sum(),)) for n_jobs in (1, 2, 4)]
    assert totals == [(sum(row.sum() for row in values),)] * 3
