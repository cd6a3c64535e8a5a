"""Each label's position among a task's classes."""

import sys
from collections.abc import Sequence
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.classes import MAX_CLASSES, Declared, Positions, mixing_problem
from streameval._inputs.column import Column, shown
from streameval._inputs.labels import Label, label_at

_NUMBERS = (int, float, np.integer)


class ClassList(NamedTuple):
    """A `ClassIndex` at one moment."""

    names: Sequence[Label]  # By position, `ignore_label` included.
    ignored: int | None
    is_open: bool

    def order(self) -> list[int]:
        """The classes' positions as they are listed: declared order, or else sorted."""
        order = [position for position in range(len(self.names)) if position != self.ignored]
        return sorted(order, key=self.names.__getitem__) if self.is_open else order

    def listed(self) -> tuple[Label, ...]:
        return tuple(map(self.names.__getitem__, self.order()))

    def positions(self) -> Positions:
        """`order`, and then the position of `ignore_label`."""
        return np.array(self.order() + ([] if self.ignored is None else [self.ignored]), np.intp)


class ClassIndex:
    """Maps labels to positions. An open one, with no declared classes, grows by `add`.

    `ignore_label` has a position too, since it can be predicted: `ignored`. That follows the
    declared classes, unless it is one of them.
    """

    def __init__(self, declared: Declared | None, ignore_label: Label | None) -> None:
        self.is_open = declared is None
        # The labels below this are their own positions, and need no entry.
        self._numbered = declared if isinstance(declared, int) else 0
        self._unmoved = self._numbered  # So are those below this, entry or not.
        self._positions: dict[Any, int] = {}
        self._cache: Positions = np.empty(0, np.intp)  # Positions of small integers, or -1.
        self._names: Sequence[Label] = range(self._numbered)
        self.example: Label | None = None
        self.size = self._numbered
        self.ignored: int | None = None
        if isinstance(declared, tuple):
            self.add(declared)
        if ignore_label is not None:
            if self.position(ignore_label) < 0:
                self._positions[ignore_label] = self.size
                self.size += 1
            self.ignored = self.position(ignore_label)

    def snapshot(self) -> ClassList:
        if len(self._names) < self.size:
            self._names = (*range(self._numbered), *self._positions)
        return ClassList(self._names, self.ignored, self.is_open)

    @property
    def nbytes(self) -> int:
        found = sum(map(sys.getsizeof, self._positions)) if self.is_open else 0
        return sys.getsizeof(self._positions) + found + self._cache.nbytes

    def position(self, label: Any) -> int:
        """Of one plain value, or -1 if it has none."""
        if isinstance(label, _NUMBERS) and 0 <= label < self._numbered and label % 1 == 0:
            return int(label)
        return self._positions.get(label, -1)

    def add(self, labels: Sequence[Label]) -> None:
        """Give new labels the next positions."""
        if self.size + len(labels) - (self.ignored is not None) > MAX_CLASSES:
            raise ValueError(
                f"there would be over {MAX_CLASSES:,} classes, which is the limit. "
                "Check that y and pred hold classes, and not row identifiers."
            )
        self._positions.update(zip(labels, range(self.size, sys.maxsize), strict=False))
        self.size += len(labels)
        while self._positions.get(self._unmoved) == self._unmoved:
            self._unmoved += 1
        if labels:
            self.example = labels[0]

    def adopt(self, classes: ClassList) -> Positions:
        """Add another open index's classes, and give their positions here."""
        new = [name for name in classes.names if name not in self._positions]
        if new and self.example is not None and (problem := mixing_problem(new[0], self.example)):
            raise ValueError(f"cannot merge: one part has the class {shown(new[0])}: {problem}")
        self.add(new)
        return self._look_up(np.array(classes.names, object))

    def read(self, *columns: Column) -> list[Positions]:
        """Each column's positions, which may share its memory. A refusal adds no class."""
        found: list[Positions] = []
        new: dict[Label, None] = {}
        for column in columns:
            positions = self.find_integers(column.values)
            if positions is None:
                positions = self._find(column.values)
                self._admit(column, (positions < 0).nonzero()[0], new)
            found.append(positions)
        if not new:
            return found
        self.add(sorted(new))  # In order, 0, 1, 2, ... are likely to need no look-up.
        return [self._find(column.values) for column in columns]

    def _admit(self, column: Column, unknown: Positions, new: dict[Label, None]) -> None:
        """Gathers the unknown labels in `new`, or says why one cannot be a class."""
        for at, value in zip(unknown.tolist(), column.values[unknown].tolist(), strict=True):
            if value in new:
                continue
            label = label_at(column, at)
            if isinstance(label, float):
                column.refuse(
                    at,
                    "it looks like a score, not a class. Pass y first, and for pred the "
                    "predicted labels, such as the scores' argmax.",
                )
            if not self.is_open:
                count = self._numbered
                classes = f"0 to {count - 1}" if count else shown(self.snapshot().listed())
                column.refuse(
                    at,
                    f"it is none of the classes, {classes}. "
                    "Declare it in classes, or drop such rows with ignore_label.",
                )
            example = next(iter(new), label) if self.example is None else self.example
            if problem := mixing_problem(label, example):
                column.refuse(at, problem)
            new[label] = None

    def find_integers(self, values: NDArray[Any]) -> Positions | None:
        """The usual batch, of small integers that are all known. None for any other."""
        if values.dtype.kind not in "biu" or not len(values):
            return None
        integers: Positions = values.astype(np.intp, copy=False)
        unsigned = integers.view(np.uintp)  # Makes the negative ones too large.
        highest = unsigned.item(unsigned.argmax())  # Quicker than `max`.
        if highest < self._unmoved:
            return integers
        if highest >= len(self._cache):
            return None
        positions = self._cache.take(integers, mode="clip")
        return positions if positions.item(positions.argmin()) >= 0 else None

    def _find(self, values: NDArray[Any]) -> Positions:
        """With -1 for a label that has no position."""
        if values.dtype.kind in "OU":
            return self._look_up(values)
        integers = _as_integers(values)
        unsigned = integers.view(np.uintp)
        positions = np.where(unsigned < self._unmoved, integers, -1)
        is_cached = unsigned < len(self._cache)
        positions[is_cached] = self._cache[integers[is_cached]]
        missed = (positions < 0).nonzero()[0]
        positions[missed] = self._look_up(values[missed])
        if len(missed) and not self._numbered:
            self._remember(integers[missed], positions[missed])
        return positions

    def _look_up(self, values: NDArray[Any]) -> Positions:
        labels = values.tolist()
        if self._numbered:
            return np.fromiter(map(self.position, labels), np.intp, len(labels))
        return np.fromiter(map(self._positions.get, labels, repeat(-1)), np.intp, len(labels))

    def _remember(self, integers: Positions, positions: Positions) -> None:
        """Only small integers, so that the cache's size follows the number of classes."""
        is_small = (positions >= 0) & (integers >= 0) & (integers < 256 + 8 * self.size)
        growth = integers[is_small].max(initial=-1) + 1 - len(self._cache)
        if growth > 0:
            self._cache = np.append(self._cache, np.full(growth, -1))
        self._cache[integers[is_small]] = positions[is_small]


def _as_integers(values: NDArray[Any]) -> Positions:
    """Negative where a value is no integer, or too large for one."""
    if values.dtype.kind != "f":
        return values.astype(np.intp, copy=False)
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.intp)
    return np.where(integers == values, integers, -1)
