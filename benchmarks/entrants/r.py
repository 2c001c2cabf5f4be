"""Entrants in R. One R process does the set-up and then waits, so that its start-up is not timed."""

import subprocess
from functools import cache, lru_cache
from pathlib import Path

from benchmarks.lane import Entrant, Task, Trial
from benchmarks.storage import Data

SCRIPT = Path(__file__).with_name("entrants.R")


@cache
def version(package: str) -> str:
    expression = f"cat(format(packageVersion('{package}')))"
    return subprocess.run(["Rscript", "-e", expression], capture_output=True, text=True, check=True).stdout


class _Session:
    def __init__(self, function: str, csv: Path) -> None:
        command = ["Rscript", str(SCRIPT), function, str(csv)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        self.ask("figures")  # answered once the set-up is done

    def ask(self, request: str) -> list[float]:
        assert self.process.stdout
        print(request, file=self.process.stdin, flush=True)
        if not (reply := self.process.stdout.readline()):
            raise RuntimeError("R stopped")
        return [float(figure) for figure in reply.split()]


_session = lru_cache(maxsize=1)(_Session)


def entrant(package: str, function: str, tolerances: tuple[float | None, ...] = (None,)) -> Entrant:
    """Return the entrant that entrants.R defines under the name `function`."""

    def prepare(data: Data, task: Task, tol: float | None) -> Trial:
        session = _session(function, data.csv)
        return Trial(lambda: session.ask(str(tol or 0)), lambda _: session.ask("figures"))

    return Entrant(package, f"{function} (R)", prepare, "R", tolerances)
