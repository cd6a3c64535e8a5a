"""The confidence intervals of any view."""

from streameval._inputs.questions import read_choice, read_confidence
from streameval._metrics.intervals import Interval, wilson
from streameval._reports.frozen import Frozen
from streameval._state.confusion import Confusion


class Intervals(Frozen):
    _INTERVALS: tuple[str, ...]  # The metrics that have one.

    @property
    def _interval_counts(self) -> Confusion:
        raise NotImplementedError

    def _auc_interval(self, confidence: float) -> Interval:
        raise NotImplementedError

    def interval(
        self, metric: str, confidence: float = 0.95, *, frequency_weights: bool = False
    ) -> Interval:
        """`(low, high)`: where the metric would lie on unlimited rows, if these are independent.

        DeLong's for `"roc_auc"`, in one sweep and widened by any bounds. Wilson's for
        `"accuracy"`, `"precision"`, `"recall"` and `"specificity"`, in O(1). With weights it is
        refused, unless `frequency_weights=True` says that they count repeated rows.

        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update([1] * 10, [0.9] * 8 + [0.1] * 2)
        >>> [round(end, 3) for end in metrics.compute().interval("recall")]
        [0.49, 0.943]
        """
        metric, counts = read_choice("metric", metric, self._INTERVALS), self._interval_counts
        level = read_confidence(confidence, counts.weighted, frequency_weights)
        return self._auc_interval(level) if metric == "roc_auc" else wilson(metric, counts, level)
