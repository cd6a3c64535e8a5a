"""Checks the events of a label join, each of which is only half of a row.

A prediction is a time, an id, a score, a weight and a key. A label is a time, an id and a y.
A label's time, a weight and a key can be None. For a `Paired`, a score is a pair of both models'.
"""

from collections.abc import Iterable, Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from streameval._accumulators.aggregator import Aggregator, Keywords, Task
from streameval._accumulators.base import NO_KEYWORDS
from streameval._inputs.column import Column
from streameval._inputs.keys import as_argument, plain_key, plain_name, read_keys, read_names
from streameval._inputs.labels import KnownLabels, Label, to_label
from streameval._inputs.numbers import read_weights
from streameval._inputs.times import CheckedTimes, event_time, read_row_times
from streameval._monitoring.matching import Entry


class JoinEvents(NamedTuple):
    """Checked events, and what is known with them."""

    events: Iterable[Entry] = ()
    known: KnownLabels = KnownLabels()
    example_id: Label | None = None  # It tells whether the ids are text or numbers.


def read_predictions(
    fed: Aggregator[Any],
    before: JoinEvents,
    ids: Any,
    score: Any,
    time: Any,
    weight: Any,
    columns: Keywords,
) -> JoinEvents:
    (_, known, example), task, has_keys = before, fed.task, "key" in fed.keywords
    fed.require_keywords(columns)
    if task.plain_row and not fed.baseline_task and (name := plain_name(ids, example)) is not None:
        event: Any = task.check_plain(task.plain_row[0], score, weight, columns, known)
        key = plain_key(columns["key"], known.least_key) if has_keys else None
        micros = event_time(time, fed.max_future)
        if type(event) is tuple and (key is not None or not has_keys) and micros is not None:
            _, score, checked_weight, _, _ = event
            return JoinEvents(
                [(micros, name, score, weight and checked_weight, key)], known, example
            )
    rows, names, example = _read_ids(ids, example)
    outputs, known = _read_outputs(task, score, rows, known)
    if fed.baseline_task:
        baselines, known = _read_outputs(fed.baseline_task, columns["baseline"], rows, known)
        outputs = list(zip(outputs, baselines, strict=True))
    weights: Iterable[float | None] = repeat(None)
    if weight is not None:
        column = Column.read("sample_weight", weight)
        if column.shape:
            column.require_shape_of(rows, "Pass one weight per id, or a single number.")
        weights = np.broadcast_to(read_weights(column), rows.rows).tolist()
    keys: Iterable[Label | None] = repeat(None)
    if has_keys:
        coded, known = read_keys(columns["key"], rows, known)
        keys = coded.tolist()
    times = read_row_times(time, rows, fed.max_future).tolist()
    return JoinEvents(zip(times, names, outputs, weights, keys, strict=False), known, example)


def read_labels(
    fed: Aggregator[Any], before: JoinEvents, ids: Any, y: Any, time: Any
) -> JoinEvents:
    (_, known, example), task = before, fed.task
    if task.plain_row and (name := plain_name(ids, example)) is not None:
        micros = None if time is None else event_time(time, fed.max_future)
        is_plain = task.check_plain(y, task.plain_row[1], None, NO_KEYWORDS, known) is not None
        if is_plain and (time is None or micros is not None):
            return JoinEvents([(micros, name, to_label(y))], known, example)
    rows, names, example = _read_ids(ids, example)
    column = task.label_column(y)
    rows.require_shape_of(column, "Pass one label per id.")
    known = task.check_lone_labels(column, known)
    times = repeat(None) if time is None else read_row_times(time, rows, fed.max_future).tolist()
    labels = _each(column.values.reshape(-1, *column.row_shape))
    return JoinEvents(zip(times, names, labels, strict=False), known, example)


def as_update(
    fed: Aggregator[Any], matches: Sequence[tuple[Entry, Entry]]
) -> tuple[Any, Any, Any, Keywords]:
    """Matched predictions and labels as the arguments of an `update`, which cannot refuse them."""
    if len(matches) == 1:
        (time, _, _, score, weight, key), (*_, y) = matches[0]
    else:
        time, _, _, score, weight, key = zip(*(match[0] for match in matches), strict=True)
        y = [match[1][3] for match in matches]
        weight = [1 if w is None else w for w in weight] if set(weight) != {None} else None
    if "key" in fed.keywords:
        key = as_argument(key) if len(matches) > 1 else dict(key) if type(key) is tuple else key
    columns = {"key": key, "time": CheckedTimes(time)}
    if fed.baseline_task:
        score, baseline = score if len(matches) == 1 else zip(*score, strict=True)
        _, columns["baseline"] = fed.task.as_held(y, baseline)
    y, score = fed.task.as_held(y, score)
    return y, score, weight, columns


def _read_outputs(
    task: Task[Any], given: Any, rows: Column, known: KnownLabels
) -> tuple[list[Any], KnownLabels]:
    column = task.output_column(given)
    rows.require_shape_of(column, "Pass one prediction per id.")
    outputs, known = task.check_outputs(column, known)
    return _each(outputs), known


def _read_ids(ids: Any, example: Label | None) -> tuple[Column, Sequence[Label], Label | None]:
    column = Column.read("id", ids)
    names = read_names(column, "id", example)
    return column, names, names[0] if names and example is None else example


def _each(rows: Any) -> list[Any]:
    """Python values, or for several classes an array each that keeps no other row alive."""
    return list(rows.tolist()) if rows.ndim == 1 else [row.copy() for row in rows]
