"""Saved counts and weights, and the checks that they are possible."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.numbers import MAX_WEIGHT
from streameval._saving.container import require
from streameval._state.run import Mass, Masses, rounding_error
from streameval._state.summary import MAX_ROWS

# Updates can follow a merge that reached the limit.
_MAX_SAVED_ROWS = MAX_ROWS + MAX_ROWS // 2


def narrowest(numbers: NDArray[Any]) -> NDArray[Any]:
    """Counts in the narrowest unsigned type that holds them. Weights stay as they are."""
    if numbers.dtype.kind == "f":
        return numbers
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0)))


def read_row_count(fields: dict[str, Any]) -> int:
    rows: Any = fields.get("rows")
    require(type(rows) is int and 0 <= rows <= _MAX_SAVED_ROWS, "its row count is out of range")
    return int(rows)


def read_masses(masses: NDArray[Any], rows: int) -> Masses:
    is_weighted = masses.dtype.kind == "f"
    require((masses >= 0).all(), "a count or weight is negative or NaN")
    with np.errstate(over="ignore"):
        total = masses.sum(dtype=np.float64)  # In floats, which cannot wrap round.
    most = rows * (MAX_WEIGHT if is_weighted else 1)
    require(total <= 1.01 * most, "its counts or weights are too large for its rows")
    return masses.astype(np.float64 if is_weighted else np.int64)


def require_rows(rows: int, *parts: Masses) -> None:
    """Counts must add up to the rows, and every weight needs a row of its own."""
    if parts[0].dtype.kind == "f":
        adds_up = 0 < sum(map(np.count_nonzero, parts)) <= rows
    else:
        adds_up = sum(int(masses.sum()) for masses in parts) == rows
    require(adds_up, "its counts do not add up to its rows")


def at_most(mass: Mass, limit: Mass, rows: int) -> bool:
    """Exactly for counts. Sums of that many weights may differ by rounding."""
    return mass <= (limit if isinstance(limit, int) else limit * (1 + rounding_error(rows)))


def agree(mass: Mass, other: Mass, rows: int) -> bool:
    return at_most(mass, other, rows) and at_most(other, mass, rows)
