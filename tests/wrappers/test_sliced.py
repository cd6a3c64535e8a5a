"""`Sliced` against an accumulator fed each key's rows alone."""

import hashlib
import json
import math
from fractions import Fraction
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from tests import oracles
from tests.cases import cases, counted
from tests.streams import binary_rows, close, cut_up, feed, probabilities, seeds, updated


def with_keys(rows, random, count):
    return [(*row, {"key": random.randrange(count)}) for row in rows]


@cases(
    "binary capped",
    "matrix found text",
    "multiclass counts",
    "multilabel",
    "Paired matrix found text",
)
@given(data=st.data(), random=seeds, max_slices=st.integers(0, 6))
def test_each_slice_has_all_its_rows_and_other_has_the_rest(case, data, random, max_slices):
    rows = with_keys(data.draw(case.rows), random, 7)
    template = se.Sliced(case.build(), max_slices, keys=[3])
    parts = [template.empty(), template.empty()]
    for batch in cut_up(rows, random):
        feed(random.choice(parts), batch, random).compute()
    report = sum(parts).compute()

    def expected(keys):
        own = [row[:3] for row in rows if row[3]["key"] in keys]
        return feed(case.build(), own).compute()

    filled = {row[3]["key"] for row in counted(rows, case)}
    assert 3 in report
    assert len(report) == min(len(filled | {3}), max(max_slices, 1))
    for key, part in report.items():
        assert part.to_dict() == close(expected([key]).to_dict())
    assert report.other.to_dict() == close(expected(filled - set(report)).to_dict())
    assert report.overall.to_dict() == close(expected(filled).to_dict())
    assert (report.n, report.total_weight) == (report.overall.n, report.overall.total_weight)


@given(rows=binary_rows(scores=probabilities, max_size=120), random=seeds)
def test_group_auc_and_its_bounds(rows, random):
    rows = with_keys(rows, random, 3)
    groups = [[row[:3] for row in rows if row[3]["key"] == key and row[2]] for key in range(3)]
    aucs = [(oracles.roc_auc(group), sum(Fraction(row[2]) for row in group)) for group in groups]
    defined = [(auc, weight) for auc, weight in aucs if not math.isnan(auc)]
    expected = float(oracles.share(sum(a * n for a, n in defined), sum(n for _, n in defined)))
    exact, capped = (
        feed(se.Sliced(se.BinaryMetrics(max_bins=bins)), rows).compute() for bins in (None, 16)
    )
    assert exact.group_auc == pytest.approx(expected, nan_ok=True)
    low, high = capped.group_auc_bounds
    assert low - 1e-15 <= expected <= high + 1e-15 if defined else math.isnan(low)


def test_a_flood_of_keys_takes_bounded_memory_and_spares_the_listed():
    sliced, sizes = se.Sliced(se.BinaryMetrics(), max_slices=20, keys=["FR"]), []
    sliced.update([0, 1], [0.25, 0.75], key="FR")
    for start in range(0, 200_000, 5000):
        keys = [f"bot{number}" for number in range(start, start + 5000)]
        sliced.update(np.arange(5000) % 2, np.full(5000, 0.5), key=keys)
        sizes.append(sliced.nbytes)
    report = sliced.compute()
    assert (len(report), report["FR"].roc_auc, report.other.n) == (20, 1, 200_000 - 19)
    assert max(sizes) < 10**6


def test_the_rule_for_slices_is_the_documented_one():
    report = updated(
        se.Sliced(se.BinaryMetrics(), 2), [1] * 6, [1] * 6, key=list("abcdef")
    ).compute()
    by_hash = sorted("abcdef", key=lambda key: hashlib.sha256(f'"{key}"'.encode()).digest())
    assert list(report) == sorted(by_hash[:2])


def test_rows_lie_along_the_first_axis():
    y, score = Random(0).choices([0, 1, 2, -100], k=12), np.random.default_rng(0).random((4, 3, 3))
    y, template = np.reshape(y, (4, 3)), se.MulticlassMetrics(3, ignore_label=-100)
    report = updated(se.Sliced(template), y, score, key=["a", "b", "b", "a"]).compute()
    assert report["b"].to_dict() == updated(template, y[1:3], score[1:3]).compute().to_dict()
    with pytest.raises(ValueError, match=r"key has shape \(3,\), but y has shape \(4, 3\)"):
        updated(se.Sliced(template), y, score, key=["a", "b", "c"])


def test_the_key_of_a_row_that_does_not_count_is_not_checked():
    sliced = se.Sliced(se.BinaryMetrics(ignore_label=9))
    sliced.update([9, 1, 0], [0.1, 0.2, 0.3], sample_weight=[1, 1, 0], key=[None, "a", "b"])
    assert {key: part.n for key, part in sliced.compute().items()} == {"a": 1}


def test_equal_numbers_are_one_key_and_large_ones_stay_apart():
    sliced = se.Sliced(se.BinaryMetrics())
    for key in (True, 1, 1.0, np.int8(1), np.int64(1), [2**63], [2**63 + 1], -1):
        sliced.update(1, 0.5, key=key)
    counts = {key: part.n for key, part in sliced.compute().items()}
    assert counts == {-1: 1, 1: 5, 2**63: 1, 2**63 + 1: 1}


@pytest.mark.parametrize(
    ("y", "columns", "error", "message"),
    [
        ([1, -1], {"key": "US"}, ValueError, r"y\[1\] is -1: a third label"),
        ([1, 0], {"key": ["US", None]}, ValueError, r"key\[1\] is None"),
        ([1, 0], {"key": ["US", math.nan]}, ValueError, r"key\[1\] is nan"),
        ([1, 0], {"key": [1, 2]}, ValueError, r"key\[0\] is 1: text and numbers .* key is 'FR'"),
        ([1, 0], {"key": ["US", b"x"]}, TypeError, r"key\[1\] is b'x'"),
        ([1, 0], {"key": ["US"]}, ValueError, "key has shape"),
        ([1, 0], {}, TypeError, "key= is missing"),
        ([1, 0], {"key": "US", "time": 5}, TypeError, "time= was given"),
    ],
)
def test_a_bad_call_changes_no_slice(y, columns, error, message):
    sliced = updated(se.Sliced(se.BinaryMetrics()), 0, 0.5, key="FR")
    before = sliced.copy()
    with pytest.raises(error, match=message):
        sliced.update(y, [0.5, 0.5], **columns)
    assert sliced == before


@pytest.mark.parametrize(
    ("template", "first", "second", "message"),
    [
        (se.BinaryMetrics(), (0, 0.5, "a"), (-1, 0.5, "b"), "third label"),
        (se.MultilabelMetrics(1), ([0], [0.5], "a"), ([-1], [0.5], "b"), "third label|throughout"),
        (se.ConfusionMatrix(), (1, 1, "a"), ("x", "x", "b"), "cannot be mixed"),
        (se.BinaryMetrics(), (0, 0.5, "1"), (0, 0.5, 1), "cannot be mixed"),
    ],
)
def test_labels_and_keys_must_agree_across_slices(template, first, second, message):
    one, other = (updated(se.Sliced(template), y, s, key=key) for y, s, key in (first, second))
    with pytest.raises(ValueError, match=message):
        one.merge(other)
    with pytest.raises(ValueError, match=message):
        se.from_bytes(one.to_bytes()).update(*second[:2], key=second[2])


def test_a_templates_setting_is_named_and_its_spelling_kept():
    with pytest.raises(ValueError, match=r"template.threshold is 0.5 here, but 0.9 in others"):
        se.Sliced(se.BinaryMetrics()) + se.Sliced(se.BinaryMetrics(threshold=0.9))
    with pytest.raises(ValueError, match="template is 'BinaryMetrics' here, but 'ConfusionMatrix'"):
        se.Sliced(se.BinaryMetrics()) + se.Sliced(se.ConfusionMatrix())
    plain = updated(se.Sliced(se.BinaryMetrics()), 1, 0.9, key="a")
    spelled = updated(se.Sliced(se.BinaryMetrics(pos_label=1, threshold=0.5)), 2, 7, key="a")
    assert (plain + spelled).to_bytes() == (spelled + plain).to_bytes()
    assert updated(plain + spelled, 2, 0.1, key="b").compute().overall.negative.support == 2


def test_names_stay_text_and_collide_with_nothing():
    keys = ["overall", "other", "a/b", "a%2Fb", "<b>", "\x1b[2J", ""]
    report = updated(se.Sliced(se.BinaryMetrics()), [1] * 7, [0.5] * 7, key=keys).compute()
    values = json.loads(json.dumps(report.to_dict(), allow_nan=False))
    assert sum(n for key, n in values.items() if key.startswith("slice/") and key[-2:] == "/n") == 7
    assert (values["overall/n"], values["other/n"]) == (7, 0)
    assert "\x1b" not in str(report)
    assert "&lt;b&gt;" in report._repr_html_()
    with pytest.raises(AttributeError):
        report.overall = None


def test_a_printed_report_of_many_slices_with_classes():
    keys = [*range(70), 69]
    sliced = updated(se.Sliced(se.ConfusionMatrix()), [0] * 71, [0] * 71, key=keys)
    lines = str(sliced.compute()).splitlines()
    assert lines[0] == "71 rows, 70 slices"
    assert lines[62].split() == ["69", "2", *["1.0000"] * 5]
    assert math.isnan(sliced.compute().group_auc)


def test_what_needs_every_slice_is_refused_with_rows_in_other():
    key = {"user": [row // 2 for row in range(20)], "day": 1}
    report = se.Sliced(se.BinaryMetrics(), 3).evaluate([0, 1] * 10, [0.2, 0.7] * 10, key=key)
    for ask in (
        lambda: report.group_auc,
        lambda: report.group_auc_bounds,
        lambda: report.scalars("group_auc"),
        lambda: report.interval("group_auc"),
        lambda: report.by("day"),
        lambda: report.gap("recall"),
        lambda: report._frame_rows(False),  # This is to_frame(), without pandas.
    ):
        with pytest.raises(ValueError, match=r"other has 14 of 20\. Raise max_slices"):
            ask()
    values = report.to_dict()
    assert (values["group_auc"], values["group_auc_bounds/low"]) == (None, None)
    assert "group_auc" not in str(report)


def test_slices_count_in_group_auc_by_their_weight():
    rows = [0, 1, 0, 1], [0.2, 0.7, 0.7, 0.2]
    sliced = se.Sliced(se.BinaryMetrics())
    report = sliced.evaluate(*rows, key=list("aabb"), sample_weight=[9, 9, 1, 1])
    assert report.group_auc_bounds == (0.9, 0.9)


def test_a_slice_with_one_positive_leaves_group_auc_an_interval():
    y, score = [0, 0, 1, 1] * 25 + [0, 0, 1], [0.1, 0.5, 0.4, 0.9] * 25 + [0.1, 0.2, 0.3]
    report = se.Sliced(se.BinaryMetrics()).evaluate(y, score, key=[1] * 100 + [2] * 3)
    low, high = report.interval("group_auc")
    assert 0.6 < low < report.group_auc < high < 0.9


@pytest.mark.parametrize("key", ["FR", {"region": "FR", "version": 2}])
@pytest.mark.parametrize("ranking", [True, False])
def test_a_step_with_one_key_and_one_time_is_as_its_rows_with_theirs(key, ranking):
    y, score = np.array([0, 2, 1]), np.random.default_rng(0).random((3, 3))
    template = se.Sliced(se.MulticlassMetrics(3, ranking=ranking))
    quick, full = (se.TimeWindow(template, 120, 60) for _ in "ab")
    for time in (0, 70, 10, 130):
        quick.update(y, score, key=key, time=time)
        quick.update(1, score[0].tolist(), key=key, time=time)
        full.update([*y, 1], [*score, score[0]], key=key, time=[time] * 4)
    assert quick.to_bytes() == full.to_bytes()
    assert [report.n for _, report in quick.history()] == [4, 4]
