"""The tables that the command shows of a report, as text or as HTML."""

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from streameval._reports.class_distribution import ClassDistributionReport
from streameval._reports.classes import MOST_ROWS
from streameval._reports.distribution import ESTIMATE_CAVEAT
from streameval._reports.intervals import NoInterval
from streameval._reports.layout import Grid, Page, format_name, format_share
from streameval._reports.paired import DIFFERENCE_HEADINGS, PairedReport
from streameval._reports.sliced import SlicedReport, model_of, share_columns, shown_keys
from streameval._reports.table import has_value, key_of, keys_of_view, value_at
from streameval._review.status import Scope, Status, main_estimates
from streameval._review.timeline import overall_of
from streameval._review.values import main_intervals, main_metrics, printed_with_intervals

_MOST_PERIOD_ROWS = 1000
_DRIFTS = ("drift/psi", "drift/ks")


def pages_of(report: Any) -> list[Page]:
    """The report's own tables, then its confidence intervals, and then any groups."""
    if isinstance(report, PairedReport):
        more = [*_titled("Model", report.model), *_titled("Baseline", report.baseline)]
        pages = [report._page(), *more]
    elif isinstance(report, SlicedReport):
        slices = {key: report[key] for key in shown_keys(report)}
        has_intervals = slices and printed_with_intervals(report.other)
        more = [_intervals_page(_intervals_by("slice", slices))] if has_intervals else []
        pages = [report._page(), *more, *_titled("Overall", report.overall)]
    else:
        pages = _pages_of_model(report)
    grouped = getattr(report, "_grouped", None)
    return pages if grouped is None else [*pages, grouped._groups_page()]


def _titled(name: str, report: Any) -> list[Page]:
    first, *rest = pages_of(report)
    return [first._replace(title=f"{name}: {first.title}"), *rest]


def _pages_of_model(report: Any) -> list[Page]:
    page, keys = report._page(), printed_with_intervals(report)
    if not (report.n and keys):
        return [page]
    if reason := why_no_intervals(report):
        return [page._replace(notes=[*page.notes, reason])]
    rows = [[key, format_share(getattr(report, key)), _interval(report, key)] for key in keys]
    grids: list[Grid] = [[["metric", "value", "interval"], *rows]]
    if 0 < len(classes := getattr(report, "per_class", {})) <= MOST_ROWS:
        grids.append(_intervals_by("class", classes))
    return [page, _intervals_page(*grids)]


def why_no_intervals(report: Any) -> str:
    """A sentence if the report's weights allow no confidence intervals, and otherwise ""."""
    try:
        for key in [*printed_with_intervals(report), *keys_of_view(report, "share")][:1]:
            report.interval(key)
    except NoInterval as error:
        return f"There are no confidence intervals: {error.reason}"
    return ""


def _intervals_page(*grids: Grid) -> Page:
    return Page("95% confidence intervals", list(grids), [])


def _intervals_by(noun: str, parts: Mapping[Any, Any]) -> Grid:
    keys = printed_with_intervals(next(iter(parts.values())))
    keys = [key for key in keys if key in ("roc_auc", "precision", "recall")] or keys
    rows = [[format_name(name), *(_interval(parts[name], key) for key in keys)] for name in parts]
    return [[noun, *keys], *rows]


def _interval(report: Any, metric: str) -> str:
    with suppress(NoInterval):
        return _format_interval(*report.interval(metric))
    return ""


def _format_interval(low: float, high: float) -> str:
    return "undefined" if math.isnan(low) else f"{format_share(low)} to {format_share(high)}"


def main_headings(report: Any) -> list[str]:
    """The headings of a table that has a row for each of many such reports."""
    if isinstance(report, ClassDistributionReport):
        return ["rows", *(f"predicted as {name}" for name in share_columns(report)[0])]
    if isinstance(report, PairedReport):
        first, *rest = DIFFERENCE_HEADINGS
        keys = report._main_metrics[:1]
        return ["rows", *(name for key in keys for name in (f"{key}: {first}", *rest))]
    return ["rows", *(heading for key in main_metrics(report) for heading in (key, "interval"))]


def main_cells(report: Any) -> list[str]:
    """The report's cells under `main_headings`."""
    cells = [f"{report.n:,}"]
    if isinstance(report, ClassDistributionReport):
        return cells + share_columns(report)[1](report)
    if isinstance(report, PairedReport):
        return cells + [cell for key in report._main_metrics[:1] for cell in report._row(key)]
    intervals = main_intervals(report)
    for key in main_metrics(report):
        interval = _format_interval(*intervals[key]) if key in intervals else ""
        cells += format_share(value_at(report, key)), interval
    return cells


def history_pages(status: Status) -> list[Page]:
    return period_pages({name: period.report for name, period in status.periods.items()})


def period_pages(reports: Mapping[str, Any]) -> list[Page]:
    """A table by period, and one by period and slice if there are slices."""
    if not reports:
        return []
    first = next(iter(reports.values()))
    example = overall_of(first)

    def page(columns: list[str], parts: list[tuple[list[str], Any]]) -> Page:
        title = f"By {' and '.join(columns)}"
        if not isinstance(example, ClassDistributionReport):
            title += ", with 95% confidence intervals"
        rows = [[*names, *main_cells(part)] for names, part in parts[-_MOST_PERIOD_ROWS:]]
        cut = f"These are the last {len(rows):,} of {len(parts):,} rows. --csv and --json have all."
        grid = [[*columns, *main_headings(example)], *rows]
        return Page(title, [grid], [cut] if len(rows) < len(parts) else [])

    pages = [page(["period"], [([name], overall_of(report)) for name, report in reports.items()])]
    if isinstance(first, SlicedReport):
        parts = [
            ([name, format_name(key)], report[key])
            for name, report in reports.items()
            for key in shown_keys(report)
        ]
        pages.append(page(["period", "slice"], parts))
    return pages


def reference_pages(status: Status) -> list[Page]:
    """The drift, and each estimate beside the value that any labels give."""
    whole, *parts = status.scopes
    if status.reference is None or "drift/psi" not in (values := whole.values()):
        return []
    estimated = main_estimates(values)
    measured = [key for key in estimated if has_value(model_of(whole.report), key)]
    keys = list(_DRIFTS)
    for key in estimated:
        keys += [key, f"estimate/{key}"] if key in measured else [f"estimate/{key}"]

    def row(name: Any, scope: Scope) -> list[str]:
        found = scope.values()
        found |= {key: value_at(model_of(scope.report), key) for key in measured if scope.rows}
        return [format_name(name), *(format_share(found.get(key, math.nan)) for key in keys)]

    slices = {scope.key: scope for scope in parts if scope.reference is not None}
    shown = [key for key in shown_keys(status.report) if key in slices] if slices else []
    periods = list(status.periods.items())[-_MOST_PERIOD_ROWS:]
    tables = {
        "slice": [row(key, slices[key]) for key in shown],
        "period": [row(name, period.scopes[0]) for name, period in periods],
        "total": [row("overall", whole)],
    }
    grids: list[Grid] = [[[noun, *keys], *rows] for noun, rows in tables.items() if rows]
    notes = [f"An estimate uses no labels. {ESTIMATE_CAVEAT}"] if estimated else []
    if status.unlabelled_source is not None:
        notes.append("Drift and estimates are of the newest predictions, with a label or not.")
    if parts and not slices:
        notes.append("The reference has no such slices, so only all rows are compared with it.")
    if classes := getattr(whole.scores, "classes", ()):
        drifts = {
            name: [values[f"class/{key_of(name)}/{key}"] for key in _DRIFTS] for name in classes
        }
        worst = sorted(drifts, key=lambda name: -drifts[name][0])[:MOST_ROWS]
        rows = [[format_name(name), *map(format_share, drifts[name])] for name in worst]
        grids.append([["class", *_DRIFTS], *rows])
        notes.append("The drift of several classes is that of the one that has moved most.")
    return [Page("Against the reference", grids, notes)]
