"""Builds an accumulator of the right class from its saved state."""

import io
import os
from collections.abc import Callable
from typing import Any, TypeVar

from streameval._accumulators.buffer import Snapshot
from streameval._inputs.classes import with_names_mapped
from streameval._inputs.column import shown
from streameval._saving.archive import Record, is_store
from streameval._saving.fields import impossible, newer, refusal_is_impossible
from streameval._saving.journal import read_saved, with_shelf

Value = TypeVar("Value")
# This has every accumulator class, under the name that it is saved as.
SAVED_KINDS: dict[str, Any] = {}
# The deepest nesting is a join or groups, a window, slices, a pair of models and a task.
_DEEPEST = 5


def from_bytes(data: bytes | bytearray | memoryview) -> Any:
    """The accumulator that `to_bytes()` wrote.

    Args:
        data: What `to_bytes()` returned, in this release or an earlier one.

    Returns:
        A new accumulator of the saved class, with its settings and rows.

    Raises:
        TypeError: `data` is not bytes.
        ValueError: The data is truncated, altered, foreign, newer or impossible.

    Cost:
        O(n log n) for n saved scores. Memory follows the data's size.

    Examples:
        >>> import streameval as se
        >>> se.from_bytes(se.BinaryMetrics(threshold=0.9).to_bytes())
        BinaryMetrics(threshold=0.9)
    """
    if not isinstance(data, bytes | bytearray | memoryview):
        raise TypeError(f"data is {shown(data)}: it must be bytes. For a path, use load().")
    return rebuild(read_saved(io.BytesIO(data)))


# Pickles name this function, and must outlive any move of the internal modules.
from_bytes.__module__ = "streameval"


def load(path: str | os.PathLike[str]) -> Any:
    """The accumulator that `save()` wrote.

    Args:
        path: The file.

    Returns:
        A new accumulator of the saved class, with its settings and rows.

    Raises:
        OSError: The file cannot be read.
        ValueError: As for `from_bytes`, with the path in the message.

    Cost:
        As for `from_bytes`.

    Examples:
        >>> import pathlib, tempfile, streameval as se
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     se.ConfusionMatrix(3).save(pathlib.Path(folder, "state"))
        ...     se.load(pathlib.Path(folder, "state"))
        ConfusionMatrix(classes=3)
    """
    return load_as(path, rebuild)


def load_as(path: str | os.PathLike[str], read: Callable[[Record], Value]) -> Value:
    """What `read` makes of the file's record, which may have the command's notes in it too."""
    with open(os.fspath(path), "rb") as file:
        try:
            if is_store(path):
                raise ValueError(
                    "it is a join's store, which only LabelJoin(store=...) or monitor --store can "
                    "open. For a state that others can read, use save() or --checkpoint."
                )
            return read(read_saved(file))
        except ValueError as error:
            raise ValueError(f"cannot load {os.fspath(path)!r}: {error}") from error


def accumulator_of(snapshot: Snapshot) -> Any:
    return SAVED_KINDS[snapshot.codec.name]._of(snapshot)


def rebuild(record: Record) -> Any:
    codec = _build(record.kind, record.settings, _DEEPEST)._codec
    with with_shelf(record):
        return accumulator_of(Snapshot(codec, *codec.decode_whole(record.fields, record.arrays)))


def _build(kind: object, settings: object, depth: int) -> Any:
    """An empty accumulator, whose class checks the settings. A mapping is a wrapped accumulator."""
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
        return SAVED_KINDS[kind](**with_names_mapped(arguments))
