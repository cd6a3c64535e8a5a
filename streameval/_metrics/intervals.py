"""Confidence intervals: how far a metric may lie from its value on unlimited data."""

import math
from collections.abc import Callable
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from streameval._metrics.bounds import Bounds
from streameval._state.counts import Confusion

# Each share of rows, with its hits and misses as fields of a `Confusion`.
SHARES = {
    "accuracy": (("tp", "tn"), ("fp", "fn")),
    "precision": (("tp",), ("fp",)),
    "recall": (("tp",), ("fn",)),
    "specificity": (("tn",), ("fp",)),
    "fpr": (("fp",), ("tn",)),
    "iou": (("tp",), ("fp", "fn")),
    "predicted_rate": (("tp", "fp"), ("tn", "fn")),
}
# A variance below this, times the rows, is no more than rounding.
NO_VARIANCE = 1e-26


class Interval(NamedTuple):
    """Both ends are NaN if the metric, or its variance, is undefined."""

    low: float
    high: float


class Estimate(NamedTuple):
    """A metric's intervals at every confidence."""

    # This gives the two ends at so many standard errors. They may lie outside `limits`.
    ends: Callable[[float], tuple[float, float]]
    limits: tuple[float, float] = (0.0, 1.0)

    def interval(self, confidence: float) -> Interval:
        return Interval(*np.clip(self.ends(z_score(confidence, 2)), *self.limits).tolist())

    def mapped(self, rising: Callable[[float], float]) -> "Estimate":
        """The estimate of a function of this metric."""

        def both(low: float, high: float) -> tuple[float, float]:
            return rising(low), rising(high)

        return Estimate(lambda z: both(*self.ends(z)), both(*self.limits))

    def signed(self) -> "Estimate":
        """Stretched from [0, 1] to [-1, 1]."""
        return self.mapped(lambda share: 2 * share - 1)


UNDEFINED = Estimate(lambda z: (math.nan, math.nan))


def z_score(confidence: float, sides: int) -> float:
    return -NormalDist().inv_cdf((1 - confidence) / sides)


def hits_and_misses(share: str, counts: Confusion) -> list[Any]:
    """Given arrays of counts it gives arrays."""
    sums = (sum(getattr(counts, cell) for cell in cells) for cells in SHARES[share])
    return [np.asarray(total, np.float64) for total in sums]


def wilson_low(hits: Any, misses: Any, z: float) -> Any:
    """Divides the product of the two bounds by the upper one, so that nothing cancels."""
    with np.errstate(all="ignore"):
        share = np.divide(hits, hits + misses)
        return share * (hits / (hits + z * z / 2 + z * np.sqrt(share * misses + z * z / 4)))


def wilson_high(hits: Any, misses: Any, z: float) -> Any:
    return 1 - wilson_low(misses, hits, z)


def of_share(hits: Any, misses: Any) -> Estimate:
    """Wilson's interval, for a share of independent rows."""
    return Estimate(
        lambda z: (float(wilson_low(hits, misses, z)), float(wilson_high(hits, misses, z)))
    )


def like_a_share(value: float, bounds: Bounds, variance: float, fewest_rows: float) -> Estimate:
    """Wilson's interval for a value in [0, 1], as if it were a share with this variance.

    Unlike a symmetric interval, it leans away from 0 and 1 as the errors do. If the rows show no
    variance, as when all are right, it counts as a share of `fewest_rows`.
    """
    if math.isnan(value + variance):
        return UNDEFINED
    varies = 0 < value < 1 and variance * fewest_rows > NO_VARIANCE
    rows = value * (1 - value) / variance if varies else fewest_rows
    least, most = (of_share(end * rows, (1 - end) * rows) for end in np.clip(bounds, 0, 1))
    return Estimate(lambda z: (least.ends(z)[0], most.ends(z)[1]))


def symmetric(bounds: Bounds, variance: float) -> Estimate:
    """So many standard errors either side of the bounds."""
    error = math.sqrt(variance)
    return Estimate(lambda z: (bounds.low - z * error, bounds.high + z * error))


def of_loss(bounds: Bounds, mean_square: float, rows: float, most: float) -> Estimate:
    """Symmetric on a log scale, since a few large losses skew their mean."""
    mean = (bounds.low + bounds.high) / 2
    if rows <= 1 or not math.isfinite(mean_square):
        return UNDEFINED
    error = math.sqrt(max(mean_square - mean * mean, 0) / (rows - 1))
    # One row with all the loss gives an error as large as the mean. Only tiny weights give more.
    step = min(error / mean, 2) if mean else 0
    return Estimate(
        lambda z: (bounds.low * math.exp(-z * step), bounds.high * math.exp(z * step)), (0, most)
    )
