import json
import math

import numpy as np
import pytest

import streameval as se
from tests.streams import report_of


@pytest.fixture
def report():
    return report_of([0, 0, 0, 1, 1], [0.1, 0.4, 0.6, 0.4, 0.8])


def test_it_is_immutable(report):
    for view in (report, report.macro, report.positive):
        for name in ("f1", "average_precision", "anything"):
            with pytest.raises(AttributeError, match="immutable"):
                setattr(view, name, 1)
    for column in (*report.roc_curve(), *report.pr_curve()):
        with pytest.raises(ValueError, match="read-only"):
            column[0] = 1


@pytest.mark.parametrize(("weight", "count_type"), [(None, int), ([2, 1], float)])
def test_scalars_are_plain_numbers(weight, count_type):
    report = report_of(np.array([0, 1]), np.float32([0.25, 0.75]), weight)
    for view in (report, report.at(np.float32(0.1))):
        values = view.to_dict()
        assert {type(value) for value in values.values()} <= {bool, int, float, type(None)}
        assert {type(values[name]) for name in ("tp", "fp", "tn", "fn")} == {count_type}


def test_to_dict_is_flat_json_that_mirrors_the_attributes(report):
    values = report.to_dict()
    assert json.loads(json.dumps(values, allow_nan=False)) == values
    assert {"n", "roc_auc", "mcc", "macro/f1", "negative/support"} <= set(values)
    for key, value in values.items():
        *part, name = key.split("/")
        assert getattr(getattr(report, *part) if part else report, name) == value
    beyond = report.at(math.inf).to_dict()
    assert beyond["threshold"] is beyond["precision"] is None


def test_negative_zero_is_reported_as_zero():
    thresholds = report_of([0, 1], [-0.0, -0.0]).pr_curve().thresholds
    assert not np.signbit(thresholds).any()


def test_the_table_holds_the_numbers(report):
    lines = [line.split() for line in str(report).splitlines()]
    assert lines[0] == ["5", "rows,", "threshold", "0.5"]
    assert ["roc_auc", "0.7500"] in lines
    assert ["negative", "0.6667", "0.6667", "0.6667", "0.5000", "3"] in lines
    assert ["negative", "1", "2"] in lines
    assert "<tr><th>roc_auc</th><td>0.7500</td></tr>" in report._repr_html_()


def test_the_table_says_what_is_undefined_or_left_out():
    text = str(report_of(1, 0.9, 2.5))
    assert "1 row of total weight 2.5" in text
    assert "undefined" in text
    assert "leave out the negative class" in text


def test_the_table_does_not_round_to_perfect():
    report = report_of([0, 0, 1], [0.1, 0.9, 0.8], [1e6, 1, 1])
    lines = [line.split() for line in str(report).splitlines()]
    assert ["roc_auc", ">0.9999"] in lines
    assert ["fpr", "1.0e-06"] in lines
    assert "&gt;0.9999" in report._repr_html_()


def test_fbeta_runs_from_precision_to_recall():
    report = report_of([0, 1, 1, 1], [0.9, 0.9, 0.1, 0.1])
    assert (report.fbeta(0), report.fbeta(1e200)) == (report.precision, report.recall)


@pytest.mark.parametrize(
    ("method", "argument", "kind"),
    [
        ("at", math.nan, ValueError),
        ("at", "0.5", TypeError),
        ("at", None, TypeError),
        ("fbeta", -1, ValueError),
        ("fbeta", math.inf, ValueError),
    ],
)
def test_bad_arguments(report, method, argument, kind):
    with pytest.raises(kind, match=r"^(threshold|beta) is"):
        getattr(report, method)(argument)


@pytest.mark.parametrize("is_grouped", [False, True])
def test_the_negative_class_has_the_intervals_of_the_task_with_its_labels_swapped(is_grouped):
    rng, group = np.random.default_rng(0), np.arange(400) // 10
    y = rng.random(400) < 0.3
    score = (rng.random(40)[group] + y / 2 + rng.random(400) / 5) / 1.7
    more = {"sample_weight": rng.exponential(size=400) ** (1 + y)}
    more |= {"group": group} if is_grouped else {}
    template = se.Grouped(se.BinaryMetrics()) if is_grouped else se.BinaryMetrics()
    own, swapped = template.evaluate(y, score, **more), template.evaluate(~y, 1 - score, **more)
    for key in ("precision", "recall", "f1"):
        assert own.interval(f"negative/{key}") == pytest.approx(swapped.interval(key))
