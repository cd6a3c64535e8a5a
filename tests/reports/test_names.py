"""`dir` lists what a report has, and a name that it lacks says what to read instead."""

import pytest

import streameval as se
from tests.reports.kinds import views_in, whole_reports

BINARY, MULTICLASS = se.BinaryMetrics().compute(), se.MulticlassMetrics(3).compute()


@pytest.mark.parametrize(
    ("view", "name", "remedy"),
    [
        (BINARY, "auc", "Read roc_auc"),
        (BINARY, "auroc", "Read roc_auc"),
        (BINARY, "auprc", "Read average_precision"),
        (MULTICLASS, "f1", "macro.f1, micro.f1, weighted.f1 or per_class"),
        (MULTICLASS, "auroc", "macro.roc_auc"),
        (MULTICLASS.macro, "auc", "Read roc_auc"),
        (se.MultilabelMetrics(2).compute(), "precision", "macro.precision"),
        (se.ConfusionMatrix().compute(), "roc_auc", "needs scores"),
        (se.Sliced(se.BinaryMetrics()).compute(), "f1", "report.overall"),
    ],
    ids=lambda value: value if isinstance(value, str) else type(value).__name__,
)
def test_the_error_names_the_remedy(view, name, remedy):
    with pytest.raises(AttributeError, match=f"no attribute '{name}'.*{remedy}"):
        getattr(view, name)
    assert name not in dir(view)


REPORTS = whole_reports()


@pytest.mark.parametrize("kind", REPORTS)
def test_dir_lists_just_the_names_that_can_be_read(kind):
    for path, view in views_in(kind, REPORTS[kind]):
        listed = set(dir(view))
        of_class = {name for name in dir(type(view)) if not name.startswith("_")}
        assert {name for name in listed | of_class if hasattr(view, name)} == listed, path


@pytest.mark.parametrize(
    ("kind", "has", "lacks"),
    [
        ("binary", "f1 roc_auc log_loss at gini_bounds", "auc support"),
        ("binary counts", "f1 tp fbeta exact", "roc_auc log_loss at roc_curve gini_bounds"),
        ("binary off scale", "roc_auc at", "f1 tp fbeta threshold log_loss calibration_curve"),
        ("estimate", "f1 roc_auc", "roc_auc_bounds brier_bounds"),
        ("matrix", "accuracy macro", "f1 roc_auc exact log_loss"),
        ("multiclass off scale", "accuracy macro", "log_loss calibration_error"),
        ("sliced binary counts", "overall gap", "group_auc at"),
        ("slices by column", "overall gap", "group_auc at"),
        ("grouped matrix", "groups", "group_auc defined_groups"),
    ],
)
def test_what_each_kind_has_and_lacks(kind, has, lacks):
    assert set(dir(REPORTS[kind])) & {*has.split(), *lacks.split()} == set(has.split())


def test_a_report_with_gaps_is_of_the_public_class_itself():
    for kind in ("binary counts", "binary off scale", "followed counts"):
        assert type(REPORTS[kind]) is se.BinaryReport


def test_a_grouped_class_at_a_threshold_says_why_it_has_no_interval():
    moved = REPORTS["grouped multiclass"].overall.per_class[0].at(0.3)
    for key in ("f1", "positive/f1", "negative/recall"):
        with pytest.raises(ValueError, match="no interval of 'this class at a threshold'"):
            moved.interval(key)
