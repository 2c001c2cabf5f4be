"""Polars, which reads the files, waits for ever in a process that was forked after its threads had started."""

import os
from functools import cache
from threading import Thread

import polars as pl

from logitkit import threads
from logitkit.errors import InputError

ANSWER_SECONDS = 2.0  # a healthy pool takes under a millisecond


def require_working_reader() -> None:
    if threads.may_be_forked() and not _pool_answers(os.getpid()):
        raise InputError(
            "Files cannot be read in this process: it was forked from one that had used polars, whose threads do not "
            'survive a fork. Start processes with multiprocessing.get_context("spawn"), or pass a pandas frame.'
        )


@cache
def _pool_answers(process: int) -> bool:
    query = Thread(target=pl.LazyFrame({"a": [2, 1], "b": [1, 2]}).sort("a", "b").collect, daemon=True)
    query.start()
    query.join(ANSWER_SECONDS)
    return not query.is_alive()
