"""The classes or labels that a task declares, and arguments that have one entry for each."""

from collections.abc import Mapping, Sequence, Set
from itertools import count
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.arrays import is_dense, to_numpy, to_plain
from streameval._inputs.column import Column, shown
from streameval._inputs.labels import Label, mixing_problem, to_label

# Declared classes are kept as their names, or as a count if the names are 0, 1, 2, ...
Declared: TypeAlias = int | tuple[Label, ...]
# A user can declare them by a count, by a list, or by a mapping from labels to names.
Classes: TypeAlias = int | Sequence[Label] | Mapping[Any, Label]

MAX_CLASSES = 1 << 22
# By chance, this many rows of labels would all be one-hot less than once in 65,000 times.
ENOUGH_ROWS = 16


def read_classes(name: str, value: Any, fewest: int) -> Declared:
    """The names in order, or just their count if they are 0, 1, 2, ..."""
    wanted = f"a count or a list of names in column order, of {fewest} to {MAX_CLASSES:,}"
    problem = f"{name} is {shown(value)}: it must be {wanted}."
    count = to_plain(value)
    is_count = type(count) is int
    if not is_count:
        if isinstance(value, str | bytes | Set | Mapping) or not hasattr(value, "__len__"):
            raise TypeError(problem)
        count = len(value)
    if not fewest <= count <= MAX_CLASSES:
        raise ValueError(problem)
    if is_count:
        return int(count)
    column = Column.read(name, list(value))
    if len(column.shape) != 1:
        raise ValueError(problem)
    names: dict[Label, None] = {}
    for at, label in enumerate(map(to_label, column.values.tolist())):
        if label is None:
            column.refuse(at, "names must be finite numbers or text.")
        if label in names:
            column.refuse(at, "that name comes twice. Give each class its own.")
        if mixing := mixing_problem(label, next(iter(names), label)):
            column.refuse(at, mixing)
        names[label] = None
    return count if list(names) == list(range(count)) else tuple(names)


def names_of(declared: Declared) -> Sequence[Label]:
    return range(declared) if isinstance(declared, int) else declared


def read_named_classes(name: str, value: Any, fewest: int) -> dict[str, Any]:
    """Two settings: the classes under `name`, and under `names` what a mapping shows them as."""
    if not isinstance(value, Mapping):
        return {name: read_classes(name, value, fewest), "names": None}
    labels = list(value)
    # The keys of an `id2label` are its columns' numbers, in whatever order it lists them.
    if set(labels) == set(range(len(labels))):
        labels.sort()
    declared = read_classes(name, labels, fewest)
    names = names_of(read_classes(f"the names in {name}", [value[key] for key in labels], fewest))
    return {name: declared, "names": tuple(names)}


def with_names_mapped(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Undoes `read_named_classes` in a mapping of settings, so that a constructor can take them."""
    mapped = dict(arguments)
    if (names := mapped.pop("names", None)) is not None:
        name = "labels" if "labels" in mapped else "classes"
        mapped[name] = dict(zip(names_of(mapped.get(name, ())), names, strict=True))
    return mapped


class ClassesLast(NamedTuple):
    """Rows that the library has held, whose classes are last whatever `class_axis` says."""

    rows: Any


class ClassAxis(NamedTuple):
    """Reads the arguments that have an axis with one entry per class."""

    labels: Sequence[Label]
    names: Sequence[Label] | None
    axis: int

    def read(self, name: str, value: Any) -> Column:
        grid, axis = self.classes_last(name, value)
        # The index of one pandas row, or of a transposed frame, names the classes.
        source = value if grid.ndim > 1 and axis == -1 else None
        return Column(
            name, grid.reshape(-1), grid.shape, None, len(self.labels), True, axis, source
        )

    def classes_last(self, name: str, value: Any) -> tuple[NDArray[Any], int]:
        """The values with that axis last, as a view if they can be, and where the axis was."""
        value, axis = (value.rows, -1) if type(value) is ClassesLast else (value, self.axis)
        if type(getattr(value, "type", None)).__name__ == "StructType":  # This is Arrow's.
            value = dict(zip((field.name for field in value.type), value.flatten(), strict=True))
        if type(value) in (list, tuple) and value and _is_named_row(value[0]):
            value, axis = [self.classes_last(name, row)[0] for row in value], -1
        if isinstance(value, Mapping):
            grid, axis = np.moveaxis(to_numpy(name, list(value.values())), 0, -1), -1
        else:
            grid = to_numpy(name, value)
        width = len(self.labels)
        if grid.ndim == 1:  # It is one event, or else an empty list, which has no second axis.
            grid, axis = grid if len(grid) else grid.reshape(0, width), -1
        if not -grid.ndim <= axis < grid.ndim or grid.shape[axis] != width:
            which = "last axis" if axis == -1 else f"axis {axis}"
            raise ValueError(
                f"{name} has shape {grid.shape}, but its {which} must have one entry for each of "
                f"the {width} classes or labels. Name that axis as class_axis, and pass y before "
                "score."
            )
        if axis not in (-1, grid.ndim - 1):
            return np.moveaxis(grid, axis, -1), axis % grid.ndim
        if is_dense(value) or (headings := _headings(value)) is None:
            return grid, -1
        if (order := self._order_of(name, headings)) is None and isinstance(value, Mapping):
            raise ValueError(
                f"{name} has the keys {shown(headings)}, but the classes are "
                f"{shown(self.names or self.labels)}. Give it one entry for each, under its name."
            )
        return (grid if order is None or order == list(range(width)) else grid[..., order]), -1

    def require_same_order(self, y: Any, score: Any) -> None:
        """Refuses equal headings in two orders, if the columns would be read by position."""
        own, theirs = _headings(y), _headings(score)
        if own is None or theirs is None or list(own) == list(theirs) or set(own) != set(theirs):
            return
        if self._order_of("y", own) is None:
            raise ValueError(
                f"y has the columns {shown(list(own))}, but score has them in another order. "
                "Declare those names as labels, and both are matched by name."
            )

    def _order_of(self, name: str, headings: Any) -> list[int] | None:
        """The place of each class among the headings, or None if they name no classes."""
        given = list(map(str, headings))
        for names in filter(None, (self.names, self.labels)):
            wanted = list(map(str, names))
            # They may share a prefix, as "p_cat" and "p_dog" do.
            prefix = given[0][: max(min(map(len, given)) - min(map(len, wanted)), 0)]
            if sorted(given) != sorted(prefix + own for own in wanted):
                continue
            places = dict(zip((heading.removeprefix(prefix) for heading in given), count()))
            is_numbered = list(places) == list(map(str, range(len(given))))
            # pandas and Polars number the columns that have no names.
            if is_numbered and (prefix or hasattr(headings, "step")) and list(places) != wanted:
                raise ValueError(
                    f"{name} has the headings {shown(given)}, but the classes are "
                    f"{shown(list(names))}, so they could be either places or classes. Name the "
                    "columns by their classes, or pass to_numpy() to read them by place."
                )
            return [places[own] for own in wanted]
        names = self.names or self.labels
        texts = {own for own in names if isinstance(own, str)}
        for heading, own in zip(headings, names, strict=False):
            if heading in texts and heading != own:
                raise ValueError(
                    f"{name} has the column {shown(heading)} in the place of {shown(own)}, and its "
                    f"headings are not all the classes, {shown(names)}. Name each by its class."
                )
        return None


def _is_named_row(value: Any) -> bool:
    is_row = isinstance(value, tuple | Mapping) or getattr(value, "ndim", None) == 1
    return is_row and _headings(value) is not None


def _headings(value: Any) -> Any:
    """The names that a data frame, a struct or one row of either gives its last axis."""
    if isinstance(value, Mapping):
        return list(value)
    if hasattr(value, "iloc"):
        # A column with a list in each cell has an index of rows.
        has_lists = value.ndim == 1 and (value.empty or np.ndim(value.iloc[0]))
        return None if has_lists else value.axes[-1]
    for attribute in ("column_names", "columns", "_fields", "__fields__"):
        if (found := getattr(value, attribute, None)) is not None:
            return found
    fields = getattr(getattr(value, "dtype", None), "fields", None)
    return [getattr(field, "name", field) for field in fields] if fields else None


def refuse_one_hot(y: Column, outputs: Column, are_scores: bool, remedy: str) -> None:
    """A task with no class axis would count each cell of one-hot labels as a row of its own."""
    if len(y.shape) < 2 or not (len(y.values) and y.values.dtype.kind in "biuf"):
        return
    if outputs.values.dtype.kind not in "biuf":
        return
    # The classes are last, or else second, as in torch's `(batch, classes, ...)`.
    for axis in {1, len(y.shape) - 1}:
        labels, given = (np.moveaxis(own.values.reshape(y.shape), axis, -1) for own in (y, outputs))
        if y.shape[axis] > 1 and _look_one_hot(labels, given, are_scores):
            raise ValueError(
                f"y has shape {y.shape} and looks one-hot, but every cell would count as a row of "
                f"its own. {remedy} If cells are meant, flatten both."
            )


def _look_one_hot(labels: NDArray[Any], outputs: NDArray[Any], are_scores: bool) -> bool:
    # Most batches that are not one-hot already show it in their first row.
    for part in (labels[(0,) * (labels.ndim - 1)], labels):
        if not ((np.count_nonzero(part, axis=-1) == 1) & (part.max(axis=-1) == 1)).all():
            return False
    rows = labels.size // labels.shape[-1]
    if rows >= ENOUGH_ROWS and (labels.shape[-1] == 2 or not are_scores):
        return True
    # One positive among several candidates is common too, so the outputs must agree: they are a
    # softmax, its logarithm, or one-hot themselves. Half precision needs the wider tolerance.
    is_tiny = labels.size <= 4
    with np.errstate(all="ignore"):
        if is_tiny and np.allclose(outputs, np.round(outputs * 1.0, 2)):
            return False  # So few round numbers often add up to 1 by chance.
        sums = outputs.sum(-1, np.float64), np.exp(outputs, dtype=np.float64).sum(-1)
    return any((abs(own - 1) < (1e-6 if is_tiny else 0.01)).all() for own in sums)
