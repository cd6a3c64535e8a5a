"""Combines saved states."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from streameval._accumulators.loading import load, load_as
from streameval._files.origin import READING_OPTIONS, Origin, Renamed, combined, repeats_among
from streameval._files.problems import InputError, tell
from streameval._files.read.labels import spell_alike
from streameval._files.selection import Selection, migrated, notes_on_gaps, times_held
from streameval._inputs.column import listed, path_text
from streameval._join.label_join import LabelJoin
from streameval._join.merging import fed_by, without_events
from streameval._review.notes import join_note
from streameval._saving.archive import starts_as_a_state
from streameval._wrappers.periods import Periods

_REGROUP = "`merge --every` with --timezone regroups both, if its periods hold theirs whole."
_ONLY_ONE = (
    "cannot merge: of it and {}, only one was saved by periods. Save both with --every, or for "
    "a monitor's history, use `merge --every`."
)


def state_files(paths: Sequence[str], saved_to: str | None) -> list[str]:
    """With each folder replaced by the saved states in it, at any depth."""
    files = []
    for path in paths:
        if not os.path.isdir(path):
            files.append(path)
            continue
        if saved_to is not None and Path(saved_to).resolve().is_relative_to(Path(path).resolve()):
            raise InputError(
                f"--save is inside {path_text(path)}, where the next merge would take it for one "
                "of the parts. Name a file outside it."
            )
        found = [file for file in _visible_files(path) if os.path.isfile(file)]
        states = list(filter(_is_a_state, found))
        if not states:
            raise InputError(f"{path_text(path)} has no saved state.")
        if others := sorted({*found} - {*states}):
            tell(f"These are no saved states, and are passed over: {listed(others)}.")
        files += states
    return files


def _visible_files(folder: str) -> Iterator[str]:
    """Drafts, locks and the marks of other tools start with a dot or an underscore."""
    for name in sorted(os.listdir(folder)):
        if not name.startswith((".", "_")):
            path = os.path.join(folder, name)
            yield from _visible_files(path) if os.path.isdir(path) else [path]


def _is_a_state(path: str) -> bool:
    with open(path, "rb") as file:
        return starts_as_a_state(file.read(64))


class Merged(NamedTuple):
    total: Any
    joins: list[Any]  # This is empty unless every state was a join, and was taken whole.
    origin: Origin
    notes: list[str]
    gaps: list[str]  # These warn of periods that some state has dropped.


def merge_files(
    paths: Sequence[str], renamed: Renamed, selection: Selection, timezone: str | None
) -> Merged:
    """Merges the states or their selected periods, and leaves out any that repeats the others."""
    origins, is_narrowed = _alike_origins(paths, renamed), bool(selection or timezone)
    joins, notes, missed, starts = [], [], [], {}

    def narrowed(path: str, fed: Any) -> tuple[Any, Origin]:
        try:
            return selection.of(fed, origins[path], timezone)
        except ValueError as error:
            raise InputError(f"{path_text(path)}: {error}") from None

    repeats = repeats_among(origins)
    if repeats and is_narrowed:  # Only rows that are in the range, and still kept, can repeat.
        repeats = repeats_among({p: narrowed(p, fed_by(migrated(load(p)))[0])[1] for p in origins})
    for path, repeat in repeats.items():
        if not repeat.is_whole:
            raise InputError(f"{path_text(path)}: {repeat}")
        tell(f"{path_text(path)}: {repeat}")
        del origins[path]

    def read(path: str) -> Any:
        state = migrated(load(path))
        fed, unlabelled = fed_by(state)
        if is_narrowed:
            whole, (fed, origins[path]) = fed, narrowed(path, fed)
            starts[path] = times_held(whole)[0]
        elif isinstance(state, LabelJoin):
            notes.append(f"{path_text(path)}: {join_note(state.stats)}")
            joins.append(without_events(state))
        missed.append(unlabelled)
        return fed

    first, *others = origins
    total, spellings = read(first), {}
    parts: Iterable[Any] = map(read, others)  # One at a time, since they can be large.
    if total._codec.task.finds_classes:
        parts = list(parts)
        spellings = spell_alike(zip([total, *parts], origins.values(), strict=True))
    for path, part in zip(others, parts, strict=True):
        merged_into(total, part, path, first)
    origin = combined([*origins.values(), Origin(missed=sum(missed))])._replace(spellings=spellings)
    gaps = notes_on_gaps(total, starts) if is_narrowed else []
    return Merged(total, joins if len(joins) == len(origins) else [], origin, notes, gaps)


def _alike_origins(paths: Sequence[str], renamed: Renamed) -> dict[str, Origin]:
    """Each state's origin, by its path. The states must all name the same columns."""
    origins = {
        path: load_as(path, partial(Origin.of, path=path)).renamed(renamed) for path in paths
    }
    examples: dict[frozenset[str], str] = {}  # One state stands for all that note the same options.
    for path, origin in origins.items():
        for other in examples.values():
            if reason := origin.difference(
                origins[other], f"in {path_text(other)}", READING_OPTIONS
            ):
                raise InputError(f"{path_text(path)}: {reason}")
        examples.setdefault(frozenset(origin.columns), path)
    if len(origins) > 1 and (unknown := [path for path in origins if not origins[path].columns]):
        tell(f"These do not say where their rows came from, so may overlap: {listed(unknown)}.")
    return origins


def merged_into(total: Any, part: Any, path: str, first_path: str) -> None:
    """Merges one state into the total, and words any refusal in terms of files and options."""
    try:
        total.merge(part)
    except (TypeError, ValueError) as error:
        reason = str(error).replace("others[0]", path_text(path))
        reason = reason.replace(" here,", f" in {path_text(first_path)},")
        reason = reason.replace(", as empty() does", "")
        if re.search("merge: (every|timezone|history) is ", reason):
            reason = f"{reason.rpartition('. ')[0]}. {_REGROUP}"
        elif isinstance(total, Periods) != isinstance(part, Periods):
            reason = _ONLY_ONE.format(path_text(first_path))
        raise InputError(f"{path_text(path)}: {reason}") from None
