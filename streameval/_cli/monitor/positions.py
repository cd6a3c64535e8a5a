"""`--offset`: how far each partition has been read, so that a replay counts no line twice."""

import numpy as np
import pyarrow.compute as pc

from streameval._cli.problems import EMPTY, BadRow, Problem
from streameval._cli.read.cells import Cells
from streameval._cli.read.names import listed
from streameval._inputs.column import shown

_OFFSET = r"^-?[0-9]{1,18}$"
_BEFORE_ALL = np.iinfo(np.int64).min


class Positions:
    """Without partitions, the one position is under the empty name."""

    def __init__(self, offset: str, partition: str | None, saved: dict[str, int]) -> None:
        self._offset, self._partition = offset, partition
        self._resumed, self.latest = saved, saved
        self.passed_over = 0
        self.going_back: str | None = None  # This tells of the first line that no resume explains.

    def unseen(self, cells: Cells) -> Cells:
        """The lines past every earlier one of their partition. `latest` moves on to them."""
        texts = cells.columns[self._offset]
        is_valid = np.asarray(pc.match_substring_regex(texts, _OFFSET).fill_null(False))
        has_partition = np.ones(len(texts), bool)
        if self._partition is not None:
            has_partition = np.asarray(cells.columns[self._partition].is_valid())
        problems = list(cells.problems)
        for at in np.flatnonzero(~(is_valid & has_partition)).tolist():
            reason = "an offset must be an integer of up to 18 digits. Correct it."
            fault = BadRow(reason if texts[at].is_valid else EMPTY, self._offset, texts[at].as_py())
            fault = BadRow(EMPTY, self._partition) if is_valid[at] else fault
            problems.append(Problem(cells.rows.item(at), fault))
        problems.sort(key=lambda problem: problem.row)
        cells = cells._replace(problems=problems).only(is_valid & has_partition)

        offsets = np.asarray(cells.columns[self._offset].cast("i8"))
        names, codes = [""], np.zeros(len(offsets), np.intp)
        if self._partition is not None:
            coded = cells.columns[self._partition].dictionary_encode()
            names, codes = coded.dictionary.to_pylist(), np.asarray(coded.indices)
        is_new, latest = np.empty(len(offsets), bool), dict(self.latest)
        by_partition = np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum())
        for name, lines in zip(names if len(codes) else (), by_partition, strict=False):
            own = offsets[lines]
            reached = np.maximum.accumulate(np.append(latest.get(name, _BEFORE_ALL), own))
            is_new[lines], latest[name] = own > reached[:-1], reached.item(-1)
            is_odd = ~is_new[lines] & (own > self._resumed.get(name, _BEFORE_ALL))
            if is_odd.any() and self.going_back is None:
                at = int(is_odd.argmax())
                self.going_back = (
                    f"Line {cells.rows[lines[at]]:,} has offset {own[at]} after {reached[at]}, so "
                    "such lines are passed over as repeats."
                    + " If there are several partitions, pass --partition."
                    * (not self._partition)
                )
        self.latest, self.passed_over = latest, self.passed_over + int((~is_new).sum())
        return cells.only(is_new)

    def __str__(self) -> str:
        if self._partition is None:
            return f"offset {listed(list(self.latest.values()))}"
        each = (
            f"{offset} in partition {shown(name)}" for name, offset in sorted(self.latest.items())
        )
        return f"offset {', '.join(each)}"
