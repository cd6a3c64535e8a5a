"""Finds the wanted columns among a file's own, whatever their case and spacing."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from streameval._files.problems import BadRow
from streameval._inputs.column import listed


class Wanted(NamedTuple):
    """The columns that the options name."""

    names: Sequence[str]
    optional: Collection[str] = ()  # A file may lack these, as when its folder's name has them.
    options: Mapping[str, str] = {}  # Messages tell the user which option named a column.


class Place(NamedTuple):
    """Where a wanted name is in a record."""

    at: int
    path: str = ""  # A path such as `.score` or `[1]` leads to a value inside the cell.
    twins: tuple[int, ...] = ()  # Further columns of the same name must have the same cells.

    @property
    def columns(self) -> tuple[int, ...]:
        return self.at, *self.twins


def loosely(name: str) -> str:
    """The name with no regard to case, or to spaces, underscores and hyphens."""
    return re.sub(r"[\s_-]+", " ", name.casefold()).strip()


def stems_of(name: str) -> list[str]:
    """The columns that could hold a value: for `a.b[1]`, they are `a.b[1]`, `a.b` and `a`."""
    steps = list(re.finditer(r"(?<=.)[.\[]", name))
    return [name, *(name[: step.start()] for step in reversed(steps))]


def places_of(names: Sequence[str], present: Sequence[str]) -> dict[str, Place]:
    """Finds the names that are present. A longer stem wins, and then the exact spelling."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for at, name in enumerate(present):
        exact.setdefault(name.strip(), []).append(at)
        loose.setdefault(loosely(name), []).append(at)
    found: dict[str, Place] = {}
    for name in names:
        for stem in stems_of(name):
            places = exact.get(stem.strip()) or loose.get(loosely(stem), [])
            if places:
                found[name] = Place(places[0], name[len(stem) :], tuple(places[1:]))
                break
    if len(set(found.values())) < len(found):
        raise BadRow(f"two of {listed(list(found))} are one column. Name different ones.")
    return found


def all_places_of(wanted: Wanted, present: Sequence[str]) -> dict[str, Place]:
    """As `places_of`, but only optional names may be missing."""
    found = places_of(wanted.names, present)
    if missing := [name for name in wanted.names if not (name in found or name in wanted.optional)]:
        options = " and ".join(dict.fromkeys(wanted.options.get(n, "its option") for n in missing))
        raise BadRow(
            f"there is no column {listed(missing)}, only {listed(present) or 'nothing'}. "
            f"Give {options} the right name, one name each time."
        )
    return found


def unlike_twins(name: str, *, skippable: bool = False) -> BadRow:
    """Columns of one name are allowed only if they are equal, as a database's join leaves them."""
    reason = "several columns have that name, and their cells differ. Rename all but one."
    return BadRow(reason, name, skippable=skippable)
