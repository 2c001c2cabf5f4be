"""Temporary files that have a name, and so would outlive a process that is told to end."""

import os
import signal
import threading
from contextlib import suppress

_paths: set[str] = set()


def register(path: str | os.PathLike[str]) -> None:
    _paths.add(os.fspath(path))


def remove(path: str | os.PathLike[str]) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)
    _paths.discard(os.fspath(path))


def remove_on_termination() -> None:
    """On SIGTERM or SIGHUP, remove every registered file and exit at once. Only for a process of our own.

    A Python handler would wait for the main thread, which can be inside polars for minutes. So a thread of its own
    reads the signal's number from the interpreter's wakeup pipe.
    """
    if os.name != "posix":
        return
    endings = [number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) != signal.SIG_IGN]
    reading_end, writing_end = os.pipe()
    os.set_blocking(writing_end, False)
    signal.set_wakeup_fd(writing_end)

    def watch() -> None:
        while (number := os.read(reading_end, 1)[0]) not in endings:
            pass
        try:
            while _paths:
                remove(_paths.pop())
        finally:
            os._exit(128 + number)

    threading.Thread(target=watch, name="logitkit-termination", daemon=True).start()
    for number in endings:
        signal.signal(number, lambda *_: None)
