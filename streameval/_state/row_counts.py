"""How many multilabel rows have each combination of their own hits, false alarms and misses."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.batch import Weights
from streameval._state.counts import ClassCounts, Masses

# A row's TP, FP and FN each take this many bits of its code.
_BITS = 21


class RowCounts(NamedTuple):
    """What the samples average needs. A code packs one row's TP, FP and FN into an integer."""

    codes: NDArray[np.int64] = np.empty(0, np.int64)
    masses: Masses = np.empty(0, np.int64)

    @classmethod
    def of(cls, tp: Any, fp: Any, fn: Any, weights: Weights) -> "RowCounts":
        codes = (tp.astype(np.int64) << _BITS | fp) << _BITS | fn
        return cls(codes, np.ones(len(codes), np.int64) if weights is None else weights)

    @classmethod
    def summed(cls, parts: Sequence["RowCounts"]) -> "RowCounts":
        """The parts as one, with each code once and in ascending order."""
        codes, masses = map(np.concatenate, zip(*parts, strict=True))
        distinct, places = np.unique(codes, return_inverse=True)
        sums = np.zeros(len(distinct), masses.dtype)
        np.add.at(sums, places, masses)
        return cls(distinct, sums)

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + self.masses.nbytes

    def counts(self) -> ClassCounts:
        """The codes unpacked, a column for each. TN is 0, since no samples average reads it."""
        tp, fp, fn = (self.codes >> (_BITS * at) & (1 << _BITS) - 1 for at in (2, 1, 0))
        return np.array([tp, fp, np.zeros_like(tp), fn])
