"""How reports of several classes or labels print, flatten and stay unchanged."""

import json
import pickle

import numpy as np
import pytest

import streameval as se
from tests.streams import updated


def random_report(classes, rows=3000, **settings):
    rng = np.random.default_rng(0)
    y, logits = rng.integers(classes, size=rows), rng.normal(size=(rows, classes))
    logits[np.arange(rows), y] += 4
    return updated(se.MulticlassMetrics(classes, logits=True, **settings), y, logits).compute()


def test_a_thousand_classes_print_on_one_page():
    report = random_report(1000)
    lines = str(report).splitlines()
    assert len(lines) < 45
    assert "20 classes with the lowest F1. per_class and to_dict() have all 1,000." in str(report)
    start = next(at for at, line in enumerate(lines) if line.startswith("class "))
    shown = [report.per_class[int(line.split()[0])].f1 for line in lines[start + 1 : start + 21]]
    assert shown == np.sort([part.f1 for part in report.per_class.values()])[:20].tolist()


def test_estimates_are_marked_and_bounded():
    report = random_report(3, max_bins=16, top_k=2)
    values, (low, high) = report.to_dict(), report.macro.roc_auc_bounds
    assert values["exact"] is values["class/0/exact"] is False
    assert (values["macro/roc_auc_bounds/low"], values["macro/roc_auc_bounds/high"]) == (low, high)
    assert values["top_k_accuracy/2"] == report.top_k_accuracy[2]
    printed = next(line.split() for line in str(report).splitlines() if " to " in line)
    assert low - 1e-6 < float(printed[1]) <= low < high <= float(printed[3]) < high + 1e-6
    assert "estimates" in str(report)
    assert "estimates" not in str(random_report(3))


def test_no_name_collides_with_another_key():
    names = ["a", "a/positive", "a%2Fpositive", "macro", "", "a/macro"]
    values = updated(se.MultilabelMetrics(names), [1] * 6, [0.9] * 6).compute().to_dict()
    per_label = len(se.BinaryMetrics().compute().to_dict())
    assert sum(key.startswith("class/") for key in values) == len(names) * per_label
    assert values["class/a%2Fpositive/f1"] == 1
    assert json.loads(json.dumps(values, allow_nan=False)) == values


def test_names_stay_text():
    names = ["<script>alert(1)</script>", "\x1b[2Jtwo\nlines", "\ud800", "x" * 1000, " "]
    report = updated(se.ConfusionMatrix([*names, "<b>unused"]), names, names).compute()
    assert all(line.isprintable() and len(line) < 200 for line in str(report).split("\n"))
    assert "<script>" not in report._repr_html_()
    assert report._repr_html_().count("&lt;b&gt;unused") == 4
    assert se.from_bytes(se.ConfusionMatrix(names).to_bytes()).compute().classes == tuple(names)


def test_reports_are_immutable_and_plain():
    report = random_report(3, top_k=1)
    for mapping in (report.per_class, report.top_k_accuracy, report.confusion_pairs):
        with pytest.raises(TypeError):
            mapping[1] = 0
    for view in (report, report.macro, report.per_class[0]):
        with pytest.raises(AttributeError, match="immutable"):
            view.roc_auc = 1
    with pytest.raises(ValueError, match="read-only"):
        report.confusion_matrix[0, 0] = 0
    assert set(map(type, report.to_dict().values())) == {int, float, bool}
    assert pickle.loads(pickle.dumps(report)).to_dict() == report.to_dict()


def test_a_report_of_many_unsorted_batches_pickles():
    metrics = se.MulticlassMetrics(2)
    for _ in range(2000):
        metrics.update([0, 1] * 32, np.random.default_rng(0).random((64, 2)))
    assert pickle.loads(pickle.dumps(metrics.compute())).per_class[0].support == 64_000
