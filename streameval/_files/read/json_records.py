"""Reads JSON Lines, or one JSON array of records, as cells of text like a table's."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, islice
from operator import attrgetter
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa

from streameval._files.problems import BadRow, InputError, Problem
from streameval._files.read.cells import CellBatch, batch_rows, text_column
from streameval._files.read.names import Place, Wanted, all_places_of, unlike_twins
from streameval._files.read.nested import DECODER, cell_of, picked
from streameval._files.read.text import LONGEST_LINE, Text
from streameval._inputs.column import shown

_SPACE = re.compile(r"[ \t\n\r]*")
_SPACE_AFTER_KEY = re.compile(rb'"[ \t\r]+:')
_ANY_KEYS = msgspec.json.Decoder(dict[str, msgspec.Raw])
_MOST_KEYS = 256


def record_of(line: bytes) -> Any:
    """The line's object, or else the fault that it has. A blank line gives None."""
    try:
        text = line.decode("utf-8-sig").strip()
        record = DECODER.decode(text) if text else None
    except UnicodeDecodeError:
        return BadRow("it is no UTF-8 text. Convert the stream.")
    except (ValueError, RecursionError):
        record = text
    if (record is None and not text) or type(record) is tuple:
        return record
    return BadRow(
        f"{shown(text)} is no JSON object. Put one whole object on each line, or copy the file "
        "again if it is cut off."
    )


class JsonRecords:
    """Finds the wanted names in each record, whose keys may differ from the others'."""

    def __init__(self, wanted: Wanted) -> None:
        self._wanted = wanted
        self._seen: set[str] = set()
        self._keys: tuple[str, ...] = ()  # The latest lines have had only these keys.
        self._places: Callable[[tuple[str, ...]], dict[str, Place]] = lru_cache(64)(self._find)

    def _find(self, keys: tuple[str, ...]) -> dict[str, Place]:
        places = all_places_of(self._wanted, keys)
        self._seen.update(places)
        return places

    def without_unseen(self, cells: CellBatch) -> CellBatch:
        """Drops the optional columns that no record has had so far, not even as a null."""
        absent = set(self._wanted.optional) - self._seen
        return cells._replace(columns={n: c for n, c in cells.columns.items() if n not in absent})

    def cells(self, numbered: Iterable[tuple[int, Any]]) -> CellBatch:
        """The reference reader. It takes each row's number with its parsed object or its fault."""
        found, rows, problems = [], [], []
        for row, record in numbered:
            try:
                if type(record) is not tuple:
                    raise record
                places = self._places(tuple([key for key, _ in record]))
                for name, (at, _, twins) in places.items():
                    if twins and any(record[twin][1] != record[at][1] for twin in twins):
                        raise unlike_twins(name, skippable=True)
            except BadRow as fault:
                problems.append(Problem(row, fault.with_traceback(None)))
                continue
            found.append(
                {name: picked(record[at][1], path) for name, (at, path, _) in places.items()}
            )
            rows.append(row)
        columns = {
            name: text_column([cell_of(values.get(name)) for values in found])
            for name in self._wanted.names
        }
        return CellBatch(columns, np.array(rows, np.int64), problems)

    def line_cells(self, lines: Sequence[bytes | BadRow], first_row: int) -> CellBatch:
        """The cells of a batch of lines. It is read line by line only if one is unusual."""
        if (cells := self.quick_cells(lines, first_row)) is not None:
            return cells
        records = (line if isinstance(line, BadRow) else record_of(line) for line in lines)
        return self.cells(pair for pair in enumerate(records, first_row) if pair[1] is not None)

    def quick_cells(self, lines: Sequence[Any], first_row: int) -> CellBatch | None:
        """As `line_cells`, or None unless each line is a flat object with all that is wanted."""
        try:
            records = self._flat_records(lines)
            places = self._places(self._keys)
            fields = [list(map(attrgetter(name), records)) for name in _fields_of(self._keys)]
            found = {place.at: _flat_column(fields[place.at]) for place in places.values()}
        except (ValueError, TypeError, RecursionError, BadRow):
            return None
        if any(place.path or place.twins for place in places.values()):
            return None
        nulls = [
            found[at].null_count if at in found else values.count(None)
            for at, values in enumerate(fields)
        ]
        keys, key_ends = len(fields) * len(lines) - sum(nulls), _count_key_ends(b"\n".join(lines))
        required = [at for name, (at, _, _) in places.items() if name not in self._wanted.optional]
        if keys != key_ends or any(nulls[at] for at in required):
            # A record cannot tell a null from an absent key, but a dictionary can.
            objects = list(map(_ANY_KEYS.decode, lines))
            if not all(self._keys[at] in each for at in required for each in objects):
                return None
            if sum(map(len, objects)) != key_ends:  # A key may have come twice in one line.
                return None
        columns = dict.fromkeys(self._wanted.names, pa.nulls(len(lines), pa.large_string()))
        columns |= {name: found[place.at] for name, place in places.items()}
        return CellBatch(columns, np.arange(first_row, first_row + len(lines)))

    def _flat_records(self, lines: Sequence[bytes]) -> list[Any]:
        """A record with fixed fields is quicker than a dictionary, and the keys seldom change."""
        with suppress(msgspec.ValidationError):
            return list(map(_decoder_of(self._keys), lines))
        keys = tuple(dict.fromkeys(chain.from_iterable(map(_ANY_KEYS.decode, lines))))
        decode = _decoder_of(keys)
        self._keys = keys
        return list(map(decode, lines))


def _fields_of(keys: tuple[str, ...]) -> dict[str, str]:
    """Names a record's field for each key, since a key need not be an identifier."""
    return {f"field{at}": key for at, key in enumerate(keys)}


@lru_cache(8)
def _decoder_of(keys: tuple[str, ...]) -> Callable[[bytes], Any]:
    if len(keys) > _MOST_KEYS:
        raise ValueError("the records have too many different keys")
    names = _fields_of(keys)
    fields = [(name, Any, None) for name in names]
    kind = msgspec.defstruct("Record", fields, rename=names, forbid_unknown_fields=True, gc=False)
    # The hook keeps each number with a fraction as it was spelled, as `DECODER` does.
    return msgspec.json.Decoder(kind, float_hook=str).decode


def _flat_column(values: list[Any]) -> Any:
    """The values as a column of text. A list or an object among them raises a `TypeError`."""
    for kind in (pa.large_string(), pa.int64(), pa.bool_()):
        with suppress(OverflowError, pa.ArrowException):
            return pa.array(values, kind).cast(pa.large_string())
    kinds = set(map(type, values))
    if kinds & {list, dict}:
        raise TypeError("the values are not flat")
    if bool in kinds:
        return text_column(list(map(cell_of, values)))
    return text_column([str(value) if type(value) is int else value for value in values])


def _count_key_ends(data: bytes) -> int | None:
    """How often a colon follows a quote, as after each key. None if a space comes between them."""
    characters = np.frombuffer(data, np.uint8)
    before, is_colon = characters[:-1], characters[1:] == ord(":")
    if (is_colon & (before <= ord(" "))).any() and _SPACE_AFTER_KEY.search(data):
        return None
    return int(np.count_nonzero(is_colon & (before == ord('"'))))


def read_json_lines(text: Text, wanted: Wanted) -> Iterator[CellBatch]:
    reader, row = JsonRecords(wanted), 1
    for block in text.blocks():
        lines = block.encode().splitlines()
        yield reader.without_unseen(reader.line_cells(lines, row))
        row += len(lines)


def read_json_array(text: Text, wanted: Wanted) -> Iterator[CellBatch]:
    """Each record is a row, and is numbered by its place in the array."""
    reader, numbered = JsonRecords(wanted), enumerate(_ArrayItems(text), 1)
    while batch := list(islice(numbered, batch_rows(16 * len(wanted.names)))):
        yield reader.without_unseen(reader.cells(batch))


class _ArrayItems:
    """Decodes one item at a time, so that memory does not follow the array's length."""

    def __init__(self, text: Text) -> None:
        self._text, self._held, self._at, self._row = text, "", 0, 1

    def __iter__(self) -> Iterator[Any]:
        self._take()
        ending = self._take() if self._peek() == "]" else ","
        while ending == ",":
            item = self._item()
            yield item if type(item) is tuple else BadRow("it is no JSON object. Correct it.")
            ending, self._row = self._take(), self._row + 1
        if ending != "]" or self._peek():
            raise self._damage()

    def _peek(self) -> str:
        """The next character that is no space, or nothing at the end."""
        while True:
            self._at = _SPACE.match(self._held, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._held) or not self._read_on():
                return self._held[self._at : self._at + 1]

    def _take(self) -> str:
        character = self._peek()
        self._at += 1
        return character

    def _item(self) -> Any:
        self._peek()
        while True:
            try:
                item, end = DECODER.raw_decode(self._held, self._at)
            except (ValueError, RecursionError):
                if len(self._held) - self._at > LONGEST_LINE or not self._read_on():
                    raise self._damage() from None
            else:
                self._at = end
                return item

    def _read_on(self) -> bool:
        more = self._text.read()
        self._held, self._at = self._held[self._at :] + more, 0
        return bool(more)

    def _damage(self) -> InputError:
        return InputError(
            f"{self._text.name}, row {self._row:,}: the JSON array breaks off there, or text "
            "follows it. Save one whole array, or copy the file again if it is cut off."
        )
