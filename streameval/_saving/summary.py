"""A binary task's rows as fields and arrays, and the checks that they are possible."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.column import shown
from streameval._inputs.labels import BinaryLabels, Label
from streameval._saving.container import Arrays, impossible, require, require_arrays
from streameval._saving.masses import (
    agree,
    at_most,
    narrowest,
    read_masses,
    read_row_count,
    require_rows,
)
from streameval._state.bins import BinnedTally, shift_of
from streameval._state.confusion import Confusion
from streameval._state.run import run_of_masses
from streameval._state.sorting import Scores, narrowed
from streameval._state.summary import Summary
from streameval._state.table import ScoreTable
from streameval._state.tally import Tally


def encode_summary(summary: Summary) -> tuple[dict[str, Any], Arrays]:
    """Only what does not depend on the split, each array in the narrowest type that holds it."""
    table = summary.table()
    fields: dict[str, Any] = {"rows": summary.rows}
    arrays: Arrays = {"scores": narrowed(table.scores)}
    if isinstance(summary, BinnedTally):
        fields["confusion"] = summary.confusion._asdict()
        arrays["highest"] = narrowed(table.highest)
    arrays |= {"positives": narrowest(table.positives), "negatives": narrowest(table.negatives)}
    return fields, arrays


def decode_summary(
    fields: dict[str, Any], arrays: Arrays, threshold: float, max_bins: int | None
) -> Summary:
    rows = read_row_count(fields)
    table = _read_table(arrays, rows)
    require(max_bins is None or len(table.scores) <= max_bins, "it has more bins than max_bins")
    if "highest" not in arrays:
        positives, negatives = (
            [run_of_masses(narrowed(table.scores[held]), masses[held])] if len(held) else []
            for masses in (table.positives, table.negatives)
            for held in masses.nonzero()
        )
        return Tally(threshold).with_runs(positives, negatives, rows)
    shift = None if max_bins is None else shift_of(table, max_bins)
    if shift is None or max_bins is None:
        raise impossible("its bins are not those of the grid that max_bins gives")
    confusion = _read_confusion(fields.get("confusion"), table, threshold, rows)
    return BinnedTally(threshold, rows, confusion, max_bins, shift, table)


def decode_negative(
    saved: object, has_negatives: bool, labels: BinaryLabels, ignore_label: Label | None
) -> Label | None:
    if not has_negatives:
        require(saved is None, "it has a negative label but no negative rows")
        return None
    negative = labels.as_negative(saved)
    is_valid = negative not in (None, ignore_label)
    require(is_valid, f"its settings do not allow the negative label {shown(saved)}")
    return negative


def _read_table(arrays: Arrays, rows: int) -> ScoreTable:
    require_arrays(arrays, {"scores", "positives", "negatives"} | ({"highest"} & set(arrays)))
    lowest = _read_scores(arrays["scores"])
    highest = _read_scores(arrays["highest"]) if "highest" in arrays else lowest
    is_sorted = (lowest <= highest).all() and (highest[:-1] < lowest[1:]).all()
    require(is_sorted, "its scores are unsorted or repeated")

    positives, negatives = arrays["positives"], arrays["negatives"]
    require(positives.dtype.kind == negatives.dtype.kind, "it mixes counts and weights")
    table = ScoreTable(lowest, highest, read_masses(positives, rows), read_masses(negatives, rows))
    require(((table.positives > 0) | (table.negatives > 0)).all(), "a bin has no rows")
    require_rows(rows, table.positives, table.negatives)
    if not table.weighted:
        is_filled = (table.positives + table.negatives) > table.is_mixed
        require(is_filled.all(), "a bin's counts do not add up to its two scores")
    return table


def _read_scores(scores: NDArray[Any]) -> Scores:
    require(scores.dtype.kind == "f" and np.isfinite(scores).all(), "a score is no finite float")
    return scores.astype(np.float64) + 0.0  # Adding zero turns -0.0 into 0.0.


def _read_confusion(saved: Any, table: ScoreTable, threshold: float, rows: int) -> Confusion:
    """Only the bin that the threshold splits leaves the counts any freedom."""
    is_complete = (
        isinstance(saved, dict)
        and set(saved) == set(Confusion._fields)
        and all(type(n) is (float if table.weighted else int) and n >= 0 for n in saved.values())
    )
    require(is_complete, "its confusion counts are missing, negative or of the wrong type")
    counts = Confusion(**saved)
    for masses, above, total in (
        (table.positives, counts.tp, counts.positives),
        (table.negatives, counts.fp, counts.negatives),
    ):
        least = masses[table.scores >= threshold].sum().item()
        most = masses[table.highest >= threshold].sum().item()
        fits = at_most(least, above, rows) and at_most(above, most, rows)
        agrees = fits and agree(total, masses.sum().item(), rows)
        require(agrees, "its confusion counts disagree with its bins")
    return counts
