"""Writing a file so that it is either whole or as it was."""

import errno
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from logitkit import temporary

MAX_LINKS = 40  # that Linux follows in one path


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of `path` once the block has ended without an error.

    A pipe, a device or an open descriptor such as /dev/stdout is written to, and never replaced.
    """
    target = Path(path).expanduser()
    real = Path(os.path.realpath(target))  # so that a link stays a link
    draft = real.parent / f".logitkit-{os.urandom(8).hex()}.part"
    try:
        if (descriptor := _descriptor_named(target)) is not None:
            sys.stdout.flush()  # so that what was printed earlier comes first
            with open(descriptor, "wb", closefd=False) as stream:
                yield stream
        elif target.exists() and not target.is_file():
            with target.open("wb") as stream:
                yield stream
        else:
            require_writable(target)
            with _drafting(draft, real) as file:
                yield file
    except OSError as error:
        if error.filename not in (None, str(draft)):
            raise
        raise OSError(error.errno or errno.EIO, error.strerror or str(error), os.fspath(path)) from None


def require_writable(path: Path) -> None:
    """Renaming asks only the folder's permission, so it would replace a file that its owner has made read-only."""
    if path.is_file() and not (path.stat().st_mode & 0o222 and os.access(path, os.W_OK)):
        raise PermissionError(errno.EACCES, "The file is read-only. Choose another name, or allow writing", str(path))


def _descriptor_named(path: Path) -> int | None:
    """1 for /dev/stdout, /dev/fd/1 or a link to either. Opening that name again would empty a redirected file."""
    for _ in range(MAX_LINKS):
        if path.name.isdecimal() and os.path.realpath(path.parent) == os.path.realpath("/dev/fd"):
            return int(path.name)
        if not path.is_symlink():
            return None
        path = path.parent / path.readlink()
    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))


@contextmanager
def _drafting(draft: Path, target: Path) -> Iterator[BinaryIO]:
    temporary.register(draft)
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        temporary.remove(draft)
