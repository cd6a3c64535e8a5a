"""Checked rows that wait, unsorted, until they are read or grow too many."""

import sys
from array import array

import numpy as np
from numpy.typing import NDArray

from streameval._state.run import Masses, Run, unweighted_run, weighted_run
from streameval._state.sorting import Scores, sort_together
from streameval._state.tally import Tally

MIN_ROOM = 1 << 18
# Up to here, adding rows one by one beats a round of NumPy calls.
FEW_ROWS = 12


class ClassStage:
    """One class's waiting rows."""

    __slots__ = ("chunks", "events", "weighted_chunks", "weighted_events")

    def __init__(self) -> None:
        self.events = array("d")
        self.weighted_events = array("d")  # score, weight, score, weight, ...
        self.chunks: list[Scores] = []
        self.weighted_chunks: list[tuple[Scores, Masses]] = []

    @property
    def nbytes(self) -> int:
        weighted = [column for chunk in self.weighted_chunks for column in chunk]
        buffers = [self.events, self.weighted_events, *self.chunks, *weighted]
        return sum(map(sys.getsizeof, buffers))

    def runs(self) -> list[Run]:
        runs = []
        chunks, weighted_chunks = self.chunks, self.weighted_chunks
        if self.events:
            chunks = [*chunks, _narrowed(np.array(self.events))]
        if self.weighted_events:
            events = np.array(self.weighted_events)
            weighted_chunks = [*weighted_chunks, (events[0::2], events[1::2])]
        if chunks:
            runs.append(unweighted_run(sort_together(chunks)))
        if weighted_chunks:
            runs.append(weighted_run(*map(np.concatenate, zip(*weighted_chunks, strict=True))))
        return runs


class Stage:
    """Both classes' waiting rows, `sides[True]` the positives.

    Whoever adds rows counts them in `rows`, and asks `is_full_beside` once they reach `room`.
    """

    __slots__ = ("room", "rows", "sides")

    def __init__(self) -> None:
        self.sides = (ClassStage(), ClassStage())
        self.rows = 0
        self.room = MIN_ROOM

    @property
    def nbytes(self) -> int:
        return sum(side.nbytes for side in self.sides)

    def add_batch(
        self, is_positive: NDArray[np.bool_], scores: Scores, weights: Masses | None
    ) -> None:
        """Copy the rows in. Indices are taken first because masks branch on every row."""
        members = ((~is_positive).nonzero()[0], is_positive.nonzero()[0])
        # Every copy is made before any is added, so running out of memory changes nothing.
        copies = [
            (side, scores[rows], None if weights is None else weights[rows])
            for side, rows in zip(self.sides, members, strict=True)
            if len(rows)
        ]
        self.rows += len(scores)
        for side, own_scores, own_weights in copies:
            if own_weights is None:
                side.chunks.append(own_scores)
            else:
                side.weighted_chunks.append((own_scores, own_weights))

    def is_full_beside(self, tally: Tally) -> bool:
        """The room grows with the tally, so that each row is merged O(1) times.

        While scores do not repeat, sorting them would save no memory, so more may wait.
        """
        entries = tally.entries
        self.room = max(MIN_ROOM, 4 * entries if entries == tally.rows else entries)
        return self.rows >= self.room

    def settled_into(self, tally: Tally) -> Tally:
        """The tally with the waiting rows added. The stage is left as it was."""
        negatives, positives = self.sides
        if self.rows <= FEW_ROWS and self.rows == len(negatives.events) + len(positives.events):
            for score in negatives.events:
                tally = tally.with_row(False, score)
            for score in positives.events:
                tally = tally.with_row(True, score)
            return tally
        return tally.with_runs(positives.runs(), negatives.runs())


def _narrowed(scores: Scores) -> Scores:
    """As float32 if that loses nothing, so that a short batch does not widen a float32 stream."""
    with np.errstate(over="ignore", under="ignore"):
        narrow = scores.astype(np.float32)
    return narrow if np.array_equal(narrow, scores) else scores
