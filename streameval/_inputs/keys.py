"""Slices' keys and events' ids. Each is text or a number, and the two are never mixed."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import date, datetime
from typing import Any, cast
from uuid import UUID

import numpy as np

from streameval._core.constants import EVENT_LABELS
from streameval._inputs.arrays import Unusable, to_plain
from streameval._inputs.batch import Coded
from streameval._inputs.column import Column, shown
from streameval._inputs.labels import KnownLabels, Label, are_plain, mixing_problem, to_label


def read_keys(key: Any, rows: Column, known: KnownLabels) -> tuple[Coded, KnownLabels]:
    """The key of each row that counts, and `known` with the smallest key so far."""
    example = known.least_key
    # A frame of one column is read as that column, as everywhere else.
    if len(names := getattr(key, "column_names", getattr(key, "columns", ()))) > 1:
        if len(set(names)) < len(names):
            raise ValueError(f"key has the columns {shown(list(names))}. Give each its own name.")
        key = {name: key[name] for name in names}
    if isinstance(key, Mapping) or type(example) is tuple:
        coded = _read_columns(key, rows, example)
    else:
        coded = _read_column("key", key, rows, example)
    if coded.names:
        known = known._replace(least_key=min([*coded.names, *[example] * (example is not None)]))
    return coded, known


def read_groups(group: Any, rows: Column, known: KnownLabels) -> tuple[Any, KnownLabels]:
    """The group of each row that counts. Integers stay an array, with no object for each."""
    column, example = Column.read("group", group).spread_over(rows), known.least_group
    ids: Any = column.values
    if not len(ids):
        return np.empty(0, np.int64), known
    if isinstance(example, str) or not np.can_cast(ids.dtype, np.int64):
        coded = _code_plain_keys(ids, example) or Coded.of(read_names(column, "group", example))
        ids, smallest = as_integers(coded), min(coded.names)
    else:
        ids, smallest = ids.astype(np.int64, copy=False), int(ids.min())
    ids = ids.take(np.zeros(rows.rows, np.intp)) if len(ids) == 1 else ids
    return ids, known._replace(least_group=smallest if example is None else min(smallest, example))


def as_integers(ids: Coded) -> Any:
    """The ids as an array of int64 if that can hold them all, and else as they are."""
    if all(type(name) is int and -(1 << 63) <= name < 1 << 63 for name in ids.names):
        return np.array(ids.names, np.int64).take(ids.codes)
    return ids


def _read_column(name: str, key: Any, rows: Column, example: Label | None) -> Coded:
    order = _order_of(key)
    # With a missing value among them, pandas would turn a band such as (0, 40] into (0.0, 40.0].
    if str(getattr(key, "dtype", "")) == "category":
        categories = getattr(key, "cat", key)
        key = categories.rename_categories([*map(as_key, categories.categories)])
    coded = _code_plain_keys(key, example) if rows.positions is None else None
    if coded is None or coded.codes.shape != rows.shape_of_rows:
        coded = Coded.of(read_names(Column.read(name, key).spread_over(rows), "key", example))
    codes = coded.codes.repeat(rows.rows) if len(coded) == 1 else coded.codes
    return Coded(codes, coded.names, {(0, as_key(own)): rank for rank, own in enumerate(order)})


def _order_of(key: Any) -> Sequence[Any]:
    """The values of an ordered category of pandas, Polars or Arrow."""
    kind = getattr(key, "dtype", None)
    if getattr(kind, "ordered", False) or type(kind).__name__ == "Enum":
        return list(cast(Any, kind).categories)
    if getattr(getattr(key, "type", None), "ordered", False):
        return list(getattr(key, "combine_chunks", lambda: key)().dictionary.to_pylist())
    return ()


def as_key(value: Any) -> Any:
    """Bands, dates and periods become text: `(0, 40]`, `2026-03-05` and `2026-03`."""
    if str(value) == "NaT":
        return value
    if isinstance(value, datetime) and value.tzinfo is not None:
        return value.isoformat()
    if isinstance(value, date | np.datetime64):
        time: Any = getattr(value, "asm8", value)  # pandas' `asm8` keeps the nanoseconds.
        return str(np.datetime_as_string(np.datetime64(time), "auto"))
    if type(value).__name__ in ("Interval", "Period"):
        return str(value)
    return value if (label := to_label(value)) is None else label


def _read_columns(key: Any, rows: Column, example: Any) -> Coded:
    """Each key is a tuple of (column, value) pairs, so that a state knows its columns' names."""
    if isinstance(key, Mapping) and not (key and all(isinstance(name, str) for name in key)):
        raise TypeError(f"key is {shown(key)}: it must map the names of columns to their values.")
    examples = dict(example) if type(example) is tuple else {}
    if example is not None and not (isinstance(key, Mapping) and list(key) == list(examples)):
        earlier = f"have the columns {shown(list(examples))}" if examples else "are single values"
        raise ValueError(
            f"key is {shown(key)}, but earlier keys {earlier}. Give every key the same columns, in "
            "the same order."
        )
    codes = np.zeros(rows.rows, np.intp)
    keys: list[Any] = [()]
    ranks: dict[tuple[int, Label], int] = {}
    for number, (name, values) in enumerate(key.items()):
        own = _read_column(f"key[{shown(name)}]", values, rows, examples.get(name))
        ranks |= {(number, value): rank for (_, value), rank in own.ranks.items()}
        width, codes = len(own.names), codes * len(own.names) + own.codes
        # Only the combinations that occur are kept. Counting finds them quicker than sorting does,
        # unless there are far more possible ones than rows.
        if len(keys) * width <= 4 * len(codes):
            is_used = np.bincount(codes) > 0
            used, codes = is_used.nonzero()[0], (is_used.cumsum() - 1).take(codes)
        else:
            used, codes = np.unique(codes, return_inverse=True)
        keys = [(*keys[at // width], (str(name), own.names[at % width])) for at in used.tolist()]
    return Coded(codes.astype(np.min_scalar_type(len(keys))), keys, ranks)


def as_argument(keys: Sequence[Any]) -> Any:
    """Turns a key for each row into the `key` argument of `update`.

    A key of several columns can be a mapping, or pairs, which JSON may have turned into lists.
    """
    if not (len(keys) and isinstance(keys[0], tuple | list | Mapping)):
        return keys
    try:
        rows = list(map(dict, keys))
    except (TypeError, ValueError):
        raise TypeError(
            f"the keys are {shown(keys)}: one of several columns must be a mapping, such as "
            "{'region': 'FR', 'version': 2}."
        ) from None
    if any(list(row) != list(rows[0]) for row in rows):
        raise ValueError("the keys differ in their columns. Give them the same, in the same order.")
    return {name: [row[name] for row in rows] for name in rows[0]}


def read_each_key(keys: Sequence[Any]) -> list[Any]:
    """Checks keys that were listed or saved, and not given with rows."""
    rows = Column.of("keys", np.empty(len(keys)))
    return read_keys(as_argument(keys), rows, KnownLabels())[0].tolist()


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
        name: Any = to_label(value)
        if isinstance(value, Unusable):
            own = str(value.value) if isinstance(value.value, UUID) else value.value
            name = to_label(as_key(own) if noun == "key" else own)
        if name is None:
            is_missing = not isinstance(value, Unusable) or str(value.value) == "NaT"
            remedy = ", and not missing. Fill it in" if is_missing else ". Convert it to text"
            column.refuse(at, f"each {noun} must be text or a finite number{remedy}.")
        example = name if example is None else example
        if problem := mixing_problem(name, example, noun):
            column.refuse(at, problem)
        names.append(name)
    return names


def read_listed_keys(keys: Any) -> tuple[Label, ...]:
    if isinstance(keys, str | bytes) or not isinstance(keys, Iterable):
        raise TypeError(f"keys is {shown(keys)}: it must be a list of keys, such as ['FR', 'US'].")
    listed = list(map(as_key, keys))
    if as_argument(listed) is listed:
        return read_listed_names("keys", listed, "key")
    return tuple(sorted(set(read_each_key(listed))))


def read_listed_names(name: str, values: Iterable[Any], noun: str) -> tuple[Label, ...]:
    """The keys or classes that an argument lists, sorted and without repeats."""
    listed = list(values)
    column = Column.of(name, np.fromiter(map(to_plain, listed), object, len(listed)))
    return tuple(sorted(set(read_names(column, noun, None))))


def plain_name(value: Any, example: Label | None) -> Any:
    """The quick path of `read_names` for one value. None means that it needs the full check."""
    if type(value) is type(example) is not float:
        return value
    name = to_label(value) if type(value) in EVENT_LABELS and example is not None else None
    return name if isinstance(name, str) == isinstance(example, str) else None


def plain_key(value: Any, least: Any) -> Any:
    """As `plain_name`, for a key. One below `least`, the smallest so far, needs the full check."""
    if type(least) is not tuple:
        return None if (name := plain_name(value, least)) is None or name < least else name
    if type(value) is not dict or len(value) != len(least):
        return None
    pairs = []
    for (column, own), (expected, example) in zip(value.items(), least, strict=True):
        if column != expected or (name := plain_name(own, example)) is None:
            return None
        pairs.append((expected, name))
    return None if (key := tuple(pairs)) < least else key
