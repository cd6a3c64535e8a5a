"""The scores of several classes or labels: a binary task's counts and histogram per column.

A batch is only transposed and kept as a `Block`, in a few NumPy calls. The loop over the columns
comes later, when many blocks are sorted together.
"""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.batch import Batch, Weights, join_weights, unless_all_one
from streameval._state import threads
from streameval._state.counts import (
    ClassCounts,
    Confusion,
    Masses,
    reach,
    same_masses,
    same_squares,
    squares_of,
    stacked,
)
from streameval._state.exact import ExactHistogram
from streameval._state.histogram import Histogram, RowsAt, ScoredRows, merge_histograms
from streameval._state.lazy import Discarded, Lazy, Sorter
from streameval._state.pairs import Pairs
from streameval._state.runs import Run, sorted_run, unweighted_run
from streameval._state.sorting import Indices, Scores
from streameval._state.waiting import limits_for_scores, mostly_differ

# A slab is a part of the scores that fits the processor's cache. Rows are transposed, and columns
# sorted, a slab of about this many scores at a time.
SLAB_SCORES = 1 << 18
# However wide the rows are, a slab has this many, to spread the fixed cost of a NumPy call.
FEWEST_SLAB_ROWS = 64
# This many columns are sampled to tell whether scores repeat.
SAMPLED_COLUMNS = 8
# A column is mostly negative if fewer than one row in this many is anything else.
_MOSTLY_NEGATIVE = 16

# A score's mark says whether its row belongs to the score's column.
NEGATIVE, POSITIVE, IGNORED = 0, 1, 2


class Block(NamedTuple):
    """A chunk of unsorted rows, stored column by column in arrays that nobody else holds.

    `truth` is either each row's one positive column, or a mark for each score. Likewise there is
    a weight for each row, or for each score.
    """

    scores: Scores
    truth: NDArray[np.integer[Any]]
    weights: Weights

    @classmethod
    def of(
        cls, scores: Scores, truth: NDArray[Any], weights: Weights, is_own: bool = False
    ) -> "Block":
        """Transposes a batch. With `is_own`, nobody else has the scores, so a view of them does."""
        by_column = np.array(scores.T, order="C", copy=None if is_own else True)
        return cls(by_column, truth.T.copy(), None if weights is None else weights.T.copy())

    @property
    def rows(self) -> int:
        return int(self.scores.shape[1])

    @property
    def nbytes(self) -> int:
        # `getsizeof` leaves out the data of an array that is a view.
        viewed = 0 if self.scores.flags.owndata else self.scores.nbytes
        return viewed + sum(map(sys.getsizeof, (self, *self)))


class ColumnCounts(NamedTuple):
    """Each column's confusion counts at the threshold.

    Rows of weight 1 are counted apart from the rest, so that a column that has no other rows keeps
    integer counts. `squares` belongs to `weighted`, and is that very array while it is all zeros.
    """

    rows: NDArray[np.int64]
    unweighted: ClassCounts
    weighted: ClassCounts
    squares: ClassCounts

    @classmethod
    def of(cls, columns: Sequence[ScoredRows]) -> "ColumnCounts":
        zeros = Confusion()
        weighted = stacked([one.counts if one.squares else zeros for one in columns]).astype(float)
        squares = stacked([one.squares or zeros for one in columns]).astype(float)
        return cls(
            np.array([one.rows for one in columns], np.int64),
            stacked([zeros if one.squares else one.counts for one in columns]),
            weighted,
            squares if weighted.any() else weighted,
        )

    @property
    def nbytes(self) -> int:
        return sum({id(part): part.nbytes for part in self}.values())

    def plus(self, other: "ColumnCounts") -> "ColumnCounts":
        rows, unweighted, weighted = map(np.add, self[:3], other[:3])
        is_unweighted = self.squares is self.weighted and other.squares is other.weighted
        squares = weighted if is_unweighted else self.squares + other.squares
        return ColumnCounts(rows, unweighted, weighted, squares)

    def stacked(self) -> ClassCounts:
        """All columns' counts, of weighted and unweighted rows together."""
        return self.unweighted + self.weighted if self.weighted.any() else self.unweighted

    def at(self, column: int) -> Confusion:
        counts = Confusion._make(self.unweighted[:, column].tolist())
        weights = Confusion._make(self.weighted[:, column].tolist())
        return counts.plus(weights) if any(weights) else counts

    def squares_at(self, column: int) -> Confusion | None:
        squares = self.unweighted[:, column] + self.squares[:, column]
        return Confusion._make(squares.tolist()) if self.weighted[:, column].any() else None


class Outcomes(NamedTuple):
    """The mass of the rows with each outcome, and the sums of their squared weights.

    A multiclass row's outcome is the first k in `top_k` that has its class. A multilabel row's is
    whether all its labels are right.
    """

    masses: Masses
    squares: Masses

    @classmethod
    def of(cls, codes: NDArray[Any], weights: Weights, size: int) -> "Outcomes":
        masses = np.bincount(codes, weights, size)
        squares = masses if weights is None else np.bincount(codes, squares_of(weights), size)
        return cls(masses, squares)

    def plus(self, other: "Outcomes") -> "Outcomes":
        masses = self.masses + other.masses
        squares = self.squares + other.squares if masses.dtype.kind == "f" else masses
        return Outcomes(masses, squares)

    def same_as(self, other: "Outcomes") -> bool:
        return same_masses(self.masses, other.masses) and same_squares(self.squares, other.squares)


class Columns(NamedTuple):
    """All columns' rows. `counts` is None if there are no rows, or the task has no use for them."""

    counts: ColumnCounts | None
    histograms: Lazy[Sequence[Histogram]]

    @property
    def nbytes(self) -> int:
        return self.histograms.nbytes + (0 if self.counts is None else self.counts.nbytes)

    def with_block(self, block: Block, threshold: float | None) -> "Columns":
        """Adds the block's rows, and counts them at the threshold unless that is None."""
        counts = None if threshold is None else _count_at_threshold(block, threshold)
        if counts is not None and self.counts is not None:
            counts = counts.plus(self.counts)
        return Columns(counts, self.histograms.plus(block))


class OneColumn(NamedTuple):
    """One column as the `ScoredRows` of a binary task."""

    columns: Columns
    column: int
    threshold: float

    @property
    def rows(self) -> int:
        kept = self.columns.counts
        return self.histogram.rows if kept is None else kept.rows.item(self.column)

    @property
    def counts(self) -> Confusion:
        kept = self.columns.counts
        return self.histogram.counts_at(self.threshold)[1] if kept is None else kept.at(self.column)

    @property
    def squares(self) -> Confusion | None:
        if (kept := self.columns.counts) is None:
            return RowsAt(self.histogram, self.threshold, self.counts).squares
        return kept.squares_at(self.column)

    @property
    def histogram(self) -> Histogram:
        if self.columns.counts is None and isinstance(self.columns.histograms, Discarded):
            return ExactHistogram()  # There are no rows, so none was discarded.
        histograms = self.columns.histograms.value()
        return histograms[self.column] if histograms else ExactHistogram()

    @property
    def pairs(self) -> Pairs:
        return self.histogram.pairs


def merge_columns(parts: Sequence[Columns]) -> Columns:
    counts = [part.counts for part in parts if part.counts is not None]
    first, *others = (part.histograms for part in parts)
    return Columns(reduce(ColumnCounts.plus, counts) if counts else None, first.merged(others))


class ColumnSorter(Sorter[Sequence[Histogram]]):
    """Sorts `Block`s into one histogram per column. With no rows, there are no histograms."""

    short_rows = 64

    def __init__(self, columns: int, max_bins: int | None) -> None:
        self.columns, self.max_bins = columns, max_bins

    def sort(
        self, values: Sequence[Sequence[Histogram]], chunks: Sequence[Block]
    ) -> Sequence[Histogram]:
        filled = [value for value in values if value] or [[ExactHistogram()] * self.columns]
        merged = [merge_histograms(column, self.max_bins) for column in zip(*filled, strict=True)]
        return sort_into(merged, chunks, self.max_bins) if chunks else merged

    def join(self, chunks: Sequence[Block]) -> Block:
        scores, truth, _ = zip(*chunks, strict=True)
        return Block(np.concatenate(scores, -1), np.concatenate(truth, -1), _weights_of(chunks))

    def waiting_limits(self, is_part: bool) -> tuple[int, int]:
        return limits_for_scores(self.columns, self.max_bins, is_part)

    def nbytes(self, value: Sequence[Histogram]) -> int:
        return sum(histogram.nbytes for histogram in value)

    def would_shrink(self, value: Sequence[Histogram], chunks: Sequence[Block]) -> bool:
        sampled = range(0, self.columns, math.ceil(self.columns / SAMPLED_COLUMNS))
        return not mostly_differ([[block.scores[at] for block in chunks] for at in sampled])


def slabs(batch: Batch) -> Iterator[Batch]:
    """The batch, cut into slabs of whole rows."""
    step = max(FEWEST_SLAB_ROWS, SLAB_SCORES // batch.outputs.shape[1])
    return (batch.cut(start, start + step) for start in range(0, batch.rows, step))


def sort_into(
    histograms: Sequence[Histogram], blocks: Sequence[Block], max_bins: int | None
) -> list[Histogram]:
    """Each column's histogram, with the blocks' rows added."""
    rows, weights = sum(block.rows for block in blocks), _weights_of(blocks)
    is_per_row = weights is None or weights.ndim == 1
    by_column: Any = [weights] * len(histograms) if is_per_row else weights
    marks_of = _marks_reader(blocks)

    def sort_columns(columns: slice) -> list[Histogram]:
        scores = np.concatenate([block.scores[columns] for block in blocks], axis=1)
        each = zip(histograms[columns], scores, marks_of(columns), by_column[columns], strict=True)
        return [_with_column(*column, max_bins) for column in each]

    count, step = len(histograms), max(1, SLAB_SCORES // rows)
    groups = [slice(start, min(start + step, count)) for start in range(0, count, step)]
    # On short columns the time goes to Python, where threads would only contend for the GIL.
    threaded_scores = rows * count if step < FEWEST_SLAB_ROWS else 0
    return list(chain.from_iterable(threads.map_threaded(sort_columns, groups, threaded_scores)))


def _weights_of(blocks: Sequence[Block]) -> Weights:
    """The blocks' weights end to end: one for each score if any block has that, or else per row."""
    if all(block.weights is None or block.weights.ndim == 1 for block in blocks):
        return join_weights([block.weights for block in blocks], (block.rows for block in blocks))
    per_score = [
        np.broadcast_to(1.0 if block.weights is None else block.weights, block.scores.shape)
        for block in blocks
    ]
    return np.concatenate(per_score, -1)


def _count_at_threshold(block: Block, threshold: float) -> ColumnCounts:
    marks = _marks_reader([block])(slice(0, len(block.scores)))
    codes = 2 * marks + reach(block.scores, threshold)
    # These codes stand for TP, FP, TN and FN. An ignored score has none of them.
    masks = [codes == code for code in (3, 1, 0, 2)]
    counts = np.array([mask.sum(axis=1, dtype=np.uint32) for mask in masks], np.int64)
    if block.weights is None:
        zeros = np.zeros(counts.shape)
        return ColumnCounts(counts.sum(axis=0), counts, zeros, zeros)
    is_one = block.weights == 1
    unweighted = np.array([(mask & is_one).sum(axis=1) for mask in masks])
    weights = block.weights * ~is_one
    weighted, squares = (
        np.array([(mask * summed).sum(axis=1) for mask in masks])
        for summed in (weights, squares_of(weights))
    )
    return ColumnCounts(counts.sum(axis=0), unweighted, weighted, squares)


def _marks_reader(blocks: Sequence[Block]) -> Callable[[slice], NDArray[Any]]:
    """A function that gives the marks of some columns, in all the blocks' rows."""
    if blocks[0].truth.ndim == 2:
        return lambda columns: np.concatenate([block.truth[columns] for block in blocks], axis=1)
    truth = np.concatenate([block.truth for block in blocks])
    return lambda columns: np.equal(
        truth, np.arange(columns.start, columns.stop, dtype=truth.dtype)[:, None]
    ).view(np.uint8)


def _with_column(
    histogram: Histogram,
    scores: Scores,
    marks: NDArray[Any],
    weights: Weights,
    max_bins: int | None,
) -> Histogram:
    """The histogram with one column's new rows. `scores` may be overwritten."""
    positive_rows = (marks == POSITIVE).nonzero()[0]
    positives = _runs_of(scores, weights, positive_rows)
    other_rows = (marks != NEGATIVE).nonzero()[0]
    count = len(scores) - len(other_rows)
    if weights is None and _MOSTLY_NEGATIVE * len(other_rows) < len(scores):
        # Sorting the few other rows to the end is quicker than picking out all the negatives.
        scores[other_rows] = np.inf
        scores.sort()
        negatives = [unweighted_run(scores[:count].copy())]  # A view would hold the whole slab.
    else:
        negatives = _runs_of(scores, weights, (marks == NEGATIVE).nonzero()[0])
    rows = len(positive_rows) + count
    return histogram.with_runs(positives, negatives, rows, max_bins) if rows else histogram


def _runs_of(scores: Scores, weights: Weights, rows: Indices) -> list[Run]:
    """The given rows as a list of one run, or an empty list if there are no rows."""
    if not len(rows):
        return []
    return [sorted_run(scores[rows], None if weights is None else unless_all_one(weights[rows]))]
