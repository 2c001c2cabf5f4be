"""Runs inside an entrant's environment: reads requests from stdin, and times and scores one entrant for each."""

import ctypes
import json
import os
import re
import resource
import signal
import statistics
import subprocess
import sys
import time
import traceback
import warnings
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.entrants import r
from benchmarks.lane import Entrant, Trial
from benchmarks.lanes import LANES
from benchmarks.storage import Data

ENOUGH_SECONDS = 5.0  # a run this long is steady, and repeating it only slows the race

load = lru_cache(maxsize=1)(Data)


def timed(trial: Trial, cap: float = 0.0) -> tuple[float, Any]:
    """Run once. After `cap` seconds the alarm ends this process, which is the only way to stop compiled code."""
    signal.setitimer(signal.ITIMER_REAL, cap)
    try:
        start = time.perf_counter()
        result = trial.run()
        return time.perf_counter() - start, result
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)


def _status_bytes(field: str) -> int:
    return 1024 * int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def peak_bytes(trial: Trial) -> int:
    """Return how far a run raises this process's resident memory or, if it starts a process, that one's peak."""
    if trial.starts_process:
        return 1024 * resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
    ctypes.CDLL(None).malloc_trim(0)  # else the run reuses, unseen, what earlier runs freed
    Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    before = _status_bytes("VmRSS")
    trial.run()
    return _status_bytes("VmHWM") - before


def _release(entrant: Entrant) -> str:
    if entrant.environment == "plink2":
        return subprocess.run(["plink2", "--version"], capture_output=True, text=True, check=True).stdout.split()[1]
    return r.version(entrant.package) if entrant.environment == "R" else version(entrant.package)


def measure(
    lane_name: str, peer: str | None, tol: float | None, variant: dict, repeats: int, budget: float, cap: float
) -> dict:
    """Time a peer, or logitkit: one run, then `repeats` more and as many as `budget` seconds allow."""
    lane = LANES[lane_name]
    data = load(lane.dataset.folder)
    if peer is None:
        trial, release = lane.ours(data, lane.task), version("logitkit")
    else:
        entrant = next(e for e in (*lane.peers, lane.reference) if e and e.name == peer)
        trial = entrant.prepare(data, lane.task, tol, **variant)
        release = _release(entrant)
    first, result = timed(trial, cap)
    times: list[float] = []
    start = time.perf_counter() - (0 if repeats else first)  # in a race, the first run is only a warm-up
    while time.perf_counter() - start < (ENOUGH_SECONDS if len(times) < repeats else budget):
        times.append(timed(trial)[0])
    reply = {"seconds": statistics.median(times or [first]), "version": release}
    if peer is None and lane.memory_limit and sys.platform == "linux":
        reply["bytes"] = peak_bytes(trial)
        if lane.memory_limit[1] == "X":
            reply["matrix_bytes"] = data.matrix_bytes
    return reply | {"score": np.ravel(lane.score(data, lane.task, trial.read(result))).tolist()}


def serve() -> None:
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # some peers print from compiled code
    warnings.simplefilter("ignore")
    for line in sys.stdin:
        try:
            reply = measure(**json.loads(line))
        except Exception as error:
            traceback.print_exc(limit=-3)
            reply = {"failure": f"raised {type(error).__name__}"}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    serve()
