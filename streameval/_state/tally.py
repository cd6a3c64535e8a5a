"""Everything that is known about the rows of a binary task, as one immutable value."""

from collections.abc import Sequence
from typing import NamedTuple

from streameval._state.confusion import Confusion
from streameval._state.histogram import Histogram
from streameval._state.pairs import Pairs, pairs_between, pairs_of_score, sum_pairs
from streameval._state.run import Mass, Run, merge_runs
from streameval._state.search import tie_ranges
from streameval._state.table import ScoreTable, tabulate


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
    def entries(self) -> int:
        """At least the number of distinct scores."""
        return sum(map(len, self.positives.all_runs() + self.negatives.all_runs()))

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

    def recall_steps(self) -> ScoreTable:
        """A table of only the positives' scores, each with the negatives from it to the next."""
        table = tabulate(self.positives, Histogram())
        negatives = table.negatives
        for run in self.negatives.all_runs() if len(negatives) else ():
            negatives = negatives + run.masses_from(
                tie_ranges(run.scores, run.fence, table.scores)[0]
            )
        return table._replace(negatives=negatives)

    def at(self, threshold: float) -> "Tally":
        """The same rows, counted at another threshold."""
        if threshold == self.threshold:
            return self
        confusion = confusion_of(self.positives.all_runs(), self.negatives.all_runs(), threshold)
        return self._replace(threshold=threshold, confusion=confusion)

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

    def with_runs(self, positives: Sequence[Run], negatives: Sequence[Run], rows: int) -> "Tally":
        """Add that many rows, counting only the pairs that they form."""
        confusion = self.confusion.plus(confusion_of(positives, negatives, self.threshold))
        pairs, all_positives, all_negatives = [self.pairs], self.positives, self.negatives
        if negatives:
            run = merge_runs(negatives)
            pairs += [pairs_between(rivals, run) for rivals in all_positives.all_runs()]
            all_negatives = all_negatives.with_run(run)
        if positives:
            run = merge_runs(positives)
            pairs += [pairs_between(run, rivals) for rivals in all_negatives.all_runs()]
            all_positives = all_positives.with_run(run)
        return Tally(
            self.threshold,
            self.rows + rows,
            confusion.uniform(),
            sum_pairs(pairs),
            all_positives,
            all_negatives,
        )


def confusion_of(positives: Sequence[Run], negatives: Sequence[Run], threshold: float) -> Confusion:
    tp: Mass = 0
    fp = tn = fn = tp
    for run in positives:
        below, above = run.split_at(threshold)
        fn, tp = fn + below, tp + above
    for run in negatives:
        below, above = run.split_at(threshold)
        tn, fp = tn + below, fp + above
    return Confusion(tp, fp, tn, fn).uniform()
