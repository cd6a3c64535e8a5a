"""`Rolling` against an accumulator fed only the last rows."""

import pickle
from collections import deque

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from tests import oracles
from tests.cases import cases, counted
from tests.streams import (
    binary_rows,
    close,
    cut_up,
    feed,
    fewer_examples,
    rows_of,
    seeds,
    updated,
    wild_weights,
)


# These have each way in which a task keeps and saves its rows.
@cases(
    "binary capped",
    "binary text logits",
    "matrix found text",
    "multiclass ignored column",
    "multiclass counts",
    "multilabel capped gaps",
    "Sliced matrix found text",
    "Paired binary",
)
@fewer_examples
@given(data=st.data(), random=seeds, size=st.integers(1, 25))
def test_it_covers_the_last_rows_whatever_the_batching(case, data, random, size):
    rows, rolling = data.draw(case.rows), se.Rolling(case.build(), size)
    so_far, reports = [], []
    for batch in cut_up(rows, random):
        so_far += counted(batch, case)
        reports.append((feed(rolling, batch, random).compute(), so_far[-size:]))
        if random.random() < 0.2:
            rolling = pickle.loads(pickle.dumps(rolling))
    for report, last in reports[-1::-3][:2]:
        assert report.to_dict() == close(feed(case.build(), last).compute().to_dict())
    at_once = feed(rolling.empty(), rows)
    assert rolling == at_once == rolling.copy()
    assert rolling.to_bytes() == at_once.to_bytes()


@pytest.mark.parametrize("weights", [st.just(1), st.sampled_from([1, 1, 1, 2]), wild_weights])
@given(data=st.data(), random=seeds, size=st.integers(1, 30))
def test_a_read_after_each_event_is_exact(tiny_limits, weights, data, random, size):
    rows = [row for row in data.draw(binary_rows(weights, max_size=90)) if row[2]]
    rolling, reports = se.Rolling(se.BinaryMetrics(threshold=0.7), size), []
    for stop, (y, score, weight) in enumerate(rows, 1):
        rolling.update(y, score, sample_weight=None if weight == 1 else weight)
        if random.random() < 0.8:
            reports.append((rolling.compute(), rows[max(0, stop - size) : stop]))
    for report, last in reports:
        counts = (report.tp, report.fp, report.tn, report.fn)
        assert report.n == len(last)
        assert counts == pytest.approx(oracles.confusion(last, 0.7), rel=1e-14, abs=0)
        assert isinstance(report.tp, int) == all(row[2] == 1 for row in last)
        assert report.roc_auc == pytest.approx(float(oracles.roc_auc(last)), abs=1e-14, nan_ok=True)
    for report, last in reports[::9]:
        assert report.pr_curve().thresholds.tolist() == oracles.thresholds(last)
        assert report.at(0.5).tp == pytest.approx(oracles.confusion(last, 0.5)[0], rel=1e-14, abs=0)


@pytest.mark.parametrize("size", [3000, 9000])
@pytest.mark.parametrize("pattern", ["random", "rising", "few"])
def test_long_windows(size, pattern):
    rng = np.random.default_rng(0)
    y, score = rng.integers(2, size=3 * size), rng.random(3 * size)
    score = {"random": score, "rising": np.sort(score), "few": score.round(0)}[pattern]
    rolling = se.Rolling(se.BinaryMetrics(), size)
    for stop, event in enumerate(zip(y.tolist(), score.tolist(), strict=True), 1):
        report = updated(rolling, *event).compute()
        _ = report.f1, report.roc_auc  # Reading keeps the running totals going.
        if stop % 1500 == 0:
            last = slice(max(0, stop - size), stop)
            assert (
                report.to_dict()
                == updated(se.BinaryMetrics(), y[last], score[last]).compute().to_dict()
            )
    assert rolling.nbytes < (170 if se.compiled else 600) * size


@pytest.mark.parametrize("decades", [4, 12])
def test_weights_leave_no_trace(decades):
    rng, last = np.random.default_rng(0), deque(maxlen=20)
    rolling = se.Rolling(se.BinaryMetrics(), 20)
    weights = 10.0 ** rng.uniform(-decades, decades, 3000)
    weights[-20:] = 10.0**-decades
    columns = rng.random(3000) < 0.5, rng.random(3000), weights
    for row in zip(*(column.tolist() for column in columns), strict=True):
        last.append(row)
        report = updated(rolling, *row).compute()
        _ = report.f1, report.roc_auc  # Reading keeps the running totals going.
    assert report.roc_auc == pytest.approx(float(oracles.roc_auc(last)), rel=1e-14)
    counts = report.tp, report.fp, report.tn, report.fn
    assert counts == pytest.approx(oracles.confusion(last, 0.5), rel=1e-15, abs=0)


def test_the_counts_come_back_once_a_score_off_the_scale_has_left():
    rolling = se.Rolling(se.BinaryMetrics(), 2)
    reports = [updated(rolling, 1, score).compute() for score in (0.1, 0.6, 7.0, 0.3, 0.9, -1.0)]
    assert [report.to_dict().get("recall") for report in reports] == [0, 0.5, None, None, 0.5, None]


def test_it_says_why_it_cannot_merge():
    rolling = se.Rolling(se.BinaryMetrics(), 5)
    with pytest.raises(TypeError, match="no common order"):
        rolling + rolling


@pytest.mark.parametrize("size", [0, 1.5, None, True])
def test_bad_sizes_are_named(size):
    with pytest.raises((TypeError, ValueError), match=f"size is {size}"):
        se.Rolling(se.BinaryMetrics(), size)


@pytest.mark.parametrize(
    ("y", "score", "message"),
    [
        (-1, 0.5, "third label"),
        (1, np.nan, "finite"),
        (1, np.inf, "finite"),
        ([1, 2], [0, 0], "third"),
    ],
)
def test_a_bad_call_changes_nothing(y, score, message):
    rolling = updated(se.Rolling(se.BinaryMetrics(), 1), [0, 1], [0.1, 0.9])
    before = rolling.copy()
    with pytest.raises(ValueError, match=message):
        rolling.update(y, score)
    assert rolling == before


@pytest.mark.parametrize("template", [se.ConfusionMatrix(), se.ConfusionMatrix(40, ignore_label=1)])
@given(data=st.data(), size=st.integers(1, 12))
def test_a_matrix_read_after_each_event_is_exact(tiny_limits, template, data, size):
    labels = st.integers(0, 3) | st.integers(0, 39)
    rows = [row for row in data.draw(rows_of(labels, labels)) if row[2] and row[0] != 1]
    rolling = se.Rolling(template, size)
    for stop, row in enumerate(rows, 1):
        report = updated(rolling, *row).compute()
        expected = feed(template.empty(), rows[max(0, stop - size) : stop]).compute()
        assert (report.macro.f1, report.n) == (expected.macro.f1, expected.n)
        assert report.classes == expected.classes
        assert report.confusion_pairs == expected.confusion_pairs
        assert type(report.total_weight) is type(expected.total_weight)


@given(rows=binary_rows(max_size=60), random=seeds)
def test_copies_go_their_own_ways(limits, rows, random):
    template = se.BinaryMetrics(threshold=0.7)
    streams = [(se.Rolling(template, 6), [])]
    for row in filter(lambda row: row[2], rows):
        rolling, so_far = random.choice(streams)
        if random.random() < 0.3:
            rolling, so_far = rolling.copy(), so_far.copy()
            streams.append((rolling, so_far))
        so_far.append(row)
        report, last = updated(rolling, *row).compute(), so_far[-6:]
        assert (report.tp, report.fp, report.tn, report.fn) == oracles.confusion(last, 0.7)
        assert report.roc_auc == pytest.approx(float(oracles.roc_auc(last)), nan_ok=True)
