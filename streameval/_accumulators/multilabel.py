"""A task in which each row has any number of labels, each with its own score."""

from collections.abc import Iterable, Mapping, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streameval._accumulators.aggregator import Checked, Keywords
from streameval._accumulators.base import NO_KEYWORDS, Accumulator
from streameval._accumulators.scores import ColumnTask, read_binary_arguments
from streameval._inputs.arrays import to_numpy
from streameval._inputs.batch import Batch, Weights, counted_rows, unless_all_one
from streameval._inputs.classes import (
    Classes,
    ClassesLast,
    names_of,
    read_named_classes,
)
from streameval._inputs.column import Column
from streameval._inputs.labels import KnownLabels, Label, matches
from streameval._inputs.numbers import read_scores, read_weights
from streameval._inputs.settings import read_axis
from streameval._reports.columns import MultilabelReport
from streameval._saving.fields import (
    Arrays,
    Encoded,
    agree,
    at_most,
    narrowest,
    read_masses,
    read_row_count,
    require,
    require_arrays,
)
from streameval._saving.histograms import decode_negative, decode_outcomes, encode_outcomes
from streameval._saving.rows import RowShapes
from streameval._state.columns import IGNORED, Block, Columns, Outcomes, merge_columns, slabs
from streameval._state.counts import Masses, reach, require_countable
from streameval._state.histogram import CountedRows
from streameval._state.lazy import Lazy
from streameval._state.row_counts import RowCounts

_ROW_COUNTS = ("row_codes", "row_masses")


class MultilabelState(NamedTuple):
    rows: int
    columns: Columns
    outcomes: Outcomes  # These are the rows with every label right, and the rest.
    is_off_scale: bool = False
    row_counts: RowCounts | None = RowCounts()  # It is None if some rows were saved without it.


class MultilabelTask(ColumnTask[MultilabelState]):
    """In a batch, `y` holds a mark for each cell, and an ignored cell has the score 0."""

    name = "MultilabelMetrics"

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._names = arguments["names"] or names_of(arguments["labels"])
        super().__init__(arguments, arguments["labels"], len(self._names))
        self.shapes = RowShapes(y=(len(self._names),), output=(len(self._names),))

    def label_column(self, y: Any) -> Column:
        return self.class_axis.read("y", y)

    def as_held(self, y: Any, outputs: Any) -> tuple[Any, Any]:
        return ClassesLast(y), ClassesLast(outputs)

    def check(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Checked:
        rows, scores = self.label_column(y), self.output_column(output)
        scores.require_shape_of(
            rows._replace(has_class_axis=False), "Pass one score per cell of y."
        )
        self.class_axis.require_same_order(y, output)
        cell_weights = None
        if weight is not None and self._has_cells(weight, rows):
            rows, scores, cell_weights = self._counted_cells(rows, scores, weight)
            gaps = cell_weights.reshape(-1) == 0
            weights = _mean_of_counted(cell_weights)
        else:
            rows, scores, weights = counted_rows(rows, scores, weight, self.ignore_label)
            gaps = self._are_ignored(rows)
        labels, cells = rows, None
        if gaps.any():
            cells = (~gaps).nonzero()[0]
            labels, scores = rows.as_cells().keep(cells), scores.as_cells().keep(cells)

        def as_grid(values: NDArray[Any], in_gaps: int) -> NDArray[Any]:
            if cells is not None:
                values, counted = np.full(len(rows.values), in_gaps, values.dtype), values
                values[cells] = counted
            return values.reshape(-1, rows.width)

        outputs = as_grid(read_scores(scores), 0)
        is_positive, known = self.check_labels(labels, known, outputs)
        marks = as_grid(is_positive.view(np.uint8), IGNORED)
        return Checked(Batch(marks, outputs, weights, cell_weights=cell_weights), known, rows)

    def _are_ignored(self, rows: Column) -> NDArray[np.bool_]:
        label = self.ignore_label
        return np.zeros(len(rows.values), bool) if label is None else matches(rows.values, label)

    def _has_cells(self, weight: Any, rows: Column) -> bool:
        """Whether the weights have an axis for the labels, as `y` has."""
        if type(weight) is ClassesLast or isinstance(weight, Mapping):
            return True
        shape = to_numpy("sample_weight", weight).shape
        return len(shape) == len(rows.shape) and shape != (*rows.shape_of_rows, 1)

    def _counted_cells(
        self, rows: Column, scores: Column, weight: Any
    ) -> tuple[Column, Column, NDArray[np.float64]]:
        """The rows that have a cell which counts, and their weights, with 0 for an ignored cell."""
        given = self.class_axis.read("sample_weight", weight)
        given.require_shape_of(
            rows._replace(has_class_axis=False), "Pass one weight per cell of y."
        )
        weights, cells = np.zeros(len(rows.values)), (~self._are_ignored(rows)).nonzero()[0]
        weights[cells] = read_weights(given.as_cells().keep(cells))
        grid = weights.reshape(-1, rows.width)
        kept = np.flatnonzero(grid.any(axis=1))
        return rows.keep(kept), scores.keep(kept), grid[kept]

    def empty(self) -> MultilabelState:
        return MultilabelState(0, self._no_columns, Outcomes.of(np.empty(0, bool), None, 2))

    def add(self, state: MultilabelState, batch: Batch) -> MultilabelState:
        rows, columns, outcomes, is_off_scale, row_counts = state
        by_row = []
        for slab in slabs(batch):
            marks, scores, weights = slab[:3]
            # These outcomes are TP, FP and FN. An ignored cell has none of them.
            cells = 2 * marks + reach(scores, self.threshold)
            tp, fp, fn = ((cells == own).sum(axis=1, dtype=np.uint32) for own in (3, 1, 2))
            by_row.append(RowCounts.of(tp, fp, fn, weights))
            outcomes = outcomes.plus(Outcomes.of(fp + fn > 0, weights, 2))
            own = weights if slab.cell_weights is None else slab.cell_weights
            block = Block.of(scores, marks, own)
            is_off_scale = self.leaves_scale(is_off_scale, block.scores)
            columns = columns.with_block(block, self.threshold)
        row_counts = row_counts and RowCounts.summed([row_counts, *by_row])
        return MultilabelState(rows + batch.rows, columns, outcomes, is_off_scale, row_counts)

    def merge_filled(self, states: Sequence[MultilabelState]) -> MultilabelState:
        rows, columns, outcomes, are_off, row_counts = zip(*states, strict=True)
        require_countable(sum(sum(part.counts.rows.tolist()) for part in columns), "scores")
        return MultilabelState(
            sum(rows),
            merge_columns(columns),
            reduce(Outcomes.plus, outcomes),
            any(are_off),
            RowCounts.summed(row_counts) if all(row_counts) else None,
        )

    def report(self, state: MultilabelState) -> MultilabelReport:
        rows, columns, outcomes, is_off_scale, row_counts = state
        settings, gaps = self._column_settings, self.gaps[is_off_scale]
        return MultilabelReport(self._names, columns, settings, rows, outcomes, row_counts, gaps)

    def same(self, state: MultilabelState, other: MultilabelState) -> bool:
        """A state that was saved without its rows' own counts equals any with the same columns."""
        own, theirs = state.row_counts, other.row_counts
        are_alike = not (own and theirs) or all(map(np.array_equal, own, theirs))
        return are_alike and super().same(state, other)

    def unsorted(self, state: MultilabelState) -> Iterable[Lazy[Any]]:
        return (state.columns.histograms,)

    def nbytes(self, state: MultilabelState) -> int:
        return state.columns.nbytes + (state.row_counts.nbytes if state.row_counts else 0)

    def as_given(self, batch: Batch, known: KnownLabels) -> tuple[Any, Any]:
        return np.array([known.negative, 1, self.ignore_label], object)[batch.y], batch.outputs

    def encode(self, state: MultilabelState, known: KnownLabels) -> Encoded:
        each = self._each(state.columns)
        columns, arrays = self._encode_columns(state.columns)
        negative = known.negative if any(column.counts.negatives for column in each) else None
        fields = {"rows": state.rows, "negative_label": negative, "columns": columns}
        if state.row_counts is not None and state.rows:
            arrays |= dict(zip(_ROW_COUNTS, map(narrowest, state.row_counts), strict=True))
        return fields | self._scale_field(state), arrays | encode_outcomes(state.outcomes)

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> tuple[MultilabelState, KnownLabels]:
        rows = read_row_count(fields)
        decoded, is_off_scale, arrays = self._decode_columns(fields, arrays)
        outcomes = decode_outcomes(arrays, 2, rows)
        row_counts = self._decode_row_counts(arrays, rows, outcomes.masses)
        self._require_consistent(decoded, rows, outcomes.masses)
        has_negatives = any(column.counts.negatives for column in decoded)
        negative = decode_negative(
            fields.get("negative_label"), has_negatives, self.binary_labels, self.ignore_label
        )
        columns = self._columns_of(decoded, with_counts=True)
        state = MultilabelState(rows, columns, outcomes, is_off_scale, row_counts)
        return state, KnownLabels(negative)

    def _decode_row_counts(self, arrays: Arrays, rows: int, outcomes: Masses) -> RowCounts | None:
        if not arrays:
            return None if rows else RowCounts()
        require_arrays(arrays, _ROW_COUNTS)
        codes, masses = (arrays[name] for name in _ROW_COUNTS)
        require(codes.dtype.kind == "u", "its rows' own counts are invalid")
        held = RowCounts(codes.astype(np.int64), read_masses(masses, rows))
        fits = (np.diff(held.codes, prepend=-1) > 0).all() and held.masses.dtype == outcomes.dtype
        fits &= (held.counts().sum(axis=0) <= len(self._names)).all()
        fits &= agree(held.masses.sum().item(), outcomes.sum().item(), rows)
        require(fits, "its rows' own counts disagree with its rows")
        return held

    def _require_consistent(
        self, columns: Sequence[CountedRows], rows: int, outcomes: Masses
    ) -> None:
        """Every row has a cell, and every wrong row a wrong cell.

        A cell with a weight of its own can outweigh its row, which has the mean of its cells'.
        """
        total, wrong = outcomes.sum().item(), outcomes.item(1)
        errors = [column.counts.fp + column.counts.fn for column in columns]
        fits = max(column.rows for column in columns) <= rows <= sum(own.rows for own in columns)
        if any(column.counts.weighted for column in columns):
            most = float(total * len(columns))
            fits &= all(at_most(own.counts.total, most, rows + len(columns)) for own in columns)
            fits &= any(errors) == bool(wrong)
        else:
            fits &= type(total) is int and max(errors) <= wrong <= sum(errors)
        require(fits, "its columns' counts disagree with its rows")


def _mean_of_counted(cell_weights: NDArray[np.float64]) -> Weights:
    """Each row's weight. If its cells' are all equal it is exactly that, which a sum may not be."""
    heaviest = cell_weights.max(axis=1)
    with np.errstate(under="ignore"):
        shares = (cell_weights / heaviest[:, None]).sum(axis=1) / (cell_weights > 0).sum(axis=1)
        return unless_all_one(heaviest * shares)


class MultilabelMetrics(Accumulator[MultilabelReport], runs=MultilabelTask):
    """Exact metrics of several binary labels per row, each with its own score.

    Args:
        labels: A count, the names in column order, or a mapping such as `id2label`.
        threshold: A label is predicted when `score >= threshold`. It is in the score's own
            units: by default 0.5, or 0.0 with `logits=True`.
        logits: Whether the scores are logits. They are ranked as given.
        max_bins: Caps each label's memory. AUC and average precision then come with bounds.
        ignore_label: Cells of `y` with this value are dropped.
        ranking: False keeps only the counts, in far less time and memory. The report then has no
            AUC, curve, loss or other threshold.
        class_axis: The axis with one entry per label: 1 for torch's `(batch, labels, ...)`.

    Raises:
        TypeError: A setting is of the wrong kind.
        ValueError: A setting is out of range, or the labels' names repeat or mix types.

    Cost:
        The memory of one `BinaryMetrics` for each label.

    Examples:
        >>> metrics = MultilabelMetrics(["news", "sport"])
        >>> metrics.update([[1, 0], [1, 1]], [[0.9, 0.2], [0.8, 0.3]])
        >>> report = metrics.compute()
        >>> report.accuracy, report.hamming_loss, report.per_class["sport"].roc_auc
        (0.5, 0.25, 1.0)
    """

    def __init__(
        self,
        labels: Classes,
        *,
        threshold: float | None = None,
        logits: bool = False,
        max_bins: int | None = None,
        ignore_label: Label | None = None,
        ranking: bool = True,
        class_axis: int = -1,
    ) -> None:
        arguments = read_binary_arguments(threshold, None, logits, max_bins, ignore_label, ranking)
        del arguments["pos_label"]
        declared = read_named_classes("labels", labels, fewest=1)
        super().__init__(
            MultilabelTask(declared | arguments | {"class_axis": read_axis(class_axis)})
        )

    def update(self, y: Any, score: Any, *, sample_weight: Any = None) -> None:
        """Adds one event or a batch.

        Args:
            y: Whether each label applies, with the labels along `class_axis`.
            score: Finite scores in the same shape.
            sample_weight: One weight for all rows, one for each row, or in the shape of `y` one
                for each cell. Zero leaves that row or cell out.

        Raises:
            TypeError: A value is of the wrong kind.
            ValueError: A shape, label, score or weight is invalid. No row is then added.

        Cost:
            O(1) a score, or amortised O(log n) when scores repeat or are capped.

        Examples:
            >>> metrics = MultilabelMetrics(3, ignore_label=-1)
            >>> metrics.update([1, 0, -1], [0.9, 0.2, float("nan")])
            >>> metrics.compute().accuracy
            1.0
        """
        self._update(y, score, sample_weight, NO_KEYWORDS)
