"""Checks a binary accumulator's settings, and fills in their defaults."""

from typing import Any

import numpy as np

from streameval._inputs.column import shown
from streameval._inputs.labels import read_label_setting
from streameval._inputs.numbers import read_max_bins, read_number


def read_binary_arguments(
    threshold: object, pos_label: object, logits: object, max_bins: object, ignore_label: object
) -> dict[str, Any]:
    """Each as a plain Python value, and None where it was not given."""
    if not isinstance(logits, bool | np.bool_):
        raise TypeError(f"logits is {shown(logits)}: it must be True or False.")
    # `logits` leads, so that a mismatch is not blamed on the threshold it implies.
    arguments = {
        "logits": bool(logits),
        "threshold": None if threshold is None else read_number("threshold", threshold),
        "pos_label": read_label_setting("pos_label", pos_label),
        "max_bins": read_max_bins(max_bins),
        "ignore_label": read_label_setting("ignore_label", ignore_label),
    }
    if arguments["ignore_label"] == with_binary_defaults(arguments)["pos_label"]:
        raise ValueError(
            f"ignore_label is {shown(ignore_label)}, which is also the positive label. "
            "Change ignore_label or pos_label."
        )
    return arguments


def with_binary_defaults(arguments: dict[str, Any]) -> dict[str, Any]:
    defaults = {"threshold": 0.0 if arguments["logits"] else 0.5, "pos_label": 1}
    return {
        name: defaults.get(name) if value is None else value for name, value in arguments.items()
    }
