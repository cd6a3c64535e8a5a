"""The small views inside a report: one class, and one average over the classes."""

import numpy as np

from streameval._metrics import counts as metrics
from streameval._metrics import intervals
from streameval._metrics.averages import Averaging
from streameval._metrics.counts import Formula, share
from streameval._metrics.intervals import Estimate
from streameval._reports.intervals import MatrixIntervals
from streameval._reports.table import ClassShare, ClassShares
from streameval._state.counts import ClassCounts, Confusion
from streameval._state.matrix import Cells


class OneAgainstRest(ClassShares, MatrixIntervals):
    """What follows from four confusion counts: a binary report's, or one class's."""

    _listed_names = (0, 1)  # The positive class comes first.

    @property
    def _counts(self) -> Confusion:
        raise NotImplementedError

    def _evaluate(self, formula: Formula) -> float:
        return share(formula, self._counts)

    @property
    def tp(self) -> float:
        """Positives predicted positive. Counts are integers, or with weights, floats."""
        return self._counts.tp

    @property
    def fp(self) -> float:
        """Negatives predicted positive."""
        return self._counts.fp

    @property
    def tn(self) -> float:
        """Negatives predicted negative."""
        return self._counts.tn

    @property
    def fn(self) -> float:
        """Positives predicted negative."""
        return self._counts.fn

    specificity = ClassShare(metrics.specificity, "TN / (TN + FP).")
    fpr = ClassShare(metrics.false_positive_rate, "The false positive rate, FP / (FP + TN).")
    predicted_rate = ClassShare(metrics.predicted_rate, "The share of rows predicted positive.")

    @property
    def _is_weighted(self) -> bool:
        return self._counts.weighted

    @property
    def _cells(self) -> Cells:
        tp, fp, tn, fn = self._counts
        return Cells.of_dense(np.array([[tp, fn], [fp, tn]]))

    def _estimate(self, key: str, value: float) -> Estimate:
        if key == "f1":  # IoU is a share of independent rows, and F1 rises with it.
            return self._estimate("iou", self.iou).mapped(lambda iou: 2 * iou / (1 + iou))
        if key in intervals.SHARES:
            return intervals.of_share(*intervals.hits_and_misses(key, self._counts))
        return super()._estimate(key, value)


class ClassReport(OneAgainstRest):
    """One class, against the rest. Every attribute costs O(1)."""

    _own_counts: Confusion

    def __init__(self, counts: Confusion) -> None:
        self.__dict__["_own_counts"] = counts

    @property
    def _counts(self) -> Confusion:
        return self._own_counts

    @property
    def support(self) -> float:
        """The rows that truly are of this class, or their weight."""
        return self._counts.positives


class AverageReport(ClassShares):
    """The macro, micro or weighted average over the classes. Every attribute costs O(classes)."""

    _averaging: Averaging
    _classes: ClassCounts

    def __init__(self, averaging: Averaging, classes: ClassCounts) -> None:
        fields = self.__dict__
        fields["_averaging"], fields["_classes"] = averaging, classes

    def _evaluate(self, formula: Formula) -> float:
        return self._averaging(formula, self._classes)
