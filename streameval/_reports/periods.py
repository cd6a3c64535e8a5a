"""The report of rows by the periods of a calendar, and the page that it prints as."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from datetime import datetime
from typing import Any, Self, cast

from streameval._inputs.calendar import Calendar, read_every
from streameval._inputs.times import EARLIEST, LATEST, Duration, read_time
from streameval._inputs.zones import read_timezone, zone_named
from streameval._reports.layout import Page, Printable, Report, format_count, format_rows
from streameval._reports.sliced import Reporter, SlicedReport, summary_page
from streameval._reports.table import cached

MOST_PRINTED_PERIODS = 60


class PeriodsReport(Printable, Mapping[datetime, Report]):
    """What `Periods.compute()` returns: the report of each period with rows, oldest first.

    The keys are the periods' starts, as aware datetimes. A date or ISO text finds one too. Later
    updates never change it.

    Cost:
        A period's report is built when it is first read.

    Examples:
        >>> import streameval as se
        >>> days = se.Periods(se.BinaryMetrics(), "1d")
        >>> report = days.evaluate([1, 1], [0.2, 0.9], time=["2026-03-02", "2026-03-03"])
        >>> report["2026-03-03"].recall, report.overall.recall
        (1.0, 0.5)
    """

    _NAMED, _WHOLE = "period", "overall"
    _states: Mapping[int, Any]
    _reporter: Reporter
    _calendar: Calendar
    _dropped: int | None  # This is the newest period that `keep` has dropped.
    _range: tuple[int, int]  # `between` has left out the times outside this range.
    _reports: dict[int, Any]

    def __init__(
        self,
        states: Mapping[int, Any],
        reporter: Reporter,
        calendar: Calendar,
        dropped: int | None = None,
        times: tuple[int, int] = (EARLIEST, LATEST + 1),
    ) -> None:
        self.__dict__.update(_states=dict(sorted(states.items())), _reporter=reporter, _reports={})
        self.__dict__.update(_calendar=calendar, _dropped=dropped, _range=times, _all_of=object())

    def _part(self, state: Any, relation: str = "_some_of") -> Report:
        report = self._reporter.report(state)
        vars(report)[relation] = vars(self)["_all_of"]
        return cast(Report, report)

    def _numbered(self, number: int) -> Report:
        if number not in self._reports:
            state = self._states.get(number) or self._reporter.merge([])
            self._reports[number] = self._part(state)
        return cast(Report, self._reports[number])

    def _time(self, name: str, value: object) -> int:
        return read_time(name, value, zone_named(self._calendar.timezone))

    def _spans(self, time: int) -> bool:
        return self._range[0] <= time < self._range[1]

    @cached
    def _numbers(self) -> dict[datetime, int]:
        calendar = self._calendar
        return {calendar.datetime_of(calendar.start(number)): number for number in self._states}

    def __getitem__(self, start: Any) -> Report:
        # The keys are tried first, since those at the ends of Python's dates are no true starts.
        number = self._numbers.get(start) if isinstance(start, datetime) else None
        if number is None:
            with suppress(TypeError, ValueError):
                number = self._calendar.edge("start", self._time("start", start))
        if number is None or number not in self._states:
            raise KeyError(start)
        return self._numbered(number)

    def __iter__(self) -> Iterator[datetime]:
        return iter(self._numbers)

    def __len__(self) -> int:
        return len(self._states)

    @property
    def n(self) -> int:
        """The rows counted, in all periods."""
        return int(sum(state.rows for state in self._states.values()))

    @cached
    def overall(self) -> Report:
        """The template's report of all periods together. One merge of them, on first use."""
        return self._part(self._reporter.merge(list(self._states.values())), "_all_of")

    def between(self, start: Any = None, end: Any = None) -> Self:
        """The report of just some of the periods.

        Args:
            start: The start of the first, or None for the oldest. A time without a zone is in
                the calendar's.
            end: The start of the first one that is left out, or None for none.

        Returns:
            A new report, whose `overall` is of just those periods.

        Raises:
            ValueError: A time would cut a period, the range is empty, or `keep` has dropped some
                of its rows.

        Cost:
            O(periods).

        Examples:
            >>> import streameval as se
            >>> days = se.Periods(se.BinaryMetrics(), "1d")
            >>> report = days.evaluate([1, 1], [0.2, 0.9], time=["2026-03-02", "2026-03-03"])
            >>> report.between("2026-03-01", "2026-03-03").overall.recall
            0.0
        """
        calendar, dropped = self._calendar, self._dropped
        first, stop = (
            None if time is None else calendar.edge(name, self._time(name, time))
            for name, time in (("start", start), ("end", end))
        )
        if first is not None and stop is not None and first >= stop:
            raise ValueError(
                f"end is {calendar.name(stop)}: it is left out, and so must be later than "
                f"start, {calendar.name(first)}."
            )
        earliest = first if first is not None else None if stop is None else stop - 1
        if dropped is not None and earliest is not None and earliest <= dropped:
            raise ValueError(
                f"the periods before {calendar.name(dropped + 1)} were too old to keep. Start the "
                "range there or later."
            )
        low = self._range[0] if first is None else max(calendar.start(first), self._range[0])
        high = self._range[1] if stop is None else min(calendar.start(stop), self._range[1])
        states = {
            number: state
            for number, state in self._states.items()
            if (first is None or first <= number) and (stop is None or number < stop)
        }
        dropped = dropped if first is None else None
        return type(self)(states, self._reporter, calendar, dropped, (low, high))

    def regroup(self, every: Duration, *, timezone: Any = None) -> Self:
        """The report of the same rows in longer periods.

        Args:
            every: As for `Periods`.
            timezone: Another zone, such as for the local days of UTC's hours.

        Returns:
            A new report, with the same `overall`.

        Raises:
            ValueError: A period with rows would be cut, as a week is by the end of a month. Or
                `keep` has dropped some of the rows of the first new period.

        Cost:
            A merge of the periods.

        Examples:
            >>> import streameval as se
            >>> days = se.Periods(se.BinaryMetrics(), "1d")
            >>> report = days.evaluate([1, 1], [0.2, 0.9], time=["2026-03-02", "2026-03-03"])
            >>> report.regroup("1mo")["2026-03-01"].recall
            0.5
        """
        old = self._calendar
        zone = old.timezone if timezone is None else read_timezone(timezone)
        new = Calendar(read_every("every", every), zone)
        number_of, groups = new.holding(old), dict[int, list[Any]]()
        for number, state in self._states.items():
            if old.is_cut(number, new):
                raise ValueError(
                    f"periods of {new} would cut the one that starts at {old.name(number)}, of "
                    f"{old}. Choose periods that hold those whole."
                )
            groups.setdefault(number_of(number), []).append(state)
        dropped = None if self._dropped is None else new.number(old.start(self._dropped + 1) - 1)
        if dropped is not None and dropped in groups:
            raise ValueError(
                f"some rows of the period that starts at {new.name(dropped)} were too old to keep. "
                f"Take the range from {new.name(dropped + 1)} first."
            )
        states = {number: self._reporter.merge(group) for number, group in groups.items()}
        return type(self)(states, self._reporter, new, dropped, self._range)

    @cached
    def _by_name(self) -> dict[str, Report]:
        return {self._calendar.name(number): self._numbered(number) for number in self._states}

    def _named_parts(self) -> Mapping[str, Report]:
        return self._by_name

    def _frame_rows(self, intervals: bool) -> tuple[Any, Mapping[Any, Mapping[str, float]]]:
        """With slices, there is a row for each slice of each period."""
        import pandas

        rows: dict[Any, Mapping[str, float]] = {}
        names: Any = "period"
        zone = zone_named(self._calendar.timezone)
        for own, part in cast(Mapping[datetime, Any], self).items():
            start = pandas.Timestamp(own).tz_convert(zone)
            if not isinstance(part, SlicedReport):
                rows[start] = part._frame_row(intervals)
                continue
            names = "period", *(part._columns or ["slice"])
            for key, values in part._frame_rows(intervals)[1].items():
                rows[start, *(key if part._columns else [key])] = values
        return names, rows

    def __repr__(self) -> str:
        return f"PeriodsReport(n={self.n}, periods={len(self)}, every={self._calendar.every!r})"

    def _page(self) -> Page:
        def whole(report: Any) -> Any:
            return report.overall if isinstance(report, SlicedReport) else report

        numbers = list(self._states)[-MOST_PRINTED_PERIODS:]
        parts = [(self._calendar.name(n), whole(self._numbered(n))) for n in numbers]
        page = summary_page("period", parts, overall := whole(self.overall))
        title = format_rows(overall.n, overall.total_weight)
        title += f", {format_count(len(self), 'period', 'periods')} of {self._calendar}"
        rest = f"These are the last {len(parts)} periods. to_dict() has them all."
        return Page(title, page.grids, [rest] * (len(parts) < len(self)) + [*page.notes])

    @property
    def _scale_note(self) -> str:
        return str(self._reporter.report(self._reporter.merge([]))._scale_note)
