"""What `TimeWindow` and `Periods` share: a state for each numbered stretch of time, a pane."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval._accumulators.aggregator import Checked, Keywords, Rename
from streameval._inputs.batch import Batch, Event
from streameval._inputs.calendar import Calendar
from streameval._inputs.labels import KnownLabels
from streameval._inputs.times import EARLIEST, LATEST, Times, event_time, read_row_times
from streameval._inputs.zones import zone_named
from streameval._saving.fields import Arrays, Encoded, require
from streameval._saving.journal import decode_panes, encode_panes
from streameval._wrappers.wrapper import WINDOW, Wrapper

# A read adds at most this many small batches to the last merge. Past that, it merges afresh.
_MOST_NOTED, _MOST_NOTED_ROWS = 4, 1 << 12


class Memo:
    """Work that need not be done again. It changes no result, and is never saved."""

    # The last read merged these panes into this state, and these batches have joined them since.
    merged: tuple[Sequence[Any], Any, Sequence[Batch]] = (), None, ()
    # Each pane had these rows when it was last compacted.
    compacted: Mapping[int, int] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Memo, ()

    def grown(self, pane: Any, successor: Any, rows: Batch) -> None:
        """Notes a few more rows in a pane, so that the next read need not merge all again."""
        panes, merged, batches = self.merged
        is_few = len(batches) < _MOST_NOTED and rows.rows <= _MOST_NOTED_ROWS
        if is_few and id(pane) in (places := list(map(id, panes))):
            at = places.index(id(pane))
            self.merged = (
                [*panes[:at], successor, *panes[at + 1 :]],
                merged,
                (*batches, rows.copy()),
            )


class PaneState(NamedTuple):
    """The panes by their numbers, and what is known of the rows that are in none.

    Only a window's late rows depend on the order in which rows came.
    """

    panes: Mapping[int, Any]
    memo: Memo
    latest: int | None = None  # Old panes are dropped by this time.
    dropped: int | None = None  # This is the newest pane whose rows are no longer held.
    # This counts the rows that were late or invalid, by the pane during which they came.
    missed: Mapping[int, int] = {}
    # Only a `TimeWindow` uses the fields from here on.
    late: int = 0  # This counts all late rows so far.
    # These are the panes that were given up when the clock was set back, and the time until
    # which they are remembered. They are never saved.
    set_aside: "tuple[PaneState, int] | None" = None
    bad: Mapping[int, int] = {}  # Of the missed rows, these were bad lines and not late.
    past: "PaneState | None" = None  # These are the periods that it keeps beside its panes.


class Panes(Wrapper[PaneState]):
    """Files each row in a pane by its time. Times and durations are in microseconds here."""

    level, takes_groups = WINDOW, True
    calendar: Calendar

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__(arguments)
        self.keywords = (*self.inner.keywords, "time")
        self.zone = arguments["timezone"] and zone_named(arguments["timezone"])

    @abstractmethod
    def first_kept(self, state: PaneState) -> int:
        """The number of the oldest pane that is kept."""

    def check(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Checked:
        batch, known, rows = self.inner.check(y, output, weight, columns, known)
        times = read_row_times(columns.get("time"), rows, self.max_future, self.zone)
        return Checked(batch._replace(times=self._stamped(times)), known, rows)

    def check_plain(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Event | Batch | None:
        if (time := event_time(columns.get("time"), self.max_future, self.zone)) is None:
            return None
        rows: Any = self.inner.check_plain(y, output, weight, columns, known)
        if type(rows) is tuple:
            y, output, weight, key, _ = rows
            return y, output, weight, key, self._stamped(time)
        if type(rows) is Batch:
            return rows._replace(times=self._stamped(np.full(rows.rows, time, np.int64)))
        return None

    def _stamped(self, times: Any) -> Any:
        """What a checked row has for its time. `times` is one, or an array of them."""
        return times

    def empty(self) -> PaneState:
        return PaneState({}, Memo())

    def _filed(self, state: PaneState, batch: Batch, numbers: Times) -> PaneState:
        """The state with each row in the pane of its number. `latest` must cover them already."""
        batch, dropped, first = batch._replace(times=None), None, self.first_kept(state)
        if (is_kept := numbers >= first).all():
            first = int(numbers.min())
        else:
            dropped = int(numbers[~is_kept].max())
            batch, numbers = batch.take(is_kept.nonzero()[0]), numbers[is_kept]
        panes, inner = dict(state.panes), self.inner
        for offset, rows in batch.split(numbers - first) if batch.rows else ():
            pane = panes.get(first + offset)
            panes[first + offset] = inner.add(pane or inner.empty(), rows)
            state.memo.grown(pane, panes[first + offset], rows)
        return self._pruned(state._replace(panes=panes), [dropped])

    def missing(self, state: PaneState, times: Times) -> PaneState:
        """The state with one more missed row at each of those times."""
        if not len(times):
            return state
        numbers, counts = np.unique(self.calendar.numbers(times), return_counts=True)
        missed = Counter(dict(zip(numbers.tolist(), counts.tolist(), strict=True)))
        missed.update(state.missed)
        return state._replace(missed=dict(missed))

    def merge(self, states: Sequence[PaneState]) -> PaneState:
        latest = max((part.latest for part in states if part.latest is not None), default=None)
        groups: dict[int, list[Any]] = {}
        missed, bad = Counter[int](), Counter[int]()
        for state in states:
            missed.update(state.missed)
            bad.update(state.bad)
            for number, pane in state.panes.items():
                groups.setdefault(number, []).append(pane)
        whole = PaneState(groups, Memo(), latest, None, missed, sum(part.late for part in states))
        whole = self._pruned(whole._replace(bad=bad), [part.dropped for part in states])
        merged = {n: g[0] if len(g) == 1 else self.inner.merge(g) for n, g in whole.panes.items()}
        return whole._replace(panes=merged)

    def _pruned(self, state: PaneState, also_dropped: Sequence[int | None]) -> PaneState:
        """The state without the panes that are too old. `dropped` notes the newest of those."""
        gone = [n for n in (state.dropped, *also_dropped) if n is not None]
        state = state._replace(dropped=max(gone, default=None))
        first, panes = self.first_kept(state), state.panes
        if min(panes, default=first) < first:
            gone += [number for number in panes if number < first]
            panes = from_pane(panes, first)
        missed, bad = from_pane(state.missed, first), from_pane(state.bad, first)
        return state._replace(panes=panes, dropped=max(gone, default=None), missed=missed, bad=bad)

    def parts(self, state: PaneState) -> Iterable[Any]:
        return state.panes.values()

    def compact(self, state: PaneState, is_part: bool = False) -> None:
        """Compacts just the panes that grew. Going over them all could cost more than a batch."""
        before, rows = state.memo.compacted, {n: pane.rows for n, pane in state.panes.items()}
        for number, _ in rows.items() - before.items():
            self.inner.compact(state.panes[number], is_part=True)
        state.memo.compacted = rows

    def renamed(self, state: PaneState, rename: Rename) -> PaneState:
        panes = {n: self.inner.renamed(pane, rename) for n, pane in state.panes.items()}
        return state._replace(panes=panes, memo=Memo())

    def nbytes(self, state: PaneState) -> int:
        last_panes, merged, _ = state.memo.merged
        held = {id(part): part for part in (*state.panes.values(), *last_panes, merged) if part}
        return sum(map(self.inner.nbytes, held.values()))

    def share_of_limits(self, state: PaneState) -> float:
        return max(map(self.inner.share_of_limits, state.panes.values()), default=0.0)

    def same(self, state: PaneState, other: PaneState) -> bool:
        is_in_step = (state.latest, state.dropped) == (other.latest, other.dropped)
        return is_in_step and self._same_parts(state.panes, other.panes)

    def encode(self, state: PaneState, known: KnownLabels) -> Encoded:
        numbers = sorted(state.panes)
        panes = list(map(state.panes.get, numbers))
        fields, arrays = encode_panes(panes, lambda pane: self.inner.encode(pane, known))
        own: dict[str, Any] = {"latest": state.latest, "dropped": state.dropped, "late": state.late}
        if state.missed or state.late:
            own["missed"] = sorted(map(list, state.missed.items()))
        if state.bad:
            own["bad"] = sorted(map(list, state.bad.items()))
        return {"panes": numbers, **own, **fields}, arrays

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> tuple[PaneState, KnownLabels]:
        saved: list[Any] = [fields.get(name) for name in ("panes", "latest", "dropped", "late")]
        numbers, latest, dropped, late = saved
        require(isinstance(numbers, list), "its panes are missing")
        parts = decode_panes(fields, arrays, len(numbers))
        missed, bad = (_read_missed(fields.get(name, [])) for name in ("missed", "bad"))
        state = PaneState({}, Memo(), latest, dropped, missed, late, bad=bad)
        if not numbers:
            require(saved[1:] == [None, None, 0], "it has seen rows, but has no pane")
            return state, KnownLabels()
        integers = [*numbers, late, *(own for own in (latest, dropped) if own is not None)]
        require(set(map(type, integers)) == {int}, "a pane, a time or a count is no integer")
        oldest, newest = map(self.calendar.number, (EARLIEST, LATEST))
        require(
            EARLIEST <= (latest or 0) <= LATEST
            and numbers == sorted(set(numbers))
            and max(first := self.first_kept(state), oldest) <= numbers[0]
            and numbers[-1] <= newest
            and (latest is None or self.calendar.number(latest) in numbers)
            and (dropped is None or oldest <= dropped < first)
            and late >= 0,
            "its panes disagree with its latest time",
        )
        states, known = self._decode_parts(parts)
        require(all(pane.rows for pane in states), "a pane has no rows")
        return state._replace(panes=dict(zip(numbers, states, strict=True))), known


def from_pane(by_pane: Mapping[int, Any], first: int) -> dict[int, Any]:
    return {number: value for number, value in by_pane.items() if number >= first}


def _read_missed(pairs: Any) -> dict[int, int]:
    are_counts = isinstance(pairs, list) and all(
        isinstance(pair, list) and [*map(type, pair)] == [int, int] and pair[1] > 0
        for pair in pairs
    )
    require(are_counts, "its counts of missed rows are invalid")
    return dict(pairs)
