"""Checked rows: a batch of them in columns, or a single event in a tuple."""

import operator
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from itertools import accumulate, chain, count, groupby, pairwise, repeat
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.column import Column
from streameval._inputs.labels import Label, matches
from streameval._inputs.numbers import read_weights

# An event is one row, with the first five fields of a `Batch`. Its weight is never None.
Event: TypeAlias = tuple[Any, Any, float, Label | None, Any]
Weights: TypeAlias = NDArray[np.float64] | None


# Slices of an ordered category are shown in its order. This maps the number of a key's column and
# a value in that column to the value's place in the order.
Ranks: TypeAlias = Mapping[tuple[int, Label], int]
NO_RANKS: Ranks = {}


def least_ranks(parts: Iterable[Ranks]) -> Ranks:
    """Merges orders. A value takes its earliest place, so the order of the parts has no effect."""
    ranks: dict[tuple[int, Label], int] = {}
    for part in filter(None, parts):
        ranks |= {value: min(rank, ranks.get(value, rank)) for value, rank in part.items()}
    return ranks


class Coded:
    """A column with few distinct values: row i has the value `names[codes[i]]`.

    A `Batch` can hold one in place of an array, since it has the methods that a `Batch` calls.
    """

    __slots__ = ("codes", "names", "ranks")

    def __init__(
        self, codes: NDArray[np.integer[Any]], names: Sequence[Any], ranks: Ranks = NO_RANKS
    ) -> None:
        self.codes, self.names, self.ranks = codes, names, ranks

    @classmethod
    def of(cls, values: Sequence[Any]) -> "Coded":
        """The names are in the order of their first appearance."""
        codes = dict(zip(dict.fromkeys(values), count()))
        if 1 < len(codes) < 256:  # Building bytes is twice as quick as `fromiter`.
            return cls(np.frombuffer(bytes(itemgetter(*values)(codes)), np.uint8), list(codes))
        dtype = np.min_scalar_type(len(codes))
        return cls(np.fromiter(map(codes.__getitem__, values), dtype, len(values)), list(codes))

    @classmethod
    def joined(cls, columns: Sequence["Values"]) -> "Coded":
        parts = [part if isinstance(part, Coded) else cls.of(part.tolist()) for part in columns]
        merged = cls.of([name for part in parts for name in part.names])
        starts = accumulate((len(part.names) for part in parts), initial=0)
        codes = [merged.codes[at:].take(p.codes) for at, p in zip(starts, parts, strict=False)]
        return cls(np.concatenate(codes), merged.names, least_ranks(part.ranks for part in parts))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: slice) -> "Coded":
        """A slice of the rows. A short one is coded anew, so that it keeps no unused names."""
        part = Coded(self.codes[rows], self.names)
        part = part if len(self.names) <= 2 * len(part) else Coded.of(part.tolist())
        return Coded(part.codes, part.names, self.ranks)

    @property
    def nbytes(self) -> int:
        return self.codes.nbytes + sum(map(sys.getsizeof, self.names)) + 8 * len(self.names)

    def take(self, rows: NDArray[np.intp], axis: int = 0) -> "Coded":
        return Coded(self.codes.take(rows), self.names, self.ranks)

    def copy(self) -> "Coded":
        return Coded(self.codes.copy(), self.names, self.ranks)

    def tolist(self) -> list[Any]:
        return list(map(self.names.__getitem__, self.codes.tolist()))


Values: TypeAlias = NDArray[Any] | Coded

# A batch's tuple and its arrays' headers take about this much memory, beside the data.
_BATCH_BYTES = 330


class Batch(NamedTuple):
    """Rows along the first axis, which their aggregator is sure to accept.

    The task decides what `y` and `outputs` hold. A batch can share memory with the caller's
    arrays, so whoever keeps its rows must copy them.
    """

    y: Any
    outputs: Any  # These are scores, or predicted classes.
    weights: Weights = None  # None stands for a weight of 1 in every row.
    keys: Coded | None = None
    times: NDArray[np.int64] | None = None
    baseline: Any = None  # These are a second model's outputs. An event never has them.
    groups: Any = None  # The ids are int64, or else `Coded`.
    # If a multilabel row's cells have weights of their own, `weights` has their means.
    cell_weights: Weights = None

    @classmethod
    def of(cls, events: Sequence[Event]) -> "Batch":
        y, outputs, weights, keys, times = fields_of(events, 5)
        is_binary = type(y[0]) is bool
        return cls(
            np.frombuffer(bytearray(y), bool) if is_binary else Coded.of(y),
            np.array(outputs) if is_binary else Coded.of(outputs),
            None if weights.count(1.0) == len(weights) else np.array(weights),
            None if keys[0] is None else Coded.of(keys),
            None if times[0] is None else _as_times(times),
        )

    @property
    def rows(self) -> int:
        return len(self.y)

    @property
    def nbytes(self) -> int:
        size = _BATCH_BYTES
        for column in self:
            if column is not None:
                size += column.nbytes
        return size

    def events(self) -> Iterator[Event]:
        """The rows without their keys and times."""
        weights = repeat(1.0) if self.weights is None else self.weights.tolist()
        return zip(self.y.tolist(), self.outputs.tolist(), weights, repeat(None), repeat(None))

    def copy(self) -> "Batch":
        return Batch._make([None if column is None else column.copy() for column in self])

    def take(self, rows: NDArray[np.intp]) -> "Batch":
        return Batch._make([None if column is None else column.take(rows, 0) for column in self])

    def cut(self, start: int, stop: int) -> "Batch":
        """A view of those rows."""
        rows = slice(start, stop)
        return Batch._make([None if column is None else column[rows] for column in self])

    def split(self, groups: NDArray[np.integer[Any]]) -> Iterator[tuple[int, "Batch"]]:
        """Each group's number and its rows, in their order. No group's number is negative."""
        if len(groups) == 1:
            yield groups.item(), self.normalised()
            return
        groups = groups.astype(np.min_scalar_type(groups.max()), copy=False)
        order = groups.argsort(kind="stable")  # On narrow integers, this is a radix sort.
        ascending = groups[order]
        edges = [0, *((ascending[1:] != ascending[:-1]).nonzero()[0] + 1).tolist(), len(order)]
        ordered = self if len(edges) == 2 else self.take(order)
        for start, stop in pairwise(edges):
            yield ascending.item(start), ordered.cut(start, stop).normalised()

    def same_as(self, other: "Batch") -> bool:
        """Whether both hold the same rows in the same order, whatever their columns' types."""
        own, theirs = (
            [None if column is None else column.tolist() for column in batch.normalised()]
            for batch in (self, other)
        )
        return own == theirs

    def normalised(self) -> "Batch":
        """Drops the weights if all are 1, as they may be in a part of a weighted batch."""
        if self.weights is None:
            return self
        return self._replace(weights=unless_all_one(self.weights))


def _as_times(times: Sequence[Any]) -> NDArray[np.int64]:
    """A window's events have a pair of times each, which `np.array` would be slow to read."""
    if type(times[0]) is not tuple:
        return np.array(times, np.int64)
    return np.fromiter(chain.from_iterable(times), np.int64).reshape(-1, 2)


def join_rows(waiting: Any) -> Batch:
    """One batch of a buffer's rows: a list of events and batches, or a binary task's arrays."""
    if type(waiting) is tuple:
        return Batch(*waiting)
    runs = ((kind, list(run)) for kind, run in groupby(waiting, type))
    return join_batches(
        [own for kind, run in runs for own in (run if kind is Batch else [Batch.of(run)])]
    )


def fields_of(events: Iterable[tuple[Any, ...]], width: int) -> list[list[Any]]:
    """Transposes events into a list for each field, in half the time of `zip(*events)`."""
    flat: list[Any] = reduce(operator.iadd, events, [])
    return [flat[at::width] for at in range(width)] if flat else []


def join_batches(batches: Sequence[Batch]) -> Batch:
    if len(batches) == 1:
        return batches[0]
    y, outputs, weights, keys, times, baseline, groups, cells = zip(*batches, strict=True)
    return Batch(
        _joined(y),
        _joined(outputs),
        join_weights(weights, map(len, y)),
        None if keys[0] is None else Coded.joined(keys),
        None if times[0] is None else np.concatenate(times),
        None if baseline[0] is None else _joined(baseline),
        None if groups[0] is None else _joined(groups),
        None if all(own is None for own in cells) else np.concatenate([*map(by_cell, batches)]),
    )


def by_cell(batch: Batch) -> NDArray[np.float64]:
    """The weight of each cell of a multilabel task's rows."""
    if batch.cell_weights is not None:
        return batch.cell_weights
    return np.broadcast_to(1.0 if batch.weights is None else batch.weights[:, None], batch.y.shape)


def join_weights(parts: Sequence[Weights], lengths: Iterable[int]) -> Weights:
    if all(part is None for part in parts):
        return None
    sized = zip(parts, lengths, strict=True)
    return np.concatenate([np.ones(length) if part is None else part for part, length in sized])


def _joined(columns: Sequence[Any]) -> Values:
    return Coded.joined(columns) if Coded in map(type, columns) else np.concatenate(columns)


def counted_rows(
    y: Column, outputs: Column, weight: object, ignore_label: Label | None
) -> tuple[Column, Column, Weights]:
    """Drops the ignored and weightless rows, and checks the weights but nothing else."""
    weight_column = None if weight is None else Column.read("sample_weight", weight)
    if weight_column is not None and weight_column.shape:
        weight_column.require_shape_of(y, "Pass one weight per row, or a single number.")

    if ignore_label is not None and (is_ignored := matches(y.values, ignore_label)).any():
        if y.width > 1:
            is_ignored = np.all(is_ignored.reshape(-1, y.width), axis=1)
        kept = (~is_ignored).nonzero()[0]
        y, outputs = y.keep(kept), outputs.keep(kept)
        if weight_column is not None and weight_column.shape:
            weight_column = weight_column.keep(kept)

    if weight_column is None:
        return y, outputs, None
    weights = np.broadcast_to(read_weights(weight_column), y.rows)
    if not weights.all():
        kept = weights.nonzero()[0]
        y, outputs, weights = y.keep(kept), outputs.keep(kept), weights[kept]
    return y, outputs, unless_all_one(weights)


def unless_all_one(weights: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """Rows of weight 1 count as unweighted, so that a mask keeps the counts exact integers."""
    return None if (weights == 1).all() else weights
