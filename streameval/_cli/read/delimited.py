"""Reads CSV and TSV with the standard library, which takes any form and knows each row's number."""

import csv
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from streameval._cli.problems import BadRow, InputError, Problem
from streameval._cli.read.cells import FIRST, Cells, batch_rows, text_column
from streameval._cli.read.labels import parse_label
from streameval._cli.read.names import all_positions_of, loosely
from streameval._inputs.column import shown
from streameval._reports.layout import format_count

DELIMITERS = ",;\t|"
# Python's rows of text take far more memory than Arrow's cells.
_MOST_ROWS = 1 << 14


class Header(NamedTuple):
    delimiter: str
    width: int
    positions: dict[str, int]
    row: int  # Its own number.
    lines: int  # Up to its end.


def _records(lines: Iterator[str] | Sequence[str], delimiter: str, strict: bool = False) -> Any:
    return csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict)


def find_header(head: Sequence[str], wanted: Sequence[str], source: str) -> Header:
    """The first line with all wanted columns. Failing that, the error is about the likeliest."""
    names = set(map(loosely, wanted))
    best: tuple[tuple[int, int], int, str, list[str], int] | None = None
    for start in range(len(head)):
        for delimiter in DELIMITERS:
            reader = _records(head[start:], delimiter)
            cells: list[str] = next(reader, [])
            fit = len(names.intersection(map(loosely, cells))), len(cells)
            if best is None or fit > best[0]:
                best = fit, start, delimiter, cells, start + reader.line_num
        if best is not None and best[0][0] == len(names):
            break
    assert best is not None
    _, start, delimiter, cells, lines = best
    above = list(_records(head[:start], delimiter))
    try:
        positions = all_positions_of(wanted, cells)
    except BadRow as fault:
        raise InputError(Problem(len(above) + 1, fault).told(source)) from None
    header = Header(delimiter, len(cells), positions | {FIRST: 0}, len(above) + 1, lines)
    if row := _data_among(above, list(_records(head[lines:], delimiter)), header):
        raise InputError(
            f"{source}, row {row}: it looks like data, but the header is in row {header.row}. "
            "Move the header to the top."
        )
    return header


def _data_among(titles: list[list[str]], below: list[list[str]], header: Header) -> int | None:
    """The number of any title whose label and score could be those of a row below."""
    for at in islice(header.positions.values(), 2):
        known = {record[at].strip() for record in below if len(record) == header.width} - {""}
        titles = [title if _is_like(title, at, known, header.width) else [] for title in titles]
    return next((row for row, title in enumerate(titles, 1) if title), None)


def _is_like(record: list[str], at: int, known: set[str], width: int) -> bool:
    if len(record) != width:
        return False
    return record[at].strip() in known or not isinstance(parse_label(record[at]), str)


def read_delimited(lines: Iterator[str], header: Header, source: str) -> Iterator[Cells]:
    """`lines` are those below the header."""
    taken: list[str] = []

    def noted() -> Iterator[str]:
        # A quote that is still open at the end swallows the extra line, and so shows.
        for line in chain(lines, ["\n"]):
            taken.append(line)
            yield line

    reader, done = _records(noted(), header.delimiter), header.row
    size = min(_MOST_ROWS, batch_rows(header.width))
    while True:
        records: list[list[str]] = []
        try:
            records.extend(islice(reader, size))
            if len(taken) != len(records):
                # Some cell spans lines. A stray quote would do that too, and swallow rows.
                records.clear()
                records.extend(_records(taken, header.delimiter, strict=True))
        except csv.Error as error:
            raise InputError(
                f"{source}, row {done + len(records) + 1:,}: a quoted cell does not end properly "
                f"({error}). Close its quote, or copy the file again if it is cut off."
            ) from None
        if not records:
            return
        taken.clear()
        yield _cells(records, np.arange(done + 1, done + len(records) + 1), header)
        done += len(records)


def _cells(records: list[list[str]], rows: np.ndarray, header: Header) -> Cells:
    problems, width = [], header.width
    # A blank row has a blank label, so most batches need no closer look.
    label = itemgetter(next(iter(header.positions.values())))
    if set(map(len, records)) != {width} or not all(map(str.strip, map(label, records))):
        kept = []
        for at, record in enumerate(records):
            if not any(map(str.strip, record)):
                continue
            if len(record) >= width and not any(map(str.strip, record[width:])):
                kept.append(at)
            else:
                problems.append(Problem(rows.item(at), _ragged(record, header)))
        records, rows = [records[at] for at in kept], rows[kept]
    columns = {
        name: text_column(list(map(itemgetter(at), records)))
        for name, at in header.positions.items()
    }
    return Cells(columns, rows, problems)


def _ragged(record: list[str], header: Header) -> BadRow:
    remedy = "Complete it, or copy the file again if it is cut off."
    if len(record) > header.width:
        remedy = f"Put quotes round any cell that holds a {header.delimiter!r}."
    line = shown(header.delimiter.join(record))
    cells = format_count(len(record), "cell", "cells")
    return BadRow(f"{line} has {cells}, but the header has {header.width}. {remedy}")
