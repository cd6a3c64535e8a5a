"""Spreads large NumPy jobs, which release the GIL, over the processor's cores."""

import os
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

# With fewer rows than this, a thread's start and its cold cache cost about what it saves.
ROWS_PER_THREAD = 1 << 19
# The jobs are bound by memory, and a training process needs its other cores.
MAX_THREADS = 4


def thread_count(rows: int) -> int:
    """How many threads a job of this size is worth, within the cores that the process may use."""
    wanted = min(rows // ROWS_PER_THREAD, MAX_THREADS)
    if wanted < 2:
        return 1
    if hasattr(os, "sched_getaffinity"):
        return min(wanted, len(os.sched_getaffinity(0)))
    return min(wanted, os.cpu_count() or 1)


def map_threaded(job: Callable[[Item], Result], items: Sequence[Item], rows: int) -> list[Result]:
    """Runs `job` on every item, on as many threads as that many rows are worth.

    No thread outlives the call, so a later fork is safe. A thread pool is not used, because it
    takes a global lock that a signal handler could find held by its own thread.
    """
    wanted = min(thread_count(rows), len(items))
    if wanted < 2:
        return [job(item) for item in items]
    todo, results, errors = deque(enumerate(items)), {}, []

    def work() -> None:
        while True:
            try:
                at, item = todo.popleft()
            except IndexError:
                return
            results[at] = job(item)

    def work_and_keep_error() -> None:
        try:
            work()
        except BaseException as error:
            errors.append(error)

    helpers = []
    try:
        # No thread can start in an `atexit` handler. This thread then does all the work.
        with suppress(RuntimeError):
            for _ in range(wanted - 1):
                helper = threading.Thread(target=work_and_keep_error)
                helper.start()
                helpers.append(helper)
        work()
    finally:
        todo.clear()
        for helper in helpers:
            helper.join()
    if errors:
        raise errors[0]
    return [results[at] for at in range(len(items))]
