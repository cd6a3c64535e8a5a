"""Reads the arguments of a binary `update`."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.arrays import short_list
from streameval._inputs.column import Column
from streameval._inputs.labels import Label, matches
from streameval._inputs.numbers import read_scores, read_weights

# Single values of these types need no conversion.
EVENT_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})
EVENT_LABELS = EVENT_NUMBERS | {bool, str, np.bool_, np.str_, np.int8, np.uint8}


class BinaryRows(NamedTuple):
    """The rows that count. Which labels are valid depends on the state, so `y` is unchecked."""

    y: Column
    scores: NDArray[np.floating[Any]]
    weights: NDArray[np.float64] | None


def read_rows(y: object, score: object, weight: object, ignore_label: Label | None) -> BinaryRows:
    """Ignored and weightless rows are dropped before the rest of them is checked."""
    labels, scores = Column.read("y", y), Column.read("score", score)
    scores.require_shape_of(
        labels, "Pass one score per label: of two-column probabilities, the positive class's."
    )
    weight_column = None if weight is None else Column.read("sample_weight", weight)
    if weight_column is not None and weight_column.shape:
        weight_column.require_shape_of(labels, "Pass one weight per label, or a single number.")

    if ignore_label is not None and (is_ignored := matches(labels.values, ignore_label)).any():
        kept = (~is_ignored).nonzero()[0]
        labels, scores = labels.keep(kept), scores.keep(kept)
        if weight_column is not None and weight_column.shape:
            weight_column = weight_column.keep(kept)

    weights = None
    if weight_column is not None:
        weights = np.broadcast_to(read_weights(weight_column), labels.values.shape)
        if not weights.all():
            kept = weights.nonzero()[0]
            labels, scores, weights = labels.keep(kept), scores.keep(kept), weights[kept]
        if (weights == 1).all():
            weights = None  # A mask of ones and zeros keeps the counts exact integers.
    return BinaryRows(labels, read_scores(scores), weights)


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
