"""Reads the arguments of a wrapper's `update`: a task's rows, and their keys and times."""

import math
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from streameval._inputs.batch import Batch, Coded, Event, compact_labels
from streameval._inputs.binary import is_event_weight
from streameval._inputs.column import Column
from streameval._inputs.labels import Label
from streameval._inputs.names import code_plain_names, name_column, plain_name, read_names
from streameval._inputs.seen import Seen
from streameval._inputs.tasks import Task
from streameval._inputs.times import (
    EARLIEST,
    LATEST,
    Times,
    clock,
    plain_time,
    read_times,
    time_column,
)


class CheckedTimes(NamedTuple):
    """Passed as `time` by a join. A clock that has since been set back must not refuse them."""

    micros: Any


class Reader(NamedTuple):
    task: Task
    has_keys: bool = False
    has_times: bool = False
    max_future: int | None = None

    @property
    def keywords(self) -> list[str]:
        return ["key"] * self.has_keys + ["time"] * self.has_times

    def require_keywords(self, given: Collection[str]) -> None:
        for name in given:
            if name not in self.keywords:
                raise TypeError(
                    f"{name}= was given, but nothing here uses it. Leave it out: key= is for "
                    "Sliced, time= for TimeWindow, and weights are sample_weight=."
                )
        if self.has_keys and "key" not in given:
            raise TypeError("key= is missing: Sliced needs one for all rows, or one for each.")

    def event(
        self, y: Any, score: Any, weight: Any, columns: Mapping[str, Any], seen: Seen
    ) -> Event | None:
        """The quick path, which only ever accepts. None leaves the call to `batch`."""
        task, has_keys, has_times, _ = self
        if (score := task.plain_score(score)) is None or (y := task.plain_label(y, seen)) is None:
            return None
        if weight is not None and not is_event_weight(weight):
            return None
        key = time = None
        if has_keys and (key := self.plain_key(columns.get("key"), seen)) is None:
            return None
        if has_times and (time := self.plain_time(columns.get("time"))) is None:
            return None
        if len(columns) != has_keys + (has_times and "time" in columns):
            return None
        return y, score, 1.0 if weight is None else float(weight), key, time

    @staticmethod
    def plain_key(key: Any, seen: Seen) -> Label | None:
        """One event's key, if that is sure to be valid and leaves `seen` as it is."""
        name = plain_name(key, seen.least_key)
        return None if name is None or name < seen.least_key else name

    def plain_time(self, time: Any) -> int | None:
        """One event's time, or else the clock's, if that is sure to be valid."""
        if time is None:
            return clock()
        if type(time) is CheckedTimes:
            return time.micros if type(time.micros) is int else None
        micros = plain_time(float(time) if type(time) is np.float64 else time)
        limit = LATEST if self.max_future is None else clock() + self.max_future
        return micros if EARLIEST <= micros <= limit else None

    def batch(
        self, y: Any, score: Any, weight: Any, columns: Mapping[str, Any], seen: Seen
    ) -> tuple[Batch, Seen]:
        self.require_keywords(columns)
        labels, outputs, weights, seen = self.task.read(y, score, weight, seen)
        keys, seen = self.keys(columns["key"], labels, seen) if self.has_keys else (None, seen)
        batch = Batch(
            compact_labels(labels.values.reshape(-1, *labels.row_shape)),
            compact_labels(outputs) if self.task.outputs_are_labels else outputs.copy(),
            None if weights is None else weights.copy(),
            keys,
            self.times(columns.get("time"), labels) if self.has_times else None,
        )
        return batch, seen

    def keys(self, key: Any, rows: Column, seen: Seen) -> tuple[Coded, Seen]:
        coded = code_plain_names(key, seen.least_key) if rows.positions is None else None
        if coded is None or coded.codes.shape != _shape_of_rows(rows):
            column = _of_rows(name_column("key", key), rows)
            coded = Coded.of(read_names(column, "key", seen.least_key))
        codes, names = coded
        if names:
            earlier = [] if seen.least_key is None else [seen.least_key]
            seen = seen._replace(least_key=min([*names, *earlier]))
        return Coded(codes.repeat(rows.rows) if len(codes) == 1 else codes, names), seen

    def times(self, time: Any, rows: Column) -> Times:
        if time is None or type(time) is CheckedTimes:
            micros = np.array(clock() if time is None else time.micros, np.int64)
            times = _of_rows(Column.of("time", micros), rows).values
        else:
            times = read_times(_of_rows(time_column("time", time), rows), self.max_future)
        return times.repeat(rows.rows) if len(times) == 1 else times


def _shape_of_rows(rows: Column) -> tuple[int, ...]:
    return rows.shape[:-1] if rows.has_class_axis else rows.shape


def _of_rows(column: Column, rows: Column) -> Column:
    """Its value for each row that counts, or just the one that they all share.

    With more axes than one, the rows under one entry of the first axes share a value.
    """
    shape = _shape_of_rows(rows)
    own = column.shape[:-1] if column.shape == (*shape, 1) else column.shape
    if own != shape[: len(own)]:
        raise ValueError(
            f"{column.name} has shape {column.shape}, but {rows.name} has shape {rows.shape}. "
            "Pass one for all rows, or one for each entry of the first axis."
        )
    sharing = math.prod(shape[len(own) :])
    if not rows.rows:
        return column.keep(np.empty(0, np.intp))
    if not own or (sharing == 1 and rows.positions is None):
        return column
    return column.keep(
        (np.arange(rows.rows) if rows.positions is None else rows.positions) // sharing
    )
