"""Reads CSV and TSV. The standard library takes any form, and Arrow takes plain blocks quicker."""

import codecs
import csv
import io
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, pairwise
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv as arrow_csv

from streameval._files.problems import BadRow, InputError, Problem
from streameval._files.read.cells import (
    FIRST_COLUMN,
    CellBatch,
    is_empty,
    text_column,
    twin_problems,
)
from streameval._files.read.labels import parse_label
from streameval._files.read.names import Place, Wanted, all_places_of, loosely, stems_of
from streameval._files.read.nested import picked_column
from streameval._files.read.text import LONGEST_LINE, Text
from streameval._inputs.column import shown
from streameval._reports.layout import format_count

DELIMITERS = ",;\t|"
HEAD_LINES = 100


class Header(NamedTuple):
    delimiter: str
    width: int
    places: dict[str, Place]
    row: int  # Titles and blank rows can come before the header.

    @property
    def used(self) -> list[int]:
        """The positions of the columns that are read. A block's columns are named by them."""
        return list(dict.fromkeys(at for place in self.places.values() for at in place.columns))


def _records(lines: Iterable[str], delimiter: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def read_header(text: Text, wanted: Wanted) -> Header:
    """The first line with all wanted columns. Failing that, the error is about the likeliest."""
    csv.field_size_limit(LONGEST_LINE)
    head = list(islice(iter(text.line, ""), HEAD_LINES))
    needed = [name for name in wanted.names if name not in wanted.optional]
    stems = [set(map(loosely, stems_of(name))) for name in needed or wanted.names]
    fit, start, delimiter = _likeliest_header(head, stems, DELIMITERS)
    # A title has spaces too, so they part cells only if nothing else does.
    if fit < len(stems) and (spaced := _likeliest_header(head, stems, " "))[0] == len(stems):
        fit, start, delimiter = spaced
    reader = _records(head[start:], delimiter)
    cells: list[str] = next(reader, [])
    lines = start + reader.line_num
    above, below = (list(_records(part, delimiter)) for part in (head[:start], head[lines:]))
    # The last line of the head may end within a quoted cell.
    if _lacks_row_names(cells, below[: HEAD_LINES // 2], delimiter):
        cells = ["", *cells]
    try:
        places = all_places_of(wanted, cells)
    except BadRow as fault:
        raise InputError(Problem(len(above) + 1, fault).told(text.name)) from None
    header = Header(delimiter, len(cells), places | {FIRST_COLUMN: Place(0)}, len(above) + 1)
    if row := _data_among(above, below, header):
        raise InputError(
            f"{text.name}, row {row}: it looks like data, but the header is in row {header.row}. "
            "Move the header to the top."
        )
    text.unread("".join(head[lines:]))
    return header


def _likeliest_header(
    head: Sequence[str], stems: list[set[str]], delimiters: str
) -> tuple[int, int, str]:
    """The likeliest header's number of wanted columns, its first line, and its delimiter."""
    best = (-1, 0), 0, ""
    for start in range(len(head)):
        for delimiter in delimiters:
            cells: list[str] = next(_records(head[start:], delimiter), [])
            names = set(map(loosely, cells))
            fit = sum(not own.isdisjoint(names) for own in stems), len(cells)
            best = max(best, (fit, start, delimiter), key=itemgetter(0))
        if best[0][0] == len(stems):
            break
    return best[0][0], best[1], best[2]


def _lacks_row_names(header: list[str], below: list[list[str]], delimiter: str) -> bool:
    """R's `write.table` starts each row with its own name, which the header has no cell for."""
    rows = [record for record in below if any(record)]
    has_one_more = {len(record) for record in rows} == {len(header) + 1}
    if not (has_one_more and any(record[-1].strip() for record in rows)):
        return False
    # Decimal commas without quotes would give each row one cell more, too.
    may_be_split = delimiter == "," and all(
        "." not in "".join(record) and any((a + b).isdigit() for a, b in pairwise(record[1:]))
        for record in rows
    )
    return not may_be_split and len({record[0] for record in rows}) == len(rows)


def _data_among(titles: list[list[str]], below: list[list[str]], header: Header) -> int | None:
    """The number of the first row above the header whose label and score look like data."""
    for at, *_ in islice(header.places.values(), 2):
        known = {record[at].strip() for record in below if len(record) == header.width} - {""}
        titles = [
            title if _looks_like_data(title, at, known, header.width) else [] for title in titles
        ]
    return next((row for row, title in enumerate(titles, 1) if title), None)


def _looks_like_data(record: list[str], at: int, known: set[str], width: int) -> bool:
    if len(record) != width:
        return False
    return record[at].strip() in known or not isinstance(parse_label(record[at]), str)


def read_delimited(text: Text, header: Header) -> Iterator[CellBatch]:
    """Reads the rows below the header."""
    row = header.row + 1
    for block in text.blocks():
        cells, rows = quick_cells(block, row, header) or block_cells(block, row, header, text)
        columns, problems = {}, list(cells.problems)
        for name, place in header.places.items():
            twins = [cells.columns[str(at)] for at in place.columns]
            column = pc.ascii_ltrim(twins[0], " ") if " " in block else twins[0]
            columns[name] = picked_column(column, place.path)
            problems += twin_problems(name, twins, cells.rows)
        yield CellBatch(columns, cells.rows, problems)
        row += rows


def block_cells(block: str, row: int, header: Header, text: Text) -> tuple[CellBatch, int]:
    """The cells and the number of rows. A quoted cell is read on past the block's end."""
    taken = io.StringIO(block).readlines()
    block_lines = len(taken)

    def lines() -> Iterator[str]:
        yield from taken[:block_lines]
        # A quote that is still open at the end swallows the extra line, and so shows.
        for line in chain(iter(text.line, ""), ["\n"]):
            taken.append(line)
            yield line

    reader, records = _records(lines(), header.delimiter), []
    try:
        while reader.line_num < block_lines:
            records.append(next(reader))
        if len(taken) != len(records):
            # Some cell spans lines. A stray quote would do that too, and swallow rows.
            records.clear()
            records.extend(_records(taken, header.delimiter, strict=True))
    except csv.Error as error:
        raise InputError(
            f"{text.name}, row {row + len(records):,}: a quoted cell does not end properly "
            f"({error}). Close its quote, or copy the file again if it is cut off."
        ) from None
    return _cells(records, np.arange(row, row + len(records)), header), len(records)


def quick_cells(block: str, row: int, header: Header) -> tuple[CellBatch, int] | None:
    """As `block_cells`, or None unless each line is one whole row, and no quote is padded."""
    delimiter, data = header.delimiter, block.encode()
    is_padded = delimiter == " " and ("  " in block or "\n " in block or block[0] == " ")
    if is_padded or data.startswith(codecs.BOM_UTF8):  # Arrow would drop that from a cell.
        return None
    has_quotes = '"' in block
    if has_quotes and any(pad in f"\n{block}" for pad in (f"{delimiter} ", "\n ")):
        texts = text_column([block])
        if pc.match_substring_regex(texts, rf'(^|[\n{delimiter}]) +"')[0].as_py():
            return None
    names, used = list(map(str, range(header.width))), list(map(str, header.used))
    # A quote that is still open at the end swallows this further row, and so shows.
    data = data.removesuffix(b"\n") + f"\n{delimiter * (header.width - 1)}\n".encode()
    try:
        table = arrow_csv.read_csv(
            pa.py_buffer(data),
            arrow_csv.ReadOptions(column_names=names, block_size=len(data) + 1, use_threads=False),
            arrow_csv.ParseOptions(delimiter=delimiter, ignore_empty_lines=False),
            arrow_csv.ConvertOptions(
                column_types=dict.fromkeys(used, pa.large_string()),
                include_columns=used,
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    if has_quotes and len(table) != data.count(b"\n"):
        return None
    table = table[:-1]
    columns = {name: table[name].combine_chunks() for name in used}
    # Only `block_cells` can tell whether the rest of a row with no wanted cell is blank too.
    is_blank = np.ones(len(table), bool)
    for column in columns.values():
        is_blank &= is_empty(column)
        if not is_blank.any():
            return CellBatch(columns, np.arange(row, row + len(table))), len(table)
    return None


def _cells(records: list[list[str]], rows: np.ndarray, header: Header) -> CellBatch:
    """Passes over blank rows, and makes a problem of each ragged one."""
    problems, width = [], header.width
    # A blank row has a blank label, so most batches need no closer look.
    label = itemgetter(next(iter(header.places.values())).at)
    if set(map(len, records)) != {width} or not all(map(str.strip, map(label, records))):
        kept = []
        for at, record in enumerate(records):
            if not any(map(str.strip, record)):
                continue
            if len(record) >= width and not any(map(str.strip, record[width:])):
                kept.append(at)
            else:
                problems.append(Problem(rows.item(at), _ragged_fault(record, header)))
        records, rows = [records[at] for at in kept], rows[kept]
    columns = {str(at): text_column(list(map(itemgetter(at), records))) for at in header.used}
    return CellBatch(columns, rows, problems)


def _ragged_fault(record: list[str], header: Header) -> BadRow:
    remedy = "Complete it, or copy the file again if it is cut off."
    if len(record) > header.width:
        remedy = f"Put quotes round any cell that holds a {header.delimiter!r}."
    line = shown(header.delimiter.join(record))
    cells = format_count(len(record), "cell", "cells")
    return BadRow(f"{line} has {cells}, but the header has {header.width}. {remedy}")
