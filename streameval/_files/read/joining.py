"""Joins predictions with labels from other files, in DuckDB, which spills to disk as it must.

Both sides have been converted already, so a bad cell is told by its own file and row. No name or
path of the user's is written into a query.
"""

import glob
import os
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
from pyarrow import parquet

from streameval._files.problems import InputError
from streameval._files.read.cells import batch_rows, connect
from streameval._files.read.conversion import Columns
from streameval._files.read.id_cells import ID_SEPARATOR
from streameval._inputs.batch import Coded
from streameval._inputs.column import listed, path_text
from streameval._reports.layout import format_count

MEMORY_LIMIT = "400MB"
_ID = "id", 0
_IDS_SHOWN = 3
_QUICKEST_PARQUET = {"compression": "none", "use_dictionary": False, "write_statistics": False}


class _Side:
    """The predictions or the labels, in scratch files. Labels and keys are there as codes."""

    def __init__(self, noun: str, folder: str) -> None:
        self.noun, self.rows, self._folder = noun, 0, folder
        self.paths: dict[Any, str] = {}  # There is a file for each type that the ids come in.
        # Beside `id` and `place`, the files have the columns `names`. Some of them hold the keys.
        self.names: list[str] = []
        self._key_names: list[str] = []
        self._widths: dict[tuple[str, int], int | None] = {}
        self._codes: dict[tuple[str, int], dict[Any, int]] = {}

    def write(self, batches: Iterable[Columns]) -> None:
        with ExitStack() as stack:
            writers = {}
            for table in map(self._table, batches):
                if (id_type := table["id"].type) not in writers:
                    path = self.paths[id_type] = os.path.join(self._folder, f"{self.noun}{id_type}")
                    writer = parquet.ParquetWriter(path, table.schema, **_QUICKEST_PARQUET)
                    writers[id_type] = stack.enter_context(writer)
                writers[id_type].write_table(table)
                self.rows += len(table)

    def _table(self, columns: Columns) -> Any:
        """A batch as flat columns. `place` is each row's number, by which --keep chooses."""
        ids, arrays, self._key_names = columns[_ID], dict[str, Any](), []
        for key in (key for key in columns if key != _ID):
            for array in self._flat(key, columns[key]):
                arrays[name := f"{self.noun}{len(arrays)}"] = array
                if key[0] == "key":
                    self._key_names.append(name)
        self.names = list(arrays)
        return pa.table({"id": ids, "place": np.arange(self.rows, self.rows + len(ids)), **arrays})

    def _flat(self, key: tuple[str, int], values: Any) -> list[Any]:
        if isinstance(values, Coded):
            codes = self._codes.setdefault(key, {})
            table = np.array(
                [codes.setdefault(name, len(codes)) for name in values.names], np.int32
            )
            values = table.take(values.codes)
        elif values.dtype.kind == "f":
            values = values.astype(np.float64)  # Another file's scores may be wider.
        self._widths[key] = values.shape[1] if values.ndim > 1 else None
        return list(values.T) if values.ndim > 1 else [values]

    def columns_of(self, batch: Any) -> Columns:
        """The reverse of `_table`, for this side's columns in a batch of the join."""
        arrays, columns = (np.asarray(batch[name]) for name in self.names), {}
        for key, width in self._widths.items():
            values: Any = (
                np.column_stack([next(arrays) for _ in range(width)]) if width else next(arrays)
            )
            columns[key] = Coded(values, list(self._codes[key])) if key in self._codes else values
        return columns

    def _all_rows(self, as_text: bool) -> str:
        columns = f"* REPLACE (id{'::VARCHAR' * as_text} AS id)"
        files = (
            f"SELECT {columns} FROM read_parquet(${name}, hive_partitioning=false)"
            for name in self.parameters
        )
        return f"({' UNION ALL '.join(files)})"

    def distinct(self, connection: Any, as_text: bool, keep: str | None) -> "_Distinct":
        """Selects one row for each id in each of its slices, or refuses rows that disagree."""

        def first_cells(query: str) -> list[Any]:
            return [row[0] for row in connection.sql(query, params=self.parameters).fetchall()]

        def count(*names: str) -> int:
            query = f"SELECT count(*) FROM (SELECT DISTINCT {', '.join(names)} FROM {rows})"
            return int(first_cells(query)[0])

        rows, identity = self._all_rows(as_text), ", ".join(["id", *self._key_names])
        if (ids := count("id")) == self.rows or (kept := count(identity)) == self.rows:
            return _Distinct(rows, self.rows, ids)
        if keep is None and count("id", *self.names) > kept:
            variants = f"SELECT DISTINCT id, {', '.join(self.names)} FROM {rows}"
            repeated = f"SELECT id FROM ({variants}) GROUP BY {identity} HAVING count(*) > 1"
            examples = _listed_ids(first_cells(f"{repeated} ORDER BY id LIMIT {_IDS_SHOWN}"))
            apart = ", --by for what tells the models apart" * (self.noun == "predictions")
            raise InputError(
                f"some {self.noun} repeat an id but disagree, such as {examples}. If they are "
                f"different rows, add an --id for the rest of their key{apart}. If they are "
                "versions of one row, say which counts with --keep first or --keep last."
            )
        choose = "max" if keep == "last" else "min"
        chosen = f"SELECT {choose}(place) FROM {rows} GROUP BY {identity}"
        return _Distinct(f"(SELECT * FROM {rows} WHERE place IN ({chosen}))", kept, ids)

    @property
    def parameters(self) -> dict[str, str]:
        paths = map(glob.escape, self.paths.values())
        return {f"{self.noun}_file{at}": path for at, path in enumerate(paths)}


class _Distinct(NamedTuple):
    """The query for a side's rows without their repeats, and how many rows and ids it gives."""

    query: str
    rows: int
    ids: int


class FileJoin(NamedTuple):
    """A label serves every prediction with its id, one in each slice, as in a `LabelJoin`."""

    keep: str | None  # Without this, rows that repeat an id and its slice must be equal.
    note: Callable[[str], None]  # This is told how many rows were matched.
    # This is given the predictions without a label, and gives back any that count all the same.
    unlabelled: Callable[[Columns], Iterable[Columns]]

    def of(self, predictions: Iterable[Columns], labels: Iterable[Columns]) -> Iterator[Columns]:
        with tempfile.TemporaryDirectory(prefix="streameval-") as folder:
            made, known = _Side("predictions", folder), _Side("labels", folder)
            # The predictions go first, since they settle which columns the labels must have.
            for side, batches in ((made, predictions), (known, labels)):
                side.write(batches)
                if not side.rows:
                    raise InputError(f"there are no {side.noun} to join.")
            settings = {"memory_limit": MEMORY_LIMIT, "preserve_insertion_order": False}
            settings["temp_directory"] = os.path.join(folder, "spilt")
            try:
                with connect(**settings) as connection:
                    yield from self._rows(connection, made, known)
            except duckdb.Error as error:
                reason = path_text(str(error).splitlines()[0])
                raise InputError(f"the join failed: {reason}") from error

    def _rows(self, connection: Any, predictions: _Side, labels: _Side) -> Iterator[Columns]:
        def join(columns: str, a: _Distinct, kind: str, b: _Distinct, rest: str = "") -> Any:
            query = f"SELECT {columns} FROM {a.query} a {kind} JOIN {b.query} b USING (id) {rest}"
            return connection.sql(query, params=predictions.parameters | labels.parameters)

        def unmatched_ids(a: _Distinct, b: _Distinct) -> str:
            found = join("id", a, "ANTI", b, f"ORDER BY a.place LIMIT {_IDS_SHOWN}").fetchall()
            return _listed_ids(row[0] for row in found)

        as_text = len(predictions.paths | labels.paths) > 1  # Ids of several types meet as text.
        left = predictions.distinct(connection, as_text, self.keep)
        right = labels.distinct(connection, as_text, self.keep)
        names = [*predictions.names, *labels.names]
        matched, size = 0, batch_rows(len(names))
        for batch in join(", ".join(names), left, "", right).to_arrow_reader(size):
            matched += len(batch)
            yield predictions.columns_of(batch) | labels.columns_of(batch)
        if left.rows == left.ids and right.rows == right.ids:
            unlabelled, unused = left.rows - matched, right.rows - matched
        else:
            [(unlabelled,)] = join("count(*)", left, "ANTI", right).fetchall()
            [(unused,)] = join("count(*)", right, "ANTI", left).fetchall()
        hint = ""
        if 2 * unlabelled > left.rows and 2 * unused > right.rows:
            hint = (
                f" The predictions have ids such as {unmatched_ids(left, right)}, and the labels "
                f"{unmatched_ids(right, left)}. Check --id."
            )
        if not matched:
            raise InputError(f"no id is among both the predictions and the labels.{hint}")
        if unlabelled:
            for batch in join("*", left, "ANTI", right).to_arrow_reader(size):
                yield from self.unlabelled(predictions.columns_of(batch))
        repeats = _both(predictions.rows - left.rows, labels.rows - right.rows)
        self.note(
            f"Joined {format_count(matched, 'row', 'rows')}. "
            f"Unmatched: {_both(unlabelled, unused)}. Left out for a repeated id: {repeats}."
            + (hint and f" Few ids match.{hint}")
        )


def _listed_ids(ids: Iterable[Any]) -> str:
    return listed([str(own).replace(ID_SEPARATOR, ", ") for own in ids])


def _both(predictions: int, labels: int) -> str:
    first = format_count(predictions, "prediction", "predictions")
    return f"{first} and {format_count(labels, 'label', 'labels')}"
