"""Pure operations on what a wrapper holds: immutable values that nest as the wrappers do."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from streameval._accumulators.task import TaskAccumulator
from streameval._inputs.batch import Batch
from streameval._inputs.seen import Seen
from streameval._saving.container import Arrays
from streameval._state.threads import map_threaded

Content = TypeVar("Content")

# A batch of this size outweighs the fixed cost of passing it to some dozens of parts.
BACKLOG_BYTES = 1 << 19
LEAST_PART_BYTES = 1 << 13
MOST_PART_BYTES = 1 << 17


class Shape(ABC, Generic[Content]):
    @abstractmethod
    def blank(self) -> Content: ...

    @abstractmethod
    def grown(self, content: Content, batch: Batch) -> Content:
        """With the batch's rows too, of which there is at least one."""

    def combine(self, contents: Sequence[Content]) -> Content:
        raise NotImplementedError

    @abstractmethod
    def same(self, content: Content, other: Content) -> bool: ...

    @abstractmethod
    def encode(self, content: Content) -> tuple[dict[str, Any], Arrays]: ...

    @abstractmethod
    def decode(self, fields: dict[str, Any], arrays: Arrays) -> Content: ...

    @abstractmethod
    def seen_in(self, content: Content) -> Iterable[Seen]:
        """What each part of decoded content has seen."""

    @abstractmethod
    def nbytes(self, content: Content) -> int: ...

    def backlog_room(self, content: Content) -> int:
        """The bytes of rows that are worth gathering before `grown`."""
        return BACKLOG_BYTES


class Reportable(Shape[Content]):
    """What a window can hold: one accumulator's state, or one for each slice."""

    @abstractmethod
    def report(self, content: Content) -> Any: ...

    @abstractmethod
    def scale_remedy(self, content: Content) -> str | None: ...

    @abstractmethod
    def pane_room(self, waiting: Batch) -> int:
        """The bytes of rows that may wait in a pane: about what its states would take."""


class Leaf(Reportable[Any]):
    """The state of the accumulator at the centre."""

    def __init__(self, template: TaskAccumulator[Any]) -> None:
        self.template = template
        self._blank = template._blank()
        max_bins = template._settings.get("max_bins")
        full_bins = MOST_PART_BYTES if max_bins is None else 32 * max_bins
        self.part_room: int = min(max(full_bins, LEAST_PART_BYTES), MOST_PART_BYTES)

    def _holding_each(self, states: Iterable[Any]) -> Iterator[Any]:
        """One scratch accumulator, with each state in turn."""
        twin = self.template.empty()
        for state in states:
            twin._restore(state)
            yield twin

    def blank(self) -> Any:
        return self._blank

    def grown(self, content: Any, batch: Batch) -> Any:
        return self.each_grown([content], [batch])[0]

    def each_grown(self, states: Iterable[Any], batches: Iterable[Batch]) -> list[Any]:
        grown = []
        for twin, batch in zip(self._holding_each(states), batches, strict=True):
            twin.update(batch.y, batch.outputs, sample_weight=batch.weights)
            grown.append(twin._snapshot())
        return grown

    def combine(self, contents: Sequence[Any]) -> Any:
        filled = [state for state in contents if state is not self._blank]
        if len(filled) < 2:
            return filled[0] if filled else self._blank
        return self.template._compacted(self.template._combine(filled))

    def each_combined(self, groups: Sequence[Sequence[Any]]) -> list[Any]:
        """On threads if the states are large, going by one from each group."""
        filled = [group for group in groups if len(group) > 1]
        entries = self.nbytes_of_all(group[len(group) // 2] for group in filled) // 8
        states = sum(map(len, filled)) // max(1, len(filled))
        return map_threaded(self.combine, groups, entries * states)

    def same(self, content: Any, other: Any) -> bool:
        return self.template._same(content, other)

    def encode(self, content: Any) -> tuple[dict[str, Any], Arrays]:
        return self.template._encode(content)

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> Any:
        return self.template._decode(fields, arrays)

    def seen_in(self, content: Any) -> Iterable[Seen]:
        return self.seen_in_each([content])

    def seen_in_each(self, states: Iterable[Any]) -> list[Seen]:
        return [twin._seen() for twin in self._holding_each(states)]

    def nbytes(self, content: Any) -> int:
        return self.nbytes_of_all([content])

    def nbytes_of_all(self, states: Iterable[Any]) -> int:
        filled = [state for state in states if state is not self._blank]
        return sum(twin.nbytes for twin in self._holding_each(filled)) if filled else 0

    def report(self, content: Any) -> Any:
        return self.template._report(content)

    def scale_remedy(self, content: Any) -> str | None:
        return self.template._scale_remedy(content)

    def pane_room(self, waiting: Batch) -> int:
        return self.part_room
