"""Which parts of the rows fall short of the rest by more than chance, among many that are tried.

Each part has a value from 0 to 1, and a size: the number of independent rows of which a share
would be as uncertain. A part whose value is undefined has size 0.
"""

import numpy as np

from streameval._metrics.intervals import z_score
from streameval._metrics.ranking import Floats

# A healthy model raises a false alarm on about this share of its reports.
FALSE_ALARMS = 0.001
# A smaller shortfall is not worth telling, however certain, unless it adds a tenth to the errors.
_LEAST_GAP, _LEAST_MORE_ERRORS = 0.01, 0.1
_SURE_OF_RECOVERY = 9  # This is three standard errors, squared.


def bar(looks: int) -> float:
    """How many standard errors a shortfall needs, if that many are looked for (Bonferroni)."""
    return z_score(1 - FALSE_ALARMS / max(looks, 1), 1)


def of_each(values: Floats, sizes: Floats) -> Floats:
    """How many standard errors each part lies below the mean of the others."""
    masses = np.where(sizes > 0, values * sizes, 0)
    return _shortfalls(masses, sizes, masses.sum(), sizes.sum())


def stretches_among(parts: int) -> int:
    return parts * (parts + 1) // 2


def worst_stretch(values: Floats, sizes: Floats) -> tuple[float, int, int]:
    """Of all runs of neighbours, the one furthest below the rest: its shortfall, start and stop."""
    held = np.flatnonzero(sizes > 0)
    if len(held) < 2:
        return 0.0, 0, 0
    masses, passed = (np.append(0, own[held].cumsum()) for own in (values * sizes, sizes))
    starts, stops = np.triu_indices(len(held) + 1, 1)
    inside = masses[stops] - masses[starts], passed[stops] - passed[starts]
    shortfalls = _shortfalls(*inside, masses[-1], passed[-1])
    # One lucky last part is no recovery, so a run to the end wins unless it fits clearly worse.
    at = (shortfalls**2 + _SURE_OF_RECOVERY * (stops == len(held))).argmax()
    return float(shortfalls[at]), int(held[starts[at]]), int(held[stops[at] - 1]) + 1


def _shortfalls(masses: Floats, sizes: Floats, all_mass: float, all_size: float) -> Floats:
    """A likelihood ratio, since a normal curve understates the tails of a small part."""
    with np.errstate(all="ignore"):
        own, rest = masses / sizes, (all_mass - masses) / (all_size - sizes)
        whole = np.divide(all_mass, all_size)
        evidence = sizes * _divergence(own, whole) + (all_size - sizes) * _divergence(rest, whole)
        is_worse = rest - own > np.minimum(_LEAST_GAP, _LEAST_MORE_ERRORS * (1 - rest))
        return np.where(is_worse & (evidence > 0), np.sqrt(2 * evidence), 0)


def _divergence(shares: Floats, whole: float) -> Floats:
    """Whichever way round gives less. One suits a share of rows, and the other a skewed AUC."""
    first, second = (np.clip(side, 1e-12, 1 - 1e-12) for side in (shares, whole))
    both = (
        p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))
        for p, q in ((first, second), (second, first))
    )
    return np.asarray(np.minimum(*both))
