"""The tables that the command shows of a report, as text or as HTML."""

import math
from typing import Any

from streameval._reports.classes import MOST_ROWS
from streameval._reports.layout import Grid, Page, format_name, format_share
from streameval._reports.paired import PairedReport
from streameval._reports.sliced import SlicedReport, shown_keys
from streameval._reports.table import keys_of_view

_WITH_INTERVALS = ("roc_auc", "accuracy", "precision", "recall", "specificity")


def pages_of(report: Any) -> list[Page]:
    """With confidence intervals, unless there are weights."""
    if isinstance(report, PairedReport):
        return [
            report._page(),
            *_titled("Model", report.model),
            *_titled("Baseline", report.baseline),
        ]
    if isinstance(report, SlicedReport):
        slices = {key: report[key] for key in shown_keys(report)}
        has_intervals = slices and not _is_weighted(report) and _offered(report.other)
        grids = [_intervals("slice", slices)] if has_intervals else []
        return [report._page(), *_interval_page(grids), *_titled("Overall", report.overall)]
    page = report._page()
    if _is_weighted(report) or not report.n:
        return [page]
    rows = [[m, format_share(getattr(report, m)), _interval(report, m)] for m in _offered(report)]
    grids = [[["metric", "value", "interval"], *rows]]
    if 0 < len(classes := getattr(report, "per_class", {})) <= MOST_ROWS:
        grids.append(_intervals("class", classes))
    return [page, *_interval_page(grids)]


def _titled(name: str, report: Any) -> list[Page]:
    own, *rest = pages_of(report)
    return [own._replace(title=f"{name}: {own.title}"), *rest]


def _offered(view: Any) -> list[str]:
    return [key for key in _WITH_INTERVALS if key in keys_of_view(view)]


def _is_weighted(report: Any) -> bool:
    return isinstance(report.total_weight, float)


def _interval_page(grids: list[Grid]) -> list[Page]:
    return [Page("95% confidence intervals", grids, [])] if grids else []


def _intervals(noun: str, views: Any) -> Grid:
    offered = _offered(next(iter(views.values())))
    metrics = [m for m in offered if m in ("roc_auc", "precision", "recall")] or offered
    rows = [[format_name(name), *(_interval(v, m) for m in metrics)] for name, v in views.items()]
    return [[noun, *metrics], *rows]


def _interval(view: Any, metric: str) -> str:
    low, high = view.interval(metric)
    return "undefined" if math.isnan(low) else f"{format_share(low)} to {format_share(high)}"
