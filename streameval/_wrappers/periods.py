"""The wrapper that keeps a state for each period of a calendar."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, cast

from streameval._accumulators.base import Accumulator
from streameval._accumulators.buffer import Snapshot
from streameval._inputs.batch import Batch
from streameval._inputs.calendar import Calendar, read_every, read_keep
from streameval._inputs.times import EARLIEST, SECOND, Duration, Times, latest_allowed, to_seconds
from streameval._inputs.zones import read_timezone
from streameval._reports.layout import Report
from streameval._reports.periods import PeriodsReport
from streameval._wrappers.panes import Memo, Panes, PaneState
from streameval._wrappers.wrapper import WrapperAccumulator

# Two machines' clocks can differ by this much without either being wrong.
CLOCK_SKEW = 300 * SECOND


class _DefaultZone(str):
    """Tells the default zone from one that the user gave, which says what a naive time means."""


_DEFAULT_UTC = _DefaultZone("UTC")


class Periodic(Panes):
    name = "Periods"

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__(arguments)
        self.calendar = Calendar(arguments["every"], arguments["timezone"] or "UTC")
        self.settings["timezone"] = self.calendar.timezone
        keep = arguments["keep"] and round(arguments["keep"] * SECOND)
        self._kept_before_newest = keep and -(-keep // self.calendar.length)

    def shown_arguments(self) -> dict[str, Any]:
        return {name: value for name, value in self.arguments.items() if value is not None}

    def first_kept(self, state: PaneState) -> int:
        """A period that was dropped stays so, since it could never again be whole."""
        first = EARLIEST if state.dropped is None else state.dropped + 1
        if state.latest is None or self._kept_before_newest is None:
            return first
        return max(first, self.calendar.number(state.latest) - self._kept_before_newest)

    def add(self, state: PaneState, batch: Batch) -> PaneState:
        times = cast(Times, batch.times)
        return self._filed(self._with_latest(state, times), batch, self.calendar.numbers(times))

    def _with_latest(self, state: PaneState, times: Times) -> PaneState:
        """Moves `latest` on, but not into the future, which would make the past look old."""
        if self._kept_before_newest is None:
            return state
        if not len(times := times[times <= latest_allowed(CLOCK_SKEW)]):
            return state
        latest = int(times.max())
        return state._replace(latest=latest if state.latest is None else max(latest, state.latest))

    def gathered(self, state: PaneState, calendar: Calendar) -> PaneState:
        """Another calendar's panes as periods, or no periods if any pane would have to be cut."""
        if not state.panes or any(calendar.is_cut(n, self.calendar) for n in state.panes):
            return self.empty()
        number_of = self.calendar.holding(calendar)
        parts = [PaneState({number_of(n): pane}, Memo()) for n, pane in state.panes.items()]
        missed = PaneState({}, Memo(), missed=renumbered(state.missed, number_of))
        starts = calendar.starts(state.panes)
        return self.merge([*parts, self._with_latest(missed, starts)])

    def report(self, state: PaneState) -> PeriodsReport[Any]:
        reporter = self.inner.judged_by(state.panes.values())
        return PeriodsReport(state.panes, reporter, self.calendar, state.dropped)


def renumbered(counts: Mapping[int, int], number_of: Callable[[int], int]) -> dict[int, int]:
    total = Counter[int]()
    for number, count in counts.items():
        total[number_of(number)] += count
    return dict(total)


class Periods(WrapperAccumulator[PeriodsReport[Report]], runs=Periodic):
    """The template's metrics for each period of a calendar, by the `time` given to `update`.

    Args:
        template: A `Sliced`, a `Paired`, or any accumulator that is no wrapper. Its own rows are
            not used.
        every: `"1w"` from Monday, `"1mo"`, `"1q"`, `"1y"`, or a duration such as `"1d"` or
            `"15m"`. Days are the zone's own, and so can have 23 or 25 hours.
        timezone: The calendar's zone, such as `"America/New_York"`. If it is given, it is also
            that of any time that names none.
        keep: Only the newest period is kept, and those before it that make up this duration. A
            time that is still in the future does not count as the newest. None keeps all.

    Raises:
        TypeError: The template cannot go inside it, or a setting is of the wrong kind.
        ValueError: A duration is out of range, or the zone is unknown.

    Cost:
        The template's memory for each period that has rows.

    Examples:
        >>> import streameval as se
        >>> months = se.Periods(se.BinaryMetrics(), "1mo", timezone="America/New_York")
        >>> months.update([1, 1], [0.2, 0.9], time=["2026-03-31 23:00", "2026-04-01 09:00"])
        >>> {start.month: report.recall for start, report in months.compute().items()}
        {3: 0.0, 4: 1.0}
    """

    def __init__(
        self,
        template: Accumulator[Report],
        every: Duration,
        *,
        timezone: Any = _DEFAULT_UTC,
        keep: Duration | None = None,
    ) -> None:
        inner = Periodic.inner_of(template)
        zone = None if timezone is _DEFAULT_UTC else timezone
        own = calendar_arguments(read_every("every", every), zone, keep)
        super().__init__(Periodic({"template": inner, **own}))

    def _narrowed(self, pick: Callable[[Any], PeriodsReport[Any]]) -> "Periods[Report]":
        """A `Periods` with just those that `pick` leaves, when it is given this one's report."""
        codec, state, known = self._snapshot()
        report = pick(codec.report(state))
        (every, timezone), starts = report._calendar, codec.calendar.start
        own = Periodic(codec.arguments | {"every": every, "timezone": timezone, "keep": None})
        missed = {n: count for n, count in state.missed.items() if report._spans(starts(n))}
        missed = renumbered(missed, own.calendar.holding(codec.calendar))
        return self._of(Snapshot(own, PaneState(report._states, Memo(), missed=missed), known))


def calendar_arguments(every: Any, timezone: Any, keep: Any) -> dict[str, Any]:
    """The settings of a calendar, checked and in their saved form. Each can be None."""
    return {
        "every": None if every is None else read_every("every", every),
        "timezone": None if timezone is None else read_timezone(timezone),
        "keep": None if keep is None else to_seconds(read_keep("keep", keep)),
    }
