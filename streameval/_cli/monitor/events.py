"""Applies the lines of a live stream, each one whole or not at all."""

import time
from collections.abc import Sequence
from itertools import groupby
from typing import Any

import numpy as np

from streameval._cli.monitor.lines import LONGEST_LINE
from streameval._cli.problems import BadRow
from streameval._cli.read.conversion import Converter, Halves, Rows
from streameval._cli.read.json_records import JsonRecords, record_of
from streameval._cli.read.names import Wanted
from streameval._cli.read.number_cells import NumberReader
from streameval._cli.read.time_cells import NO_TIME
from streameval._cli.task import Task
from streameval._inputs.times import CheckedTimes, latest_allowed, plain_time


class Events:
    """Feeds a window, or with an id column a join."""

    def __init__(self, target: Any, task: Task) -> None:
        self._target, self._is_join = target, task.id is not None
        self._max_future = getattr(target, "accumulator", target)._codec.max_future
        self._converter, self._numbers = Converter(task, lambda _: True), NumberReader(None, None)
        self._converter.labels.resume(target._known())
        names = task.columns()
        self._records = JsonRecords(Wanted(names, names if self._is_join else ()))

    def apply(self, lines: Sequence[bytes | None], first_number: int) -> Rows:
        """Gives the rows, with the faults of the bad lines."""
        numbered = enumerate(lines, first_number)
        cells = self._records.cells(
            (number, _record(line)) for number, line in numbered if line is None or line.strip()
        )
        halves = Halves.EITHER if self._is_join else Halves.BOTH
        rows = self._converter.convert(
            cells, self._numbers, halves, latest_allowed(self._max_future)
        )
        if rows.count:
            self._converter.labels.prepare(self._target)
            given = self._converter.arguments(rows.columns)
            now = np.full(rows.count, plain_time(time.time()))
            times = given.pop("time", now)
            if self._is_join:
                self._join(rows, given, times)
            else:
                y, score = given.pop("y"), given.pop("score")
                self._target.update(y, score, time=CheckedTimes(times), **given)
        return rows

    def _join(self, rows: Rows, given: dict[str, Any], times: Any) -> None:
        """The events keep their order. Neighbours of one kind go in together."""
        ids, y = np.array(given.pop("id").to_pylist(), object), given.pop("y")
        kinds = np.column_stack((rows.has_prediction, rows.has_label, times != NO_TIME)).tolist()
        start = 0
        for (has_prediction, has_label, has_time), run in groupby(kinds):
            stop = start + len(list(run))
            # A whole row must be matched before a later time can make its prediction expire.
            are_single = stop - start == 1 or (has_prediction and has_label)
            for at in range(start, stop) if are_single else [slice(start, stop)]:
                moment = CheckedTimes(times[at].tolist()) if has_time else None
                if has_prediction:
                    own = {name: _at(values, at) for name, values in given.items()}
                    self._target.predict(ids[at], own.pop("score"), time=moment, **own)
                if has_label:
                    self._target.label(ids[at], y[at], time=moment)
            start = stop


def _at(values: Any, at: int | slice) -> Any:
    return (
        {name: _at(own, at) for name, own in values.items()} if type(values) is dict else values[at]
    )


def _record(line: bytes | None) -> Any:
    if line is None:
        return BadRow(f"it is past the limit of {LONGEST_LINE:,} bytes. Send shorter lines.")
    try:
        return record_of(line.decode())
    except UnicodeDecodeError:
        return BadRow("it is no UTF-8 text. Convert the stream.")
