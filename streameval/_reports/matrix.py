"""The reports of a task in which each row has one class."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.class_index import ClassIndex, FoundClasses
from streameval._inputs.column import shown
from streameval._inputs.labels import Label
from streameval._inputs.settings import read_choice
from streameval._metrics import averages
from streameval._metrics import counts as metrics
from streameval._metrics.averages import Averaging
from streameval._metrics.bounds import Bounds
from streameval._metrics.intervals import Estimate, of_first
from streameval._metrics.probabilities import Losses
from streameval._metrics.ranking import Floats
from streameval._reports.cells import NamedCells, cell_squares
from streameval._reports.classes import Average, ClassesReport, Part
from streameval._reports.columns import (
    ColumnSettings,
    ColumnViews,
    RankedAverageReport,
    RankedClassReport,
    of_outcomes,
)
from streameval._reports.intervals import ONLY_COUNTS, NoInterval
from streameval._reports.layout import Page, format_mass, format_name
from streameval._reports.parts import AverageReport, ClassReport, ClassRows, ClassSquares
from streameval._reports.scores import (
    Calibration,
    Ranking,
    summed_loss_bounds,
    summed_loss_estimate,
)
from streameval._reports.table import BOUNDED, Gaps, Incomplete, cached, optional
from streameval._state.columns import Columns, Outcomes
from streameval._state.counts import ClassCounts, pooled, unstacked
from streameval._state.groups import GroupedRows
from streameval._state.histogram import BinaryState
from streameval._state.matrix import Cells, Matrix, listed_cells, listed_margins, present_keys

# The full matrix of this many classes takes 2 GiB.
MAX_DENSE_CLASSES = 1 << 14
MOST_PRINTED_CLASSES = 10
_KAPPA_POWERS = {"linear": 1, "quadratic": 2}


def _are_evenly_spaced(classes: Sequence[Any]) -> bool:
    return not isinstance(classes[0], str) and len({b - a for a, b in pairwise(classes)}) == 1


class MatrixReport(ClassesReport[Part, Average]):
    """What follows from the confusion matrix."""

    _matrix: Matrix
    _index: ClassIndex

    def __init__(self, matrix: Matrix, index: ClassIndex) -> None:
        fields = self.__dict__
        fields["_matrix"], fields["_index"] = matrix, index

    @cached
    def _listed_counts(self) -> ClassCounts:
        return listed_margins(self._matrix, self._index)

    @cached
    def _cells(self) -> Cells:
        return listed_cells(self._matrix, self._index)

    @property
    def _finds_classes(self) -> bool:
        return isinstance(self._index, FoundClasses)

    @property
    def _named_cells(self) -> NamedCells:
        return NamedCells(self.classes, self._cells)

    @property
    def _class_squares(self) -> ClassSquares:
        return ClassSquares(self._matrix, self._index, len(self.classes))

    def _effective_rows(self, frequencies: bool) -> float:
        return self._named_cells.effective_rows(frequencies)

    def _against_the_rest(self, name: Any, rows: GroupedRows) -> tuple[Any, Any]:
        place = self.classes.index(name)
        return rows.truth != place, rows.predicted != place

    def _row_influences(self, key: str, rows: GroupedRows) -> Floats:
        if key.startswith("top_k") or key == "log_loss":
            raise NoInterval(key, ONLY_COUNTS)
        return self._named_cells.row_influences(key, rows.truth, rows.predicted)

    def _estimate(self, key: str, value: float, frequencies: bool) -> Estimate:
        if key != "accuracy":
            return self._named_cells.estimate(key, value, frequencies)
        cells = self._cells
        is_wrong, squares = cells.truth != cells.predicted, cell_squares(cells, frequencies)
        return of_first(
            *(np.bincount(is_wrong, own, 2).tolist() for own in (cells.masses, squares))
        )

    def _page(self) -> Page:
        title, grids, notes = super()._page()
        if 0 < len(self.classes) <= MOST_PRINTED_CLASSES:
            names = list(map(format_name, self.classes))
            rows = zip(names, self.confusion_matrix.tolist(), strict=True)
            cells = [[name, *map(format_mass, row)] for name, row in rows]
            grids = [*grids, [["truth \\ predicted", *names], *cells]]
        slot = self._matrix.slots.get(self._index.ignored)
        if slot is not None and (misses := unstacked(self._matrix.margins)[slot].fp):
            notes = [*notes, f"Predictions of ignore_label count as misses: {format_mass(misses)}."]
        return Page(title, grids, notes)

    @property
    def n(self) -> int:
        """The rows counted, which leaves out ignored and weightless ones."""
        return self._matrix.rows

    @property
    def total_weight(self) -> float:
        """The sum of the weights; `n` if there are none."""
        return pooled(self._matrix.margins).positives

    @cached
    def classes(self) -> tuple[Label, ...]:
        """The names, in declared order or else sorted. `ignore_label` is never one."""
        return self._index.listed(present_keys(self._matrix))

    @property
    def accuracy(self) -> float:
        """The share of rows predicted right."""
        return averages.micro_average(metrics.recall, self._matrix.margins)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur."""
        return averages.balanced_accuracy(self._matrix.margins)

    @property
    def mcc(self) -> float:
        """Matthews' correlation between truth and prediction."""
        return metrics.mcc(unstacked(self._matrix.margins))

    @property
    def kappa(self) -> float:
        """Cohen's kappa: the agreement beyond chance."""
        return metrics.kappa(unstacked(self._matrix.margins))

    def weighted_kappa(self, weights: str) -> float:
        """Cohen's kappa for ordered classes, in which a near miss counts less than a far one.

        Args:
            weights: `"linear"` or `"quadratic"` in the distance between two places in `classes`.

        Returns:
            The value. It is NaN where `kappa` is, and if `ignore_label` was predicted.

        Raises:
            ValueError: `weights` is neither of those. Or over two classes were found and not
                declared, and they are text or unevenly spaced, so that their places are unknown.

        Cost:
            O(classes + cells).

        Examples:
            >>> import streameval as se
            >>> report = se.ConfusionMatrix(3).evaluate([0, 1, 2, 2], [0, 1, 2, 1])
            >>> round(report.weighted_kappa("quadratic"), 4)
            0.8
        """
        power = _KAPPA_POWERS[read_choice("weights", weights, _KAPPA_POWERS)]
        if self._finds_classes and len(found := self.classes) > 2 and not _are_evenly_spaced(found):
            raise ValueError(
                f"the classes {shown(found)} were found in the rows, so their order or spacing is "
                "unknown. Declare them all, in order: ConfusionMatrix(classes=[...])."
            )
        has_places = (self._cells.predicted < len(self.classes)).all()
        return metrics.weighted_kappa(self._cells, power) if has_places else math.nan

    @cached
    def confusion_matrix(self) -> NDArray[Any]:
        """Rows are the truth, in the order of `classes`. O(classes²), on first use.

        Raises:
            ValueError: There are over 16,384 classes. Read `confusion_pairs` then.

        Examples:
            >>> import streameval as se
            >>> matrix = se.ConfusionMatrix()
            >>> matrix.update([0, 1, 1], [0, 0, 1])
            >>> matrix.compute().confusion_matrix.tolist()
            [[1, 0], [1, 1]]
        """
        size = len(self.classes)
        if size > MAX_DENSE_CLASSES:
            raise ValueError(
                f"confusion_matrix would have {size:,} rows, past the limit of "
                f"{MAX_DENSE_CLASSES:,}. Read confusion_pairs, which has the cells that are not 0."
            )
        matrix = self._cells.as_dense(size)
        matrix.flags.writeable = False
        return matrix

    @property
    def confusion_pairs(self) -> Mapping[tuple[Label, Label], float]:
        """The matrix's cells that are not 0, by `(truth, prediction)`. O(cells), on first use.

        Examples:
            >>> import streameval as se
            >>> matrix = se.ConfusionMatrix()
            >>> matrix.update(["cat", "cat", "dog"], ["dog", "dog", "dog"])
            >>> dict(matrix.compute().confusion_pairs)
            {('cat', 'dog'): 2, ('dog', 'dog'): 1}
        """
        return MappingProxyType(self._pairs)

    @cached
    def _pairs(self) -> dict[tuple[Label, Label], float]:
        names = self.classes
        cells = zip(
            *(column.tolist() for column in self._cells.within(len(names))[:3]), strict=True
        )
        return {(names[truth], names[predicted]): mass for truth, predicted, mass in cells}


class ConfusionReport(MatrixReport[ClassReport, AverageReport]):
    """What `ConfusionMatrix.compute()` returns. Later updates never change it.

    Whatever is undefined is NaN.

    Cost:
        Attributes are O(classes) unless they say otherwise.

    Examples:
        >>> import streameval as se
        >>> matrix = se.ConfusionMatrix()
        >>> matrix.update(["cat", "dog", "dog"], ["cat", "dog", "cat"])
        >>> matrix.compute().macro.recall
        0.75
    """

    @cached
    def _parts(self) -> Sequence[ClassReport]:
        classes = map(ClassRows, unstacked(self._listed_counts), self._class_squares.each())
        return list(map(ClassReport, classes))

    def _average(
        self, kind: str, averaging: Averaging, counts: ClassCounts, places: Sequence[int]
    ) -> AverageReport:
        return AverageReport(averaging, counts)

    @property
    def macro(self) -> AverageReport:
        """The plain mean over the classes."""
        if self._index.ignored is None:  # It is often read after each event, so this saves a call.
            return AverageReport(averages.macro_average, self._matrix.margins)
        return self._average_of_all("macro")

    def _average_of_all(self, kind: str) -> AverageReport:
        """No average depends on the classes' order, or on those without rows, so none is listed."""
        matrix, ignored = self._matrix, self._index.ignored
        counts = matrix.margins
        if ignored is not None and ignored in matrix.slots:
            counts = np.delete(counts, matrix.slots[ignored], axis=1)
        return AverageReport(averages.KINDS[kind], counts)


class MulticlassReport(MatrixReport[RankedClassReport, RankedAverageReport]):
    """What `MulticlassMetrics.compute()` returns. Later updates never change it.

    Whatever is undefined is NaN.

    Cost:
        Counts and their averages are O(classes). The first ranking metric that is read sorts the
        rows that are new since the last one.

    Examples:
        >>> import streameval as se
        >>> metrics = se.MulticlassMetrics(2)
        >>> metrics.update([0, 1], [[0.9, 0.1], [0.6, 0.4]])
        >>> report = metrics.compute()
        >>> report.accuracy, report.per_class[1].roc_auc
        (0.5, 1.0)
    """

    _columns: Columns
    _settings: ColumnSettings
    _top_k: Sequence[int]
    _outcomes: Outcomes  # The rows are counted by the first k in `top_k` that has their class.
    _top_label: BinaryState | None
    _by_truth: Sequence[Columns]

    def __init__(
        self,
        matrix: Matrix,
        index: ClassIndex,
        columns: Columns,
        settings: ColumnSettings,
        top_k: Sequence[int],
        outcomes: Outcomes,
        top_label: BinaryState | None,
        by_truth: Sequence[Columns],
        gaps: Gaps,
    ) -> None:
        super().__init__(matrix, index)
        self.__dict__.update(_columns=columns, _settings=settings, _top_k=top_k, _outcomes=outcomes)
        self.__dict__.update(_top_label=top_label, _by_truth=by_truth, _gaps=gaps)

    @cached
    def _views(self) -> ColumnViews:
        return ColumnViews(self, self._class_squares, self._by_truth)

    @property
    def _parts(self) -> Sequence[RankedClassReport]:
        return self._views.parts

    def _average(
        self, kind: str, averaging: Averaging, counts: ClassCounts, places: Sequence[int]
    ) -> RankedAverageReport:
        return self._views.average(kind, averaging, counts, places)

    @property
    def exact(self) -> bool:
        """False once `max_bins` has joined scores in any class."""
        return self._views.exact

    @property
    def _logits(self) -> bool:
        return self._settings.logits

    @property
    def top_k_accuracy(self) -> Mapping[int, float]:
        """For each k in `top_k`, the share of rows with their class among the k highest scores."""
        shares = metrics.cumulative_shares(self._outcomes.masses.tolist())
        return MappingProxyType(dict(zip(self._top_k, shares, strict=False)))

    def _estimate(self, key: str, value: float, frequencies: bool) -> Estimate:
        if key == "log_loss":
            return summed_loss_estimate(self._each_class, "positives_log_loss", value, frequencies)
        if key == "brier" or key.rpartition("/")[2] in (*BOUNDED, "roc_auc_ovo"):
            raise NoInterval(
                key,
                "each row adds to every class, and the state does not keep which scores shared a "
                "row. Each class has its own, as 'class/NAME/roc_auc'.",
            )
        if (k := key.removeprefix("top_k_accuracy/")) != key:
            return of_outcomes(self._outcomes, self._top_k.index(int(k)) + 1, frequencies)
        return super()._estimate(key, value, frequencies)

    @property
    def _each_class(self) -> list[Calibration]:
        return [part._calibration for part in self._parts]

    @cached
    def _class_losses(self) -> list[Losses]:
        losses = []
        for calibration in self._each_class:
            losses.append(calibration.losses)
            calibration.ranking.forget_table()
        return losses

    @property
    def log_loss(self) -> float:
        """The mean of -ln(the true class's probability), unclipped. One sweep, on first use."""
        self._require("log_loss")
        return sum(losses.positives_log_loss for losses in self._class_losses)

    @property
    def brier(self) -> float:
        """The sum of the classes' Brier scores, from 0 to 2. One sweep, on first use."""
        self._require("brier")
        return sum(losses.brier for losses in self._class_losses)

    @cached
    def log_loss_bounds(self) -> Bounds:
        """`(low, high)`, certain to contain the exact `log_loss`. One sweep of the bins."""
        self._require("log_loss_bounds")
        return summed_loss_bounds(self._each_class, "positives_log_loss", self.log_loss)

    @cached
    def brier_bounds(self) -> Bounds:
        """`(low, high)`, certain to contain the exact `brier`. One sweep of the bins."""
        self._require("brier_bounds")
        return summed_loss_bounds(self._each_class, "brier", self.brier)

    @cached
    def _calibration(self) -> Calibration:
        """The calibration of each row's best score."""
        if self._top_label is None:
            raise Incomplete(
                "calibration_error needs each row's best score, which some rows were saved "
                "without. Count them again, or read it for each class in per_class."
            )
        return Calibration(Ranking(self._top_label), self._logits)

    @optional
    def calibration_error(self, bins: int = 10, strategy: str = "uniform") -> float:
        """The top-label calibration error: of the best probability, as the chance of being right.

        Args:
            bins: As for `BinaryReport.calibration_curve`.
            strategy: As for `BinaryReport.calibration_curve`.

        Returns:
            The mean gap between the accuracy and that probability, over the bins.

        Raises:
            ValueError: An argument is invalid, or some rows were saved without their best score.

        Cost:
            One sort of the new rows' best scores, and one sweep of all.

        Examples:
            >>> import streameval as se
            >>> report = se.MulticlassMetrics(2).evaluate([0, 1], [[0.75, 0.25], [0.75, 0.25]])
            >>> report.calibration_error()
            0.25
        """
        return self._calibration.error(bins, strategy)
