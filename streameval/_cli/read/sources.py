"""Opens a file or standard input, tells its format, and offers the ways to read it."""

import csv
import gzip
import io
import os
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from typing import Any, NamedTuple

import pyarrow as pa

from streameval._cli.problems import BadRow, InputError, path_text, standard_input
from streameval._cli.read import duck
from streameval._cli.read.cells import Cells, without_totals
from streameval._cli.read.delimited import find_header, read_delimited
from streameval._cli.read.json_file import read_json_lines
from streameval._cli.read.json_lines import pairs_of
from streameval._cli.read.names import all_positions_of
from streameval._cli.task import Task

HEAD_LINES = 100
LONGEST_LINE = 1 << 24
_SPREADSHEETS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")


class Source(NamedTuple):
    name: str
    batches: Iterator[Cells]
    # Quicker, but the last word on any bad row is with `batches`, which knows its number.
    quick_batches: Iterator[Cells] | None = None
    rows: int | None = None  # An estimate.
    delimiter: str | None = None


@contextmanager
def open_source(path: str, task: Task, encoding: str) -> Iterator[Source]:
    name = "standard input" if path == "-" else path_text(path)
    try:
        with ExitStack() as stack:
            yield _open(path, name, task, encoding, stack)
    except UnicodeError as error:
        raise InputError(
            f"{name} is no {encoding} text ({getattr(error, 'reason', error)}). Name its encoding "
            "with --encoding, such as cp1252 or utf-16."
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error, duck.Unreadable, pa.ArrowException) as error:
        reason = path_text(str(error))
        raise InputError(f"{name} is cut off or damaged ({reason}). Copy it again.") from None


def _open(path: str, name: str, task: Task, encoding: str, stack: ExitStack) -> Source:
    stream: Any = standard_input().buffer if path == "-" else stack.enter_context(open(path, "rb"))  # noqa: SIM115
    is_file = path != "-" and duck.can_open(path)
    if is_gzip := stream.peek(2).startswith(b"\x1f\x8b"):
        stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
    start = stream.peek(4)[:4]
    if start in _SPREADSHEETS:
        raise InputError(f"{name} is a workbook or a ZIP archive. Save the table as CSV.")
    if start == b"PAR1":
        if is_gzip or not is_file:  # Its index is at its end.
            path = os.path.join(stack.enter_context(tempfile.TemporaryDirectory()), "copy")
            with open(path, "wb") as copy:
                shutil.copyfileobj(stream, copy)
        return _parquet(path, name, task)
    size = os.path.getsize(path) if is_file else 0
    if is_gzip and is_file:  # Only the standard library checks the checksum.
        size = stream.seek(0, io.SEEK_END)
        stream.seek(0)

    lines = _lines(stack.enter_context(io.TextIOWrapper(stream, encoding, newline="")), name)
    head = list(islice(lines, HEAD_LINES))
    if not (first := next(filter(None, map(str.strip, head)), "")):
        raise InputError(f"{name} is empty. It needs a header, or one JSON object on each line.")
    if "\0" in first:
        raise UnicodeError("it holds zero bytes")
    rows = size * len(head) // sum(map(len, head)) or None
    is_for_duckdb = is_file and encoding in ("utf-8", "utf-8-sig")
    if first[0] == "{" or first == "[" or first.startswith("[{") or ".jsonl" in path[-9:].lower():
        keys = _keys_in(first, task.columns) if is_for_duckdb else None
        quick = None if keys is None else duck.read_json_lines(path, is_gzip, keys)
        return Source(name, read_json_lines(chain(head, lines), task.columns), quick, rows)

    csv.field_size_limit(LONGEST_LINE)
    header = find_header(head, task.columns, name)
    batches = without_totals(read_delimited(chain(head[header.lines :], lines), header, name))
    quick = None
    if is_for_duckdb and header.lines == 1:
        quick = without_totals(duck.read_delimited(path, is_gzip, header))
    return Source(name, batches, quick, rows, header.delimiter)


def _lines(text: io.TextIOWrapper, name: str) -> Iterator[str]:
    number, line = 1, text.readline(LONGEST_LINE).removeprefix("\ufeff")
    while line:
        if len(line) >= LONGEST_LINE - 1:
            raise InputError(
                f"{name}, line {number:,}: it is past the limit of {LONGEST_LINE:,} characters. "
                "Put each row on its own line."
            )
        yield line
        number, line = number + 1, text.readline(LONGEST_LINE)


def _keys_in(line: str, wanted: Sequence[str]) -> dict[str, str] | None:
    try:
        keys = [key for key, _ in pairs_of(line)]
        return {name: keys[at] for name, at in all_positions_of(wanted, keys).items()}
    except BadRow:
        return None


def _parquet(path: str, name: str, task: Task) -> Source:
    from pyarrow import parquet  # Only this format needs it, and start-up counts.

    # DuckDB would rename columns that differ only in case.
    with open(path, "rb") as file:
        metadata = parquet.read_metadata(file)
    schema = metadata.schema.to_arrow_schema()
    try:
        positions = all_positions_of(task.columns, schema.names)
        for column, at in positions.items():
            if pa.types.is_nested(schema.types[at]):
                raise BadRow("it holds lists or records. Give each value its own column.", column)
    except BadRow as fault:
        raise InputError(f"{name}{fault}") from None
    batches = duck.read_parquet(path, positions, schema.types, task.by)
    return Source(name, batches, rows=metadata.num_rows)
