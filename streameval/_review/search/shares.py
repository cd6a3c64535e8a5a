"""Shares of rows, and how to tell whether two of them differ."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._metrics.intervals import z_score
from streameval._metrics.ranking import Floats

Mask = NDArray[np.bool_]

# One measure of a healthy model raises a false alarm in about this share of its reviews.
FALSE_ALARMS = 1e-4
# The spread between slices counts as at most this, so one far below the median is always reported.
_WIDEST_SPREAD = 0.25


class Shares(NamedTuple):
    """Hits out of rows, both counted in effective rows. The last axis is time."""

    hits: Floats
    rows: Floats

    def times(self, factor: Any) -> "Shares":
        return Shares(self.hits * factor, self.rows * factor)

    def summed(self, axis: int) -> "Shares":
        return Shares(self.hits.sum(axis, keepdims=True), self.rows.sum(axis, keepdims=True))

    def smoothed(self) -> Floats:
        """The share of hits, kept off 0 and 1 by half a row."""
        return (self.hits + 0.5) / (self.rows + 1)


def critical_z(comparisons: float, degrees_of_freedom: float = math.inf) -> float:
    """How many standard errors make one of so many comparisons significant, by Bonferroni."""
    z = z_score(1 - FALSE_ALARMS / max(comparisons, 1), 1)
    # The factor is the first term of the series that turns a normal quantile into Student's.
    return z * (1 + (z * z + 1) / (4 * (degrees_of_freedom + 30)))


def log_odds(shares: Any) -> Any:
    return np.log(shares / (1 - shares))


def shifted(shares: Any, by: Any) -> Any:
    """The shares whose log-odds are higher by that much."""
    return np.clip(shares / (shares + (1 - shares) * np.exp(-by)), 1e-12, 1 - 1e-12)


def change_in_log_odds(share: Any, expected: Any, rows: Any) -> Any:
    """Rows at the expected share are added, half a row of the rarer outcome, to keep it finite."""
    added = 0.5 / np.minimum(expected, 1 - expected)
    smoothed = (share.clip(0, 1) * rows + expected * added) / (rows + added)
    return log_odds(smoothed) - log_odds(expected)


def sampling_z(share: Any, rows: Any, other: Any, other_rows: Any) -> Any:
    """How many standard errors of sampling lie between two shares.

    The likelihood ratio test and the arcsine test are each too bold in one tail, so the lesser of
    the two counts.
    """
    pooled = np.clip((share * rows + other * other_rows) / (rows + other_rows), 1e-15, 1 - 1e-15)
    log_ratio = 0.0
    for seen, count in ((share, rows), (other, other_rows)):
        p = np.clip(seen, 1e-15, 1 - 1e-15)
        log_ratio += count * (p * np.log(p / pooled) + (1 - p) * np.log((1 - p) / (1 - pooled)))
    angle = abs(np.arcsin(np.sqrt(share)) - np.arcsin(np.sqrt(other)))
    by_arcsine = 2 * angle / np.sqrt(1 / rows + 1 / other_rows)
    return np.minimum(np.sqrt(2 * np.maximum(log_ratio, 0)), by_arcsine)


def low_outliers(shares: Shares, least_gap: float) -> list[int]:
    """The slices whose one share clearly lies more than `least_gap` log-odds below the rest."""
    large = np.flatnonzero(shares.rows >= 10)
    if len(large) < 2:
        return []
    hits, rows = shares = Shares(shares.hits[large], shares.rows[large])
    odds = log_odds(shares.smoothed())
    expected = log_odds(Shares(hits.sum() - hits, rows.sum() - rows).smoothed())
    real_variance = 0.0
    if len(large) > 4:
        # A second weak slice would lower the others' mean, but not their median.
        median = np.median(odds[rows >= np.median(rows)])
        expected = np.minimum(expected, median)
        # Healthy slices differ too, and their median absolute deviation shows by how much.
        mean = shares.summed(0).smoothed()
        sampling_variance = np.median(1 / (rows * mean * (1 - mean)))
        variance = 1.48**2 * np.median((odds - median) ** 2)
        real_variance = min(max(variance - sampling_variance, 0), _WIDEST_SPREAD**2)
    with np.errstate(all="ignore"):
        by_sampling = sampling_z(hits / rows, rows, shifted(0.5, expected), rows.sum() - rows)
        z = (by_sampling**-2 + real_variance / (odds - expected) ** 2) ** -0.5
    return list(map(int, large[(expected - odds > least_gap) & (z > critical_z(len(large)))]))
