"""The parts that a window merges when it is read."""

from collections.abc import Iterable, Sequence
from operator import is_
from typing import Any, NamedTuple

from streameval._accumulators.scale import warn_of_scale
from streameval._inputs.batch import Batch, join_batches
from streameval._monitoring.shape import Reportable


class Part(NamedTuple):
    """A state, and rows too few to be worth sorting into each of its slices."""

    state: Any
    waiting: Batch | None = None


class Parts:
    """Remembers its last merge: with a delay, most reads cover the same parts as the one before."""

    def __init__(self, inner: Reportable[Any]) -> None:
        self._inner = inner
        self.forget()

    def forget(self) -> None:
        self._last: tuple[Sequence[Part], Any] = (), self._inner.blank()

    def settled(self, part: Part) -> Any:
        return part.state if part.waiting is None else self._inner.grown(part.state, part.waiting)

    def within_room(self, part: Part) -> Part:
        if part.waiting is None or part.waiting.nbytes < self._inner.pane_room(part.waiting):
            return part
        return Part(self.settled(part))

    def joined(self, parts: Sequence[Part]) -> Part:
        if len(parts) == 1:
            return parts[0]
        waiting = [part.waiting for part in parts if part.waiting is not None]
        state = self._inner.combine([part.state for part in parts])
        return Part(state, join_batches(waiting) if waiting else None)

    def report(self, parts: Sequence[Part]) -> Any:
        """Of all their rows. It needs no lock."""
        last_parts, state = self._last
        if len(parts) != len(last_parts) or not all(map(is_, parts, last_parts)):
            state = self.settled(self.joined(parts))
            self._last = parts, state
        warn_of_scale(self._inner.scale_remedy(state))
        return self._inner.report(state)

    def nbytes(self, held: Iterable[Part]) -> int:
        """Of those parts, and of what the last merge keeps alive."""
        last_parts, last_state = self._last
        parts = {id(part): part for part in (*held, *last_parts)}.values()
        states = {id(state): state for state in (last_state, *(part.state for part in parts))}
        waiting = sum(part.waiting.nbytes for part in parts if part.waiting is not None)
        return waiting + sum(map(self._inner.nbytes, states.values()))
