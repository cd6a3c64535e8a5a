"""Which files an output may replace. That is checked before the work, and not after."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from streameval._files.origin import Origin
from streameval._files.problems import InputError
from streameval._inputs.column import path_text
from streameval._saving.archive import starts_as_a_state
from streameval._saving.journal import read_saved

_PAGE_POLICY = b"content=\"default-src 'none'; style-src 'unsafe-inline'; script-src 'sha256-"
# Each option has a name for what it writes, and a test of a file's first bytes.
_KINDS: dict[str, tuple[str, Callable[[bytes], bool]]] = {
    "--store": ("store", lambda _: True),  # The join checks this as it opens the file.
    "--checkpoint": ("saved state", starts_as_a_state),
    "--save": ("saved state", starts_as_a_state),
    "--html": ("page of streameval's", lambda head: _PAGE_POLICY in head),
    "--findings": ("list of findings", lambda head: head.startswith(b'{\n  "verdict": "')),
    "--csv": ("table that --csv wrote", lambda head: head.startswith(b"\xef\xbb\xbfperiod,scope,")),
}


def require_replaceable(outputs: Mapping[str, str | None], inputs: Sequence[str | None]) -> None:
    """No output may replace an input, another output, or a file of another kind."""
    taken = {path: "an input" for path in inputs if path is not None and path != "-"}
    for option, path in outputs.items():
        if path is None:
            continue
        if not os.path.isdir(os.path.dirname(path) or "."):
            raise InputError(
                f"{option} is {path_text(path)}, whose folder does not exist. Create it."
            )
        roles = (role for other, role in taken.items() if _is_same(path, other))
        if reason := next(roles, None) or _why_precious(option, path):
            raise InputError(
                f"{option} would overwrite {path_text(path)}, which is {reason}. Name another file."
            )
        taken[path] = f"the {option} too"


def _is_same(path: str, other: str) -> bool:
    if os.path.exists(path) and os.path.exists(other):
        return os.path.samefile(path, other)
    return os.path.realpath(path) == os.path.realpath(other)


def _why_precious(option: str, path: str) -> str | None:
    """What the file is, if the option must not replace it."""
    if not (os.path.isfile(path) and os.path.getsize(path)):
        return None
    noun, is_own = _KINDS[option]
    with open(path, "rb") as file:
        if not is_own(file.read(512)):
            return f"no {noun}"
        file.seek(0)
        with suppress(ValueError):  # A damaged state has nothing left to lose.
            if option == "--save" and Origin.read(read_saved(file).fields).lines:
                return "a monitor's checkpoint"
    return None
