"""A confusion matrix that holds only the classes and the cells that have rows.

Classes are numbered in two ways. A class gets the next free *slot* when its first row comes, and
the state is indexed by slots. Reports and saved files use the *listed* order, which is that of
`report.classes`, and so does not depend on the order of the rows.
"""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, compress, count, filterfalse
from typing import Any, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from streameval._inputs.batch import Coded, Values, Weights
from streameval._inputs.class_index import ClassIndex
from streameval._state.counts import (
    ClassCounts,
    Confusion,
    Masses,
    Squares,
    is_present,
    join_masses,
    require_countable,
    same_masses,
    same_squares,
    squares_of,
    take_masses,
)
from streameval._state.lazy import Lazy, Sorter
from streameval._state.runs import SortedRuns, run_of_masses, sorted_run
from streameval._state.sorting import Indices
from streameval._state.table import tabulate

# This many new cells wait before they are sorted in. In a slice or a pane, fewer do.
WAITING_CELLS, WAITING_CELLS_OF_PART = 1 << 16, 1 << 10
# With up to this many cells for each row, counting in a dense matrix is quicker than sorting.
CELLS_PER_ROW = 4

# A cell's key has this many bits for each of its two slots, which a float64 holds exactly.
_CLASS_BITS = 26
# A class takes about this much memory in a dictionary of slots.
_SLOT_BYTES = 100

# `Slots` maps each class's key to its slot.
Slots: TypeAlias = Mapping[Any, int]


class Cells(NamedTuple):
    """Pairs of a true and a predicted class, with their masses."""

    truth: Indices
    predicted: Indices
    masses: Masses
    squares: Squares = None

    @property
    def rows(self) -> int:
        return len(self.masses)

    @property
    def nbytes(self) -> int:
        return sum(map(sys.getsizeof, (self, *self)))

    def keys(self) -> Indices:
        """One integer for each cell, which sorts by true and then by predicted class."""
        return (self.truth << _CLASS_BITS) | self.predicted

    def renumbered(self, numbers: Indices) -> "Cells":
        """The same cells, in which class `i` becomes class `numbers[i]`."""
        return Cells(numbers[self.truth], numbers[self.predicted], self.masses, self.squares)

    def ascending(self) -> "Cells":
        """The cells in the order of their keys."""
        return self.take(self.keys().argsort())

    def within(self, classes: int) -> "Cells":
        """The cells that predict one of the first `classes`, so not a predicted `ignore_label`."""
        return self.take(self.predicted < classes)

    def take(self, at: Any) -> "Cells":
        return Cells(
            self.truth[at], self.predicted[at], *take_masses(self.masses, self.squares, at)
        )

    def squared(self) -> "Cells":
        """The same rows, each with the square of its weight."""
        return Cells(self.truth, self.predicted, squares_of(self.masses, self.squares))

    def as_dense(self, classes: int) -> Masses:
        truth, predicted, masses, _ = self.within(classes)
        matrix = np.zeros((classes, classes), masses.dtype)
        matrix[truth, predicted] = masses
        return matrix

    def same_as(self, other: "Cells") -> bool:
        return (
            np.array_equal(self.keys(), other.keys())
            and same_masses(self.masses, other.masses)
            and same_squares(self.squared().masses, other.squared().masses)
        )


class _MergedCells(NamedTuple):
    """The chunk that a merge links: another matrix's cells, which are in that matrix's slots."""

    cells: Lazy[SortedRuns]
    slots: Indices  # Each of the other matrix's slots becomes this one.
    # No limit allows infinitely many rows to wait, so the next compaction sorts the cells in.
    rows: float = math.inf
    nbytes: int = 0  # The accumulator that the cells came from counts their memory.


class CellSorter(Sorter[SortedRuns]):
    """Keeps cells as sorted runs of their keys, so adding rows never reads all the old cells."""

    def sort(self, values: Sequence[SortedRuns], chunks: Sequence[Any]) -> SortedRuns:
        (runs,), cells = values, self.join(chunks)
        classes = int(max(cells.truth.max(), cells.predicted.max())) + 1
        is_dense = classes**2 <= CELLS_PER_ROW * cells.rows
        if is_dense:
            cells = _count_densely(*cells, classes)
        keys, masses = cells.keys().astype(np.float64), cells.masses
        if is_dense:
            return runs.with_run(run_of_masses(keys, masses, cells.squares))
        are_single_rows = masses.dtype.kind != "f" and masses.sum() == len(keys)
        return runs.with_run(sorted_run(keys, None if are_single_rows else masses, cells.squares))

    def join(self, chunks: Sequence[Any]) -> Cells:
        parts = [chunk for chunk in chunks if type(chunk) is Cells]
        merged = [chunk for chunk in chunks if type(chunk) is _MergedCells]
        parts += [_cells_of(chunk.cells).renumbered(chunk.slots) for chunk in merged]
        truth, predicted, *masses = zip(*parts, strict=True)
        return Cells(np.concatenate(truth), np.concatenate(predicted), *join_masses(*masses))

    def waiting_limits(self, is_part: bool) -> tuple[int, int]:
        return waiting_cells(is_part), waiting_cells(is_part)


def waiting_cells(is_part: bool) -> int:
    return WAITING_CELLS_OF_PART if is_part else WAITING_CELLS


class Matrix(Protocol):
    """What a report reads of a confusion matrix. `MatrixCounts` explains the members."""

    @property
    def rows(self) -> int: ...

    @property
    def slots(self) -> Slots: ...

    @property
    def margins(self) -> ClassCounts: ...

    def cells(self) -> Cells: ...


class MatrixCounts(NamedTuple):
    """A confusion matrix whose margins are always up to date, and whose cells sort when read.

    `margins` has each slot's TP, FP and FN. They are summed apart, because a difference of sums
    would lose a small weight beside a large one. TN stays 0 here, and a report works it out.
    """

    rows: int = 0
    slots: Slots = {}  # noqa: RUF012 (`with_slots` copies it, and never changes it.)
    margins: ClassCounts = np.zeros((4, 0), np.int64)
    unsorted: Lazy[SortedRuns] = Lazy.of(CellSorter(), SortedRuns())

    @property
    def nbytes(self) -> int:
        return self.margins.nbytes + _SLOT_BYTES * len(self.slots) + self.unsorted.nbytes

    def cells(self) -> Cells:
        """Each cell that has rows, once."""
        return _cells_of(self.unsorted)

    def with_rows(self, truth: Values, predicted: Values, weights: Weights) -> "MatrixCounts":
        """Adds rows whose classes are given by their keys."""
        rows = len(truth)
        (truth, predicted), keys = shared_codes([truth, predicted], len(self.slots))
        if len(keys) ** 2 <= CELLS_PER_ROW * rows:
            cells = _count_densely(truth, predicted, weights, None, len(keys))
        else:
            masses = np.ones(rows, np.int64) if weights is None else weights.copy()
            cells = Cells(truth.astype(np.intp), predicted.astype(np.intp), masses)
        return self.with_cells(cells, keys, rows)

    def with_cells(self, cells: Cells, keys: Sequence[Any], rows: int) -> "MatrixCounts":
        """Adds cells whose class `i` has the key `keys[i]`. Only keys in use get slots."""
        is_used = np.zeros(len(keys), bool)
        is_used[cells.truth] = is_used[cells.predicted] = True
        used = is_used.nonzero()[0]
        used_keys = list(map(keys.__getitem__, used.tolist()))
        slots, slot_of = with_slots(self.slots, used_keys), np.zeros(len(keys), np.intp)
        slot_of[used] = list(map(slots.__getitem__, used_keys))
        cells = cells.renumbered(slot_of)
        margins = widened(self.margins, len(slots), np.result_type(self.margins, cells.masses))
        count_cells(margins, cells)
        return MatrixCounts(self.rows + rows, slots, margins, self.unsorted.plus(cells))


def present_keys(matrix: Matrix) -> list[Any]:
    """The keys of the classes that occur or were predicted."""
    return list(compress(matrix.slots, is_present(matrix.margins).tolist()))


def listed_cells(matrix: Matrix, classes: ClassIndex) -> Cells:
    """The matrix's cells in ascending order, with the classes in their listed order."""
    numbers = classes.numbers(matrix.slots, present_keys(matrix))
    return matrix.cells().renumbered(numbers).ascending()


def same_matrices(one: Matrix, other: Matrix, classes: ClassIndex) -> bool:
    return (
        one.rows == other.rows
        and one.slots.keys() == other.slots.keys()
        and listed_cells(one, classes).same_as(listed_cells(other, classes))
    )


def listed_margins(matrix: Matrix, classes: ClassIndex) -> ClassCounts:
    """The margins of just the listed classes, in their order and with their TN."""
    present = present_keys(matrix)
    # The spare last column takes a predicted `ignore_label`, which is not listed.
    listed = np.zeros((4, classes.count_listed(present) + 1), matrix.margins.dtype)
    listed[:, classes.numbers(matrix.slots, present)] = matrix.margins
    return _with_true_negatives(listed[:, :-1])


def margins_of(cells: Cells, classes: int) -> ClassCounts:
    """The margins with their TN, of cells whose classes are in their listed order already."""
    margins = np.zeros((4, classes + 1), cells.masses.dtype)
    count_cells(margins, cells)
    return _with_true_negatives(margins[:, :-1])


def _with_true_negatives(listed: ClassCounts) -> ClassCounts:
    _, fp, tn, _ = listed
    # The other classes' rows are summed from both ends, so that a large class hides no small one.
    supports = np.asarray(Confusion._make(listed).positives)
    before, after = (np.append(0, side.cumsum())[:-1] for side in (supports, supports[::-1]))
    np.maximum(before + after[::-1] - fp, 0, out=tn)
    return listed


def count_cells(margins: ClassCounts, cells: Cells) -> None:
    """Adds cells to the margins, in place."""
    truth, predicted, masses, _ = cells
    right = masses * (truth == predicted)
    wrong = masses - right
    tp, fp, _, fn = margins
    np.add.at(tp, truth, right)
    np.add.at(fp, predicted, wrong)
    np.add.at(fn, truth, wrong)


def merge_matrices(parts: Sequence[MatrixCounts]) -> MatrixCounts:
    """One matrix with the rows of all. The part with the most classes keeps its slots."""
    rows = sum(part.rows for part in parts)
    require_countable(rows)
    first, *others = sorted(parts, key=lambda part: len(part.slots), reverse=True)
    slots = with_slots(first.slots, chain.from_iterable(part.slots for part in others))
    dtype = np.result_type(*{part.margins.dtype for part in parts})
    margins, unsorted = widened(first.margins, len(slots), dtype), first.unsorted
    for part in others:
        moved = np.fromiter(map(slots.__getitem__, part.slots), np.intp, len(part.slots))
        margins[:, moved] += part.margins
        unsorted = unsorted.plus(_MergedCells(part.unsorted, moved))
    return MatrixCounts(rows, slots, margins, unsorted)


def widened(margins: ClassCounts, classes: int, dtype: DTypeLike) -> ClassCounts:
    """A copy of the margins for that many classes, with zeros for the new ones."""
    wider = np.zeros((4, classes), dtype)
    wider[:, : margins.shape[1]] = margins
    return wider


def with_slots(slots: Slots, keys: Iterable[Any]) -> Slots:
    """Gives new keys the next slots. The same mapping comes back if there are none."""
    new = dict.fromkeys(filterfalse(slots.__contains__, keys))
    if not new:
        return slots
    grown = dict(slots)
    grown.update(zip(new, count(len(slots))))
    return grown


def shared_codes(columns: Sequence[Any], classes: int) -> tuple[Sequence[Masses], Sequence[Any]]:
    """Columns of one length as codes, and the one list of keys that the codes index.

    Integers are their own codes if they are small beside the rows and the `classes` known so far.
    """
    if Coded not in map(type, columns):
        highest = int(max(column.max(initial=0) for column in columns))
        if highest < 1024 + 16 * (len(columns[0]) + classes):
            return columns, range(highest + 1)
    joined = Coded.joined(columns)
    return list(joined.codes.reshape(len(columns), -1)), joined.names


def _count_densely(
    truth: Masses, predicted: Masses, masses: Masses | None, squares: Squares, classes: int
) -> Cells:
    """Each cell once and in order, by way of a dense matrix. Without masses, each row counts 1."""
    size = classes * classes
    step = max(WAITING_CELLS, 2 * size)  # The rows go in stretches that stay in the cache.
    dense = np.zeros(size, np.int64 if masses is None else masses.dtype)
    dense_squares = np.zeros(size) if dense.dtype.kind == "f" else None
    for rows in (slice(start, start + step) for start in range(0, len(truth), step)):
        flat = truth[rows].astype(np.min_scalar_type(size))
        flat *= classes
        np.add(flat, predicted[rows], out=flat, casting="unsafe")
        if masses is None:
            dense += np.bincount(flat, minlength=size)
            continue
        np.add.at(dense, flat, masses[rows])
        if dense_squares is not None:
            np.add.at(dense_squares, flat, squares_of(*take_masses(masses, squares, rows)))
    filled = dense.nonzero()[0]
    truth = filled // classes
    return Cells(truth, filled - truth * classes, *take_masses(dense, dense_squares, filled))


def _cells_of(unsorted: Lazy[SortedRuns]) -> Cells:
    table = tabulate(runs := unsorted.value(), SortedRuns())
    squares = tabulate(runs.squared(), SortedRuns()).positives if table.weighted else None
    truth, predicted = np.divmod(table.scores.astype(np.intp), 1 << _CLASS_BITS)
    return Cells(truth, predicted, table.positives, squares)
