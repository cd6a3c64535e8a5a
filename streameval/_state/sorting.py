"""Sorts and merges plain score arrays. Values are sorted, never indices: that is vectorised."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval._state import threads

Scores: TypeAlias = NDArray[np.floating[Any]]

MERGE_BLOCK = 1 << 16


def sort_together(chunks: Sequence[Scores]) -> Scores:
    """A new sorted array of all the chunks' scores."""
    scores: Scores = np.concatenate(chunks)
    parts = [scores]
    while 2 * len(parts) <= threads.thread_count(len(scores)):
        halved = threads.map_threaded(_halve, parts, len(scores))
        parts = [half for halves in halved for half in halves]
    threads.map_threaded(np.ndarray.sort, parts, len(scores))
    return scores


def _halve(scores: Scores) -> tuple[Scores, Scores]:
    middle = len(scores) // 2
    scores.partition(middle)
    return scores[:middle], scores[middle:]


def merge_sorted(arrays: Sequence[Scores]) -> Scores:
    """A new sorted array from arrays that are each sorted."""
    if len(arrays) > 4:
        return sort_together(arrays)  # From here on, vectorised sorting beats scalar merging.
    dtype = np.result_type(*arrays)
    arrays = [array.astype(dtype, copy=False) for array in arrays]
    merged = np.empty(sum(map(len, arrays)), dtype)
    # Each block takes one range of scores from every array, so blocks are independent.
    pivots = max(arrays, key=len)[MERGE_BLOCK::MERGE_BLOCK]
    cuts = [[0, *array.searchsorted(pivots).tolist(), len(array)] for array in arrays]

    def fill(block: int) -> None:
        out = merged[sum(cut[block] for cut in cuts) : sum(cut[block + 1] for cut in cuts)]
        pieces = [a[cut[block] : cut[block + 1]] for a, cut in zip(arrays, cuts, strict=True)]
        np.concatenate(pieces, out=out)
        out.sort(kind="stable")  # Timsort, which finds the sorted pieces and only merges them.

    threads.map_threaded(fill, range(len(pivots) + 1), len(merged))
    return merged
