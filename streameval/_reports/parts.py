"""The small views inside a report: one class, and one average over the classes."""

from streameval._inputs.settings import read_choice, read_confidence
from streameval._metrics.averages import Averaging
from streameval._metrics.counts import Formula, share
from streameval._metrics.intervals import Interval, wilson
from streameval._reports.table import ClassShares, Frozen
from streameval._state.counts import ClassCounts, Confusion
from streameval._state.lazy import NO_RANKING


class Intervals(Frozen):
    """The confidence intervals of any view."""

    _INTERVALS: tuple[str, ...]  # These are the metrics that have one.

    @property
    def _interval_counts(self) -> Confusion:
        raise NotImplementedError

    def _auc_interval(self, confidence: float) -> Interval:
        raise NotImplementedError

    def interval(
        self, metric: str, confidence: float = 0.95, *, frequency_weights: bool = False
    ) -> Interval:
        """Where the metric would lie on unlimited rows, if the rows are independent.

        Args:
            metric: `"roc_auc"`, for DeLong's interval widened by any bounds. Or `"accuracy"`,
                `"precision"`, `"recall"` or `"specificity"`, for Wilson's.
            confidence: A share between 0 and 1.
            frequency_weights: Whether a weight counts repeated rows.

        Returns:
            `(low, high)`. Both are NaN if the metric or its variance is undefined.

        Raises:
            ValueError: This view has no interval for the metric, the confidence is out of range,
                or the rows have weights that are not frequencies.

        Cost:
            One sweep of the histogram for the AUC, and otherwise O(1).

        Examples:
            >>> import streameval as se
            >>> metrics = se.BinaryMetrics()
            >>> metrics.update([1] * 10, [0.9] * 8 + [0.1] * 2)
            >>> [round(end, 3) for end in metrics.compute().interval("recall")]
            [0.49, 0.943]
        """
        if self._is_ranking_off and metric == "roc_auc":
            raise ValueError(f"there is no interval of roc_auc. {NO_RANKING}")
        metric, counts = read_choice("metric", metric, self._INTERVALS), self._interval_counts
        level = read_confidence(confidence, counts.weighted, frequency_weights)
        return self._auc_interval(level) if metric == "roc_auc" else wilson(metric, counts, level)


class ClassReport(ClassShares, Intervals):
    """One class, against the rest. Every attribute costs O(1)."""

    _INTERVALS: tuple[str, ...] = ("precision", "recall")
    _counts: Confusion

    def __init__(self, counts: Confusion) -> None:
        self.__dict__["_counts"] = counts

    def _evaluate(self, formula: Formula) -> float:
        return share(formula, self._counts)

    @property
    def _interval_counts(self) -> Confusion:
        return self._counts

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
