"""A capped histogram: scores gathered in the cells of a grid."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from streameval._state.confusion import Confusion
from streameval._state.grid import bits_to_drop, keys_of
from streameval._state.pairs import Pairs, pairs_in_table
from streameval._state.run import Masses, Run, first_of_ties
from streameval._state.table import ScoreTable
from streameval._state.tally import Tally, confusion_of
from streameval._state.threads import map_threaded

# Many tables are joined this many bins at a time, so that memory does not grow with their number.
JOIN_BINS = 1 << 18


@dataclass(frozen=True, eq=False)
class BinnedTally:
    """What a `Tally` becomes once its distinct scores outnumber `max_bins`. Immutable too.

    It drops the fewest key bits, `shift`, that leave at most `max_bins` occupied cells. That
    depends only on the set of scores, so never on how the rows were split. `confusion` is
    counted before binning, and stays exact.
    """

    threshold: float
    rows: int
    confusion: Confusion
    max_bins: int
    shift: int
    bins: ScoreTable

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.bins)

    @cached_property
    def pairs(self) -> Pairs:
        """With every bin counted as a tie."""
        return pairs_in_table(self.bins)

    def lies_within(self, low: float, high: float) -> bool:
        return bool(self.bins.scores[0] >= low and self.bins.highest[-1] <= high)

    def table(self) -> ScoreTable:
        return self.bins

    def recall_steps(self) -> ScoreTable:
        return self.bins

    def at(self, threshold: float) -> "BinnedTally":
        """The same rows at another threshold, moved down to the start of any bin it splits."""
        if threshold == self.threshold:
            return self
        lowest, highest, positives, negatives = self.bins
        cut = int(highest.searchsorted(threshold))
        if cut < len(lowest):
            threshold = min(threshold, lowest.item(cut))
        counts = (positives[cut:], negatives[cut:], negatives[:cut], positives[:cut])
        confusion = Confusion(*(masses.sum().item() for masses in counts))
        return replace(self, threshold=threshold, confusion=confusion)

    def with_runs(
        self, positives: Sequence[Run], negatives: Sequence[Run], rows: int
    ) -> "BinnedTally":
        sides = [(run, True) for run in positives] + [(run, False) for run in negatives]
        entries = sum(len(run) for run, _ in sides)
        tables = map_threaded(lambda side: _binned_run(*side, self.shift), sides, entries)
        return self.with_tables(tables, confusion_of(positives, negatives, self.threshold), rows)

    def with_tables(
        self, tables: Iterable[ScoreTable], confusion: Confusion, rows: int
    ) -> "BinnedTally":
        """Add rows whose bins are no coarser than these."""
        shift, bins = self.shift, self.bins
        for group in _in_groups(tables, max(JOIN_BINS, self.max_bins)):
            shift, bins = fit([bins, *group], shift, self.max_bins)
        confusion = self.confusion.plus(confusion).uniform()
        return replace(self, rows=self.rows + rows, confusion=confusion, shift=shift, bins=bins)


def fit(tables: Sequence[ScoreTable], shift: int, max_bins: int) -> tuple[int, ScoreTable]:
    """The tables as one, on the finest grid from `shift` up that has room for them."""
    lowest, highest, positives, negatives = map(np.concatenate, zip(*tables, strict=True))
    cells = np.concatenate([keys_of(table.scores) for table in tables])
    cells >>= shift
    order = cells.argsort(kind="stable")
    cells = cells[order]
    extra = bits_to_drop(cells, max_bins)
    cells >>= extra
    slots = np.empty_like(order)
    slots[order] = first_of_ties(cells).cumsum() - 1
    size = slots[order[-1]] + 1

    def gather(combine: np.ufunc, start: float, column: Masses) -> Masses:
        gathered = np.full(size, start, column.dtype)
        combine.at(gathered, slots, column)  # `reduceat` is slow on groups this short.
        return gathered

    return shift + extra, ScoreTable(
        gather(np.minimum, np.inf, lowest),
        gather(np.maximum, -np.inf, highest),
        gather(np.add, 0, positives),
        gather(np.add, 0, negatives),
    )


def binned_for(tally: Tally, coming: Run, max_bins: int) -> BinnedTally | None:
    """The tally on the grid that a run needs by itself, or None if that needs none.

    The result is of use only to add that run to, which may make the grid coarser still.
    """
    shift = bits_to_drop(keys_of(coming.scores), max_bins)
    if not shift:
        return None
    bins = tally.table()
    shift, bins = fit([bins], shift, max_bins) if tally.rows else (shift, bins)
    return BinnedTally(tally.threshold, tally.rows, tally.confusion, max_bins, shift, bins)


def shift_of(bins: ScoreTable, max_bins: int) -> int | None:
    """The shift that `fit` gave these bins, or None if it cannot have made them."""
    first, last = keys_of(bins.scores), keys_of(bins.highest)
    shift = int((first ^ last).max(initial=0)).bit_length()
    # On the next finer grid, or with no grid, the bins that split must overflow the cap.
    splits = np.count_nonzero((first ^ last) >> (shift - 1) if shift else bins.is_mixed)
    return shift if first_of_ties(first >> shift).all() and len(first) + splits > max_bins else None


def _binned_run(run: Run, is_positive: bool, shift: int) -> ScoreTable:
    cells = keys_of(run.scores)
    cells >>= shift
    starts = first_of_ties(cells).nonzero()[0]
    masses, stops = run.masses_from(starts), np.append(starts[1:], len(run))
    # Adding zero turns -0.0 into 0.0.
    lowest, highest = (np.add(run.scores[at], 0.0, dtype=np.float64) for at in (starts, stops - 1))
    none = np.zeros_like(masses)
    return ScoreTable(lowest, highest, *((masses, none) if is_positive else (none, masses)))


def _in_groups(tables: Iterable[ScoreTable], size: int) -> Iterator[list[ScoreTable]]:
    group, bins = [], 0
    for table in tables:
        group.append(table)
        bins += len(table.scores)
        if bins >= size:
            yield group
            group, bins = [], 0
    if group:
        yield group
