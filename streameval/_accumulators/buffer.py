"""All that an accumulator holds: a state, and the checked rows and merges that wait to join it."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

from streameval._accumulators.aggregator import Aggregator
from streameval._inputs.batch import EVENT_BYTES, Batch, Event, join_batches
from streameval._inputs.labels import KnownLabels

# So many single events or short batches wait before they are joined into one batch.
MOST_CHUNKS = 1024
# Up to here, adding events one by one beats a round of NumPy calls.
FEW_EVENTS = 8


class Snapshot(NamedTuple):
    """An accumulator at one moment. Nothing changes it."""

    codec: Any
    state: Any
    known: KnownLabels


class _Merge(NamedTuple):
    """Other accumulators' states, which wait like rows."""

    states: Sequence[Any]
    nbytes: int


class RowBuffer:
    """A list of chunks that only ever grows, and a memo of the state that its start leads to.

    A chunk is an event, a batch or a merge. Every change to an accumulator is either one append
    to that list, or one swap of the whole buffer for a successor. A read only updates the memo,
    so it needs no lock, and always sees a whole state.
    """

    __slots__ = (
        "_memo",
        "_merge_room",
        "_room",
        "aggregator",
        "chunks",
        "known",
        "most_chunks",
        "spare_bytes",
    )

    def __init__(self, aggregator: Aggregator[Any], state: Any, known: KnownLabels) -> None:
        self.aggregator, self.known = aggregator, known
        self.chunks: list[Any] = []
        self._memo = 0, state  # The state includes that many chunks.
        self._room = self.spare_bytes = aggregator.room(state)
        self.most_chunks = min(MOST_CHUNKS, self._room // 2)
        # Once a merge waits, this has the bytes that further ones may take, and their fullness.
        self._merge_room: tuple[int, float] | None = None

    def state(self) -> Any:
        """The state with every chunk so far."""
        self.spare_bytes = 0  # For a user who reads often, a batch that waits is only copied.
        taken, state = self._memo
        if new := self.chunks[taken:]:
            if len(new) == 1 and type(new[0]) is tuple:
                state = self.aggregator.add_events(state, new)
            else:
                state = self._with_chunks(state, new)
            self._memo = taken + len(new), state
        return state

    def snapshot(self) -> Snapshot:
        return Snapshot(self.aggregator, self.state(), self.known)

    @property
    def nbytes(self) -> int:
        taken, state = self._memo
        # The state shares the events that it has taken, and counts them itself.
        events = sum(type(chunk) is tuple for chunk in self.chunks[taken:])
        others = sum(chunk.nbytes for chunk in self.chunks if type(chunk) is not tuple)
        return int(self.aggregator.nbytes(state) + EVENT_BYTES * events + others)

    def copy(self) -> "RowBuffer":
        twin = object.__new__(RowBuffer)
        for name in self.__slots__:
            setattr(twin, name, getattr(self, name))
        twin.chunks = self.chunks.copy()  # This comes last, so it has all that the memo has taken.
        return twin

    def has_room_for(self, size: int) -> bool:
        """For a batch of that many bytes. A large one never waits, which would only copy it."""
        return (
            size <= min(self.spare_bytes, self._room // 4) and len(self.chunks) < self.most_chunks
        )

    def with_rows(self, rows: Event | Batch, known: KnownLabels) -> "RowBuffer":
        """The successor with rows that could not just be appended."""
        taken, state = self._memo
        waiting = self.chunks[taken:]
        if isinstance(rows, Batch) and rows.nbytes > self._room // 4:
            return self._successor(self.aggregator.add(self.state(), rows), known)
        if waiting and not taken and self._merge_room is None and known == self.known:
            # The list may be full long before the room is. Its chunks then wait on as one.
            batch = _joined([*waiting, rows])
            if batch.nbytes <= self._room * 3 // 4:
                packed = self.copy()
                packed.chunks, packed.spare_bytes = [batch], self._room - batch.nbytes
                packed._memo = 0, state
                return packed
            return self._successor(self.aggregator.add(state, batch), known)
        return self._successor(self._with_chunks(state, [*waiting, rows]), known)

    def merged(self, others: "Sequence[RowBuffer]") -> "RowBuffer":
        """The successor with the others' rows.

        They wait until they outweigh this state, as long as no limit is near. Otherwise summing
        many parts would go over the growing total once for each.
        """
        aggregator = self.aggregator.respelled([other.aggregator for other in others])
        known = aggregator.task.shared([self.known, *(other.known for other in others)])
        merge = _Merge([other.state() for other in others], sum(other.nbytes for other in others))
        _, state = self._memo
        spare, fullness = self._merge_room or (aggregator.nbytes(state), aggregator.fullness(state))
        spare -= merge.nbytes
        fullness += sum(map(aggregator.fullness, merge.states))
        if spare > 0 and fullness <= 0.5 and len(self.chunks) < self.most_chunks:
            successor = self.copy()
            successor.chunks.append(merge)
            successor.known, successor._merge_room = known, (spare, fullness)
        else:
            taken, state = self._memo
            successor = self._successor(
                self._with_chunks(state, [*self.chunks[taken:], merge]), known
            )
        successor.aggregator = aggregator
        return successor

    def _successor(self, state: Any, known: KnownLabels) -> "RowBuffer":
        self.aggregator.compact(state)
        return RowBuffer(self.aggregator, state, known)

    def _with_chunks(self, state: Any, chunks: Sequence[Any]) -> Any:
        aggregator = self.aggregator
        if len(chunks) <= FEW_EVENTS and set(map(type, chunks)) == {tuple}:
            return aggregator.add_events(state, chunks)
        if _Merge not in map(type, chunks):
            return aggregator.add(state, _joined(chunks))
        for are_merges, group in groupby(chunks, lambda chunk: type(chunk) is _Merge):
            if are_merges:
                state = aggregator.merge(
                    [state, *(part for merge in group for part in merge.states)]
                )
            else:
                state = self._with_chunks(state, list(group))
        return state


def _joined(chunks: Sequence[Any]) -> Batch:
    """Events and batches as one batch, in their order."""
    batches: list[Batch] = []
    for kind, group in groupby(chunks, type):
        run = list(group)
        batches += [Batch.of(run)] if kind is tuple else run
    return join_batches(batches)
