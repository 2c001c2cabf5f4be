"""Entrants in R. One R process does the set-up and then waits, so that its start-up is not timed."""

import subprocess
from functools import cache
from pathlib import Path

from benchmarks.lane import Entrant, Task, Trial
from benchmarks.storage import Data

SCRIPT = Path(__file__).with_name("entrants.R")


@cache
def version(package: str) -> str:
    expression = f"cat(format(packageVersion('{package}')))"
    return subprocess.run(["Rscript", "-e", expression], capture_output=True, text=True, check=True).stdout


def entrant(package: str, function: str) -> Entrant:
    """Return the entrant that entrants.R defines under the name `function`."""

    def prepare(data: Data, task: Task, tol: None) -> Trial:
        command = ["Rscript", str(SCRIPT), function, str(data.csv)]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        requests, replies = process.stdin, process.stdout
        assert requests
        assert replies
        if not replies.readline():
            raise RuntimeError(f"R could not set up {package}::{function}")

        def run() -> str:
            print(file=requests, flush=True)
            return replies.readline()

        return Trial(run, lambda line: [float(figure) for figure in line.split()])

    return Entrant(package, f"{function} (R)", prepare, "R")
