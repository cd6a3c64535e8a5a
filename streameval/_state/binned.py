"""A capped histogram, whose scores are gathered in the cells of a grid.

Each score has an integer key, in the scores' order, and its cell is that key without its lowest
bits. Dropping more bits only joins cells, so any two grids nest. The grid is part of the saved
format.

A bin is a cell that has rows. It keeps the lowest and the highest score that fell in it.
"""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval._core import core
from streameval._state.counts import Confusion, Masses, squares_of
from streameval._state.pairs import Pairs, pairs_in_table
from streameval._state.runs import Run, first_of_ties, merge_runs
from streameval._state.sorting import Scores
from streameval._state.table import ScoreTable
from streameval._state.threads import map_threaded

Keys: TypeAlias = NDArray[np.uint64]
# Many tables are joined this many bins at a time, so that memory does not grow with their number.
JOIN_BINS = 1 << 18


class Bins(NamedTuple):
    """The bins' masses, and the sums of their squared weights. Without weights, both are one."""

    table: ScoreTable
    squares: ScoreTable

    @classmethod
    def of(cls, table: ScoreTable, *squares: Masses) -> "Bins":
        """A weighted table comes with two arrays of squares: the positives' and the negatives'."""
        return cls(table, ScoreTable(table.scores, table.highest, *squares) if squares else table)


class BinnedHistogram:
    """What an `ExactHistogram` becomes once its distinct scores outnumber `max_bins`. Immutable.

    It drops the fewest key bits, `shift`, that leave at most `max_bins` occupied cells. That
    depends only on the set of scores, and so never on how the rows were split.
    """

    exact = False

    def __init__(self, rows: int, shift: int, bins: Bins) -> None:
        self.rows, self.shift, self.bins = rows, shift, bins
        self._pairs: Pairs | None = None

    @property
    def nbytes(self) -> int:
        distinct = {id(column): column for table in self.bins for column in table}
        return sum(column.nbytes for column in distinct.values())

    @property
    def pairs(self) -> Pairs:
        """Every pair within one bin counts as a tie."""
        if self._pairs is None:
            self._pairs = pairs_in_table(self.table())
        return self._pairs

    def table(self) -> ScoreTable:
        return self.bins.table

    def squared(self) -> "BinnedHistogram":
        return BinnedHistogram(self.rows, self.shift, Bins.of(self.bins.squares))

    def recall_steps(self) -> ScoreTable:
        return self.bins.table

    def counts_at(self, threshold: float) -> tuple[float, Confusion]:
        """The threshold, moved down to the start of any bin that it splits, and its counts."""
        lowest, highest, positives, negatives = self.table()
        cut = int(highest.searchsorted(threshold))
        if cut < len(lowest):
            threshold = min(threshold, lowest.item(cut))
        counts = (positives[cut:], negatives[cut:], negatives[:cut], positives[:cut])
        return threshold, Confusion(*(masses.sum().item() for masses in counts))

    def start_of_running_pairs(self) -> tuple[int, list[Any], int]:
        """What `RunningPairs` starts from: the shift, each class's run, and the number of bins."""
        scores, _, positives, negatives = self.table()
        cells = core.grid_cells(scores, self.shift).astype(np.float64)
        runs = [
            (is_positive, cells, np.append(0, masses.cumsum()))
            for is_positive, masses in ((True, positives), (False, negatives))
        ]
        return self.shift, runs, len(cells)

    def count_within_bins(
        self, is_positive: bool, chunks: list[Scores]
    ) -> "tuple[BinnedHistogram, list[Scores]]":
        """Adds the unweighted rows that lie between some bin's ends, and returns the others."""
        lowest, highest, _, _ = self.table()
        counts, others = core.counted_in_bins(lowest, highest, self.shift, chunks)
        side = "positives" if is_positive else "negatives"
        table, squares = (old._replace(**{side: getattr(old, side) + counts}) for old in self.bins)
        bins = Bins(table, squares if table.weighted else table)
        return BinnedHistogram(self.rows + int(counts.sum()), self.shift, bins), others

    def with_runs(
        self, positives: Sequence[Run], negatives: Sequence[Run], rows: int, max_bins: int | None
    ) -> "BinnedHistogram":
        positives, negatives = merge_if_many(positives), merge_if_many(negatives)
        sides = [(run, True) for run in positives] + [(run, False) for run in negatives]
        entries = sum(len(run) for run, _ in sides)
        parts = map_threaded(lambda side: _bins_of_run(*side, self.shift), sides, entries)
        return self.with_bins(parts, rows, max_bins)

    def with_bins(
        self, parts: Iterable[Bins], rows: int, max_bins: int | None
    ) -> "BinnedHistogram":
        """Adds rows whose grid is no coarser than this one. With no cap, the grid stays."""
        shift, bins, cap = self.shift, self.bins, max_bins or sys.maxsize
        for group in _in_groups(parts, max(JOIN_BINS, cap)):
            shift, bins = join_bins([bins, *group], shift, cap)
        return BinnedHistogram(self.rows + rows, shift, bins)


def merge_if_many(runs: Sequence[Run]) -> Sequence[Run]:
    """Merges more than two runs into one, since each would otherwise need a table of bins."""
    return [merge_runs(runs)] if len(runs) > 2 else runs


def bits_to_drop(ascending: Keys, max_cells: int) -> int:
    """The fewest low bits to drop, so that at most `max_cells` of the keys differ."""
    if len(ascending) <= max_cells:
        return 0
    # Neighbours stay apart for as long as their highest differing bit is kept.
    differences = ascending[1:] ^ ascending[:-1]
    if 2 * (changes := np.count_nonzero(differences)) < len(differences):
        if changes < max_cells:
            return 0
        differences = differences[differences > 0]  # Many equal values slow `partition` down.
    differences.partition(-max_cells)
    return int(differences[-max_cells]).bit_length()


def join_bins(parts: Sequence[Bins], shift: int, max_bins: int) -> tuple[int, Bins]:
    """The parts as one, on the finest grid from `shift` up that needs at most `max_bins`."""
    tables, squared = zip(*parts, strict=True)
    lowest, highest, positives, negatives = map(np.concatenate, zip(*tables, strict=True))
    cells = np.concatenate([core.grid_cells(table.scores, shift) for table in tables])
    order = cells.argsort(kind="stable")
    cells = cells[order]
    extra_shift = bits_to_drop(cells, max_bins)
    cells >>= extra_shift
    new_bin = np.empty_like(order)  # This says where each of the parts' bins goes.
    new_bin[order] = first_of_ties(cells).cumsum() - 1
    size = new_bin[order[-1]] + 1

    def gather(combine: np.ufunc, start: float, column: Masses) -> Masses:
        gathered = np.full(size, start, column.dtype)
        combine.at(gathered, new_bin, column)  # `reduceat` is slow on groups this short.
        return gathered

    table = ScoreTable(
        gather(np.minimum, np.inf, lowest),
        gather(np.maximum, -np.inf, highest),
        gather(np.add, 0, positives),
        gather(np.add, 0, negatives),
    )
    _, _, *sides = zip(*squared, strict=True)
    squares = [gather(np.add, 0, np.concatenate(side)) for side in sides if table.weighted]
    return shift + extra_shift, Bins.of(table, *squares)


def shift_of(bins: ScoreTable, max_bins: int) -> int | None:
    """The shift that `join_bins` gave these bins, or None if it cannot have made them."""
    first, last = core.grid_cells(bins.scores, 0), core.grid_cells(bins.highest, 0)
    shift = int((first ^ last).max(initial=0)).bit_length()
    # On the next finer grid, or with no grid, the bins that split must overflow the cap.
    splits = np.count_nonzero((first ^ last) >> (shift - 1) if shift else bins.is_mixed)
    return shift if first_of_ties(first >> shift).all() and len(first) + splits > max_bins else None


def _bins_of_run(run: Run, is_positive: bool, shift: int) -> Bins:
    starts = core.cell_starts(run.scores, shift)
    masses, stops = run.masses_from(starts), np.append(starts[1:], len(run))
    # Adding zero turns -0.0 into 0.0.
    lowest, highest = (np.add(run.scores[at], 0.0, dtype=np.float64) for at in (starts, stops - 1))
    zeros = np.zeros_like(masses)

    def by_class(column: Masses) -> tuple[Masses, Masses]:
        return (column, zeros) if is_positive else (zeros, column)

    table = ScoreTable(lowest, highest, *by_class(masses))
    if run.weights is None:
        return Bins.of(table)
    return Bins.of(table, *by_class(np.add.reduceat(squares_of(run.weights, run.squares), starts)))


def _in_groups(parts: Iterable[Bins], size: int) -> Iterator[list[Bins]]:
    """Consecutive parts, in groups that end once they have `size` bins."""
    group, bins = [], 0
    for part in parts:
        group.append(part)
        bins += len(part.table.scores)
        if bins >= size:
            yield group
            group, bins = [], 0
    if group:
        yield group
