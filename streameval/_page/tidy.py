"""Any report as a tidy CSV table: one value in each row, and each of its names in a column."""

import csv
import io
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from streameval._reports.sliced import SlicedReport
from streameval._reports.table import all_values, flat_values, key_of
from streameval._review.status import Observed, Status
from streameval._review.timeline import overall_of
from streameval._review.values import main_gaps, main_intervals, printed_with_intervals

# A spreadsheet would run a cell that starts like this as a formula, unless it is just a number.
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")
_CLASS = re.compile(r"((?:model/|baseline/)?)class/([^/]*)/(.*)", re.DOTALL)
_FIXED_COLUMNS = ("period", "scope", "class", "metric", "value", "low", "high")


def tidy_table(status: Status) -> bytes:
    """A cell is empty where its column does not apply, or its value is undefined."""
    report = status.report
    key_columns = list(report._columns or ["slice"]) if isinstance(report, SlicedReport) else []
    headings = [f"slice {name}" if name in _FIXED_COLUMNS else name for name in key_columns]
    lines = [_cells(*_FIXED_COLUMNS[:2], *headings, *_FIXED_COLUMNS[2:])[:-1] + "\r\n"]
    for period, observed in (("", status), *status.periods.items()):
        lines += _of_period(period, observed, len(key_columns))
    # Without the byte order mark, Excel takes the text for another encoding.
    return "".join(lines).encode("utf-8-sig", "backslashreplace")


def _of_period(period: str, observed: Observed, key_columns: int) -> list[str]:
    report, lines = observed.report, []
    if isinstance(report, SlicedReport):
        values = flat_values(report) | main_gaps(report)
        across_slices = {
            key: values[key] for key in values if key.startswith(("group_auc", "gap/"))
        }
        lines += _lines(_cells(period, "overall", *[""] * key_columns), across_slices)
    for scope in observed.scopes:
        key = scope.key if type(scope.key) is tuple else [scope.key] * key_columns
        start = _cells(period, scope.kind, *key)
        part = overall_of(report) if scope.kind == "overall" else scope.report
        if part is not None and (scope.kind != "other" or part.n):
            lines += _of_report(start, part)
        lines += _lines(start, scope.values(), classes=_classes(scope.scores))
    return lines


def _of_report(start: str, report: Any) -> list[str]:
    intervals = main_intervals(report, printed_with_intervals(report), keeps_table=True)
    values = all_values(report)
    for key in intervals:  # A paired report has its intervals among its values too.
        values.pop(f"{key}/low", None)
        values.pop(f"{key}/high", None)
    models = [getattr(report, name, report) for name in ("model", "baseline")]
    return _lines(start, values, intervals, _classes(*models))


def _classes(*models: Any) -> dict[str, Any]:
    return {key_of(name): name for model in models for name in getattr(model, "classes", ())}


def _lines(
    start: str,
    values: Mapping[str, float],
    intervals: Mapping[str, tuple[float, float]] = {},
    classes: Mapping[str, Any] = {},
) -> list[str]:
    """A line for each value, after the cells in `start`.

    Only names can need quotes, and so the numbers, which are most of the work, skip `csv`.
    """
    lines = []
    for key, value in values.items():
        found = classes and _CLASS.fullmatch(key)
        names = _cells(classes[found[2]]) + found[1] + found[3] if found else f",{key}"
        ends = ",".join(map(_number, intervals[key])) if key in intervals else ","
        lines.append(f"{start}{names},{_number(value)},{ends}\r\n")
    return lines


def _number(value: float) -> str:
    return str(+value) if value == value else ""  # The plus turns True into 1.


@lru_cache(1 << 12, typed=True)
def _cells(*names: Any) -> str:
    """The names as cells of a line, each followed by a comma."""
    safe = (
        f"'{name}" if isinstance(name, str) and _FORMULA.match(name) else name for name in names
    )
    csv.writer(line := io.StringIO()).writerow([*safe, ""])
    return line.getvalue().removesuffix("\r\n")
