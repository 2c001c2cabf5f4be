"""The envelope of a model file: its version, size and checksum."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from logitkit.checked_json import Node
from logitkit.errors import InputError
from logitkit.version import __version__
from logitkit.writing import replacing

FilePath: TypeAlias = str | os.PathLike[str]

FORMAT, VERSION = "logitkit-model", 2
MAX_BYTES = 256 << 20
MAX_CONTAINERS = 4_000_000  # lists and objects, which take 20 times as much memory as their text
LINE_WIDTH = 120


def envelope(**sections: Any) -> dict[str, Any]:
    return {"format": FORMAT, "version": VERSION, "written_by": f"logitkit {__version__}", **sections}


def opened(document: dict[str, Any]) -> Node:
    """An `envelope` that was pickled, and so has no checksum and no limit on its size."""
    _check_version(Node(document))
    return Node(document, is_checked=False)


def _check_version(root: Node) -> None:
    if (version := root["version"].count()) > VERSION:
        raise InputError(f"Its format is version {version}, newer than this logitkit's {VERSION}. Upgrade logitkit.")
    root["version"].require(version, "is 0")


def write_document(path: FilePath, **sections: Any) -> None:
    document = envelope(**sections)
    text = _laid_out(document | {"checksum": checksum(document)}) + "\n"
    content = text.encode(errors="backslashreplace")  # a lone surrogate becomes JSON's own escape
    if excess := _excess(content):
        raise InputError(f"The model file would have {excess}. Save with covariance=False, or use fewer terms.")
    with replacing(path) as file:
        file.write(content)


def checksum(document: dict[str, Any]) -> str:
    """Of the content, so that new line endings, indentation or key order are no alteration."""
    content = {key: value for key, value in document.items() if key != "checksum"}
    return "sha256:" + hashlib.sha256(json.dumps(content, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def _laid_out(value: Any, indent: str = "") -> str:
    """A line for each field, and for each row of a table, where `indent=` would give one to every number."""
    inner = indent + "  "
    if isinstance(value, dict) and value:
        lines, ends = [f"{_flat(key)}: {_laid_out(item, inner)}" for key, item in value.items()], "{}"
    elif isinstance(value, list) and value and isinstance(value[0], dict | list):
        lines, ends = list(map(_flat, value)), "[]"
    else:
        return _flat(value)
    if sum(map(len, lines)) + 2 * len(lines) < LINE_WIDTH - 40 and not any("\n" in line for line in lines):
        return ", ".join(lines).join(ends)
    return f"{ends[0]}\n{inner}" + f",\n{inner}".join(lines) + f"\n{indent}{ends[1]}"


_flat = json.JSONEncoder(ensure_ascii=False, allow_nan=False).encode


def _excess(content: bytes) -> str | None:
    if len(content) > MAX_BYTES:
        return f"more than {MAX_BYTES >> 20} MiB, which is too large"
    if content.count(b"[") + content.count(b"{") > MAX_CONTAINERS:
        return f"more than {MAX_CONTAINERS:,} brackets, which is too many"
    return None


@contextmanager
def reading(path: FilePath) -> Iterator[None]:
    """Name the file in any complaint about it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"Cannot load {os.fspath(path)}. {error}") from None


def read_document(path: FilePath) -> Node:
    with open(os.path.expanduser(path), "rb") as file:
        if os.fstat(file.fileno()).st_size > MAX_BYTES:
            raise InputError(f"It is too large: the limit for a model file is {MAX_BYTES >> 20} MiB.")
        content = file.read(MAX_BYTES + 1)  # a pipe has no size
    if excess := _excess(content):
        raise InputError(f"It has {excess} for a model file.")
    try:
        document = json.loads(content)
        is_ours = isinstance(document, dict) and document.get("format") == FORMAT
        is_intact = is_ours and document.get("checksum") == checksum(document)
    except RecursionError:
        raise InputError("It is nested too deeply to be a model file.") from None
    except ValueError as error:
        raise InputError(f"It is truncated, damaged or not JSON ({error}). Use a file that save wrote.") from None
    if not is_ours:
        raise InputError("It is not a logitkit model. Use a file that save, or logitkit fit --save, wrote.")
    _check_version(root := Node(document))
    if not is_intact:
        raise InputError("It was altered after it was saved: the checksum does not match. Restore it, or save again.")
    return root
