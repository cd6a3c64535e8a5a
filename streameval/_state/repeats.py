"""Estimates how many scores are distinct, without sorting or even reading them all."""

import math
from collections.abc import Sequence

import numpy as np

from streameval._state.sorting import Scores


def mostly_differ(columns: Sequence[Sequence[Scores]]) -> bool:
    """Whether folding each column's equal scores would seem to keep over half of them."""
    rows = sum(len(chunk) for chunks in columns for chunk in chunks)
    return 2 * sum(map(estimate_distinct, columns)) > rows


def estimate_distinct(chunks: Sequence[Scores]) -> float:
    """Chao's estimate from a random sample. It errs low, and decides no result.

    The fewer distinct scores there are, the more of them a sample draws twice.
    """
    offsets = np.cumsum([0, *map(len, chunks)])
    rows = int(offsets[-1])
    # Of rows that all differ, about 72 are then drawn twice: enough to be within 25%.
    draws = np.sort(np.random.default_rng(rows).integers(rows, size=12 * math.isqrt(rows)))
    cuts = draws.searchsorted(offsets)
    draws -= offsets[:-1].repeat(np.diff(cuts))
    bounds = zip(chunks, cuts.tolist(), cuts[1:].tolist(), strict=False)
    sample = np.concatenate([chunk[draws[start:stop]] for chunk, start, stop in bounds])
    _, times_drawn = np.unique(sample, return_counts=True)
    once, twice = int((times_drawn == 1).sum()), int((times_drawn == 2).sum())
    return len(times_drawn) + once * (once - 1) / (2 * (twice + 1))
