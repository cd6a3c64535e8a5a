"""The wrapper that covers a span of time."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any, Literal, NamedTuple, TypeAlias

from streameval._accumulators.scale import warn_of_scale
from streameval._inputs.times import SECOND, format_time, read_duration, read_time, to_seconds
from streameval._monitoring.panes import Panes, PaneStates
from streameval._monitoring.part import Part
from streameval._monitoring.store import Store
from streameval._monitoring.wrapper import WINDOW, Wrapper, shape_for

Duration: TypeAlias = float | str | timedelta

# A week of seconds fits. More is a mistake in a unit.
MAX_PANES = 1_000_000
_MOST_DEFAULT_FUTURE = 300 * SECOND


class Pane(NamedTuple):
    start: float  # In epoch seconds.
    report: Any


class TimeWindow(Wrapper, saved_as="TimeWindow"):
    """The template's metrics over the last `span`, by the `time` given to `update`.

    Durations are seconds, a `timedelta`, or text such as "90s", "1h" or "7d".

    Args:
        template: A `Sliced`, or any accumulator that is no wrapper. Its own rows are not used.
        span: How much time a report covers. A whole number of steps.
        step: The length of a pane, and so the steps in which the window moves.
        delay: How far the window trails `now`, to give labels time to arrive.
        max_future: Times further past the clock are refused. By default the smaller of
            5 minutes and half the span. None, for simulations, takes any time.

    >>> import streameval as se
    >>> window = se.TimeWindow(se.BinaryMetrics(), span="2m", step="1m")
    >>> window.update([1, 0, 1], [0.1, 0.2, 0.9], time=[30, 90, 150])
    >>> window.compute().roc_auc, window.compute(now=600).n
    (1.0, 0)
    """

    _level = WINDOW
    _shape: Panes

    def __init__(
        self,
        template: Any,
        span: Duration,
        step: Duration,
        delay: Duration = 0,
        max_future: Duration | Literal["auto"] | None = "auto",
    ) -> None:
        durations = {
            "span": (whole := read_duration("span", span)),
            "step": (pane := read_duration("step", step)),
            "delay": read_duration("delay", delay, allow_zero=True),
        }
        if isinstance(max_future, str) and max_future == "auto":
            durations["max_future"] = min(_MOST_DEFAULT_FUTURE, whole // 2)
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
        super().__init__(template, **seconds | {"max_future": seconds.get("max_future")})

    def _configure(self, arguments: dict[str, Any]) -> None:
        super()._configure(arguments)
        span, step, delay, max_future = (
            arguments[name] and round(arguments[name] * SECOND)
            for name in ("span", "step", "delay", "max_future")
        )
        self._reader = self._reader._replace(has_times=True, max_future=max_future)
        self._inner = shape_for(arguments["template"])
        self._shape = Panes(self._inner, span, step, delay, max_future)

    def _shown_arguments(self) -> dict[str, Any]:
        return self._arguments

    def _store_for(self, content: Any) -> Store:
        self._shape.parts.forget()
        return super()._store_for(content)

    @property
    def late(self) -> int:
        """The rows that were too old for the window when they came."""
        return int(self._snapshot().content.late)

    def compute(self, now: Any = None) -> Any:
        """The template's report of the panes that end with the one holding `now - delay`.

        `now` defaults to the latest time seen. Pass the clock's, and a stream that has gone quiet
        reads as empty. It costs a merge of those panes, unless they are as at the last read.
        """
        return self._report_at(self._snapshot().content, _given_time(now))

    def _read_from(self, now: int) -> Any:
        """The report at that time, or as soon after as the window is whole."""
        content = self._snapshot().content
        return self._report_at(content, max(now, self._shape.earliest_whole(content)))

    def history(self, now: Any = None) -> list[Pane]:
        """`(start, report)` of each pane that `compute(now)` covers, oldest first, even if empty.

        `start` is in epoch seconds. It costs one read of each pane.

        >>> import streameval as se
        >>> window = se.TimeWindow(se.BinaryMetrics(), span="3m", step="1m")
        >>> window.update([1, 0, 1], [0.1, 0.2, 0.9], time=[30, 40, 150])
        >>> [(start, report.n) for start, report in window.history()]
        [(0, 2), (60, 0), (120, 1)]
        """
        content, shape, inner = self._snapshot().content, self._shape, self._inner
        numbers = self._covered(content, _given_time(now))
        states = {n: shape.parts.settled(p) for n, p in content.panes.items() if n in numbers}
        warn_of_scale(next(filter(None, map(inner.scale_remedy, states.values())), None))
        reports: Mapping[int, Any] = {n: inner.report(state) for n, state in states.items()}
        empty = inner.report(inner.blank())
        return [Pane(to_seconds(n * shape.step), reports.get(n, empty)) for n in numbers]

    def _latest(self) -> int | None:
        latest: int | None = self._snapshot().content.latest
        return latest

    def _edges(self, now: int | None) -> tuple[int, int] | None:
        """Where `_read_from(now)` starts and stops."""
        content = self._snapshot().content
        whole = None if now is None else max(now, self._shape.earliest_whole(content))
        numbers, step = self._covered(content, whole), self._shape.step
        return (numbers.start * step, numbers.stop * step) if numbers else None

    def _report_at(self, content: PaneStates, now: int | None) -> Any:
        numbers = self._covered(content, now)
        parts: list[Part] = [content.panes[n] for n in sorted(content.panes) if n in numbers]
        return self._shape.parts.report(parts)

    def _covered(self, content: PaneStates, now: int | None) -> range:
        now = content.latest if now is None else now
        if now is None:
            return range(0)
        if now < (earliest := self._shape.earliest_whole(content)):
            raise ValueError(
                f"now is {format_time(now)}, but rows of that window have been dropped. "
                f"Pass {format_time(earliest)} or later."
            )
        first = self._shape.first_covered(now)
        return range(first, first + self._shape.count)


def _given_time(now: Any) -> int | None:
    return None if now is None else read_time("now", now)
