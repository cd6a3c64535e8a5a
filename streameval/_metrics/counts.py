"""Metrics of confusion counts. Whatever is undefined is NaN."""

import math
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from itertools import accumulate, starmap
from operator import mul
from typing import TypeAlias

from streameval._state.confusion import Confusion
from streameval._state.pairs import Exact, exact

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
    return ratio(math.fsum(recalls), len(recalls))


def mcc(classes: Sequence[Confusion]) -> float:
    actual, predicted, agreement = _agreement(classes)
    spread = _unlike_pairs(actual, actual) * _unlike_pairs(predicted, predicted)
    size = math.sqrt(ratio(min(agreement**2, spread), spread))
    return -size if agreement < 0 else size


def kappa(classes: Sequence[Confusion]) -> float:
    actual, predicted, agreement = _agreement(classes)
    chance_errors = _unlike_pairs(actual, predicted)
    return ratio(min(agreement, chance_errors), chance_errors)


def _agreement(classes: Sequence[Confusion]) -> tuple[list[Exact], list[Exact], Exact]:
    """Each class's true and predicted mass, and all rows times the hits beyond chance.

    In exact numbers, so that the products neither overflow nor cancel.
    """
    hits = [exact(counts.tp) for counts in classes]
    actual = [tp + exact(counts.fn) for tp, counts in zip(hits, classes, strict=True)]
    predicted = [tp + exact(counts.fp) for tp, counts in zip(hits, classes, strict=True)]
    return actual, predicted, sum(hits) * sum(actual) - sum(map(mul, actual, predicted))


def _unlike_pairs(first: Sequence[Exact], second: Sequence[Exact]) -> Exact:
    """The pairs of a row from each that differ in class."""
    alike: Exact = sum(map(mul, first, second))
    return sum(first) * sum(second) - alike


def error_rate(counts: Confusion) -> float:
    return accuracy(Confusion(tp=counts.fp, fp=counts.tp, tn=counts.fn, fn=counts.tn))


def cumulative_shares(masses: Sequence[float]) -> list[float]:
    """For each outcome, the share of rows with that one or an earlier one."""
    cumulative = list(accumulate(masses))
    return [ratio(part, cumulative[-1]) for part in cumulative]


def is_averaged(counts: Confusion) -> bool:
    """Whether a class takes part in averages: it occurs, or it was predicted."""
    return bool(counts.positives or counts.fp)


def macro_weights(classes: Sequence[Confusion]) -> list[float]:
    return [int(is_averaged(counts)) for counts in classes]


def support_weights(classes: Sequence[Confusion]) -> list[float]:
    return [counts.positives for counts in classes]


def macro_average(metric: Metric, classes: Sequence[Confusion]) -> float:
    return _mean_with_zeros(metric, classes, macro_weights(classes))


def weighted_average(metric: Metric, classes: Sequence[Confusion]) -> float:
    return _mean_with_zeros(metric, classes, support_weights(classes))


def micro_average(metric: Metric, classes: Sequence[Confusion]) -> float:
    return metric(pooled(classes))


def pooled(classes: Sequence[Confusion]) -> Confusion:
    return Confusion(*map(sum, zip(*classes, strict=True)))


def mean_of_defined(values: Iterable[float], weights: Iterable[float]) -> float:
    """Leaves out NaN. The sums are exact, so the order of the classes does not matter."""
    defined = [pair for pair in zip(values, weights, strict=True) if not math.isnan(pair[0])]
    # Scaled by a power of two, tiny weights do not underflow and the rest round as before.
    _, exponent = math.frexp(max((weight for _, weight in defined), default=1))
    scaled = [(value, math.ldexp(weight, -exponent)) for value, weight in defined]
    return ratio(math.fsum(starmap(mul, scaled)), math.fsum(weight for _, weight in scaled))


def _mean_with_zeros(metric: Metric, classes: Sequence[Confusion], weights: list[float]) -> float:
    """An undefined value counts as 0."""
    return mean_of_defined((value if value > 0 else 0 for value in map(metric, classes)), weights)
