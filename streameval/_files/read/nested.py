"""Values inside a cell: one that a path picks, or a score for each class.

A parsed value is text, None, a list, or for an object a tuple of pairs, in which a repeated key
shows. Numbers stay text, spelled as they were.
"""

import ast
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval._files.problems import BadRow
from streameval._files.read.cells import as_text, is_text, text_column
from streameval._files.read.names import Place, places_of

DECODER = json.JSONDecoder(
    object_pairs_hook=tuple, parse_float=str, parse_int=str, parse_constant=str
)
# A cell that was a list or an object starts with this, so that it can never pass for a label.
NESTED_MARK = "\0"
_INDEX = re.compile(r"\[(\d{1,9})\]")
_NUMPY_SCALAR = re.compile(r"np\.\w+\(([^()]*)\)")


def parsed(text: str) -> Any:
    """A list or an object, as JSON, NumPy or Python writes it. Anything else gives None."""
    text = _NUMPY_SCALAR.sub(r"\1", text.removeprefix(NESTED_MARK).strip())
    if not text.startswith(("[", "{")):
        return None
    with suppress(ValueError, RecursionError):
        return DECODER.decode(text)
    if text[0] + text[-1] == "[]":
        return text[1:-1].split("," if "," in text else None)
    with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
        return DECODER.decode(json.dumps(ast.literal_eval(text)))
    return None


def cell_of(value: Any) -> str | None:
    """A parsed value as a cell."""
    if type(value) is str:  # A JSON escape can hold half a character. It stays an escape.
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if value is None:
        return None
    return (
        json.dumps(value)
        if type(value) in (bool, int)
        else NESTED_MARK + json.dumps(_as_json(value))
    )


def _as_json(value: Any, is_inner: bool = False) -> Any:
    """Empties the inner lists and objects, since a cell is only ever read one level deep."""
    if type(value) not in (list, tuple):
        return value
    if is_inner:
        return []
    if type(value) is list:
        return [_as_json(item, is_inner=True) for item in value]
    return {key: _as_json(item, is_inner=True) for key, item in value}


@lru_cache(256)
def _first_step(path: str, keys: tuple[str, ...]) -> Place | None:
    """The field of an object that the path leads to. `[1]` can name a key too."""
    index = _INDEX.match(path)
    name = index[1] + path[index.end() :] if index else path.removeprefix(".")
    place = places_of([name], keys).get(name)
    return None if place is None or place.twins else place


def picked(value: Any, path: str) -> Any:
    """The value at that path, or None if there is none."""
    while path and value is not None:
        value = parsed(value) if type(value) is str else value
        if type(value) is tuple and (place := _first_step(path, tuple([key for key, _ in value]))):
            value, path = value[place.at][1], place.path
        elif type(value) is list and (index := _INDEX.match(path)) and int(index[1]) < len(value):
            value, path = value[int(index[1])], path[index.end() :]
        else:
            return None
    return value


def picked_column(column: Any, path: str) -> Any:
    """`picked` for each cell. Parquet's records and lists keep their values' types."""
    if not path:
        return column
    if pa.types.is_struct(column.type) and (place := _first_step(path, tuple(column.type.names))):
        return picked_column(pc.struct_field(column, [place.at]), place.path)
    if _is_list(column) and (index := _INDEX.match(path)):
        lengths = _lengths(column)
        places = pa.array(lengths.cumsum() - lengths + int(index[1]), mask=lengths <= int(index[1]))
        return picked_column(column.flatten().take(places), path[index.end() :])
    return text_column([cell_of(picked(value, path)) for value in _values(column)])


def classes_in(column: Any) -> Sequence[str]:
    """The classes that the first filled cell has scores for, or none if it is a single value."""
    if pa.types.is_struct(column.type):
        return list(column.type.names)
    if pa.types.is_primitive(column.type):  # Writing a float as text would import DuckDB.
        return ()
    filled = column.drop_null()
    if is_text(filled):
        filled = filled.filter(pc.not_equal(filled, ""))
    for value in _values(filled[:1]):
        value = parsed(value) if type(value) is str else value
        if type(value) is tuple:
            return [key for key, _ in value]
        if type(value) is list:
            return list(map(str, range(len(value))))
    return ()


def entries_of(column: Any, classes: Sequence[str]) -> tuple[Any, NDArray[np.bool_]]:
    """The entries of the cells that have one for each class, end to end, and those cells' mask."""
    count = len(classes)
    if _is_list(column):
        fits = _lengths(column) == count
        return column.filter(fits).flatten(), fits
    if pa.types.is_struct(column.type) and (
        order := _class_order(tuple(column.type.names), *classes)
    ):
        fields = [pc.struct_field(column, [at]) for at in order]
        if len({field.type for field in fields}) == 1:
            by_row = np.arange(count * len(column)).reshape(count, -1).T.reshape(-1)
            return pa.concat_arrays(fields).take(by_row), np.ones(len(column), bool)
    entries: list[Any] = []
    are_whole = []
    for value in _values(column):
        value = parsed(value) if type(value) is str else value
        if type(value) is tuple:
            order = _class_order(tuple([key for key, _ in value]), *classes)
            value = [value[at][1] for at in order]
        are_whole.append(type(value) is list and len(value) == count)
        entries += value if are_whole[-1] else ()
    return text_column(list(map(cell_of, entries))), np.array(are_whole, bool)


@lru_cache(256)
def _class_order(keys: tuple[str, ...], *classes: str) -> list[int]:
    """The position of each class among the keys, or an empty list if they are not the classes."""
    with suppress(BadRow):
        places = [own.at for own in places_of(classes, keys).values() if not own.path]
        if len(places) == len(keys) == len(classes):
            return places
    return []


def _is_list(column: Any) -> bool:
    kinds = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list
    return any(is_kind(column.type) for is_kind in kinds)


def _lengths(column: Any) -> NDArray[np.int64]:
    return np.asarray(pc.list_value_length(column).fill_null(0), np.int64)


def _values(column: Any) -> list[Any]:
    """Each cell as text, or as a parsed value."""
    if not pa.types.is_nested(column.type):
        return list(as_text(column).to_pylist())
    values = column.to_pylist(maps_as_pydicts="lossy")
    return list(DECODER.decode(json.dumps(values, default=str)))
