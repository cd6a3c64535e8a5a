"""Reads regular files with DuckDB, with every option pinned that would otherwise guess.

Text is left as text. No name or path of the user's is written into a query.
"""

import glob
import os
from collections.abc import Iterator, Sequence
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streameval._cli.read.cells import Cells, batch_rows
from streameval._cli.read.delimited import Header

# Its memory grows with its threads, and more would only wait for the accumulator.
_MOST_THREADS = 2
_SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
}


class Unreadable(Exception):
    """DuckDB cannot read the file, or cannot vouch for it."""


def can_open(path: str) -> bool:
    """It loses rows from a pipe, takes any backslash for a separator, and needs names in UTF-8."""
    whole = os.path.abspath(path)
    return os.path.isfile(path) and whole.isprintable() and "\\" not in whole.replace(os.sep, "")


def read_delimited(path: str, is_gzip: bool, header: Header) -> Iterator[Cells]:
    """The header must be the first row. Blank lines go unseen, so the rows' numbers can be low."""
    source = """read_csv($path, compression=$compression, columns=$columns, delim=$delimiter,
        auto_detect=false, header=true, skip=0, quote='"', escape='"', comment='',
        strict_mode=true, hive_partitioning=false)"""
    selected = {name: f"#{at + 1}" for name, at in header.positions.items()}
    columns = {f"c{at}": "VARCHAR" for at in range(header.width)}
    options = {"columns": columns, "delimiter": header.delimiter, **_compression(is_gzip)}
    return _query(selected, source, path, options)


def read_json_lines(path: str, is_gzip: bool, keys: dict[str, str]) -> Iterator[Cells]:
    """`keys` has each wanted name as the file spells it."""
    source = """read_json($path, compression=$compression, columns=$columns,
        format='newline_delimited', records=true, hive_partitioning=false)"""
    selected = {name: f"#{at + 1}" for at, name in enumerate(keys)}
    options = {"columns": dict.fromkeys(keys.values(), "VARCHAR"), **_compression(is_gzip)}
    for cells in _query(selected, source, path, options):
        for column in cells.columns.values():
            if any(pc.any(pc.starts_with(column, bracket)).as_py() for bracket in "[{"):
                raise Unreadable("a list or an object would pass for text")
        yield cells


def read_parquet(
    path: str, positions: dict[str, int], types: Sequence[Any], as_text: str | None
) -> Iterator[Cells]:
    """Columns that hold no plain numbers come as text, and so does `as_text`."""

    def expression(name: str, at: int) -> str:
        kinds = pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean
        is_plain = name != as_text and any(is_kind(types[at]) for is_kind in kinds)
        return f"#{at + 1}" if is_plain else f"#{at + 1}::VARCHAR"

    selected = {name: expression(name, at) for name, at in positions.items()}
    return _query(selected, "read_parquet($path, hive_partitioning=false)", path, {})


def _compression(is_gzip: bool) -> dict[str, str]:
    return {"compression": "gzip" if is_gzip else "uncompressed"}


def _query(
    selected: dict[str, str], source: str, path: str, options: dict[str, Any]
) -> Iterator[Cells]:
    query = f"SELECT {', '.join(selected.values())} FROM {source}"
    # Absolute, so that it cannot be taken for a URL.
    parameters, done = {"path": glob.escape(os.path.abspath(path)), **options}, 0
    try:
        with duckdb.connect(config=_SETTINGS | {"threads": _MOST_THREADS}) as connection:
            connection.execute("SET enable_progress_bar = false; SET TimeZone = 'UTC'")
            size = batch_rows(len(selected))
            for batch in connection.sql(query, params=parameters).to_arrow_reader(size):
                rows = np.arange(done + 1, done + len(batch) + 1)
                yield Cells(dict(zip(selected, batch.columns, strict=True)), rows)
                done += len(batch)
    except (duckdb.Error, OSError, UnicodeError) as error:  # In mid-stream it raises OSError.
        raise Unreadable(str(error).splitlines()[0]) from error
