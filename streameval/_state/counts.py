"""Masses and confusion counts: of one binary task, and of many classes side by side."""

import sys
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval._core.constants import LEAST_PROBABILITY, MOST_PROBABILITY, MOST_SQUARED

# A mass is a number of rows (an int) or, once there are weights, their sum (a float).
Mass: TypeAlias = int | float
Masses: TypeAlias = NDArray[Any]
# `ClassCounts` has a row for each field of `Confusion`, and a column for each class.
ClassCounts: TypeAlias = Masses

# Intervals need the sum of the squared weights behind each mass. `Squares` are None if they follow
# from the masses, because each mass is a count of rows or a single row's weight. They are NaN if
# the state was loaded from a file that lacks them.
Squares: TypeAlias = Masses | None

# Counts are held in int64. Half its range is left for the rows that follow a merge.
MAX_ROWS = 1 << 62


class Confusion(NamedTuple):
    tp: Mass = 0
    fp: Mass = 0
    tn: Mass = 0
    fn: Mass = 0

    @property
    def positives(self) -> Mass:
        return self.tp + self.fn

    @property
    def negatives(self) -> Mass:
        return self.tn + self.fp

    @property
    def total(self) -> Mass:
        return self.positives + self.negatives

    @property
    def weighted(self) -> bool:
        return float in map(type, self)

    def plus(self, other: Iterable[Mass]) -> "Confusion":
        tp, fp, tn, fn = other
        return Confusion(self.tp + tp, self.fp + fp, self.tn + tn, self.fn + fn).uniform()

    def uniform(self) -> "Confusion":
        """Makes all four floats if any is, so that their type tells whether a row had a weight."""
        return Confusion(*map(float, self)) if self.weighted else self

    def swapped(self) -> "Confusion":
        """The same rows, with the other class as the positive one."""
        return Confusion(tp=self.tn, fp=self.fn, tn=self.tp, fn=self.fp)


def total_of(parts: Iterable[Confusion]) -> Confusion:
    return Confusion._make(map(sum, zip(*parts, strict=True))).uniform()


def stacked(classes: Sequence[Confusion]) -> ClassCounts:
    return np.array(classes).T


def unstacked(classes: ClassCounts) -> list[Confusion]:
    return list(map(Confusion, *classes.tolist()))


def pooled(classes: ClassCounts) -> Confusion:
    """The sum over the classes, which a micro average reads."""
    return Confusion._make(classes.sum(axis=1).tolist())


def is_present(classes: ClassCounts) -> NDArray[np.bool_]:
    """Which classes occur or were predicted. Only those take part in averages."""
    tp, fp, _, fn = classes
    return np.asarray(tp + fp + fn > 0)


def squares_of(masses: Masses, squares: Squares = None) -> Masses:
    """The sums of squared weights, also where they follow from the masses."""
    if squares is not None:
        return squares
    if masses.dtype.kind != "f":
        return masses
    with np.errstate(under="ignore"):
        return np.square(clipped := np.minimum(masses, MOST_SQUARED), out=clipped)


def join_masses(masses: Sequence[Masses], squares: Sequence[Squares]) -> tuple[Masses, Squares]:
    """Several parts end to end.

    If counts join weights, the squares are written out. A count of 3 has the square 3, but as a
    float it would pass for a single weight, whose square is 9.
    """
    joined, parts = np.concatenate(masses), list(zip(masses, squares, strict=True))
    keeps_types = all(part.dtype == joined.dtype or not len(part) for part in masses)
    if keeps_types and all(part is None for part in squares):
        return joined, None
    return joined, np.concatenate([squares_of(*part) for part in parts])


def take_masses(masses: Masses, squares: Squares, at: Any) -> tuple[Masses, Squares]:
    return masses[at], None if squares is None else squares[at]


def sum_masses(masses: Masses, squares: Squares, starts: Any) -> tuple[Masses, Squares]:
    """The sums from each of the ascending indices in `starts` up to the next."""
    sums = np.add.reduceat(masses, starts)
    if masses.dtype.kind != "f":
        return sums, None
    return sums, np.add.reduceat(squares_of(masses, squares), starts)


def reach(scores: NDArray[np.floating[Any]], threshold: float) -> NDArray[np.bool_]:
    """Which scores are at or above the threshold, compared exactly."""
    return scores >= (float32_ceiling(threshold) if scores.itemsize == 4 else threshold)


@lru_cache(maxsize=64)
def float32_ceiling(threshold: float) -> np.float32:
    """The least float32 at or above the threshold. NumPy would compare with the nearest one."""
    with np.errstate(over="ignore", under="ignore"):
        nearest = np.float32(threshold)
        return nearest if float(nearest) >= threshold else np.nextafter(nearest, np.float32("inf"))


def is_no_probability(score: Any) -> Any:
    """Whether a score lies outside [0, 1] by more than rounding. Arrays and tensors work too."""
    return (score < LEAST_PROBABILITY) | (score > MOST_PROBABILITY)


def are_off_scale(scores: NDArray[np.floating[Any]]) -> bool:
    """Whether any of the scores is no probability. The array must not be empty."""
    # Read as unsigned integers, floats from 0 to 1 are the smallest, so one pass usually tells.
    unsigned, one = (np.uint32, 0x3F80_0000) if scores.itemsize == 4 else (np.uint64, 0x3FF << 52)
    bits = scores.view(unsigned)
    return bits.item(bits.argmax()) > one and bool(
        is_no_probability(scores.min()) or is_no_probability(scores.max())
    )


def require_countable(count: int, what: str = "rows") -> None:
    if count > MAX_ROWS:
        raise ValueError(
            f"cannot merge: {count} {what} are past the limit of 2**62. "
            "Check that no accumulator is merged more than once."
        )


def rounding_error(rows: int) -> float:
    """A bound on the relative error of a ratio of sums of that many weights, in any order."""
    return 4 * rows * sys.float_info.epsilon


def same_masses(masses: Masses, other: Masses) -> bool:
    """Counts never equal weights, even of the same size, since they are saved differently."""
    return masses.dtype == other.dtype and np.array_equal(masses, other)


def same_squares(squares: Any, other: Any) -> bool:
    """Squares that a saved state lacked are NaN, and equal any others."""
    return bool(np.array_equal(squares, other) or np.isnan([squares, other]).any())
