"""The classes or labels that a task declares, and arguments that have one entry for each."""

import math
from collections.abc import Mapping, Sequence, Set
from itertools import count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.arrays import to_plain
from streameval._inputs.column import Column, shown, warn
from streameval._inputs.labels import Label, mixing_problem, to_label

# A count stands for the names 0, 1, 2, ...
Declared: TypeAlias = int | tuple[Label, ...]
MAX_CLASSES = 1 << 22
# By chance, this many pairs of labels would all be one-hot less than once in a million times.
ENOUGH_PAIRS = 20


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


def read_class_axis(name: str, value: Any, declared: Declared) -> Column:
    """Reads an argument whose last axis has one entry per class."""
    column, names = Column.read(name, value), names_of(declared)
    width = len(names)
    if column.shape == (0,):  # An empty list has no second axis to check.
        column = column._replace(shape=(0, width))
    if column.shape[-1:] != (width,):
        raise ValueError(
            f"{name} has shape {column.shape}, but its last axis must have one entry for each "
            f"of the {width} classes or labels. Move that axis last, and pass y before score."
        )
    if (headings := _headings(value, column.shape)) is not None:
        column = _in_declared_order(column, headings, names, is_frame=not hasattr(value, "dtype"))
    return column._replace(width=width, has_class_axis=True)


def _headings(value: Any, shape: tuple[int, ...]) -> list[Any] | None:
    """The names that a data frame, a Polars struct or one row of pandas gives its last axis."""
    if (found := getattr(value, "column_names", None)) is None:
        found = getattr(value, "columns", None)
    if found is None and (fields := getattr(getattr(value, "dtype", None), "fields", None)):
        found = [getattr(field, "name", field) for field in fields]
    if found is None and len(shape) == 1 and hasattr(value, "iloc"):
        found = value.index
    return None if found is None else list(found)


def _in_declared_order(
    column: Column, headings: list[Any], names: Sequence[Label], is_frame: bool
) -> Column:
    """Entries are read by position, unless their headings are the classes in another order."""
    given, wanted = list(map(str, headings)), list(map(str, names))
    if given == wanted or sorted(given) != sorted(wanted):
        return column
    problem = (
        f"{column.name} has the columns {shown(headings)}, but the declared order is "
        f"{shown(list(names))}. Select the columns in that order."
    )
    if is_frame and set(headings) == set(names):
        raise ValueError(problem)
    warn(f"{problem} They were matched by name.")
    places = dict(zip(given, count()))
    order = [places[name] for name in wanted]
    return column._replace(values=column.values.reshape(-1, len(order))[:, order].reshape(-1))


def looks_one_hot(y: Column, labels: NDArray[Any], outputs: NDArray[Any]) -> bool:
    """Whether a task with no class axis was given one-hot labels, with an output for each class."""
    width = y.shape[-1]
    # Four cells or fewer are too few to tell.
    if width < 2 or len(labels) != math.prod(y.shape) or len(labels) <= 4:
        return False
    if labels.dtype.kind not in "biuf" or outputs.dtype.kind not in "biuf":
        return False
    rows = labels.reshape(-1, width)
    # Most batches that are not one-hot already show it in their first row.
    for part in (rows[:1], rows):
        if not ((np.count_nonzero(part, axis=1) == 1) & (part.max(axis=1) == 1)).all():
            return False
    # One positive among several candidates is common too, so the outputs must agree.
    with np.errstate(over="ignore", invalid="ignore"):
        sums_to_one = (abs(outputs.reshape(-1, width).sum(1) - 1.0) < 0.02).all()
    return bool(sums_to_one) or (width == 2 and len(rows) >= ENOUGH_PAIRS)
