"""A text file or a pipe, decompressed, by lines or in blocks of whole lines."""

import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from typing import Any, TextIO

import pyarrow as pa

from streameval._files.problems import InputError

LONGEST_LINE = 1 << 24
BLOCK = 1 << 21


def damage_errors() -> tuple[type[Exception], ...]:
    """What reading a damaged file raises. Unlike the system's, its `OSError` has no `errno`."""
    of_xz = getattr(sys.modules.get("lzma"), "LZMAError", EOFError)
    return EOFError, OSError, zlib.error, pa.ArrowException, of_xz


def decompressed(stream: Any) -> Any:
    """The content of gzip, bzip2, xz or Zstandard. Any other stream is given back as it is."""
    start = stream.peek(10)
    if start.startswith(b"\x1f\x8b"):
        return gzip.GzipFile(fileobj=stream)
    if start.startswith(b"\xfd7zXZ\0"):
        import lzma  # Some builds of Python lack it.

        file: Any = lzma.LZMAFile(stream)  # noqa: SIM115
        # By default, lzma silently takes a damaged later stream for the end of the file.
        file._buffer.raw._trailing_error = ()
        return file
    # The standard library's bz2 ends silently too, and so Arrow reads that format.
    if re.match(rb"BZh[1-9](1AY&SY|\x17)", start):
        return io.BufferedReader(pa.CompressedInputStream(stream, "bz2"))
    if re.match(rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", start):
        return io.BufferedReader(pa.CompressedInputStream(stream, "zstd"))
    return stream


class Text:
    """Text that can be put back once read. Each line but the last ends in a line feed."""

    def __init__(self, stream: TextIO, name: str) -> None:
        self.name, self._stream = name, stream
        self._ahead = io.StringIO(stream.read(1).removeprefix("\ufeff"))
        self._lines_read = 0

    def read(self) -> str:
        """The next characters, which may end within a line."""
        return self._counted(self._ahead.read(BLOCK) or self._stream.read(BLOCK))

    def unread(self, text: str) -> None:
        self._ahead = io.StringIO(text + self._ahead.read())
        self._lines_read -= text.count("\n")

    def line(self, start: str = "") -> str:
        """The next line, or the whole of one whose start has been read."""
        line = start + self._ahead.readline()
        if not line.endswith("\n"):
            line += self._stream.readline(LONGEST_LINE)
        if len(line) >= LONGEST_LINE - 1:
            raise InputError(
                f"{self.name}, line {self._lines_read + 1:,}: it is past the limit of "
                f"{LONGEST_LINE:,} characters. Put each row on its own line."
            )
        return self._counted(line)

    def blocks(self) -> Iterator[str]:
        while block := self.read():
            end = block.rfind("\n") + 1
            yield block if end == len(block) else block[:end] + self.line(block[end:])

    def _counted(self, text: str) -> str:
        self._lines_read += text.count("\n")
        return text
