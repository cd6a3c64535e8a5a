"""The warning about scores that were taken for probabilities, and cannot be."""

import sys
import warnings
from typing import Any

THRESHOLD_REMEDY = (
    "so the default threshold of 0.5 may not suit them. Pass logits=True if they are logits, or "
    "else threshold=... in their own units. AUC, average precision and the curves are right "
    "either way."
)
SOFTMAX_REMEDY = (
    "so they are no probabilities. Pass logits=True if they are logits, or AUC, average precision "
    "and the curves rank each column as given and not by the softmax. The counts are right "
    "either way."
)
_READING_LAYERS = ("streameval._accumulators", "streameval._monitoring")


class ScoreScaleWarning(UserWarning):
    """Scores lie outside [0, 1], but neither `logits` nor `threshold` says what they are."""


def expects_probabilities(arguments: dict[str, Any]) -> bool:
    return arguments["threshold"] is None and not arguments["logits"]


def warn_of_scale(remedy: str | None) -> None:
    """Points at the user's line, however many wrappers lie between."""
    if remedy is None:
        return
    level = 1
    while sys._getframe(level - 1).f_globals.get("__package__", "") in _READING_LAYERS:
        level += 1
    warnings.warn(f"some scores lie outside [0, 1], {remedy}", ScoreScaleWarning, stacklevel=level)
