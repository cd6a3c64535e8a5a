"""A sorted value that is worked out only when somebody asks for it, or to save memory.

Scores wait here to be sorted into a histogram, which lets counts be read without a sort. So do a
matrix's cells, and rows that have yet to be sorted into slices.

Adding rows only links a chunk of them to what came before:

    sorted value  <-  chunk  <-  chunk  <-  chunk
                                 (report)   (accumulator)

A report and its accumulator share the links, so rows that one has sorted are sorted for both.
A chunk is any object with `rows` and `nbytes`. Only its `Sorter` looks inside it.
"""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, NamedTuple, NoReturn, TypeVar

Value = TypeVar("Value")

# After this many new links, the short chunks among them are joined into one.
JOIN_AFTER_LINKS = 64
# A merged part with this many unsorted rows is sorted by itself, which keeps the result for the
# next merge. A smaller part is cheaper to sort together with the others.
LARGE_PART = 1 << 15
# A link takes this much memory, beside its chunk.
_LINK_BYTES = 170


class Sorter(ABC, Generic[Value]):
    """Knows one kind of chunk, and how to sort such chunks into a value."""

    # A chunk with fewer rows than this spends much of its memory on the arrays' headers.
    short_rows = 512

    @abstractmethod
    def sort(self, values: Sequence[Value], chunks: Sequence[Any]) -> Value:
        """One value with the rows of all. There is at least one value."""

    @abstractmethod
    def join(self, chunks: Sequence[Any]) -> Any:
        """One chunk with the rows of all."""

    @abstractmethod
    def waiting_limits(self, is_part: bool) -> tuple[int, int]:
        """How many rows wait before `would_shrink` is first asked, and how many may wait at most.

        `is_part` says that the value belongs to a slice or a pane. There can be thousands of
        those, so their limits are lower.
        """

    def nbytes(self, value: Any) -> int:
        return int(value.nbytes)

    def would_shrink(self, value: Value, chunks: Sequence[Any]) -> bool:
        """Whether sorting now would save much memory. If not, one later sort is quicker."""
        return True


class _MergedParts(NamedTuple):
    """The chunk that `Lazy.merged` links: other `Lazy` values, sorted or not."""

    parts: "Sequence[Lazy[Any]]"
    # No limit allows infinitely many rows to wait, so the next compaction sorts the parts in.
    rows: float = math.inf
    nbytes: int = 0  # The accumulators that the parts came from count their memory.


class Lazy(Generic[Value]):
    """Either a sorted value, or a link to an earlier `Lazy` and a chunk. Its rows never change.

    Sorting replaces the link by a value. That takes no lock, since two threads that sort at once
    only repeat the work.
    """

    __slots__ = ("_link", "_new_links", "_next_check", "_sorted", "_waiting_rows", "sorter")

    _sorted: Value

    def __init__(
        self,
        sorter: Sorter[Value],
        link: "tuple[Lazy[Value], Any] | None" = None,
        waiting_rows: float = 0,
        new_links: int = 0,
        next_check: int = 0,
    ) -> None:
        self.sorter, self._link = sorter, link
        # The three counters decide when to compact, and never change a result.
        self._waiting_rows = waiting_rows  # At most this many rows are unsorted.
        self._new_links = new_links  # This many links came since short chunks were last joined.
        self._next_check = next_check  # At this many waiting rows, the sorter is asked again.

    @classmethod
    def of(cls, sorter: Sorter[Value], value: Value) -> "Lazy[Value]":
        lazy = cls(sorter)
        lazy._sorted = value
        return lazy

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickles the sorted value, since a long chain of links would overflow the stack."""
        return Lazy.of, (self.sorter, self.value())

    def plus(self, chunk: Any) -> "Lazy[Value]":
        """Links a chunk in O(1). Nobody may change the chunk afterwards."""
        waiting = self._waiting_rows + chunk.rows
        return Lazy(self.sorter, (self, chunk), waiting, self._new_links + 1, self._next_check)

    def merged(self, others: "Sequence[Lazy[Value]]") -> "Lazy[Value]":
        """Links the others' rows. They are sorted in at the next compaction at the latest."""
        return self.plus(_MergedParts(tuple(others)))

    def value(self) -> Value:
        """All the rows, sorted. Only the first call does the work."""
        if self._link is not None:
            values: list[Value] = []
            chunks: list[Any] = []
            self._gather(values, chunks)
            # Another thread, or a signal handler, may have sorted the rows just now.
            is_sorted = len(values) == 1 and not chunks
            self._sorted = values[0] if is_sorted else self.sorter.sort(values, chunks)
            self._link = None
            self._waiting_rows = self._new_links = self._next_check = 0
        return self._sorted

    def sorted_so_far(self) -> Value:
        """The value without the chunks that wait. If a merge waits, everything is sorted first."""
        return self.value() if self._waiting_rows == math.inf else self._walk_back()[0]._sorted

    @property
    def nbytes(self) -> int:
        root, chunks = self._walk_back()
        waiting = sum(chunk.nbytes + _LINK_BYTES for chunk in chunks)
        return int(self.sorter.nbytes(root._sorted) + waiting)

    def compact(self, is_part: bool) -> None:
        """Sorts or joins the waiting rows if that is due, which bounds their memory."""
        if self._link is None:
            return
        first_check, most = self.sorter.waiting_limits(is_part)
        if self._waiting_rows >= max(first_check, self._next_check):
            root, chunks = self._walk_back()
            # The rows are counted again, since a report may have sorted some of them meanwhile.
            rows = sum(chunk.rows for chunk in chunks)
            if rows >= first_check:
                if rows >= most or self.sorter.would_shrink(root._sorted, chunks):
                    self.value()
                    return
                self._next_check = min(2 * int(rows), most)
            self._waiting_rows = rows
        if self._new_links >= JOIN_AFTER_LINKS:
            self._join_short_chunks()

    def _join_short_chunks(self) -> None:
        earlier, chunks = self._walk_back(self._new_links)
        short = [chunk for chunk in chunks if chunk.rows < self.sorter.short_rows]
        if len(short) > 1:
            for chunk in chunks:
                if chunk.rows >= self.sorter.short_rows:
                    earlier = earlier.plus(chunk)
            self._link = earlier, self.sorter.join(short)
        self._new_links = 0

    def _gather(self, values: list[Value], chunks: list[Any]) -> None:
        """Appends the sorted values and the chunks that together hold all the rows."""
        root, linked = self._walk_back()
        values.append(root._sorted)
        for chunk in linked:
            if type(chunk) is not _MergedParts:
                chunks.append(chunk)
                continue
            for part in chunk.parts:
                if part._waiting_rows < LARGE_PART:
                    # A window gathers the same panes at every read, so joining their chunks pays.
                    if part._new_links > 2:
                        part._join_short_chunks()
                    part._gather(values, chunks)
                else:
                    values.append(part.value())

    def _walk_back(self, links: int = sys.maxsize) -> "tuple[Lazy[Value], list[Any]]":
        """The `Lazy` that many links back, and the chunks since, oldest first.

        The walk stops early at a `Lazy` that is sorted.
        """
        earlier, chunks = self, []
        while links and (link := earlier._link) is not None:
            earlier, chunk = link
            chunks.append(chunk)
            links -= 1
        return earlier, chunks[::-1]


NOT_KEPT = "It needs the sorted scores, which ranking=False does not keep."


class Discarded(Lazy[Any]):
    """Stands in for the scores under `ranking=False`. It keeps nothing of what it is given."""

    __slots__ = ()

    def __init__(self) -> None:
        self._link = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Discarded, ()

    def plus(self, chunk: Any) -> "Discarded":
        return self

    def value(self) -> NoReturn:
        raise ValueError(NOT_KEPT)

    @property
    def nbytes(self) -> int:
        return 0
