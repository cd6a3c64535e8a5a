"""Standard input's lines as they come, without ever blocking the monitor or holding a huge one."""

import os
import queue
import threading

from streameval._cli.problems import standard_input

LONGEST_LINE = 1 << 20
_CHUNK = 1 << 16
_HANDOVER_SECONDS = 0.2


class Lines:
    def __init__(self) -> None:
        self.has_ended = False
        self._chunks: queue.Queue[bytes | OSError] = queue.Queue(4)
        self._partial, self._is_too_long, self._after_return = b"", False, False
        self._is_stopping = False
        # `select` takes no pipes on Windows, and so a thread waits.
        threading.Thread(target=self._read, args=[standard_input().fileno()], daemon=True).start()

    def _read(self, descriptor: int) -> None:
        try:
            while not self._is_stopping:
                self._chunks.put(chunk := os.read(descriptor, _CHUNK))
                if not chunk:
                    return
        except OSError as error:
            self._chunks.put(error)

    def take(self, seconds: float) -> list[bytes | None]:
        """The next lines, or none after that long. None stands for a line that is too long."""
        try:
            return self._split(self._chunks.get(timeout=seconds))
        except queue.Empty:
            return []

    def rest(self) -> list[bytes | None]:
        """Stops reading, and gives the whole lines that have been taken from the pipe."""
        self._is_stopping, lines = True, []
        try:
            while not self.has_ended:
                lines += self._split(self._chunks.get(timeout=_HANDOVER_SECONDS))
        except queue.Empty:
            pass
        return lines

    def _split(self, chunk: bytes | OSError) -> list[bytes | None]:
        if isinstance(chunk, OSError):
            raise chunk
        self.has_ended = not chunk
        if self._after_return:  # A CR LF can straddle two chunks.
            chunk = chunk.removeprefix(b"\n")
        self._after_return = chunk.endswith(b"\r")
        ending = b"\n" if self.has_ended and (self._partial or self._is_too_long) else b""
        whole = (self._partial + chunk + ending).splitlines(keepends=True)
        self._partial = whole.pop() if whole and whole[-1][-1:] not in b"\r\n" else b""
        lines = [line if len(line) <= LONGEST_LINE else None for line in whole]
        if lines and self._is_too_long:
            lines[0], self._is_too_long = None, False
        if len(self._partial) > LONGEST_LINE:
            self._partial, self._is_too_long = b"", True
        return lines
