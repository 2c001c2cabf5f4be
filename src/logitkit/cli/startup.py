"""Settings that are safe only in a process of our own. Importing is most of what a small command does."""

import atexit
import gc
import io
import sys

from logitkit import temporary


def prepare_process() -> None:
    temporary.remove_on_termination()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # a label may be beyond the locale's encoding
    # Imports make many objects and no garbage, so the collector should look seldom, and not at all on the way out.
    gc.set_threshold(500_000)
    atexit.register(gc.freeze)
