"""Spreads large NumPy jobs, which release the GIL, over the processor's cores."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# On a smaller share, starting the thread and its cold cache cost about what it saves.
ROWS_PER_THREAD = 1 << 19
# The jobs are bound by memory, and a training process needs its other cores.
MAX_THREADS = 4


def thread_count(rows: int) -> int:
    """How many threads pay on a job of this size."""
    wanted = min(rows // ROWS_PER_THREAD, MAX_THREADS)
    if wanted < 2:
        return 1
    if hasattr(os, "sched_getaffinity"):
        return min(wanted, len(os.sched_getaffinity(0)))
    return min(wanted, os.cpu_count() or 1)


def map_threaded(job: Callable[[Item], Result], items: Sequence[Item], rows: int) -> list[Result]:
    """Run `job` on every item. It must be safe to run twice on one.

    No thread outlives the call, so a later fork is safe.
    """
    threads = thread_count(rows)
    if threads > 1:
        try:
            with ThreadPoolExecutor(threads) as pool:
                return list(pool.map(job, items))
        except RuntimeError:
            pass  # No thread can start, as in an `atexit` handler that logs the last metrics.
    return [job(item) for item in items]
