"""What the monitor's options say, and the window and join that they ask for."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from streameval._files.origin import Renamed
from streameval._files.problems import InputError
from streameval._files.task import TaskOptions
from streameval._inputs.calendar import Calendar, read_keep
from streameval._inputs.times import LONGEST, SECOND, to_seconds
from streameval._inputs.zones import DAY
from streameval._join.label_join import LabelJoin
from streameval._wrappers.time_window import TimeWindow

# The default step is the longest of these that cuts the window into enough panes.
_STEPS = [round(s * SECOND) for s in (86_400, 3600, 600, 60, 10, 1, 0.1, 0.01)]
_FEWEST_PANES = 20
_EVERY, _HISTORY = "1d", 90 * DAY
# The default history is cut or stretched to hold a number of periods between these two.
_MOST_PERIODS, _FEWEST_PERIODS = 400, 12


def read_history(text: str) -> int:
    return 0 if re.fullmatch(r"0+ *[a-z]{0,2}", text.strip()) else read_keep("it", text)


@dataclass(frozen=True)
class Settings:
    """The fields are the options of the same names. Durations are in microseconds."""

    window: int
    step: int | None
    delay: int
    every: str | None
    history: int | None
    replay: bool
    max_wait: int | None
    max_pending: int | None
    default_label: str | None
    keep: Literal["first", "last"]
    store: str | None
    offset: str | None
    partition: Sequence[str]
    reference: str | None
    renamed: Renamed
    port: int | None
    host: str
    allow_host: Sequence[str]
    checkpoint: str | None
    checkpoint_every: int
    refresh: int | None

    @property
    def settles_late(self) -> bool:
        return self.default_label is not None or self.keep == "last"

    def check(self, task: TaskOptions) -> None:
        of_a_join = {
            "--max-wait": self.max_wait,
            "--max-pending": self.max_pending,
            "--default-label": self.default_label,
            "--keep last": self.keep == "last" or None,
            "--store": self.store,
        }
        for option, value in of_a_join.items():
            if value is not None and not task.id:
                raise InputError(f"{option} needs --id, the column that joins the events.")
        if self.replay and task.time is None:
            raise InputError("--replay needs --time, the column with the events' times.")
        if self.every and self.history == 0:
            raise InputError("--every and --history 0 contradict each other. Leave one out.")
        if self.partition and self.offset is None:
            raise InputError("--partition needs --offset, the column with the positions.")
        if self.settles_late and not (self.max_wait or self.delay):
            raise InputError(
                "with --default-label or --keep last, a row counts once --max-wait has passed. "
                "Give that, and a --delay as long."
            )

    def accumulator(self, task: TaskOptions) -> Any:
        window = self._window(task.accumulator(), self.delay, task.timezone)
        if not task.id:
            return window
        max_wait = self.max_wait or self.delay + (0 if self.settles_late else self.window)
        if self.settles_late and max_wait > window._codec.longest_lag:
            raise InputError(
                "with --default-label or --keep last, a row counts once --max-wait has passed, "
                "when the window would call it late. Give a --delay as long as --max-wait."
            )
        unlabelled: Any = None
        if task.pred is None and not task.is_multilabel:
            # This window has no delay, since its purpose is to show what is happening now.
            unlabelled = self._window(task.without_labels().accumulator(), 0, task.timezone)
        return LabelJoin(
            window,
            to_seconds(max_wait),
            self.max_pending,
            unlabelled=unlabelled,
            default_label=self._default_label(task),
            keep=self.keep,
            store=self.store,
        )

    def _window(self, template: Any, delay: int, timezone: str | None) -> TimeWindow[Any]:
        fitting = (s for s in _STEPS if self.window % s == 0 and self.window >= _FEWEST_PANES * s)
        durations = self.window, self.step or next(fitting, self.window), delay
        span, step, lag = map(to_seconds, durations)
        past: dict[str, Any] = {}
        if self.history != 0:
            length = Calendar(every := self.every or _EVERY).length
            usual = min(max(_HISTORY, _FEWEST_PERIODS * length), _MOST_PERIODS * length, LONGEST)
            past = {"every": every, "keep": to_seconds(self.history or usual), "timezone": timezone}
        return TimeWindow(template, span, step, lag, None if self.replay else "auto", **past)

    def _default_label(self, task: TaskOptions) -> Any:
        if self.default_label is None:
            return None
        rule = task.label_rule()
        # Classes that look like numbers may later turn out to be text, but a setting cannot
        # change then. So the default label is read as if text had come already.
        rule.preview([""])
        (label,) = rule.settled([task.default_label(self.default_label, rule)])
        return [label] * len(task.labels) if task.is_multilabel else label
