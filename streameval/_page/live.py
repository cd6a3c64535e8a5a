"""Keeps what is slow to make, so that any number of viewers cost no more than one."""

import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

Value = TypeVar("Value")
# A value that takes less time than this is simply made anew for each caller.
_SLOW_SECONDS = 0.5


class Throttled(Generic[Value]):
    """Calls `make` on the caller's thread, and keeps its result for at least `fresh_seconds`.

    A slow result is kept for five times as long as it took, so that making it takes at most a fifth
    of the time.
    """

    def __init__(self, make: Callable[[], Value], fresh_seconds: float = 0) -> None:
        self._make, self._making, self._fresh_seconds = make, threading.Lock(), fresh_seconds
        self._made: list[Value] = []
        self._due = 0.0

    def __call__(self) -> Value:
        # While one caller makes a new value, the others get the last one.
        if self._making.acquire(blocking=not self._made):
            try:
                if (start := time.monotonic()) >= self._due:
                    self._made = [self._make()]
                    taken = time.monotonic() - start
                    if self._fresh_seconds or taken > _SLOW_SECONDS:
                        self._due = start + max(self._fresh_seconds, 5 * taken)
            finally:
                self._making.release()
        return self._made[0]
