"""Finds each peer's loosest tolerance that reaches the lane's accuracy, and its best variant."""

from benchmarks.lane import Entrant, Lane
from benchmarks.referee import NOT_FINITE, Optimum, Workers

LONGEST_SECONDS = 30.0
HOPELESS = 2.0  # a peer is abandoned once an inaccurate run takes this many times the leader's time
SLACK_SECONDS = 0.03  # keeps timer noise from deciding the tiny lanes
QUICK_SECONDS = 0.2  # where the leader is this quick, imports in a first call would decide, so each run is warmed up
RESTART_SECONDS = 2.0  # a run is cheaper to finish than to stop, if it overruns by less than this


def tune(lane: Lane, peer: Entrant, leader_seconds: float, optimum: Optimum, workers: Workers) -> dict:
    """Return the peer's best "tol" and "variant" with their "seconds", or its "failure"."""
    hopeless = HOPELESS * leader_seconds + SLACK_SECONDS
    cap = min(hopeless + RESTART_SECONDS, LONGEST_SECONDS)

    def attempt(tol: float | None, variant: dict, budget: float = 0.0) -> dict:
        repeats = int(leader_seconds < QUICK_SECONDS)
        reply = optimum.judge(workers.measure(lane, peer, tol, variant, repeats, budget, cap))
        return reply if "failure" in reply else reply | {"tol": tol, "variant": variant}

    def accurate(reply: dict) -> bool:
        return "failure" not in reply and reply["gap"] <= lane.peer_accuracy

    for tol in peer.tolerances:
        reply = attempt(tol, peer.variants[0])
        if reply.get("failure") == NOT_FINITE and tol != peer.tolerances[-1]:  # the tolerance may be too loose
            continue
        if "failure" in reply:
            return reply
        if accurate(reply):
            break
        if reply["seconds"] > hopeless or tol == peer.tolerances[-1]:
            return {"failure": f"gap {reply['gap']:.0e} after {reply['seconds']:.2g} s"}
    if reply["seconds"] > hopeless:
        return reply
    if tol is not None and accurate(looser := attempt(float(f"{3 * tol:.0e}"), peer.variants[0])):
        reply = looser
    finalists = [reply, *(attempt(reply["tol"], variant, budget=0.15) for variant in peer.variants)]
    return min(filter(accurate, finalists), key=lambda finalist: finalist["seconds"])
