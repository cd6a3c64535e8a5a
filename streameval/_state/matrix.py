"""A confusion matrix that holds only the cells with rows in them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streameval._state.confusion import ClassCounts
from streameval._state.histogram import Histogram
from streameval._state.run import Masses, run_of_masses, same_masses
from streameval._state.sorting import Indices
from streameval._state.summary import require_countable
from streameval._state.table import tabulate

# A cell's key has this many bits for each of its two classes, which a float64 holds exactly.
_CLASS_BITS = 26


class Cells(NamedTuple):
    """Distinct cells with their masses, ascending by true and then by predicted class."""

    truth: Indices
    predicted: Indices
    masses: Masses

    def keys(self) -> Indices:
        return (self.truth << _CLASS_BITS) | self.predicted

    def renumbered(self, positions: Indices) -> "Cells":
        """With class `i` moved to `positions[i]`."""
        moved = Cells(positions[self.truth], positions[self.predicted], self.masses)
        order = moved.keys().argsort()
        return Cells(*(column[order] for column in moved))

    def within(self, classes: int) -> "Cells":
        """Without the predictions of any later class."""
        is_within = self.predicted < classes
        return Cells(*(column[is_within] for column in self))

    def as_dense(self, classes: int) -> Masses:
        truth, predicted, masses = self.within(classes)
        matrix = np.zeros((classes, classes), masses.dtype)
        matrix[truth, predicted] = masses
        return matrix

    def same_as(self, other: "Cells") -> bool:
        return np.array_equal(self.keys(), other.keys()) and same_masses(self.masses, other.masses)


class MatrixTally(NamedTuple):
    """Immutable. The cells are a histogram of their keys, so adding never reads the old ones.

    `margins` has each class's TP, FP and FN, up to the last class with any. They are summed
    apart, because a difference of sums would lose a small weight beside a large one.
    TN stays 0: no metric of a matrix needs it.
    """

    rows: int = 0
    margins: ClassCounts = np.zeros((4, 0), np.int64)
    histogram: Histogram = Histogram()

    @property
    def nbytes(self) -> int:
        return self.margins.nbytes + self.histogram.nbytes

    def cells(self) -> Cells:
        table = tabulate(self.histogram, Histogram())
        truth, predicted = np.divmod(table.scores.astype(np.intp), 1 << _CLASS_BITS)
        return Cells(truth, predicted, table.positives)

    def cells_by(self, order: Indices) -> Cells:
        """With class `order[i]` as class `i`."""
        return self.cells().renumbered(order.argsort())

    def per_class(self, classes: int) -> ClassCounts:
        return _padded(self.margins, classes, self.margins.dtype)

    def with_cells(self, cells: Cells, rows: int) -> "MatrixTally":
        if not rows:
            return self
        truth, predicted, masses = cells
        classes = max(self.margins.shape[1], truth[-1] + 1, predicted.max() + 1)
        margins = _padded(self.margins, classes, np.result_type(self.margins, masses))
        right = masses * (truth == predicted)
        wrong = masses - right
        tp, fp, _, fn = margins
        np.add.at(tp, truth, right)
        np.add.at(fp, predicted, wrong)
        np.add.at(fn, truth, wrong)
        run = run_of_masses(cells.keys().astype(np.float64), masses)
        return MatrixTally(self.rows + rows, margins, self.histogram.with_run(run))


def merge_matrices(
    first: MatrixTally, others: Sequence[tuple[MatrixTally, Indices | None]]
) -> MatrixTally:
    """Each of the others comes with its classes' positions in `first`, if those differ."""
    require_countable(first.rows + sum(other.rows for other, _ in others))
    for other, positions in others:
        cells = other.cells()
        cells = cells if positions is None else cells.renumbered(positions)
        first = first.with_cells(cells, other.rows)
    return first


def _padded(margins: Masses, classes: int, dtype: np.dtype[np.generic]) -> Masses:
    padded = np.zeros((4, classes), dtype)
    padded[:, : margins.shape[1]] = margins
    return padded
