"""Finds scores in a sorted array, exactly, and without a pass over that array."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence

import numpy as np

from streameval._state.sorting import Indices, Scores

MANY_QUERIES = 1 << 12
FENCE_FROM = 1 << 16
STRIDE = 32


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
