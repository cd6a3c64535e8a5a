"""Rows in groups, in their saved form: group by group, in an order that no batching changes."""

from typing import Any

import numpy as np

from streameval._core import core
from streameval._inputs.numbers import are_weights
from streameval._saving.fields import Arrays, Encoded, narrowest, require, require_arrays
from streameval._saving.rows import decode_names
from streameval._state.groups import GroupedRows
from streameval._state.sorting import narrowed

_CLASSES, _NUMBERS = ("truth", "predicted"), ("scores", "baseline", "weights")


def encode_groups(rows: GroupedRows) -> Encoded:
    # Adding zero turns -0.0 into 0.0.
    columns = {
        name: narrowest(column.astype(np.int64)) if name in _CLASSES else narrowed(column + 0.0)
        for name in (*_CLASSES, *_NUMBERS)
        if (column := getattr(rows, name)) is not None
    }
    order = np.arange(len(rows.groups))
    # A stable sort by each column in turn, with the group last, is much quicker than `lexsort`.
    for column in (*columns.values(), rows.groups):
        order = order.take(core.sorting_order(column.take(order)))
    arrays = {name: column.take(order) for name, column in columns.items()}
    arrays["sizes"] = narrowest(np.bincount(rows.groups))
    if isinstance(rows.ids, list):
        return {"ids": rows.ids}, arrays
    return {}, arrays | {"ids": rows.ids.view(np.uint64)}


def decode_groups(
    fields: dict[str, Any], arrays: Arrays, rows: int, outputs: list[str], classes: int
) -> GroupedRows:
    """`outputs` names the columns that the task has. `classes` is the highest class number."""
    columns = dict(arrays)
    sizes, ids = columns.pop("sizes", np.empty(0)), columns.pop("ids", np.empty(0))
    require_arrays(columns, {"truth", *outputs} | ({"weights"} & columns.keys()))
    require("ids" in fields or ids.dtype == np.uint64, "its groups are missing")
    names: Any = decode_names(fields["ids"], "group") if "ids" in fields else ids.view(np.int64)
    ascending = np.array(names, object) if "ids" in fields else names
    require((ascending[1:] > ascending[:-1]).all(), "its groups are unsorted or repeated")
    adds_up = sizes.dtype.kind == "u" and sizes.all() and sizes.sum(dtype=float) == rows
    is_whole = adds_up and len(sizes) == len(names) and len(columns["truth"]) == rows
    require(is_whole, "its groups do not add up to its rows")
    for name, column in columns.items():
        if name in _CLASSES:
            is_valid = column.dtype.kind == "u" and (column <= classes).all()
        elif name == "weights":
            is_valid = column.dtype.kind == "f" and column.all() and are_weights(column).all()
        else:
            is_valid = column.dtype.kind == "f" and np.isfinite(column).all()
        require(is_valid, f"its rows have invalid {name}")
    weights = columns.pop("weights").astype(np.float64) if "weights" in columns else None
    copies = {name: column.copy() for name, column in columns.items()}
    groups = np.arange(len(sizes)).repeat(sizes.astype(np.intp))
    return GroupedRows(names, groups, weights=weights, **copies)
