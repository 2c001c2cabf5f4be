import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose

import logitkit as lk
from logitkit import progress
from logitkit.cli import opening, terminal
from tests.cli.running import run
from tests.formula.cases import fit_case, simulated
from tests.recorded import REFERENCE, data_path

TITANIC, FORMULA = data_path("titanic.csv"), "survived ~ sex * pclass + age"


@pytest.fixture
def csv(tmp_path):
    simulated().to_csv(tmp_path / "data.csv", index=False)
    return tmp_path / "data.csv"


def process(*arguments, before="", **options):
    code = f"import atexit, sys; {before}\nfrom logitkit.cli import main; main()"
    return subprocess.run([sys.executable, "-c", code, *map(str, arguments)], capture_output=True, **options)


@pytest.mark.filterwarnings("ignore::logitkit.errors.LogitkitWarning")
@pytest.mark.parametrize("name", [name for name in REFERENCE if name != "wdbc_complete_separation"])
def test_every_recorded_model_gives_what_python_gives(name):
    case, arguments = REFERENCE[name], []
    for option, value in case["options"].items():
        text = ",".join(value) if isinstance(value, list) else value
        arguments += [f"--{option.replace('_', '-')}", *([] if value is True else [text])]
    found = run("fit", data_path(case["data"]), case["formula"], "--model", case["model"], *arguments, "--json").json
    fit = fit_case(case)
    assert [found[key] for key in ("terms", "nobs", "method")] == [fit.terms, fit.nobs, fit.method]
    for key in ("coef", "se", "loglik"):
        assert_allclose(np.array(found[key], float), getattr(fit, key), rtol=1e-7, atol=1e-9)


@pytest.mark.filterwarnings("ignore::logitkit.errors.ConvergenceWarning")
@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("--event 0 --reference g=c", {"event": 0, "reference": {"g": "c"}}),
        ("--solver irls --tol 1e-8", {"solver": lk.IRLS(tol=1e-8)}),
        ("--solver gd --eta 0.5 --n-iters 1e2", {"solver": lk.GradientDescent(eta=0.5, n_iters=100)}),
        ("--solver sgd --t0 2 --seed 3 --jobs 1", {"solver": lk.SGD(t0=2), "random_state": 3}),
        (
            "--alpha 9 --standardize --penalty-factor x=0",
            {"alpha": 9, "standardize": True, "penalty_factors": {"x": 0}},
        ),
        ("--lower-bound 0 --upper-bound g[T.c]=0.1", {"lower_bounds": 0, "upper_bounds": {"g[T.c]": 0.1}}),
    ],
)
def test_options_reach_the_fit(csv, arguments, options):
    found = run("fit", csv, "y ~ x + z + g", *arguments.split(), "--json").json
    assert_allclose(found["coef"], lk.logit("y ~ x + z + g", csv, **options).coef)


def test_results_and_notes_go_to_their_own_streams():
    ran = run("fit", "-", FORMULA, stdin=TITANIC.read_bytes())
    assert ran.code == 0
    assert all(text in ran.out for text in ("sex[T.male]:pclass[T.3rd]", "Odds ratios", "0.9623"))
    assert "Dropped" not in ran.out
    assert ran.err.startswith("note: Dropped 263 of 1,309 rows")


def test_further_tables(csv):
    tables = "odds-ratios,profile,drop1,margins,vif,influence,performance"
    arguments = ["fit", csv, "y ~ x + g", "--show", tables, "--validate", 5, "--level", 0.9]
    found, fit = run(*arguments, "--json").json, lk.logit("y ~ x + g", csv)
    assert_allclose(found["conf_int"], fit.conf_int(level=0.9))
    assert_allclose(found["profile"]["upper"], fit.conf_int("profile", 0.9)[:, 1])
    assert_allclose(found["drop1"]["lr"], fit.drop1()["lr"])
    assert_allclose(found["validation"]["corrected"]["auc"], fit.validate(5).corrected.auc)
    assert found["influence"]["row"][0] == fit.influence()["cooks"].arg_max() + 2  # the header is row 1
    assert found["performance"]["in_sample"]
    assert all(text in run(*arguments).out for text in ("In-sample", "bootstrap", "marginal", "lower 90%"))


def test_separation_is_one_warning_and_a_labelled_fit():
    arguments = ["fit", data_path("endometrial.csv"), "HG ~ NV + PI + EH"]
    ran = run(*arguments, "--json")
    assert (ran.json["method"], ran.json["separation"]) == ("firth", {"terms": ["NV"]})
    assert ran.err.count("separated") == ran.err.count("warning: ") == 1
    assert run(*arguments, "--on-separation", "ridge", "--json").json["se"] == [None] * 4
    assert run(*arguments, "--on-separation", "raise").code == 1


def test_a_fit_that_did_not_converge_is_printed_with_exit_code_3(csv):
    ran = run("fit", csv, "y ~ x + z", "--solver", "irls", "--max-iter", 1)
    assert ran.code == 3
    assert "NOT CONVERGED" in ran.out


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ([], 2, "--outcome"),
        (["y ~ x", "--outcome", "y"], 2, "either"),
        (["y ~ x", "--alpha", "much"], 2, "--alpha"),
        (["y ~ x", "--drop", "z"], 2, "--outcome"),
        (["y ~ xx"], 1, "Did you mean 'x'?"),
        (["y ~ (x"], 1, "formula"),
        (["y ~ __import__('os').getpid()"], 1, "__import__"),
        (["grade ~ x"], 1, "--trials for counts"),
        (["y ~ x", "--model", "poisson"], 1, "multinomial"),
        (["y ~ x", "--model", "conditional"], 1, "needs --strata,"),
        (["y ~ x", "--cov", "cluster"], 1, "--cov cluster needs --cluster,"),
        (["y ~ g", "--reference", "c"], 1, "COLUMN=LEVEL"),
        (["y ~ x", "--lower-bound", "x"], 1, "TERM=NUMBER"),
        (["y ~ x", "--eta", "1"], 1, "not a setting of --solver auto"),
        (["y ~ x", "--level", "95"], 1, "between 0 and 1"),
        (["y ~ x", "--show", "all"], 1, "odds-ratios"),
        (["y ~ x", "--seed", "-1"], 1, "--seed"),
        (["y ~ x", "--validate", "0"], 1, "above 0"),
        (["y ~ x | g", "--folds", "5"], 1, "--folds is not available with absorbed effects"),
        (["y ~ x", "--validate", "5", "--stream"], 1, "--validate needs every row in memory"),
        (["y ~ x", "--strata", "g", "--weights", "z"], 1, "--model conditional for matched sets"),
        (["y ~ x", "--subset", "g == 'a' & x > 2"], 1, 'as in --subset "age'),
        (["y ~ x", "--test", "absent.csv"], 1, "No such file"),
        (["y ~ x", "--report", "absent/report.html"], 1, "no folder"),
        (["y ~ x", "--save", "-"], 1, "not the name of a file"),
        (["y ~ x", "--save", "same", "--report", "same"], 1, "two outputs"),
    ],
)
def test_a_mistake_gets_a_message_and_no_result(csv, arguments, code, message):
    ran = run("fit", csv, *arguments)
    assert (ran.code, ran.out) == (code, "")
    assert message in ran.err


def test_json_has_a_mixed_fits_standard_deviations(csv):
    shown, fit = run("fit", csv, "y ~ x + (1 | g)", "--json").json, lk.logit("y ~ x + (1 | g)", csv)
    assert shown["quadrature"] == fit.quadrature
    assert_allclose(shown["variance_components"]["sd"], fit.variance_components(method="wald")["sd"])


def test_a_screens_strata_are_always_a_surveys(csv):
    options = "--predictors", "z", "--strata", "g", "--weights", "w", "--json"
    simulated().assign(w=lambda table: 1 + table.x.abs()).to_csv(csv, index=False)
    expected = lk.logit("y ~ x + z", csv, strata="g", weights="w")
    assert_allclose(run("screen", csv, "y ~ x", *options).json["se"], expected.se[-1:], rtol=1e-5)


def test_the_input_is_never_overwritten(csv, tmp_path):
    before = csv.read_bytes()
    (tmp_path / "link").symlink_to(csv)
    os.link(csv, tmp_path / "twin")
    for option, name in [("--save", "data.csv"), ("--report", "link"), ("--save", "twin")]:
        assert "is an input" in run("fit", csv, "y ~ x", option, tmp_path / name).err
    with csv.open() as redirected:
        assert process("fit", "-", "y ~ x", "--save", csv, stdin=redirected).returncode == 1
    assert csv.read_bytes() == before


def test_users_text_is_neither_markup_nor_a_terminal_command(tmp_path):
    data = simulated().replace({"a": "[/bold] order=1", "b": "\x1b]0;title\x07", "c": "東京"})
    data.to_parquet(path := tmp_path / "odd.parquet")
    ran = process("fit", path, "g ~ x", "--model", "multinomial", env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert ran.returncode == 0
    assert b"\x1b" not in ran.stdout + ran.stderr
    assert all(text in ran.stdout for text in (b"[/bold] order=1", rb"\u6771"))
    assert "'[/bold] order=1'" in run("fit", path, "g ~ x").err


def test_remarks_wait_until_the_progress_bar_has_gone(monkeypatch, capsys):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    for module in (progress, terminal):
        monkeypatch.setattr(module, "DELAY", 0)
    with terminal.waiting("Fitting"):
        terminal.say("note", "Said while busy.")
        for thread in threading.enumerate():
            if isinstance(thread, threading.Timer):
                thread.join()
    shown = capsys.readouterr().err
    assert "Fitting" in shown
    assert shown.endswith("note: Said while busy.\n")


def test_reading_ahead_changes_nothing(csv, monkeypatch):
    csv.write_text(csv.read_text() + "Total" + "," * 11 + "\n")
    usual = run("fit", csv, "y ~ z + g", "--json").json
    monkeypatch.setattr(opening, "MIN_AHEAD_CELLS", 0)
    assert run("fit", csv, "y ~ z + g", "--json").json == usual


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [
        (["--help"], {"numpy", "rich", "polars"}),
        (["fit", TITANIC, FORMULA, "--validate", 2], {"numba", "pandas", "sklearn", "matplotlib", "scipy.stats"}),
    ],
)
def test_only_what_is_needed_is_imported(arguments, unwanted):
    ran = process(*arguments, before="atexit.register(lambda: print(*sys.modules))", text=True)
    assert ran.returncode == 0, ran.stderr
    assert not unwanted & set(ran.stdout.splitlines()[-1].split())


def test_one_middling_fit_does_without_numba(tmp_path):
    rng = np.random.default_rng(0)
    np.savetxt(path := tmp_path / "a.csv", rng.integers(0, 2, (50_000, 4)), "%d", ",", header="y,a,b,c", comments="")
    ran = process("fit", path, "--outcome", "y", before="atexit.register(lambda: print(*sys.modules))", text=True)
    assert ran.returncode == 0, ran.stderr
    assert "numba" not in ran.stdout.splitlines()[-1].split()


def test_the_command_returns_to_a_program_that_runs_it():
    """As a profiler or a notebook's %run does."""
    program = "import runpy\ntry:\n    runpy.run_module('logitkit')\nexcept SystemExit:\n    print('went on')"
    done = subprocess.run([sys.executable, "-c", program, "--version"], capture_output=True, text=True, check=True)
    assert done.stdout.endswith("went on\n")
