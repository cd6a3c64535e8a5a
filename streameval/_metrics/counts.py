"""Metrics of confusion counts. Whatever is undefined is NaN.

Most are shares. The formula of a share takes TP, FP, TN and FN, and gives its numerator and its
denominator. It works on arrays too, and so serves many classes or thresholds at once.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from operator import mul
from typing import Any, TypeAlias, cast

import numpy as np

from streameval._state.counts import Confusion
from streameval._state.matrix import Cells
from streameval._state.pairs import Exact, exact

Quotient: TypeAlias = tuple[Any, Any]
Formula: TypeAlias = Callable[[Any, Any, Any, Any], Quotient]


def accuracy(tp: Any, fp: Any, tn: Any, fn: Any) -> Quotient:
    return tp + tn, tp + tn + fp + fn


def error_rate(tp: Any, fp: Any, tn: Any, fn: Any) -> Quotient:
    return accuracy(tp=fp, fp=tp, tn=fn, fn=tn)


def precision(tp: Any, fp: Any, tn: Any, fn: Any) -> Quotient:
    return tp, tp + fp


def recall(tp: Any, fp: Any, tn: Any, fn: Any) -> Quotient:
    return tp, tp + fn


def specificity(tp: Any, fp: Any, tn: Any, fn: Any) -> Quotient:
    return recall(tp=tn, fp=fn, tn=tp, fn=fp)


def predicted_rate(tp: Any, fp: Any, tn: Any, fn: Any) -> Quotient:
    return accuracy(tp=tp, fp=tn, tn=fp, fn=fn)


def false_positive_rate(tp: Any, fp: Any, tn: Any, fn: Any) -> Quotient:
    return fp, tn + fp


def f1(tp: Any, fp: Any, tn: Any, fn: Any) -> Quotient:
    doubled = tp + tp
    return doubled, doubled + fp + fn


def iou(tp: Any, fp: Any, tn: Any, fn: Any) -> Quotient:
    return tp, tp + fp + fn


def f_beta(beta: float) -> Formula:
    """F1, with the errors reweighted. Weights of at most 2 keep a huge beta from overflowing."""
    fp_weight = 2 / (1 + beta * beta)
    return lambda tp, fp, tn, fn: f1(tp, fp_weight * fp, tn, (2 - fp_weight) * fn)


def share(formula: Formula, counts: Iterable[Any]) -> float:
    """The formula's numerator over its denominator. Arrays of counts give an array."""
    tp, fp, tn, fn = counts
    if type(tp) is not np.ndarray:
        part, whole = formula(tp, fp, tn, fn)
        return part / whole if whole else math.nan
    with np.errstate(all="ignore"):  # Floats cannot overflow here, as int64 could.
        part, whole = formula(*(np.asarray(cell, float) for cell in (tp, fp, tn, fn)))
        return cast(float, part / whole)


def ratio(part: Any, whole: Any) -> float:
    return float(part / whole) if whole else math.nan


def mcc(classes: Sequence[Confusion]) -> float:
    actual, predicted, agreement = _agreement(classes)
    spread = _unlike_pairs(actual, actual) * _unlike_pairs(predicted, predicted)
    size = math.sqrt(ratio(min(agreement**2, spread), spread))
    return -size if agreement < 0 else size


def kappa(classes: Sequence[Confusion]) -> float:
    actual, predicted, agreement = _agreement(classes)
    chance_errors = _unlike_pairs(actual, predicted)
    return ratio(min(agreement, chance_errors), chance_errors)


def weighted_kappa(cells: Cells, power: int) -> float:
    """Kappa in which an error counts by the distance between its two classes, to that power."""
    if not cells.rows:
        return math.nan
    with np.errstate(under="ignore"):
        shares = cells.masses / cells.masses.sum()
        size = max(cells.truth.max(), cells.predicted.max()) + 1
        actual, predicted = (np.bincount(side, shares, size) for side in cells[:2])
        if power == 1:
            # Two classes are as far apart as there are borders between them.
            below = [side.cumsum()[:-1] for side in (actual, predicted)]
            above = [side[::-1].cumsum()[-2::-1] for side in (predicted, actual)]
            chance = sum(map(np.dot, below, above))
        else:
            # The mean squared distance is that of the two means, plus the two variances. Places
            # count from the heaviest cell's class, so that a small weight is not rounded away.
            places = np.arange(size) - cells.truth[shares.argmax()]
            means = [side @ places for side in (actual, predicted)]
            chance = (means[0] - means[1]) ** 2
            chance += actual @ (places - means[0]) ** 2 + predicted @ (places - means[1]) ** 2
        return 1 - ratio(shares @ abs(cells.truth - cells.predicted) ** power, chance)


def _agreement(classes: Sequence[Confusion]) -> tuple[list[Exact], list[Exact], Exact]:
    """Each class's true mass, its predicted mass, and the hits beyond chance times the total.

    They are exact numbers, so that the products neither overflow nor cancel.
    """
    hits = [exact(counts.tp) for counts in classes]
    actual = [tp + exact(counts.fn) for tp, counts in zip(hits, classes, strict=True)]
    predicted = [tp + exact(counts.fp) for tp, counts in zip(hits, classes, strict=True)]
    return actual, predicted, sum(hits) * sum(actual) - sum(map(mul, actual, predicted))


def _unlike_pairs(first: Sequence[Exact], second: Sequence[Exact]) -> Exact:
    """Given each class's mass on two sides, the mass of the pairs whose classes differ."""
    alike: Exact = sum(map(mul, first, second))
    return sum(first) * sum(second) - alike


def cumulative_shares(masses: Sequence[float]) -> list[float]:
    """For each outcome, the share of rows with that one or an earlier one."""
    cumulative = list(accumulate(masses))
    return [ratio(part, cumulative[-1]) for part in cumulative]
