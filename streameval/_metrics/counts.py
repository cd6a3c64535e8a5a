"""Metrics of confusion counts. Whatever is undefined is NaN."""

import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from operator import mul
from typing import Any, TypeAlias, cast

import numpy as np

from streameval._state.confusion import Confusion
from streameval._state.pairs import Exact, exact

Metric: TypeAlias = Callable[[Confusion], float]


def ratio(part: Any, whole: Any) -> float:
    """Given arrays it gives one, so each formula built on it also serves all classes at once."""
    if type(whole) is np.ndarray:
        with np.errstate(all="ignore"):
            return cast(float, part / whole)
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
