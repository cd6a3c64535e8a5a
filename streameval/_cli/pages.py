"""The tables that the command shows of a report, as text or as HTML."""

import math
from typing import Any

from streameval._reports.classes import MOST_ROWS
from streameval._reports.layout import Grid, Page, format_name, format_share
from streameval._reports.sliced import SlicedReport, shown_keys


def pages_of(report: Any) -> list[Page]:
    """With confidence intervals, unless there are weights."""
    if isinstance(report, SlicedReport):
        own, *rest = pages_of(report.overall)
        slices = {key: report[key] for key in shown_keys(report)}
        grids = [] if _is_weighted(report) or not slices else [_intervals("slice", slices)]
        overall = own._replace(title=f"Overall: {own.title}")
        return [report._page(), *_interval_page(grids), overall, *rest]
    page = report._page()
    if _is_weighted(report) or not report.n:
        return [page]
    rows = [[m, format_share(getattr(report, m)), _interval(report, m)] for m in report._INTERVALS]
    grids = [[["metric", "value", "interval"], *rows]]
    if 0 < len(classes := getattr(report, "per_class", {})) <= MOST_ROWS:
        grids.append(_intervals("class", classes))
    return [page, *_interval_page(grids)]


def _is_weighted(report: Any) -> bool:
    return isinstance(report.total_weight, float)


def _interval_page(grids: list[Grid]) -> list[Page]:
    return [Page("95% confidence intervals", grids, [])] if grids else []


def _intervals(noun: str, views: Any) -> Grid:
    offered = next(iter(views.values()))._INTERVALS
    metrics = [m for m in ("roc_auc", "precision", "recall") if m in offered] or list(offered)
    rows = [[format_name(name), *(_interval(v, m) for m in metrics)] for name, v in views.items()]
    return [[noun, *metrics], *rows]


def _interval(view: Any, metric: str) -> str:
    low, high = view.interval(metric)
    return "undefined" if math.isnan(low) else f"{format_share(low)} to {format_share(high)}"
