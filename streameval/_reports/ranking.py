"""The results that need the sorted scores: AUCs, curves, thresholds and calibration."""

from streameval._inputs.settings import (
    read_calibration_bins,
    read_choice,
    read_confidence,
    read_share,
)
from streameval._metrics import bounds, intervals, probabilities, ranking, thresholds
from streameval._reports.parts import Intervals
from streameval._reports.table import Frozen, cached
from streameval._state.counts import rounding_error
from streameval._state.histogram import ScoredRows, SortedRows
from streameval._state.table import ScoreTable


class Ranking(Frozen):
    """The results that depend on the order of the scores, and on no threshold."""

    _scored: ScoredRows

    @cached
    def _table(self) -> ScoreTable:
        return self._scored.histogram.table()

    def _forget_table(self) -> None:
        """A table takes thrice the state's memory, so a loop over many reports lets go of each."""
        self.__dict__.pop("_table", None)

    @property
    def roc_auc(self) -> float:
        """The share of positive-negative pairs that the positive wins, a tie counting half."""
        return ranking.roc_auc(self._scored.pairs)

    @cached
    def average_precision(self) -> float:
        """The step-wise area under the PR curve. One sweep of the positives, on first use."""
        return ranking.average_precision(self._scored.histogram.recall_steps())

    @property
    def exact(self) -> bool:
        """False once `max_bins` has joined scores. What sweeps them is then an estimate."""
        return self._scored.histogram.exact

    @cached
    def roc_auc_bounds(self) -> bounds.Bounds:
        """`(low, high)`, certain to contain the exact AUC. One sweep of the bins, on first use.

        Examples:
            >>> import streameval as se
            >>> metrics = se.BinaryMetrics(max_bins=16, threshold=50)
            >>> metrics.update([0, 1] * 50, range(100))
            >>> low, high = metrics.compute().roc_auc_bounds
            >>> low < 0.51 < high
            True
        """
        if self.exact:
            return bounds.Bounds(self.roc_auc, self.roc_auc)
        return bounds.roc_auc_bounds(self._table, self._scored.rows)

    @cached
    def average_precision_bounds(self) -> bounds.Bounds:
        """`(low, high)`, certain to contain the exact average precision. One sweep."""
        if self.exact:
            return bounds.Bounds(self.average_precision, self.average_precision)
        return bounds.average_precision_bounds(self._table, self._scored.rows)

    def roc_curve(self) -> ranking.RocCurve:
        """The ROC curve.

        Returns:
            `(fpr, tpr, thresholds)`: `(0, 0, inf)`, then each distinct score, highest first.

        Cost:
            One sweep of the histogram, on first use.

        Examples:
            >>> import streameval as se
            >>> metrics = se.BinaryMetrics()
            >>> metrics.update([0, 1], [0.25, 0.75])
            >>> metrics.compute().roc_curve().tpr
            array([0., 1., 1.])
        """
        return self._roc_curve

    def pr_curve(self) -> ranking.PrCurve:
        """The precision-recall curve.

        Returns:
            `(precision, recall, thresholds)` at each distinct score, highest first.

        Cost:
            One sweep of the histogram, on first use.

        Examples:
            >>> import streameval as se
            >>> metrics = se.BinaryMetrics()
            >>> metrics.update([0, 1], [0.25, 0.75])
            >>> metrics.compute().pr_curve().precision
            array([1. , 0.5])
        """
        return self._pr_curve

    @cached
    def _roc_curve(self) -> ranking.RocCurve:
        return ranking.roc_curve(self._table)

    @cached
    def _pr_curve(self) -> ranking.PrCurve:
        return ranking.pr_curve(self._table)


class Decisions(Ranking, Intervals):
    """The choice of a threshold. Unless `exact`, only the bins' edges are candidates."""

    _threshold: float  # The counts in `_scored` are at this one.
    # At the task's own threshold, counts are exact even if the scores are binned. A view at
    # another threshold keeps them here.
    _origin: tuple[float, ScoredRows] | None = None

    def _recounted(self, threshold: float) -> tuple[float, ScoredRows]:
        """The same rows at another threshold, which has to move if it would split a bin."""
        own_threshold, scored = origin = self._origin or (self._threshold, self._scored)
        if threshold == own_threshold:
            return origin
        threshold, counts = scored.histogram.counts_at(threshold)
        return threshold, SortedRows(scored.histogram, counts)

    def best_threshold(self, metric: str) -> float | None:
        """The threshold at which a metric is best.

        Args:
            metric: `"f1"`, `"iou"`, `"accuracy"`, `"youden"` or `"mcc"`.

        Returns:
            The highest such threshold. It is infinity if predicting no row positive is best, and
            None if the metric is undefined everywhere.

        Raises:
            ValueError: The metric is none of those.

        Cost:
            One sweep of the histogram.

        Examples:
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
        """The score that meets one target when it is used as the threshold.

        Args:
            precision: The least precision. The threshold with the best recall is chosen.
            recall: The least recall. The highest threshold is chosen.
            fpr: The most false positive rate. The threshold with the best recall is chosen.
            confidence: If given, the one-sided Wilson bound must meet the target.
            frequency_weights: Whether a weight counts repeated rows, as for `interval`.

        Returns:
            The threshold, or None if none meets the target.

        Raises:
            TypeError: There is not exactly one target.
            ValueError: A share is out of range, or `confidence` meets weights that are not
                frequencies.

        Cost:
            One sweep of the histogram.

        Examples:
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
        target, z = read_share(given[0], targets[given[0]]), None
        is_weighted = self._scored.counts.weighted
        if confidence is not None:
            z = intervals.z_score(read_confidence(confidence, is_weighted, frequency_weights), 1)
        slack = rounding_error(self._scored.rows * is_weighted)
        return thresholds.threshold_for(
            self._table, given[0], target, z, lambda at: self._recounted(at)[1].counts, slack
        )

    def partial_roc_auc(self, max_fpr: float, standardized: bool = True) -> float:
        """The area under the start of the ROC curve.

        Args:
            max_fpr: The false positive rate at which the area stops, above 0 and at most 1.
            standardized: Whether to rescale the area so that chance is 0.5 and the best is 1.

        Returns:
            The area, or NaN unless both classes occur.

        Raises:
            ValueError: `max_fpr` is out of range.

        Cost:
            One sweep of the histogram.

        Examples:
            >>> import streameval as se
            >>> metrics = se.BinaryMetrics()
            >>> metrics.update([0, 1, 0, 1], [0.1, 0.3, 0.4, 0.8])
            >>> metrics.compute().partial_roc_auc(0.5, standardized=False)
            0.25
        """
        limit = read_share("max_fpr", max_fpr, above_0=True)
        return ranking.partial_roc_auc(self.roc_curve(), limit, standardized)

    @cached
    def ks(self) -> float:
        """Kolmogorov-Smirnov: the largest gap between recall and FPR. One sweep, on first use."""
        return thresholds.kolmogorov_smirnov(self._table)

    @property
    def gini(self) -> float:
        """2 AUC - 1."""
        return ranking.gini(self._scored.pairs)

    @cached
    def _auc_variance(self) -> float:
        return intervals.delong_variance(self._table, self.roc_auc)

    def _auc_interval(self, confidence: float) -> intervals.Interval:
        return intervals.delong(self.roc_auc_bounds, self._auc_variance, confidence)


class Calibration(Ranking):
    """The results that take scores as probabilities.

    They are NaN unless the scores lie in [0, 1] or are declared logits, and estimates unless
    the report is `exact`.
    """

    _logits: bool

    @cached
    def _losses(self) -> probabilities.Losses:
        return probabilities.losses(self._table, self._logits)

    @property
    def log_loss(self) -> float:
        """The mean of -ln(the true class's probability), unclipped. One sweep, on first use."""
        return self._losses.log_loss

    @property
    def brier(self) -> float:
        """The mean of (probability - label) squared. One sweep, on first use."""
        return self._losses.brier

    def calibration_curve(self, bins: int = 10) -> probabilities.CalibrationCurve:
        """How often rows are positive, beside the probability that they were given.

        Args:
            bins: The number of equal stretches that [0, 1] is cut into.

        Returns:
            `(observed, predicted, weight)` for each stretch that has rows: the share of
            positives, the mean probability, and the rows or their weight.

        Raises:
            ValueError: `bins` is below 1 or above 1,000,000.

        Cost:
            One sweep of the histogram.

        Examples:
            >>> import streameval as se
            >>> metrics = se.BinaryMetrics()
            >>> metrics.update([0, 0, 1, 1], [0.25, 0.75, 0.75, 0.75])
            >>> metrics.compute().calibration_curve(bins=2).weight
            array([1., 3.])
        """
        count = read_calibration_bins(bins)
        return probabilities.calibration_curve(self._table, self._logits, count)

    def calibration_error(self, bins: int = 10) -> float:
        """The expected calibration error.

        Args:
            bins: As for `calibration_curve`.

        Returns:
            The mean gap between `observed` and `predicted` on that curve, by `weight`.

        Raises:
            ValueError: `bins` is below 1 or above 1,000,000.

        Cost:
            One sweep of the histogram.

        Examples:
            >>> import streameval as se
            >>> metrics = se.BinaryMetrics()
            >>> metrics.update([0, 1], [0.75, 0.75])
            >>> metrics.compute().calibration_error()
            0.25
        """
        return probabilities.calibration_error(self.calibration_curve(bins))
