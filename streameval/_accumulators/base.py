"""The one accumulator, which runs any aggregator. It owns the lock and the shared methods."""

import operator
import os
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from types import MappingProxyType
from typing import Any, Generic, Literal, Self, cast

import numpy as np

from streameval._accumulators.aggregator import Aggregator, Codec, Keywords, Rename
from streameval._accumulators.buffer import Buffer, Snapshot, Step
from streameval._accumulators.loading import SAVED_KINDS, from_bytes
from streameval._inputs.batch import Batch
from streameval._inputs.column import shown
from streameval._inputs.labels import KnownLabels
from streameval._reports.layout import Report
from streameval._saving.archive import Record, pack_record, write_atomically

NO_KEYWORDS: Keywords = MappingProxyType({})
_STATE_KEY = "streameval"
# `torch.compile` passes over a function that is given no array, and then traces the calls inside
# it. With this among its arguments, `_update` is always traced itself, and so can step aside.
_AN_ARRAY = np.empty(0)
# This becomes torch's own function once that is at hand, which saves finding it for each event.
_is_compiling: Callable[[], bool] | None = None
_UNCOMPILED: dict[object, Callable[..., None]] = {}
# A forked child gives each of these accumulators a new lock.
_LIVING: "weakref.WeakValueDictionary[int, Accumulator[Any]]" = weakref.WeakValueDictionary()


class Accumulator(Generic[Report]):
    """The methods that every accumulator and wrapper has.

    A call that raises has changed nothing, and one that is interrupted has happened wholly or
    not at all. Threads can share an accumulator, and a signal handler can read or save it.
    """

    _why_no_merge: str | None = None
    _buffer: Buffer
    _lock: "threading.RLock"  # Appending a row and reading need no lock.

    def __init_subclass__(cls, runs: type[Codec[Any]] | None = None) -> None:
        super().__init_subclass__()
        if runs is not None:
            SAVED_KINDS[runs.name] = cls

    def __init__(self, aggregator: Aggregator[Any]) -> None:
        self._start(Buffer(aggregator, aggregator.empty(), aggregator.first_known))

    def _start(self, buffer: Buffer) -> Self:
        self._buffer, self._lock = buffer, threading.RLock()
        _LIVING[id(self)] = self
        return self

    @classmethod
    def _of(cls, snapshot: Snapshot) -> Self:
        return cls.__new__(cls)._start(Buffer(*snapshot))

    @property
    def _codec(self) -> Any:
        return self._buffer.aggregator

    def _known(self) -> KnownLabels:
        return self._buffer.known

    def _snapshot(self) -> Snapshot:
        buffer = self._buffer
        return Snapshot(buffer.aggregator, buffer.state(), buffer.known)

    def _update(
        self, y: Any, output: Any, weight: Any, columns: Keywords, _: object = _AN_ARRAY
    ) -> None:
        if _is_compiling() if _is_compiling else "torch._dynamo" in sys.modules:
            return _uncompiled(Accumulator._update)(self, y, output, weight, columns)
        if self._buffer.rows.take(y, output, weight):
            return
        buffer = self._buffer
        if buffer.rows.is_full and len(buffer.rows):
            self._change(lambda: [self._replacing(self._buffer.with_batch(None, self._known()))])
            if (buffer := self._buffer).rows.take(y, output, weight):
                return
        rows = buffer.aggregator.check_plain(y, output, weight, columns, known := buffer.known)
        if (type(rows) is Batch and not buffer.reserves_bytes(rows)) or not buffer.rows.append(
            rows
        ):
            self._change(self._adding, y, output, weight, columns, (rows, known))

    def _change(self, prepare: Callable[..., Sequence[Step]], *arguments: Any) -> None:
        """Makes any change but a plain append. `prepare` does all that can fail, to no effect."""
        call_untraced(Accumulator._commit, self, prepare, arguments)

    def _commit(self, prepare: Callable[..., Sequence[Step]], arguments: Sequence[Any]) -> None:
        with self._lock:
            while True:
                version = self._version()
                steps = prepare(*arguments)
                # The lock keeps other threads out, but not this thread's own signal handlers.
                if self._version() == version:
                    deque(map(operator.call, steps), maxlen=0)  # No Python runs between the steps.
                    return

    def _version(self) -> tuple[object, ...]:
        """This differs after any change that would make prepared steps out of date."""
        return self._buffer, self._buffer.known

    def _replacing(self, buffer: Buffer) -> Step:
        return partial(setattr, self, "_buffer", buffer)

    def _adding(
        self, y: Any, output: Any, weight: Any, columns: Keywords, plain: Any = (None, None)
    ) -> Sequence[Step]:
        """Checks the rows, and gives the step that adds them.

        If the caller has asked `check_plain`, `plain` has its answer and the labels known then.
        """
        aggregator, known = self._codec, self._known()
        rows, known_then = plain
        if known_then != known:
            rows = aggregator.check_plain(y, output, weight, columns, known)
        if rows is None:
            rows, known, _ = aggregator.check(y, output, weight, columns, known)
            if not rows.rows:
                return []
        return [self._adding_checked(rows, known)]

    def _adding_checked(self, rows: Any, known: KnownLabels) -> Step:
        """The step that adds an event or a batch."""
        buffer = self._buffer
        return buffer.appending(rows, known) or self._replacing(
            buffer.with_batch(rows if isinstance(rows, Batch) else Batch.of([rows]), known)
        )

    def _restoring(self, snapshot: Snapshot) -> Sequence[Step]:
        """A row that a thread appends meanwhile goes to the old buffer, as if it came first."""
        codec, state, known = snapshot
        return [self._replacing(Buffer(self._codec.respelled([codec]), state, known))]

    def _restore(self, snapshot: Snapshot) -> None:
        """Replaces all rows by those of an accumulator with the same settings."""
        self._change(self._restoring, snapshot)

    def _rename_classes(self, rename: Rename) -> None:
        """Gives new names to the classes that were found. Those with one name become one."""
        codec, state, known = self._snapshot()
        names = [rename(known.least_class)]

        def noted(name: Any) -> Any:
            names.append(rename(name))
            return names[-1]

        state = codec.renamed(state, lru_cache(None)(noted))
        self._restore(Snapshot(codec, state, known._replace(least_class=min(names))))

    def _blank(self) -> Snapshot:
        codec = self._codec
        return Snapshot(codec, codec.empty(), codec.first_known)

    def compute(self) -> Report:
        """The report of the rows so far.

        Returns:
            An immutable report, which later updates never change.

        Warns:
            ScoreScaleWarning: The scores are declared as logits, but look like probabilities.

        Cost:
            What counting the rows since the last call costs. It sorts nothing: the first ranking
            metric that is read does that, for the new rows only.

        Examples:
            >>> import streameval as se
            >>> metrics = se.BinaryMetrics()
            >>> metrics.update([0, 1, 1], [0.2, 0.4, 0.9])
            >>> metrics.compute().recall
            0.5
        """
        running = self._buffer.running
        if running is not None and (followed := running.read()) is not None:
            return followed  # type: ignore[no-any-return]
        return self._buffer.report()  # type: ignore[no-any-return]

    def evaluate(self, *rows: Any, **keywords: Any) -> Report:
        """The report of just these rows. This accumulator does not change.

        Args:
            *rows: The labels, and the scores or predicted labels, as `update` takes them.
            **keywords: As for `update`. A `LabelJoin` takes those of the accumulator it feeds.

        Returns:
            What `compute` would give if these were the only rows.

        Raises:
            TypeError: As for `update`.
            ValueError: As for `update`.

        Cost:
            That of `update` and `compute`.

        Examples:
            >>> import streameval as se
            >>> se.BinaryMetrics().evaluate([0, 1], [0.2, 0.9]).roc_auc
            1.0
        """
        fresh = self._evaluator()
        fresh.update(*rows, **keywords)
        return cast(Report, fresh.compute())

    def _evaluator(self) -> Any:
        return self.empty()

    @property
    def nbytes(self) -> int:
        """The bytes held in arrays and buffers, waiting rows included. O(parts).

        Examples:
            >>> import numpy as np, streameval as se
            >>> metrics = se.BinaryMetrics()
            >>> metrics.update(np.zeros(10**6), np.full(10**6, 0.5))
            >>> metrics.nbytes < 1000
            True
        """
        return self._buffer.nbytes

    def merge(self, *others: Self) -> Self:
        """Adds the others' rows to this accumulator.

        Args:
            *others: Accumulators of this class and with these settings. They do not change.

        Returns:
            This accumulator. For a new one, use `+` or `sum`.

        Raises:
            TypeError: One is of another class, or this is a `Rolling` or a `LabelJoin`.
            ValueError: The settings differ, the labels do not go together, or a limit is passed.

        Cost:
            About as much as the others' rows, now or at the next read.

        Examples:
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
        self._change(lambda: [self._replacing(self._buffer.merged([o._buffer for o in others]))])
        return self

    def _require_mergeable(self) -> None:
        if self._why_no_merge is not None:
            raise TypeError(f"a {self._codec.name} cannot merge: {self._why_no_merge}")

    def _require_alike(self, other: object, action: str, source: str) -> None:
        codec = self._codec
        if not isinstance(other, Accumulator) or other._codec.name != codec.name:
            raise TypeError(
                f"cannot {action}: {source} is a {type(other).__name__}, not a "
                f"{codec.name}. Pass each accumulator on its own, all of one class."
            )
        theirs = other._codec.settings
        for name, value in codec.settings.items():
            if theirs[name] is value or theirs[name] == value:
                continue
            # A setting may say for itself that rows with another value can join these.
            if not (hasattr(value, "admits") and value.admits(theirs[name], action == "merge")):
                place, here, there = _first_difference(name, value, theirs[name])
                raise ValueError(
                    f"cannot {action}: {place} is {shown(here)} here, but {shown(there)} in "
                    f"{source}. Build both with the same settings, as empty() does."
                )

    def __add__(self, other: Self) -> Self:
        if not isinstance(other, Accumulator):
            return NotImplemented
        return self.copy().merge(other)

    def __radd__(self, other: Literal[0]) -> Self:
        """`sum` starts from 0."""
        return self.copy() if isinstance(other, int) and other == 0 else NotImplemented

    def reset(self) -> None:
        """Forgets every row, and keeps the settings.

        Cost:
            O(1).

        Examples:
            >>> import streameval as se
            >>> metrics = se.BinaryMetrics()
            >>> metrics.update(1, 0.9)
            >>> metrics.reset()
            >>> metrics.compute().n
            0
        """
        self._restore(self._blank())

    def empty(self) -> Self:
        """A new accumulator with the same settings.

        Returns:
            An accumulator of this class, with no rows.

        Cost:
            O(1).

        Examples:
            >>> import streameval as se
            >>> se.BinaryMetrics(threshold=0.9).empty()
            BinaryMetrics(threshold=0.9)
        """
        return self._of(self._blank())

    def copy(self) -> Self:
        """A new accumulator with the same settings and rows.

        Returns:
            An independent accumulator: a change to either never shows in the other.

        Cost:
            The two share their immutable state, and only the few rows that wait are copied. A
            `LabelJoin` copies its events.

        Examples:
            >>> import streameval as se
            >>> metrics = se.BinaryMetrics()
            >>> twin = metrics.copy()
            >>> twin.update(1, 0.9)
            >>> twin == metrics
            False
        """
        return self._copy()

    def _copy(self) -> Self:
        return self.__new__(type(self))._start(self._buffer.copy())

    def to_bytes(self) -> bytes:
        """The whole state, with its settings.

        Returns:
            Bytes for `from_bytes`, which every later release can read.

        Cost:
            One sweep of the histograms, once their new rows are sorted.

        Examples:
            >>> import streameval as se
            >>> metrics = se.BinaryMetrics(max_bins=4096)
            >>> metrics.update([0, 1], [0.2, 0.9])
            >>> se.from_bytes(metrics.to_bytes()) == metrics
            True
        """
        return pack_record(self._record(self._snapshot()))

    @staticmethod
    def _record(snapshot: Snapshot, notes: Mapping[str, Any] = NO_KEYWORDS) -> Record:
        """`notes` are further fields, such as the command's, which loading passes over."""
        codec, state, known = snapshot
        fields, arrays = codec.encode_whole(state, known)
        return Record(codec.name, codec.saved_arguments(), {**fields, **notes}, arrays)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes `to_bytes()` to a file, for `load`. If that fails, the old file stays whole.

        Args:
            path: The file to create or replace.

        Raises:
            OSError: The file cannot be written.
            ValueError: The path names a join's store, or something other than a regular file.

        Cost:
            That of `to_bytes`, and a wait for the disk.

        Examples:
            >>> import pathlib, tempfile, streameval as se
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     se.BinaryMetrics().save(pathlib.Path(folder, "state"))
            ...     se.load(pathlib.Path(folder, "state"))
            BinaryMetrics()
        """
        self._before_saving()
        write_atomically(path, self.to_bytes())

    def _before_saving(self) -> None:
        """Only a join with a store has something to do here."""

    def state_dict(self) -> dict[str, bytes]:
        """The state, for a training checkpoint.

        Returns:
            A dictionary for `load_state_dict`. It survives `torch.load(weights_only=True)`.

        Cost:
            That of `to_bytes`.

        Examples:
            >>> import streameval as se
            >>> list(se.BinaryMetrics().state_dict())
            ['streameval']
        """
        return {_STATE_KEY: self.to_bytes()}

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Replaces all rows by the saved ones.

        Args:
            state_dict: What `state_dict()` returned, for the same class and settings.

        Raises:
            TypeError: It is no mapping, or is from another class.
            ValueError: It is foreign or damaged, or its settings differ.

        Cost:
            That of `from_bytes`.

        Examples:
            >>> import streameval as se
            >>> metrics, resumed = se.BinaryMetrics(), se.BinaryMetrics()
            >>> metrics.update(1, 0.9)
            >>> resumed.load_state_dict(metrics.state_dict())
            >>> resumed == metrics
            True
        """
        if not isinstance(state_dict, Mapping) or _STATE_KEY not in state_dict:
            kind = ValueError if isinstance(state_dict, Mapping) else TypeError
            raise kind(
                f"state_dict is foreign: it is no mapping with the key {_STATE_KEY!r}. "
                "Pass what state_dict() returned."
            )
        self._restore(self._adopted(from_bytes(state_dict[_STATE_KEY]), "load", "state_dict"))

    def _adopted(self, saved: "Accumulator[Any]", action: str, source: str) -> Snapshot:
        """The saved rows, if this accumulator can go on from them."""
        self._require_alike(saved, action, source)
        return saved._snapshot()

    def __reduce__(self) -> tuple[Any, ...]:
        return from_bytes, (self.to_bytes(),)

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Accumulator) or type(other) is not type(self):
            return NotImplemented
        if self is other:
            return True
        (codec, state, known), theirs = self._snapshot(), other._snapshot()
        is_alike = codec.settings == theirs.codec.settings and known == theirs.known
        return is_alike and bool(codec.same(state, theirs.state))

    def __repr__(self) -> str:
        return type(self).__name__ + repr(self._codec).removeprefix(self._codec.name)


def call_untraced(function: Callable[..., None], *arguments: Any, _: object = _AN_ARRAY) -> None:
    """Calls the function, outside the graph if `torch.compile` is tracing the caller."""
    if _is_compiling() if _is_compiling else "torch._dynamo" in sys.modules:
        function = _uncompiled(function)
    function(*arguments)


def _uncompiled(function: Callable[..., None]) -> Callable[..., None]:
    """The function as `torch.compile` leaves it alone, since torch cannot trace our checks."""
    global _is_compiling
    if function not in _UNCOMPILED:
        compiler = sys.modules["torch"].compiler
        _is_compiling, _UNCOMPILED[function] = (
            compiler.is_dynamo_compiling,
            compiler.disable(function),
        )
    return _UNCOMPILED[function]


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


def _renew_locks() -> None:
    """A forked child has only one thread, so a lock that another one held would never come free."""
    for accumulator in list(_LIVING.values()):
        accumulator._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_locks)
