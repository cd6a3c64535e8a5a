"""Everything that is known about the rows of a binary task, as one immutable value."""

from collections.abc import Sequence
from typing import NamedTuple

from streameval._state.confusion import Confusion
from streameval._state.histogram import Histogram
from streameval._state.pairs import Pairs, pairs_between, pairs_of_score, sum_pairs
from streameval._state.run import Run, merge_runs
from streameval._state.table import ScoreTable, tabulate

# Counts are held in int64. Half its range is left for the rows that follow a merge.
MAX_ROWS = 1 << 62


class Tally(NamedTuple):
    """Two histograms, and the counts that are kept up to date as rows join them.

    Adding rows gives a new tally, so a failed step changes nothing and a report
    can hold on to an old one without copying.
    """

    threshold: float
    rows: int = 0
    confusion: Confusion = Confusion()
    pairs: Pairs = Pairs()
    positives: Histogram = Histogram()
    negatives: Histogram = Histogram()

    @property
    def nbytes(self) -> int:
        return self.positives.nbytes + self.negatives.nbytes

    @property
    def weighted(self) -> bool:
        return isinstance(self.confusion.total, float)

    def lies_within(self, low: float, high: float) -> bool:
        positives, negatives = self.positives, self.negatives
        return (
            positives.lowest >= low
            and negatives.lowest >= low
            and positives.highest <= high
            and negatives.highest <= high
        )

    def table(self) -> ScoreTable:
        return tabulate(self.positives, self.negatives)

    def same_as(self, other: "Tally") -> bool:
        is_alike = self.rows == other.rows and self.weighted == other.weighted
        return is_alike and self.table().same_as(other.table())

    def at(self, threshold: float) -> "Tally":
        """The same rows, counted at another threshold."""
        if threshold == self.threshold:
            return self
        fn, tp = self.positives.split_at(threshold)
        tn, fp = self.negatives.split_at(threshold)
        return self._replace(threshold=threshold, confusion=Confusion(tp, fp, tn, fn).uniform())

    def with_row(self, is_positive: bool, score: float) -> "Tally":
        """Add one unweighted row, without the fixed cost of NumPy's calls."""
        threshold, rows, (tp, fp, tn, fn), pairs, positives, negatives = self
        above = score >= threshold
        if is_positive:
            confusion = Confusion(tp + above, fp, tn, fn + (not above))
            pairs = pairs.plus(pairs_of_score(score, negatives))
            positives = positives.with_score(score)
        else:
            confusion = Confusion(tp, fp + above, tn + (not above), fn)
            pairs = pairs.plus(pairs_of_score(score, positives).swapped())
            negatives = negatives.with_score(score)
        return Tally(threshold, rows + 1, confusion, pairs, positives, negatives)

    def with_runs(self, new_positives: Sequence[Run], new_negatives: Sequence[Run]) -> "Tally":
        """Add rows, counting only the pairs that they form."""
        threshold, rows, confusion, pairs, positives, negatives = self
        parts = [pairs]
        if new_negatives:
            run = merge_runs(new_negatives)
            tn, fp = run.split_at(threshold)
            rows, confusion = rows + run.rows, confusion.plus(Confusion(tn=tn, fp=fp))
            parts += [pairs_between(rivals, run) for rivals in positives.all_runs()]
            negatives = negatives.with_run(run)
        if new_positives:
            run = merge_runs(new_positives)
            fn, tp = run.split_at(threshold)
            rows, confusion = rows + run.rows, confusion.plus(Confusion(fn=fn, tp=tp))
            parts += [pairs_between(run, rivals) for rivals in negatives.all_runs()]
            positives = positives.with_run(run)
        return Tally(threshold, rows, confusion.uniform(), sum_pairs(parts), positives, negatives)


def merge_tallies(tallies: Sequence[Tally]) -> Tally:
    """All their rows. The largest is kept as it is, and the rest join it as new rows."""
    rows = sum(tally.rows for tally in tallies)
    if rows > MAX_ROWS:
        raise ValueError(
            f"cannot merge: {rows} rows are past the limit of 2**62. "
            "Check that no accumulator is merged more than once."
        )
    *others, largest = sorted(tallies, key=lambda tally: tally.nbytes)
    return largest.with_runs(
        [run for tally in others for run in tally.positives.all_runs()],
        [run for tally in others for run in tally.negatives.all_runs()],
    )
