"""Choosing thresholds, against trying every one in exact fractions."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest, ks_2samp, norm
from sklearn.metrics import roc_auc_score

import streameval as se
from tests import oracles
from tests.streams import binary_rows, feed, report_of, spread_scores, updated, wild_weights

shares = st.sampled_from([0, 0.1, 0.25, 1 / 3, 0.5, 0.75, 0.9, 1])
tenths = st.sampled_from([0.1, 0.2, 0.3, 0.7])


def signed_square_of_mcc(tp, fp, tn, fn):
    gap = tp * tn - fp * fn
    return oracles.share(gap * abs(gap), (tp + fp) * (tp + fn) * (tn + fp) * (tn + fn))


OBJECTIVES = {
    "f1": lambda tp, fp, tn, fn: oracles.share(2 * tp, 2 * tp + fp + fn),
    "accuracy": lambda tp, fp, tn, fn: oracles.share(tp + tn, tp + fp + tn + fn),
    "youden": lambda tp, fp, tn, fn: oracles.share(tp, tp + fn) - oracles.share(fp, fp + tn),
    "mcc": signed_square_of_mcc,
}


def report_and_thresholds(rows, max_bins):
    report = feed(se.BinaryMetrics(threshold=0.7, max_bins=max_bins), rows).compute()
    return report, oracles.thresholds(rows) if report.exact else report.pr_curve()[2].tolist()


@pytest.mark.parametrize("max_bins", [None, 16])
@given(rows=binary_rows(scores=spread_scores))
def test_the_best_threshold_is_the_highest_of_the_best(max_bins, rows):
    report, thresholds = report_and_thresholds(rows, max_bins)
    counts = {t: oracles.confusion(rows, t) for t in [math.inf, *thresholds]}
    for name, objective in OBJECTIVES.items():
        values = [(objective(*cells), t) for t, cells in counts.items()]
        best = max((pair for pair in values if not math.isnan(pair[0])), default=(None, None))[1]
        assert report.best_threshold(name) == best
        if best is not None:
            point = report.at(best)
            assert (point.threshold, point.tp, point.fp, point.tn, point.fn) == (
                best,
                *counts[best],
            )


def test_a_tie_that_floats_would_break():
    y = [1, 0] * 10  # Youden's J is 0.1 ten times, and 0.8 - 0.7 > 0.1.
    assert report_of(y, np.linspace(1, 0, 20)).best_threshold("youden") == 1


def test_counts_whose_products_pass_int64():
    metrics = updated(se.BinaryMetrics(), [0, 1, 0, 0, 1], [0.1, 0.3, 0.4, 0.5, 0.8])
    for _ in range(40):
        metrics.merge(metrics)
    report = metrics.compute()
    assert (report.best_threshold("youden"), report.best_threshold("mcc")) == (0.8, 0.8)
    assert (report.ks, report.threshold_for(precision=0.49, confidence=0.95)) == (0.5, 0.3)


def chosen(report, thresholds, metric, meets):
    points = [point for point in map(report.at, thresholds) if meets(point)]
    if not points or not report.positive.support:
        return None
    return points[0].threshold if metric == "recall" else max(points, key=lambda p: p.tp).threshold


@pytest.mark.parametrize("max_bins", [None, 16])
@given(rows=binary_rows(scores=spread_scores), target=shares)
def test_a_target_is_met_with_the_best_recall(max_bins, rows, target):
    report, thresholds = report_and_thresholds(rows, max_bins)
    for metric, sign in (("precision", 1), ("recall", 1), ("fpr", -1)):

        def meets(point, metric=metric, sign=sign):
            return sign * getattr(point, metric) >= sign * target

        assert report.threshold_for(**{metric: target}) == chosen(report, thresholds, metric, meets)


@given(rows=binary_rows(tenths | wild_weights, spread_scores), target=shares)
def test_at_confirms_the_target_however_weights_round(rows, target):
    report, thresholds = report_and_thresholds(rows, None)
    for metric, sign in (("precision", 1), ("recall", 1), ("fpr", -1)):
        found = report.threshold_for(**{metric: target})
        if found is not None:
            assert sign * getattr(report.at(found), metric) >= sign * target
        elif report.positive.support:
            values = [sign * getattr(report.at(t), metric) for t in thresholds]
            assert not any(value > sign * target + 1e-9 for value in values)
    assert report.best_threshold("f1") in (None, math.inf, *thresholds)


@given(rows=binary_rows(st.just(1), spread_scores), target=st.sampled_from([0.2, 0.5, 0.8]))
def test_with_confidence_the_wilson_bound_meets_the_target(rows, target):
    report, thresholds = report_and_thresholds(rows, None)

    def bound(hits, misses, side):
        if not hits + misses:
            return math.nan, math.nan
        return binomtest(hits, hits + misses, alternative=side).proportion_ci(0.9, "wilson")

    for metric, meets in {
        "precision": lambda p: bound(p.tp, p.fp, "greater")[0] >= target,
        "recall": lambda p: bound(p.tp, p.fn, "greater")[0] >= target,
        "fpr": lambda p: bound(p.fp, p.tn, "less")[1] <= target,
    }.items():
        found = report.threshold_for(**{metric: target}, confidence=0.9)
        assert found == chosen(report, thresholds, metric, meets)


def test_with_confidence_the_target_holds_on_new_data():
    rng, misses = np.random.default_rng(0), {None: [], 0.95: []}
    for _ in range(200):
        y = rng.random(3000) < 0.3
        report = report_of(y, 2 * y + rng.normal(size=3000), logits=True)
        for confidence, missed in misses.items():
            t = report.threshold_for(precision=0.9, confidence=confidence)
            tp, fp = 0.3 * norm.sf(t - 2), 0.7 * norm.sf(t)  # On unlimited rows.
            missed.append(tp / (tp + fp) < 0.9)
    assert np.mean(misses[None]) > 0.4
    assert np.mean(misses[0.95]) < 0.1


@given(rows=binary_rows(), max_fpr=st.sampled_from([1e-3, 0.1, 0.25, 0.5, 1]))
def test_partial_auc_ks_and_gini(rows, max_fpr):
    report, thresholds = report_and_thresholds(rows, None)
    auc = oracles.roc_auc(rows)
    if math.isnan(auc):
        assert np.isnan([report.partial_roc_auc(max_fpr), report.ks, report.gini]).all()
        return
    y, score, weight = zip(*(row for row in rows if row[2]), strict=True)
    ranks = np.unique(score, return_inverse=True)[1]
    expected = roc_auc_score(y, ranks, sample_weight=weight, max_fpr=max_fpr)
    assert report.partial_roc_auc(max_fpr) == pytest.approx(expected, abs=1e-12)
    raw = max_fpr**2 / 2 + (2 * expected - 1) * (max_fpr - max_fpr**2 / 2)
    assert report.partial_roc_auc(max_fpr, standardized=False) == pytest.approx(raw, abs=1e-12)
    gaps = [abs(OBJECTIVES["youden"](*oracles.confusion(rows, t))) for t in thresholds]
    assert report.ks == pytest.approx(float(max(gaps)), abs=1e-15)
    assert report.gini == pytest.approx(float(2 * Fraction(auc) - 1), abs=1e-14)


def test_ks_is_two_sided():
    rng = np.random.default_rng(0)
    positives, negatives = rng.normal(size=300), rng.normal(1, size=200)
    report = report_of([1] * 300 + [0] * 200, [*positives, *negatives], logits=True)
    assert report.ks == pytest.approx(ks_2samp(positives, negatives).statistic)


def test_a_class_is_read_as_its_own_binary_task():
    rng = np.random.default_rng(0)
    y, score = rng.integers(3, size=200), rng.dirichlet([1, 1, 1], 200)
    score[np.arange(200), y] = np.sqrt(score[np.arange(200), y])
    own = report_of(y == 2, score[:, 2])
    for accumulator, labels in (
        (se.MulticlassMetrics(3), y),
        (se.MultilabelMetrics(3), np.eye(3)[y]),
    ):
        part = updated(accumulator, labels, score).compute().per_class[2]
        for ask in (
            lambda r: r.at(r.best_threshold("mcc")).to_dict(),
            lambda r: r.threshold_for(precision=0.6, confidence=0.8),
            lambda r: (r.ks, r.gini, r.partial_roc_auc(0.1), r.interval("roc_auc")),
            lambda r: (r.log_loss, r.brier, r.calibration_error(5)),
        ):
            assert ask(part) == ask(own)


@pytest.mark.parametrize(
    ("ask", "error", "message"),
    [
        (lambda r: r.best_threshold("auc"), ValueError, "metric is 'auc': it must be one of 'f1'"),
        (lambda r: r.threshold_for(), TypeError, "got 0 targets"),
        (lambda r: r.threshold_for(precision=0.9, recall=0.5), TypeError, "got 2 targets"),
        (lambda r: r.threshold_for(precision=90), ValueError, "precision is 90"),
        (lambda r: r.threshold_for(fpr=math.nan), ValueError, "fpr is nan"),
        (lambda r: r.threshold_for(fpr=0.1, confidence=1), ValueError, "confidence is 1"),
        (lambda r: r.partial_roc_auc(0), ValueError, "max_fpr is 0"),
        (lambda r: r.interval("f2"), ValueError, "has no 'f2'"),
        (lambda r: r.interval("recall", 95), ValueError, "confidence is 95"),
        (lambda r: r.calibration_curve(0), ValueError, "bins is 0"),
        (lambda r: r.calibration_error(10**12), ValueError, "at most 1,000,000"),
    ],
)
def test_bad_questions_are_named(ask, error, message):
    with pytest.raises(error, match=message):
        ask(report_of([0, 1], [0.2, 0.9]))
