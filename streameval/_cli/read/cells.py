"""A stretch of a file's rows, as every reader hands it on."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval._cli.problems import BadRow, Problem

BATCH_CELLS = 1 << 18
FEWEST_ROWS = 256
# The first column of a table, whether it is wanted or not. No option can hold this character.
FIRST = "\0first"
_TOTAL = r"(?i)^\s*((grand )?totals?|sum):?\s*$"


class Cells(NamedTuple):
    columns: dict[str, Any]  # An Arrow array for each wanted name.
    rows: NDArray[np.int64]  # Their numbers, as a spreadsheet or an editor shows them.
    problems: Sequence[Problem] = ()  # The rows that could not even be split into cells.

    def only(self, is_kept: NDArray[np.bool_]) -> "Cells":
        columns = {name: column.filter(is_kept) for name, column in self.columns.items()}
        return Cells(columns, self.rows[is_kept], self.problems)


def batch_rows(columns: int) -> int:
    return max(FEWEST_ROWS, BATCH_CELLS // columns)


def text_column(texts: Sequence[str | None]) -> Any:
    return pa.array(texts, pa.large_string())


def without_totals(batches: Iterator[Cells]) -> Iterator[Cells]:
    """A last row that calls itself a total can hold a valid label and score by chance."""
    held = next(batches, None)
    for batch in batches:
        assert held is not None
        if len(batch.rows):
            held, batch = batch, held
        yield batch
    if held is not None:
        is_total = pc.match_substring_regex(held.columns[FIRST], _TOTAL).fill_null(False)
        if pc.indices_nonzero(is_total).to_pylist() == [len(held.rows) - 1]:
            name = held.columns[FIRST][-1].as_py().strip()
            fault = BadRow(
                f"it starts with {name!r}, and so seems to sum the others up. Remove it."
            )
            problems = [*held.problems, Problem(held.rows.item(-1), fault)]
            held = held.only(held.rows < held.rows[-1])._replace(problems=problems)
        yield held
