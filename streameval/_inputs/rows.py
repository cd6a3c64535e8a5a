"""Decides which rows of a batch count, and with what weight."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.column import Column
from streameval._inputs.labels import Label, matches
from streameval._inputs.numbers import read_weights


class CountedRows(NamedTuple):
    """Only the weights have been checked. They are None if all are 1."""

    y: Column
    outputs: Column  # Scores, or predicted labels.
    weights: NDArray[np.float64] | None


def counted_rows(
    y: Column, outputs: Column, weight: object, ignore_label: Label | None
) -> CountedRows:
    """Ignored and weightless rows are dropped before the rest of them is checked."""
    weight_column = None if weight is None else Column.read("sample_weight", weight)
    if weight_column is not None and weight_column.shape:
        weight_column.require_shape_of(y, "Pass one weight per row, or a single number.")

    if ignore_label is not None and (is_ignored := matches(y.values, ignore_label)).any():
        if y.width > 1:
            is_ignored = np.all(is_ignored.reshape(-1, y.width), axis=1)
        kept = (~is_ignored).nonzero()[0]
        y, outputs = y.keep(kept), outputs.keep(kept)
        if weight_column is not None and weight_column.shape:
            weight_column = weight_column.keep(kept)

    if weight_column is None:
        return CountedRows(y, outputs, None)
    weights = np.broadcast_to(read_weights(weight_column), y.rows)
    if not weights.all():
        kept = weights.nonzero()[0]
        y, outputs, weights = y.keep(kept), outputs.keep(kept), weights[kept]
    return CountedRows(y, outputs, unless_all_one(weights))


def unless_all_one(weights: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """So that a mask of ones and zeros keeps the counts exact integers."""
    return None if (weights == 1).all() else weights
