"""Streams a model's predictions for 569 breast masses, and watches the metrics settle."""

import csv
from pathlib import Path

import streameval as se

PREDICTIONS = Path(__file__).parent / "data" / "breast_cancer_predictions.csv"

metrics = se.BinaryMetrics(pos_label="malignant")

print("rows  precision  recall  roc_auc")
with PREDICTIONS.open(newline="", encoding="utf-8") as file:
    for count, row in enumerate(csv.DictReader(file), start=1):
        metrics.update(row["diagnosis"], float(row["score"]))
        if count % 50 == 0:
            report = metrics.compute()
            print(
                f"{count:4}  {report.precision:9.4f}  {report.recall:6.4f}  {report.roc_auc:7.4f}"
            )

report = metrics.compute()
print(f"\n{report}\n")

# Any other threshold can be read afterwards, without the rows.
cautious = report.at(0.1)
print(
    f"At threshold 0.1, missed malignancies go from {report.fn} to {cautious.fn}, "
    f"and false alarms from {report.fp} to {cautious.fp}."
)
