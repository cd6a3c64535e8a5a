"""A histogram as one table, which is the same however its rows were batched or merged."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._state import sorting, threads
from streameval._state.counts import Masses
from streameval._state.runs import SortedRuns, first_of_ties
from streameval._state.sorting import Scores, score_ranges


class ScoreTable(NamedTuple):
    """Ascending bins, with each class's mass in them.

    `scores` has each bin's lowest score and `highest` its highest, both in float64. In an exact
    table every bin is one distinct score, so the two are equal.
    """

    scores: Scores
    highest: Scores
    positives: Masses
    negatives: Masses

    @property
    def is_mixed(self) -> NDArray[np.bool_]:
        """Which bins hold more than one score."""
        return np.not_equal(self.scores, self.highest)

    @property
    def weighted(self) -> bool:
        return bool(self.positives.dtype.kind == "f")

    def same_as(self, other: "ScoreTable") -> bool:
        return all(map(np.array_equal, self, other))


def stretches(entries: int) -> Iterator[slice]:
    """Cuts a table into stretches that fit the processor's cache."""
    step = sorting.CACHED_SCORES
    return (slice(start, start + step) for start in range(0, entries, step))


def tabulate(positives: SortedRuns, negatives: SortedRuns) -> ScoreTable:
    """Interleaves both classes' runs, in one sweep over all their entries."""
    positive_runs = positives.runs
    runs = positive_runs + negatives.runs
    if not runs:
        return ScoreTable(np.empty(0), np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64))

    def tabulate_range(pieces: list[slice]) -> list[Masses]:
        parts = list(zip(runs, pieces, strict=True))
        scores = np.concatenate([run.scores[piece] for run, piece in parts], dtype=np.float64)
        scores += 0.0  # Adding zero turns -0.0 into 0.0.
        order = scores.argsort(kind="stable")
        masses = np.concatenate([run.masses(piece) for run, piece in parts])[order]
        positive_entries = sum(piece.stop - piece.start for piece in pieces[: len(positive_runs)])
        positive_masses = masses * (order < positive_entries)
        masses -= positive_masses
        return _sum_ties(scores[order], positive_masses, masses)

    ranges = score_ranges([run.scores for run in runs])
    tables = threads.map_threaded(tabulate_range, ranges, sum(map(len, runs)))
    scores, *masses = map(np.concatenate, zip(*tables, strict=True))
    return ScoreTable(scores, scores, *masses)


def _sum_ties(ascending: Scores, *columns: Masses) -> list[Masses]:
    """The distinct scores, followed by each column summed over equal scores."""
    is_first = first_of_ties(ascending)
    if is_first.all():
        return [ascending, *columns]
    starts = is_first.nonzero()[0]
    return [ascending[starts], *(np.add.reduceat(column, starts) for column in columns)]
