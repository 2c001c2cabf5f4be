"""From what a user names (a path, a folder, a glob or a pipe) to local files that can be read more than once."""

import glob
import os
import re
import shutil
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import polars as pl

from logitkit import temporary
from logitkit.errors import InputError

FilePath = str | os.PathLike[str]
READ = re.compile(r"(?i)[^._].*\.(?:(?:csv|tsv)(?:\.gz)?|parquet|pq)")
OTHER_TABLE = re.compile(
    r"(?i)[^.~].*\.(?:csv|tsv|tab|psv|dat|data|parquet|pq|xls[xmb]?|ods|dta|z?sav|sas7bdat|xpt|feather|arrow|orc|avro"
    r"|jsonl|ndjson|gz|bz2|xz|zst|zip)"
)
UNCLEAR = re.compile(r"[^._][^.]*(?:\.txt|\.json)?")  # these may hold a table or notes
NO_VALUE = "__HIVE_DEFAULT_PARTITION__"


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


def expand(pattern: FilePath) -> list[str]:
    """The files that a path, a folder or a glob names, in sorted order."""
    name = os.path.expanduser(pattern)
    if os.path.isdir(name):
        found = [name]
    elif os.path.exists(name) or "://" in name or glob.escape(name) == name:
        return [name]
    else:
        found = glob.glob(name, recursive=True)
    files = set(filter(os.path.isfile, found))
    for folder in filter(os.path.isdir, found):
        files.update(_tables_in(folder, files))
    if not files:
        raise InputError(f"No table file matches {name}.")
    return sorted(files)


def _tables_in(folder: str, matched: set[str]) -> list[str]:
    tables = []
    for path in _walk(folder, set()):
        name = os.path.basename(path)
        if READ.fullmatch(name):
            tables.append(path)
        elif path not in matched and (OTHER_TABLE.fullmatch(name) or (UNCLEAR.fullmatch(name) and _is_table(path))):
            raise InputError(
                f"{path} looks like a table, but a folder stands only for its .csv, .tsv and .parquet files. Move it "
                f"out, or name the files to read with a glob, such as {os.path.join(folder, '**', '*.csv')!r}."
            )
    return tables


def _walk(folder: str, visited: set[str]) -> Iterator[str]:
    """Every file at any depth, except in folders such as .git and _temporary, which programs keep for themselves."""
    if (real := os.path.realpath(folder)) in visited:
        return
    visited.add(real)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise InputError(f"Cannot read {folder}: {error.strerror}.") from None
    for entry in entries:
        if entry.name == "_delta_log":
            raise InputError(f"{folder} is a Delta table, whose files include deleted rows. Export it as Parquet.")
        if not entry.is_dir():
            yield entry.path
        elif "=" in entry.name or not entry.name.startswith((".", "_")):
            yield from _walk(entry.path, visited)


def _is_table(path: str) -> bool:
    """Parquet, a list of records, or lines that some mark splits alike."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        start = file.read(1 << 16)
    if re.match(rb"PAR1|\s*\[\s*\{", start):
        return True
    lines = [] if start.lstrip().startswith(b"{") else start.splitlines()[:5]
    return len(lines) > 1 and any(
        mark in lines[0] and len({line.count(mark) for line in lines}) == 1 for mark in b",;\t|"
    )


def partition_keys(paths: Sequence[str], pattern: FilePath) -> list[dict[str, pl.Series]]:
    """For each file, the keys in folders such as year=2024 below the one that `pattern` names, as series of one."""
    named = Path(os.path.expanduser(pattern))
    depth = len(named.parts)
    if not named.exists():
        depth = next((place for place, part in enumerate(named.parts) if glob.escape(part) != part), depth)
    found = [dict(part.split("=", 1) for part in Path(path).parts[depth:-1] if "=" in part[1:]) for path in paths]
    columns = {}
    for key in dict.fromkeys(key for keys in found for key in keys):
        texts = [keys.get(key, NO_VALUE) for keys in found]
        columns[key] = _typed(
            pl.Series(unquote(key), [None if x == NO_VALUE else unquote(x) for x in texts], pl.String)
        )
    return [{columns[key].name: columns[key].slice(place, 1) for key in keys} for place, keys in enumerate(found)]


def _typed(texts: pl.Series) -> pl.Series:
    """In a type that prints every value as it was written, so that month=01 stays a code."""
    truths = texts.replace_strict({"true": True, "false": False}, default=None, return_dtype=pl.Boolean)
    days = texts.str.to_date("%Y-%m-%d", strict=False)
    for values in texts.cast(pl.Int64, strict=False), texts.cast(pl.Float64, strict=False), truths, days:
        if values.cast(pl.String).equals(texts):
            return values
    return texts
