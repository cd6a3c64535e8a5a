"""Pairs of classes that wait until they are read, or are enough to be worth counting."""

import sys
from array import array

import numpy as np

from streameval._state.matrix import Cells, MatrixTally
from streameval._state.run import Masses
from streameval._state.sorting import Indices

# This many keys stay in the processor's cache.
MATRIX_ROOM = 1 << 16
# With up to this many cells for each row, counting in a full matrix is quicker than sorting.
CELLS_PER_ROW = 4

_NO_KEYS = np.empty(0, np.int64)


class MatrixStage:
    """A tally and its waiting rows, each keyed as `truth * stride + predicted`.

    Unweighted keys fill one buffer over and over. With few classes, `_full` counts its loads.
    """

    __slots__ = ("_buffer", "_full", "_held", "_stride", "_tally", "_weighted_keys", "_weights")

    _full: Masses | None

    def __init__(self, tally: MatrixTally) -> None:
        self._stride = 0
        self._start_from(tally)

    def _start_from(self, tally: MatrixTally) -> None:
        self._weighted_keys, self._weights = array("q"), array("d")
        self._tally, self._full, self._buffer, self._held = tally, None, _NO_KEYS, 0

    @property
    def nbytes(self) -> int:
        buffers = self._full, self._buffer, self._weighted_keys, self._weights
        return self._tally.nbytes + sum(map(sys.getsizeof, buffers))

    def add_event(self, truth: int, predicted: int, classes: int) -> None:
        if classes > self._stride:
            self._widen(classes)
        if self._held == len(self._buffer):
            self._grow(self._held + 1)
        self._buffer[self._held] = truth * self._stride + predicted
        self._held += 1
        if self._held >= MATRIX_ROOM:
            self._empty_buffer()

    def add_batch(
        self, truth: Indices, predicted: Indices, weights: Masses | None, classes: int
    ) -> None:
        if classes > self._stride:
            self._widen(classes)
        stop = self._held + len(truth)
        if stop > len(self._buffer):
            self._grow(stop)
        keys = self._buffer[self._held : stop]
        np.multiply(truth, self._stride, keys)
        keys += predicted
        if weights is None:
            self._held = stop
            if stop >= MATRIX_ROOM:
                self._empty_buffer()
            return
        new_keys, new_weights = array("q", keys.tobytes()), array("d", weights.tobytes())
        # No call comes between these lines, so no KeyboardInterrupt can.
        self._weighted_keys += new_keys
        self._weights += new_weights
        if len(self._weights) >= MATRIX_ROOM:
            self.settled()

    def settled(self) -> MatrixTally:
        """The tally, now with the waiting rows."""
        tally = self._tally
        if self._full is not None:
            tally = tally.with_cells(self._cells_of(self._full), int(self._full.sum()))
        if self._held:
            tally = tally.with_cells(self._count(self._buffer[: self._held], None), self._held)
        if self._weights:
            cells = self._count(np.array(self._weighted_keys), np.array(self._weights))
            tally = tally.with_cells(cells, len(self._weights))
        if tally is not self._tally:
            self._start_from(tally)
        return tally

    def _widen(self, classes: int) -> None:
        self.settled()
        self._stride = max(classes, self._stride * 3 // 2)

    def _grow(self, rows: int) -> None:
        buffer = np.empty(max(rows, min(2 * len(self._buffer), 2 * MATRIX_ROOM)), np.int64)
        buffer[: self._held] = self._buffer[: self._held]
        self._buffer = buffer

    def _empty_buffer(self) -> None:
        if not self._suits_full_matrix(self._held) or self._held > 2 * MATRIX_ROOM:
            self.settled()  # That also frees a buffer that one large batch has stretched.
            return
        full = np.bincount(self._buffer[: self._held], minlength=self._stride**2)
        if self._full is not None:
            full += self._full
        self._full, self._held = full, 0

    def _suits_full_matrix(self, rows: int) -> bool:
        return self._stride**2 <= CELLS_PER_ROW * rows

    def _count(self, keys: Indices, weights: Masses | None) -> Cells:
        if self._suits_full_matrix(len(keys)):
            return self._cells_of(np.bincount(keys, weights))
        if weights is None:
            keys, masses = np.unique(keys, return_counts=True)
        else:
            keys, cell_of_row = np.unique(keys, return_inverse=True)
            masses = np.bincount(cell_of_row, weights)
        return Cells(*np.divmod(keys, self._stride), masses)

    def _cells_of(self, full: Masses) -> Cells:
        keys = full.nonzero()[0]
        return Cells(*np.divmod(keys, self._stride), full[keys])
