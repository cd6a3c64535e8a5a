"""Times and durations, as whole microseconds, so that no pane's edge depends on rounding."""

import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.arrays import Unusable, to_numpy, to_plain
from streameval._inputs.column import Column, shown
from streameval._inputs.zones import MICROSECOND, from_wall

Times: TypeAlias = NDArray[np.int64]
Duration: TypeAlias = float | str | timedelta

SECOND = 10**6
# These bound the years 1 to 9999. Today's time in milliseconds lies far beyond them.
EARLIEST, LATEST = -62_135_596_800 * SECOND, 253_402_300_800 * SECOND - 1
LONGEST = 100 * 366 * 86_400 * SECOND

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NANOSECONDS = np.dtype("M8[ns]")
_INVALID = np.iinfo(np.int64).min  # This is also how NumPy stores NaT.
_NO_ZONE = _INVALID + 1
# Python's parser takes more than this, and would read epoch milliseconds as a time in 1701.
_ISO = re.compile(r"\d{4}-\d\d(-\d\d([T ]\d\d:\d\d(?![.,]).*)?)?")
# pandas, Arrow and Polars print the type of times with a zone in these ways.
_HAS_ZONE = re.compile(r"datetime64\[\w+, |, tz=|time_zone='")
_UNITS = {"ms": 1e-3, "s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800, "": 1}
_UNITS |= {"min": 60, "H": 3600, "D": 86_400}  # These are pandas' spellings.
_TERM = r"(\d+(?:\.\d+)?) *(ms|min|[smhdwHD]) *"
_DURATION = re.compile(rf"(?:{_TERM})+|\d+(?:\.\d+)?")


class CheckedTimes(NamedTuple):
    """Microseconds that are not checked again, since a clock that is set back could refuse them."""

    micros: Any


def event_time(value: Any, max_future: int | None, zone: tzinfo | None) -> int | None:
    """One event's time, by default the clock's. None means that it needs the full check."""
    if value is None:
        return clock()
    if type(value) is np.datetime64:
        value, zone = _as_datetime(value), zone or UTC
    micros = plain_time(float(value) if type(value) is np.float64 else value, zone)
    return micros if EARLIEST <= micros <= latest_allowed(max_future) else None


def _as_datetime(value: np.datetime64) -> Any:
    """Python's time, or None. `item` gives an integer for nanoseconds, and for a year past 9999."""
    if type(item := value.item()) is not int:
        return item
    if value.dtype != _NANOSECONDS:
        return None
    return _EPOCH.replace(tzinfo=None) + item // 1000 * MICROSECOND


def read_row_times(value: Any, rows: Column, max_future: int | None, zone: tzinfo | None) -> Times:
    """The time of each row that counts, which defaults to the clock's."""
    if value is None or type(value) is CheckedTimes:
        micros = np.array(clock() if value is None else value.micros, np.int64)
        times = Column.of("time", micros).spread_over(rows).values
    else:
        times = read_times(time_column("time", value).spread_over(rows), max_future, zone)
    return times.repeat(rows.rows) if len(times) == 1 else times


def clock() -> int:
    return int(time.time() * SECOND)


def latest_allowed(max_future: int | None) -> int:
    allowed = LATEST if max_future is None else clock() + max_future
    return allowed if allowed < LATEST else LATEST  # Every event comes here, and `min` is slow.


def to_seconds(micros: int) -> float:
    """Whole seconds come as an `int`, which prints without a fraction."""
    return micros / SECOND if micros % SECOND else micros // SECOND


def format_time(micros: int) -> str:
    micros = min(max(micros, EARLIEST), LATEST)  # A window's edge can lie outside these years.
    return (_EPOCH + micros * MICROSECOND).isoformat(" ", "seconds").replace("+00:00", " UTC")


def plain_time(value: object, zone: tzinfo | None = None) -> int:
    """A time in microseconds. Anything else comes out before `EARLIEST`.

    `zone` is that of times which name none. Without it, they are taken only on a machine in UTC.
    """
    if type(value) is float or type(value) is int:
        return _floored(value, round) if abs(value) < 1e12 else _INVALID
    if isinstance(value, str) and (match := _ISO.fullmatch(text := value.strip().upper())):
        with suppress(ValueError):
            kind = datetime if match[2] else date
            value = kind.fromisoformat(text if match[1] else f"{text}-01")
    if not isinstance(value, date) or value != value:  # pandas' NaT is a datetime.
        return _INVALID
    if not isinstance(value, datetime):
        value = datetime(value.year, value.month, value.day, tzinfo=zone or UTC)
    elif value.utcoffset() is None:
        if zone is None and (time.timezone or time.altzone):
            return _NO_ZONE
        value = datetime.combine(value.date(), value.time(), zone or UTC)
    return (value - _EPOCH) // MICROSECOND


def time_column(name: str, value: Any) -> Column:
    times = value
    if getattr(getattr(value, "dtype", None), "tz", None) is not None:
        times = np.asarray(value, "M8[us]")  # pandas would make an object of each time.
    return Column.of(name, to_numpy(name, times, with_times=True))._replace(source=value)


def read_times(column: Column, max_future: int | None, zone: tzinfo | None) -> Times:
    if zone is not None and column.values.dtype.kind == "M":
        kinds = (getattr(column.source, name, "") for name in ("dtype", "type", "schema"))
        zone = UTC if _HAS_ZONE.search(" ".join(map(str, kinds))) else zone
    times = _as_micros(column.values, zone)
    limit = latest_allowed(max_future)
    if not len(times) or (times.min() >= EARLIEST and times.max() <= limit):
        return times
    at = int(((times < EARLIEST) | (times > limit)).argmax())
    if times[at] == _NO_ZONE:
        column.refuse(
            at,
            f"it names no time zone, and this machine's is {time.tzname[0]}, not UTC. Give it one, "
            "as datetime.now(UTC) does, or give the TimeWindow or Periods a timezone=.",
            ValueError,
        )
    if max_future is not None and EARLIEST <= times[at] <= LATEST:
        column.refuse(
            at,
            f"that is {format_time(times.item(at))}, more than max_future "
            f"({to_seconds(max_future)} s) past the clock's {format_time(clock())}. Check its unit "
            "and time zone, or pass max_future=None in a simulation.",
        )
    column.refuse(
        at,
        "times must be epoch seconds (not milliseconds), datetimes, dates, datetime64 or ISO 8601 "
        "text, in the years 1 to 9999 and not missing. Convert it, or drop the row.",
        TypeError if type(column.values.item(at)) in (str, bool) else None,
    )


def read_time(name: str, value: object, zone: tzinfo | None = None) -> int:
    column = time_column(name, value)
    if column.shape:
        raise TypeError(f"{name} is {shown(value)}: it must be one time.")
    return int(read_times(column, None, zone)[0])


def read_duration(name: str, value: object, *, allow_zero: bool = False) -> int:
    problem = (
        f"{name} is {shown(value)}: it must be seconds, a timedelta or text such as '90s', '15m', "
        f"'1h' or '7d', from {'0' if allow_zero else 'a microsecond'} to 100 years."
    )
    if isinstance(value, np.timedelta64):
        value = value.astype("m8[us]").item()
    if isinstance(value, timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, str):
        terms = re.findall(_TERM, value) or [(value, "")]
        is_valid = _DURATION.fullmatch(value.strip())
        seconds = sum(float(size) * _UNITS[unit] for size, unit in terms) if is_valid else math.nan
    elif type(seconds := to_plain(value)) not in (int, float):
        raise TypeError(problem)
    if not (0 if allow_zero else 1) <= seconds * SECOND <= LONGEST:
        raise ValueError(problem)
    return round(seconds * SECOND)


def _floored(seconds: Any, nearest: Callable[[Any], Any]) -> Any:
    """Rounds down, but takes a float such as 0.3 for the decimal that it stands for."""
    micros = nearest(seconds * 1e6)
    return micros - (micros / 1e6 > seconds)


def _as_micros(values: NDArray[Any], zone: tzinfo | None) -> Times:
    """The values in microseconds. Whatever is no time comes out earlier than `EARLIEST`."""
    if values.dtype.kind == "M":
        is_time = abs(values.astype("M8[s]").astype(np.int64)) < 1e12  # The next cast could wrap.
        is_time &= ~np.isnat(values)
        walls = np.where(is_time, values.astype("M8[us]").astype(np.int64), 0)
        return np.where(is_time, from_wall(walls, zone or UTC), _INVALID)
    if values.dtype.kind in "iuf":
        seconds = values.astype(np.float64)
        seconds[~(abs(seconds) < 1e12)] = -1e12
        micros: Times = _floored(seconds, np.rint).astype(np.int64)
        return micros
    return np.fromiter((_item_time(item, zone) for item in values.tolist()), np.int64, len(values))


def _item_time(item: object, zone: tzinfo | None) -> int:
    value = item.value if isinstance(item, Unusable) else item
    if isinstance(value, np.datetime64):
        return int(_as_micros(np.array([value]), zone)[0])
    return plain_time(value, zone)
