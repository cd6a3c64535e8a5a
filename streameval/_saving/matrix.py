"""A confusion matrix in its saved form, and the checks that it is possible."""

from typing import Any

import numpy as np

from streameval._inputs.class_index import ClassIndex, FoundClasses
from streameval._inputs.classes import names_of, read_classes
from streameval._saving.fields import (
    Arrays,
    Encoded,
    encode_squares,
    narrowest,
    read_masses,
    read_row_count,
    read_squares,
    refusal_is_impossible,
    require,
    require_arrays,
    require_rows,
)
from streameval._state.matrix import Cells, MatrixCounts, listed_cells

_CELL_ARRAYS = ("truth", "predicted", "counts")


def encode_matrix(matrix: MatrixCounts, classes: ClassIndex) -> Encoded:
    """Classes are numbered as they are listed, so the order in which they came is not kept."""
    fields: dict[str, Any] = {"rows": matrix.rows}
    if isinstance(classes, FoundClasses):
        fields["classes"] = classes.listed(matrix.slots)
    cells = listed_cells(matrix, classes)
    arrays = dict(zip(_CELL_ARRAYS, map(narrowest, cells[:3]), strict=True))
    return fields, arrays | encode_squares("squares", cells.masses, cells.squares)


def decode_matrix(fields: dict[str, Any], arrays: Arrays, classes: ClassIndex) -> MatrixCounts:
    found = _read_found(fields.get("classes"), classes) if isinstance(classes, FoundClasses) else []
    rows, listed = read_row_count(fields), classes.count_listed(found)
    require_arrays(arrays, _CELL_ARRAYS, beside="squares")
    truth, predicted, counts = (arrays[name] for name in _CELL_ARRAYS)
    # `ignore_label` can be predicted, and is numbered after the listed classes.
    for numbers, limit in ((truth, listed), (predicted, listed + (classes.ignored is not None))):
        require(numbers.dtype.kind == "u" and (numbers < limit).all(), "a cell is of no class")
    cells = Cells(truth.astype(np.intp), predicted.astype(np.intp), read_masses(counts, rows))
    require((np.diff(cells.keys()) > 0).all(), "its cells are unsorted or repeated")
    require(cells.masses.all(), "a cell has no rows")
    require_rows(rows, cells.masses)
    squares = read_squares(arrays.get("squares"), cells.masses)
    if not rows:
        return MatrixCounts()
    # Only the classes in use are looked at, however many were declared.
    used, codes = np.unique(np.append(cells.truth, cells.predicted), return_inverse=True)
    keys = classes.keys_at(used, found)
    truth, predicted = codes.reshape(2, -1)
    return MatrixCounts().with_cells(Cells(truth, predicted, cells.masses, squares), keys, rows)


def _read_found(saved: Any, classes: FoundClasses) -> list[Any]:
    require(isinstance(saved, list), "its classes are missing")
    with refusal_is_impossible("classes"):
        names = list(names_of(read_classes("classes", saved, fewest=0)))
    is_valid = all(type(name) is not float and name != classes.ignored for name in names)
    require(is_valid and names == sorted(names), "its classes are unsorted, or cannot be found")
    return names
