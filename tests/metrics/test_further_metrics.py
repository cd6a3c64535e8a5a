"""Ratios of probabilities, keys with an argument, and what needs more state of several classes."""

import math
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from scipy.special import expit, logit, softmax
from sklearn import metrics as sk

import streameval as se
from tests.streams import seeds, updated

FIXTURES = Path(__file__).parents[1] / "fixtures" / "format_1"
WITH_ARGUMENT = ["partial_roc_auc/0.1", "recall_at_precision/0.7", "recall_at_fpr/0.1"]


def binary(seed=0, rows=400):
    rng = np.random.default_rng(seed)
    y = rng.random(rows) < 0.4
    return (
        y,
        expit(1.5 * y + rng.normal(size=rows) - 1).round(3).clip(0.001),
        rng.integers(1, 4, rows) / 2,
    )


def classes(seed=0, rows=300, count=4):
    rng = np.random.default_rng(seed)
    y = rng.choice(count, rows, p=np.arange(1, count + 1) / sum(range(count + 1)))
    return y, rng.normal(size=(rows, count)) + 1.5 * np.eye(count)[y]


@pytest.mark.parametrize("logits", [False, True])
def test_the_binary_keys_are_their_definitions(logits):
    y, p, w = binary()
    report = se.BinaryMetrics(logits=logits).evaluate(y, logit(p) if logits else p, sample_weight=w)
    base = sk.log_loss(y, np.full(len(y), np.average(y, weights=w)), sample_weight=w)
    precision, recall, _ = sk.precision_recall_curve(y, p, sample_weight=w)
    fpr, tpr, _ = sk.roc_curve(y, p, sample_weight=w, drop_intermediate=False)
    expected = {
        "normalized_entropy": sk.log_loss(y, p, sample_weight=w) / base,
        "calibration_ratio": (w * p).sum() / (w * y).sum(),
        "calibration_error": report.calibration_error(),
        "fbeta/2": sk.fbeta_score(y, p >= 0.5, beta=2, sample_weight=w),
        "macro/fbeta/0.5": sk.fbeta_score(y, p >= 0.5, beta=0.5, sample_weight=w, average="macro"),
        "partial_roc_auc/0.1": sk.roc_auc_score(y, p, sample_weight=w, max_fpr=0.1),
        "recall_at_precision/0.7": recall[precision >= 0.7].max(),
        "recall_at_fpr/0.1": tpr[fpr <= 0.1].max(),
    }
    assert report.scalars(*expected) == pytest.approx(expected)


@given(seeds)
def test_a_cap_bounds_each_of_them(random):
    y, p, w = binary(random.randrange(1000))
    exact, capped = (
        se.BinaryMetrics(max_bins=bins).evaluate(y, p, sample_weight=w)
        for bins in (None, random.choice([16, 64, 200]))
    )
    keys = "normalized_entropy", "calibration_ratio", "calibration_error", *WITH_ARGUMENT
    for key, value in exact.scalars(*keys).items():
        ends = f"{key}_bounds/low", f"{key}_bounds/high"
        low, high = capped.scalars(*ends).values()
        assert low <= value <= high, key
        assert [*exact.scalars(*ends).values()] == [value, value]


def test_what_is_undefined_or_unknown():
    one_class = se.BinaryMetrics().evaluate([0, 0], [0.2, 0.7])
    keys = "normalized_entropy", "calibration_ratio", *WITH_ARGUMENT
    assert np.isnan([*one_class.scalars(*keys).values()]).all()
    upside_down = se.BinaryMetrics().evaluate([1, 0], [0.2, 0.7])
    assert [*upside_down.scalars(*WITH_ARGUMENT[1:]).values()] == [0, 0]
    for key in ("fbeta", "fbeta/two", "recall_at_fpr/0.1/0.2", "calibration_error/10"):
        with pytest.raises(ValueError, match="Write it as"):
            one_class.scalars(key)
    with pytest.raises(ValueError, match="no interval"):
        upside_down.scalars("recall_at_fpr/0.1/low")
    with pytest.raises(ValueError, match=r"outside \[0, 1\]"):
        se.BinaryMetrics().evaluate([0, 1], [2, 7]).scalars("calibration_ratio")


def test_such_keys_go_into_gaps_gates_and_differences():
    y, p, _ = binary()
    sliced = updated(se.Sliced(se.BinaryMetrics()), y, p, key=np.arange(len(y)) % 2)
    halves = [sk.fbeta_score(y[at::2], p[at::2] >= 0.5, beta=2) for at in (0, 1)]
    assert sliced.compute().gap("fbeta/2") == pytest.approx(abs(halves[0] - halves[1]))
    se.review(sliced).require(f"slice/*/fbeta/2>{min(halves) - 1e-9}", "calibration_error<0.2")
    capped = updated(se.BinaryMetrics(max_bins=16), y, p)
    (value,) = capped.compute().scalars(WITH_ARGUMENT[0]).values()
    with pytest.raises(AssertionError, match="only known to be"):
        se.review(capped).require(f"{WITH_ARGUMENT[0]}>{value - 1e-9}")
    paired = se.Paired(se.BinaryMetrics()).evaluate(y, p, baseline=p[::-1])
    assert paired.difference("fbeta/1") == pytest.approx(paired.difference("f1"))
    found = updated(se.ConfusionMatrix(), ["a", "b"], ["a", "a"])
    se.review(found).require("class/a/fbeta/2>0.8")


@pytest.mark.parametrize("logits", [False, True])
def test_the_top_labels_calibration(logits):
    y, odds = classes()
    p, w = softmax(odds, axis=1), 1.0 + y % 2
    metrics = updated(se.MulticlassMetrics(4, logits=logits), y, odds if logits else p, w)
    bins = np.ceil(p.max(1) * 15).astype(int)
    gaps = np.bincount(bins, w * ((p.argmax(1) == y) - p.max(1)))
    report = se.from_bytes(metrics.to_bytes()).compute()
    assert report.calibration_error(15) == pytest.approx(abs(gaps).sum() / w.sum())
    assert report.scalars("calibration_error") == {"calibration_error": report.calibration_error()}


@pytest.mark.parametrize("logits", [False, True])
def test_one_against_one(limits, logits):
    y, odds = classes()
    p = softmax(odds, axis=1)
    exact, capped = (
        updated(
            se.MulticlassMetrics(4, logits=logits, max_bins=bins, one_vs_one=True),
            y,
            odds if logits else p,
        )
        for bins in (None, 32)
    )
    for kind in ("macro", "weighted"):
        expected = sk.roc_auc_score(y, p, multi_class="ovo", average=kind)
        assert exact.compute().to_dict()[f"{kind}/roc_auc_ovo"] == pytest.approx(expected)
        low, high = getattr(se.from_bytes(capped.to_bytes()).compute(), kind).roc_auc_ovo_bounds
        assert low < expected < high < low + 0.3
    assert "macro roc_auc_ovo" in str(exact.compute())


def test_one_against_one_leaves_out_absent_classes_and_has_limits():
    report = se.MulticlassMetrics(3, one_vs_one=True).evaluate(
        [0, 1], [[0.5, 0.2, 0.3], [0.6, 0.3, 0.1]]
    )
    assert report.macro.roc_auc_ovo == 0.5
    with pytest.raises(AttributeError, match="one_vs_one=True"):
        _ = se.MulticlassMetrics(3).compute().macro.roc_auc_ovo
    for settings in ({"classes": 101}, {"classes": 3, "ranking": False}):
        with pytest.raises(ValueError, match="at most 100 classes"):
            se.MulticlassMetrics(**settings, one_vs_one=True)


@pytest.mark.parametrize("ranking", [True, False])
def test_the_samples_average(ranking):
    y, p, w = (own.reshape(-1, 4) for own in binary())
    report = se.MultilabelMetrics(4, ranking=ranking).evaluate(y, p, sample_weight=w[:, 0])
    options = {"average": "samples", "sample_weight": w[:, 0], "zero_division": 0}
    oracles = {"precision": sk.precision_score, "recall": sk.recall_score, "f1": sk.f1_score}
    for key, oracle in (oracles | {"iou": sk.jaccard_score}).items():
        assert report.to_dict()[f"samples/{key}"] == pytest.approx(oracle(y, p >= 0.5, **options))
    assert report.samples.fbeta(2) == pytest.approx(sk.fbeta_score(y, p >= 0.5, beta=2, **options))
    with pytest.raises(ValueError, match="no interval of 'samples/f1'"):
        report.scalars("samples/f1/low")


@pytest.mark.parametrize("wrap", [lambda own: own, lambda own: se.Rolling(own, 200)])
def test_a_weight_for_each_cell(limits, wrap):
    y, p, w = (own.reshape(-1, 4) for own in binary())
    w[:50:3, 1], w[7], w[50:], w[90:] = 0, 0, w[50:, :1], 1
    unknown = np.where(w > 0, y, np.nan)  # A cell without weight is not read.
    metrics = updated(wrap(se.MultilabelMetrics(4)), unknown[:50], p[:50], w[:50])
    metrics = updated(se.from_bytes(metrics.to_bytes()), y[50:90], p[50:90], w[50:90, 0])
    report = updated(metrics, y[90:], p[90:]).compute()
    assert metrics == updated(metrics.empty(), unknown, p, w)
    for at in range(4):
        alone = se.BinaryMetrics().evaluate(y[:, at], p[:, at], sample_weight=w[:, at])
        assert report.per_class[at].to_dict() == pytest.approx(alone.to_dict())
    assert report.micro.roc_auc == pytest.approx(
        sk.roc_auc_score(y.ravel(), p.ravel(), sample_weight=w.ravel())
    )
    means = [row[row > 0].mean() for row in w if row.any()]
    assert (report.n, report.total_weight) == (99, pytest.approx(sum(means)))
    turned = se.MultilabelMetrics(4, class_axis=0).evaluate(y.T, p.T, sample_weight=w.T)
    assert turned.macro.f1 == pytest.approx(report.macro.f1)
    with pytest.raises(ValueError, match=r"sample_weight\[0, 2\] is -1"):
        metrics.update(y[:1], p[:1], sample_weight=[[1, 1, -1, 1]])


def test_older_states_refuse_by_name_only_what_they_did_not_keep():
    multiclass, multilabel = (
        se.load(FIXTURES / f"{name}.npz") for name in ("multiclass", "multilabel")
    )
    multiclass.update(0, [0.5, 0.3, 0.2])
    with pytest.raises(ValueError, match="calibration_error needs each row's best score"):
        se.from_bytes((multiclass + multiclass).to_bytes()).compute().calibration_error()
    multilabel.update([1, 0, 0], [0.5, 0.3, 0.2])
    report = se.from_bytes((multilabel + multilabel).to_bytes()).compute()
    with pytest.raises(ValueError, match="samples average needs"):
        _ = report.samples.f1
    assert math.isnan(report.scalars()["samples/f1"])
    assert report.macro.f1 > 0
