"""`scalars`, `average`, `iou` and `evaluate`: just the part of a report that is asked for."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import streameval as se
from streameval._state.columns import ColumnSorter
from tests.cases import CASES
from tests.streams import columns_for, feed, updated


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_scalars_are_to_dicts_values_and_evaluate_leaves_the_rows_alone(case):
    accumulator = feed(case.build(), case.sample[:1])
    y, score, _ = map(list, zip(*case.sample, strict=True))
    report = accumulator.evaluate(y, score, **columns_for(accumulator, case.sample))
    assert accumulator == feed(case.build(), case.sample[:1])
    expected = feed(case.build(), case.sample).compute().to_dict()
    for values in (report.scalars(), report.scalars(*expected)):
        assert set(map(type, values.values())) == {float}
        assert {key: v if math.isfinite(v) else None for key, v in values.items()} == expected


def test_scalars_work_out_only_what_is_asked(monkeypatch):
    monkeypatch.delattr(ColumnSorter, "sort")
    report = se.MulticlassMetrics(["a/b", "c"], top_k=1).evaluate("c", [0.1, 0.9])
    values = report.scalars("class/a%2Fb/f1", "macro/iou", "top_k_accuracy/1")
    assert list(values.values()) == pytest.approx([math.nan, 1, 1], nan_ok=True)


@pytest.mark.parametrize(
    ("key", "remedy"),
    [
        ("f1", "macro.f1"),
        ("class/x/f1", "names are"),
        ("macro", "to_dict"),
        ("n/x", "to_dict"),
        ("top_k_accuracy/2", "to_dict"),
    ],
)
def test_an_unknown_key_is_named(key, remedy):
    with pytest.raises(ValueError, match=f"no '{key}'.*{remedy}"):
        se.MulticlassMetrics(2).compute().scalars(key)


@pytest.mark.parametrize("kind", ["macro", "micro", "weighted"])
@given(seed=st.integers(0, 1000), only=st.sets(st.integers(0, 4), min_size=1).map(sorted))
def test_averages_of_some_classes_equal_scikit_learns(kind, seed, only):
    rng = np.random.default_rng(seed)
    y, score = np.append(range(4), rng.integers(4, size=30)), rng.random((34, 5)) * [1, 1, 1, 1, 0]
    predicted, settings = score.argmax(axis=1), {"average": kind, "zero_division": 0}
    ranked = se.MulticlassMetrics(5).evaluate(y, score)
    for report in (ranked, se.ConfusionMatrix().evaluate(y, predicted)):
        assert repr(report.average(kind)) == repr(getattr(report, kind))
        some = report.average(kind, only=only)
        for value, oracle in ((some.f1, sk.f1_score), (some.iou, sk.jaccard_score)):
            assert np.nan_to_num(value) == pytest.approx(
                oracle(y, predicted, labels=only, **settings)
            )
    if len(kept := sorted({0, 1, 2, 3} - set(only))) > 1:
        expected = sk.roc_auc_score(np.eye(5)[y][:, kept], score[:, kept], average=kind)
        assert ranked.average(kind, without=[*only, 4]).roc_auc == pytest.approx(expected)


def test_leaving_a_class_out_is_not_ignoring_it():
    rows = [0, 0, 1, 2], [1, 2, 1, 2]
    assert se.ConfusionMatrix().evaluate(*rows).average("micro", without=0).f1 == 2 / 3
    assert se.ConfusionMatrix(ignore_label=0).evaluate(*rows).micro.f1 == 1
    with pytest.raises(ValueError, match="without has 3, which is none of the classes"):
        se.ConfusionMatrix(3).evaluate(*rows).average("macro", without=[3])
    with pytest.raises(ValueError, match="only has 'O', which is none of the classes"):
        se.ConfusionMatrix().evaluate(*rows).average("macro", only=["O"])


def test_binary_iou():
    report = updated(se.BinaryMetrics(), [0, 1, 1, 1], [0.6, 0.2, 0.7, 0.8]).compute()
    assert (report.iou, report.negative.iou, report.best_threshold("iou")) == (0.5, 0, 0.2)
