"""From what a user names to a file on this machine that can be read more than once."""

import os
import shutil
import sys
import tempfile
import weakref
from pathlib import Path
from typing import IO

from logitkit import temporary
from logitkit.errors import InputError

FilePath = str | os.PathLike[str]


def rereadable(name: FilePath, owner: object) -> Path:
    """An absolute path, which polars never takes for a URL. A pipe is kept on disk for as long as `owner` lives."""
    if name == "-":
        return _spooled(sys.stdin.buffer, owner)
    path = Path(os.path.expanduser(name))
    if "://" in os.fspath(name) and not path.exists():
        raise InputError(f"{name} is an address, and only local files are read. Download it first.")
    if path.is_file():
        return path.absolute()
    with path.open("rb") as pipe:
        return _spooled(pipe, owner)


def _spooled(stream: IO[bytes], owner: object) -> Path:
    with tempfile.NamedTemporaryFile(prefix="logitkit-", delete=False) as copy:
        temporary.register(copy.name)
        weakref.finalize(owner, temporary.remove, copy.name)
        try:
            shutil.copyfileobj(stream, copy)
            copy.close()
        except OSError as error:
            raise InputError(f"Cannot copy the input to {copy.name}: {error.strerror}. Set TMPDIR.") from None
    return Path(copy.name)
