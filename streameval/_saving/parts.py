"""Many states in one record. Thousands of small members would make an archive slow."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streameval._saving.container import Arrays, require


def encode_parts(
    parts: Iterable[tuple[dict[str, Any], Arrays]],
) -> tuple[list[dict[str, Any]], Arrays]:
    """All arrays of one type go end to end, and each part lists the type and length of its own."""
    listed = []
    pools: dict[str, list[Any]] = {}
    for fields, arrays in parts:
        extents = {name: [array.dtype.str[1:], len(array)] for name, array in arrays.items()}
        listed.append({"fields": fields, "arrays": extents})
        for array in arrays.values():
            pools.setdefault(array.dtype.str[1:], []).append(array)
    return listed, {name: np.concatenate(pool) for name, pool in pools.items()}


def decode_parts(saved: Any, pools: Arrays, count: int) -> list[tuple[dict[str, Any], Arrays]]:
    require(isinstance(saved, list) and len(saved) == count, "its parts are not all there")
    parts, used = [], dict.fromkeys(pools, 0)
    for part in saved:
        is_part = isinstance(part, dict) and all(
            isinstance(part.get(key), dict) for key in ("fields", "arrays")
        )
        require(is_part, "a part has no fields or arrays")
        arrays = {}
        for name, extent in part["arrays"].items():
            is_extent = isinstance(extent, list) and list(map(type, extent)) == [str, int]
            require(
                is_extent and extent[0] in pools and extent[1] >= 0, "a part's array is missing"
            )
            pool, length = extent
            arrays[name] = pools[pool][used[pool] : used[pool] + length]
            used[pool] += length
        parts.append((part["fields"], arrays))
    is_shared_out = all(len(pool) == used[name] for name, pool in pools.items())
    require(is_shared_out, "its parts claim a size that it does not hold")
    return parts
