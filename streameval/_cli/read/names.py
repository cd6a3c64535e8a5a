"""Finds the wanted columns among a file's own, whatever their case and spacing."""

import re
from collections.abc import Sequence

from streameval._cli.problems import BadRow
from streameval._inputs.column import shown

_MOST_LISTED = 20


def loosely(name: str) -> str:
    return re.sub(r"[\s_-]+", " ", name.casefold()).strip()


def positions_of(wanted: Sequence[str], present: Sequence[str]) -> dict[str, int]:
    """Of those that are there. The exact spelling comes first."""
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for at, name in enumerate(present):
        exact.setdefault(name.strip(), []).append(at)
        loose.setdefault(loosely(name), []).append(at)
    found: dict[str, int] = {}
    for name in wanted:
        places = exact.get(name.strip()) or loose.get(loosely(name), [])
        if len(places) > 1:
            twins = listed([present[at] for at in places])
            raise BadRow(f"it could be any of {twins}. Rename all but one.", name)
        if places:
            found[name] = places[0]
    if len(set(found.values())) < len(found):
        raise BadRow(f"two of {listed(list(found))} are one column. Name different ones.")
    return found


def all_positions_of(wanted: Sequence[str], present: Sequence[str]) -> dict[str, int]:
    found = positions_of(wanted, present)
    if missing := [name for name in wanted if name not in found]:
        raise BadRow(
            f"there is no column {listed(missing)}, only {listed(present) or 'nothing'}. "
            "Name the columns with --label, and --score or --pred, one name to each option."
        )
    return found


def listed(names: Sequence[object]) -> str:
    return ", ".join(map(shown, names[:_MOST_LISTED])) + ", ..." * (len(names) > _MOST_LISTED)
