"""Turns any library's array into NumPy's, without importing that library."""

import math
import sys
from collections.abc import Iterable
from decimal import Decimal
from itertools import chain
from numbers import Real
from typing import Any, cast

import numpy as np

# NumPy imports these on first use, and a signal handler that landed inside that would fail.
import numpy.ma
import numpy.random
from numpy.typing import NDArray

_PLAIN_TYPES = frozenset({bool, int, float, str})
# From here up, a float64 cannot hold every integer. Labels and ids are often 64-bit hashes.
_EXACT_FLOATS = 2.0**53


def to_numpy(name: str, value: Any, with_times: bool = False) -> NDArray[Any]:
    """An array of numbers, of text, or of objects that have been through `to_plain`.

    It may share memory with `value`.
    """
    try:
        array = value if type(value) is np.ndarray else _convert(value)
    except (TypeError, ValueError, RuntimeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(
            f"{name} cannot be read as an array ({error}). "
            "Pass one value, or a dense array with rows of equal length."
        ) from error
    if array.dtype.kind in ("biufUM" if with_times else "biufU"):
        return array
    if array.dtype.kind == "V" and np.can_cast(array.dtype, np.float32):
        return array.astype(np.float32)  # JAX's bfloat16 and float8.
    if array.dtype.kind in "OT":
        array = array.astype(object, copy=False)
        if _PLAIN_TYPES.issuperset(map(type, array.flat)):
            return array
    return np.fromiter(map(to_plain, array.flat), object, array.size).reshape(array.shape)


def to_plain(value: Any) -> Any:
    """A scalar as Python's bool, int, float or str; None if missing; anything else wrapped."""
    if value is None or type(value) in _PLAIN_TYPES:
        return value
    if isinstance(value, str):
        return str.__str__(value)  # This gives the text itself, even of an enum member.
    if isinstance(value, np.timedelta64):  # NumPy calls it an integer.
        return Unusable(value)
    if isinstance(value, int | np.integer | np.bool_):
        return int(value)
    if isinstance(value, Real | Decimal):
        number = float(value)
        is_large = _EXACT_FLOATS <= abs(number) < math.inf
        return whole if is_large and (whole := int(cast(Any, value))) == value else number
    if _is_from("pyarrow", "Scalar", value):
        return to_plain(value.as_py())
    if value is np.ma.masked or value is getattr(sys.modules.get("pandas"), "NA", None):
        return None
    if getattr(value, "shape", None) == () and not isinstance(value, np.generic):
        return to_plain(value.item())
    return Unusable(value)


class Unusable:
    """Stands in for a value that is neither number nor text, until a check names it."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __repr__(self) -> str:
        return repr(self.value)


def is_dense(value: Any) -> bool:
    """Whether it is a plain array or tensor, which has neither headings nor missing values."""
    return type(value) is np.ndarray or _is_from("torch", "Tensor", value)


def _convert(value: Any) -> NDArray[Any]:
    """Does what `np.asarray` does, and mends the inputs that it would refuse or silently change."""
    if _is_from("torch", "Tensor", value):
        if value.element_size() < 4 and value.is_floating_point():
            value = value.detach().float()  # NumPy has no bfloat16 or float8.
        array: NDArray[Any] = value.numpy(force=True)
        return array
    if isinstance(value, list | tuple | str):
        if value and _needs_converting(value[0]):
            value = [_convert(item) for item in value]
        return _from_list(value)
    if np.ma.isMaskedArray(value) and np.ma.is_masked(value):
        return np.where(np.ma.getmaskarray(value), np.array(None), value.data.astype(object))
    if _is_from("pyarrow", "Scalar", value):
        return _convert([value.as_py()]).squeeze(0)  # NumPy would read text as bytes.
    if _is_from("pyarrow", "ChunkedArray", value) and value.null_count:
        # A null in a dictionary column would become its last category.
        return _from_list(value.to_pylist())
    array = _from_library(value)
    has_lists = array.dtype == object and array.ndim == 1 and array.size and _is_row(array[0])
    if has_lists:  # The column has a list in each cell.
        array = _convert(array.tolist())
    # One null, or one float beside them, makes these libraries give their integers as floats.
    if (array.ndim and _may_be_rounded(array)) or (has_lists and array.dtype == object):
        return _convert(_python_values(value, array))
    return array


def _from_library(value: Any) -> NDArray[Any]:
    if _is_from("pyarrow", "Table", value):
        return np.column_stack([_convert(column) for column in value.columns])
    if not _is_from("polars", "Series", value):
        return np.asarray(value)
    if str(value.dtype).endswith("Int128"):
        return _from_list(value.to_list())  # NumPy has no such type.
    return np.asarray(value.to_numpy())  # Without `to_numpy`, text is padded to the longest.


def _may_be_rounded(array: NDArray[Any]) -> bool:
    if array.dtype != np.float64:
        return False
    return bool(np.count_nonzero(abs(array) >= _EXACT_FLOATS))


def _python_values(value: Any, array: NDArray[Any]) -> Any:
    """The same values as nested lists, taken from their own library where it can give them."""
    if _is_from("polars", "DataFrame", value):
        return value.rows()
    if _is_from("pandas", "DataFrame", value):
        return value.astype(object).to_numpy().tolist()
    if _is_from("pyarrow", "Table", value) or _is_from("pyarrow", "RecordBatch", value):
        return list(zip(*(column.to_pylist() for column in value.columns), strict=True))
    if _is_from("polars", "Series", value) and str(value.dtype).startswith("Struct"):
        return value.struct.unnest().rows()
    methods = (getattr(value, name, None) for name in ("to_pylist", "to_list", "tolist"))
    if method := next(filter(None, methods), None):
        return method()
    return list(value) if isinstance(value, Iterable) else array.tolist()


def _from_list(value: Any) -> NDArray[Any]:
    """Keeps as objects what NumPy would change.

    NumPy pads text to the longest, turns numbers beside text into text, and rounds large integers
    that stand beside floats or that need both 64-bit types.
    """
    items, depth = [value], 0
    while (types := set(map(type, items))) and types <= {list, tuple}:
        items, depth = items[0] if len(items) == 1 else list(chain.from_iterable(items)), depth + 1
    if any(issubclass(kind, str | bytes) for kind in types) and types.isdisjoint({list, tuple}):
        objects = np.array(value, object)
        if objects.ndim == depth:  # Otherwise its rows differ in length, which NumPy will say.
            return objects
    array = np.asarray(value)
    is_changed = array.dtype.kind in "US" or (not types <= {float} and _may_be_rounded(array))
    return np.array(value, object) if is_changed else array


def _needs_converting(item: object) -> bool:
    is_foreign = _is_from("torch", "Tensor", item) or _is_from("pyarrow", "Scalar", item)
    return is_foreign or bool(np.ma.isMaskedArray(item))


def _is_row(value: object) -> bool:
    return isinstance(value, list | tuple) or bool(getattr(value, "shape", ()))


def _is_from(library: str, class_name: str, value: object) -> bool:
    """Never imports the library: if nobody has imported it, the value cannot come from it."""
    return isinstance(value, getattr(sys.modules.get(library), class_name, ()))
