"""`--require`: a condition on one value of `to_dict()`."""

import math
import operator
import re
from collections.abc import Mapping
from difflib import get_close_matches
from typing import NamedTuple

import click

from streameval._cli.problems import path_text
from streameval._inputs.column import shown

_COMPARISONS = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    ">": operator.gt,
    "<": operator.lt,
}
_FORM = re.compile(r"\s*(.+?)\s*(>=|<=|==|>|<)\s*([^<>=]+)", re.DOTALL)
# The user's own names, which come and go with the data.
_NAMES = re.compile(r"(?:^|(?<=/))(slice|class|period)/[^/]*/")
_PERIOD = re.compile(r"((?:period/[^/]*/)?)(.*)", re.DOTALL)


class Requirement(NamedTuple):
    key: str
    comparison: str
    limit: float

    @classmethod
    def parse(cls, text: str) -> "Requirement":
        match = _FORM.fullmatch(text)
        try:
            if match and math.isfinite(limit := float(match[3])):
                return cls(match[1], match[2], limit)
        except ValueError:
            pass
        raise ValueError(f"{shown(text)} must look like 'roc_auc>=0.8', in quotes for the shell.")

    def _key_in(self, values: Mapping[str, object]) -> str:
        """With slices, a plain key means all rows, of the whole or of a period."""
        period, key = _PERIOD.fullmatch(self.key).groups()  # type: ignore[union-attr]
        is_plain = not key.startswith(("slice/", "overall/", "other/")) and key not in values
        return f"{period}overall/{key}" if is_plain and "overall/n" in values else self.key

    def require_known(self, values: Mapping[str, object], has_periods: bool) -> None:
        """Tells a misspelt key from that of a slice, class or period with no rows."""
        known = {_NAMES.sub(r"\1/NAME/", key) for key in values}
        known |= {key.replace("overall/", "slice/NAME/", 1) for key in known}
        if has_periods:
            ends = ("", "/low", "/high")
            known |= {f"period/NAME/{key}{end}" for key in known for end in ends}
        key = _NAMES.sub(r"\1/NAME/", self._key_in(values))
        if key not in known:
            hint = "".join(f" Did you mean {near}?" for near in get_close_matches(key, known, 1))
            raise click.UsageError(f"--require: {shown(self.key)} is no key of --json.{hint}")

    def failures(self, values: Mapping[str, float]) -> list[str]:
        """A `*` in place of a name stands for every slice, class or period."""
        key = self._key_in(values)
        if "*" not in key.split("/"):
            return self._failure(self.key, key, values)
        pattern = re.compile(
            "/".join("[^/]*" if s == "*" else re.escape(s) for s in key.split("/"))
        )
        keys = list(filter(pattern.fullmatch, values))
        failures = [failure for own in keys for failure in self._failure(own, own, values)]
        if not keys:
            failures.append(f"{self._stated(self.key)}, since there is no such value.")
        if "slice/*/" in key and values.get("other/n"):
            reason = "some rows have no slice of their own. Raise --max-slices."
            failures.append(f"{self._stated(self.key)}, since {reason}")
        return failures

    def _stated(self, key: str) -> str:
        return f"Failed: {path_text(key)}{self.comparison}{self.limit:.15g}"

    def _failure(self, name: str, key: str, values: Mapping[str, float]) -> list[str]:
        """An estimate passes only if all values within its bounds do."""
        stated = self._stated(name)
        if not math.isfinite(value := values.get(key, math.nan)):
            return [f"{stated}, since it is undefined or infinite."]
        low, high = (values.get(f"{key}_bounds/{end}", value) for end in ("low", "high"))
        holds = [_COMPARISONS[self.comparison](each, self.limit) for each in (value, low, high)]
        if all(holds):
            return []
        if any(holds):
            return [f"{stated}, since it is only known to be {low} to {high}. Raise --max-bins."]
        return [f"{stated}, since it is {value}."]
