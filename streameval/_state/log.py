"""The rows of a sliding window, and a report's view of them."""

import sys
from array import array
from collections.abc import Sequence
from operator import floordiv, truediv
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.rows import unless_all_one
from streameval._state.confusion import Confusion
from streameval._state.run import Masses
from streameval._state.sorting import Scores
from streameval._state.staging import Stage
from streameval._state.summary import Summary
from streameval._state.table import ScoreTable
from streameval._state.tally import Tally

_ONE = array("d", [1])


class Log:
    """Rows in the order of their coming. It only grows, so reports can share it.

    `weights` ends with the last row that has one. `scores` is the last to grow, and its length is
    the log's.
    """

    __slots__ = ("_last_sorted", "is_positive", "scores", "size", "threshold", "weights")

    def __init__(self, size: int, threshold: float) -> None:
        self.size, self.threshold = size, threshold
        self.is_positive, self.scores, self.weights = bytearray(), array("d"), array("d")
        self._last_sorted: tuple[int, Summary] = 0, Tally(threshold)

    @property
    def nbytes(self) -> int:
        columns = self.is_positive, self.scores, self.weights
        return sum(map(sys.getsizeof, columns)) + self._last_sorted[1].nbytes

    def extend(self, is_positive: bytes, scores: "array[float]", weights: "array[float]") -> None:
        if weights:
            weights = _ONE * (len(self.scores) - len(self.weights)) + weights
        # No call comes between these lines, so no KeyboardInterrupt can.
        self.is_positive += is_positive
        self.weights += weights
        self.scores += scores

    def since(self, start: int) -> "Log":
        log = Log(self.size, self.threshold)
        log.is_positive, log.scores = self.is_positive[start:], self.scores[start:]
        log.weights = self.weights[start:]
        return log

    def window(self, stop: int) -> tuple[NDArray[np.bool_], Scores, Masses | None]:
        """The rows up to `stop`. They are copied, since a view would keep the log from growing."""
        rows = slice(max(0, stop - self.size), stop)
        scores, given = self.scores[rows], self.weights[rows]
        weights = np.frombuffer(given + _ONE * (len(scores) - len(given))) if given else None
        return (
            np.frombuffer(self.is_positive[rows], bool),
            np.frombuffer(scores),
            None if weights is None else unless_all_one(weights),
        )

    def tally(self, stop: int) -> Summary:
        """The window that ends there, sorted."""
        sorted_to, tally = self._last_sorted
        if sorted_to != stop:
            stage = Stage(None)
            stage.add_batch(*self.window(stop))
            tally = stage.settled_into(Tally(self.threshold))
            self._last_sorted = stop, tally
        return tally


class SlidingTally(NamedTuple):
    """Reads as a `Tally` does. Its rows are sorted only if more than counts or pairs are read."""

    log: Log
    stop: int
    pairs: tuple[int, int]
    masses: Sequence[int]  # TN, FP, FN and TP, in steps of `1 / unit`.
    unit: int
    weighted_rows: int

    @property
    def threshold(self) -> float:
        return self.log.threshold

    @property
    def rows(self) -> int:
        return min(self.stop, self.log.size)

    @property
    def confusion(self) -> Confusion:
        divide = truediv if self.weighted_rows else floordiv
        tn, fp, fn, tp = (divide(mass, self.unit) for mass in self.masses)
        return Confusion(tp, fp, tn, fn)

    def table(self) -> ScoreTable:
        return self.log.tally(self.stop).table()

    def recall_steps(self) -> ScoreTable:
        return self.log.tally(self.stop).recall_steps()

    def at(self, threshold: float) -> "Summary | SlidingTally":
        return self if threshold == self.threshold else self.log.tally(self.stop).at(threshold)
