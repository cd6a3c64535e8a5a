"""One binary summary per class or label, sorted only when somebody asks for them."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import NamedTuple

from streameval._state import staging
from streameval._state.bins import BinnedTally
from streameval._state.blocks import Block, join_blocks, sort_into
from streameval._state.repeats import mostly_differ
from streameval._state.summary import Summary, merge_summaries, require_countable, same_rows
from streameval._state.tally import Tally

# This many blocks in a row, each with fewer rows than this, are joined into one.
SHORT_BLOCKS = 64
SAMPLED_COLUMNS = 8


class Layout(NamedTuple):
    columns: int
    threshold: float
    max_bins: int | None
    logits: bool


class _Link(NamedTuple):
    earlier: "Columns"
    block: Block
    waiting: int  # At least the unsorted rows, up to and with this block.
    room: int
    short_blocks: int  # How many short ones end here.


class Columns:
    """Immutable in value: either the summaries, or earlier columns and one more block of rows.

    Sorting replaces the second form by the first. A report and its accumulator share the
    object, so rows that one has sorted are sorted for both, and counts can be read without
    a sort. Two threads that sort at once only repeat the work.
    """

    __slots__ = ("_held", "layout")

    def __init__(self, layout: Layout, held: "Sequence[Summary] | _Link" = ()) -> None:
        self.layout, self._held = layout, held

    def __reduce__(self) -> tuple[object, ...]:
        """Sorted, or a long chain would overflow the stack."""
        return Columns, (self.layout, self.summaries())

    @property
    def nbytes(self) -> int:
        summaries, blocks = self._unwound()
        links = len(blocks) * (sys.getsizeof(self) + sys.getsizeof(self._held))
        return links + sum(part.nbytes for part in (*summaries, *blocks))

    def summaries(self) -> Sequence[Summary]:
        summaries, blocks = self._unwound()
        summaries = summaries or [Tally(self.layout.threshold)] * self.layout.columns
        self._held = sort_into(summaries, blocks, self.layout.max_bins) if blocks else summaries
        return self._held

    def with_blocks(self, blocks: Sequence[Block]) -> "Columns":
        """O(1) for each, but for the rare one that finds it time to sort."""
        return reduce(Columns._with_block, blocks, self)

    def lies_within(self, low: float, high: float) -> bool:
        return all(summary.lies_within(low, high) for summary in self.summaries())

    def same_as(self, other: "Columns") -> bool:
        return all(map(same_rows, self.summaries(), other.summaries()))

    def _with_block(self, block: Block) -> "Columns":
        held, earlier = self._held, self
        if not isinstance(held, _Link):
            held = _Link(self, block, 0, self._first_room(), 0)
        waiting, room = held.waiting + block.rows, held.room
        short_blocks = held.short_blocks + 1 if block.rows < SHORT_BLOCKS else 0
        if short_blocks == SHORT_BLOCKS:
            earlier, blocks = self._last_blocks(SHORT_BLOCKS - 1)
            block, short_blocks = join_blocks([*blocks, block]), 0
        grown = Columns(self.layout, _Link(earlier, block, waiting, room, short_blocks))
        if waiting >= room:
            waiting, room = grown._review()
            if waiting:
                grown._held = _Link(earlier, block, waiting, room, short_blocks)
        return grown

    def _first_room(self) -> int:
        """Never so few rows that the loop over the columns would outweigh their sorts."""
        rows = max(staging.MIN_CAPPED_ROOM, staging.FIRST_REVIEW // self.layout.columns)
        return min(rows, staging.row_limit(self.layout.max_bins))

    def _review(self) -> tuple[int, int]:
        """Sorts, if that saves memory. Gives the rows that still wait, and the new room."""
        _, blocks = self._unwound()
        waiting, limit = (
            sum(block.rows for block in blocks),
            staging.row_limit(self.layout.max_bins),
        )
        if waiting < self._first_room():  # A report has sorted some.
            return waiting, self._first_room()
        count = self.layout.columns
        sampled = range(0, count, -(-count // SAMPLED_COLUMNS))
        if waiting < limit and mostly_differ([[b.scores[at] for b in blocks] for at in sampled]):
            return waiting, min(2 * waiting, limit)
        self.summaries()
        return 0, 0

    def _last_blocks(self, most: int) -> tuple["Columns", list[Block]]:
        """Up to that many unsorted blocks, oldest first, and the columns before them."""
        earlier = self
        blocks: list[Block] = []
        while len(blocks) < most and isinstance(held := earlier._held, _Link):
            earlier = held.earlier
            blocks.append(held.block)
        return earlier, blocks[::-1]

    def _unwound(self) -> tuple[Sequence[Summary], list[Block]]:
        earliest, blocks = self._last_blocks(sys.maxsize)
        assert not isinstance(earliest._held, _Link)
        return earliest._held, blocks


def merge_columns(parts: Sequence[Columns]) -> Columns:
    layout, summaries = parts[0].layout, [part.summaries() for part in parts]
    # Micro averages count all columns' rows together.
    require_countable(sum(summary.rows for part in summaries for summary in part), "scores")
    merged = [
        merge_summaries([part for part in column if part.rows] or column[:1], layout.max_bins)
        for column in zip(*summaries, strict=True)
    ]
    return Columns(layout, merged)


def pool_columns(summaries: Sequence[Summary]) -> Summary:
    """All their rows as one task: exact if they all are, or else on the coarsest one's grid."""
    uncapped = [
        replace(summary, max_bins=sys.maxsize) if isinstance(summary, BinnedTally) else summary
        for summary in summaries
    ]
    return merge_summaries(uncapped, None)
