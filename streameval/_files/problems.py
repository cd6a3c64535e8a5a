"""What can be wrong with the input, and how the user is told."""

import os
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

from streameval._core.constants import MAX_WEIGHT
from streameval._inputs.column import shown


class InputError(Exception):
    """Ends the command with one message."""


class BadRow(Exception):
    """Why a row is bad, and the remedy. If the fault may lie in others, it is not `skippable`."""

    def __init__(
        self,
        reason: str,
        column: str | None = None,
        value: object = None,
        *,
        skippable: bool = True,
    ) -> None:
        cell = f", column {shown(column)}" + (f" is {shown(value)}" if value is not None else "")
        super().__init__(f"{'' if column is None else cell}: {reason}")
        self.skippable = skippable
        # The cause leaves the value out, so that rows can be counted by it.
        self.cause = reason if column is None else f"in column {shown(column)}, {reason}"


class Problem(NamedTuple):
    row: int
    fault: BadRow

    def told(self, source: str, noun: str = "row") -> str:
        return f"{source}, {noun} {self.row:,}{self.fault}"


EMPTY = "the cell is empty or absent. Fill it in."
NESTED = "it holds a list or an object. Name a value inside it, as in COLUMN.key or COLUMN[0]."
NO_NUMBER = "it is no finite number. Correct it."
BAD_WEIGHT = f"a weight must be a number from 0 to {MAX_WEIGHT}. Correct it."


# The library's messages name its settings, and the command's must name options instead.
_REMEDIES = {
    "use Grouped": "use --group",
    "Choose periods that hold": "Give an --every and a --timezone whose periods hold",
    "Start the range there or later": "Give a --from that is no earlier",
    "Take the range from": "Pass --from",
    "with the gate '": "with --require '",
    "no key of to_dict()": "no key of --json",
    "no periods.": "no periods without --every, or in a monitor --history.",
    **{f"Raise max_{own}.": f"Raise --max-{own}." for own in ("bins", "pending", "slices")},
    **{f"{word} max_wait": f"{word} --max-wait" for word in ("after", "once")},
}


def in_options(message: str) -> str:
    """One of the library's messages, with its settings named as the command's options."""
    for setting in ("logits=True", "threshold=...", "frequency_weights=True"):
        message = message.replace(setting, "--" + setting.partition("=")[0].replace("_", "-"))
    for remedy, own in _REMEDIES.items():
        message = message.replace(remedy, own)
    return message


def commonest(causes: Iterable[str]) -> str:
    return next((cause for cause, _ in Counter(causes).most_common(1)), "")


def standard_input() -> Any:
    if sys.stdin is None:
        raise InputError("standard input is closed. Pipe the rows in.")
    if os.name == "posix":
        # A read from a non-blocking pipe that is empty for a moment would pass for its end.
        with suppress(OSError):  # Not every stream has a descriptor.
            os.set_blocking(sys.stdin.fileno(), True)
    return sys.stdin


def tell(message: str) -> None:
    print(message, file=sys.stderr)  # `click.echo` would write past the live table's redirection.
