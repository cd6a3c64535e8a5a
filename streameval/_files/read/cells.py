"""A stretch of a file's rows, as every reader hands it on."""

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
# The first column of a table, whether it is wanted or not. No option can hold this character.
FIRST = "\0first"
_TOTAL = r"(?i)^\s*((grand )?totals?|sum):?\s*$"


class Cells(NamedTuple):
    columns: dict[str, Any]  # Each wanted name that the file has gives an Arrow array.
    rows: NDArray[np.int64]  # Their numbers, as a spreadsheet or an editor shows them.
    problems: Sequence[Problem] = ()  # The rows that could not even be split into cells.

    def only(self, is_kept: NDArray[np.bool_]) -> "Cells":
        columns = {name: column.filter(is_kept) for name, column in self.columns.items()}
        return Cells(columns, self.rows[is_kept], self.problems)


def batch_rows(columns: int) -> int:
    return max(FEWEST_ROWS, BATCH_CELLS // columns)


def text_column(texts: Sequence[str | None]) -> Any:
    return pa.array(texts, pa.large_string())


def is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type) or pa.types.is_large_string(column.type))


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
    """A DuckDB that downloads nothing. Its memory grows with its threads, so it has just two."""
    import duckdb  # Most runs need none, and start-up counts.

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
