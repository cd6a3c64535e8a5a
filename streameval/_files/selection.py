"""The options that pick periods and a range of times, and what they pick of a saved state."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from streameval._accumulators.buffer import Snapshot
from streameval._files.origin import ALL_TIMES, Origin
from streameval._files.problems import InputError, in_options
from streameval._inputs.calendar import Calendar
from streameval._inputs.column import path_text, shown
from streameval._inputs.times import LONGEST, read_time, to_seconds
from streameval._inputs.zones import zone_named
from streameval._reports.table import key_of
from streameval._review.status import Observed
from streameval._wrappers.panes import Memo, PaneState
from streameval._wrappers.periods import Periodic, Periods, calendar_arguments
from streameval._wrappers.time_window import MAX_PANES, TimeWindow


def read_edge(text: str) -> str:
    """Checks `--from` or `--to`. A script's unset variable must not pass for an open range."""
    try:
        read_time("it", text, zone_named("UTC"))
    except (TypeError, ValueError):
        raise ValueError(
            f"it is {shown(text)}: it must be in ISO 8601, such as 2026-03-01 or 2026-03-01T14:00."
        ) from None
    return text


@dataclass(frozen=True)
class Selection:
    """The fields are `--every`, `--from` and `--to`."""

    every: str | None
    start: str | None
    end: str | None

    def __bool__(self) -> bool:
        return bool(self.every or self.start or self.end)

    def calendar(self, timezone: str | None) -> Calendar | None:
        return None if self.every is None else Calendar(self.every, timezone or "UTC")

    def times(self, timezone: str | None) -> tuple[int, int]:
        """Where the range starts and stops. Neither end may cut a period of `--every`."""
        ends, calendar = list(ALL_TIMES), self.calendar(timezone)
        for at, (option, text) in enumerate((("--from", self.start), ("--to", self.end))):
            if text is not None:
                ends[at] = read_time(option, text, zone_named(timezone or "UTC"))
                if calendar is not None:
                    calendar.edge(option, ends[at])
        if ends[0] >= ends[1]:
            raise InputError("--to is left out of the range, and so must be later than --from.")
        return ends[0], ends[1]

    def doubts(self, status: Observed) -> list[str]:
        is_empty = bool(self.start or self.end) and not status.report.n
        return ["No row counts in the range of --from and --to."] if is_empty else []

    def of(self, saved: Any, origin: Origin, timezone: str | None) -> tuple[Periods[Any], Origin]:
        """The chosen periods of a saved state, or of a monitor's history."""
        periods = _periods_in(saved)
        old = periods._codec.calendar
        new = Calendar(self.every or old.every, timezone or old.timezone)
        times = self.times(new.timezone)
        ends: list[datetime | None] = [None, None]
        for at, option in enumerate(("--from", "--to")):
            if times[at] != ALL_TIMES[at]:
                ends[at] = old.datetime_of(old.start(old.edge(option, times[at])))
        try:
            chosen = periods._narrowed(
                lambda report: report.between(*ends).regroup(new.every, timezone=new.timezone)
            )
        except ValueError as error:
            raise ValueError(in_options(str(error))) from None
        missed_in = Counter[str]()
        for part, count in origin.missed_in.items():
            if part.startswith("period/"):
                _, name, rest = part.split("/", 2)
                if times[0] <= (start := read_time("", name, zone_named(old.timezone))) < times[1]:
                    missed_in[rest] += count
                    missed_in[f"period/{new.name(new.number(start))}/{rest}"] += count
        # Invalid rows have no time, and so count against any range that has some of their state.
        undated = (origin.missed - origin.missed_in.get("", 0)) * bool(chosen.compute())
        own = origin.within(times).within(times_held(saved))
        return chosen, own._replace(missed=undated + missed_in[""], missed_in=missed_in)


def _periods_in(saved: Any) -> Periods[Any]:
    if isinstance(saved, Periods):
        return saved
    if not isinstance(saved, TimeWindow):
        raise ValueError("it has no periods. Report on its rows again, with --time and --every.")
    if (periods := saved.periods) is None:
        raise ValueError("it has no history. Its monitor starts one when it runs with --history.")
    return periods


def times_held(saved: Any) -> tuple[int, int]:
    """The range of times that a state has rows for. A history drops its oldest periods."""
    codec, state, _ = _periods_in(saved)._snapshot()
    if codec.arguments["keep"] is None or not state.panes:
        return ALL_TIMES
    start = ALL_TIMES[0] if state.dropped is None else codec.calendar.start(state.dropped + 1)
    return start, codec.calendar.start(max(state.panes) + 1)


def notes_on_gaps(total: Periods[Any], starts: Mapping[str, int]) -> list[str]:
    """Warns of periods from before some state's history. `starts` has where each one begins."""
    (codec, state, _), path = total._snapshot(), max(starts, key=starts.__getitem__)
    calendar = codec.calendar
    if not state.panes or calendar.start(min(state.panes)) >= starts[path]:
        return []
    first = calendar.name(calendar.number(starts[path] - 1) + 1)
    note = (
        f"{path_text(path)} has dropped its oldest periods, so those before {first} lack its "
        f"rows, unless another state has them. --from {first} leaves those out."
    )
    return [note]


def migrated(saved: Any) -> Any:
    """Turns a window of the longest span into `Periods`. Older files of `--every` hold such."""
    if not isinstance(saved, TimeWindow):
        return saved
    codec, state, known = saved._snapshot()
    if codec.settings["span"] != to_seconds(codec.step * min(MAX_PANES, LONGEST // codec.step)):
        return saved
    periodic = Periodic(
        {"template": codec.inner, **calendar_arguments(codec.calendar.every, None, None)}
    )
    return Periods._of(Snapshot(periodic, PaneState(state.panes, Memo()), known))


def counts_by_part(
    rows: int, keys: Sequence[Any], times: Any, calendar: Calendar | None
) -> Counter[str]:
    """Counts rows in all and by period and slice, under prefixes of keys such as `slice/FR/`."""
    slices = zip(*keys, strict=True) if len(keys) > 1 else keys[0] if keys else [None] * rows
    numbers = [0] * rows if calendar is None else calendar.numbers(times).tolist()
    counts = Counter[str]()
    for (number, key), count in Counter(zip(numbers, slices, strict=True)).items():
        period = "" if calendar is None else f"period/{calendar.name(number)}/"
        own = "" if key is None else f"slice/{key_of(key)}/"
        counts.update(dict.fromkeys(("", period, own, period + own), count))
    return counts
