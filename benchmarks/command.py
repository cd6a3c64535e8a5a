"""`streameval report` beside a script of pandas and scikit-learn, as whole processes."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv, parquet

from benchmarks.harness import Contender, Result, check, exact_auc, predictions, race, speedup

ROWS = 10**7
WRITERS = {"csv": csv.CSVWriter, "parquet": parquet.ParquetWriter}
PEER = """
import sys
import pandas
from sklearn import metrics

path, wanted = sys.argv[1:]
frame = (pandas.read_csv if path.endswith("csv") else pandas.read_parquet)(path)
print("roc_auc", metrics.roc_auc_score(frame.label, frame.score))
if wanted == "report":
    print(metrics.average_precision_score(frame.label, frame.score))
    print(metrics.precision_recall_fscore_support(frame.label, frame.score >= 0.5))
"""
JOINING_PEER = """
import json, sys
import pandas
from sklearn import metrics

frame = pandas.read_parquet(sys.argv[1]).merge(pandas.read_parquet(sys.argv[2]), on="id")
frame["day"] = frame.made_at.dt.floor("D")
values = {}
for keys in ([], ["region"], ["day"], ["day", "region"]):
    for key, rows in frame.groupby(keys) if keys else [((), frame)]:
        name = "".join(
            f"slice/{value}/" if column == "region" else f"period/{value.date()}/"
            for column, value in zip(keys, key)
        )
        values[name + "roc_auc"] = metrics.roc_auc_score(rows.label, rows.score)
        scores = metrics.precision_recall_fscore_support(rows.label, rows.score >= 0.5)
        values[name + "precision"], values[name + "recall"] = scores[0][1], scores[1][1]
print(json.dumps(values))
"""
# A child's peak starts at its parent's size, so a small process goes between.
MEASURER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def python(*arguments, stdin=os.devnull):
    command = [sys.executable, *map(str, arguments)]
    with open(stdin, "rb") as file:
        return subprocess.run(
            command, stdin=file, check=True, capture_output=True, text=True
        ).stdout


def _written(path, table, copies=1):
    with WRITERS[path.suffix[1:]](path, table.schema) as writer:
        for _ in range(copies):
            writer.write_table(table)
    return path


def _printed_auc(output):
    return next(float(line.split()[1]) for line in output.splitlines() if line[:7] == "roc_auc")


def measured(*arguments, stdin=os.devnull):
    """The output of Python with those arguments, and its peak memory in bytes."""
    printed = python("-c", MEASURER, sys.executable, *arguments, stdin=stdin)
    output, peak = printed.strip().rsplit("\n", 1)
    return output, int(peak) * (1 if sys.platform == "darwin" else 1024)


def _peak_bytes(path, rows, expected):
    output, peak = measured("-m", "streameval", "report", path, "--max-bins", 65536, "--json")
    check("rows read", json.loads(output)["n"], rows)
    check("the capped AUC", json.loads(output)["roc_auc"], expected, 1e-4)
    return peak


def _rows():
    y, score = predictions(ROWS)
    return pa.table({"label": y, "score": score}), exact_auc(y, score)


def _report(kind, target, target_for_auc=None, headline=None):
    table, expected = _rows()

    def contender(name, tolerance, *arguments):
        return Contender(
            name, lambda: lambda: python(*arguments), expected, tolerance, _printed_auc
        )

    with tempfile.TemporaryDirectory() as folder:
        path = _written(Path(folder, f"rows.{kind.lower()}"), table)
        exact = json.loads(python("-m", "streameval", "report", path, "--json"))
        check("the command's AUC", exact["roc_auc"], expected)
        ours, whole, auc_alone = race(
            contender("streameval", 5e-5, "-m", "streameval", "report", path),
            contender("pandas", 1e-9, "-c", PEER, path, "report"),
            contender("pandas", 1e-9, "-c", PEER, path, "auc"),
        )
    workload, peer = f"`streameval report`, 10M rows of {kind}", "pandas and scikit-learn"
    yield speedup(workload, ours, peer, whole, target)
    yield speedup(workload, ours, f"{peer} (AUC alone)", auc_alone, target_for_auc, headline)


def report_parquet():
    yield from _report("Parquet", 4, 4, "The command, on 10M rows of Parquet")


def report_csv():
    yield from _report("CSV", 2)


def report_memory():
    table, expected = _rows()
    for kind in ("CSV", "Parquet"):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"rows.{kind.lower()}")
            small, large = (
                _peak_bytes(_written(path, table, copies), copies * ROWS, expected)
                for copies in (1, 3)
            )
        yield Result(
            f"`streameval report --max-bins 65536`, peak memory, 10M then 30M rows of {kind}",
            f"{small / 1e6:.0f} MB, then {large / 1e6:.0f} MB",
            "",
            "",
            "500 MB, and within 15%",
            max(small, large) < 500e6 and large < 1.15 * small,
        )


def joined_report():
    y, score = predictions(ROWS)
    rng = np.random.default_rng(1)
    ids, order = rng.permutation(ROWS) * 7919, rng.permutation(ROWS)
    times = np.datetime64("2026-03-01", "s") + np.sort(rng.integers(30 * 86_400, size=ROWS))
    region = pa.array([f"region {number}" for number in range(10)]).take(
        rng.integers(10, size=ROWS)
    )
    is_checked = (times >= np.datetime64("2026-03-30")) & (np.asarray(region) == "region 0")
    expected = exact_auc(y[is_checked], score[is_checked])
    with tempfile.TemporaryDirectory() as folder:
        made = pa.table({"id": ids, "score": score, "made_at": times, "region": region})
        made = _written(Path(folder, "predictions.parquet"), made)
        labels = pa.table({"id": ids[order], "label": y[order]})
        labels = _written(Path(folder, "labels.parquet"), labels)
        report = "-m", "streameval", "report", made, "--labels", labels, "--id", "id", "--json"
        report += "--by", "region", "--time", "made_at", "--every", "1d"

        def contender(name, tolerance, *arguments):
            def answer(output):
                return json.loads(output)["period/2026-03-30/slice/region 0/roc_auc"]

            return Contender(name, lambda: lambda: python(*arguments), expected, tolerance, answer)

        exact, capped, peer = race(
            contender("streameval", 1e-12, *report),
            contender("streameval, capped", 1e-3, *report, "--max-bins", 4096),
            contender("pandas", 1e-9, "-c", JOINING_PEER, made, labels),
        )
        peaks = [measured(*report, *cap)[1] for cap in ([], ["--max-bins", 4096])]
    workload = (
        "`streameval report --labels`, 10M rows in two Parquet files, by 30 days and 10 slices"
    )
    yield speedup(workload, exact, "pandas and scikit-learn", peer, 3)
    yield speedup("the same, with `--max-bins 4096`", capped, "pandas and scikit-learn", peer, 3)
    sizes = "{:.0f} MB, then {:.0f} MB".format(*(peak / 1e6 for peak in peaks))
    yield Result(
        "their peak memory, exact and then capped", sizes, "", "", "1 GB capped", peaks[1] < 1e9
    )
