"""Gives a file one owner, for as long as that process lives."""

import os
from typing import Any


def lock_beside(path: str, refusal: str) -> Any:
    """Locks the file until `release()`, or raises `OSError(refusal)` if it is locked already.

    A hidden file carries the lock, since a checkpoint is replaced at each save, and SQLite's own
    lock ends as soon as the process closes any descriptor of the database, as a copy does.
    """
    import filelock  # Importing it takes as long as the rest of the library, and few need it.

    folder, name = os.path.split(os.path.realpath(path))
    lock = filelock.FileLock(os.path.join(folder, f".{name}.lock"), thread_local=False)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise OSError(refusal) from None
    return lock
