"""Checked rows in arrays that no caller holds, which any part of a wrapper is sure to accept."""

import sys
from collections.abc import Iterator, Sequence
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.labels import Label

# One checked row of a binary task: y, score, weight, key and time.
Event: TypeAlias = tuple[Label, float, float, Label | None, int | None]


class Coded(NamedTuple):
    """Row i has the value `names[codes[i]]`."""

    codes: NDArray[np.integer[Any]]
    names: Sequence[Label]

    @classmethod
    def of(cls, values: Sequence[Label]) -> "Coded":
        codes = dict(zip(dict.fromkeys(values), count()))
        if 1 < len(codes) < 256:
            return cls(np.frombuffer(bytes(itemgetter(*values)(codes)), np.uint8), list(codes))
        dtype = np.min_scalar_type(len(codes))
        return cls(np.fromiter(map(codes.__getitem__, values), dtype, len(values)), list(codes))

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + sum(map(sys.getsizeof, self.names)) + 8 * len(self.names)

    def values(self) -> NDArray[Any]:
        return np.fromiter(self.names, object, len(self.names)).take(self.codes)

    def take(self, rows: NDArray[np.intp]) -> "Coded":
        """Lets go of unused names once they must outnumber the rest."""
        taken = Coded(self.codes[rows], self.names)
        if len(self.names) <= 2 * len(rows):
            return taken
        return Coded.of([self.names[code] for code in taken.codes.tolist()])


class Batch(NamedTuple):
    """Rows lie along the first axis. Weights are None if they are all 1."""

    y: NDArray[Any]
    outputs: NDArray[Any]  # Scores, or predicted labels.
    weights: NDArray[np.float64] | None = None
    keys: Coded | None = None
    times: NDArray[np.int64] | None = None

    @classmethod
    def of(cls, events: Sequence[Event]) -> "Batch":
        y, scores, weights, keys, times = zip(*events, strict=True)
        return cls(
            compact_labels(np.array(y, object)),
            np.array(scores),
            None if set(weights) == {1} else np.array(weights),
            None if keys[0] is None else Coded.of(keys),
            None if times[0] is None else np.array(times, np.int64),
        )

    @property
    def rows(self) -> int:
        return len(self.y)

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self if column is not None)

    def take(self, rows: NDArray[np.intp]) -> "Batch":
        """A copy, so that a few rows do not keep the whole batch alive."""
        y, outputs, weights, keys, times = self
        return Batch(
            y.take(rows, axis=0),
            outputs.take(rows, axis=0),
            None if weights is None else weights[rows],
            None if keys is None else keys.take(rows),
            None if times is None else times[rows],
        )

    def split(self, groups: NDArray[np.integer[Any]]) -> Iterator[tuple[int, "Batch"]]:
        """The rows of each group that has any, in their order. Groups are numbered from 0."""
        # NumPy sorts narrow integers by radix.
        order = groups.astype(np.min_scalar_type(groups.max()), copy=False).argsort(kind="stable")
        sizes = np.bincount(groups)
        stops = sizes.cumsum()
        for group in sizes.nonzero()[0].tolist():
            yield group, self.take(order[stops[group] - sizes[group] : stops[group]])


def join_batches(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    y, outputs, weights, keys, times = zip(*batches, strict=True)
    filled = (np.ones(batch.rows) if batch.weights is None else batch.weights for batch in batches)
    return Batch(
        _joined(y),
        _joined(outputs),
        None if all(part is None for part in weights) else np.concatenate(list(filled)),
        None if keys[0] is None else _joined_codes(keys),
        None if times[0] is None else np.concatenate(times),
    )


def compact_labels(labels: NDArray[Any]) -> NDArray[Any]:
    """A copy in little memory: as bytes if they fit, and with one object for each text."""
    if labels.dtype.kind in "OU":
        coded = Coded.of(labels.reshape(-1).tolist())
        if not all(isinstance(name, int) and abs(name) < 128 for name in coded.names):
            return coded.values().reshape(labels.shape)
        return np.array(coded.names, np.int8).take(coded.codes).reshape(labels.shape)
    with np.errstate(invalid="ignore"):
        narrow = labels.astype(np.int8)
    return narrow if (narrow == labels).all() else labels.copy()


def _joined(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    """As objects if their kinds differ: a large integer beside floats would be rounded."""
    is_alike = len({array.dtype.kind for array in arrays}) == 1
    return np.concatenate(arrays, dtype=None if is_alike else object)


def _joined_codes(parts: Sequence[Coded]) -> Coded:
    merged = Coded.of([name for part in parts for name in part.names])
    starts = np.cumsum([0, *(len(part.names) for part in parts)]).tolist()
    codes = [merged.codes[start:].take(p.codes) for start, p in zip(starts, parts, strict=False)]
    return Coded(np.concatenate(codes), merged.names)
