"""What the checks find: first as an `Incident`, and once it has its sentence as a `Finding`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from datetime import datetime
from typing import Any, NamedTuple

from streameval._inputs.calendar import Calendar
from streameval._inputs.times import EARLIEST, LATEST

# The most urgent comes first.
KINDS = (
    "rows_stopped",
    "labels_stopped",
    "unmatched_labels",
    "rows_lost",
    "shard",
    "checkpoint",
    "input",
    "below_estimate",
    "fall",
    "below_reference",
    "one_class",
    "chance",
    "never_predicted",
    "collapsed_class",
    "behind_baseline",
    "weak_slice",
    "base_rate",
    "calibration",
    "drift",
)


class Finding(NamedTuple):
    """One thing that needs attention.

    Attributes:
        kind: What sort of thing it is, such as `"fall"` or `"rows_stopped"`.
        metric: The metric that shows it, or None.
        slice: The slice's key, or None for all rows.
        label: The class or label, or None for all.
        start: The start of its first period, or None if it is about all the time covered.
        end: The start of its last period, or None while it lasts.
        value: The metric in that time.
        expected: What the metric is compared with.
        text: All that as a sentence.
    """

    kind: str
    metric: str | None = None
    slice: Any = None
    label: Any = None
    start: datetime | None = None
    end: datetime | None = None
    value: float | None = None
    expected: float | None = None
    text: str = ""

    def __str__(self) -> str:
        return self.text


def urgency(finding: Finding) -> tuple[Any, ...]:
    """A key to sort by: what lasts comes first, then its kind, the whole model, and the size."""
    change = abs((finding.value or 0) - (finding.expected or 0))
    is_over, is_part = finding.end is not None, finding.slice is not None
    return is_over, KINDS.index(finding.kind), is_part, 0 if math.isnan(change) else -change


class When(NamedTuple):
    """The periods that an incident covers. Times are in microseconds."""

    calendar: Calendar
    start: int
    last_start: int  # This is the start of the last period.
    stop: int
    period_length: int
    is_lasting: bool
    may_be_older: bool = False  # The incident was under way in the first period that was checked.


@dataclass(frozen=True, eq=False)
class Incident:
    """A finding before it is put into words."""

    kind: str
    metric: str | None = None
    slice: Any = None
    label: Any = None
    value: float = math.nan
    expected: float = math.nan
    when: When | None = None
    evidence: float = math.inf  # This is the z-score over its critical value.
    details: Mapping[str, Any] = field(default_factory=dict)  # Its sentence may use these.
    # This measures the incident anew over other periods of its calendar, if it holds there too.
    redated: "Callable[[When], Incident | None]" = lambda _: None

    @property
    def start(self) -> int:
        return EARLIEST if self.when is None else self.when.start

    @property
    def stop(self) -> int:
        return LATEST if self.when is None or self.when.is_lasting else self.when.stop

    def with_details(self, **details: Any) -> "Incident":
        return replace(self, details={**self.details, **details})

    def recast(self, kind: str, metric: str, value: float, expected: float) -> "Incident":
        """The same slice and periods, as shown by another metric."""
        return replace(self, kind=kind, metric=metric, value=value, expected=expected)
