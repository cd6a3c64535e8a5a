"""The saved form of two models' outputs on the same rows, and the checks that it is possible."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streameval._core import core
from streameval._saving.fields import (
    Arrays,
    Encoded,
    encode_squares,
    narrowest,
    read_masses,
    read_squares,
    require,
    require_arrays,
    require_rows,
)
from streameval._state.counts import rounding_error
from streameval._state.joint import JointCounts, JointScores, PairCells
from streameval._state.matrix import Cells
from streameval._state.sorting import narrowed
from streameval._state.table import ScoreTable

_COUNT_ARRAYS = ("truth", "model", "baseline", "counts")
_SCORE_ARRAYS = ("model", "baseline", "counts")
_DISAGREE = "its pairs of outputs disagree with its two models"


def encode_joint_counts(joint: JointCounts) -> Encoded:
    arrays = dict(zip(_COUNT_ARRAYS, map(narrowest, (*joint.columns, joint.masses)), strict=True))
    return {}, arrays | encode_squares("squares", joint.masses, joint.squares)


def decode_joint_counts(arrays: Arrays, rows: int, keys: Sequence[Any]) -> JointCounts:
    require_arrays(arrays, _COUNT_ARRAYS, beside="squares")
    *columns, counts = (arrays[name] for name in _COUNT_ARRAYS)
    is_coded = all(codes.dtype.kind == "u" and (codes < len(keys)).all() for codes in columns)
    require(is_coded, "a cell is of no class")
    masses = read_masses(counts, rows)
    require_rows(rows, masses)
    joint = JointCounts.summed(keys, columns, masses, read_squares(arrays.get("squares"), masses))
    is_summed = all(map(np.array_equal, joint.columns, columns)) and masses.all()
    require(is_summed, "its cells are unsorted, repeated or empty")
    return joint


def require_matrix_of(joint: Cells, matrix: Cells, rows: int) -> None:
    """One model's side of the joint counts must add up to its own confusion matrix."""
    _require_same_sums(PairCells(*joint), PairCells(*matrix), rows)


def encode_joint_scores(joint: JointScores) -> list[Encoded]:
    """A part for the positives, and one for the negatives."""
    narrow: Any = narrowed if joint.shift is None else narrowest
    parts: list[Encoded] = []
    for first, second, masses, squares in joint.sides:
        arrays = {"model": narrow(first), "baseline": narrow(second), "counts": narrowest(masses)}
        parts.append(({"shift": joint.shift}, arrays | encode_squares("squares", masses, squares)))
    return parts


def decode_joint_scores(
    parts: Sequence[Encoded], rows: int, tables: Sequence[ScoreTable], max_bins: int | None
) -> JointScores:
    """`tables` has each model's own histogram, to which the pairs must add up."""
    shift, other_shift = (fields.get("shift") for fields, _ in parts)
    is_grid = type(shift) is int and 0 <= shift < 64 and max_bins is not None
    require(shift == other_shift and (shift is None or is_grid), "its grid is out of range")
    positives, negatives = (_read_pairs(arrays, rows, shift) for _, arrays in parts)
    joint = JointScores(positives, negatives, shift)
    require(max_bins is None or joint.rows <= max_bins, "it has more pairs than max_bins")
    for model, table in enumerate(tables):
        lowest, highest = (
            ends if shift is None else core.grid_cells(ends, shift)
            for ends in (table.scores, table.highest)
        )
        require(np.array_equal(lowest, highest), "its grid is finer than a model's own")
        for pairs, masses in zip(joint.sides, (table.positives, table.negatives), strict=True):
            # Pairing a value with itself lets `PairCells` sum the masses by that one value.
            scores = (pairs.first, pairs.second)[model]
            expected = PairCells(lowest, lowest, masses).take(masses.nonzero()[0])
            _require_same_sums(PairCells(scores, scores, pairs.masses), expected, rows)
    return joint


def _read_pairs(arrays: Arrays, rows: int, shift: int | None) -> PairCells:
    require_arrays(arrays, _SCORE_ARRAYS, beside="squares")
    first, second, counts = (arrays[name] for name in _SCORE_ARRAYS)
    kind = "f" if shift is None else "u"
    require(first.dtype.kind == second.dtype.kind == kind, "its pairs are of the wrong type")
    require(np.isfinite(first).all() and np.isfinite(second).all(), "a score is no finite float")
    first, second = (
        narrowed(column.astype(np.float64) + 0.0) if shift is None else column.astype(np.uint64)
        for column in (first, second)
    )
    rises = (first[1:] > first[:-1]) | ((first[1:] == first[:-1]) & (second[1:] > second[:-1]))
    require(rises.all() and counts.all(), "its pairs are unsorted, repeated or empty")
    masses = read_masses(counts, rows)
    return PairCells(first, second, masses, read_squares(arrays.get("squares"), masses))


def _require_same_sums(one: PairCells, other: PairCells, rows: int) -> None:
    """Counts are compared exactly. Sums of weights may differ by rounding."""
    one, other = one.summed(), other.summed()
    same_pairs = np.array_equal(one.first, other.first) and np.array_equal(one.second, other.second)
    require(same_pairs and one.masses.dtype == other.masses.dtype, _DISAGREE)
    with np.errstate(under="ignore"):
        slack = other.masses * rounding_error(rows) if one.masses.dtype.kind == "f" else 0
    require((abs(one.masses - other.masses) <= slack).all(), _DISAGREE)
