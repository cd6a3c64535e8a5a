"""Pairs predictions with labels by id, in the stream's own time, and accounts for every event."""

import math
import sys
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from sortedcontainers import SortedList

from streameval._inputs.labels import KnownLabels, Label
from streameval._inputs.times import EARLIEST, SECOND
from streameval._metrics.counts import ratio

# An entry has a time, its place in the order of arrival, and an id. Then come a prediction's
# score, weight and key, or a label's y.
Entry: TypeAlias = tuple[Any, ...]

NO_TIME = EARLIEST - 1  # This is the stream's time until an event gives one.


class JoinStats(NamedTuple):
    """What has become of a join's events. Each is in one count, and a match is two events.

    Attributes:
        matched: Predictions that met their label.
        pending: Predictions that wait for one.
        expired: Predictions that had none within `max_wait`.
        evicted: Predictions given up early, to keep within `max_pending`.
        duplicates: Predictions and labels that came again, and were dropped.
        unmatched_labels: Labels that have met no prediction, whether or not they still wait.
        coverage: The matched share of the predictions that are no longer pending.

    Examples:
        >>> import streameval as se
        >>> join = se.LabelJoin(se.BinaryMetrics(), max_wait="2h")
        >>> join.predict(["a", "b"], [0.9, 0.2])
        >>> join.label("a", 1)
        >>> join.stats.matched, join.stats.pending
        (1, 1)
    """

    matched: int
    pending: int
    expired: int
    evicted: int
    duplicates: int
    unmatched_labels: int
    coverage: float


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
    predictions: Sequence[Entry] = ()  # They are in the order of their arrival.
    labels: Sequence[Entry] = ()
    matched_ids: Sequence[Label] = ()
    matched_times: Sequence[int] = ()


class _Waiting:
    """One side's entries, by id and by time. Each is noted in `removed` before it goes."""

    def __init__(self, entries: Sequence[Entry] = ()) -> None:
        self.by_id = {entry[2]: entry for entry in entries}
        self.by_time = SortedList(entries)
        self.earliest = self.by_time[0][0] if entries else math.inf  # No entry is earlier.

    def add(self, entry: Entry) -> None:
        self.by_id[entry[2]] = entry
        self.by_time.add(entry)
        if entry[0] < self.earliest:
            self.earliest = entry[0]

    def remove(self, entry: Entry, removed: list[Entry]) -> None:
        removed.append(entry)
        del self.by_id[entry[2]]
        self.by_time.remove(entry)

    def count_before(self, time: int) -> int:
        return self.by_time.bisect_left((time,))

    def remove_before(self, time: int, removed: list[Entry]) -> int:
        overdue = self.by_time[: self.count_before(time)]
        for entry in overdue:
            self.remove(entry, removed)
        self.earliest = self.by_time[0][0] if self.by_id else math.inf
        return len(overdue)


class Commit(NamedTuple):
    """Marks where the last whole call ended, with what it takes to get back there."""

    now: int
    counts: tuple[int, ...]
    arrivals: int  # An entry with a later place in the order of arrival has come since.
    matched_ids: list[Label]  # These two only grow, and had `matches` items then.
    matched_times: "array[int]"
    matches: int
    removed_predictions: list[Entry]  # These two gather the entries that have gone since.
    removed_labels: list[Entry]
    known: KnownLabels
    example_id: Label | None


class Matcher:
    """Takes events one by one, so a batch does just what its events would do alone.

    Copying a million entries for each call would be too slow, so it changes in place. A call
    counts only once `committed` is replaced. Until then, `snapshot` gives the state before it.
    """

    def __init__(
        self, max_wait: int, max_pending: int, start: Matching, known: KnownLabels
    ) -> None:
        self._max_wait, self._max_pending, self._now = max_wait, max_pending, start.now
        self._matched, self._expired, self._evicted, self._duplicates, self._abandoned = (
            start.counts
        )
        self._predictions, self._labels = _Waiting(start.predictions), _Waiting(start.labels)
        entries = (*start.predictions[-1:], *start.labels[-1:])
        self._arrivals: int = max((entry[1] for entry in entries), default=0)
        # Matched ids are remembered for `max_wait`, to know an event that comes again.
        self._ids, self._times = list(start.matched_ids), array("q", start.matched_times)
        self._remembered, self._forgotten = set(self._ids), 0
        ids = [*(entry[2] for entry in entries), *self._ids[:1]]
        self.committed = self.commit(known, ids[0] if ids else None)
        self._begun_at: Commit | None = None

    def begin(self) -> None:
        self._begun_at = self.committed

    def commit(self, known: KnownLabels, example_id: Label | None) -> Commit:
        """What to assign to `committed`, for the changes since `begin` to count."""
        counts = self._matched, self._expired, self._evicted, self._duplicates, self._abandoned
        matches = self._ids, self._times, len(self._ids)
        return Commit(self._now, counts, self._arrivals, *matches, [], [], known, example_id)

    def whole(self) -> "Matcher":
        """This matcher, or if a call is under way or was cut short, a new one without that call."""
        if self._begun_at is not self.committed:
            return self
        return Matcher(self._max_wait, self._max_pending, self.snapshot(), self.committed.known)

    @property
    def max_wait(self) -> int:
        return self._max_wait

    def set_back(self, allowed: int) -> "Matcher":
        """This matcher, or if it is past that time, a new one that has given up all later events.

        Otherwise, after a clock that ran ahead, every prediction would expire as it came.
        """
        if self._now - SECOND <= allowed:
            return self
        _, counts, all_predictions, all_labels, ids, times = self.snapshot()
        predictions = [entry for entry in all_predictions if entry[0] <= allowed]
        labels = [entry for entry in all_labels if entry[0] <= allowed]
        counts = counts._replace(
            expired=counts.expired + len(all_predictions) - len(predictions),
            abandoned_labels=counts.abandoned_labels + len(all_labels) - len(labels),
        )
        kept = bisect_right(times, allowed)
        now = max([NO_TIME, *times[:kept], *(entry[0] for entry in (*predictions, *labels))])
        matching = Matching(now, counts, predictions, labels, ids[:kept], times[:kept])
        return Matcher(self._max_wait, self._max_pending, matching, self.committed.known)

    def snapshot(self) -> Matching:
        commit = self.committed

        def entries(side: _Waiting, removed: list[Entry]) -> list[Entry]:
            if self._begun_at is not commit:
                return list(side.by_id.values())
            held = {entry[1]: entry for entry in (*side.by_id.values(), *reversed(removed))}
            return [held[place] for place in sorted(held) if place <= commit.arrivals]

        first = bisect_left(commit.matched_times, commit.now - self._max_wait, hi=commit.matches)
        return Matching(
            commit.now,
            Counts(*commit.counts),
            entries(self._predictions, commit.removed_predictions),
            entries(self._labels, commit.removed_labels),
            commit.matched_ids[first : commit.matches],
            commit.matched_times[first : commit.matches].tolist(),
        )

    def stats(self, now: int = NO_TIME) -> JoinStats:
        """The counts as they would be after `advance(now)`."""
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
        """An estimate from one entry of each kind."""
        size = sum(map(sys.getsizeof, (self._remembered, self._ids, self._times)))
        size += len(self._ids) * _size_of(self._ids[-1:])
        for side in (self._predictions, self._labels):
            size += sys.getsizeof(side.by_id)
            for entry in side.by_time[-1:]:
                size += len(side.by_id) * (8 + sys.getsizeof(entry) + _size_of(entry))
        return size

    def advance(self, now: int) -> None:
        if now <= self._now:
            return
        commit = self.committed
        if self._now == NO_TIME:  # Labels that came before any time start to wait now.
            commit.removed_labels.extend(untimed := list(self._labels.by_id.values()))
            self._labels = _Waiting([(now, *entry[1:]) for entry in untimed])
        self._now, cutoff = now, now - self._max_wait
        if self._predictions.earliest < cutoff:
            self._expired += self._predictions.remove_before(cutoff, commit.removed_predictions)
        if self._labels.earliest < cutoff:
            self._abandoned += self._labels.remove_before(cutoff, commit.removed_labels)
        if self._forgotten < len(self._times) and self._times[self._forgotten] < cutoff:
            self._forget_before(cutoff)

    def _forget_before(self, time: int) -> None:
        stop = bisect_left(self._times, time, self._forgotten)
        for name in self._ids[self._forgotten : stop]:
            self._remembered.remove(name)
        self._forgotten = stop
        if 16 * stop > len(self._ids):
            self._ids, self._times, self._forgotten = self._ids[stop:], self._times[stop:], 0

    def add_predictions(self, events: Iterable[Entry]) -> list[tuple[Entry, Entry]]:
        """Each is a time, an id, a score, a weight and a key. Gives the new matches."""
        return self._add(events, is_prediction=True)

    def add_labels(self, events: Iterable[Entry]) -> list[tuple[Entry, Entry]]:
        """Each is a time, or None for the stream's, an id and a y. Gives the new matches."""
        return [match[::-1] for match in self._add(events, is_prediction=False)]

    def _add(self, events: Iterable[Entry], is_prediction: bool) -> list[tuple[Entry, Entry]]:
        matches, remembered = [], self._remembered
        own_removed, other_removed = (
            self.committed.removed_predictions,
            self.committed.removed_labels,
        )
        if not is_prediction:
            own_removed, other_removed = other_removed, own_removed
        for event in events:
            time, name = event[0], event[1]
            if time is None:
                time = self._now
            elif time > self._now:
                self.advance(time)
            own, other = self._predictions, self._labels
            if not is_prediction:
                own, other = other, own
            if name in remembered or name in own.by_id:
                self._duplicates += 1
                continue
            self._arrivals += 1
            entry = (time, self._arrivals, *event[1:])
            if (partner := other.by_id.get(name)) is not None:
                other.remove(partner, other_removed)
                matches.append((entry, partner))
                self._matched += 1
                remembered.add(name)
                self._ids.append(name)
                self._times.append(self._now)
            elif time < self._now - self._max_wait:
                self._expired += is_prediction
                self._abandoned += not is_prediction
            else:
                own.add(entry)
                if len(own.by_id) > self._max_pending:
                    own.remove(own.by_time[0], own_removed)
                    self._evicted += is_prediction
                    self._abandoned += not is_prediction
        return matches


def _size_of(values: Iterable[Any]) -> int:
    return sum(sys.getsizeof(value) for value in values if value is not None)
