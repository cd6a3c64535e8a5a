"""Cuts time into numbered periods, such as a zone's days or months."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timezone
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from streameval._inputs.column import shown
from streameval._inputs.times import EARLIEST, LATEST, LONGEST, SECOND, Times, read_duration
from streameval._inputs.zones import (
    DAY,
    HOUR,
    MICROSECOND,
    first_reached,
    map_distinct,
    offset_at,
    zone_named,
)

_MEAN_MONTH = 2_629_746 * SECOND
_FIRST_MONDAY = 4 * DAY
# A zone's offset on this day, the first of 2020, places the periods that go by elapsed time.
_SOME_DAY = 18_262 * DAY
# `_spelled` takes the first unit that fits, so the longest comes first in both tables.
_MONTHS = {"y": 12, "q": 3, "mo": 1}
_LENGTHS = {"d": DAY, "h": HOUR, "m": 60 * SECOND, "s": SECOND}
_BY_THE_CALENDAR = re.compile(r"\s*(\d{1,4}) *(y|q|mo|w)\s*")


def read_every(name: str, value: object) -> str:
    """One spelling for each length of period, so that "24h" merges with "1d"."""
    if match := isinstance(value, str) and _BY_THE_CALENDAR.fullmatch(value):
        count, unit = int(match[1]), match[2]
        every = f"{count}w" if unit == "w" else _spelled(count * _MONTHS[unit], _MONTHS)
        if count and _length_of(every) <= LONGEST:
            return every
    try:
        micros = read_duration(name, value)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"{name} is {shown(value)}: it must be '1w', '1mo', '1q', '1y', or a duration such as "
            "'1d' or '15m', from a microsecond to 100 years."
        ) from None
    return (
        f"{micros // 1000}.{micros % 1000:03}ms" if micros % SECOND else _spelled(micros, _LENGTHS)
    )


def read_keep(name: str, value: object) -> int:
    """A duration, in which a month has its mean length."""
    is_by_the_calendar = isinstance(value, str) and _BY_THE_CALENDAR.fullmatch(value)
    return _length_of(read_every(name, value)) if is_by_the_calendar else read_duration(name, value)


def _spelled(amount: int, units: dict[str, int]) -> str:
    return next(f"{amount // size}{unit}" for unit, size in units.items() if not amount % size)


@lru_cache
def _months_in(every: str) -> int:
    match = _BY_THE_CALENDAR.fullmatch(every)
    return int(match[1]) * _MONTHS.get(match[2], 0) if match else 0


@lru_cache
def _length_of(every: str) -> int:
    return _months_in(every) * _MEAN_MONTH or read_duration("every", every)


class Calendar(NamedTuple):
    """Period 0 is the one that starts with 1970, or for weeks on its first Monday."""

    every: str
    timezone: str = "UTC"

    @property
    def length(self) -> int:
        """A period's usual length."""
        return _length_of(self.every)

    @property
    def _follows_the_wall(self) -> bool:
        """Whether periods start as the zone's clocks say. An hour that comes twice is two."""
        length = self.length
        return self.has_whole_days or (length > HOUR and not DAY % length)

    @property
    def has_whole_days(self) -> bool:
        return bool(_months_in(self.every)) or not self.length % DAY

    def _wall(self, number: int) -> int:
        """What the clocks show when a period starts."""
        if months := _months_in(self.every):
            return int(np.datetime64(number * months, "M").astype("M8[us]").astype(np.int64))
        return number * self.length + _FIRST_MONDAY * self.every.endswith("w")

    @lru_cache(1 << 14)  # noqa: B019 (A calendar is two short texts.)
    def start(self, number: int) -> int:
        wall, zone = self._wall(number), zone_named(self.timezone)
        if self._follows_the_wall and not self.has_whole_days:
            return first_reached(wall, zone)
        # A day starts at the time that its date is read as.
        return wall - offset_at(wall if self._follows_the_wall else _SOME_DAY, zone)

    def numbers(self, times: Times) -> Times:
        """The period of each time. A guess from the usual length is moved until it fits."""
        offset = offset_at(_SOME_DAY, zone_named(self.timezone))
        numbers: Times = (times - self._wall(0) + offset) // self.length
        is_regular = self.timezone == "UTC" or not self._follows_the_wall
        if not len(times) or (is_regular and not _months_in(self.every)):
            return numbers
        steps = self._steps(times, numbers)
        unsure = steps.nonzero()[0]
        steps = steps[unsure]
        while len(unsure):
            numbers[unsure] += steps
            steps = self._steps(times[unsure], numbers[unsure])
            unsure, steps = unsure[steps != 0], steps[steps != 0]
        return numbers

    def _steps(self, times: Times, numbers: Times) -> Any:
        """For each time, 1 if it is after the period of that number, -1 if before, and else 0."""
        starts, stops = map_distinct(numbers, lambda at: [self.start(at), self.start(at + 1)])
        return (times >= stops).view(np.int8) - (times < starts)

    @lru_cache(1 << 10)  # noqa: B019
    def number(self, time: int) -> int:
        return int(self.numbers(np.array([time], np.int64))[0])

    def starts(self, numbers: Iterable[int]) -> Times:
        return np.array(list(map(self.start, numbers)), np.int64)

    def holding(self, other: "Calendar") -> Callable[[int], int]:
        """A function from one of the other's periods to the one here in which it starts."""
        return lambda number: self.number(other.start(number))

    def is_cut(self, number: int, by: "Calendar") -> bool:
        """Whether one of the other calendar's periods starts inside this period."""
        return by.start(by.holding(self)(number) + 1) < self.start(number + 1)

    def datetime_of(self, time: int) -> datetime:
        """The time in the calendar's zone.

        In an hour that comes twice it has a fixed offset, or the two would compare as equal.
        """
        zone = zone_named(self.timezone)
        margin = 0 if zone is UTC else DAY  # Python has no dates beyond these in any zone.
        time = min(max(time, EARLIEST + margin), LATEST - margin)
        local = (datetime(1970, 1, 1, tzinfo=UTC) + time * MICROSECOND).astimezone(zone)
        offset: Any = local.utcoffset()
        is_twice = local.replace(fold=1 - local.fold).utcoffset() != offset
        return local.replace(tzinfo=timezone(offset), fold=0) if is_twice else local

    def text_of(self, time: int) -> str:
        """The time in ISO 8601, or just its date if a period of whole days starts then."""
        local = self.datetime_of(time)
        if self.has_whole_days and self.start(self.number(time)) == time:
            return local.date().isoformat()
        digits = "microseconds" if self.length % SECOND and not self.has_whole_days else "seconds"
        text = local.isoformat(timespec=digits)
        return text.replace("+00:00", "Z") if self.timezone == "UTC" else text

    def name(self, number: int) -> str:
        """What stands for the period in a key."""
        if self.has_whole_days:
            return self.datetime_of(self.start(number)).date().isoformat()
        return self.text_of(self.start(number))

    def edge(self, name: str, time: int) -> int:
        """The period that starts at that time, which the user gave under that name."""
        if self.start(number := self.number(time)) != time:
            raise ValueError(
                f"{name} is {self.text_of(time)}, which would cut a period of {self}. The nearest "
                f"start at {self.name(number)} and {self.name(number + 1)}."
            )
        return number

    def __str__(self) -> str:
        return f"{self.every} in {self.timezone}"
