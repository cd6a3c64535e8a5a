"""`streameval report` beside a script of pandas and scikit-learn, as whole processes."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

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
# A child's peak starts at its parent's size, so a small process goes between.
MEASURER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def _python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def _written(path, table, copies=1):
    with WRITERS[path.suffix[1:]](path, table.schema) as writer:
        for _ in range(copies):
            writer.write_table(table)
    return path


def _printed_auc(output):
    return next(float(line.split()[1]) for line in output.splitlines() if line[:7] == "roc_auc")


def _peak_bytes(path, rows, expected):
    report = "-m", "streameval", "report", path, "--max-bins", 65536, "--json"
    output, peak = _python("-c", MEASURER, sys.executable, *report).strip().rsplit("\n", 1)
    check("rows read", json.loads(output)["n"], rows)
    check("the capped AUC", json.loads(output)["roc_auc"], expected, 1e-4)
    return int(peak) * (1 if sys.platform == "darwin" else 1024)


def report_command():
    y, score = predictions(ROWS)
    table, expected = pa.table({"label": y, "score": score}), exact_auc(y, score)

    def contender(name, tolerance, *arguments):
        return Contender(
            name, lambda: lambda: _python(*arguments), expected, tolerance, _printed_auc
        )

    for name, target in (("CSV", 2), ("Parquet", 4)):
        with tempfile.TemporaryDirectory() as folder:
            path = _written(Path(folder, f"rows.{name.lower()}"), table)
            exact = json.loads(_python("-m", "streameval", "report", path, "--json"))
            check("the command's AUC", exact["roc_auc"], expected)
            ours, whole, auc_alone = race(
                contender("streameval", 5e-5, "-m", "streameval", "report", path),
                contender("pandas", 1e-9, "-c", PEER, path, "report"),
                contender("pandas", 1e-9, "-c", PEER, path, "auc"),
            )
            workload = f"`streameval report`, 10M rows of {name}"
            yield speedup(workload, ours, "pandas and scikit-learn", whole, target)
            yield speedup(workload, ours, "the same, for AUC alone,", auc_alone)
            small = _peak_bytes(path, ROWS, expected)
            large = _peak_bytes(_written(path, table, copies=3), 3 * ROWS, expected)
        yield Result(
            f"`streameval report --max-bins 65536`, peak memory, 10M then 30M rows of {name}",
            f"{small / 1e6:.0f} MB, then {large / 1e6:.0f} MB",
            "",
            "",
            "500 MB, and within 15%",
            max(small, large) < 500e6 and large < 1.15 * small,
        )
