"""Decides how many unsorted scores may wait, and whether sorting them would save memory.

Sorting saves memory only if scores repeat or are capped. Otherwise one sort at the next read is
quicker than many on the way. Nothing here changes a result.
"""

import math
import sys
from collections.abc import Sequence

import numpy as np

from streameval._state.sorting import Scores

# Without a read, this many scores wait before a sample first tells whether they repeat.
FIRST_CHECK_SCORES = 1 << 18
# At least this many rows may wait, to outweigh the pass over all bins or columns that a sort makes.
MIN_WAITING_ROWS = 1 << 14
# A slice or a pane lets about as many bytes of rows wait as its bins would take, within these.
MIN_PART_ROWS, MAX_PART_ROWS = 1 << 10, 1 << 14


def limits_for_scores(columns: int, max_bins: int | None, is_part: bool) -> tuple[int, int]:
    """How many rows wait before the first check for repeats, and how many may wait at most."""
    if is_part:
        rows = min(max(4 * (max_bins or MAX_PART_ROWS), MIN_PART_ROWS), MAX_PART_ROWS)
        return rows, sys.maxsize if max_bins is None else rows
    most = sys.maxsize if max_bins is None else max(MIN_WAITING_ROWS, 10 * max_bins)
    return min(max(MIN_WAITING_ROWS, FIRST_CHECK_SCORES // columns), most), most


def mostly_differ(columns: Sequence[Sequence[Scores]]) -> bool:
    """Whether over half of the scores seem distinct within their column, given its chunks."""
    rows = sum(len(chunk) for chunks in columns for chunk in chunks)
    return 2 * sum(map(estimate_distinct, columns)) > rows


def estimate_distinct(chunks: Sequence[Scores]) -> float:
    """Chao's estimate of the distinct scores, from a sample. It errs low.

    The fewer distinct scores there are, the more of them a sample draws twice.
    """
    offsets = np.cumsum([0, *map(len, chunks)])
    rows = int(offsets[-1])
    # If all rows differ, this many draws hit about 72 twice, which puts the estimate within 25%.
    draws = np.sort(np.random.default_rng(rows).integers(rows, size=12 * math.isqrt(rows)))
    cuts = draws.searchsorted(offsets)
    draws -= offsets[:-1].repeat(np.diff(cuts))
    bounds = zip(chunks, cuts.tolist(), cuts[1:].tolist(), strict=False)
    sample = np.concatenate([chunk[draws[start:stop]] for chunk, start, stop in bounds])
    _, times_drawn = np.unique(sample, return_counts=True)
    once, twice = int((times_drawn == 1).sum()), int((times_drawn == 2).sum())
    return len(times_drawn) + once * (once - 1) / (2 * (twice + 1))
