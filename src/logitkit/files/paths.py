"""From what a user names to files on this machine."""

import glob
import os
import re
import shutil
import sys
import tempfile
import weakref
from pathlib import Path
from typing import IO

from logitkit.errors import InputError

FilePath = str | os.PathLike[str]
TABLE_NAME = re.compile(r"[^._].*\.(?:(?:csv|tsv)(?:\.gz)?|parquet|pq)", re.IGNORECASE)


def expand(pattern: FilePath) -> list[str]:
    """The files that a path, a folder or a glob names, in sorted order."""
    name = os.path.expanduser(pattern)
    if os.path.isdir(name):
        found = [os.path.join(name, entry) for entry in os.listdir(name) if TABLE_NAME.fullmatch(entry)]
    elif os.path.exists(name) or "://" in name or glob.escape(name) == name:
        return [name]
    else:
        found = glob.glob(name, recursive=True)
    if not (files := sorted(filter(os.path.isfile, found))):
        raise InputError(f"No table file matches {name}.")
    return files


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
        weakref.finalize(owner, os.unlink, copy.name)
        shutil.copyfileobj(stream, copy)
    return Path(copy.name)
