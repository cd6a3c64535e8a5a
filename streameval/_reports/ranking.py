"""The results that depend on the order of the scores, and on no threshold."""

from functools import cached_property
from typing import TypeAlias

from streameval._metrics import bounds, ranking
from streameval._reports.frozen import Frozen
from streameval._state.bins import BinnedTally
from streameval._state.log import SlidingTally
from streameval._state.summary import Summary
from streameval._state.table import ScoreTable

Readable: TypeAlias = Summary | SlidingTally


class Ranking(Frozen):
    """Of the positives against the negatives in `_tally`."""

    _tally: Readable

    @cached_property
    def _table(self) -> ScoreTable:
        return self._tally.table()

    def _forget_table(self) -> None:
        """It takes thrice the state's memory, so a loop over many reports lets go of each."""
        self.__dict__.pop("_table", None)

    @property
    def roc_auc(self) -> float:
        """The share of positive-negative pairs that the positive wins, a tie counting half."""
        return ranking.roc_auc(self._tally.pairs)

    @cached_property
    def average_precision(self) -> float:
        """The step-wise area under the PR curve. One sweep of the positives, on first use."""
        return ranking.average_precision(self._tally.recall_steps())

    @property
    def exact(self) -> bool:
        """False once `max_bins` has joined scores. What sweeps them is then an estimate."""
        return not isinstance(self._tally, BinnedTally)

    @cached_property
    def roc_auc_bounds(self) -> bounds.Bounds:
        """`(low, high)`, certain to contain the exact AUC. One sweep of the bins, on first use.

        >>> import streameval as se
        >>> metrics = se.BinaryMetrics(max_bins=16, threshold=50)
        >>> metrics.update([0, 1] * 50, range(100))
        >>> low, high = metrics.compute().roc_auc_bounds
        >>> low < 0.51 < high
        True
        """
        if self.exact:
            return bounds.Bounds(self.roc_auc, self.roc_auc)
        return bounds.roc_auc_bounds(self._table, self._tally.rows)

    @cached_property
    def average_precision_bounds(self) -> bounds.Bounds:
        """`(low, high)`, certain to contain the exact average precision. One sweep."""
        if self.exact:
            return bounds.Bounds(self.average_precision, self.average_precision)
        return bounds.average_precision_bounds(self._table, self._tally.rows)

    def roc_curve(self) -> ranking.RocCurve:
        """`(fpr, tpr, thresholds)`: `(0, 0, inf)`, then each distinct score, highest first.

        One sweep of the histogram, on first use.

        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update([0, 1], [0.25, 0.75])
        >>> metrics.compute().roc_curve().tpr
        array([0., 1., 1.])
        """
        return self._roc_curve

    def pr_curve(self) -> ranking.PrCurve:
        """`(precision, recall, thresholds)` at each distinct score, highest first.

        One sweep of the histogram, on first use.

        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update([0, 1], [0.25, 0.75])
        >>> metrics.compute().pr_curve().precision
        array([1. , 0.5])
        """
        return self._pr_curve

    @cached_property
    def _roc_curve(self) -> ranking.RocCurve:
        return ranking.roc_curve(self._table)

    @cached_property
    def _pr_curve(self) -> ranking.PrCurve:
        return ranking.pr_curve(self._table)
