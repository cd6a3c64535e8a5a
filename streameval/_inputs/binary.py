"""Reads the arguments of a binary `update`."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.arrays import short_list
from streameval._inputs.column import Column
from streameval._inputs.labels import Label
from streameval._inputs.numbers import MAX_WEIGHT, read_scores
from streameval._inputs.rows import counted_rows

# Single values of these types need no conversion.
EVENT_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})
EVENT_LABELS = EVENT_NUMBERS | {bool, str, np.bool_, np.str_, np.int8, np.uint8}


class BinaryRows(NamedTuple):
    """The rows that count. Which labels are valid depends on the state, so `y` is unchecked."""

    y: Column
    scores: NDArray[np.floating[Any]]
    weights: NDArray[np.float64] | None


def read_rows(y: object, score: object, weight: object, ignore_label: Label | None) -> BinaryRows:
    labels, scores = Column.read("y", y), Column.read("score", score)
    scores.require_shape_of(
        labels, "Pass one score per label: of two-column probabilities, the positive class's."
    )
    labels, scores, weights = counted_rows(labels, scores, weight, ignore_label)
    return BinaryRows(labels, read_scores(scores), weights)


def is_event_weight(weight: Any) -> bool:
    """Whether it is one number that needs no conversion, and makes its row count."""
    try:
        return type(weight) in EVENT_NUMBERS and 0 < float(weight) <= MAX_WEIGHT
    except OverflowError:
        return False


def read_short_rows(y: object, score: object) -> tuple[list[Any], list[float]] | None:
    """Unchecked labels and finite scores of a short batch, or None to leave it to `read_rows`."""
    scores = short_list(score)
    if not scores or type(scores[0]) is not float:
        return None
    if scores is score and set(map(type, scores)) != {float}:  # Only a list can mix types.
        return None
    if not math.isfinite(sum(scores)):
        return None
    labels = short_list(y)
    if labels is None or len(labels) != len(scores):
        return None
    return labels, scores
