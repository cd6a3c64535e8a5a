"""Turns labels into the keys that a confusion matrix counts by, and keys back into labels.

A declared class's key is its position. A class that is found in the rows is its own key.
"""

from collections.abc import Collection, Iterable, Sequence
from itertools import count, repeat
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval._inputs import classes as class_limits
from streameval._inputs.batch import Coded, Values
from streameval._inputs.classes import Declared, names_of
from streameval._inputs.column import Column, shown
from streameval._inputs.keys import plain_key
from streameval._inputs.labels import (
    KnownLabels,
    Label,
    are_plain,
    label_at,
    mixing_problem,
    to_label,
)


class DeclaredClasses:
    """A fixed list of classes.

    `ignore_label` has a position too, since a model can predict it. That position follows the
    classes, unless the label is one of them.
    """

    def __init__(
        self, declared: Declared, ignore_label: Label | None, names: Sequence[Label] | None
    ) -> None:
        """Rows carry the declared labels. Reports show `names` instead, if there are any."""
        self._labels, self._ignore_label = names_of(declared), ignore_label
        self._names = names or self._labels
        self.count = len(self._names)
        # Classes that were declared as a count are their own positions, and need no table.
        self._numbered = declared if isinstance(declared, int) else 0
        named = () if isinstance(declared, int) else declared
        self._positions: dict[Label, int] = dict(zip(named, count()))
        if ignore_label is not None and self.key(ignore_label) is None:
            self._positions[ignore_label] = self.count
        self.ignored = None if ignore_label is None else self.key(ignore_label)
        self.key_type = np.min_scalar_type(self.count)
        self._table = _table_of_small_integers(named)

    def key(self, label: Any, least_class: Label | None = None) -> int | None:
        """The position of one plain value, or None if it has none."""
        if type(label) is int and 0 <= label < self._numbered:
            return label
        if (
            self._numbered
            and isinstance(label, _NUMBERS)
            and 0 <= label < self._numbered
            and label % 1 == 0
        ):
            return int(label)
        return self._positions.get(label)

    def own_keys(self, known: KnownLabels) -> int:
        """A bound: each integer from 0 to below it is a class that counts, and is its own key."""
        return self._numbered if self.ignored is None else min(self._numbered, self.ignored)

    def integer_keys(self, values: NDArray[Any], known: KnownLabels) -> NDArray[Any] | None:
        """The positions in a new array, or None unless the values are small, declared integers."""
        if (integers := _as_integers(values)) is None:
            return None
        highest = _highest_unsigned(integers)
        if highest < self._numbered:
            return integers.astype(self.key_type)
        if highest < len(self._table) and (found := self._table.take(integers)).min() >= 0:
            return found.astype(self.key_type)
        return None

    def read(self, column: Column, known: KnownLabels) -> tuple[NDArray[Any], KnownLabels]:
        """Each row's position, or an error that names the first label without one."""
        if (keys := self.integer_keys(column.values, known)) is not None:
            return keys, known
        coded = Coded.of(column.values.tolist())
        positions = list(map(self.key if self._numbered else self._positions.get, coded.names))
        if None in positions:
            at = int((coded.codes == positions.index(None)).argmax())
            _require_class(column, at)
            listed = (
                f"0 to {self.count - 1}"
                if self._numbered
                else shown(self._without_ignored(self._labels))
            )
            column.refuse(
                at,
                f"it is none of the classes, {listed}. "
                "Declare it in classes, or drop such rows with ignore_label.",
            )
        return np.array(positions, self.key_type).take(coded.codes), known

    def labels(self, keys: Iterable[Any]) -> list[Any]:
        return [self._ignore_label if key == self.ignored else self._labels[key] for key in keys]

    def listed(self, keys: Iterable[Any]) -> tuple[Label, ...]:
        """The classes that a report lists: all but `ignore_label`, whichever keys have rows."""
        return self._without_ignored(self._names)

    def _without_ignored(self, names: Sequence[Label]) -> tuple[Label, ...]:
        return tuple(name for position, name in enumerate(names) if position != self.ignored)

    def count_listed(self, keys: Iterable[Any]) -> int:
        return self.count - (self.ignored is not None and self.ignored < self.count)

    def numbers(self, keys: Collection[Any], present: Iterable[Any]) -> NDArray[np.intp]:
        """Each key's place among the listed classes. `ignore_label` comes after them all."""
        positions = np.fromiter(keys, np.intp, len(keys))
        if self.ignored is None:
            return positions
        last = self.count_listed(present)
        return np.where(positions == self.ignored, last, positions - (positions > self.ignored))

    def keys_at(self, numbers: NDArray[np.intp], listed: Sequence[Label]) -> list[Any]:
        """The reverse of `numbers`."""
        if self.ignored is not None:
            is_ignored = numbers == self.count_listed(())
            numbers = np.where(is_ignored, self.ignored, numbers + (numbers >= self.ignored))
        keys: list[int] = numbers.tolist()
        return keys


class FoundClasses:
    """Any labels that the rows bring, as long as they are all text or all whole numbers."""

    def __init__(self, ignore_label: Label | None) -> None:
        self.ignored = ignore_label

    def key(self, label: Any, least_class: Label | None) -> Any:
        """One value's key, or None unless it is valid and no smaller than the least class."""
        return None if type(key := plain_key(label, least_class)) is float else key

    def own_keys(self, known: KnownLabels) -> int:
        """As for declared classes, but 0 while one of the integers could be a new least class."""
        is_past_0 = type(known.least_class) is int and known.least_class <= 0
        return class_limits.MAX_CLASSES if is_past_0 and self.ignored is None else 0

    def integer_keys(self, values: NDArray[Any], known: KnownLabels) -> NDArray[Any] | None:
        """The labels in a new array, or None unless they are whole and leave `known` as it is."""
        least_class = known.least_class
        if type(least_class) is not int or (integers := _as_integers(values)) is None:
            return None
        highest = _highest_unsigned(integers)
        if highest >= 1 << 63 or (least_class > 0 and integers.min() < least_class):
            return None
        return integers.astype(np.uint8 if highest < 256 else np.min_scalar_type(highest))

    def read(self, column: Column, known: KnownLabels) -> tuple[Values, KnownLabels]:
        """Each row's label, or an error that names the first one that cannot be a class."""
        example, values = known.least_class, column.values
        if (keys := self.integer_keys(values, known)) is not None:
            return keys, known
        if values.dtype.kind in "iu" and len(values) and not isinstance(example, str):
            smallest = values.min().item()
            lowered = _with_class(known, smallest)
            if (
                smallest != self.ignored
                and (keys := self.integer_keys(values, lowered)) is not None
            ):
                return keys, lowered
        coded = Coded.of(column.values.tolist())
        if self.ignored in coded.names or not are_plain(coded.names, example):
            coded = Coded(coded.codes, self._checked_names(column, coded, example))
        classes = [name for name in coded.names if name != self.ignored]
        return coded, _with_class(known, min(classes)) if classes else known

    def _checked_names(self, column: Column, coded: Coded, example: Label | None) -> list[Any]:
        names = list(map(to_label, coded.names))
        for code, name in enumerate(names):
            if name is not None and name == self.ignored:
                continue
            example = name if example is None else example
            if name is None or example is None or isinstance(name, float):
                _require_class(column, int((coded.codes == code).argmax()))
            elif problem := mixing_problem(name, example):
                column.refuse(int((coded.codes == code).argmax()), problem)
        return names

    def labels(self, keys: Iterable[Any]) -> list[Any]:
        return list(keys)

    def listed(self, keys: Iterable[Any]) -> tuple[Label, ...]:
        """The classes that a report lists: those keys in order, without `ignore_label`."""
        return tuple(sorted(key for key in keys if key != self.ignored))

    def count_listed(self, keys: Iterable[Any]) -> int:
        return sum(key != self.ignored for key in keys)

    def numbers(self, keys: Collection[Any], present: Iterable[Any]) -> NDArray[np.intp]:
        """Each key's place among the classes that are present. Any other comes after them all."""
        places = dict(zip(self.listed(present), count()))
        return np.fromiter(map(places.get, keys, repeat(len(places))), np.intp, len(keys))

    def keys_at(self, numbers: NDArray[np.intp], listed: Sequence[Label]) -> list[Any]:
        """The reverse of `numbers`, given the classes that are listed."""
        return list(map([*listed, self.ignored].__getitem__, numbers.tolist()))


ClassIndex: TypeAlias = DeclaredClasses | FoundClasses

_NUMBERS = (int, float, np.integer)
_INTP, _UINTP = np.dtype(np.intp), np.dtype(np.uintp)


def _with_class(known: KnownLabels, label: Any) -> KnownLabels:
    is_least = known.least_class is None or label < known.least_class
    return known._replace(least_class=label) if is_least else known


def _require_class(column: Column, at: int) -> None:
    """Refuses a value that could be no class of any task."""
    if isinstance(label_at(column, at), float):
        column.refuse(
            at,
            "it looks like a score, not a class. Pass y first, and for pred the "
            "predicted labels, such as the scores' argmax.",
        )


def _as_integers(values: NDArray[Any]) -> NDArray[np.intp] | None:
    """Gives None unless there are values, and all are whole. A huge one comes out negative."""
    kind = values.dtype.kind
    if kind not in "biuf" or not len(values):
        return None
    if kind != "f":
        return values.astype(_INTP, copy=False)
    with np.errstate(invalid="ignore"):
        integers = values.astype(np.intp)
    return integers if (integers == values).all() else None


def _highest_unsigned(integers: NDArray[np.intp]) -> int:
    """Read as unsigned, a negative number is huge, so one pass checks both ends of a range."""
    unsigned = integers.view(_UINTP)
    return int(unsigned.item(unsigned.argmax()))  # `argmax` is quicker than `max`.


def _table_of_small_integers(names: Sequence[Label]) -> NDArray[np.intp]:
    """Each small integer's position, or -1. Its size follows the number of classes."""
    limit = 256 + 8 * len(names)
    small = {name: at for at, name in enumerate(names) if type(name) is int and 0 <= name < limit}
    table = np.full(max(small, default=-1) + 1, -1, np.intp)
    table[list(small)] = list(small.values())
    return table
