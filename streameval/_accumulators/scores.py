"""What the tasks with scores have in common: a threshold, a check of scale, and columns."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any, Self

from streameval._accumulators.aggregator import State, Task
from streameval._inputs.classes import ClassAxis, ClassesLast, Declared, names_of
from streameval._inputs.column import Column, shown
from streameval._inputs.labels import Label, read_label_setting
from streameval._inputs.settings import read_flag, read_max_bins, read_number
from streameval._reports.columns import ColumnSettings
from streameval._reports.table import NO_PROBABILITIES, NO_RANKING, NO_THRESHOLD, Gap
from streameval._saving.fields import Arrays, Encoded, require
from streameval._saving.histograms import (
    decode_counts,
    decode_scores,
    encode_columns,
    encode_counts,
    encode_scores,
    split_columns,
)
from streameval._state.columns import ColumnCounts, Columns, ColumnSorter, OneColumn
from streameval._state.counts import MAX_ROWS, are_off_scale
from streameval._state.histogram import ScoredRows, same_counts, same_scores
from streameval._state.lazy import Discarded, Lazy
from streameval._state.sorting import Scores

# Real logits are unlikely to stay within [0, 1] for this many rows.
ENOUGH_ROWS = 100


class ScoredTask(Task[State]):
    """A task whose outputs are scores. Its states also say whether they are `is_off_scale`."""

    # A report lacks these if its scores are off the scale, and no setting gives their units.
    _OFF_SCALE_GAPS: tuple[Gap, ...] = NO_THRESHOLD, NO_PROBABILITIES

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__(arguments)
        self.logits: bool = arguments["logits"]
        self.ranking: bool = arguments["ranking"]
        self.max_bins: int | None = arguments["max_bins"]
        self.ignore_label: Label | None = arguments["ignore_label"]
        given = arguments.get("threshold")
        self.threshold: float = (0.0 if self.logits else 0.5) if given is None else given
        defaults = {"threshold": self.threshold, "pos_label": 1}
        self.settings = {k: defaults.get(k) if v is None else v for k, v in arguments.items()}
        # Without logits, a threshold that was given says what the scores' units are.
        self.needs_probabilities = not self.logits and given is None
        self._watches_scale = self.logits or self.needs_probabilities
        gaps: tuple[Gap, ...] = () if self.ranking else (NO_RANKING,)
        # This is what a report lacks, by whether its state `is_off_scale`.
        self.gaps = gaps, gaps + self._OFF_SCALE_GAPS * self.needs_probabilities

    def leaves_scale(self, was_off_scale: bool, scores: Scores) -> bool:
        """Whether a score lies outside [0, 1]. Scores whose units are declared are not searched."""
        return was_off_scale or (self._watches_scale and are_off_scale(scores))

    def judged_by(self, states: Iterable[Any]) -> Self:
        if not (self.needs_probabilities and any(state.is_off_scale for state in states)):
            return self
        twin = copy.copy(self)
        twin.gaps = self.gaps[True], self.gaps[True]
        return twin

    def warning_about(self, states: Iterable[Any]) -> str | None:
        parts = list(states) if self.logits else []
        if any(part.is_off_scale for part in parts) or sum(p.rows for p in parts) < ENOUGH_ROWS:
            return None
        return (
            "every score lies within [0, 1], so they look like probabilities and not like "
            "logits. If they are, leave out logits=True, or most results will be wrong."
        )

    def _same_scores(self, one: ScoredRows, other: ScoredRows) -> bool:
        return (same_scores if self.ranking else same_counts)(one, other)

    def _encode_scores(self, scored: ScoredRows) -> Encoded:
        return encode_scores(scored) if self.ranking else encode_counts(scored)

    def _decode_scores(self, fields: dict[str, Any], arrays: Arrays) -> tuple[Any, bool]:
        """The rows, and whether the saved scores show one outside [0, 1]."""
        if self.ranking:
            return decode_scores(fields, arrays, self.threshold, self.max_bins)
        return decode_counts(fields, arrays), False

    def _scale_field(self, state: Any) -> dict[str, bool]:
        """With no scores to show it, the state says whether one lay outside [0, 1]."""
        return {} if self.ranking else {"off_scale": self._watches_scale and state.is_off_scale}


def read_binary_arguments(
    threshold: object,
    pos_label: object,
    logits: object,
    max_bins: object,
    ignore_label: object,
    ranking: object,
) -> dict[str, Any]:
    # `logits` leads, so that a mismatch is not blamed on the threshold that it implies.
    arguments = {
        "logits": read_flag("logits", logits),
        "threshold": None if threshold is None else read_number("threshold", threshold),
        "pos_label": read_label_setting("pos_label", pos_label),
        "max_bins": read_max_bins(max_bins),
        "ignore_label": read_label_setting("ignore_label", ignore_label),
        "ranking": read_flag("ranking", ranking),
    }
    if arguments["ignore_label"] == (1 if pos_label is None else arguments["pos_label"]):
        raise ValueError(
            f"ignore_label is {shown(ignore_label)}, which is also the positive label. "
            "Choose one that marks no class."
        )
    return arguments


class ColumnTask(ScoredTask[State]):
    """A task with a column of scores for each class or label.

    Its states have `columns`, and `outcomes`: the rows' mass by how they turned out.
    """

    def __init__(self, arguments: dict[str, Any], declared: Declared, width: int) -> None:
        """`width` is the number of columns that are ranked."""
        super().__init__(arguments)
        self.class_axis = ClassAxis(names_of(declared), arguments["names"], arguments["class_axis"])
        self._column_settings = ColumnSettings(width, self.threshold, self.logits)
        self._sorter = ColumnSorter(width, self.max_bins)
        self._no_columns = Columns(None, Lazy.of(self._sorter, ()) if self.ranking else Discarded())

    def output_column(self, output: Any) -> Column:
        return self.class_axis.read(self.output_name, output)

    def as_held(self, y: Any, outputs: Any) -> tuple[Any, Any]:
        return y, ClassesLast(outputs)

    def share_of_limits(self, state: Any) -> float:
        """Micro averages count all columns' rows together."""
        return float(state.rows * self._column_settings.width / MAX_ROWS)

    def _each(self, columns: Columns) -> list[OneColumn]:
        return [OneColumn(columns, at, self.threshold) for at in range(self._column_settings.width)]

    def same(self, state: Any, other: Any) -> bool:
        return (
            (state.rows, self._scale_field(state)) == (other.rows, self._scale_field(other))
            and state.outcomes.same_as(other.outcomes)
            and all(map(self._same_scores, self._each(state.columns), self._each(other.columns)))
        )

    def _encode_columns(self, columns: Columns) -> tuple[list[dict[str, Any]], Arrays]:
        return encode_columns(list(map(self._encode_scores, self._each(columns))))

    def _decode_columns(
        self, fields: dict[str, Any], arrays: Arrays
    ) -> tuple[list[Any], bool, Arrays]:
        """The columns, whether any score lay outside [0, 1], and the arrays that are left."""
        saved, rest = split_columns(fields.get("columns"), arrays, self._column_settings.width)
        decoded = [self._decode_scores(*column) for column in saved]
        columns = [column for column, _ in decoded]
        require(sum(column.rows for column in columns) < 2 * MAX_ROWS, "it has too many scores")
        return columns, fields.get("off_scale") is True or any(off for _, off in decoded), rest

    def _columns_of(self, decoded: Sequence[Any], with_counts: bool) -> Columns:
        if not any(part.rows for part in decoded):
            return self._no_columns
        histograms = self._no_columns.histograms
        if self.ranking:
            histograms = Lazy.of(self._sorter, [part.histogram for part in decoded])
        return Columns(ColumnCounts.of(decoded) if with_counts else None, histograms)
