"""Fits under awkward conditions of the process: its compile cache, its threads, its quota and forks."""

import os
import subprocess
import sys
import textwrap

import joblib
import numpy as np
import pandas as pd
import pytest

import logitkit as lk
from logitkit import threads
from logitkit.kernels.compile import kernel
from tests.cli import running


def run(script, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr
    return done.stdout.split() or done.stderr


def doubled(x):
    return 2 * x


@pytest.fixture
def cache(tmp_path, monkeypatch):
    """A folder that holds `doubled` for two types."""
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    compiled = kernel(doubled)
    assert (compiled(2), compiled(0.25)) == (4, 0.5)
    assert loads() == 2
    return tmp_path


def loads():
    """How many of the two come from the cache, for a kernel that is new as in another process."""
    compiled = kernel(doubled)
    assert (compiled(2), compiled(0.25)) == (4, 0.5)
    return sum(compiled.stats.cache_hits.values())


def zeroed_in_the_middle(content):
    return content[:600] + bytes(200) + content[800:]


@pytest.mark.parametrize(
    ("suffix", "damage"),
    [
        ("nbi", lambda _: b""),
        ("nbi", lambda old: old[:-9]),
        ("nbc", lambda old: old[:99]),
        ("nbc", zeroed_in_the_middle),
    ],
)
def test_a_damaged_cache_is_compiled_again_and_repaired(cache, suffix, damage):
    for path in cache.rglob(f"*.{suffix}"):
        path.write_bytes(damage(path.read_bytes()))
    assert (loads(), loads()) == (0, 2)


def test_code_for_other_types_or_other_sources_is_not_run(cache, monkeypatch):
    first, second = cache.rglob("*.nbc")
    for path, content in [(first, second.read_bytes()), (second, first.read_bytes())]:
        path.write_bytes(content)
    assert (loads(), loads()) == (0, 2)
    monkeypatch.setattr("logitkit.kernels.compile._sources_digest", lambda folder: "edited")
    assert loads() == 0


def test_a_cache_that_cannot_be_written_is_done_without(cache):
    for path in cache.rglob("*.nb?"):
        path.unlink()
        path.mkdir()
    assert (loads(), loads()) == (0, 0)


@pytest.mark.parametrize(
    "name", ["caching.FunctionCache", "caching.Cache._index_key", "runtime.rtsys", "options.DefaultOptions._nrt"]
)
def test_moved_private_names_mean_compiling_again(cache, monkeypatch, name):
    monkeypatch.delattr("numba.core.cpu.CPUTargetOptions" if "options" in name else f"numba.core.{name}")
    assert loads() in (0, 2)  # it asserts the answers


def test_the_thread_count_follows_a_quota(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(threads, "_usable_cores", threads._usable_cores.__wrapped__)
    for quota in (1, 7):
        monkeypatch.setattr(joblib, "cpu_count", lambda quota=quota: quota)
        assert (threads.count(None), threads.count(-2), threads.count(3)) == (quota, max(quota - 1, 1), 3)


@pytest.fixture
def csv(tmp_path):
    x = np.random.default_rng(0).normal(size=60_000)
    pd.DataFrame({"x": x, "y": np.arange(len(x)) % 3 == 0}).to_csv(tmp_path / "rows.csv", index=False)
    return tmp_path / "rows.csv"


def test_a_thread_that_outlives_the_main_one_can_fit(csv):
    script = """
        import sys, threading
        import logitkit as lk

        def fit():
            threading.main_thread().join()
            import numpy as np
            X = np.random.default_rng(0).normal(size=(100_000, 20))
            print(lk.LogitRegression(n_jobs=2).fit(X, np.arange(len(X)) % 2).method_)
            for stream in (False, True):
                print(lk.logit("y ~ x", sys.argv[1], stream=stream).nobs)

        threading.Thread(target=fit).start()
    """
    assert run(script, csv) == ["mle", "60000", "60000"]


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_fit_on_a_file_after_a_fork_works_or_is_refused(csv):
    script = """
        import os, signal, sys
        import logitkit as lk
        import logitkit.dataset.from_files

        for _ in range(2):
            if not (child := os.fork()):
                signal.alarm(100)
                try:
                    print(lk.logit("y ~ x", sys.argv[1]).nobs, flush=True)
                except lk.InputError as error:
                    print("spawn" in str(error), flush=True)
                os._exit(0)
            assert os.waitpid(child, 0)[1] == 0
            lk.logit("y ~ x", sys.argv[1])
    """
    assert run(script, csv) in (["60000", "True"], ["60000", "60000"])


def prices(n_classes, n_rows):
    rng = np.random.default_rng(0)
    return rng.normal(size=(n_rows, 3)), 300 + 7 * (np.arange(n_rows) % n_classes)


@pytest.mark.parametrize("shape", [(8553, 20_000), (1200, 50_000), (400, 500)])
def test_prices_are_refused_as_labels(shape):
    X, y = prices(*shape)
    for fit in (lk.LogitRegression().fit, lk.LogitRegression(alpha=1).partial_fit, lk.LogitRegressionCV().fit):
        with pytest.raises(lk.InputError, match=rf"{shape[0]:,} classes.*measurement"):
            fit(X, y * 1.0)


def test_ids_are_refused_as_labels_but_many_real_classes_are_not():
    X, y = prices(1100, 11_000)
    with pytest.raises(lk.InputError, match="an ID"):
        lk.LogitRegression().fit(X[:2000], y[:2000].astype(str))
    assert len(lk.LogitRegression(alpha=1).fit(X[:240], np.arange(240) // 2).classes_) == 120


def test_formulas_and_the_command_refuse_prices(tmp_path):
    X, y = prices(8553, 20_000)
    table = pd.DataFrame({"x": X[:, 0], "price": y})
    for fit in (lk.logit, lk.multinomial, lk.ordinal):
        with pytest.raises(lk.InputError, match="8,553"):
            fit("price ~ x", table)
    table.to_csv(tmp_path / "prices.csv", index=False)
    ran = running.run("fit", tmp_path / "prices.csv", "price ~ x")
    assert ran.code != 0
    assert "8,553" in ran.err
