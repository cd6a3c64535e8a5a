"""Combines saved states."""

from collections.abc import Sequence
from typing import Any

from streameval._accumulators.loading import load
from streameval._cli.notes import join_note, window_note
from streameval._cli.periods import is_history, require_whole
from streameval._cli.problems import InputError, path_text
from streameval._monitoring.label_join import LabelJoin
from streameval._monitoring.time_window import TimeWindow


def merge_files(paths: Sequence[str]) -> tuple[Any, list[str]]:
    """The total, and notes on it. Of a join, only what it has fed can merge."""
    total, notes = None, []
    for path in paths:
        part = load(path)
        if isinstance(part, LabelJoin):
            notes.append(f"{path_text(path)}: {join_note(part.stats)}")
            part = part.accumulator
        try:
            if total is not None:
                _as_text_if_mixed(total, part)
            total = part if total is None else total.merge(part)
        except (TypeError, ValueError) as error:
            reason = str(error).replace("others[0]", path_text(path))
            reason = reason.replace(" here,", f" in {path_text(paths[0])},")
            raise InputError(
                f"{path_text(path)}: {reason.replace(', as empty() does', '')}"
            ) from None
    require_whole(total)
    if isinstance(total, TimeWindow) and not is_history(total):
        notes.append(window_note(total, None))
    return total, notes


def _as_text_if_mixed(*parts: Any) -> None:
    """One shard's classes can all be numbers by chance. Together they are text, as in one file."""
    kinds = [type(part._known().least_class) for part in parts]
    if set(kinds) == {int, str}:
        parts[kinds.index(int)]._rename_classes(str)
