"""Log loss, the Brier score and calibration, against scikit-learn and the raw rows."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, log_softmax, softmax
from sklearn.calibration import calibration_curve
from sklearn.metrics import brier_score_loss, log_loss

import streameval as se
from tests.streams import binary_rows, feed, probabilities, report_of, updated, wild_weights


def sample(rows=2000, weighted=False):
    rng = np.random.default_rng(0)
    logit = 2 * rng.normal(size=rows)
    return (
        rng.random(rows) < expit(logit / 2),
        logit,
        rng.exponential(size=rows) if weighted else None,
    )


@pytest.mark.parametrize("logits", [False, True])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_losses_are_scikit_learns(limits, logits, weighted):
    y, logit, weight = sample(weighted=weighted)
    report = report_of(y, logit if logits else expit(logit), weight, logits=logits)
    assert report.log_loss == pytest.approx(log_loss(y, expit(logit), sample_weight=weight))
    assert report.brier == pytest.approx(brier_score_loss(y, expit(logit), sample_weight=weight))
    assert report.at(0.9).to_dict()["brier"] == report.brier


@given(rows=binary_rows(st.integers(1, 3), probabilities), bins=st.sampled_from([1, 4, 10, 1000]))
def test_the_curve_is_scikit_learns(rows, bins):
    rows = [*rows, (1, 0.3, 1)]
    report = feed(se.BinaryMetrics(), rows).compute()
    y, score, weight = map(np.array, zip(*rows, strict=True))
    y, score = y.repeat(weight), score.repeat(weight)
    curve = report.calibration_curve(bins)
    expected = calibration_curve(y, score, n_bins=bins, strategy="uniform")
    assert np.array(curve[:2]) == pytest.approx(np.array(expected))
    numbers = np.searchsorted(np.linspace(0, 1, bins + 1)[1:-1], score)
    assert curve.weight.tolist() == np.unique(numbers, return_counts=True)[1].tolist()
    error = np.abs(np.bincount(numbers, y - score)).sum() / len(y)
    assert report.calibration_error(bins) == pytest.approx(error)
    assert not curve.observed.flags.writeable


def test_logits_are_calibrated_as_their_probabilities():
    y, logit, _ = sample()
    curves = report_of(y, logit, logits=True), report_of(y, expit(logit))
    own, expected = (np.array(report.calibration_curve()) for report in curves)
    assert own == pytest.approx(expected)


def test_nothing_is_clipped_or_saturated():
    assert report_of([1, 0], [1.0, 0.0]).log_loss == 0
    for y, score in ((1, 0.0), (0, 1.0)):
        report = report_of([y, 1], [score, 0.5], [1e-250, 1e250])
        assert (report.log_loss, report.to_dict()["log_loss"]) == (math.inf, None)
    assert report_of([1, 0], [-5000, 3000], logits=True).log_loss == 4000
    assert report_of(0, 1e-300).log_loss == 1e-300


def test_scores_that_are_no_probabilities_give_nan():
    for report in (report_of([0, 1], [0.2, 700], threshold=1), se.BinaryMetrics().compute()):
        assert np.isnan([report.log_loss, report.brier, report.calibration_error()]).all()
        assert np.isnan(report.calibration_curve().observed).all()


@pytest.mark.parametrize("logits", [False, True])
def test_multiclass_losses(logits):
    rng = np.random.default_rng(0)
    y, logit, weight = rng.integers(4, size=500), 3 * rng.normal(size=(500, 4)), rng.random(500)
    metrics = se.MulticlassMetrics(4, logits=logits)
    report = updated(metrics, y, logit if logits else softmax(logit, axis=1), weight).compute()
    losses = -log_softmax(logit, axis=1)[np.arange(500), y]
    squares = ((softmax(logit, axis=1) - np.eye(4)[y]) ** 2).sum(axis=1)
    assert report.to_dict()["log_loss"] == pytest.approx(np.average(losses, weights=weight))
    assert report.brier == pytest.approx(np.average(squares, weights=weight))


def test_a_masked_class_costs_nothing_unless_it_is_the_truth():
    metrics = updated(se.MulticlassMetrics(3, logits=True), 0, [1, 1, -np.inf])
    assert (metrics.compute().log_loss, metrics.compute().brier) == (math.log(2), 0.5)
    assert updated(metrics, 2, [1, 1, -np.inf]).compute().log_loss == math.inf


@given(rows=binary_rows(wild_weights | st.just(1), st.floats(1e-6, 1 - 1e-6), max_size=70))
def test_a_cap_errs_by_at_most_half_the_change_across_a_bin(rows):
    rows = [*(row for row in rows if row[2]), (1, 0.5, 1)]
    capped = feed(se.BinaryMetrics(max_bins=16), rows).compute()
    exact, edges = feed(se.BinaryMetrics(), rows).compute(), capped.pr_curve().thresholds
    y, score, weight = map(np.array, zip(*rows, strict=True))
    lowest = np.array([edges[edges <= own][0] for own in score])
    highest = np.array([score[lowest == own].max() for own in lowest])
    wrong = np.abs(y - np.array([lowest, highest]))
    for name, ends in (("brier", wrong**2), ("log_loss", -np.log1p(-wrong))):
        allowed = np.average(np.abs(ends[0] - ends[1]), weights=weight / weight.max()) / 2
        assert abs(getattr(capped, name) - getattr(exact, name)) <= allowed + 1e-9
