"""Time zones. A wall time is what a zone's clocks show, in microseconds as if that were UTC."""

from bisect import bisect_left
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.column import shown

MICROSECOND = timedelta(microseconds=1)
HOUR, DAY = 3600 * 10**6, 86_400 * 10**6
_WALL_EPOCH = datetime(1970, 1, 1)
# Python's dates end a day beyond these, and no zone's rules change out there.
_FIRST, _LAST = -719_160 * DAY, 2_932_894 * DAY


def read_timezone(timezone: Any) -> str:
    """The name of a zone that is given by its name or as a `ZoneInfo`."""
    name = "UTC" if timezone is UTC else getattr(timezone, "key", timezone)
    problem = (
        f"timezone is {shown(timezone)}: it must be a name such as 'America/New_York' or 'UTC'."
    )
    if not isinstance(name, str):
        raise TypeError(problem)
    try:
        zone_named(name)
    except (KeyError, OSError, ValueError):
        raise ValueError(problem) from None
    return str(name)


def zone_named(name: str) -> tzinfo:
    if name == "UTC":
        return UTC
    from zoneinfo import ZoneInfo  # Most programs need no other zone, and start sooner without it.

    return ZoneInfo(name)


@lru_cache(1 << 16)
def offset_at(wall: int, zone: tzinfo) -> int:
    """How far that wall time is ahead of UTC. One that comes twice counts as the first."""
    local = _WALL_EPOCH + min(max(wall, _FIRST), _LAST) * MICROSECOND
    return (zone.utcoffset(local) or timedelta()) // MICROSECOND


def first_reached(wall: int, zone: tzinfo) -> int:
    """The time at which the zone's clocks first show that wall time, or jump past it."""
    before = offset_at(wall, zone)
    if (jump := offset_at(wall + DAY, zone) - before) > 0:
        # Skipped wall times have the old offset, so the new one starts where the clocks land.
        walls = range(wall, wall + jump, 10**6)
        found = bisect_left(walls, True, key=lambda own: offset_at(own, zone) != before)
        return walls.start + found * walls.step - jump - before
    return wall - before


def from_wall(walls: NDArray[np.int64], zone: tzinfo) -> NDArray[np.int64]:
    """The times since the epoch at which the zone's clocks show those wall times."""
    if zone is UTC or not len(walls):
        return walls
    days = walls // DAY
    offsets, later = map_distinct(
        days, lambda day: [offset_at(d * DAY, zone) for d in (day, day + 1)]
    )
    if (is_changing := offsets != later).any():
        minute = HOUR // 60
        (offsets[is_changing],) = map_distinct(
            walls[is_changing] // minute, lambda at: [offset_at(at * minute, zone)]
        )
    return np.asarray(walls - offsets)


def map_distinct(numbers: NDArray[np.int64], find: Callable[[int], list[int]]) -> list[Any]:
    """Calls `find` once for each distinct number, and gives an array for each of its results."""
    least, most = int(numbers.min()), int(numbers.max())
    if most - least < len(numbers):
        distinct, places = np.arange(least, most + 1), numbers - least
    else:  # One stray time must not cost a call for every day between.
        distinct, places = np.unique(numbers, return_inverse=True)
    return [column.take(places) for column in np.array(list(map(find, distinct.tolist()))).T]
