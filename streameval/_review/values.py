"""Reads numbers from reports: single ones, and the flat dictionary of `--json` and the gates."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from streameval._metrics.counts import ratio
from streameval._reports.binary import BinaryReport
from streameval._reports.distribution import DistributionReport
from streameval._reports.intervals import NoInterval
from streameval._reports.paired import PairedReport
from streameval._reports.sliced import SlicedReport
from streameval._reports.table import Incomplete, all_values, has_value, key_of, keys_of_view, under
from streameval._review.status import Observed, Status
from streameval._state.threads import map_threaded

_WITH_INTERVALS = ("roc_auc", "accuracy", "precision", "recall", "specificity")


def values_of(status: Status, with_periods: bool, with_intervals: bool = False) -> dict[str, float]:
    """All that a status knows, by key. The periods' values always come with their intervals."""
    values = (_with_intervals if with_intervals else all_values)(status.report) | status.values()
    values |= _period_values(status.periods) if with_periods else {}
    for prefix, missed in status.missed_in.items():
        if prefix:  # This slice or period lacks some labels, and so may have no rows at all.
            rows = values.get(f"{prefix}n", 0)
            values[f"{prefix}coverage"] = rows / (rows + missed)
    return values


def _period_values(periods: Mapping[str, Observed]) -> dict[str, float]:
    rows = sum(period.report.n for period in periods.values())
    each = map_threaded(lambda period: _with_intervals(period.report), list(periods.values()), rows)
    values: dict[str, float] = {}
    for (name, period), of_report in zip(periods.items(), each, strict=True):
        values |= under(f"period/{name}", of_report | period.values())
    return values


def _with_intervals(report: Any) -> dict[str, float]:
    """`all_values`, and the intervals and gaps of the metrics that a printed report leads with."""
    values, parts = all_values(report), {"": report}
    if isinstance(report, SlicedReport):
        parts = {f"slice/{key_of(key)}/": part for key, part in report.items()}
        parts["overall/"] = report.overall
        values |= main_gaps(report)
    for prefix, part in parts.items():
        for key, (low, high) in main_intervals(part, printed_with_intervals(part)).items():
            values |= under(f"{prefix}{key}", {"low": low, "high": high})
    return values


def main_metrics(report: Any) -> list[str]:
    """The few metrics that stand for a report in a table of many."""
    keys = ["accuracy", "macro/f1"] if hasattr(report, "accuracy") else ["macro/roc_auc"]
    if isinstance(report, BinaryReport):
        keys = ["roc_auc", "precision", "recall"]
    elif isinstance(report, DistributionReport):
        keys = ["predicted_rate", "mean"]
    return [key for key in keys if has_value(report, key)]


def printed_with_intervals(report: Any) -> list[str]:
    return [key for key in _WITH_INTERVALS if key in keys_of_view(report)]


def main_intervals(
    report: Any, more: Sequence[str] = (), keeps_table: bool = False
) -> dict[str, tuple[float, float]]:
    """The intervals of the main metrics and of `more`, where they have one.

    The report's table of scores is large. So it is kept only for a caller that will read on.
    """
    if isinstance(report, PairedReport):
        return {
            f"difference/{key}": report._plain_difference(key)[1:3] for key in report._main_metrics
        }
    intervals: dict[str, tuple[float, float]] = {}
    for key in dict.fromkeys([*main_metrics(report), *more]):
        with suppress(NoInterval):
            intervals[key] = report.interval(key)
    if isinstance(report, BinaryReport) and not keeps_table:
        report._ranking.forget_table()
    return intervals


def main_gaps(report: SlicedReport[Any]) -> dict[str, float]:
    """The gaps between the slices in the main metrics, unless some rows have no slice."""
    keys = [] if isinstance(report.other, PairedReport) else main_metrics(report.other)
    with suppress(Incomplete):
        return {f"gap/{key}": report.gap(key) for key in keys}
    return {}


def metric_of(report: Any, metric: Any, label: Any = None) -> float:
    """A metric of one model's report, or of one class in it. A class that it lacks has no rows."""
    part = report if label is None else report.per_class.get(label)
    if part is None:
        return 0.0 if metric in ("observed_rate", "predicted_rate") else math.nan
    if metric == "observed_rate":
        return ratio(part._counts.positives, part._counts.total)
    return float(getattr(part, metric, math.nan))


def commonest_mistake(report: Any, label: Any) -> tuple[Any, float] | None:
    """The class that this one is most often taken for, and the share of its rows that are."""
    truth, predicted, masses, _ = report._cells.within(len(report.classes))
    is_of_class = truth == report.classes.index(label)
    if not len(wrong := np.flatnonzero(is_of_class & (truth != predicted))):
        return None
    at = wrong[masses[wrong].argmax()]
    return report.classes[predicted[at]], float(masses[at] / masses[is_of_class].sum())
