"""Counts the positive-negative pairs, and those in which the positive scores higher."""

from collections.abc import Iterable
from fractions import Fraction
from functools import reduce
from typing import NamedTuple

import numpy as np

from streameval._state import threads
from streameval._state.histogram import Histogram
from streameval._state.run import Mass, Run
from streameval._state.search import tie_ranges

# Queries are looked up this many at a time, so that their part of a run stays in cache.
SEARCH_BLOCK = 1 << 16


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
    if len(positives.scores) <= len(negatives.scores):
        return _look_up(positives, negatives)
    return _look_up(negatives, positives).swapped()


def sum_pairs(parts: Iterable[Pairs]) -> Pairs:
    return reduce(Pairs.plus, parts)


def _look_up(queries: Run, rivals: Run) -> Pairs:
    size = len(queries.scores)
    if size <= SEARCH_BLOCK:
        return _look_up_block(queries, slice(0, size), rivals)
    blocks = [slice(at, min(at + SEARCH_BLOCK, size)) for at in range(0, size, SEARCH_BLOCK)]
    return sum_pairs(
        threads.map_threaded(lambda block: _look_up_block(queries, block, rivals), blocks, size)
    )


def _look_up_block(queries: Run, block: slice, rivals: Run) -> Pairs:
    left, right = tie_ranges(rivals.scores, rivals.fence, queries.scores[block])
    if queries.cumulative is None and rivals.cumulative is None:
        return Pairs(int(np.add.reduce(left + right)), 2 * len(left) * rivals.rows)
    masses = queries.masses(block)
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


def _exact(mass: Mass) -> int | Fraction:
    return mass if isinstance(mass, int) else Fraction(mass)
