"""One state per stretch of time, for as long as a window can cover it."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval._inputs.batch import Batch, join_batches
from streameval._inputs.seen import Seen
from streameval._inputs.times import EARLIEST, LATEST
from streameval._monitoring.part import Part, Parts
from streameval._monitoring.shape import Reportable, Shape
from streameval._saving.container import Arrays, require
from streameval._saving.parts import decode_parts, encode_parts


class PaneStates(NamedTuple):
    """Pane i holds the times from i steps after the epoch. Only `late` depends on the order."""

    panes: Mapping[int, Part]
    latest: int | None = None  # The latest time seen.
    dropped: int | None = None  # The newest pane whose rows are no longer held.
    late: int = 0


class Panes(Shape[PaneStates]):
    """Durations are in microseconds."""

    def __init__(
        self, inner: Reportable[Any], span: int, step: int, delay: int, max_future: int | None
    ) -> None:
        self.parts, self._inner = Parts(inner), inner
        self.step, self.count, self._delay = step, span // step, delay
        # The latest time can be this far ahead of the clock, whose window must stay whole.
        self._margin = max_future or 0

    def first_covered(self, now: Any) -> Any:
        """For one time or an array of them."""
        return (now - self._delay) // self.step - self.count + 1

    def earliest_whole(self, content: PaneStates) -> int:
        """The earliest `now` whose window has lost no rows."""
        if content.dropped is None:
            return EARLIEST
        return (content.dropped + self.count) * self.step + self._delay

    def _first_kept(self, latest: int) -> int:
        return int(self.first_covered(latest - self._margin))

    def _pruned(
        self, panes: Mapping[int, Part], latest: int, dropped: Sequence[int | None], late: int
    ) -> PaneStates:
        first = self._first_kept(latest)
        gone = [number for number in (*panes, *dropped) if number is not None and number < first]
        kept = {number: part for number, part in panes.items() if number >= first}
        return PaneStates(kept, latest, max(gone, default=None), late)

    def blank(self) -> PaneStates:
        return PaneStates({})

    def grown(self, content: PaneStates, batch: Batch) -> PaneStates:
        assert batch.times is not None
        # As each row came, so that `late` is the same however the rows are batched.
        latest = np.maximum.accumulate(batch.times)
        if content.latest is not None:
            np.maximum(latest, content.latest, out=latest)
        numbers = batch.times // self.step
        late = content.late + int(np.count_nonzero(numbers < self.first_covered(latest)))
        batch, dropped, first = batch._replace(times=None), None, self._first_kept(latest.item(-1))
        if (is_kept := numbers >= first).all():
            first = int(numbers.min())
        else:
            dropped = int(numbers[~is_kept].max())
            batch, numbers = batch.take(is_kept.nonzero()[0]), numbers[is_kept]
        panes = dict(content.panes)
        for offset, rows in batch.split(numbers - first) if batch.rows else ():
            state, waiting = panes.get(first + offset) or Part(self._inner.blank())
            rows = rows if waiting is None else join_batches([waiting, rows])
            panes[first + offset] = self.parts.within_room(Part(state, rows))
        return self._pruned(panes, latest.item(-1), [content.dropped, dropped], late)

    def combine(self, contents: Sequence[PaneStates]) -> PaneStates:
        latest = max((part.latest for part in contents if part.latest is not None), default=None)
        if latest is None:
            return self.blank()
        groups: dict[int, list[Part]] = {}
        for content in contents:
            for number, part in content.panes.items():
                groups.setdefault(number, []).append(part)
        panes = {n: self.parts.within_room(self.parts.joined(group)) for n, group in groups.items()}
        dropped, late = [part.dropped for part in contents], sum(part.late for part in contents)
        return self._pruned(panes, latest, dropped, late)

    def same(self, content: PaneStates, other: PaneStates) -> bool:
        settled = self.parts.settled
        return (
            (content.latest, content.dropped) == (other.latest, other.dropped)
            and content.panes.keys() == other.panes.keys()
            and all(
                self._inner.same(settled(own), settled(other.panes[number]))
                for number, own in content.panes.items()
            )
        )

    def encode(self, content: PaneStates) -> tuple[dict[str, Any], Arrays]:
        numbers = sorted(content.panes)
        states = (self.parts.settled(content.panes[number]) for number in numbers)
        parts, arrays = encode_parts(map(self._inner.encode, states))
        return content._asdict() | {"panes": numbers, "parts": parts}, arrays

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> PaneStates:
        saved: list[Any] = [fields.get(name) for name in PaneStates._fields]
        numbers, latest, dropped, late = saved
        require(isinstance(numbers, list), "its panes are missing")
        parts = decode_parts(fields.get("parts"), arrays, len(numbers))
        if not numbers:
            require(saved[1:] == [None, None, 0], "it has seen rows, but has no pane")
            return self.blank()
        integers = [*numbers, latest, late, *([] if dropped is None else [dropped])]
        require(set(map(type, integers)) == {int}, "a pane, a time or a count is no integer")
        first = self._first_kept(latest)
        require(
            EARLIEST <= latest <= LATEST
            and numbers == sorted(set(numbers))
            and max(first, EARLIEST // self.step) <= numbers[0]
            and numbers[-1] == latest // self.step
            and (dropped is None or EARLIEST // self.step <= dropped < first)
            and late >= 0,
            "its panes disagree with its latest time",
        )
        states = [self._inner.decode(*part) for part in parts]
        require(all(self._inner.report(state).n for state in states), "a pane has no rows")
        return PaneStates(dict(zip(numbers, map(Part, states), strict=True)), latest, dropped, late)

    def seen_in(self, content: PaneStates) -> Iterable[Seen]:
        return (seen for part in content.panes.values() for seen in self._inner.seen_in(part.state))

    def nbytes(self, content: PaneStates) -> int:
        return self.parts.nbytes(content.panes.values())
