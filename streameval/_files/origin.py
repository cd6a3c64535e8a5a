"""Where a saved state's rows came from, so that none counts twice or blends with unlike ones."""

import hashlib
import json
import os
import re
import secrets
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval._files.read.names import loosely
from streameval._inputs.column import listed, path_text
from streameval._inputs.times import EARLIEST, LATEST
from streameval._join.store import NOTES
from streameval._saving.archive import Record, pack_record, write_atomically
from streameval._saving.fields import require

# These options say how a monitor reads its stream, and not what the rows mean.
READING_OPTIONS = ("id", "offset", "partition")
ALL_TIMES = EARLIEST, LATEST + 1
_SOURCE = re.compile(r"(.*?)(?:@(-?\d+):(-?\d+))?", re.DOTALL)
Renamed = Sequence[tuple[str, str]]  # Each --renamed gives a column's old name and its new one.
# A saved origin is checked against the type of each field's values. `[str]` is a list of text.
_TYPES: dict[str, Any] = {
    "columns": [str],
    "sources": int,
    "starts": [str],
    "missed_in": int,
    "spellings": str,
    "positions": int,
    "reached": [int],
    "lines": int,
}


class Origin(NamedTuple):
    """What the command saves beside a state's rows. The library passes over it."""

    columns: Mapping[str, list[str]] = {}  # Each option has the names that it was given.
    # A source is a file, which counts 1 under its fingerprint, or a monitor's run, which counts its
    # lines. If only a range of a source's times was taken, `@START:STOP` follows its name.
    sources: Mapping[str, int] = {}
    starts: Mapping[str, list[str]] = {}  # Each file has fingerprints of ever longer starts.
    missed: int = 0  # This many rows were invalid or had no label. A window keeps its own count.
    # The rows without a label are counted by slice and period too, under keys such as `slice/FR/`.
    missed_in: Mapping[str, int] = {}
    spellings: Mapping[str, str] = {}  # `FoundClassRule` notes how cells spell 1 and 0.
    # Only a monitor's checkpoint has these: each partition's offset, what tells a replayed line of
    # the partition from a new one, and the counts of lines.
    positions: Mapping[str, int] = {}
    reached: Mapping[str, list[int]] = {}
    lines: Mapping[str, int] = {}

    @classmethod
    def read(cls, fields: Mapping[str, Any]) -> "Origin":
        saved = fields.get(NOTES, {})
        require(isinstance(saved, dict), "its origin is missing")
        origin = cls(**{name: saved[name] for name in cls._fields if name in saved})
        require(type(origin.missed) is int and origin.missed >= 0, "its missed rows are invalid")
        for name, kind in _TYPES.items():
            values = getattr(origin, name)
            is_valid = isinstance(values, dict) and all(_is_a(v, kind) for v in values.values())
            require(is_valid, f"its origin's {name} are invalid")
        require({*map(len, origin.reached.values())} <= {6}, "its origin's reached are invalid")
        return origin

    @classmethod
    def of(cls, record: Record, path: str) -> "Origin":
        """A saved state's origin. If it names no source, its own content is fingerprinted.

        States with few distinct scores can be equal by chance, so their path counts too.
        """
        if (origin := cls.read(record.fields)).sources:
            return origin
        floats = (array[:10_000] for array in record.arrays.values() if array.dtype.kind == "f")
        is_distinctive = any(len(np.unique(array)) > 2 for array in floats)
        source = fingerprint(pack_record(record), is_distinctive or identity_of(path))
        return origin._replace(sources={source: 1})

    def as_fields(self) -> dict[str, Any]:
        return {NOTES: self._asdict()}

    def save_with(self, accumulator: Any, path: str) -> None:
        record = accumulator._record(accumulator._snapshot(), self.as_fields())
        write_atomically(path, pack_record(record))

    def within(self, times: tuple[int, int]) -> "Origin":
        """The origin of just the rows in that range of times."""

        def narrowed(by_source: Mapping[str, Any]) -> dict[str, Any]:
            found = ((*_name_and_times(source), own) for source, own in by_source.items())
            shared = ((name, _overlap(times, theirs), own) for name, theirs, own in found)
            return {f"{name}@{both[0]}:{both[1]}": own for name, both, own in shared if both}

        if times == ALL_TIMES:
            return self
        return self._replace(sources=narrowed(self.sources), starts=narrowed(self.starts))

    def renamed(self, renamed: Renamed) -> "Origin":
        new = {loosely(old): name for old, name in renamed}
        columns = {o: [new.get(loosely(n), n) for n in names] for o, names in self.columns.items()}
        return self._replace(columns=columns)

    def difference(self, other: "Origin", where: str, skipped: Iterable[str]) -> str:
        """Why these rows do not go with the other's, or "" if they do. `where` names the other."""
        for option in sorted(self.columns.keys() & other.columns.keys() - {*skipped}):
            own, theirs = self.columns[option], other.columns[option]
            # A label's spelling must match exactly, unlike a column's.
            plain = str if option.endswith("-label") else loosely
            if [*map(plain, own)] != [*map(plain, theirs)]:
                remedy = " Only a change of name is allowed, with --renamed OLD=NEW."
                return (
                    f"its --{option} was {listed(own) or 'not given'}, but is "
                    f"{listed(theirs) or 'not given'} {where}." + remedy * (len(own) == len(theirs))
                )
        return ""


def _name_and_times(source: str) -> tuple[str, tuple[int, int]]:
    name, start, stop = _SOURCE.fullmatch(source).groups()  # type: ignore[union-attr]
    return name, ALL_TIMES if start is None else (int(start), int(stop))


def _overlap(times: tuple[int, int], others: tuple[int, int]) -> tuple[int, int] | None:
    start, stop = max(times[0], others[0]), min(times[1], others[1])
    return (start, stop) if start < stop else None


def _is_a(value: Any, kind: Any) -> bool:
    if isinstance(kind, list):
        return isinstance(value, list) and all(type(entry) is kind[0] for entry in value)
    return type(value) is kind


def fingerprint(*parts: Any) -> str:
    data = (part if isinstance(part, bytes) else json.dumps(part).encode() for part in parts)
    return hashlib.sha256(b"".join(data)).hexdigest()[:16]


def identity_of(path: str) -> object:
    """What tells a small file from another that is equal by chance."""
    if not os.path.isfile(path) or path == "-":
        return secrets.token_hex()
    return os.path.realpath(path), os.stat(path).st_mtime_ns


def combined(origins: Sequence[Origin]) -> Origin:
    """The origin of the merge of states that share no rows."""
    united: dict[str, Any] = {
        name: {key: value for own in origins for key, value in getattr(own, name).items()}
        for name in ("columns", "sources", "starts")
    }
    columns = {o: names for o, names in united.pop("columns").items() if o not in READING_OPTIONS}
    missed_in = sum((Counter(origin.missed_in) for origin in origins), Counter[str]())
    missed = sum(origin.missed for origin in origins)
    return Origin(columns, **united, missed=missed, missed_in=missed_in)


class Repeat(NamedTuple):
    """A state that has rows of another one."""

    other: str
    is_whole: bool  # The other states have all of its rows, and so it can simply be left out.

    def __str__(self) -> str:
        if self.is_whole:
            return f"its rows are in {path_text(self.other)} too, and count once."
        return (
            f"some of its rows are in {path_text(self.other)} too, and cannot be taken out. "
            "Leave one out, or report again on all the rows."
        )


class _Evidence(NamedTuple):
    """Shows that the state at `path` has some source's rows, within a range of times."""

    # This is ("source", its name), or ("start" or "end", a fingerprint of a file's first bytes).
    sign: tuple[str, str]
    times: tuple[int, int]
    path: str
    lines: int = 0


def _evidence_of(origin: Origin, path: str) -> Iterator[_Evidence]:
    for source, count in origin.sources.items():
        name, times = _name_and_times(source)
        yield _Evidence(("source", name), times, path, count)
    for source, starts in origin.starts.items():
        _, times = _name_and_times(source)
        yield from (_Evidence(("start", start), times, path) for start in starts)
        # A file's last two fingerprints cover over half of it, and all of it.
        yield from (_Evidence(("end", end), times, path) for end in starts[-2:])


def repeats_among(origins: Mapping[str, Origin]) -> dict[str, Repeat]:
    """The states that repeat another's rows, by their paths. Of any two, the larger one stays."""

    def size(path: str) -> tuple[int, int]:
        ranges = (_name_and_times(source)[1] for source in origins[path].sources)
        return sum(origins[path].sources.values()), sum(stop - start for start, stop in ranges)

    def matches(piece: _Evidence) -> list[_Evidence]:
        """One file has the other's rows if it starts with what the other ends with."""
        kind, name = piece.sign
        found = held.get(({"start": "end", "end": "start"}.get(kind, kind), name), ())
        return [other for other in found if _overlap(piece.times, other.times)]

    def is_held(piece: _Evidence) -> bool:
        ranges = (
            _overlap(piece.times, it.times) for it in matches(piece) if it.lines >= piece.lines
        )
        covered = sum(stop - start for start, stop in filter(None, ranges))
        return covered >= piece.times[1] - piece.times[0]

    repeats: dict[str, Repeat] = {}
    held: dict[tuple[str, str], list[_Evidence]] = {}
    for path in sorted(origins, key=size, reverse=True):
        pieces = list(_evidence_of(origins[path], path))
        if other := next((other for piece in pieces for other in matches(piece)), None):
            is_whole = all(is_held(piece) for piece in pieces if piece.sign[0] == "source")
            repeats[path] = Repeat(other.path, is_whole)
        else:
            for piece in pieces:
                held.setdefault(piece.sign, []).append(piece)
    return repeats


def read_renaming(text: str) -> tuple[str, str]:
    old, _, new = text.partition("=")
    if not (old and new):
        raise ValueError("it must look like OLD=NEW.")
    return old, new
