"""Fingerprints of the files that were read, which show when rows would count twice."""

import hashlib
import io
import zlib
from itertools import takewhile
from typing import Any

_SHORTEST_START = 1 << 9
_HEAD_BYTES = 1 << 16
_DIGITS = 16
# In a small file, rows that compress to fewer bytes than this can equal another's by chance.
_FEWEST_DISTINCT_BYTES = 256
_LARGE_FILE_BYTES = 1 << 20


class HashingStream(io.RawIOBase):
    """Hashes a file's decompressed content as it is read. The results hold once it has ended."""

    def __init__(self, stream: Any, with_starts: bool) -> None:
        self._stream, self._with_starts, self._hash = stream, with_starts, hashlib.sha256()
        self._starts: list[str] = []
        self._size, self._head = 0, b""

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        until_next_start = (_SHORTEST_START << len(self._starts)) - self._size
        data = self._stream.read(min(len(buffer), until_next_start))
        buffer[: len(data)] = data
        self._hash.update(data)
        self._size += len(data)
        self._head += data[: _HEAD_BYTES - len(self._head)]
        if len(data) == until_next_start:
            self._starts.append(self._hash.hexdigest()[:_DIGITS])
        return len(data)

    def digests(self) -> list[str]:
        """The hashes of the first 512 bytes, the first 1,024 and so on, and last of the whole.

        A log that has grown since it was read still has the hashes of its starts.
        """
        sizes = (_SHORTEST_START << at for at in range(len(self._starts)))
        too_plain = len(list(takewhile(lambda size: not self._varies(size), sizes)))
        starts = self._starts[too_plain:] if self._with_starts else []
        return [*starts, self._hash.hexdigest()[:_DIGITS]]

    def is_distinctive(self) -> bool:
        """Whether there is too much in the file for another shard to be equal by chance."""
        return self._size >= _LARGE_FILE_BYTES or self._varies(self._size)

    def _varies(self, size: int) -> bool:
        """Whether the first `size` bytes could be no other file's. A header does not count."""
        head = self._head[:size]
        rows = head if head.lstrip().startswith(b"[") else head.partition(b"\n")[2]
        return len(zlib.compress(rows)) >= _FEWEST_DISTINCT_BYTES
