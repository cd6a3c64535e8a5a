"""Finds the files in a folder, opens a file or standard input, and tells its format."""

import gzip
import io
import os
import re
import shutil
import tempfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import pyarrow as pa

from streameval._cli.problems import InputError, path_text, standard_input, tell
from streameval._cli.read.cells import Cells, as_text, without_totals
from streameval._cli.read.delimited import read_delimited, read_header
from streameval._cli.read.json_records import read_json_array, read_json_lines
from streameval._cli.read.names import Wanted, listed, loosely
from streameval._cli.read.text import Text

_SPREADSHEETS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
# Hive's files have no ending at all.
_DATA_FILE = re.compile(r"(?i)([^.]*|.*\.(csv|tsv|json|jsonl|ndjson|parquet|parq|pq))(\.gz)?")
_NO_PARTITION = "__HIVE_DEFAULT_PARTITION__"


class DataFile(NamedTuple):
    path: str
    partitions: Mapping[str, str] = {}


class Source(NamedTuple):
    name: str
    batches: Iterator[Cells]
    rows: int | None = None  # This is an estimate.
    delimiter: str | None = None


def data_files(paths: Sequence[str]) -> list[DataFile]:
    """Each file that is named, and those in each folder."""
    return [
        file
        for path in paths
        for file in (_inside(path) if os.path.isdir(path) else [DataFile(path)])
    ]


def _inside(folder: str) -> list[DataFile]:
    def refuse(error: OSError) -> None:
        raise error

    found, others = [], []
    for parent, folders, files in os.walk(folder, onerror=refuse, followlinks=True):
        if "_delta_log" in folders:
            raise InputError(
                f"{path_text(parent)} is a Delta table, whose folder also keeps replaced rows. "
                "Export it as plain Parquet."
            )
        folders[:] = sorted(name for name in folders if name[0] not in "._" or "=" in name)
        parts = (unquote(part).partition("=") for part in Path(parent).parts if "=" in part)
        partitions = {loosely(key): value.replace(_NO_PARTITION, "") for key, _, value in parts}
        for name in sorted(name for name in files if name[0] not in "._"):
            if not _DATA_FILE.fullmatch(name) or name.isalpha():
                others.append(name)
            elif os.path.getsize(path := os.path.join(parent, name)):
                found.append(DataFile(path, partitions))
    if not found:
        raise InputError(
            f"{path_text(folder)} has no CSV, TSV, JSON or Parquet file. Name the files."
        )
    if others:
        tell(f"Passed over in {path_text(folder)}, as no data files: {listed(others)}.")
    return found


@contextmanager
def open_source(file: DataFile, names: Sequence[str], encoding: str) -> Iterator[Source]:
    name = "standard input" if file.path == "-" else path_text(file.path)
    constants = {n: file.partitions[loosely(n)] for n in names if loosely(n) in file.partitions}
    try:
        with ExitStack() as stack:
            source = _open(file.path, name, Wanted(names, constants), encoding, stack)
            yield source._replace(batches=(_filled(cells, constants) for cells in source.batches))
    except UnicodeError as error:
        raise InputError(
            f"{name} is no {encoding} text ({getattr(error, 'reason', error)}). Name its encoding "
            "with --encoding, such as cp1252 or utf-16."
        ) from None
    except (EOFError, gzip.BadGzipFile, zlib.error, pa.ArrowException) as error:
        reason = path_text(str(error))
        raise InputError(f"{name} is cut off or damaged ({reason}). Copy it again.") from None


def _filled(cells: Cells, constants: Mapping[str, str]) -> Cells:
    """With the partitions' values wherever the file has none of its own."""
    columns = dict(cells.columns)
    for name, value in constants.items():
        own = columns.get(name, pa.nulls(len(cells.rows)))
        columns[name] = as_text(own).fill_null(value) if own.null_count or not len(own) else own
    return cells._replace(columns=columns)


def _open(path: str, name: str, wanted: Wanted, encoding: str, stack: ExitStack) -> Source:
    stream: Any = standard_input().buffer if path == "-" else stack.enter_context(open(path, "rb"))  # noqa: SIM115
    size = os.path.getsize(path) if path != "-" and os.path.isfile(path) else 0
    if stream.peek(2).startswith(b"\x1f\x8b"):
        stream, size = stack.enter_context(gzip.GzipFile(fileobj=stream)), 0
    magic = stream.peek(4)[:4]
    if magic in _SPREADSHEETS:
        raise InputError(f"{name} is a workbook or a ZIP archive. Save the table as CSV.")
    if magic == b"PAR1":
        from streameval._cli.read.parquet import read_parquet  # Start-up counts.

        if not size:  # Its index is at its end.
            copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(stream, copy)
            stream = copy
        return Source(name, *read_parquet(stream, name, wanted))

    text = Text(stack.enter_context(io.TextIOWrapper(stream, encoding)), name)
    start = ""
    while len(start.strip()) < 1000 and (more := text.read()):
        start += more
    text.unread(start)
    if not (opening := start.lstrip()):
        raise InputError(f"{name} is empty. It needs a header, or one JSON object on each line.")
    if "\0" in opening[:1000].partition("\n")[0]:
        raise UnicodeError("it holds zero bytes")
    if re.match(r"\[\s*([{\]]|$)", opening):
        return Source(name, read_json_array(text, wanted))
    rows = size * start.count("\n") // len(start) or None
    if opening[0] == "{" or ".jsonl" in path[-9:].lower():
        return Source(name, read_json_lines(text, wanted), rows)
    header = read_header(text, wanted)
    return Source(name, without_totals(read_delimited(text, header)), rows, header.delimiter)
