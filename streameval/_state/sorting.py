"""Sorts, merges and searches arrays of scores, in the ways that NumPy does fastest."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval._state import threads

Scores: TypeAlias = NDArray[np.floating[Any]]
Indices: TypeAlias = NDArray[np.intp]

# This many scores fit the processor's cache.
BLOCK = 1 << 15

MANY_QUERIES = 1 << 12
FENCE_FROM = 1 << 16
STRIDE = 32


def narrowed(scores: Scores) -> Scores:
    """As float32, which sorts faster in half the memory, if that loses nothing."""
    with np.errstate(over="ignore", under="ignore"):
        narrow = scores.astype(np.float32)
    return narrow if (narrow == scores).all() else scores


def sort_together(chunks: Sequence[Scores]) -> Scores:
    """A new sorted array of all the chunks' scores."""
    scores = _concatenate(chunks)
    _sort_in_place(scores)
    return scores


def sorting_order(scores: Scores) -> Indices:
    """What `argsort` gives, at the speed of sorting values."""
    if len(scores) <= BLOCK:
        return scores.argsort()
    # Make integers in the scores' order, and put each row's index in their lowest bits.
    keys = scores.astype(np.float64).view(np.int64)
    keys ^= (keys >> 63) & np.iinfo(np.int64).max
    index_bits = (1 << len(scores).bit_length()) - 1
    keys &= ~index_bits
    keys |= np.arange(len(scores))
    _sort_in_place(keys)
    keys &= index_bits
    # Only scores that differ in those lost bits can be out of order, and Timsort is
    # linear on what is nearly sorted.
    order: Indices = keys[scores[keys].argsort(kind="stable")]
    return order


def merge_sorted(arrays: Sequence[Scores]) -> Scores:
    """A new sorted array from arrays that are each sorted."""
    size = sum(map(len, arrays))
    if len(arrays) > 4 or size < BLOCK // 2:
        return sort_together(arrays)  # Vectorised sorting then beats scalar merging.
    merged = np.empty(size, np.result_type(*arrays))
    # Timsort finds the sorted pieces and only merges them. Sorting float32 afresh is quicker
    # still, unless one piece is nearly all.
    is_merge_quicker = merged.itemsize > 4 or max(map(len, arrays)) > 0.85 * size

    def fill(pieces: list[slice]) -> None:
        out = merged[sum(piece.start for piece in pieces) : sum(piece.stop for piece in pieces)]
        np.concatenate([array[piece] for array, piece in zip(arrays, pieces, strict=True)], out=out)
        out.sort(stable=is_merge_quicker)

    threads.map_threaded(fill, score_ranges(arrays), size)
    return merged


def score_ranges(arrays: Sequence[Scores]) -> list[list[slice]]:
    """Cuts sorted arrays at the same scores, and gives each array's slice of each range.

    Equal scores fall in one range, so the ranges can be worked on independently.
    """
    pivots = max(arrays, key=len)[BLOCK::BLOCK]
    if not len(pivots):
        return [[slice(0, len(array)) for array in arrays]]
    cuts = [[0, *array.searchsorted(pivots).tolist(), len(array)] for array in arrays]
    return [[slice(cut[i], cut[i + 1]) for cut in cuts] for i in range(len(pivots) + 1)]


def _concatenate(chunks: Sequence[Scores]) -> Scores:
    """Uses threads, because the first touch of fresh memory costs more than the copy does."""
    offsets = list(accumulate(map(len, chunks), initial=0))
    workers = min(threads.thread_count(offsets[-1]), len(chunks))
    if workers == 1:
        return np.concatenate(chunks)
    joined = np.empty(offsets[-1], np.result_type(*{chunk.dtype for chunk in chunks}))

    def copy_share(worker: int) -> None:
        first, stop = (len(chunks) * edge // workers for edge in (worker, worker + 1))
        np.concatenate(chunks[first:stop], out=joined[offsets[first] : offsets[stop]])

    threads.map_threaded(copy_share, range(workers), len(joined))
    return joined


def _sort_in_place(values: NDArray[Any]) -> None:
    parts, workers = [values], threads.thread_count(len(values))
    if workers == 1:
        values.sort()
        return
    while 2 * len(parts) <= workers:
        halved = threads.map_threaded(_halve, parts, len(values))
        parts = [half for halves in halved for half in halves]
    threads.map_threaded(np.ndarray.sort, parts, len(values))


def _halve(values: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    middle = len(values) // 2
    values.partition(middle)
    return values[:middle], values[middle:]


def tie_range(ascending: Sequence[float], score: float) -> tuple[int, int]:
    """Where the entries equal to `score` start and stop."""
    left = bisect_left(ascending, score)
    if left < len(ascending) and ascending[left] == score:
        return left, bisect_right(ascending, score, left)
    return left, left


def build_fence(ascending: Scores) -> Scores | None:
    """The last entry of every stride, for an array too large for the processor's cache."""
    return ascending[STRIDE - 1 :: STRIDE].copy() if len(ascending) >= FENCE_FROM else None


def tie_ranges(ascending: Scores, fence: Scores | None, queries: Scores) -> tuple[Indices, Indices]:
    """`tie_range` for each of the queries, which ascend too."""
    if queries.itemsize > ascending.itemsize:
        # NumPy would convert the whole array. Round the queries instead: no entry lies
        # between a query and its rounded value, so only the ties need correcting.
        with np.errstate(over="ignore", under="ignore"):
            rounded = queries.astype(ascending.dtype)
        left, right = tie_ranges(ascending, fence, rounded)
        return np.where(rounded < queries, right, left), np.where(rounded > queries, left, right)
    if len(queries) >= MANY_QUERIES:
        left = _search_between_anchors(ascending, queries)
    elif fence is not None:
        left = _search_by_fence(ascending, fence, queries)
    else:
        left = ascending.searchsorted(queries)
    is_tied = ascending.take(left, mode="clip") == queries
    if not np.count_nonzero(is_tied):
        return left, left
    # Most ties are with one entry. Only the longer ones need a second search.
    right = left + is_tied
    longer = (ascending.take(right, mode="clip") == queries).nonzero()[0]
    if len(longer):
        right[longer] = ascending.searchsorted(queries[longer], "right")
    return left, right


def _search_between_anchors(ascending: Scores, queries: Scores) -> Indices:
    """`searchsorted` for many queries, on which its loop mispredicts half its branches."""
    first, last = ascending.searchsorted(queries[[0, -1]])
    anchors = np.append(ascending[first:last].searchsorted(queries[::STRIDE]) + first, last)
    starts: Indices = anchors[:-1].repeat(STRIDE)[: len(queries)]
    # Every answer lies between two anchors. Bisect all those gaps at once, without branches.
    for power in reversed(range(int(np.diff(anchors).max()).bit_length())):
        step = 1 << power
        is_past = ascending[step - 1 :].take(starts, mode="clip") < queries
        starts += is_past.view(np.uint8) * np.min_scalar_type(step).type(step)  # Narrow is quick.
    return np.minimum(starts, len(ascending), out=starts)


def _search_by_fence(ascending: Scores, fence: Scores, queries: Scores) -> Indices:
    """`searchsorted` for few queries, on which its loop misses the cache at most steps."""
    strides = ascending[: len(fence) * STRIDE].reshape(-1, STRIDE)
    starts = fence.searchsorted(queries)
    offsets = (strides.take(starts, axis=0, mode="clip") < queries[:, None]).argmin(axis=1)
    starts *= STRIDE
    starts += offsets
    if queries[-1] > fence[-1]:
        beyond = queries > fence[-1]
        starts[beyond] = ascending.searchsorted(queries[beyond])
    return starts
