"""The flat keys and values of `to_dict`."""

import math
from collections.abc import Sequence
from typing import Any, TypeVar

Value = TypeVar("Value")

BOUNDED = ("roc_auc", "average_precision")
LOSSES = ("log_loss", "brier")
FINER = ("gini", "ks", *LOSSES)


def flat_values(view: Any, fields: Sequence[str]) -> dict[str, float]:
    """Those attributes, and the bounds of the ones that have them."""
    values = {name: getattr(view, name) for name in fields}
    for name in BOUNDED:
        if name in values:
            values |= under(f"{name}_bounds", getattr(view, f"{name}_bounds")._asdict())
    if "ks" in fields:
        view._forget_table()
    return values


def under(prefix: str, values: dict[str, Value]) -> dict[str, Value]:
    return {f"{prefix}/{key}": value for key, value in values.items()}


def key_of(name: object) -> str:
    """A user's name as one step of a key, so that it can collide with no other."""
    return str(name).replace("%", "%25").replace("/", "%2F")


def fit_for_json(values: dict[str, float]) -> dict[str, float | None]:
    return {key: value if math.isfinite(value) else None for key, value in values.items()}
