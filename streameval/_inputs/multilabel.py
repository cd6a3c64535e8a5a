"""Reads the arguments of a multilabel `update`."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.class_axis import read_class_axis
from streameval._inputs.classes import Declared
from streameval._inputs.column import Column
from streameval._inputs.labels import BinaryLabels, Label, matches
from streameval._inputs.numbers import read_scores
from streameval._inputs.rows import counted_rows

MARKS = BinaryLabels(1, is_declared=False, is_multilabel=True)


class MultilabelRows(NamedTuple):
    """The cells that count, flat and with `y` unchecked, and where they lie in their rows."""

    y: Column
    scores: NDArray[np.floating[Any]]
    weights: NDArray[np.float64] | None
    whole_y: Column  # Those rows, with their ignored cells.
    cells: NDArray[np.intp] | None  # None if no cell is ignored.

    @property
    def shape(self) -> tuple[int, int]:
        return self.whole_y.rows, self.whole_y.width

    def as_grid(self, values: NDArray[Any], ignored: float) -> NDArray[Any]:
        """One value per counted cell, laid out in rows, with `ignored` in the other cells."""
        if self.cells is None:
            return values.reshape(self.shape)
        grid = np.full(self.shape, ignored, values.dtype)
        grid.reshape(-1)[self.cells] = values
        return grid


def read_multilabel_rows(
    y: object, score: object, weight: object, labels: Declared, ignore_label: Label | None
) -> MultilabelRows:
    marks, scores = read_class_axis("y", y, labels), read_class_axis("score", score, labels)
    scores.require_shape_of(marks._replace(has_class_axis=False), "Pass one score per cell of y.")
    marks, scores, weights = counted_rows(marks, scores, weight, ignore_label)
    whole_y, cells = marks, None
    if ignore_label is not None and (is_ignored := matches(marks.values, ignore_label)).any():
        cells = (~is_ignored).nonzero()[0]
        marks, scores = marks.as_cells().keep(cells), scores.as_cells().keep(cells)
    return MultilabelRows(marks, read_scores(scores), weights, whole_y, cells)
