"""Lets a read after each event cost only that event.

The core's running totals follow the rows that wait, and give a report that has a reading in
place of a state. They only save time: whatever a reading lacks comes from the state itself.
"""

import operator
import sys
from typing import Any, NamedTuple

import numpy as np

from streameval._core import core
from streameval._state.counts import ClassCounts, Confusion
from streameval._state.matrix import Cells, Slots

# This stands for the size of a window that no row ever leaves.
ALL_ROWS = sys.maxsize
# Following this many rows one by one costs about as much as adding them to a state together.
FEW_STEPS = 64
# Following one row costs about as much as going over this many of a window's rows afresh.
ROWS_PER_STEP = 32
# A row takes this much in the tree that counts its pairs.
_NODE_BYTES = 88


def most_steps(size: int) -> int:
    """How many new rows are followed in one read, in a window of that size."""
    if size == ALL_ROWS:
        return FEW_STEPS
    return max(FEW_STEPS, size // ROWS_PER_STEP) if size else 0


def example_of(report: Any, field: str) -> tuple[type, str, dict[str, Any]]:
    """What the core needs to make copies of an unread report, each with a reading in that field."""
    # An instance's own dictionary shares its keys with others, which makes it slower to copy.
    return type(report), field, dict(vars(report).items())


class Follower:
    """Starts the running totals, and gives the state that any of their readings stands for."""

    def __init__(self, buffered: Any, state: Any, start: int) -> None:
        self._buffered, self._aggregator = buffered, buffered.aggregator
        self._first = state, (), start  # An old reading's state is worked out from this memo.
        self._size: int = self._aggregator.followed_rows
        self._last = start, state
        self.running_pairs: Any = None
        self._pairs_read_to = start
        self._window_bytes = 0

    @property
    def nbytes(self) -> int:
        if self.running_pairs is None:
            return self._window_bytes
        held = self._first[0].rows if self._size < ALL_ROWS else 0
        nodes = min(held + len(self._buffered.rows), self._size)
        return 2 * self._window_bytes + _NODE_BYTES * nodes

    def _track(self, state: Any, start: int) -> tuple[Any, ...]:
        """What a running total follows. A window's starts with the rows that will leave it."""
        rows, held = self._buffered.rows, state.rows * (self._size < ALL_ROWS)
        # The core takes a batch whole only if that fills at most a quarter of the room.
        earlier = core.Rows(4 * held, bool, (1, 0)) if rows.has_scores else core.Rows(held)
        if held and not earlier.take(*(batch := state.batch())[:3]):
            earlier.extend(list(batch.events()))
        self._window_bytes = earlier.nbytes
        # Following starts afresh once the rows are full, so they must last a window's length.
        rows.room = max(rows.room, held)
        return rows, start, most_steps(self._size), earlier, self._size

    def running_counts(self) -> Any:
        start, state = self._last
        return self._aggregator.running_counts(self._track(state, start), state, self)

    def _state_at(self, stop: int) -> Any:
        if (last := self._last)[0] != stop:
            last = self._last = stop, self._buffered.state_at(stop, self._first)
        return last[1]

    def summary(self, stop: int) -> Any:
        """The task's own state of the rows up to there."""
        state = self._state_at(stop)
        return state.summary() if self._size < ALL_ROWS else state

    def pairs_at(self, stop: int) -> Any:
        """The state's pairs. The core starts to follow them only if the AUC is read often."""
        if (steps := stop - self._pairs_read_to) > 0:
            self.running_pairs, self._pairs_read_to = None, stop
            if steps <= most_steps(self._size):
                state = self._state_at(stop)
                self.running_pairs = self._aggregator.running_pairs(self._track(state, stop), state)
        return self.summary(stop).pairs


class Relay:
    """A wrapper's way to follow: it passes the events that wait on to the part that they are of.

    Like a running total, it gives None for a read that it cannot answer, and for any read after an
    interrupted one or beside another thread's.
    """

    source: Any = np.empty(0)  # `nbytes` counts this.

    def __init__(self, rows: Any, start: int, progress: Any) -> None:
        """`progress` is whatever a subclass carries from event to event. None ends the relay."""
        self._rows, self._idle = rows, [(start, progress)]

    def _passed_on(self, progress: Any, event: Any) -> Any:
        raise NotImplementedError

    def _report(self, progress: Any, now: int | None) -> Any:
        raise NotImplementedError

    def read(self, now: int | None = None) -> Any:
        try:
            start, progress = self._idle.pop()
        except IndexError:
            return None
        if progress is None or (stop := len(self._rows)) - start > FEW_STEPS:
            return None
        for event in self._rows.between(start, stop) if start < stop else ():
            if type(event) is not tuple or (progress := self._passed_on(progress, event)) is None:
                return None
        report = self._report(progress, now)
        self._idle.append((stop, progress))
        return report


def _as_its_state(reading: Any) -> tuple[Any, ...]:
    """A reading is pickled as the state that it stands for."""
    return operator.getitem, ([reading.follower.summary(reading.stop)], 0)


class CountsReading(NamedTuple):
    """A binary task's `ScoredRows` at one read. All but the counts are found on demand."""

    rows: int
    counts: Confusion
    is_off_scale: bool
    follower: Follower
    stop: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _as_its_state(self)

    @property
    def pairs(self) -> Any:
        running = self.follower.running_pairs
        return (running and running.read(self.stop)) or self.follower.pairs_at(self.stop)

    @property
    def squares(self) -> Any:
        return self.follower.summary(self.stop).squares if self.counts.weighted else None

    @property
    def histogram(self) -> Any:
        return self.follower.summary(self.stop).histogram


class MarginsReading(NamedTuple):
    """A `Matrix` at one read. It can have slots for classes whose rows have left the window."""

    rows: int
    slots: Slots
    margins: ClassCounts
    follower: Follower
    stop: int

    def __reduce__(self) -> tuple[Any, ...]:
        return _as_its_state(self)

    def cells(self) -> Cells:
        summary = self.follower.summary(self.stop)
        cells: Cells = summary.cells()
        return cells.renumbered(np.fromiter(map(self.slots.__getitem__, summary.slots), np.intp))
