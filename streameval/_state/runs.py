"""One class's scores in order: a few immutable sorted runs."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._core import core
from streameval._state.counts import (
    Mass,
    Masses,
    Squares,
    join_masses,
    squares_of,
    sum_masses,
    take_masses,
)
from streameval._state.sorting import Indices, Scores, merge_sorted, sort_in_place

# A run with fewer rows is not searched for repeats, since it is soon merged and searched then.
COUNT_REPEATS_FROM = 1024
# Each run is over this many times the size of the next, so there are O(log n) of them.
RUN_RATIO = 12


class Run:
    """Ascending scores with their masses, in one of three layouts.

    - Plain: one entry per row, repeats included.
    - Counted: distinct scores; `cumulative[i]` rows lie before entry `i`.
    - Weighted: as counted, plus each entry's own weight, since a difference of
      cumulative sums would lose a small weight that follows a large one. If an entry has
      several rows, `squares` has each entry's sum of squared weights.
    """

    __slots__ = ("cumulative", "scores", "squares", "total", "weights")

    def __init__(
        self,
        scores: Scores,
        cumulative: Masses | None = None,
        weights: Masses | None = None,
        squares: Squares = None,
    ) -> None:
        self.scores = scores
        self.cumulative = cumulative
        self.weights, self.squares = weights, squares
        self.total: Mass = len(scores) if cumulative is None else cumulative.item(-1)

    def __len__(self) -> int:
        return len(self.scores)

    @property
    def nbytes(self) -> int:
        arrays = (self.scores, self.cumulative, self.weights, self.squares)
        return sum(array.nbytes for array in arrays if array is not None)

    def masses(self, entries: slice) -> Masses:
        """The mass of each of these entries, as int64 or float64."""
        if self.weights is not None:
            return self.weights[entries]
        if self.cumulative is None:
            return np.ones(entries.stop - entries.start, np.int64)
        return np.subtract(self.cumulative[1:][entries], self.cumulative[entries], dtype=np.int64)

    def squared(self) -> "Run":
        """The same rows, each with the square of its weight."""
        if self.weights is None:
            return self
        return _counted_run(self.scores, squares_of(self.weights, self.squares), None)

    def mass_before(self, indices: Indices) -> Masses:
        """The mass of all entries before each index."""
        return indices if self.cumulative is None else self.cumulative[indices]

    def masses_from(self, starts: Indices) -> Masses:
        """The mass from each of these ascending entries up to the next, or to the end."""
        edges = np.append(starts, len(self))
        if self.weights is None:
            return np.diff(self.mass_before(edges)).astype(np.int64, copy=False)
        masses, is_filled = np.zeros(len(starts)), starts < edges[1:]
        masses[is_filled] = np.add.reduceat(self.weights, starts[is_filled])
        return masses

    def split_at(self, threshold: float) -> tuple[Mass, Mass]:
        """The mass below `threshold`, and the mass at or above it."""
        # Python compares float32 entries exactly, where NumPy would round or convert them all.
        cut = bisect_left(self.scores.data, threshold)
        if self.weights is not None:
            return float(self.weights[:cut].sum()), float(self.weights[cut:].sum())
        below = cut if self.cumulative is None else self.cumulative.item(cut)
        return below, self.total - below


def sorted_run(scores: Scores, masses: Masses | None, squares: Squares = None) -> Run:
    """A run from scores in any order. Without masses, each is one row, and they sort in place."""
    if masses is None:
        sort_in_place(scores)
        return unweighted_run(scores)
    order = core.sorting_order(scores)
    return _summed_run(scores.take(order), *take_masses(masses, squares, order))


def unweighted_run(ascending: Scores) -> Run:
    """A run of one row per score, in the counted layout if that takes less memory."""
    rows = len(ascending)
    if rows < COUNT_REPEATS_FROM:
        return Run(ascending)
    is_first = first_of_ties(ascending)
    counted_bytes = np.count_nonzero(is_first) * (ascending.itemsize + _count_type(rows).itemsize)
    if counted_bytes >= ascending.nbytes:
        return Run(ascending)
    starts = is_first.nonzero()[0]
    return Run(ascending[starts], np.append(starts, rows).astype(_count_type(rows)))


def run_of_masses(ascending: Scores, masses: Masses, squares: Squares) -> Run:
    """A run from distinct scores and their masses, none of them zero."""
    if masses.dtype.kind != "f" and masses.sum() <= 2 * len(masses):
        return unweighted_run(ascending.repeat(masses))
    return _counted_run(ascending, masses, squares)


def merge_runs(runs: Sequence[Run]) -> Run:
    """One run with the rows of all. There must be at least one."""
    if len(runs) == 1:
        return runs[0]
    if all(run.cumulative is None for run in runs):
        return unweighted_run(merge_sorted([run.scores for run in runs]))
    scores = np.concatenate([run.scores for run in runs])
    masses = [run.masses(slice(0, len(run))) for run in runs]
    order = scores.argsort(kind="stable")
    joined = join_masses(masses, [run.squares for run in runs])
    return _summed_run(scores[order], *take_masses(*joined, order))


def _summed_run(ascending: Scores, masses: Masses, squares: Squares) -> Run:
    """A run in which the masses of equal scores are summed."""
    if (is_first := first_of_ties(ascending)).all():
        return _counted_run(ascending, masses, squares)
    starts = is_first.nonzero()[0]
    return _counted_run(ascending[starts], *sum_masses(masses, squares, starts))


def _counted_run(scores: Scores, masses: Masses, squares: Squares) -> Run:
    """A run of distinct scores, in the weighted layout if the masses are weights."""
    weighted = masses.dtype.kind == "f"
    cumulative = np.zeros(len(scores) + 1, np.float64 if weighted else _count_type(masses.sum()))
    np.cumsum(masses, dtype=cumulative.dtype, out=cumulative[1:])
    return Run(scores, cumulative, masses if weighted else None, squares)


def first_of_ties(ascending: NDArray[Any]) -> NDArray[np.bool_]:
    """Which entries differ from the one before them."""
    is_first = np.empty(len(ascending), bool)
    is_first[:1] = True
    np.not_equal(ascending[1:], ascending[:-1], out=is_first[1:])
    return is_first


def _count_type(rows: int) -> np.dtype[Any]:
    return np.dtype(np.uint32 if rows < 1 << 32 else np.int64)


class SortedRuns(NamedTuple):
    """Runs of falling size. Adding one gives new `SortedRuns`, which share the old runs."""

    runs: tuple[Run, ...] = ()

    @property
    def nbytes(self) -> int:
        return sum(run.nbytes for run in self.runs)

    def squared(self) -> "SortedRuns":
        return SortedRuns(tuple(run.squared() for run in self.runs))

    def with_run(self, run: Run) -> "SortedRuns":
        """Merges the new run with each last run that is not `RUN_RATIO` times as large."""
        older, merging, size = list(self.runs), [run], len(run)
        while older and len(older[-1]) <= RUN_RATIO * size:
            size += len(older[-1])
            merging.append(older.pop())
        return SortedRuns((*older, merge_runs(merging)))
