"""Reads a file's scores and weights, which must all use one decimal mark."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval._files.problems import BadRow
from streameval._files.read.cells import as_text, contains, is_text

_NUMBER = r"(?i)^([+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?|-inf(inity)?)$"
_WITH_MARK = r"^\s*[+\-−]?\d*[{}]\d+([eE][+-]?\d+)?\s*%?\s*$"  # noqa: RUF001
_MAYBE_THOUSANDS = r"^\s*[+-]?[1-9]\d{0,2}[.,]\d{3}\s*$"


class NumberReader:
    """Reads one file's numbers, and learns its decimal `mark` unless that is given."""

    def __init__(self, mark: str | None, delimiter: str | None) -> None:
        """Only a table has a delimiter. JSON can have both marks, with commas in quotes."""
        self.mark, self._usual_mark = mark, "," if delimiter == ";" else "."
        self._takes_both, self._has_commas = delimiter is None and mark is None, False

    def settle_mark(self, columns: Mapping[str, Any]) -> tuple[int, BadRow] | None:
        """Learns the mark from the first batch that has one.

        Gives the position and the fault of a number such as `1,234`, if that leaves it in doubt.
        """
        if self.mark is not None or self._takes_both:
            return None
        certain, doubtful = {".": 0, ",": 0}, {}
        for name, column in columns.items():
            for mark in certain if is_text(column) else ():
                if not contains(column, mark):
                    continue
                has_mark = pc.match_substring_regex(column, _WITH_MARK.format(mark))
                is_doubtful = pc.and_(has_mark, pc.match_substring_regex(column, _MAYBE_THOUSANDS))
                certain[mark] += pc.sum(has_mark).as_py() - pc.sum(is_doubtful).as_py()
                if (at := pc.index(is_doubtful, True).as_py()) >= 0:
                    doubtful[mark] = name, at
        if any(certain.values()):
            self.mark = max(certain, key=certain.__getitem__)
        elif unusual := doubtful.keys() - {self._usual_mark}:
            name, at = doubtful[mark := unusual.pop()]
            reason = (
                f"the {mark!r} could mark decimals or thousands. Pass --decimal '{mark}' if it "
                "marks decimals, or else save the numbers without it."
            )
            return at, BadRow(reason, name, columns[name][at].as_py(), skippable=False)
        elif doubtful:
            self.mark = self._usual_mark
        return None

    def read(self, column: Any) -> NDArray[Any]:
        """The cells as floats, with NaN where a cell is no number."""
        if pa.types.is_temporal(column.type):
            column = as_text(column)
        if not is_text(column):
            column = column if pa.types.is_floating(column.type) else column.cast("f8", safe=False)
        else:
            if self.mark == ",":
                column = pc.replace_substring(pc.replace_substring(column, ".", "?"), ",", ".")
            elif self._takes_both and contains(column, ","):
                column = self._with_points(column)
            try:
                column = column.cast("f8")
            except pa.ArrowInvalid:
                column = _as_plain_numbers(column).cast("f8")
        return np.asarray(column.to_numpy(zero_copy_only=False))

    def _with_points(self, column: Any) -> Any:
        """`1,234` is no number, unless another cell has shown that commas mark decimals."""
        is_doubtful = pc.match_substring_regex(column, _MAYBE_THOUSANDS)
        has_comma = pc.match_substring_regex(column, _WITH_MARK.format(","))
        self._has_commas |= bool(pc.any(pc.and_not(has_comma, is_doubtful)).as_py())
        return pc.replace_substring(column, ",", ".") if self._has_commas else column


def _as_plain_numbers(texts: Any) -> Any:
    """Rewrites padding, typeset minus signs and percentages. What is no number becomes null."""
    texts = pc.replace_substring(pc.utf8_trim_whitespace(texts), "\N{MINUS SIGN}", "-")
    texts = pc.replace_substring_regex(texts, r"[\s\x{a0}]*%$", "e-2")
    return pc.if_else(pc.match_substring_regex(texts, _NUMBER), texts, None)
