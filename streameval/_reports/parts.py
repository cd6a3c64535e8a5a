"""The views that need only counts: one class against the rest, and an average over classes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streameval._inputs.class_index import ClassIndex
from streameval._metrics import counts as metrics
from streameval._metrics import intervals
from streameval._metrics.averages import Averaging
from streameval._metrics.counts import Formula
from streameval._metrics.intervals import Estimate
from streameval._metrics.ranking import Floats
from streameval._reports.cells import NamedCells
from streameval._reports.intervals import Comparable
from streameval._reports.table import ClassShares, Gaps, cached
from streameval._state.counts import ClassCounts, Confusion
from streameval._state.groups import GroupedRows
from streameval._state.histogram import ScoredRows
from streameval._state.matrix import Cells, Matrix, listed_cells, margins_of


class OneAgainstRest(ClassShares, Comparable):
    """What follows from four confusion counts: a binary report's, or one class's."""

    _scored: ScoredRows

    def _share(self, key: str, formula: Formula) -> float:
        if self._gaps:
            self._require(key)
        counts = self._scored.counts
        part, whole = formula(counts.tp, counts.fp, counts.tn, counts.fn)
        return part / whole if whole else math.nan

    @property
    def f1(self) -> float:
        """2TP / (2TP + FP + FN)."""
        # F1 is often read after each event, where a call to `_share` would add a tenth.
        if self._gaps:
            self._require("f1")
        counts = self._scored.counts
        part, whole = metrics.f1(counts.tp, counts.fp, counts.tn, counts.fn)
        return part / whole if whole else math.nan

    @property
    def tp(self) -> float:
        """Positives predicted positive. Counts are integers, or with weights, floats."""
        self._require("tp")
        return self._scored.counts.tp

    @property
    def fp(self) -> float:
        """Negatives predicted positive."""
        self._require("fp")
        return self._scored.counts.fp

    @property
    def tn(self) -> float:
        """Negatives predicted negative."""
        self._require("tn")
        return self._scored.counts.tn

    @property
    def fn(self) -> float:
        """Positives predicted negative."""
        self._require("fn")
        return self._scored.counts.fn

    @property
    def specificity(self) -> float:
        """TN / (TN + FP)."""
        return self._share("specificity", metrics.specificity)

    @property
    def fpr(self) -> float:
        """The false positive rate, FP / (FP + TN)."""
        return self._share("fpr", metrics.false_positive_rate)

    @property
    def predicted_rate(self) -> float:
        """The share of rows predicted positive."""
        return self._share("predicted_rate", metrics.predicted_rate)

    @property
    def _counts(self) -> Confusion:
        return self._scored.counts

    def _squares(self) -> Confusion | None:
        """The sums of the squared weights behind the counts, or None without weights."""
        return self._scored.squares

    @property
    def _named_cells(self) -> NamedCells:
        """The four counts as a matrix, in which the positive class comes first."""
        masses, squares = np.array(self._counts), self._squares()
        truth, predicted = np.array([[0, 1, 1, 0], [0, 0, 1, 1]])
        cells = Cells(truth, predicted, masses, squares and np.array(squares))
        return NamedCells((0, 1), cells.take(masses > 0).ascending())

    def _effective_rows(self, frequencies: bool) -> float:
        return self._named_cells.effective_rows(frequencies)

    def _class_rows(self, frequencies: bool) -> list[float]:
        """The effective rows of the positives and of the negatives."""
        squares = intervals.checked_squares(counts := self._counts, self._squares(), frequencies)
        sides = zip(*((own.positives, own.negatives) for own in (counts, squares)), strict=True)
        return [intervals.effective_rows(*side) for side in sides]

    def _predicted_negative(self, rows: GroupedRows) -> Any:
        return rows.predicted

    def _row_influences(self, key: str, rows: GroupedRows) -> Floats:
        predicted = self._predicted_negative(rows)
        if key not in intervals.SHARES:
            return self._named_cells.row_influences(key, rows.truth, predicted)
        # Each count marks its own place in a table by truth and prediction.
        places = Confusion._make(np.eye(4)[:, [[0, 3], [1, 2]]])
        hits, misses = intervals.hits_and_misses(key, places)
        all_hits, all_misses = intervals.hits_and_misses(key, self._counts)
        whole = all_hits + all_misses
        by_cell = (hits * (all_misses / whole) - misses * (all_hits / whole)) / whole
        return np.asarray(by_cell[rows.truth.astype(int), predicted.astype(int)])

    def _estimate(self, key: str, value: float, frequencies: bool) -> Estimate:
        if key == "f1":  # IoU is a share of independent rows, and F1 rises with it.
            iou = self._estimate("iou", self.iou, frequencies)
            return iou.mapped(lambda share: 2 * share / (1 + share))
        if key not in intervals.SHARES:
            return self._named_cells.estimate(key, value, frequencies)
        squares = intervals.checked_squares(counts := self._counts, self._squares(), frequencies)
        return intervals.Share.of(key, counts, squares).estimate()


class ClassRows(NamedTuple):
    """The `ScoredRows` of one class, whose counts are those of a matrix and not of a threshold."""

    counts: Confusion
    find_squares: Callable[[], Confusion | None]  # Only an interval needs them.
    column: Any = None  # These are the `ScoredRows` of the class's own scores, if it has any.

    @property
    def squares(self) -> Confusion | None:
        return self.find_squares()

    @property
    def rows(self) -> Any:
        return self.column.rows

    @property
    def pairs(self) -> Any:
        return self.column.pairs

    @property
    def histogram(self) -> Any:
        return self.column.histogram


class ClassReport(OneAgainstRest):
    """One class, against the rest. Every attribute costs O(1)."""

    def __init__(self, scored: ScoredRows, gaps: Gaps = ()) -> None:
        self.__dict__.update(_scored=scored, _gaps=gaps)

    @property
    def support(self) -> float:
        """The rows that truly are of this class, or their weight."""
        return self._counts.positives


class ClassSquares:
    """Each class's sums of squared weights, from one pass over a matrix's cells on first use."""

    def __init__(self, matrix: Matrix, index: ClassIndex, classes: int) -> None:
        self._matrix, self._index, self._classes = matrix, index, classes

    @cached
    def _all(self) -> ClassCounts | None:
        if self._matrix.margins.dtype.kind != "f":
            return None
        return margins_of(listed_cells(self._matrix, self._index).squared(), self._classes)

    def _at(self, place: int) -> Confusion | None:
        return None if self._all is None else Confusion._make(self._all[:, place].tolist())

    def each(self) -> list[Callable[[], Confusion | None]]:
        return [partial(self._at, place) for place in range(self._classes)]


class AverageReport(ClassShares):
    """The macro, micro or weighted average over the classes. Every attribute costs O(classes)."""

    _averaging: Averaging
    _classes: ClassCounts

    def __init__(self, averaging: Averaging, classes: ClassCounts, gaps: Gaps = ()) -> None:
        fields = self.__dict__
        fields["_averaging"], fields["_classes"], fields["_gaps"] = averaging, classes, gaps

    def _share(self, key: str, formula: Formula) -> float:
        if self._gaps:
            self._require(key)
        return self._averaging(formula, self._classes)
