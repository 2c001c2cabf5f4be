"""Tunes and races one lane, and keeps the outcome in results.json."""

import json
import math
import re
from pathlib import Path

from benchmarks.lane import Entrant, Lane
from benchmarks.referee import Optimum, Workers
from benchmarks.tuning import tune

RESULTS = Path(__file__).with_name("results.json")
CLOSE = 1.5  # the second-fastest peer is raced too when tuning left it within this factor of the first


def load_results() -> dict:
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def store(lane: Lane, **parts: object) -> None:
    """Replace some parts of a lane's record. Each entrant gets one line, which keeps the file's diffs readable."""
    results = load_results()
    results[lane.name] = results.get(lane.name, {}) | parts
    rounded = json.loads(json.dumps(results), parse_float=lambda text: float(f"{float(text):.3g}"))
    text = json.dumps(dict(sorted(rounded.items())), indent=1)
    RESULTS.write_text(re.sub(r"\n {4,}|\n {3}(?=})", " ", text) + "\n")


def _ranking(peers: tuple[Entrant, ...], tuning: dict) -> list[Entrant]:
    finishers = [peer for peer in peers if "seconds" in tuning.get(peer.name, {})]
    return sorted(finishers, key=lambda peer: tuning[peer.name]["seconds"])


def tune_peers(lane: Lane, workers: Workers) -> dict:
    """Tune the peers that have no stored findings, storing each as it ends so that an interrupted run resumes."""
    optimum = Optimum(lane, workers)
    stored = load_results().get(lane.name, {}).get("tuning", {})
    tuning = {peer.name: stored[peer.name] for peer in lane.peers if peer.name in stored}
    for peer in lane.peers:
        if peer.name not in tuning or tuning[peer.name].get("unavailable"):
            leaders = _ranking(lane.peers, tuning)
            leader_seconds = tuning[leaders[0].name]["seconds"] if leaders else math.inf
            tuning[peer.name] = found = tune(lane, peer, leader_seconds, optimum, workers)
            print(f"  tuned {lane.name}, {peer.name}: {found.get('failure') or format(found['seconds'], '.3g') + ' s'}")
            store(lane, tuning=tuning)
    return tuning


def time_entrant(
    lane: Lane, peer: Entrant | None = None, tol: float | None = None, variant: dict | None = None
) -> dict:
    """Time a peer, or logitkit, in a process of its own."""
    with Workers() as workers:
        optimum = Optimum(lane, workers)
    with Workers() as workers:
        return optimum.judge(workers.measure(lane, peer, tol, variant, repeats=3, budget=1.0))


def race(lane: Lane, tuning: dict) -> dict:
    """Time logitkit and the fastest tuned peers."""

    def time_peers(peers: list[Entrant]) -> dict:
        return {p.name: time_entrant(lane, p, tuning[p.name]["tol"], tuning[p.name]["variant"]) for p in peers}

    ranking = _ranking(lane.peers, tuning)
    close = [p for p in ranking[:2] if tuning[p.name]["seconds"] <= CLOSE * tuning[ranking[0].name]["seconds"]]
    return {"logitkit": time_entrant(lane), **time_peers(close)}
