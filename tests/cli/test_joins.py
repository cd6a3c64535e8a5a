"""Labels that come apart from their predictions, and cells as real logs leave them."""

import json
from pathlib import Path

import numpy as np
import pytest

import streameval as se
from tests.cli.conftest import as_lines, parquet_bytes
from tests.streams import close

Y = [1, 0, 1, 0, 0, 1, 0, 0]
OLD, NEW = [0.9, 0.4, 0.3, 0.6, 0.1, 0.5, 0.2, 0.7], [0.8, 0.1, 0.7, 0.2, 0.3, 0.35, 0.4, 0.0]
IDS = range(101, 109)
# Of the 15 pairs of a positive and a negative, the models rank so many rightly.
OLD_AUC, NEW_AUC = pytest.approx(10 / 15), pytest.approx(14 / 15)
REPORT = "report", "made", "--labels", "known", "--json"
MONITOR = "monitor", "--json", "--id", "id"


def write(name, **columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    Path(name).write_text("".join(",".join(map(str, row)) + "\n" for row in rows))


def records(**columns):
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def test_labels_in_other_files(run, need):
    rng = np.random.default_rng(0)
    ids = (2**62 + np.arange(500)).tolist()  # As floats, they would all be one.
    score, y, key = rng.random(500), rng.integers(2, size=500), rng.choice(["a", "b"], 500)
    made = [*range(450), 3, 3]
    columns = {"id": [ids[at] for at in made], "score": [*score[:450], 0, 0], "k": key[made]}
    Path("p.parquet").write_bytes(parquet_bytes(need, columns))
    rows = [f" {ids[at]},{y[at]}\n" for at in rng.permutation(np.arange(20, 300))]
    Path("first.csv").write_text("".join(["ID,label\n", *rows]))
    later = [{"id": ids[at], "label": int(y[at])} for at in range(300, 500)]
    Path("second.jsonl").write_bytes(as_lines(*later, {"id": ids[20], "label": int(1 - y[20])}))
    files = "report", "p.parquet", "--labels", "first.csv", "--labels", "second.jsonl"
    options = *files, "--id", "id", "--keep", "first"
    outcome = run(*options, "--by", "k", "--json")
    expected = se.Sliced(se.BinaryMetrics()).evaluate(y[20:450], score[20:450], key=key[20:450])
    made_in = {k: (key[:450] == k).sum() for k in "ab"}
    coverage = {f"slice/{k}/coverage": expected[k].n / made_in[k] for k in "ab"}
    assert outcome.values == close(expected.to_dict() | coverage)
    note = (
        "Joined 430 rows. Unmatched: 20 predictions and 50 labels. "
        "Left out for a repeated id: 2 predictions and 1 label.\n"
    )
    assert (outcome.err, note in run(*options).out, outcome.coverage) == (note, True, 430 / 450)
    Path("first.csv").write_text("id,label\n1,0\n2,x\n")
    assert "first.csv, row 3, column 'label' is 'x'" in run(*options).refusal
    assert "Check --id" in run(*files[:4], *options[6:], "--skip-invalid").refusal


def test_a_label_serves_both_models(run):
    made = {"id": [*IDS, *IDS], "score": OLD + NEW, "model": ["old"] * 8 + ["new"] * 8}
    write("made", **made)
    write("known", id=IDS, label=Y)
    events, labels = records(**made), records(id=IDS, label=Y)
    for outcome in (
        run(*REPORT, "--id", "id", "--by", "model"),
        run(*MONITOR, "--by", "model", stdin=as_lines(*events, *labels)),
        run(*MONITOR, "--by", "model", stdin=as_lines(*events[:8], *labels, *events[8:])),
    ):
        aucs = [outcome.values[f"slice/{model}/roc_auc"] for model in ("old", "new")]
        assert (aucs, outcome.coverage) == ([OLD_AUC, NEW_AUC], 1)
    assert "--by for what tells the models apart" in run(*REPORT, "--id", "id").refusal


def test_repeats_that_disagree_need_a_choice(run):
    write("made", id=IDS, score=OLD)
    write("known", id=[*IDS, *IDS], label=[1 - y for y in Y] + Y)
    assert "labels repeat an id but disagree, such as '101'" in run(*REPORT, "--id", "id").refusal
    assert run(*REPORT, "--id", "id", "--keep", "last").values["roc_auc"] == OLD_AUC
    assert run(*REPORT, "--id", "id", "--keep", "first").values["roc_auc"] == pytest.approx(5 / 15)
    write("known", id=[*IDS, *IDS, *IDS], label=Y + Y + [""] * 8)
    assert run(*REPORT, "--id", "id").values["roc_auc"] == OLD_AUC
    assert "--keep needs --labels" in run("report", "made", "--keep", "last").refusal


def test_a_key_of_several_columns_with_other_names(run):
    # Run together, shop 1 on day 11 would be shop 11 on day 1.
    shops, days = [1, 11] * 4, [11, 1, 1, 11, 2, 2, 3, 3]
    made, known = {"id": shops, "day": days, "score": OLD}, {"shop": shops, "on": days, "label": Y}
    write("made", **made)
    write("known", **known)
    names = "--id", "day", "--label-id", "shop", "--label-id", "on"
    assert run(*REPORT, "--id", "id", *names).values["roc_auc"] == OLD_AUC
    lines = as_lines(*records(**made), *records(**known))
    assert run(*MONITOR, *names, stdin=lines).values["roc_auc"] == OLD_AUC
    assert "--label-id" in run(*REPORT, "--id", "id", *names[:4]).refusal
    assert "Give --label-id the right name" in run(*REPORT, "--id", "id", "--keep", "last").refusal
    assert "Give --id the right name" in run(*REPORT, "--id", "request").refusal
    assert "Give --by the right name" in run(*REPORT, "--id", "id", *names, "--by", "x").refusal


def test_slices_times_and_weights_from_the_labels(run):
    weights, keys, days = [1, 2, 3, 4] * 2, list("aaaabbbb"), ["2026-03-01", "2026-03-02"] * 4
    write("made", id=IDS, score=OLD)
    write("known", id=IDS, label=Y, w=weights, k=keys, t=days)
    write("both", score=OLD, label=Y, w=weights, k=keys, t=days)
    options = "--weight", "w", "--by", "k", "--time", "t", "--every", "1d"
    joined = run(*REPORT, "--id", "id", *options).values
    assert joined == close(run("report", "both", "--json", *options).values)
    assert joined["overall/recall"] == pytest.approx(3 / 6)
    refusal = run(*REPORT, "--id", "id", *options, "--default-label", "0").refusal
    assert "only the labels have" in refusal


def test_a_monitor_refuses_a_weight_on_a_label(run):
    lines = as_lines({"id": 1, "score": 0.9, "w": 1}, {"id": 1, "label": 1, "w": 40})
    assert "a label's line has the --weight 'w'" in run(*MONITOR, "--weight", "w", stdin=lines).err


def test_a_file_of_only_the_positives(run):
    write("made", id=IDS, score=OLD)
    write("known", id=[101, 103, 106], label=["fraud"] * 3)
    options = "--id", "id", "--pos-label", "fraud"
    assert run(*REPORT, *options).coverage == 3 / 8
    outcome = run(*REPORT, *options, "--default-label", "ok")
    assert (outcome.values["roc_auc"], outcome.coverage) == (OLD_AUC, 1)


def test_ids_that_pandas_has_made_floats_of(run, need):
    write("made", id=IDS, score=OLD)
    write("known", id=[float(own) for own in IDS], label=Y)
    assert run(*REPORT, "--id", "id").values["roc_auc"] == OLD_AUC
    Path("known").write_bytes(parquet_bytes(need, {"id": np.array(IDS, float), "label": Y}))
    assert run(*REPORT, "--id", "id").values["roc_auc"] == OLD_AUC
    lines = as_lines(*records(id=IDS, score=OLD), *records(id=[1.0 * n for n in IDS], label=Y))
    assert run(*MONITOR, stdin=lines).values["roc_auc"] == OLD_AUC
    write("known", id=[101, *(f"0{own}" for own in IDS[1:])], label=Y)
    outcome = run(*REPORT, "--id", "id")
    assert outcome.values["n"] == 1
    assert "ids such as '102', '103', '104', and the labels '0102', '0103', '0104'" in outcome.err


def test_an_empty_label_is_pending(report, run, need):
    columns = {"label": [*Y, None, None], "score": [*OLD, 0.99, 0.01]}
    write("table", label=[*Y, "", " "], score=columns["score"])
    lines = as_lines(*records(**columns))
    outcomes = map(report, (Path("table").read_text(), lines, parquet_bytes(need, columns)))
    for outcome in (*outcomes, run("monitor", "--json", stdin=lines)):
        assert (outcome.values["roc_auc"], outcome.coverage) == (OLD_AUC, 0.8)
        assert "invalid" not in outcome.err


def test_whole_numbers_are_one_slice_and_versions_are_not(report):
    write("table", label=Y, score=OLD, v=["2", "2.0", "2", "2.0", "1.1", "1.10", "1.1", "007"])
    values = report(Path("table").read_text(), "--by", "v").values
    rows = {key: value for key, value in values.items() if key.endswith("/n") and "slice/" in key}
    assert rows == {"slice/2/n": 4, "slice/1.1/n": 2, "slice/1.10/n": 1, "slice/007/n": 1}


@pytest.mark.parametrize("kind", ["csv", "json", "parquet"])
def test_equal_twins_are_one_column(report, need, kind):
    rows = list(zip(Y, OLD, Y, strict=True))
    content = {
        "csv": "label,score,label\n" + "".join("{},{},{}\n".format(*row) for row in rows),
        "json": "".join('{{"label": {}, "score": {}, "label": {}}}\n'.format(*r) for r in rows),
        "parquet": parquet_bytes(need, {"LABEL": Y, "score": OLD, "Label": Y}),
    }[kind]
    assert json.loads(report(content).out)["roc_auc"] == OLD_AUC


def test_an_id_is_the_same_when_padded_or_written_as_a_float(run):
    write("made", id=IDS, score=OLD)
    write("known", id=[f"{number}.0 " for number in IDS], label=Y)
    outcome = run(*REPORT, "--id", "id")
    assert (outcome.values["roc_auc"], outcome.coverage) == (OLD_AUC, 1)
