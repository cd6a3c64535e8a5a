"""Bounds that contain a metric's exact value, however the scores lie within their bins."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from streameval._metrics.averages import mean_of_defined
from streameval._metrics.ranking import mean_over_positives, precisions, roc_auc, sweep
from streameval._state.counts import rounding_error
from streameval._state.pairs import pairs_in_table
from streameval._state.table import ScoreTable


class Bounds(NamedTuple):
    """The exact value lies in `[low, high]`. Both are NaN if it is undefined."""

    low: float
    high: float

    def less(self, other: "Bounds") -> "Bounds":
        """The bounds of this value minus the other."""
        return Bounds(self.low - other.high, self.high - other.low)


def roc_auc_bounds(table: ScoreTable, rows: int) -> Bounds:
    """In a bin of mixed scores, the positives lose all its pairs at worst and win them at best."""
    low, high = (roc_auc(pairs_in_table(table, mixed_points=points)) for points in (0, 2))
    return _widened(low, high, table.weighted, rows)


def average_precision_bounds(table: ScoreTable, rows: int) -> Bounds:
    """Bounds each bin's mean precision. It has p positives and q negatives, with T and F above.

    At best its positives tie ahead of its negatives: (T + p) / (T + p + F). At worst they
    follow the negatives, finely divided: 1 - (F + q) / p * ln(1 + p / (T + F + q)).
    """
    tp, fp = sweep(table)
    as_tie = precisions(tp, fp)
    # The sums are shifted by one bin, since subtracting would cancel small weights away.
    tp_above, fp_above = np.append(0, tp[:-1]), np.append(0, fp[:-1])
    positives, ahead = table.positives[::-1], tp_above + fp
    with np.errstate(all="ignore"):
        growth = np.clip(positives / ahead, 1e-300, 1e300)
        worst = np.where(ahead > 0, 1 - fp / ahead * (np.log1p(growth) / growth), 1)
    is_mixed = table.is_mixed[::-1] & (positives > 0)
    low, high = (
        mean_over_positives(table, np.where(is_mixed, extreme, as_tie))
        for extreme in (worst, precisions(tp, fp_above))
    )
    return _widened(low, high, table.weighted, rows)


def bounds_by_order(table: ScoreTable, metric: Callable[[ScoreTable], float], rows: int) -> Bounds:
    """The range of a metric of the ROC curve, from all positives first in each bin to all last."""
    scores, is_mixed = table.scores.repeat(2), table.is_mixed

    def ordered(are_positives_first: bool) -> ScoreTable:
        upper = is_mixed & are_positives_first, is_mixed & (not are_positives_first)
        positives, negatives = (
            np.column_stack((masses * ~is_upper, masses * is_upper)).reshape(-1)
            for masses, is_upper in zip(table[2:], upper, strict=True)
        )
        return ScoreTable(scores, scores, positives, negatives)

    values = [metric(each) for each in (table, ordered(True), ordered(False))]
    return _widened(min(values), max(values), table.weighted, rows)


def loss_bounds(least: float, most: float, terms: int) -> Bounds:
    """Moves the ends of a sum of that many losses outward by more than rounding can have."""
    slack = rounding_error(16 + terms)
    return Bounds(least * (1 - slack), most * (1 + slack))


def around(value: float, doubt: float) -> Bounds:
    """The bounds of a share that lies at most `doubt` from the value."""
    return _widened(value - doubt, value + doubt, False, 0) if doubt else Bounds(value, value)


def mean_bounds(classes: Sequence[Bounds], weights: Sequence[float], rows: int) -> Bounds:
    """The bounds of a mean over the classes where the value is defined."""
    low, high = (mean_of_defined(ends, weights) for ends in zip(*classes, strict=True))
    return _widened(low, high, any(isinstance(weight, float) for weight in weights), rows)


def _widened(low: float, high: float, weighted: bool, rows: int) -> Bounds:
    """Moves the bounds outward by more than rounding can have moved them, within [0, 1].

    Integer counts round only in the last few steps. Weights round once per row added.
    """
    if math.isnan(low):
        return Bounds(low, high)
    slack = rounding_error(16 + (rows if weighted else 0))
    return Bounds(max(low - slack, 0.0), min(high + slack, 1.0))
