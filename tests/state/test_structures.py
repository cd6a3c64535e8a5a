"""The internal structures, held against NumPy and their own invariants."""

import gc
import io
import threading
import tracemalloc
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from streameval._state import columns, runs, sorting, threads
from streameval._state.waiting import estimate_distinct
from tests.streams import binary_rows, cut_up, feed, filled, scores, seeds


@st.composite
def sorted_arrays(draw):
    values = np.sort(draw(st.lists(scores, min_size=1, max_size=40)))
    return values.clip(-1e38, 1e38).astype(np.float32) if draw(st.booleans()) else values


@pytest.mark.parametrize("workers", [1, 3, 4])
@given(arrays=st.lists(sorted_arrays(), min_size=1, max_size=6))
def test_every_sort_agrees_with_numpy(limits, monkeypatch, workers, arrays):
    monkeypatch.setattr(threads, "thread_count", lambda rows: workers if rows > 8 else 1)
    joined = np.concatenate(arrays)
    np.testing.assert_array_equal(sorting.merge_sorted(arrays), np.sort(joined))


def test_an_error_in_another_thread_reaches_the_caller(monkeypatch):
    monkeypatch.setattr(threads, "thread_count", lambda rows: 2)
    both_started, caller = threading.Barrier(2, timeout=60), threading.current_thread()

    def job(_):
        both_started.wait()
        if threading.current_thread() is not caller:
            raise MemoryError

    with pytest.raises(MemoryError):
        threads.map_threaded(job, range(2), 0)


def test_counted_rows_keep_their_squares_among_weighted_ones(tiny_limits):
    """Three rows of weight 1 have the square 3, and one row of weight 3 has the square 9."""
    metrics = filled([1] * 3, [0.25] * 3)
    metrics.to_bytes()  # This sorts the rows into a run of counts.
    metrics.update(1, 0.75, sample_weight=3)
    with np.load(io.BytesIO(metrics.to_bytes())) as saved:
        assert saved["positives"].tolist() == [3, 3]
        assert saved["positive_squares"].tolist() == [3, 9]


@given(rows=binary_rows(max_size=120), random=seeds)
def test_invariants_after_random_operations(limits, rows, random):
    metrics = se.BinaryMetrics(logits=True)
    for batch in cut_up(rows, random):
        if random.random() < 0.3:
            metrics.merge(feed(metrics.empty(), batch, random))
        else:
            feed(metrics, batch, random)
        scored = metrics.compute()._scored
        histogram, counts = scored.histogram, scored.counts
        assert histogram.counts_at(0.0)[1] == counts
        for side, mass in (
            (histogram.positives, counts.positives),
            (histogram.negatives, counts.negatives),
        ):
            assert sum(run.total for run in side.runs) == mass
            for older, newer in pairwise(side.runs):
                assert len(older) > runs.RUN_RATIO * len(newer)
            for run in side.runs:
                in_order = np.less_equal if run.cumulative is None else np.less
                assert in_order(run.scores[:-1], run.scores[1:]).all()
        assert histogram.pairs.possible == 2 * counts.positives * counts.negatives


@pytest.mark.parametrize("repeats", [1, 2, 10, 1000])
@pytest.mark.parametrize("arrange", [np.tile, np.repeat])
def test_distinct_scores_are_estimated_in_any_order(arrange, repeats):
    distinct = 300_000 // repeats
    chunks = np.array_split(arrange(np.arange(distinct, dtype=float), repeats), 37)
    assert estimate_distinct(chunks) == pytest.approx(distinct, rel=0.3)


@pytest.mark.parametrize("batch", [32, 100, 5000])
@pytest.mark.parametrize("weight", [None, 2])
def test_nbytes_is_the_memory_held(batch, weight):
    rng = np.random.default_rng(0)
    y, score = rng.random((2, 40_000 // batch, batch))
    y = y < 0.3
    tracemalloc.start()
    try:
        metrics = se.BinaryMetrics()
        for rows in zip(y, score, strict=True):
            metrics.update(*rows, sample_weight=weight)
        gc.collect()  # Empties Python's own lists of free objects.
        assert metrics.nbytes == pytest.approx(tracemalloc.get_traced_memory()[0], rel=0.1)
    finally:
        tracemalloc.stop()


def test_repeated_scores_are_folded_without_a_read():
    metrics, score = se.BinaryMetrics(), np.arange(10_000) % 100 / 100
    sizes = []
    for _ in range(150):
        metrics.update(score > 0.3, score)
        sizes.append(metrics.nbytes)
    assert max(sizes[75:]) <= 1.1 * max(sizes[:75])


def test_repeated_columns_are_folded_without_a_read():
    metrics, score = se.MultilabelMetrics(20), np.arange(20_000).reshape(-1, 20) % 101 / 100
    sizes = []
    for _ in range(100):
        metrics.update(score > 0.3, score)
        sizes.append(metrics.nbytes)
    assert max(sizes[50:]) <= 1.1 * max(sizes[:50])


@pytest.mark.parametrize("batch", [1, 100])
def test_nbytes_of_columns_is_the_memory_held(batch):
    score = np.random.default_rng(0).random((3000 // batch, batch, 10))
    tracemalloc.start()
    try:
        metrics = se.MulticlassMetrics(10)
        for rows in score:
            metrics.update(rows.argmin(axis=1), rows)
        gc.collect()  # Empties Python's own lists of free objects.
        assert metrics.nbytes == pytest.approx(tracemalloc.get_traced_memory()[0], rel=0.15)
    finally:
        tracemalloc.stop()


def test_columns_are_sorted_once_and_only_for_ranking_metrics(monkeypatch):
    sorted_rows, sort_into = [], columns.sort_into

    def counting(summaries, blocks, max_bins):
        sorted_rows.append(sum(block.rows for block in blocks))
        return sort_into(summaries, blocks, max_bins)

    monkeypatch.setattr(columns, "sort_into", counting)
    metrics, reports = se.MulticlassMetrics(3), []
    for _ in range(4):
        metrics.update([0, 1, 2], np.eye(3))
        reports.append(metrics.compute())
    assert ([report.macro.f1 for report in reports], sorted_rows) == ([1] * 4, [])
    assert ([report.macro.roc_auc for report in reports], sorted_rows) == ([1] * 4, [3] * 4)
    assert (metrics.compute().macro.roc_auc, sorted_rows) == (1, [3] * 4)
