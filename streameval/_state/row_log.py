"""The most recent rows of a stream, in the order of their coming."""

from collections.abc import Mapping, Sequence
from typing import Any

from streameval._inputs.batch import EVENT_BYTES, Batch, Event, join_batches

# Single events are packed into a batch once there are this many.
LOG_EVENTS = 512
# A batch is joined with the next one until it holds this share of the window.
_BATCHES_PER_WINDOW = 32


class RowLog:
    """Batches, and then single events. Rows are numbered from the start of the stream.

    Many windows share one log, and each knows where it stops. The events only ever grow, so
    the rows before any window's stop never change. Only one successor of a window can append to
    the log. Any other, such as that of a copy, starts a log of its own.
    """

    __slots__ = ("_batches", "_kept", "events", "events_start", "sliders")

    def __init__(
        self,
        kept: int,
        sliders: Mapping[str, Any],
        batches: Sequence[Batch] = (),
        events_start: int = 0,
    ) -> None:
        self._kept, self._batches, self.events_start = kept, batches, events_start
        self.events: list[Any] = []
        # These running totals follow one stream, so they pass only to a log that continues it.
        self.sliders = sliders

    @property
    def nbytes(self) -> int:
        held = sum(part.nbytes for part in (*self._batches, *self.sliders.values()))
        return int(held + EVENT_BYTES * len(self.events))

    def with_events(self, stop: int, events: Sequence[Event]) -> "RowLog":
        """A log with the rows before `stop`, and then these."""
        held = self.events
        before = stop - self.events_start
        if len(held) == before < LOG_EVENTS:
            held += events
            if len(held) == before + len(events):  # Another thread may have appended too.
                return self
        return self.with_batch(stop, Batch.of(events))

    def with_batch(self, stop: int, batch: Batch) -> "RowLog":
        """A log with the rows before `stop`, and then a copy of these."""
        newest = [*self._packed_events(0, stop), batch.cut(-self._kept, batch.rows).copy()]
        batches = list(self._batches)
        if batches and batches[-1].rows * _BATCHES_PER_WINDOW < self._kept:
            newest.insert(0, batches.pop())
        batches.append(join_batches(newest))
        spare = sum(part.rows for part in batches) - self._kept
        while spare >= batches[0].rows:
            spare -= batches.pop(0).rows
        if 4 * spare > self._kept:
            batches[0] = batches[0].cut(spare, batches[0].rows).copy()
        # A mark closes this log. Only the successor whose mark comes first keeps the sliders.
        self.events.append(mark := object())
        sliders = self.sliders
        if self.events[stop - self.events_start] is not mark:
            sliders = {name: slider.empty() for name, slider in sliders.items()}
        return RowLog(self._kept, sliders, batches, stop + batch.rows)

    def batch_between(self, start: int, stop: int) -> Batch:
        """There must be at least one such row."""
        parts, end = self._packed_events(start, stop), self.events_start
        for batch in reversed(self._batches):
            first = end - batch.rows
            if start < end and first < stop:
                parts.append(batch.cut(max(start - first, 0), stop - first))
            end = first
        return join_batches(parts[::-1]).normalised()

    def events_between(self, start: int, stop: int) -> list[Event]:
        offset = self.events_start
        if start >= offset:
            return self.events[start - offset : stop - offset]
        packed = self.batch_between(start, min(stop, offset))
        return [*packed.events(), *self.events[: max(stop - offset, 0)]]

    def _packed_events(self, start: int, stop: int) -> list[Batch]:
        offset = self.events_start
        events = self.events[max(start - offset, 0) : max(stop - offset, 0)]
        return [Batch.of(events)] if events else []
