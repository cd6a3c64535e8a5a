"""Pairs predictions with labels by id, and gives up those that wait too long.

This one source serves both builds of the core. Cython compiles it with the C types that
`_compiled_matcher.pxd` declares, and without a compiler it runs as it stands.

Times are in microseconds. `now` is the stream's own time: the latest that any event has had.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Sequence
from heapq import heappop, heappush
from operator import attrgetter
from typing import Any

from streameval._core.constants import NEVER, NO_TIME

# A queue may always hold this many removed entries, so that a short one is seldom rebuilt.
_FEW_REMOVED = 64


class Entry:
    """Something that a join keeps under an id, until `max_wait` has passed since its time.

    Its `place` numbers it in the order of arrival. Once a matcher has given it that, it never
    changes, and so snapshots and copies of a join can share it.
    """

    __slots__ = ("id", "key", "place", "time")
    id: Any
    key: Any  # The key of its slice is None if the join has no slices, and for a label.
    place: int
    time: int

    def __lt__(self, other: Entry) -> bool:
        """Whether this entry is due to expire, or to be evicted, before the other one."""
        return self.time < other.time or (self.time == other.time and self.place < other.place)


class Tick(Entry):
    """An event that only moves the stream's time on."""

    __slots__ = ()

    def __init__(self, time: int) -> None:
        self.time = time


class LabelEvent(Entry):
    """A label that comes with `NO_TIME` takes the stream's time."""

    __slots__ = ("y",)

    def __init__(self, time: int, id: Any, y: Any) -> None:
        self.time, self.id, self.y, self.key = time, id, y, None


class Prediction(Entry):
    """For a `Paired`, the output is a pair of both models'. A weight of None stands for 1."""

    __slots__ = ("output", "weight")

    def __init__(self, time: int, id: Any, output: Any, weight: Any, key: Any) -> None:
        self.time, self.id, self.output, self.weight, self.key = time, id, output, weight, key


class JoinedRow(Prediction):
    """A prediction with its label. A default label has `NO_TIME` for its `label_time`."""

    __slots__ = ("label_time", "y")

    def __init__(
        self, time: int, id: Any, output: Any, weight: Any, key: Any, label_time: int, y: Any
    ) -> None:
        self.time, self.id, self.output, self.weight, self.key = time, id, output, weight, key
        self.label_time, self.y = label_time, y


class MatchedId(Entry):
    """What is remembered of a match, so that an event which is delivered again is known.

    With slices it keeps the label too, which another slice's prediction may yet need. One without
    a key stands for every slice.
    """

    __slots__ = ("y",)

    def __init__(self, time: int, id: Any, y: Any, key: Any) -> None:
        self.time, self.id, self.y, self.key = time, id, y, key


def joined(prediction: Prediction, label_time: int, y: Any) -> JoinedRow:
    own = prediction
    row = JoinedRow(own.time, own.id, own.output, own.weight, own.key, label_time, y)
    row.place = prediction.place
    return row


def settling_order(row: JoinedRow) -> tuple[int, bool, int]:
    """Rows with a default label come first at each time. Saving keeps no order between the two."""
    return row.time, row.label_time != NO_TIME, row.place


class Waiting:
    """The entries of one kind, which it finds by their id and gives up in the order of time."""

    def __init__(self, entries: Iterable[Entry], limit: float) -> None:
        self.count, self.limit = 0, limit
        # An id with entries in several slices has a tuple of them here.
        self.by_id: dict[Any, Any] = {None: None}
        # A dictionary that has only had text keys stores no hashes, and so each probe of a large
        # one would wait for a key to come from memory. One other key changes that for good.
        del self.by_id[None]
        self._requeue()
        for entry in entries:
            self.add(entry)

    def _requeue(self) -> None:
        """Builds the queue afresh. Until then, a removed entry stays in it and is passed over.

        Most entries come in the order of their times, and a deque takes those in O(1). Only the
        stragglers need a heap.
        """
        self._in_order = deque(sorted(self.entries()))
        self._stragglers: list[Entry] = []
        self._earliest = self._in_order[0].time if self._in_order else NEVER
        self._latest = self._in_order[-1].time if self._in_order else NO_TIME

    def entries(self) -> list[Any]:
        found: list[Entry] = []
        for own in self.by_id.values():
            if type(own) is tuple:
                found.extend(own)
            else:
                found.append(own)
        return found

    def of(self, id: Any) -> tuple[Any, ...]:
        """The entries with that id, in the order of their arrival."""
        found = self.by_id.get(id) if self.count else None
        if found is None:
            return ()
        return found if type(found) is tuple else (found,)

    def add(self, entry: Entry) -> None:
        if self.by_id.setdefault(entry.id, entry) is not entry:
            self.by_id[entry.id] = (*self.of(entry.id), entry)
        self.count += 1
        self._earliest = min(self._earliest, entry.time)
        if entry.time >= self._latest:
            self._latest = entry.time
            self._in_order.append(entry)
        else:
            heappush(self._stragglers, entry)

    def remove(self, entry: Entry) -> None:
        if self.by_id[entry.id] is entry:
            del self.by_id[entry.id]
        else:
            others = [other for other in self.of(entry.id) if other is not entry]
            self.by_id[entry.id] = tuple(others) if len(others) > 1 else others[0]
        self.count -= 1
        if len(self._in_order) + len(self._stragglers) > 2 * self.count + _FEW_REMOVED:
            self._requeue()

    def oldest_before(self, time: int) -> Entry | None:
        """Takes the oldest entry off the queue, if it is that early. The caller must remove it."""
        while self._earliest < time:
            in_order, stragglers = self._in_order, self._stragglers
            is_straggler = stragglers and (not in_order or stragglers[0] < in_order[0])
            entry = heappop(stragglers) if is_straggler else in_order.popleft()
            self._earliest = min(
                in_order[0].time if in_order else NEVER,
                stragglers[0].time if stragglers else NEVER,
            )
            if entry in self.of(entry.id):
                return entry
        return None

    def count_before(self, time: int) -> int:
        if self._earliest >= time:
            return 0
        queued = [entry for entry in self._stragglers if entry.time < time]
        for entry in self._in_order:
            if entry.time >= time:
                break
            queued.append(entry)
        return len([entry for entry in queued if entry in self.of(entry.id)])


class Mark:
    """Where a matcher stood after a whole call, with what it takes to get back there."""

    __slots__ = ("counts", "last_place", "matcher", "now", "removed")

    def __init__(self, matcher: Matcher) -> None:
        self.matcher, self.now, self.last_place = matcher, matcher.now, matcher.last_place
        self.counts = matcher.counts()
        self.removed: list[Entry] = []  # The next call notes here each entry that it removes.

    def is_current(self) -> bool:
        """Whether the matcher is still at this mark, with no call under way or cut short since."""
        return self.matcher.removed is not self.removed

    def entries(self) -> list[list[Any]]:
        """The predictions, labels, held rows and matched ids at this mark, in order of arrival."""
        sides = []
        for side, kind in zip(self.matcher.sides, KINDS, strict=True):
            entries = side.entries()
            if not self.is_current():
                entries += [entry for entry in reversed(self.removed) if type(entry) is kind]
                by_place = {entry.place: entry for entry in entries}
                entries = [entry for entry in by_place.values() if entry.place <= self.last_place]
            sides.append(sorted(entries, key=attrgetter("place")))
        return sides


KINDS = Prediction, LabelEvent, JoinedRow, MatchedId


class Matcher:
    """Takes events one by one, so a batch does just what its events would do alone.

    Copying a million entries for each call would be too slow, so it changes in place. Its owner
    keeps a `Mark` of the last call that counts, which still gives the entries as they were then.
    """

    def __init__(
        self,
        rules: Any,
        now: int,
        counts: Sequence[int],
        sides: Sequence[Sequence[Entry]],
        limits: Sequence[float],
        last_place: int,
    ) -> None:
        """`sides` has the entries of each of the `KINDS`, and `limits` how many of each may be."""
        self._max_wait: int = rules.max_wait
        self._default_label = rules.default_label
        self._keeps_last, self._settles_late = rules.keeps_last, rules.settles_late
        self.now, self.last_place = now, last_place
        self._matched, self._expired, self._evicted, self._duplicates, self._abandoned = counts
        self.sides = tuple(map(Waiting, sides, limits))
        # A held row has its label, and waits for its deadline in case that label is corrected.
        self._predictions, self._labels, self._held, self._matches = self.sides
        self.removed: list[Entry] = []
        self._rows: list[JoinedRow] = []
        self._new_predictions: list[Prediction] = []

    def counts(self) -> tuple[int, ...]:
        return self._matched, self._expired, self._evicted, self._duplicates, self._abandoned

    def cutoff(self, now: int) -> int:
        """At the time `now`, an entry is overdue if its own time is before this one."""
        return now - self._max_wait

    def expire(self, entry: Entry) -> JoinedRow | None:
        """Counts an overdue entry, and gives the row that it now counts as, if there is one."""
        if isinstance(entry, JoinedRow):
            return entry
        if isinstance(entry, Prediction):
            self._expired += 1
            if self._default_label is not None:
                return joined(entry, NO_TIME, self._default_label)
        elif isinstance(entry, LabelEvent):
            self._abandoned += 1
        return None

    def add(self, events: Iterable[Entry], mark: Mark) -> tuple[list[JoinedRow], list[Prediction]]:
        """Goes on from that mark. It gives the rows that now count, and the new predictions."""
        self.removed = mark.removed
        for event in events:
            if event.time == NO_TIME:
                event.time = self.now
            elif event.time > self.now:
                self._advance(event.time)
            if isinstance(event, LabelEvent):
                self._add_label(event)
            elif isinstance(event, JoinedRow):
                self._add_whole_row(event)
            elif isinstance(event, Prediction) and self._must_wait(event):
                self._wait(self._predictions, event)
        found = self._rows, self._new_predictions
        self._rows, self._new_predictions = [], []
        return found

    def _advance(self, now: int) -> None:
        if self.now == NO_TIME:  # Labels that came before the stream had a time start to wait now.
            for label in sorted(self._labels.entries()):
                self._remove(self._labels, label)
                timed = LabelEvent(now, label.id, label.y)
                timed.place = label.place
                self._labels.add(timed)
        self.now, cutoff = now, self.cutoff(now)
        settled = []
        for side in self.sides:
            while (entry := side.oldest_before(cutoff)) is not None:
                self._remove(side, entry)
                if (row := self.expire(entry)) is not None:
                    settled.append(row)
        if settled:
            self._rows += sorted(settled, key=settling_order)

    def _add_label(self, label: LabelEvent) -> None:
        if self._matches.of(label.id) or self._held.of(label.id) or self._labels.of(label.id):
            self._duplicates += 1
            if self._keeps_last:
                self._correct(label)
        elif predictions := self._predictions.of(label.id):
            for prediction in predictions:
                self._remove(self._predictions, prediction)
                self._match(prediction, label.time, label.y)
        else:
            self._wait(self._labels, label)

    def _correct(self, label: LabelEvent) -> None:
        """A label that is delivered again must not undo a correction, so their times decide."""
        for row in self._held.of(label.id):
            if label.time >= row.label_time:
                self._remove(self._held, row)
                self._keep(self._held, joined(row, label.time, label.y))
        for earlier in self._labels.of(label.id):
            if label.time >= earlier.time:
                self._remove(self._labels, earlier)
                self._keep(self._labels, label)

    def _add_whole_row(self, row: JoinedRow) -> None:
        """A row does what its two halves would do, except that it need not wait in between."""
        prediction = Prediction(row.time, row.id, row.output, row.weight, row.key)
        if self._must_wait(prediction):
            if not self._predictions.of(row.id):
                self._match(prediction, row.time, row.y)
                return
            self._wait(self._predictions, prediction)  # Its label serves the other slices too.
        self._add_label(LabelEvent(row.time, row.id, row.y))

    def _must_wait(self, prediction: Prediction) -> bool:
        """Drops a repeat, or matches a prediction whose label has come. Any other must wait."""
        id, key = prediction.id, prediction.key
        matches, held = self._matches.of(id), self._held.of(id)
        for earlier in matches + held + self._predictions.of(id):
            if earlier.key is None or earlier.key == key:
                self._duplicates += 1
                return False
        self.last_place += 1
        prediction.place = self.last_place
        self._new_predictions.append(prediction)
        if labels := self._labels.of(id):
            self._remove(self._labels, labels[0])
            self._match(prediction, labels[0].time, labels[0].y)
        elif held:
            self._match(prediction, held[0].label_time, held[0].y)
        elif matches and not self._keeps_last:  # A matched id knows of no later correction.
            self._match(prediction, self.now, matches[-1].y)
        else:
            return True
        return False

    def _match(self, prediction: Prediction, label_time: int, y: Any) -> None:
        self._matched += 1
        key, row = prediction.key, joined(prediction, label_time, y)
        self._keep(self._matches, MatchedId(self.now, row.id, None if key is None else y, key))
        if self._settles_late and row.time >= self.cutoff(self.now):
            self._keep(self._held, row)
        else:
            self._rows.append(row)

    def _wait(self, side: Waiting, entry: Entry) -> None:
        if entry.time < self.cutoff(self.now):
            if (row := self.expire(entry)) is not None:
                self._rows.append(row)
            return
        self._keep(side, entry)
        if side.count > side.limit and (oldest := side.oldest_before(NEVER)) is not None:
            self._remove(side, oldest)
            self._evicted += side is self._predictions
            self._abandoned += side is self._labels

    def _keep(self, side: Waiting, entry: Entry) -> None:
        self.last_place += 1
        entry.place = self.last_place
        side.add(entry)

    def _remove(self, side: Waiting, entry: Entry) -> None:
        self.removed.append(entry)  # This comes first, in case the call is interrupted.
        side.remove(entry)
