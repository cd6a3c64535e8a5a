"""The counts at every threshold, and the choice among them."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from streameval._metrics import counts as metrics
from streameval._metrics.intervals import wilson_low
from streameval._metrics.ranking import Floats, share_of_last, sweep
from streameval._state.counts import Confusion, Masses
from streameval._state.table import ScoreTable

# Each value is within a few roundings of the true one, so equal ones differ by less than this.
_TIE = 16 * sys.float_info.epsilon
# At most this many thresholds that meet a target only within rounding are counted afresh.
MOST_CHECKS = 8


def counts_at_each(table: ScoreTable) -> Confusion:
    """Arrays of the counts with each score as the threshold, highest first."""
    # FN and TN are summed from below, since subtracting would cancel small weights away.
    fn, tn = (np.append(0, side.cumsum())[-2::-1] for side in (table.positives, table.negatives))
    return Confusion._make((*sweep(table), tn, fn))


def _youden(tp: Masses, fp: Masses) -> Floats:
    """Recall minus FPR along a sweep. With integer counts, the difference is exact."""
    if tp.dtype.kind == "f":
        return share_of_last(tp) - share_of_last(fp)
    positives, negatives = tp.item(-1), fp.item(-1)
    if positives * negatives >= 1 << 63:
        tp, fp = tp.astype(object), fp.astype(object)
    gaps: Floats = (tp * negatives - fp * positives).astype(np.float64)
    return gaps / (float(positives * negatives) or math.nan)


def _mcc(counts: Any) -> Floats:
    """Youden's J, times the root of the true classes' product over the predicted classes'."""
    tp, fp, tn, fn = counts
    with np.errstate(all="ignore"):
        scale = np.sqrt(tp[-1]) / np.sqrt(tp + fp) * (np.sqrt(fp[-1]) / np.sqrt(tn + fn))
        values: Floats = _youden(tp, fp) * scale
    return values


OBJECTIVES: dict[str, Callable[[Any], Any]] = {
    "f1": partial(metrics.share, metrics.f1),
    "iou": partial(metrics.share, metrics.iou),
    "accuracy": partial(metrics.share, metrics.accuracy),
    "youden": lambda counts: _youden(counts.tp, counts.fp),
    "mcc": _mcc,
}


def best_threshold(table: ScoreTable, objective: str) -> float | None:
    """The candidates are the scores, and infinity, which predicts no row positive."""
    nothing = (math.inf, math.inf, 0, 0)
    table = ScoreTable(*map(np.append, table, nothing))
    with np.errstate(under="ignore"):
        values = OBJECTIVES[objective](counts_at_each(table))
        best = np.fmax.reduce(values)
        if math.isnan(best):
            return None
        return float(table.scores[::-1][(values >= best - _TIE * abs(best)).argmax()])


def threshold_for(
    table: ScoreTable,
    metric: str,
    target: float,
    z: float | None,
    counts_at: Callable[[float], Confusion],
    slack: float,
) -> float | None:
    """The lowest threshold that adds recall and meets the target, or for recall the highest.

    `counts_at` has the last word: its sums of weights can differ from the sweep's by `slack`.
    """
    if not table.positives.any():
        return None
    # Only where positives join does recall rise, and the highest threshold wins a tie.
    is_candidate = table.positives[::-1] > 0
    is_candidate[0] = True
    counts = Confusion._make(np.compress(is_candidate, cell) for cell in counts_at_each(table))
    step = 1 if metric == "recall" else -1
    thresholds = table.scores[::-1][is_candidate][::step]
    margins = _margin(counts, metric, target, z)[::step]
    near, clear = thresholds[margins >= -slack][:MOST_CHECKS], thresholds[margins >= slack]
    # The last candidate is always tried: it has a recall of 1, or else the least FPR.
    for threshold in (*near.tolist(), *clear[:1].tolist(), thresholds.item(-1)):
        if _margin(counts_at(threshold), metric, target, z) >= 0:
            return float(threshold)
    return None


def _margin(counts: Confusion, metric: str, target: float, z: float | None) -> Any:
    """By how much the target is met, or with `z` met by the Wilson bound."""
    if metric == "fpr":
        if z is None:
            return target - metrics.share(metrics.false_positive_rate, counts)
        return target - (1 - wilson_low("specificity", counts, z))
    if z is None:
        return metrics.share(getattr(metrics, metric), counts) - target
    return wilson_low(metric, counts, z) - target


def kolmogorov_smirnov(table: ScoreTable) -> float:
    if not len(table.scores):
        return math.nan
    gaps = _youden(*sweep(table))
    return float(max(gaps.max(), -gaps.min())) + 0.0
