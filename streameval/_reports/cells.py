"""The intervals that follow from a confusion matrix, of two classes or of many."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval._inputs.labels import Label
from streameval._metrics import counts as metrics
from streameval._metrics import intervals, variances
from streameval._metrics.averages import supports
from streameval._metrics.bounds import Bounds
from streameval._metrics.intervals import Estimate, checked_squares, effective_rows
from streameval._metrics.ranking import Floats
from streameval._state.counts import ClassCounts, Masses, is_present, squares_of
from streameval._state.joint import JointCounts, PairCells
from streameval._state.matrix import Cells, count_cells

# These metrics run from -1 to 1.
SIGNED = ("mcc", "kappa")
_FORMULA_NAMES = {"fpr": "false_positive_rate"}


class NamedCells(NamedTuple):
    """A report's cells. Classes are numbered as in `names`, and a predicted `ignore_label` last."""

    names: Sequence[Label]
    cells: Cells

    def among(self, joint: JointCounts, predicted: Any) -> Cells:
        """This model's side of the joint counts, which may list classes that it does not."""
        places = {name: at for at, name in enumerate(self.names)}
        numbers = np.array([*(places.get(name, len(places)) for name in joint.keys), len(places)])
        return Cells(joint.truth, predicted, joint.masses, joint.squares).renumbered(numbers)

    def influences(self, key: str, cells: Cells) -> Floats:
        """How far a row in each of the given cells moves a metric of the counts."""
        with np.errstate(all="ignore"):
            shares, own = np.zeros((4, len(self.names) + 1)), self.cells
            count_cells(shares, own._replace(masses=own.masses / own.masses.sum(dtype=float)))
            shares[2] = 1 - shares.sum(axis=0)
            return variances.cell_influences(_gradient(key, shares), cells.truth, cells.predicted)

    def row_influences(self, key: str, truth: Any, predicted: Any) -> Floats:
        """How far one unit of each row's weight moves a metric of the counts."""
        rows = Cells(truth.astype(np.intp), predicted.astype(np.intp), truth)
        influences = self.influences("micro/recall" if key == "accuracy" else key, rows)
        return np.asarray(influences / self.cells.masses.sum())

    def effective_rows(self, frequencies: bool) -> float:
        return effective_rows(self.cells.masses, cell_squares(self.cells, frequencies))

    def estimate(self, key: str, value: float, frequencies: bool) -> Estimate:
        if math.isnan(value):
            return intervals.UNDEFINED
        squares = cell_squares(cells := self.cells, frequencies)
        parts, rows = variances.by_true_class(self.influences(key, cells), cells, squares)
        variance, is_signed = sum(parts), key in SIGNED
        if is_signed:
            value, variance = (value + 1) / 2, variance / 4
        fewest = self.effective_rows(frequencies) if key.startswith("micro/") else min(rows)
        estimate = intervals.like_a_share(value, Bounds(value, value), variance, fewest)
        return estimate.signed() if is_signed else estimate


def cell_squares(cells: Cells | PairCells, frequencies: bool) -> Masses:
    squares = squares_of(*cells[2:]) if cells.masses.dtype.kind == "f" else None
    return np.asarray(checked_squares(cells.masses, squares, frequencies))


def _gradient(key: str, shares: ClassCounts) -> ClassCounts:
    """How the metric moves with each count. The last column is no class, but can be predicted."""
    if key in SIGNED:
        return variances.agreement_gradient(key, shares)
    key, is_fbeta, beta = ("occurring/recall" if key == "balanced_accuracy" else key).partition(
        "fbeta/"
    )
    kind, _, name = key.rpartition("/")
    formula = (
        metrics.f_beta(float(beta))
        if is_fbeta
        else getattr(metrics, _FORMULA_NAMES.get(name, name))
    )
    classes = shares[:, :-1]
    if kind == "micro":
        pooled = variances.mean_share_gradient(formula, classes.sum(axis=1, keepdims=True), 1)
        gradient = np.broadcast_to(pooled, classes.shape)
    elif kind == "weighted":
        gradient = variances.support_gradient(formula, classes, supports(classes))
    else:
        # A binary report lists its positive class first, and has that class's shares as its own.
        only = np.arange(classes.shape[1]) == (kind == "negative")
        members = {"macro": is_present(classes), "occurring": supports(classes) > 0}.get(kind, only)
        gradient = variances.mean_share_gradient(formula, classes, members)
    return np.pad(gradient, [(0, 0), (0, 1)])
