"""Rewrites the measured part of docs/performance.md, and draws docs/speed.png."""

import math
import os
import platform
import re
from pathlib import Path

from benchmarks.lanes import GROUPS, LANES
from benchmarks.storage import ROOT
from benchmarks.table import HEADER, Standing

PAGE, CHART = ROOT / "docs" / "performance.md", ROOT / "docs" / "speed.png"
START, END = "<!-- results -->", "<!-- /results -->"


def hardware() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    models = re.findall(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else []
    return f"{os.cpu_count()} cores of {models[0] if models else platform.machine()}, {platform.system()}"


def _tables(results: dict) -> str:
    machines = sorted({record["hardware"] for record in results.values() if "hardware" in record})
    lines = [f"Measured on {'; '.join(machines)}."] if machines else []
    for heading, lanes in GROUPS.values():
        rows = [HEADER, ("---",) * len(HEADER), *(Standing(lane, results).cells() for lane in lanes)]
        lines += ["", f"### {heading}", "", *(f"| {' | '.join(row)} |" for row in rows)]
    return "\n".join(lines)


def _draw(results: dict) -> None:
    from matplotlib.figure import Figure

    raced = [(lane, ratio) for lane in LANES.values() if (ratio := Standing(lane, results).ratio)]
    if not raced:
        return
    figure = Figure(figsize=(9, 1.2 + 0.22 * len(raced)), layout="constrained")
    axes = figure.subplots()
    ratios, rows = [ratio for _, ratio in raced], range(len(raced))
    axes.barh(rows, [ratio - 1 for ratio in ratios], left=1, color="#3b75af")
    axes.secondary_yaxis("right").set_yticks(rows, [f"{ratio:.1f}x" for ratio in ratios], fontsize=8)
    axes.plot(
        [lane.target or math.nan for lane, _ in raced], rows, "|", color="#e08214", markeredgewidth=2, label="target"
    )
    axes.axvline(1, color="black", linewidth=0.8)
    axes.set_yticks(rows, [lane.title.replace("`", "") for lane, _ in raced], fontsize=8)
    axes.set(xscale="log", xlim=(min(1, *ratios) / 1.6, max(10, *ratios) * 1.6), ylim=(len(raced) - 0.3, -0.7))
    axes.set_xlabel("The fastest peer's time over logitkit's")
    axes.xaxis.set_major_formatter("{x:g}x")
    figure.legend(loc="outside upper right", frameon=False)
    figure.savefig(CHART, dpi=110)


def publish(results: dict) -> None:
    before, _, rest = PAGE.read_text(encoding="utf-8").partition(START)
    PAGE.write_text(f"{before}{START}\n{_tables(results)}\n{END}{rest.partition(END)[2]}", encoding="utf-8")
    _draw(results)
