"""Standard input's lines as they come, without ever blocking the monitor or holding a huge one."""

import os
import queue
import threading

from streameval._files.problems import standard_input

LONGEST_LINE = 1 << 20
_CHUNK = 1 << 18
# A busy stream is taken in batches of about this many bytes, which spreads their fixed cost.
_BATCH = 1 << 20
_HANDOVER_SECONDS = 0.2


class Lines:
    """A thread reads at most one batch ahead, so a slow monitor slows its writer down."""

    def __init__(self) -> None:
        self.has_ended = False
        self._chunks: queue.SimpleQueue[bytes | OSError] = queue.SimpleQueue()
        self._bytes_read = self._bytes_taken = 0
        self._has_room = threading.Condition()
        self._partial, self._is_too_long, self._after_return = b"", False, False
        self._is_stopping = False
        # `select` takes no pipes on Windows, and so a thread does the waiting.
        own = os.dup(standard_input().fileno())  # The thread can outlive the stream.
        threading.Thread(target=self._read, args=[own], daemon=True).start()

    def _read(self, descriptor: int) -> None:
        try:
            while not self._is_stopping:
                self._chunks.put(chunk := os.read(descriptor, _CHUNK))
                if not chunk:
                    return
                self._bytes_read += len(chunk)
                with self._has_room:
                    self._has_room.wait_for(lambda: self._bytes_read - self._bytes_taken < _BATCH)
        except OSError as error:
            self._chunks.put(error)
        finally:
            os.close(descriptor)

    def take(self, seconds: float) -> list[bytes | None]:
        """All lines that have come, or none after that long. None stands for too long a line."""
        try:
            chunks = [self._chunks.get(timeout=seconds)]
        except queue.Empty:
            return []
        chunks += [self._chunks.get() for _ in range(self._chunks.qsize())]
        if isinstance(last := chunks[-1], OSError):
            if len(chunks) == 1:
                raise last
            self._chunks.put(chunks.pop())  # The lines before it still count.
        self.has_ended = last == b""
        data = b"".join(chunks)  # type: ignore[arg-type]
        with self._has_room:
            self._bytes_taken += len(data)
            self._has_room.notify()
        return self._split(data)

    def rest(self) -> list[bytes | None]:
        """Stops reading, and gives the whole lines that have been taken from the pipe."""
        self._is_stopping, lines = True, []
        while not self.has_ended:
            taken = self._bytes_taken
            lines += self.take(_HANDOVER_SECONDS)
            if self._bytes_taken == taken:
                break
        return lines

    def _split(self, data: bytes) -> list[bytes | None]:
        if self._after_return:  # A CR LF can straddle two chunks.
            data = data.removeprefix(b"\n")
        self._after_return = data.endswith(b"\r")
        data = self._partial + data
        whole = data.splitlines() or [b""] * (self.has_ended and self._is_too_long)
        is_cut = whole and not (self.has_ended or data.endswith((b"\r", b"\n")))
        self._partial = whole.pop() if is_cut else b""
        lines: list[bytes | None] = list(whole)
        if max(map(len, whole), default=0) > LONGEST_LINE:
            lines = [line if len(line) <= LONGEST_LINE else None for line in whole]
        if lines and self._is_too_long:
            lines[0], self._is_too_long = None, False
        if len(self._partial) > LONGEST_LINE:
            self._partial, self._is_too_long = b"", True
        return lines
