"""How much a metric varies from one sample of rows to the next.

A row's influence is how far it moves the metric, times the number of rows. The variance of the
metric is that of the mean influence. For two models on the same rows, each row's two influences are
subtracted first, which is all that pairing takes.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval._core import core
from streameval._metrics.counts import Formula
from streameval._metrics.intervals import effective_rows
from streameval._metrics.ranking import (
    Floats,
    mean_over_positives,
    precisions,
    share_of_last,
    sweep,
)
from streameval._state.counts import ClassCounts, Masses
from streameval._state.joint import JointScores, dense_ranks
from streameval._state.matrix import Cells
from streameval._state.pairs import weighted_mean
from streameval._state.sorting import Indices
from streameval._state.table import ScoreTable, stretches
from streameval._state.threads import map_threaded

# A bootstrap draws so many samples, from the scores pooled into so many bins.
_RESAMPLES, _RESAMPLED_BINS = 400, 512
_SHARE_DIGITS, _ROUNDING = 10, 1e-9
# A class of up to this many rows varies at least as much as the other. Beyond that, the share falls
# with this power of the rows. The coverage benchmark is the test of both numbers.
_FEW_ROWS, _FLOOR_POWER = 10, 0.4


class Influences(NamedTuple):
    """How far a positive and a negative row in each bin move a metric, times their class's rows."""

    positives: Floats
    negatives: Floats

    @classmethod
    def joined(cls, parts: Iterator["Influences"]) -> "Influences":
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


def auc_influences(table: ScoreTable, auc: float) -> Iterator[Influences]:
    """DeLong's placements, block by block: a row's share of pairs in order, less the AUC."""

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


def one_point_influences(table: ScoreTable, metric: str) -> Influences:
    """For `"ks"` or `"equal_error_rate"`, recall less FPR at its threshold stands in, to scale."""
    recall, fpr = map(share_of_last, sweep(table))
    at = abs(recall - fpr).argmax() if metric == "ks" else abs(1 - recall - fpr).argmin()
    is_flagged = (np.arange(len(recall)) <= at)[::-1]
    return Influences(is_flagged - recall[at], fpr[at] - is_flagged)


def mean_square_over_rows(table: ScoreTable, squares: ScoreTable, both: Influences) -> float:
    """The mean square of the influences, once they are times all rows and not one class's."""
    masses = [float(side.sum()) for side in table[2:]]
    scaled, weights = [], []
    for influences, mass, squared in zip(both, masses, squares[2:], strict=True):
        if mass:
            with np.errstate(all="ignore"):
                scaled.append(np.where(squared > 0, influences * (sum(masses) / mass), 0))
            weights.append(squared)
    return _mean_square(np.concatenate(scaled), np.concatenate(weights))


def _top_negative_weight(table: ScoreTable, squares: ScoreTable) -> float:
    """The weight of the negative rows that score highest, which move average precision most."""
    at = len(table.scores) - 1 - int((table.negatives[::-1] > 0).argmax())
    return float(squares.negatives[at] / (table.negatives[at] or 1))


def average_precision_bias(table: ScoreTable, squares: ScoreTable, mean: float) -> float:
    """How far average precision would fall if part of one more negative row outranked all rows.

    A sample often lacks the few negatives that outrank the best positives, most of all if few
    negatives were kept. And each positive counts towards its own precision.
    """
    positive_weight = squares.positives.sum() / table.positives.sum()
    unseen = max(_top_negative_weight(table, squares) / 4, positive_weight / 2)
    tp, fp = sweep(table)
    return mean - mean_over_positives(table, precisions(tp, fp + unseen))


def average_precision_influences(
    table: ScoreTable, squares: ScoreTable, mean: float
) -> Iterator[Influences]:
    """A row moves the precision of every positive at or below it. A positive also adds its own.

    A negative's influence is the effect of leaving it out, which near the top is far more than
    its slope.
    """
    weight = _top_negative_weight(table, squares)
    parts = [ScoreTable(*(column[at] for column in table)) for at in stretches(len(table.scores))]
    # These are summed from the top, since a difference of sums would lose a small weight there.
    from_top = np.cumsum(
        [(0, 0), *((p.positives.sum(), p.negatives.sum()) for p in parts[::-1])], 0
    )
    positives, negatives = from_top[-1]
    raised_below = lowered_below = 0.0
    for part, above in zip(parts, from_top[-2::-1], strict=True):
        tp, fp = map(np.add, sweep(part), above)
        precision = precisions(tp, fp)[::-1]
        with np.errstate(all="ignore"):
            raised = (part.positives / (tp + fp)[::-1] * (1 - precision)).cumsum() + raised_below
            without_one = (tp + np.maximum(fp - weight, 0))[::-1]
            reach = np.where(part.positives > 0, part.positives / without_one, 0)
            lowered = (reach * precision).cumsum() + lowered_below
            raised_below, lowered_below = raised[-1], lowered[-1]
            of_negatives = lowered * -np.divide(negatives, positives)
        yield Influences(raised + (precision - mean), of_negatives)


class HeavyRows(NamedTuple):
    """The uncertainty that unequal weights add, since a sample often lacks some heavy rows."""

    variance: float = 0.0  # This is what one more row would add, like the one that moves it most.
    skew: float = 0.0  # This is the third moment that the unequal weights give the metric.

    @classmethod
    def of(
        cls, influences: Floats, masses: Masses, squares: Masses, lightest: float
    ) -> "HeavyRows":
        """From the rows of one class. `lightest` is the least weight of a row in either class."""
        if squares is masses:
            return cls()
        total, held = float(masses.sum()), masses > 0
        with np.errstate(under="ignore"):
            influences, weights = influences[held], squares[held] / masses[held]
            excess = influences * ((weights - lightest) / total)
            skew = squares[held] / total / total * influences * influences * excess
            return cls(float((excess * excess).max()), float(skew.sum()))


def _lightest(sides: Iterable[tuple[Masses, Masses]]) -> float:
    with np.errstate(invalid="ignore", under="ignore"):
        each = (np.fmin.reduce(squares / masses, initial=np.inf) for masses, squares in sides)
        return float(min(each))


def skew_of_weights(
    table: ScoreTable, squares: ScoreTable, influences: Iterator[Influences]
) -> float:
    """The third moment that unequal weights give a metric of the ranking."""
    if squares is table:
        return 0.0
    sides = list(zip(table[2:], squares[2:], strict=True))
    lightest, both = _lightest(sides), Influences.joined(influences)
    return sum(
        HeavyRows.of(moves, *side, lightest).skew for moves, side in zip(both, sides, strict=True)
    )


def largest_step(table: ScoreTable, squares: ScoreTable) -> float:
    """The most that one row adds to its class's side of the ROC curve."""
    with np.errstate(invalid="ignore", under="ignore"):
        sides = zip(table[2:], squares[2:], strict=True)
        return max(float(np.fmax.reduce(sums / masses) / masses.sum()) for masses, sums in sides)


class ClassSpread(NamedTuple):
    """How the rows of one class vary a metric."""

    mean_square: float  # This is the mean of their squared influences.
    rows: float  # These are effective rows.
    heavy: HeavyRows = HeavyRows()

    @property
    def variance(self) -> float:
        return self.mean_square / (self.rows - 1) if self.rows > 1 + _ROUNDING else math.nan


def ranking_variance(
    table: ScoreTable, squares: ScoreTable, influences: Iterator[Influences]
) -> float:
    """The variance of a metric of the ranking. The influences come in blocks that fit the cache."""
    totals, mean_squares = [side.sum().item() for side in squares[2:]], [0.0, 0.0]
    if not min(totals):
        return math.nan
    with np.errstate(under="ignore"):
        for stretch, both in zip(stretches(len(table.scores)), influences, strict=True):
            for side, terms in enumerate(both):
                terms *= terms
                terms *= squares[2 + side][stretch] / totals[side]
                mean_squares[side] += float(terms.sum())
    return sum(side.variance for side in map(ClassSpread, mean_squares, class_rows(table, squares)))


def class_rows(table: ScoreTable, squares: ScoreTable) -> list[float]:
    """The effective rows of the positives and of the negatives."""
    return list(map(effective_rows, table[2:], squares[2:]))


def paired_spreads(
    joint: JointScores,
    joint_squares: Sequence[Masses],
    tables: Sequence[tuple[ScoreTable, ScoreTable]],
    influences: Sequence[Influences],
) -> list[ClassSpread]:
    """For each class that has rows, how it varies the first model's metric less the second's.

    Each model has its table and that of its squares. Within a cell of the grid, the two models'
    influences count as unrelated. They are nearly always alike, so a cap errs on the wide side.
    """

    def of_class(side: int) -> ClassSpread:
        *columns, masses, _ = joint.sides[side]
        means, within_cells = [], 0.0
        for column, (table, squares), both in zip(columns, tables, influences, strict=True):
            held = (table[2 + side] > 0).nonzero()[0]
            moves = both[side].take(held)
            if joint.shift is not None:
                starts = core.cell_starts(table.scores[held], joint.shift)
                sizes, own_masses = np.diff(starts, append=len(moves)), table[2 + side][held]
                shares = own_masses / np.add.reduceat(own_masses, starts).repeat(sizes)
                cell_means = np.add.reduceat(shares * moves, starts)
                gaps = moves - cell_means.repeat(sizes)
                within_cells += _mean_square(gaps, squares[2 + side][held])
                moves = cell_means
            means.append(moves.take(dense_ranks(column)))
        gaps, own_squares = means[0] - means[1], joint_squares[side]
        return ClassSpread(
            _mean_square(gaps, own_squares) + within_cells,
            effective_rows(masses, own_squares),
            HeavyRows.of(gaps, masses, own_squares, lightest),
        )

    pairs = zip((side.masses for side in joint.sides), joint_squares, strict=True)
    lightest = _lightest(pairs) if tables[0][0] is not tables[0][1] else 1
    sides = [side for side, cells in enumerate(joint.sides) if len(cells.masses)]
    return list(map_threaded(of_class, sides, joint.rows))


def floored(spreads: Sequence[ClassSpread]) -> list[ClassSpread]:
    """The two classes of a paired AUC, each varying at least a share as much as the other.

    A few rows can agree by chance, and would then make the test far too bold. The share is 1 for
    the smallest classes, and falls so that DeLong's values stand once the rows can be trusted.
    """

    def floor(own: ClassSpread, other: ClassSpread) -> ClassSpread:
        least = min(1, (_FEW_ROWS / own.rows) ** _FLOOR_POWER) * other.variance * other.rows
        return own._replace(mean_square=max(own.mean_square, least * (own.rows - 1) / own.rows))

    return list(map(floor, spreads, spreads[::-1]))


def _mean_square(influences: Floats, squares: Masses) -> float:
    with np.errstate(all="ignore"):
        return weighted_mean(influences * influences, squares)


def resampled(
    table: ScoreTable, squares: ScoreTable, metric: Callable[[ScoreTable], float]
) -> tuple[float, float]:
    """The bias and the variance of a metric that is decided at a single point of the ROC curve.

    Giving each bin a random mass is the same as giving each row a random weight. The seed is
    fixed, so one table always gives one answer.
    """
    with np.errstate(under="ignore"):
        passed, totals = np.empty(len(table.scores)), [side.sum() for side in table[2:]]
        for at in stretches(len(passed)):
            passed[at] = table.positives[at] / totals[0] + table.negatives[at] / totals[1]
        # Rounding the shares keeps the cuts where they are if all weights are scaled.
        passed = passed.cumsum(out=passed).round(_SHARE_DIGITS, out=passed)
        starts = np.unique(passed.searchsorted(np.linspace(0, 2, _RESAMPLED_BINS, endpoint=False)))
        scores = table.scores[starts]
        sides, squared = (
            np.array([np.add.reduceat(side, starts) for side in sums[2:]], np.float64)
            for sums in (table, squares)
        )
        weights = np.divide(squared, sides, np.ones(sides.shape), where=squared > 0)
        # Rounding matters here too, since the generator takes a shape of exactly 1 another way.
        shapes = np.float32(np.minimum(sides / weights, 1e30))
        draws = np.random.default_rng(0).standard_gamma(shapes, (_RESAMPLES, *sides.shape))
        draws *= np.divide(sides, shapes, np.zeros(sides.shape), where=shapes > 0)
        seen, *values = (metric(ScoreTable(scores, scores, *drawn)) for drawn in (sides, *draws))
    # A peak's bias grows as the variance to the power 2/3, and resampling doubles the variance.
    bias = (float(np.mean(values)) - seen) / (2 ** (2 / 3) - 1)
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
    """As `mean_share_gradient`, if the weights are the classes' supports, and so move too."""
    shares = np.fmax(np.divide(*formula(*classes)), 0)
    gradient = mean_share_gradient(formula, classes, supports)
    gradient[[0, 3]] += (shares - shares @ supports / supports.sum()) / supports.sum()
    return gradient


def agreement_gradient(metric: str, classes: ClassCounts) -> ClassCounts:
    """How `"mcc"` or `"kappa"` moves with each count. Both are hits beyond chance over a scale."""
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
    """The influence of a row in each cell of the matrix, given the metric's gradient."""
    # A row is a true negative of every class but its true and its predicted one.
    tp, fp, tn, fn = gradient
    of_cell = np.where(truth == predicted, tp[truth], fn[truth] + fp[predicted] - tn[predicted])
    influences: Floats = of_cell + (tn.sum() - tn[truth])
    return influences


def by_true_class(
    influences: Floats, cells: Cells, squares: Masses
) -> tuple[list[float], list[float]]:
    """Each true class's part of the variance of a metric of the counts, and its effective rows."""
    total = float(cells.masses.sum())
    with np.errstate(under="ignore"):
        terms = influences * influences * (squares / total / total)
    parts, masses, squared = (
        np.bincount(cells.truth, column) for column in (terms, cells.masses, squares)
    )
    held = squared > 0
    return parts[held].tolist(), (masses[held] / squared[held] * masses[held]).tolist()
