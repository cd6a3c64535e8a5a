"""The classes or labels that a task declares."""

from collections.abc import Mapping, Sequence, Set
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.arrays import to_plain
from streameval._inputs.column import Column, shown
from streameval._inputs.labels import Label, to_label

# A count stands for the names 0, 1, 2, ...
Declared: TypeAlias = int | tuple[Label, ...]
Positions: TypeAlias = NDArray[np.intp]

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


def mixing_problem(label: Label, example: Label, noun: str = "class") -> str | None:
    if isinstance(label, str) == isinstance(example, str):
        return None
    return (
        f"text and numbers cannot be mixed, and another {noun} is {shown(example)}. "
        "Give them all one type."
    )
