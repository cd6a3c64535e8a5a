"""Reads the arguments of a multiclass `update`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.class_axis import read_class_axis
from streameval._inputs.classes import Declared, Positions
from streameval._inputs.column import Column
from streameval._inputs.labels import Label
from streameval._inputs.numbers import read_scores
from streameval._inputs.row_ranking import pick
from streameval._inputs.rows import counted_rows


class MulticlassRows(NamedTuple):
    """The rows that count. `y` is unchecked, and `scores` has one column per class."""

    y: Column
    scores: NDArray[np.floating[Any]]
    predicted: Positions
    weights: NDArray[np.float64] | None


def read_multiclass_rows(
    y: object,
    score: object,
    weight: object,
    classes: Declared,
    logits: bool,
    ignore_label: Label | None,
) -> MulticlassRows:
    labels, scores = Column.read("y", y), read_class_axis("score", score, classes)
    labels.require_shape_of(
        scores, "Pass one class per row of scores: of one-hot rows, the argmax."
    )
    labels, scores, weights = counted_rows(labels, scores, weight, ignore_label)
    return MulticlassRows(labels, *read_class_scores(scores, logits), weights)


def read_class_scores(scores: Column, logits: bool) -> tuple[NDArray[np.floating[Any]], Positions]:
    """One column per class, and each row's highest."""
    checked = read_scores(scores, allow_masked=logits).reshape(-1, scores.width)
    predicted = checked.argmax(axis=1)
    if logits and (is_masked := pick(checked, predicted) == -np.inf).any():
        scores.refuse(
            int(is_masked.argmax()) * scores.width,
            "so is the rest of its row, and one class must stay unmasked. Drop the row.",
        )
    return checked, predicted
