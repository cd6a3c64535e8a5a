"""Rows in their saved form, as a rolling window and a label join hold them.

They are saved as the user gave them, so that loading can check them as `update` does.
"""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from streameval._inputs.batch import Coded
from streameval._inputs.column import Column
from streameval._inputs.keys import as_argument, read_each_key, read_names
from streameval._inputs.labels import Label, to_label
from streameval._saving.fields import Arrays, Encoded, narrowest, refusal_is_impossible, require
from streameval._state.sorting import narrowed


class RowShapes(NamedTuple):
    """The shapes of one row's label and output, and whether that output is a predicted label."""

    y: tuple[int, ...] = ()
    output: tuple[int, ...] = ()
    output_is_label: bool = False


def decode_names(saved: Any, noun: str) -> list[Label]:
    """Saved keys, groups or ids, checked as input is. Errors call one of them a `noun`."""
    require(isinstance(saved, list), f"its {noun}s are missing")
    with refusal_is_impossible(f"{noun}s"):
        if noun == "key" and as_argument(saved) is not saved:
            return read_each_key(saved)
        column = Column.read(noun, saved)
        names = list(read_names(column, noun, None))
    require(len(column.shape) == 1, f"its {noun}s are no list")
    return names


def encode_rows(columns: Mapping[str, Any], shapes: RowShapes) -> Encoded:
    """Each column, flattened. Labels become codes, with their names in a field of that name."""
    fields, arrays, numbers = {}, {}, {}
    for name, values in columns.items():
        if name == "key":
            coded = Coded.of(values)
            fields[name], arrays[name] = list(coded.names), narrowest(coded.codes)
        elif name == "y" or (name in ("score", "baseline") and shapes.output_is_label):
            coded = Coded.of(np.asarray(values, object).reshape(-1).tolist())
            fields[name], arrays[name] = list(map(to_label, coded.names)), narrowest(coded.codes)
        else:  # Adding zero turns -0.0 into 0.0.
            numbers[name] = narrowed(np.add(values, 0.0, dtype=np.float64).reshape(-1))
    return fields, arrays | numbers


def decode_rows(
    fields: dict[str, Any], arrays: Arrays, rows: int, shapes: RowShapes
) -> dict[str, Any]:
    """The unchecked columns, with the rows along the first axis."""
    columns: dict[str, Any] = {}
    for name, values in arrays.items():
        if name in fields:
            names = fields[name]
            is_coded = isinstance(names, list) and values.dtype.kind == "u"
            require(is_coded and (values < len(names)).all(), "a row's code stands for nothing")
            values = np.fromiter(names, object, len(names)).take(values)
        shape = shapes.output if name in ("score", "baseline", "cell_weights") else ()
        shape = shapes.y if name == "y" else shape
        require(len(values) == rows * math.prod(shape), "its arrays differ in length")
        columns[name] = values.reshape(rows, *shape)
    if "key" in columns:
        with refusal_is_impossible("keys"):
            columns["key"] = as_argument(columns["key"])
    return columns
