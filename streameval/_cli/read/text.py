"""A text file or a pipe, by lines or in blocks of whole lines."""

import io
from collections.abc import Iterator
from typing import TextIO

from streameval._cli.problems import InputError

LONGEST_LINE = 1 << 24
BLOCK = 1 << 21


class Text:
    """Every line ends in a plain line feed here, but perhaps the last."""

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
