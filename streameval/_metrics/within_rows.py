"""Compares the scores within each row of a multiclass batch."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval._state.sorting import Indices

# This many logits stay in the processor's cache through all the steps to their log-odds.
CACHED_LOGITS = 1 << 15


def pick(scores: NDArray[Any], columns: Indices) -> NDArray[Any]:
    return scores[np.arange(len(scores)), columns]


def classes_ahead(scores: NDArray[np.floating[Any]], truth: Indices) -> Indices:
    """How many classes each row ranks before its true one. Of tied columns the first leads."""
    own = pick(scores, truth)[:, None]
    is_earlier = np.arange(scores.shape[1]) < truth[:, None]
    ahead: Indices = np.count_nonzero((scores > own) | ((scores == own) & is_earlier), axis=1)
    return ahead


def log_odds(logits: NDArray[np.floating[Any]], predicted: Indices) -> NDArray[np.float64]:
    """Each class's log-odds under the softmax, with the largest floats for the infinities.

    A class's value depends only on its gaps to the others in its row: not on their order,
    the batch or the memory layout. So what ties in exact arithmetic also ties here.
    """
    odds, step = np.empty(logits.shape), max(1, CACHED_LOGITS // logits.shape[1])
    for start in range(0, len(logits), step):
        rows = slice(start, start + step)
        _fill_log_odds(logits[rows], predicted[rows], odds[rows])
    return odds


def _fill_log_odds(logits: NDArray[Any], predicted: Indices, odds: NDArray[np.float64]) -> None:
    rivals = np.array(logits, np.float64, order="C")
    best = pick(rivals, predicted)[:, None]
    with np.errstate(all="ignore"):
        np.subtract(rivals, best, out=odds)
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


def _sum_in_any_order(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each row's sum of values in [0, 1], in fixed point, where addition does not round."""
    unit = 2.0 ** (63 - shares.shape[1].bit_length())
    fixed = np.multiply(shares, unit, out=np.empty(shares.shape, np.int64), casting="unsafe")
    total: NDArray[np.float64] = fixed.sum(axis=1, keepdims=True) / unit
    return total
