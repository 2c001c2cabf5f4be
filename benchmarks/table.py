"""Turns stored results into the rows of the published tables."""

from dataclasses import dataclass

from benchmarks.lane import Lane

HEADER = ("Lane", "logitkit", "Gap", "Fastest peer", "Its time", "Ratio", "Extra memory", "Target", "Result")


def duration(seconds: float) -> str:
    scale, unit = (1e6, "µs") if seconds < 1e-4 else (1e3, "ms") if seconds < 1 else (1, "s")
    return f"{seconds * scale:.3g} {unit}"


@dataclass(frozen=True)
class Standing:
    """How a lane stands, given every lane's record."""

    lane: Lane
    results: dict

    @property
    def record(self) -> dict:
        return self.results.get(self.lane.name, {})

    @property
    def ours(self) -> dict:
        return self._ours_in(self.lane.name)

    def _ours_in(self, lane_name: str) -> dict:
        return self.results.get(lane_name, {}).get("race", {}).get("logitkit", {})

    def _fastest(self, peers: tuple) -> tuple[str, float] | None:
        """Return the label and time of the fastest accurate peer: as raced or, before any race, as tuned."""
        for stage in ("race", "tuning"):
            runs = [(peer, self.record.get(stage, {}).get(peer.name, {})) for peer in peers]
            finishers = [
                (f"{peer.package} {run['version']} {peer.method}".strip(), run["seconds"])
                for peer, run in runs
                if "seconds" in run and run["gap"] <= self.lane.peer_accuracy
            ]
            if finishers:
                return min(finishers, key=lambda finisher: finisher[1])
        return None

    @property
    def ratio(self) -> float | None:
        peer = self._fastest(self.lane.peers)
        return peer[1] / self.ours["seconds"] if peer and "seconds" in self.ours else None

    def _allowed_seconds(self) -> float | None:
        if not isinstance(limit := self.lane.seconds_limit, tuple):
            return limit
        base = self._ours_in(limit[1]).get("seconds")
        return base and limit[0] * base

    def _allowed_bytes(self) -> float | None:
        if not self.lane.memory_limit:
            return None
        multiple, unit = self.lane.memory_limit
        base = {"GB": 1e9, "X": self.ours.get("matrix_bytes")}.get(unit, self._ours_in(unit).get("bytes"))
        return base and multiple * base

    @property
    def verdict(self) -> str:
        lane, ours, seconds, allowed = self.lane, self.ours, self._allowed_seconds(), self._allowed_bytes()
        if "seconds" not in ours:
            return ours.get("failure", "not raced")
        faults = {
            "accuracy": ours.get("gap", 0) > lane.accuracy,
            "ratio": lane.target and self.ratio and self.ratio < lane.target,
            "time": seconds and ours["seconds"] > seconds,
            "memory": allowed and ours.get("bytes", 0) > allowed,
        }
        if missed := [name for name, fault in faults.items() if fault]:
            return f"**missed** ({', '.join(missed)})"
        if lane.peers and not self.ratio:
            return "no peer finished"
        return "met" if self._targets() else "no target"

    def _targets(self) -> str:
        lane, targets = self.lane, []
        if lane.target:
            targets.append(f"{lane.target:g}x")
        if seconds := self._allowed_seconds():
            targets.append(f"under {duration(seconds)}")
        if allowed := self._allowed_bytes():
            targets.append(f"under {allowed / 1e6:,.1f} MB".replace(".0 ", " "))
        return ", ".join(targets)

    def cells(self) -> tuple[str, ...]:
        ours, peer = self.ours, self._fastest(self.lane.peers)
        return (
            f"{self.lane.title} (`{self.lane.name}`)",
            duration(ours["seconds"]) if "seconds" in ours else "",
            (f"{ours['gap']:.0e}" if ours["gap"] else "0") if "gap" in ours else "",
            peer[0] if peer else "",
            duration(peer[1]) if peer else "",
            f"{self.ratio:.2f}x" if self.ratio else "",
            f"{ours['bytes'] / 1e6:,.1f} MB" if "bytes" in ours else "",
            self._targets(),
            self.verdict,
        )
