"""Sorts and merges arrays of scores."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval._core import core
from streameval._state import threads

Scores: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.intp]

# This many scores fit the processor's cache.
CACHED_SCORES = 1 << 15


def narrowed(scores: Scores) -> Scores:
    """The scores as float32 if that loses nothing, since it sorts faster in half the memory."""
    with np.errstate(over="ignore", under="ignore"):
        narrow = scores.astype(np.float32)
    return narrow if (narrow == scores).all() else scores


def sort_in_place(scores: Scores) -> None:
    """A long array is first partitioned round its median, so that threads can sort the halves."""
    parts, workers = [scores], threads.thread_count(len(scores))
    if workers == 1:
        scores.sort()
        return
    while 2 * len(parts) <= workers:
        halved = threads.map_threaded(_partition_in_halves, parts, len(scores))
        parts = [half for halves in halved for half in halves]
    threads.map_threaded(np.ndarray.sort, parts, len(scores))


def _partition_in_halves(scores: Scores) -> tuple[Scores, Scores]:
    middle = len(scores) // 2
    scores.partition(middle)
    return scores[:middle], scores[middle:]


def merge_sorted(arrays: Sequence[Scores]) -> Scores:
    """A sorted array from arrays that are each sorted."""
    *rest, longest = sorted(arrays, key=len)
    if not rest:
        return longest
    # Sorting afresh is vectorised, and so beats merging unless one array has most of the scores.
    if 2 * sum(map(len, rest)) > len(longest):
        sort_in_place(scores := np.concatenate(arrays))
        return scores
    return core.merge_sorted(longest, merge_sorted(rest))


def score_ranges(arrays: Sequence[Scores]) -> list[list[slice]]:
    """Cuts sorted arrays at the same scores, and gives each array's slice of each range.

    Equal scores fall in one range, so the ranges can be worked on independently.
    """
    pivots = max(arrays, key=len)[CACHED_SCORES::CACHED_SCORES]
    if not len(pivots):
        return [[slice(0, len(array)) for array in arrays]]
    cuts = [[0, *array.searchsorted(pivots).tolist(), len(array)] for array in arrays]
    return [[slice(cut[i], cut[i + 1]) for cut in cuts] for i in range(len(pivots) + 1)]
