"""Reads the arguments of a multiclass `update`, and ranks each row's classes."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.class_axis import read_class_axis
from streameval._inputs.classes import Declared, Positions
from streameval._inputs.column import Column
from streameval._inputs.labels import Label
from streameval._inputs.numbers import read_scores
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
    checked = read_scores(scores, allow_masked=logits).reshape(-1, scores.width)
    predicted = checked.argmax(axis=1)
    if logits and (is_masked := _pick(checked, predicted) == -np.inf).any():
        scores.refuse(
            int(is_masked.argmax()) * scores.width,
            "so is the rest of its row, and one class must stay unmasked. Drop the row.",
        )
    return MulticlassRows(labels, checked, predicted, weights)


def classes_ahead(scores: NDArray[np.floating[Any]], truth: Positions) -> Positions:
    """How many classes each row ranks before its true one. Of tied columns the first leads."""
    own = _pick(scores, truth)[:, None]
    is_earlier = np.arange(scores.shape[1]) < truth[:, None]
    ahead: Positions = np.count_nonzero((scores > own) | ((scores == own) & is_earlier), axis=1)
    return ahead


def log_odds(logits: NDArray[np.floating[Any]], predicted: Positions) -> NDArray[np.float64]:
    """Each class's log-odds under the softmax, with the largest floats for the infinities.

    A class's value depends only on its gaps to the others in its row: not on their order,
    the batch or the memory layout. So what ties in exact arithmetic also ties here.
    """
    rivals = np.array(logits, np.float64, order="C")
    best = _pick(rivals, predicted)[:, None]
    with np.errstate(all="ignore"):
        odds: NDArray[np.float64] = rivals - best
        is_best = odds == 0
        # Scaled by the runner-up and not by the best, its rivals' sum cannot underflow.
        rivals[np.arange(len(rivals)), predicted] = -np.inf
        second = rivals.max(axis=1, keepdims=True, initial=-sys.float_info.max)
        rivals -= second
        np.exp(rivals, out=rivals)
        total = _sum_in_any_order(rivals)
        np.subtract(total, rivals, out=rivals)
        rivals *= np.exp(second - best)
        odds -= np.log1p(rivals, out=rivals)
        np.copyto(odds, (best - second) - np.log(total), where=is_best)
    odds.clip(-sys.float_info.max, sys.float_info.max, out=odds)
    return odds


def _sum_in_any_order(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each row's sum of values in [0, 1], in fixed point, where addition does not round."""
    unit = 2.0 ** (63 - shares.shape[1].bit_length())
    fixed = np.multiply(shares, unit, out=np.empty(shares.shape, np.int64), casting="unsafe")
    total: NDArray[np.float64] = fixed.sum(axis=1, keepdims=True) / unit
    return total


def _pick(scores: NDArray[Any], columns: Positions) -> NDArray[Any]:
    return scores[np.arange(len(scores)), columns]
