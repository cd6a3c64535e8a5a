"""The base of every immutable view."""

from typing import NoReturn


class Frozen:
    """Refuses assignment. Subclasses fill `__dict__` directly, as `cached_property` does."""

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"cannot set {name!r}: a report is immutable.")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"cannot delete {name!r}: a report is immutable.")
