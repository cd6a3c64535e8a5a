"""The review as an object, and its verdict on every kind of accumulator."""

import json
from itertools import cycle

import numpy as np
import pytest

import streameval as se
from tests.processes import run_python
from tests.review.simulated import ANIMALS, animals, binary, daily, harm, joined
from tests.tasks import ROOT

BINARY, CLASSES = binary(4, rows=60), animals(4, rows=60)
LABELS = BINARY._replace(y=np.c_[BINARY.y, BINARY.y], score=np.c_[BINARY.score, BINARY.score])
TASKS = {
    "binary": (se.BinaryMetrics(), BINARY),
    "capped": (se.BinaryMetrics(max_bins=32), BINARY),
    "counts": (se.BinaryMetrics(ranking=False), BINARY),
    "paired": (se.Paired(se.BinaryMetrics()), BINARY),
    "classes": (se.MulticlassMetrics(ANIMALS), CLASSES),
    "paired classes": (se.Paired(se.MulticlassMetrics(ANIMALS, ranking=False)), CLASSES),
    "matrix": (se.ConfusionMatrix(), CLASSES._replace(score=CLASSES.y)),
    "labels": (se.MultilabelMetrics(2), LABELS),
    "counts of labels": (se.MultilabelMetrics(2, ranking=False), LABELS),
}
WRAPPERS = {
    "plain": lambda task: task.empty(),
    "sliced": se.Sliced,
    "rolling": lambda task: se.Rolling(se.Sliced(task), 500),
    "periods": lambda task: se.Periods(task, "1d"),
    "window": lambda task: se.TimeWindow(se.Sliced(task), "2d", "1d", every="1d"),
}


def as_json(review):
    return json.loads(json.dumps(review.to_dict(), allow_nan=False))


# Each task comes once without times and once with them.
@pytest.mark.parametrize(
    ("task", "wrapper"),
    [
        *zip(TASKS, cycle(["sliced", "plain", "rolling"])),
        *zip(TASKS, cycle(["window", "periods"])),
    ],
)
def test_only_enough_healthy_rows_are_clear(task, wrapper):
    template, rows = TASKS[task]
    accumulator, verdicts = WRAPPERS[wrapper](template), []
    for part in (rows.where(slice(0)), rows.where(slice(1)), rows.where(slice(1, None))):
        baseline = {"baseline": part.score} if "paired" in task else {}
        if len(part.y):
            part.into(accumulator, sample_weight=1 + np.arange(len(part.y)) % 3, **baseline)
        verdicts.append(as_json(se.review(accumulator))["verdict"])
    verdicts.append(se.review(accumulator, reference=accumulator).verdict)
    assert verdicts == ["incomplete", "incomplete", "clear", "clear"]


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_a_join_of_any_wrapper(wrapper):
    join = se.LabelJoin(WRAPPERS[wrapper](se.BinaryMetrics()), "2h")
    assert se.review(join).unchecked == ("There are no rows to judge it by.",)
    assert se.review(joined(join, BINARY)).verdict == "clear"


@pytest.mark.parametrize(
    "path", sorted((ROOT / "tests" / "fixtures").glob("*/*.npz")), ids=lambda path: path.stem
)
def test_a_file_of_an_earlier_release_gets_a_verdict_with_its_reason(path):
    found = as_json(se.review(se.load(path)))
    reasons = {"attention": "findings", "incomplete": "unchecked", "clear": "checked"}
    assert found[reasons[found["verdict"]]]


def test_what_could_not_be_checked_is_never_clear():
    off_scale = BINARY._replace(score=100 * BINARY.score).into(se.BinaryMetrics())
    old = ROOT / "tests" / "fixtures" / "format_1"
    for accumulator, words in (
        (off_scale, "outside [0, 1]"),
        (se.load(old / "weighted.npz"), "No metric was checked"),
        (se.load(old / "distribution.npz"), "No metric was checked"),
        (BINARY.into(se.Sliced(se.BinaryMetrics(), max_slices=2)), "Raise max_slices"),
        (BINARY.into(se.ScoreDistribution()), "no labels, no reference and no periods"),
    ):
        review = se.review(accumulator)
        assert (review.verdict, words in str(review)) == ("incomplete", True), review


def test_a_thin_slice_is_counted_but_leaves_it_clear():
    sliced = BINARY.into(se.Sliced(se.BinaryMetrics()))
    sliced.update([0, 1], [0.9, 0.1], key="IS")
    review = se.review(sliced)
    assert review.verdict == "clear"
    assert "In 1 of 5 slices there are too few rows to tell." in review.unchecked


def test_its_dictionary_and_its_text():
    rows, periods = binary(14, apart=harm(0.3, 2, "FR", 7, 10)), daily()
    key = {"region": rows.key, "tier": np.ones(len(rows.y), int)}
    periods.update(rows.y, rows.score, key=key, time=rows.time)
    review = se.review(periods, title="Fraud <1>")
    (finding,) = as_json(review)["findings"]
    assert list(finding) == list(review.findings[0]._fields)
    assert (finding["slice"], finding["label"]) == (["FR", 1], None)
    assert (finding["start"], finding["end"]) == tuple(
        f"2026-03-{day}T00:00:00+00:00" for day in ("09", "11")
    )
    assert str(review).startswith("Fraud <1>\nAttention: 1 finding.\n- Region FR, tier 1 was worse")


def test_later_rows_do_not_change_it():
    metrics = BINARY.into(se.BinaryMetrics())
    review = se.review(metrics)
    binary(8, apart=-2).into(metrics)
    assert (review.verdict, review.require("roc_auc>0.8", "findings==0")) == ("clear", None)


def test_require_raises_with_each_gate_that_fails():
    review = se.review(binary(4, apart=harm(0, 2, "FR")).into(daily()))
    review.require("slice/UK/roc_auc>0.8", "findings<=1", "period/*/overall/n>0")
    with pytest.raises(AssertionError) as failed:
        review.require("slice/*/roc_auc>0.8", "overall/n>0", "findings==0")
    of_slices, of_findings = str(failed.value).splitlines()
    assert "FR" in of_slices
    assert "Slice FR is worse than the rest" in of_findings
    with pytest.raises(ValueError, match="roc_auk"):
        review.require("roc_auk>0.8")
    with pytest.raises(AssertionError, match="the verdict is incomplete"):
        se.review(se.BinaryMetrics()).require("findings<5")


def test_it_imports_none_of_the_extras():
    code = """
import sys, streameval as se
periods = se.Periods(se.Sliced(se.BinaryMetrics()), "1d")
periods.update([0, 1] * 50, [0.2, 0.8] * 50, key="FR", time=range(0, 1_000_000, 10_000))
se.review(periods, reference=periods)._repr_html_()
periods.compute().to_dict()
print(sys.modules.keys() & {"click", "duckdb", "matplotlib", "pandas", "pyarrow", "rich", "scipy"})
"""
    assert run_python("-c", code).strip() == "set()"


def test_wrong_arguments():
    metrics = BINARY.into(se.BinaryMetrics())
    with pytest.raises(TypeError, match="accumulator"):
        se.review(metrics.compute())
    with pytest.raises(TypeError, match="of the same task"):
        se.review(metrics, reference=CLASSES.into(se.MulticlassMetrics(ANIMALS)))
    with pytest.raises(ValueError, match="reference has no rows"):
        se.review(metrics, reference=metrics.empty())
    with pytest.raises(TypeError, match="now is 'soon'"):
        se.review(metrics, now="soon")
