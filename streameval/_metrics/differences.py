"""Whether two values of a metric differ by more than chance, on different rows or on the same."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from streameval._metrics.bounds import Bounds
from streameval._metrics.intervals import NO_VARIANCE, Estimate, last_where, symmetric, z_score

# A smaller difference may be no more than rounding.
_NO_DIFFERENCE = 1e-13
# Beyond these z-scores, a p-value is as good as 1, or underflows to 0.
_LEAST_Z, _MOST_Z = 1e-9, 39.0
# Past this many rows, the normal curve with a continuity correction is as good as the binomial.
_MOST_EXACT_ROWS = 1e6


class Difference(NamedTuple):
    """One value less another, its confidence interval, and the two-sided p-value of no difference.

    The last three are NaN if the difference, or its variance, is undefined.
    """

    value: float
    low: float = math.nan
    high: float = math.nan
    p_value: float = math.nan


def unpaired(value: float, first: Estimate, second: Estimate, confidence: float) -> Difference:
    """Newcombe's method: each end combines how far the two metrics' own intervals reach that way.

    The p-value is 1 less the confidence at which the interval just reaches 0.
    """
    (first_low, first_high), (second_low, second_high) = first.ends(_LEAST_Z), second.ends(_LEAST_Z)

    def ends(z: float) -> tuple[float, float]:
        (low, high), (their_low, their_high) = first.ends(z), second.ends(z)
        return (
            first_low - second_high - math.hypot(first_low - low, their_high - second_high),
            first_high - second_low + math.hypot(high - first_high, second_low - their_low),
        )

    def distance_from_0(z: float) -> float:
        low, high = ends(z)
        return max(low, -high) - _NO_DIFFERENCE

    if math.isnan(value + sum(ends(1))):
        return Difference(value)
    limits = first.limits[0] - second.limits[1], first.limits[1] - second.limits[0]
    z = last_where(distance_from_0, _LEAST_Z, _MOST_Z) if distance_from_0(_LEAST_Z) > 0 else 0
    return Difference(value, *Estimate(ends, limits).interval(confidence), _p_value(z))


def paired(
    value: float, bounds: Bounds, variance: float, rows: float, reach: float, confidence: float
) -> Difference:
    """A z-test, given the difference's own variance. No difference can exceed `reach` in size."""
    if math.isnan(value + variance):
        return Difference(value)
    if variance * rows <= NO_VARIANCE:
        # Every row favours one model alike. As in McNemar's test, their number is the evidence.
        variance = value * value / rows
    gap = max(bounds.low, -bounds.high)
    z = 0 if gap <= _NO_DIFFERENCE else gap / math.sqrt(variance) if variance else _MOST_Z
    estimate = symmetric(bounds, variance)._replace(limits=(-reach, reach))
    return Difference(value, *estimate.interval(confidence), _p_value(z))


def welch(
    value: float,
    bounds: Bounds,
    variances: Sequence[float],
    rows: Sequence[float],
    reach: float,
    confidence: float,
) -> Difference:
    """Welch's t-test, given the variances and the rows of independent parts, such as classes."""
    if not (variance := sum(variances)) * min(rows) > NO_VARIANCE:
        return paired(value, bounds, variance, min(rows), reach, confidence)
    parts = zip(variances, rows, strict=True)
    freedom = 1 / sum((part / variance) ** 2 / max(count - 1, 1) for part, count in parts)
    t = max(bounds.low, -bounds.high, 0) / math.sqrt(variance)
    z = _t_to_z(t, freedom) * (abs(value) > _NO_DIFFERENCE)
    critical = z_to_t(z_score(confidence, 2), freedom)
    ends = np.clip(symmetric(bounds, variance).ends(critical), -reach, reach)
    return Difference(value, ends.item(0), ends.item(1), _p_value(z))


def _t_to_z(t: float, freedom: float) -> float:
    """Wallace's formula, which is right to within 0.1% from 10 degrees of freedom on."""
    return _shrinkage(freedom) * math.sqrt(freedom * math.log1p(t * t / freedom))


def z_to_t(z: float, freedom: float) -> float:
    """The reverse of `_t_to_z`. It is cut off where the square of the result would overflow."""
    return math.sqrt(freedom * math.expm1(min((z / _shrinkage(freedom)) ** 2 / freedom, 200)))


def _shrinkage(freedom: float) -> float:
    return (8 * freedom + 1) / (8 * freedom + 3)


def more_cautious(one: Difference, other: Difference) -> Difference:
    """The wider ends and the higher p-value of two tests. A NaN in either is kept."""
    ends = np.minimum(one.low, other.low), *np.maximum(one[2:], other[2:])
    return Difference(one.value, *map(float, ends))


def within_reach(difference: Difference, rows: float, confidence: float) -> Difference:
    """Raises a p-value to the least that a permutation test of so many rows could give."""
    value, low, high, p_value = difference
    if not p_value < (least := min(2.0 ** (1 - rows), 1.0)):
        return difference
    if least >= 1 - confidence:
        low, high = min(low, 0.0), max(high, 0.0)
    return Difference(value, low, high, least)


def mcnemar(value: float, won: float, lost: float, rows: float, confidence: float) -> Difference:
    """McNemar's exact test of a share of the same rows, and Tango's interval.

    `won` rows are hits of the first model alone, and `lost` rows of the second alone. The interval
    has just the continuity correction that makes it agree with the test.
    """
    if not won + lost:
        return Difference(value, value, value, 1.0) if rows else Difference(value)
    z, gain, loss = z_score(confidence, 2), won / rows, lost / rows
    p_value, correction = _sign_test(max(won, lost), min(won, lost))

    def margin(difference: float) -> float:
        # The variance is that at the likeliest share of lost rows, given this true difference.
        slope = (2 - gain + loss) * difference - gain - loss
        root = math.sqrt(max(slope * slope + 8 * loss * difference * (1 - difference), 0))
        spread = max((root - slope) / 2 + difference * (1 - difference), 0)
        return z * math.sqrt(spread / rows) + correction / rows - abs(gain - loss - difference)

    low, high = (last_where(margin, gain - loss, limit) for limit in (-1.0, 1.0))
    return Difference(value, min(low, value), max(high, value), p_value)


def _sign_test(more: float, fewer: float) -> tuple[float, float]:
    """The two-sided binomial p-value, and the continuity correction that makes a z-test agree."""
    rows, gap = more + fewer, more - fewer
    if gap <= 1 or rows > _MOST_EXACT_ROWS:
        return _p_value(max(gap - 1, 0) / math.sqrt(rows)), 1.0
    # This series is the binomial tail, also of effective rows, which are not whole numbers.
    steps = np.arange(20 * math.isqrt(int(rows)) + 60)
    with np.errstate(under="ignore"):
        series = 1 + ((rows + 1 + steps) / (more + 1 + steps) / 2).cumprod().sum()
    log_first = math.lgamma(rows + 1) - math.lgamma(more + 1) - math.lgamma(fewer + 1)
    p_value = min(math.exp(log_first - rows * math.log(2) + math.log(series)), 1.0)
    z = -NormalDist().inv_cdf(p_value / 2) if p_value > 1e-300 else math.inf
    # Far out in the tail the exact test is the bolder one, and then no correction is needed.
    return p_value, max(gap - z * math.sqrt(rows), 0.0)


def _p_value(z: float) -> float:
    return math.erfc(z / math.sqrt(2))
