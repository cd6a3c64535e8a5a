"""A histogram that holds every distinct score."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from streameval._core import core
from streameval._state.binned import BinnedHistogram, Bins, bits_to_drop, join_bins, merge_if_many
from streameval._state.counts import Confusion
from streameval._state.pairs import Pairs, pairs_between, places_in, sum_pairs
from streameval._state.runs import Run, SortedRuns, merge_runs
from streameval._state.table import ScoreTable, tabulate


class ExactHistogram(NamedTuple):
    """Each class's sorted scores, and the count of pairs, which is kept up to date as rows join.

    Adding rows gives a new histogram, so a failed step changes nothing, and a report can keep
    an old one without a copy.
    """

    rows: int = 0
    pairs: Pairs = Pairs()
    positives: SortedRuns = SortedRuns()
    negatives: SortedRuns = SortedRuns()

    @property
    def exact(self) -> bool:
        return True

    @property
    def nbytes(self) -> int:
        return self.positives.nbytes + self.negatives.nbytes

    @property
    def entries(self) -> int:
        """An upper bound on the number of distinct scores."""
        return sum(map(len, self.positives.runs + self.negatives.runs))

    def table(self) -> ScoreTable:
        return tabulate(self.positives, self.negatives)

    def squared(self) -> "ExactHistogram":
        """The same rows, each with the square of its weight. Its `pairs` mean nothing."""
        return self._replace(positives=self.positives.squared(), negatives=self.negatives.squared())

    def recall_steps(self) -> ScoreTable:
        """The table for average precision, which needs only the scores where recall changes.

        Each of the positives' scores has the negatives from there up to the next such score.
        """
        table = tabulate(self.positives, SortedRuns())
        negatives = table.negatives
        for run in self.negatives.runs if len(negatives) else ():
            negatives = negatives + run.masses_from(places_in(run, table.scores))
        return table._replace(negatives=negatives)

    def counts_at(self, threshold: float) -> tuple[float, Confusion]:
        """The threshold, which never has to move, and the counts there."""
        counts = Confusion()
        for run in self.positives.runs:
            below, above = run.split_at(threshold)
            counts = counts.plus(Confusion(tp=above, fn=below))
        for run in self.negatives.runs:
            below, above = run.split_at(threshold)
            counts = counts.plus(Confusion(fp=above, tn=below))
        return threshold, counts

    def start_of_running_pairs(self) -> tuple[int, list[Any], int]:
        """What `RunningPairs` starts from: a shift of 0, the runs, and their number of entries."""
        runs = [
            (is_positive, run.scores, run.cumulative)
            for is_positive, side in ((True, self.positives), (False, self.negatives))
            for run in side.runs
        ]
        return 0, runs, self.entries

    def with_runs(
        self, positives: Sequence[Run], negatives: Sequence[Run], rows: int, max_bins: int | None
    ) -> "ExactHistogram | BinnedHistogram":
        """Adds runs that hold `rows` rows, and counts only the pairs that those rows form."""
        if max_bins is not None:
            # If the new rows alone overflow the cap, counting their exact pairs would be wasted.
            positives, negatives = merge_if_many(positives), merge_if_many(negatives)
            longest = max((*positives, *negatives), key=len).scores
            is_long = len(longest) > max_bins
            if is_long and (shift := bits_to_drop(core.grid_cells(longest, 0), max_bins)):
                binned = self._binned(self.table(), shift, max_bins)
                return binned.with_runs(positives, negatives, rows, max_bins)
        pairs, all_positives, all_negatives = [self.pairs], self.positives, self.negatives
        if negatives:
            run = merge_runs(negatives)
            pairs += [pairs_between(rivals, run) for rivals in all_positives.runs]
            all_negatives = all_negatives.with_run(run)
        if positives:
            run = merge_runs(positives)
            pairs += [pairs_between(run, rivals) for rivals in all_negatives.runs]
            all_positives = all_positives.with_run(run)
        grown = ExactHistogram(self.rows + rows, sum_pairs(pairs), all_positives, all_negatives)
        return grown._fit_to_cap(max_bins)

    def _fit_to_cap(self, max_bins: int | None) -> "ExactHistogram | BinnedHistogram":
        """Bins the scores if, and only if, the distinct ones outnumber the cap."""
        if max_bins is None or self.entries <= max_bins:
            return self
        table = self.table()
        return self if len(table.scores) <= max_bins else self._binned(table, 0, max_bins)

    def _binned(self, table: ScoreTable, shift: int, max_bins: int) -> BinnedHistogram:
        bins = Bins(table, self.squared().table() if table.weighted else table)
        if self.rows:
            shift, bins = join_bins([bins], shift, max_bins)
        return BinnedHistogram(self.rows, shift, bins)
