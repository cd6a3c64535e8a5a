"""What the accumulators of several classes or labels accept, and how they refuse the rest."""

import re

import numpy as np
import pytest

import streameval as se
from streameval._inputs import classes as class_limits
from tests.streams import updated

NAMES = ["cat", "dog", "emu"]
Y, SCORE = ["dog", "cat"], [[0.25, 0.5, 0.25], [0.125, 0.125, 0.75]]
MARKS = [[0, 1, 1], [1, 0, 0]]
ROW = [0.2, 0.3, 0.5]
NAN, INF = np.nan, np.inf


def tokens(**settings):
    return se.MulticlassMetrics(3, ignore_label=-100, **settings)


def gaps():
    return se.MultilabelMetrics(2, ignore_label=9)


BAD_CALLS = [
    (tokens(), [0, 3], [ROW, ROW], "y[1] is 3: it is none of the classes, 0 to 2."),
    (tokens(), [-100, -1], [ROW, ROW], "y[1] is -1: it is none of the classes"),
    (tokens(), ["0"], [ROW], "y[0] is '0': it is none of the classes"),
    (tokens(), [0.5], [ROW], "y[0] is 0.5: it looks like a score"),
    (tokens(), [NAN], [ROW], "y[0] is nan: labels must be finite"),
    (tokens(), [0, 1], [0.2, 0.8], "score has shape (2,), but its last axis must have"),
    (tokens(), 0, 0.2, "score has shape (), but its last axis must have"),
    (tokens(), [0, 1, 2], ROW, "y has shape (3,), but score has shape (3,)"),
    (tokens(), np.eye(3), np.eye(3), "of one-hot rows, the argmax"),
    (tokens(), np.zeros((2, 7)), np.zeros((2, 3, 7)), "score has shape (2, 3, 7)"),
    (tokens(), np.zeros((2, 7)), np.zeros((7, 2, 3)), "y has shape (2, 7), but score has"),
    (tokens(), [[-100, 1]], [[[NAN] * 3, [0, 0, NAN]]], "score[0, 1, 2] is nan"),
    (tokens(), 0, [0, -INF, 1], "score[1] is -inf: scores must be finite"),
    (tokens(logits=True), 0, [0, INF, 1], "score[1] is inf: scores must be finite"),
    (tokens(logits=True), [-100, 0], [ROW, [-INF] * 3], "score[1, 0] is -inf: so is the rest"),
    (se.MulticlassMetrics(NAMES), "fox", ROW, "y is 'fox': it is none of the classes, ('cat',"),
    (se.MulticlassMetrics(NAMES), 0, ROW, "y is 0: it is none of the classes"),
    (se.ConfusionMatrix(), [7, 1], [1.0, 0.73], "pred[1] is 0.73: it looks like a score"),
    (se.ConfusionMatrix(), 1, 0.73, "pred is 0.73: it looks like a score"),
    (se.ConfusionMatrix(2), [0, 1], np.float32([0.5, 1]), "pred[0] is 0.5: it looks like a score"),
    (se.ConfusionMatrix(), [0, 1], np.eye(2), "pred has shape (2, 2), but y has shape (2,)"),
    (se.ConfusionMatrix(), ["a", "b"], [0, 1], "pred[0] is 0: text and numbers cannot be mixed"),
    (se.ConfusionMatrix(), [1, "1"], [1, 1], "y[1] is '1': text and numbers cannot be mixed"),
    (updated(se.ConfusionMatrix(), 1, 1), "a", "a", "y is 'a': text and numbers cannot be mixed"),
    (se.ConfusionMatrix(2), np.array([0, 1]), np.array([1, 2]), "pred[1] is 2: it is none"),
    (se.ConfusionMatrix(2), np.array([0, -1]), np.array([1, 1]), "y[1] is -1: it is none"),
    (updated(se.ConfusionMatrix([1, 3]), [1, 3], [1, 3]), [3], [2], "pred[0] is 2: it is none"),
    (gaps(), [0, 1, 1], ROW, "y has shape (3,), but its last axis must have"),
    (gaps(), [[0, 1]] * 2, [[0.1, 0.2]] * 3, "score has shape (3, 2), but y has shape (2, 2)"),
    (gaps(), [[9, 9], [9, 2]], np.zeros((2, 2)), "y[1, 1] is 2: each label's column must hold"),
    (gaps(), [0, -1], [0.1, 0.2], "y[1] is -1: each label's column must hold"),
    (gaps(), [0.1, 0.2], [0, 1], "pass y before score"),
    (gaps(), [[9, 9], [9, 1]], np.full((2, 2), NAN), "score[1, 1] is nan"),
]


@pytest.mark.parametrize(("accumulator", "y", "score", "message"), BAD_CALLS)
def test_a_bad_call_is_named_and_changes_nothing(accumulator, y, score, message):
    before = accumulator.to_bytes()
    with pytest.raises(ValueError, match=re.escape(message)):
        accumulator.update(y, score)
    assert accumulator.to_bytes() == before


def test_multilabel_weights_are_per_row_or_per_cell():
    with pytest.raises(ValueError, match=r"sample_weight has shape \(2, 2\)"):
        se.MultilabelMetrics(3).update(MARKS, SCORE, sample_weight=np.ones((2, 2)))


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"classes": 1}, ValueError, "classes is 1"),
        ({"classes": 10**12}, ValueError, "4,194,304"),
        ({"classes": range(10**12)}, ValueError, "4,194,304"),
        ({"classes": 3.0}, TypeError, "classes is 3.0"),
        ({"classes": True}, TypeError, "classes is True"),
        ({"classes": "abc"}, TypeError, "classes is 'abc'"),
        ({"classes": {"a", "b"}}, TypeError, "in column order"),
        ({"classes": [[0, 1], [2, 3]]}, ValueError, "in column order"),
        ({"classes": [1, True]}, ValueError, "classes[1] is 1: that name comes twice"),
        ({"classes": ["a", 1]}, ValueError, "classes[1] is 1: text and numbers"),
        ({"classes": ["a", None]}, ValueError, "classes[1] is None"),
        ({"classes": 3, "top_k": 4}, ValueError, "top_k is 4"),
        ({"classes": 3, "top_k": [0]}, ValueError, "top_k is [0]"),
        ({"classes": 3, "top_k": [1.5]}, TypeError, "top_k is [1.5]"),
        ({"classes": 3, "top_k": None}, TypeError, "top_k is None"),
    ],
)
def test_bad_settings_are_named(settings, error, message):
    with pytest.raises(error, match=re.escape(message)):
        se.MulticlassMetrics(**settings)


def test_found_classes_have_a_limit(monkeypatch):
    monkeypatch.setattr(class_limits, "MAX_CLASSES", 3)
    matrix = updated(se.ConfusionMatrix(ignore_label=9), [0, 1], [2, 9])
    with pytest.raises(ValueError, match="over 3 classes"):
        matrix.update(3, 0)
    with pytest.raises(ValueError, match="over 3 classes"):
        matrix.merge(updated(matrix.empty(), 3, 3))
    assert matrix.compute().classes == (0, 1, 2)


def test_merges_that_do_not_go_together_are_named():
    with pytest.raises(ValueError, match=r"cannot merge: .* text and numbers"):
        updated(se.ConfusionMatrix(), 1, 1) + updated(se.ConfusionMatrix(), "1", "1")
    with pytest.raises(ValueError, match="third label"):
        updated(gaps(), [0, 1], [0, 1]) + updated(gaps(), [-1, 1], [0, 1])
    with pytest.raises(ValueError, match=r"classes\[20\] is 'u' here, but 'v'"):
        se.ConfusionMatrix([*"abcdefghijklmnopqrstu"]) + se.ConfusionMatrix(
            [*"abcdefghijklmnopqrstv"]
        )
    with pytest.raises(TypeError, match="MultilabelMetrics, not a MulticlassMetrics"):
        se.MulticlassMetrics(2) + se.MultilabelMetrics(2)


def table_of(rows, names=NAMES):
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


FRAMES = {"pandas": "DataFrame", "polars": "DataFrame", "pyarrow": "table"}
COLUMNS = {"pandas": "Series", "polars": "Series", "pyarrow": "array"}


@pytest.mark.parametrize("library", FRAMES)
def test_frames_and_columns_of_lists(need, library):
    frame, column = (getattr(need(library), kinds[library]) for kinds in (FRAMES, COLUMNS))
    multiclass, multilabel = se.MulticlassMetrics(column(NAMES)), se.MultilabelMetrics(NAMES)
    expected = updated(multiclass.empty(), Y, SCORE), updated(multilabel.empty(), MARKS, SCORE)
    for convert in (column, lambda rows: frame(table_of(rows))):
        assert updated(multiclass.empty(), column(Y), convert(SCORE)) == expected[0]
        assert updated(multilabel.empty(), convert(MARKS), convert(SCORE)) == expected[1]
    marks, scores = (
        frame(table_of(np.fliplr(own).tolist(), NAMES[::-1])) for own in (MARKS, SCORE)
    )
    assert updated(multiclass.empty(), Y, scores) == expected[0]
    assert updated(multilabel.empty(), marks, scores) == expected[1]


def test_tensors_with_gradients_and_in_half_precision(need):
    torch, jnp = need("torch"), need("jax.numpy")
    expected = updated(se.MulticlassMetrics(3, logits=True), [1, 0], SCORE)
    logits = torch.tensor(SCORE, dtype=torch.bfloat16, requires_grad=True)
    assert updated(expected.empty(), torch.tensor([[1], [0]]), logits) == expected
    assert updated(expected.empty(), jnp.array([1, 0]), jnp.array(SCORE, jnp.bfloat16)) == expected
    matrix = updated(se.ConfusionMatrix(3), torch.tensor([1, 0]), logits.argmax(-1))
    assert matrix.compute().confusion_pairs == expected.compute().confusion_pairs


def test_a_list_of_arrow_scalars_stays_text(need):
    labels = list(need("pyarrow").array(["a", "b"]))
    assert updated(se.ConfusionMatrix(), labels, labels).compute().classes == ("a", "b")


def test_an_ignored_label_in_the_middle_of_the_classes_leaves_no_gap():
    matrix = se.ConfusionMatrix(4, ignore_label=1)
    report = updated(matrix, [0, 2, 2, 3, 1], [0, 2, 3, 2, 0]).compute()
    assert report.classes == (0, 2, 3)
    assert report.confusion_matrix.tolist() == [[1, 0, 0], [0, 1, 1], [0, 1, 0]]
