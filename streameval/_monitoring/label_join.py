"""The wrapper that joins predictions with labels that come apart from them."""

import threading
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, Self, cast

from streameval._accumulators.aggregator import Rename
from streameval._accumulators.base import Accumulator
from streameval._accumulators.buffer import Snapshot, Step
from streameval._accumulators.loading import accumulator_of
from streameval._inputs.labels import KnownLabels
from streameval._inputs.settings import read_count
from streameval._inputs.times import (
    SECOND,
    Duration,
    latest_allowed,
    read_duration,
    read_time,
    to_seconds,
)
from streameval._monitoring.join_events import JoinEvents, as_update, read_labels, read_predictions
from streameval._monitoring.matching import NO_TIME, Entry, JoinStats, Matcher, Matching
from streameval._monitoring.saved_matching import decode_matching, encode_matching
from streameval._monitoring.time_window import TimeWindow
from streameval._monitoring.wrapper import JOIN, Nesting
from streameval._reports.layout import Report
from streameval._saving.fields import Arrays, Encoded, decode_parts, encode_parts, same_encoding


class JoinState(NamedTuple):
    fed: Snapshot
    matching: Matching = Matching()


class Joining(Nesting[JoinState]):
    """A join takes halves of rows and cannot merge, so it has a codec but is no aggregator."""

    name, level, inner_name = "LabelJoin", JOIN, "accumulator"

    @property
    def limits(self) -> tuple[int, int]:
        return round(self.arguments["max_wait"] * SECOND), self.arguments["max_pending"]

    def empty(self) -> JoinState:
        return JoinState(Snapshot(self.inner, self.inner.empty(), self.inner.first_known))

    def same(self, state: JoinState, other: JoinState) -> bool:
        (fields, parts), (other_fields, other_parts) = (
            encode_matching(side.matching, self.inner) for side in (state, other)
        )
        return (
            (state.fed.known, fields) == (other.fed.known, other_fields)
            and all(map(same_encoding, parts, other_parts))
            and self.inner.same(state.fed.state, other.fed.state)
        )

    def renamed(self, state: JoinState, rename: Rename) -> JoinState:
        def each(entry: Entry) -> Entry:
            """An entry's fourth field is its label, its prediction, or a pair of predictions."""
            held = entry[3]
            held = tuple(map(rename, held)) if type(held) is tuple else rename(held)
            return (*entry[:3], held, *entry[4:])

        (codec, fed, known), matching = state
        accumulator = accumulator_of(Snapshot(codec, fed, known))
        if known.least_class is not None:
            accumulator._rename_classes(rename)
        predictions, labels = (list(map(each, side)) for side in matching[2:4])
        matching = matching._replace(predictions=predictions, labels=labels)
        return JoinState(accumulator._snapshot(), matching)

    def encode(self, state: JoinState, known: KnownLabels) -> Encoded:
        fields, own = encode_matching(state.matching, self.inner)
        parts, arrays = encode_parts([self.inner.encode_whole(*state.fed[1:]), *own])
        return {**fields, "parts": parts}, arrays

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> tuple[JoinState, KnownLabels]:
        fed_part, *own = decode_parts(fields.get("parts"), arrays, 4)
        matching, known = decode_matching(fields, own, self.inner, *self.limits)
        fed = Snapshot(self.inner, *self.inner.decode_whole(*fed_part))
        return JoinState(fed, matching), self._shared([known, fed.known])


class LabelJoin(Accumulator[Report], runs=Joining):
    """Feeds an accumulator the rows whose prediction and label have both come, in either order.

    It cannot merge: shard the stream by id, and merge what the joins feed.

    Args:
        accumulator: Any accumulator or other wrapper. It is fed itself, not a copy of it.
        max_wait: How long an event waits for its other half, in the stream's own time. Seconds,
            a `timedelta`, or text such as "2h".
        max_pending: The most predictions that wait, and the most labels. The oldest make room.

    Raises:
        TypeError: `accumulator` is not one or is a join, or a setting is of the wrong kind.
        ValueError: A setting is out of range.

    Cost:
        A few hundred bytes for each waiting event, and for each id matched within `max_wait`.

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

    def __init__(
        self, accumulator: Accumulator[Report], max_wait: Duration, max_pending: int = 1_000_000
    ) -> None:
        arguments = {
            "accumulator": Joining.inner_of(accumulator),
            "max_wait": to_seconds(read_duration("max_wait", max_wait)),
            "max_pending": read_count("max_pending", max_pending, fewest=1),
        }
        self._begin(accumulator, Joining(arguments), Matching(), KnownLabels())

    def _begin(self, fed: Any, codec: Joining, matching: Matching, known: KnownLabels) -> Self:
        self._fed: Accumulator[Report] = fed
        self._arguments, self._matcher = codec.arguments, Matcher(*codec.limits, matching, known)
        return self

    @classmethod
    def _of(cls, snapshot: Snapshot) -> Self:
        codec, (fed, matching), known = snapshot
        return cls.__new__(cls)._begin(accumulator_of(fed), codec, matching, known)

    @property
    def _lock(self) -> "threading.RLock":  # type: ignore[override]
        """The two change in one step, so they share one lock."""
        return self._fed._lock

    @property
    def _codec(self) -> Joining:
        return Joining(self._arguments | {"accumulator": self._fed._codec})

    def _known(self) -> KnownLabels:
        """With what the accumulator has learnt from other sources, so that it refuses no match."""
        own, theirs = self._matcher.committed.known, self._fed._known()
        return own if own == theirs else self._fed._codec.task.shared([own, theirs])

    def _snapshot(self) -> Snapshot:
        with self._lock:
            state = JoinState(self._fed._snapshot(), self._matcher.snapshot())
            return Snapshot(self._codec, state, self._known())

    def _evaluator(self) -> Any:
        return self._fed.empty()

    def _copy(self) -> Self:
        return self._of(self._snapshot())

    def _version(self) -> tuple[object, ...]:
        return self._matcher, self._matcher.committed, *self._fed._version()

    def _restoring(self, snapshot: Snapshot) -> Sequence[Step]:
        _, (fed, matching), known = snapshot
        matcher = Matcher(*self._codec.limits, matching, known)
        return [*self._fed._restoring(fed), partial(setattr, self, "_matcher", matcher)]

    def _matching(
        self, read: Callable[..., JoinEvents], add: Any, max_future: int | None, *arguments: Any
    ) -> list[Step]:
        """Checks events with `read`, and passes them to the matcher's method `add`.

        The stream's time is first set back if it is over `max_future` ahead of the clock.
        """
        matcher, fed = self._matcher.whole(), self._fed
        before = JoinEvents((), self._known(), matcher.committed.example_id)
        events, known, example_id = read(fed._codec, before, *arguments)
        matcher = matcher.set_back(latest_allowed(max_future))
        matcher.begin()
        matches = add(matcher, events)
        return [
            *(fed._adding(*as_update(fed._codec, matches)) if matches else ()),
            partial(setattr, matcher, "committed", matcher.commit(known, example_id)),
            partial(setattr, self, "_matcher", matcher),
        ]

    @property
    def accumulator(self) -> Any:
        """The one that it feeds."""
        return self._fed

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
            O(log pending) for each.

        Examples:
            >>> import streameval as se
            >>> join = se.LabelJoin(se.Sliced(se.BinaryMetrics()), max_wait="2h")
            >>> join.predict("order 1", 0.9, key="FR")
            >>> join.stats.pending
            1
        """
        # Without `max_future`, the stream follows the clock only if it takes its times from it.
        max_future = self._fed._codec.max_future
        if max_future is None and time is None:
            max_future = self._matcher.max_wait
        arguments = max_future, id, score, time, sample_weight, columns
        self._change(self._matching, read_predictions, Matcher.add_predictions, *arguments)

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
            O(log pending) for each.

        Examples:
            >>> import streameval as se
            >>> join = se.LabelJoin(se.BinaryMetrics(), max_wait="2h")
            >>> join.label("order 1", 1)
            >>> join.predict("order 1", 0.9)
            >>> join.compute().tp
            1
        """
        self._change(self._matching, read_labels, Matcher.add_labels, None, id, y, time)

    def advance(self, now: Any) -> None:
        """Moves the stream's time on, so that overdue events expire.

        Args:
            now: The new time. One that is not later changes nothing.

        Raises:
            ValueError: `now` is no time.

        Cost:
            O(log pending) for each event that expires.

        Examples:
            >>> import streameval as se
            >>> join = se.LabelJoin(se.BinaryMetrics(), max_wait=60)
            >>> join.predict("order 1", 0.9, time=0)
            >>> join.advance(61)
            >>> join.stats.expired
            1
        """
        micros = read_time("now", now)
        self._change(self._matching, lambda _, before: before, lambda m, _: m.advance(micros), None)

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
        own = self._stream_time()
        return cast(
            Report, fed._read_from(own) if now is None and own is not None else fed.compute(now)
        )

    def _stream_time(self) -> int | None:
        now = self._matcher.committed.now
        return None if now == NO_TIME else now

    @property
    def stats(self) -> JoinStats:
        """What has become of every event so far. O(log pending)."""
        return self._stats_at(NO_TIME)

    def _stats_at(self, now: int) -> JoinStats:
        with self._lock:
            return self._matcher.whole().stats(now)

    @property
    def nbytes(self) -> int:
        """The accumulator's, and an estimate for the waiting events and the matched ids."""
        with self._lock:
            return self._matcher.whole().nbytes + self._fed.nbytes
