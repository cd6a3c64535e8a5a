"""What `update` and the constructor accept, and how they refuse the rest."""

import enum
import re
from collections import deque
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

import streameval as se
from tests.streams import filled, report_of

Y, SCORE = [0, 1, 0, 1], [0.25, 0.75, 0.5, 0.5]


class Verdict(enum.StrEnum):
    OK = "ok"
    FRAUD = "fraud"


@pytest.mark.parametrize(
    "convert",
    [
        tuple,
        deque,
        np.ma.array,
        lambda values: np.array(values, np.float16),
        lambda values: np.array(values, np.longdouble),
        lambda values: np.array(values, ">f4"),
        lambda values: np.array(values, object),
        lambda values: np.repeat(values, 2)[::2],
        lambda values: np.reshape(values, (-1, 1)),
        lambda values: list(np.float32(values)),
        lambda values: [Decimal(value) for value in values],
        lambda values: [Fraction(value) for value in values],
    ],
)
@pytest.mark.parametrize("repeats", [1, 200])
def test_equivalent_containers(convert, repeats):
    y, score = Y * repeats, SCORE * repeats
    metrics = filled(y, score)
    metrics.update(convert(y), score)
    metrics.update(y, convert(score))
    assert metrics == filled(y * 3, score * 3)
    assert filled(y, score, convert(score)) == filled(y, score, score)


def test_any_matching_shape_in_any_memory_order():
    y, score = np.reshape(Y, (2, 2)), np.reshape(SCORE, (2, 2))
    assert filled(y, np.asfortranarray(score)) == filled(Y, SCORE)
    assert filled(y, score[..., None], score.tolist()) == filled(Y, SCORE, SCORE)


@pytest.mark.parametrize("one", [1, True, 1.0, np.True_, np.uint16(1), np.float32(1), np.array(1)])
def test_scalars(one):
    metrics = se.BinaryMetrics()
    metrics.update(one, one)
    metrics.update(one, [one], sample_weight=one)
    assert metrics == filled([1, 1], [1.0, 1.0])


@pytest.mark.parametrize(
    ("y", "settings"),
    [
        ([False, True], {}),
        ([-1, 1], {}),
        ([-0.0, 1.0], {}),
        ([1, 0], {"pos_label": False}),
        ([1, 2], {"pos_label": 2.0}),
        ([0.5, 1.5], {"pos_label": 1.5}),
        ([2**60, 2**60 + 1], {"pos_label": 2**60 + 1}),
        (["ok", "fraud"], {"pos_label": np.str_("fraud")}),
        (list(Verdict), {"pos_label": Verdict.FRAUD}),
        (np.array(["ok", "fraud"], np.dtypes.StringDType()), {"pos_label": "fraud"}),
        (np.uint8([156, 1]), {"pos_label": 1, "ignore_label": -100}),
        (np.float16([2048, 1]), {"pos_label": 1, "ignore_label": 2049}),
        (np.array(["o", "f"]), {"pos_label": "f", "ignore_label": "other"}),
        (np.array([False, True]), {"ignore_label": 255}),
    ],
)
def test_label_pairs(y, settings):
    metrics = filled(y, [0.2, 0.8], **settings)
    metrics.update(y, [0.2, 0.8])
    metrics.update(y[0], 0.2)
    report = metrics.compute()
    assert (report.n, report.tn, report.tp) == (5, 3, 2)


@pytest.mark.parametrize("ignored", [-100, -1, "?"])
def test_ignored_rows_go_before_their_checks(ignored):
    metrics = filled([0, ignored, 1], [0.2, None, 0.8], [2, -1, 3], ignore_label=ignored)
    metrics.update(ignored, np.nan)
    assert metrics == filled([0, 1], [0.2, 0.8], [2, 3], ignore_label=ignored)


@pytest.mark.parametrize(
    ("arguments", "kind", "message"),
    [
        ((["ok", "fraud"], [0.1, 0.9]), ValueError, "y[0] is 'ok'"),
        (([0, 1, -1], [0.1] * 3), ValueError, "y[2] is -1: a third label"),
        (([0.3, 0.8], [0, 1]), ValueError, "y[0] is 0.3"),
        (([0.3, 0.8], [0, 1]), ValueError, "pass y before score"),
        (([0, 1, "1"], [0.1] * 3), ValueError, "y[2] is '1': text and numbers"),
        (([0, np.nan], [0.1, 0.2]), ValueError, "y[1] is nan"),
        ((np.ma.array([0, 1], mask=[0, 1]), [0.1, 0.2]), ValueError, "y[1] is None"),
        (([b"a"], [0.1]), TypeError, "y[0] is b'a'"),
        ((np.array([0, 1], "m8[ns]"), [0.1, 0.2]), TypeError, "y[0] is"),
        (([0, 1], [0.1, np.nan]), ValueError, "score[1] is nan"),
        (([0, 1], [np.inf, -np.inf]), ValueError, "score[0] is inf"),
        (([0, 1], [0.1, None]), ValueError, "score[1] is None"),
        (([0, 1], np.ma.array([0.1, 0.2], mask=[0, 1])), ValueError, "score[1] is None"),
        (([[0]], [np.ma.array([0.1], mask=[1])]), ValueError, "score[0, 0] is None"),
        ((1, 10**400), ValueError, "score is 1000"),
        (([0, 1], [0.1, "0.2"]), TypeError, "score[1] is '0.2'"),
        (([0, 1], np.array([0.1, 1j])), TypeError, "score[0] is"),
        (([0, 1], np.array([0, 1], "M8[ns]")), TypeError, "score[0] is"),
        ((1, {True: 0.9, False: 0.1}), TypeError, "score is {"),
        ((1, iter([0.5])), TypeError, "score is <"),
        (([[0, 1], [9, 1]], [[0, 0], [0, np.nan]], [[1, 1], [0, 1]]), ValueError, "score[1, 1] is"),
        (([0, 1], [[0.1], [0.2, 0.3]]), ValueError, "score cannot be read"),
        (([0, 1], [0.1]), ValueError, "score has shape (1,), but y has shape (2,)"),
        (([0, 1], 0.1), ValueError, "score has shape ()"),
        ((1, [0.1, 0.9]), ValueError, "score has shape (2,)"),
        (([0, 1], [[0.1, 0.9]]), ValueError, "score has shape (1, 2)"),
        (([0, 1], np.eye(2)), ValueError, "two-column"),
        (([0, 1], [0.1, 0.2], [1]), ValueError, "sample_weight has shape (1,)"),
        (([0, 1], [0.1, 0.2], [1, np.nan]), ValueError, "sample_weight[1] is nan"),
        ((1, 0.1, np.float32("inf")), ValueError, "sample_weight is inf"),
        ((1, 0.1, 1e300), ValueError, "sample_weight is 1e+300"),
        ((1, 0.1, 10**400), ValueError, "sample_weight is 1000"),
        (([], [], -1), ValueError, "sample_weight is -1"),
        ((1, 0.1, "2"), TypeError, "sample_weight is '2'"),
    ],
)
@pytest.mark.parametrize("earlier", [([], []), (Y, SCORE)], ids=["fresh", "in use"])
def test_refusals_name_the_cause(arguments, kind, message, earlier):
    metrics = filled(*earlier)
    y, score, weight = (*arguments, None)[:3]
    with pytest.raises(kind, match=re.escape(message)):
        metrics.update(y, score, sample_weight=weight)
    assert metrics == filled(*earlier)


@pytest.mark.parametrize("earlier", [([], []), (Y, SCORE)], ids=["fresh", "in use"])
def test_text_labels_ask_for_pos_label(earlier):
    with pytest.raises(ValueError, match="pos_label"):
        filled(*earlier).update(["ok", "fraud"], [0.1, 0.9])


def test_a_misspelt_or_mistyped_pos_label_is_caught():
    with pytest.raises(ValueError, match=r"'fraud': a third label, beside 'Fraud' \(positive\)"):
        filled(["ok", "fraud"], [0.1, 0.9], pos_label="Fraud")
    with pytest.raises(ValueError, match="text and numbers"):
        filled(np.array([1]), [0.9], pos_label="1")
    with pytest.raises(ValueError, match="text and numbers"):
        filled(np.array(["1"]), [0.9], pos_label=1)


def test_a_third_label_is_refused_across_batches_and_merges():
    zero, minus_one = filled(0, 0.1), filled(-1, 0.1)
    assert zero != minus_one
    with pytest.raises(ValueError, match="third label"):
        zero.update(-1, 0.1)
    with pytest.raises(ValueError, match="third label"):
        zero.empty().merge(zero, minus_one)
    with pytest.raises(ValueError, match="third label"):
        (zero.empty() + minus_one).update(0, 0.1)
    zero.reset()
    zero.update(-1, 0.1)
    assert zero == minus_one


def test_messages_keep_users_text_short_and_inert():
    with pytest.raises(ValueError, match=r"^y is '\\x1b") as caught:
        filled("\x1b[2J" + "x" * 10_000, 0.5)
    assert len(str(caught.value)) < 400


def test_a_default_equals_its_value_spelled_out():
    assert se.BinaryMetrics() == se.BinaryMetrics(threshold=0.5, pos_label=True)
    assert se.BinaryMetrics(logits=True) == se.BinaryMetrics(logits=True, threshold=0)
    assert (filled(0, 0.1) + filled(1, 0.9, pos_label=1.0)).compute().roc_auc == 1
    with pytest.raises(ValueError, match="logits is False here, but True"):
        se.BinaryMetrics() + se.BinaryMetrics(logits=True)


def test_integer_scores_take_a_threshold_in_their_units():
    report = report_of([0, 0, 1], np.uint16([580, 700, 810]), threshold=700)
    assert (report.tn, report.fp, report.tp) == (1, 1, 1)


@pytest.mark.parametrize(
    ("name", "value", "kind"),
    [
        ("threshold", np.nan, ValueError),
        ("threshold", np.inf, ValueError),
        ("threshold", "0.5", TypeError),
        ("threshold", True, TypeError),
        ("threshold", [0.5], TypeError),
        ("max_bins", 15, ValueError),
        ("max_bins", 64.0, TypeError),
        ("max_bins", True, TypeError),
        ("logits", "false", TypeError),
        ("pos_label", [1], TypeError),
        ("ignore_label", np.nan, ValueError),
        ("ignore_label", 1, ValueError),
    ],
)
def test_bad_settings(name, value, kind):
    with pytest.raises(kind, match=f"^{name} is "):
        se.BinaryMetrics(**{name: value})
