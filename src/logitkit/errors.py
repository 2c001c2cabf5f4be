"""What logitkit raises and warns about."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class InputError(ValueError):
    """The data or the request cannot be used. The message names the cause and a way out."""


class SeparationError(InputError):
    """No maximum-likelihood estimate exists, and no remedy was chosen or is defined."""


class DataGone(InputError):
    """The files or the cluster that hold a fit's rows can no longer be read."""


class LogitkitWarning(UserWarning):
    """Base of every warning that logitkit emits."""


class SeparationWarning(LogitkitWarning):
    """No maximum-likelihood estimate exists, so a finite, labelled one was returned instead."""


class AliasingWarning(LogitkitWarning):
    """Some columns are combinations of earlier ones and were left out."""


class UnseenLevelWarning(LogitkitWarning):
    """Some rows have a level that training never saw, and were given the average effect of its column."""


class ConvergenceWarning(LogitkitWarning):
    """A solver ended short of the optimum."""


_collected: ContextVar[list[LogitkitWarning] | None] = ContextVar("collected", default=None)


@contextmanager
def collecting_warnings() -> Iterator[list[LogitkitWarning]]:
    """Keep our warnings in a list, and emit none. Unlike `warnings.catch_warnings`, it leaves other threads alone."""
    collected: list[LogitkitWarning] = []
    token = _collected.set(collected)
    try:
        yield collected
    finally:
        _collected.reset(token)


def warn(warning: LogitkitWarning) -> None:
    """Emit `warning` from the line that called into logitkit."""
    if (collected := _collected.get()) is not None:
        collected.append(warning)
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("logitkit"):
        frame, level = frame.f_back, level + 1
    warnings.warn(warning, stacklevel=level)
