"""What the monitor's options say, and the window and join that they ask for."""

from dataclasses import dataclass
from typing import Any

from streameval._inputs.times import SECOND, to_seconds
from streameval._monitoring.label_join import LabelJoin
from streameval._monitoring.time_window import TimeWindow

# The default step is the longest of these that cuts the window into enough panes.
_STEPS = [round(s * SECOND) for s in (86_400, 3600, 600, 60, 10, 1, 0.1, 0.01)]
_FEWEST_PANES = 20


@dataclass(frozen=True)
class Settings:
    """The fields are the options of the same names. Durations are in microseconds."""

    window: int
    step: int | None
    delay: int
    replay: bool
    max_wait: int | None
    port: int | None
    host: str
    checkpoint: str | None
    checkpoint_every: int
    refresh: int | None

    def accumulator(self, template: Any, is_join: bool) -> Any:
        fitting = (s for s in _STEPS if self.window % s == 0 and self.window >= _FEWEST_PANES * s)
        durations = self.window, self.step or next(fitting, self.window), self.delay
        span, step, delay = map(to_seconds, durations)
        window = TimeWindow(template, span, step, delay, None if self.replay else "auto")
        if not is_join:
            return window
        return LabelJoin(window, to_seconds(self.max_wait or self.window + self.delay))
