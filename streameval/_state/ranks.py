"""One class's weighted scores in a sliding window. Unweighted ones need only a `SortedList`."""

import math
from bisect import bisect_left, bisect_right

# Summing this many masses costs less than looking after one more block.
FEWEST_BLOCK_SCORES = 64


class WeightedRanks:
    """Sorted blocks of scores with their masses, so that each step takes O(√size).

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
