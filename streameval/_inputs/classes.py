"""The classes or labels that a task declares, and arguments that have one entry for each."""

from collections.abc import Mapping, Sequence, Set
from typing import Any, TypeAlias

from streameval._inputs.arrays import to_plain
from streameval._inputs.column import Column, shown
from streameval._inputs.labels import Label, mixing_problem, to_label

# A count stands for the names 0, 1, 2, ...
Declared: TypeAlias = int | tuple[Label, ...]
MAX_CLASSES = 1 << 22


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
    # Columns are read by position, so refuse a frame whose headings show that to be wrong.
    headings = getattr(value, "column_names", None) or getattr(value, "columns", None)
    if headings is not None and list(headings) != list(names) and set(headings) == set(names):
        raise ValueError(
            f"{name} has the columns {shown(list(headings))}, but the declared order is "
            f"{shown(list(names))}. Select the columns in that order."
        )
    return column._replace(width=width, has_class_axis=True)
