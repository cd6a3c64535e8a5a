"""Pictures of reports, with matplotlib. It needs the `plot` extra.

Each function takes a report, or a mapping of names to reports to overlay. It draws on `ax`, or else
on a new figure, and returns the axes.
"""

from streameval.plot._curves import calibration, gains, pr, roc
from streameval.plot._history import history
from streameval.plot._matrix import confusion_matrix
from streameval.plot._scores import scores, thresholds

__all__ = [
    "calibration",
    "confusion_matrix",
    "gains",
    "history",
    "pr",
    "roc",
    "scores",
    "thresholds",
]
