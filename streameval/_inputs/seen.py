"""What earlier rows have fixed for all later ones, across the parts of a wrapper."""

from collections.abc import Iterable
from typing import NamedTuple

from streameval._inputs.classes import mixing_problem
from streameval._inputs.column import shown
from streameval._inputs.labels import Label


class Seen(NamedTuple):
    """The examples say whether text or numbers are in use. The least is the same in any order."""

    negative: Label | None = None
    least_class: Label | None = None  # Only where classes are found as they come.
    least_key: Label | None = None


def least(noun: str, examples: Iterable[Label | None]) -> Label | None:
    given = [example for example in examples if example is not None]
    for example in given:
        if problem := mixing_problem(example, given[0], noun):
            raise ValueError(f"cannot merge: one part has the {noun} {shown(example)}: {problem}")
    return min(given, default=None)
