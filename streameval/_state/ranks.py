"""One class's scores in a sliding window: insert, remove and rank, each in O(log n)."""

from bisect import bisect_left, bisect_right
from itertools import accumulate

# Shifting this many entries of a list costs less than one step of Python.
BLOCK_SCORES = 512
# A list's pointer, and a Python float or a long integer.
ENTRY_BYTES, MASS_BYTES = 32, 44


class RankIndex:
    """Sorted blocks of scores, with a Fenwick tree over the blocks' masses.

    Masses are integers, so removing one leaves no trace. `_masses` is None if all are 1.
    Equal scores leave in the order in which they came.
    """

    __slots__ = ("_blocks", "_edges", "_masses", "_tree", "total")

    def __init__(self, ascending: list[float], masses: list[int] | None) -> None:
        cuts = [slice(at, at + BLOCK_SCORES) for at in range(0, len(ascending) or 1, BLOCK_SCORES)]
        self._blocks = [ascending[cut] for cut in cuts]
        self._masses = None if masses is None else [masses[cut] for cut in cuts]
        # Each block's highest score, but for the last block, which takes all that lie beyond.
        self._edges = [block[-1] for block in self._blocks[:-1]]
        self._plant(
            list(map(len, self._blocks) if self._masses is None else map(sum, self._masses))
        )

    @property
    def nbytes(self) -> int:
        return sum(map(len, self._blocks)) * (ENTRY_BYTES + (self._masses is not None) * MASS_BYTES)

    def ascending(self) -> list[float]:
        return [score for block in self._blocks for score in block]

    def doubled_rank(self, score: float) -> int:
        """Twice the mass below `score`, plus the mass equal to it."""
        edges = self._edges
        number = bisect_left(edges, score) if edges else 0
        block = self._blocks[number]
        at = bisect_left(block, score)
        below = at if not number and self._masses is None else self._mass_before(number, at)
        if at < len(block) and block[at] != score:
            return 2 * below
        number = bisect_right(edges, score)
        return below + self._mass_before(number, bisect_right(self._blocks[number], score))

    def add(self, score: float, mass: int) -> None:
        number = bisect_right(self._edges, score)
        block = self._blocks[number]
        at = bisect_right(block, score)
        block.insert(at, score)
        if self._masses is not None:
            self._masses[number].insert(at, mass)
        self.total += mass
        if self._edges:
            self._change(number, mass)
        if len(block) > 2 * BLOCK_SCORES:
            self._split(number)

    def remove_oldest(self, score: float, mass: int) -> None:
        """Of the entries equal to `score`."""
        number = bisect_left(self._edges, score)
        block = self._blocks[number]
        at = bisect_left(block, score)
        del block[at]
        if self._masses is not None:
            del self._masses[number][at]
        self.total -= mass
        if self._edges:
            self._change(number, -mass)
            if not block:
                self._drop(number)
            elif number < len(self._edges):
                self._edges[number] = block[-1]

    def _mass_before(self, number: int, at: int) -> int:
        mass, tree = at if self._masses is None else sum(self._masses[number][:at]), self._tree
        while number:
            mass += tree[number]
            number &= number - 1
        return mass

    def _change(self, number: int, mass: int) -> None:
        tree, node = self._tree, number + 1
        while node < len(tree):
            tree[node] += mass
            node += node & -node

    def _plant(self, block_masses: list[int]) -> None:
        """The tree leaves out the last block, which never lies before another."""
        before = list(accumulate(block_masses, initial=0))
        self.total = before.pop()
        self._tree = [mass - before[node & (node - 1)] for node, mass in enumerate(before)]

    def _block_masses(self) -> list[int]:
        before = [0] * len(self._tree)
        for node in range(1, len(before)):
            before[node] = before[node & (node - 1)] + self._tree[node]
        return [stop - start for start, stop in zip(before, [*before[1:], self.total], strict=True)]

    def _split(self, number: int) -> None:
        masses, block, moved = self._block_masses(), self._blocks[number], BLOCK_SCORES
        self._blocks[number : number + 1] = block[:BLOCK_SCORES], block[BLOCK_SCORES:]
        self._edges.insert(number, block[BLOCK_SCORES - 1])
        if self._masses is not None:
            own = self._masses[number]
            self._masses[number : number + 1] = own[:BLOCK_SCORES], own[BLOCK_SCORES:]
            moved = sum(self._masses[number])
        masses[number : number + 1] = moved, masses[number] - moved
        self._plant(masses)

    def _drop(self, number: int) -> None:
        masses = self._block_masses()
        del masses[number], self._blocks[number], self._edges[min(number, len(self._edges) - 1)]
        if self._masses is not None:
            del self._masses[number]
        self._plant(masses)
