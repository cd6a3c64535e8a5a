"""What a printed binary report shows, and in which order."""

from typing import TYPE_CHECKING

from streameval._metrics import averages
from streameval._reports.flat import BOUNDED
from streameval._reports.layout import Page, format_bounds, format_mass, format_rows, format_share
from streameval._reports.parts import ClassReport
from streameval._state.confusion import stacked

if TYPE_CHECKING:
    from streameval._reports.binary import BinaryReport

SUMMARY = (
    *BOUNDED,
    "accuracy",
    "balanced_accuracy",
    "specificity",
    "fpr",
    "mcc",
    "kappa",
)
_CLASSES = ("positive", "negative")
PARTS = (*_CLASSES, "macro", "micro", "weighted")


def binary_page(report: "BinaryReport") -> Page:
    title = format_rows(report.n, report.total_weight)
    summary = [["metric", "value"]]
    summary += [[name, format_share(getattr(report, name))] for name in SUMMARY]
    classes = [["class", *ClassReport._FIELDS]]
    for name in PARTS:
        part = getattr(report, name)
        shares = map(format_share, (part.precision, part.recall, part.f1))
        classes.append([name, *shares, format_mass(part.support) if name in _CLASSES else ""])
    matrix = [
        ("truth", "predicted positive", "predicted negative"),
        ("positive", format_mass(report.tp), format_mass(report.fn)),
        ("negative", format_mass(report.fp), format_mass(report.tn)),
    ]
    notes = [
        f"The averages leave out the {name} class: it neither occurs nor was predicted."
        for name, is_in in zip(
            _CLASSES, averages.is_averaged(stacked(report._classes)), strict=True
        )
        if report.n and not is_in
    ]
    if not report.exact:
        summary[0].append("bounds")
        for row in summary[1:]:
            is_bounded = row[0] in BOUNDED
            row.append(format_bounds(*getattr(report, f"{row[0]}_bounds")) if is_bounded else "")
        notes.append(
            f"Scores are gathered in {len(report._tally.table().scores):,} bins, so the values "
            "with bounds and the curves are estimates. The rest here is exact."
        )
    return Page(f"{title}, threshold {report.threshold}", [summary, classes, matrix], notes)
