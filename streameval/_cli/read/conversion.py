"""Turns a batch of cells into the arguments of `update`, and finds the rows that are bad."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval._cli.problems import BAD_WEIGHT, EMPTY, NO_NUMBER, BadRow, Problem
from streameval._cli.read.cells import Cells
from streameval._cli.read.labels import LabelRule, read_key
from streameval._cli.read.names import loosely
from streameval._cli.read.number_cells import NumberReader
from streameval._cli.task import Task
from streameval._inputs.labels import Label
from streameval._inputs.numbers import are_weights


class Conversion:
    """Of one batch. `problems` has the first bad row of each kind, and `bad_rows` counts all."""

    def __init__(
        self, cells: Cells, task: Task, numbers: NumberReader, labels: LabelRule, may_skip: bool
    ) -> None:
        self._may_skip = may_skip
        self._cells, self._task, self._numbers, self._labels = cells, task, numbers, labels
        self.problems, self.bad_rows = list(cells.problems[:1]), len(cells.problems)
        self._is_kept = np.ones(len(cells.rows), bool)
        self._arguments: dict[str, NDArray[Any]] = {}
        numeric = [name for name in (*task.scores, task.weight) if name is not None]
        if doubt := numbers.settle_mark({name: cells.columns[name] for name in numeric}):
            self.problems.append(Problem(cells.rows.item(doubt[0]), doubt[1]))
        if task.weight is not None:
            self._read_weights(task.weight)
        if task.pred is None:
            self._read_scores()
        else:
            self._refuse_repeated_header(task.label, task.pred)
        if task.by is not None:
            self._arguments["key"] = self._read_each(task.by, read_key)
        # Last, so that no label is learnt from a row that is bad for another reason.
        self._arguments["y"] = self._read_each(task.label, self._read_label)
        if task.pred is not None:
            self._arguments["score"] = self._read_each(task.pred, self._read_label)

    def feed(self, accumulator: Any) -> int:
        """The good rows, whose number it gives."""
        given = self._arguments
        if not self._is_kept.all():
            given = {name: values[self._is_kept] for name, values in given.items()}
        y, score, columns = given["y"], given["score"], given.keys() - {"y", "score"}
        if len(y):
            accumulator.update(y, score, **{name: given[name] for name in columns})
        return len(y)

    def _refuse(self, is_bad: NDArray[np.bool_], fault_at: Callable[[int], BadRow]) -> None:
        is_bad = is_bad & self._is_kept
        if count := int(np.count_nonzero(is_bad)):
            at = int(is_bad.argmax())
            self.problems.append(Problem(self._cells.rows.item(at), fault_at(at)))
            self.bad_rows += count
            self._is_kept &= ~is_bad

    def _refuse_cells(self, is_bad: NDArray[np.bool_], fault: BadRow) -> None:
        self._refuse(is_bad, lambda _: fault)

    def _read_numbers(
        self, name: str, is_valid: Callable[[NDArray[Any]], NDArray[np.bool_]], reason: str
    ) -> NDArray[Any]:
        column = self._cells.columns[name]
        values = self._numbers.read(column)

        def fault_at(at: int) -> BadRow:
            cell, mark = column[at].as_py(), self._numbers.mark
            if cell is None or not str(cell).strip():
                return BadRow(EMPTY, name)
            if mark is not None and re.search(rf"\d[^\w{mark}+-]\d", str(cell)):
                remedy = "Write all numbers with it, and with nothing between the thousands."
                return BadRow(f"this file's decimal mark is {mark!r}. {remedy}", name, cell)
            return BadRow(reason, name, cell)

        self._refuse(~is_valid(values), fault_at)
        return values

    def _read_weights(self, name: str) -> None:
        weights = self._read_numbers(name, are_weights, BAD_WEIGHT)
        self._arguments["sample_weight"] = weights
        self._is_kept &= weights != 0  # No row, as in the library, whatever else it holds.

    def _read_scores(self) -> None:
        task = self._task
        is_valid = (lambda scores: scores < np.inf) if task.allows_masks else np.isfinite
        columns = [self._read_numbers(name, is_valid, NO_NUMBER) for name in task.scores]
        scores = np.column_stack(columns) if task.is_multiclass else columns[0]
        if task.allows_masks:
            fault = BadRow("every class is masked by -inf. Leave one unmasked.")
            self._refuse_cells(scores.max(axis=1) == -np.inf, fault)
        self._arguments["score"] = scores

    def _refuse_repeated_header(self, *names: str) -> None:
        """Of files that were joined end to end. Among predicted labels it would pass for a row."""
        is_header = np.ones(len(self._is_kept), bool)
        for name in names:
            cells, codes = self._distinct(name)
            is_name = [loosely(str(cell)) == loosely(name) for cell in cells]
            is_header &= np.array(is_name, bool)[codes]
        self._refuse_cells(is_header, BadRow("it repeats the header. Remove it."))

    def _distinct(self, name: str) -> tuple[list[Any], NDArray[Any]]:
        coded = self._cells.columns[name].dictionary_encode("encode")
        return coded.dictionary.to_pylist(), coded.indices.to_numpy()

    def _read_label(self, cell: object, name: str) -> Label:
        label = self._labels.read(cell, name)
        self._labels.learn(label)
        return label

    def _read_each(self, name: str, read: Callable[[Any, str], Label]) -> NDArray[Any]:
        """Reads each distinct cell once, in the order of the good rows."""
        cells, codes = self._distinct(name)
        used = (
            range(len(cells))
            if self._is_kept.all()
            else dict.fromkeys(codes[self._is_kept].tolist())
        )
        values: dict[int, Label] = {}
        skipped: list[int] = []
        first: BadRow | None = None
        for code in used:
            try:
                values[code] = read(cells[code], name)
            except BadRow as fault:
                if not (self._may_skip and fault.skippable):
                    self._refuse_cells(codes == code, fault)
                    break  # That ends the file, and a wrong column can have a million more.
                skipped.append(code)
                first = first or fault
        if first is not None:
            self._refuse_cells(np.isin(codes, skipped), first)
        is_small = all(type(value) is int and abs(value) < 1 << 63 for value in values.values())
        table = np.zeros(len(cells), np.int64 if is_small else object)
        table[list(values)] = np.array(list(values.values()), table.dtype)
        return table.take(codes)
