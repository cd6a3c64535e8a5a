"""Averages over the classes. A share that is undefined for a class counts as 0."""

import math
from collections.abc import Callable
from functools import lru_cache
from operator import mul
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streameval._core import core
from streameval._metrics.counts import Formula, ratio, recall, share
from streameval._state.counts import ClassCounts, Confusion, pooled

Averaging: TypeAlias = Callable[[Formula, ClassCounts], float]


def supports(classes: ClassCounts) -> NDArray[Any]:
    """The rows that truly are of each class, or their weight."""
    return np.asarray(Confusion._make(classes).positives)


def macro_average(formula: Formula, classes: ClassCounts) -> float:
    shares = core.shares_by_class(classes, *_factors(formula))
    return math.fsum(shares) / len(shares) if shares else math.nan


@lru_cache(64)
def _factors(formula: Formula) -> tuple[tuple[float, ...], ...]:
    """A share's numerator and denominator are sums of the four counts, each times a factor."""
    return tuple(tuple(side.tolist()) for side in formula(*np.eye(4)))


def macro_of_all(formula: Formula, classes: ClassCounts) -> float:
    """A macro average that also counts the classes that neither occur nor were predicted."""
    return mean_by(lambda tp, fp, tn, fn: tp >= 0, formula, classes)


def weighted_average(formula: Formula, classes: ClassCounts) -> float:
    return mean_by(lambda tp, fp, tn, fn: tp + fn, formula, classes)


def micro_average(formula: Formula, classes: ClassCounts) -> float:
    return share(formula, pooled(classes))


KINDS: dict[str, Averaging] = {
    "macro": macro_average,
    "micro": micro_average,
    "weighted": weighted_average,
}


def balanced_accuracy(classes: ClassCounts) -> float:
    """The mean recall of the classes that occur."""
    return mean_by(lambda tp, fp, tn, fn: tp + fn > 0, recall, classes)


def mean_of_defined(values: ArrayLike, weights: ArrayLike) -> float:
    """The weighted mean without NaN. Its sums are exact, so the values' order does not matter."""
    both = zip(np.asarray(values, float).tolist(), np.asarray(weights, float).tolist(), strict=True)
    defined = [(value, weight) for value, weight in both if not math.isnan(value)]
    # Scaling keeps tiny weights from underflowing. A power of two adds no rounding.
    power = -math.frexp(max([weight for _, weight in defined], default=0))[1]
    scaled = [math.ldexp(weight, power) for _, weight in defined]
    return ratio(math.fsum(map(mul, scaled, (value for value, _ in defined))), math.fsum(scaled))


def mean_by(weight_of: Callable[..., Any], formula: Formula, classes: ClassCounts) -> float:
    """The weighted mean of the classes' shares. `weight_of` takes the four counts."""
    return mean_of_defined(np.fmax(share(formula, classes), 0), weight_of(*classes))
