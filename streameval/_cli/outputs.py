"""What every command does with its accumulator at the end."""

import json
import os
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import click

from streameval._accumulators.scores import ScoreScaleWarning
from streameval._cli.notes import lookalike_notes
from streameval._cli.pages import pages_of
from streameval._cli.problems import InputError, path_text, tell
from streameval._cli.requirements import Requirement
from streameval._saving.archive import write_atomically

_NO_LOGITS = "Every score lies within [0, 1]. Leave out --logits if they are probabilities."
_OFF_SCALE = (
    "Some scores lie outside [0, 1]. Pass --logits if they are logits, or with one score column "
    "--threshold in their own units."
)


def report_of(accumulator: Any) -> tuple[Any, list[str]]:
    """With the library's warning as a note in the command's own terms."""
    with warnings.catch_warnings(
        record=True, action="always", category=ScoreScaleWarning
    ) as caught:
        report = accumulator.compute()
    if not any(found.category is ScoreScaleWarning for found in caught):
        return report, []
    return report, [_NO_LOGITS if accumulator._codec.task.logits else _OFF_SCALE]


def require_writable(option: str, path: str, inputs: Sequence[str]) -> None:
    """Before the work, and not after."""
    if not os.path.isdir(os.path.dirname(path) or "."):
        raise InputError(f"{option} is {path_text(path)}, whose folder does not exist. Create it.")
    for other in inputs:
        both_exist = os.path.exists(path) and os.path.exists(other)
        is_same = os.path.realpath(path) == os.path.realpath(other)
        if is_same or (both_exist and os.path.samefile(path, other)):
            raise InputError(f"{option} would overwrite {path_text(other)}. Name another file.")


@dataclass(frozen=True)
class Outputs:
    """The fields are the options of the same names."""

    as_json: bool
    save: str | None
    html: str | None
    require: Sequence[Requirement]

    def check(self, tables: Sequence[str] = (), states: Sequence[str] = ()) -> None:
        """A state may be replaced by a state."""
        if self.save is not None:
            require_writable("--save", self.save, tables)
        if self.html is not None:
            require_writable("--html", self.html, [*tables, *states, *filter(None, [self.save])])

    def check_keys(self, example: Any) -> None:
        """Against the report of any accumulator of the same kind that has a class."""
        values = report_of(example)[0].to_dict() if self.require else {}
        for requirement in self.require:
            requirement.require_known(values)

    def write(self, accumulator: Any, notes: Sequence[str] = ()) -> None:
        """`notes` say what the report alone would hide."""
        if self.save is not None:
            accumulator.save(self.save)
        report, warned = report_of(accumulator)
        warned += lookalike_notes(report)
        for note in warned:
            tell(note)
        pages = pages_of(report) if self.html is not None or not self.as_json else []
        if self.html is not None:
            from streameval._cli.html_page import html_page  # matplotlib is slow to import.

            write_atomically(self.html, html_page(report, pages, [*notes, *warned]).encode())
        values = report.to_dict() if self.as_json or self.require else {}
        if self.as_json:
            click.echo(json.dumps(values, indent=2))
        else:
            click.echo("\n\n".join([*(page.as_text() for page in pages), *notes]))
        failures = [failure for each in self.require if (failure := each.failure(values))]
        if failures:
            tell("\n".join(failures))
            raise SystemExit(1)
