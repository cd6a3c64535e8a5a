"""Fills an accumulator from files."""

import os
import sys
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

import numpy as np

from streameval._files.origin import ALL_TIMES, Origin, fingerprint, identity_of
from streameval._files.problems import BadRow, InputError, Problem, tell
from streameval._files.read.cells import CellBatch
from streameval._files.read.conversion import (
    Columns,
    ConvertedRows,
    Converter,
    Halves,
    kept_rows,
    with_settled_times,
)
from streameval._files.read.fingerprints import HashingStream
from streameval._files.read.folders import DataFile
from streameval._files.read.names import Wanted, loosely
from streameval._files.read.nested import classes_in
from streameval._files.read.number_cells import NumberReader
from streameval._files.read.sources import OpenFile, open_file
from streameval._files.selection import Selection, counts_by_part
from streameval._files.task import TaskOptions
from streameval._inputs.batch import Coded
from streameval._inputs.column import listed
from streameval._reports.layout import format_count
from streameval._wrappers.periods import Periods

_NO_ROWS = np.empty(0, bool)


@dataclass(frozen=True)
class Reading:
    """The fields are the options of the same names."""

    encoding: str
    decimal: str | None
    skip_invalid: bool
    keep: str | None
    default_label: str | None


class FileReader:
    """Reads each file once. The first row may settle the task, and so the accumulator."""

    def __init__(
        self,
        task: TaskOptions,
        reading: Reading,
        selection: Selection,
        check: Callable[[TaskOptions], None],
        notes_sources: bool,
        needs_labels: bool,
    ) -> None:
        """`check` is given the task as soon as that is settled.

        With `notes_sources`, each file is fingerprinted, as a state that is to be saved needs.
        """
        self._task, self._reading, self._check = task, reading, check
        self._optional_labels = () if needs_labels else task.labels
        self._calendar = selection.calendar(task.timezone)
        self._times = selection.times(task.timezone)
        self._converter: Converter | None = None
        self._first_name = ""  # This is the file whose first row settled the task.
        self._skipped = self._missed = 0
        self._missed_in = Counter[str]()
        self.causes = Counter[str]()  # A sample of the invalid rows is counted here, by cause.
        self._notes_sources = notes_sources
        self._names_by_fingerprint: dict[tuple[str, Halves], str] = {}
        self._fingerprints: dict[Halves, list[list[str]]] = {halves: [] for halves in Halves}

    def fill(
        self, files: Sequence[DataFile], labels: Sequence[DataFile]
    ) -> tuple[Any, Origin, list[str]]:
        """The accumulator, where its rows came from, and notes on the rows that were left out."""
        notes: list[str] = []
        self._notes_sources |= _may_have_copies(files)
        with closing(self._rows(files, Halves.PREDICTIONS if labels else Halves.BOTH)) as rest:
            batches = chain(list(islice(rest, 1)), rest)  # Reading one batch settles the task.
            converter = self._settled(self._task)
            accumulator = converter.task.accumulator()
            if (calendar := self._calendar) is not None:
                accumulator = Periods(accumulator, calendar.every, timezone=calendar.timezone)
            if labels:
                # Most runs join nothing, and start sooner without DuckDB.
                from streameval._files.read.joining import FileJoin

                labelled = (rows.columns for rows in self._rows(labels, Halves.LABELS))
                join = FileJoin(self._reading.keep, notes.append, self._unlabelled)
                whole_rows: Any = join.of((rows.columns for rows in batches), labelled)
            else:
                whole_rows = self._labelled(batches)
            with closing(whole_rows):  # A join's scratch files go at once, whatever happens.
                for columns in whole_rows:
                    converter.feed(accumulator, self._in_range(columns))
        if self._skipped:
            count = format_count(self._skipped, "invalid row", "invalid rows")
            notes.append(f"Skipped {count}.")
        return accumulator, self._origin(converter), notes

    def _labelled(self, batches: Iterator[ConvertedRows]) -> Iterator[Columns]:
        for rows in batches:
            labelled, pending = rows.by_label()
            if rows.has_label.any():
                yield labelled
            if pending:
                yield from self._unlabelled(pending)

    def _in_range(self, columns: Columns) -> Columns:
        """The rows from `--from` up to `--to`."""
        if self._times == ALL_TIMES or ("time", 0) not in columns:
            return columns
        times = columns["time", 0]
        # Of the accumulators here, only one with periods takes the times.
        spent = ("id", "time") if self._calendar is None else ("id",)
        wanted = {name: own for name, own in columns.items() if name[0] not in spent}
        return kept_rows(wanted, (self._times[0] <= times) & (times < self._times[1]))

    def _unlabelled(self, columns: Columns) -> list[Columns]:
        """Gives predictions without a label any default one, or else counts them as missed."""
        converter = self._settled(self._task)
        if (text := self._reading.default_label) is not None:
            converter.labels.preview([converter.labels.parse(text, "--default-label")])
            label = converter.task.default_label(text, converter.labels)
            labels = Coded(np.zeros(len(columns["score", 0]), np.uint8), [label])
            return [columns | {("y", at): labels for at in range(len(converter.task.labels))}]
        count = len((columns := self._in_range(columns))["score", 0])
        # Keys and times that come with the labels are unknown for these rows.
        keys = [own.tolist() for (role, _), own in sorted(columns.items()) if role == "key"]
        times = columns.get(("time", 0))
        calendar = None if times is None else self._calendar
        keys = keys if len(keys) == len(converter.task.by) else []
        self._missed_in += counts_by_part(count, keys, times, calendar)
        self._missed += count
        return []

    def _origin(self, converter: Converter) -> Origin:
        """The same predictions with other labels are another source, which overlaps this one."""
        found = self._fingerprints
        labels = sorted(own[-1] for own in found[Halves.LABELS])
        files = *found[Halves.BOTH], *found[Halves.PREDICTIONS]
        starts = {fingerprint(own[-1], labels): own for own in files}
        columns, spellings = converter.task.noted_columns(), converter.labels.spellings
        sources = dict.fromkeys(starts, 1)
        origin = Origin(columns, sources, starts, self._missed, self._missed_in, spellings)
        return origin.within(self._times)

    def _settled(self, task: TaskOptions) -> Converter:
        """The one converter, which the first call makes for its task."""
        if self._converter is None:
            self._check(task)
            if (default := self._reading.default_label) is not None:
                rule = task.label_rule()
                rule.preview([""])  # The rows may yet turn the classes into text.
                task.default_label(default, rule)
                if task.of_labels:
                    raise InputError(
                        f"only the labels have {listed([*task.of_labels])}, so a row with the "
                        "--default-label would lack it. Put it among the predictions."
                    )
            self._converter = Converter(task, self._skips, default_label=default)
        return self._converter

    def _skips(self, fault: BadRow) -> bool:
        return self._reading.skip_invalid and fault.skippable

    def _converter_of(self, cells: CellBatch, name: str) -> Converter:
        """Settles the task by the first batch. If it has labels, all must, and else none may."""
        task, has_labels = self._task, {*self._optional_labels} <= cells.columns.keys()
        if self._converter is None:
            self._first_name = name
            if task.may_have_lists:
                task = task.with_classes(classes_in(cells.columns[task.outputs[0]]))
            if task.id:
                absent = [name for name in task.context if name not in cells.columns]
                task = replace(task, of_labels=tuple(dict.fromkeys(absent)))
            if not has_labels:
                task = task.without_labels()
                tell(
                    f"{name} has no column {listed(self._optional_labels)}, so only its scores are "
                    "judged. If it has labels, name them with --label."
                )
        if has_labels != bool((converter := self._settled(task)).task.labels):
            having, lacking = (name, self._first_name) if has_labels else (self._first_name, name)
            raise InputError(
                f"some rows of {having} have the column {listed(self._optional_labels)}, but some "
                f"of {lacking} do not. Report on those with labels apart from the others."
            )
        return converter

    def _rows(
        self, files: Sequence[DataFile], halves: Halves
    ) -> Generator[ConvertedRows, None, None]:
        with closing(self._converted(files, halves)) as batches:
            yield from with_settled_times(batches, lambda: self._settled(self._task).times)

    def _converted(
        self, files: Sequence[DataFile], halves: Halves
    ) -> Generator[ConvertedRows, None, None]:
        for file in files:
            task = self._task if self._converter is None else self._converter.task
            # The first row shows whether there are labels, so they are always looked for.
            task = replace(task, labels=self._task.labels)
            names = task.columns(halves is not Halves.PREDICTIONS, halves is not Halves.LABELS)
            options, optional = task.options(), self._optional_labels
            if halves is Halves.PREDICTIONS and self._converter is None:
                optional = task.context  # What the first file lacks, the labels must have.
            elif halves is Halves.LABELS and not task.label_id:
                options |= dict.fromkeys(task.id, "--label-id")
            wanted = Wanted(names, optional, options)
            with (
                open_file(file, wanted, self._reading.encoding, self._notes_sources) as source,
                _progress(source) as show,
            ):
                good, notice = yield from self._good_rows(source, halves, show)
                if source.hashed and good:
                    fingerprints = _fingerprints(file, source.hashed, names)
                    self._note_source(fingerprints, source.name, halves)
            if notice:
                tell(notice)

    def _note_source(self, fingerprints: list[str], name: str, halves: Halves) -> None:
        first = self._names_by_fingerprint.setdefault((fingerprints[-1], halves), name)
        if first != name:
            raise InputError(
                f"{name} is a copy of {first}, so its rows would count twice. Leave one out."
            )
        self._fingerprints[halves].append(fingerprints)

    def _good_rows(
        self, source: OpenFile, halves: Halves, show: Callable[[int], None]
    ) -> Generator[ConvertedRows, None, tuple[int, str | None]]:
        """Yields a file's good rows, and then returns their number and any notice for the user."""
        numbers = NumberReader(self._reading.decimal, source.delimiter)
        if self._converter is not None:
            self._converter.times.start_file()
        first: Problem | None = None
        good = skipped = 0
        for cells in source.batches:
            rows = ConvertedRows({}, _NO_ROWS, _NO_ROWS, cells.problems, len(cells.problems))
            if len(cells.rows):
                rows = self._converter_of(cells, source.name).convert(cells, numbers, halves)
            for problem in rows.problems:
                if not self._skips(problem.fault):
                    hint = " --skip-invalid drops such rows." * problem.fault.skippable
                    raise InputError(problem.told(source.name) + hint)
                first = first or problem
                self.causes[problem.fault.cause] += 1
            good, skipped = good + rows.count, skipped + rows.bad_rows
            # The prediction of a bad label goes unmatched, and is missed then.
            self._missed += 0 if halves is Halves.LABELS else rows.bad_rows
            if rows.count:
                yield rows
            show(good + skipped)
        self._skipped += skipped
        if first is None:
            return good, None if good else f"{source.name} has no rows."
        if not good:
            raise InputError(f"{first.told(source.name)} No row of it is valid.")
        count = format_count(skipped, "invalid row", "invalid rows")
        return good, f"Skipped {count}. The first: {first.told(source.name)}"


def _fingerprints(file: DataFile, hashed: HashingStream, names: Sequence[str]) -> list[str]:
    """Fingerprints ever longer starts of a file, with the partitions that give it columns."""
    *starts, whole = hashed.digests()
    partitions = [file.partitions.get(loosely(name)) for name in names]
    used = sorted(value for value in partitions if value is not None)
    return [
        *(fingerprint(start, used) for start in starts),
        fingerprint(whole, used, hashed.is_distinctive() or identity_of(file.path)),
    ]


def _may_have_copies(files: Sequence[DataFile]) -> bool:
    """Whether any two files could have one size. The size of standard input is unknown."""
    sizes = {None if file.path == "-" else os.path.getsize(file.path) for file in files}
    return len(sizes - {None}) < len(files) > 1


@contextmanager
def _progress(source: OpenFile) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich import console, progress  # A run with no terminal starts sooner without it.

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TextColumn("{task.completed:,} rows"),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True), transient=True) as bar:
        job = bar.add_task(source.name, total=source.rows)
        yield lambda rows: bar.update(job, completed=rows)
