"""One class's scores, as a few sorted runs."""

import math
from array import array
from bisect import insort
from typing import NamedTuple

import numpy as np

from streameval._state.run import Mass, Run, merge_runs, unweighted_run
from streameval._state.search import tie_range

# Each run is over this many times the size of the next, so there are O(log n) of them.
RUN_RATIO = 12
RECENT_LIMIT = 1024


class Histogram(NamedTuple):
    """Immutable: adding gives a new histogram that shares the old runs.

    Scores added one at a time gather in `recent`, which is sorted and short enough to copy.
    """

    runs: tuple[Run, ...] = ()
    recent: "array[float]" = array("d")
    lowest: float = math.inf
    highest: float = -math.inf

    @property
    def nbytes(self) -> int:
        return sum(run.nbytes for run in self.all_runs())

    def all_runs(self) -> tuple[Run, ...]:
        """The runs, with `recent` as one more."""
        if not self.recent:
            return self.runs
        return (*self.runs, Run(np.frombuffer(self.recent)))

    def with_run(self, run: Run) -> "Histogram":
        older, merging, size = list(self.runs), [run], len(run)
        while older and len(older[-1]) <= RUN_RATIO * size:
            size += len(older[-1])
            merging.append(older.pop())
        return Histogram(
            (*older, merge_runs(merging)),
            self.recent,
            min(self.lowest, run.scores.item(0)),
            max(self.highest, run.scores.item(-1)),
        )

    def with_score(self, score: float) -> "Histogram":
        runs, recent, lowest, highest = self
        recent = recent[:]
        insort(recent, score)
        if len(recent) >= RECENT_LIMIT:
            return self._replace(recent=array("d")).with_run(unweighted_run(np.array(recent)))
        return Histogram(runs, recent, min(lowest, score), max(highest, score))

    def doubled_rank(self, score: float) -> tuple[Mass, Mass]:
        """Twice the mass below `score` plus the mass equal to it, and the whole mass.

        Both are summed in one order, so rounding never takes the rank past twice the mass.
        """
        rank: Mass = sum(tie_range(self.recent, score))
        total: Mass = len(self.recent)
        for run in self.runs:
            rank += run.doubled_rank(score)
            total += run.total
        return rank, total
