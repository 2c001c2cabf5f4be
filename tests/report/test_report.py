import html
import json
import os
import re
import shutil
import subprocess

import numpy as np
import pytest

import logitkit as lk
from tests.cli.running import run
from tests.formula.cases import fit_model, simulated
from tests.recorded import data_path, read

DATA = simulated()
LEVELS = {"a": "<script>alert(1)</script>", "b": r"_$\frac{$ {{ 7 * 7 }}", "c": "東京・ひらがな"}
ODD = DATA.replace(LEVELS).rename(columns={"x": "年龄</svg>", "g": "<img src=x>"})
ODD_FORMULA = "y ~ `年龄</svg>` * `<img src=x>`"


def page_of(fit, tmp_path, **options):
    fit.report(tmp_path / "report.html", **options)
    return (tmp_path / "report.html").read_text(encoding="utf-8")


def test_the_command_writes_every_part_and_says_what_effects_mean(tmp_path):
    path = tmp_path / "report.html"
    assert (
        run("fit", data_path("titanic.csv"), "survived ~ sex * pclass + age", "--report", path, "--validate", 5).code
        == 0
    )
    page = path.read_text(encoding="utf-8")
    assert page.count("<svg") == 9
    for text in [
        "The odds of survived = 1 are 3.8% lower for each rise of 1 in age (ratio 0.962, 95% interval 0.950 to 0.975).",
        "Where pclass = 3rd, the odds of survived = 1 are 75% lower when sex is male rather than female",
        "Dropped 263 of 1,309 rows",
        "In-sample performance",
        "5 bootstrap refits",
    ]:
        assert text in page
    assert not re.search(r"https?:|<script|<link|<img|@import|url\((?!#)", page)


@pytest.mark.parametrize(
    ("name", "text", "n_plots"),
    [
        ("probit", "points higher per unit of x", 6),
        ("cloglog", "The hazard of y = 1 is", 7),
        ("trials", "The odds of hits are", 7),
        ("multinomial", "The odds of grade = 3, against 0, are", 5),
        ("ordinal", "The odds of a higher grade are", 5),
        ("conditional", "odds ratio against the typical row", 3),
    ],
)
def test_each_model_gets_the_parts_it_has(tmp_path, name, text, n_plots):
    page = page_of(fit_model(name, DATA, "x"), tmp_path)
    assert text in page
    assert page.count("<svg") == n_plots


def test_separated_penalised_and_aliased_fits_say_so(tmp_path):
    with pytest.warns(lk.SeparationWarning):
        assert "<b>The outcome is separated.</b>" in page_of(lk.logit("HG ~ NV", read("endometrial.csv")), tmp_path)
    page = page_of(lk.logit("y ~ z", DATA, alpha=1e3, l1_ratio=1), tmp_path)
    assert "are the same for each rise" in page
    assert "gives them no intervals" in page
    with pytest.warns(lk.AliasingWarning):
        assert "cannot be told apart" in page_of(lk.logit("y ~ x + twice", DATA.assign(twice=2 * DATA.x)), tmp_path)


def test_a_loaded_model_is_reported_with_its_test_rows(tmp_path):
    fit_model("logit", DATA, "g").save(tmp_path / "model.json")
    loaded = lk.load(tmp_path / "model.json")
    assert "How well it predicts" not in page_of(loaded, tmp_path)
    assert "Performance on 100 rows" in page_of(loaded, tmp_path, test=simulated(1, 100))


PROBE = """<iframe src="report.html" style="width: %dpx; height: 900px"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = (selector) => [...page.querySelectorAll(selector)];
  const spills = (text) => {
    const inner = text.getBoundingClientRect(), outer = text.ownerSVGElement.getBoundingClientRect();
    return inner.left < outer.left - 8 || inner.right > outer.right + 8;
  };
  document.querySelector("pre").textContent = JSON.stringify({
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    foreign: all("script, img").length + frames[0].performance.getEntriesByType("resource").length,
    heights: all("svg").map((svg) => svg.getBoundingClientRect().height),
    spilt: all("svg text").filter(spills).map((text) => text.textContent),
    labels: all("svg text").map((text) => text.textContent),
    cells: all("td").map((cell) => cell.textContent),
  });
};
</script>"""


@pytest.mark.parametrize("width", [360, 1100])
def test_in_a_browser_it_fits_the_screen_and_labels_stay_text(tmp_path, width):
    browser = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if browser is None:
        pytest.skip("needs Chromium on the PATH")
    page_of(lk.logit(ODD_FORMULA, ODD), tmp_path)
    (probe := tmp_path / "probe.html").write_text(PROBE % width)
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags += " disable-sync allow-file-access-from-files dump-dom"
    flags += " no-sandbox" * (hasattr(os, "geteuid") and os.geteuid() == 0)  # it will not start as root otherwise
    command = [browser, *(f"--{flag}" for flag in flags.split()), f"--user-data-dir={tmp_path / 'profile'}"]
    dom = subprocess.run([*command, probe.as_uri()], capture_output=True, encoding="utf-8", timeout=90, check=True)
    seen = json.loads(html.unescape(re.search("<pre>(.*?)</pre>", dom.stdout)[1]))
    assert (seen["overflow"], seen["foreign"], seen["spilt"]) == (0, 0, [])
    assert len(seen["heights"]) == 8
    assert np.min(seen["heights"]) > 150
    assert {LEVELS["b"], LEVELS["c"], "年龄</svg>", "<img src=x>"} <= set(seen["labels"]) & set(seen["cells"])
