"""The rows of very many small groups, kept as they came, with no object for each group."""

import json
import sys
from collections.abc import Sequence
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._core import core
from streameval._inputs.batch import Batch, Coded, Weights, join_batches
from streameval._inputs.keys import as_integers
from streameval._state.lazy import Sorter
from streameval._state.sorting import Indices


class GroupChunk(NamedTuple):
    """A batch with its groups' ids.

    Ids other than int64 are held as codes into `names`. That is one JSON text, which takes far
    less memory than a Python object for each name.
    """

    batch: Batch
    names: bytes = b""

    @classmethod
    def of(cls, batch: Batch) -> "GroupChunk":
        if not isinstance(ids := batch.groups, Coded):
            return cls(batch)
        names = json.dumps(ids.names, separators=(",", ":")).encode()
        return cls(batch._replace(groups=ids.codes), names)

    @property
    def rows(self) -> int:
        return self.batch.rows

    @property
    def nbytes(self) -> int:
        return self.batch.nbytes + len(self.names)

    def unpacked(self) -> Batch:
        batch, names = self
        return batch._replace(groups=Coded(batch.groups, json.loads(names))) if names else batch


class ChunkKeeper(Sorter[Sequence[GroupChunk]]):
    """Only joins short chunks. A sort would save no memory, and so is left to the reports."""

    short_rows = 1 << 12

    def sort(self, values: Sequence[Any], chunks: Sequence[GroupChunk]) -> Sequence[GroupChunk]:
        every = [*chain.from_iterable(values), *chunks]
        short = [chunk for chunk in every if chunk.rows < self.short_rows]
        long = [chunk for chunk in every if chunk.rows >= self.short_rows]
        return [*long, self.join(short)] if len(short) > 1 else every

    def join(self, chunks: Sequence[GroupChunk]) -> GroupChunk:
        return GroupChunk.of(join_batches([chunk.unpacked() for chunk in chunks]))

    def waiting_limits(self, is_part: bool) -> tuple[int, int]:
        return sys.maxsize, sys.maxsize

    def nbytes(self, value: Sequence[GroupChunk]) -> int:
        return sum(chunk.nbytes for chunk in value)


class GroupedRows(NamedTuple):
    """All the rows, in any order. Groups and classes are numbered as a report lists them."""

    ids: Any  # The distinct ids ascend, in an array of int64 or else in a list.
    groups: Indices  # Each row's group is an index into `ids`.
    truth: NDArray[Any]  # In a binary task, the positive class has the number 0.
    weights: Weights
    predicted: Any = None  # A binary task has scores instead, since its threshold can move.
    scores: Any = None
    baseline: Any = None


def numbered_groups(ids: Any) -> tuple[Any, Indices]:
    """The distinct ids in ascending order, and each row's place among them."""
    ids = as_integers(ids) if isinstance(ids, Coded) else ids
    if not isinstance(ids, Coded):
        return core.numbered(ids)
    used = np.bincount(ids.codes).nonzero()[0].tolist()
    used.sort(key=ids.names.__getitem__)
    places = np.empty(len(ids.names), np.intp)
    places[used] = np.arange(len(used))
    names = list(map(ids.names.__getitem__, used))
    integers = as_integers(Coded(np.arange(len(used)), names))
    return names if isinstance(integers, Coded) else integers, places.take(ids.codes)
