"""Rows as fields and arrays. Loading checks them as `update` does."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.batch import Batch, Coded
from streameval._inputs.labels import Label, to_label
from streameval._inputs.names import name_column, read_names
from streameval._inputs.reader import Reader
from streameval._inputs.seen import Seen
from streameval._saving.container import Arrays, refusal_is_impossible, require
from streameval._saving.masses import narrowest, read_row_count
from streameval._state.sorting import narrowed


def decode_names(saved: Any, noun: str) -> list[Label]:
    require(isinstance(saved, list), f"its {noun}s are missing")
    with refusal_is_impossible(f"{noun}s"):
        column = name_column(noun, saved)
        names = list(read_names(column, noun, None))
    require(len(column.shape) == 1, f"its {noun}s are no list")
    return names


def encode_columns_of_rows(
    labels: dict[str, Sequence[Any] | NDArray[Any]], numbers: dict[str, Any]
) -> tuple[dict[str, Any], Arrays]:
    """Flattened. Labels become codes, with their distinct values in a field of the same name."""
    fields, arrays = {}, {}
    for name, values in labels.items():
        codes, names = Coded.of(np.asarray(values, object).reshape(-1).tolist())
        fields[name], arrays[name] = list(map(to_label, names)), narrowest(codes)
    for name, values in numbers.items():
        arrays[name] = narrowed(np.add(values, 0.0, dtype=np.float64).reshape(-1))  # No -0.0.
    return fields, arrays


def decode_columns_of_rows(
    fields: dict[str, Any], arrays: Arrays, rows: int, reader: Reader
) -> dict[str, NDArray[Any]]:
    """Unchecked, with the rows along the first axis."""
    columns = {}
    for name, array in arrays.items():
        if name in fields:
            names = fields[name]
            is_coded = isinstance(names, list) and array.dtype.kind == "u"
            require(is_coded and (array < len(names)).all(), "a row's code stands for nothing")
            array = Coded(array, names).values()
        shape = {"y": reader.task.label_shape, "score": reader.task.output_shape}.get(name, ())
        require(len(array) == rows * int(np.prod(shape)), "its arrays differ in length")
        columns[name] = array.reshape(rows, *shape)
    return columns


def split_outputs(outputs: Any, reader: Reader) -> tuple[dict[str, Any], dict[str, Any]]:
    """As the labels and the numbers of `encode_columns_of_rows`."""
    column = {"score": outputs}
    return (column, {}) if reader.task.outputs_are_labels else ({}, column)


def encode_batch(batch: Batch | None, reader: Reader) -> tuple[dict[str, Any], Arrays]:
    if batch is None:
        return {"rows": 0}, {}
    labels, numbers = split_outputs(batch.outputs, reader)
    labels["y"] = batch.y
    if batch.keys is not None:
        labels["key"] = batch.keys.values()
    if batch.weights is not None and (batch.weights != 1).any():
        numbers["sample_weight"] = batch.weights
    fields, arrays = encode_columns_of_rows(labels, numbers)
    return {"rows": batch.rows, **fields}, arrays


def decode_batch(fields: dict[str, Any], arrays: Arrays, reader: Reader) -> Batch | None:
    rows = read_row_count(fields)
    require({"y", "score"} <= set(arrays) if rows else not arrays, "it has the wrong set of arrays")
    if not rows:
        return None
    columns = decode_columns_of_rows(fields, arrays, rows, reader)
    y, score, weight = (columns.pop(name, None) for name in ("y", "score", "sample_weight"))
    with refusal_is_impossible("rows"):
        batch, _ = reader.batch(y, score, weight, columns, Seen())
    require(batch.rows == rows, "it holds rows that do not count")
    return batch
