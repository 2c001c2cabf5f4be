"""A progress bar on stderr, for work that turns out to be long, and only where a person is watching."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

DELAY = 1.0  # seconds; shorter work never shows a bar, and never imports Rich
_one_bar = threading.Lock()


@contextmanager
def progress(description: str, total: float | None = None) -> Iterator[Callable[..., None]]:
    """Yield `advance(amount=1)`, which any thread may call. Of nested or concurrent bars, only the first shows."""
    if not (_is_watched() and _one_bar.acquire(blocking=False)):
        yield lambda amount=1: None
        return
    bar = _Bar(description, total)
    try:
        yield bar.advance
    finally:
        _one_bar.release()
        if bar.display is not None:
            bar.display.stop()


def _is_watched() -> bool:
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    return hasattr(shell, "kernel") or (sys.stderr is not None and sys.stderr.isatty())


class _Bar:
    def __init__(self, description: str, total: float | None) -> None:
        self.description, self.total, self.done = description, total, 0.0
        self.due, self.lock = time.monotonic() + DELAY, threading.Lock()
        self.display: Any = None

    def advance(self, amount: float = 1) -> None:
        with self.lock:
            self.done += amount
            if self.display is None and time.monotonic() >= self.due:
                self._show()
            if self.display is not None:
                self.display.update(self.display.task_ids[0], completed=self.done)

    def _show(self) -> None:
        from rich.console import Console
        from rich.progress import Progress, TextColumn

        # A notebook draws carriage returns on stderr, whereas Rich's own notebook display needs ipywidgets.
        console = Console(stderr=True, force_jupyter=False, force_terminal=True)
        columns = TextColumn("{task.description}", markup=False), *Progress.get_default_columns()[1:]
        self.display = Progress(*columns, console=console, transient=True, redirect_stdout=False, redirect_stderr=False)
        self.display.add_task(self.description, total=self.total, completed=int(self.done))
        self.display.start()
