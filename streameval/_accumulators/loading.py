"""Builds an accumulator of the right class from its saved state."""

import io
import os
from collections.abc import Callable
from typing import Any

from streameval._inputs.column import shown
from streameval._saving.container import Record, impossible, newer, read_record

# Every accumulator class, under the name that it is saved as.
SAVED_KINDS: dict[str, Callable[..., Any]] = {}


def from_bytes(data: bytes | bytearray | memoryview) -> Any:
    """The accumulator that `to_bytes()` wrote, in time and memory that follow the data's size.

    Raises ValueError if the data is truncated, altered, foreign, newer or impossible.
    """
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"data is {shown(data)}: it must be bytes. For a path, use load().")
    return _rebuild(read_record(io.BytesIO(data)))


# Pickles name this function, and must outlive any move of the internal modules.
from_bytes.__module__ = "streameval"


def load(path: str | os.PathLike[str]) -> Any:
    """The accumulator that `save()` wrote. It checks the file as `from_bytes` does."""
    with open(os.fspath(path), "rb") as file:
        try:
            return _rebuild(read_record(file))
        except ValueError as error:
            raise ValueError(f"cannot load {os.fspath(path)!r}: {error}") from error


def _rebuild(record: Record) -> Any:
    if record.kind not in SAVED_KINDS:
        raise newer(f"it holds a {shown(record.kind)}, which this one does not have")
    try:
        accumulator = SAVED_KINDS[record.kind](**record.settings)
    except (TypeError, ValueError) as error:
        raise impossible(f"its settings are invalid ({shown(str(error))})") from error
    accumulator._restore(accumulator._decode(record.fields, record.arrays))
    return accumulator
