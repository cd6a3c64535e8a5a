"""The verdict on an accumulator."""

import math
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from streameval._reports.layout import format_count
from streameval._reports.table import Frozen
from streameval._review.checks.run import Checks
from streameval._review.findings import Finding, urgency
from streameval._review.gates import Gate, failures_of
from streameval._review.notes import doubts_about
from streameval._review.sentences import finding_of
from streameval._review.status import Status
from streameval._review.values import values_of

_MOST_PRINTED = 20


class Context(NamedTuple):
    """What a command knows beyond the accumulator."""

    title: str | None = None
    by: Sequence[str] = ()  # These are the slices' columns.
    # A live window leaves out what ended before it, so that an alarm ends with its cause.
    is_live: bool = False
    findings: Sequence[Finding] = ()  # These are the command's own, such as a shard that has left.
    gaps: Sequence[str] = ()  # These say what it could not check, and make the verdict incomplete.
    reason_for_bad: str = ""  # This is the commonest reason for which rows were invalid.
    reword: Callable[[str], str] = str  # This names settings as the command's options.


class Judgement(Frozen):
    """A verdict and its findings. The public `Review` adds the page, and lists the attributes."""

    verdict: str
    findings: tuple[Finding, ...]
    unchecked: tuple[str, ...]
    title: str | None
    _status: Status
    _context: Context
    _checks: Checks
    _checked: str  # This says what was looked at, since silence about the rest proves nothing.

    def __init__(self, status: Status, context: Context) -> None:
        checks = Checks(status, context.reason_for_bad)
        incidents, columns = checks.incidents, status.key_columns or context.by
        if context.is_live and status.window and (edges := status.window._edges(status.now)):
            incidents = [incident for incident in incidents if incident.stop > edges[0]]
        found = [finding_of(incident, columns, status.has_default_label) for incident in incidents]
        found += [Finding("input", text=text) for text in doubts_about(status)]
        reworded = (finding._replace(text=context.reword(finding.text)) for finding in found)
        findings = tuple(sorted([*context.findings, *reworded], key=urgency))
        gaps = [
            *context.gaps,
            *(context.reword(text) for text, is_gap in checks.unchecked if is_gap),
        ]
        remarks = [text for text, is_gap in checks.unchecked if not is_gap]
        vars(self).update(
            verdict="attention" if findings else "incomplete" if gaps else "clear",
            findings=findings,
            unchecked=(*gaps, *remarks),
            title=context.title,
            _status=status,
            _context=context,
            _checks=checks,
            _checked=_what_was_checked(checks, status),
        )

    def to_dict(self) -> dict[str, Any]:
        """The verdict, the findings and what was not checked.

        Returns:
            A dictionary that is fit for JSON. Times are in ISO 8601, and a key of several columns
            is a list.

        Cost:
            O(findings).

        Examples:
            >>> import streameval as se
            >>> se.review(se.BinaryMetrics()).to_dict()["verdict"]
            'incomplete'
        """
        return {
            "verdict": self.verdict,
            "title": self.title,
            "findings": [
                {name: _for_json(value) for name, value in finding._asdict().items()}
                for finding in self.findings
            ],
            "checked": self._checked,
            "unchecked": list(self.unchecked),
        }

    def require(self, *gates: str) -> None:
        """Holds the metrics to the gates of the command's `--require`.

        Args:
            *gates: Conditions such as `"roc_auc/low>0.8"`, `"slice/*/recall>=0.5"` or
                `"findings==0"`, which passes only if the verdict is clear.

        Raises:
            AssertionError: Some gates fail. The message has a line for each.
            ValueError: A gate is malformed, or has an unknown key.

        Cost:
            That of the report's `to_dict()`, and of each period's if a gate names one.

        Examples:
            >>> import streameval as se
            >>> se.review(se.BinaryMetrics()).require("findings==0")
            Traceback (most recent call last):
            AssertionError: Failed: findings==0, since the verdict is incomplete. There are no ...
        """
        parsed, status = list(map(Gate.parse, gates)), self._status
        values = values_of(status, any(gate.is_of_periods for gate in parsed))
        for gate in parsed:
            gate.require_known(values, status.report, status.history is not None)
        if failures := failures_of(parsed, status, values, self._count_findings):
            raise AssertionError("\n".join(failures))

    def _count_findings(self) -> tuple[float, str]:
        """Their number for a gate, and what to say if it fails. An incomplete review has NaN."""
        if self.verdict == "incomplete":
            return math.nan, f"the verdict is incomplete. {self.unchecked[0]}"
        count = len(self.findings)
        return count, f"it is {count}. {self.findings[0].text}" if count else ""

    def __str__(self) -> str:
        lines = [self.title] if self.title else []
        if count := len(self.findings):
            lines.append(f"Attention: {format_count(count, 'finding', 'findings')}.")
            lines += [f"- {finding.text}" for finding in self.findings[:_MOST_PRINTED]]
            lines += [f"- And {count - _MOST_PRINTED:,} more."] if count > _MOST_PRINTED else []
        elif self.verdict == "incomplete":
            lines.append("Incomplete: there is no finding, but not all could be checked.")
        else:
            lines += "Clear: nothing needs attention.", self._checked
        return "\n".join(lines + [f"Not checked: {text}" for text in self.unchecked])

    def __repr__(self) -> str:
        return str(self)


def _for_json(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, tuple):
        return list(value)
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _what_was_checked(checks: Checks, status: Status) -> str:
    if not status.report.n and not checks.measures:
        return "Nothing was checked."
    parts, slices = [], checks.all_time.slices
    if status.has_labels:
        parts.append("the model against chance")
    if status.has_labels and slices > 1:
        parts.append(f"{format_count(slices, 'slice', 'slices')} against each other")
    if checks.measures:
        *most, last = checks.measures
        measures = f"{', '.join(most)} and {last}" if most else last
        against = [f" over {checks.periods:,} periods"] if checks.periods > 1 else []
        against += [" against the reference"] if status.reference is not None else []
        parts.append(f"the {measures}{' of each slice' if slices else ''}{' and'.join(against)}")
    return f"Checked: {'; '.join(parts) or 'nothing'}."
