"""`class_axis`, and classes that are declared as a mapping from label to name."""

import numpy as np
import pytest

import streameval as se
from tests.streams import updated

RNG = np.random.default_rng(0)
Y, SCORE = RNG.integers(3, size=(2, 3, 3)), RNG.random((2, 3, 3, 3))  # No axis's length tells.


@pytest.mark.parametrize("axis", [0, 1, 2, 3, -2])
@pytest.mark.parametrize("ranking", [True, False])
@pytest.mark.parametrize("kind", [se.MulticlassMetrics, se.MultilabelMetrics])
def test_any_axis_gives_the_same_results_also_after_saving(kind, ranking, axis):
    y = Y if kind is se.MulticlassMetrics else (SCORE > 0.4)[::-1]
    expected = kind(3, ranking=ranking).evaluate(y, SCORE).to_dict()
    template = kind(3, ranking=ranking, class_axis=axis)
    y, score = (np.moveaxis(a, -1, axis).copy() if a.ndim == 4 else a for a in (y, SCORE))
    join, ids = se.LabelJoin(template.empty(), "1h"), np.arange(18).reshape(Y.shape)
    join.predict(ids, score)
    join = se.from_bytes(join.to_bytes())
    join.label(ids, y)
    for accumulator in (
        join,
        updated(se.Rolling(template, 20), y, score),
        updated(template, y, score),
    ):
        assert se.from_bytes(accumulator.to_bytes()).compute().to_dict() == pytest.approx(expected)


def test_errors_name_the_callers_own_axes():
    metrics, score = se.MulticlassMetrics(3, class_axis=1), np.zeros((2, 3, 4))
    score[1, 2, 3] = np.nan
    with pytest.raises(ValueError, match=r"score\[1, 2, 3\] is nan"):
        metrics.update(np.zeros((2, 4)), score)
    with pytest.raises(ValueError, match=r"shape \(2, 4, 3\), but its axis 1 must have one entry"):
        metrics.update(np.zeros((2, 4)), np.zeros((2, 4, 3)))
    with pytest.raises(TypeError, match="class_axis is None"):
        se.MulticlassMetrics(3, class_axis=None)


def test_rows_carry_the_keys_and_reports_show_the_names():
    id2label = {2: "fox", 0: "cat", 1: "dog"}  # Its keys number the columns, in any order.
    metrics = updated(se.MulticlassMetrics(id2label), [0, 2], [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]])
    assert eval(repr(metrics), vars(se)) == metrics.empty() != se.MulticlassMetrics(3)
    report = se.from_bytes(metrics.to_bytes()).compute()
    assert report.confusion_pairs == {("cat", "cat"): 1, ("fox", "dog"): 1}
    assert report.to_dict()["class/cat/roc_auc"] == 1
    with pytest.raises(ValueError, match="none of the classes, 0 to 2"):
        metrics.update("cat", [0.8, 0.1, 0.1])


def test_names_for_other_keys_and_an_ignored_one():
    matrix = se.ConfusionMatrix({7: "road", 0: "void", 26: "car"}, ignore_label=0)
    rolling = updated(se.Rolling(matrix, 9), [7, 0, 26], [7, 7, 0])
    report = se.from_bytes(rolling.to_bytes()).compute()
    assert (report.classes, report.per_class["road"].f1, report.n) == (("road", "car"), 1, 2)
    assert se.MultilabelMetrics({0: "news", 1: "sport"}).compute().classes == ("news", "sport")
    with pytest.raises(ValueError, match="that name comes twice"):
        se.ConfusionMatrix({0: "crane", 1: "crane"})
