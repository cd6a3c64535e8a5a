"""Metrics of the order of the scores, over all thresholds."""

import math
from bisect import bisect_left
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval._state.counts import Masses
from streameval._state.pairs import Exact, weighted_mean
from streameval._state.table import ScoreTable

Floats: TypeAlias = NDArray[np.float64]


class RocCurve(NamedTuple):
    """`(0, 0, inf)`, then one point per distinct score, highest first."""

    fpr: Floats
    tpr: Floats
    thresholds: Floats


class PrCurve(NamedTuple):
    """One point per distinct score, highest first."""

    precision: Floats
    recall: Floats
    thresholds: Floats


def roc_auc(pairs: tuple[Exact, Exact]) -> float:
    """`pairs` has the points that positives won against negatives, and the most possible."""
    points, possible = pairs
    return float(points / possible) if possible else math.nan


def roc_curve(table: ScoreTable) -> RocCurve:
    tp, fp = sweep(table)
    return RocCurve(
        frozen(np.append(0.0, share_of_last(fp))),
        frozen(np.append(0.0, share_of_last(tp))),
        frozen(np.append(math.inf, table.scores[::-1])),
    )


def gini(pairs: tuple[Exact, Exact]) -> float:
    points, possible = pairs
    return roc_auc((2 * points - possible, possible))


def partial_roc_auc(curve: RocCurve, max_fpr: float, standardized: bool) -> float:
    """The area up to `max_fpr`. McClish's standard form is 0.5 for chance, and 1 at best."""
    fpr, tpr, _ = curve
    if len(fpr) == 1 or math.isnan(fpr[-1] + tpr[-1]):
        return math.nan
    stop = int(fpr.searchsorted(max_fpr))
    with np.errstate(under="ignore"):
        reach = (max_fpr - fpr[stop - 1]) / (fpr[stop] - fpr[stop - 1])
        heights = np.append(tpr[:stop], tpr[stop - 1] + reach * (tpr[stop] - tpr[stop - 1]))
        mean_tpr = float(np.trapezoid(heights, np.append(fpr[:stop] / max_fpr, 1)))
    if not standardized:
        return mean_tpr * max_fpr
    return 0.5 * (1 + (mean_tpr - max_fpr / 2) / (1 - max_fpr / 2))


def equal_error_rate(table: ScoreTable) -> float:
    """Where the ROC curve has as large a share of false positives as of false negatives."""
    if not (table.positives.any() and table.negatives.any()):
        return math.nan
    tp, fp = sweep(table)

    def rates(at: int) -> tuple[float, float]:
        """The FPR after that many bins, and by how much it exceeds the false negative rate."""
        fpr, tpr = (side.item(at - 1) / side.item(-1) if at else 0.0 for side in (fp, tp))
        return fpr, fpr + tpr - 1

    crossing = bisect_left(range(len(tp) + 1), 0.0, key=lambda at: rates(at)[1])
    (start, below), (stop, above) = rates(crossing - 1), rates(crossing)
    return start + (stop - start) * below / (below - above)


def pr_curve(table: ScoreTable) -> PrCurve:
    tp, fp = sweep(table)
    return PrCurve(
        frozen(precisions(tp, fp)),
        frozen(share_of_last(tp)),
        frozen(table.scores[::-1].astype(np.float64)),
    )


def average_precision(table: ScoreTable) -> float:
    """The mean, over the positives, of the precision at each one's own score."""
    return mean_over_positives(table, precisions(*sweep(table)))


def mean_over_positives(table: ScoreTable, descending: Floats) -> float:
    """The mean of one value per bin, weighted by the bin's positives."""
    return weighted_mean(descending, table.positives[::-1]) if table.positives.any() else math.nan


def sweep(table: ScoreTable) -> tuple[Masses, Masses]:
    """True and false positives with each score as the threshold, highest first."""
    return table.positives[::-1].cumsum(), table.negatives[::-1].cumsum()


def precisions(tp: Masses, fp: Masses) -> Floats:
    return _divide(tp, tp + fp)


def share_of_last(cumulative: Masses) -> Floats:
    return _divide(cumulative, cumulative[-1:])


def _divide(parts: Masses, wholes: Masses) -> Floats:
    with np.errstate(invalid="ignore", under="ignore"):
        shares: Floats = parts / wholes
    return shares


def frozen(values: Floats) -> Floats:
    values.flags.writeable = False
    return values
