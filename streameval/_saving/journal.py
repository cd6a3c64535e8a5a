"""A saved state that grows by appending, so that a checkpoint writes only the panes that changed.

After a short header come frames, each a length and then a sealed record. A frame holds the whole
state but for its panes, and then the panes that no earlier frame has. The state names each pane by
its place on the shelf: the list of all frames' panes. The last frame's state counts.
"""

import io
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, BinaryIO, NamedTuple

from streameval._saving.archive import (
    JOURNAL_START,
    TRUNCATED,
    Record,
    pack_record,
    read_record,
    write_atomically,
)
from streameval._saving.fields import (
    Arrays,
    Encoded,
    decode_parts,
    encode_parts,
    newer,
    require,
)

_VERSION = 1
# The header has `JOURNAL_START`, then the version, and then the committed size, in 8 bytes each.
_HEADER_SIZE = len(JOURNAL_START) + 16
_Encode = Callable[[Any], Encoded]

# A wrapper's `encode` and `decode` know nothing of journals, so these two pass round them.
# While a frame is written, `_place_of` shelves a pane if need be, and gives its place.
_place_of: ContextVar[Callable[[Any, _Encode], int] | None] = ContextVar("place_of", default=None)
# While a journal is read, `_shelf` has the panes of all its frames.
_shelf: ContextVar[Sequence[Encoded]] = ContextVar("shelf", default=())


@contextmanager
def _set_within(variable: ContextVar[Any], value: Any) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def encode_panes(panes: Sequence[Any], encode: _Encode) -> Encoded:
    """In a journal, the panes' places on the shelf. In a plain state, the panes themselves."""
    if (place_of := _place_of.get()) is not None:
        return {"shelved": [place_of(pane, encode) for pane in panes]}, {}
    parts, arrays = encode_parts(map(encode, panes))
    return {"parts": parts}, arrays


def decode_panes(fields: dict[str, Any], arrays: Arrays, count: int) -> list[Encoded]:
    if (places := fields.get("shelved")) is None:
        return decode_parts(fields.get("parts"), arrays, count)
    shelf = _shelf.get()
    are_places = isinstance(places, list) and all(
        type(place) is int and 0 <= place < len(shelf) for place in places
    )
    require(are_places and len(places) == count and not arrays, "its panes are not all there")
    return [shelf[place] for place in places]


def with_shelf(record: Record) -> Any:
    """The context in which the record's state can be decoded."""
    return _set_within(_shelf, record.shelf)


def read_saved(file: BinaryIO) -> Record:
    """Reads a plain state or a journal. Bytes past the committed size are an unfinished frame."""
    header = file.read(_HEADER_SIZE)
    if not header.startswith(JOURNAL_START):
        file.seek(0)
        return read_record(file)
    version, size = int.from_bytes(header[-16:-8]), int.from_bytes(header[-8:])
    if len(header) < _HEADER_SIZE or size > file.seek(0, io.SEEK_END):
        raise ValueError(TRUNCATED)
    if version > _VERSION:
        raise newer(f"its journal has version {version}, and this one reads {_VERSION}")
    require(version == _VERSION and size > file.seek(_HEADER_SIZE), "its journal has no frame")
    shelf: list[Encoded] = []
    while file.tell() < size:
        length = int.from_bytes(file.read(8))
        require(length <= size - file.tell(), "a frame passes the end of its journal")
        kind, settings, fields, arrays, _ = read_record(io.BytesIO(file.read(length)))
        parts: Any = fields.get("parts")
        require(isinstance(parts, list) and parts, "a frame has no state")
        state, *panes = decode_parts(parts, arrays, len(parts))
        shelf += panes
    return Record(kind, settings, *state, shelf)


class Journal(NamedTuple):
    """What a writer remembers of the frames that it has written."""

    # The last state's panes are listed by `id`, with their places on the shelf. Panes never change,
    # so the same object means the same rows. Holding each one keeps its `id` from being reused.
    places: Mapping[int, tuple[Any, int]] = {}
    shelved: int = 0  # The shelf has this many panes.
    size: int = 0
    first_size: int = 0  # The journal had this many bytes after its first frame.

    def grown(self, make: Callable[[], Record]) -> "Growth":
        """The next frame, which saves the record that `make` encodes.

        A journal that has doubled in size starts anew, which drops the panes that are out of date.
        """
        before = self if self.size <= 2 * self.first_size else Journal()
        places: dict[int, tuple[Any, int]] = {}
        panes: list[Encoded] = []

        def place_of(pane: Any, encode: _Encode) -> int:
            if (entry := before.places.get(id(pane)) or places.get(id(pane))) is None:
                entry = pane, before.shelved + len(panes)
                panes.append(encode(pane))
            places[id(pane)] = entry
            return entry[1]

        with _set_within(_place_of, place_of):
            record = make()
        parts, arrays = encode_parts([(record.fields, record.arrays), *panes])
        shelved, start = before.shelved + len(panes), before.size or _HEADER_SIZE
        panes.clear()  # `arrays` has a copy of them, and packing makes another.
        data = pack_record(Record(record.kind, record.settings, {"parts": parts}, arrays))
        size = start + 8 + len(data)
        header = JOURNAL_START + _VERSION.to_bytes(8) + size.to_bytes(8)
        after = Journal(places, shelved, size, before.first_size or size)
        return Growth(after, header, start, (len(data).to_bytes(8), data))


class Growth(NamedTuple):
    """A new frame, and the header that commits it."""

    journal: Journal  # The writer keeps this once the frame is committed.
    header: bytes
    start: int  # The frame goes at this offset.
    frame: tuple[bytes, bytes]  # A frame is its length and then its record.

    @property
    def is_first(self) -> bool:
        return self.start == _HEADER_SIZE


class JournalFile:
    """Writes a journal to a file.

    A reader or a copy needs no lock, since the header changes only once the frame is on the disk.
    """

    def __init__(self, path: str) -> None:
        self._path, self._journal = path, Journal()
        self._last_signature: object = None

    def _signature(self) -> object:
        """A value that changes when anyone writes, replaces or removes the file."""
        with suppress(OSError):
            found = os.stat(self._path)
            return found.st_ino, found.st_size, found.st_mtime_ns
        return None

    def save(self, make: Callable[[], Record]) -> None:
        """If the last save failed, or anyone else has touched the file, it is written whole."""
        journal = self._journal if self._last_signature == self._signature() else Journal()
        self._journal, growth = Journal(), journal.grown(make)
        if growth.is_first:
            write_atomically(self._path, growth.header, *growth.frame)
        else:
            with open(self._path, "r+b") as file:
                for start, chunks in ((growth.start, growth.frame), (0, [growth.header])):
                    file.seek(start)
                    file.writelines(chunks)
                    file.flush()
                    os.fsync(file.fileno())
        self._journal, self._last_signature = growth.journal, self._signature()
