"""What two models said of the same rows: their pairs of predictions, and their pairs of scores."""

import math
import sys
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._core import core
from streameval._inputs.batch import Batch, Coded, Values, Weights, join_batches
from streameval._state.binned import Keys
from streameval._state.counts import Masses, Squares, join_masses, sum_masses, take_masses
from streameval._state.lazy import Sorter
from streameval._state.matrix import shared_codes, waiting_cells
from streameval._state.runs import first_of_ties
from streameval._state.sorting import Indices, Scores
from streameval._state.threads import map_threaded
from streameval._state.waiting import limits_for_scores, mostly_differ

# Under a cap, rows are added this many at a time, which bounds the memory that sorting takes.
JOINT_BLOCK = 1 << 17


class PairCells(NamedTuple):
    """Pairs of values, with their masses."""

    first: NDArray[Any]
    second: NDArray[Any]
    masses: Masses
    squares: Squares = None

    @classmethod
    def of(cls, first: NDArray[Any], second: NDArray[Any], weights: Weights) -> "PairCells":
        # Rows without weights share a single 1, which takes no memory.
        ones = np.broadcast_to(np.int64(1), len(first))
        return cls(first, second, ones if weights is None else weights)

    @property
    def nbytes(self) -> int:
        return sum(map(sys.getsizeof, self))

    @property
    def shares_one_mass(self) -> bool:
        """Whether `masses` is a single value that is broadcast to all the rows."""
        return not (self.masses.strides[0] and len(self.masses))

    def take(self, at: Any) -> "PairCells":
        return PairCells(
            self.first[at], self.second[at], *take_masses(self.masses, self.squares, at)
        )

    def summed(self) -> "PairCells":
        """Each pair once, ascending by its first and then by its second value."""
        order = _pair_order(self.first, self.second)
        first, second = self.first.take(order), self.second.take(order)
        masses, squares = self.masses, self.squares
        if not self.shares_one_mass:
            masses, squares = take_masses(masses, squares, order)
        is_new = first_of_ties(first) | first_of_ties(second)
        if is_new.all():
            return PairCells(first, second, masses, squares)
        starts = is_new.nonzero()[0]
        return PairCells(first[starts], second[starts], *sum_masses(masses, squares, starts))


def _join_pairs(parts: Sequence[PairCells]) -> PairCells:
    first, second, masses, squares = zip(*parts, strict=True)
    values = np.concatenate(first), np.concatenate(second)
    are_single_rows = all(
        part.shares_one_mass and part.masses.dtype.kind != "f" and (part.masses[:1] == 1).all()
        for part in parts
    )
    if are_single_rows:
        return PairCells.of(*values, None)
    return PairCells(*values, *join_masses(masses, squares))


def _pair_order(first: NDArray[Any], second: NDArray[Any]) -> Indices:
    """The indices that sort by `first` and then by `second`, several times as fast as `lexsort`."""
    if first.dtype.kind != "f" and len(first):
        # Two integers are packed into one, if they fit.
        first, second = first - first.min(), second - second.min()
        width = int(second.max()) + 1
        if (size := width * (int(first.max()) + 1)) < 1 << 63:
            packed: Indices = first.astype(np.int64) * width + second.astype(np.int64)
            if size < 1 << 16:
                return packed.astype(np.uint16).argsort(kind="stable")  # This is a radix sort.
            return packed.argsort()
    order = _order(first)
    # Only the rows that tie on `first` need a second sort, and their ranks are small integers.
    is_new = first_of_ties(first.take(order))
    is_alone = is_new & np.append(is_new[1:], True)
    if len(tied := (~is_alone).nonzero()[0]):
        rows = order[tied]
        order[tied] = rows[_pair_order(is_new[tied].cumsum(), dense_ranks(second[rows]))]
    return order


def _order(values: NDArray[Any]) -> Indices:
    return core.sorting_order(values) if values.dtype.kind == "f" else values.argsort()


def dense_ranks(values: NDArray[Any]) -> Indices:
    """Each value's place among the distinct ones."""
    if (values[1:] >= values[:-1]).all():
        return np.asarray(first_of_ties(values).cumsum() - 1)
    order = _order(values)
    ranks = np.empty_like(order)
    ranks[order] = dense_ranks(values.take(order))
    return ranks


def _grid_keys(scores: Scores) -> Keys:
    """The keys of scores in any order. The core takes only ascending ones."""
    order, keys = core.sorting_order(scores), np.empty(len(scores), np.uint64)
    keys[order] = core.grid_cells(scores.take(order), 0)
    return keys


class JointScores(NamedTuple):
    """Each class's pairs of the model's and the baseline's score. Immutable.

    Past `max_bins` pairs, both scores become cells of the grid in `binned.py`, with the fewest bits
    dropped that leave no more pairs than that. Similar models crowd the diagonal, and so keep a
    finer grid. A chunk of waiting rows has this form too, but is not summed.
    """

    positives: PairCells = PairCells.of(np.empty(0, np.float32), np.empty(0, np.float32), None)
    negatives: PairCells = positives
    shift: int | None = None  # Until the cap is passed there is no grid, and so no shift.

    @classmethod
    def of(cls, batch: Batch) -> "JointScores":
        """Copies the rows. Adding zero turns -0.0 into 0.0."""
        model = core.split_rows(batch.y, batch.outputs + 0.0, batch.weights, 0)[0]
        baseline = core.split_rows(batch.y, batch.baseline + 0.0, None, 0)[0]
        positives, negatives = map(PairCells.of, model[:2], baseline[:2], model[2:])
        return cls(positives, negatives)

    @property
    def sides(self) -> tuple[PairCells, PairCells]:
        return self.positives, self.negatives

    @property
    def rows(self) -> int:
        return len(self.positives.masses) + len(self.negatives.masses)

    @property
    def nbytes(self) -> int:
        return self.positives.nbytes + self.negatives.nbytes

    @property
    def are_equal(self) -> bool:
        """Whether the two models are known to give every row the same score."""
        return self.shift is None and all(np.array_equal(s.first, s.second) for s in self.sides)

    def summed(self) -> "JointScores":
        positives, negatives = map_threaded(PairCells.summed, self.sides, self.rows)
        return JointScores(positives, negatives, self.shift)

    def on_grid(self, shift: int | None) -> "JointScores":
        """The pairs on a grid that is no finer than the present one. They are not summed."""
        if shift is None or shift == self.shift:
            return self
        keys = _grid_keys if self.shift is None else np.asarray
        bits = shift - (self.shift or 0)
        positives, negatives = (
            PairCells(keys(first) >> bits, keys(second) >> bits, masses, squares)
            for first, second, masses, squares in self.sides
        )
        return JointScores(positives, negatives, shift)

    def fit_to_cap(self, max_bins: int) -> "JointScores":
        """The pairs summed, on the finest grid that leaves at most `max_bins` of them."""
        if (joint := self.summed()).rows <= max_bins:
            return joint
        fine = joint.on_grid(joint.shift or 0)
        shifts = range(fine.shift or 0, 64)
        at = bisect_left(shifts, True, key=lambda s: fine.on_grid(s).summed().rows <= max_bins)
        return fine.on_grid(shifts[at]).summed()

    def blocks(self) -> Iterator["JointScores"]:
        """The pairs in parts of about `JOINT_BLOCK`, dealt out in turn."""
        count = math.ceil(self.rows / JOINT_BLOCK)
        for rows in (slice(at, None, count) for at in range(count)):
            yield JointScores(self.positives.take(rows), self.negatives.take(rows), self.shift)


class JointSorter(Sorter[JointScores]):
    """Sums chunks of pairs of scores into one `JointScores`."""

    def __init__(self, max_bins: int | None) -> None:
        self._max_bins = max_bins

    def sort(self, values: Sequence[JointScores], chunks: Sequence[Any]) -> JointScores:
        total, *others = sorted(values, key=lambda value: value.rows, reverse=True)
        others = [part for part in (*others, *chunks) if part.rows]
        if self._max_bins is None:
            return self.join([total, *others]).summed() if others else total
        # Binned parts go first, and apart: joining exact ones to them would bin all rows at once.
        for is_exact in (False, True):
            group = [part for part in others if (part.shift is None) == is_exact]
            for block in self.join(group).blocks() if group else ():
                total = self.join([total, block]).fit_to_cap(self._max_bins)
        return total

    def join(self, chunks: Sequence[JointScores]) -> JointScores:
        shift = max((chunk.shift for chunk in chunks if chunk.shift is not None), default=None)
        positives, negatives = zip(*(chunk.on_grid(shift).sides for chunk in chunks), strict=True)
        return JointScores(_join_pairs(positives), _join_pairs(negatives), shift)

    def waiting_limits(self, is_part: bool) -> tuple[int, int]:
        """Sorting a pair takes several times the memory that a score does, so fewer may wait."""
        return limits_for_scores(1, self._max_bins and self._max_bins // 5, is_part)

    def would_shrink(self, value: JointScores, chunks: Sequence[Any]) -> bool:
        """Sorting goes over the old pairs too, so at least as many new ones must wait."""
        sides = [side for chunk in chunks for side in chunk.sides]
        is_due = value.shift is None and sum(chunk.rows for chunk in chunks) >= value.rows
        if not is_due or mostly_differ([[side.first for side in sides]]):
            return False
        # The estimate takes single numbers. With an irrational factor, few pairs share their sum.
        with np.errstate(all="ignore"):
            return not mostly_differ([[side.first + side.second / np.pi for side in sides]])


class JointCounts(NamedTuple):
    """Rows by their true class and their two predicted ones, as codes into `keys`."""

    keys: Sequence[Any]
    truth: Indices
    model: Indices
    baseline: Indices
    masses: Masses
    squares: Squares

    @classmethod
    def of(cls, values: Sequence[Values], masses: Weights, squares: Squares) -> "JointCounts":
        """Counts rows from three columns of class keys: the truth and the two predictions."""
        columns, keys = shared_codes(values, 0)
        return cls.summed(keys, columns, masses, squares)

    @classmethod
    def summed(
        cls, keys: Sequence[Any], columns: Sequence[Any], masses: Weights, squares: Squares
    ) -> "JointCounts":
        """Each combination once, in ascending order."""
        truth, model, baseline = columns
        both = model.astype(np.intp) * len(keys) + baseline.astype(np.intp)
        cells = PairCells.of(truth.astype(np.intp), both, masses)._replace(squares=squares)
        truth, both, summed, squares = cells.summed()
        truth, model, baseline = (
            codes.astype(np.min_scalar_type(len(keys)))
            for codes in (truth, both // len(keys), both % len(keys))
        )
        return cls(keys, truth, model, baseline, summed.copy(), squares)

    @property
    def columns(self) -> tuple[Indices, Indices, Indices]:
        return self.truth, self.model, self.baseline

    @property
    def rows(self) -> int:
        return len(self.masses)

    @property
    def nbytes(self) -> int:
        return sum(map(sys.getsizeof, (self, *self)))

    def as_batch(self) -> Batch:
        """The three classes of each combination, as a batch that can be joined to others."""
        truth, model, baseline = (
            codes if isinstance(self.keys, range) else Coded(codes, self.keys)
            for codes in self.columns
        )
        return Batch(truth, model, baseline=baseline)


class OutcomeSorter(Sorter[JointCounts]):
    """Sums chunks of true and predicted classes into one `JointCounts`."""

    def sort(self, values: Sequence[JointCounts], chunks: Sequence[Any]) -> JointCounts:
        filled = [part for part in (*values, *chunks) if part.rows]
        return self.join(filled) if filled else values[0]

    def join(self, chunks: Sequence[JointCounts]) -> JointCounts:
        keys = join_batches([chunk.as_batch() for chunk in chunks])
        masses = join_masses([part.masses for part in chunks], [part.squares for part in chunks])
        return JointCounts.of([keys.y, keys.outputs, keys.baseline], *masses)

    def waiting_limits(self, is_part: bool) -> tuple[int, int]:
        return waiting_cells(is_part), sys.maxsize

    def would_shrink(self, value: JointCounts, chunks: Sequence[Any]) -> bool:
        """Summing goes over the old combinations too, so at least as many new ones must wait."""
        return bool(sum(chunk.rows for chunk in chunks) >= value.rows)
