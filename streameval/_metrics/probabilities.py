"""How far scores can be trusted as probabilities. All is NaN if they are not probabilities.

A bin of mixed scores counts as half at its lowest and half at its highest. Each loss is monotone,
so that is the middle of the values that it can have.
"""

import math
import sys
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streameval._metrics.ranking import Floats, frozen
from streameval._state.pairs import weighted_mean
from streameval._state.sorting import Scores
from streameval._state.table import ScoreTable, stretches


class Losses(NamedTuple):
    """Means over all rows."""

    log_loss: float = math.nan
    brier: float = math.nan
    positives_log_loss: float = math.nan  # The positive rows' part of `log_loss`.


class CalibrationCurve(NamedTuple):
    """One point per bin that has rows, in ascending order."""

    observed: Floats  # The share of positives.
    predicted: Floats  # The mean probability.
    weight: Floats  # The rows, or their weight.


def are_probabilities(table: ScoreTable, logits: bool) -> bool:
    return logits or not len(table.scores) or bool(table.scores[0] >= 0 and table.highest[-1] <= 1)


def losses(table: ScoreTable, logits: bool) -> Losses:
    if not (len(table.scores) and are_probabilities(table, logits)):
        return Losses()
    total = float(table.positives.sum() + table.negatives.sum())
    log_losses: tuple[list[float], list[float]] = [], []
    briers = []
    with np.errstate(all="ignore"):
        for stretch in stretches(len(table.scores)):
            for is_positive, masses in enumerate((table.negatives, table.positives)):
                held = (masses[stretch] > 0).nonzero()[0] + stretch.start
                ends = [table.scores] if table.highest is table.scores else table[:2]
                # No share may be 0, or an infinite loss would turn into NaN.
                shares = np.maximum(masses[held] / total / len(ends), 5e-324)
                for scores in ends:
                    log_loss, error = _row_losses(scores[held], bool(is_positive), logits)
                    log_losses[is_positive].append(float((shares * log_loss).sum()))
                    briers.append(float((shares * error * error).sum()))
    negatives, positives = map(sum, log_losses)
    return Losses(negatives + positives + 0.0, sum(briers), positives + 0.0)


def _row_losses(scores: Scores, is_positive: bool, logits: bool) -> tuple[Scores, Scores]:
    """The log loss, and the probability given to the wrong class."""
    if not logits:
        return (-np.log(scores), 1 - scores) if is_positive else (-np.log1p(-scores), scores)
    wrong_odds = -scores if is_positive else scores
    # The largest float stands for the infinite log-odds of a masked class.
    is_certain = wrong_odds == sys.float_info.max
    return np.where(is_certain, np.inf, np.logaddexp(0, wrong_odds)), _sigmoid(wrong_odds)


def _sigmoid(logits: Scores) -> Scores:
    with np.errstate(over="ignore", under="ignore"):
        probabilities: Scores = 1 / (1 + np.exp(-logits))
    return probabilities


def calibration_curve(table: ScoreTable, logits: bool, bins: int) -> CalibrationCurve:
    """A probability on an edge goes to the lower bin, as in scikit-learn."""
    if not are_probabilities(table, logits):
        return CalibrationCurve(*(frozen(np.full(bins, math.nan)) for _ in range(3)))
    as_probability: Callable[[Scores], Scores] = _sigmoid if logits else np.asarray
    predicted = as_probability(table.scores)
    with np.errstate(under="ignore"):
        if table.highest is not table.scores:
            predicted = (predicted + as_probability(table.highest)) / 2
        cuts = predicted.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], "right")
        starts = np.unique(np.append(0, cuts))
        starts = starts[starts < len(predicted)]
        masses = np.add(table.positives, table.negatives, dtype=np.float64)
        weight = np.add.reduceat(masses, starts)
        masses /= weight.repeat(np.diff(starts, append=len(masses)))
        observed = np.add.reduceat(table.positives, starts) / weight
        means = np.add.reduceat(predicted * masses, starts)
    return CalibrationCurve(*map(frozen, (observed, means, weight)))


def calibration_error(curve: CalibrationCurve) -> float:
    """The mean, over the rows, of their bin's gap between observed and predicted."""
    gaps = np.abs(curve.observed - curve.predicted)
    return weighted_mean(gaps, curve.weight) if len(gaps) else math.nan
