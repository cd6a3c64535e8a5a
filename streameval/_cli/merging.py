"""Combines saved states."""

from collections.abc import Sequence
from typing import Any

from streameval._accumulators.loading import load
from streameval._cli.notes import join_note
from streameval._cli.periods import require_whole
from streameval._cli.problems import InputError, path_text
from streameval._monitoring.join.label_join import LabelJoin
from streameval._monitoring.status import without_events


def merge_files(paths: Sequence[str]) -> tuple[Any, list[Any], list[str]]:
    """The total, the joins if all were joins, and notes. Only what a join has fed can merge."""
    total, joins, notes = None, [], []
    for path in paths:
        part = load(path)
        if isinstance(part, LabelJoin):
            notes.append(f"{path_text(path)}: {join_note(part.stats)}")
            joins.append(without_events(part))
        total = fed_by(part) if total is None else merged_into(total, fed_by(part), path, paths[0])
    require_whole(total)
    return total, joins if len(joins) == len(paths) else [], notes


def fed_by(accumulator: Any) -> Any:
    return getattr(accumulator, "accumulator", accumulator)


def merged_into(total: Any, part: Any, path: str, first_path: str) -> Any:
    try:
        _as_text_if_mixed(total, part)
        return total.merge(part)
    except (TypeError, ValueError) as error:
        reason = str(error).replace("others[0]", path_text(path))
        reason = reason.replace(" here,", f" in {path_text(first_path)},")
        raise InputError(f"{path_text(path)}: {reason.replace(', as empty() does', '')}") from None


def _as_text_if_mixed(*parts: Any) -> None:
    """One shard's classes can all be numbers by chance. Together they are text, as in one file."""
    kinds = [type(part._known().least_class) for part in parts]
    if set(kinds) == {int, str}:
        parts[kinds.index(int)]._rename_classes(str)
