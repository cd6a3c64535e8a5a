"""One argument's values, flattened, with what a message needs to point at one of them."""

import math
import reprlib
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.arrays import Unusable, to_numpy

_MOST_LISTED = 20
_shortener = reprlib.Repr()
_shortener.maxstring = _shortener.maxother = 80


def shown(value: object) -> str:
    """A value for a message: short, and with control characters escaped."""
    return _shortener.repr(value)


def path_text(path: str) -> str:
    """A path for a message, with control characters escaped, since they could steer a terminal."""
    return path if path.isprintable() else repr(path)


def listed(names: Sequence[object]) -> str:
    return ", ".join(map(shown, names[:_MOST_LISTED])) + ", ..." * (len(names) > _MOST_LISTED)


class Column(NamedTuple):
    """An argument's values in one dimension, and the `shape` that the caller gave them.

    Dropping rows keeps their original positions, so that an error can name the right one.
    """

    name: str
    values: NDArray[Any]
    shape: tuple[int, ...]
    positions: NDArray[np.intp] | None = None  # The positions are None until a row is dropped.
    width: int = 1  # This many values make up one row.
    has_class_axis: bool = False
    class_axis: int = -1  # This is where the caller had the axis that is last here.
    source: Any = None  # This is what the caller gave, which may have a pandas index.

    @classmethod
    def read(cls, name: str, value: object) -> "Column":
        array = to_numpy(name, value)
        return cls(name, array.reshape(-1), array.shape, None, 1, False, -1, value)

    @classmethod
    def of(cls, name: str, array: NDArray[Any]) -> "Column":
        """As `read`, for an array that has been through `to_numpy` already."""
        return cls(name, array.reshape(-1), array.shape)

    @property
    def rows(self) -> int:
        return len(self.values) // self.width

    @property
    def row_shape(self) -> tuple[int, ...]:
        return (self.width,) if self.has_class_axis else ()

    @property
    def shape_of_rows(self) -> tuple[int, ...]:
        return self.shape[:-1] if self.has_class_axis else self.shape

    def keep(self, rows: NDArray[np.intp]) -> "Column":
        positions = rows if self.positions is None else self.positions[rows]
        values = self.values.reshape(-1, self.width).take(rows, axis=0).reshape(-1)
        return self._replace(values=values, positions=positions)

    def as_cells(self) -> "Column":
        """The same column, with every value as a row of its own."""
        if self.positions is None:
            return self._replace(width=1)
        cells = self.positions[:, None] * self.width + np.arange(self.width)
        return self._replace(positions=cells.reshape(-1), width=1)

    def require_shape_of(self, other: "Column", remedy: str) -> None:
        """The shapes must be equal, but for a last axis of length 1 and `other`'s class axis."""
        own, theirs = self.shape, other.shape_of_rows
        if own != theirs and own != (*theirs, 1) and theirs != (*own, 1):
            raise ValueError(
                f"{self.name} has shape {self.shape}, but {other.name} has shape {other.shape}. "
                + remedy
            )
        self._require_order_of(other)

    def _require_order_of(self, other: "Column") -> None:
        """Refuses one pandas index in two orders. pandas would pair by index, NumPy by position."""
        if not (hasattr(self.source, "iloc") and hasattr(other.source, "iloc")):
            return
        own, theirs = self.source.index, other.source.index
        if own.equals(theirs) or own.nlevels != theirs.nlevels:
            return
        if own.isin(theirs).all() and theirs.isin(own).all():
            raise ValueError(
                f"{self.name} has the index of {other.name} in another order. Pair the rows by "
                "index with sort_index() on both, or by position with to_numpy() on one."
            )

    def spread_over(self, rows: "Column") -> "Column":
        """This column's value for each row that counts, or the single value that they all share.

        If the rows have several axes, those under one entry of the first axes share a value.
        """
        shape = rows.shape_of_rows
        own = self.shape[:-1] if self.shape == (*shape, 1) else self.shape
        if own != shape[: len(own)]:
            raise ValueError(
                f"{self.name} has shape {self.shape}, but {rows.name} has shape {rows.shape}. "
                "Pass one for all rows, or one for each entry of the first axis."
            )
        self._require_order_of(rows)
        sharing = math.prod(shape[len(own) :])
        if not rows.rows:
            return self.keep(np.empty(0, np.intp))
        if not own or (sharing == 1 and rows.positions is None):
            return self
        counted = np.arange(rows.rows) if rows.positions is None else rows.positions
        return self.keep(counted // sharing)

    def refuse(self, at: int, problem: str, kind: type[Exception] | None = None) -> NoReturn:
        """Raise, naming the argument, the position and the value of `values[at]`."""
        row, offset = divmod(at, self.width)
        flat = at if self.positions is None else self.positions[row] * self.width + offset
        place = list(np.unravel_index(flat, self.shape)) if self.shape else []
        if self.class_axis != -1:
            place.insert(self.class_axis, place.pop())
        index = ", ".join(map(str, place))
        value = self.values.item(at)
        kind = kind or (TypeError if isinstance(value, Unusable) else ValueError)
        subject = f"{self.name}[{index}]" if index else self.name
        raise kind(f"{subject} is {shown(value)}: {problem}")


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns at the user's line, however many of the library's own calls lie between."""
    level = 1
    while str(sys._getframe(level - 1).f_globals.get("__package__")).startswith("streameval._"):
        level += 1
    warnings.warn(message, category, stacklevel=level)
