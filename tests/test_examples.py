import csv
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, roc_auc_score

EXAMPLES = Path(__file__).parent.parent / "examples"
PREDICTIONS = "breast_cancer_predictions.csv"


@pytest.fixture
def printed_by(capsys):
    def run(script):
        runpy.run_path(str(script), run_name="__main__")
        return capsys.readouterr().out.splitlines()

    return run


def read_predictions(folder):
    with (folder / PREDICTIONS).open(newline="", encoding="utf-8") as file:
        rows = list(csv.DictReader(file))
    return [row["diagnosis"] == "malignant" for row in rows], [float(row["score"]) for row in rows]


def test_the_quickstart_prints_scikit_learns_values(printed_by):
    y, score = read_predictions(EXAMPLES / "data")
    lines = [line.split() for line in printed_by(EXAMPLES / "quickstart.py")]
    assert lines[1][::3] == ["50", f"{roc_auc_score(y[:50], score[:50]):.4f}"]
    assert ["roc_auc", f"{roc_auc_score(y, score):.4f}"] in lines
    (_, fp), (fn, _) = confusion_matrix(y, np.array(score) >= 0.5)
    (_, cautious_fp), (cautious_fn, _) = confusion_matrix(y, np.array(score) >= 0.1)
    assert " ".join(lines[-1]).endswith(
        f"from {fn} to {cautious_fn}, and false alarms from {fp} to {cautious_fp}."
    )


def test_the_replay_shows_the_one_slice_that_broke(printed_by):
    hours = printed_by(EXAMPLES / "monitor_fraud.py")[1:7]
    assert [line.count("dropped") for line in hours] == [0, 0, 0, 1, 1, 1]
    assert hours[3].split()[1] == "03:00-03:59"
    assert hours[3].endswith("BR dropped")


def test_the_script_makes_the_example_data(printed_by, tmp_path):
    printed_by(shutil.copy(EXAMPLES / "data" / "make_breast_cancer_predictions.py", tmp_path))
    (y, score), (kept_y, kept_score) = map(read_predictions, (tmp_path, EXAMPLES / "data"))
    assert y == kept_y
    assert score == pytest.approx(kept_score, abs=0.01)
