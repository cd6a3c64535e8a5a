"""Rows with one score per column, stored column by column until they are sorted."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.rows import unless_all_one
from streameval._state import threads
from streameval._state.run import Masses, Run, unweighted_run, weighted_run
from streameval._state.sorting import Scores
from streameval._state.summary import Summary, within_cap

# Rows are turned into columns, and columns gathered, about this many scores at a time.
SLAB_SCORES = 1 << 18
FEWEST_SLAB_ROWS = 64

NEGATIVE, POSITIVE, IGNORED = 0, 1, 2


class Block(NamedTuple):
    """Arrays that nobody else holds, with the rows along their last axis.

    `truth` is either each row's one positive column, or one of the three marks per score.
    """

    scores: Scores
    truth: NDArray[np.integer[Any]]
    weights: Masses | None

    @property
    def rows(self) -> int:
        return int(self.scores.shape[1])

    @property
    def nbytes(self) -> int:
        return sum(map(sys.getsizeof, (self, *self)))


def slabs(rows: int, columns: int) -> Iterator[slice]:
    """A batch's rows, in stretches that fit the processor's cache."""
    step = max(FEWEST_SLAB_ROWS, SLAB_SCORES // columns)
    return (slice(start, start + step) for start in range(0, rows, step))


def block_of(scores: Scores, truth: NDArray[Any], weights: Masses | None, rows: slice) -> Block:
    """Copies `scores`, which are those of these rows, and the rows' truth and weights."""
    return Block(
        scores.T.copy(), truth[rows].T.copy(), None if weights is None else weights[rows].copy()
    )


def join_blocks(blocks: Sequence[Block]) -> Block:
    return Block(
        np.concatenate([block.scores for block in blocks], axis=1),
        np.concatenate([block.truth for block in blocks], axis=-1),
        _joined_weights(blocks),
    )


def sort_into(
    summaries: Sequence[Summary], blocks: Sequence[Block], max_bins: int | None
) -> list[Summary]:
    """Each column's summary, with the blocks' rows added."""
    rows, weights = sum(block.rows for block in blocks), _joined_weights(blocks)
    marks_of = _marks_reader(blocks)

    def sort_columns(columns: slice) -> list[Summary]:
        scores = np.concatenate([block.scores[columns] for block in blocks], axis=1)
        return [
            within_cap(_with_column(*column, weights), max_bins)
            for column in zip(summaries[columns], scores, marks_of(columns), strict=True)
        ]

    count, step = len(summaries), max(1, SLAB_SCORES // rows)
    groups = [slice(start, min(start + step, count)) for start in range(0, count, step)]
    # On short columns the time goes to Python, which threads only contend for.
    shared_rows = rows * count if step < FEWEST_SLAB_ROWS else 0
    done = threads.map_threaded(sort_columns, groups, shared_rows)
    return [summary for group in done for summary in group]


def _marks_reader(blocks: Sequence[Block]) -> Callable[[slice], NDArray[Any]]:
    if blocks[0].truth.ndim == 2:
        return lambda columns: np.concatenate([block.truth[columns] for block in blocks], axis=1)
    truth = np.concatenate([block.truth for block in blocks])
    return lambda columns: np.equal(
        truth, np.arange(columns.start, columns.stop, dtype=truth.dtype)[:, None]
    ).view(np.uint8)


def _joined_weights(blocks: Sequence[Block]) -> Masses | None:
    if all(block.weights is None for block in blocks):
        return None
    return np.concatenate([np.ones(b.rows) if b.weights is None else b.weights for b in blocks])


def _with_column(
    summary: Summary, scores: Scores, marks: NDArray[Any], weights: Masses | None
) -> Summary:
    runs: list[list[Run]] = []
    rows = 0
    for mark in (POSITIVE, NEGATIVE):
        is_member = marks == mark
        count = int(np.count_nonzero(is_member))
        # A mask copies stretches, and is quick only if they are long.
        is_lopsided = 16 * min(count, len(marks) - count) < len(marks)
        members = is_member if is_lopsided else is_member.nonzero()[0]
        own = scores[members]
        own_weights = None if weights is None else unless_all_one(weights[members])
        if own_weights is None:
            own.sort()
            runs.append([unweighted_run(own)] if count else [])
        else:
            runs.append([weighted_run(own, own_weights)])
        rows += count
    return summary.with_runs(runs[0], runs[1], rows) if rows else summary
