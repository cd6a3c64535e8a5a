"""Checks the accumulators' settings, and fills in their defaults.

Each comes back as a plain Python value, and as None where it was not given.
"""

from typing import Any

import numpy as np

from streameval._inputs.arrays import to_plain
from streameval._inputs.classes import names_of, read_classes
from streameval._inputs.column import shown
from streameval._inputs.labels import read_label_setting
from streameval._inputs.numbers import read_max_bins, read_number


def read_binary_arguments(
    threshold: object, pos_label: object, logits: object, max_bins: object, ignore_label: object
) -> dict[str, Any]:
    # `logits` leads, so that a mismatch is not blamed on the threshold it implies.
    arguments = {
        "logits": _read_logits(logits),
        "threshold": None if threshold is None else read_number("threshold", threshold),
        "pos_label": read_label_setting("pos_label", pos_label),
        "max_bins": read_max_bins(max_bins),
        "ignore_label": read_label_setting("ignore_label", ignore_label),
    }
    if arguments["ignore_label"] == with_defaults(arguments)["pos_label"]:
        raise ValueError(
            f"ignore_label is {shown(ignore_label)}, which is also the positive label. "
            "Choose one that marks no class."
        )
    return arguments


def read_multilabel_arguments(
    labels: object, threshold: object, logits: object, max_bins: object, ignore_label: object
) -> dict[str, Any]:
    arguments = read_binary_arguments(threshold, None, logits, max_bins, ignore_label)
    del arguments["pos_label"]
    return {"labels": read_classes("labels", labels, fewest=1), **arguments}


def read_multiclass_arguments(
    classes: object, logits: object, top_k: object, max_bins: object, ignore_label: object
) -> dict[str, Any]:
    declared = read_classes("classes", classes, fewest=2)
    return {
        "classes": declared,
        "logits": _read_logits(logits),
        "top_k": _read_top_k(top_k, len(names_of(declared))),
        "max_bins": read_max_bins(max_bins),
        "ignore_label": read_label_setting("ignore_label", ignore_label),
    }


def read_matrix_arguments(classes: object, ignore_label: object) -> dict[str, Any]:
    return {
        "classes": None if classes is None else read_classes("classes", classes, fewest=1),
        "ignore_label": read_label_setting("ignore_label", ignore_label),
    }


def default_threshold(logits: bool) -> float:
    return 0.0 if logits else 0.5


def with_defaults(arguments: dict[str, Any]) -> dict[str, Any]:
    defaults = {"threshold": default_threshold(arguments["logits"]), "pos_label": 1}
    return {
        name: defaults.get(name) if value is None else value for name, value in arguments.items()
    }


def _read_logits(logits: object) -> bool:
    if not isinstance(logits, bool | np.bool_):
        raise TypeError(f"logits is {shown(logits)}: it must be True or False.")
    return bool(logits)


def _read_top_k(top_k: Any, classes: int) -> tuple[int, ...]:
    problem = f"top_k is {shown(top_k)}: it must be integers from 1 to {classes}, such as (1, 2)."
    is_one = type(to_plain(top_k)) is int or not hasattr(top_k, "__iter__")
    ranks = set()
    for rank in map(to_plain, [top_k] if is_one else top_k):
        if type(rank) is not int:
            raise TypeError(problem)
        if not 1 <= rank <= classes:
            raise ValueError(problem)
        ranks.add(rank)
    return tuple(sorted(ranks))
