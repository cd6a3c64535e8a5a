"""Applies one line of a live stream: whole, or not at all."""

import math
import sys
import time
from contextlib import suppress
from datetime import datetime
from typing import Any

from streameval._cli.monitor.lines import LONGEST_LINE
from streameval._cli.problems import BAD_WEIGHT, EMPTY, NO_NUMBER, BadRow
from streameval._cli.read.json_lines import JsonRecords
from streameval._cli.read.labels import read_key
from streameval._cli.read.names import listed
from streameval._cli.task import Task
from streameval._inputs.labels import mixing_problem
from streameval._inputs.numbers import MAX_WEIGHT


class Events:
    """Feeds a window, or with `id_column` a join."""

    def __init__(
        self, target: Any, task: Task, id_column: str | None, time_column: str | None
    ) -> None:
        self._target, self._task, self._id, self._time = target, task, id_column, time_column
        self._outputs, self._labels = task.outputs, task.label_rule()
        self._labels.resume(target._known())
        own = [name for name in (id_column, time_column) if name is not None]
        wanted = list(dict.fromkeys([*task.columns, *own]))
        self._records = JsonRecords(wanted, need_all=id_column is None)

    def apply(self, line: bytes | None) -> None:
        if line is None:
            raise BadRow(f"it is past the limit of {LONGEST_LINE:,} bytes. Send shorter lines.")
        try:
            cells = self._records.cells(line.decode())
        except UnicodeDecodeError:
            raise BadRow("it is no UTF-8 text. Convert the stream.") from None
        task, is_whole = self._task, self._id is None
        has_label = is_whole or task.label in cells
        has_prediction = is_whole or not cells.keys().isdisjoint(self._outputs)
        if not (has_label or has_prediction):
            raise BadRow(f"it has none of {listed([task.label, *self._outputs])}. Add one.")
        y = self._labels.read(cells.get(task.label), task.label) if has_label else None
        score, columns = self._prediction(cells) if has_prediction else (None, {})
        moment = self._moment(cells, is_needed=has_prediction)
        try:
            if self._id is None:
                self._target.update(y, score, time=moment, **columns)
            else:
                self._join(read_key(cells.get(self._id), self._id), y, score, moment, columns)
        except (TypeError, ValueError) as error:
            raise BadRow(str(error).replace("max_future=None", "--replay")) from None
        for label in (y, score if task.pred is not None else None):
            if label is not None:
                self._labels.learn(label)

    def _join(self, name: str, y: Any, score: Any, moment: Any, columns: dict[str, Any]) -> None:
        if score is not None:
            if None not in (y, self._task.pred) and mixing_problem(y, score):
                raise BadRow("its label and prediction mix text and numbers. Give them one type.")
            self._target.predict(name, score, time=moment, **columns)
        if y is not None:
            self._target.label(name, y, time=moment)

    def _prediction(self, cells: dict[str, str]) -> tuple[Any, dict[str, Any]]:
        task, columns = self._task, {}
        score: Any
        if task.pred is not None:
            score = self._labels.read(cells.get(task.pred), task.pred)
        else:
            lowest = -math.inf if task.allows_masks else -sys.float_info.max
            scores = [
                _number(cells, n, lowest, sys.float_info.max, NO_NUMBER) for n in self._outputs
            ]
            score = scores if len(scores) > 1 else scores[0]
        if task.by is not None:
            columns["key"] = read_key(cells.get(task.by), task.by)
        if task.weight is not None:
            return score, {
                "sample_weight": _number(cells, task.weight, 0, MAX_WEIGHT, BAD_WEIGHT),
                **columns,
            }
        return score, columns

    def _moment(self, cells: dict[str, str], is_needed: bool) -> float | datetime | None:
        if self._time is None:
            return time.time()
        if not (text := cells.get(self._time, "").strip()):
            if is_needed:
                raise BadRow(EMPTY, self._time)
            return None
        for parse in (float, datetime.fromisoformat):
            with suppress(ValueError):
                return parse(text)
        reason = (
            "a time must be epoch seconds or ISO 8601, such as 2026-03-05T12:00:00Z. Convert it."
        )
        raise BadRow(reason, self._time, text)


def _number(cells: dict[str, str], name: str, lowest: float, highest: float, reason: str) -> float:
    if not (text := cells.get(name, "").strip()):
        raise BadRow(EMPTY, name)
    with suppress(ValueError):
        if "_" not in text and lowest <= (number := float(text)) <= highest:
            return number
    raise BadRow(reason, name, text)
