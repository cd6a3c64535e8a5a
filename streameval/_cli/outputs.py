"""What every command does with its accumulator at the end."""

import json
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import click

from streameval._files.origin import Origin
from streameval._files.overwriting import require_replaceable
from streameval._files.problems import InputError, in_options, tell
from streameval._page.outcome import Outcome, require_known_keys
from streameval._page.tidy import tidy_table
from streameval._reports.table import fit_for_json
from streameval._review.gates import Gate
from streameval._review.judgement import Context
from streameval._review.notes import require_spelled_alike
from streameval._saving.archive import write_atomically


@dataclass(frozen=True)
class Outputs:
    """The fields are the options of the same names."""

    as_json: bool
    save: str | None
    html: str | None
    title: str | None
    csv: str | None
    findings: str | None
    require: Sequence[Gate]
    frequency_weights: bool

    @property
    def context(self) -> Context:
        return Context(self.title, reword=in_options)

    def check(self, inputs: Sequence[str | None], more: Mapping[str, str | None] = {}) -> None:
        """Refuses to overwrite what is precious. `more` has further outputs, by their options."""
        own = {"--save": self.save, "--html": self.html, "--csv": self.csv}
        require_replaceable({**more, **own, "--findings": self.findings}, inputs)

    def check_keys(self, example: Any, has_periods: bool = False, more: Iterable[str] = ()) -> None:
        """Refuses a `--require` of a key that is neither in the example's report nor in `more`."""
        try:
            if self.require:
                require_known_keys(self.require, example, self.frequency_weights, has_periods, more)
        except ValueError as error:
            raise InputError(f"--require: {in_options(str(error))}") from None

    def write(
        self,
        accumulator: Any,
        origin: Origin,
        outcome: Outcome,
        doubts: Sequence[str] = (),
        refusal: InputError | None = None,
    ) -> None:
        """Writes the files, prints the report, and exits with 1 if a `--require` fails.

        `doubts` go to standard error. A `refusal` is raised last, in place of any failed gate.
        """
        require_spelled_alike(outcome.status.report)
        if self.save is not None:
            origin.save_with(accumulator, self.save)
        for note in (*doubts, *outcome.warnings):
            tell(note)
        if self.csv is not None:
            write_atomically(self.csv, tidy_table(outcome.status))
        if self.findings is not None:
            write_atomically(self.findings, json.dumps(outcome.review.to_dict(), indent=2).encode())
        values, failures = outcome.gated(self.require, self.as_json)
        if self.html is not None:
            write_atomically(self.html, outcome.page(failures))
        try:
            click.echo(
                json.dumps(fit_for_json(values), indent=2) if self.as_json else outcome.text()
            )
        except BrokenPipeError:
            # A failed gate is still told, and decides the exit status.
            if not (failures or refusal):
                raise
            stop_writing()
        if refusal is not None:
            raise refusal
        if failures:
            tell("\n".join(failures))
            raise SystemExit(1)


def stop_writing() -> None:
    """Once the reader of standard output has gone, Python's last flush must not fail as well."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
