"""What every accumulator does in the same way: locking, merging, copying and comparing."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, Literal, Self, TypeVar

from streameval._inputs.column import shown

State = TypeVar("State")


class Accumulator(ABC, Generic[State]):
    """A subclass supplies its settings and an immutable snapshot of its state.

    No call holds two accumulators' locks at once, so none can deadlock.
    """

    def __init__(self, arguments: dict[str, Any], settings: dict[str, Any]) -> None:
        """`arguments` rebuild the accumulator; `settings` are the same with defaults filled in."""
        self._arguments = arguments
        self._settings = settings
        self._lock = threading.Lock()
        self._restore(self._blank())

    @abstractmethod
    def _blank(self) -> State:
        """The state with no rows."""

    @abstractmethod
    def _settle(self) -> State:
        """The state with every row so far. The caller holds the lock."""

    @abstractmethod
    def _restore(self, state: State) -> None:
        """Replace all rows by the state's. The caller holds the lock."""

    @abstractmethod
    def _combine(self, states: Sequence[State]) -> State:
        """The state with the rows of all, or an error if they do not go together."""

    @abstractmethod
    def _same(self, state: State, other: State) -> bool:
        """Whether both hold the same rows."""

    def _snapshot(self) -> State:
        with self._lock:
            return self._settle()

    def merge(self, *others: Self) -> Self:
        """Add the others' rows to this accumulator and return it. The others do not change.

        Costs about as much as the rows of all but the largest.

        >>> import streameval as se
        >>> first, second = se.BinaryMetrics(), se.BinaryMetrics()
        >>> first.update(0, 0.2)
        >>> second.update(1, 0.9)
        >>> first.merge(second).compute().roc_auc
        1.0
        """
        for position, other in enumerate(others):
            self._require_mergeable(position, other)
        states = [other._snapshot() for other in others]
        with self._lock:
            self._restore(self._combine([self._settle(), *states]))
        return self

    def _require_mergeable(self, position: int, other: Self) -> None:
        if type(other) is not type(self):
            raise TypeError(
                f"cannot merge others[{position}], a {type(other).__name__}, into a "
                f"{type(self).__name__}. Pass accumulators of one class, as in merge(*parts)."
            )
        for name, value in self._settings.items():
            if other._settings[name] != value:
                raise ValueError(
                    f"cannot merge: {name} is {shown(value)} here, but "
                    f"{shown(other._settings[name])} in others[{position}]. "
                    "Build every part with the same settings, as empty() does."
                )

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Accumulator):
            return NotImplemented
        return self.copy().merge(other)

    def __radd__(self, other: Literal[0]) -> Self:
        """`sum` starts from 0."""
        return self.copy() if isinstance(other, int) and other == 0 else NotImplemented

    def reset(self) -> None:
        """Forget every row and keep the settings. O(1).

        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update(1, 0.9)
        >>> metrics.reset()
        >>> metrics.compute().n
        0
        """
        with self._lock:
            self._restore(self._blank())

    def empty(self) -> Self:
        """A new accumulator with the same settings and no rows. O(1).

        >>> import streameval as se
        >>> se.BinaryMetrics(threshold=0.9).empty()
        BinaryMetrics(threshold=0.9)
        """
        return type(self)(**self._arguments)

    def copy(self) -> Self:
        """An independent accumulator with the same rows. Costs what `compute` does.

        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> twin = metrics.copy()
        >>> twin.update(1, 0.9)
        >>> twin == metrics
        False
        """
        twin = self.empty()
        twin._restore(self._snapshot())
        return twin

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Accumulator) or type(other) is not type(self):
            return NotImplemented
        return self is other or (
            self._settings == other._settings and self._same(self._snapshot(), other._snapshot())
        )

    def __repr__(self) -> str:
        given = (
            f"{name}={value!r}"
            for name, value in self._arguments.items()
            if value is not None and value is not False
        )
        return f"{type(self).__name__}({', '.join(given)})"
