"""A confusion matrix as arrays, and the checks that they are possible."""

from typing import Any

import numpy as np

from streameval._inputs.class_index import ClassIndex, ClassList
from streameval._inputs.classes import names_of, read_classes
from streameval._saving.container import Arrays, refusal_is_impossible, require, require_arrays
from streameval._saving.masses import narrowest, read_masses, require_rows
from streameval._state.matrix import Cells, MatrixTally

MATRIX_ARRAYS = ("truth", "predicted", "counts")


def encode_matrix(matrix: MatrixTally, classes: ClassList) -> Arrays:
    """Classes are numbered as they are listed, so the order in which they came is not kept."""
    cells = matrix.cells_by(classes.positions())
    return dict(zip(MATRIX_ARRAYS, map(narrowest, cells), strict=True))


def decode_matrix(arrays: Arrays, rows: int, classes: ClassList) -> MatrixTally:
    require_arrays(arrays, MATRIX_ARRAYS)
    truth, predicted, counts = (arrays[name] for name in MATRIX_ARRAYS)
    size = len(classes.names)
    for numbers, limit in ((truth, size - (classes.ignored is not None)), (predicted, size)):
        require(numbers.dtype.kind == "u" and (numbers < limit).all(), "a cell is of no class")
    cells = Cells(truth.astype(np.intp), predicted.astype(np.intp), read_masses(counts, rows))
    require((np.diff(cells.keys()) > 0).all(), "its cells are unsorted or repeated")
    require(cells.masses.all(), "a cell has no rows")
    require_rows(rows, cells.masses)
    if classes.ignored is not None:
        cells = cells.renumbered(classes.positions())
    return MatrixTally().with_cells(cells, rows)


def decode_found_classes(saved: Any, index: ClassIndex) -> None:
    """Adds them to an open index."""
    require(isinstance(saved, list), "its classes are missing")
    with refusal_is_impossible("classes"):
        names = list(names_of(read_classes("classes", saved, fewest=0)))
    is_new = all(type(name) is not float and index.position(name) < 0 for name in names)
    require(is_new and names == sorted(names), "its classes are unsorted, or cannot be found")
    index.add(names)
