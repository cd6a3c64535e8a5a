"""`report` and `merge`: their options and outputs, against the library."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import streameval as se
from tests.cli.conftest import parquet_bytes, posix_only
from tests.streams import close, report_of, updated
from tests.tasks import NAMES, ROOT, TABLE, TASKS, in_one_process

COLUMNS = {name: column for name, column in TABLE.items() if name != "when"}
CLASSES = ["--score", "cat", "--score", "dog", "--score", "emu"]


def write(path, rows=slice(None)):
    cells = zip(*(column[rows].tolist() for column in COLUMNS.values()), strict=True)
    Path(path).write_text("\n".join(",".join(map(str, row)) for row in (COLUMNS, *cells)))
    return path


@pytest.mark.parametrize(
    ("options", "template", "columns"),
    [
        (["--score", "cat"], *TASKS["binary"]),
        (["--score", "cat", "--weight", "quarters", "--max-bins", 64], *TASKS["capped"]),
        (["--label", "animal", "--pred", "guess"], *TASKS["matrix"]),
        (["--label", "animal", *CLASSES], se.MulticlassMetrics(NAMES), TASKS["multiclass"][1]),
        (
            ["--score", "odds", "--logits", "--threshold", 0.3, "--pos-label", 0, "--by", "animal"],
            se.Sliced(se.BinaryMetrics(logits=True, threshold=0.3, pos_label=0)),
            {"y": "label", "score": "odds", "key": "animal"},
        ),
    ],
)
def test_files_and_merged_shards_give_the_librarys_result(run, options, template, columns):
    expected, shards = in_one_process(template, columns), [slice(1000), slice(1000, None)]
    files = [write(f"{number}.csv", rows) for number, rows in enumerate(shards)]
    whole = run("report", *files, *options, "--json")
    assert (whole.values, whole.err) == (close(expected.compute().to_dict()), "")
    for file in files:
        run("report", file, *options, "--save", f"{file}.state")
    merged = run("merge", "0.csv.state", "1.csv.state", "--save", "0.csv.state", "--html", "r.html")
    assert merged.out.startswith(f"{se.review(expected)}\n\n{expected.compute()}")
    assert "95% confidence intervals" in merged.out
    assert se.load("0.csv.state") == expected
    assert "Confusion matrix" in Path("r.html").read_text(encoding="utf-8")


def test_the_printed_intervals(run):
    report = in_one_process(*TASKS["binary"]).compute()
    low, high = report.interval("roc_auc")
    out = run("report", write("a.csv"), "--score", "cat").out
    assert re.search(rf"roc_auc +{report.roc_auc:.4f} +{low:.4f} to {high:.4f}", out)


def test_classes_by_other_names_and_masks(report):
    content = "label,p0,p1\n1.0,-inf,2\n0,1,0\n1,-inf,-inf\n"
    options = ["--score", "p0", "--score", "p1", "--logits"]
    assert "--class" in report(content, *options).refusal
    outcome = report(content, *options, "--class", 0, "--class", 1, "--skip-invalid")
    assert (outcome.values["class/1/support"], outcome.values["accuracy"]) == (1, 1)
    assert "row 4: every class is masked" in outcome.err


def test_predicted_labels(report):
    split = "label,pred\ncat,Cat\ndog,dog\n"
    assert "only among the predictions" in report(split, "--pred", "pred").refusal
    content = "label,pred\ncat,Cat\ne\u0301,\u00e9\nNA,NA\ncat,cat\nlabel,pred\n"
    assert "row 4, column 'label' is 'NA'" in report(content, "--pred", "pred").refusal
    outcome = report(content, "--pred", "pred", "--keep-na", "--skip-invalid")
    assert (outcome.values["n"], outcome.values["accuracy"]) == (4, 3 / 4)
    assert "repeats the header" in outcome.err
    assert "classes look alike, but are counted apart: 'Cat', 'cat'" in outcome.err
    assert "looks like a score" in report("label,p\n1,0.7\n", "--pred", "p").refusal


def test_weights(report):
    content = "label,score,w\n1,0.9,2\n?,,0\n0,0.1,0.5\n"
    expected = report_of([1, 0], [0.9, 0.1], [2, 0.5]).to_dict()
    assert report(content, "--weight", "w").values == expected
    assert "row 5, column 'w' is '-1'" in report(content + "1,1,-1", "--weight", "w").refusal


def test_scores_off_the_scale_are_told_in_the_commands_terms(report):
    outcome = report("label,score\n1,3\n0,-2\n")
    assert (outcome.values["roc_auc"], "--logits" in outcome.err) == (1, True)


@pytest.mark.parametrize(
    ("condition", "status", "message"),
    [
        ("roc_auc>=0.75", 0, ""),
        (" macro/f1 < 1 ", 0, ""),
        ("slice/a/n==2", 0, ""),
        ("group_auc>0.5", 0, ""),
        ("roc_auc>0.75", 1, "Failed: roc_auc>0.75, since it is 0.75."),
        ("slice/b/roc_auc>=0", 1, "undefined"),
        ("slice/absent/roc_auc<=1", 1, "undefined"),
        ("rocauc>=0.8", 2, "Did you mean overall/roc_auc?"),
        ("slice/a/auc>=0.8", 2, "no key"),
        ("roc_auc", 2, "in quotes for the shell"),
        ("roc_auc>=nan", 2, "must look like"),
    ],
)
def test_require(run, condition, status, message):
    content = "label,score,k\n0,0.1,a\n1,0.3,a\n0,0.4,b\n1,0.8,c\n"
    outcome = run("report", "-", "--by", "k", "--require", condition, stdin=content)
    assert (outcome.status, message in outcome.err) == (status, True)
    assert bool(outcome.out) == (status < 2)


def test_an_estimate_passes_only_if_its_bounds_do(run):
    options = "report", write("a.csv"), "--score", "cat", "--max-bins", 16, "--json"
    values = run(*options).values
    assert run(*options, "--require", f"roc_auc>={values['roc_auc_bounds/low']}").status == 0
    failed = run(*options, "--require", f"roc_auc>={values['roc_auc']}")
    assert (failed.status, "only known to be" in failed.err) == (1, True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("report absent.csv", "does not exist"),
        ("report a.csv --pred guess --threshold 0", "--threshold has no meaning with --pred"),
        ("report a.csv --score cat --score dog --pos-label 1", "--pos-label has no meaning"),
        ("report a.csv --score cat --score dog --class 1", "one --class for each"),
        ("report a.csv --score label", "different columns"),
        ("report a.csv --threshold nan", "threshold is nan"),
        ("report a.csv --encoding hex", "no encoding"),
        ("report a.csv --save ./a.csv", "--save would overwrite ./a.csv"),
        ("report a.csv --html nowhere/a.html", "folder does not exist"),
        ("report a.csv --labels a.csv", "--labels and --id go together"),
        ("report a.csv --every 1d", "--time goes together with --every"),
        ("report a.csv --rest", "--rest needs --pos-label"),
        ("report a.csv --time-unit ms", "--time-unit needs --time"),
        ("report a.csv --baseline cat --baseline dog", "one --baseline for each"),
        ("report a.csv --csv a.csv", "--csv would overwrite a.csv"),
        ("merge a.csv", "cannot load 'a.csv': the data is foreign"),
        ("merge one other", "threshold is 0.5 in one, but 0.9 in other"),
        ("merge one matrix", "matrix is a ConfusionMatrix"),
        ("merge one --html one", "would overwrite"),
        ("monitor --port 0 --host=", "it is empty"),
        ("monitor --window soon", "'--window': it is 'soon'"),
        ("monitor --step 7m", "whole number of steps"),
        ("monitor --max-wait 1h", "needs --id"),
        ("monitor --checkpoint one", "cannot resume"),
    ],
)
def test_bad_calls_exit_with_2(run, arguments, message):
    write("a.csv")
    se.BinaryMetrics().save("one")
    se.BinaryMetrics(threshold=0.9).save("other")
    se.ConfusionMatrix().save("matrix")
    assert message in run(*arguments.split()).refusal


def test_merge_takes_what_the_library_saved(run):
    labels = updated(se.MultilabelMetrics(12), np.eye(12), np.eye(12))
    labels.save("labels")
    labels.save("equal by chance")
    merged = run("merge", "labels", "./labels", "equal by chance", "--html", "a.html", "--json")
    assert merged.values == (labels + labels).compute().to_dict()
    assert "./labels: its rows are in labels too" in merged.err
    assert "6 worst labels" in Path("a.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["paired", "paired classes"])
@pytest.mark.parametrize("is_sliced", [False, True])
def test_merge_compares_two_models(run, name, is_sliced):
    template, columns = TASKS[name]
    if is_sliced:
        template, columns = se.Sliced(template), {**columns, "key": "guess"}
    (paired := in_one_process(template, columns)).save("paired.state")
    merged = run("merge", "paired.state", "--html", "r.html")
    assert merged.out.startswith(f"{se.review(paired)}\n\n{paired.compute()}")
    assert "Baseline: 3,001 rows" in merged.out
    assert 'class="verdict' in Path("r.html").read_text(encoding="utf-8")


def test_users_text_stays_text_in_the_terminal(run):
    keys = ["<script>alert(1)</script>", "[bold]$x$", "\x1b[2J", "東京"]
    content = "label,score,k\n" + "".join(f"{y},0.{y + 4},{key}\n" for key in keys for y in (0, 1))
    outcome = run("report", "-", "--by", "k", stdin=content)
    assert (outcome.err, "\x1b" in outcome.out, "[bold]$x$" in outcome.out) == ("", False, True)
    assert "\x1b" not in run("report", "-", stdin="label,score\n1,\x1b[2J").refusal


def test_without_the_extra_it_says_what_to_install():
    program = "import sys; sys.modules['msgspec'] = None; import streameval.__main__ as m; m.main()"
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=False
    )
    assert done.returncode == 2
    assert re.search(r'needs .*msgspec.*pip install "\.\[cli\]"', done.stderr)


def test_plain_parquet_is_read_without_waiting_for_duckdb(run, need):
    Path("p.parquet").write_bytes(parquet_bytes(need, {"label": [1, 0], "score": [0.75, 0.25]}))
    command = [sys.executable, "-X", "importtime", "-m", "streameval", "report", "p.parquet"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert ("pyarrow.parquet" in imports, "duckdb" in imports) == (True, False)


@posix_only
def test_the_manuals_command_that_compares_two_models(run):
    shutil.copytree(ROOT / "examples", "examples")
    manual = (ROOT / "docs" / "comparing.md").read_text(encoding="utf-8")
    block = re.search(r"```sh\n(?:pip install.*?\n)?(.*?)```", manual, re.DOTALL)[1]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    output = subprocess.check_output(["sh", "-ec", block], env=os.environ | {"PATH": path})
    assert "the model is ahead of the baseline" in output.decode()


def test_probabilities_given_as_logits_are_told_in_the_commands_terms(report):
    outcome = report("label,score\n" + "1,0.9\n0,0.2\n" * 50, "--logits")
    assert (outcome.values["accuracy"], "Leave out --logits" in outcome.err) == (0.5, True)


def test_the_version_says_which_core_runs(run):
    core = "compiled" if se.compiled else "not compiled"
    assert run("--version").out == f"streameval, version {se.__version__}, {core}\n"
