"""Both classes' histograms side by side: the one form that does not depend on the split."""

from typing import NamedTuple

import numpy as np

from streameval._state.histogram import Histogram
from streameval._state.run import Masses, sum_ties
from streameval._state.sorting import Scores


class ScoreTable(NamedTuple):
    """Every distinct score as float64, ascending, with each class's mass at it."""

    scores: Scores
    positives: Masses
    negatives: Masses

    def same_as(self, other: "ScoreTable") -> bool:
        return all(map(np.array_equal, self, other))


def tabulate(positives: Histogram, negatives: Histogram) -> ScoreTable:
    """One sweep over all the entries."""
    runs = positives.all_runs() + negatives.all_runs()
    if not runs:
        return ScoreTable(np.empty(0), np.empty(0, np.int64), np.empty(0, np.int64))
    scores = np.concatenate([run.scores for run in runs])
    order = scores.argsort(kind="stable")
    is_positive = order < sum(map(len, positives.all_runs()))
    masses = np.concatenate([run.masses(0, len(run)) for run in runs])[order]
    positive_masses = masses * is_positive
    masses -= positive_masses
    distinct, columns = sum_ties(scores[order], positive_masses, masses)
    # Adding zero turns -0.0 into 0.0.
    return ScoreTable(np.add(distinct, 0.0, dtype=np.float64), *columns)
