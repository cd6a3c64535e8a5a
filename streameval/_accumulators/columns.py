"""What the tasks with a column of scores per class or label have in common."""

from collections.abc import Sequence
from typing import Any

from streameval._accumulators.aggregator import State
from streameval._accumulators.scores import ScoredTask
from streameval._inputs.classes import Declared, read_class_axis
from streameval._inputs.column import Column
from streameval._reports.columns import ColumnSettings
from streameval._saving.fields import Arrays
from streameval._saving.histograms import decode_columns
from streameval._state.columns import ColumnCounts, Columns, ColumnSorter, OneColumn
from streameval._state.counts import MAX_ROWS, same_masses
from streameval._state.histogram import SortedRows, same_scores
from streameval._state.lazy import Lazy


class ColumnTask(ScoredTask[State]):
    """Its states have `columns`, and `outcomes`: the rows' mass by how they turned out."""

    def __init__(self, arguments: dict[str, Any], declared: Declared, width: int) -> None:
        """`width` is the number of columns that are ranked."""
        super().__init__(arguments)
        self._declared = declared
        self._column_settings = ColumnSettings(width, self.threshold, self.logits)
        self._sorter = ColumnSorter(width, self.max_bins)
        self._no_columns = Columns(None, Lazy.of(self._sorter, ()))

    def output_column(self, output: Any) -> Column:
        return read_class_axis("score", output, self._declared)

    def fullness(self, state: Any) -> float:
        """Micro averages count all columns' rows together."""
        return float(state.rows * self._column_settings.width / MAX_ROWS)

    def _each(self, columns: Columns) -> list[OneColumn]:
        return [OneColumn(columns, at, self.threshold) for at in range(self._column_settings.width)]

    def same(self, state: Any, other: Any) -> bool:
        return (
            state.rows == other.rows
            and same_masses(state.outcomes, other.outcomes)
            and all(map(same_scores, self._each(state.columns), self._each(other.columns)))
        )

    def _decode_columns(
        self, fields: dict[str, Any], arrays: Arrays
    ) -> tuple[list[SortedRows], bool, Arrays]:
        width = self._column_settings.width
        return decode_columns(fields.get("columns"), arrays, width, self.threshold, self.max_bins)

    def _columns_of(self, decoded: Sequence[SortedRows], with_counts: bool) -> Columns:
        rows, counts = [part.rows for part in decoded], [part.counts for part in decoded]
        if not any(rows):
            return self._no_columns
        histograms = Lazy.of(self._sorter, [part.histogram for part in decoded])
        return Columns(ColumnCounts.of(rows, counts) if with_counts else None, histograms)
