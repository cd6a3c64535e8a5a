"""Compares the scores within each row of a multiclass batch."""

import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._core.constants import LEAST_PROBABILITY
from streameval._state.counts import is_no_probability
from streameval._state.sorting import Indices
from streameval._state.threads import map_threaded

# This many logits stay in the processor's cache through all the steps to their log-odds.
CACHED_LOGITS = 1 << 16
_ROWS_PER_LOGIT = 5  # A logit is as much work for a thread as this many rows of a plain pass.


def pick(scores: NDArray[Any], columns: Indices) -> NDArray[Any]:
    """Each row's score in its own one of the columns."""
    if scores.flags.c_contiguous:  # A flat index takes half the time.
        return scores.take(np.arange(0, scores.size, scores.shape[1]) + columns)
    return scores[np.arange(len(scores)), columns]


def classes_ahead(scores: NDArray[np.floating[Any]], truth: Indices) -> Indices:
    """How many classes each row ranks before its true one. Of tied columns the first leads."""
    own = pick(scores, truth)[:, None]
    ahead: Indices = (scores > own).sum(axis=1, dtype=np.uint32).astype(np.intp)
    is_tied = scores == own
    if np.count_nonzero(is_tied) > len(scores):  # Every row's true class ties with itself.
        ahead += (is_tied & (np.arange(scores.shape[1]) < truth[:, None])).sum(axis=1)
    return ahead


class ReducedScores(NamedTuple):
    """All that counts need of each row's scores. The arrays have the shape of the labels."""

    predicted: Any
    # One score stands for the row in the checks: an invalid one if there is any, or else one that
    # lies outside [0, 1], or else the highest.
    extreme: Any
    ahead: Any = None  # These are the `classes_ahead`, if they are known already.


def reduce_scores(grid: NDArray[np.floating[Any]], logits: bool) -> ReducedScores:
    """Reduces unchecked scores along their last axis, in as few passes as it can."""
    classes = grid.shape[-1]
    if grid.strides[-1] == grid.itemsize:
        rows = grid.reshape(-1, classes)
        predicted = rows.argmax(axis=1)  # It finds a NaN too.
        best = pick(rows, predicted)
    else:  # `argmax` would first copy all scores, to bring each row's together.
        highest = grid.max(axis=-1, keepdims=True)
        countdown = np.arange(classes, 0, -1, dtype=np.min_scalar_type(classes))
        predicted = (classes - ((grid == highest) * countdown).max(axis=-1)).reshape(-1)
        rows, best = grid, highest.reshape(-1)
    # The lowest of a row's logits matters only if the highest lies within [0, 1].
    needed = (~is_no_probability(best) if logits else np.isfinite(best)).nonzero()[0]
    if len(needed):
        if 8 * len(needed) > len(best):
            lowest = rows.min(axis=-1).reshape(-1)[needed]
        else:
            lowest = rows[np.unravel_index(needed, rows.shape[:-1])].min(axis=-1)
        lowest = lowest.clip(min=-1) if logits else lowest  # A masked logit is valid.
        best[needed] = np.where(lowest < LEAST_PROBABILITY, lowest, best[needed])
    return ReducedScores(predicted.reshape(grid.shape[:-1]), best.reshape(grid.shape[:-1]))


def log_odds(logits: NDArray[np.floating[Any]], predicted: Indices) -> NDArray[np.float64]:
    """Each class's log-odds under the softmax, with the largest floats for the infinities.

    A class's value depends only on its gaps to the others in its row: not on their order,
    the batch or the memory layout. So what ties in exact arithmetic also ties here.
    """
    # The result is stored column by column, and transposing costs least while a block is cached.
    odds, step = np.empty(logits.shape, order="F"), max(1, CACHED_LOGITS // logits.shape[1])

    def fill(start: int) -> None:
        rows = slice(start, start + step)
        limit = sys.float_info.max
        odds[rows] = _log_odds(logits[rows], predicted[rows]).clip(-limit, limit)

    map_threaded(fill, range(0, len(logits), step), _ROWS_PER_LOGIT * logits.size)
    return odds


def _log_odds(logits: NDArray[Any], predicted: Indices) -> NDArray[np.float64]:
    rivals = np.array(logits, np.float64, order="C")
    best = pick(rivals, predicted)[:, None]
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
    return odds


def _sum_in_any_order(shares: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each row's sum of values in [0, 1], in fixed point, where addition does not round."""
    unit = 2.0 ** (63 - shares.shape[1].bit_length())
    fixed = np.multiply(shares, unit, out=np.empty(shares.shape, np.int64), casting="unsafe")
    total: NDArray[np.float64] = fixed.sum(axis=1, keepdims=True) / unit
    return total
