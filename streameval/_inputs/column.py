"""One argument's values, flattened, that still know where the caller had them."""

import reprlib
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.arrays import Unusable, to_numpy

_shortener = reprlib.Repr()
_shortener.maxstring = _shortener.maxother = 80


def shown(value: object) -> str:
    """A value for a message: short, and with control characters escaped."""
    return _shortener.repr(value)


class Column(NamedTuple):
    name: str
    values: NDArray[Any]
    shape: tuple[int, ...]
    positions: NDArray[np.intp] | None = None  # Of the rows, once some have been dropped.
    width: int = 1  # Values in a row.
    has_class_axis: bool = False

    @classmethod
    def read(cls, name: str, value: object) -> "Column":
        return cls.of(name, to_numpy(name, value))

    @classmethod
    def of(cls, name: str, array: NDArray[Any]) -> "Column":
        """For an array that has been through `to_numpy`."""
        return cls(name, array.reshape(-1), array.shape)

    @property
    def rows(self) -> int:
        return len(self.values) // self.width

    @property
    def row_shape(self) -> tuple[int, ...]:
        return (self.width,) if self.has_class_axis else ()

    def keep(self, rows: NDArray[np.intp]) -> "Column":
        positions = rows if self.positions is None else self.positions[rows]
        values = self.values.reshape(-1, self.width).take(rows, axis=0).reshape(-1)
        return self._replace(values=values, positions=positions)

    def as_cells(self) -> "Column":
        """With every value as a row of its own."""
        if self.positions is None:
            return self._replace(width=1)
        cells = self.positions[:, None] * self.width + np.arange(self.width)
        return self._replace(positions=cells.reshape(-1), width=1)

    def require_shape_of(self, other: "Column", remedy: str) -> None:
        """The shapes must be equal, but for a last axis of length 1 and `other`'s class axis."""
        own, theirs = self.shape, other.shape[:-1] if other.has_class_axis else other.shape
        if own != theirs and own != (*theirs, 1) and theirs != (*own, 1):
            raise ValueError(
                f"{self.name} has shape {self.shape}, but {other.name} has shape {other.shape}. "
                + remedy
            )

    def refuse(self, at: int, problem: str, kind: type[Exception] = ValueError) -> NoReturn:
        """Raise, naming the argument, the position and the value of `values[at]`."""
        row, offset = divmod(at, self.width)
        flat = at if self.positions is None else self.positions[row] * self.width + offset
        index = ", ".join(map(str, np.unravel_index(flat, self.shape))) if self.shape else ""
        value = self.values.item(at)
        if isinstance(value, Unusable):
            kind = TypeError
        place = f"{self.name}[{index}]" if index else self.name
        raise kind(f"{place} is {shown(value)}: {problem}")
