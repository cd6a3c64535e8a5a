"""The small views inside a report: one class, and one average over the classes."""

from streameval._inputs.numbers import read_beta
from streameval._metrics import counts as metrics
from streameval._metrics.averages import Averaging
from streameval._metrics.counts import Metric
from streameval._reports.flat import flat_values
from streameval._reports.frozen import Frozen
from streameval._reports.intervals import Intervals
from streameval._state.confusion import ClassCounts, Confusion


class PrecisionRecall(Frozen):
    """Precision, recall and F-scores of whatever `_evaluate` applies them to. All are O(1)."""

    _FIELDS: tuple[str, ...] = ("precision", "recall", "f1")

    def _evaluate(self, metric: Metric) -> float:
        raise NotImplementedError

    @property
    def precision(self) -> float:
        """TP / (TP + FP)."""
        return self._evaluate(metrics.precision)

    @property
    def recall(self) -> float:
        """TP / (TP + FN)."""
        return self._evaluate(metrics.recall)

    @property
    def f1(self) -> float:
        """2TP / (2TP + FP + FN)."""
        return self._evaluate(metrics.fbeta)

    def fbeta(self, beta: float) -> float:
        """The F-score that counts recall `beta` times as much as precision.

        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update([0, 1], [0.8, 0.9])
        >>> round(metrics.compute().fbeta(2), 4)
        0.8333
        """
        checked = read_beta(beta)
        return self._evaluate(lambda counts: metrics.fbeta(counts, checked))

    def _flat(self) -> dict[str, float]:
        return flat_values(self, self._FIELDS)

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._FIELDS)
        return f"{type(self).__name__}({values})"


class ClassReport(PrecisionRecall, Intervals):
    """One class, against the rest."""

    _FIELDS = (*PrecisionRecall._FIELDS, "support")
    _INTERVALS: tuple[str, ...] = ("precision", "recall")
    _counts: Confusion

    def __init__(self, counts: Confusion) -> None:
        self.__dict__["_counts"] = counts

    def _evaluate(self, metric: Metric) -> float:
        return metric(self._counts)

    @property
    def _interval_counts(self) -> Confusion:
        return self._counts

    @property
    def support(self) -> float:
        """The rows that truly are of this class, or their weight."""
        return self._counts.positives


class AverageReport(PrecisionRecall):
    """The macro, micro or weighted average over the classes."""

    _averaging: Averaging
    _classes: ClassCounts

    def __init__(self, averaging: Averaging, classes: ClassCounts) -> None:
        self.__dict__.update(_averaging=averaging, _classes=classes)

    def _evaluate(self, metric: Metric) -> float:
        return self._averaging(metric, self._classes)
