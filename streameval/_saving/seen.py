"""The check that what a wrapper has seen is possible, and agrees with its parts."""

from collections.abc import Sequence
from typing import Any

from streameval._inputs.column import Column
from streameval._inputs.labels import to_label
from streameval._inputs.reader import Reader
from streameval._inputs.seen import Seen
from streameval._saving.container import refusal_is_impossible, require


def decode_seen(saved: Any, reader: Reader, parts: Sequence[Seen]) -> Seen:
    is_complete = isinstance(saved, dict) and set(saved) == set(Seen._fields)
    require(is_complete, "it does not say which labels it has seen")
    seen = Seen(**{name: to_label(value) for name, value in saved.items()})
    with refusal_is_impossible("labels"):
        labels = [label for label in (seen.negative, seen.least_class) if label is not None]
        learned = reader.task.check_labels(Column.read("y", labels), Seen())
        shared = reader.task.shared([seen, *parts])
    if reader.has_keys:
        learned = learned._replace(least_key=seen.least_key)
    agrees = seen == Seen(**saved) == learned == shared
    require(agrees, "the labels that it has seen disagree with its settings or its rows")
    return seen
