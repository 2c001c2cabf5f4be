"""A text file's bytes, decompressed and turned into UTF-8 a chunk at a time."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from logitkit.errors import InputError
from logitkit.files.options import MAX_EXPANSION, option

# Left to choose among all that it knows, charset-normalizer misreads short tables.
NARROW = ["utf_8", "cp1252", "gb18030", "cp932"]
WIDE = ["utf_16", "utf_16_le", "utf_16_be"]
NAMES = {"cp1252": "Windows-1252", "cp932": "Shift-JIS"}
GZIP = b"\x1f\x8b"
FOOTER_BYTES = 1 << 16


@dataclass
class TextFile:
    path: Path
    name: str
    encoding: str | None  # unless given, settled by the first chunk that is not ASCII
    notes: list[str]

    def is_plain(self) -> bool:
        """Whether the bytes on disk are UTF-8, as far as they have been read."""
        with self.path.open("rb") as file:
            return self.encoding in (None, "utf_8") and file.read(2) != GZIP

    def chunks(self, size: int) -> Iterator[bytes]:
        decoder = None
        for chunk in self._raw_chunks(size):
            if self.encoding is None and chunk.isascii() and b"\0" not in chunk[:4]:
                yield chunk
                continue
            self.encoding = self.encoding or self._detect(chunk)
            decoder = decoder or codecs.getincrementaldecoder(self.encoding)()
            try:
                text = decoder.decode(chunk)
            except UnicodeError as error:
                start = getattr(error, "start", 0)
                raise InputError(
                    f"{self.name} is not valid {self.encoding} near {chunk[max(start - 20, 0) : start + 20]!r}. "
                    f"Save it as UTF-8, or name its encoding with {option('encoding')}."
                ) from None
            yield text.removeprefix("\ufeff").encode()

    def _detect(self, chunk: bytes) -> str:
        from charset_normalizer import from_bytes

        wide = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in chunk[:4]
        sample = chunk[: min(len(chunk), 512) // 2 * 2] if wide else _beyond_ascii(chunk)
        # A lone £ or ° is also valid Shift-JIS, but only Windows-1252 text never has two such bytes together.
        candidates = WIDE if wide else NARROW if re.search(rb"[\x80-\xff]{2}", sample) else ["cp1252"]
        matches = from_bytes(sample, cp_isolation=candidates, threshold=10, preemptive_behaviour=False)
        if any(match.encoding == "utf_8" for match in matches):
            return "utf_8"
        if (best := matches.best()) is None:
            raise InputError(f"{self.name} is not text in a known encoding. If it is, give {option('encoding')}.")
        self.notes.append(f"Read the text as {NAMES.get(best.encoding, best.encoding.upper().replace('_', '-'))}.")
        return best.encoding

    def _raw_chunks(self, size: int) -> Iterator[bytes]:
        """Chunks that end with a line where they can. The last is never short, so it holds any footer whole."""
        with self.path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP) else file
            try:
                ahead = b""
                while chunk := b"".join([ahead, stream.read(size), stream.readline(size)]):
                    ahead = stream.read(FOOTER_BYTES)
                    if len(ahead) < FOOTER_BYTES:
                        chunk, ahead = chunk + ahead, b""
                    if stream.tell() > max(64 << 20, MAX_EXPANSION * file.tell()):
                        raise InputError(f"{self.name} expands more than {MAX_EXPANSION} times. Decompress it first.")
                    yield chunk
            except (EOFError, zlib.error, gzip.BadGzipFile) as error:
                raise InputError(f"{self.name} is a damaged or incomplete gzip file: {error}.") from None


def _beyond_ascii(chunk: bytes) -> bytes:
    """The library reads a few stretches of 512 bytes, so it is shown enough of the cells that are not ASCII."""
    pattern = rb"(?<![^,;\t\r\n])[^,;\t\r\n\x80-\xff]*+[\x80-\xff][^,;\t\r\n]*+"
    cells = b"".join(cell[0] + b"," for cell in islice(re.finditer(pattern, chunk), 500))
    return cells * (1 + 512 // len(cells))
