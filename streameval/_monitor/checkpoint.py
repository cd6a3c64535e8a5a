"""The monitor's checkpoint: resuming from it, and saving it with its rows' origin."""

import os
import re
import secrets
from typing import Any

from streameval._accumulators.loading import load_as, rebuild
from streameval._files.origin import Origin
from streameval._files.problems import InputError
from streameval._files.task import TaskOptions, as_list
from streameval._inputs.column import path_text
from streameval._join.label_join import LabelJoin
from streameval._monitor.settings import Settings
from streameval._saving.journal import JournalFile


class Checkpoint:
    """Where a monitor saves itself: a file, a store, or both.

    With both, it resumes from the store. The file is then a copy of all but the waiting events.
    """

    def __init__(self, target: Any, task: TaskOptions, settings: Settings) -> None:
        self._target, self._path, self._renamed = target, settings.checkpoint, settings.renamed
        self._store = None if settings.store is None else target._backlog
        self._file = None if self._path is None else JournalFile(self._path)
        reading = {"id": task.id, "offset": settings.offset, "partition": settings.partition}
        columns = task.noted_columns() | {name: as_list(own) for name, own in reading.items()}
        self.origin, self._run = Origin(columns), secrets.token_hex(8)
        # If the monitor has resumed, these are that file's path and the origin of its rows.
        self.source: str | None = None
        self.saved: Origin | None = None
        if self._store is not None and (self._store.notes or target._latest() is not None):
            self._adopt(self._store.path, Origin.read(self._store.notes))
            if (
                self._path is not None
                and os.path.isfile(self._path)
                and os.path.getsize(self._path)
            ):
                self._require_copy(self._path)
        elif self._path is not None and os.path.exists(self._path):
            self._resume(self._path)

    def _require_copy(self, path: str) -> None:
        """The store's state is about to replace that file, so it must have no rows of its own."""
        fields = load_as(path, lambda record: record.fields)
        sources = Origin.read(fields).sources.keys()
        if not (sources <= self.origin.sources.keys() if sources else "elsewhere" in fields):
            raise InputError(
                f"--checkpoint would overwrite {path_text(path)}, which is no copy of this store. "
                "Name another file."
            )

    def _resume(self, path: str) -> None:
        saved, origin = load_as(path, lambda record: (rebuild(record), Origin.of(record, path)))
        self._adopt(path, origin)
        try:
            snapshot = self._target._adopted(saved, "resume", path_text(path))
        except (TypeError, ValueError) as error:
            raise other_options(error) from None
        if isinstance(self._target, LabelJoin) and snapshot.state.matching.elsewhere is not None:
            raise InputError(
                f"cannot resume: {path_text(path)} was written with --store, which has the waiting "
                "events. Name that store, or another checkpoint."
            )
        self._target._restore(snapshot)

    def _adopt(self, path: str, saved: Origin) -> None:
        skipped = () if saved.positions else ("offset", "partition")
        if reason := saved.renamed(self._renamed).difference(self.origin, "here", skipped):
            raise InputError(
                f"cannot resume from {path_text(path)}: {reason} Use the options that "
                "wrote it, or another file."
            )
        self.source, self.saved = path, saved
        self.origin = saved._replace(columns=self.origin.columns)

    def note(self, origin: Origin) -> None:
        """Takes the origin after each batch, so that whatever is saved agrees with the rows."""
        run = {self._run: lines} if (lines := origin.lines["lines"]) else {}
        self.origin = origin._replace(sources={**origin.sources, **run})
        if self._store is not None:
            self._store.notes = self.origin.as_fields()

    def save(self) -> None:
        target = self._target
        if self._store is not None:
            target.checkpoint()
        if self._file is not None:
            snapshot = (
                target._snapshot() if self._store is None else target._snapshot(with_events=False)
            )
            self._file.save(lambda: target._record(snapshot, self.origin.as_fields()))


def other_options(error: Exception) -> InputError:
    """A refusal to resume, with a remedy in the command's terms."""
    reason = str(error).rpartition(". ")[0]
    reason, count = re.subn(r"resume: (\w+\.)?history is", "resume: the history is", reason)
    rule = " --history can be made longer, but no shorter, and --every and --timezone must stay."
    return InputError(f"{reason}.{rule * count} Use the options that wrote it, or another file.")
