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
_NAMES = re.compile(r"(?:^|(?<=/))(slice|class)/[^/]*/")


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
        """With slices, a plain key means all rows."""
        is_overall = "overall/n" in values and not self.key.startswith(
            ("slice/", "overall/", "other/")
        )
        return f"overall/{self.key}" if is_overall and self.key not in values else self.key

    def require_known(self, values: Mapping[str, object]) -> None:
        """Tells a misspelt key from that of a slice or class with no rows."""
        known = {_NAMES.sub(r"\1/NAME/", key) for key in values}
        known |= {key.replace("overall/", "slice/NAME/", 1) for key in known}
        key = _NAMES.sub(r"\1/NAME/", self._key_in(values))
        if key not in known:
            hint = "".join(f" Did you mean {near}?" for near in get_close_matches(key, known, 1))
            raise click.UsageError(f"--require: {shown(self.key)} is no key of --json.{hint}")

    def failure(self, values: Mapping[str, float | None]) -> str | None:
        """An estimate passes only if all values within its bounds do."""
        key = self._key_in(values)
        stated = f"Failed: {path_text(self.key)}{self.comparison}{self.limit:.15g}"
        if (value := values.get(key)) is None:
            return f"{stated}, since it is undefined or infinite."
        ends = [values.get(f"{key}_bounds/{end}") for end in ("low", "high")]
        holds = [
            _COMPARISONS[self.comparison](v, self.limit) for v in (value, *ends) if v is not None
        ]
        if all(holds):
            return None
        if any(holds):
            return (
                f"{stated}, since it is only known to be {ends[0]} to {ends[1]}. Raise --max-bins."
            )
        return f"{stated}, since it is {value}."
