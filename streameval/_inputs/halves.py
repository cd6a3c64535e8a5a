"""Reads a label join's arguments: predictions and labels, each with ids."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.binary import is_event_weight
from streameval._inputs.column import Column
from streameval._inputs.labels import Label
from streameval._inputs.names import name_column, plain_name, read_names
from streameval._inputs.numbers import read_weights
from streameval._inputs.reader import Reader
from streameval._inputs.seen import Seen


class Halves(NamedTuple):
    """Checked events, and what has been seen with them.

    A prediction is a time, an id, a score, a weight and a key. A label is a time, an id and a y.
    Times of labels, weights and keys may be None.
    """

    events: Iterable[tuple[Any, ...]]
    seen: Seen
    example_id: Label | None


def read_predictions(
    reader: Reader,
    known: Halves,
    ids: Any,
    score: Any,
    time: Any,
    weight: Any,
    columns: Mapping[str, Any],
) -> Halves:
    _, seen, example = known
    key, plain = None, reader.task.plain_score(score)
    if (
        plain is not None
        and (name := plain_name(ids, example)) is not None
        and len(columns) == reader.has_keys
        and (not reader.has_keys or (key := reader.plain_key(columns.get("key"), seen)) is not None)
        and (weight is None or is_event_weight(weight))
        and (micros := reader.plain_time(time)) is not None
    ):
        return Halves([(micros, name, plain, weight and float(weight), key)], seen, example)
    reader.require_keywords(columns)
    rows, names, example = _read_ids(ids, example)
    column = reader.task.output_column(score)
    rows.require_shape_of(column, "Pass one prediction per id.")
    outputs, seen = reader.task.check_outputs(column, seen)
    weights: Iterable[float | None] = repeat(None)
    if weight is not None:
        column = Column.read("sample_weight", weight)
        if column.shape:
            column.require_shape_of(rows, "Pass one weight per id, or a single number.")
        weights = np.broadcast_to(read_weights(column), rows.rows).tolist()
    keys: Iterable[Label | None] = repeat(None)
    if reader.has_keys:
        coded, seen = reader.keys(columns["key"], rows, seen)
        keys = coded.values().tolist()
    times = reader.times(time, rows).tolist()
    return Halves(zip(times, names, _each(outputs), weights, keys, strict=False), seen, example)


def read_labels(reader: Reader, known: Halves, ids: Any, y: Any, time: Any) -> Halves:
    _, seen, example = known
    plain, micros = reader.task.plain_label(y, seen), None
    if (
        plain is not None
        and (name := plain_name(ids, example)) is not None
        and (time is None or (micros := reader.plain_time(time)) is not None)
    ):
        return Halves([(micros, name, plain)], seen, example)
    rows, names, example = _read_ids(ids, example)
    column = reader.task.label_column(y)
    rows.require_shape_of(column, "Pass one label per id.")
    seen = reader.task.check_labels(column, seen)
    times = repeat(None) if time is None else reader.times(time, rows).tolist()
    labels = _each(column.values.reshape(-1, *column.row_shape))
    return Halves(zip(times, names, labels, strict=False), seen, example)


def _read_ids(ids: Any, example: Label | None) -> tuple[Column, Sequence[Label], Label | None]:
    column = name_column("id", ids)
    names = read_names(column, "id", example)
    return column, names, names[0] if names and example is None else example


def _each(rows: NDArray[Any]) -> list[Any]:
    """Python values, or for several classes an array each that keeps no other row alive."""
    return rows.tolist() if rows.ndim == 1 else [row.copy() for row in rows]
