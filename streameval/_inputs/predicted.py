"""Reads the arguments of an `update` with predicted labels."""

from streameval._inputs.column import Column
from streameval._inputs.labels import Label
from streameval._inputs.rows import CountedRows, counted_rows


def read_predicted_rows(
    y: Column, pred: Column, weight: object, ignore_label: Label | None
) -> CountedRows:
    pred.require_shape_of(y, "Pass one predicted label per row: of scores, the argmax.")
    return counted_rows(y, pred, weight, ignore_label)
