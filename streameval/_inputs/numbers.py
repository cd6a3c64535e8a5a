"""Checks scores, weights and numeric settings."""

import math
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.arrays import to_plain
from streameval._inputs.column import Column, shown

# Low enough that no sum of weights overflows.
MAX_WEIGHT = 1e250
MIN_BINS = 16


def read_scores(column: Column, *, allow_masked: bool = False) -> NDArray[np.floating[Any]]:
    """Finite scores, or with `allow_masked` also -inf. Float32 if they came that narrow."""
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


def read_number(name: str, value: object, *, allow_infinite: bool = False) -> float:
    number = to_plain(value)
    if type(number) not in (int, float):
        raise TypeError(f"{name} is {shown(value)}: it must be a number, such as 0.5.")
    number = _to_float(number)
    if math.isnan(number) or (math.isinf(number) and not allow_infinite):
        raise ValueError(f"{name} is {shown(value)}: it must be a finite number, such as 0.5.")
    return number + 0.0  # Adding zero turns -0.0 into 0.0.


def read_max_bins(value: object) -> int | None:
    return None if value is None else read_count("max_bins", value, MIN_BINS, ", or None")


def read_count(name: str, value: object, fewest: int, otherwise: str = "") -> int:
    count = to_plain(value)
    problem = f"{name} is {shown(value)}: it must be an integer from {fewest} up{otherwise}."
    if type(count) is not int:
        raise TypeError(problem)
    if count < fewest:
        raise ValueError(problem)
    return count


def read_beta(value: object) -> float:
    beta = read_number("beta", value)
    if beta < 0:
        raise ValueError(f"beta is {beta}: it must not be negative. Use 1 for F1.")
    return beta


def _floats(column: Column, problem: str) -> NDArray[np.floating[Any]]:
    values = column.values
    if values.dtype.kind in "OU":
        items = values.tolist()
        for row, item in enumerate(items):
            if item is not None and not isinstance(item, int | float):
                column.refuse(row, problem, TypeError)
        return np.array([math.nan if item is None else _to_float(item) for item in items])
    if values.itemsize > 8:
        with np.errstate(over="ignore", under="ignore"):  # Infinity is refused later.
            return values.astype(np.float64)
    is_narrow = values.dtype.kind == "f" and values.itemsize <= 4
    return values.astype(np.float32 if is_narrow else np.float64, copy=False)


def _to_float(number: float) -> float:
    if abs(number) > sys.float_info.max:  # An integer this large would raise.
        return math.inf if number > 0 else -math.inf
    return float(number)
