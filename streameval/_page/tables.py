"""The page's full tables."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streameval._metrics.averages import supports
from streameval._page.subject import Subject
from streameval._page.summaries import (
    history_pages,
    main_cells,
    main_headings,
    pages_of,
    period_pages,
    reference_pages,
)
from streameval._reports.layout import Grid, Page, format_mass, format_name, format_share
from streameval._reports.sliced import SlicedReport
from streameval._reports.table import keys_of_view
from streameval._review.sentences import time_text
from streameval._review.status import Scope

# With more rows than this, a page would be slow to open and to sort.
_MOST_ROWS = 3000


def tables_of(subject: Subject) -> Iterator[tuple[str, Sequence[Page]]]:
    """The heading of each section that the reader can open, and its tables."""
    status, model = subject.status, subject.model
    yield "All metrics", [*pages_of(subject.whole), *_further_metrics(model)]
    if isinstance(status.report, SlicedReport):
        yield "Slices", [_slices(status.report)]
    if hasattr(model, "macro") and getattr(model, "per_class", None):
        yield "Classes", [_classes(model)]
    for timeline, checked_for, is_window, _ in subject.checks.timelines:
        is_main = "labels" in checked_for or ("scores" in checked_for and not status.stats)
        if is_window and is_main and timeline.calendar:
            panes = {
                time_text(timeline.calendar, start): status.weighed(report)
                for start, report in zip(timeline.edges[0].tolist(), timeline.reports, strict=True)
                if report.n
            }
            yield "Periods", period_pages(panes)
    if status.periods:
        yield "History" if status.window else "Periods", history_pages(status)
    if status.scopes[0].values():
        yield "Coverage, drift and estimates without labels", [_scopes(status.scopes)]
    for page in (*reference_pages(status), *subject.tables):
        yield page.title, [page._replace(title="")]


def _further_metrics(model: Any) -> list[Page]:
    if not (keys := keys_of_view(model, "finer")):
        return []
    grid = [["metric", "value"], *([key, format_share(getattr(model, key))] for key in keys)]
    return [Page("More metrics", [grid], [] if model.exact else ["These are estimates from bins."])]


def _slices(report: SlicedReport[Any]) -> Page:
    keys = sorted(sorted(report, key=lambda key: -report[key].n)[:_MOST_ROWS])
    grid = [[format_name(report._columns or "slice"), *main_headings(report.overall)]]
    grid += [[format_name(key), *main_cells(report[key])] for key in keys]
    if report.other.n:
        grid.append(["(all others)", *main_cells(report.other)])
    return _of_the_largest(grid, len(report))


def _classes(model: Any) -> Page:
    """The worst class comes first, and those whose value is undefined come last."""
    names, parts = zip(*model.per_class.items(), strict=True)
    sizes, keys = supports(model._listed_counts), keys_of_view(model.macro)
    main_key = "f1" if "f1" in keys else next(iter(keys), "support")
    values = np.nan_to_num([getattr(part, main_key, 0) for part in parts], nan=2)
    grid = [["class", "support", *keys]]
    for at in sorted((-sizes).argsort(kind="stable")[:_MOST_ROWS], key=values.item):
        shares = (format_share(getattr(parts[at], key)) for key in keys)
        grid.append([format_name(names[at]), format_mass(sizes.item(at)), *shares])
    return _of_the_largest(grid, len(parts))


def _of_the_largest(grid: Grid, count: int) -> Page:
    note = f"These are the {_MOST_ROWS:,} largest of {count:,}. --csv has them all."
    return Page("", [grid], [note] if count > _MOST_ROWS else [])


def _scopes(scopes: Sequence[Scope]) -> Page:
    scopes = [scope for scope in scopes if scope.kind != "other"][:_MOST_ROWS]
    keys = [
        key for key in scopes[0].values() if "_bounds" not in key and not key.startswith("class/")
    ]
    grid = [["slice", *keys]]
    for scope in scopes:
        name = "(all rows)" if scope.key is None else format_name(scope.key)
        grid.append([name, *map(_cell, map(scope.values().get, keys))])
    return Page("", [grid], [])


def _cell(value: Any) -> str:
    return "" if value is None else f"{value:,}" if type(value) is int else format_share(value)
