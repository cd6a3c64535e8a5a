"""The scores of a binary task: unsorted chunks, and the histogram that they are sorted into."""

import sys
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from streameval._inputs.batch import Weights, join_weights
from streameval._state.binned import BinnedHistogram
from streameval._state.counts import Confusion, same_squares
from streameval._state.exact import ExactHistogram
from streameval._state.lazy import Lazy, Sorter
from streameval._state.pairs import Exact, Pairs
from streameval._state.runs import Run, sorted_run
from streameval._state.sorting import Scores
from streameval._state.threads import map_threaded
from streameval._state.waiting import limits_for_scores, mostly_differ

# Both kinds have the same methods, so a report never needs to know which one it has.
Histogram: TypeAlias = ExactHistogram | BinnedHistogram
# A piece is one class's scores in one chunk, with their weights.
_Piece: TypeAlias = tuple[Scores, Weights]


class ScoredRows(Protocol):
    """What a report reads of a binary task's rows. Only `pairs` and `histogram` need a sort."""

    @property
    def rows(self) -> int: ...

    @property
    def counts(self) -> Confusion: ...

    @property
    def squares(self) -> Confusion | None:
        """The sums of the squared weights behind `counts`, or None if there are no weights."""

    @property
    def pairs(self) -> tuple[Exact, Exact]: ...

    @property
    def histogram(self) -> Histogram: ...


class SortedRows(NamedTuple):
    """`ScoredRows` that have been sorted already."""

    histogram: Histogram
    counts: Confusion
    squares: Confusion | None = None

    @property
    def rows(self) -> int:
        return self.histogram.rows

    @property
    def pairs(self) -> Pairs:
        return self.histogram.pairs


class RowsAt(NamedTuple):
    """`ScoredRows` at another threshold, with the counts that `counts_at` gave for it."""

    histogram: Histogram
    threshold: float
    counts: Confusion

    @property
    def rows(self) -> int:
        return self.histogram.rows

    @property
    def pairs(self) -> Pairs:
        return self.histogram.pairs

    @property
    def squares(self) -> Confusion | None:
        if not self.counts.weighted:
            return None
        return self.histogram.squared().counts_at(self.threshold)[1]


class CountedRows(NamedTuple):
    """All that is kept of a binary task's rows under `ranking=False`."""

    rows: int
    counts: Confusion
    squares: Confusion | None


class BinaryState(NamedTuple):
    """The `ScoredRows` of a binary accumulator: running counts, and scores sorted on demand."""

    rows: int
    counts: Confusion  # The counts are taken at the task's own threshold.
    is_off_scale: bool  # A state is off the scale if any score lies outside [0, 1].
    scores: Lazy[Histogram]
    squares: Confusion | None = None

    @property
    def histogram(self) -> Histogram:
        return self.scores.value()

    @property
    def pairs(self) -> Pairs:
        return self.scores.value().pairs


class SplitRows(NamedTuple):
    """A chunk of unsorted rows, split by class so that a sort need not carry the labels along."""

    positives: Scores
    negatives: Scores
    positive_weights: Weights = None
    negative_weights: Weights = None

    @property
    def rows(self) -> int:
        return len(self.positives) + len(self.negatives)

    @property
    def nbytes(self) -> int:
        return sum(sys.getsizeof(held) for held in (self, *self) if held is not None)


class ScoreSorter(Sorter[Histogram]):
    """Sorts `SplitRows` into a histogram."""

    def __init__(self, max_bins: int | None) -> None:
        self.max_bins = max_bins

    def sort(self, values: Sequence[Histogram], chunks: Sequence[SplitRows]) -> Histogram:
        histogram = merge_histograms(values, self.max_bins)
        rows = sum(chunk.rows for chunk in chunks)
        if not rows:
            return histogram
        pieces, total_rows = _pieces_by_kind(chunks), histogram.rows + rows
        # Once the bins are few beside the rows, most rows only add to a count, and need no sort.
        if isinstance(histogram, BinnedHistogram) and rows > 2 * len(histogram.table().scores):
            for is_positive in (True, False):
                if unweighted := [scores for scores, _ in pieces.pop((is_positive, False), ())]:
                    histogram, rest = histogram.count_within_bins(is_positive, unweighted)
                    if any(map(len, rest)):
                        pieces[is_positive, False] = [(scores, None) for scores in rest]
            rows = total_rows - histogram.rows
        # Side by side, one class's sort fills the cores that the other's serial steps leave idle.
        new_runs = map_threaded(_run_of_pieces, list(pieces.values()), rows)
        runs: dict[bool, list[Run]] = {True: [], False: []}
        for (is_positive, _), run in zip(pieces, new_runs, strict=True):
            runs[is_positive].append(run)
        return histogram.with_runs(runs[True], runs[False], rows, self.max_bins)

    def join(self, chunks: Sequence[SplitRows]) -> SplitRows:
        positives, negatives, *weights = zip(*chunks, strict=True)
        return SplitRows(
            np.concatenate(positives),
            np.concatenate(negatives),
            join_weights(weights[0], map(len, positives)),
            join_weights(weights[1], map(len, negatives)),
        )

    def waiting_limits(self, is_part: bool) -> tuple[int, int]:
        return limits_for_scores(1, self.max_bins, is_part)

    def would_shrink(self, value: Histogram, chunks: Sequence[SplitRows]) -> bool:
        """Under bins no sample is taken: the limit on waiting rows bounds the memory already."""
        scores = [side for chunk in chunks for side in (chunk.positives, chunk.negatives)]
        return value.exact and not mostly_differ([scores])


def _pieces_by_kind(chunks: Sequence[SplitRows]) -> dict[tuple[bool, bool], list[_Piece]]:
    """The chunks' pieces, by whether they are positive and whether they are weighted.

    Weighted rows are sorted apart from the rest, which then need no weights of their own.
    """
    pieces: dict[tuple[bool, bool], list[_Piece]] = {}
    for positives, negatives, positive_weights, negative_weights in chunks:
        for is_positive, scores, weights in (
            (True, positives, positive_weights),
            (False, negatives, negative_weights),
        ):
            if len(scores):
                pieces.setdefault((is_positive, weights is not None), []).append((scores, weights))
    return pieces


def _run_of_pieces(pieces: Sequence[_Piece]) -> Run:
    scores, weights = zip(*pieces, strict=True)
    joined_weights = None if weights[0] is None else np.concatenate(weights)
    return sorted_run(np.concatenate(scores), joined_weights)


def merge_histograms(parts: Sequence[Histogram], max_bins: int | None) -> Histogram:
    """The coarsest or else the largest part is kept, and the rest join it as new rows."""
    filled = [part for part in parts if part.rows]
    if len(filled) < 2:
        return filled[0] if filled else ExactHistogram()
    exact = sorted((p for p in filled if isinstance(p, ExactHistogram)), key=attrgetter("entries"))
    binned = sorted((p for p in filled if isinstance(p, BinnedHistogram)), key=attrgetter("shift"))
    merged = binned.pop() if binned else exact.pop()
    if isinstance(merged, BinnedHistogram) and binned:
        rows = sum(part.rows for part in binned)
        merged = merged.with_bins([part.bins for part in binned], rows, max_bins)
    if not exact:
        return merged
    return merged.with_runs(
        [run for part in exact for run in part.positives.runs],
        [run for part in exact for run in part.negatives.runs],
        sum(part.rows for part in exact),
        max_bins,
    )


def same_scores(one: ScoredRows, other: ScoredRows) -> bool:
    """An exact histogram implies its counts, so they are skipped: their rounding may differ."""
    return (
        one.rows == other.rows
        and one.counts.weighted == other.counts.weighted
        and (one.histogram.exact or same_counts(one, other))
        and one.histogram.table().same_as(other.histogram.table())
        and (
            not one.counts.weighted
            or same_squares(*(own.histogram.squared().table()[2:] for own in (one, other)))
        )
    )


def same_counts(one: ScoredRows, other: ScoredRows) -> bool:
    is_alike = (one.rows, one.counts.weighted) == (other.rows, other.counts.weighted)
    return is_alike and one.counts == other.counts and same_squares(one.squares, other.squares)
