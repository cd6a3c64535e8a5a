"""Running totals over a sliding window, which follow it row by row.

They only save time. Whatever they give can also be worked out from the window's rows.
"""

import math
import operator
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
from sortedcontainers import SortedList

from streameval._inputs.batch import Batch, Coded, Event
from streameval._state.counts import ClassCounts, Confusion, Masses, new_tuple, reach
from streameval._state.matrix import Cells, Slots, count_cell, count_cells, widened, with_slots
from streameval._state.row_log import RowLog

# Moving a slider on by one row costs about as much as going over this many rows afresh.
ROWS_PER_STEP = 128
# However small the window, this many steps cost less than a round of NumPy calls.
FEW_STEPS = 24
# The rows that will leave next are fetched from the log this many at a time.
FETCHED_ROWS = 256

# Summing this many masses costs less than looking after one more block.
FEWEST_BLOCK_SCORES = 64


def most_steps(size: int) -> int:
    """How far a slider moves in one read. It is quicker to read a window afresh than go further."""
    return max(FEW_STEPS, size // ROWS_PER_STEP)


class Slider(ABC):
    """A mutable total over the window that ends at row `stop`.

    Weights are held as whole multiples of `1 / unit`, so nothing is rounded and nothing drifts.
    """

    nbytes = 0

    def __init__(self, window: Batch, stop: int, size: int) -> None:
        self.stop, self._size, weights = stop, size, window.weights
        self._is_fit = True
        self._leaving: list[Event] = []  # The next one to leave is the last.
        self._weighted_rows = 0 if weights is None else int(np.count_nonzero(weights != 1))
        # The unit has bits to spare, so that a slightly smaller weight needs no new slider.
        self._unit = 1 if weights is None else 1 << max(1, 64 - math.frexp(weights.min())[1])

    @abstractmethod
    def _move(self, y: Any, output: Any, mass: int) -> None:
        """Counts a row in, or counts it out if its mass is negative."""

    @abstractmethod
    def total(self) -> Any:
        """An immutable value."""

    def advance(self, log: RowLog, stop: int) -> bool:
        """Moves on to `stop`. If that fails, the slider is of no further use."""
        row, size, unit = self.stop, self._size, self._unit
        for y, output, weight, _, _ in log.events_between(row, stop):
            if row >= size:
                if not self._leaving:
                    ahead = min(row - size + FETCHED_ROWS, stop)
                    self._leaving = log.events_between(row - size, ahead)[::-1]
                old_y, old_output, old_weight, _, _ = self._leaving.pop()
                if old_weight == 1.0:
                    self._move(old_y, old_output, -unit)
                else:
                    self._move(old_y, old_output, -self._whole(old_weight))
                    self._weighted_rows -= 1
            if weight == 1.0:
                self._move(y, output, unit)
            elif unit < max(2, weight.as_integer_ratio()[1]):
                return False
            else:
                self._move(y, output, self._whole(weight))
                self._weighted_rows += 1
            row += 1
        self.stop = stop
        return self._is_fit

    def _whole(self, weight: float) -> int:
        numerator, denominator = weight.as_integer_ratio()
        return self._unit // denominator * numerator

    def _masses(self, window: Batch) -> Masses:
        """Each row's mass, in Python's unbounded integers if there are weights."""
        if window.weights is None:
            return np.ones(window.rows, np.int64)
        return np.fromiter(map(self._whole, window.weights.tolist()), object, window.rows)


class SliderCache:
    """Holds a slider between reads, and decides whether a read should use one.

    A slider is taken out while it moves. So an interrupt leaves none half moved, and no two
    threads ever move the same one.
    """

    def __init__(self, build: Callable[[Batch, int, int], Slider], size: int) -> None:
        self._build, self._size, self._most_steps = build, size, most_steps(size)
        self._idle: list[Slider] = []
        self._read_to = 0

    @property
    def nbytes(self) -> int:
        return sum(slider.nbytes for slider in self._idle)

    def empty(self) -> "SliderCache":
        return SliderCache(self._build, self._size)

    def __reduce__(self) -> tuple[Any, ...]:
        return SliderCache, (self._build, self._size)

    def total(self, log: RowLog, stop: int) -> Any:
        """The total of the window that ends there, or None if reading its rows is quicker."""
        try:
            slider = self._idle.pop()
        except IndexError:
            slider = None
        if slider is None or not (
            0 <= stop - slider.stop <= self._most_steps and slider.advance(log, stop)
        ):
            # Building one pays only for a user who reads after every few rows.
            new_rows, self._read_to = stop - (slider.stop if slider else self._read_to), stop
            if not 0 < new_rows <= self._most_steps:
                return None
            window = log.batch_between(max(0, stop - self._size), stop)
            slider = self._build(window, stop, self._size)
        total = slider.total()
        self._idle = [slider]
        return total


class CountSlider(Slider):
    """The confusion counts of a binary task."""

    def __init__(self, threshold: float, window: Batch, stop: int, size: int) -> None:
        super().__init__(window, stop, size)
        self._threshold, masses = threshold, self._masses(window)
        outcomes = 2 * window.y + reach(window.outputs, threshold)
        # These are TN, FP, FN and TP.
        self._counts = [int(masses[outcomes == outcome].sum()) for outcome in range(4)]

    def _move(self, y: Any, output: Any, mass: int) -> None:
        self._counts[2 * y + (output >= self._threshold)] += mass

    def total(self) -> Confusion:
        (tn, fp, fn, tp), unit = self._counts, self._unit
        if unit == 1:
            return new_tuple(Confusion, (tp, fp, tn, fn))
        divide = operator.truediv if self._weighted_rows else operator.floordiv
        return Confusion(*(divide(mass, unit) for mass in (tp, fp, tn, fn)))


class MarginSlider(Slider):
    """The slots and margins of a confusion matrix, as in `MatrixCounts`."""

    def __init__(self, window: Batch, stop: int, size: int) -> None:
        super().__init__(window, stop, size)
        both, masses = Coded.joined([window.y, window.outputs]), self._masses(window)
        truth, predicted = both.codes.astype(np.intp).reshape(2, -1)
        self._slots: Slots = dict(zip(both.names, count()))
        self._most_slots = 2 * len(self._slots) + FEW_STEPS
        self._margins = np.zeros((4, len(self._slots)), masses.dtype)
        count_cells(self._margins, Cells(truth, predicted, masses))
        self.nbytes = self._margins.nbytes

    def _move(self, y: Any, output: Any, mass: int) -> None:
        slots = self._slots
        if y not in slots or output not in slots:
            self._slots = slots = with_slots(slots, (y, output))
            self._margins = widened(self._margins, len(slots), self._margins.dtype)
            # A class keeps its slot after its rows have left, until a new slider drops it.
            self._is_fit = len(slots) <= self._most_slots
        count_cell(self._margins, slots[y], slots[output], mass)

    def total(self) -> tuple[Slots, ClassCounts]:
        if self._unit == 1:
            return self._slots, self._margins.copy()
        if self._weighted_rows:
            return self._slots, (self._margins / self._unit).astype(np.float64)
        return self._slots, (self._margins // self._unit).astype(np.int64)


class PairSlider(Slider):
    """The pairs of an unweighted binary task, which give its AUC."""

    _ROW_BYTES = 32  # A row takes a list's pointer and a Python float.

    def __init__(self, window: Batch, stop: int, size: int) -> None:
        super().__init__(window, stop, size)
        masses, sides = self._masses(window), []
        for members in (~window.y, window.y):
            scores = window.outputs[members]
            order = scores.argsort(kind="stable")
            sides.append((scores[order], masses[members][order]))
        (negatives, rivals), (positives, own) = sides
        before = np.append(np.zeros(1, rivals.dtype), rivals.cumsum())
        ranks = sum(before[negatives.searchsorted(positives, side)] for side in ("left", "right"))
        self._points = int((own.astype(object) * ranks).sum())
        self._totals = [int(rivals.sum()), int(own.sum())]
        self._sides = [self._index(scores.tolist(), masses.tolist()) for scores, masses in sides]

    @property
    def nbytes(self) -> int:  # type: ignore[override]
        return self._ROW_BYTES * min(self.stop, self._size)

    def _index(self, ascending: list[float], masses: list[int]) -> Any:
        return SortedList(ascending)

    def _move(self, y: Any, output: Any, mass: int) -> None:
        own, rivals = self._sides[y], self._sides[not y]
        if mass > 0:
            own.add(output)
        else:
            own.remove(output)
        rank = rivals.bisect_left(output) + rivals.bisect_right(output)
        self._points += mass * (rank if y else 2 * self._totals[1] - rank)
        self._totals[y] += mass

    def total(self) -> tuple[int, int]:
        negatives, positives = self._totals
        return self._points, 2 * negatives * positives


class WeightedPairSlider(PairSlider):
    """The pairs of a binary task with weights, which a `SortedList` cannot sum."""

    _ROW_BYTES = 76  # A row also takes a pointer and a long integer for its mass.

    def _index(self, ascending: list[float], masses: list[int]) -> Any:
        return WeightedRanks(ascending, masses, self._size)

    def _move(self, y: Any, output: Any, mass: int) -> None:
        if mass > 0:
            self._sides[y].add(output, mass)
        else:
            self._sides[y].remove_oldest(output)
        rank = self._sides[not y].doubled_rank(output)
        self._points += mass * (rank if y else 2 * self._totals[1] - rank)
        self._totals[y] += mass


def pair_slider(window: Batch, stop: int, size: int) -> PairSlider:
    return (PairSlider if window.weights is None else WeightedPairSlider)(window, stop, size)


class WeightedRanks:
    """One class's scores with their masses, in sorted blocks, so that each step takes O(√size).

    Masses are integers, so removing one leaves no trace. Equal scores leave in the order in which
    they came.
    """

    def __init__(self, ascending: list[float], masses: list[int], size: int) -> None:
        self._step = step = max(FEWEST_BLOCK_SCORES, math.isqrt(size))
        cuts = [slice(at, at + step) for at in range(0, len(ascending) or 1, step)]
        self._blocks = [ascending[cut] for cut in cuts]
        self._masses = [masses[cut] for cut in cuts]
        self._totals = list(map(sum, self._masses))
        # This is each block's highest score, but for the last block, which takes all beyond.
        self._edges = [block[-1] for block in self._blocks[:-1]]

    def doubled_rank(self, score: float) -> int:
        """Twice the mass below `score`, plus the mass equal to it."""
        number = bisect_left(self._edges, score)
        at = bisect_left(block := self._blocks[number], score)
        below = self._mass_before(number, at)
        if at < len(block) and block[at] != score:
            return 2 * below
        number = bisect_right(self._edges, score)
        return below + self._mass_before(number, bisect_right(self._blocks[number], score))

    def add(self, score: float, mass: int) -> None:
        number = bisect_right(self._edges, score)
        block, masses = self._blocks[number], self._masses[number]
        at = bisect_right(block, score)
        block.insert(at, score)
        masses.insert(at, mass)
        self._totals[number] += mass
        if len(block) > 2 * (step := self._step):
            halves = masses[:step], masses[step:]
            self._blocks[number : number + 1] = block[:step], block[step:]
            self._masses[number : number + 1] = halves
            self._totals[number : number + 1] = map(sum, halves)
            self._edges.insert(number, block[step - 1])

    def remove_oldest(self, score: float) -> None:
        """Removes the first of the entries that equal `score`."""
        edges, number = self._edges, bisect_left(self._edges, score)
        at = bisect_left(block := self._blocks[number], score)
        del block[at]
        self._totals[number] -= self._masses[number].pop(at)
        if edges and not block:
            del self._blocks[number], self._masses[number], self._totals[number]
            del edges[min(number, len(edges) - 1)]
        elif number < len(edges):
            edges[number] = block[-1]

    def _mass_before(self, number: int, at: int) -> int:
        return sum(self._totals[:number]) + sum(self._masses[number][:at])
