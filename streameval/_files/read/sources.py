"""Opens a file or standard input, and tells its format."""

import io
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, NamedTuple

import pyarrow as pa

from streameval._files.problems import InputError, standard_input
from streameval._files.read.cells import CellBatch, text_column, without_totals
from streameval._files.read.delimited import read_delimited, read_header
from streameval._files.read.fingerprints import HashingStream
from streameval._files.read.folders import ENDINGS, DataFile
from streameval._files.read.json_records import read_json_array, read_json_lines
from streameval._files.read.names import Wanted, loosely
from streameval._files.read.nested import cell_of
from streameval._files.read.text import Text, damage_errors, decompressed
from streameval._inputs.column import path_text, shown

_SPREADSHEETS = (b"PK\3\4", b"\xd0\xcf\x11\xe0")
_BUFFER_BYTES = 1 << 16
_OPENING_CHARACTERS = 1000  # This much of a text is enough to tell its format.


class OpenFile(NamedTuple):
    name: str
    batches: Iterator[CellBatch]
    rows: int | None = None  # The progress bar goes by this estimate.
    delimiter: str | None = None
    hashed: HashingStream | None = None


@contextmanager
def open_file(
    file: DataFile, wanted: Wanted, encoding: str, fingerprints: bool = False
) -> Iterator[OpenFile]:
    name = "standard input" if file.path == "-" else path_text(file.path)
    constants = {
        n: file.partitions[loosely(n)] for n in wanted.names if loosely(n) in file.partitions
    }
    try:
        with ExitStack() as stack:
            wanted = wanted._replace(optional={*wanted.optional, *constants})
            source = _open(file.path, name, wanted, encoding, fingerprints, stack)
            yield source._replace(batches=_with_partitions(source, constants))
    except UnicodeError as error:
        raise InputError(
            f"{name} is no {encoding} text ({getattr(error, 'reason', error)}). Name its encoding "
            "with --encoding, such as cp1252 or utf-16."
        ) from None
    except damage_errors() as error:
        if getattr(error, "errno", None):
            raise
        reason = path_text(str(error))
        raise InputError(f"{name} is cut off or damaged ({reason}). Copy it again.") from None


def _with_partitions(source: OpenFile, constants: Mapping[str, str]) -> Iterator[CellBatch]:
    """The batches, with the folders' values in the columns that the file itself lacks."""
    filled: set[str] = set()
    for cells in source.batches:
        if late := filled.intersection(cells.columns):
            raise InputError(
                f"{source.name} has the key {shown(min(late))} only in later records, and the "
                "first took it from the folder's name. Give every record that key, or none."
            )
        lacking = {
            name: pa.repeat(text_column([cell_of(value)])[0], len(cells.rows))
            for name, value in constants.items()
            if name not in cells.columns
        }
        filled.update(lacking if len(cells.rows) else ())
        yield cells._replace(columns=cells.columns | lacking)


def _open(
    path: str, name: str, wanted: Wanted, encoding: str, fingerprints: bool, stack: ExitStack
) -> OpenFile:
    stream: Any = standard_input().buffer if path == "-" else stack.enter_context(open(path, "rb"))  # noqa: SIM115
    size = os.path.getsize(path) if path != "-" and os.path.isfile(path) else 0
    if (unpacked := decompressed(stream)) is not stream:
        stream, size = stack.enter_context(unpacked), 0
    magic = stream.peek(4)[:4]
    if magic in _SPREADSHEETS:
        raise InputError(f"{name} is a workbook or a ZIP archive. Save the table as CSV.")
    hashed = HashingStream(stream, with_starts=magic != b"PAR1") if fingerprints else None
    content = io.BufferedReader(hashed, _BUFFER_BYTES) if hashed else stream
    if magic == b"PAR1":
        from streameval._files.read.parquet import read_parquet  # Text starts sooner without it.

        if not size:  # Parquet's index is at its end, and a pipe cannot seek there.
            stream = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
            shutil.copyfileobj(content, stream)
        while hashed and content.read(_BUFFER_BYTES):  # Arrow would skip the other columns.
            pass
        source = OpenFile(name, *read_parquet(stream, name, wanted))
    else:
        text = Text(stack.enter_context(io.TextIOWrapper(content, encoding)), name)
        source = _open_text(text, wanted, size, bool(re.search(rf"(?i)\.jsonl{ENDINGS}", path)))
    return source._replace(hashed=hashed)


def _open_text(text: Text, wanted: Wanted, size: int, is_json_lines: bool) -> OpenFile:
    name, start = text.name, ""
    while len(start.strip()) < _OPENING_CHARACTERS and (more := text.read()):
        start += more
    text.unread(start)
    if not (opening := start.lstrip()):
        raise InputError(f"{name} is empty. It needs a header, or one JSON object on each line.")
    if "\0" in opening[:_OPENING_CHARACTERS].partition("\n")[0]:
        raise UnicodeError("it holds zero bytes")
    if re.match(r"\[\s*([{\]]|$)", opening):
        return OpenFile(name, read_json_array(text, wanted))
    rows = size * start.count("\n") // len(start) or None
    if opening[0] == "{" or is_json_lines:
        return OpenFile(name, read_json_lines(text, wanted), rows)
    header = read_header(text, wanted)
    return OpenFile(name, without_totals(read_delimited(text, header)), rows, header.delimiter)
