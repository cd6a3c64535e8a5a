"""What every accumulator does in the same way: locking, merging, copying and saving."""

import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal, Self, TypeVar

from streameval._accumulators.loading import SAVED_KINDS, from_bytes
from streameval._inputs.column import shown
from streameval._saving.container import Arrays, Record, pack_record
from streameval._saving.files import write_atomically

State = TypeVar("State")

_STATE_KEY = "streameval"


class Accumulator(ABC, Generic[State]):
    """A subclass supplies its settings and an immutable snapshot of its state.

    No call holds two accumulators' locks at once, so none can deadlock.
    """

    _saved_as: str
    _why_no_merge: str | None = None
    _arguments: dict[str, Any]  # As given: None stands for a default.
    _settings: dict[str, Any]  # With the defaults filled in.

    def __init_subclass__(cls, saved_as: str | None = None) -> None:
        super().__init_subclass__()
        if saved_as is not None:
            cls._saved_as, SAVED_KINDS[saved_as] = saved_as, cls

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._lock = threading.Lock()
        self._configure(arguments)
        self._restore(self._blank())

    @abstractmethod
    def _configure(self, arguments: dict[str, Any]) -> None:
        """Set `_arguments`, `_settings` and whatever follows from them."""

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

    @abstractmethod
    def _encode(self, state: State) -> tuple[dict[str, Any], Arrays]:
        """The state as JSON fields and arrays, the same for any two equal states."""

    @abstractmethod
    def _decode(self, fields: dict[str, Any], arrays: Arrays) -> State:
        """The reverse of `_encode`, or an error if no state can have given these."""

    def _snapshot(self) -> State:
        with self._lock:
            return self._settle()

    def merge(self, *others: Self) -> Self:
        """Add the others' rows to this accumulator and return it. The others do not change.

        Costs about as much as the rows of all but the largest, now or at the next read.

        >>> import streameval as se
        >>> first, second = se.BinaryMetrics(), se.BinaryMetrics()
        >>> first.update(0, 0.2)
        >>> second.update(1, 0.9)
        >>> first.merge(second).compute().roc_auc
        1.0
        """
        self._require_mergeable()
        for position, other in enumerate(others):
            self._require_alike(other, "merge", f"others[{position}]")
        states = [other._snapshot() for other in others]
        with self._lock:
            self._restore(self._combine([self._settle(), *states]))
            self._adopt_spelling(others)
        return self

    def _require_mergeable(self) -> None:
        if self._why_no_merge is not None:
            raise TypeError(f"a {self._saved_as} cannot merge: {self._why_no_merge}")

    def _require_alike(self, other: "Accumulator[Any]", action: str, source: str) -> None:
        if getattr(other, "_saved_as", None) != self._saved_as:
            raise TypeError(
                f"cannot {action}: {source} is a {type(other).__name__}, not a "
                f"{self._saved_as}. Pass each accumulator on its own, all of one class."
            )
        for name, value in self._settings.items():
            if other._settings[name] != value:
                place, here, there = _first_difference(name, value, other._settings[name])
                raise ValueError(
                    f"cannot {action}: {place} is {shown(here)} here, but {shown(there)} in "
                    f"{source}. Build both with the same settings, as empty() does."
                )

    def _adopt_spelling(self, others: Sequence["Accumulator[Any]"]) -> None:
        """A default that any part spelled out stays so, whatever the order of merging."""
        for other in others:
            if other._arguments != self._arguments:
                given = {name: v for name, v in other._arguments.items() if v is not None}
                self._configure(self._arguments | given)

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
        """A new accumulator with the same settings and no rows. O(1), or O(classes) if named.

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
        state = self._snapshot()
        twin = self.empty()
        twin._restore(state)
        return twin

    def to_bytes(self) -> bytes:
        """The whole state with its settings, for `from_bytes`. One sweep of the histogram.

        >>> import streameval as se
        >>> metrics = se.BinaryMetrics(max_bins=4096)
        >>> metrics.update([0, 1], [0.2, 0.9])
        >>> se.from_bytes(metrics.to_bytes()) == metrics
        True
        """
        fields, arrays = self._encode(self._snapshot())
        return pack_record(Record(self._saved_as, self._saved_arguments(), fields, arrays))

    def _saved_arguments(self) -> dict[str, Any]:
        return {
            name: {"kind": value._saved_as, "settings": value._saved_arguments()}
            if isinstance(value, Accumulator)
            else value
            for name, value in self._arguments.items()
        }

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `to_bytes()` to a file, for `load`. If that fails, the old file stays whole."""
        write_atomically(path, self.to_bytes())

    def state_dict(self) -> dict[str, bytes]:
        """The state for a checkpoint. It survives `torch.load(weights_only=True)`.

        >>> import streameval as se
        >>> metrics, resumed = se.BinaryMetrics(), se.BinaryMetrics()
        >>> metrics.update(1, 0.9)
        >>> resumed.load_state_dict(metrics.state_dict())
        >>> resumed == metrics
        True
        """
        return {_STATE_KEY: self.to_bytes()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replace all rows by those of a `state_dict()` with the same settings."""
        if not isinstance(state_dict, Mapping) or _STATE_KEY not in state_dict:
            kind = ValueError if isinstance(state_dict, Mapping) else TypeError
            raise kind(
                f"state_dict is foreign: it is no mapping with the key {_STATE_KEY!r}. "
                "Pass what state_dict() returned."
            )
        saved = from_bytes(state_dict[_STATE_KEY])
        self._require_alike(saved, "load", "state_dict")
        with self._lock:
            self._restore(saved._snapshot())
            self._adopt_spelling([saved])

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (self.to_bytes(),)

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

    def _shown_arguments(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in self._arguments.items()
            if value is not None and value is not False and value != ()
        }

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in self._shown_arguments().items())
        return f"{type(self).__name__}({', '.join(given)})"


def require_accumulator(name: str, value: object) -> None:
    if not isinstance(value, Accumulator):
        raise TypeError(
            f"{name} is {shown(value)}: it must be one accumulator, such as BinaryMetrics()."
        )


def require_mergeable(name: str, value: Any) -> None:
    require_accumulator(name, value)
    value._require_mergeable()


def _first_difference(name: str, here: object, there: object) -> tuple[str, object, object]:
    """Two long lists of names would look alike once shortened for a message."""
    if isinstance(here, tuple) and isinstance(there, tuple) and shown(here) == shown(there):
        for at, (own, other) in enumerate(zip(here, there, strict=False)):
            if own != other:
                return f"{name}[{at}]", own, other
        return f"len({name})", len(here), len(there)
    return name, here, there
