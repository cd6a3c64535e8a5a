"""Fills an accumulator from files."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from streameval._cli.problems import InputError, Problem, tell
from streameval._cli.read.cells import Cells
from streameval._cli.read.conversion import Conversion
from streameval._cli.read.duck import Unreadable
from streameval._cli.read.number_cells import NumberReader
from streameval._cli.read.sources import Source, open_source
from streameval._cli.task import Task
from streameval._reports.layout import format_count


class Filled(NamedTuple):
    accumulator: Any
    skipped: int


def fill_from_files(
    paths: Sequence[str], task: Task, encoding: str, decimal: str | None, skip_invalid: bool
) -> Filled:
    total, skipped, reader = task.accumulator(), 0, FileReader(task, decimal, skip_invalid)
    for number, path in enumerate(paths):
        with open_source(path, task, encoding) as source, _progress(source) as show:
            part, notice = reader.read(source, show)
        total = total.merge(part.accumulator) if number else part.accumulator
        skipped += part.skipped
        if notice:
            tell(notice)
    return Filled(total, skipped)


class FileReader:
    def __init__(self, task: Task, decimal: str | None, skip_invalid: bool) -> None:
        self._task, self._decimal, self._skip_invalid = task, decimal, skip_invalid
        self._labels = task.label_rule()

    def read(self, source: Source, show: Callable[[int], None]) -> tuple[Filled, str | None]:
        """The file's rows, and anything that the user should know."""
        if source.quick_batches is not None:
            with suppress(Unreadable, InputError):
                return self._read(source, source.quick_batches, show, may_skip=False)
        return self._read(source, source.batches, show, self._skip_invalid)

    def _read(
        self, source: Source, batches: Iterator[Cells], show: Callable[[int], None], may_skip: bool
    ) -> tuple[Filled, str | None]:
        accumulator, numbers = (
            self._task.accumulator(),
            NumberReader(self._decimal, source.delimiter),
        )
        first: Problem | None = None
        good = skipped = 0
        for cells in batches:
            conversion = Conversion(cells, self._task, numbers, self._labels, may_skip)
            for problem in sorted(conversion.problems, key=lambda problem: problem.row):
                if not (may_skip and problem.fault.skippable):
                    hint = " --skip-invalid drops such rows." * problem.fault.skippable
                    raise InputError(problem.told(source.name) + hint)
                first = first or problem
            good, skipped = good + conversion.feed(accumulator), skipped + conversion.bad_rows
            show(good + skipped)
        if first is None:
            return Filled(accumulator, 0), None if good else f"{source.name} has no rows."
        if not good:
            raise InputError(f"{first.told(source.name)} No row of it is valid.")
        rows = format_count(skipped, "invalid row", "invalid rows")
        return Filled(accumulator, skipped), f"Skipped {rows}. The first: {first.told(source.name)}"


@contextmanager
def _progress(source: Source) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import console, progress  # Start-up counts, and scripts have no terminal.

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.completed:,} rows"),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        job = bar.add_task(source.name, total=source.rows)
        yield lambda rows: bar.update(job, completed=rows)
