"""Gains, costs, quantile calibration, each class's counts, weighted kappa, gaps and data frames."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import brentq
from sklearn import metrics as sk
from sklearn.calibration import calibration_curve

import streameval as se
from tests.streams import binary_rows, feed, report_of

INFINITY = math.inf


def report_and_scores(rows):
    report = feed(se.BinaryMetrics(threshold=0.7), rows).compute()
    return report, sorted({score for _, score, weight in rows if weight})


def mass(rows, keep):
    return sum(Fraction(weight) for y, score, weight in rows if keep(y, score))


@given(rows=binary_rows(), bins=st.integers(1, 12))
def test_gains_and_the_threshold_for_a_share(rows, bins):
    (report, scores), total = report_and_scores(rows), mass(rows, lambda *_: True)
    shares = {t: mass(rows, lambda _, score, t=t: score >= t) / total for t in scores}
    chosen = [
        min((t for t in scores if shares[t] <= Fraction(step, bins)), default=None)
        for step in range(1, bins + 1)
    ]
    assert [report.threshold_for(share=step / bins) for step in range(1, bins + 1)] == chosen
    gains, points = (
        report.gains(bins),
        [report.at(t) for t in dict.fromkeys(chosen) if t is not None],
    )
    prevalence = total and float(mass(rows, lambda y, _: y) / total)
    expected = [
        (
            p.predicted_rate,
            p.threshold,
            p.recall,
            p.precision,
            p.precision / (prevalence or math.nan),
        )
        for p in points
    ]
    np.testing.assert_allclose(np.transpose(gains), np.reshape(expected, (-1, 5)), rtol=1e-12)
    assert [p.predicted_rate for p in points] == [float(shares[p.threshold]) for p in points]


def test_a_share_with_confidence_flags_fewer_rows():
    report = report_of([0] * 1000, np.arange(1000) / 1000)
    assert report.threshold_for(share=0.1) == 0.9
    # With 84 of 1,000 rows, Wilson's one-sided bound is 0.0996.
    assert report.threshold_for(share=0.1, confidence=0.95) == 0.916


@given(rows=binary_rows(), cost_fp=st.integers(0, 5), cost_fn=st.integers(1, 5))
def test_the_cheapest_threshold(rows, cost_fp, cost_fn):
    report, scores = report_and_scores(rows)

    def cost(t):
        misses = mass(rows, lambda y, score: y and score < t)
        return cost_fn * misses + cost_fp * mass(rows, lambda y, score: not y and score >= t)

    expected = min([INFINITY, *scores[::-1]], key=cost) if scores else None
    assert report.best_threshold("cost", cost_fp=cost_fp, cost_fn=cost_fn) == expected


@pytest.mark.parametrize(
    ("metric", "costs", "error"),
    [
        ("cost", {"cost_fp": 1}, TypeError),
        ("f1", {"cost_fp": 1, "cost_fn": 2}, TypeError),
        ("cost", {"cost_fp": -1, "cost_fn": 2}, ValueError),
        ("cost", {"cost_fp": 0, "cost_fn": 0}, ValueError),
    ],
)
def test_bad_costs_are_named(metric, costs, error):
    with pytest.raises(error, match="cost_fp"):
        report_of(1, 0.9).best_threshold(metric, **costs)


@given(rows=binary_rows())
def test_the_equal_error_rate_is_where_the_curve_crosses(rows):
    report, _ = report_and_scores(rows)
    if math.isnan(report.roc_auc):
        assert math.isnan(report.equal_error_rate)
        return
    fpr, tpr, _ = report.roc_curve()
    steps = np.arange(len(fpr))
    crossing = brentq(lambda at: np.interp(at, steps, fpr + tpr - 1), 0, steps[-1], xtol=1e-14)
    assert report.equal_error_rate == pytest.approx(np.interp(crossing, steps, fpr), abs=1e-12)


@pytest.mark.parametrize("digits", [2, 15])
@pytest.mark.parametrize(("rows", "bins"), [(2000, 10), (57, 5), (4, 7)])
def test_quantile_calibration_is_scikit_learns(rows, bins, digits):
    rng = np.random.default_rng(0)
    score = rng.beta(0.5, 20, rows).round(digits)
    y = rng.random(rows) < score
    expected = calibration_curve(y, score, n_bins=bins, strategy="quantile")
    for weight in (None, 0.25):
        report = report_of(y, score, weight)
        observed, predicted, weights = report.calibration_curve(bins, strategy="quantile")
        np.testing.assert_allclose((observed, predicted), expected, atol=1e-12)
        error = np.average(abs(observed - predicted), weights=weights)
        assert report.calibration_error(bins, strategy="quantile") == pytest.approx(error)
    assert not len(se.BinaryMetrics().compute().calibration_curve(strategy="quantile").weight)


@pytest.mark.parametrize("weighted", [False, True])
def test_each_classes_counts_and_weighted_kappa(weighted):
    rng = np.random.default_rng(0)
    y, scores = rng.choice([0, 1, 3, 4], 200), rng.random((200, 5))
    scores[np.arange(200), y] += 0.3
    weight, predicted = rng.random(200) if weighted else None, scores.argmax(1)
    expected = sk.multilabel_confusion_matrix(y, predicted, sample_weight=weight)
    for report in (
        se.ConfusionMatrix().evaluate(y, predicted, sample_weight=weight),
        se.MulticlassMetrics(5, logits=True).evaluate(y, scores, sample_weight=weight),
    ):
        for part, ((tn, fp), (fn, tp)) in zip(report.per_class.values(), expected, strict=True):
            assert (part.tp, part.fp, part.tn, part.fn) == pytest.approx((tp, fp, tn, fn))
            assert (part.specificity, part.fpr) == pytest.approx((tn / (tn + fp), fp / (tn + fp)))
        assert report.to_dict()["class/3/tn"] == pytest.approx(expected[3, 0, 0])
        for kind in ("linear", "quadratic"):
            kappa = sk.cohen_kappa_score(y, predicted, weights=kind, sample_weight=weight)
            assert report.weighted_kappa(kind) == pytest.approx(kappa, abs=1e-12)
    binary = report_of(y > 1, scores[:, 2], weight)
    matrix = sk.confusion_matrix(y > 1, scores[:, 2] >= 0.5, sample_weight=weight)
    np.testing.assert_allclose(binary.confusion_matrix, matrix)
    assert (binary.negative.tp, binary.negative.fp) == (binary.tn, binary.fn)


def test_a_large_class_hides_no_true_negative_and_an_ignored_prediction_has_no_place():
    report = se.ConfusionMatrix().evaluate([0, 1, 1], [0, 1, 0], sample_weight=[1e30, 3, 1])
    assert (report.per_class[0].tn, report.per_class[0].specificity) == (3, 0.75)
    report = se.ConfusionMatrix(ignore_label=9).evaluate([0, 1, 1], [0, 1, 9])
    assert (report.per_class[0].tn, math.isnan(report.weighted_kappa("linear"))) == (2, True)
    for rows in ([], [1, 1]):
        assert math.isnan(se.ConfusionMatrix(3).evaluate(rows, rows).weighted_kappa("quadratic"))


SLICED = se.Sliced(se.BinaryMetrics(), max_slices=3, keys=["a", "b", "c"]).evaluate(
    [1, 1, 1, 1, 0, 1], [0.2, 0.9, 0.4, 0.3, 0.1, 0.1], key=list("aabbcz")
)


def test_slices_at_another_threshold_and_their_gap():
    moved = SLICED.at(0.9).at(0.25)
    assert [part.recall for part in (moved["a"], moved["b"], moved.other)] == [0.5, 1, 0]
    assert (moved.overall.recall, moved.overall.threshold, SLICED["b"].recall) == (0.6, 0.25, 0)
    assert (SLICED.gap("recall"), SLICED.at(0.2).gap("recall"), SLICED.gap("n")) == (0.5, 0, 1)
    assert math.isnan(SLICED.gap("roc_auc"))
    classes = se.Sliced(se.ConfusionMatrix()).evaluate([0, 0, 1], [0, 1, 1], key=[1, 2, 3])
    assert classes.gap("class/0/recall") == 1
    with pytest.raises(ValueError, match=r"Read macro\.f1"):
        classes.gap("f1")
    with pytest.raises(TypeError, match="ConfusionReport"):
        classes.at(0.5)


def test_data_frames(need):
    need("pandas")
    frame = SLICED.to_frame()
    assert (frame.index.name, frame["n"].to_dict()) == ("slice", {"a": 2, "b": 2, "c": 1})
    assert math.isnan(frame.loc["c", "recall"])
    assert SLICED["a"].to_frame()["value"]["macro/recall"] == SLICED["a"].macro.recall
    classes = se.ConfusionMatrix().evaluate([2**63 + 1, 5, 5], [5, 5, 5]).to_frame()
    assert classes[["fp", "support"]].to_dict("index") == {
        5: {"fp": 1, "support": 2},
        2**63 + 1: {"fp": 0, "support": 1},
    }
    labels = se.MultilabelMetrics(["x", "y"]).evaluate([1, 0], [0.9, 0.8]).to_frame()
    assert (labels.index.name, labels["precision"].tolist()) == ("label", [1, 0])
    paired = se.Paired(se.BinaryMetrics()).evaluate([1] * 4, [0.9] * 4, baseline=[0.1] * 4)
    assert paired.to_frame().loc["recall"].tolist() == [1, 0, *paired.difference("recall")]
    assert se.ConfusionMatrix().compute().to_frame().empty


@pytest.mark.parametrize("scale", [["low", "mid", "unused", "high"], [1, 2, 3, 4]])
def test_weighted_kappa_needs_the_places_of_the_classes(scale):
    y, predicted = np.take(scale, [0, 1, 3, 3]), np.take(scale, [0, 3, 3, 1])
    with pytest.raises(ValueError, match="Declare them all, in order"):
        se.ConfusionMatrix().evaluate(y, predicted).weighted_kappa("linear")
    expected = sk.cohen_kappa_score(y, predicted, labels=scale, weights="linear")
    report = se.ConfusionMatrix(scale).evaluate(y, predicted)
    assert report.weighted_kappa("linear") == pytest.approx(expected)
