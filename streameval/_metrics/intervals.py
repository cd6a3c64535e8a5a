"""Confidence intervals: how far a metric may lie from its value on unlimited data.

Weights are sampling weights: a variance sums each row's squared weight times its squared influence.
Counts and frequency weights fit the same formulas, with their masses in place of those squares.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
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
# If weights sum to between these, their squares have neither overflowed nor all underflowed.
_LIGHTEST, _HEAVIEST = 1e-120, 1e120
# Until the smaller class has about this many rows, the AUC's variance goes more by Hanley and
# McNeil's formula than by the rows. The formula is raised by this factor, since classes seldom
# spread alike. The coverage benchmark is the test of both numbers.
_TRUSTED_ROWS, _CAUTION = 20, 1.2
# A sample that lacks some of its heavy rows shows too little skew too, so skew is raised by this.
_SKEW_CAUTION = 1.5
# The search for an interval's end stops at this relative width, or after so many steps.
_TOLERANCE, _MOST_STEPS = 1e-14, 100


class NoSquares(ValueError):
    """The state cannot tell how much its sampling weights make a metric vary."""


def checked_squares(masses: Any, squares: Any, are_frequencies: bool) -> Any:
    """The squared weights that a variance needs: the masses, if `squares` is None or unwanted."""
    if are_frequencies or squares is None:
        return masses
    if np.isnan(squares).any():
        raise NoSquares(
            "some rows were saved by a release that kept too little of their sampling weights. "
            "Count them again, or pass frequency_weights=True if a weight counts repeated rows."
        )
    if (total := np.sum(masses)) and not _LIGHTEST <= total <= _HEAVIEST:
        raise NoSquares(
            f"sampling weights must sum to between {_LIGHTEST} and {_HEAVIEST}. Scale them."
        )
    return squares


def effective_rows(masses: Any, squares: Any) -> float:
    """Kish's effective sample size: so many rows without weights give as certain a mean."""
    total, squared = float(np.sum(masses)), float(np.sum(squares))
    return total / squared * total if squared else 0.0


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
        (low, high), (least, most) = self.ends(z_score(confidence, 2)), self.limits
        return Interval(*(float(min(max(end, least), most)) for end in (low, high)))

    def mapped(self, rising: Callable[[float], float]) -> "Estimate":
        """The estimate of a function of this metric."""

        def both(low: float, high: float) -> tuple[float, float]:
            return rising(low), rising(high)

        return Estimate(lambda z: both(*self.ends(z)), both(*self.limits))

    def signed(self) -> "Estimate":
        """The estimate stretched from [0, 1] to [-1, 1]."""
        return self.mapped(lambda share: 2 * share - 1)


UNDEFINED = Estimate(lambda z: (math.nan, math.nan))


@lru_cache
def z_score(confidence: float, sides: int) -> float:
    return -NormalDist().inv_cdf((1 - confidence) / sides)


def hits_and_misses(share: str, counts: Confusion) -> list[Any]:
    """The two masses of one of the `SHARES`. Arrays of counts give arrays."""
    sums = (sum(getattr(counts, cell) for cell in cells) for cells in SHARES[share])
    return [np.asarray(total, np.float64)[()] for total in sums]


class Share(NamedTuple):
    """A share of the rows' mass. Its members can be arrays.

    Wilson's interval is taken of the rows that were sampled, and then weighted as they are.
    """

    hits: Any  # These two are effective rows.
    misses: Any
    miss_weight: Any = 1  # This is a miss's weight over a hit's.

    @classmethod
    def of(cls, share: str, counts: Confusion, squares: Confusion) -> "Share":
        """From the confusion counts, and their sums of squared weights."""
        masses = hits_and_misses(share, counts)
        if squares is counts:
            return cls(*masses)
        weights = np.full(np.shape(masses), np.nan)
        with np.errstate(all="ignore"):
            # If there is no hit or no miss, one would weigh as its class's rows do, or as all do.
            for pooled in zip(_ever_wider(squares), _ever_wider(counts), strict=True):
                squared, mass = (hits_and_misses(share, cells) for cells in pooled)
                weights = np.where(weights > 0, weights, np.divide(squared, mass))
            hits, misses = masses / weights
            return cls(hits, misses, weights[1] / weights[0])

    def low(self, z: float) -> Any:
        """Wilson's lower bound, at `z` standard errors."""
        hits, misses, miss_weight = self
        with np.errstate(all="ignore"):
            # This is the product of the two bounds over the upper one, so that nothing cancels.
            share = np.divide(hits, hits + misses)
            low = share * (hits / (hits + z * z / 2 + z * np.sqrt(share * misses + z * z / 4)))
            return low / (low + (1 - low) * miss_weight)

    def high(self, z: float) -> Any:
        return 1 - Share(self.misses, self.hits, 1 / self.miss_weight).low(z)

    def estimate(self) -> Estimate:
        return Estimate(lambda z: (float(self.low(z)), float(self.high(z))))


def _ever_wider(cells: Confusion) -> list[Confusion]:
    """The cells as they are, then each as the sum of its true class, then each as the total."""
    by_class = Confusion(cells.positives, cells.negatives, cells.negatives, cells.positives)
    return [cells, by_class, Confusion(*[cells.total] * 4)]


def of_first(masses: Sequence[Any], squares: Sequence[Any], groups: int = 1) -> Estimate:
    """The estimate of the share of the rows that lie in the first so many groups."""
    counts, squared = (
        Confusion(tp=sum(sums[:groups]), fn=sum(sums[groups:])) for sums in (masses, squares)
    )
    return Share.of("recall", counts, squared).estimate()


def like_a_share(value: float, bounds: Bounds, variance: float, fewest_rows: float) -> Estimate:
    """Wilson's interval for a value in [0, 1], as if it were a share with this variance.

    Unlike a symmetric interval, it leans away from 0 and 1 as the errors do. If the rows show no
    variance, as when all are right, it counts as a share of `fewest_rows`.
    """
    if math.isnan(value + variance):
        return UNDEFINED
    varies = 0 < value < 1 and variance * fewest_rows > NO_VARIANCE
    rows = value * (1 - value) / variance if varies else fewest_rows
    least, most = (Share(end * rows, (1 - end) * rows) for end in np.clip(bounds, 0, 1))
    return Estimate(lambda z: (float(least.low(z)), float(most.high(z))))


def cautious(seen: float, expected: float, rows: float) -> float:
    """Shrinks a variance towards the expected one, since few rows often show too little."""
    weight = 0.0 if math.isnan(seen) else max(rows - 1, 0)
    return (_TRUSTED_ROWS * expected + (weight and weight * seen)) / (_TRUSTED_ROWS + weight)


def of_auc(
    value: float, bounds: Bounds, delong: float, rows: Sequence[float], skew: float
) -> Estimate:
    """Every AUC within so many of its own standard errors of this one (Newcombe, 2006).

    `rows` has each class's effective rows. DeLong's variance gives the size of the errors, and
    Hanley and McNeil's formula how they change with the AUC. `skew` is the third moment that
    unequal weights add, which makes the errors grow faster on one side.
    """
    if math.isnan(value):
        return UNDEFINED
    positives, negatives = (max(count, 1) for count in rows)

    def variance_at(auc: float) -> float:
        others = ((positives + negatives) / 2 - 1) * ((1 - auc) / (2 - auc) + auc / (1 + auc))
        return auc * (1 - auc) * ((1 + others) / positives / negatives)

    slope = _SKEW_CAUTION * skew / delong if delong > 0 else 0
    seen = delong / by_formula if (by_formula := variance_at(value)) > 0 else math.nan
    scale = cautious(seen, _CAUTION, min(rows))

    def end(start: float, limit: float, z: float) -> float:
        def margin(auc: float) -> float:
            variance = scale * variance_at(auc) + max(slope * (auc - start), 0)
            return z * math.sqrt(variance) - abs(auc - start)

        return last_where(margin, start, limit)

    return Estimate(lambda z: (end(bounds.low, 0, z), end(bounds.high, 1, z)))


def last_where(margin: Callable[[float], float], start: float, stop: float) -> float:
    """The furthest point from `start` towards `stop` at which the margin is not negative.

    This is the Illinois form of false position, which takes about a fifth of bisection's steps.
    """
    inside, outside, was_inside = margin(start), margin(stop), None
    if outside >= 0:
        return stop
    for _ in range(_MOST_STEPS):
        share = inside / (inside - outside) if inside > 0 else 0.5
        if abs(stop - start) <= _TOLERANCE * max(abs(start), abs(stop)):
            break
        middle = start + (stop - start) * (share if 0 < share < 1 else 0.5)
        is_inside = (value := margin(middle)) >= 0
        # An end that stays put counts for less each time, or it would never move.
        factor, was_inside = 0.5 if is_inside == was_inside else 1, is_inside
        if value == 0 and inside > 0:
            return middle
        if is_inside:
            start, inside, outside = middle, value, outside * factor
        else:
            stop, outside, inside = middle, value, inside * factor
    return start


def symmetric(bounds: Bounds, variance: float) -> Estimate:
    """The normal interval: so many standard errors on either side of the bounds."""
    error = math.sqrt(variance)
    return Estimate(lambda z: (bounds.low - z * error, bounds.high + z * error))


def of_loss(bounds: Bounds, mean_square: float, rows: float, most: float) -> Estimate:
    """An interval that is symmetric on a log scale, since a few large losses skew their mean.

    `mean_square` is that of the rows' distances from the mean.
    """
    mean = (bounds.low + bounds.high) / 2
    if rows <= 1 + 1e-9 or not math.isfinite(mean_square):
        return UNDEFINED
    error = math.sqrt(mean_square / (rows - 1))
    # One row with all the loss gives an error as large as the mean. Only tiny weights give more.
    step = min(error / mean, 2) if mean else 0
    return Estimate(
        lambda z: (bounds.low * math.exp(-z * step), bounds.high * math.exp(z * step)), (0, most)
    )
