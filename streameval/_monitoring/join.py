"""The wrapper that joins predictions with labels that come apart from them."""

import threading
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from streameval._accumulators.base import Accumulator
from streameval._inputs.halves import Halves, read_labels, read_predictions
from streameval._inputs.labels import Label
from streameval._inputs.numbers import read_count
from streameval._inputs.reader import CheckedTimes
from streameval._inputs.seen import Seen
from streameval._inputs.times import SECOND, read_duration, read_time, to_seconds
from streameval._monitoring.matching import NO_TIME, Entry, JoinStats, Matcher, Matching
from streameval._monitoring.saved_matching import decode_matching, encode_matching
from streameval._monitoring.time_window import Duration, TimeWindow
from streameval._monitoring.wrapper import JOIN, nested_settings, reader_for, require_inside
from streameval._saving.container import Arrays, same_encoding
from streameval._saving.parts import decode_parts, encode_parts
from streameval._saving.seen import decode_seen


class JoinState(NamedTuple):
    fed: Any  # The state of the accumulator.
    matching: Matching = Matching()
    seen: Seen = Seen()


class LabelJoin(Accumulator[JoinState], saved_as="LabelJoin"):
    """Feeds an accumulator the rows whose prediction and label have both come, in either order.

    It cannot merge: shard the stream by id, and merge what the joins feed.

    Args:
        accumulator: Any accumulator or other wrapper. It is fed itself, not a copy of it.
        max_wait: How long an event waits for its other half, in the stream's own time. Seconds,
            a `timedelta`, or text such as "2h".
        max_pending: The most predictions that wait, and the most labels. The oldest make room.

    >>> import streameval as se
    >>> join = se.LabelJoin(se.BinaryMetrics(), max_wait="2h")
    >>> join.predict(["a", "b", "c"], [0.9, 0.2, 0.4], time=0)
    >>> join.label(["b", "a"], [0, 1])
    >>> join.advance(3 * 3600)
    >>> join.compute().roc_auc, join.stats.expired
    (1.0, 1)
    """

    _level = JOIN
    _why_no_merge = (
        "a prediction and its label must reach the same one. Shard the stream by id, and merge "
        "the accumulators that the joins feed."
    )

    def __init__(self, accumulator: Any, max_wait: Duration, max_pending: int = 1_000_000) -> None:
        require_inside("accumulator", accumulator, type(self))
        # Not the base's, which would empty the accumulator. This lock is taken before that one's.
        self._lock = threading.Lock()
        self._configure(
            {
                "accumulator": accumulator,
                "max_wait": to_seconds(read_duration("max_wait", max_wait)),
                "max_pending": read_count("max_pending", max_pending, fewest=1),
            }
        )
        self._start_from(Matching(), Seen())

    def _configure(self, arguments: dict[str, Any]) -> None:
        self._arguments, self._settings = arguments, nested_settings("accumulator", arguments)
        self._fed = arguments["accumulator"]
        self._reader = reader_for(self._fed)
        self._limits = round(arguments["max_wait"] * SECOND), arguments["max_pending"]

    def _start_from(self, matching: Matching, seen: Seen) -> None:
        entries = (*matching.predictions[:1], *matching.labels[:1])
        ids: list[Label] = [*(entry[2] for entry in entries), *matching.matched_ids[:1]]
        self._matcher = Matcher(*self._limits, matching)
        self._known, self._fed_seen = Halves((), seen, ids[0] if ids else None), Seen()

    @property
    def accumulator(self) -> Any:
        """The one that it feeds."""
        return self._fed

    def predict(
        self, id: Any, score: Any, *, time: Any = None, sample_weight: Any = None, **columns: Any
    ) -> None:
        """Add one prediction or a batch, in O(log pending) each. A bad call changes nothing.

        Args:
            id: Text, a number or a UUID, which the label will have too.
            score: What the accumulator takes for one row, for each id.
            time: When it was made, which its row is filed under. It defaults to the clock.
            sample_weight: The row's weight.
            **columns: `key` for a `Sliced`.
        """
        with self._lock:
            known = self._all_known()
            halves = read_predictions(self._reader, known, id, score, time, sample_weight, columns)
            self._feed(halves, self._matcher.add_predictions(halves.events))

    def label(self, id: Any, y: Any, *, time: Any = None) -> None:
        """Add one label or a batch, in O(log pending) each. A bad call changes nothing.

        `time` is when it came. It defaults to the stream's own time, the latest so far.
        """
        with self._lock:
            halves = read_labels(self._reader, self._all_known(), id, y, time)
            self._feed(halves, self._matcher.add_labels(halves.events))

    def advance(self, now: Any) -> None:
        """Move the stream's time on to `now`, if that is later. What is overdue then expires."""
        micros = read_time("now", now)
        with self._lock:
            self._matcher.advance(micros)

    def compute(self, now: Any = None) -> Any:
        """The accumulator's report. A `TimeWindow` is read at `now`, or else the stream's time."""
        if isinstance(self._fed, TimeWindow):
            if now is None and (own := self._matcher.now) != NO_TIME:
                return self._fed._read_from(own)
            return self._fed.compute(now)
        if now is not None:
            raise TypeError("now was given, but the join feeds no TimeWindow. Leave it out.")
        return self._fed.compute()

    @property
    def stats(self) -> JoinStats:
        """What has become of every event so far. O(1)."""
        return self._stats_at(NO_TIME)

    def _stats_at(self, now: int) -> JoinStats:
        with self._lock:
            return self._matcher.stats(now)

    @property
    def nbytes(self) -> int:
        """The accumulator's, and an estimate for the waiting events and the matched ids."""
        with self._lock:
            return int(self._matcher.nbytes + self._fed.nbytes)

    def empty(self) -> Self:
        """A new join with the same settings, which feeds a new, empty accumulator."""
        return type(self)(**self._arguments | {"accumulator": self._fed.empty()})

    def _seen(self) -> Seen:
        with self._lock:
            return self._all_known().seen

    def _all_known(self) -> Halves:
        """With what the accumulator has learnt from others, so that it refuses no match."""
        if (fed_seen := self._fed._seen()) != self._fed_seen:
            seen = self._reader.task.shared([self._known.seen, fed_seen])
            self._known, self._fed_seen = self._known._replace(seen=seen), fed_seen
        return self._known

    def _feed(self, halves: Halves, matches: Sequence[tuple[Entry, Entry]]) -> None:
        self._known = Halves((), halves.seen, halves.example_id)
        if not matches:
            return
        if len(matches) == 1:
            (time, _, _, score, weight, key), (*_, y) = matches[0]
        else:
            time, _, _, score, weight, key = zip(*(match[0] for match in matches), strict=True)
            y = _exact([match[1][3] for match in matches])
            score = _exact(score) if self._reader.task.outputs_are_labels else score
            weight = [1 if w is None else w for w in weight] if set(weight) != {None} else None
        given = {"key": key, "time": CheckedTimes(time)}
        columns = {name: given[name] for name in self._reader.keywords}
        self._fed.update(y, score, sample_weight=weight, **columns)

    def _adopt_spelling(self, others: Sequence[Accumulator[Any]]) -> None:
        with self._fed._lock:
            self._fed._adopt_spelling([other._arguments["accumulator"] for other in others])
        self._configure(self._arguments)

    def _blank(self) -> JoinState:
        return JoinState(self._fed._blank())

    def _settle(self) -> JoinState:
        return JoinState(self._fed._snapshot(), self._matcher.snapshot(), self._all_known().seen)

    def _restore(self, state: JoinState) -> None:
        with self._fed._lock:
            self._fed._restore(state.fed)
        self._start_from(state.matching, state.seen)

    def _combine(self, states: Sequence[JoinState]) -> JoinState:
        raise NotImplementedError

    def _same(self, state: JoinState, other: JoinState) -> bool:
        (fields, parts), (other_fields, other_parts) = (
            encode_matching(side.matching, self._reader) for side in (state, other)
        )
        return (
            (state.seen, fields) == (other.seen, other_fields)
            and all(map(same_encoding, parts, other_parts))
            and bool(self._fed._same(state.fed, other.fed))
        )

    def _encode(self, state: JoinState) -> tuple[dict[str, Any], Arrays]:
        fields, own = encode_matching(state.matching, self._reader)
        parts, arrays = encode_parts([self._fed._encode(state.fed), *own])
        return {"seen": state.seen._asdict(), **fields, "parts": parts}, arrays

    def _decode(self, fields: dict[str, Any], arrays: Arrays) -> JoinState:
        fed_part, *own = decode_parts(fields.get("parts"), arrays, 4)
        matching, halves = decode_matching(fields, own, self._reader, *self._limits)
        twin = self._fed.empty()
        twin._restore(fed := twin._decode(*fed_part))
        seen = decode_seen(fields.get("seen"), self._reader, [halves.seen, twin._seen()])
        return JoinState(fed, matching, seen)


def _exact(labels: Sequence[Any]) -> Any:
    """NumPy would round a large integer that stands beside a float."""
    return labels if set(map(type, labels)) <= {int, bool} else np.array(labels, object)
