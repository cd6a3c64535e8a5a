"""All that an accumulator holds: a state, and the checked rows and merges that wait to join it."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

from streameval._accumulators.aggregator import Aggregator
from streameval._inputs.batch import EVENT_BYTES, Batch, Rows, join_rows
from streameval._inputs.labels import KnownLabels

# So many single events or short batches wait before they are joined into one batch.
MOST_CHUNKS = 1024
# Up to here, adding events one by one beats a round of NumPy calls.
FEW_EVENTS = 8

# A step completes a change. It is one call into C, which nothing can interrupt halfway.
Step: TypeAlias = Callable[[], object]


class Snapshot(NamedTuple):
    """An accumulator at one moment. Nothing changes it."""

    codec: Any
    state: Any
    known: KnownLabels


class _Merge(NamedTuple):
    """Other accumulators' states, which wait as rows do."""

    states: Sequence[Any]
    nbytes: int


class Head:
    """The first item of a buffer: the state that its chunks follow, and the room left for more."""

    __slots__ = ("aggregator", "known", "memo", "merge_room", "most_chunks", "room", "spare_bytes")

    def __init__(self, aggregator: Aggregator[Any], state: Any, known: KnownLabels) -> None:
        self.aggregator, self.known = aggregator, known
        # This is the latest state that has been worked out, and the items that it includes.
        self.memo = state, 1
        self.room = self.spare_bytes = aggregator.room(state)
        self.most_chunks = min(MOST_CHUNKS, self.room // 4)
        # Once a merge waits, this has the bytes that further ones may take, and their fullness.
        self.merge_room: tuple[int, float] | None = None

    def makes_room(self, batch: Batch) -> bool:
        """Sets bytes aside for a batch, if it can wait. A large one would only be copied."""
        size = batch.nbytes
        if has_room := size <= self.spare_bytes and 4 * size <= self.room:
            self.spare_bytes -= size
        return has_room

    def copy(self) -> "Head":
        twin = object.__new__(Head)
        twin.aggregator, twin.known, twin.memo = self.aggregator, self.known, self.memo
        twin.room, twin.spare_bytes = self.room, self.spare_bytes
        twin.most_chunks, twin.merge_room = self.most_chunks, self.merge_room
        return twin


class RowBuffer:
    """One list: a `Head`, and then chunks in their order. A chunk is some `Rows` or a merge.

    The list changes in just two ways, each a single operation. A chunk is appended, or the head
    and some chunks are replaced by a new head. So an interrupt leaves no change half made, and
    neither reading nor appending needs a lock. Only one thread at a time may replace the head.
    """

    __slots__ = ("items",)

    def __init__(self, items: list[Any]) -> None:
        self.items = items

    def read(self) -> tuple[Head, Any]:
        """The head, and the state with every chunk so far."""
        items = self.items
        while True:
            head = items[0]
            state, taken = head.memo
            new = items[taken:]
            if items[0] is head:  # Otherwise the chunks have moved, and `taken` was out of date.
                break
        head.spare_bytes = 0  # For a user who reads often, a batch that waits is only copied.
        if len(new) == 1 and type(new[0]) is tuple:
            state = head.aggregator.add_events(state, new)
            head.memo = state, taken + 1
        elif new:
            state = _with_chunks(head.aggregator, state, new)
            head.memo = state, taken + len(new)
        return head, state

    def _parts(self) -> tuple[Head, Any, list[Any], list[Any]]:
        """A copy of the head, its memo's state, the chunks in that state, and those after them."""
        while True:
            head = self.items[0]
            twin, items = head.copy(), self.items.copy()
            if items[0] is head:
                state, taken = twin.memo
                return twin, state, items[1:taken], items[taken:]

    def copy(self) -> "RowBuffer":
        head, _, taken, waiting = self._parts()
        return RowBuffer([head, *taken, *waiting])

    @property
    def nbytes(self) -> int:
        head, state, taken, waiting = self._parts()
        # The state shares the events that it has taken, and counts them itself.
        events = sum(type(chunk) is tuple for chunk in waiting)
        others = sum(chunk.nbytes for chunk in (*taken, *waiting) if type(chunk) is not tuple)
        return int(head.aggregator.nbytes(state) + EVENT_BYTES * events + others)

    def adding(self, rows: Rows, known: KnownLabels) -> Step:
        """The step that adds checked rows, which may share the caller's memory."""
        head = self.items[0]
        if known == head.known and len(self.items) <= head.most_chunks:
            if not isinstance(rows, Batch):
                return partial(self.items.append, rows)
            if head.makes_room(rows):
                return partial(self.items.append, rows.copy())
        head, state, taken, waiting = self._parts()
        size = rows.nbytes if isinstance(rows, Batch) else 0
        aggregator, count = head.aggregator, len(taken) + len(waiting)
        if 4 * size > head.room:  # Joining the waiting rows to a large batch would copy it.
            state, waiting = _with_chunks(aggregator, state, waiting), []
        elif size <= head.spare_bytes and waiting and not (taken or head.merge_room):
            # The list can be full long before the room is. Its chunks then wait on as one.
            batch = join_rows([*waiting, rows])
            head.known, head.spare_bytes = known, head.room - batch.nbytes
            if head.spare_bytes > 0:
                return self._replacing(count, head, batch)
            waiting, rows = [], batch
        state = _with_chunks(aggregator, state, [*waiting, rows])
        aggregator.compact(state)
        return self._replacing(count, Head(aggregator, state, known))

    def merging(self, others: "Sequence[RowBuffer]") -> Step:
        """The step that adds the others' rows.

        They wait until they outweigh this state, as long as no limit is near. Otherwise summing
        many parts would go over the growing total once for each of them.
        """
        read = [other.read() for other in others]
        merge = _Merge([state for _, state in read], sum(other.nbytes for other in others))
        head, state, taken, waiting = self._parts()
        aggregator = head.aggregator.respelled([theirs.aggregator for theirs, _ in read])
        known = aggregator.task.shared([head.known, *(theirs.known for theirs, _ in read)])
        spare, fullness = head.merge_room or (aggregator.nbytes(state), aggregator.fullness(state))
        spare -= merge.nbytes
        fullness += sum(map(aggregator.fullness, merge.states))
        count = len(taken) + len(waiting)
        if spare > 0 and fullness <= 0.5 and count < head.most_chunks:
            head.aggregator, head.known, head.merge_room = aggregator, known, (spare, fullness)
            return self._replacing(count, head, *taken, *waiting, merge)
        state = _with_chunks(aggregator, state, [*waiting, merge])
        aggregator.compact(state)
        return self._replacing(count, Head(aggregator, state, known))

    def _replacing(self, chunks: int, *items: Any) -> Step:
        """Replaces the head and that many chunks. Any that were appended meanwhile stay."""
        return partial(self.items.__setitem__, slice(0, 1 + chunks), items)


def _with_chunks(aggregator: Aggregator[Any], state: Any, chunks: Sequence[Any]) -> Any:
    if not chunks:
        return state
    kinds = set(map(type, chunks))
    if kinds == {tuple} and len(chunks) <= FEW_EVENTS:
        return aggregator.add_events(state, chunks)
    if _Merge not in kinds:
        return aggregator.add(state, join_rows(chunks))
    for are_merges, group in groupby(chunks, lambda chunk: type(chunk) is _Merge):
        run = list(group)
        if are_merges:
            state = aggregator.merge([state, *(part for merge in run for part in merge.states)])
        else:
            state = _with_chunks(aggregator, state, run)
    return state
