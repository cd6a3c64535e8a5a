"""What a printed report of slices shows, and in which order."""

import math
from typing import TYPE_CHECKING, Any

from streameval._reports.binary import BinaryReport
from streameval._reports.flat import BOUNDED
from streameval._reports.layout import (
    Page,
    format_bounds,
    format_count,
    format_name,
    format_rows,
    format_share,
)
from streameval._reports.parts import PrecisionRecall

if TYPE_CHECKING:
    from streameval._reports.sliced import SlicedReport

MOST_SLICES = 60


def headline(report: Any) -> Any:
    """The part of any report that has one precision, recall and F1, and if ranked one AUC."""
    return report if isinstance(report, BinaryReport) else report.macro


def shown_keys(report: "SlicedReport") -> list[Any]:
    return sorted(sorted(report, key=lambda key: -report[key].n)[:MOST_SLICES])


def sliced_page(report: "SlicedReport") -> Page:
    overall, notes = report.overall, []
    is_ranked = hasattr(overall, "exact")
    fields = (*(BOUNDED if is_ranked else ()), *PrecisionRecall._FIELDS)
    is_estimate = is_ranked and not overall.exact

    def row(name: str, part: Any) -> list[str]:
        view = headline(part)
        shares = [*(getattr(view, field) for field in fields), part.accuracy]
        bounds = [format_bounds(*view.roc_auc_bounds)] if is_estimate else []
        return [name, f"{part.n:,}", *map(format_share, shares), *bounds]

    keys = shown_keys(report)
    if len(keys) < len(report):
        notes.append(f"These are the {MOST_SLICES} largest slices. to_dict() has them all.")
    headings = ["rows", *fields, "accuracy", *(["roc_auc bounds"] if is_estimate else [])]
    slices = [["slice", *headings], *(row(format_name(key), report[key]) for key in keys)]
    totals = [["total", *headings], row("overall", overall)]
    if report.other.n:
        totals.append(row("other", report.other))
        notes.append("other has the rows of the keys past max_slices.")
    if not isinstance(overall, BinaryReport):
        notes.append("All but accuracy are macro averages.")
    if is_ranked:
        undefined = sum(math.isnan(headline(part).roc_auc) for part in report.values())
        left_out = f", leaving out {format_count(undefined, 'slice', 'slices')} with no AUC"
        notes.append(f"group_auc is {format_share(report.group_auc)}{left_out * bool(undefined)}.")
    if is_estimate:
        notes.append(
            "Scores are gathered in bins, so the AUCs and average_precision are estimates."
        )
    title = format_rows(report.n, report.total_weight)
    return Page(f"{title}, {format_count(len(report), 'slice', 'slices')}", [slices, totals], notes)
