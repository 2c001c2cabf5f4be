"""Sends entrants to worker processes and measures how far each answer is from the optimum."""

import json
import signal
import subprocess
from typing import Any, Self

import numpy as np

from benchmarks.environments import interpreter
from benchmarks.lane import Entrant, Lane
from benchmarks.storage import ROOT, Unavailable

NOT_FINITE = "gave a non-finite answer"
_UNAVAILABLE: dict[str, str] = {}  # the reasons, kept so that a failed installation is tried once in a run


class Workers:
    """One worker process for each environment, started on demand and ended with the `with` block."""

    def __init__(self) -> None:
        self._processes: dict[str, Any] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        for process in self._processes.values():
            process.kill()
            process.communicate()

    def measure(
        self,
        lane: Lane,
        peer: Entrant | None,
        tol: float | None = None,
        variant: dict | None = None,
        repeats: int = 0,
        budget: float = 0.0,
        cap: float = 0.0,
    ) -> dict:
        """Return a worker's reply, which holds either "seconds" and "score", or "failure". No peer means logitkit."""
        environment = peer.environment if peer else "logitkit"
        if environment in _UNAVAILABLE:
            return {"failure": _UNAVAILABLE[environment], "unavailable": True}
        if environment not in self._processes:
            try:
                command = [str(interpreter(environment)), "-m", "benchmarks.worker"]
            except Unavailable as reason:
                _UNAVAILABLE[environment] = str(reason)
                return self.measure(lane, peer)
            pipe = subprocess.PIPE
            self._processes[environment] = subprocess.Popen(command, cwd=ROOT, stdin=pipe, stdout=pipe, text=True)
        process = self._processes[environment]
        request = {"lane_name": lane.name, "peer": peer and peer.name, "tol": tol, "variant": variant or {}}
        print(json.dumps(request | {"repeats": repeats, "budget": budget, "cap": cap}), file=process.stdin, flush=True)
        if line := process.stdout.readline():
            return json.loads(line)
        self._processes.pop(environment).communicate()
        return {"failure": f"stopped after {cap:.2g} s" if process.returncode == -signal.SIGALRM else "crashed"}


class Optimum:
    """The best scores that the reference or any entrant has reached in a lane, kept beside the lane's data."""

    def __init__(self, lane: Lane, workers: Workers) -> None:
        lane.dataset.create()
        task = "-".join(map(str, vars(lane.task).values()))
        self._path = lane.dataset.folder / f"{lane.name}-{task}.npy"
        self._minimised = lane.minimised
        reference = lane.reference or next(iter(lane.peers), None)
        if reference and not self._path.exists():
            reply = workers.measure(lane, reference, reference.tolerances[-1], reference.variants[0])
            if "failure" in reply:
                raise Unavailable(f"no reference from {reference.name}: {reply['failure']}")
            np.save(self._path, reply["score"])

    def judge(self, reply: dict) -> dict:
        """Replace a reply's score by its worst relative gap to the optimum."""
        if "failure" in reply:
            return reply
        score = np.array(reply.pop("score"))
        if not np.isfinite(score).all():
            return {"failure": NOT_FINITE}
        if not self._path.exists():
            return reply
        best = np.load(self._path)
        if self._minimised and (score < best).any():
            best = np.minimum(best, score)
            np.save(self._path, best)
        scale = np.abs(best) if self._minimised else np.abs(best).max()
        return reply | {"gap": float(np.max(np.abs(score - best) / scale))}
