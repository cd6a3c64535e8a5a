"""Replaces a file all at once, or not at all."""

import os
import secrets
import shutil
from pathlib import Path


def write_atomically(path: str | os.PathLike[str], data: bytes) -> None:
    """Writes a file beside the target, flushes it to disk and renames it over the target."""
    target = Path(os.path.realpath(path))  # A link is kept, and its file replaced.
    if target.exists() and not target.is_file():
        raise ValueError(
            f"path is {os.fspath(path)!r}, which is not a regular file. "
            "Name a file, or write to_bytes() yourself."
        )
    draft = target.with_name(f".streameval-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:  # The caller knows nothing of the draft's name.
        raise OSError(error.errno, error.strerror, os.fspath(path)) from error
    finally:
        if draft.exists():
            draft.unlink()
