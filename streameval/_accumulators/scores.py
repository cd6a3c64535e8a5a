"""What the tasks with scores have in common: their threshold, and the warning about their scale."""

import sys
import warnings
from collections.abc import Iterable
from typing import Any

from streameval._accumulators.aggregator import State, Task
from streameval._inputs.column import shown
from streameval._inputs.labels import Label, read_label_setting
from streameval._inputs.settings import read_logits, read_max_bins, read_number
from streameval._state.counts import are_off_scale
from streameval._state.sorting import Scores

_READING_LAYERS = ("streameval._accumulators", "streameval._monitoring")


class ScoreScaleWarning(UserWarning):
    """Scores lie outside [0, 1], but neither `logits` nor `threshold` says what they are.

    Examples:
        >>> import warnings
        >>> warnings.simplefilter("error", ScoreScaleWarning)  # This makes it an error.
    """


def warn(message: str, category: type[Warning] = ScoreScaleWarning) -> None:
    """Points at the user's line, however many wrappers lie between."""
    level = 1
    while sys._getframe(level - 1).f_globals.get("__package__", "") in _READING_LAYERS:
        level += 1
    warnings.warn(message, category, stacklevel=level)


class ScoredTask(Task[State]):
    """A task whose outputs are scores. Its states also say whether they are `is_off_scale`."""

    _OFF_SCALE_REMEDY = (
        "so the default threshold of 0.5 may not suit them. Pass logits=True if they are logits, "
        "or else threshold=... in their own units. AUC, average precision and the curves are right "
        "either way."
    )

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__(arguments)
        self.logits: bool = arguments["logits"]
        self.max_bins: int | None = arguments["max_bins"]
        self.ignore_label: Label | None = arguments["ignore_label"]
        given = arguments.get("threshold")
        self.threshold: float = (0.0 if self.logits else 0.5) if given is None else given
        defaults = {"threshold": self.threshold, "pos_label": 1}
        self.settings = {k: defaults.get(k) if v is None else v for k, v in arguments.items()}
        # A threshold that was given says what the scores' units are.
        self._watches_scale = given is None and not self.logits

    def leaves_scale(self, was_off_scale: bool, scores: Scores) -> bool:
        """Whether a score lies outside [0, 1]. It looks only if the answer can be of use."""
        return was_off_scale or (self._watches_scale and are_off_scale(scores))

    def warning_about(self, states: Iterable[Any]) -> str | None:
        if self._watches_scale and any(state.is_off_scale for state in states):
            return f"some scores lie outside [0, 1], {self._OFF_SCALE_REMEDY}"
        return None


def read_binary_arguments(
    threshold: object, pos_label: object, logits: object, max_bins: object, ignore_label: object
) -> dict[str, Any]:
    # `logits` leads, so that a mismatch is not blamed on the threshold that it implies.
    arguments = {
        "logits": read_logits(logits),
        "threshold": None if threshold is None else read_number("threshold", threshold),
        "pos_label": read_label_setting("pos_label", pos_label),
        "max_bins": read_max_bins(max_bins),
        "ignore_label": read_label_setting("ignore_label", ignore_label),
    }
    if arguments["ignore_label"] == (1 if pos_label is None else arguments["pos_label"]):
        raise ValueError(
            f"ignore_label is {shown(ignore_label)}, which is also the positive label. "
            "Choose one that marks no class."
        )
    return arguments
