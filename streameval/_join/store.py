"""A join's waiting events in SQLite.

The store has no rules of its own. For each call it reads the entries that the new events can
touch, lets a `Matcher` work on those, and writes the difference back.

All writes since the last checkpoint are one transaction. A checkpoint adds the accumulators'
state to it and commits, so that a crash leaves the two in step. It then moves SQLite's log into the
database, so that the one file has all that was checkpointed.
"""

import ctypes
import heapq
import io
import json
import os
import sqlite3
import zlib
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, count
from operator import attrgetter
from typing import Any

from streameval._accumulators.buffer import Step
from streameval._core.constants import NO_TIME
from streameval._core.matcher import (
    KINDS,
    Entry,
    JoinedRow,
    LabelEvent,
    Mark,
    MatchedId,
    Matcher,
    Prediction,
    Tick,
    settling_order,
)
from streameval._inputs.column import shown
from streameval._inputs.labels import KnownLabels, Label
from streameval._inputs.times import LATEST
from streameval._join.backlog import Backlog, Feed, require_events
from streameval._join.matching import Counts, Matching, Rules, is_ahead
from streameval._saving.archive import STORE_ID, Record
from streameval._saving.fields import newer, require
from streameval._saving.journal import Journal, read_saved
from streameval._saving.locking import lock_beside

# These numbers, the schema and the hash are part of the saved format.
STORE_VERSION = 2
# This stands in for the version while the log is being moved. SQLite moves the first page, which
# holds it, before any other. So a database that may be half written shows it, and is checked.
_BEING_WRITTEN = -1
# An entry's side is the position of its class among the matcher's `KINDS`.
_PREDICTIONS, _LABELS, _HELD, _MATCHED = _SIDES = range(len(KINDS))
_SCHEMA = (
    "CREATE TABLE waiting(place INTEGER PRIMARY KEY, side INT, time INT, id_hash INT, entry TEXT)",
    # A short hash keeps this index small enough to stay in the cache.
    "CREATE INDEX by_id ON waiting(id_hash)",
    "CREATE INDEX by_time ON waiting(side, time)",
    "CREATE TABLE checkpoint(part INTEGER PRIMARY KEY, state BLOB)",
    f"PRAGMA application_id = {STORE_ID}",
    f"PRAGMA user_version = {STORE_VERSION}",
)
_COMMIT = (
    f"PRAGMA user_version = {_BEING_WRITTEN}",
    "COMMIT",
    "PRAGMA wal_checkpoint(FULL)",
    f"PRAGMA user_version = {STORE_VERSION}",
    "PRAGMA wal_checkpoint(TRUNCATE)",
    "BEGIN",
)
NOTES = "monitor"  # A saved state has the command's notes in this field.
_CACHE_KIB = 160_000
_BLOB_BYTES = 1 << 26  # SQLite refuses a value of a gigabyte.
_READ_AT_ONCE = 1 << 14
_SELECT = "SELECT side, time, place, entry FROM waiting"
_INSERT = "INSERT INTO waiting VALUES (?, ?, ?, ?, ?)"
_to_json = json.JSONEncoder(separators=(",", ":"), default=lambda array: array.tolist()).encode


def _hash(name: Label) -> int:
    """Ids with the same hash only cost a needless read. SQLite packs 32 signed bits best."""
    return zlib.crc32(str(name).encode(errors="surrogatepass")) - (1 << 31)


def _table_row(place: int, entry: Entry) -> tuple[Any, ...]:
    """The entry as a row of the table `waiting`. Its JSON list is part of the saved format."""
    fields: tuple[Any, ...] = (entry.id,)
    if isinstance(entry, Prediction):
        fields += entry.output, entry.weight, entry.key
    if isinstance(entry, JoinedRow):
        fields += entry.label_time, entry.y
    elif isinstance(entry, LabelEvent):
        fields += (entry.y,)
    elif isinstance(entry, MatchedId) and entry.key is not None:
        fields += entry.y, None, entry.key
    return place, KINDS.index(type(entry)), entry.time, _hash(entry.id), _to_json(fields)


def _entry_of(side: int, time: int, place: int, fields: list[Any]) -> Entry:
    """The reverse of `_table_row`."""
    if len(fields) > 3 and type(fields[3]) is list:  # This is a key of several columns.
        fields[3] = tuple(map(tuple, fields[3]))
    if side == _MATCHED:
        id, y, _, key = fields if len(fields) > 1 else (fields[0], None, None, None)
        fields = [id, y, key]
    entry = KINDS[side](time, *fields)
    entry.place = place
    return entry


class Store(Backlog):
    def __init__(self, path: str, rules: Rules, known: KnownLabels) -> None:
        self.path, self.real_path, self.rules = path, os.path.realpath(path), rules
        self.known, self.example_id = known, None
        # This has the stream's time and the counts, with every event counted as elsewhere.
        self._counted = Matching(elsewhere=(0, 0))
        self._last_place, self.version = 0, object()
        self.saved: Record | None = None  # This is the last checkpoint, as the store was opened.
        self.notes: dict[str, Any] = {}  # These further fields go into each checkpoint.
        self._process, self._fault, self._journal = os.getpid(), "", Journal()
        self._in_use = f"the store {shown(path)} is in use. Close the join that has it."
        with self, ExitStack() as undo:
            self._db = sqlite3.connect(
                self.real_path, timeout=0, isolation_level=None, check_same_thread=False
            )
            undo.callback(self._db.close)
            self._lock = lock_beside(path, self._in_use)
            undo.callback(self._lock.release)
            self._prepare()
            undo.pop_all()

    def _prepare(self) -> None:
        run = self._db.execute
        run("PRAGMA locking_mode = EXCLUSIVE")
        run("BEGIN EXCLUSIVE")
        is_new = not self._value("SELECT count(*) FROM sqlite_schema")
        if not is_new and self._value("PRAGMA application_id") != STORE_ID:
            raise sqlite3.DatabaseError("it is some other program's database")
        if (version := self._value("PRAGMA user_version")) > STORE_VERSION:
            raise newer(f"its store has version {version}, and this one reads {STORE_VERSION}")
        for statement in (*(_SCHEMA if is_new else ()), "COMMIT", "PRAGMA journal_mode = WAL"):
            run(statement)
        run(f"PRAGMA cache_size = -{_CACHE_KIB}")
        run("PRAGMA wal_autocheckpoint = 0")
        run("BEGIN")
        if state := b"".join(part for (part,) in run("SELECT state FROM checkpoint ORDER BY part")):
            self.saved = read_saved(io.BytesIO(state))
            self.notes = {key: self.saved.fields[key] for key in {NOTES} & {*self.saved.fields}}

    def resume(self, counted: Matching, known: KnownLabels) -> None:
        require(counted.elsewhere is not None, "its checkpoint does not count its events")
        self._counted, self.known, self.saved = counted, known, None
        if self._value("PRAGMA user_version") == _BEING_WRITTEN and not self._is_whole():
            raise sqlite3.DatabaseError(
                "it was copied in the middle of a checkpoint, without the -wal file beside it"
            )
        self._last_place = self._value("SELECT max(place) FROM waiting") or 0
        self.example_id = next((entry.id for entry in self._read("LIMIT 1")), None)

    def _is_whole(self) -> bool:
        """Whether the events agree with the checkpoint. Telling that reads the whole database."""
        waiting = tuple(self._count_before(side, LATEST + 1) for side in (_PREDICTIONS, _LABELS))
        return waiting == self._counted.waiting and self._value("PRAGMA integrity_check") == "ok"

    def __exit__(self, *error: Any) -> None:
        """Turns an error of SQLite's into one that names the store and says what to do."""
        if not isinstance(cause := error[1], sqlite3.Error):
            return
        if getattr(cause, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            raise OSError(self._in_use)
        if isinstance(cause, sqlite3.OperationalError):
            raise OSError(f"the store {shown(self.path)} failed: {cause}.") from cause
        raise ValueError(
            f"{shown(self.path)} is no store, or a damaged one: {cause}. Name another file."
        ) from cause

    @property
    def is_usable(self) -> bool:
        return not self._fault and self._process == os.getpid()

    def _require_usable(self) -> None:
        if not self.is_usable:
            fault = self._fault or "belongs to the process that opened it"
            raise OSError(f"the store {shown(self.path)} {fault}.")

    def _value(self, query: str, *parameters: object) -> Any:
        return self._db.execute(query, parameters).fetchone()[0]

    def _read(self, condition: str, *parameters: object) -> Iterator[Entry]:
        self._require_usable()
        cursor = self._db.execute(f"{_SELECT} {condition}", parameters)
        while found := cursor.fetchmany(_READ_AT_ONCE):
            sides, times, places, texts = zip(*found, strict=True)
            yield from map(_entry_of, sides, times, places, json.loads(f"[{','.join(texts)}]"))

    def _matching_of(self, entries: Iterable[Entry]) -> Matching:
        """Those entries, with the rest counted as elsewhere."""
        sides: dict[type, list[Any]] = {kind: [] for kind in KINDS}
        for entry in sorted(entries, key=attrgetter("place")):
            sides[type(entry)].append(entry)
        predictions, labels = self._counted.waiting
        elsewhere = predictions - len(sides[Prediction]), labels - len(sides[LabelEvent])
        return Matching._make([self.now, self._counted.counts, *sides.values(), elsewhere])

    @property
    def now(self) -> int:
        return self._counted.now

    @property
    def nbytes(self) -> int:
        """The events are on disk, and SQLite's cache is not counted."""
        return 0

    def snapshot(self) -> Matching:
        return self._matching_of(self._read(""))._replace(elsewhere=None)

    def without_events(self) -> Matching:
        return self._counted

    def count_overdue(self, now: int) -> int:
        cutoff = self._counted.resumed(self.rules).matcher.cutoff(now)
        return self._count_before(_PREDICTIONS, cutoff)

    def _count_before(self, side: int, time: int) -> int:
        self._require_usable()
        return int(self._value("SELECT count(*) FROM waiting WHERE side=? AND time<?", side, time))

    def _touched(self, events: Sequence[Entry], allowed: int) -> Iterator[Entry]:
        """The entries that the events can match, repeat, evict or give up."""
        hashes = sorted({_hash(event.id) for event in events if type(event) is not Tick})
        yield from self._read("WHERE id_hash IN (SELECT value FROM json_each(?))", str(hashes))
        for side, waiting in enumerate(self._counted.waiting):
            if (excess := waiting + len(events) - self.rules.max_pending) > 0:
                yield from self._read("WHERE side=? ORDER BY time, place LIMIT ?", side, excess)
        for side in _SIDES if is_ahead(self.now, allowed) else ():
            yield from self._read("WHERE side=? AND time>?", side, allowed)
            yield from self._read(
                "WHERE side=? AND time<=? ORDER BY time DESC LIMIT 1", side, allowed
            )

    def adding(self, events: Iterable[Entry], allowed: int, feed: Feed) -> list[Step]:
        events = list(events)
        touched = {entry.place: entry for entry in self._touched(events, allowed)}
        start = self._matching_of(touched.values())
        start = start.set_back(allowed) if is_ahead(start.now, allowed) else start
        mark = start.resumed(self.rules, self._last_place)
        matcher = mark.matcher
        rows, predictions = matcher.add(events, mark)
        end, cutoff = Matching.at(Mark(matcher), start.elsewhere), matcher.cutoff(matcher.now)

        # The entries that stayed on disk can only have run out of time.
        writes: list[Step] = []
        label_cutoff = cutoff
        if start.now == NO_TIME != end.now:  # Labels that came before any time start to wait now.
            first = next(event.time for event in events if event.time != NO_TIME)
            label_cutoff = cutoff if first < cutoff else NO_TIME
            retime = "UPDATE waiting SET time=? WHERE side=? AND time=?"
            writes.append(partial(self._db.execute, retime, (first, _LABELS, NO_TIME)))
        cutoffs = {_PREDICTIONS: cutoff, _LABELS: label_cutoff, _HELD: cutoff}
        settled = [self._expiring(matcher, side, own, touched) for side, own in cutoffs.items()]
        # Millions of rows can settle at once, and so they stream. Feeding reads them to the end,
        # which completes the matcher's counts.
        merged = heapq.merge(rows, *settled, key=settling_order)
        steps = feed(merged if self.rules.settles_late else list(merged), predictions)
        counts = Counts(*matcher.counts())
        waiting = (
            end.waiting[0] - (counts.expired - end.counts.expired),
            end.waiting[1] - (counts.abandoned_labels - end.counts.abandoned_labels),
        )

        kept = {entry.place: entry for entry in chain(*end.sides)}
        gone = [(place,) for place in sorted(touched) if kept.get(place) is not touched[place]]
        new = [_table_row(at, entry) for at, entry in kept.items() if touched.get(at) is not entry]
        writes += [
            self._each(
                "DELETE FROM waiting WHERE side=? AND time<?", [(s, cutoff) for s in _SIDES]
            ),
            self._each("DELETE FROM waiting WHERE place=?", gone),
            self._each(_INSERT, sorted(new)),
        ]
        counted = Matching(end.now, counts, elsewhere=waiting)
        return self._writing(writes, _counted=counted, _last_place=matcher.last_place) + steps

    def _expiring(
        self, matcher: Matcher, side: int, cutoff: int, touched: Container[int]
    ) -> Iterator[JoinedRow]:
        """Has the matcher count the overdue entries that it did not get, and yields their rows."""
        for entry in self._read("WHERE side=? AND time<? ORDER BY time, place", side, cutoff):
            if entry.place not in touched and (row := matcher.expire(entry)) is not None:
                yield row

    def restoring(self, matching: Matching, known: KnownLabels) -> list[Step]:
        require_events(matching.elsewhere)
        self._require_usable()
        rows = list(map(_table_row, count(1), chain(*matching.sides)))
        return self._writing(
            [partial(self._db.execute, "DELETE FROM waiting"), self._each(_INSERT, rows)],
            _counted=matching.without_events(),
            _last_place=len(rows),
            known=known,
            example_id=matching.example_id,
        )

    def _each(self, statement: str, rows: Sequence[tuple[Any, ...]]) -> Step:
        return partial(self._db.executemany, statement, rows)

    def _writing(self, writes: Sequence[Step], **values: object) -> list[Step]:
        """The steps that make the writes, and then assign the values.

        If a write fails, as on a full disk, the file is no longer in step with the memory. So the
        store is marked as failed first, and the last step takes that mark away.
        """
        fault = "failed. Open it again, to resume from its last checkpoint"
        done = self.assigning(_fault="", version=object(), **values)
        return [self.assigning(_fault=fault), *writes, done]

    def committing(self, make: Callable[[], Record]) -> list[Step]:
        """The steps of a checkpoint. Its table has a journal, in parts numbered by their start."""
        self._require_usable()
        growth = self._journal.grown(make)
        frame = memoryview(b"".join(growth.frame))
        starts = range(0, len(frame), _BLOB_BYTES)
        parts = [(growth.start + start, frame[start : start + _BLOB_BYTES]) for start in starts]
        return self._writing(
            [
                *[partial(self._db.execute, "DELETE FROM checkpoint")] * growth.is_first,
                self._each("REPLACE INTO checkpoint VALUES (?, ?)", [(0, growth.header), *parts]),
                *(partial(self._db.execute, statement) for statement in _COMMIT),
            ],
            _journal=growth.journal,
        )

    def close(self) -> None:
        """Drops whatever came after the last checkpoint."""
        self._fault = "is closed"
        if self._process == os.getpid():
            self._db.close()
            self._lock.release()
        else:  # Closing would delete the log under the parent, so a forked child never frees it.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(self._db))
