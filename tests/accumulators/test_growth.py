"""Memory follows the rows that were seen, and not the settings or the longest label."""

import tracemalloc

import numpy as np
import pytest

import streameval as se
from tests.streams import updated


def peak_of(job):
    tracemalloc.start()
    try:
        return job(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_parts_take_no_memory_for_classes_that_they_lack():
    y, predicted, key, time = np.random.default_rng(0).integers(50_000, size=(4, 3000))
    window = se.TimeWindow(se.Sliced(se.ConfusionMatrix(50_000)), 20, 1)
    saved = updated(window, y, predicted, key=key % 10, time=time % 20).to_bytes()
    loaded, peak = peak_of(lambda: se.from_bytes(saved))
    assert loaded == window
    assert peak < 1000 * len(y)


def test_rows_far_apart_take_no_memory_for_the_panes_between():
    window = se.TimeWindow(se.BinaryMetrics(), "1s", "1ms", max_future="30d")
    times = [0, 20 * 86_400]
    report, peak = peak_of(lambda: updated(window, [0, 1], [0.2, 0.9], time=times).compute())
    assert (report.n, window.compute(0).n) == (1, 1)
    assert peak < 1e6


LABELS = ["a", "b"] * 1000 + ["x" * 50_000]


@pytest.mark.parametrize("form", [list, tuple, lambda labels: [[label] for label in labels]])
@pytest.mark.parametrize("wrap", [lambda inner: inner, lambda inner: se.Rolling(inner, 5000)])
def test_one_long_label_does_not_pad_the_rest(form, wrap):
    matrix, labels = wrap(se.ConfusionMatrix()), form(LABELS)
    saved, peak = peak_of(lambda: updated(matrix, labels, labels).to_bytes())
    assert se.from_bytes(saved).compute().classes == ("a", "b", LABELS[-1])
    assert peak < 2e6


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_one_long_label_in_a_column_does_not_pad_the_rest(need, library):
    column = getattr(need(library), "array" if library == "pyarrow" else "Series")(LABELS)
    sliced = updated(se.Sliced(se.ConfusionMatrix()), column[:1], column[:1], key=column[:1])
    report, peak = peak_of(lambda: updated(sliced, column, column, key=column).compute())
    assert report.n == 2002
    assert peak < 2e6


def test_a_window_of_many_thin_slices_holds_little_more_than_its_rows():
    rng, window = np.random.default_rng(0), se.TimeWindow(se.Sliced(se.BinaryMetrics()), 60, 1)
    for _ in range(50):
        y, key, time = rng.integers([2, 1000, 60], size=(2000, 3)).T
        window.update(y, rng.random(2000), key=key, time=time)
    assert window.late == 0
    assert window.nbytes < 100 * window.compute().n


def test_a_small_merge_that_passes_a_limit_is_refused_at_once_and_not_at_a_read(monkeypatch):
    monkeypatch.setattr("streameval._inputs.classes.MAX_CLASSES", 1000)
    large, small = se.ConfusionMatrix(), se.ConfusionMatrix()
    large.update(np.arange(999), np.arange(999))
    small.update([-1, -2], [-1, -2])
    with pytest.raises(ValueError, match="over 1,000 classes"):
        large.merge(small)
    assert large.compute().n == 999
