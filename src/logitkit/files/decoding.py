"""A text file's bytes, decompressed and turned into UTF-8 a chunk at a time."""

import codecs
import gzip
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from logitkit.errors import InputError
from logitkit.files.options import MAX_EXPANSION, option
from logitkit.privacy import Shareable

# With Windows-1250, Windows-1251 or Big5 among these, chardet misreads a lone £ or €, or Portuguese.
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "gb18030", "cp932", "cp949"]
NAMES = {"cp1252": "Windows-1252", "cp932": "Shift-JIS"}
CELL_BEYOND_ASCII = re.compile(r"(?<![^,;\t\r\n])[^,;\t\r\n\x80-\U0010ffff]*+[^\0-\x7f][^,;\t\r\n]*+")  # for the note
GZIP = b"\x1f\x8b"
FOOTER_BYTES = 1 << 16


@dataclass
class TextFile:
    path: Path
    name: str
    encoding: str | None  # unless given, settled by the first chunk that is not ASCII
    notes: list[str]

    def is_gzipped(self) -> bool:
        with self.path.open("rb") as file:
            return file.read(2) == GZIP

    def is_plain(self) -> bool:
        """Whether the bytes on disk are UTF-8, as far as they have been read."""
        return self.encoding in (None, "utf-8") and not self.is_gzipped()

    def chunks(self, size: int) -> Iterator[bytes]:
        decoder = None
        for chunk in self._raw_chunks(size):
            if self.encoding is None and chunk.isascii() and b"\0" not in chunk[:4]:
                yield chunk  # the same in every encoding, since UTF-16 would have shown a zero byte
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
        import chardet

        found = chardet.detect(
            chunk, max_bytes=len(chunk), include_encodings=ENCODINGS, compat_names=False, no_match_encoding=None
        )
        if (encoding := found["encoding"]) is None:
            raise InputError(f"{self.name} is not text in a known encoding. If it is, give {option('encoding')}.")
        if not encoding.startswith("utf"):
            cell = CELL_BEYOND_ASCII.search(chunk.decode(encoding, "replace"))
            example = f"One cell reads {cell[0][:40]!r}." if cell else ""
            guess = f"Read the text as {NAMES.get(encoding, encoding.upper())}."
            self.notes.append(Shareable(f"{guess} {example} If that is wrong, give {option('encoding')}.", example))
        return encoding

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
