"""The parts of a report that work on the sorted scores: its ranking, and its calibration.

Each works a result out on first use, and keeps it. The views in `ranking.py` name the results.
"""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from streameval._core import core
from streameval._inputs.settings import read_bins, read_choice
from streameval._metrics import (
    bounds,
    drift,
    intervals,
    probabilities,
    ranking,
    thresholds,
    variances,
)
from streameval._metrics.bounds import Bounds
from streameval._metrics.counts import ratio
from streameval._metrics.intervals import Estimate
from streameval._metrics.variances import Influences
from streameval._reports.intervals import ONLY_COUNTS, NoInterval
from streameval._reports.table import cached
from streameval._state.counts import rounding_error
from streameval._state.groups import GroupedRows
from streameval._state.histogram import ScoredRows
from streameval._state.table import ScoreTable

# Each of these metrics is decided at a single point of the ROC curve.
_AT_ONE_POINT = {"ks": thresholds.kolmogorov_smirnov, "equal_error_rate": ranking.equal_error_rate}
LOSSES = ("log_loss", "brier")
_STRATEGIES = ("uniform", "quantile")


class Ranking:
    """The results that depend on the order of the scores, and on no threshold."""

    METRICS = ("roc_auc", "gini", "average_precision", *_AT_ONE_POINT)

    def __init__(self, scored: ScoredRows) -> None:
        self.scored = scored
        self._known_bounds: dict[str, Bounds] = {}
        self._auc_spreads: dict[bool, tuple[float, list[float], float]] = {}

    @cached
    def table(self) -> ScoreTable:
        return self.scored.histogram.table()

    def forget_table(self) -> None:
        """A table takes thrice the state's memory, so a loop over many reports lets go of each."""
        self.__dict__.pop("table", None)

    def squared_table(self, frequencies: bool) -> ScoreTable:
        """The table with the sums of squared weights, which variances need, for its masses."""
        if frequencies or not self.table.weighted:
            return self.table
        squares = self.scored.histogram.squared().table()
        for masses, own in zip(self.table[2:], squares[2:], strict=True):
            intervals.checked_squares(masses, own, frequencies)
        return squares

    @property
    def exact(self) -> bool:
        return self.scored.histogram.exact

    @property
    def rounding(self) -> float:
        """How far two sums of the same weights may differ."""
        return rounding_error(self.scored.rows * self.scored.counts.weighted)

    @property
    def roc_auc(self) -> float:
        return ranking.roc_auc(self.scored.pairs)

    @property
    def gini(self) -> float:
        return ranking.gini(self.scored.pairs)

    @cached
    def average_precision(self) -> float:
        return ranking.average_precision(self.scored.histogram.recall_steps())

    @cached
    def ks(self) -> float:
        return thresholds.kolmogorov_smirnov(self.table)

    @cached
    def equal_error_rate(self) -> float:
        return ranking.equal_error_rate(self.table)

    @cached
    def roc_curve(self) -> ranking.RocCurve:
        return ranking.roc_curve(self.table)

    @cached
    def pr_curve(self) -> ranking.PrCurve:
        return ranking.pr_curve(self.table)

    @cached
    def spread(self) -> drift.Spread:
        return drift.Spread.of(self.table)

    @cached
    def isotonic(self) -> drift.Isotonic:
        return drift.Isotonic.fitted(self.table)

    def bounds(self, key: str) -> Bounds:
        """Where one of `METRICS` would lie without `max_bins`."""
        if key not in self._known_bounds:
            self._known_bounds[key] = self._find_bounds(key, getattr(self, key))
        return self._known_bounds[key]

    def _find_bounds(self, key: str, value: float) -> Bounds:
        if self.exact or math.isnan(value):
            return Bounds(value, value)
        if key == "gini":
            return Bounds._make(2 * end - 1 for end in self.bounds("roc_auc"))
        if key == "roc_auc":
            return bounds.roc_auc_bounds(self.table, self.scored.rows)
        if key == "average_precision":
            return bounds.average_precision_bounds(self.table, self.scored.rows)
        return bounds.bounds_by_order(self.table, _AT_ONE_POINT[key], self.scored.rows)

    def curve_bounds(self, key: str, argument: float, value: float) -> Bounds:
        """As `bounds`, for a metric of the ROC curve that takes an argument."""
        if self.exact or math.isnan(value):
            return Bounds(value, value)

        def of_table(table: ScoreTable) -> float:
            if key == "partial_roc_auc":
                return ranking.partial_roc_auc(ranking.roc_curve(table), argument, True)
            return thresholds.best_recall(table, key.removeprefix("recall_at_"), argument)

        low, high = bounds.bounds_by_order(self.table, of_table, self.scored.rows)
        return Bounds(min(low, value), max(high, value))

    def influences(self, key: str, squares: ScoreTable | None = None) -> Influences:
        """How far a row in each bin moves one of `METRICS`. `gini` is given the AUC's."""
        if key in _AT_ONE_POINT:
            return variances.one_point_influences(self.table, key)
        squares = squares or self.squared_table(False)
        return Influences.joined(self._influences_by_block(key, squares))

    def _influences_by_block(self, key: str, squares: ScoreTable) -> Iterator[Influences]:
        if key != "average_precision":
            return variances.auc_influences(self.table, self.roc_auc)
        return variances.average_precision_influences(self.table, squares, self.average_precision)

    def by_row(self, key: str, by_bin: Influences, rows: GroupedRows) -> ranking.Floats:
        """How far one unit of each row's weight moves the metric, from its bin's influence."""
        if rows.scores is None:
            raise NoInterval(key, ONLY_COUNTS)
        table, order = self.table, core.sorting_order(rows.scores)
        bins = np.empty_like(order)
        bins[order] = core.tie_ranges(table.highest, rows.scores.take(order))[0]
        with np.errstate(all="ignore"):
            positives, negatives = map(np.divide, by_bin, map(np.sum, table[2:]))
        return np.where(rows.truth, negatives.take(bins), positives.take(bins))

    def auc_spread(self, frequencies: bool) -> tuple[float, list[float], float]:
        """DeLong's variance, each class's effective rows, and the skew that unequal weights add."""
        if frequencies not in self._auc_spreads:
            tables = self.table, self.squared_table(frequencies)
            variance = variances.ranking_variance(
                *tables, self._influences_by_block("roc_auc", tables[1])
            )
            influences = self._influences_by_block("roc_auc", tables[1])
            skew = variances.skew_of_weights(*tables, influences) if variance > 0 else 0.0
            self._auc_spreads[frequencies] = variance, variances.class_rows(*tables), skew
        return self._auc_spreads[frequencies]

    def estimate(self, key: str, value: float, frequencies: bool) -> Estimate:
        if key in ("roc_auc", "gini"):
            spread = self.auc_spread(frequencies)
            estimate = intervals.of_auc(self.roc_auc, self.bounds("roc_auc"), *spread)
            return estimate if key == "roc_auc" else estimate.signed()
        if math.isnan(value):
            return intervals.UNDEFINED
        low, high = self.bounds(key)
        tables = self.table, self.squared_table(frequencies)
        if key == "average_precision":
            rows, _ = variances.class_rows(*tables)
            influences = self._influences_by_block(key, tables[1])
            variance = variances.ranking_variance(*tables, influences)
            low -= variances.average_precision_bias(*tables, value)
        else:
            rows = min(variances.class_rows(*tables))
            bias, variance = variances.resampled(*tables, _AT_ONE_POINT[key])
            # The largest of many noisy gaps is too large, so the interval of `ks` reaches lower.
            low -= max(bias, 0) + variances.largest_step(*tables) / 2 if key == "ks" else 0
        variance = intervals.cautious(variance, value * (1 - value) / rows, rows)
        return intervals.like_a_share(value, Bounds(low, high), variance, rows)


class Calibration:
    """The results that take the scores as probabilities, or as logits."""

    METRICS = (*LOSSES, "normalized_entropy", "calibration_ratio")

    def __init__(self, ranking: Ranking, logits: bool) -> None:
        self.ranking, self.logits = ranking, logits
        self._known_bounds: dict[str, Bounds] = {}

    @cached
    def losses(self) -> probabilities.Losses:
        return probabilities.losses(self.ranking.table, self.logits)

    @property
    def log_loss(self) -> float:
        return self.losses.log_loss

    @property
    def brier(self) -> float:
        return self.losses.brier

    @property
    def normalized_entropy(self) -> float:
        return ratio(self.log_loss, probabilities.base_entropy(self.ranking.table))

    @cached
    def _ratio_range(self) -> tuple[float, float]:
        return probabilities.predicted_over_real(self.ranking.table, self.logits)

    @property
    def calibration_ratio(self) -> float:
        return sum(self._ratio_range) / 2

    def curve(self, bins: int, strategy: str) -> probabilities.CalibrationCurve:
        settings = read_bins(bins), read_choice("strategy", strategy, _STRATEGIES)
        table, rows = self.ranking.table, self.ranking.scored.rows
        return probabilities.calibration_curve(table, self.logits, *settings, rows)

    def error(self, bins: int = 10, strategy: str = "uniform") -> float:
        return probabilities.calibration_error(self.curve(bins, strategy))

    def error_bounds(self) -> Bounds:
        doubt = probabilities.calibration_doubt(self.ranking.table, self.logits)
        return bounds.around(self.error(), doubt)

    def bounds(self, key: str) -> Bounds:
        """Where one of `METRICS` would lie without `max_bins`."""
        if key not in self._known_bounds:
            self._known_bounds[key] = self._find_bounds(key, getattr(self, key))
        return self._known_bounds[key]

    def _find_bounds(self, key: str, value: float) -> Bounds:
        if key in LOSSES:
            return summed_loss_bounds([self], key, value)
        if self.ranking.exact:
            return Bounds(value, value)
        if key == "calibration_ratio":
            return bounds.loss_bounds(*self._ratio_range, self.ranking.scored.rows)
        entropy = probabilities.base_entropy(self.ranking.table)
        return Bounds._make(ratio(end, entropy) for end in self.bounds("log_loss"))

    def influences(self, key: str) -> Influences:
        """How far a row in each bin moves one of `METRICS`."""
        value, table = getattr(self, key), self.ranking.table
        masses = [float(side.sum()) for side in table[2:]]

        def of_class(is_positive: bool, mass: float) -> ranking.Floats:
            """A class with no rows has no influence, though its losses may be infinite."""
            if not mass:
                return np.zeros(len(table.scores))
            own = probabilities.bin_influences(table, self.logits, key, value, is_positive)
            return own * (mass / sum(masses))

        return Influences(*map(of_class, (True, False), masses))

    def estimate(self, key: str, value: float, frequencies: bool) -> Estimate:
        if key in LOSSES:
            return summed_loss_estimate([self], key, value, frequencies)
        if not math.isfinite(value):
            return intervals.UNDEFINED
        table, squares = self.ranking.table, self.ranking.squared_table(frequencies)
        mean_square = variances.mean_square_over_rows(table, squares, self.influences(key))
        rows = intervals.effective_rows(table[2:], squares[2:])
        return intervals.of_loss(self.bounds(key), mean_square, rows, math.inf)


def summed_loss_bounds(classes: Sequence[Calibration], loss: str, value: float) -> Bounds:
    """The bounds of a loss that is summed over the classes."""
    if math.isnan(value) or all(own.ranking.exact for own in classes):
        return Bounds(value, value)
    bins = sum(len(own.ranking.table.scores) for own in classes)
    return bounds.loss_bounds(*_summed_loss_range(classes, loss), bins)


def summed_loss_estimate(
    classes: Sequence[Calibration], loss: str, value: float, frequencies: bool
) -> Estimate:
    """The estimate of a mean loss. Each class has all rows, and each row adds in just one."""
    if not math.isfinite(value):
        return intervals.UNDEFINED
    mean_square = 0.0
    for own in classes:
        squares = own.ranking.squared_table(frequencies)
        mean_square += probabilities.loss_spread(squares, own.logits, loss, value)
    rows = intervals.effective_rows(own.ranking.table[2:], squares[2:])
    most = 1 if loss == "brier" else math.inf
    return intervals.of_loss(_summed_loss_range(classes, loss), mean_square, rows, most)


def _summed_loss_range(classes: Sequence[Calibration], loss: str) -> Bounds:
    each = [probabilities.loss_range(own.ranking.table, own.logits, loss) for own in classes]
    return Bounds._make(map(sum, zip(*each, strict=True)))
