"""The reports of a task in which each row has one class."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from types import MappingProxyType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.class_index import ClassList
from streameval._inputs.labels import Label
from streameval._metrics import averages
from streameval._metrics import counts as metrics
from streameval._metrics.probabilities import Losses
from streameval._reports.classes import ClassesReport, Part, RankedAverages
from streameval._reports.classes_page import matrix_page
from streameval._reports.flat import LOSSES, flat_values, under
from streameval._reports.layout import Page
from streameval._reports.parts import AverageReport, ClassReport
from streameval._reports.ranked_parts import RankedClasses, RankedClassReport
from streameval._state.columns import Columns
from streameval._state.confusion import ClassCounts, Confusion, pooled, unstacked
from streameval._state.matrix import Cells, MatrixTally

# The full matrix of this many classes takes 2 GiB.
MAX_DENSE_CLASSES = 1 << 14


class MatrixReport(ClassesReport[Part]):
    """What follows from the confusion matrix."""

    _SUMMARY: tuple[str, ...] = ("accuracy", "balanced_accuracy", "mcc", "kappa")
    _matrix: MatrixTally
    _class_list: ClassList

    def __init__(self, matrix: MatrixTally, class_list: ClassList) -> None:
        self.__dict__.update(_matrix=matrix, _class_list=class_list)

    @cached_property
    def _all_counts(self) -> ClassCounts:
        """With those of `ignore_label`, which can be predicted but has no rows."""
        return self._matrix.per_class(len(self._class_list.names))

    @cached_property
    def _counts(self) -> ClassCounts:
        """By position, which is as listed unless the classes were found."""
        ignored = self._class_list.ignored
        return np.delete(self._all_counts, [] if ignored is None else ignored, axis=1)

    @cached_property
    def _listed_counts(self) -> ClassCounts:
        return self._all_counts[:, self._class_list.order()]

    @cached_property
    def _cells(self) -> Cells:
        return self._matrix.cells_by(self._class_list.positions())

    @property
    def _interval_counts(self) -> Confusion:
        return pooled(self._matrix.margins)._replace(fp=0)  # Each miss is both an FP and an FN.

    def _page(self) -> Page:
        return matrix_page(self)

    @property
    def n(self) -> int:
        """The rows counted, which leaves out ignored and weightless ones."""
        return self._matrix.rows

    @property
    def total_weight(self) -> float:
        """The sum of the weights; `n` if there are none."""
        return pooled(self._matrix.margins).positives

    @cached_property
    def classes(self) -> tuple[Label, ...]:
        """The names, in declared order or else sorted. `ignore_label` is never one."""
        return self._class_list.listed()

    @property
    def accuracy(self) -> float:
        """The share of rows predicted right."""
        return metrics.recall(pooled(self._matrix.margins))

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur."""
        return averages.balanced_accuracy(self._all_counts)

    @property
    def mcc(self) -> float:
        """Matthews' correlation between truth and prediction."""
        return metrics.mcc(unstacked(self._all_counts))

    @property
    def kappa(self) -> float:
        """Cohen's kappa: the agreement beyond chance."""
        return metrics.kappa(unstacked(self._all_counts))

    @cached_property
    def confusion_matrix(self) -> NDArray[Any]:
        """Rows are the truth, in the order of `classes`. O(classes²), on first use.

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

        >>> import streameval as se
        >>> matrix = se.ConfusionMatrix()
        >>> matrix.update(["cat", "cat", "dog"], ["dog", "dog", "dog"])
        >>> dict(matrix.compute().confusion_pairs)
        {('cat', 'dog'): 2, ('dog', 'dog'): 1}
        """
        return MappingProxyType(self._pairs)

    @cached_property
    def _pairs(self) -> dict[tuple[Label, Label], float]:
        names = self.classes
        cells = zip(*(column.tolist() for column in self._cells.within(len(names))), strict=True)
        return {(names[truth], names[predicted]): mass for truth, predicted, mass in cells}


class ConfusionReport(MatrixReport[ClassReport]):
    """What `ConfusionMatrix.compute()` returns. Later updates never change it.

    Whatever is undefined is NaN. Attributes cost O(classes) unless they say otherwise.
    """

    @cached_property
    def _parts(self) -> Sequence[ClassReport]:
        return list(map(ClassReport, unstacked(self._listed_counts)))

    @property
    def macro(self) -> AverageReport:
        """The plain mean over the classes."""
        return AverageReport(averages.macro_average, self._counts)

    @property
    def micro(self) -> AverageReport:
        """The metrics of all classes' pooled counts."""
        return AverageReport(averages.micro_average, self._counts)

    @property
    def weighted(self) -> AverageReport:
        """The mean over the classes, weighted by support."""
        return AverageReport(averages.weighted_average, self._counts)


class MulticlassReport(MatrixReport[RankedClassReport], RankedAverages):
    """What `MulticlassMetrics.compute()` returns. Later updates never change it.

    Whatever is undefined is NaN. Counts cost O(classes). The first ranking metric that is
    read sorts the rows that are new since the last one.
    """

    _top_k: Sequence[int]
    _ranks: Sequence[float]

    def __init__(
        self,
        matrix: MatrixTally,
        class_list: ClassList,
        columns: Columns,
        top_k: Sequence[int],
        ranks: Sequence[float],
    ) -> None:
        super().__init__(matrix, class_list)
        self.__dict__.update(_columns=columns, _top_k=top_k, _ranks=ranks)

    @cached_property
    def _parts(self) -> Sequence[RankedClassReport]:
        return RankedClasses(self._counts, self._columns)

    @property
    def top_k_accuracy(self) -> Mapping[int, float]:
        """For each k in `top_k`, the share of rows with their class among the k highest scores."""
        shares = metrics.cumulative_shares(self._ranks)
        return MappingProxyType(dict(zip(self._top_k, shares, strict=False)))

    @cached_property
    def _class_losses(self) -> list[Losses]:
        losses = []
        for part in self._parts:
            losses.append(part._losses)
            part._forget_table()
        return losses

    @property
    def log_loss(self) -> float:
        """The mean of -ln(the true class's probability), unclipped. One sweep, on first use."""
        return sum(losses.positives_log_loss for losses in self._class_losses)

    @property
    def brier(self) -> float:
        """The sum of the classes' Brier scores, from 0 to 2. One sweep, on first use."""
        return sum(losses.brier for losses in self._class_losses)

    def _scalars(self) -> dict[str, float]:
        top_k = {str(k): share for k, share in self.top_k_accuracy.items()}
        own = flat_values(self, (*LOSSES, "exact"))
        return super()._scalars() | under("top_k_accuracy", top_k) | own
