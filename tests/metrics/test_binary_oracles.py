"""The binary report against the definitions by brute force, and against scikit-learn."""

import math
import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import streameval as se
from tests import oracles
from tests.streams import binary_rows, cut_up, feed, filled, scores, seeds, wild_weights


def close(expected):
    return pytest.approx(np.float64(expected), rel=1e-11, abs=1e-13, nan_ok=True)


def counts(report):
    return report.tp, report.fp, report.tn, report.fn


@given(rows=binary_rows(st.just(1), max_size=40), threshold=scores, random=seeds)
def test_every_prefix_is_exact(limits, rows, threshold, random):
    metrics, seen = se.BinaryMetrics(threshold=threshold), []
    for batch in cut_up(rows, random) if random.random() < 0.6 else ([row] for row in rows):
        report = feed(metrics, batch, random).compute()
        seen += batch
        assert counts(report) == oracles.confusion(seen, threshold)
        np.testing.assert_equal(report.roc_auc, float(oracles.roc_auc(seen)))


@given(rows=binary_rows(st.just(1) | wild_weights, max_size=25), threshold=scores, random=seeds)
def test_every_prefix_with_weights_of_any_size(limits, rows, threshold, random):
    metrics, seen = se.BinaryMetrics(threshold=threshold), []
    for batch in cut_up(rows, random):
        with np.errstate(all="raise"):
            report = feed(metrics, batch).compute()
            report.to_dict(), report.roc_curve()
        seen += batch
        expected = tuple(map(float, oracles.confusion(seen, threshold)))
        assert counts(report) == pytest.approx(expected, rel=1e-12, abs=0)
        assert report.n == sum(weight > 0 for _, _, weight in seen)
        assert report.roc_auc == close(oracles.roc_auc(seen))
        assert not report.roc_auc > 1
    assert metrics.compute().average_precision == close(oracles.average_precision(seen))


@given(rows=binary_rows(max_size=25), other=scores, random=seeds)
def test_curves_and_other_thresholds(limits, rows, other, random):
    metrics = se.BinaryMetrics(logits=True)
    for batch in cut_up(rows, random):
        feed(metrics, batch, random).compute()
    report = metrics.compute()
    roc, pr = report.roc_curve(), report.pr_curve()
    assert pr.thresholds.tolist() == roc.thresholds[1:].tolist() == oracles.thresholds(rows)
    assert [column[0] for column in roc] == [0, 0, math.inf]
    for threshold in (other, math.inf, -math.inf):
        assert counts(report.at(threshold)) == oracles.confusion(rows, threshold)
    for point, threshold in enumerate(pr.thresholds):
        there = report.at(threshold)
        assert counts(there) == oracles.confusion(rows, float(threshold))
        np.testing.assert_equal(
            (roc.fpr[point + 1], roc.tpr[point + 1], pr.precision[point], pr.recall[point]),
            (there.fpr, there.recall, there.precision, there.recall),
        )
    assert report.average_precision == close(oracles.average_precision(rows))
    if report.n:
        assert report.roc_auc == close(np.trapezoid(roc.tpr, roc.fpr))


@given(
    rows=binary_rows(st.just(1) | st.floats(0.01, 100), st.floats(0, 1, width=16), 12).filter(len),
    beta=st.sampled_from([0.5, 1, 2]),
)
def test_threshold_metrics_equal_scikit_learns(rows, beta):
    y, score, weight = map(np.array, zip(*rows, strict=True))
    report, pred = filled(y, score, weight).compute(), (score >= 0.5).astype(int)

    def oracle(metric, **options):
        with warnings.catch_warnings(action="ignore"):
            return metric(y, pred, sample_weight=weight, **options)

    prf = sk.precision_recall_fscore_support
    for name in ("macro", "micro", "weighted"):
        part = getattr(report, name)
        ours = part.precision, part.recall, part.fbeta(beta)
        assert ours == close(oracle(prf, average=name, beta=beta)[:3])
    per_class = np.transpose(oracle(prf, labels=[1, 0], beta=beta, zero_division=np.nan))
    for part, expected in zip((report.positive, report.negative), per_class, strict=True):
        assert (part.precision, part.recall, part.fbeta(beta), part.support) == close(expected)
    assert report.f1 == close(oracle(sk.f1_score, zero_division=np.nan))
    assert report.specificity == close(per_class[1, 1])
    assert report.accuracy == close(oracle(sk.accuracy_score))
    assert report.balanced_accuracy == close(oracle(sk.balanced_accuracy_score))
    assert report.kappa == close(oracle(sk.cohen_kappa_score, labels=[0, 1]))
    is_defined = len(set(y)) == len(set(pred)) == 2
    expected_mcc = oracle(sk.matthews_corrcoef) if is_defined else math.nan
    assert report.mcc == pytest.approx(expected_mcc, abs=1e-7, nan_ok=True)


@pytest.mark.parametrize(
    ("shape", "weighted"),
    [("float32", True), ("mixed", False), ("rounded", False), ("sorted", False), ("crowded", True)],
)
def test_a_long_stream_equals_scikit_learn(shape, weighted):
    rng = np.random.default_rng(0)
    y = rng.random(400_000) < 0.45
    score = rng.normal(size=len(y)) + y
    score = {
        "float32": score.astype(np.float32),
        "mixed": np.append(score[:300_000].astype(np.float32), score[300_000:]),
        "rounded": score.round(2),
        "sorted": np.sort(score)[::-1],
        "crowded": 1 + score * 1e-13,
    }[shape]
    weight = rng.exponential(size=len(y)) if weighted else None
    metrics = se.BinaryMetrics(threshold=0)
    edges = [*range(0, 300_000, 10_000), *range(300_000, 310_000, 1000), 310_000, len(y)]
    for rows in map(slice, edges, edges[1:]):
        is_narrow = shape == "mixed" and rows.start < 300_000
        batch = score[rows].astype(np.float32) if is_narrow else score[rows]
        metrics.update(y[rows], batch, sample_weight=weight[rows] if weighted else None)
        if rows.stop >= 300_000:  # By then the rows that wait have been looked at for repeats.
            report = metrics.compute()
            assert 0 < report.roc_auc < 1

    score = score.astype(np.float64)  # scikit-learn may sum in the scores' own precision.
    fpr, tpr, _ = roc = sk.roc_curve(y, score, drop_intermediate=False, sample_weight=weight)
    rate = np.average(y, weights=weight)
    precision = rate * tpr[1:] / (rate * tpr[1:] + (1 - rate) * fpr[1:])
    assert report.roc_auc == close(sk.auc(*roc[:2]))
    assert report.average_precision == close(np.diff(tpr) @ precision)
    np.testing.assert_allclose(report.roc_curve()[:2], roc[:2], rtol=1e-10)
    np.testing.assert_array_equal(report.roc_curve().thresholds, roc[2])
