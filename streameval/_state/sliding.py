"""The last rows of a binary task, read in time that follows the new ones."""

from array import array
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval._state.log import Log, SlidingTally
from streameval._state.run import Masses
from streameval._state.sliding_index import ShortIndex, SlidingIndex, index_of
from streameval._state.sorting import Scores
from streameval._state.summary import Summary

# Moving the index on by one row costs about as much as sorting this many afresh.
ROWS_PER_STEP = 128
# However small the window, this many steps cost less than a round of NumPy calls.
FEW_STEPS = 24


class SlidingRows:
    """Adding only appends to the log. A read moves the index on, or sorts if that is quicker.

    After a read of a short window, single rows move the index on as they come, until the log is
    next trimmed. `current` is then what `read` would give, and can be taken without a lock.

    The index is taken out while it changes, so that an interruption leaves none half changed.
    """

    __slots__ = ("_few", "_index", "_log", "_read_to", "_room", "current")

    def __init__(self, size: int, threshold: float) -> None:
        self._log, self._read_to = Log(size, threshold), 0
        self._few = max(FEW_STEPS, size // ROWS_PER_STEP)
        self._room = size + size // 2 + 4 * self._few
        self._index: SlidingIndex | None = None
        self.current: tuple[SlidingTally, bool] | None = None

    @property
    def nbytes(self) -> int:
        return self._log.nbytes + (0 if self._index is None else self._index.nbytes)

    def window(self) -> tuple[NDArray[np.bool_], Scores, Masses | None]:
        return self._log.window(len(self._log.scores))

    def add_row(self, is_positive: bool, score: float) -> None:
        log, was_current, self.current = self._log, self.current, None
        try:
            log.is_positive.append(is_positive)
            log.scores.append(score)
        except BaseException:  # Such as a KeyboardInterrupt between the two.
            del log.is_positive[len(log.scores) :]
            raise
        if len(log.scores) > self._room:
            self._trim()
        elif was_current:
            index: Any = self._index
            self._index = None
            tally = index.stepped(log, is_positive, score)
            self._index, self._read_to, self.current = (
                index,
                index.stop,
                (tally, index.off_scale > 0),
            )

    def add_weighted_row(self, is_positive: bool, score: float, weight: float) -> None:
        self._extend(bytes([is_positive]), array("d", [score]), array("d", [weight]))

    def add_batch(
        self, is_positive: NDArray[np.bool_], scores: Scores, weights: Masses | None
    ) -> None:
        last = slice(-self._log.size, None)
        self._extend(
            is_positive[last].tobytes(),
            array("d", scores[last].astype(np.float64).tobytes()),
            array("d", b"" if weights is None else weights[last].tobytes()),
        )

    def _extend(self, is_positive: bytes, scores: "array[float]", weights: "array[float]") -> None:
        self.current = None
        self._log.extend(is_positive, scores, weights)
        if len(self._log.scores) > self._room:
            self._trim()

    def read(self) -> tuple[Summary | SlidingTally, bool]:
        """The window's rows, and whether any score lies outside [0, 1]."""
        log, index, self._index, self.current = self._log, self._index, None, None
        stop = len(log.scores)
        new_rows, self._read_to = stop - self._read_to, stop
        if new_rows > self._few or not (new_rows or index):
            sorted_rows = log.tally(stop)
            return sorted_rows, not sorted_rows.lies_within(0.0, 1.0)
        while index is None or (tally := index.advanced(log)) is None:
            index = index_of(log)
        self._index, reading = index, (tally, index.off_scale > 0)
        if isinstance(index, ShortIndex):
            self.current = reading
        return reading

    def _trim(self) -> None:
        """Starts a new log, with the rows that the index has yet to let go of if they are few."""
        log, index, self._index = self._log, self._index, None
        is_behind = len(log.scores) - self._read_to > self._few
        cut = (len(log.scores) if is_behind else self._read_to) - log.size
        self._log, self._read_to = log.since(cut), self._read_to - cut
        if index is not None and not is_behind:
            index.stop -= cut
            self._index = index
