"""Follows the saved states of many workers, and merges those that go together."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from streameval._accumulators.loading import load_as, rebuild
from streameval._files.merging import merged_into
from streameval._files.origin import READING_OPTIONS, Origin, Renamed, combined, repeats_among
from streameval._files.problems import InputError
from streameval._files.read.labels import spell_alike
from streameval._files.selection import migrated
from streameval._inputs.column import path_text
from streameval._join.merging import fed_by, with_join_counts, without_events
from streameval._saving.archive import is_store, starts_as_a_state
from streameval._wrappers.time_window import Window

STATES = ("ok", "stale", "unreadable", "mismatched")


class Shard(NamedTuple):
    path: str
    signature: object = None  # The file is read again once this differs.
    # The next three fields are from the last time that the file could be read.
    saved_at: float | None = None
    accumulator: Any = None
    origin: Origin = Origin()
    unreadable: str = ""
    mismatched: str = ""
    repeated: str = ""  # If other shards have all its rows, this says so. That is no fault.

    @property
    def is_counted(self) -> bool:
        return self.accumulator is not None and not (self.mismatched or self.repeated)

    @property
    def _rows(self) -> Any:
        """The window or the periods that show what has come to it, if it has any."""
        own = getattr(self.accumulator, "_arrivals", None) or self.accumulator
        return own._snapshot() if isinstance(own._codec, Window) else None

    @property
    def newest(self) -> int | None:
        """The time of its newest row or prediction."""
        return self._rows and self._rows.state.latest  # type: ignore[no-any-return]

    @property
    def reach(self) -> int:
        """How long a row stays in its window."""
        return self._rows.codec.longest_lag if self._rows else 0

    def state(self, now: float, stale_after: float) -> str:
        if self.unreadable or self.mismatched:
            return "unreadable" if self.unreadable else "mismatched"
        return "stale" if now - (self.saved_at or 0) > stale_after else "ok"


class Total(NamedTuple):
    shards: Sequence[Shard] = ()
    accumulator: Any = None  # This is None until some shard can be read.
    origin: Origin = Origin()


def refreshed(total: Total, paths: Sequence[str], renamed: Renamed) -> Total:
    """Reads only the files that have changed. Nothing that a file holds makes it raise."""
    earlier = {shard.path: shard for shard in total.shards}
    files = {os.path.realpath(path): path for path in reversed([*_files(paths)])}
    shards = [_read(earlier.get(path) or Shard(path), renamed) for path in sorted(files.values())]
    if [shard[:2] for shard in shards] == [shard[:2] for shard in total.shards]:
        return total
    # The largest group of shards that merge counts. In a tie, those that counted before stay.
    was_counted = {shard.path for shard in total.shards if shard.is_counted}
    readable = [shard for shard in shards if shard.accumulator is not None]
    readable.sort(key=lambda shard: shard.path not in was_counted)
    repeats = repeats_among({shard.path: shard.origin for shard in readable})
    parts = [_Part(own, *fed_by(own.accumulator)) for own in readable if own.path not in repeats]
    spell_alike((part.fed, part.shard.origin) for part in parts)
    groups: list[tuple[Any, list[_Part]]] = []
    for part in parts:
        group = next(
            (members for merged, members in groups if not _mismatch(part, merged, members)), None
        )
        if group is None:
            groups.append((part.fed.copy(), group := []))
        group.append(part)
    if not groups:
        return Total(shards)
    merged, members = max(groups, key=lambda group: len(group[1]))
    counted = {part.shard.path for part in members}
    reasons = {
        part.shard.path: _mismatch(part, merged.copy(), members)
        for part in parts
        if part.shard.path not in counted
    }
    reasons |= {path: str(repeat) for path, repeat in repeats.items() if not repeat.is_whole}
    notes = {path: str(repeat) for path, repeat in repeats.items() if repeat.is_whole}
    shards = [
        own._replace(mismatched=reasons.get(own.path, ""), repeated=notes.get(own.path, ""))
        for own in shards
    ]
    missed = Origin(missed=sum(part.missed for part in members))
    origin = combined([*(part.shard.origin for part in members), missed])
    return Total(shards, with_join_counts(merged, [p.shard.accumulator for p in members]), origin)


class _Part(NamedTuple):
    shard: Shard
    fed: Any
    missed: int


def _mismatch(part: _Part, merged: Any, members: Sequence[_Part]) -> str:
    """Merges the part in, or else gives the reason why not."""
    shard, first = part.shard, members[0].shard
    example = next((own.shard for own in members if own.shard.origin.columns), first)
    where = f"in {path_text(example.path)}"
    if reason := shard.origin.difference(example.origin, where, READING_OPTIONS):
        return reason
    try:
        merged_into(merged, part.fed, shard.path, first.path)
    except InputError as error:
        return str(error).removeprefix(f"{path_text(shard.path)}: ")
    return ""


def _files(paths: Sequence[str]) -> Iterator[str]:
    """The paths, with each folder's files. Drafts, locks and stores in a folder are left out."""
    for path in paths:
        try:
            names = sorted(os.listdir(path))
        except OSError:
            yield path
            continue
        for name in names:
            file = os.path.join(path, name)
            is_data = not name.startswith((".", "_")) and not name.endswith(("-wal", "-journal"))
            if is_data and os.path.isfile(file):
                with suppress(OSError):
                    if is_store(file):
                        continue
                yield file


def _read(shard: Shard, renamed: Renamed) -> Shard:
    signature: object
    try:
        found = os.stat(shard.path)
    except OSError as error:
        return shard._replace(signature=error.errno, unreadable=f"{error.strerror}.")
    signature = found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns
    if signature == shard.signature:
        return shard
    try:
        if not os.path.isfile(shard.path):  # Opening a pipe would wait for ever.
            raise ValueError("it is no regular file.")
        if is_store(shard.path):
            raise ValueError("it is a store. Give its monitor a --checkpoint too, and name that.")
        with open(shard.path, "rb") as file:
            if not starts_as_a_state(file.read(64)):
                raise ValueError("it is no saved state. Move it out, or start its name with _.")
        saved, origin = load_as(shard.path, lambda own: (rebuild(own), Origin.of(own, shard.path)))
        return Shard(
            shard.path,
            signature,
            found.st_mtime,
            without_events(migrated(saved)),
            origin.renamed(renamed),
        )
    except (OSError, ValueError, MemoryError) as error:
        reason = str(error.__cause__ or error) or "memory ran out."
        return shard._replace(signature=signature, unreadable=reason)
