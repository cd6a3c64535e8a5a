"""The report of scores without labels, and the binary report that is to be expected of them."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from streameval._inputs.column import shown
from streameval._inputs.settings import read_share
from streameval._metrics import drift, intervals
from streameval._metrics.bounds import Bounds
from streameval._metrics.counts import ratio
from streameval._metrics.intervals import Estimate
from streameval._metrics.variances import ClassSpread
from streameval._reports.binary import BinaryReport
from streameval._reports.columns import RankedClassReport
from streameval._reports.intervals import Comparable, NoInterval
from streameval._reports.layout import (
    Page,
    Printable,
    format_count,
    format_rows,
    format_share,
    format_threshold,
)
from streameval._reports.scores import Ranking
from streameval._reports.table import (
    NO_BOUNDS,
    NO_RANKING,
    Gaps,
    cached,
    keys_of_view,
    optional,
)
from streameval._state.binned import BinnedHistogram, Bins
from streameval._state.counts import Confusion, rounding_error
from streameval._state.histogram import ScoredRows, SortedRows

_PRINTED_QUANTILES = (0, 0.1, 0.5, 0.9, 0.99, 1)
ESTIMATE_CAVEAT = (
    "It assumes that a score still means what it did in the reference, and cannot see a change in "
    "that."
)
# Each measure of drift has its value and its bounds.
DRIFTS = {
    "psi": (drift.population_stability, drift.stability_bounds),
    "ks": (drift.largest_gap, drift.gap_bounds),
}


class Unlabelled(Printable, Comparable):
    """What the reports of scores without labels have in common."""

    _logits: bool

    @property
    def n(self) -> int:
        raise NotImplementedError

    def _drift(self, key: str, reference: Any) -> float:
        raise NotImplementedError

    def _drift_bounds(self, key: str, reference: Any) -> Bounds:
        raise NotImplementedError

    def _require_reference(self, reference: Any, kinds: Any, source: str) -> None:
        if not isinstance(reference, kinds) or NO_RANKING in reference._gaps:
            raise TypeError(
                f"reference is {shown(reference)}: it must be what compute() gave for an earlier "
                f"period, of a {source} that keeps its ranking. Of slices, pass just one."
            )
        if not (reference.n if hasattr(reference, "n") else reference._scored.rows):
            raise ValueError("reference has no rows. Pass the report of a period that has some.")
        require_same_logits(self, reference)

    def psi(self, reference: Printable) -> float:
        """The population stability index: how far the scores have moved, by deciles.

        Args:
            reference: The report of an earlier period. Its deciles are used.

        Returns:
            0 or more. By custom, under 0.1 is stable and over 0.25 a large shift. Chance alone
            gives about 9 / n for each side's n. With no rows, NaN. Of several classes, the largest.

        Raises:
            TypeError: The reference is no report of such scores.
            ValueError: It has no rows, or differs in `logits` or its classes.

        Cost:
            One sweep of each histogram, on first use.

        Examples:
            >>> import streameval as se
            >>> before = se.BinaryMetrics().evaluate([0, 0, 1, 1], [0.2, 0.2, 0.8, 0.8])
            >>> round(se.ScoreDistribution().evaluate([0.2, 0.8, 0.8, 0.8]).psi(before), 3)
            0.275
        """
        return self._drift("psi", reference)

    @optional
    def ks(self, reference: Printable) -> float:
        """Kolmogorov-Smirnov: the most by which the share flagged has moved, at any threshold.

        Args:
            reference: The report of an earlier period.

        Returns:
            A share from 0 to 1, or with no rows NaN. Of several classes, the largest.

        Raises:
            TypeError: The reference is no report of such scores.
            ValueError: It has no rows, or differs in `logits` or its classes.

        Cost:
            A search of the reference for each distinct score.

        Examples:
            >>> import streameval as se
            >>> before = se.BinaryMetrics().evaluate([0, 0, 1, 1], [0.2, 0.2, 0.8, 0.8])
            >>> se.ScoreDistribution().evaluate([0.2, 0.8, 0.8, 0.8]).ks(before)
            0.25
        """
        return self._drift("ks", reference)

    def psi_bounds(self, reference: Printable) -> Bounds:
        """Where `psi` would lie if neither side had `max_bins`.

        Args:
            reference: As for `psi`.

        Returns:
            `(low, high)`, certain to contain the exact value.

        Raises:
            TypeError: As for `psi`.
            ValueError: As for `psi`.

        Cost:
            That of `psi`.

        Examples:
            >>> import streameval as se
            >>> before = se.ScoreDistribution(max_bins=16).evaluate([n / 99 for n in range(99)])
            >>> low, high = before.psi_bounds(before)
            >>> low, high > 0
            (0.0, True)
        """
        return self._drift_bounds("psi", reference)

    @optional
    def ks_bounds(self, reference: Printable) -> Bounds:
        """Where `ks` would lie if neither side had `max_bins`.

        Args:
            reference: As for `ks`.

        Returns:
            `(low, high)`, certain to contain the exact value.

        Raises:
            TypeError: As for `ks`.
            ValueError: As for `ks`.

        Cost:
            That of `ks`.

        Examples:
            >>> import streameval as se
            >>> before = se.ScoreDistribution(max_bins=16).evaluate([n / 99 for n in range(99)])
            >>> low, high = before.ks_bounds(before)
            >>> low, high > 0
            (0.0, True)
        """
        return self._drift_bounds("ks", reference)


def require_same_logits(report: Any, reference: Any) -> None:
    """Predicted labels are no scores, and go with either kind."""
    here, there = (getattr(own, "_logits", None) for own in (report, reference))
    if {here, there} == {True, False}:
        raise ValueError(
            f"logits is {here} here, but {there} in the reference. Give both the same kind "
            "of score."
        )


class DistributionReport(Unlabelled):
    """What `ScoreDistribution.compute()` returns. Later updates never change it.

    Whatever is undefined is NaN. Unless it is `exact`, all but the counts and `predicted_rate`
    are estimates from bins.

    Cost:
        `n` and `predicted_rate` are O(1). The rest sort the new rows, and sweep the histogram.

    Examples:
        >>> import streameval as se
        >>> report = se.ScoreDistribution().evaluate([0.125, 0.25, 0.25, 0.875])
        >>> report.mean, report.quantile(0.5), report.predicted_rate
        (0.375, 0.25, 0.25)
    """

    _scored: ScoredRows
    _threshold: float

    def __init__(self, scored: ScoredRows, threshold: float, logits: bool, gaps: Gaps = ()) -> None:
        """Any labels that the rows have make no difference."""
        self.__dict__.update(_scored=scored, _threshold=threshold, _logits=logits, _gaps=gaps)

    @cached
    def _spread(self) -> drift.Spread:
        return drift.Spread.of(self._scored.histogram.table())

    @property
    def n(self) -> int:
        """The rows counted, which leaves out weightless ones."""
        return self._scored.rows

    @property
    def total_weight(self) -> float:
        """The sum of the weights; `n` if there are none."""
        return self._scored.counts.total

    @property
    def threshold(self) -> float:
        """A row is predicted positive when `score >= threshold`."""
        self._require("threshold")
        return self._threshold

    @property
    def _flagged(self) -> float:
        return self._scored.counts.tp + self._scored.counts.fp

    @property
    def predicted_rate(self) -> float:
        """The share of rows predicted positive."""
        self._require("predicted_rate")
        return ratio(self._flagged, self.total_weight)

    @property
    def exact(self) -> bool:
        """False once `max_bins` has joined scores."""
        return NO_RANKING in self._gaps or self._scored.histogram.exact

    @property
    def mean(self) -> float:
        """The mean score, in the score's own units."""
        self._require("mean")
        low, high = self.mean_bounds
        return low if self.exact else low / 2 + high / 2

    @cached
    def mean_bounds(self) -> Bounds:
        """`(low, high)`, certain to contain the exact `mean`."""
        self._require("mean_bounds")
        low, high = drift.mean_bounds(self._spread)
        if self.exact:
            return Bounds(low, high)
        slack = rounding_error(self.n) * max(-self.quantile(0), self.quantile(1))
        return Bounds(low - slack, high + slack)

    def quantile(self, q: float) -> float:
        """The least score that has this share of the rows at or below it.

        Args:
            q: A share from 0 to 1. 0.5 gives the median.

        Returns:
            The score, as NumPy's method "inverted_cdf" gives it. With no rows, NaN.

        Raises:
            ValueError: `q` is out of range.

        Cost:
            O(log n), after one sweep of the histogram.

        Examples:
            >>> import streameval as se
            >>> se.ScoreDistribution().evaluate([0.1, 0.2, 0.3, 0.9]).quantile(0.75)
            0.3
        """
        return drift.quantile(self._spread, read_share("q", q))

    @optional
    def estimate(self, reference: BinaryReport) -> BinaryReport:
        """The report to be expected of these rows, if a score still means what it did.

        It sees a shift of the inputs. It cannot see a change in what a score means, as when a
        feature breaks or fraudsters adapt: only labels can.

        Args:
            reference: The report of an earlier period, with its labels.

        Returns:
            A report that says that it is `estimated`. It has neither bounds nor intervals.

        Raises:
            TypeError: The reference is no binary report with its scores.
            ValueError: It has no rows, or differs in `logits`.

        Cost:
            One sweep of the histogram, and on first use one of the reference's.

        Examples:
            >>> import streameval as se
            >>> before = se.BinaryMetrics().evaluate([0, 1, 1, 1, 1], [0.2, 0.2, 0.8, 0.8, 0.8])
            >>> expected = se.ScoreDistribution().evaluate([0.2, 0.2, 0.8]).estimate(before)
            >>> expected.recall, expected.estimated
            (0.5, True)
        """
        self._require_reference(reference, BinaryReport, "BinaryMetrics")
        table = reference._ranking.isotonic.expected(self._scored.histogram.table())
        # The threshold may split a bin, but the mass that reaches it is known exactly.
        masses = table.positives + table.negatives
        is_above, is_split = table.scores >= self._threshold, table.highest >= self._threshold
        is_split &= ~is_above
        reached = is_above.astype(np.float64)
        reached[is_split] = (self._flagged - masses[is_above].sum()) / masses[is_split]
        tp, fp, fn, tn = (
            float((side * part).sum())
            for part in (reached.clip(0, 1), (1 - reached).clip(0, 1))
            for side in (table.positives, table.negatives)
        )
        expected = SortedRows(BinnedHistogram(self.n, 0, Bins.of(table)), Confusion(tp, fp, tn, fn))
        return EstimatedReport(expected, self._threshold, self._logits, (NO_BOUNDS, *self._gaps))

    def _spreads(self, reference: Any) -> tuple[drift.Spread, drift.Spread]:
        kinds = BinaryReport | DistributionReport | RankedClassReport
        self._require_reference(reference, kinds, "BinaryMetrics")
        has_labels = not isinstance(reference, DistributionReport)
        return self._spread, reference._ranking.spread if has_labels else reference._spread

    def _drift(self, key: str, reference: Any) -> float:
        spreads = self._spreads(reference)
        return DRIFTS[key][0](*spreads) if self.n else math.nan

    def _drift_bounds(self, key: str, reference: Any) -> Bounds:
        spreads = self._spreads(reference)
        if not self.n or (self.exact and reference.exact):
            return Bounds(value := self._drift(key, reference), value)
        return DRIFTS[key][1](*spreads, rounding_error(16 + self.n + reference._scored.rows))

    def _estimate(self, key: str, value: float, frequencies: bool) -> Estimate:
        if key == "predicted_rate":
            squares = intervals.checked_squares(
                counts := self._scored.counts, self._scored.squares, frequencies
            )
            return intervals.Share.of(key, counts, squares).estimate()
        if key != "mean":
            return super()._estimate(key, value, frequencies)
        ranking = Ranking(self._scored)
        table, squares = ranking.table, ranking.squared_table(frequencies)
        if not self.n:
            return intervals.UNDEFINED
        mean_square = drift.variance(drift.Spread.of(squares), value)
        of_mean = ClassSpread(
            mean_square, intervals.effective_rows(table[2:], squares[2:])
        ).variance
        return intervals.symmetric(self.mean_bounds, of_mean)._replace(limits=(-math.inf, math.inf))

    def __repr__(self) -> str:
        shares = (f", {key}={getattr(self, key)}" for key in keys_of_view(self, "share"))
        return f"DistributionReport(n={self.n}{''.join(shares)})"

    def _page(self) -> Page:
        values = {key: getattr(self, key) for key in keys_of_view(self, "share", "finer")}
        values |= {f"quantile {q}": self.quantile(q) for q in _PRINTED_QUANTILES}
        grid = [["metric", "value"], *([key, format_share(v)] for key, v in values.items())]
        note = "Scores are gathered in bins, so the mean and the quantiles are estimates."
        title = f"{format_rows(self.n, self.total_weight)} without labels"
        return Page(title + format_threshold(self), [grid], [] if self.exact else [note])


def scores_of(report: Any) -> DistributionReport:
    """A binary report's rows without their labels."""
    return DistributionReport(report._scored, report._threshold, report._logits, report._gaps)


class EstimatedReport(BinaryReport):
    """What `DistributionReport.estimate` returns. Its counts are expected numbers of rows."""

    estimated = True

    def _further_values(self) -> Mapping[str, Callable[[], float]]:
        return {"estimated": lambda: True, **super()._further_values()}

    def _owner_of(self, key: str) -> Any:
        raise NoInterval(key, "this is an estimate without labels, which only labels can check.")

    def __repr__(self) -> str:
        return f"{super().__repr__().removesuffix(')')}, estimated=True)"

    def _page(self) -> Page:
        rows = format_count(self.n, "row", "rows")
        title = f"An estimate without labels: {rows}{format_threshold(self)}"
        return Page(title, super()._page().grids, [ESTIMATE_CAVEAT])
