"""Keeps a sliding window's counts and pairs up to date, row by row."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from streameval._state.log import Log, SlidingTally
from streameval._state.ranks import ENTRY_BYTES, RankIndex

# Up to here, shifting a whole list is quicker than finding a block.
SHORT_WINDOW = 8192

_new_tuple = tuple.__new__  # It builds a named tuple in a third of the time.


def index_of(log: Log) -> "SlidingIndex":
    is_short = log.size <= SHORT_WINDOW and log.window(len(log.scores))[2] is None
    return ShortIndex(log) if is_short else SlidingIndex(log)


class SlidingIndex:
    """The counts and pairs of the window that ends at `stop` in the log.

    Weights are held as whole multiples of `1 / unit`, so nothing is rounded and nothing drifts.
    """

    __slots__ = ("_counts", "_points", "_ranks", "_unit", "_weighted_rows", "off_scale", "stop")

    def __init__(self, log: Log) -> None:
        self.stop = len(log.scores)
        is_positive, scores, weights = log.window(self.stop)
        self.off_scale = int(np.count_nonzero((scores < 0) | (scores > 1)))
        self._weighted_rows = 0 if weights is None else int(np.count_nonzero(weights != 1))
        # With bits to spare, so that a slightly smaller weight does not need a new index.
        self._unit = 1 if weights is None else 1 << max(1, 64 - math.frexp(weights.min())[1])
        self._counts: list[int] = []  # TN, FP, FN and TP.
        sides = []
        for members in (~is_positive, is_positive):
            order = scores[members].argsort(kind="stable")
            ascending = scores[members][order]
            masses = None if weights is None else self._whole(weights[members][order].tolist())
            before = np.arange(len(order) + 1, dtype=object)
            if masses is not None:
                np.cumsum(np.array(masses, object), out=before[1:])
            below = before[ascending.searchsorted(log.threshold)]
            self._counts += below, before[-1] - below
            sides.append((RankIndex(ascending.tolist(), masses), ascending, before))
        self._ranks, (negatives, positives), (rivals, own) = zip(*sides, strict=True)
        ranks = rivals[negatives.searchsorted(positives)]
        ranks += rivals[negatives.searchsorted(positives, "right")]
        self._points: int = np.diff(own).dot(ranks) if len(ranks) else 0

    @property
    def nbytes(self) -> int:
        return sum(side.nbytes for side in self._ranks)

    def _whole(self, weights: Sequence[float]) -> list[int]:
        ratios = map(float.as_integer_ratio, weights)
        return [self._unit // denominator * numerator for numerator, denominator in ratios]

    def advanced(self, log: Log) -> SlidingTally | None:
        """Moves on to the log's end. None, and of no more use, if a weight is too fine for it."""
        stop = len(log.scores)
        for weight in log.weights[self.stop :]:
            if weight != 1 and self._unit < max(2, weight.as_integer_ratio()[1]):
                return None
        for row in range(self.stop, stop):
            if row >= log.size:
                self._move(log, row - log.size, -1)
            self._move(log, row, 1)
        self.stop = stop
        tn, fp, fn, tp = counts = self._counts[:]
        pairs = self._points, 2 * (tp + fn) * (tn + fp)
        return SlidingTally(log, stop, pairs, counts, self._unit, self._weighted_rows)

    def _move(self, log: Log, row: int, sign: int) -> None:
        """A row enters with the sign 1, and leaves with -1."""
        is_positive, score, mass = log.is_positive[row], log.scores[row], self._unit
        if row < len(log.weights) and log.weights[row] != 1:
            (mass,) = self._whole([log.weights[row]])
            self._weighted_rows += sign
        own, rivals = self._ranks[is_positive], self._ranks[not is_positive]
        if sign > 0:
            own.add(score, mass)
        else:
            own.remove_oldest(score, mass)
        rank = rivals.doubled_rank(score)
        self._points += sign * mass * (rank if is_positive else 2 * rivals.total - rank)
        self._counts[2 * is_positive + (score >= log.threshold)] += sign * mass
        if score < 0.0 or score > 1.0:
            self.off_scale += sign


class ShortIndex(SlidingIndex):
    """For a short window with no weights, where calls would cost more than the work.

    Each class is one list that ends in infinity, so that a search never runs off its end.
    """

    __slots__ = ("_negatives", "_positives")

    def __init__(self, log: Log) -> None:
        super().__init__(log)
        self._negatives, self._positives = ([*side.ascending(), math.inf] for side in self._ranks)
        self._ranks = ()

    @property
    def nbytes(self) -> int:
        return ENTRY_BYTES * (len(self._negatives) + len(self._positives))

    def advanced(self, log: Log) -> SlidingTally | None:
        if len(log.weights) > self.stop:
            return None
        for row in range(self.stop, len(log.scores)):
            self.stepped(log, log.is_positive[row], log.scores[row])
        return super().advanced(log)

    def stepped(self, log: Log, is_positive: int, score: float) -> SlidingTally:
        """Moves on by the log's next row. It is `_move`, written out for both rows that move."""
        points, negatives, positives = self._points, self._negatives, self._positives
        (tn, fp, fn, tp), row, threshold = self._counts, self.stop, log.threshold
        if (oldest := row - log.size) >= 0:
            old = log.scores[oldest]
            below, under = bisect_left(negatives, old), bisect_left(positives, old)
            if log.is_positive[oldest]:
                del positives[under]
                upto = bisect_right(negatives, old) if negatives[below] == old else below
                points -= below + upto
                tp, fn = (tp - 1, fn) if old >= threshold else (tp, fn - 1)
            else:
                del negatives[below]
                upto = bisect_right(positives, old) if positives[under] == old else under
                points -= 2 * (tp + fn) - under - upto
                fp, tn = (fp - 1, tn) if old >= threshold else (fp, tn - 1)
            if old < 0.0 or old > 1.0:
                self.off_scale -= 1
        below, under = bisect_left(negatives, score), bisect_left(positives, score)
        if is_positive:
            positives.insert(under, score)
            upto = bisect_right(negatives, score) if negatives[below] == score else below
            points += below + upto
            tp, fn = (tp + 1, fn) if score >= threshold else (tp, fn + 1)
        else:
            negatives.insert(below, score)
            upto = bisect_right(positives, score) if positives[under] == score else under
            points += 2 * (tp + fn) - under - upto
            fp, tn = (fp + 1, tn) if score >= threshold else (fp, tn + 1)
        if score < 0.0 or score > 1.0:
            self.off_scale += 1
        self.stop = stop = row + 1
        self._points, self._counts = points, (counts := [tn, fp, fn, tp])
        pairs = points, 2 * (tp + fn) * (tn + fp)
        return _new_tuple(SlidingTally, (log, stop, pairs, counts, 1, 0))
