"""A batch of a file's rows in Arrow columns, which is what the reader of every format yields."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from streameval._files.problems import BadRow, Problem
from streameval._files.read.names import unlike_twins

BATCH_CELLS = 1 << 18
FEWEST_ROWS = 256
# A table's first column is always read, under this name, to look for a row of totals. No option
# can hold the zero character, so the name is free.
FIRST_COLUMN = "\0first"
_TOTAL = r"(?i)^\s*((grand )?totals?|sum):?\s*$"


class CellBatch(NamedTuple):
    columns: dict[str, Any]  # Each wanted name that the file has gives an Arrow array.
    rows: NDArray[np.int64]  # The rows are numbered as a spreadsheet or an editor shows them.
    problems: Sequence[Problem] = ()  # These rows could not even be split into cells.

    def only(self, is_kept: NDArray[np.bool_]) -> "CellBatch":
        columns = {name: column.filter(is_kept) for name, column in self.columns.items()}
        return CellBatch(columns, self.rows[is_kept], self.problems)


def batch_rows(columns: int) -> int:
    return max(FEWEST_ROWS, BATCH_CELLS // columns)


def text_column(texts: Sequence[str | None]) -> Any:
    return pa.array(texts, pa.large_string())


def is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


def is_empty(column: Any) -> NDArray[np.bool_]:
    """Which cells are null, NaN or nothing but spaces."""
    if not is_text(column):
        return np.asarray(column.is_null(nan_is_null=True))
    is_blank = pc.or_(pc.equal(pc.binary_length(column), 0), pc.utf8_is_space(column))
    return np.asarray(is_blank.fill_null(True))


def contains(texts: Any, character: str) -> bool:
    """Whether any cell has that character. A scan of the bytes rules most columns out at once."""
    data = texts.buffers()[2]
    if data is None or not (np.frombuffer(data, np.uint8) == ord(character)).any():
        return False
    # The bytes of a slice include those of the cells around it.
    return bool(pc.any(pc.match_substring(texts, character)).as_py())


def as_text(column: Any) -> Any:
    """A typed column, as a database would write it into a CSV file."""
    if is_text(column) or pa.types.is_integer(column.type) or pa.types.is_null(column.type):
        return column.cast(pa.large_string())
    with connect() as connection:
        cells = connection.from_arrow(pa.table({"cell": column})).project("cell::VARCHAR")
        return cells.to_arrow_table().column(0).cast(pa.large_string()).combine_chunks()


def connect(**settings: Any) -> Any:
    """Opens a DuckDB that downloads nothing. It has two threads, since each one takes memory."""
    import duckdb  # Most runs need no DuckDB, and start sooner without it.

    fixed = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={"threads": 2, **fixed, **settings})
    return connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")


def twin_problems(name: str, columns: Sequence[Any], rows: NDArray[np.int64]) -> list[Problem]:
    """The first row in which columns of one name differ, if there is one."""
    if len(columns) < 2 or all(map(columns[0].equals, columns[1:])):
        return []
    first, *others = (pc.utf8_trim_whitespace(as_text(own).fill_null("")) for own in columns)
    differs = np.any([np.asarray(pc.not_equal(first, other)) for other in others], axis=0)
    return [Problem(rows.item(at), unlike_twins(name)) for at in np.flatnonzero(differs)[:1]]


def without_totals(batches: Iterator[CellBatch]) -> Iterator[CellBatch]:
    """Makes a last row named "Total" a bad row, since its label and score can be valid by chance.

    The latest batch with rows is held back until it is known to be the last.
    """
    held = next(batches, None)
    for batch in batches:
        assert held is not None
        if len(batch.rows):
            held, batch = batch, held
        yield batch
    if held is not None:
        is_total = pc.match_substring_regex(held.columns[FIRST_COLUMN], _TOTAL).fill_null(False)
        if pc.indices_nonzero(is_total).to_pylist() == [len(held.rows) - 1]:
            name = held.columns[FIRST_COLUMN][-1].as_py().strip()
            fault = BadRow(
                f"it starts with {name!r}, and so seems to sum the others up. Remove it."
            )
            problems = [*held.problems, Problem(held.rows.item(-1), fault)]
            held = held.only(held.rows < held.rows[-1])._replace(problems=problems)
        yield held
