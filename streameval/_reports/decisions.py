"""What people decide by: thresholds, and the finer measures of a ranking."""

from functools import cached_property

from streameval._inputs.questions import read_choice, read_confidence, read_share
from streameval._metrics import intervals, ranking, thresholds
from streameval._reports.intervals import Intervals
from streameval._reports.ranking import Ranking
from streameval._state.confusion import Confusion
from streameval._state.run import rounding_error


class Decisions(Ranking, Intervals):
    """Each costs one sweep of the histogram. Unless `exact`, only bins' edges are thresholds."""

    def best_threshold(self, metric: str) -> float | None:
        """The threshold with the best `"f1"`, `"accuracy"`, `"youden"` or `"mcc"`.

        The highest on a tie, infinity if predicting no row positive is best, and None if the
        metric is undefined everywhere.

        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update([0, 1, 0, 1], [0.1, 0.3, 0.4, 0.8])
        >>> metrics.compute().best_threshold("f1")
        0.3
        """
        objective = read_choice("metric", metric, thresholds.OBJECTIVES)
        return thresholds.best_threshold(self._table, objective)

    def threshold_for(
        self,
        *,
        precision: float | None = None,
        recall: float | None = None,
        fpr: float | None = None,
        confidence: float | None = None,
        frequency_weights: bool = False,
    ) -> float | None:
        """The score that meets one target as the threshold, or None if none does.

        For `precision` or `fpr` it is the one with the best recall, and for `recall` the highest.
        With `confidence`, the one-sided Wilson bound must meet the target, and weights are taken
        as by `interval`.

        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update([0, 1, 0, 1], [0.1, 0.3, 0.4, 0.8])
        >>> report = metrics.compute()
        >>> report.threshold_for(precision=0.9), report.threshold_for(recall=0.9)
        (0.8, 0.3)
        """
        targets = {"precision": precision, "recall": recall, "fpr": fpr}
        given = [name for name, target in targets.items() if target is not None]
        if len(given) != 1:
            raise TypeError(f"got {len(given)} targets: pass one of precision=, recall= and fpr=.")
        target, tally, z = read_share(given[0], targets[given[0]]), self._tally, None
        is_weighted = tally.confusion.weighted
        if confidence is not None:
            z = intervals.z_score(read_confidence(confidence, is_weighted, frequency_weights), 1)
        slack = rounding_error(tally.rows * is_weighted)
        return thresholds.threshold_for(self._table, given[0], target, z, self._counts_at, slack)

    def _counts_at(self, threshold: float) -> Confusion:
        return self._tally.at(threshold).confusion

    def partial_roc_auc(self, max_fpr: float, standardized: bool = True) -> float:
        """The area under the ROC curve up to `max_fpr`. Standardized, chance is 0.5 and the best 1.

        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update([0, 1, 0, 1], [0.1, 0.3, 0.4, 0.8])
        >>> metrics.compute().partial_roc_auc(0.5, standardized=False)
        0.25
        """
        limit = read_share("max_fpr", max_fpr, above_0=True)
        return ranking.partial_roc_auc(self.roc_curve(), limit, standardized)

    @cached_property
    def ks(self) -> float:
        """Kolmogorov-Smirnov: the largest gap between recall and FPR, either way round."""
        return thresholds.kolmogorov_smirnov(self._table)

    @property
    def gini(self) -> float:
        """2 AUC - 1. O(1)."""
        return ranking.gini(self._tally.pairs)

    @cached_property
    def _auc_variance(self) -> float:
        return intervals.delong_variance(self._table, self.roc_auc)

    def _auc_interval(self, confidence: float) -> intervals.Interval:
        return intervals.delong(self.roc_auc_bounds, self._auc_variance, confidence)
