"""Whether two values of a metric differ by more than chance, on different rows or on the same."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streameval._metrics.bounds import Bounds
from streameval._metrics.intervals import NO_VARIANCE, Estimate, symmetric, z_score

# A smaller difference may be no more than rounding.
_NO_DIFFERENCE = 1e-13
# These are the fewest and the most standard errors that a p-value can show.
_NEAREST, _FURTHEST = 1e-9, 39.0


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
    (first_low, first_high), (second_low, second_high) = first.ends(_NEAREST), second.ends(_NEAREST)

    def ends(z: float) -> tuple[float, float]:
        (low, high), (their_low, their_high) = first.ends(z), second.ends(z)
        return (
            first_low - second_high - math.hypot(first_low - low, their_high - second_high),
            first_high - second_low + math.hypot(high - first_high, second_low - their_low),
        )

    def excludes_0(z: float) -> bool:
        low, high = ends(z)
        return low > _NO_DIFFERENCE or high < -_NO_DIFFERENCE

    if math.isnan(value + sum(ends(1))):
        return Difference(value)
    limits = first.limits[0] - second.limits[1], first.limits[1] - second.limits[0]
    z = _last_where(excludes_0, _NEAREST, _FURTHEST) if excludes_0(_NEAREST) else 0
    return Difference(value, *Estimate(ends, limits).interval(confidence), _p_value(z))


def paired(
    value: float, bounds: Bounds, variance: float, rows: float, reach: float, confidence: float
) -> Difference:
    """From the difference's own variance. It lies within `reach` of 0, and within its bounds."""
    if math.isnan(value + variance):
        return Difference(value)
    if variance * rows <= NO_VARIANCE:
        # Every row favours one model alike. As in McNemar's test, their number is the evidence.
        variance = value * value / rows
    gap = max(bounds.low, -bounds.high)
    z = 0 if gap <= _NO_DIFFERENCE else gap / math.sqrt(variance) if variance else _FURTHEST
    estimate = symmetric(bounds, variance)._replace(limits=(-reach, reach))
    return Difference(value, *estimate.interval(confidence), _p_value(z))


def mcnemar(value: float, won: float, lost: float, rows: float, confidence: float) -> Difference:
    """McNemar's test of a share of the same rows, with Tango's interval, which agrees with it.

    `won` rows are hits of the first model alone, and `lost` rows of the second alone.
    """
    if not won + lost:
        return Difference(value, value, value, 1.0) if rows else Difference(value)
    z, gain, loss = z_score(confidence, 2), won / rows, lost / rows

    def is_plausible(difference: float) -> bool:
        # This is the likeliest share of lost rows, given that true difference.
        slope = (2 - gain + loss) * difference - gain - loss
        root = math.sqrt(max(slope * slope + 8 * loss * difference * (1 - difference), 0))
        spread = max((root - slope) / 2 + difference * (1 - difference), 0)
        return abs(gain - loss - difference) <= z * math.sqrt(spread / rows)

    low, high = (_last_where(is_plausible, gain - loss, limit) for limit in (-1.0, 1.0))
    return Difference(value, low, high, _p_value(abs(won - lost) / math.sqrt(won + lost)))


def _p_value(z: float) -> float:
    return math.erfc(z / math.sqrt(2))


def _last_where(holds: Callable[[float], bool], start: float, stop: float) -> float:
    """Bisects for the furthest point towards `stop` at which the condition still holds."""
    for _ in range(np.finfo(float).nmant + 10):
        middle = (start + stop) / 2
        start, stop = (middle, stop) if holds(middle) else (start, middle)
    return start
