"""Files and streams that have scores and no labels, against a reference."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import ks_2samp
from sklearn.metrics import roc_auc_score

import streameval as se
from tests.cli.conftest import as_lines

PARTS = "--by", "region", "--time", "t", "--every", "1d"
CLASSES = "--score", "a", "--score", "b,c", "--score", "d"


def table(seed, shift):
    """The second day's scores are shifted. The last column is the binary task's score."""
    rng, number = np.random.default_rng(seed), np.arange(1200)
    logits = rng.normal(size=(1200, 3)) + np.outer(number >= 600, [0, 0, shift])
    truth, (a, b, d) = (logits + rng.gumbel(size=(1200, 3))).argmax(1), softmax(logits, 1).T
    return {
        **{"a": a, "b,c": b, "d": d, "score": d, "label": 1 * (truth == 2)},
        "truth": np.take(CLASSES[1::2], truth),
        **{"region": np.take(["FR", "US"], number % 2), "t": number // 600 * 86_400},
    }


BEFORE, NOW = table(0, 0), table(1, 2)


def records(columns, without=("label", "truth")):
    kept = {name: own.tolist() for name, own in columns.items() if name not in without}
    return [dict(zip(kept, row, strict=True)) for row in zip(*kept.values(), strict=True)]


def write(path, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([rows[0], *map(dict.values, rows)])


@pytest.fixture(autouse=True)
def files(run):
    write("before.csv", records(BEFORE, ()))
    write("labelled.csv", records(NOW, ()))
    write("now.csv", records(NOW))
    for state, options in {"one": (), "many": (*CLASSES, "--label", "truth")}.items():
        assert not run("report", "before.csv", "--by", "region", *options, "--save", state).status


@pytest.mark.parametrize(
    ("state", "options", "start"), [("one", (), ""), ("many", CLASSES, "class/d/")]
)
def test_drift_and_estimates_by_period_and_slice(run, state, options, start):
    compared = "--reference", state
    outputs = "--csv", "out.csv", "--html", "page.html", "--save", "now.state"
    outcome = run("report", "now.csv", *options, *PARTS, *compared, *outputs, "--json")
    assert "only its scores are judged" in outcome.err
    values, is_late, is_french = outcome.values, NOW["t"] > 0, NOW["region"] == "FR"
    for part, now, before in (
        ("overall", ..., ...),
        ("slice/FR", is_french, is_french),
        ("period/1970-01-02/overall", is_late, ...),
        ("period/1970-01-02/slice/FR", is_late & is_french, is_french),
    ):
        ks = ks_2samp(NOW["d"][now], BEFORE["d"][before]).statistic
        assert values[f"{part}/{start}drift/ks"] == pytest.approx(ks)
    auc = values[f"period/1970-01-01/overall/estimate/{'macro/' * bool(start)}roc_auc"]
    assert auc == pytest.approx(roc_auc_score(BEFORE["label"], BEFORE["d"]), abs=0.04)
    assert run("merge", "now.state", *compared, "--json").values == values
    with open("out.csv", encoding="utf-8-sig", newline="") as file:
        drifts = [row for row in csv.DictReader(file) if row["metric"] == "drift/psi"]
    assert len(drifts) == 9 * (4 if start else 1)
    assert "Against the reference" in Path("page.html").read_text(encoding="utf-8")
    gates = "--require", "period/*/drift/psi<0.25"
    gated = run("report", "now.csv", *options, *PARTS, *compared, *gates)
    assert (gated.status, gated.err.count("Failed"), "1970-01-02" in gated.err) == (1, 1, True)
    assert f"{values['period/1970-01-02/overall/drift/psi']:.4f}" in gated.out


@pytest.mark.parametrize(
    ("options", "key"),
    [
        (("--reference", "one"), "roc_auc"),
        (("--reference", "many", "--label", "truth", *CLASSES), "macro/roc_auc"),
    ],
)
def test_with_labels_an_estimate_stands_beside_the_real_value(run, options, key):
    values = run("report", "labelled.csv", *PARTS, *options, "--json").values
    printed = run("report", "labelled.csv", *PARTS, *options, "--html", "page.html").out
    keys = "drift/psi", "drift/ks", key, f"estimate/{key}"
    cells = [f"{values[f'period/1970-01-02/overall/{own}']:.4f}" for own in keys]
    assert " ".join(["1970-01-02", *cells]) in " ".join(printed.split())
    assert "overall/estimate/macro/f1" not in values


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("labelled.csv", "--label", "lable"), "no column 'lable'"),
        (("now.csv", "--label", "label"), "no column 'label'"),
        (("now.csv", "--baseline", "a"), "no column 'label'"),
        (("now.csv", "labelled.csv"), "of labelled.csv have the column 'label', but some of now"),
        (("labelled.csv", "now.csv", "--skip-invalid"), "of labelled.csv have the column 'label'"),
        (("now.csv", "--require", "roc_auc>0.5"), "no key"),
    ],
)
def test_labels_are_never_lost_silently(run, arguments, message):
    assert message in run("report", *arguments, "--reference", "one").refusal


def test_labels_that_start_late_in_a_file_are_not_lost(report):
    lines = as_lines(*[{"score": 0.5}] * 9, {"score": 0.5, "label": 1})
    # In the first batch, a label shows that the others are pending. After it, that is too late.
    outcome = report(lines, "--reference", "one")
    assert "'label'" in outcome.refusal if outcome.status else outcome.coverage == 0.1


def test_a_gate_fails_if_most_rows_were_skipped(run):
    write("bad.csv", records(NOW)[:300] + [records(NOW)[0] | {"score": "?"}] * 300)
    gated = run(
        "report", "bad.csv", "--reference", "one", "--skip-invalid", "--require", "drift/psi<1"
    )
    assert (gated.status, "coverage is only 50" in gated.err) == (1, True)


def test_a_monitor_of_several_classes_resumes_and_sees_drift_before_labels(run, need):
    options = *CLASSES, "--label", "truth", "--id", "id", "--time", "t", "--replay"
    options += "--reference", "many", "--checkpoint", "checkpoint", "--html", "page.html"
    lines = [row | {"id": at} for at, row in enumerate(records(NOW)[600:])]
    assert not run("monitor", *options, stdin=as_lines(*lines[:100])).status
    # Such a checkpoint used to have no scores without labels.
    saved = se.load("checkpoint")
    older = se.LabelJoin(saved.accumulator.empty(), "1h")
    older.predict("x", [1, 0, 0], time=86_400)
    older.save("checkpoint")
    values = json.loads(run("monitor", *options, "--json", stdin=as_lines(*lines)).out)
    share = np.mean(NOW["d"][600:] > np.maximum(NOW["a"], NOW["b,c"])[600:])
    assert (values["join/pending"], values["unlabelled/n"]) == (601, 600)
    assert values["class/d/unlabelled/predicted_rate"] == pytest.approx(share)
    printed = run("monitor", *options).out
    assert f"predicted as d {share:.4f}" in printed
    assert f"accuracy {values['estimate/accuracy']:.4f}" in printed
    registry = need("prometheus_client").CollectorRegistry()
    collector = need("streameval.integrations.prometheus").Collector
    registry.register(
        collector(se.load("checkpoint"), reference=se.load("many"), clock=lambda: 86_400)
    )
    for name, labels, key in (
        ("unlabelled_predicted_rate", {"class": "b,c"}, "class/b,c/unlabelled/predicted_rate"),
        ("drift_psi_upper_bound", {}, "drift/psi_bounds/high"),
        ("estimated_f1", {"average": "macro"}, "estimate/macro/f1"),
    ):
        exported = registry.get_sample_value(f"streameval_{name}", {"scope": "overall", **labels})
        assert exported == values[key]


def test_a_default_label_does_not_stand_in_for_a_whole_column(run):
    Path("scores.csv").write_text("score\n0.9\n")
    run("report", "-", "--save", "earlier", stdin="label,score\n1,0.9\n0,0.2\n")
    outcome = run("report", "scores.csv", "--reference", "earlier", "--default-label", 0)
    assert "there is no column 'label'" in outcome.refusal
