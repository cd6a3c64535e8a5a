"""Pairs predictions with labels by id, in the stream's own time, and accounts for every event."""

import heapq
import sys
from collections import deque
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from streameval._inputs.labels import Label
from streameval._inputs.times import EARLIEST
from streameval._metrics.counts import ratio

# Time, place in the order of arrival, id, and then a prediction's score, weight and key, or a y.
Entry: TypeAlias = tuple[Any, ...]

NO_TIME = EARLIEST - 1  # The stream's time, until an event gives one.
SPARE_ENTRIES = 64


class JoinStats(NamedTuple):
    """Each event is in one count, but that a match is two events.

    Attributes:
        matched: Predictions that met their label.
        pending: Predictions that wait for one.
        expired: Predictions that had none within `max_wait`.
        evicted: Predictions given up early, to keep within `max_pending`.
        duplicates: Predictions and labels that came again, and were dropped.
        unmatched_labels: Labels that have met no prediction, whether or not they still wait.
        coverage: The matched share of the predictions that are no longer pending.
    """

    matched: int
    pending: int
    expired: int
    evicted: int
    duplicates: int
    unmatched_labels: int
    coverage: float


class Waiting:
    """Entries by id, and in a heap by time. One taken by id stays in the heap until it is due."""

    __slots__ = ("by_id", "heap")

    def __init__(self, entries: Sequence[Entry] = ()) -> None:
        self.by_id = {entry[2]: entry for entry in entries}
        self.heap = sorted(entries)

    def add(self, entry: Entry, most: int) -> int:
        """Gives the number of entries that had to go to make room: the oldest, or none."""
        by_id, heap = self.by_id, self.heap
        by_id[entry[2]] = entry
        heapq.heappush(heap, entry)
        if len(heap) > 2 * len(by_id) + SPARE_ENTRIES:
            self.heap = sorted(by_id.values())
        if len(by_id) <= most:
            return 0
        while not self._drop_oldest():
            pass
        return 1

    def drop_before(self, time: int) -> int:
        dropped = 0
        while self.heap and self.heap[0][0] < time:
            dropped += self._drop_oldest()
        return dropped

    def count_before(self, time: int) -> int:
        """Visits only that part of the heap."""
        heap, nodes, count = self.heap, [0], 0
        for node in nodes:
            if node < len(heap) and heap[node][0] < time:
                count += self.by_id.get(heap[node][2]) is heap[node]
                nodes += 2 * node + 1, 2 * node + 2
        return count

    def _drop_oldest(self) -> bool:
        entry = heapq.heappop(self.heap)
        is_held = self.by_id.get(entry[2]) is entry
        if is_held:
            del self.by_id[entry[2]]
        return is_held


class Counts(NamedTuple):
    matched: int = 0
    expired: int = 0
    evicted: int = 0
    duplicates: int = 0
    abandoned_labels: int = 0


class Matching(NamedTuple):
    """A `Matcher` at one moment."""

    now: int = NO_TIME
    counts: Counts = Counts()
    predictions: Sequence[Entry] = ()  # In the order of their arrival.
    labels: Sequence[Entry] = ()
    matched_ids: Sequence[Label] = ()
    matched_times: Sequence[int] = ()


class Matcher:
    """Takes events one by one, so a batch does just what its events would do alone."""

    def __init__(self, max_wait: int, max_pending: int, start: Matching) -> None:
        self._max_wait, self._max_pending, self.now = max_wait, max_pending, start.now
        self._matched, self._expired, self._evicted, self._duplicates, self._abandoned = (
            start.counts
        )
        self._predictions, self._labels = Waiting(start.predictions), Waiting(start.labels)
        entries = (*start.predictions[-1:], *start.labels[-1:])
        self._arrivals: int = max((entry[1] for entry in entries), default=0)
        # Matched ids are remembered for `max_wait`, to know an event that comes again.
        self._done = set(start.matched_ids)
        self._done_ids, self._done_times = deque(start.matched_ids), deque(start.matched_times)

    def snapshot(self) -> Matching:
        return Matching(
            self.now,
            Counts(self._matched, self._expired, self._evicted, self._duplicates, self._abandoned),
            list(self._predictions.by_id.values()),
            list(self._labels.by_id.values()),
            list(self._done_ids),
            list(self._done_times),
        )

    def stats(self, now: int = NO_TIME) -> JoinStats:
        """As they would be after `advance(now)`."""
        overdue = self._predictions.count_before(now - self._max_wait)
        expired = self._expired + overdue
        return JoinStats(
            self._matched,
            len(self._predictions.by_id) - overdue,
            expired,
            self._evicted,
            self._duplicates,
            self._abandoned + len(self._labels.by_id),
            ratio(self._matched, self._matched + expired + self._evicted),
        )

    @property
    def nbytes(self) -> int:
        """Estimated from one entry of each kind."""
        size = sum(map(sys.getsizeof, (self._done, self._done_ids, self._done_times)))
        if self._done_ids:
            size += len(self._done_ids) * _size_of((self._done_ids[-1], self._done_times[-1]))
        for side in (self._predictions, self._labels):
            size += sys.getsizeof(side.by_id) + sys.getsizeof(side.heap)
            if side.heap:
                size += len(side.heap) * (sys.getsizeof(side.heap[-1]) + _size_of(side.heap[-1]))
        return size

    def advance(self, now: int) -> None:
        if now <= self.now:
            return
        if self.now == NO_TIME:  # Labels that came before any time start to wait now.
            self._labels = Waiting([(now, *entry[1:]) for entry in self._labels.by_id.values()])
        self.now, cutoff = now, now - self._max_wait
        predictions, labels = self._predictions, self._labels
        if predictions.heap and predictions.heap[0][0] < cutoff:
            self._expired += predictions.drop_before(cutoff)
        if labels.heap and labels.heap[0][0] < cutoff:
            self._abandoned += labels.drop_before(cutoff)
        times = self._done_times
        while times and times[0] < cutoff:
            times.popleft()
            self._done.discard(self._done_ids.popleft())

    def add_predictions(self, events: Iterable[Entry]) -> list[tuple[Entry, Entry]]:
        """Each is a time, an id, a score, a weight and a key. Gives the new matches."""
        return self._add(events, is_prediction=True)

    def add_labels(self, events: Iterable[Entry]) -> list[tuple[Entry, Entry]]:
        """Each is a time, or None for the stream's, an id and a y. Gives the new matches."""
        return [match[::-1] for match in self._add(events, is_prediction=False)]

    def _add(self, events: Iterable[Entry], is_prediction: bool) -> list[tuple[Entry, Entry]]:
        matches, done = [], self._done
        for event in events:
            time, name = event[0], event[1]
            if time is None:
                time = self.now
            elif time > self.now:
                self.advance(time)
            own, other = self._predictions, self._labels
            if not is_prediction:
                own, other = other, own
            if name in done or name in own.by_id:
                self._duplicates += 1
                continue
            self._arrivals += 1
            entry = (time, self._arrivals, *event[1:])
            if (partner := other.by_id.pop(name, None)) is not None:
                matches.append((entry, partner))
                self._matched += 1
                done.add(name)
                self._done_ids.append(name)
                self._done_times.append(self.now)
            elif time < self.now - self._max_wait:
                self._expired += is_prediction
                self._abandoned += not is_prediction
            elif own.add(entry, self._max_pending):
                self._evicted += is_prediction
                self._abandoned += not is_prediction
        return matches


def _size_of(values: Iterable[Any]) -> int:
    return sum(sys.getsizeof(value) for value in values if value is not None)
