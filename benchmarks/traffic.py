"""Count a streamed fit's reads and peak memory, or a distributed fit's rounds and bytes."""

import argparse
import pickle
import re
import tempfile
import time
from pathlib import Path

from benchmarks.lane import Task
from benchmarks.lanes.scale import FORMULA, MATRIX, TABLE, our_dask
from benchmarks.storage import Data


def count_reads(copies: int) -> None:
    """Stream the table, linked `copies` times over. Linux only."""
    from logitkit import logit
    from logitkit.files.parquet import Parquet

    n_rows, frames = [], Parquet.frames
    Parquet.frames = lambda *args, **options: (n_rows.append(len(f)) or f for f in frames(*args, **options))
    with tempfile.TemporaryDirectory() as folder:
        for number in range(copies):
            Path(folder, f"{number}.parquet").symlink_to(Data(TABLE.folder).parquet)
        start = time.perf_counter()
        fit = logit(FORMULA, folder)
    peak = int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 1024
    seconds, reads = time.perf_counter() - start, sum(n_rows) / fit.nobs
    print(f"{fit.nobs:,} rows: {reads:.2f} reads, {seconds:.1f} s, a peak of {peak:,.0f} MiB")


def count_rounds() -> None:
    from logitkit.sources.dask import Distributed

    trial, fetch, rounds = our_dask(Data(MATRIX.folder), Task()), Distributed._fetch, []
    trial.run()
    Distributed._fetch = lambda *args: rounds.append(found := fetch(*args)) or found
    trial.run()
    print(f"{len(rounds)} rounds, in which the client got {[len(pickle.dumps(found)) for found in rounds]} bytes")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.traffic")
    parser.add_argument("what", choices=["reads", "rounds"])
    parser.add_argument("--copies", type=int, default=1, help="link the Parquet file this many times")
    options = parser.parse_args()
    dataset = TABLE if options.what == "reads" else MATRIX
    if not dataset.folder.exists():
        dataset.create()
        parser.exit(message="Made the data. Run this again, so that making it does not count towards the peak.\n")
    count_reads(options.copies) if options.what == "reads" else count_rounds()
