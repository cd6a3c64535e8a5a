"""`--offset`: how far each partition has been read, so that a replay counts no line twice."""

import json
import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval._core.constants import NO_TIME
from streameval._files.origin import Origin
from streameval._files.problems import EMPTY, BadRow, InputError, Problem
from streameval._files.read.cells import CellBatch
from streameval._files.read.time_cells import TimeReader
from streameval._files.task import TaskOptions
from streameval._inputs.column import listed, shown

_OFFSET = r"^-?[0-9]{1,18}$"
_BEFORE_ALL = int(np.iinfo(np.int64).min)
_UNKNOWN = -1  # No line has this checksum.
# A repeated line is no further on than its original, by any of the three marks after its offset.
# If one of those is higher than ever, the line is no repeat, for one of these reasons.
_SIGNS = (
    "its time is later than any before",
    "no label so far has had so high an offset",
    "no prediction so far has had so high an offset",
)


class _Reached(NamedTuple):
    """How far one partition has been read. The first four are its lines' highest marks."""

    offset: int
    time: int
    label_offset: int
    prediction_offset: int
    last_checksum: int = _UNKNOWN  # This is the checksum of the line with the highest offset.
    first_offset: int = _UNKNOWN
    first_checksum: int = _UNKNOWN


class Positions:
    """What each partition has reached. A stream without partitions has one, with an empty name."""

    def __init__(self, task: TaskOptions, columns: Sequence[str], saved: Origin) -> None:
        """`columns` names the column of the offsets, and then those of the partitions."""
        self._task, self.columns, self.passed_over = task, columns, 0
        # An older checkpoint has only the offsets.
        self._reached = {
            name: _Reached(offset, *saved.reached.get(name, (NO_TIME, offset, offset)))
            for name, offset in saved.positions.items()
        }
        self._next = self._reached, 0

    def noted(self, origin: Origin) -> Origin:
        """The origin with these positions in it, for a checkpoint."""
        return origin._replace(
            positions={name: own.offset for name, own in self._reached.items()},
            reached={name: list(own[1:]) for name, own in self._reached.items()},
        )

    def unseen(self, cells: CellBatch, reader: TimeReader) -> CellBatch:
        """The lines past every earlier one of their partition. `advance` then moves on to them."""
        cells = self._with_positions(cells)
        marks, names, codes = self._marks(cells, reader), [""], np.zeros(len(cells.rows), np.intp)
        if parts := [cells.columns[name] for name in self.columns[1:]]:
            slash = pa.scalar("/", pa.large_string())
            coded = pc.binary_join_element_wise(*parts, slash).dictionary_encode()
            names, codes = coded.dictionary.to_pylist(), np.asarray(coded.indices)
        is_new, reached = np.empty(len(codes), bool), dict(self._reached)
        by_partition = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum())
        for name, lines in zip(names if len(codes) else (), by_partition, strict=False):
            is_new[lines], reached[name] = self._follow(name, cells, lines, marks[lines])
        self._next = reached, int((~is_new).sum())
        return cells.only(is_new)

    def advance(self) -> None:
        self._reached, repeats = self._next
        self.passed_over += repeats

    def _with_positions(self, cells: CellBatch) -> CellBatch:
        """The lines that have an offset and a partition. The others are bad."""
        offset, *partitions = self.columns
        texts = cells.columns[offset]
        has_offset = np.asarray(pc.match_substring_regex(texts, _OFFSET).fill_null(False))
        is_valid = np.all([has_offset, *(_is_there(cells, [name]) for name in partitions)], axis=0)
        problems = list(cells.problems)
        for at in np.flatnonzero(~is_valid).tolist():
            absent = next((n for n in self.columns if not cells.columns[n][at].is_valid), None)
            reason = "an offset must be an integer of up to 18 digits. Correct it."
            fault = BadRow(EMPTY, absent) if absent else BadRow(reason, offset, texts[at].as_py())
            problems.append(Problem(cells.rows.item(at), fault))
        problems.sort(key=lambda problem: problem.row)
        return cells._replace(problems=problems).only(is_valid)

    def _marks(self, cells: CellBatch, reader: TimeReader) -> NDArray[np.int64]:
        """A row for each line: its offset, its time, and its offset again for each half it has."""
        task, offsets = self._task, np.asarray(cells.columns[self.columns[0]].cast("i8"))
        times = np.full(len(offsets), NO_TIME)
        if task.time is not None:
            times, month_first = reader.read(cells.columns[task.time])
            if month_first is not None:  # A time that is in doubt is no sign of anything.
                times = np.where(times == month_first, times, NO_TIME)
        halves = (_is_there(cells, names) for names in (task.labels, task.outputs))
        return np.column_stack(
            [offsets, times, *(np.where(h, offsets, _BEFORE_ALL) for h in halves)]
        )

    def _follow(
        self, name: str, cells: CellBatch, lines: NDArray[np.intp], marks: NDArray[np.int64]
    ) -> tuple[NDArray[np.bool_], _Reached]:
        """Which of one partition's lines are new, and what it has then reached."""
        before = self._reached.get(name) or _Reached(*[_BEFORE_ALL] * 4)._replace(
            first_offset=marks.item(0), first_checksum=_checksum(cells, lines.item(0))
        )
        highest = np.maximum.accumulate(np.vstack([before[:4], marks]))
        is_higher = marks > highest[:-1]
        is_new = is_higher[:, 0]
        last_new = np.maximum.accumulate(np.where(is_new, lines, -1))
        if before.last_checksum == _UNKNOWN:  # An older checkpoint says nothing of the times.
            is_higher[last_new < 0, 1] = False

        def last_checksum(at: int) -> int:
            line = last_new.item(at)
            return before.last_checksum if line < 0 else _checksum(cells, line)

        # Only the first and the last line can be known again by their checksums.
        is_first, is_last = marks[:, 0] == before.first_offset, marks[:, 0] == highest[:-1, 0]
        for at in np.flatnonzero(~is_new & (is_higher.any(axis=1) | is_first | is_last)).tolist():
            signs = [sign for sign, is_so in zip(_SIGNS, is_higher[at, 1:], strict=True) if is_so]
            known = last_checksum(at) if is_last[at] else before.first_checksum
            if signs or known not in (_UNKNOWN, _checksum(cells, lines.item(at))):
                sign = signs[0] if signs else "another line has had that offset"
                place = f" in partition {shown(name)}" * bool(name)
                raise InputError(
                    f"line {cells.rows[lines[at]]:,} has offset {marks[at, 0]} after "
                    f"{highest[at, 0]}{place}, but is no repeat: {sign}. If the lines come from "
                    "several topics or partitions, give each such column as a --partition. If the "
                    f"offsets have started again, add {highest[at, 0] + 1} to the new ones, or "
                    "start another checkpoint."
                )
        ends = last_checksum(len(lines) - 1), before.first_offset, before.first_checksum
        return is_new, _Reached._make([*highest[-1].tolist(), *ends])

    def __str__(self) -> str:
        if len(self.columns) == 1:
            return f"offset {listed([own.offset for own in self._reached.values()])}"
        each = (
            f"{own.offset} in partition {shown(name)}"
            for name, own in sorted(self._reached.items())
        )
        return f"offset {', '.join(each)}"


def _is_there(cells: CellBatch, names: Sequence[str]) -> Any:
    return np.any([np.asarray(cells.columns[name].is_valid()) for name in names], axis=0)


def _checksum(cells: CellBatch, at: int) -> int:
    return zlib.crc32(
        json.dumps([column[at].as_py() for column in cells.columns.values()]).encode()
    )
