"""Puts each incident into words."""

import math
from collections.abc import Sequence
from typing import Any

from streameval._inputs.calendar import Calendar
from streameval._inputs.times import SECOND, format_time
from streameval._reports.layout import format_count, format_name, format_share
from streameval._review.findings import Finding, Incident, When

# These are the metrics' names in a sentence.
METRIC_NAMES = {
    "roc_auc": "AUC",
    "balanced_accuracy": "balanced accuracy",
    "observed_rate": "base rate",
    "predicted_rate": "share flagged",
    "calibration_error": "calibration error",
    "psi": "spread of the scores",
}
_LARGE_PSI = 0.25
_PER_PERIOD = {60: "a minute", 3600: "an hour", 86_400: "a day", 604_800: "a week"}


def rounded(value: float) -> str:
    """Three decimals, unless they would show a value as 0 or 1 that is not."""
    return f"{value:.3f}" if value in (0, 1) or 5e-4 < abs(value) < 0.9995 else format_share(value)


def percent(share: float) -> str:
    """The share as a percentage, rounded down so that it never shows more than there is."""
    if 0 < share < 0.01:
        return f"{100 * share:.2g}%"
    return f"{math.floor(round(1000 * share, 6)) / 10:g}%"


def capitalised(text: str) -> str:
    """With a capital first letter, unless it starts with a column's name such as `age_band`."""
    return text[0].upper() + text[1:] if text.partition(" ")[0].isalpha() else text


def time_text(calendar: Calendar, micros: int, is_end: bool = False) -> str:
    """A time, as exactly as the periods need. An end of whole days is the last day inside."""
    if calendar.has_whole_days:
        return calendar.datetime_of(micros - is_end).date().isoformat()
    size = 19 if calendar.length % (60 * SECOND) else 16
    return calendar.datetime_of(micros).isoformat(" ")[:size]


def _slice_text(key: Any, columns: Sequence[str]) -> str:
    """A slice's key with the names of its columns, since a key alone can be a bare number."""
    values = key if type(key) is tuple else [key]
    names = columns if len(columns) == len(values) else ["slice"] * len(values)
    named = zip(map(format_name, names), map(format_name, values), strict=True)
    return ", ".join(f"{name} {value}" for name, value in named)


def _when_text(when: When) -> str:
    first, last = time_text(when.calendar, when.start), time_text(when.calendar, when.stop, True)
    zone = "" if when.calendar.has_whole_days else f" {when.calendar.timezone}"
    if when.is_lasting:
        return f" since {first}{zone}{' or before' if when.may_be_older else ''}"
    return f" on {first}" if first == last else f" from {first} to {last}{zone}"


def finding_of(incident: Incident, columns: Sequence[str], has_default_label: bool) -> Finding:
    """`columns` names what the rows are sliced by."""
    start = end = None
    if (when := incident.when) is not None:
        start = when.calendar.datetime_of(when.start)
        end = None if when.is_lasting else when.calendar.datetime_of(when.last_start)
    value, expected = (
        None if math.isnan(number) else float(number)
        for number in (incident.value, incident.expected)
    )
    text = getattr(_Sentences(incident, columns, has_default_label), incident.kind)()
    subject = incident.kind, incident.metric, incident.slice, incident.label
    return Finding(*subject, start, end, value, expected, text)


class _Sentences:
    """Has a method named for each kind of incident, which gives its sentence.

    A phrase such as `_where` or `_when` starts with a space, or is empty if it does not apply.
    """

    def __init__(self, incident: Incident, columns: Sequence[str], has_default_label: bool) -> None:
        self._incident, self._has_default_label = incident, has_default_label
        self._value, self._expected = incident.value, incident.expected
        self._label, self._details = incident.label, incident.details
        self._metric = METRIC_NAMES.get(str(incident.metric), incident.metric)
        part = "" if incident.slice is None else _slice_text(incident.slice, columns)
        self._who, self._where = capitalised(part or "the model"), f" in {part}" if part else ""
        self._of_class = "" if self._label is None else f" for class {format_name(self._label)}"
        self._when = "" if incident.when is None else _when_text(incident.when)
        self._is_over = incident.when is not None and not incident.when.is_lasting
        self._is = self._tense("has been", "was", "is")
        self._then = "at other times" if self._is_over else "before"
        if self._details.get("has_reference"):
            self._then = "in the reference"

    def _tense(self, lasting: str, over: str, undated: str = "") -> str:
        return over if self._is_over else lasting if self._when else undated or lasting

    @property
    def _values(self) -> str:
        value, expected = rounded(self._value), rounded(self._expected)
        return f"{self._metric} {value}{self._of_class}, against {expected}"

    @property
    def _mistake(self) -> str:
        if not (mistake := self._details.get("mistaken_for")):
            return ""
        (label, share), are = mistake, self._tense("are", "were")
        return f" Of that class, {percent(share)} {are} mistaken for {format_name(label)}."

    def fall(self) -> str:
        text = (
            f"{self._who} {self._is} worse{self._when}: {self._values} {self._then}.{self._mistake}"
        )
        if "is_of_the_mix" in self._details:
            text += " No slice fell by itself, so their mix has changed."
        return text

    def below_reference(self) -> str:
        text = f"{self._who} {self._is} worse than the reference{self._when}: {self._values}."
        if not math.isnan(estimate := self._details.get("estimate", math.nan)):
            # Only an estimate that has fallen most of the way explains the fall.
            is_explained = 2 * estimate < self._value + self._expected
            text += f" Its scores alone suggest {rounded(estimate)}"
            text += ", so its inputs have moved." if is_explained else "."
        return text + self._mistake

    def below_estimate(self) -> str:
        reference, estimate = (rounded(self._details[key]) for key in ("reference", "estimate"))
        return (
            f"{self._who} {self._is} worse than its scores suggest{self._when}: "
            f"AUC {rounded(self._value)}, against an estimate of {estimate}, and {reference} in "
            "the reference. So what a score means has changed."
        )

    def base_rate(self) -> str:
        what = "positives" if self._label is None else f"class {format_name(self._label)}"
        way = "higher" if self._value > self._expected else "lower"
        return (
            f"The share of {what}{self._where} {self._is} {way}{self._when}: "
            f"{percent(self._value)}, against {percent(self._expected)} {self._then}."
        )

    def drift(self) -> str:
        if self._incident.metric == "predicted_rate":
            what = "flagged" if self._label is None else f"predicted as {format_name(self._label)}"
            return (
                f"The share {what}{self._where} {self._is} {percent(self._value)}{self._when}, "
                f"against {percent(self._expected)} {self._then}."
            )
        far = " far" if self._value > _LARGE_PSI else ""
        origin = " from the reference" if self._details["has_reference"] else ""
        text = (
            f"The scores{self._of_class}{self._where} {self._tense('have', 'were')} "
            f"shifted{far}{origin}{self._when} (PSI {self._value:.2f})"
        )
        if None not in (flagged := self._details["flagged"]):
            now, then = map(percent, flagged)
            text += f": {now} {self._tense('are', 'were')} flagged, against {then} {self._then}"
        if not math.isnan(estimate := self._details.get("estimate", math.nan)):
            reference = self._details["reference"]
            text += f". They suggest an AUC of {estimate:.2f}, against {reference:.2f}"
        return f"{text}."

    def calibration(self) -> str:
        return (
            f"The scores{self._where} {self._tense('have been', 'were', 'are')} worse as "
            f"probabilities{self._when}: {self._values} {self._then}. They shifted "
            f"(PSI {self._details['psi']:.2f}), and the outcomes did not follow."
        )

    def chance(self) -> str:
        verdict = "worse than" if self._details["is_worse"] else "not clearly better than"
        value = f"its {self._metric} is {rounded(self._value)}"
        return f"The model is {verdict} chance{self._of_class}: {value}."

    def one_class(self) -> str:
        kind = "positive" if self._value else "negative"
        return f"Every row{self._where} is {kind}, so there is no AUC. Check the labels."

    def never_predicted(self) -> str:
        threshold = self._details["threshold"]
        at = "" if threshold is None else f" at the threshold {threshold:g}"
        if self._label is None:
            return f"The model flags nothing{at}, so it misses every positive."
        return f"Class {format_name(self._label)} is never predicted{at}.{self._mistake}"

    def collapsed_class(self) -> str:
        return (
            f"Class {format_name(self._label)} is hardly ever found: recall "
            f"{rounded(self._value)}, where a usual class has {rounded(self._expected)}."
            f"{self._mistake}"
        )

    def weak_slice(self) -> str:
        rows = format_count(self._details["rows"], "row", "rows")
        return (
            f"{self._who} is worse than the rest: {self._metric} {rounded(self._value)}"
            f"{self._of_class} on {rows}, against {rounded(self._expected)}."
        )

    def behind_baseline(self) -> str:
        if self._metric == "recall":
            return (
                f"The model flags far fewer positives than the baseline: {self._values}. "
                "Check its threshold."
            )
        start = f"{capitalised(self._where.strip())}, the" if self._where else "The"
        return f"{start} model is behind the baseline: {self._values}."

    def rows_stopped(self) -> str:
        if "newest" in self._details:
            return f"No rows have come since {format_time(self._details['newest'])}."
        if not self._value:
            return f"No rows {self._tense('have come', 'came')}{self._where}{self._when}."
        if not (self._details["latest"] or self._is_over):
            return f"Rows{self._where} have fallen off{self._when}, and none come now."
        assert self._incident.when is not None
        per = _PER_PERIOD.get(self._incident.when.period_length // SECOND, "in a period")
        return (
            f"Rows{self._where} {self._tense('have fallen', 'fell')} off{self._when}: "
            f"{self._value:,.0f} {per}, against {self._expected:,.0f} before."
        )

    def labels_stopped(self) -> str:
        made = f" made{self._when}" if self._when else ""
        if self._incident.metric == "observed_rate":
            text = f"Labels{self._where} seem to have stopped"
            text += f" for the predictions{made}" if made else ""
            if self._value in (0, 1) and self._label is None:
                return f"{text}: every row has the default label."
            what = "positive" if self._label is None else f"of class {format_name(self._label)}"
            return (
                f"{text}: nearly all rows have the default label. {percent(self._value)} are "
                f"{what}, against {percent(self._expected)} {self._then}."
            )
        if math.isnan(self._expected):
            default = " Every row has the default label." if self._has_default_label else ""
            return f"No label has come for the predictions that are due one.{default}"
        than = self._then if self._when else "of all" if self._value else "elsewhere"
        share = f"Only {percent(self._value)}" if self._value else "None"
        return (
            f"{share} of the predictions{self._where}{made} have a label, "
            f"against {percent(self._expected)} {than}."
        )

    def unmatched_labels(self) -> str:
        whole = "the recent ones" if self._details["are_recent"] else "all"
        return (
            f"{format_count(self._details['count'], 'label has', 'labels have')} met no "
            f"prediction, which is {percent(self._value)} of {whole}. They may reach the wrong "
            "worker, have other ids, or come after max_wait."
        )

    def rows_lost(self) -> str:
        count, reason = self._details["count"], self._details["reason"]
        if reason == "evicted":
            return (
                f"{format_count(count, 'prediction', 'predictions')} had to be given up before a "
                "label could come. Raise max_pending."
            )
        why = "Most came too late for the window." if reason == "late" else "Most were invalid."
        if reason == "bad" and self._details["why"]:
            why += f" The commonest reason: {self._details['why']}"
        lost = format_count(count, "row", "rows")
        return (
            f"{lost} ({percent(self._value)}) {self._tense('have been', 'were', 'were')} "
            f"lost{self._when}. {why}"
        )
