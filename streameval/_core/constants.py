"""The rules about single values that both builds of the core share with the rest."""

import numpy as np

# A single value of one of these types needs no conversion through NumPy.
EVENT_NUMBERS = frozenset({float, int, np.float64, np.float32, np.int64, np.int32})
EVENT_LABELS = EVENT_NUMBERS | {bool, str, np.bool_, np.str_, np.int8, np.uint8}
# An event takes its tuple, its score and a list's pointer.
EVENT_BYTES = 112

# This is low enough that no sum of weights overflows.
MAX_WEIGHT = 1e250
# The squares of larger weights could overflow, and so are cut off. Those rows have no intervals.
MOST_SQUARED = 1e125
# Probabilities lie between these two. Half precision can round one past 0 or 1 by this much.
LEAST_PROBABILITY, MOST_PROBABILITY = -(2.0**-7), 1 + 2.0**-7

# This stands for no time. It is one microsecond before the year 1, and is part of a store's format.
NO_TIME = -62_135_596_800_000_001
NEVER = (1 << 63) - 1  # This is later than any time.
