"""A state's saved form, JSON fields and flat arrays, and the checks that every kind shares."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval._core.constants import MAX_WEIGHT, MOST_SQUARED
from streameval._inputs.column import shown
from streameval._state.counts import MAX_ROWS, Mass, Masses, Squares, rounding_error, squares_of

Arrays: TypeAlias = dict[str, NDArray[Any]]
Encoded: TypeAlias = tuple[dict[str, Any], Arrays]

# Only merges are held to `MAX_ROWS`, and further updates can follow one that reached it.
_MAX_SAVED_ROWS = MAX_ROWS + MAX_ROWS // 2


def require(condition: object, problem: str) -> None:
    """Refuses data that arrived whole, but that no accumulator can have written."""
    if not condition:
        raise impossible(problem)


def require_arrays(arrays: Arrays, names: Iterable[str], beside: str = "") -> None:
    """Requires just the named arrays, all of one length. The array named `beside` is optional."""
    arrays = {name: array for name, array in arrays.items() if name != beside}
    require(set(arrays) == set(names), "it has the wrong set of arrays")
    require(len(set(map(len, arrays.values()))) <= 1, "its arrays differ in length")


def impossible(problem: object) -> ValueError:
    return ValueError(f"the saved state's content is impossible: {problem}. Save it again.")


@contextmanager
def refusal_is_impossible(subject: str) -> Iterator[None]:
    """Blames the saved state, and not the caller, if a check of input refuses saved values."""
    try:
        yield
    except (TypeError, ValueError) as error:
        raise impossible(f"its {subject} are invalid ({shown(str(error))})") from error


def newer(evidence: str) -> ValueError:
    return ValueError(f"the saved state is from a newer release: {evidence}. Upgrade streameval.")


def same_encoding(one: Encoded, other: Encoded) -> bool:
    """Whether two encodings are equal. Squares are compared only if both have them."""
    (fields, arrays), (other_fields, other_arrays) = one, other
    shared = arrays.keys() & other_arrays.keys()
    is_alike = fields == other_fields and arrays.keys() ^ other_arrays.keys() <= {"squares"}
    return is_alike and all(np.array_equal(arrays[name], other_arrays[name]) for name in shared)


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
    """Saved counts as int64, or saved weights as float64, if that many rows can have them."""
    is_weighted = masses.dtype.kind == "f"
    require((masses >= 0).all(), "a count or weight is negative or NaN")
    with np.errstate(over="ignore"):
        total = masses.sum(dtype=np.float64)  # Unlike integers, floats cannot wrap round.
    most = rows * (MAX_WEIGHT if is_weighted else 1)
    require(total <= 1.01 * most, "its counts or weights are too large for its rows")
    return masses.astype(np.float64 if is_weighted else np.int64)


def encode_squares(name: str, masses: Masses, squares: Squares) -> Arrays:
    """The array of squares under that name, or no array for counts and for unknown squares.

    The array is empty if each mass is a single row's weight, whose square follows from it.
    """
    squares = squares_of(masses, squares)
    if masses.dtype.kind != "f" or np.isnan(squares).any():
        return {}
    return {name: squares[:0] if np.array_equal(squares, squares_of(masses)) else squares}


def read_squares(saved: Masses | None, masses: Masses) -> Squares:
    """The reverse of `encode_squares`. Weights that were saved without squares get NaN."""
    if masses.dtype.kind != "f":
        require(saved is None, "it has squared weights, but no weights")
        return None
    if saved is None:
        return np.where(masses > 0, np.nan, 0)
    require(saved.dtype == masses.dtype and len(saved) in (0, len(masses)), "its squares are amiss")
    if not len(saved):
        return None
    # A sum of squares is at most the square of the sum, apart from rounding and underflow.
    most = np.where(masses > MOST_SQUARED, np.finfo(float).max, 1.01 * squares_of(masses) + 1e-300)
    require(((saved >= 0) & (saved <= most)).all(), "its squares disagree with its weights")
    return saved.copy()


def require_rows(rows: int, *parts: Masses) -> None:
    """Counts must add up to the rows, and every weight needs a row of its own."""
    if parts[0].dtype.kind == "f":
        adds_up = 0 < sum(map(np.count_nonzero, parts)) <= rows
    else:
        adds_up = sum(int(masses.sum()) for masses in parts) == rows
    require(adds_up, "its counts do not add up to its rows")


def at_most(mass: Mass, limit: Mass, rows: int) -> bool:
    """Counts are compared exactly. Sums of that many weights may differ by rounding."""
    return mass <= (limit if isinstance(limit, int) else limit * (1 + rounding_error(rows)))


def agree(mass: Mass, other: Mass, rows: int) -> bool:
    return at_most(mass, other, rows) and at_most(other, mass, rows)


def encode_parts(parts: Iterable[Encoded]) -> tuple[list[dict[str, Any]], Arrays]:
    """Many states as one, since thousands of small members would make an archive slow.

    All arrays of one type go end to end in a pool, and
    each part lists the type and length of its own.
    """
    listed = []
    pools: dict[str, list[Any]] = {}
    for fields, arrays in parts:
        extents = {name: [array.dtype.str[1:], len(array)] for name, array in arrays.items()}
        listed.append({"fields": fields, "arrays": extents})
        for array in arrays.values():
            pools.setdefault(array.dtype.str[1:], []).append(array)
    return listed, {name: np.concatenate(pool) for name, pool in pools.items()}


def decode_parts(saved: Any, pools: Arrays, count: int) -> list[Encoded]:
    """The reverse of `encode_parts`. There must be `count` parts, which use up the pools."""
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
    is_used_up = all(len(pool) == used[name] for name, pool in pools.items())
    require(is_used_up, "its parts claim a size that it does not hold")
    return parts
