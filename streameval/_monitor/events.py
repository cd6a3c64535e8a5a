"""Applies the lines of a live stream: a batch of them whole, or not at all."""

from collections.abc import Sequence
from typing import Any, cast

import numpy as np

from streameval._core.constants import NO_TIME
from streameval._files.origin import Origin
from streameval._files.problems import BadRow, InputError
from streameval._files.read.conversion import ConvertedRows, Converter, Halves, with_settled_times
from streameval._files.read.json_records import JsonRecords
from streameval._files.read.labels import BinaryRule
from streameval._files.read.names import Wanted
from streameval._files.read.number_cells import NumberReader
from streameval._files.task import TaskOptions
from streameval._inputs.column import shown
from streameval._inputs.times import CheckedTimes, clock, latest_allowed
from streameval._join.events import EventReader
from streameval._monitor.lines import LONGEST_LINE
from streameval._monitor.positions import Positions

# A third label may outnumber the negative one by this many lines, and still be taken for a slip.
_STRAYS = 2
_TOO_LONG = BadRow(f"it is past the limit of {LONGEST_LINE:,} bytes. Send shorter lines.")


class Events:
    """Converts lines and feeds them to a window, or to a join if they have a column of ids."""

    def __init__(
        self, target: Any, task: TaskOptions, positions: Positions | None, saved: Origin | None
    ) -> None:
        self._target, self._is_join, self._positions = target, bool(task.id), positions
        self._max_future, self._numbers = target._codec.max_future, NumberReader(None, None)
        self._converter = Converter(task, lambda _: True, is_live=True)
        self._converter.times.resumed_at = target._latest()
        self.labels = self._converter.labels
        self.labels.resume(target, saved)
        if isinstance(self.labels, BinaryRule) and self.labels.has_to_guess:
            raise InputError(
                "--pos-label needs --neg-label, or --rest if all other labels are negative. "
                "Otherwise one mistyped label could pass for the negative one."
            )
        more_columns = positions.columns if positions else []
        names = list(dict.fromkeys([*task.columns(), *more_columns]))
        optional = names if self._is_join else more_columns
        self._records = JsonRecords(Wanted(names, optional, task.options()))
        self.good_lines = 0
        self._undated = 0  # These bad lines came before the stream had a time.
        # Each negative row allows one more line with a third label.
        self._strays_allowed = _STRAYS + target.compute().n

    def apply(self, lines: Sequence[bytes | None], first_number: int) -> ConvertedRows:
        """Feeds the lines, of which None is one that was too long. It gives what they held."""
        whole = [_TOO_LONG if line is None else line for line in lines] if None in lines else lines
        cells = self._records.line_cells(cast(Any, whole), first_number)
        if self._positions is not None:
            cells = self._positions.unseen(cells, self._converter.times)
        halves = Halves.EITHER if self._is_join else Halves.BOTH
        rows = self._converter.convert(
            cells, self._numbers, halves, latest_allowed(self._max_future)
        )
        # A live stream cannot wait for a later line to tell the day from the month.
        (rows,) = with_settled_times(iter([rows]), lambda: self._converter.times)
        self._require_right_negative(rows)
        self._require_weights_on_predictions(rows)
        self.good_lines += rows.count + rows.weightless
        if not (self._is_join or rows.has_label.all()):
            rows = _without_pending(rows)
        before = self._target._latest()
        if rows.count:
            self.labels.prepare(self._target)
            given = self._converter.arguments(rows.columns)
            given.setdefault("time", np.full(rows.count, clock()))
            if self._is_join:
                given["id"] = np.array(given["id"].to_pylist(), object)
                arguments = rows.has_prediction, rows.has_label, given
                self._target._add_events(self._max_future, EventReader.mixed, *arguments)
            else:
                given["time"] = CheckedTimes(given["time"])
                self._target.update(given.pop("y"), given.pop("score"), **given)
        if len(rows.bad_places) or self._undated:
            self._count_bad_lines(rows, before)
        if self._positions is not None:
            self._positions.advance()
        return rows

    def _require_weights_on_predictions(self, rows: ConvertedRows) -> None:
        """Skipping such labels, or their weights, would give a plausible wrong number."""
        if self._is_join and (name := self._converter.task.weight) is not None and rows.count:
            is_weighted = ~np.isnan(rows.columns["sample_weight", 0])
            if (is_weighted & ~rows.has_prediction).any():
                raise InputError(
                    f"a label's line has the --weight {shown(name)}, but a monitor takes a row's "
                    "weight only from its prediction. Put it there and not on the labels, or use "
                    "report --labels, which takes it from either."
                )

    def _require_right_negative(self, rows: ConvertedRows) -> None:
        """Whichever of 0 and -1 came first is the negative label. It must not be the rarer one."""
        if not isinstance(self.labels, BinaryRule):
            return
        for (role, _), labels in rows.columns.items():
            if role == "y":
                counts = np.bincount(labels.codes[rows.has_label], minlength=len(labels.names))
                is_negative = [name != self.labels.positive for name in labels.names]
                self._strays_allowed += int(counts[np.array(is_negative, bool)].sum())
        self._strays_allowed -= rows.contested
        if self._strays_allowed < 0:
            raise InputError(
                "the label that was taken as the negative one is rarer than a third label. Name "
                "the right one with --neg-label, or pass --pos-label and --rest if both are."
            )

    def _count_bad_lines(self, rows: ConvertedRows, before: int | None) -> None:
        """Files each bad line under the stream's time as it came, which no batching changes."""
        # A bad label shows in the coverage as its prediction expires, unless a default hides it.
        has_default = self._target._codec.settings.get("default_label") is not None
        places = rows.bad_places[~rows.bad_labels | has_default]
        places = np.append(np.zeros(self._undated, np.intp), places)
        start = clock() if self._converter.task.time is None else before
        times = rows.columns.get(("time", 0), np.full(rows.count, NO_TIME))
        latest = np.maximum.accumulate(np.append(NO_TIME if start is None else start, times))
        known = latest[latest > NO_TIME]
        self._undated = 0 if len(known) else len(places)
        if len(known):
            self._target._miss(np.maximum(latest[places], known[0]))


def _without_pending(rows: ConvertedRows) -> ConvertedRows:
    """With no id, an empty label can never come. Its row lowers the coverage, with no message."""
    labelled_before = np.append(0, rows.has_label.cumsum())
    places = labelled_before[np.append(rows.bad_places, np.flatnonzero(~rows.has_label))]
    everywhere = np.ones(labelled_before[-1], bool)
    return rows._replace(
        columns=rows.by_label()[0],
        has_label=everywhere,
        has_prediction=everywhere,
        bad_places=places,
        bad_labels=np.zeros(len(places), bool),
    )
