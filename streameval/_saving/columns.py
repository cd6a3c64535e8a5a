"""One summary per class or label as fields and arrays, and the checks that they go together."""

from typing import Any

from streameval._saving.container import Arrays, require
from streameval._saving.masses import agree, at_most, read_masses, require_rows
from streameval._saving.summary import decode_summary, encode_summary
from streameval._state.columns import Columns, Layout
from streameval._state.confusion import pooled, unstacked
from streameval._state.matrix import MatrixTally
from streameval._state.run import Masses
from streameval._state.summary import MAX_ROWS


def encode_columns(columns: Columns) -> tuple[list[dict[str, Any]], Arrays]:
    """Each column as a binary task's summary is saved, its arrays in a folder of its number."""
    encoded = list(map(encode_summary, columns.summaries()))
    arrays = {
        f"{column}/{name}": array
        for column, (_, own_arrays) in enumerate(encoded)
        for name, array in own_arrays.items()
    }
    return [fields for fields, _ in encoded], arrays


def decode_columns(saved: Any, arrays: Arrays, layout: Layout) -> tuple[Columns, Arrays]:
    """The columns, and the arrays that belong to none."""
    is_complete = isinstance(saved, list) and len(saved) == layout.columns
    require(
        is_complete and all(isinstance(f, dict) for f in saved), "its columns are not all there"
    )
    folders: dict[str, Arrays] = {str(column): {} for column in range(layout.columns)}
    rest: Arrays = {}
    for path, array in arrays.items():
        folder, _, name = path.partition("/")
        if folder in folders:
            folders[folder][name] = array
        else:
            rest[path] = array
    summaries = [
        decode_summary(fields, own_arrays, layout.threshold, layout.max_bins)
        for fields, own_arrays in zip(saved, folders.values(), strict=True)
    ]
    require(sum(summary.rows for summary in summaries) < 2 * MAX_ROWS, "it has too many scores")
    return Columns(layout, summaries), rest


def decode_outcomes(arrays: Arrays, size: int, rows: int) -> Masses:
    """Takes `outcomes` out of the arrays: the rows' mass, in that many groups."""
    require(len(arrays.get("outcomes", ())) == size, "its outcomes are not all there")
    outcomes = read_masses(arrays.pop("outcomes"), rows)
    require_rows(rows, outcomes)
    return outcomes


def require_multiclass(
    columns: Columns, matrix: MatrixTally, order: list[int], outcomes: Masses, top_1: bool
) -> None:
    """Every column has every row, and as positives those of its class in the matrix."""
    rows, overall, total = matrix.rows, pooled(matrix.margins), outcomes.sum().item()
    fits = type(total) is type(overall.positives) and agree(total, overall.positives, rows)
    fits &= (agree if top_1 else at_most)(overall.tp, outcomes.item(0), rows)
    require(fits, "its top-k counts disagree with its matrix")
    counts = unstacked(matrix.per_class(len(order) + 1))
    for summary, position in zip(columns.summaries(), order, strict=True):
        held = summary.confusion
        fits = summary.rows == rows and type(held.total) is type(total)
        fits &= agree(held.total, total, rows)
        fits &= agree(held.positives, counts[position].positives, rows)
        require(fits, "a column's counts disagree with its matrix")


def require_multilabel(columns: Columns, rows: int, outcomes: Masses, has_gaps: bool) -> None:
    """Every row has a cell, or without gaps all of them, and every wrong row a wrong cell."""
    summaries, total, wrong = columns.summaries(), outcomes.sum().item(), outcomes.item(1)
    errors = [summary.confusion.fp + summary.confusion.fn for summary in summaries]
    fits = (
        all(rows * (not has_gaps) <= summary.rows <= rows for summary in summaries)
        and sum(summary.rows for summary in summaries) >= rows
        and any(summary.confusion.weighted for summary in summaries) == isinstance(total, float)
        and all(at_most(summary.confusion.total, total, rows) for summary in summaries)
        and at_most(max(errors), wrong, rows)
        and at_most(wrong, sum(errors), rows + len(errors))
    )
    require(fits, "its columns' counts disagree with its rows")
