"""How much a metric varies from one sample of rows to the next.

A row's influence is how far it moves the metric, times the number of rows. The variance of the
metric is that of the mean influence. For two models on the same rows, each row's two influences are
subtracted first, which is all that pairing takes.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval._metrics.counts import Formula
from streameval._metrics.ranking import Floats, precisions, sweep
from streameval._state.counts import ClassCounts, Masses
from streameval._state.joint import JointScores, cell_starts, dense_ranks
from streameval._state.pairs import weighted_mean
from streameval._state.sorting import Indices
from streameval._state.table import ScoreTable, stretches
from streameval._state.threads import map_threaded

RESAMPLES = 400
RESAMPLED_BINS = 512


class Influences(NamedTuple):
    """Of a positive and of a negative row in each bin, times the rows of its own class."""

    positives: Floats
    negatives: Floats

    @classmethod
    def joined(cls, parts: Iterator["Influences"]) -> "Influences":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def auc_influences(table: ScoreTable, auc: float) -> Iterator[Influences]:
    """DeLong's: the share of a row's pairs in the right order, less the AUC."""

    def shares_below(rivals: Masses) -> Iterator[Floats]:
        total, passed = rivals.sum(), 0.0
        for stretch in stretches(max(len(rivals), 1)):
            shares: Floats = rivals[stretch].cumsum().astype(np.float64)
            shares += passed
            passed = shares[-1] if len(shares) else passed
            with np.errstate(all="ignore"):
                shares -= rivals[stretch] / 2
                shares /= total
            yield shares

    for wins, losses in zip(*map(shares_below, (table.negatives, table.positives)), strict=True):
        yield Influences(np.subtract(wins, auc, out=wins), np.subtract(1 - auc, losses, out=losses))


def average_precision_influences(table: ScoreTable, mean: float) -> Iterator[Influences]:
    """A row moves the precision of every positive at or below it. A positive also adds its own."""
    parts = [ScoreTable(*(column[at] for column in table)) for at in stretches(len(table.scores))]
    # These are summed from the top, since a difference of sums would lose a small weight there.
    from_top = np.cumsum(
        [(0, 0), *((p.positives.sum(), p.negatives.sum()) for p in parts[::-1])], 0
    )
    positives, negatives = from_top[-1]
    reached_below = lowered_below = 0.0
    for part, above in zip(parts, from_top[-2::-1], strict=True):
        tp, fp = map(np.add, sweep(part), above)
        precision = precisions(tp, fp)[::-1]
        with np.errstate(all="ignore"):
            reach = part.positives / (tp + fp)[::-1]
            reached = reach.cumsum() + reached_below
            lowered = (reach * precision).cumsum() + lowered_below
            reached_below, lowered_below = reached[-1], lowered[-1]
            of_negatives = lowered * -np.divide(negatives, positives)
        yield Influences(reached - lowered + (precision - mean), of_negatives)


def ranking_variance(table: ScoreTable, influences: Iterator[Influences]) -> float:
    """It takes the influences stretch by stretch, so that they stay in the processor's cache."""
    totals = [masses.sum().item() for masses in table[2:]]
    if min(totals) <= 1:
        return math.nan
    variance = 0.0
    with np.errstate(under="ignore"):
        for stretch, both in zip(stretches(len(table.scores)), influences, strict=True):
            for own, masses, total in zip(both, table[2:], totals, strict=True):
                own *= own
                own *= masses[stretch] / total
                variance += float(own.sum()) / (total - 1)
    return variance


def paired_ranking_variance(
    joint: JointScores, tables: Sequence[ScoreTable], influences: Sequence[Influences]
) -> float:
    """The variance of the first model's metric less the second's.

    Within a cell of the grid, the two models' influences count as unrelated. They are nearly always
    alike instead, so a cap errs on the wide side.
    """

    def of_class(side: int) -> float:
        *columns, masses = (joint.positives, joint.negatives)[side]
        total = masses.sum().item()
        if total <= 1:
            return math.nan
        means, within_cells = [], 0.0
        for column, table, both in zip(columns, tables, influences, strict=True):
            held = (table[2 + side] > 0).nonzero()[0]
            own = both[side].take(held)
            if joint.shift is not None:
                starts, own_masses = (
                    cell_starts(table.scores[held], joint.shift),
                    table[2 + side][held],
                )
                sizes = np.diff(starts, append=len(own))
                shares = own_masses / np.add.reduceat(own_masses, starts).repeat(sizes)
                cell_means = np.add.reduceat(shares * own, starts)
                within_cells += _variance_of_mean(own - cell_means.repeat(sizes), own_masses)
                own = cell_means
            means.append(own.take(dense_ranks(column)))
        return _variance_of_mean(means[0] - means[1], masses) + within_cells

    return sum(map_threaded(of_class, (0, 1), joint.rows))


def _variance_of_mean(influences: Floats, masses: Masses) -> float:
    total = masses.sum().item()
    if total <= 1:
        return math.nan
    with np.errstate(under="ignore"):
        return weighted_mean(influences * influences, masses) / float(total - 1)


def resampled(table: ScoreTable, metric: Callable[[ScoreTable], float]) -> tuple[float, float]:
    """The bias and the variance of a metric that is decided at a single point of the ROC curve.

    Giving each bin a random mass is the same as giving each row a random weight. The seed is
    fixed, so one table always gives one answer.
    """
    with np.errstate(under="ignore"):
        passed, totals = np.empty(len(table.scores)), [side.sum() for side in table[2:]]
        for at in stretches(len(passed)):
            passed[at] = table.positives[at] / totals[0] + table.negatives[at] / totals[1]
        passed.cumsum(out=passed)
        starts = np.unique(passed.searchsorted(np.linspace(0, 2, RESAMPLED_BINS, endpoint=False)))
        scores = table.scores[starts]
        sides = np.array([np.add.reduceat(side, starts) for side in table[2:]], np.float64)
        draws = np.random.default_rng(0).standard_gamma(sides, (RESAMPLES, *sides.shape))
        own, *values = (metric(ScoreTable(scores, scores, *drawn)) for drawn in (sides, *draws))
    # A peak's bias grows as the variance to the power 2/3, and resampling doubles the variance.
    bias = (float(np.mean(values)) - own) / (2 ** (2 / 3) - 1)
    return bias, float(np.var(values, ddof=1))


def mean_share_gradient(formula: Formula, classes: ClassCounts, weights: Any) -> ClassCounts:
    """How the weighted mean of the classes' shares moves with each of their counts."""
    part, whole = formula(*classes)
    # A formula is linear, so its value at a single row gives its slope.
    part_slope, whole_slope = (np.reshape(slope, (4, 1)) for slope in formula(*np.eye(4)))
    slopes = (part_slope - part / whole * whole_slope) / whole
    gradient: ClassCounts = np.where(whole > 0, slopes, 0) * (weights / np.sum(weights))
    return gradient


def support_gradient(formula: Formula, classes: ClassCounts, supports: Floats) -> ClassCounts:
    """The same, if the weights are the classes' supports, and so move too."""
    shares = np.fmax(np.divide(*formula(*classes)), 0)
    gradient = mean_share_gradient(formula, classes, supports)
    gradient[[0, 3]] += (shares - shares @ supports / supports.sum()) / supports.sum()
    return gradient


def agreement_gradient(metric: str, classes: ClassCounts) -> ClassCounts:
    """The same, of `"mcc"` or `"kappa"`. Both divide the hits beyond chance by a scale."""
    tp, fp, _, fn = classes
    actual, predicted, none = tp + fn, tp + fp, np.zeros_like(tp)

    def slopes(by_hits: Any, by_actual: Any, by_predicted: Any) -> ClassCounts:
        return np.array([by_hits + by_actual + by_predicted, by_predicted, none, by_actual])

    # The counts are shares of all rows here, so their total is 1.
    beyond = tp.sum() - actual @ predicted
    by_beyond = slopes(1, tp.sum() - predicted, -actual)
    if metric == "kappa":
        scale = 1 - actual @ predicted
        by_log_scale = slopes(0, 2 - predicted, -actual) / scale
    else:
        spreads = 1 - actual @ actual, 1 - predicted @ predicted
        scale = np.sqrt(spreads[0] * spreads[1])
        by_log_scale = slopes(0, (1 - actual) / spreads[0], (1 - predicted) / spreads[1])
    gradient: ClassCounts = (by_beyond - beyond * by_log_scale) / scale
    return gradient


def cell_influences(gradient: ClassCounts, truth: Indices, predicted: Indices) -> Floats:
    """A row is a true negative of every class but its true and its predicted one."""
    tp, fp, tn, fn = gradient
    own = np.where(truth == predicted, tp[truth], fn[truth] + fp[predicted] - tn[predicted])
    influences: Floats = own + (tn.sum() - tn[truth])
    return influences


def counts_variance(influences: Floats, masses: Masses) -> float:
    with np.errstate(under="ignore"):
        return weighted_mean(influences * influences, masses) / float(masses.sum())
