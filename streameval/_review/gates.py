"""Gates: conditions on a status's values, and what else they need in order to pass."""

import math
import operator
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple

from streameval._inputs.column import path_text, shown
from streameval._metrics.bounds import Bounds
from streameval._reports.table import (
    ESTIMATES,
    NO_PROBABILITIES,
    NO_THRESHOLD,
    WITH_ARGUMENT,
    value_at,
)
from streameval._review.notes import doubts_logits
from streameval._review.sentences import percent
from streameval._review.status import LEAST_COVERAGE, Status

FINDINGS = "findings"  # This is the key of the number of a review's findings.
_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
_FORM = re.compile(r"\s*(.+?)\s*(>=|<=|==|>|<)\s*([^<>=]+)", re.DOTALL)
# This matches the user's own names in a key, which come and go with the data.
_NAMES = re.compile(r"(?:^|(?<=/))(slice|class|period)/[^/]*/")
_SLICE = re.compile(r"^slice/[^/]*/")
# In a join, keys with these steps are about all predictions, with a label or not.
_NEED_NO_LABELS = {"join", "predictions", "unlabelled", "drift", "estimate"}
_OF_SLICES = ("slice/", "overall/", "other/", "gap/", "group_auc")
_PERIOD = re.compile(r"(?:period/[^/]*/)?")


def _period_and_rest(key: str) -> tuple[str, str]:
    end = _PERIOD.match(key).end()  # type: ignore[union-attr]
    return key[:end], key[end:]


class Gate(NamedTuple):
    """A condition such as `roc_auc>=0.8`."""

    key: str
    comparison: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> "Gate":
        match = _FORM.fullmatch(text)
        try:
            if match and math.isfinite(limit := float(match[3])):
                return cls(match[1], match[2], limit)
        except ValueError:
            pass
        raise ValueError(f"{shown(text)} must look like 'roc_auc>=0.8', in quotes for the shell.")

    @property
    def is_of_periods(self) -> bool:
        return self.key.startswith("period/")

    def _key_in(self, values: Mapping[str, object]) -> str:
        """With slices, a plain key means all rows, of the whole or of a period."""
        period, key = _period_and_rest(self.key)
        is_plain = not key.startswith((*_OF_SLICES, FINDINGS)) and key not in values
        return f"{period}overall/{key}" if is_plain and "overall/n" in values else self.key

    def require_known(self, values: Mapping[str, object], example: Any, has_periods: bool) -> None:
        """Raises if the key is misspelt, but not for a slice, class or period with no rows."""
        if self.key == FINDINGS:
            return
        period, key = _period_and_rest(self._key_in(values))
        known = {_without_names(other): other for other in values}
        pattern = _without_names(_SLICE.sub("overall/", key) if "overall/n" in values else key)
        if (has_periods or not period) and (
            pattern in known or _can_work_out(pattern, known, example)
        ):
            return
        hint = "".join(f" Did you mean {near}?" for near in get_close_matches(pattern, known, 1))
        if period and not has_periods:
            hint = " There are no periods."
        raise ValueError(f"{shown(self.key)} is no key of to_dict().{hint}")

    def keys_in(self, values: Mapping[str, float]) -> list[str]:
        """A `*` in place of a name stands for every slice, class or period that has any value."""
        start, star, rest = f"/{self._key_in(values)}".rpartition("/*/")
        if not star:
            return [rest[1:]]
        steps = (
            "[^/]*" if step == "*" else re.escape(step) for step in f"{start[1:]}/*/".split("/")
        )
        found = filter(None, map(re.compile("/".join(steps)).match, values))
        return [prefix + rest for prefix in dict.fromkeys(match[0] for match in found)]

    def failures(self, values: Mapping[str, float], doubt: Callable[[str], str]) -> list[str]:
        """A line for each of its keys that fails. `doubt` says why a value cannot be trusted."""
        keys, has_star = self.keys_in(values), "*" in self.key.split("/")
        reasons = {
            key if has_star else self.key: doubt(key) or self.why_not(key, values) for key in keys
        }
        if not keys:
            reasons[self.key] = "there is no such value."
        elif "slice/*/" in self.key and values.get("other/n"):
            reasons[self.key] = "some rows have no slice of their own. Raise max_slices."
        return [
            f"Failed: {path_text(key)}{self.comparison}{self.limit:.15g}, since {reason}"
            for key, reason in reasons.items()
            if reason
        ]

    def why_not(self, key: str, values: Mapping[str, float]) -> str:
        """Why that key's value fails, or "". A value with bounds passes only if both ends do."""
        if not math.isfinite(value := values.get(key, math.nan)):
            return "it is undefined or infinite."
        low, high = (values.get(f"{key}_bounds/{end}", value) for end in ("low", "high"))
        holds = [_COMPARISONS[self.comparison](each, self.limit) for each in (value, low, high)]
        if any(holds) and not all(holds):
            return f"it is only known to be {low} to {high}. Raise max_bins."
        return "" if all(holds) else f"it is {value}."


def _without_names(key: str) -> str:
    return _NAMES.sub(r"\1/NAME/", key)


def _can_work_out(pattern: str, known: Mapping[str, str], example: Any) -> bool:
    """Whether a report gives such a value on request. `known` has a real key for each pattern."""
    # Any class that the example has stands in for the one that is named.
    start, name, rest = pattern.rpartition("/NAME/")
    if name:
        alike = (key for other, key in known.items() if other.startswith(start + name))
        steps = next(alike, pattern).split("/")[: start.count("/") + 2]
        pattern = "/".join([*steps, rest])
    try:
        value_at(example, pattern)
    except KeyError:
        return False
    return True


def failures_of(
    gates: Sequence[Gate],
    status: Status,
    values: dict[str, float],
    count_findings: Callable[[], tuple[float, str]],
) -> list[str]:
    """A gate also fails if its value rests on too few of the rows, or on scores of another kind.

    Any interval, gap or difference that a gate asks for is worked out, and added to the values.
    `count_findings` gives their number, and what to say if a gate on it fails.
    """
    # A gate that sets its own floor on some coverage replaces the usual floor.
    floors = (gate for gate in gates if gate.comparison in (">=", ">", "=="))
    with_floor = {key for gate in floors for key in gate.keys_in(values)}
    spoilt_by_logits = _affected_by_logits(status) if gates and doubts_logits(status) else set()
    need_probabilities = NO_THRESHOLD.names | NO_PROBABILITIES.names

    def doubt(key: str) -> str:
        if key == FINDINGS:
            values[key], reason = count_findings()
            fails = any(gate.why_not(key, values) for gate in gates if gate.key == key)
            return reason if fails else ""
        if _steps(key) & spoilt_by_logits:
            return "logits=True was given, but every score lies within [0, 1]."
        if key not in values:
            if _steps(key) & need_probabilities and status.report._scale_note:
                return (
                    "it is left out for scores outside [0, 1]. Pass logits=True or threshold=...."
                )
            try:
                _work_out(key, status, values)
            except ValueError as error:
                return str(error)
        return _too_few_rows(key, status, values, with_floor)

    return [failure for gate in gates for failure in gate.failures(values, doubt)]


def _steps(key: str) -> set[str]:
    """The parts of a key between its slashes, but for the user's own names."""
    return set(_NAMES.sub("", key).split("/"))


def _work_out(key: str, status: Status, values: dict[str, float]) -> None:
    """Adds a value that `to_dict` leaves out, and its bounds if it has any."""
    period, rest = _period_and_rest(key)
    with suppress(KeyError):  # That slice, class or period has no rows.
        report = (status.periods[period.split("/")[1]] if period else status).report
        values[key] = value_at(report, rest)
        if _steps(key) & WITH_ARGUMENT.keys():
            for end in Bounds._fields:
                values[f"{key}_bounds/{end}"] = value_at(report, f"{rest}_bounds/{end}")


def _too_few_rows(
    key: str, status: Status, values: Mapping[str, float], with_floor: set[str]
) -> str:
    """Why the rows behind that key cannot be trusted to stand for all, or ""."""
    (period, rest), steps = _period_and_rest(key), _steps(key)
    overall = "overall/coverage" if "overall/n" in values else "coverage"
    # A window's coverage says nothing about the periods of its history.
    scope = period if status.window else ""
    needs_no_labels = status.stats and steps & _NEED_NO_LABELS
    if "coverage" in steps or scope + overall in with_floor or needs_no_labels:
        return ""
    in_slice = match[0] if (match := _SLICE.match(rest)) else ""
    prefixes = filter(None, [period, in_slice, period + in_slice])
    keys = [scope + overall, *(f"{prefix}coverage" for prefix in prefixes), period + overall]
    for name in keys:
        if name not in with_floor and (coverage := values.get(name, 1)) < LEAST_COVERAGE:
            return (
                f"{path_text(name)} is only {percent(coverage)}. If that is enough, say so, as "
                f"with the gate '{scope}coverage>={math.floor(100 * coverage) / 100}'."
            )
    return "" if period or status.report.n or "n" in steps else "there are no rows."


def _affected_by_logits(status: Status) -> set[str]:
    """The metrics that are wrong if probabilities were taken for logits.

    A softmax keeps each row's best class but ranks the rows anew. A sigmoid keeps the ranking.
    """
    settings, names = status.fed._codec.task.arguments, set(NO_PROBABILITIES.names)
    if "threshold" not in settings:
        bounds = {f"{key}_bounds" for key in ESTIMATES}
        return names | bounds | {*ESTIMATES, *WITH_ARGUMENT} - {"fbeta"}
    return names | NO_THRESHOLD.names if settings["threshold"] is None else names
