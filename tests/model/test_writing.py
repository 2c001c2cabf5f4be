"""Writing destroys nothing, and leaves nothing behind."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

import logitkit as lk
from logitkit.cli import app
from logitkit.writing import replacing
from tests.model.models import table

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's devices and signals")

COMMAND = [sys.executable, "-m", "logitkit"]


@pytest.fixture(autouse=True)
def fit(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    table().select("y", "x").write_csv("rows.csv")
    (fit := lk.logit("y ~ x", table())).save("model.json")
    return fit


def predict(*arguments, **options):
    line = [*COMMAND, "predict", "model.json", "rows.csv", *arguments]
    return subprocess.run(line, stderr=subprocess.PIPE, text=True, **options)


def test_standard_output_by_name_is_appended_to():
    Path("log").write_text("earlier\n")
    with open("log", "a") as log:
        assert predict("-o", "/dev/stdout", stdout=log).returncode == 0
    lines = Path("log").read_text().splitlines()
    assert (lines[:2], len(lines)) == (["earlier", "y,x,probability_1,class,reason"], 402)


@pytest.mark.parametrize("mode", ["w", "a"])
def test_so_is_any_open_descriptor_by_any_link(fit, mode):
    with open("log", mode, buffering=1) as log:
        log.write("earlier\n")
        os.symlink(f"/dev/fd/{log.fileno()}", "link.json")
        fit.save("link.json")
        log.write("later\n")
    assert Path("log").read_text() == f"earlier\n{Path('model.json').read_text()}later\n"


def test_standard_output_may_not_be_an_input():
    before = Path("rows.csv").read_text()
    with open("rows.csv", "a") as rows:
        assert "redirected to an input" in predict(stdout=rows).stderr
    assert Path("rows.csv").read_text() == before


def test_a_read_only_file_is_respected(fit):
    Path("kept").write_text("old")
    Path("kept").chmod(0o444)
    for model in fit, lk.LogitRegression().fit(table().select("x"), table()["y"]):
        with pytest.raises(PermissionError, match=r"read-only.*kept"):
            model.save("kept")
    for line in "fit rows.csv y~x --report kept", "predict model.json rows.csv -o kept":
        done = CliRunner().invoke(app, line.split())
        assert (done.exit_code, done.stderr.startswith("error: kept: The file is read-only")) == (1, True)
    assert Path("kept").read_text() == "old"


@pytest.mark.parametrize("error", [OSError(errno.ENOSPC, "No space left on device"), OSError("No space, said polars")])
def test_a_failed_write_names_its_path(error):
    with pytest.raises(OSError, match=r"No space.*scored\.csv"), replacing("scored.csv"):
        raise error
    assert sorted(os.listdir()) == ["model.json", "rows.csv"]


def test_so_does_one_to_a_full_device(fit):
    with pytest.raises(OSError, match=r"No space.*/dev/full"):
        fit.save("/dev/full")
    with open("/dev/full", "w") as full:
        done = subprocess.run([*COMMAND, "export", "model.json"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "error: Standard output: No space left on device.\n")


def terminated_once(pattern, process):
    deadline = time.monotonic() + 60
    while not list(Path().glob(pattern)):
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.005)
    process.terminate()
    return process.wait(60) == 128 + signal.SIGTERM


def test_sigterm_leaves_no_copy_of_standard_input(tmp_path):
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([*COMMAND, "fit", "-", "y ~ x"], stdin=subprocess.PIPE, env=environment) as process:
        process.stdin.write(Path("rows.csv").read_bytes() * 100)  # more than a pipe holds, so copying has begun
        assert terminated_once("logitkit-*", process)
    assert sorted(os.listdir()) == ["model.json", "rows.csv"]


@pytest.mark.parametrize("output", ["scored.csv", "scored.parquet"])
def test_sigterm_leaves_no_partial_output_even_from_inside_polars(output):
    endless = """
import pathlib, time
import logitkit.cli, logitkit.model.file_scoring as tables

def never_ending(write):
    def frames(first):
        yield first
        pathlib.Path("begun").touch()
        time.sleep(600)
    return lambda batches, *others: write(frames(next(batches)), *others)

tables.write_csv, tables.write_parquet = never_ending(tables.write_csv), never_ending(tables.write_parquet)
logitkit.cli.main()
"""
    Path(output).write_text("old")
    with subprocess.Popen(
        [sys.executable, "-c", endless, "predict", "model.json", "rows.csv", "-o", output]
    ) as process:
        assert terminated_once("begun", process)
    assert (sorted(os.listdir()), Path(output).read_text()) == (["begun", "model.json", "rows.csv", output], "old")
