"""The wrapper that joins predictions with labels that come apart from them."""

import os
import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any, Literal, Self, cast

from streameval._accumulators.base import Accumulator, call_untraced
from streameval._accumulators.buffer import Snapshot, Step
from streameval._accumulators.loading import accumulator_of, rebuild
from streameval._core.constants import NO_TIME
from streameval._core.matcher import Entry, Tick
from streameval._core.singles import SingleEvents
from streameval._inputs.column import shown
from streameval._inputs.labels import KnownLabels
from streameval._inputs.times import LATEST, Duration, Times, latest_allowed, read_time
from streameval._join.backlog import Backlog, MemoryBacklog
from streameval._join.codec import Joining, JoinState
from streameval._join.events import EventReader
from streameval._join.feeding import Feeds
from streameval._join.matching import JoinStats
from streameval._join.store import Store
from streameval._reports.layout import Report
from streameval._wrappers.time_window import TimeWindow


class OtherSettingsError(TypeError, ValueError):
    """A store was written by a join of another kind, or with other settings."""


class LabelJoin(Accumulator[Report], runs=Joining):
    """Feeds an accumulator the rows whose prediction and label have both come, in either order.

    It cannot merge: shard the stream by id, and merge what the joins feed.

    Args:
        accumulator: Any accumulator or other wrapper. It is fed itself, not a copy of it.
        max_wait: How long an event waits for its other half, in the stream's own time. Seconds,
            a `timedelta`, or text such as "2h".
        max_pending: The most predictions that wait, and the most labels. The oldest are given up
            to make room. None and "auto" are no cap, so that no row is lost.
        unlabelled: A `ScoreDistribution`, or a wrapper of one, that gets each prediction at once.
        default_label: A prediction with no label after `max_wait` counts with this one.
        keep: With "last", a later label corrects an earlier one. With that or a default label,
            every row counts only once `max_wait` has passed.
        store: An SQLite file that keeps the waiting events. If it exists, the join and its
            accumulators resume from its last `checkpoint`.

    Raises:
        TypeError: `accumulator` is not one or is a join, or a setting is of the wrong kind.
        ValueError: A setting is out of range, rows would settle too late for the window, or the
            store is foreign or has other settings.
        OSError: The store cannot be opened, or another join has it.

    Cost:
        A few hundred bytes for each waiting event, and for each id matched within `max_wait`.
        With a store they are on disk, and batches are much quicker than single events.

    Examples:
        >>> import streameval as se
        >>> join = se.LabelJoin(se.BinaryMetrics(), max_wait="2h")
        >>> join.predict(["a", "b", "c"], [0.9, 0.2, 0.4], time=0)
        >>> join.label(["b", "a"], [0, 1])
        >>> join.advance(3 * 3600)
        >>> join.compute().roc_auc, join.stats.expired
        (1.0, 1)
    """

    _why_no_merge = (
        "a prediction and its label must reach the same one. Shard the stream by id, and merge "
        "the accumulators that the joins feed."
    )
    _fed: Accumulator[Report]
    _unlabelled: Accumulator[Any] | None
    _arrivals: Accumulator[Any] | None
    _backlog: Backlog
    _singles: SingleEvents | None = None

    def __init__(
        self,
        accumulator: Accumulator[Report],
        max_wait: Duration,
        max_pending: int | Literal["auto"] | None = "auto",
        *,
        unlabelled: Accumulator[Any] | None = None,
        default_label: Any = None,
        keep: Literal["first", "last"] = "first",
        store: str | os.PathLike[str] | None = None,
    ) -> None:
        if isinstance(max_pending, str) and max_pending == "auto":
            max_pending = None
        codec = Joining.checked(accumulator, max_wait, max_pending, unlabelled, default_label, keep)
        self._begin(codec, codec.empty(), codec.first_known, accumulator, unlabelled)
        if store is not None:
            self._open(Store(os.fspath(store), codec.rules, codec.first_known))

    def _begin(
        self, codec: Joining, state: JoinState, known: KnownLabels, fed: Any, unlabelled: Any
    ) -> Self:
        self._arguments, self._max_future = codec.arguments, codec.max_future
        self._feeds = Feeds(fed, unlabelled, state.arrivals and Accumulator._of(state.arrivals))
        self._fed, self._unlabelled, self._arrivals = self._feeds
        self._backlog = MemoryBacklog(codec.rules, state.matching, known)
        return self

    @classmethod
    def _of(cls, snapshot: Snapshot) -> Self:
        codec, state, known = snapshot
        fed, unlabelled = (part and accumulator_of(part) for part in (state.fed, state.unlabelled))
        return cls.__new__(cls)._begin(codec, state, known, fed, unlabelled)

    def _open(self, store: Store) -> None:
        try:
            if store.saved is not None:
                earlier = rebuild(store.saved)
                try:
                    saved = self._adopted(earlier, "resume", shown(store.path))
                except (TypeError, ValueError) as error:
                    raise OtherSettingsError(*error.args) from None
                for own, part in zip(self._parts[:2], saved.state.parts, strict=False):
                    if own:
                        _require_no_loss(own, part, store.path)
                self._restore(saved)
                with store:
                    store.resume(saved.state.matching, saved.known)
            self._backlog = store
            self.checkpoint()
        except BaseException:
            store.close()
            raise
        # The store must be closed when the join is collected. A finalizer that referred to the join
        # would keep it alive, and so it gets a twin that shares all that the join holds.
        twin = self.__new__(type(self))
        twin.__dict__.update(self.__dict__)
        weakref.finalize(self, twin.close)

    def _adopted(self, saved: Any, action: str, source: str) -> Snapshot:
        """The saved join, with this one's `max_pending`, and its `unlabelled` if it had none."""
        if not isinstance(saved, LabelJoin):
            self._require_alike(saved, action, source)
        (theirs, state, known), own = saved._snapshot(), self._codec
        arguments = theirs.arguments | {"max_pending": own.arguments["max_pending"]}
        if state.unlabelled is None:
            arguments["unlabelled"] = own.arguments["unlabelled"]
            state = state._replace(unlabelled=own.empty().unlabelled)
        codec = Joining(arguments)
        self._require_alike(self._of(Snapshot(codec, codec.empty(), known)), action, source)
        if (most := max(state.matching.waiting)) > own.rules.max_pending:
            raise ValueError(
                f"cannot {action}: {most:,} events wait in {source}, past max_pending. Raise that."
            )
        return Snapshot(codec, state, known)

    @property
    def _parts(self) -> tuple[Any, ...]:
        """The accumulators that change with the join, as in `JoinState.parts`."""
        if (arrivals := self._arrivals) is not None:
            own, fed = (part._codec.settings.get("history") for part in (arrivals, self._fed))
            if own != fed:  # A merge has given the window periods, and so the counts need them too.
                arrivals._restore(arrivals._snapshot()._replace(codec=self._codec.arrival_counts()))
        return self._feeds

    @property
    def _lock(self) -> "threading.RLock":  # type: ignore[override]
        """The join and the accumulator that it feeds change in one step, and so share a lock."""
        return self._fed._lock

    def _change(self, prepare: Callable[..., Sequence[Step]], *arguments: Any) -> None:
        with self._lock, (self._unlabelled or self._fed)._lock, self._backlog:
            super()._change(prepare, *arguments)

    @property
    def _codec(self) -> Joining:
        unlabelled = self._unlabelled and self._unlabelled._codec
        return Joining(
            self._arguments | {"accumulator": self._fed._codec, "unlabelled": unlabelled}
        )

    def _known(self) -> KnownLabels:
        """It includes what rows from elsewhere have taught the accumulator, so no match fails."""
        own, theirs = self._backlog.known, self._fed._known()
        return own if own == theirs else self._fed._codec.task.shared([own, theirs])

    def _snapshot(self, with_events: bool = True) -> Snapshot:
        with self._lock, self._backlog as backlog:
            while True:
                version = self._version()
                matching = backlog.snapshot() if with_events else backlog.without_events()
                parts = [part and part._snapshot() for part in self._parts]
                if self._version() == version:  # A signal handler may have added events.
                    return Snapshot(self._codec, JoinState(matching, *parts), self._known())

    def _evaluator(self) -> Any:
        return self._fed.empty()

    def _copy(self) -> Self:
        return self._of(self._snapshot())

    def _version(self) -> tuple[object, ...]:
        unlabelled = self._unlabelled and self._unlabelled._version()
        return self._backlog.version, self._fed._version(), unlabelled

    def _restoring(self, snapshot: Snapshot) -> Sequence[Step]:
        _, state, known = snapshot
        steps = self._backlog.restoring(state.matching, known)
        steps.append(partial(setattr, self, "_singles", None))  # It would keep the old rows alive.
        for own, part in zip(self._parts, state.parts, strict=True):
            steps += own._restoring(part) if own else ()
        return steps

    def _add_events(
        self, leeway: int | None, read: Callable[..., Iterable[Entry]], *arguments: Any
    ) -> None:
        """Adds the events that `read`, a method of `EventReader`, makes of the arguments.

        The stream's time is first set back if it is over `leeway` ahead of the clock.
        """
        self._change(self._adding_events, leeway, read, arguments)
        # The call may have shown a new label or filled a buffer, and so the shortcut starts afresh.
        with self._lock:
            self._singles = self._feeds.single_events(self._backlog)

    def _adding_events(
        self, leeway: int | None, read: Callable[..., Iterable[Entry]], arguments: Sequence[Any]
    ) -> list[Step]:
        backlog = self._backlog
        reader = EventReader(self._fed._codec, self._known(), backlog.example_id, self._max_future)
        steps = backlog.adding(read(reader, *arguments), latest_allowed(leeway), self._feeds.adding)
        if reader.known is not backlog.known or reader.example_id is not backlog.example_id:
            steps.append(backlog.assigning(known=reader.known, example_id=reader.example_id))
        return steps

    @property
    def accumulator(self) -> Any:
        """The accumulator that the join feeds."""
        return self._fed

    @property
    def unlabelled(self) -> Any:
        """The accumulator that gets each prediction at once, or None."""
        return self._unlabelled

    def predict(
        self, id: Any, score: Any, *, time: Any = None, sample_weight: Any = None, **columns: Any
    ) -> None:
        """Adds one prediction or a batch.

        Args:
            id: Text, a number or a UUID, which the label will have too.
            score: What the accumulator takes for one row, for each id.
            time: When it was made, which its row is filed under. It defaults to the clock.
            sample_weight: The row's weight.
            **columns: `key` for a `Sliced`, and `baseline` for a `Paired`.

        Raises:
            TypeError: A keyword is missing or has no use, or a value is of the wrong kind.
            ValueError: An id, score, weight, key or time is invalid. No event is then added.

        Cost:
            O(1) for each, or O(log pending) if its time is out of order.

        Examples:
            >>> import streameval as se
            >>> join = se.LabelJoin(se.Sliced(se.BinaryMetrics()), max_wait="2h")
            >>> join.predict("order 1", 0.9, key="FR")
            >>> join.stats.pending
            1
        """
        call_untraced(LabelJoin._predict, self, id, score, time, sample_weight, columns)

    def _predict(self, id: Any, score: Any, time: Any, weight: Any, columns: Any) -> None:
        # A stream that has run ahead of the clock is set back. Without `max_future`, that is only
        # right if it takes its times from the clock.
        leeway = self._max_future
        if leeway is None and time is None:
            leeway = self._backlog.rules.max_wait
        singles, allowed = self._singles, latest_allowed(leeway)
        if singles is None or not singles.predict(id, score, time, weight, columns, allowed):
            self._add_events(leeway, EventReader.predictions, id, score, time, weight, columns)

    def label(self, id: Any, y: Any, *, time: Any = None) -> None:
        """Adds one label or a batch.

        Args:
            id: The id that the prediction has, or will have.
            y: What the accumulator takes as one row's label, for each id.
            time: When it came. It defaults to the stream's own time, the latest so far.

        Raises:
            TypeError: A value is of the wrong kind.
            ValueError: An id, label or time is invalid. No event is then added.

        Cost:
            O(1) for each, or O(log pending) if its time is out of order.

        Examples:
            >>> import streameval as se
            >>> join = se.LabelJoin(se.BinaryMetrics(), max_wait="2h")
            >>> join.label("order 1", 1)
            >>> join.predict("order 1", 0.9)
            >>> join.compute().tp
            1
        """
        call_untraced(LabelJoin._label, self, id, y, time)

    def _label(self, id: Any, y: Any, time: Any) -> None:
        allowed = LATEST if time is None else latest_allowed(self._max_future)
        if (singles := self._singles) is None or not singles.label(id, y, time, allowed):
            self._add_events(None, EventReader.labels, id, y, time)

    def advance(self, now: Any) -> None:
        """Moves the stream's time on, so that overdue events expire or settle.

        Args:
            now: The new time. One that is not later changes nothing.

        Raises:
            ValueError: `now` is no time.

        Cost:
            At most O(log pending) for each event that expires.

        Examples:
            >>> import streameval as se
            >>> join = se.LabelJoin(se.BinaryMetrics(), max_wait=60)
            >>> join.predict("order 1", 0.9, time=0)
            >>> join.advance(61)
            >>> join.stats.expired
            1
        """
        tick = Tick(read_time("now", now, self._fed._codec.zone))
        call_untraced(LabelJoin._add_events, self, None, lambda _: [tick])

    def compute(self, now: Any = None) -> Report:
        """The report of the accumulator that it feeds.

        Args:
            now: When to read a `TimeWindow`. It defaults to the stream's time.

        Returns:
            An immutable report, which later events never change.

        Raises:
            TypeError: `now` is given, but the join feeds no `TimeWindow`.

        Cost:
            That of the accumulator's `compute`.

        Examples:
            >>> import streameval as se
            >>> se.LabelJoin(se.BinaryMetrics(), max_wait="2h").compute().n
            0
        """
        fed: Any = self._fed
        if not isinstance(fed, TimeWindow):
            if now is not None:
                raise TypeError("now was given, but the join feeds no TimeWindow. Leave it out.")
            return self._fed.compute()
        own = self._latest()
        return cast(
            Report, fed._read_from(own) if now is None and own is not None else fed.compute(now)
        )

    def _miss(self, times: Times) -> None:
        """Counts predictions that were lost to bad lines. The join must feed a window."""
        with self._lock:
            TimeWindow._miss(self._arrivals, times)  # type: ignore[arg-type]

    def _latest(self) -> int | None:
        now = self._backlog.now
        return None if now == NO_TIME else now

    @property
    def stats(self) -> JoinStats:
        """What has become of every event so far. O(1)."""
        return self._stats_at(NO_TIME)

    def _stats_at(self, now: int) -> JoinStats:
        """The counts as they would be after `advance(now)`."""
        with self._lock, self._backlog as backlog:
            matching = backlog.without_events()
            overdue = backlog.count_overdue(now) if now > matching.now else 0
            return matching.stats(backlog.rules, overdue)

    @property
    def nbytes(self) -> int:
        """The accumulators' bytes, and an estimate for the events and ids that are in memory."""
        with self._lock:
            return self._backlog.nbytes + sum(part.nbytes for part in self._parts if part)

    def checkpoint(self) -> None:
        """Makes the store durable. After a crash, opening it resumes from here.

        Raises:
            TypeError: The join has no store. Use `save`.
            OSError: The store cannot be written.

        Cost:
            It follows the events since the last checkpoint, and the size of the accumulators or
            of their changed panes. It does not follow the events that wait.

        Examples:
            >>> import pathlib, tempfile, streameval as se
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     join = se.LabelJoin(se.BinaryMetrics(), "30d", store=pathlib.Path(folder, "db"))
            ...     join.predict("order 1", 0.9)
            ...     join.checkpoint()
            ...     join.close()
        """
        if not isinstance(store := self._backlog, Store):
            raise TypeError("this join has no store to checkpoint. Use save(), or pass store=.")
        self._change(
            store.committing, lambda: self._record(self._snapshot(with_events=False), store.notes)
        )

    def close(self) -> None:
        """Checkpoints the store, if there is one, and lets go of it.

        That also happens when the join is collected, or Python ends normally.

        Raises:
            OSError: The store cannot be written.

        Cost:
            That of `checkpoint`.

        Examples:
            >>> import pathlib, tempfile, streameval as se
            >>> with tempfile.TemporaryDirectory() as folder:
            ...     for order in ("order 1", "order 2"):
            ...         path = pathlib.Path(folder, "db")
            ...         join = se.LabelJoin(se.BinaryMetrics(), "30d", store=path)
            ...         join.predict(order, 0.9)
            ...         join.close()
            >>> join.stats.pending
            2
        """
        if isinstance(store := self._backlog, Store):
            with self._lock:
                try:
                    if store.is_usable:
                        self.checkpoint()
                finally:
                    store.close()

    def _before_saving(self) -> None:
        if isinstance(self._backlog, Store):
            self.checkpoint()


def _require_no_loss(own: Accumulator[Any], saved: Snapshot, path: str) -> None:
    """Resuming replaces an accumulator's rows, which must lose none."""
    if own != own.empty() and own != own._of(saved):
        raise ValueError(
            f"cannot resume: {shown(path)} would replace the rows that {own!r} has already. "
            "Pass an empty accumulator, or a new store."
        )
