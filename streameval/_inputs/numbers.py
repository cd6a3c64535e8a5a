"""Checks the scores and weights of rows."""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval._core.constants import MAX_WEIGHT
from streameval._inputs.column import Column


def read_scores(column: Column, *, allow_masked: bool = False) -> NDArray[np.floating[Any]]:
    """Finite scores, or with `allow_masked` also -inf. Floats of up to 32 bits become float32."""
    scores = _floats(column, "scores must be numbers. Pass each as a float.")
    is_finite = scores < np.inf if allow_masked else np.isfinite(scores)
    if np.count_nonzero(is_finite) < len(scores):
        column.refuse(
            int(is_finite.argmin()),
            "scores must be finite and not missing. Drop the row, or give it weight 0.",
        )
    return scores


def are_weights(values: NDArray[Any]) -> NDArray[np.bool_]:
    # A Python float would be cast to float32 values' type, and overflow.
    return (values >= 0) & (values <= np.float64(MAX_WEIGHT))


def read_weights(column: Column) -> NDArray[np.float64]:
    weights = _floats(column, "weights must be numbers. Convert them to floats.").astype(float)
    is_valid = are_weights(weights)
    if not is_valid.all():
        column.refuse(
            int(is_valid.argmin()),
            f"weights must be finite, from 0 to {MAX_WEIGHT}. Use 0 to leave a row out.",
        )
    return weights


def _floats(column: Column, problem: str) -> NDArray[np.floating[Any]]:
    values = column.values
    if values.dtype.kind in "OU":
        items = values.tolist()
        for row, item in enumerate(items):
            if item is not None and not isinstance(item, int | float):
                column.refuse(row, problem, TypeError)
        return np.array([math.nan if item is None else to_float(item) for item in items])
    if values.itemsize > 8:
        with np.errstate(over="ignore", under="ignore"):  # Infinity is refused later.
            return values.astype(np.float64)
    is_narrow = values.dtype.kind == "f" and values.itemsize <= 4
    return values.astype(np.float32 if is_narrow else np.float64, copy=False)


def to_float(number: float) -> float:
    if abs(number) > sys.float_info.max:  # An integer this large would raise.
        return math.inf if number > 0 else -math.inf
    return float(number)
