import gc
import importlib
import os
import sys
import time

import pytest
from hypothesis import HealthCheck, settings

from streameval._accumulators import aggregator, binary, buffer, confusion, following, multiclass
from streameval._metrics import within_rows
from streameval._state import (
    binned,
    columns,
    groups,
    joint,
    lazy,
    matrix,
    pairs,
    runs,
    sorting,
    threads,
    waiting,
)
from streameval._wrappers import sliced, wrapper

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=20,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=1000)
settings.load_profile("quick")

# `test_package.py` checks that the package has no copy of these that a patch would miss.
TINY_LIMITS = [
    (aggregator.Aggregator, "waiting_bytes", 2000),
    (binary, "MOST_WAITING_BYTES", 2000),
    (binned, "JOIN_BINS", 5),
    (buffer, "MOST_CHUNKS", 3),
    (columns, "FEWEST_SLAB_ROWS", 3),
    (columns, "SAMPLED_COLUMNS", 2),
    (columns, "SLAB_SCORES", 20),
    (columns.ColumnSorter, "short_rows", 3),
    (confusion.ConfusionTask, "waiting_bytes", 2000),
    (following, "FEW_STEPS", 3),
    (groups.ChunkKeeper, "short_rows", 3),
    (joint, "JOINT_BLOCK", 9),
    (lazy, "LARGE_PART", 4),
    (lazy, "JOIN_AFTER_LINKS", 3),
    (lazy.Sorter, "short_rows", 3),
    (matrix, "WAITING_CELLS_OF_PART", 3),
    (matrix, "WAITING_CELLS", 5),
    (multiclass.MulticlassCountsTask, "waiting_bytes", 2000),
    (pairs, "SEARCH_BLOCK", 7),
    (runs, "COUNT_REPEATS_FROM", 2),
    (runs, "RUN_RATIO", 2),
    (sliced, "ROWS_PER_SLICE", 5),
    (sliced, "WAITING_BYTES", 5000),
    (sorting, "CACHED_SCORES", 3),
    (threads, "ROWS_PER_THREAD", 12),
    (waiting, "FIRST_CHECK_SCORES", 6),
    (waiting, "MAX_PART_ROWS", 5),
    (waiting, "MIN_PART_ROWS", 2),
    (waiting, "MIN_WAITING_ROWS", 1),
    (within_rows, "CACHED_LOGITS", 7),
    (wrapper.Wrapper, "waiting_bytes", 3000),
]


@pytest.fixture
def tiny_limits(monkeypatch):
    """Shrinks the internal limits, so that a few rows reach every path."""
    for module, name, value in TINY_LIMITS:
        monkeypatch.setattr(module, name, value)


@pytest.fixture(params=["real limits", "tiny limits"])
def limits(request):
    """Runs a test twice, the second time with `tiny_limits`."""
    if request.param == "tiny limits":
        request.getfixturevalue("tiny_limits")


@pytest.fixture
def eager_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.fixture
def in_tokyo():
    """Makes that the machine's time zone."""
    if not hasattr(time, "tzset"):
        pytest.skip("Windows cannot change a process's time zone")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        yield
    time.tzset()


@pytest.fixture(scope="session")
def need():
    """Imports an optional library, or skips. CI installs them all, and there none may skip."""
    return importlib.import_module if os.getenv("STREAMEVAL_NO_SKIPS") else pytest.importorskip


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "need" in getattr(item, "fixturenames", ()):
            item.add_marker("needs_extra")
    # Every collection of garbage would otherwise go over all that the imports have created.
    gc.freeze()
