"""Slices' keys and events' ids: text or numbers, and never both."""

from collections.abc import Iterable, Sequence
from typing import Any
from uuid import UUID

import numpy as np

from streameval._inputs.arrays import Unusable, to_plain
from streameval._inputs.batch import Coded
from streameval._inputs.classes import mixing_problem
from streameval._inputs.column import Column, shown
from streameval._inputs.labels import Label, to_label


def name_column(name: str, value: Any) -> Column:
    if type(value) in (list, tuple) and set(map(type, value)) <= {str, int}:
        # NumPy would pad all text to the longest, and round integers past 2**63.
        return Column.of(name, np.fromiter(value, object, len(value)))
    return Column.read(name, value)


def read_names(column: Column, noun: str, example: Label | None) -> Sequence[Label]:
    """Each in its one spelling. `example` is any that came before."""
    values: list[Any] = column.values.tolist()
    if _are_plain(values, example):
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


def code_plain_names(value: Any, example: Label | None) -> Coded | None:
    """The usual list or array, of which only the distinct values need a look. Otherwise None."""
    values = value.tolist() if type(value) is np.ndarray and value.dtype.kind in "OUiu" else value
    try:
        coded = Coded.of(values) if type(values) is list else None
    except TypeError:
        return None
    return coded if coded and _are_plain(coded.names, example) else None


def _are_plain(values: Sequence[Any], example: Label | None) -> bool:
    types = set(map(type, values))
    return types in ({str}, {int}) and (example is None or type(example) in types)


def read_listed_keys(keys: Any) -> tuple[Label, ...]:
    """Sorted, and each once."""
    if isinstance(keys, str | bytes) or not isinstance(keys, Iterable):
        raise TypeError(f"keys is {shown(keys)}: it must be a list of keys, such as ['FR', 'US'].")
    listed = list(keys)
    column = Column.of("keys", np.fromiter(map(to_plain, listed), object, len(listed)))
    return tuple(sorted(set(read_names(column, "key", None))))


def plain_name(value: Any, example: Label | None) -> Any:
    """What `read_names` would give for one value, if that is sure. Otherwise None."""
    if type(value) in (np.str_, np.int64, np.int32):
        value = value.item()
    return value if type(value) is type(example) and type(value) in (str, int) else None
