"""Metrics of confusion counts. Whatever is undefined is NaN."""

import math
from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import reduce
from typing import TypeAlias

from streameval._state.confusion import Confusion

Metric: TypeAlias = Callable[[Confusion], float]
Averaging: TypeAlias = Callable[[Metric, Sequence[Confusion]], float]


def ratio(part: float | Fraction, whole: float | Fraction) -> float:
    return float(part / whole) if whole else math.nan


def accuracy(counts: Confusion) -> float:
    right = counts.tp + counts.tn
    return ratio(right, right + counts.fp + counts.fn)


def precision(counts: Confusion) -> float:
    return ratio(counts.tp, counts.tp + counts.fp)


def recall(counts: Confusion) -> float:
    return ratio(counts.tp, counts.positives)


def false_positive_rate(counts: Confusion) -> float:
    return ratio(counts.fp, counts.negatives)


def fbeta(counts: Confusion, beta: float = 1.0) -> float:
    # Weighing the two kinds of error by shares of 1 keeps a huge beta from overflowing.
    fp_share = 1 / (1 + beta * beta)
    return ratio(counts.tp, counts.tp + fp_share * counts.fp + (1 - fp_share) * counts.fn)


def balanced_accuracy(classes: Sequence[Confusion]) -> float:
    """The mean recall of the classes that occur."""
    recalls = [recall(counts) for counts in classes if counts.positives]
    return ratio(sum(recalls), len(recalls))


def mcc(counts: Confusion) -> float:
    tp, fp, tn, fn = map(Fraction, counts)  # Exact: the products neither overflow nor cancel.
    agreement = tp * tn - fp * fn
    size = math.sqrt(ratio(agreement**2, (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn)))
    return -size if agreement < 0 else size


def kappa(counts: Confusion) -> float:
    tp, fp, tn, fn = map(Fraction, counts)
    return ratio(2 * (tp * tn - fp * fn), (tp + fp) * (fp + tn) + (tp + fn) * (fn + tn))


def is_averaged(counts: Confusion) -> bool:
    """Whether a class takes part in averages: it occurs, or it was predicted."""
    return bool(counts.positives or counts.fp)


def macro_average(metric: Metric, classes: Sequence[Confusion]) -> float:
    return _mean(metric, classes, [int(is_averaged(counts)) for counts in classes])


def weighted_average(metric: Metric, classes: Sequence[Confusion]) -> float:
    return _mean(metric, classes, [counts.positives for counts in classes])


def micro_average(metric: Metric, classes: Sequence[Confusion]) -> float:
    return metric(reduce(Confusion.plus, classes))


def _mean(metric: Metric, classes: Sequence[Confusion], weights: Sequence[float]) -> float:
    """An undefined value counts as 0."""
    values = zip(map(metric, classes), weights, strict=True)
    return ratio(sum(value * weight for value, weight in values if value > 0), sum(weights))
