"""Results on standard output, remarks on standard error, and files that are safe to write."""

import json
import math
import os
import re
import stat
import sys
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from logitkit.errors import InputError
from logitkit.progress import DELAY, progress

KEYWORDS = (
    "alpha|by|cluster|cov|date_order|decimal|encoding|event|firth|fpc|header_row|l1_ratio|link|min_frequency|missing"
    "|offset|on_separation|order|outcome|population|quadrature|reference|scheduler|separator|sheet|solver|standardize"
    "|strata|stream|subset|threshold|trials|unseen|weight_type|weights"
)
# A keyword in the library's advice, with any value. Quoted text is the user's, and is matched only to be skipped.
KEYWORD = re.compile(
    rf"""(?<!\w)'[^']*'|(?:(?<=[ (])|^)({KEYWORDS})="""
    r"""(?: \(--[a-z-]+\)|True|False \((--no-[a-z]+)\)|["'](\w+)["']|([\d.]*\d))?"""
)

STANDARD_INPUT, STANDARD_OUTPUT = 0, 1

said: set[str] = set()
_held: list[list[str]] = []  # lines that wait for a progress bar to go


def say(kind: str, message: str) -> None:
    """One line on standard error, such as "note: ...". A warning that is also among a fit's notes is said once."""
    from logitkit.render import printable

    if message not in said:
        said.add(message)
        line = f"{kind}: {printable(with_options(message))}\n"
        (_held[0].append if _held else sys.stderr.write)(line)


def with_options(message: str) -> str:
    """The library's advice, with the command's options in place of its keywords."""
    message = message.replace("Use a multinomial or ordinal model,", "Use --model multinomial or --model ordinal,")
    return KEYWORD.sub(_as_option, message)


def _as_option(found: re.Match[str]) -> str:
    keyword, negation, word, number = found.groups()
    if not keyword:
        return found[0]
    flag, has_value = f"--{keyword.replace('_', '-')}", word or number or found.string.startswith('"', found.end())
    return negation or (f"{flag} {word or number or ''}" if has_value else flag)


def say_notes(notes: Iterable[str]) -> None:
    for note in notes:
        say("note", note)


@contextmanager
def waiting(description: str) -> Iterator[None]:
    """On a terminal, show a pulsing bar if work that has no steps to count turns out to be long."""
    _held.append([])
    try:
        with progress(description) as advance:
            (timer := threading.Timer(1.1 * DELAY, advance, [0])).start()
            try:
                yield
            finally:
                timer.cancel()
                timer.join()
    finally:
        sys.stderr.writelines(_held.pop())


def print_json(value: Any) -> None:
    """Strict JSON in ASCII, with null for a number that is not finite."""
    print(json.dumps(_plain(value), allow_nan=False))


def _plain(value: Any) -> Any:
    value = value.tolist() if hasattr(value, "tolist") else value._asdict() if hasattr(value, "_asdict") else value
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str]) -> None:
    """Refuse, before any work is done, to write over an input (by any name), twice to one file, or nowhere."""
    from logitkit.writing import require_writable

    paths = [Path(output).expanduser() for output in outputs if output is not None]
    taken = {_identity(STANDARD_INPUT if name == "-" else Path(name).expanduser()) for name in inputs} - {None}
    if _identity(STANDARD_OUTPUT) in taken:
        raise InputError("Standard output is redirected to an input, which will not be changed. Choose another file.")
    for path in paths:
        if _identity(path) in taken:
            raise InputError(f"{path} is an input, and will not be overwritten. Choose another name.")
        if path.is_dir() or str(path) == "-":
            raise InputError(f"Cannot write to {path}, which is not the name of a file.")
        if not path.parent.is_dir():
            raise InputError(f"Cannot write {path}: there is no folder {path.parent}.")
        require_writable(path)
    if len({path.resolve() for path in paths}) < len(paths):
        raise InputError(f"{paths[0]} is named for two outputs. Give each its own file.")


def _identity(file: Path | int) -> tuple[int, int] | None:
    try:
        status = os.stat(file)
    except OSError:
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
