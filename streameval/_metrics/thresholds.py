"""The counts at every threshold, and the choice among them."""

import math
import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streameval._metrics import counts as metrics
from streameval._metrics.intervals import Share
from streameval._metrics.ranking import Floats, frozen, precisions, share_of_last, sweep
from streameval._state.counts import Confusion, Masses
from streameval._state.table import ScoreTable

# Each value is within a few roundings of the true one, so equal ones differ by less than this.
_TIE = 16 * sys.float_info.epsilon
# At most this many thresholds that meet a target only within rounding are counted afresh.
_MOST_RECOUNTS = 8


class Gains(NamedTuple):
    """What flagging the highest scores gains, for ever larger shares of the rows."""

    share: Floats  # These are the rows at or above the threshold, as a share of all.
    thresholds: Floats
    recall: Floats
    precision: Floats
    lift: Floats  # This is the precision over the share of positives among all rows.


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


def saving(cost_fp: float, cost_fn: float) -> Callable[[Any], Any]:
    """The objective that is highest where the errors cost least."""
    dearest = max(cost_fp, cost_fn)  # Only their ratio matters, and that cannot overflow.
    return partial(
        metrics.share,
        lambda tp, fp, tn, fn: (
            -(cost_fp / dearest * fp + cost_fn / dearest * fn),
            tp + fp + tn + fn,
        ),
    )


def best_threshold(table: ScoreTable, objective: Callable[[Any], Any]) -> float | None:
    """The highest threshold with the best objective: a score, or infinity to flag no row."""
    nothing = (math.inf, math.inf, 0, 0)
    table = ScoreTable(*map(np.append, table, nothing))
    with np.errstate(under="ignore"):
        values = objective(counts_at_each(table))
        best = np.fmax.reduce(values)
        if math.isnan(best):
            return None
        return float(table.scores[::-1][(values >= best - _TIE * abs(best)).argmax()])


def threshold_for(
    table: ScoreTable,
    squares: ScoreTable,
    metric: str,
    target: float,
    z: float | None,
    counts_at: Callable[[float], tuple[Confusion, Confusion]],
    slack: float,
) -> float | None:
    """The lowest threshold that adds recall and meets the target, or for recall the highest.

    For `predicted_rate`, it is the lowest that meets the target, whether it adds recall or not.
    `counts_at` gives the counts and their squares. It decides the close cases, since its sums of
    weights can differ from the sweep's by `slack`.
    """
    # Only where positives join does recall rise, and the highest threshold wins a tie.
    is_candidate = (table.positives[::-1] > 0) | (metric == "predicted_rate")
    if not is_candidate.any():
        return None
    is_candidate[0] = True

    def at_candidates(sums: ScoreTable) -> Confusion:
        return Confusion._make(np.compress(is_candidate, cell) for cell in counts_at_each(sums))

    counts = at_candidates(table)
    squared = counts if squares is table else at_candidates(squares)
    step = 1 if metric == "recall" else -1
    thresholds = table.scores[::-1][is_candidate][::step]
    margins = _margin(counts, squared, metric, target, z)[::step]
    near, clear = thresholds[margins >= -slack][:_MOST_RECOUNTS], thresholds[margins >= slack]
    # The last candidate is always tried: it has a recall of 1, or else the fewest rows flagged.
    for threshold in (*near.tolist(), *clear[:1].tolist(), thresholds.item(-1)):
        if _margin(*counts_at(threshold), metric, target, z) >= 0:
            return float(threshold)
    return None


def _margin(
    counts: Confusion, squares: Confusion, metric: str, target: float, z: float | None
) -> Any:
    """By how much the target is met, or with `z` met by the Wilson bound."""
    is_limit = metric in ("fpr", "predicted_rate")
    if z is None:
        formula = metrics.false_positive_rate if metric == "fpr" else getattr(metrics, metric)
        value = metrics.share(formula, counts)
    else:
        share = Share.of(metric, counts, squares)
        value = share.high(z) if is_limit else share.low(z)
    return target - value if is_limit else value - target


def best_recall(table: ScoreTable, metric: str, target: float) -> float:
    """The highest recall at any threshold whose `"precision"` or `"fpr"` meets the target."""
    counts = counts_at_each(table)
    meets = _margin(counts, counts, metric, target, None) >= 0
    return float(share_of_last(np.asarray(counts.tp))[meets].max(initial=0))


def gains(table: ScoreTable, bins: int, slack: float) -> Gains:
    """The gains at the lowest score that flags no more than each share. Ties are never split."""
    tp, fp = sweep(table)
    flagged = share_of_last(tp + fp)
    stops = np.unique(flagged.searchsorted(np.arange(1, bins + 1) / bins * (1 + slack), "right"))
    at = stops[stops > 0] - 1
    share, recall = flagged[at], share_of_last(tp[at])
    with np.errstate(all="ignore"):
        lift = recall / share
    columns: list[Any] = [share, table.scores[::-1][at], recall, precisions(tp[at], fp[at]), lift]
    return Gains(*map(frozen, columns))


def kolmogorov_smirnov(table: ScoreTable) -> float:
    if not len(table.scores):
        return math.nan
    gaps = _youden(*sweep(table))
    return float(max(gaps.max(), -gaps.min())) + 0.0  # Adding zero turns -0.0 into 0.0.
