"""Turns cells into the arguments of `update`, and finds the rows that are bad.

Every format, file and pipe comes through here, for `report` and for `monitor`.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from enum import Enum
from itertools import chain
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval._core.constants import NO_TIME
from streameval._files.problems import BAD_WEIGHT, EMPTY, NESTED, NO_NUMBER, BadRow, Problem
from streameval._files.read.cells import (
    CellBatch,
    as_text,
    contains,
    is_empty,
    is_text,
    text_column,
)
from streameval._files.read.id_cells import joined_ids, read_ids
from streameval._files.read.labels import read_group, read_key
from streameval._files.read.names import loosely
from streameval._files.read.nested import NESTED_MARK, entries_of, parsed
from streameval._files.read.number_cells import NumberReader
from streameval._files.read.time_cells import TimeReader
from streameval._files.task import TaskOptions
from streameval._inputs.batch import Coded
from streameval._inputs.column import listed
from streameval._inputs.numbers import are_weights
from streameval._inputs.times import LATEST, CheckedTimes, format_time
from streameval._state.counts import is_no_probability

Mask: TypeAlias = NDArray[np.bool_]
# A column's key is its argument of `update` and its number among that argument's columns, such as
# ("key", 1) for the second --by. Ids are Arrow arrays, and the others NumPy arrays or `Coded`.
Columns: TypeAlias = dict[tuple[str, int], Any]

# For each kind of fault in a batch, this many rows are described. The rest are only counted.
MOST_TOLD = 20
# While day and month are in doubt, a batch has its times twice. This column has the month first.
_MONTH_FIRST = "time", 1


class Halves(Enum):
    """A row has two halves, a prediction and a label. This says which ones each record brings."""

    BOTH = "both"
    PREDICTIONS = "predictions"
    LABELS = "labels"
    EITHER = "either"


class ConvertedRows(NamedTuple):
    """A batch's good rows. Where a row lacks a half, that half's values mean nothing."""

    columns: Columns
    has_label: Mask
    has_prediction: Mask
    problems: Sequence[Problem] = ()
    bad_rows: int = 0
    weightless: int = 0  # Rows of weight 0, and empty labels that came alone, are dropped silently.
    # For each bad row, these say how many good rows came before it, and if it was only a label.
    bad_places: NDArray[np.intp] = np.empty(0, np.intp)
    bad_labels: Mask = np.empty(0, bool)
    contested: int = 0  # This many of the bad rows have a third label in a binary task.

    @property
    def count(self) -> int:  # type: ignore[override]
        return len(self.has_label)

    def by_label(self) -> tuple[Columns, Columns]:
        """The columns of the rows that have their label, and of any that still wait for it."""
        if self.has_label.all():
            return self.columns, {}
        return kept_rows(self.columns, self.has_label), kept_rows(self.columns, ~self.has_label)


class Converter:
    """Converts one stream's batches in their order, since earlier labels bind later ones."""

    def __init__(
        self,
        task: TaskOptions,
        skips: Callable[[BadRow], bool],
        is_live: bool = False,
        default_label: str | None = None,
    ) -> None:
        """`skips` says whether the stream goes on after a fault.

        A `default_label` fills the empty labels of whole rows.
        """
        self.default_label = default_label
        self.task, self.labels, self.skips = task, task.label_rule(), skips
        # In a live stream, one stray score would take the counts away for a whole window.
        self.needs_probabilities = is_live and task.uses_default_threshold
        self.times = TimeReader(task.time or "", task.time_unit, task.time_format, task.timezone)

    def convert(
        self, cells: CellBatch, numbers: NumberReader, halves: Halves, latest_time: int = LATEST
    ) -> ConvertedRows:
        return _BatchConversion(self, cells, numbers, halves).rows(latest_time)

    def arguments(self, columns: Columns) -> dict[str, Any]:
        """The arguments of `update`, by name. The times are in microseconds."""
        task, roles = self.task, dict[str, list[Any]]()
        for (role, _), values in sorted(columns.items()):
            if isinstance(values, Coded):
                is_label = role not in ("key", "group")
                names = self.labels.settled(values.names) if is_label else values.names
                values = _as_array(names).take(values.codes)
            roles.setdefault(role, []).append(values)
        given: dict[str, Any] = {}
        for role, parts in roles.items():
            if len(parts) == 1:
                given[role] = parts[0]
            elif role == "key":
                given[role] = dict(zip(task.by, parts, strict=True))
            else:
                given[role] = np.column_stack(parts)
        return given

    def feed(self, accumulator: Any, columns: Columns) -> None:
        given = self.arguments(columns)
        if len(given["score"]):
            self.labels.prepare(accumulator)
            if "time" in given:
                given["time"] = CheckedTimes(given["time"])
            # The outputs' name differs from task to task, and some tasks take no labels.
            first = [given.pop(name) for name in ("y", "score") if name in given]
            accumulator.update(*first, **given)


def with_settled_times(
    batches: Iterator[ConvertedRows], reader: Callable[[], TimeReader]
) -> Iterator[ConvertedRows]:
    """Holds the batches back, in their order, until some cell has told the day from the month."""
    held: list[ConvertedRows] = []
    for rows in chain(batches, [None]):  # The last file's bad rows can settle it too.
        if rows is not None:
            held.append(rows)
            other = rows.columns.get(_MONTH_FIRST)
            if other is not None and np.array_equal(other, rows.columns["time", 0]):
                del rows.columns[_MONTH_FIRST]
        while held and (_MONTH_FIRST not in held[0].columns or reader().is_day_first is not None):
            other = held[0].columns.pop(_MONTH_FIRST, None)
            if other is not None and not reader().is_day_first:
                held[0].columns["time", 0] = other
            yield held.pop(0)
    if held:
        raise reader().doubt()


def _as_array(names: Sequence[Any]) -> NDArray[Any]:
    """Makes integers where it can, as they are quicker to count. No good row has a name of None."""
    if all(name is None or (type(name) is int and abs(name) < 1 << 63) for name in names):
        return np.array([name or 0 for name in names], np.int64)
    return np.array(names, object)


class _BatchConversion:
    """Converts one batch, column by column. A fault counts only in the rows that need that cell."""

    def __init__(
        self, converter: Converter, cells: CellBatch, numbers: NumberReader, halves: Halves
    ):
        self._converter, self._task, self._cells, self._numbers = (
            converter,
            converter.task,
            cells,
            numbers,
        )
        self._problems = list(cells.problems[:MOST_TOLD])
        self._halves, self._contested = halves, 0
        # A row that is neither kept nor bad has no weight, or is an empty label by itself.
        self._is_kept = np.ones(len(cells.rows), bool)
        self._is_bad = np.zeros(len(cells.rows), bool)
        self._columns: Columns = {}
        self._has_label = self._rows_with(self._task.labels, Halves.PREDICTIONS)
        self._has_prediction = self._rows_with(self._task.outputs, Halves.LABELS)

    def _rows_with(self, names: Sequence[str], other_half: Halves) -> Mask:
        """Which rows have the half that those columns hold."""
        if self._halves is not Halves.EITHER:
            return np.full(len(self._is_kept), self._halves is not other_half)
        are_there = [np.asarray(self._cells.columns[name].is_valid()) for name in names]
        return np.asarray(np.any(are_there, axis=0))

    def rows(self, latest_time: int) -> ConvertedRows:
        task, halves = self._task, self._halves
        if halves is Halves.EITHER:
            fault = BadRow(f"it has none of {listed([*task.labels, *task.outputs])}. Add one.")
            self._refuse(~(self._has_label | self._has_prediction), lambda _: fault)
        label_columns = {}
        if halves is not Halves.PREDICTIONS and task.labels:
            label_columns["y"] = task.labels
            self._set_pending_aside()
        self._read_numbers_and_context(latest_time)
        if halves is not Halves.LABELS and task.pred is not None:
            label_columns |= {"score": task.outputs, "baseline": task.baseline}
        if halves is not Halves.BOTH and task.id:
            self._read_ids()
        # Labels come last, so that none is learnt from a row that is bad for another reason.
        self._read_labels(label_columns)
        return self._result()

    def _result(self) -> ConvertedRows:
        columns, has_label, has_prediction = self._columns, self._has_label, self._has_prediction
        if not (is_kept := self._is_kept).all():
            columns = kept_rows(columns, is_kept)
            has_label, has_prediction = has_label[is_kept], has_prediction[is_kept]
        bad, numbers = self._is_bad.nonzero()[0], self._cells.rows
        bad_numbers = np.append(numbers[bad], [problem.row for problem in self._cells.problems])
        bad_places = numbers[is_kept].searchsorted(bad_numbers) if len(bad_numbers) else bad
        bad_labels = np.zeros(len(bad_places), bool)
        bad_labels[: len(bad)] = self._has_label[bad] & ~self._has_prediction[bad]
        return ConvertedRows(
            columns,
            has_label,
            has_prediction,
            problems=sorted(self._problems, key=lambda problem: problem.row),
            bad_rows=len(bad_places),
            weightless=len(numbers) - len(bad) - len(has_label),
            bad_places=bad_places,
            bad_labels=bad_labels,
            contested=self._contested,
        )

    def _refuse(self, is_bad: Mask, fault_at: Callable[[int], BadRow]) -> None:
        """Drops those rows as bad. A row that has been dropped already keeps its first reason."""
        bad = (is_bad & self._is_kept).nonzero()[0]
        for at in bad[:MOST_TOLD].tolist():
            self._problems.append(Problem(self._cells.rows.item(at), fault_at(at)))
        self._is_kept[bad], self._is_bad[bad] = False, True

    def _single_values(self, name: str) -> Any:
        """A column that must hold no lists. Parquet's lists get the mark that JSON's have."""
        column = self._cells.columns[name]
        return (
            text_column([NESTED_MARK] * len(column)) if pa.types.is_nested(column.type) else column
        )

    def _set_pending_aside(self) -> None:
        """An empty label is an outcome that is not yet known, and so is no fault."""
        names, columns = self._task.labels, self._cells.columns
        are_empty = [is_empty(self._single_values(name)) for name in names]
        if not (is_pending := np.all(are_empty, axis=0)).any():
            return
        if (default := self._converter.default_label) is not None and self._halves is Halves.BOTH:
            filled = {
                name: pc.if_else(is_pending, default, as_text(columns[name])) for name in names
            }
            self._cells = self._cells._replace(columns=columns | filled)
            return
        self._has_label &= ~is_pending
        self._is_kept &= self._has_label | self._has_prediction

    def _read_numbers_and_context(self, latest_time: int) -> None:
        """Reads the scores, and any weights, keys, groups and times that come with this half."""
        task, is_labels = self._task, self._halves is Halves.LABELS
        present = {name for name in task.context if (name in task.of_labels) == is_labels}
        has_scores = task.pred is None and not is_labels
        numeric = [*task.outputs, *task.baseline] if has_scores and not task.has_lists else []
        numeric += [task.weight] if task.weight in present else []
        if doubt := self._numbers.settle_mark(
            {name: self._cells.columns[name] for name in numeric}
        ):
            at, fault = doubt
            self._problems.append(Problem(self._cells.rows.item(at), fault))
        if task.weight in present:
            weights = self._read_numbers(task.weight, are_weights, BAD_WEIGHT)
            self._columns["sample_weight", 0] = weights
            if self._halves is Halves.BOTH:
                self._is_kept &= weights != 0  # As in the library, such a row can hold anything.
        if has_scores:
            self._read_scores("score", task.outputs)
            self._read_scores("baseline", task.baseline)
        named = {("key", at): name for at, name in enumerate(task.by)} | {("group", 0): task.group}
        for key, name in named.items():
            if name in present:
                coded = _coded(as_text(self._single_values(name)))
                read = read_key if key[0] == "key" else read_group
                self._columns[key] = self._read_each(coded, name, read, self._has_context)
        if task.time in present:
            self._read_times(task.time, latest_time)

    @property
    def _has_context(self) -> Mask:
        """Which rows must have a weight, keys and a time, where those are asked for."""
        return self._has_label if self._halves is Halves.LABELS else self._has_prediction

    def _read_numbers(
        self, name: str, is_valid: Callable[[NDArray[Any]], Mask], reason: str
    ) -> NDArray[Any]:
        column = self._single_values(name)
        values = self._numbers.read(column)

        def fault_at(at: int) -> BadRow:
            cell, mark = column[at].as_py(), self._numbers.mark
            if cell is None or not str(cell).strip():
                return BadRow(EMPTY, name)
            if str(cell).startswith(NESTED_MARK) or parsed(str(cell)) is not None:
                return BadRow(f"{NESTED} For a score per class, give each --class.", name)
            if mark is not None and re.search(rf"\d[^\w{mark}+-]\d", str(cell)):
                remedy = "Write all numbers with it, and with nothing between the thousands."
                return BadRow(f"this file's decimal mark is {mark!r}. {remedy}", name, cell)
            return BadRow(reason, name, cell)

        self._refuse(~is_valid(values) & self._has_context, fault_at)
        return values

    def _read_scores(self, role: str, names: Sequence[str]) -> None:
        task = self._task
        is_valid = (lambda scores: scores < np.inf) if task.allows_masks else np.isfinite
        if task.has_lists:
            columns = [self._read_lists(name, is_valid) for name in names]
        else:
            columns = [self._read_numbers(name, is_valid, NO_NUMBER) for name in names]
        if not columns:
            return
        if self._converter.needs_probabilities:
            for name, values in zip(names, columns, strict=True):
                self._refuse_off_scale(name, values)
        scores = self._columns[role, 0] = (
            np.column_stack(columns) if len(columns) > 1 else columns[0]
        )
        if task.allows_masks:
            fault = BadRow("every class is masked by -inf. Leave one unmasked.")
            is_masked = scores.max(axis=1) == -np.inf
            self._refuse(is_masked & self._has_prediction, lambda _: fault)

    def _refuse_off_scale(self, name: str, scores: NDArray[Any]) -> None:
        reason = (
            "it lies outside [0, 1]. Pass --logits if the scores are logits, or else --threshold "
            "in their own units."
        )
        is_bad = is_no_probability(scores) & self._has_prediction
        self._refuse(is_bad, lambda at: BadRow(reason, name, scores.item(at)))

    def _read_lists(self, name: str, is_valid: Callable[[NDArray[Any]], Mask]) -> NDArray[Any]:
        """Reads cells that hold a score for each class. Their decimal mark is always a point."""
        column, classes = self._cells.columns[name], self._task.classes
        entries, fits = entries_of(column, classes)
        values = NumberReader(".", None).read(as_text(entries) if _needs_text(entries) else entries)
        scores = np.full((len(column), len(classes)), np.nan, values.dtype)
        scores[fits] = values.reshape(-1, len(classes))

        def fault_at(at: int) -> BadRow:
            if (cell := column[at].as_py()) in (None, ""):
                return BadRow(EMPTY, name)
            reason = f"it must have one finite number for each of the classes {listed(classes)}."
            return BadRow(f"{reason} Correct it.", name, str(cell).removeprefix(NESTED_MARK))

        self._refuse(~is_valid(scores).all(axis=1) & self._has_prediction, fault_at)
        return scores

    def _read_times(self, name: str, latest: int) -> None:
        column, reader = self._single_values(name), self._converter.times
        times, month_first = reader.read(column)
        self._columns["time", 0] = times
        if month_first is not None:
            self._columns[_MONTH_FIRST] = month_first
            times = np.minimum(times, month_first)  # A time is refused only if both are late.

        def fault_at(at: int) -> BadRow:
            cell = as_text(column[at : at + 1])[0].as_py() or ""
            if times[at] == NO_TIME:
                return reader.fault(cell)
            reason = f"that is {format_time(times.item(at))}, which is too far ahead of the clock."
            return BadRow(f"{reason} Check its unit and time zone, or pass --replay.", name, cell)

        is_needed = self._has_context
        if self._halves is Halves.EITHER:  # A label may leave its time out.
            is_needed = is_needed | ~is_empty(column)
        self._refuse(((times == NO_TIME) | (times > latest)) & is_needed, fault_at)

    def _read_ids(self) -> None:
        task, parts = self._task, []
        for name, label_name in zip(task.id, task.label_id or task.id, strict=True):
            if name != label_name and self._halves is Halves.EITHER:
                has_prediction = self._has_prediction
                both = self._ids_in(name, has_prediction), self._ids_in(label_name, ~has_prediction)
                parts.append(pc.if_else(has_prediction, *map(as_text, both)))
            else:
                column = label_name if self._halves is Halves.LABELS else name
                parts.append(self._ids_in(column, np.ones(len(self._is_kept), bool)))
        self._columns["id", 0] = joined_ids(parts)

    def _ids_in(self, name: str, is_needed: Mask) -> Any:
        ids = read_ids(self._single_values(name))
        if is_text(ids) and contains(ids, NESTED_MARK):
            is_nested = np.asarray(pc.starts_with(ids, NESTED_MARK).fill_null(False))
            self._refuse(is_nested & is_needed, lambda _: BadRow(NESTED, name))
        self._refuse(is_empty(ids) & is_needed, lambda _: BadRow(EMPTY, name))
        return ids

    def _read_labels(self, roles: dict[str, Sequence[str]]) -> None:
        rule, found = self._converter.labels, []
        for role, names in roles.items():
            is_there = self._has_label if role == "y" else self._has_prediction
            for at, name in enumerate(names):
                column = self._single_values(name)
                coded = _coded(as_text(column) if _needs_text(column) else column)
                found.append(((role, at), name, coded, is_there))
        if self._task.pred is not None:
            self._refuse_repeated_header([(name, coded) for _, name, coded, _ in found])
        # The rule learns from what it previews and reads, so rows with any bad label go first.
        for _, name, coded, is_there in found:
            self._read_each(coded, name, rule.parse, is_there)
        for _, name, coded, is_there in found:
            rule.preview(
                rule.parse(coded.names[code], name) for code in self._good_codes(coded, is_there)
            )
        for key, name, coded, is_there in found:
            self._columns[key] = self._read_each(coded, name, rule.read, is_there)

    def _refuse_repeated_header(self, columns: Sequence[tuple[str, Coded]]) -> None:
        """Files joined end to end repeat their header, which would pass for predicted labels."""
        is_header = np.ones(len(self._is_kept), bool)
        for name, coded in columns:
            is_name = [loosely(str(cell)) == loosely(name) for cell in coded.names]
            is_header &= np.array(is_name, bool)[coded.codes]
        self._refuse(is_header, lambda _: BadRow("it repeats the header. Remove it."))

    def _good_codes(self, coded: Coded, is_there: Mask) -> Sequence[int]:
        """The codes of the good rows, in the order in which they first come."""
        if (is_read := is_there & self._is_kept).all():
            return range(len(coded.names))
        return list(pc.unique(coded.codes[is_read]).to_pylist())

    def _read_each(
        self, coded: Coded, name: str, read: Callable[[Any, str], Any], is_there: Mask
    ) -> Coded:
        """Reads each distinct cell once."""
        values: list[Any] = [None] * len(coded.names)
        faults: dict[int, BadRow] = {}
        for code in self._good_codes(coded, is_there):
            try:
                values[code] = read(coded.names[code], name)
            except BadRow as fault:
                faults[code] = fault
                if not self._converter.skips(fault):
                    # This fault ends the stream, and a wrong column can have a million more.
                    self._refuse((coded.codes == code) & is_there, lambda _, own=fault: own)  # type: ignore[misc]
                    break
        if faults:
            is_bad = np.isin(coded.codes, list(faults)) & is_there
            thirds = [code for code, fault in faults.items() if not fault.skippable]
            self._contested += int(np.isin(coded.codes[is_bad & self._is_kept], thirds).sum())
            self._refuse(is_bad, lambda at: faults[coded.codes.item(at)])
        return Coded(coded.codes, values)


def _coded(column: Any) -> Coded:
    coded = column.dictionary_encode("encode")
    return Coded(coded.indices.to_numpy(), coded.dictionary.to_pylist())


def _needs_text(column: Any) -> bool:
    """Whether the column's type is neither a number nor a boolean, and so is read as text."""
    kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
    return not any(is_kind(column.type) for is_kind in kinds)


def kept_rows(columns: Columns, are_kept: Mask) -> Columns:
    rows = are_kept.nonzero()[0]
    return {
        key: values[rows] if isinstance(values, np.ndarray) else values.take(rows)
        for key, values in columns.items()
    }
