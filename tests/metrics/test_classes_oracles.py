"""Several classes or labels, held against scikit-learn and brute force."""

import math
from decimal import Decimal, localcontext

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import streameval as se
from tests import oracles
from tests.streams import (
    close,
    cut_up,
    feed,
    probabilities,
    rows_of,
    seeds,
    spread_scores,
    updated,
    vectors,
    wild_weights,
)

pytestmark = pytest.mark.filterwarnings("ignore:::sklearn")

weights = st.just(1.0) | st.floats(0.01, 100)
AVERAGES = ("macro", "micro", "weighted")


def approx(expected):
    return pytest.approx(np.array(expected, float), rel=1e-9, abs=1e-12, nan_ok=True)


def streamed(accumulator, rows, random):
    for batch in cut_up(rows, random):
        feed(accumulator, batch, random)
        if random.random() < 0.3:
            getattr(accumulator.compute(), "exact", None)  # Sorts the rows so far.
    return accumulator.compute()


def columns_of(rows):
    return [np.array(column) for column in zip(*rows, strict=True)]


def check_scores(report, y, pred, weight, listed, averaged):
    """Precision, recall and F-beta, per class and averaged."""
    options = {"beta": 2, "sample_weight": weight}
    per_class = sk.precision_recall_fscore_support(
        y, pred, labels=listed, zero_division=np.nan, **options
    )
    ours = [(p.precision, p.recall, p.fbeta(2)) for p in report.per_class.values()]
    assert np.array(ours) == approx(np.transpose(per_class[:3]))
    for name in AVERAGES:
        view = getattr(report, name)
        expected = sk.precision_recall_fscore_support(
            y, pred, labels=averaged, average=name, zero_division=0, **options
        )
        assert np.nan_to_num([view.precision, view.recall, view.fbeta(2)]) == approx(expected[:3])


def check_matrix(report, y, pred, weight, ignored=None):
    options, listed = {"sample_weight": weight}, list(report.classes)
    check_scores(report, y, pred, weight, listed, sorted({*y, *pred} - {ignored}))
    assert report.confusion_matrix == approx(sk.confusion_matrix(y, pred, labels=listed, **options))
    assert (report.n, report.total_weight) == (len(y), approx(weight.sum()))
    supports = [part.support for part in report.per_class.values()]
    assert supports == approx([weight[y == name].sum() for name in listed])
    assert report.accuracy == approx(sk.accuracy_score(y, pred, **options))
    assert report.balanced_accuracy == approx(sk.balanced_accuracy_score(y, pred, **options))
    is_varied = len(set(y)) > 1 and len(set(pred)) > 1
    assert report.mcc == approx(sk.matthews_corrcoef(y, pred, **options) if is_varied else math.nan)
    assert report.kappa == approx(sk.cohen_kappa_score(y, pred, **options))


def ranking_by_brute_force(columns, metric):
    """Each column's value, and the three averages. A column is a list of binary rows."""
    values = [metric(rows) for rows in columns]
    defined = [
        (value, oracles.mass(rows, 1))
        for value, rows in zip(values, columns, strict=True)
        if not math.isnan(value)
    ]
    return values, [
        oracles.share(sum(value for value, _ in defined), len(defined)),
        metric([row for rows in columns for row in rows]),
        oracles.share(sum(v * mass for v, mass in defined), sum(mass for _, mass in defined)),
    ]


def views_of(report):
    return [*report.per_class.values(), *(getattr(report, name) for name in AVERAGES)]


def check_ranking(report, columns):
    for name in ("roc_auc", "average_precision"):
        values, averages = ranking_by_brute_force(columns, getattr(oracles, name))
        assert [getattr(view, name) for view in views_of(report)] == approx(values + averages)


def each_label(rows):
    return [[(y[at], score[at], w) for y, score, w in rows] for at in range(3)]


def one_against_the_rest(rows, classes):
    return [[(int(y == at), score[at], w) for y, score, w in rows] for at in classes]


@pytest.mark.parametrize(
    ("classes", "ignored", "limits"),
    [(None, 2, "tiny limits"), (5, None, "tiny limits"), ([4, 2, 0, 1, 3], 2, "real limits")],
    indirect=["limits"],
)
@given(rows=rows_of(st.integers(0, 4), st.integers(0, 4), weights), random=seeds)
def test_the_matrix_agrees_with_scikit_learn(limits, classes, ignored, rows, random):
    rows = [(0, 1, 1.0), *rows]
    report = streamed(se.ConfusionMatrix(classes, ignore_label=ignored), rows, random)
    check_matrix(report, *columns_of([row for row in rows if row[0] != ignored]), ignored)


@pytest.mark.parametrize(
    ("ignored", "limits"), [(None, "tiny limits"), (1, "real limits")], indirect=["limits"]
)
@given(rows=rows_of(st.integers(0, 3), vectors(probabilities, 4), weights, 15), random=seeds)
def test_multiclass_agrees_with_its_oracles(limits, ignored, rows, random):
    rows = [(0, [0.5] * 4, 1.0), *rows]
    report = streamed(se.MulticlassMetrics(4, top_k=(1, 3), ignore_label=ignored), rows, random)
    rows = [row for row in rows if row[0] != ignored]
    y, score, weight = columns_of(rows)
    check_matrix(report, y, score.argmax(axis=1), weight, ignored)
    check_ranking(report, one_against_the_rest(rows, report.classes))
    for k, share in report.top_k_accuracy.items():
        # scikit-learn gives ties to the last column, so it gets the columns in reverse.
        options = {"k": k, "labels": range(4), "sample_weight": weight}
        assert share == approx(sk.top_k_accuracy_score(3 - y, score[:, ::-1], **options))


@given(
    rows=rows_of(vectors(st.integers(0, 1), 3), vectors(probabilities, 3), weights, 20),
    random=seeds,
)
def test_multilabel_agrees_with_its_oracles(tiny_limits, rows, random):
    rows = [([1, 1, 1], [0.5] * 3, 1.0), ([0, 0, 0], [0.25] * 3, 1.0), *rows]
    report = streamed(se.MultilabelMetrics(3), rows, random)
    y, score, weight = columns_of(rows)
    check_scores(report, y, score >= 0.5, weight, None, None)
    assert report.accuracy == approx(sk.accuracy_score(y, score >= 0.5, sample_weight=weight))
    assert report.hamming_loss == approx(sk.hamming_loss(y, score >= 0.5, sample_weight=weight))
    check_ranking(report, each_label(rows))


@given(
    rows=rows_of(vectors(st.integers(-1, 1), 3), vectors(probabilities, 3), None, 20), random=seeds
)
def test_each_label_is_a_binary_task(limits, rows, random):
    report = streamed(se.MultilabelMetrics(3, ignore_label=-1), rows, random)
    for at, part in report.per_class.items():
        alone = feed(se.BinaryMetrics(ignore_label=-1), [(y[at], s[at], w) for y, s, w in rows])
        assert part.to_dict() == close(alone.compute().to_dict())
        assert type(part.tp) is type(alone.compute().tp)
        np.testing.assert_equal(part.roc_curve(), alone.compute().roc_curve())


def precise_log_odds(logits):
    with localcontext(prec=60):
        exact = list(map(Decimal, logits))
        rivals = (exact[:at] + exact[at + 1 :] for at in range(len(exact)))
        return [
            float(own - sum(map(Decimal.exp, rest)).ln())
            for own, rest in zip(exact, rivals, strict=True)
        ]


@given(logits=st.lists(st.floats(-2000, 2000) | st.floats(-3, 3), min_size=2, max_size=12))
def test_logits_are_ranked_by_their_log_odds(logits):
    report = updated(se.MulticlassMetrics(len(logits), logits=True), 0, logits).compute()
    ours = [part.pr_curve().thresholds.item() for part in report.per_class.values()]
    assert ours == pytest.approx(precise_log_odds(logits), rel=1e-14, abs=1e-14)


@pytest.mark.filterwarnings("ignore::streameval.ScoreScaleWarning")
@pytest.mark.parametrize("task", ["multiclass", "multilabel"])
@given(data=st.data(), weight=st.sampled_from([st.just(1.0), wild_weights]), random=seeds)
def test_bounds_hold_for_every_class_and_average(task, weight, data, random):
    # The last column has few scores, so that exact and binned classes are pooled.
    score = st.tuples(spread_scores, spread_scores, st.sampled_from([0.2, 0.5, 0.6])).map(list)
    y = st.integers(0, 2) if task == "multiclass" else vectors(st.integers(0, 1), 3)
    rows = data.draw(rows_of(y, score, weight, 20))
    rows += [(data.draw(y), [step / 20, random.random(), 0.5], 1.0) for step in range(17)]
    if task == "multiclass":
        capped, columns = se.MulticlassMetrics(3, max_bins=16), one_against_the_rest(rows, range(3))
    else:
        capped, columns = se.MultilabelMetrics(3, max_bins=16), each_label(rows)
    report = streamed(capped, rows, random)
    assert (report.exact, report.per_class[2].exact) == (False, True)
    assert se.from_bytes(capped.to_bytes()) == capped
    for name in ("roc_auc", "average_precision"):
        values, averages = ranking_by_brute_force(columns, getattr(oracles, name))
        for view, exact in zip(views_of(report), values + averages, strict=True):
            low, high = getattr(view, f"{name}_bounds")
            if math.isnan(exact) or view is report.per_class[2]:
                assert (low, high) == approx([exact, exact])
            else:
                assert low <= exact <= high
                assert low <= getattr(view, name) <= high


def test_a_long_stream_agrees_with_scikit_learn_and_narrow_bounds():
    rng = np.random.default_rng(0)
    y, logits = rng.integers(4, size=36_000), rng.normal(size=(36_000, 4))
    logits[np.arange(len(y)), y] += 1
    score = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    exact, capped = (se.MulticlassMetrics(4, logits=True, max_bins=cap) for cap in (None, 1024))
    for batch in np.array_split(np.arange(len(y)), 30):
        exact.update(y[batch], logits[batch])
        capped.update(y[batch], logits[batch])
    assert capped.nbytes < exact.nbytes / 3
    check_matrix(exact.compute(), y, score.argmax(axis=1), np.ones(len(y)))
    for name in AVERAGES:
        expected = sk.roc_auc_score(y, score, multi_class="ovr", average=name)
        assert getattr(exact.compute(), name).roc_auc == approx(expected)
        low, high = getattr(capped.compute(), name).roc_auc_bounds
        assert expected - 4e-3 < low < expected < high < expected + 4e-3
        expected = sk.average_precision_score(np.eye(4)[y], score, average=name)
        assert getattr(exact.compute(), name).average_precision == approx(expected)
