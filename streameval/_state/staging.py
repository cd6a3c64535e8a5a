"""Checked rows that wait, unsorted, until they are read or sorting would save memory."""

import sys
from array import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._state.repeats import mostly_differ
from streameval._state.run import Masses, Run, unweighted_run, weighted_run
from streameval._state.sorting import Scores, narrowed, sort_together
from streameval._state.summary import Summary, with_runs_within_cap, within_cap
from streameval._state.tally import Tally
from streameval._state.threads import map_threaded

FIRST_REVIEW = 1 << 18
MIN_CAPPED_ROOM = 1 << 14
# A smaller batch would spend more on two arrays' headers than on splitting it later.
SMALLEST_CHUNK = 512
# Up to here, adding rows one by one beats a round of NumPy calls.
FEW_ROWS = 12


class Chunk(NamedTuple):
    """Rows of one class, in arrays that nobody else holds."""

    is_positive: bool
    scores: Scores
    weights: Masses | None = None


class Stage:
    """Takes rows in whichever form is cheapest to add. Review it when `room` runs out.

    `events` and `weighted_events` hold the negatives, then the positives.
    """

    __slots__ = (
        "chunks",
        "events",
        "max_bins",
        "packed_flags",
        "packed_scores",
        "room",
        "rows",
        "weighted_events",
    )

    def __init__(self, max_bins: int | None) -> None:
        self.max_bins = max_bins
        self.rows = 0
        self.room = FIRST_REVIEW if max_bins is None else min(FIRST_REVIEW, row_limit(max_bins))
        self.events = (array("d"), array("d"))
        self.weighted_events = (array("d"), array("d"))  # score, weight, score, weight, ...
        self.packed_flags = bytearray()
        self.packed_scores = bytearray()
        self.chunks: list[Chunk] = []

    @property
    def nbytes(self) -> int:
        buffers = [*self.events, *self.weighted_events, self.packed_flags, self.packed_scores]
        columns = [c for _, *pair in self.chunks for c in pair if c is not None]
        return sum(map(sys.getsizeof, [*buffers, *self.chunks, *columns]))

    def add_packed(self, is_positive: bytes, scores: bytes) -> None:
        """One byte per row for its class, and the scores as packed doubles."""
        rows = len(is_positive)
        # No call comes between these lines, so no KeyboardInterrupt can.
        self.packed_scores += scores
        self.packed_flags += is_positive
        self.rows += rows

    def add_batch(
        self, is_positive: NDArray[np.bool_], scores: Scores, weights: Masses | None
    ) -> None:
        rows = len(scores)
        if rows >= SMALLEST_CHUNK:
            self.chunks += _split(is_positive, scores, weights)
            self.rows += rows
        elif weights is None:
            self.add_packed(is_positive.tobytes(), scores.astype(np.float64).tobytes())
        else:
            pairs = np.column_stack((scores, weights))
            new_negatives = array("d", pairs[~is_positive].tobytes())
            new_positives = array("d", pairs[is_positive].tobytes())
            negatives, positives = self.weighted_events
            negatives += new_negatives
            positives += new_positives
            self.rows += rows

    def reviewed(self, summary: Summary) -> tuple[Summary, "Stage"]:
        """The same rows, with room for more.

        While most waiting scores differ, sorting would save no memory. They then wait
        on, so that one sort at the next read does all the work and nothing is merged.
        """
        limit = row_limit(self.max_bins)
        stage = Stage(self.max_bins)
        stage.rows, stage.room = self.rows, min(2 * self.rows, limit)
        stage.chunks = self._all_chunks()
        scores = [chunk.scores for chunk in stage.chunks]
        is_binned = not isinstance(summary, Tally)  # Then the limit alone bounds memory.
        if stage.rows < limit and (is_binned or mostly_differ([scores])):
            return summary, stage
        return stage.settled_into(summary), Stage(self.max_bins)

    def settled_into(self, summary: Summary) -> Summary:
        """The summary with the waiting rows added. The stage is left as it was."""
        negatives, positives = self.events
        if FEW_ROWS >= self.rows == len(negatives) + len(positives) and isinstance(summary, Tally):
            for score in negatives:
                summary = summary.with_row(False, score)
            for score in positives:
                summary = summary.with_row(True, score)
            return within_cap(summary, self.max_bins)
        runs: dict[bool, list[Run]] = {True: [], False: []}
        groups = _grouped(self._all_chunks())
        # Side by side, one class's sort fills the cores that the other's serial steps leave.
        for group, run in zip(groups, map_threaded(_sorted_run, groups, self.rows), strict=True):
            runs[group[0].is_positive].append(run)
        return with_runs_within_cap(summary, runs[True], runs[False], self.rows, self.max_bins)

    def _all_chunks(self) -> list[Chunk]:
        """Every waiting row. Buffers are copied: a view would lock them.

        They are narrowed so that one short batch does not widen a float32 stream.
        """
        chunks = list(self.chunks)
        if self.packed_flags:
            scores = narrowed(np.frombuffer(bytes(self.packed_scores)))
            chunks += _split(np.frombuffer(bytes(self.packed_flags), bool), scores, None)
        for is_positive in (False, True):
            if events := self.events[is_positive]:
                chunks.append(Chunk(is_positive, narrowed(np.array(events))))
            if events := self.weighted_events[is_positive]:
                chunks.append(Chunk(is_positive, np.array(events[0::2]), np.array(events[1::2])))
        return chunks


def row_limit(max_bins: int | None) -> int:
    """The most rows that wait under a cap: enough to outweigh one pass over the bins."""
    return sys.maxsize if max_bins is None else max(MIN_CAPPED_ROOM, 10 * max_bins)


def _split(is_positive: NDArray[np.bool_], scores: Scores, weights: Masses | None) -> list[Chunk]:
    """Copies of each class's rows. Indices are quicker than masks, which branch on every row."""
    return [
        Chunk(side, scores.take(rows, mode="clip"), None if weights is None else weights[rows])
        for side, members in ((False, ~is_positive), (True, is_positive))
        if len(rows := members.nonzero()[0])
    ]


def _grouped(chunks: Sequence[Chunk]) -> list[list[Chunk]]:
    """The chunks by class, weighted ones apart."""
    groups: dict[tuple[bool, bool], list[Chunk]] = {}
    for chunk in chunks:
        groups.setdefault((chunk.is_positive, chunk.weights is None), []).append(chunk)
    return list(groups.values())


def _sorted_run(group: Sequence[Chunk]) -> Run:
    _, scores, weights = zip(*group, strict=True)
    if weights[0] is None:
        return unweighted_run(sort_together(scores))
    return weighted_run(np.concatenate(scores), np.concatenate(weights))
