"""A name that a report lacks says what to read instead."""

import pytest

import streameval as se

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
