"""Slices' keys and events' ids. Each is text or a number, and the two are never mixed."""

from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

import numpy as np

from streameval._inputs.arrays import Unusable, to_plain
from streameval._inputs.batch import Coded
from streameval._inputs.column import Column, shown
from streameval._inputs.labels import KnownLabels, Label, are_plain, mixing_problem, to_label

_NUMPY_NAMES = frozenset({np.str_, np.int64, np.int32})


def read_keys(key: Any, rows: Column, known: KnownLabels) -> tuple[Coded, KnownLabels]:
    """The key of each row that counts."""
    coded = _code_plain_keys(key, known.least_key) if rows.positions is None else None
    if coded is None or coded.codes.shape != rows.shape_of_rows:
        column = Column.read("key", key).spread_over(rows)
        coded = Coded.of(read_names(column, "key", known.least_key))
    if coded.names:
        earlier = [] if known.least_key is None else [known.least_key]
        known = known._replace(least_key=min([*coded.names, *earlier]))
    return Coded(coded.codes.repeat(rows.rows), coded.names) if len(coded) == 1 else coded, known


def _code_plain_keys(value: Any, example: Label | None) -> Coded | None:
    """The quick path for a plain list or array, which checks only the distinct values."""
    values = value.tolist() if type(value) is np.ndarray and value.dtype.kind in "OUiu" else value
    try:
        coded = Coded.of(values) if type(values) is list else None
    except TypeError:  # A value cannot be hashed, which `read_names` will explain.
        return None
    return coded if coded and are_plain(coded.names, example) else None


def read_names(column: Column, noun: str, example: Label | None) -> Sequence[Label]:
    """The keys or ids, each spelled as `to_label` does. `example` is any one that came before."""
    values: list[Any] = column.values.tolist()
    if are_plain(values, example):
        return values
    names = []
    for at, value in enumerate(values):
        is_uuid = isinstance(value, Unusable) and isinstance(value.value, UUID)
        name = str(value.value) if is_uuid else to_label(value)
        if name is None:
            column.refuse(
                at, f"each {noun} must be text or a finite number, and not missing. Fill it in."
            )
        example = name if example is None else example
        if problem := mixing_problem(name, example, noun):
            column.refuse(at, problem)
        names.append(name)
    return names


def read_listed_keys(keys: Any) -> tuple[Label, ...]:
    if isinstance(keys, str | bytes) or not isinstance(keys, Iterable):
        raise TypeError(f"keys is {shown(keys)}: it must be a list of keys, such as ['FR', 'US'].")
    return read_listed_names("keys", keys, "key")


def read_listed_names(name: str, values: Iterable[Any], noun: str) -> tuple[Label, ...]:
    """The keys or classes that an argument lists, sorted and without repeats."""
    listed = list(values)
    column = Column.of(name, np.fromiter(map(to_plain, listed), object, len(listed)))
    return tuple(sorted(set(read_names(column, noun, None))))


def plain_name(value: Any, example: Label | None) -> Any:
    """What `read_names` would give for one value, if that is sure. Otherwise None."""
    if type(value) in _NUMPY_NAMES:
        value = value.item()
    return value if type(value) is type(example) and type(value) is not float else None


def plain_key(value: Any, least: Any) -> Label | None:
    """As `plain_name`, but only for a value that leaves the smallest one so far as it is."""
    name = value if type(value) is type(least) is not float else plain_name(value, least)
    return None if name is None or name < least else name
