"""Both classes' histograms side by side: the one form that does not depend on the split."""

from typing import NamedTuple

import numpy as np

from streameval._state import threads
from streameval._state.histogram import Histogram
from streameval._state.run import Masses, sum_ties
from streameval._state.sorting import Scores, score_ranges


class ScoreTable(NamedTuple):
    """Every distinct score as float64, ascending, with each class's mass at it."""

    scores: Scores
    positives: Masses
    negatives: Masses

    def same_as(self, other: "ScoreTable") -> bool:
        return all(map(np.array_equal, self, other))


def tabulate(positives: Histogram, negatives: Histogram) -> ScoreTable:
    """One sweep over all the entries."""
    positive_runs = positives.all_runs()
    runs = positive_runs + negatives.all_runs()
    if not runs:
        return ScoreTable(np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64))

    def tabulate_range(pieces: list[slice]) -> ScoreTable:
        parts = list(zip(runs, pieces, strict=True))
        scores = np.concatenate([run.scores[piece] for run, piece in parts], dtype=np.float64)
        scores += 0.0  # Turns -0.0 into 0.0.
        order = scores.argsort(kind="stable")
        masses = np.concatenate([run.masses(piece) for run, piece in parts])[order]
        positive_entries = sum(piece.stop - piece.start for piece in pieces[: len(positive_runs)])
        positive_masses = masses * (order < positive_entries)
        masses -= positive_masses
        distinct, columns = sum_ties(scores[order], positive_masses, masses)
        return ScoreTable(distinct, *columns)

    ranges = score_ranges([run.scores for run in runs])
    tables = threads.map_threaded(tabulate_range, ranges, sum(map(len, runs)))
    return ScoreTable(*map(np.concatenate, zip(*tables, strict=True)))
