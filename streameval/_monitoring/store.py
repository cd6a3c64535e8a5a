"""Where a wrapper puts checked rows. Its lock is held for every call."""

from typing import Any, Protocol

from streameval._inputs.batch import Batch, Event, join_batches
from streameval._monitoring.shape import Shape

MOST_EVENTS = 1024
# What a tuple of Python numbers takes, and the headers of a batch's arrays.
_EVENT_BYTES, _BATCH_BYTES = 160, 600


class Store(Protocol):
    @property
    def nbytes(self) -> int: ...

    def add_event(self, event: Event) -> None: ...

    def add_batch(self, batch: Batch) -> None: ...

    def content(self) -> Any:
        """An immutable value with every row so far."""


class Backlog:
    """Gathers rows in order, so that they reach the parts in large batches."""

    def __init__(self, shape: Shape[Any], content: Any) -> None:
        self._shape = shape
        self._start_from(content)

    def _start_from(self, content: Any) -> None:
        room = self._shape.backlog_room(content)
        events: list[Event] = []
        batches: list[Batch] = []
        self._content, self._room, self._events, self._batches = content, room, events, batches
        self._waiting_bytes = 0

    @property
    def nbytes(self) -> int:
        waiting = self._waiting_bytes + _EVENT_BYTES * len(self._events)
        return waiting + self._shape.nbytes(self._content)

    def add_event(self, event: Event) -> None:
        self._events.append(event)
        if len(self._events) >= MOST_EVENTS:
            self._take_in([])

    def add_batch(self, batch: Batch) -> None:
        self._take_in([batch])

    def _take_in(self, batches: list[Batch]) -> None:
        """The waiting events, and then these."""
        batches = [Batch.of(self._events), *batches] if self._events else batches
        size = self._waiting_bytes + sum(batch.nbytes + _BATCH_BYTES for batch in batches)
        if size >= self._room:
            self._pass_on(batches)
        else:
            self._batches += batches
            self._events, self._waiting_bytes = [], size

    def _pass_on(self, newest: list[Batch]) -> None:
        self._start_from(self._shape.grown(self._content, join_batches(self._batches + newest)))

    def content(self) -> Any:
        if self._events or self._batches:
            self._pass_on([Batch.of(self._events)] if self._events else [])
        return self._content
