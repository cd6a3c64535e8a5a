"""Reads a column of ids, so that every format spells one id alike."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from streameval._files.read.cells import as_text, contains, text_column
from streameval._files.read.labels import WHOLE_NUMBER, normalised

ID_SEPARATOR = "\x1f"  # This is ASCII's own separator of fields, which no id holds.


def read_ids(column: Any) -> Any:
    """Spells ids as `read_key` spells keys, but in bulk, since ids all differ."""
    if pa.types.is_integer(column.type):  # Integers stay numbers, which are quicker to join.
        return column
    ids = as_text(column)
    if pc.all(pc.ascii_is_printable(ids)).as_py():
        ids = pc.ascii_trim_whitespace(ids)
    else:
        ids = text_column([normalised(text or "") for text in ids.to_pylist()])
    if contains(ids, ".") and pc.any(pc.match_substring(ids, ".0")).as_py():
        ids = pc.replace_substring_regex(ids, WHOLE_NUMBER, r"\1")
    return ids


def joined_ids(columns: Sequence[Any]) -> Any:
    """An id that spans several columns is their texts, joined by `ID_SEPARATOR`."""
    if len(columns) == 1:
        return columns[0]
    separator = pa.scalar(ID_SEPARATOR, pa.large_string())
    return pc.binary_join_element_wise(*map(as_text, columns), separator)
