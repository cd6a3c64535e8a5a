"""Scores outside [0, 1] with no word on their units: what needs their scale is not available."""

import pickle
from functools import partial

import numpy as np
import pytest
from sklearn import metrics as sk

import streameval as se
from tests.streams import updated

Y, PERCENT = [0, 1, 0, 1, 1, 0], np.array([0.2, 0.9, 60, 30, 80, 10])
KEY = list("aabbbb")  # The scores of slice "a" look like probabilities.
SETTINGS = r"logits=True.*threshold="


@pytest.mark.parametrize("ranking", [True, False])
@pytest.mark.parametrize(
    "wrap",
    [lambda own: own, partial(se.Rolling, size=9), partial(se.TimeWindow, span="1h", step="1m")],
)
def test_the_counts_are_left_out_and_the_ranking_stays(wrap, ranking):
    metrics = wrap(se.BinaryMetrics(ranking=ranking))
    for row in zip(Y, PERCENT.tolist(), strict=True):
        metrics.update(*row)
    for report in (metrics.compute(), se.from_bytes(metrics.to_bytes()).compute()):
        for view, name in [(report, "recall"), (report.macro, "f1"), (report.negative, "tp")]:
            with pytest.raises(AttributeError, match=SETTINGS):
                getattr(view, name)
        for call in (report.scalars, report.interval):
            with pytest.raises(ValueError, match=SETTINGS):
                call("accuracy")
        values = report.to_dict()
        assert (values["off_scale"], values["positive/support"]) == (True, 3)
        assert not values.keys() & {"recall", "macro/f1", "tp", "threshold", "log_loss", "mcc"}
        assert "recall" not in str(report)
        assert "outside [0, 1]" in str(report)
        if ranking:
            assert report.roc_auc == pytest.approx(sk.roc_auc_score(Y, PERCENT))
            assert report.at(50).recall == sk.recall_score(Y, PERCENT >= 50)


def test_such_a_report_can_be_pickled():
    report = se.BinaryMetrics().evaluate(Y, PERCENT)
    assert pickle.loads(pickle.dumps(report)).to_dict() == report.to_dict()


def test_a_slice_or_a_pane_is_judged_by_all_the_rows():
    window = se.TimeWindow(se.Sliced(se.Paired(se.BinaryMetrics())), 120, 60, max_future=None)
    window.update(Y, PERCENT / 100, baseline=PERCENT, key=KEY, time=[0, 0, 60, 60, 60, 60])
    for report in (window.compute(), window.history()[0].report):
        assert report["a"].model.recall == 0
        assert not hasattr(report["a"].baseline, "recall")
        assert "difference/recall" not in report["a"].to_dict()
        assert "In the baseline: Some scores lie outside" in str(report)
    sliced = se.Sliced(se.BinaryMetrics()).evaluate(Y, PERCENT, key=KEY)
    assert (hasattr(sliced["a"], "recall"), sliced.at(50)["a"].recall) == (False, 0)


def test_the_other_tasks():
    both = np.column_stack([100 - PERCENT, PERCENT])
    labels = se.MultilabelMetrics(2).evaluate(np.column_stack([Y, Y]), both)
    assert labels.per_class[1].roc_auc == pytest.approx(sk.roc_auc_score(Y, PERCENT))
    assert not labels.to_dict().keys() & {"accuracy", "hamming_loss", "macro/f1", "class/1/recall"}
    classes = se.MulticlassMetrics(2).evaluate(Y, both)
    assert classes.accuracy == sk.accuracy_score(Y, both.argmax(1))
    with pytest.raises(AttributeError, match="logits=True"):
        classes.log_loss  # noqa: B018
    scores = se.ScoreDistribution().evaluate(PERCENT)
    assert (hasattr(scores, "predicted_rate"), scores.quantile(1)) == (False, 80)
    assert not hasattr(scores.estimate(se.BinaryMetrics().evaluate(Y, PERCENT)), "recall")
    assert all("outside [0, 1]" in str(report) for report in (labels, classes, scores))


@pytest.mark.parametrize("rounded", [1 + 2**-10, 1 + 2**-7])
def test_half_precision_may_round_past_1(rounded):
    report = se.BinaryMetrics().evaluate([1, 0, 1], [rounded, -1e-4, 0.25])
    assert (report.recall, report.log_loss) == (0.5, pytest.approx(np.log(4) / 3))
    assert report.calibration_curve().predicted.tolist() == [0, 0.25, 1]


def test_the_mark_of_such_scores_has_no_interval():
    report = se.BinaryMetrics().evaluate(Y, PERCENT)
    with pytest.raises(ValueError, match="no interval of 'off_scale': it describes these rows"):
        report.interval("off_scale")
    _, rows = report._frame_rows(intervals=True)  # This is `to_frame`, without pandas.
    assert (rows["roc_auc"]["low"], rows["roc_auc"]["high"]) == report.interval("roc_auc")


@pytest.mark.parametrize(
    ("template", "y"),
    [(se.BinaryMetrics(), [1, 0]), (se.MultilabelMetrics(2), [1, 0]), (se.MulticlassMetrics(2), 0)],
)
def test_one_such_part_decides_for_a_merge(template, y):
    on, off = (updated(template.empty(), y, score) for score in ([0.9, 0.1], [90, 10]))
    assert "off_scale" not in (on + on).compute().to_dict()
    assert (on + off).compute().to_dict()["off_scale"] is True
    assert (off + on).compute().to_dict()["off_scale"] is True


def test_one_such_event_decides_for_slices_that_are_read_after_each_event():
    sliced, has_recall = se.Sliced(se.BinaryMetrics()), []
    for key, score in zip("ababab", [0.1, 0.9, 0.2, 0.8, 0.3, 70.0], strict=True):
        has_recall.append(hasattr(updated(sliced, 1, score, key=key).compute()["a"], "recall"))
    assert has_recall == [True] * 5 + [False]
