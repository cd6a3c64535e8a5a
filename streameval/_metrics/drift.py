"""Scores without their labels: how they are spread, how they moved, and what to expect of them.

Within a bin of mixed scores, the rows count as evenly spread.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._metrics.bounds import Bounds
from streameval._metrics.ranking import Floats
from streameval._state.counts import rounding_error
from streameval._state.sorting import Scores
from streameval._state.table import ScoreTable

# An empty decile would make the stability index infinite, so it counts as this share.
_LEAST_SHARE = 1e-4
_DECILES = np.arange(1, 10) / 10
# A score has not moved if it only went through float32.
_FLOAT32_ROUNDING = 2.0**-23
# The reference's scores are pooled into at most this many cells before they are fitted.
_FITTED_CELLS = 8192


class Spread(NamedTuple):
    """The distribution of some scores: the ascending bins that have rows, whatever their labels."""

    lowest: Scores
    highest: Scores
    # This has the rows before each bin, or their weight, and then the total.
    passed: Floats

    @classmethod
    def of(cls, table: ScoreTable) -> "Spread":
        masses = np.add(table.positives, table.negatives, dtype=np.float64)
        return cls(table.scores, table.highest, np.append(0.0, masses.cumsum()))

    @property
    def shares(self) -> Floats:
        return np.diff(self.passed) / self.passed.item(-1)

    def bins_at(self, shares: Floats) -> NDArray[np.intp]:
        """The first bin by whose end each of these shares of the rows has come."""
        # Otherwise 0.7 of 10 rows would round to more than 7.
        wanted = shares * self.passed[-1] * (1 - rounding_error(1))
        return np.asarray(self.passed[1:].searchsorted(wanted))

    def share_up_to(self, scores: Scores) -> Floats:
        """The share of the rows at or below each of these scores."""
        whole = self.highest.searchsorted(scores, "right")
        split = np.minimum(whole, len(self.lowest) - 1)
        start, stop = self.lowest[split] / 2, self.highest[split] / 2  # Halves cannot overflow.
        is_split = (start < scores / 2) & (scores / 2 < stop)
        part = np.divide(scores / 2 - start, stop - start, np.zeros(len(split)), where=is_split)
        masses = self.passed[whole] + part * (self.passed[split + 1] - self.passed[split])
        return np.asarray(masses / self.passed[-1])

    def least_up_to(self, scores: Scores) -> Floats:
        """As `share_up_to`, if every bin's rows have its highest score."""
        return np.asarray(self.passed[self.highest.searchsorted(scores, "right")] / self.passed[-1])

    def most_up_to(self, scores: Scores) -> Floats:
        """As `share_up_to`, if every bin's rows have its lowest score."""
        return np.asarray(self.passed[self.lowest.searchsorted(scores, "right")] / self.passed[-1])


def mean_bounds(spread: Spread) -> Bounds:
    """The bounds of the mean score, which are equal unless a bin has mixed scores."""
    if not len(spread.lowest):
        return Bounds(math.nan, math.nan)
    shares = spread.shares
    return Bounds(float((shares * spread.lowest).sum()), float((shares * spread.highest).sum()))


def variance(spread: Spread, mean: float) -> float:
    with np.errstate(over="ignore"):
        return float((spread.shares * (spread.lowest / 2 + spread.highest / 2 - mean) ** 2).sum())


def quantile(spread: Spread, share: float) -> float:
    if not len(spread.lowest):
        return math.nan
    at = len(spread.lowest) - 1 if share == 1 else spread.bins_at(np.array([share])).item()
    lowest, highest = spread.lowest.item(at), spread.highest.item(at)
    before, after = spread.passed[at : at + 2].tolist()
    if lowest == highest or before == after:
        return float(highest)
    part = min(max((share * spread.passed.item(-1) - before) / (after - before), 0), 1)
    return float((1 - part) * lowest + part * highest)


def _decile_bins(reference: Spread) -> tuple[NDArray[np.intp], NDArray[np.intp], Scores]:
    """The bins that hold deciles, how many further edges each may need, and where those lie.

    A tied score that spans several deciles gets an edge just below it too. Otherwise its rows could
    all move down within their group of scores, and no share would change.
    """
    at, deciles = np.unique(reference.bins_at(_DECILES), return_counts=True)
    is_tied, lowest = (deciles > 1) | (at == len(reference.lowest) - 1), reference.lowest[at]
    with np.errstate(over="ignore", under="ignore"):
        below = np.nextafter(lowest - abs(lowest) * _FLOAT32_ROUNDING, -np.inf)
    return at, is_tied * np.where(lowest < reference.highest[at], 2 * deciles - 1, 1), below


def _instability(actual: Floats, expected: Floats) -> Floats:
    """What each group of scores adds to the PSI, given its two shares."""
    actual, expected = np.maximum(actual, _LEAST_SHARE), np.maximum(expected, _LEAST_SHARE)
    return np.asarray((actual - expected) * np.log(actual / expected))


def population_stability(now: Spread, reference: Spread) -> float:
    """The PSI over the reference's deciles. A score on an edge belongs to the lower one."""
    at, further, below = _decile_bins(reference)
    edges = np.union1d(reference.highest[at], below[further > 0])
    shares = (np.diff(side.share_up_to(edges), prepend=0, append=1) for side in (now, reference))
    return float(_instability(*shares).sum())


def stability_bounds(now: Spread, reference: Spread, slack: float) -> Bounds:
    """The bounds of the PSI, given that rounding moves a share by at most `slack`.

    An edge in a mixed bin can lie anywhere in it. One that the exact scores turn out not to need
    counts as a repeat of its neighbour, and the empty group between the two adds nothing.
    """
    at, further, below = _decile_bins(reference)
    lowest, highest = reference.lowest[at], reference.highest[at]
    low_edges = np.sort(np.append(lowest, below.repeat(further)))
    high_edges = np.sort(
        np.append(highest, np.where(lowest < highest, highest, below).repeat(further))
    )

    def shares(side: Spread) -> tuple[Floats, Floats]:
        """The least and the most that each group of scores can hold."""
        least, most = side.least_up_to(low_edges) - slack, side.most_up_to(high_edges) + slack
        return np.append(least, 1) - np.append(0, most), np.append(most, 1) - np.append(0, least)

    (least, most), (least_before, most_before) = shares(now), shares(reference)
    ahead, behind = _instability(least, most_before), _instability(most, least_before)
    low = ahead * (least > most_before) + behind * (most < least_before)
    return Bounds(float(low.sum()), float(np.maximum(ahead, behind).sum()))


def largest_gap(now: Spread, reference: Spread) -> float:
    """The Kolmogorov-Smirnov distance, which is reached at or just before a score of `now`."""
    shares = now.passed / now.passed[-1]
    ahead = shares[1:] - reference.share_up_to(now.highest)
    behind = reference.share_up_to(np.nextafter(now.lowest, -np.inf)) - shares[:-1]
    return float(max(ahead.max(), behind.max(), 0))


def gap_bounds(now: Spread, reference: Spread, slack: float) -> Bounds:
    """The bounds of `largest_gap`. A cumulative share leads the other by most where it rises."""
    orders = (now, reference), (reference, now)
    low = max((a.least_up_to(a.highest) - b.most_up_to(a.highest)).max() for a, b in orders)
    high = max((a.most_up_to(a.lowest) - b.least_up_to(a.lowest)).max() for a, b in orders)
    return Bounds(float(max(low - 2 * slack, 0)), float(min(high + 2 * slack, 1)))


class Isotonic(NamedTuple):
    """The chance that a row is positive, as a rising line through these points."""

    scores: Floats
    chances: Floats

    @classmethod
    def fitted(cls, table: ScoreTable) -> "Isotonic":
        """Pools adjacent violators: neighbours whose share of positives does not rise."""
        # Each class has half of the cells, so that rare positives are still told apart.
        passed = sum(side.cumsum() / (side.sum() or 1) for side in table[2:])
        cells = np.ceil(np.asarray(passed) * (_FITTED_CELLS / 2))
        starts = np.append(0, np.diff(cells).nonzero()[0] + 1)
        positives, negatives = (np.add.reduceat(side, starts).tolist() for side in table[2:])
        pools: list[tuple[int, float, float]] = []
        for start, hits, misses in zip(starts.tolist(), positives, negatives, strict=True):
            rows = hits + misses
            while pools and pools[-1][1] / pools[-1][2] >= hits / rows:
                start, more_hits, more_rows = pools.pop()
                hits, rows = hits + more_hits, rows + more_rows
            pools.append((start, hits, rows))
        firsts = np.array([start for start, _, _ in pools])
        lasts = np.append(firsts[1:], len(table.scores)) - 1
        ends = np.column_stack((table.scores[firsts], table.highest[lasts])).reshape(-1)
        return cls(ends, np.repeat([hits / rows for _, hits, rows in pools], 2))

    def chances_in(self, table: ScoreTable) -> Floats:
        middles = table.scores / 2 + table.highest / 2
        return np.asarray(np.interp(middles, self.scores, self.chances).clip(0, 1))

    def expected(self, table: ScoreTable) -> ScoreTable:
        """The same scores, each counted as p of a positive and 1 - p of a negative."""
        chances = self.chances_in(table)
        masses = table.positives + table.negatives
        return table._replace(positives=masses * chances, negatives=masses * (1 - chances))
