"""Counts the positive-negative pairs, and those in which the positive scores higher."""

from collections.abc import Iterable
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from streameval._state import threads
from streameval._state.histogram import Histogram
from streameval._state.run import Indices, Mass, Run, tie_range
from streameval._state.sorting import Scores

# Sorted queries are looked up this many at a time, so that their part of a run stays in cache.
SEARCH_BLOCK = 1 << 13


class Pairs(NamedTuple):
    """Two points for each pair that the positive wins and one for a tie, out of `possible`.

    Python integers never overflow. With weights they are fractions, because a product
    of two weights can leave the range of a float.
    """

    points: int | Fraction = 0
    possible: int | Fraction = 0

    def plus(self, other: "Pairs") -> "Pairs":
        return Pairs(self.points + other.points, self.possible + other.possible)

    def swapped(self) -> "Pairs":
        """The same pairs, seen from the other class."""
        return Pairs(self.possible - self.points, self.possible)


def pairs_of_score(score: float, rivals: Histogram) -> Pairs:
    """The pairs that one unweighted row forms with the other class, seen from that row."""
    rank, total = rivals.doubled_rank(score)
    return Pairs(_exact(rank), 2 * _exact(total))


def pairs_between(positives: Run, negatives: Run) -> Pairs:
    """All pairs of two runs, at the cost of looking the shorter one up in the longer."""
    if len(positives) <= len(negatives):
        return _look_up(positives, negatives)
    return _look_up(negatives, positives).swapped()


def sum_pairs(parts: Iterable[Pairs]) -> Pairs:
    return Pairs(*map(sum, zip(*parts, strict=True)))


def _look_up(queries: Run, rivals: Run) -> Pairs:
    def block_pairs(start: int) -> Pairs:
        stop = min(start + SEARCH_BLOCK, len(queries))
        left, right = _tie_ranges(rivals, queries.scores[start:stop])
        if queries.cumulative is None and rivals.cumulative is None:
            return Pairs(int(left.sum()) + int(right.sum()), 2 * (stop - start) * rivals.rows)
        masses = queries.masses(start, stop)
        below, not_above = rivals.mass_before(left), rivals.mass_before(right)
        if queries.weights is None and rivals.weights is None:
            possible = 2 * int(masses.sum()) * rivals.rows
            if possible >= 1 << 63:
                masses = masses.astype(object)
            return Pairs(int(masses.dot(below)) + int(masses.dot(not_above)), possible)
        # In shares of at most 1 nothing overflows, and a clean sweep or a full tie is exact.
        with np.errstate(under="ignore"):
            scaled = masses / masses.max()
            won = np.add(below, not_above, dtype=np.float64) / (2.0 * rivals.total)
            share = Fraction((scaled * won).sum() / scaled.sum())
        at_stake = 2 * _exact(masses.sum().item()) * _exact(rivals.total)
        return Pairs(share * at_stake, at_stake)

    if len(queries) <= SEARCH_BLOCK:
        return block_pairs(0)
    starts = range(0, len(queries), SEARCH_BLOCK)
    return sum_pairs(threads.map_threaded(block_pairs, starts, len(queries)))


def _tie_ranges(run: Run, queries: Scores) -> tuple[Indices, Indices]:
    """For each ascending query, where the run's entries equal to it start and stop."""
    if queries.itemsize > run.scores.itemsize:
        # NumPy would convert the whole run. Round the queries instead: no entry lies
        # between a query and its rounded value, so only the ties need correcting.
        with np.errstate(over="ignore", under="ignore"):
            rounded = queries.astype(run.scores.dtype)
        left, right = _tie_ranges(run, rounded)
        return np.where(rounded < queries, right, left), np.where(rounded > queries, left, right)
    start = tie_range(run.scores.data, queries.item(0))[0]
    stop = tie_range(run.scores.data, queries.item(-1))[1]
    left = run.scores[start:stop].searchsorted(queries)
    left += start
    is_tied = run.scores.take(left, mode="clip") == queries
    if not np.count_nonzero(is_tied):
        return left, left
    right = left + is_tied
    if run.cumulative is None:  # Only a plain run repeats scores.
        repeated = (run.scores.take(right, mode="clip") == queries).nonzero()[0]
        right[repeated] = run.scores[start:stop].searchsorted(queries[repeated], "right") + start
    return left, right


def _exact(mass: Mass) -> int | Fraction:
    return mass if isinstance(mass, int) else Fraction(mass)
