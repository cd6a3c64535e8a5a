"""Averages over the classes, each worked out for all of them at once."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from streameval._metrics.counts import Metric, ratio, recall
from streameval._state.confusion import ClassCounts, Confusion, pooled

Averaging: TypeAlias = Callable[[Metric, ClassCounts], float]


def supports(classes: ClassCounts) -> NDArray[Any]:
    return _each(lambda counts: counts.positives, classes)


def is_averaged(classes: ClassCounts) -> NDArray[np.bool_]:
    """Which classes take part in averages: those that occur, or were predicted."""
    return _each(lambda counts: counts.positives + counts.fp, classes) > 0


def macro_average(metric: Metric, classes: ClassCounts) -> float:
    return _mean_with_zeros(metric, classes, is_averaged(classes))


def weighted_average(metric: Metric, classes: ClassCounts) -> float:
    return _mean_with_zeros(metric, classes, supports(classes))


def micro_average(metric: Metric, classes: ClassCounts) -> float:
    return metric(pooled(classes))


def balanced_accuracy(classes: ClassCounts) -> float:
    """The mean recall of the classes that occur."""
    return _mean_with_zeros(recall, classes, supports(classes) > 0)


def mean_of_defined(values: ArrayLike, weights: ArrayLike) -> float:
    """Leaves out NaN. The sums are exact, so the order of the classes does not matter."""
    is_defined = ~np.isnan(values)
    values, weights = (np.asarray(column, float)[is_defined] for column in (values, weights))
    with np.errstate(under="ignore"):
        # Scaling keeps tiny weights from underflowing. By a power of two, it adds no rounding.
        scaled = np.ldexp(weights, -math.frexp(np.max(weights, initial=0))[1])
        return ratio(math.fsum((scaled * values).tolist()), math.fsum(scaled.tolist()))


def _each(metric: Metric, classes: ClassCounts) -> NDArray[Any]:
    return np.asarray(metric(Confusion._make(classes)))


def _mean_with_zeros(metric: Metric, classes: ClassCounts, weights: ArrayLike) -> float:
    """An undefined value counts as 0."""
    return mean_of_defined(np.fmax(_each(metric, classes), 0), weights)
