"""`Paired`: its report, what it refuses, its memory, and its place inside the other wrappers."""

import pickle
from collections import Counter
from itertools import cycle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from streameval._state.joint import PairCells
from tests.streams import close, updated

RNG = np.random.default_rng(0)
Y = RNG.integers(3, size=120)
OWN, THEIRS = (np.eye(3)[Y] * gap + RNG.normal(size=(120, 3)) for gap in (2, -1))
WORDS = np.array(["ant", "bee", "?", "cat"])
TASKS = {
    "binary": (se.BinaryMetrics(logits=True), Y == 0, OWN[:, 0], THEIRS[:, 0]),
    "capped": (se.BinaryMetrics(logits=True, max_bins=16), Y == 0, OWN[:, 0], THEIRS[:, 0]),
    "counts": (se.BinaryMetrics(logits=True, ranking=False), Y == 0, OWN[:, 0], THEIRS[:, 0]),
    "found": (
        se.ConfusionMatrix(ignore_label="?"),
        *(WORDS[codes] for codes in (Y, OWN.argmax(1), THEIRS.argmax(1) + 1)),
    ),
    "hashes": (
        se.ConfusionMatrix(),
        *(codes.astype(np.uint64) + 2**63 for codes in (Y, OWN.argmax(1), THEIRS.argmax(1))),
    ),
    "named": (
        se.MulticlassMetrics(dict(enumerate("zyx")), logits=True, ignore_label=1),
        Y,
        OWN,
        THEIRS,
    ),
    "class counts": (se.MulticlassMetrics(3, logits=True, top_k=2, ranking=False), Y, OWN, THEIRS),
}
every_task = pytest.mark.parametrize(("template", "y", "own", "theirs"), TASKS.values(), ids=TASKS)


@every_task
def test_each_model_has_the_templates_report(template, y, own, theirs):
    report = se.Paired(template).evaluate(y, own, baseline=theirs)
    values = report.to_dict()
    for name, output in (("model", own), ("baseline", theirs)):
        expected = template.evaluate(y, output)
        assert type(getattr(report, name)) is type(expected)
        assert {key: values[f"{name}/{key}"] for key in expected.to_dict()} == expected.to_dict()
    keys = [f"difference/accuracy{part}" for part in ("", "/low", "/high", "/p_value")]
    assert [values[key] for key in keys] == list(report.difference("accuracy"))
    assert report.scalars(*keys) == {key: values[key] for key in keys}
    assert values["difference/accuracy"] == report.model.accuracy - report.baseline.accuracy
    assert pickle.loads(pickle.dumps(report)).to_dict() == values


@every_task
def test_the_page_says_who_is_ahead(template, y, own, theirs):
    def verdict(score, baseline, **keywords):
        return str(se.Paired(template).evaluate(y, score, baseline=baseline, **keywords))

    assert "the model is ahead of the baseline" in verdict(own, theirs)
    assert "the baseline is ahead of the model" in verdict(theirs, own)
    assert "cannot tell which" in verdict(own, own)
    assert "the model is ahead" in verdict(own, theirs, sample_weight=1e-3)
    assert "cannot tell which" in str(se.Paired(template).compute())


@every_task
def test_identical_models_do_not_differ(template, y, own, theirs):
    report = se.Paired(template).evaluate(y, own, baseline=own)
    for key in (*report._main_metrics, "balanced_accuracy", "weighted/iou"):
        value, low, high, p_value = report.difference(key)
        assert (value, p_value) == (0, 1)
        if key in ("roc_auc", "average_precision") and not report.model.exact:
            assert low == -high < 0  # The bins leave each model's value open.
        else:
            assert low == high == 0


def test_a_model_that_wins_on_every_row_needs_enough_rows():
    def p_value(rows):
        y = np.arange(rows) % 2
        return (
            se.Paired(se.BinaryMetrics())
            .evaluate(y, y, baseline=1 - y)
            .difference("roc_auc")
            .p_value
        )

    assert p_value(4) > 0.1 > 1e-6 > p_value(100)
    assert p_value(2) >= 0.5


@pytest.mark.parametrize(("name", "weight"), [*zip(TASKS, cycle([None, 0.5])), ("binary", 0.5)])
def test_inside_every_wrapper_and_through_a_file(name, weight):
    template, y, own, theirs = TASKS[name]

    def reloaded(accumulator):
        assert se.from_bytes(accumulator.to_bytes()) == accumulator
        return se.from_bytes(accumulator.to_bytes())

    paired, ids = se.Paired(template), np.arange(120)
    keys, columns = ids % 2, {"baseline": theirs, "sample_weight": weight}
    expected = se.Sliced(paired).evaluate(y, own, key=keys, **columns)
    odd = paired.evaluate(y[1::2], own[1::2], baseline=theirs[1::2], sample_weight=weight)
    assert expected[1].to_dict() == close(odd.to_dict())
    assert expected.overall.to_dict() == close(paired.evaluate(y, own, **columns).to_dict())
    leading = "roc_auc" if hasattr(odd.model, "roc_auc") else "accuracy"
    assert f"Overall, on {leading}, the model is ahead of the baseline," in str(expected)

    rolling = updated(se.Rolling(se.Sliced(paired), expected.n), y, theirs, baseline=own, key=0)
    rolling.update(y, own, key=keys, **columns)
    assert reloaded(rolling).compute().to_dict() == close(expected.to_dict())

    join = se.LabelJoin(se.TimeWindow(se.Sliced(paired), 180, 60), max_wait=200)
    join.predict(
        ids[1:], own[1:], baseline=theirs[1:], key=keys[1:], time=ids[1:], sample_weight=weight
    )
    join.label(ids[60:], y[60:])
    join.predict(0, own[0], baseline=theirs[0], key=0, time=0, sample_weight=weight)
    join = reloaded(join)
    join.label(0, y[0])
    join.label(ids[1:60], y[1:60])
    assert reloaded(join).compute().to_dict() == close(expected.to_dict())


@every_task
def test_a_bad_baseline_is_named_and_adds_nothing(template, y, own, theirs):
    bad = theirs.astype(object)
    bad[Y.argmin()] = None
    for accumulator in (se.Paired(template), se.Rolling(se.Paired(template), 9)):
        with pytest.raises(ValueError, match=rf"^baseline\[{Y.argmin()}"):
            accumulator.update(y, own, baseline=bad)
        with pytest.raises(ValueError, match="baseline has shape"):
            accumulator.update(y, own, baseline=theirs[1:])
        with pytest.raises(TypeError, match="baseline"):
            accumulator.update(y, own)
        assert accumulator == accumulator.empty()
    with pytest.raises(ValueError, match=r"^baseline\["):
        se.LabelJoin(se.Paired(template), 9).predict(range(120), own, baseline=bad)


@pytest.mark.parametrize(
    ("name", "metric"),
    [
        ("binary", "ks"),
        ("counts", "log_loss"),
        ("named", "log_loss"),
        ("binary", "tp"),
        ("counts", "roc_auc"),
        ("named", "macro/roc_auc"),
        ("found", "kappa"),
    ],
)
def test_any_other_metric_is_refused_by_name(name, metric):
    with pytest.raises(ValueError, match=repr(metric)):
        se.Paired(TASKS[name][0]).compute().difference(metric)


def test_any_other_template_is_refused_by_name():
    binary = se.BinaryMetrics()
    for template in (se.MultilabelMetrics(2), se.Sliced(binary), se.Paired(binary)):
        with pytest.raises(TypeError, match=f"template is a {type(template).__name__}"):
            se.Paired(template)
    with pytest.raises(TypeError, match="baseline= for Paired"):
        se.Sliced(binary).update(1, 0.5, key=1, baseline=0.5)
    with pytest.raises(AttributeError, match=r"report\.model"):
        _ = se.Paired(binary).compute().roc_auc


def test_a_baseline_that_looks_like_probabilities_is_warned_of():
    sliced = se.Sliced(se.Paired(se.BinaryMetrics(logits=True)))
    with pytest.warns(se.ScoreScaleWarning, match="in baseline") as caught:
        sliced.evaluate(Y == 0, OWN[:, 0], baseline=RNG.random(120), key=Y)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize(
    ("template", "draw"),
    [
        (se.BinaryMetrics(max_bins=256), lambda rng: rng.random(20_000)),
        (se.BinaryMetrics(), lambda rng: rng.integers(10, size=20_000) / 10),
        (se.ConfusionMatrix(), lambda rng: rng.integers(10, size=20_000)),
    ],
)
def test_memory_follows_the_pairs_and_not_the_rows(template, draw):
    rng, paired, sizes = np.random.default_rng(0), se.Paired(template), []
    for _ in range(60):
        paired.update(rng.integers(2, size=20_000), draw(rng), baseline=draw(rng))
        sizes.append(paired.nbytes)
    assert sum(sizes[30:]) / 30 < 5e6  # The scores alone would take 20 MB.


@given(st.lists(st.tuples(*[st.sampled_from([0, 1, 2, 2**40, 2**63, 2**64 - 1])] * 2), max_size=30))
def test_pairs_are_summed_as_a_counter_sums_them(pairs):
    for dtype in (np.uint64, np.float64):
        first, second = np.array(pairs, dtype).reshape(-1, 2).T
        summed = PairCells.of(first, second, None).summed()
        counted = sorted(Counter(zip(first.tolist(), second.tolist(), strict=True)).items())
        assert list(zip(*summed[:3], strict=True)) == [(*pair, count) for pair, count in counted]
