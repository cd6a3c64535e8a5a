"""Checks the arguments of a report's methods."""

from collections.abc import Collection

from streameval._inputs.column import shown
from streameval._inputs.numbers import read_count, read_number

MAX_CALIBRATION_BINS = 1_000_000


def read_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not (isinstance(value, str) and value in choices):
        kind = ValueError if isinstance(value, str) else TypeError
        raise kind(f"{name} is {shown(value)}: it must be one of {', '.join(map(repr, choices))}.")
    return value


def read_share(name: str, value: object, *, above_0: bool = False, below_1: bool = False) -> float:
    share = read_number(name, value)
    if not 0 <= share <= 1 or (above_0 and share == 0) or (below_1 and share == 1):
        low, high = "above" if above_0 else "at least", "below" if below_1 else "at most"
        raise ValueError(
            f"{name} is {shown(value)}: it must be {low} 0 and {high} 1, such as 0.95."
        )
    return share


def read_confidence(confidence: object, is_weighted: bool, frequency_weights: bool) -> float:
    checked = read_share("confidence", confidence, above_0=True, below_1=True)
    if is_weighted and not frequency_weights:
        raise ValueError(
            "the rows have weights, and larger weights would make any interval narrower. "
            "Pass frequency_weights=True if a weight counts repeated rows."
        )
    return checked


def read_calibration_bins(bins: object) -> int:
    count = read_count("bins", bins, fewest=1)
    if count > MAX_CALIBRATION_BINS:
        raise ValueError(f"bins is {shown(bins)}: it must be at most {MAX_CALIBRATION_BINS:,}.")
    return count
