import importlib
import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from streameval._inputs import row_ranking
from streameval._monitoring import matching, shape, slices, store
from streameval._state import (
    bins,
    blocks,
    columns,
    histogram,
    matrix_stage,
    pairs,
    ranks,
    run,
    search,
    sliding,
    sliding_index,
    sorting,
    staging,
    summary,
    threads,
)

settings.register_profile(
    "quick",
    derandomize=True,
    deadline=None,
    max_examples=30,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("thorough", settings.get_profile("quick"), max_examples=1500)
settings.load_profile("quick")

TINY_LIMITS = [
    (bins, "JOIN_BINS", 5),
    (blocks, "SLAB_SCORES", 20),
    (blocks, "FEWEST_SLAB_ROWS", 3),
    (columns, "SHORT_BLOCKS", 3),
    (columns, "SAMPLED_COLUMNS", 2),
    (histogram, "RUN_RATIO", 2),
    (histogram, "RECENT_LIMIT", 3),
    (matching, "SPARE_ENTRIES", 1),
    (ranks, "BLOCK_SCORES", 2),
    (shape, "BACKLOG_BYTES", 2000),
    (shape, "LEAST_PART_BYTES", 30),
    (shape, "MOST_PART_BYTES", 30),
    (slices, "BACKLOG_BYTES", 300),
    (sliding, "FEW_STEPS", 3),
    (sliding_index, "SHORT_WINDOW", 4),
    (store, "MOST_EVENTS", 3),
    (matrix_stage, "MATRIX_ROOM", 5),
    (pairs, "SEARCH_BLOCK", 7),
    (row_ranking, "CACHED_LOGITS", 7),
    (run, "FOLD_FROM", 2),
    (search, "MANY_QUERIES", 5),
    (search, "FENCE_FROM", 3),
    (search, "STRIDE", 2),
    (sorting, "BLOCK", 3),
    (staging, "FIRST_REVIEW", 6),
    (staging, "MIN_CAPPED_ROOM", 1),
    (staging, "SMALLEST_CHUNK", 3),
    (staging, "FEW_ROWS", 2),
    (summary, "MAX_WAITING_PARTS", 2),
    (threads, "ROWS_PER_THREAD", 12),
]


@pytest.fixture(params=["real limits", "tiny limits"])
def limits(request, monkeypatch):
    """Runs a test again with the internal limits shrunk, so that a few rows reach every path."""
    if request.param == "tiny limits":
        for module, name, value in TINY_LIMITS:
            monkeypatch.setattr(module, name, value)


@pytest.fixture
def eager_thread_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)


@pytest.fixture(scope="session")
def need():
    """Imports an optional library, or skips. CI installs them all, and there none may skip."""
    return importlib.import_module if os.getenv("STREAMEVAL_NO_SKIPS") else pytest.importorskip


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "need" in getattr(item, "fixturenames", ()):
            item.add_marker("needs_extra")
