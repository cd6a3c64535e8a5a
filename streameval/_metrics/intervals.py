"""Confidence intervals: how far a metric may lie from its value on unlimited data."""

import math
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from streameval._metrics.bounds import Bounds
from streameval._state.counts import Confusion, Masses
from streameval._state.table import ScoreTable, stretches

# Each share's hits and misses, as fields of a `Confusion`.
SHARES = {
    "accuracy": (("tp", "tn"), ("fp", "fn")),
    "precision": (("tp",), ("fp",)),
    "recall": (("tp",), ("fn",)),
    "specificity": (("tn",), ("fp",)),
}


class Interval(NamedTuple):
    """Both ends are NaN if the metric, or its variance, is undefined."""

    low: float
    high: float


def z_score(confidence: float, sides: int) -> float:
    return -NormalDist().inv_cdf((1 - confidence) / sides)


def wilson_low(share: str, counts: Confusion, z: float) -> Any:
    """The lower Wilson bound. Given arrays of counts it gives an array."""
    hits, misses = _hits_and_misses(share, counts)
    return _wilson_low(hits, misses, z)


def wilson(share: str, counts: Confusion, confidence: float) -> Interval:
    (hits, misses), z = _hits_and_misses(share, counts), z_score(confidence, 2)
    return Interval(float(_wilson_low(hits, misses, z)), 1 - float(_wilson_low(misses, hits, z)))


def _hits_and_misses(share: str, counts: Confusion) -> list[Any]:
    sums = (sum(getattr(counts, cell) for cell in cells) for cells in SHARES[share])
    return [np.asarray(total, np.float64) for total in sums]


def _wilson_low(hits: Any, misses: Any, z: float) -> Any:
    """Divides the product of the two bounds by the upper one, so that nothing cancels."""
    with np.errstate(all="ignore"):
        share = hits / (hits + misses)
        return share * (hits / (hits + z * z / 2 + z * np.sqrt(share * misses + z * z / 4)))


def delong_variance(table: ScoreTable, auc: float) -> float:
    """The AUC's variance. A row's placement is the share of the other class that it ranks above."""
    sides = (table.positives, table.negatives, auc), (table.negatives, table.positives, 1 - auc)
    return sum(_variance_of_mean_placement(*side) for side in sides)


def _variance_of_mean_placement(own: Masses, rivals: Masses, mean: float) -> float:
    total, all_rivals = own.sum().item(), rivals.sum().item()
    if total <= 1 or math.isnan(mean):
        return math.nan
    mean_square, passed = 0.0, 0
    with np.errstate(under="ignore"):
        for stretch in stretches(len(own)):
            not_above = rivals[stretch].cumsum() + passed
            deviations = (not_above - rivals[stretch] / 2) / all_rivals - mean
            mean_square += float((own[stretch] / total * deviations * deviations).sum())
            passed = not_above[-1]
    return mean_square / float(total - 1)


def delong(auc: Bounds, variance: float, confidence: float) -> Interval:
    """An interval that covers every value within the AUC's bounds, clipped to [0, 1]."""
    margin = z_score(confidence, 2) * math.sqrt(variance)
    return Interval(*np.clip([auc.low - margin, auc.high + margin], 0, 1).tolist())
