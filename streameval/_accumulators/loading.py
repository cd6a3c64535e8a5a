"""Builds an accumulator of the right class from its saved state."""

import io
import os
from collections.abc import Callable
from typing import Any

from streameval._inputs.column import shown
from streameval._saving.container import (
    Record,
    impossible,
    newer,
    read_record,
    refusal_is_impossible,
)

# Every accumulator class, under the name that it is saved as.
SAVED_KINDS: dict[str, Callable[..., Any]] = {}
# A join, a window, slices and the accumulator.
_DEEPEST = 4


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
    accumulator = _build(record.kind, record.settings, _DEEPEST)
    accumulator._restore(accumulator._decode(record.fields, record.arrays))
    return accumulator


def _build(kind: object, settings: object, depth: int) -> Any:
    """A setting that is a mapping describes a wrapped accumulator."""
    if not (isinstance(kind, str) and isinstance(settings, dict) and depth):
        raise impossible("what it wraps is no accumulator")
    if kind not in SAVED_KINDS:
        raise newer(f"it holds a {shown(kind)}, which this one does not have")
    arguments = {
        name: _build(value.get("kind"), value.get("settings"), depth - 1)
        if isinstance(value, dict)
        else value
        for name, value in settings.items()
    }
    with refusal_is_impossible("settings"):
        return SAVED_KINDS[kind](**arguments)
