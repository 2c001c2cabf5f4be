"""Somewhere to keep what was dear to compute: memory up to a budget, and then a temporary file."""

import pickle
import tempfile
import threading
import weakref
from typing import IO, Any, NamedTuple

import numpy as np

from logitkit.errors import InputError


class Stored(NamedTuple):
    pickled: bytes  # the item without its arrays; empty if that too is in the file
    arrays: list[Any]  # each one's buffer, or its start and size in the file


def take_apart(item: Any) -> tuple[bytes, list[memoryview]]:
    """A pickle and, uncopied, the arrays that it refers to."""
    buffers: list[pickle.PickleBuffer] = []
    return pickle.dumps(item, 5, buffer_callback=buffers.append), [buffer.raw() for buffer in buffers]


class Spool:
    """The file has no name, so the system reclaims it with this object, or however the process ends."""

    def __init__(self, memory: int) -> None:
        self.memory, self.lock = memory, threading.Lock()
        self.file: IO[bytes] | None = None

    def put(self, item: Any) -> Stored:
        pickled, arrays = take_apart(item)
        with self.lock:
            self.memory -= len(pickled) + sum(array.nbytes for array in arrays)
            if self.memory >= 0:
                return Stored(pickled, arrays)
            try:
                return Stored(b"", [self._write(memoryview(pickled)), *map(self._write, arrays)])
            except OSError as error:
                raise InputError(
                    f"Cannot keep the parsed data in {tempfile.gettempdir()} ({error.strerror}). Set TMPDIR to a "
                    "folder with room for 8 bytes a cell, or convert the data to Parquet, which needs none."
                ) from None

    def get(self, stored: Stored) -> Any:
        pickled, *arrays = [stored.pickled, *stored.arrays] if stored.pickled else map(self._read, stored.arrays)
        return pickle.loads(pickled, buffers=arrays)

    def _write(self, array: memoryview) -> tuple[int, int]:
        if self.file is None:
            self.file = tempfile.TemporaryFile(prefix="logitkit-")  # noqa: SIM115
            weakref.finalize(self, self.file.close)
        start = self.file.seek(0, 2)
        self.file.write(array)
        self.file.flush()
        return start, array.nbytes

    def _read(self, span: tuple[int, int]) -> Any:
        file: Any = self.file
        array = np.empty(span[1], np.uint8)
        with self.lock:
            file.seek(span[0])
            file.readinto(array)
        return array
