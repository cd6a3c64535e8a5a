"""What a printed report of several classes or labels shows, and in which order."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from streameval._inputs.labels import Label
from streameval._metrics import averages
from streameval._reports.classes import AVERAGES, RankedAverages
from streameval._reports.flat import BOUNDED
from streameval._reports.layout import (
    Grid,
    Page,
    format_bounds,
    format_count,
    format_mass,
    format_name,
    format_rows,
    format_share,
)
from streameval._reports.parts import PrecisionRecall
from streameval._state.confusion import ClassCounts, unstacked

if TYPE_CHECKING:
    from streameval._reports.matrix import MatrixReport
    from streameval._reports.multilabel import MultilabelReport

MOST_ROWS = 40
ROWS_OF_MANY = 20
MOST_MATRIX_CLASSES = 10
MOST_NAMES = 10


def matrix_page(report: "MatrixReport[Any]") -> Page:
    top_k = getattr(report, "top_k_accuracy", {})
    shares = {f"top_{k}_accuracy": share for k, share in top_k.items()}
    title, grids, notes = _page(report, report._listed_counts, ("class", "classes"), shares)
    if 0 < len(report.classes) <= MOST_MATRIX_CLASSES:
        names = list(map(format_name, report.classes))
        rows = zip(names, report.confusion_matrix.tolist(), strict=True)
        cells = [[name, *map(format_mass, row)] for name, row in rows]
        grids = [*grids, [["truth \\ predicted", *names], *cells]]
    ignored = report._class_list.ignored
    if ignored is not None and (misses := unstacked(report._all_counts)[ignored].fp):
        notes = [*notes, f"Predictions of ignore_label count as misses: {format_mass(misses)}."]
    return Page(title, grids, notes)


def multilabel_page(report: "MultilabelReport") -> Page:
    page = _page(report, report._counts, ("label", "labels"), {})
    return page._replace(title=f"{page.title}, threshold {report.threshold}")


def _page(
    report: "MatrixReport[Any] | MultilabelReport",
    counts: ClassCounts,
    noun: tuple[str, str],
    more: dict[str, float],
) -> Page:
    names, parts = report.classes, report._parts
    supports = averages.supports(counts).tolist()
    is_ranked = isinstance(report, RankedAverages)
    fields = (*PrecisionRecall._FIELDS, *(BOUNDED if is_ranked else ()))
    means = [(name, getattr(report, name)) for name in AVERAGES]

    def shares(view: object) -> list[str]:
        return [format_share(getattr(view, field)) for field in fields]

    shown, notes = list(range(len(names))), []
    if len(shown) > MOST_ROWS:
        shown.sort(key=lambda at: (_nan_last(parts[at].f1), -supports[at]))
        del shown[ROWS_OF_MANY:]
        notes.append(
            f"These are the {ROWS_OF_MANY} {noun[1]} with the lowest F1. "
            f"per_class and to_dict() have all {len(names):,}."
        )
    summary = {name: getattr(report, name) for name in report._SUMMARY} | more
    per_class = [
        [format_name(names[at]), *shares(parts[at]), format_mass(supports[at])] for at in shown
    ]
    grids: list[Grid] = [
        [["metric", "value"], *([name, format_share(value)] for name, value in summary.items())],
        [["average", *fields], *([name, *shares(view)] for name, view in means)],
        [[noun[0], *fields, "support"], *per_class],
    ]

    left_out = {"Averages": ("neither seen nor predicted", averages.is_averaged(counts).tolist())}
    for field in BOUNDED if is_ranked else ():
        is_defined = [not math.isnan(getattr(part, field)) for part in parts]
        left_out[f"Macro and weighted {field}"] = "undefined there", is_defined
    for subject, (reason, is_included) in left_out.items():
        missing = [name for name, included in zip(names, is_included, strict=True) if not included]
        if report.n and missing:
            how_many = format_count(len(missing), *noun)
            notes.append(f"{subject} leave out {how_many} ({reason}): {_listed(missing)}.")

    if isinstance(report, RankedAverages) and not report.exact:
        bounds = [
            [name, *(format_bounds(*getattr(view, f"{field}_bounds")) for field in BOUNDED)]
            for name, view in means
        ]
        grids.insert(2, [["bounds", *BOUNDED], *bounds])
        notes.append(
            "Scores are gathered in bins, so roc_auc, average_precision and the curves are "
            f"estimates. per_class has each {noun[0]}'s bounds. The rest here is exact."
        )
    title = f"{format_rows(report.n, report.total_weight)}, {format_count(len(names), *noun)}"
    return Page(title, grids, notes)


def _nan_last(value: float) -> float:
    return math.inf if math.isnan(value) else value


def _listed(names: Sequence[Label]) -> str:
    rest = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    return ", ".join(map(format_name, names[:MOST_NAMES])) + rest
