"""The picture of a metric over time."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes

from streameval._inputs.column import shown
from streameval._inputs.keys import read_listed_keys
from streameval._inputs.labels import Label
from streameval._inputs.zones import zone_named
from streameval._reports.intervals import NoInterval
from streameval._reports.paired import PairedReport
from streameval._reports.periods import PeriodsReport
from streameval._reports.sliced import SlicedReport
from streameval._reports.table import value_at
from streameval._wrappers.periods import Periods
from streameval._wrappers.time_window import TimeWindow
from streameval.plot._canvas import Overlay, add_legend, as_text, axes_for, overlays


def history(
    window: Any,
    metric: str = "roc_auc",
    *,
    keys: Iterable[Label | tuple[Label, ...]] | None = None,
    confidence: float = 0.95,
    frequency_weights: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Each pane's metric at the pane's start, in a band that is its confidence interval.

    Args:
        window: `Periods` or their report, a `TimeWindow` or what its `history()` gave, or a
            mapping of names to those.
        metric: A key of the reports' `to_dict()`, or else of their macro average or difference.
        keys: The slices to draw. By default a window of slices is drawn overall.
        confidence: As for `interval`. Where that has none, there is no band.
        frequency_weights: As for `interval`.
        ax: The axes to draw on. By default a new figure is made.

    Returns:
        The axes.

    Raises:
        TypeError: `window` has no history, or `keys` is given and it has no slices.
        ValueError: `metric` names no number of the reports.

    Cost:
        One read of the metric and its interval for each pane.

    Examples:
        >>> import streameval as se
        >>> window = se.TimeWindow(se.BinaryMetrics(), span="2m", step="1m")
        >>> window.update([0, 1], [0.2, 0.9], time=[30, 90])
        >>> history(window, "recall").get_ylabel()
        'recall'
    """
    listed = None if keys is None else _read_keys(keys)
    lines, zone = [], "UTC"
    for overlay in overlays(window, by_period=False):
        panes, zone = _panes(overlay.value)
        starts = np.array([round(start * 1e6) for start, _ in panes], "M8[us]")
        for name, reports in _sliced(overlay, [report for _, report in panes], listed):
            points = [_point(report, metric, confidence, frequency_weights) for report in reports]
            lines.append((name, starts, np.reshape(points, (-1, 3)).T))
    ax = axes_for(ax, f"Time ({zone})", as_text(metric))
    for name, starts, (values, low, high) in lines:
        (line,) = ax.plot(starts, values, marker=".", label=name)
        ax.fill_between(starts, low, high, color=line.get_color(), alpha=0.2, linewidth=0)
        # Empty panes at either end must show as a gap.
        ax.update_datalim([(x, 0) for x in dates.date2num(starts)], updatey=False)
    ax.autoscale_view()
    locator = dates.AutoDateLocator(tz := zone_named(zone))
    ax.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator, tz))
    return add_legend(ax, "best")


def _read_keys(keys: Iterable[Any]) -> Sequence[Any]:
    """A key of several columns is a tuple here, as in a report."""
    listed = list(keys) if isinstance(keys, Iterable) and not isinstance(keys, str) else keys
    are_tuples = isinstance(listed, list) and all(type(key) is tuple for key in listed)
    return list(listed) if are_tuples else read_listed_keys(listed)


def _panes(given: Any) -> tuple[Sequence[Any], str]:
    """Each pane's start and report, and their time zone. An empty pane marks each gap."""
    if isinstance(given, TimeWindow):
        return given.history(), given._codec.arguments["timezone"] or "UTC"
    if isinstance(given := given.compute() if isinstance(given, Periods) else given, PeriodsReport):
        numbers = sorted({*given._states, *(number + 1 for number in list(given._states)[:-1])})
        start, zone = given._calendar.start, given._calendar.timezone
        return [(start(number) / 1e6, given._numbered(number)) for number in numbers], zone
    if not (isinstance(given, list) and all(isinstance(pane, tuple) for pane in given)):
        raise TypeError(
            f"got {shown(given)}, which has no history. Pass a TimeWindow or Periods, such as "
            "a join's accumulator, or what its history() or compute() gave."
        )
    return given, "UTC"


def _sliced(overlay: Overlay, reports: list[Any], keys: Sequence[Label] | None) -> list[Overlay]:
    """The panes' reports of each listed slice, or with no keys those of all rows."""
    is_sliced = all(isinstance(report, SlicedReport) for report in reports)
    if keys is None:
        return [Overlay(overlay.name, [r.overall for r in reports] if is_sliced else reports)]
    if not is_sliced:
        raise TypeError("keys was given, but the window has no slices. Leave it out.")
    return [Overlay(overlay.label(as_text(key)), [r.get(key) for r in reports]) for key in keys]


def _point(report: Any, metric: str, confidence: float, frequency_weights: bool) -> list[float]:
    """The value and its interval."""
    if report is None:
        return [math.nan] * 3
    key = _key_in(report, metric)
    value = value_at(report, key)
    try:
        if isinstance(report, PairedReport) and key == f"difference/{metric}":
            difference = report.difference(metric, confidence, frequency_weights=frequency_weights)
            return list(difference[:3])
        return [value, *report.interval(key, confidence, frequency_weights=frequency_weights)]
    except NoInterval:
        return [value, math.nan, math.nan]


def _key_in(report: Any, metric: str) -> str:
    """A plain name can also be the macro average of classes, or the difference of two models."""
    for key in (metric, f"macro/{metric}", f"difference/{metric}"):
        with suppress(KeyError):
            value_at(report, key)
            return key
    raise ValueError(f"metric is {shown(metric)}: it must name a number of the report.")
