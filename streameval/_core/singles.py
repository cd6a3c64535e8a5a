"""Adds single events to a label join, without making a batch of each.

As `Rows` does, it only accepts or declines. The join reads whatever is declined as a batch, and
words every refusal. Like `matcher.py`, this one source serves both builds of the core.
"""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from streameval._core import core
from streameval._core.constants import NEVER, NO_TIME
from streameval._core.matcher import LabelEvent, Mark, Prediction

# This runs through an iterator in C, so that no Python runs between two of its steps.
_exhaust = deque(maxlen=0).extend  # type: ignore[var-annotated]


class BufferWriter:
    """Lets a join's checked predictions or rows wait in an accumulator's buffer, as events."""

    def __init__(self, accumulator: Any, key_of: Any, has_scores: bool, checks_keys: bool) -> None:
        """`key_of` gives a label's class. It is None if the accumulator takes no labels."""
        self.accumulator, self.buffer = accumulator, accumulator._buffer
        self._key_of, self._has_scores, self._checks_keys = key_of, has_scores, checks_keys
        codec = self.buffer.aggregator
        self._rows, self._least_key = self.buffer.rows, self.buffer.known.least_key
        self._has_keys, self._stamped = "key" in codec.keywords, getattr(codec, "_stamped", None)
        self._lacks_negative = key_of is not None and self.buffer.known.negative is None

    def is_stale(self) -> bool:
        """Whether the buffer is gone, or has learnt the negative label from rows of its own."""
        if self._lacks_negative and self._rows.has_negatives():
            return True
        return self.accumulator._buffer is not self.buffer

    def adding(self, entries: list[Any]) -> Any:
        """The step that adds them, or None if one is ignored, or has a new label or least key."""
        if self._rows.is_full or len(self._rows) + len(entries) > self._rows.room:
            return None
        events, least = [], self._least_key
        for entry in entries:
            y, output, weight = True, 0.0, entry.weight
            if self._key_of is not None:
                y = self._key_of(entry.y)
                output = entry.output if self._has_scores else self._key_of(entry.output)
            elif self._has_scores:
                output = entry.output
            key = entry.key if self._has_keys else None
            is_new_key = self._checks_keys and self._has_keys and (least is None or key < least)
            if y is None or output is None or weight == 0 or is_new_key:
                return None
            time = None if self._stamped is None else self._stamped(entry.time)
            events.append((y, output, weight or 1.0, key, time))
        return partial(self._rows.extend, events)


class SingleEvents:
    """It is built for the labels and buffers of one moment, and declines once those are gone."""

    def __init__(
        self,
        backlog: Any,
        feeds: Any,
        writers: list[BufferWriter],
        key_of: Callable[[Any], Any],
        has_scores: bool,
        readers: Sequence[Any],
    ) -> None:
        """The first writer takes rows, and the others predictions.

        Each reader checks one value, and gives None unless that is plain. They are those of a
        label, an id, a key and a time.
        """
        self._backlog, self._known, self._feeds = backlog, backlog.known, feeds
        self._fed, self._unlabelled, _ = feeds
        self._writers, self._key_of, self._has_scores = writers, key_of, has_scores
        self._read_label, self._read_id, self._read_key, self._read_time = readers
        self._keywords, self._zone = int("key" in feeds.fed._codec.keywords), feeds.fed._codec.zone

    def predict(
        self, id: Any, output: Any, time: Any, weight: Any, columns: dict[str, Any], allowed: int
    ) -> bool:
        """`allowed` is the latest time that the clock allows, for this event and the stream."""
        version, key = self._backlog.version, None
        # Any class will do for the label, which has yet to come.
        key_of, y = (bool, True) if self._has_scores else (self._key_of, output)
        event = core.plain_event(key_of, self._has_scores, y, output, weight)
        if event is None or len(columns) != self._keywords:
            return False
        if columns and (key := self._read_key(columns.get("key"), self._known.least_key)) is None:
            return False
        id = self._read_id(id, self._backlog.example_id)
        time = self._read_time(time, None, self._zone)
        if id is None or time is None or time > allowed:
            return False
        output = event[1] if self._has_scores else self._read_label(output)
        return self._add(Prediction(time, id, output, weight and event[2], key), allowed, version)

    def label(self, id: Any, y: Any, time: Any, allowed: int) -> bool:
        version = self._backlog.version
        if core.plain_event(self._key_of, True, y, 0.0, None) is None:
            return False
        id = self._read_id(id, self._backlog.example_id)
        time = NO_TIME if time is None else self._read_time(time, None, self._zone)
        if id is None or time is None or time > allowed:
            return False
        y = y if type(y) is int or type(y) is str else self._read_label(y)
        return self._add(LabelEvent(time, id, y), NEVER, version)

    def _is_stale(self, version: object) -> bool:
        is_stale = self._backlog.version is not version or self._backlog.known is not self._known
        for writer in self._writers:
            is_stale = is_stale or writer.is_stale()
        return is_stale

    def _add(self, event: Any, allowed: int, version: Any) -> bool:
        """Adds the event wholly or not at all, as `Accumulator._commit` would."""
        with self._fed._lock:
            if self._unlabelled is None:
                return self._commit(event, allowed, version)
            with self._unlabelled._lock:
                return self._commit(event, allowed, version)

    def _commit(self, event: Any, allowed: int, version: Any) -> bool:
        if self._is_stale(version):
            return False
        if type(version) is not Mark or not version.is_current() or version.now > allowed:
            # The events are in a store, or the matcher must first be rebuilt or set back.
            with self._backlog:
                return self._run(self._backlog.adding((event,), allowed, self._feeding), version)
        rows, predictions = version.matcher.add((event,), version)
        steps = self._feeding(rows, predictions)
        steps.append(partial(setattr, self._backlog, "version", Mark(version.matcher)))
        return self._run(steps, version)

    def _run(self, steps: list[Any], version: object) -> bool:
        if self._is_stale(version):  # The locks do not keep out this thread's own signal handlers.
            return False
        _exhaust(map(operator.call, steps))
        return True

    def _feeding(self, rows: Iterable[Any], predictions: list[Any]) -> Any:
        steps = []
        if type(rows) is list:
            for at, writer in enumerate(self._writers):
                if entries := predictions if at else rows:
                    steps.append(writer.adding(entries))
            if None not in steps:
                return steps
        return self._feeds.adding(rows, predictions)
