"""Confidence intervals: their definitions, and their coverage by seeded simulation."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, norm

import streameval as se
from tests.streams import binary_rows, feed, report_of, spread_scores, updated

METRICS = ("roc_auc", "accuracy", "precision", "recall", "specificity")


def wilson(hits, rows, confidence=0.95):
    ends = binomtest(hits, rows).proportion_ci(confidence, "wilson") if rows else [math.nan] * 2
    return pytest.approx(tuple(ends), abs=1e-12, nan_ok=True)


def delong(rows, confidence):
    """From the full matrix of pairs."""
    positives, negatives = (np.array([s for y, s, _ in rows if y == side]) for side in (1, 0))
    if min(len(positives), len(negatives)) < 2:
        return math.nan, math.nan
    wins = (positives[:, None] > negatives) + 0.5 * (positives[:, None] == negatives)
    variance = sum(wins.mean(axis).var(ddof=1) / wins.shape[1 - axis] for axis in (0, 1))
    margin = norm.ppf(0.5 + confidence / 2) * math.sqrt(variance)
    return max(0, wins.mean() - margin), min(1, wins.mean() + margin)


@given(rows=binary_rows(st.just(1)), confidence=st.sampled_from([0.5, 0.95, 0.999]))
def test_the_definitions(limits, rows, confidence):
    report = feed(se.BinaryMetrics(threshold=0.7), rows).compute()
    expected = pytest.approx(delong(rows, confidence), abs=1e-12, nan_ok=True)
    assert report.interval("roc_auc", confidence, method="delong") == expected
    tp, fp, tn, fn = report.tp, report.fp, report.tn, report.fn
    shares = (tp + tn, len(rows)), (tp, tp + fp), (tp, tp + fn), (tn, tn + fp)
    for metric, share in zip(METRICS[1:], shares, strict=True):
        assert report.interval(metric, confidence) == wilson(*share, confidence)
    assert report.negative.interval("precision", confidence) == wilson(tn, tn + fn, confidence)


def test_a_share_of_0_or_1_has_that_end():
    report = report_of([1, 1, 0], [0.9, 0.9, 0.9])
    assert (report.interval("recall").high, report.interval("specificity").low) == (1, 0)


@given(rows=binary_rows(st.sampled_from([1.0, 2.0, 5.0])))
def test_frequency_weights_count_as_repeated_rows(rows):
    rows = [*rows, (1, 0.9, 2.0)]
    weighted = feed(se.BinaryMetrics(threshold=0.7), rows).compute()
    copies = [(y, score, 1) for y, score, weight in rows for _ in range(int(weight))]
    repeated = feed(se.BinaryMetrics(threshold=0.7), copies).compute()
    for metric in METRICS:
        expected = pytest.approx(repeated.interval(metric), abs=1e-12, nan_ok=True)
        assert weighted.interval(metric, frequency_weights=True) == expected
    target = {"precision": 0.4, "confidence": 0.9}
    assert weighted.threshold_for(**target, frequency_weights=True) == repeated.threshold_for(
        **target
    )


@given(rows=binary_rows(st.just(1), spread_scores, max_size=70))
def test_a_cap_widens_the_interval_by_its_bounds(rows):
    report = feed(se.BinaryMetrics(threshold=0.7, max_bins=16), rows).compute()
    edges = report.pr_curve().thresholds
    as_ties = [(y, edges[edges <= score][0], 1) for y, score, _ in rows]
    (low, high), (least, most) = delong(as_ties, 0.95), report.roc_auc_bounds
    widened = np.clip([low + least - report.roc_auc, high + most - report.roc_auc], 0, 1)
    assert report.interval("roc_auc", method="delong") == pytest.approx(
        widened, abs=1e-9, nan_ok=True
    )
    low, high = report.interval("roc_auc")
    assert math.isnan(report.roc_auc) or low <= least <= most <= high


def test_coverage():
    tpr, fpr = norm.sf(-0.5), norm.sf(0.5)
    truths = norm.cdf(0.5**0.5), tpr, 0.3 * tpr / (0.3 * tpr + 0.7 * fpr), tpr, 1 - fpr
    rng, covered = np.random.default_rng(0), []
    for _ in range(1000):
        y = rng.random(400) < 0.3
        report = report_of(y, y + rng.normal(size=400), threshold=0.5)
        intervals = zip(map(report.interval, METRICS), truths, strict=True)
        covered.append([low <= truth <= high for (low, high), truth in intervals])
    assert np.mean(covered, axis=0) == pytest.approx([0.95] * 5, abs=0.02)


def test_with_several_classes():
    matrix = updated(se.ConfusionMatrix(ignore_label="?"), list("aaabbc"), list("aa?bac")).compute()
    assert matrix.interval("accuracy") == wilson(4, 6)
    assert matrix.per_class["a"].interval("precision") == wilson(2, 3)
    assert matrix.per_class["b"].interval("recall") == wilson(1, 2)
    labels = updated(se.MultilabelMetrics(2), [[1, 0], [1, 1], [0, 0]], [[1, 0]] * 3).compute()
    assert labels.interval("accuracy") == wilson(1, 3)
    weighted = updated(se.ConfusionMatrix(), 0, 0, 2).compute()
    assert weighted.interval("accuracy") == wilson(1, 1)
    assert weighted.interval("accuracy", frequency_weights=True) == wilson(2, 2)


@given(rows=binary_rows(st.sampled_from([1.0, 1.0, 0.25, 50.0]), max_size=12))
def test_with_few_rows_a_ranking_is_never_certain(rows):
    report = feed(se.BinaryMetrics(threshold=0.5), [*rows, (0, 0.1, 1), (1, 0.9, 1)]).compute()
    for key in ("roc_auc", "average_precision", "ks", "equal_error_rate"):
        (low, high), (least, most) = report.interval(key, 0.8), report.interval(key)
        assert 0 <= least <= low <= getattr(report, key) + 1e-12, key
        assert 1 >= most >= high >= getattr(report, key) - 1e-12, key
        assert most - least > 0.05, key


def test_with_many_rows_the_default_is_delongs():
    y = np.arange(20_000) % 4 == 0
    report = report_of(y, y + np.random.default_rng(0).normal(size=20_000), threshold=0.5)
    low, high = report.interval("roc_auc", method="delong")
    assert report.interval("roc_auc") == pytest.approx((low, high), abs=(high - low) / 100)
    assert report.interval("gini", method="delong") == pytest.approx((2 * low - 1, 2 * high - 1))


@pytest.mark.parametrize(("metric", "method"), [("recall", "delong"), ("roc_auc", "wilson")])
def test_a_method_that_does_not_suit_is_refused(metric, method):
    paired = se.Paired(se.BinaryMetrics()).evaluate([0, 1], [0.2, 0.9], baseline=[0.3, 0.1])
    with pytest.raises(ValueError, match=f"method is '{method}'"):
        paired.model.interval(metric, method=method)
    with pytest.raises(ValueError, match=f"method is '{method}'"):
        paired.model.difference(report_of(1, 0.9), metric, method=method)
    with pytest.raises(ValueError, match=f"method is '{method}'"):
        paired.difference(metric, method=method)


def three_kinds():
    rng = np.random.default_rng(0)
    y, (own, theirs) = np.arange(60) % 2, rng.random((2, 60))
    return (
        se.Sliced(se.BinaryMetrics()).evaluate(y, own, key=np.repeat(["a", "low"], 30)),
        se.Paired(se.BinaryMetrics()).evaluate(y, own, baseline=theirs),
        se.MulticlassMetrics(2).evaluate(y, np.c_[1 - own, own]),
    )


def test_scalars_work_out_intervals_and_gaps_only_if_they_are_named():
    sliced, paired, classes = three_kinds()
    for report, key, expected in [
        (sliced.overall, "roc_auc/low", sliced.overall.interval("roc_auc").low),
        (sliced, "slice/low/recall/high", sliced["low"].interval("recall").high),
        (sliced, "gap/recall", abs(sliced["a"].recall - sliced["low"].recall)),
        (paired, "difference/log_loss", paired.model.log_loss - paired.baseline.log_loss),
        (paired, "difference/log_loss/high", paired.difference("log_loss").high),
        (paired, "baseline/macro/f1/high", paired.baseline.interval("macro/f1").high),
        (classes, "class/1/roc_auc/low", classes.per_class[1].interval("roc_auc").low),
    ]:
        assert report.scalars(key) == {key: expected}
        assert key not in report.scalars() | report.to_dict()
    for report, key, reason in [
        (sliced, "gap/recall/high", "A gap has no interval"),
        (sliced.overall, "gap/recall", "has no"),
        (sliced.overall, "tp/low", "estimates nothing"),
        (classes, "macro/roc_auc/low", "does not keep"),
    ]:
        with pytest.raises(ValueError, match=reason):
            report.scalars(key)


def test_a_frame_has_intervals_if_they_are_asked_for(need):
    need("pandas")
    sliced, paired, classes = three_kinds()
    labels = se.MultilabelMetrics(1).evaluate([[1], [0], [1]], [[0.9], [0.2], [0.3]])
    matrix, scores = se.ConfusionMatrix().evaluate(list("aab"), list("abb")), se.ScoreDistribution()
    scores.update([0.1, 0.7, 0.9], sample_weight=[1, 2, 3])
    for report, row, prefix, expected in [
        (sliced.overall, "macro/f1", "", sliced.overall.interval("macro/f1")),
        (sliced.overall, "tp", "", (math.nan, math.nan)),
        (scores.compute(), "mean", "", scores.compute().interval("mean")),
        (sliced, "a", "roc_auc/", sliced["a"].interval("roc_auc")),
        (paired, "recall", "baseline/", paired.baseline.interval("recall")),
        (paired, "recall", "", paired.difference("recall")[1:3]),
        (classes, 1, "roc_auc/", classes.per_class[1].interval("roc_auc")),
        (labels, 0, "recall/", labels.per_class[0].interval("recall")),
        (matrix, "b", "precision/", matrix.per_class["b"].interval("precision")),
    ]:
        plain, frame = report.to_frame(), report.to_frame(intervals=True)
        ends = [frame.loc[row, prefix + end] for end in ("low", "high")]
        assert ends == pytest.approx(expected, nan_ok=True)
        assert frame[plain.columns].equals(plain)
        assert len(frame.columns) > len(plain.columns)
