"""Counts the positive-negative pairs, and those in which the positive scores higher."""

from collections.abc import Callable, Iterable
from fractions import Fraction
from functools import partial, reduce
from typing import NamedTuple, TypeAlias

import numpy as np

from streameval._core import core
from streameval._state import threads
from streameval._state.counts import Mass, Masses
from streameval._state.runs import Run
from streameval._state.sorting import Indices, Scores
from streameval._state.table import ScoreTable
from streameval._state.threads import Result

Exact: TypeAlias = int | Fraction

# Queries are looked up this many at a time, so that their part of a run stays in cache.
SEARCH_BLOCK = 1 << 16


class Pairs(NamedTuple):
    """Two points for each pair that the positive wins and one for a tie, out of `possible`.

    Python integers never overflow. With weights they are fractions, because a product
    of two weights can leave the range of a float.
    """

    points: Exact = 0
    possible: Exact = 0

    def plus(self, other: "Pairs") -> "Pairs":
        return Pairs(self.points + other.points, self.possible + other.possible)

    def swapped(self) -> "Pairs":
        """The same pairs, seen from the other class."""
        return Pairs(self.possible - self.points, self.possible)


def pairs_between(positives: Run, negatives: Run) -> Pairs:
    """All pairs of two runs, at the cost of looking the shorter one up in the longer."""
    if len(positives.scores) <= len(negatives.scores):
        return _pairs_by_search(positives, negatives)
    return _pairs_by_search(negatives, positives).swapped()


def pairs_in_table(table: ScoreTable, mixed_points: int = 1) -> Pairs:
    """All the table's pairs.

    The order within a bin of several scores is unknown, and a pair there earns `mixed_points`.
    So 0 and 2 give the bounds of AUC, and 1 its estimate.
    """
    cumulative = np.append(0, table.negatives.cumsum())
    below, not_above = cumulative[:-1], cumulative[1:]
    if mixed_points == 0:
        not_above = np.where(table.is_mixed, below, not_above)
    elif mixed_points == 2:
        below = np.where(table.is_mixed, not_above, below)
    return _count_points(table.positives, below, not_above, cumulative.item(-1))


def sum_pairs(parts: Iterable[Pairs]) -> Pairs:
    return reduce(Pairs.plus, parts)


def places_in(run: Run, ascending: Scores) -> Indices:
    """How many of the run's entries lie below each of the scores."""

    def look_up(block: slice) -> Indices:
        return core.tie_ranges(run.scores, ascending[block])[0]

    return np.concatenate(_by_blocks(look_up, len(ascending)))


def _by_blocks(job: Callable[[slice], Result], size: int) -> list[Result]:
    if size <= SEARCH_BLOCK:
        return [job(slice(0, size))]
    blocks = [slice(at, min(at + SEARCH_BLOCK, size)) for at in range(0, size, SEARCH_BLOCK)]
    return threads.map_threaded(job, blocks, size)


def _pairs_by_search(queries: Run, rivals: Run) -> Pairs:
    """The pairs of two runs, with `queries` in the role of the positives."""
    return sum_pairs(_by_blocks(partial(_pairs_of_block, queries, rivals), len(queries.scores)))


def _pairs_of_block(queries: Run, rivals: Run, block: slice) -> Pairs:
    left, right = core.tie_ranges(rivals.scores, queries.scores[block])
    if queries.cumulative is None and rivals.cumulative is None:
        return Pairs(int(np.add.reduce(left + right)), 2 * len(left) * len(rivals))
    below, not_above = rivals.mass_before(left), rivals.mass_before(right)
    return _count_points(queries.masses(block), below, not_above, rivals.total)


def _count_points(masses: Masses, below: Masses, not_above: Masses, rival_mass: Mass) -> Pairs:
    """A row earns a point per rival below it, and another per rival that is not above it."""
    possible = 2 * exact(masses.sum().item()) * exact(rival_mass)
    if not possible:
        return Pairs()
    if isinstance(possible, int):
        if possible >= 1 << 63:
            masses = masses.astype(object)
        return Pairs(int(masses.dot(below)) + int(masses.dot(not_above)), possible)
    # Shares of at most 1 cannot overflow, and are exact if a side wins or ties every pair.
    with np.errstate(under="ignore"):
        won = np.add(below, not_above, dtype=np.float64) / (2.0 * rival_mass)
    return Pairs(Fraction(weighted_mean(won, masses)) * possible, possible)


def weighted_mean(shares: Masses, masses: Masses) -> float:
    """Scales the masses first, so that tiny ones do not underflow. They must not all be zero."""
    with np.errstate(under="ignore"):
        scaled = masses / masses.max()
        return float((scaled * shares).sum() / scaled.sum())


def exact(mass: Mass) -> Exact:
    return mass if isinstance(mass, int) else Fraction(mass)
