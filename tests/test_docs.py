"""The manual's code runs, its links lead somewhere, and its API page is the real one."""

import inspect
import re
import shlex
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import logitkit as lk
from tests.cli.running import run

ROOT = Path(__file__).parents[1]
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
TEXTS = {name: page.read_text("utf-8") for name, page in PAGES.items()}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", TEXTS[page], re.DOTALL | re.MULTILINE)


def commands(page):
    """Those that name a cluster's address are left to the tests in `scale`, which start their own."""
    lines = re.findall(r"^logitkit (.*)", "".join(blocks(page, "sh")), re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines if "--scheduler" not in line]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "tests").symlink_to(ROOT / "tests")
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.filterwarnings("ignore::logitkit.errors.LogitkitWarning")
@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_the_code_runs(page, folder):
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page, "exec"), names)
    assert any(
        getattr(value, "__name__", "") == "logitkit" or "logitkit" in repr(type(value)) for value in names.values()
    )


@pytest.mark.parametrize("page", list(filter(commands, PAGES)))
def test_the_commands_run(page, folder):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {name: random.integers(2, size=200) for name in ("admit", "churned", "clicked")}
        | {name: random.normal(50, 10, 200) for name in ("gre", "gpa", "age")}
        | {"rank": random.integers(1, 5, 200), "user": random.integers(20, size=200), "device": ["a", "b"] * 100}
    )
    for name in ("data.csv", "test.csv", "new.csv"):
        table.to_csv(name, index=False)
    table.to_excel("customers.xlsx", index=False)
    (folder / "events").mkdir()
    table.to_parquet("events/1.parquet")
    lk.logit("churned ~ age + device", table).save("model.json")
    for arguments in commands(page):
        ran = run(*arguments)
        assert ran.code == 0, (arguments, ran.err)


def test_the_readme_shows_the_real_output(folder):
    command, *shown = blocks("README.md", "text")[0].splitlines()
    ran = run(*shlex.split(command.removeprefix("$ logitkit ")))
    assert set(shown) - {"..."} <= set((ran.err + ran.out).splitlines())


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([\w./-]*)(?:#([^)]*))?\)", TEXTS[page]):
        target = PAGES[page].parent / path if path else PAGES[page]
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_links_every_page_and_example():
    files = [*ROOT.glob("docs/*.md"), *ROOT.glob("examples/*.py")]
    assert [file.name for file in files if f"({file.relative_to(ROOT).as_posix()})" not in TEXTS["README.md"]] == []


def methods(owner):
    found = inspect.getmembers(owner, inspect.isfunction)
    return {name for name, method in found if name[0] != "_" and method.__module__.startswith("logitkit")}


def signature(function):
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters if p.name != "self"]))


def test_the_api_page_has_every_public_name_and_its_signature():
    listed = {}
    for path, rows in re.findall(r"^\| `lk\.([\w.]*)` .*\n\|-.*\n((?:\|.*\n)+)", TEXTS["api.md"], re.MULTILINE):
        owner = reduce(getattr, path.split(".")[:-1], lk)
        listed[path] = dict(re.findall(r"^\| `(\w+)([^`]*)`", rows, re.MULTILINE))
        for name, written in listed[path].items():
            found = getattr(owner, name)
            assert found.__doc__, name
            if not (found in (lk.Result, lk.ManyFits, lk.plots) or name.endswith(("Error", "Warning"))):
                assert written == signature(found), name
    assert {path: set(names) for path, names in listed.items()} == {
        "": set(lk.__all__),
        "Result.": methods(lk.Result),
        "ManyFits.": methods(lk.ManyFits),
        "LogitRegression.": methods(lk.LogitRegression),
        "LogitRegressionCV.": methods(lk.LogitRegressionCV) - methods(lk.LogitRegression) | {"fit"},
        "plots.": set(lk.plots.__all__),
    }
