"""What a page is about: a review, its report by slice, and the metrics that it leads with."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from streameval._inputs.calendar import Calendar
from streameval._reports.binary import BinaryReport
from streameval._reports.intervals import NoInterval
from streameval._reports.layout import Page
from streameval._reports.sliced import SlicedReport, has_ranking, model_of
from streameval._reports.table import cached, has_value, value_at
from streameval._review.checks.run import Checks
from streameval._review.judgement import Judgement
from streameval._review.sentences import rounded, time_text
from streameval._review.status import Status
from streameval._review.timeline import overall_of

# Each metric has its name in a sentence, and what it means to someone who has not read the manual.
METRIC_WORDS = {
    "roc_auc": ("AUC", "How well it ranks. 0.5 is chance, and 1 is perfect."),
    "precision": ("precision", "The share of flagged rows that are positive."),
    "recall": ("recall", "The share of positive rows that are flagged."),
    "accuracy": ("accuracy", "The share of rows predicted wholly right."),
    "macro/f1": ("macro F1", "Precision and recall together, with each class counting alike."),
    "macro/roc_auc": ("macro AUC", "How well it ranks each class. 0.5 is chance."),
    "predicted_rate": ("share flagged", "The share of rows that reach the threshold."),
    "mean": ("mean score", "In the score's own units."),
}


class Point(NamedTuple):
    """A metric's value and its 95% confidence interval. Any of them can be NaN."""

    value: float = math.nan
    low: float = math.nan
    high: float = math.nan

    def __str__(self) -> str:
        interval = f" ({rounded(self.low)} to {rounded(self.high)})"
        return rounded(self.value) + interval * (not math.isnan(self.low))


def point_of(report: Any, key: str) -> Point:
    value = value_at(report, key)
    with suppress(NoInterval):
        return Point(value, *report.interval(key))
    return Point(value)


def dates_text(calendar: Calendar, start: int, stop: int) -> str:
    first, last = time_text(calendar, start), time_text(calendar, stop, is_end=True)
    dates = first if first == last else f"{first} to {last}"
    is_plain = calendar.has_whole_days and calendar.timezone == "UTC"
    return dates if is_plain else f"{dates} {calendar.timezone}"


@dataclass(frozen=True)
class Subject:
    """All that a page shows."""

    review: Judgement
    source: str = ""  # This says which files and columns the command read.
    failures: Sequence[str] = ()  # There is a line for each of the command's gates that failed.
    notes: Sequence[str] = ()
    tables: Sequence[Page] = ()
    is_live: bool = False

    @property
    def status(self) -> Status:
        return self.review._status

    @cached
    def whole(self) -> Any:
        """The report of all rows, which may be of two models."""
        return overall_of(self.status.report)

    @property
    def checks(self) -> Checks:
        return self.review._checks

    @cached
    def model(self) -> Any:
        return model_of(self.whole)

    @cached
    def slices(self) -> dict[Any, Any]:
        """The model's report of each slice that has rows."""
        report = self.status.report
        parts = report.items() if isinstance(report, SlicedReport) else ()
        return {key: model_of(part) for key, part in parts if part.n}

    @cached
    def main_metrics(self) -> list[str]:
        """The metrics that get a card. Slices and periods are drawn by the first."""
        model = self.model
        keys = ["accuracy", "macro/f1", "macro/roc_auc", "predicted_rate", "mean"]
        if isinstance(model, BinaryReport):
            has_auc = has_ranking(model) and not (model.n and math.isnan(model.roc_auc))
            first = "accuracy" if hasattr(model, "accuracy") and not has_auc else "roc_auc"
            keys = [first, "precision", "recall", "predicted_rate"]
        models = getattr(self.whole, "_reports", [model])
        return [key for key in keys if all(_has(report, key) for report in models)]

    def dates_of(self, accumulator: Any) -> str:
        """The dates that an accumulator's report covers, or "" if it has no times."""
        if not hasattr(codec := accumulator and accumulator._codec, "calendar"):
            return ""
        if hasattr(accumulator, "_edges"):
            edges = accumulator._edges(self.status.now)
        else:
            numbers = accumulator._snapshot().state.panes
            edges = numbers and codec.calendar.starts([min(numbers), max(numbers) + 1]).tolist()
        return dates_text(codec.calendar, *edges) if edges else ""


def _has(report: Any, key: str) -> bool:
    return hasattr(report, key.partition("/")[0]) and has_value(report, key)
