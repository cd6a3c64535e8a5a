"""Known answers for several classes or labels, most of them faults seen in other libraries."""

import math
import sys
from itertools import permutations

import numpy as np
import pytest

import streameval as se
from streameval._metrics.within_rows import log_odds
from tests.streams import updated


def matrix_report(y, pred, *classes, **settings):
    return updated(se.ConfusionMatrix(*classes, **settings), y, pred).compute()


def multiclass_report(y, score, **settings):
    return updated(se.MulticlassMetrics(np.shape(score)[-1], **settings), y, score).compute()


def test_macro_and_micro():
    report = matrix_report([0, 1, 2], [0, 1, 1])
    assert (report.macro.f1, report.macro.precision) == (pytest.approx(5 / 9), 0.5)
    assert report.micro.f1 == 2 / 3
    assert math.isnan(report.per_class[2].precision)


def test_unused_classes_stay_out_of_the_averages():
    report = matrix_report([0, 1, 1], [0, 1, 1], 4)
    assert (report.macro.f1, report.classes) == (1, (0, 1, 2, 3))
    assert "leave out 2 classes (neither seen nor predicted): 2, 3." in str(report)


@pytest.mark.parametrize(
    "report",
    [
        matrix_report([0, 1, 1, 2], [0, 1, 0, 2], ignore_label=0),
        matrix_report([0, 1, 1, 2], [0, 1, 0, 2], 3, ignore_label=0),
        matrix_report([0, 1, 1, 2], [0, 1, 0, 2], [1, 2], ignore_label=0),
        multiclass_report([0, 1, 1, 2], np.eye(3)[[0, 1, 0, 2]], ignore_label=0),
    ],
)
def test_predicting_the_ignored_label_is_a_miss(report):
    assert (report.macro.recall, report.macro.precision, report.accuracy) == (0.75, 1, 2 / 3)
    assert (report.n, report.classes, report.per_class[1].support) == (3, (1, 2), 2)
    assert report.confusion_matrix.tolist() == [[1, 0], [0, 1]]
    assert report.confusion_pairs == {(1, 1): 1, (2, 2): 1}
    assert "ignore_label count as misses: 1." in str(report)


def test_an_absent_class_has_no_auc():
    report = multiclass_report([0, 1], [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1]])
    np.testing.assert_equal([part.roc_auc for part in report.per_class.values()], [1, 1, np.nan])
    assert report.macro.roc_auc == report.weighted.roc_auc == report.macro.average_precision == 1
    assert "roc_auc leave out 1 class (undefined there): 2." in str(report)


@pytest.mark.parametrize("dtype", [np.uint8, np.int8, np.uint64, np.float16])
@pytest.mark.parametrize("classes", [20, None])
def test_narrow_labels_do_not_overflow(dtype, classes):
    matrix, labels = se.ConfusionMatrix(classes), np.arange(20).astype(dtype)
    for batch in (labels, labels[19:]):
        matrix.update(batch, batch)
    np.testing.assert_equal(matrix.compute().confusion_matrix, np.diag([1] * 19 + [2]))


def test_more_classes_than_a_byte_holds():
    report = multiclass_report(np.arange(300), np.eye(300))
    assert report.macro.roc_auc == report.macro.average_precision == report.accuracy == 1


@pytest.mark.parametrize(
    ("rows", "classes", "dtype"), [(1000, 3, np.float64), (300, 37, np.float32)]
)
def test_logits_give_one_state_in_any_batches_and_layout(rows, classes, dtype):
    rng = np.random.default_rng(0)
    y, logits = rng.integers(classes, size=rows), rng.normal(0, 5, (rows, classes)).astype(dtype)
    whole, fortran, single = (se.MulticlassMetrics(classes, logits=True) for _ in range(3))
    whole.update(y, logits)
    fortran.update(y, np.asfortranarray(logits))
    for event in zip(y, np.asfortranarray(logits), strict=True):
        single.update(*event)
    assert whole == fortran == single


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_log_odds_round_alike_with_more_classes_than_numpy_buffers(dtype):
    logits = np.random.default_rng(0).normal(0, 5, (3, 9000)).astype(dtype)
    best, fortran = logits.argmax(1), np.asfortranarray(logits)
    by_row = [log_odds(fortran[at : at + 1], best[at : at + 1]) for at in range(3)]
    for other in (log_odds(fortran, best), np.concatenate(by_row)):
        np.testing.assert_array_equal(other, log_odds(logits, best))


@pytest.mark.parametrize("scale", [1, 100, 1e300])
def test_logits_never_saturate(scale):
    logits = [[0, gap * scale] for gap in (40, 41, 50, 51)]
    report = multiclass_report([0, 0, 1, 1], logits, logits=True)
    assert [part.roc_auc for part in report.per_class.values()] == [1, 1]


@pytest.mark.parametrize("own", [-1, 0.5, 3, 4])
def test_rows_that_tie_under_the_softmax_stay_tied(own):
    """The class is first or second, and its rivals come in any order and at any offset."""
    rows = [[own, *rivals] for rivals in permutations([3, 0.25, -2, 1.5, 2.75])]
    logits = np.array(rows) + np.arange(len(rows))[:, None]
    for column, order in enumerate(([0, 1, 2, 3, 4, 5], [1, 0, 2, 3, 4, 5])):
        report = multiclass_report(np.arange(len(rows)) % 2, logits[:, order], logits=True)
        assert len(report.per_class[column].pr_curve().thresholds) == 1


def test_masked_classes_rank_lowest():
    logits = [[0, -np.inf, -np.inf], [-1e300, 5, -np.inf], [-np.inf, 1, 2], [1e300, 0, 0]]
    report = multiclass_report([0, 0, 2, 1], logits, logits=True)
    largest = sys.float_info.max
    assert report.per_class[0].pr_curve().thresholds.tolist() == [largest, 1e300, -1e300, -largest]
    assert (report.per_class[0].roc_auc, report.accuracy) == (0.75, 0.5)


def test_tied_columns_go_to_the_first():
    report = multiclass_report([0, 1, 2], np.full((3, 3), 0.25), top_k=[3, 1, 2])
    assert report.confusion_matrix[:, 0].tolist() == [1, 1, 1]
    assert report.top_k_accuracy == {1: 1 / 3, 2: 2 / 3, 3: 1}


def test_token_level_input():
    rng = np.random.default_rng(0)
    y, logits = rng.integers(5, size=(4, 7)), rng.normal(size=(4, 7, 5))
    y[:, 5:], logits[:, 5:] = -100, np.nan
    tokens = updated(se.MulticlassMetrics(5, logits=True, ignore_label=-100), y, logits)
    assert tokens == updated(tokens.empty(), y[:, :5].ravel(), logits[:, :5].reshape(-1, 5))
    assert tokens.compute().n == 20


def test_found_classes_merge():
    first = updated(se.ConfusionMatrix(), ["dog", "cat"], ["dog", "emu"])
    report = (first + updated(first.empty(), ["ant", "dog"], ["dog", "dog"])).compute()
    assert report.classes == ("ant", "cat", "dog", "emu")
    assert report.confusion_pairs == {("ant", "dog"): 1, ("cat", "emu"): 1, ("dog", "dog"): 2}
    assert first.compute().classes == ("cat", "dog", "emu")


def test_one_label_has_many_spellings():
    matrix = se.ConfusionMatrix()
    for label in (True, 1, 1.0, np.uint8(1), np.array([True]), np.array([1.0]), [1]):
        matrix.update(label, label)
    assert repr(dict(matrix.compute().confusion_pairs)) == "{(1, 1): 7}"
    assert se.ConfusionMatrix(3) == se.ConfusionMatrix([0, 1.0, 2]) != se.ConfusionMatrix([1, 0, 2])


def test_large_labels_stay_apart():
    labels = np.array([2**53, 2**53 + 1, 2**63, 2**64 - 1], np.uint64)
    matrix = updated(updated(se.ConfusionMatrix(), labels, labels), np.array([-1]), [-(2**63)])
    assert matrix.compute().classes == (-(2**63), -1, *labels.tolist())


def test_a_vocabulary_takes_memory_for_its_pairs_only():
    words = np.array([f"word{number}" for number in range(50_000)])
    matrix = updated(updated(se.ConfusionMatrix(), words, words), words, np.roll(words, 1))
    report = se.from_bytes(matrix.to_bytes()).compute()
    assert (report.macro.f1, len(report.confusion_pairs)) == (0.5, 100_000)
    assert matrix.nbytes < 10e6
    with pytest.raises(ValueError, match=r"50,000 rows, past the limit.*confusion_pairs"):
        _ = report.confusion_matrix


def test_a_small_weight_survives_beside_a_large_one():
    matrix = updated(se.ConfusionMatrix(), [0, 0, 1], [0, 1, 1], [1e200, 1e-200, 3e-200])
    report = matrix.compute()
    assert report.per_class[1].precision == pytest.approx(0.75)
    assert report.mcc == pytest.approx(math.sqrt(0.75))


@pytest.mark.parametrize(
    ("accumulator", "y", "score"),
    [
        (se.ConfusionMatrix(), 0, 1),
        (se.MulticlassMetrics(2), 0, [0.1, 0.9]),
        (se.MultilabelMetrics(2), [0, 1], [0.1, 0.9]),
    ],
)
def test_counts_stay_exact_up_to_the_limit(accumulator, y, score):
    accumulator = updated(accumulator.empty(), y, score)
    for _ in range(61):
        accumulator.merge(accumulator)
    assert se.from_bytes(updated(accumulator, y, score).to_bytes()).compute().n == 2**61 + 1
    with pytest.raises(ValueError, match="past the limit"):
        accumulator.merge(accumulator)


def test_multilabel_cells_are_ignored_one_by_one():
    y = [[1, -1, 0], [-1, -1, -1], [0, 1, 1]]
    score = [[0.9, None, 0.1], [None, None, None], [0.2, 0.8, 0.3]]
    report = updated(se.MultilabelMetrics(3, ignore_label=-1), y, score).compute()
    assert (report.n, report.accuracy, report.hamming_loss) == (2, 0.5, 0.2)
    assert [part.n for part in report.per_class.values()] == [2, 1, 2]


def test_an_unused_label_stays_out_of_the_averages():
    report = updated(se.MultilabelMetrics(2), [[1, 0], [0, 0]], [[0.9, 0.1], [0.1, 0.1]]).compute()
    assert report.macro.f1 == report.macro.roc_auc == 1


def test_the_multilabel_threshold_is_compared_exactly():
    metrics = updated(se.MultilabelMetrics(1, threshold=0.7), [1], np.float32([0.7]))
    assert (metrics.compute().accuracy, metrics.compute().per_class[0].tp) == (0, 0)


@pytest.mark.parametrize(
    ("build", "y"), [(se.MulticlassMetrics, 0), (se.MultilabelMetrics, [0, 1])]
)
@pytest.mark.parametrize("score", [[-0.1, 0.5], [0.5, 1.1]])
def test_undeclared_logits_have_no_losses(build, y, score):
    metrics = updated(updated(build(2), y, score), y, [0.5, 0.5])
    for same in (metrics, metrics.empty() + metrics, se.from_bytes(metrics.to_bytes())):
        with pytest.raises(ValueError, match="logits=True"):
            same.compute().scalars("class/0/log_loss")
    assert updated(build(2, logits=True), y, score).compute().per_class[0].log_loss > 0


@pytest.mark.parametrize(
    "accumulator",
    [se.ConfusionMatrix(), se.ConfusionMatrix(3), se.MulticlassMetrics(3), se.MultilabelMetrics(3)],
)
def test_no_rows_is_no_error(accumulator):
    report = updated(accumulator, [], []).compute()
    values = report.to_dict()
    assert values["n"] == values["total_weight"] == 0
    assert values["accuracy"] is values["macro/f1"] is values.get("micro/roc_auc") is None
    assert str(report).startswith("0 rows")
