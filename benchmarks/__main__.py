"""Race logitkit against its peers, and rewrite docs/performance.md and docs/speed.png."""

import argparse

from benchmarks.lane import Lane
from benchmarks.lanes import GROUPS, LANES
from benchmarks.publishing import hardware, publish
from benchmarks.racing import load_results, race, store, time_entrant, tune_peers
from benchmarks.referee import Workers
from benchmarks.storage import Unavailable
from benchmarks.table import Standing


def _chosen(names: list[str], parser: argparse.ArgumentParser) -> list[Lane]:
    if unknown := [name for name in names if name not in LANES and name not in GROUPS]:
        parser.error(f"no lane or group is called {unknown[0]!r}; --list names them")
    return [
        lane for group, (_, lanes) in GROUPS.items() for lane in lanes if not names or {group, lane.name} & {*names}
    ]


def _time_ours(lane: Lane) -> dict:
    results = load_results()
    results.setdefault(lane.name, {}).setdefault("race", {})["logitkit"] = time_entrant(lane)
    return results


def _race(lane: Lane, retune: bool) -> dict:
    lane.dataset.create()
    if retune:
        store(lane, tuning={}, race={})
    with Workers() as workers:
        tuning = tune_peers(lane, workers)
    store(lane, race=race(lane, tuning), hardware=hardware())
    return load_results()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("lanes", nargs="*", metavar="LANE", help="lanes or groups to run; by default, all")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--list", action="store_true", help="name the groups and lanes")
    mode.add_argument("--ours", action="store_true", help="time only logitkit, beside the stored peer; write nothing")
    mode.add_argument("--retune", action="store_true", help="search the peers' solvers and tolerances again first")
    options = parser.parse_args()
    if options.list:
        for group, (_, lanes) in GROUPS.items():
            print(group, *(f"  {lane.name:20}{lane.title}" for lane in lanes), sep="\n")
        return
    for lane in _chosen(options.lanes, parser):
        try:
            results = _time_ours(lane) if options.ours else _race(lane, options.retune)
        except Unavailable as reason:
            print(f"{lane.name}: skipped, {reason}", flush=True)
            continue
        print(lane.name, *filter(None, Standing(lane, results).cells()[1:]), sep=" | ", flush=True)
    if not options.ours:
        publish(load_results())


if __name__ == "__main__":
    main()
