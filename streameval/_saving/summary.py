"""A binary task's rows as fields and arrays, and the checks that they are possible."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.numbers import MAX_WEIGHT
from streameval._saving.container import impossible, require
from streameval._state.bins import BinnedTally, shift_of
from streameval._state.confusion import Confusion
from streameval._state.run import Masses, rounding_error, run_of_masses
from streameval._state.sorting import Scores, narrowed
from streameval._state.summary import MAX_ROWS, Summary
from streameval._state.table import ScoreTable
from streameval._state.tally import Tally

Arrays = dict[str, NDArray[Any]]

# Updates can follow a merge that reached the limit.
_MAX_SAVED_ROWS = MAX_ROWS + MAX_ROWS // 2


def encode_summary(summary: Summary) -> tuple[dict[str, Any], Arrays]:
    """Only what does not depend on the split, each array in the narrowest type that holds it."""
    table = summary.table()
    fields: dict[str, Any] = {"rows": summary.rows}
    arrays: Arrays = {"scores": narrowed(table.scores)}
    if isinstance(summary, BinnedTally):
        fields["confusion"] = summary.confusion._asdict()
        arrays["highest"] = narrowed(table.highest)
    for name, masses in (("positives", table.positives), ("negatives", table.negatives)):
        narrowest = masses.dtype if table.weighted else np.min_scalar_type(masses.max(initial=0))
        arrays[name] = masses.astype(narrowest, copy=False)
    return fields, arrays


def decode_summary(
    fields: dict[str, Any], arrays: Arrays, threshold: float, max_bins: int | None
) -> Summary:
    rows: Any = fields.get("rows")
    require(type(rows) is int and 0 <= rows <= _MAX_SAVED_ROWS, "its row count is out of range")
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


def _read_table(arrays: Arrays, rows: int) -> ScoreTable:
    names = set(arrays) - {"highest"}
    require(names == {"scores", "positives", "negatives"}, "it has the wrong set of arrays")
    require(len(set(map(len, arrays.values()))) == 1, "its arrays differ in length")
    lowest = _read_scores(arrays["scores"])
    highest = _read_scores(arrays["highest"]) if "highest" in arrays else lowest
    is_sorted = (lowest <= highest).all() and (highest[:-1] < lowest[1:]).all()
    require(is_sorted, "its scores are unsorted or repeated")

    positives, negatives = arrays["positives"], arrays["negatives"]
    require(positives.dtype.kind == negatives.dtype.kind, "it mixes counts and weights")
    table = ScoreTable(
        lowest, highest, _read_masses(positives, rows), _read_masses(negatives, rows)
    )
    require(((table.positives > 0) | (table.negatives > 0)).all(), "a bin has no rows")
    if table.weighted:
        fewest = int(np.count_nonzero(positives) + np.count_nonzero(negatives))
        adds_up = 0 < fewest <= rows
    else:
        adds_up = int(table.positives.sum()) + int(table.negatives.sum()) == rows
        adds_up &= bool(((table.positives + table.negatives) > table.is_mixed).all())
    require(adds_up, "its counts do not add up to its rows")
    return table


def _read_scores(scores: NDArray[Any]) -> Scores:
    require(scores.dtype.kind == "f" and np.isfinite(scores).all(), "a score is no finite float")
    return scores.astype(np.float64) + 0.0  # Adding zero turns -0.0 into 0.0.


def _read_masses(masses: NDArray[Any], rows: int) -> Masses:
    is_weighted = masses.dtype.kind == "f"
    require((masses >= 0).all(), "a count or weight is negative or NaN")
    with np.errstate(over="ignore"):
        total = masses.sum(dtype=np.float64)  # In floats, which cannot wrap round.
    most = rows * (MAX_WEIGHT if is_weighted else 1)
    require(total <= 1.01 * most, "its counts or weights are too large for its rows")
    return masses.astype(np.float64 if is_weighted else np.int64)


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
        held = masses.sum().item()
        slack = held * rounding_error(rows) if table.weighted else 0
        least = masses[table.scores >= threshold].sum().item()
        most = masses[table.highest >= threshold].sum().item()
        agrees = abs(total - held) <= slack and least - slack <= above <= most + slack
        require(agrees, "its confusion counts disagree with its bins")
    return counts
