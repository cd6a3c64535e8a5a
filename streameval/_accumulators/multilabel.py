"""The accumulator of a task in which each row has any number of labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval._accumulators.scale import THRESHOLD_REMEDY, expects_probabilities, warn_of_scale
from streameval._accumulators.task import TaskAccumulator
from streameval._inputs.classes import names_of
from streameval._inputs.labels import Label
from streameval._inputs.multilabel import MARKS, read_multilabel_rows
from streameval._inputs.seen import Seen
from streameval._inputs.settings import read_multilabel_arguments, with_defaults
from streameval._inputs.tasks import MultilabelTask
from streameval._reports.multilabel import MultilabelReport
from streameval._saving.columns import (
    decode_columns,
    decode_outcomes,
    encode_columns,
    require_multilabel,
)
from streameval._saving.container import Arrays, require_arrays
from streameval._saving.masses import narrowest, read_row_count
from streameval._saving.summary import decode_negative
from streameval._state.blocks import IGNORED, block_of, slabs
from streameval._state.columns import Columns, Layout, merge_columns
from streameval._state.run import Masses, same_masses


class MultilabelState(NamedTuple):
    columns: Columns
    rows: int
    outcomes: Masses  # The rows with every label right, and the rest.
    negative: Label | None  # 0 or -1, once a cell has shown it.


class MultilabelMetrics(TaskAccumulator[MultilabelState], saved_as="MultilabelMetrics"):
    """Exact metrics of several binary labels per row, each with its own score.

    Args:
        labels: A count, or the names in column order.
        threshold: A label is predicted when `score >= threshold`. It is in the score's own
            units: by default 0.5, or 0.0 with `logits=True`.
        logits: Whether the scores are logits. They are ranked as given.
        max_bins: Caps each label's memory. AUC and average precision then come with bounds.
        ignore_label: Cells of `y` with this value are dropped.

    >>> metrics = MultilabelMetrics(["news", "sport"])
    >>> metrics.update([[1, 0], [1, 1]], [[0.9, 0.2], [0.8, 0.3]])
    >>> report = metrics.compute()
    >>> report.accuracy, report.hamming_loss, report.per_class["sport"].roc_auc
    (0.5, 0.25, 1.0)
    """

    _state: MultilabelState

    def __init__(
        self,
        labels: int | Sequence[Label],
        *,
        threshold: float | None = None,
        logits: bool = False,
        max_bins: int | None = None,
        ignore_label: Label | None = None,
    ) -> None:
        super().__init__(
            read_multilabel_arguments(labels, threshold, logits, max_bins, ignore_label)
        )

    def _configure(self, arguments: dict[str, Any]) -> None:
        self._arguments, self._settings = arguments, with_defaults(arguments)
        self._expects_probabilities = expects_probabilities(arguments)
        self._names = names_of(arguments["labels"])
        self._layout = Layout(
            len(self._names),
            self._settings["threshold"],
            arguments["max_bins"],
            arguments["logits"],
        )

    def update(self, y: Any, score: Any, *, sample_weight: Any = None) -> None:
        """Add one event or a batch, in amortised O(log n) a score. A bad call changes nothing.

        Args:
            y: Whether each label applies, with the labels along the last axis.
            score: Finite scores in the same shape.
            sample_weight: One weight for all rows, or one each. Zero leaves a row out.

        >>> metrics = MultilabelMetrics(3, ignore_label=-1)
        >>> metrics.update([1, 0, -1], [0.9, 0.2, float("nan")])
        >>> metrics.compute().accuracy
        1.0
        """
        rows = read_multilabel_rows(
            y, score, sample_weight, self._settings["labels"], self._settings["ignore_label"]
        )
        if not len(rows.scores):
            return
        # A Python float would be rounded to float32 scores' precision.
        is_predicted = rows.scores >= np.float64(self._layout.threshold)
        with self._lock:
            state = self._state
            is_positive, negative = MARKS.read(rows.y, state.negative)
            is_wrong = np.any(rows.as_grid(is_predicted != is_positive, False), axis=1)
            marks = rows.as_grid(is_positive.view(np.uint8), IGNORED)
            scores = rows.as_grid(rows.scores, 0)
            blocks = [block_of(scores[at], marks, rows.weights, at) for at in slabs(*rows.shape)]
            self._state = MultilabelState(
                state.columns.with_blocks(blocks),
                state.rows + len(scores),
                state.outcomes + np.bincount(is_wrong, rows.weights, 2),
                negative,
            )

    def compute(self) -> MultilabelReport:
        """An immutable report of every row so far. Each label costs what a binary task's does.

        >>> metrics = MultilabelMetrics(2)
        >>> metrics.update([1, 1], [0.9, 0.2])
        >>> metrics.compute().micro.recall
        0.5
        """
        with self._lock:
            state = self._state
            state.columns.summaries()
        warn_of_scale(self._scale_remedy(state))
        return self._report(state)

    def _task(self) -> MultilabelTask:
        return MultilabelTask(self._settings["labels"], self._settings["ignore_label"])

    def _seen(self) -> Seen:
        return Seen(self._state.negative)

    def _scale_remedy(self, state: MultilabelState) -> str | None:
        is_off_scale = self._expects_probabilities and not state.columns.lies_within(0.0, 1.0)
        return THRESHOLD_REMEDY if is_off_scale else None

    def _report(self, state: MultilabelState) -> MultilabelReport:
        columns, rows, outcomes, _ = state
        return MultilabelReport(self._names, columns, rows, outcomes.tolist())

    @property
    def nbytes(self) -> int:
        """The bytes held in arrays, waiting rows included."""
        return self._state.columns.nbytes

    def _blank(self) -> MultilabelState:
        return MultilabelState(Columns(self._layout), 0, np.zeros(2, np.int64), None)

    def _settle(self) -> MultilabelState:
        return self._state

    def _restore(self, state: MultilabelState) -> None:
        self._state = state

    def _combine(self, states: Sequence[MultilabelState]) -> MultilabelState:
        columns, rows, outcomes, negatives = zip(*states, strict=True)
        negative = MARKS.shared_negative(negatives)
        return MultilabelState(
            merge_columns(columns), sum(rows), np.sum(outcomes, axis=0), negative
        )

    def _same(self, state: MultilabelState, other: MultilabelState) -> bool:
        return (
            (state.rows, state.negative) == (other.rows, other.negative)
            and same_masses(state.outcomes, other.outcomes)
            and state.columns.same_as(other.columns)
        )

    def _encode(self, state: MultilabelState) -> tuple[dict[str, Any], Arrays]:
        columns, arrays = encode_columns(state.columns)
        arrays["outcomes"] = narrowest(state.outcomes)
        return {"rows": state.rows, "negative_label": state.negative, "columns": columns}, arrays

    def _decode(self, fields: dict[str, Any], arrays: Arrays) -> MultilabelState:
        rows, ignore_label = read_row_count(fields), self._settings["ignore_label"]
        columns, arrays = decode_columns(fields.get("columns"), arrays, self._layout)
        outcomes = decode_outcomes(arrays, 2, rows)
        require_arrays(arrays, ())
        require_multilabel(columns, rows, outcomes, has_gaps=ignore_label is not None)
        has_negatives = any(summary.confusion.negatives for summary in columns.summaries())
        negative = decode_negative(fields.get("negative_label"), has_negatives, MARKS, ignore_label)
        return MultilabelState(columns, rows, outcomes, negative)
