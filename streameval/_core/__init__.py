"""The hot loops: compiled if they were built, and otherwise their plain reference."""

import os
import sys
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

# These modules are plain Python, and each has a twin that Cython compiled from the same source.
_TWINS = {f"{__name__}.{name}": f"{__name__}._compiled_{name}" for name in ("matcher", "singles")}
_is_wanted = os.getenv("STREAMEVAL_NO_EXTENSIONS", "0") in ("", "0")
compiled = _is_wanted and all(map(find_spec, [f"{__name__}._compiled", *_TWINS.values()]))

if TYPE_CHECKING or compiled:
    from streameval._core import _compiled as core

    for _name, _twin in _TWINS.items():  # Whoever imports the module now gets its twin.
        sys.modules[_name] = import_module(_twin)
else:
    from streameval._core import reference as core

__all__ = ["compiled", "core"]
