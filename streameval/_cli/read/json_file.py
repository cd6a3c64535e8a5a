"""Reads JSON Lines with the standard library, which knows each row's number."""

from collections.abc import Iterator, Sequence
from itertools import islice

import numpy as np

from streameval._cli.problems import BadRow, Problem
from streameval._cli.read.cells import Cells, batch_rows, text_column
from streameval._cli.read.json_lines import JsonRecords


def read_json_lines(lines: Iterator[str], wanted: Sequence[str]) -> Iterator[Cells]:
    reader, numbered = JsonRecords(wanted, need_all=True), enumerate(lines, 1)
    while batch := list(islice(numbered, batch_rows(16 * len(wanted)))):
        records, rows, problems = [], [], []
        for row, line in batch:
            if not line.strip():
                continue
            try:
                record = reader.cells(line)
                if "\\u" in line:
                    _require_unicode(record)
            except BadRow as fault:
                problems.append(Problem(row, fault))
            else:
                records.append(record)
                rows.append(row)
        columns = {name: text_column([record.get(name) for record in records]) for name in wanted}
        yield Cells(columns, np.array(rows, np.int64), problems)


def _require_unicode(record: dict[str, str]) -> None:
    for name, text in record.items():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise BadRow("it holds half a character. Correct its escape.", name, text) from None
