"""How far scores can be trusted as probabilities. All is NaN if they are not probabilities.

A bin of mixed scores counts as half at its lowest and half at its highest. Each loss is monotone,
so that is the middle of the values that it can have.
"""

import math
import sys
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval._metrics.counts import ratio
from streameval._metrics.ranking import Floats, frozen
from streameval._state.counts import is_no_probability
from streameval._state.pairs import weighted_mean
from streameval._state.sorting import Scores
from streameval._state.table import ScoreTable, stretches


class Losses(NamedTuple):
    """Means over all rows."""

    log_loss: float = math.nan
    brier: float = math.nan
    positives_log_loss: float = math.nan  # This is the positive rows' part of `log_loss`.


class CalibrationCurve(NamedTuple):
    """One point per bin that has rows, in ascending order."""

    observed: Floats  # This is the share of positives.
    predicted: Floats  # This is the mean probability.
    weight: Floats  # These are the rows, or their weight.


def are_probabilities(table: ScoreTable, logits: bool) -> bool:
    return (
        logits
        or not len(table.scores)
        or not (is_no_probability(table.scores[0]) or is_no_probability(table.highest[-1]))
    )


def losses(table: ScoreTable, logits: bool) -> Losses:
    if not (len(table.scores) and are_probabilities(table, logits)):
        return Losses()
    log_losses, brier = [0.0, 0.0], 0.0
    with np.errstate(all="ignore"):
        for is_positive, _, shares, (log_loss, error) in _losses_by_bin(table, logits):
            log_losses[is_positive] += float((shares * log_loss).sum())
            brier += float((shares * error * error).sum())
    return Losses(sum(log_losses), brier, log_losses[1])


def loss_range(table: ScoreTable, logits: bool, loss: str) -> tuple[float, float]:
    """The least and the most that one of the `Losses` can be."""
    by_end = [0.0, 0.0]
    with np.errstate(all="ignore"):
        for is_worst, shares, each in _terms(table, logits, loss):
            by_end[is_worst] += float((shares * each).sum())
    if table.highest is table.scores:
        return sum(by_end), sum(by_end)
    return 2 * by_end[0], 2 * by_end[1]


def loss_spread(table: ScoreTable, logits: bool, loss: str, mean: float) -> float:
    """The mean square of the rows' distances from that mean loss."""
    with np.errstate(all="ignore"):
        terms = _terms(table, logits, loss)
        return sum(float((shares * (each - mean) ** 2).sum()) for _, shares, each in terms)


def base_entropy(table: ScoreTable) -> float:
    """The log loss of giving every row the share of positives. It is 0 with only one class."""
    return sum(-share * math.log(share) for share in _class_shares(table) if share > 0)


def _class_shares(table: ScoreTable) -> tuple[float, float]:
    """The share of negatives, and that of positives."""
    negatives, positives = float(table.negatives.sum()), float(table.positives.sum())
    return ratio(negatives, negatives + positives), ratio(positives, negatives + positives)


def predicted_over_real(table: ScoreTable, logits: bool) -> tuple[float, float]:
    """The least and the most that the sum of the probabilities, over the positives, can be."""
    if not (are_probabilities(table, logits) and (positives := float(table.positives.sum()))):
        return math.nan, math.nan
    masses = table.positives + table.negatives
    with np.errstate(all="ignore"):
        sums = [
            float((masses * _probabilities(end, logits)).sum()) / positives for end in _ends(table)
        ]
    return sums[0], sums[-1]


def bin_influences(
    table: ScoreTable, logits: bool, metric: str, value: float, is_positive: bool
) -> Floats:
    """How far a row of that class in each bin moves a loss or a ratio, times all the rows."""
    shares = _class_shares(table)
    with np.errstate(all="ignore"):
        if metric == "calibration_ratio":
            low, high = (_probabilities(end, logits) for end in table[:2])
            return np.asarray((low / 2 + high / 2 - value * is_positive) / shares[1])
        low, high = (
            _named_loss(metric, *_row_losses(end, is_positive, logits)) for end in table[:2]
        )
        if metric != "normalized_entropy":
            return np.asarray(low / 2 + high / 2 - value)
        by_base_rate = -math.log(shares[is_positive])
        return np.asarray((low / 2 + high / 2 - value * by_base_rate) / base_entropy(table))


def _ends(table: ScoreTable) -> list[Scores]:
    """The lowest and the highest score in each bin, or of an exact table just its scores."""
    return [table.scores] if table.highest is table.scores else [table.scores, table.highest]


def _named_loss(loss: str, log_loss: Scores, error: Scores) -> Scores:
    return error * error if loss == "brier" else log_loss


def _terms(table: ScoreTable, logits: bool, loss: str) -> Iterator[tuple[bool, Floats, Scores]]:
    """As `_losses_by_bin`, for just one of the `Losses` and without the class."""
    for is_positive, is_worst, shares, both in _losses_by_bin(table, logits):
        if is_positive or loss != "positives_log_loss":
            yield is_worst, shares, _named_loss(loss, *both)


def _losses_by_bin(
    table: ScoreTable, logits: bool
) -> Iterator[tuple[bool, bool, Floats, tuple[Scores, Scores]]]:
    """The losses in blocks that fit the cache, for each class and each end of the bins.

    Yields whether the class is the positive one, whether this end is the worse for it, the bins'
    shares of all rows, and `_row_losses` at this end.
    """
    total = float(table.positives.sum() + table.negatives.sum())
    ends = _ends(table)
    for stretch in stretches(len(table.scores)):
        for is_positive, masses in ((False, table.negatives), (True, table.positives)):
            held = (masses[stretch] > 0).nonzero()[0] + stretch.start
            # No share may be 0, or an infinite loss would turn into NaN.
            shares = np.maximum(masses[held] / total / len(ends), 5e-324)
            for is_highest, scores in enumerate(ends):
                each = _row_losses(scores[held], is_positive, logits)
                yield is_positive, is_highest != is_positive, shares, each


def _row_losses(scores: Scores, is_positive: bool, logits: bool) -> tuple[Scores, Scores]:
    """The log loss, and the probability given to the wrong class."""
    if not logits:
        scores = _clipped(scores)
        return (-np.log(scores), 1 - scores) if is_positive else (-np.log1p(-scores), scores)
    wrong_odds = -scores if is_positive else scores
    # The largest float stands for the infinite log-odds of a masked class.
    is_certain = wrong_odds == sys.float_info.max
    return np.where(is_certain, np.inf, np.logaddexp(0, wrong_odds)), _sigmoid(wrong_odds)


def _probabilities(scores: Scores, logits: bool) -> Scores:
    return _sigmoid(scores) if logits else _clipped(scores)


def _clipped(probabilities: Scores) -> Scores:
    """Rounding may have taken them just past 0 or 1."""
    return probabilities.clip(0, 1)


def _sigmoid(logits: Scores) -> Scores:
    with np.errstate(over="ignore", under="ignore"):
        probabilities: Scores = 1 / (1 + np.exp(-logits))
    return probabilities


def calibration_curve(
    table: ScoreTable, logits: bool, bins: int, strategy: str, rows: int
) -> CalibrationCurve:
    """The reliability curve. A probability on an edge goes to the lower bin, as in scikit-learn."""
    if not are_probabilities(table, logits):
        return CalibrationCurve(*(frozen(np.full(bins, math.nan)) for _ in range(3)))
    predicted = _probabilities(table.scores, logits)
    with np.errstate(under="ignore"):
        if table.highest is not table.scores:
            predicted = (predicted + _probabilities(table.highest, logits)) / 2
        masses = np.add(table.positives, table.negatives, dtype=np.float64)
        edges = np.linspace(0, 1, bins + 1)[1:-1]
        if strategy == "quantile" and rows:
            # As in `np.percentile`, the quantiles run from the first row to the last.
            passed = masses.cumsum()
            places = np.arange(1, bins) * (passed[-1] - passed[-1] / rows) / bins
            edges = predicted.take(passed.searchsorted(places, "right"), mode="clip")
        starts = np.unique(np.append(0, predicted.searchsorted(edges, "right")))
        starts = starts[starts < len(predicted)]
        weight = np.add.reduceat(masses, starts)
        masses /= weight.repeat(np.diff(starts, append=len(masses)))
        observed = np.add.reduceat(table.positives, starts) / weight
        means = np.add.reduceat(predicted * masses, starts)
    return CalibrationCurve(*map(frozen, (observed, means, weight)))


def calibration_error(curve: CalibrationCurve) -> float:
    """The mean, over the rows, of their bin's gap between observed and predicted."""
    gaps = np.abs(curve.observed - curve.predicted)
    return weighted_mean(gaps, curve.weight) if len(gaps) else math.nan


def calibration_doubt(table: ScoreTable, logits: bool, bins: int = 10) -> float:
    """How far binning can have moved the calibration error, over `bins` equal intervals.

    A row is off by at most half its bin's width. If the bin spans an edge, the row may also be in
    the wrong interval, which moves the gaps of two intervals by at most 1 each.
    """
    if table.highest is table.scores:
        return 0.0
    low, high = (_probabilities(end, logits) for end in table[:2])
    edges = np.linspace(0, 1, bins + 1)[1:-1]
    spans_an_edge = edges.searchsorted(low) != edges.searchsorted(high)
    with np.errstate(under="ignore"):
        doubts = (high - low) / 2 + 2 * spans_an_edge
    return weighted_mean(doubts, table.positives + table.negatives)
