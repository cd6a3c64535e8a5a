"""The wrapper that covers a span of time, with one state for each step of it: a pane."""

import math
from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from operator import is_
from typing import Any, Generic, Literal, NamedTuple, Self, cast

import numpy as np

from streameval._accumulators.aggregator import Codec, Rename, ScoreScaleWarning
from streameval._accumulators.base import Accumulator
from streameval._accumulators.buffer import Buffer, Snapshot
from streameval._accumulators.following import Relay
from streameval._inputs.batch import Batch
from streameval._inputs.calendar import Calendar, read_every
from streameval._inputs.column import warn
from streameval._inputs.labels import KnownLabels
from streameval._inputs.times import (
    EARLIEST,
    SECOND,
    Duration,
    Times,
    format_time,
    latest_allowed,
    read_duration,
    read_time,
    to_seconds,
)
from streameval._reports.layout import Report
from streameval._saving.fields import Arrays, Encoded, decode_parts, encode_parts, require
from streameval._wrappers.panes import Memo, Panes, PaneState, from_pane
from streameval._wrappers.periods import CLOCK_SKEW, Periodic, Periods, calendar_arguments
from streameval._wrappers.wrapper import WrapperAccumulator

# A week of seconds fits. More is a mistake in a unit.
MAX_PANES = 1_000_000
_PERIOD_SETTINGS = ("every", "timezone", "keep")


class Pane(NamedTuple, Generic[Report]):
    """One entry of `TimeWindow.history()`."""

    start: float  # This is in epoch seconds.
    report: Report


class _PeriodSettings(NamedTuple):
    """The settings of a window's periods, which are compared as one."""

    every: str | None = None
    timezone: str | None = None
    keep: float | None = None

    def admits(self, other: "_PeriodSettings", is_merge: bool) -> bool:
        """A window can start to keep periods, and once loaded can keep them for longer."""
        if is_merge:
            return self._can_become(other) or other._can_become(self)
        is_longer = (self.keep or math.inf) > (other.keep or math.inf)
        return other._can_become(self) or (self[:2] == other[:2] and is_longer)

    def _can_become(self, other: "_PeriodSettings") -> bool:
        return self.every is None and self.timezone in (None, other.timezone)

    def __repr__(self) -> str:
        if self.every is None:
            return f"none, in {self.timezone}" if self.timezone else "none"
        kept = "ever" if self.keep is None else read_every("keep", self.keep)
        return f"every {self.every} in {self.timezone} for {kept}"


class Window(Panes):
    """Panes of one step each, and in `past` any periods that are kept beside them.

    A checked row's time is a pair: its own, and the latest that the clock allowed as it came.
    """

    name = "TimeWindow"

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__(arguments)
        span, self.step, self._delay, self.max_future = (
            arguments[name] and round(arguments[name] * SECOND)
            for name in ("span", "step", "delay", "max_future")
        )
        self.calendar = Calendar(read_every("step", arguments["step"]))
        self._count = span // self.step
        # A clock that is set back by less than this does no harm.
        self._slack = max(self.step, SECOND)
        own = {name: self.settings.pop(name) for name in _PERIOD_SETTINGS}
        self.past = Periodic({"template": self.inner, **own}) if own["every"] else None
        if self.past is not None:
            own["timezone"] = self.past.calendar.timezone
        self.settings["history"] = _PeriodSettings(**own)

    def respelled(self, others: Sequence[Codec[Any]]) -> Self:
        """A window with no periods of its own takes on the others', which must then agree."""
        for one, other in combinations(dict.fromkeys(own.settings["history"] for own in others), 2):
            if not one.admits(other, is_merge=True):
                raise ValueError(
                    f"cannot merge: history is {one} in one of the others, but {other} in "
                    "another. Build them with the same settings, as empty() does."
                )
        spelled = super().respelled(others)
        if self.past is None or spelled.arguments["keep"] == self.arguments["keep"]:
            return spelled
        # A `keep` of None is no default to spell out, but keeps the periods for ever.
        return type(self)(spelled.arguments | {"keep": None})

    def ungrouped(self) -> Self:
        twin = super().ungrouped()
        twin.past = self.past and self.past.ungrouped()
        return twin

    def _stated_arguments(self) -> dict[str, Any]:
        return {
            k: v for k, v in self.arguments.items() if v is not None or k not in _PERIOD_SETTINGS
        }

    def shown_arguments(self) -> dict[str, Any]:
        return self._stated_arguments()

    def _stamped(self, times: Any) -> Any:
        allowed = latest_allowed(self.max_future)
        if type(times) is int:
            return times, allowed
        return np.column_stack((times, np.full(len(times), allowed)))

    def past_of(self, state: PaneState) -> PaneState:
        """A state that has kept no periods so far starts them with the panes that it holds."""
        assert self.past is not None
        past = state.past or self.past.gathered(state, self.calendar)
        # Periods that were loaded to be kept for ever no longer follow the latest time.
        return past if self.arguments["keep"] else past._replace(latest=None)

    def add(self, state: PaneState, batch: Batch) -> PaneState:
        if self.past is None:
            return self._add_to_panes(state, batch)
        times = cast(Times, batch.times)[:, 0]
        past = self.past.add(self.past_of(state), batch._replace(times=times))
        return self._add_to_panes(state, batch)._replace(past=past)

    def _add_to_panes(self, state: PaneState, batch: Batch) -> PaneState:
        """Adds the rows in stretches, between the points at which the machine's clock jumped."""
        while True:
            times, allowed = cast(Times, batch.times).T
            # Each row is judged by the latest time as it came, so batching never changes `late`.
            latest = np.maximum.accumulate(times)
            if state.latest is not None:
                np.maximum(latest, state.latest, out=latest)
            is_jump = is_set_back = self.is_ahead(latest, allowed) & (times <= allowed)
            if state.set_aside is not None:
                is_jump = is_jump | (allowed >= cast(int, state.set_aside[0].latest))
            if not is_jump.any():
                return self._add_in_time(state, batch, times, latest)
            if at := int(is_jump.argmax()):
                state = self._add_in_time(state, batch.cut(0, at), times[:at], latest[:at])
            if is_set_back[at]:
                state = self._set_back(state, allowed.item(at), [times.item(at)])
            elif state.set_aside is not None:  # The clock has come back, so those panes return.
                state = super().merge([state, state.set_aside[0]])
            batch = batch.cut(at, batch.rows)

    def is_ahead(self, latest: Any, allowed: Any) -> Any:
        """Whether the window lies so far ahead of a clock that this must have been set back."""
        return latest - self._slack > allowed

    def _set_back(self, state: PaneState, allowed: int, coming: Sequence[int]) -> PaneState:
        """Gives up the panes past the time allowed, and counts their rows as late."""
        kept = {n: pane for n, pane in state.panes.items() if n * self.step <= allowed}
        ahead = {n: pane for n, pane in state.panes.items() if n not in kept}
        rows = sum(pane.rows for pane in ahead.values())
        latest = max([*coming, *(number * self.step for number in kept)], default=None)
        dropped = None
        if latest is not None and state.dropped is not None:
            dropped = min(state.dropped, self.first_kept(state._replace(latest=latest)) - 1)
        aside = PaneState(ahead, Memo(), state.latest, state.dropped, late=-rows)
        until, late = allowed + self._count * self.step, state.late + rows
        missed, bad = (
            {n: count for n, count in counts.items() if n * self.step <= allowed}
            for counts in (state.missed, state.bad)
        )
        return PaneState(kept, Memo(), latest, dropped, missed, late, (aside, until), bad)

    def _add_in_time(
        self, state: PaneState, batch: Batch, times: Times, latest: Times
    ) -> PaneState:
        """Files the rows, and counts those that came too late for the window."""
        numbers = times // self.step
        came_late = latest[numbers < self.first_covered(latest)]
        state, newest = super().missing(state, came_late), latest.item(-1)
        state = state._replace(latest=newest, late=state.late + len(came_late))
        if state.set_aside is not None and newest > state.set_aside[1]:
            state = state._replace(set_aside=None)
        return self._filed(state, batch, numbers)

    def missing(self, state: PaneState, times: Times) -> PaneState:
        if not len(times):
            return state
        past = self.past.missing(self.past_of(state), times) if self.past else None
        first = self.first_kept(state._replace(latest=int(times.max())))
        missed = from_pane(super().missing(state, times).missed, first)
        bad = from_pane(super().missing(state._replace(missed=state.bad), times).missed, first)
        return state._replace(missed=missed, bad=bad, past=past)

    def merge(self, states: Sequence[PaneState]) -> PaneState:
        """A part whose clock ran ahead must not push the other parts' rows out of the window."""
        past = self.past.merge(list(map(self.past_of, states))) if self.past else None
        allowed = latest_allowed(self.max_future)
        ends = [state.latest for state in states if state.latest is not None]
        if ends and min(ends) <= allowed:
            states = [
                self._set_back(state, allowed, ())
                if self.is_ahead(state.latest or 0, allowed)
                else state
                for state in states
            ]
        return super().merge(states)._replace(past=past)

    def first_covered(self, now: Any) -> Any:
        """The oldest pane of the window at that time, or at each of an array of times."""
        return (now - self._delay) // self.step - self._count + 1

    def first_kept(self, state: PaneState) -> int:
        """The latest time can be `max_future` ahead of the clock, whose window must stay whole."""
        if state.latest is None:
            return EARLIEST
        return int(self.first_covered(state.latest - (self.max_future or 0)))

    @property
    def longest_lag(self) -> int:
        """A row that comes no more than this after its time is in the window."""
        return int(self._delay + (self._count - 1) * self.step)

    def earliest_whole(self, state: PaneState) -> int:
        """The earliest `now` whose window has lost no rows."""
        if state.dropped is None:
            return EARLIEST
        return int((state.dropped + self._count) * self.step + self._delay)

    def covered(self, state: PaneState, now: int | None) -> range:
        """The numbers of the window's panes at that time, which defaults to the latest seen."""
        now = state.latest if now is None else now
        if now is None:
            return range(0)
        if now < (earliest := self.earliest_whole(state)):
            raise ValueError(
                f"now is {format_time(now)}, but rows of that window have been dropped. "
                f"Pass {format_time(earliest)} or later."
            )
        first = self.first_covered(now)
        return range(first, first + self._count)

    def window(self, state: PaneState, now: int | None) -> Any:
        """The covered panes, merged into one state of the inner aggregator."""
        numbers = self.covered(state, now)
        panes = [state.panes[number] for number in sorted(state.panes) if number in numbers]
        last_panes, merged, batches = state.memo.merged
        if merged is None or len(panes) != len(last_panes) or not all(map(is_, panes, last_panes)):
            merged = self.inner.merge(panes)
        elif batches:
            merged = reduce(self.inner.add, batches, merged)
        state.memo.merged = panes, merged, ()
        return merged

    def report(self, state: PaneState) -> Any:
        return self.inner.report(self.window(state, None))

    def compact(self, state: PaneState, is_part: bool = False) -> None:
        for own in filter(None, (state, state.past)):
            super().compact(own)

    def renamed(self, state: PaneState, rename: Rename) -> PaneState:
        aside = state.set_aside and (self.renamed(state.set_aside[0], rename), state.set_aside[1])
        past = state.past and super().renamed(state.past, rename)
        return super().renamed(state, rename)._replace(set_aside=aside, past=past)

    def nbytes(self, state: PaneState) -> int:
        held = state, state.past, state.set_aside and state.set_aside[0]
        return sum(map(super().nbytes, filter(None, held)))

    def share_of_limits(self, state: PaneState) -> float:
        return max(map(super().share_of_limits, filter(None, (state, state.past))))

    def same(self, state: PaneState, other: PaneState) -> bool:
        return super().same(state, other) and (
            self.past is None or self.past.same(self.past_of(state), self.past_of(other))
        )

    def encode(self, state: PaneState, known: KnownLabels) -> Encoded:
        own = super().encode(state, known)
        if self.past is None:
            return own
        both, arrays = encode_parts([own, self.past.encode(self.past_of(state), known)])
        return {"window_and_periods": both}, arrays

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> tuple[PaneState, KnownLabels]:
        past, known_before = None, KnownLabels()
        if self.past is not None:
            (fields, arrays), periods = decode_parts(fields.get("window_and_periods"), arrays, 2)
            past, known_before = self.past.decode(*periods)
        state, known = super().decode(fields, arrays)
        newest = None if state.latest is None else state.latest // self.step
        require(max(state.panes, default=None) == newest, "its panes disagree with its latest time")
        if state.late and "missed" not in fields:  # An older file does not say when they came.
            state = state._replace(missed={max(state.panes): state.late})
        return state._replace(past=past), self._shared([known, known_before])


class _WindowRelay(Relay):
    """Until the window moves, its merged panes are read as the template by itself would be."""

    def __init__(self, buffer: Buffer, now: int | None) -> None:
        window = self._window = cast(Window, buffer.aggregator)
        state, stop = buffer.latest()
        super().__init__(buffer.rows, stop, state.latest if state.set_aside is None else None)
        merged, covered = window.window(state, now), window.covered(state, now)
        self.inner = Buffer(window.inner, merged, buffer.known, most_bytes=window.waiting_bytes)
        self.source, self._first = self.inner.rows, covered.start
        self._times = range(covered.start * window.step, covered.stop * window.step)

    def _passed_on(self, latest: int, event: Any) -> int | None:
        y, output, weight, key, (time, allowed) = event
        if self._window.is_ahead(latest := max(latest, time), allowed):
            return None
        is_lost = time in self._times and not self.inner.rows.append((y, output, weight, key, None))
        return None if is_lost else latest

    def _report(self, latest: int, now: int | None) -> Any:
        first_covered, first, inner = self._window.first_covered, self._first, self.inner
        if first_covered(latest) != first or (now is not None and first_covered(now) != first):
            return None
        if inner.running is None or (report := inner.running.read()) is None:
            return inner.report()
        return report


class TimeWindow(WrapperAccumulator[Report], runs=Window):
    """The template's metrics over the last `span`, by the `time` given to `update`.

    Durations are seconds, a `timedelta`, or text such as "90s", "1h" or "7d".

    Args:
        template: A `Sliced`, a `Paired`, or any accumulator that is no wrapper. Its own rows are
            not used.
        span: How much time a report covers. A whole number of steps.
        step: The length of a pane, and so the steps in which the window moves.
        delay: How far the window trails `now`, to give labels time to arrive.
        max_future: Times further past the clock are refused. By default the smaller of
            5 minutes and half the span. None, for simulations, takes any time.
        timezone: The zone of times that name none, and of any `periods`.
        every: With this, it also keeps `periods` of that length, as `Periods` does.
        keep: How long it keeps those, as for `Periods`.

    Raises:
        TypeError: The template cannot go inside a window, or a duration is of the wrong kind.
        ValueError: A duration is out of range, or the step does not suit the span.

    Cost:
        The template's memory for each pane that has rows.

    Examples:
        >>> import streameval as se
        >>> window = se.TimeWindow(se.BinaryMetrics(), span="2m", step="1m")
        >>> window.update([1, 0, 1], [0.1, 0.2, 0.9], time=[30, 90, 150])
        >>> window.compute().roc_auc, window.compute(now=600).n
        (1.0, 0)
    """

    def __init__(
        self,
        template: Accumulator[Report],
        span: Duration,
        step: Duration,
        delay: Duration = 0,
        max_future: Duration | Literal["auto"] | None = "auto",
        *,
        timezone: Any = None,
        every: Duration | None = None,
        keep: Duration | None = None,
    ) -> None:
        durations = {
            "span": (whole := read_duration("span", span)),
            "step": (pane := read_duration("step", step)),
            "delay": read_duration("delay", delay, allow_zero=True),
        }
        if isinstance(max_future, str) and max_future == "auto":
            durations["max_future"] = min(CLOCK_SKEW, whole // 2)
        elif max_future is not None:
            durations["max_future"] = read_duration("max_future", max_future, allow_zero=True)
        if whole % pane:
            raise ValueError(f"span is {span!r}: it must be a whole number of steps of {step!r}.")
        if (panes := (whole + durations["delay"]) // pane) > MAX_PANES:
            raise ValueError(
                f"step is {step!r}: span and delay would take {panes:,} panes, past "
                f"the limit of {MAX_PANES:,}. Use a longer step."
            )
        seconds = {name: to_seconds(micros) for name, micros in durations.items()}
        own = seconds | {"max_future": seconds.get("max_future")}
        if keep is not None and every is None:
            raise TypeError("keep was given, but every was not. Say how long the periods are.")
        own |= calendar_arguments(every, timezone, keep)
        super().__init__(Window({"template": Window.inner_of(template), **own}))

    def _held(self) -> tuple[Window, PaneState]:
        panes, state, _ = self._snapshot()
        return panes, state

    @property
    def late(self) -> int:
        """The rows that came too late for the window, or were given up as the clock went back."""
        return self._held()[1].late

    @property
    def periods(self) -> Periods[Report] | None:
        """A copy of the periods that `every` asks for, or None. Late rows count in them too."""
        codec, state, known = self._snapshot()
        return codec.past and Periods._of(Snapshot(codec.past, codec.past_of(state), known))

    def compute(self, now: Any = None) -> Report:
        """The template's report of the panes that end with the one holding `now - delay`.

        Args:
            now: It defaults to the latest time seen. Pass the clock's, and a stream that has gone
                quiet reads as empty.

        Returns:
            An immutable report, which later updates never change.

        Raises:
            ValueError: `now` is no time, or is so early that its window's rows are gone.

        Cost:
            What the few rows since the last read cost, or else a merge of those panes' counts.
            Their scores are merged when a ranking metric is first read.

        Examples:
            >>> import streameval as se
            >>> window = se.TimeWindow(se.BinaryMetrics(), span="2m", step="1m")
            >>> window.update([1, 0, 1], [0.1, 0.2, 0.9], time=[30, 90, 150])
            >>> window.compute().n, window.compute(now=200).n
            (2, 1)
        """
        buffer, time = self._buffer, self._given_time(now)
        if buffer.running is None or (report := buffer.running.read(time)) is None:
            report = (relay := _WindowRelay(buffer, time)).inner.report()
            buffer.running = relay
        return cast(Report, report)

    def history(self, now: Any = None) -> list[Pane[Report]]:
        """The window pane by pane.

        Args:
            now: As for `compute`.

        Returns:
            `(start, report)` of each pane that `compute(now)` covers, oldest first, even if it is
            empty. `start` is in epoch seconds.

        Raises:
            ValueError: As for `compute`.

        Cost:
            O(panes).

        Examples:
            >>> import streameval as se
            >>> window = se.TimeWindow(se.BinaryMetrics(), span="3m", step="1m")
            >>> window.update([1, 0, 1], [0.1, 0.2, 0.9], time=[30, 40, 150])
            >>> [(start, report.n) for start, report in window.history()]
            [(0, 2), (60, 0), (120, 1)]
        """
        panes, state = self._held()
        numbers = panes.covered(state, self._given_time(now))
        covered = {number: pane for number, pane in state.panes.items() if number in numbers}
        if warning := panes.inner.warning_about(covered.values()):
            warn(warning, ScoreScaleWarning)
        inner = panes.inner.judged_by(covered.values())
        reports = {number: inner.report(pane) for number, pane in covered.items()}
        empty = inner.report(inner.empty())
        return [Pane(to_seconds(n * panes.step), reports.get(n, empty)) for n in numbers]

    def _given_time(self, now: Any) -> int | None:
        return None if now is None else read_time("now", now, self._codec.zone)

    def _read_from(self, now: int) -> Any:
        """The report at that time, or as soon after it as the window is whole."""
        panes, state = self._held()
        return panes.inner.warned_report(panes.window(state, max(now, panes.earliest_whole(state))))

    def _miss(self, times: Times) -> None:
        """Counts an invalid row at each of those times, which lowers the coverage."""
        panes, state, known = self._snapshot()
        self._restore(Snapshot(panes, panes.missing(state, times), known))

    def _latest(self) -> int | None:
        return self._held()[1].latest

    def _edges(self, now: int | None) -> tuple[int, int] | None:
        """The times at which the window of `_read_from(now)` starts and stops."""
        panes, state = self._held()
        whole = None if now is None else max(now, panes.earliest_whole(state))
        numbers = panes.covered(state, whole)
        return (numbers.start * panes.step, numbers.stop * panes.step) if numbers else None
