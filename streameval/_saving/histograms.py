"""The saved form of one histogram or of one per column, and the checks that it is possible."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval._core.constants import MAX_WEIGHT
from streameval._inputs.column import shown
from streameval._inputs.labels import BinaryLabels, Label
from streameval._metrics.probabilities import are_probabilities
from streameval._saving.fields import (
    Arrays,
    Encoded,
    agree,
    at_most,
    encode_squares,
    impossible,
    narrowest,
    read_masses,
    read_row_count,
    read_squares,
    require,
    require_arrays,
    require_rows,
)
from streameval._state.binned import BinnedHistogram, Bins, shift_of
from streameval._state.columns import Outcomes
from streameval._state.counts import Confusion, Masses, Squares, squares_of, take_masses
from streameval._state.exact import ExactHistogram
from streameval._state.histogram import CountedRows, RowsAt, ScoredRows, SortedRows
from streameval._state.runs import Run, run_of_masses
from streameval._state.sorting import Scores, narrowed
from streameval._state.table import ScoreTable


def encode_scores(scored: ScoredRows) -> Encoded:
    """The histogram's table, which no batching changes, in the narrowest types that hold it."""
    table = scored.histogram.table()
    fields: dict[str, Any] = {"rows": scored.rows}
    arrays: Arrays = {"scores": narrowed(table.scores)}
    if not scored.histogram.exact:  # The threshold can split a bin, so the counts are saved too.
        fields, squares = encode_counts(scored)
        arrays |= {"highest": narrowed(table.highest), **squares}
    arrays |= {"positives": narrowest(table.positives), "negatives": narrowest(table.negatives)}
    if table.weighted and not np.isnan(scored.squares or ()).any():
        squared = scored.histogram.squared().table()
        arrays |= encode_squares("positive_squares", table.positives, squared.positives)
        arrays |= encode_squares("negative_squares", table.negatives, squared.negatives)
    return fields, arrays


def decode_scores(
    fields: dict[str, Any], arrays: Arrays, threshold: float, max_bins: int | None
) -> tuple[SortedRows, bool]:
    """The rows, and whether any score lies outside [0, 1]."""
    rows = read_row_count(fields)
    arrays = dict(arrays)
    count_squares, positive_squares, negative_squares = (
        arrays.pop(name, None) for name in ("squares", "positive_squares", "negative_squares")
    )
    table = _read_table(arrays, rows)
    positives = table.positives, read_squares(positive_squares, table.positives)
    negatives = table.negatives, read_squares(negative_squares, table.negatives)
    is_off_scale = not are_probabilities(table, logits=False)
    require(max_bins is None or len(table.scores) <= max_bins, "it has more bins than max_bins")
    if "highest" not in arrays:
        runs = _runs_of(table.scores, *positives), _runs_of(table.scores, *negatives)
        exact = ExactHistogram().with_runs(*runs, rows, None)
        at_threshold = RowsAt(exact, *exact.counts_at(threshold))
        return SortedRows(exact, at_threshold.counts, at_threshold.squares), is_off_scale
    shift = None if max_bins is None else shift_of(table, max_bins)
    if shift is None:
        raise impossible("its bins are not those of the grid that max_bins gives")
    counts = _read_counts(fields.get("confusion"), table.weighted)
    _require_counts_fit_bins(counts, table, threshold, rows)
    squares = (squares_of(*positives), squares_of(*negatives)) if table.weighted else ()
    binned = BinnedHistogram(rows, shift, Bins.of(table, *squares))
    return SortedRows(binned, counts, _read_count_squares(count_squares, counts)), is_off_scale


def _runs_of(scores: Scores, masses: Masses, squares: Squares) -> list[Run]:
    """One class's side of an exact table as a list of one run, or of none if it has no rows."""
    if not len(filled := masses.nonzero()[0]):
        return []
    return [run_of_masses(narrowed(scores[filled]), *take_masses(masses, squares, filled))]


def encode_counts(scored: ScoredRows) -> Encoded:
    counts, squares = np.array(scored.counts), np.array(scored.squares or scored.counts)
    fields = {"rows": scored.rows, "confusion": scored.counts._asdict()}
    return fields, encode_squares("squares", counts, squares)


def decode_counts(fields: dict[str, Any], arrays: Arrays) -> CountedRows:
    rows, saved = read_row_count(fields), fields.get("confusion")
    require_arrays(arrays, (), beside="squares")
    is_weighted = isinstance(saved, dict) and type(saved.get("tp")) is float
    counts = _read_counts(saved, is_weighted)
    require(max(counts) <= (MAX_WEIGHT if is_weighted else 1) * rows, "a count is too large")
    require_rows(rows, read_masses(np.array(counts), rows))
    return CountedRows(rows, counts, _read_count_squares(arrays.get("squares"), counts))


def _read_count_squares(saved: Masses | None, counts: Confusion) -> Confusion | None:
    squares = squares_of(masses := np.array(counts), read_squares(saved, masses))
    return Confusion._make(squares.tolist()) if counts.weighted else None


def encode_columns(encoded: Sequence[Encoded]) -> tuple[list[dict[str, Any]], Arrays]:
    """Each column is saved as a binary task is, with its arrays in a folder of its number."""
    arrays = {
        f"{column}/{name}": array
        for column, (_, column_arrays) in enumerate(encoded)
        for name, array in column_arrays.items()
    }
    return [fields for fields, _ in encoded], arrays


def split_columns(saved: Any, arrays: Arrays, width: int) -> tuple[list[Encoded], Arrays]:
    """The reverse of `encode_columns`. It also gives the arrays that belong to no column."""
    is_complete = isinstance(saved, list) and len(saved) == width
    require(
        is_complete and all(isinstance(f, dict) for f in saved), "its columns are not all there"
    )
    folders: dict[str, Arrays] = {str(column): {} for column in range(width)}
    rest: Arrays = {}
    for path, array in arrays.items():
        folder, _, name = path.partition("/")
        if folder in folders:
            folders[folder][name] = array
        else:
            rest[path] = array
    return list(zip(saved, folders.values(), strict=True)), rest


def encode_outcomes(outcomes: Outcomes) -> Arrays:
    return {"outcomes": narrowest(outcomes.masses), **encode_squares("outcome_squares", *outcomes)}


def decode_outcomes(arrays: Arrays, size: int, rows: int) -> Outcomes:
    """Reads the masses of `size` outcomes, and removes their arrays from `arrays`."""
    require(len(arrays.get("outcomes", ())) == size, "its outcomes are not all there")
    masses = read_masses(arrays.pop("outcomes"), rows)
    require_rows(rows, masses)
    squares = read_squares(arrays.pop("outcome_squares", None), masses)
    return Outcomes(masses, squares_of(masses, squares))


def decode_negative(
    saved: object, has_negatives: bool, labels: BinaryLabels, ignore_label: Label | None
) -> Label | None:
    """The saved negative label, which a state has just if it has negative rows."""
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


def _read_counts(saved: Any, is_weighted: bool) -> Confusion:
    is_complete = (
        isinstance(saved, dict)
        and set(saved) == set(Confusion._fields)
        and all(type(n) is (float if is_weighted else int) and n >= 0 for n in saved.values())
    )
    require(is_complete, "its confusion counts are missing, negative or of the wrong type")
    return Confusion(**saved)


def _require_counts_fit_bins(
    counts: Confusion, table: ScoreTable, threshold: float, rows: int
) -> None:
    """Only the bin that the threshold splits leaves the counts any freedom."""
    for masses, above, total in (
        (table.positives, counts.tp, counts.positives),
        (table.negatives, counts.fp, counts.negatives),
    ):
        least = masses[table.scores >= threshold].sum().item()
        most = masses[table.highest >= threshold].sum().item()
        fits = at_most(least, above, rows) and at_most(above, most, rows)
        agrees = fits and agree(total, masses.sum().item(), rows)
        require(agrees, "its confusion counts disagree with its bins")
