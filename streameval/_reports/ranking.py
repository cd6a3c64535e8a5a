"""The public names of the results that need the sorted scores, and the choice of a threshold."""

import math

from streameval._inputs.settings import (
    read_bins,
    read_choice,
    read_confidence,
    read_costs,
    read_share,
)
from streameval._metrics import bounds, intervals, probabilities, ranking, thresholds
from streameval._metrics.counts import ratio
from streameval._metrics.intervals import Estimate
from streameval._reports.intervals import refusing_by_name
from streameval._reports.parts import OneAgainstRest
from streameval._reports.scores import Calibration, Ranking
from streameval._reports.table import NO_RANKING, cached, optional
from streameval._state.counts import Confusion
from streameval._state.groups import GroupedRows
from streameval._state.histogram import RowsAt, ScoredRows


class RankedAgainstRest(OneAgainstRest):
    """One class against the rest, with scores. Its `Ranking` and `Calibration` do the work.

    The losses and calibration need scores in [0, 1], or declared logits. For other scores they are
    left out, or NaN if `threshold` was given. Unless the report is `exact`, what sweeps the scores
    is an estimate, and only the bins' edges are candidates for a threshold.
    """

    _threshold: float
    _logits: bool
    # At the task's own threshold, counts are exact even if the scores are binned. A view whose
    # `_scored` has other counts keeps that threshold and those rows here.
    _origin: tuple[float, ScoredRows] | None = None

    @property
    def roc_auc(self) -> float:
        """The share of positive-negative pairs that the positive wins, a tie counting half."""
        if self._gaps:  # A read may follow each event, so the usual case builds no `Ranking`.
            self._require("roc_auc")
        return ranking.roc_auc(self._scored.pairs)

    @property
    def average_precision(self) -> float:
        """The step-wise area under the PR curve. One sweep of the positives, on first use."""
        return self._ranking_for("average_precision").average_precision

    @property
    def gini(self) -> float:
        """2 AUC - 1."""
        return self._ranking_for("gini").gini

    @property
    def ks(self) -> float:
        """Kolmogorov-Smirnov: the largest gap between recall and FPR. One sweep, on first use."""
        return self._ranking_for("ks").ks

    @property
    def equal_error_rate(self) -> float:
        """The FPR at which it equals 1 - recall on the ROC curve. One sweep, on first use."""
        return self._ranking_for("equal_error_rate").equal_error_rate

    @property
    def log_loss(self) -> float:
        """The mean of -ln(the true class's probability), unclipped. One sweep, on first use."""
        return self._calibration_for("log_loss").log_loss

    @property
    def brier(self) -> float:
        """The mean of (probability - label) squared. One sweep, on first use."""
        return self._calibration_for("brier").brier

    @property
    def normalized_entropy(self) -> float:
        """`log_loss` over that of always giving the share of positives. Below 1 is better."""
        return self._calibration_for("normalized_entropy").normalized_entropy

    @property
    def calibration_ratio(self) -> float:
        """The sum of the probabilities over the number of positives. One sweep, on first use."""
        return self._calibration_for("calibration_ratio").calibration_ratio

    @property
    def exact(self) -> bool:
        """False once `max_bins` has joined scores. What sweeps them is then an estimate."""
        return NO_RANKING in self._gaps or self._scored.histogram.exact

    @property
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
        return self._ranking_for("roc_auc_bounds").bounds("roc_auc")

    @property
    def average_precision_bounds(self) -> bounds.Bounds:
        """`(low, high)`, certain to contain the exact average precision. One sweep."""
        return self._ranking_for("average_precision_bounds").bounds("average_precision")

    @property
    def gini_bounds(self) -> bounds.Bounds:
        """`(low, high)`, certain to contain the exact `gini`."""
        return self._ranking_for("gini_bounds").bounds("gini")

    @property
    def ks_bounds(self) -> bounds.Bounds:
        """`(low, high)`, certain to contain the exact `ks`. A few sweeps of the bins."""
        return self._ranking_for("ks_bounds").bounds("ks")

    @property
    def equal_error_rate_bounds(self) -> bounds.Bounds:
        """`(low, high)`, certain to contain the exact rate. A few sweeps of the bins."""
        return self._ranking_for("equal_error_rate_bounds").bounds("equal_error_rate")

    @property
    def log_loss_bounds(self) -> bounds.Bounds:
        """`(low, high)`, certain to contain the exact `log_loss`. One sweep of the bins."""
        return self._calibration_for("log_loss_bounds").bounds("log_loss")

    @property
    def brier_bounds(self) -> bounds.Bounds:
        """`(low, high)`, certain to contain the exact `brier`. One sweep of the bins."""
        return self._calibration_for("brier_bounds").bounds("brier")

    @property
    def normalized_entropy_bounds(self) -> bounds.Bounds:
        """`(low, high)`, certain to contain the exact `normalized_entropy`."""
        return self._calibration_for("normalized_entropy_bounds").bounds("normalized_entropy")

    @property
    def calibration_ratio_bounds(self) -> bounds.Bounds:
        """`(low, high)`, certain to contain the exact `calibration_ratio`."""
        return self._calibration_for("calibration_ratio_bounds").bounds("calibration_ratio")

    @optional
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
        return self._ranking.roc_curve

    @optional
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
        return self._ranking.pr_curve

    @optional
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

    @optional
    def gains(self, bins: int = 10) -> thresholds.Gains:
        """What flagging the highest scores gains, for ever larger shares of the rows.

        Args:
            bins: The number of steps. 10 gives the top tenth, the top fifth and so on.

        Returns:
            `(share, thresholds, recall, precision, lift)`, from the highest scores down. Each
            threshold is `threshold_for(share=...)`, so ties can make the steps smaller or fewer.

        Raises:
            ValueError: `bins` is below 1 or above 1,000,000.

        Cost:
            One sweep of the histogram.

        Examples:
            >>> import streameval as se
            >>> report = se.BinaryMetrics().evaluate([0, 1, 0, 0], [0.1, 0.7, 0.4, 0.8])
            >>> report.gains(bins=2).lift
            array([2., 1.])
        """
        return thresholds.gains(self._ranking.table, read_bins(bins), self._ranking.rounding)

    @optional
    def calibration_curve(
        self, bins: int = 10, strategy: str = "uniform"
    ) -> probabilities.CalibrationCurve:
        """How often rows are positive, beside the probability that they were given.

        Args:
            bins: The number of stretches that [0, 1] is cut into.
            strategy: `"uniform"` for stretches of equal width, or `"quantile"` for equal numbers
                of rows, which suits rare positives.

        Returns:
            `(observed, predicted, weight)` for each stretch that has rows: the share of
            positives, the mean probability, and the rows or their weight.

        Raises:
            ValueError: `bins` is below 1 or above 1,000,000, or the strategy is unknown.

        Cost:
            One sweep of the histogram.

        Examples:
            >>> import streameval as se
            >>> metrics = se.BinaryMetrics()
            >>> metrics.update([0, 0, 1, 1], [0.25, 0.75, 0.75, 0.75])
            >>> metrics.compute().calibration_curve(bins=2).weight
            array([1., 3.])
        """
        return self._calibration.curve(bins, strategy)

    @optional
    def calibration_error(self, bins: int = 10, strategy: str = "uniform") -> float:
        """The expected calibration error.

        Args:
            bins: As for `calibration_curve`.
            strategy: As for `calibration_curve`.

        Returns:
            The mean gap between `observed` and `predicted` on that curve, by `weight`.

        Raises:
            ValueError: `bins` is below 1 or above 1,000,000, or the strategy is unknown.

        Cost:
            One sweep of the histogram.

        Examples:
            >>> import streameval as se
            >>> metrics = se.BinaryMetrics()
            >>> metrics.update([0, 1], [0.75, 0.75])
            >>> metrics.compute().calibration_error()
            0.25
        """
        return self._calibration.error(bins, strategy)

    @optional
    def best_threshold(
        self, metric: str, *, cost_fp: float | None = None, cost_fn: float | None = None
    ) -> float | None:
        """The threshold at which a metric is best.

        Args:
            metric: `"f1"`, `"iou"`, `"accuracy"`, `"youden"`, `"mcc"`, or `"cost"` for the least.
            cost_fp: With `"cost"`, what one false positive costs.
            cost_fn: With `"cost"`, what one false negative costs.

        Returns:
            The highest such threshold. It is infinity if predicting no row positive is best, and
            None if the metric is undefined everywhere.

        Raises:
            TypeError: The two costs are not given with `"cost"`, and only with it.
            ValueError: The metric is none of those, a cost is negative, or both are 0.

        Cost:
            One sweep of the histogram.

        Examples:
            >>> import streameval as se
            >>> metrics = se.BinaryMetrics()
            >>> metrics.update([0, 1, 0, 1], [0.1, 0.3, 0.4, 0.8])
            >>> metrics.compute().best_threshold("f1")
            0.3
        """
        name = read_choice("metric", metric, (*thresholds.OBJECTIVES, "cost"))
        if [cost_fp, cost_fn].count(None) != (0 if name == "cost" else 2):
            raise TypeError('pass both cost_fp= and cost_fn= with "cost", and neither without it.')
        objective = thresholds.OBJECTIVES.get(name) or thresholds.saving(
            *read_costs(cost_fp, cost_fn)
        )
        return thresholds.best_threshold(self._ranking.table, objective)

    @optional
    def threshold_for(
        self,
        *,
        precision: float | None = None,
        recall: float | None = None,
        fpr: float | None = None,
        share: float | None = None,
        confidence: float | None = None,
        frequency_weights: bool = False,
    ) -> float | None:
        """The score that meets one target when it is used as the threshold.

        Args:
            precision: The least precision. The threshold with the best recall is chosen.
            recall: The least recall. The highest threshold is chosen.
            fpr: The most false positive rate. The threshold with the best recall is chosen.
            share: The most rows to flag, as a share of all. The lowest threshold is chosen.
            confidence: If given, the one-sided Wilson bound must meet the target.
            frequency_weights: As for `interval`.

        Returns:
            The threshold, or None if none meets the target.

        Raises:
            TypeError: There is not exactly one target.
            ValueError: A share is out of range, or the state cannot give that confidence.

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
        targets = {"precision": precision, "recall": recall, "fpr": fpr, "share": share}
        given = [name for name, target in targets.items() if target is not None]
        if len(given) != 1:
            raise TypeError(
                f"got {len(given)} targets: pass one of precision=, recall=, fpr= and share=."
            )
        target = read_share(given[0], targets[given[0]])
        if confidence is not None:
            self._require_independent_rows("confidence=")
        z = None if confidence is None else intervals.z_score(read_confidence(confidence), 1)
        metric = "predicted_rate" if given[0] == "share" else given[0]
        frequencies = frequency_weights or self._are_frequencies or z is None

        def counts_at(threshold: float) -> tuple[Confusion, Confusion]:
            counts = (scored := self._recounted(threshold)[1]).counts
            return counts, counts if frequencies else scored.squares or counts

        with refusing_by_name(metric):
            tables = self._ranking.table, self._ranking.squared_table(frequencies)
        return thresholds.threshold_for(
            *tables, metric, target, z, counts_at, self._ranking.rounding
        )

    def _recall_at(self, limit: str, target: float) -> float:
        """The best recall at that precision or FPR, which is 0 if only flagging nothing has it."""
        threshold = self.threshold_for(**{limit: target})  # type: ignore[arg-type]
        counts = self._recounted(math.inf if threshold is None else threshold)[1].counts
        is_defined = limit == "precision" or counts.negatives
        return ratio(counts.tp, counts.positives) if is_defined else math.nan

    def _recounted(self, threshold: float) -> tuple[float, ScoredRows]:
        """The same rows at another threshold, which has to move if it would split a bin."""
        own_threshold, scored = origin = self._origin or (self._threshold, self._scored)
        if threshold == own_threshold:
            return origin
        rows = RowsAt(scored.histogram, *scored.histogram.counts_at(threshold))
        return rows.threshold, rows

    @cached
    def _ranking(self) -> Ranking:
        return Ranking(self._scored)

    @cached
    def _calibration(self) -> Calibration:
        return Calibration(self._ranking, self._logits)

    def _ranking_for(self, name: str) -> Ranking:
        self._require(name)
        return self._ranking

    def _calibration_for(self, name: str) -> Calibration:
        self._require(name)
        return self._calibration

    def _estimate(self, key: str, value: float, frequencies: bool) -> Estimate:
        if key in Ranking.METRICS:
            return self._ranking.estimate(key, value, frequencies)
        if key in Calibration.METRICS:
            return self._calibration.estimate(key, value, frequencies)
        return super()._estimate(key, value, frequencies)

    def _row_influences(self, key: str, rows: GroupedRows) -> ranking.Floats:
        if key in Ranking.METRICS:
            return self._ranking.by_row(key, self._ranking.influences(key), rows)
        if key in Calibration.METRICS:
            return self._ranking.by_row(key, self._calibration.influences(key), rows)
        return super()._row_influences(key, rows)
