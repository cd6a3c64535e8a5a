"""The grid that a capped histogram bins scores on. It is part of the saved format.

Each score has an integer key, in the scores' order, and its cell is that key without its
lowest bits. Dropping more bits only joins cells, so any two grids nest.
"""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval._state.sorting import Scores

Keys: TypeAlias = NDArray[np.uint64]

_HALF = 0x3FE << 52  # The bits of 0.5.
_ZERO_KEY = 1 << 63


def keys_of(ascending: Scores) -> Keys:
    """Half the float's bits, but with (0.5, 1) keyed by `1 - score`.

    That resolves the crowd just under 1 as finely as the one just over 0. It takes
    52 more binades, which is why the lowest bit has to go.
    """
    sizes = np.abs(ascending, dtype=np.float64)
    zero = ascending.searchsorted(ascending.dtype.type(0))
    past_half = ascending.searchsorted(ascending.dtype.type(0.5), "right")
    one = ascending.searchsorted(ascending.dtype.type(1))
    np.subtract(1.0, sizes[past_half:one], out=sizes[past_half:one])  # Exact.
    keys = sizes.view(np.uint64)
    np.subtract(2 * _HALF, keys[past_half:one], out=keys[past_half:one])
    keys[one:] += 52 << 52
    keys >>= 1
    np.subtract(_ZERO_KEY - 1, keys[:zero], out=keys[:zero])
    keys[zero:] += _ZERO_KEY
    return keys


def bits_to_drop(ascending: Keys, max_cells: int) -> int:
    """The fewest low bits to drop, so that at most `max_cells` of the keys differ."""
    if len(ascending) <= max_cells:
        return 0
    # Neighbours stay apart for as long as their highest differing bit is kept.
    differences = ascending[1:] ^ ascending[:-1]
    if 2 * (changes := np.count_nonzero(differences)) < len(differences):
        if changes < max_cells:
            return 0
        differences = differences[differences > 0]  # Many equal values slow `partition` down.
    differences.partition(-max_cells)
    return int(differences[-max_cells]).bit_length()
