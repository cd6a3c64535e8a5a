"""The accumulator of a task in which each row has one class, and a score for every class."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval._accumulators.scale import SOFTMAX_REMEDY, warn_of_scale
from streameval._accumulators.task import TaskAccumulator
from streameval._inputs.class_index import ClassIndex
from streameval._inputs.classes import Positions, names_of
from streameval._inputs.labels import Label
from streameval._inputs.multiclass import MulticlassRows, read_multiclass_rows
from streameval._inputs.row_ranking import classes_ahead, log_odds
from streameval._inputs.settings import default_threshold, read_multiclass_arguments
from streameval._inputs.tasks import MulticlassTask
from streameval._reports.matrix import MulticlassReport
from streameval._saving.columns import (
    decode_columns,
    decode_outcomes,
    encode_columns,
    require_multiclass,
)
from streameval._saving.container import Arrays
from streameval._saving.masses import narrowest, read_row_count
from streameval._saving.matrix import decode_matrix, encode_matrix
from streameval._state.blocks import Block, block_of, slabs
from streameval._state.columns import Columns, Layout, merge_columns
from streameval._state.matrix import MatrixTally, merge_matrices
from streameval._state.matrix_stage import MatrixStage
from streameval._state.run import Masses, same_masses


class MulticlassState(NamedTuple):
    matrix: MatrixTally
    columns: Columns
    outcomes: Masses  # The rows by the first k in `top_k` that has their class, then the rest.
    is_off_scale: bool  # Known apart from the columns, so that `compute` need not sort them.


class MulticlassMetrics(TaskAccumulator[MulticlassState], saved_as="MulticlassMetrics"):
    """Exact metrics of a multiclass classifier, over a stream of labels and rows of scores.

    Args:
        classes: A count, or the names in the order of the score columns.
        logits: Whether the scores are logits. Each class is then ranked by its log-odds under
            the softmax, and `-inf` masks a class.
        top_k: The values of k for `top_k_accuracy`.
        max_bins: Caps each class's memory. AUC and average precision then come with bounds.
        ignore_label: Rows with this label are dropped. If it names a column, that column is
            no class, and predicting it is a miss.

    >>> metrics = MulticlassMetrics(["cat", "dog", "fox"], top_k=[2])
    >>> metrics.update(["cat", "dog"], [[0.7, 0.2, 0.1], [0.5, 0.4, 0.1]])
    >>> metrics.update("fox", [0.1, 0.1, 0.8])
    >>> report = metrics.compute()
    >>> report.per_class["cat"].precision, report.top_k_accuracy[2], report.macro.roc_auc
    (0.5, 1.0, 1.0)
    """

    _stage: MatrixStage
    _columns: Columns
    _outcomes: Masses
    _is_off_scale: bool

    def __init__(
        self,
        classes: int | Sequence[Label],
        *,
        logits: bool = False,
        top_k: int | Sequence[int] = (),
        max_bins: int | None = None,
        ignore_label: Label | None = None,
    ) -> None:
        super().__init__(read_multiclass_arguments(classes, logits, top_k, max_bins, ignore_label))

    def _configure(self, arguments: dict[str, Any]) -> None:
        self._arguments = self._settings = arguments
        self._logits: bool = arguments["logits"]
        self._top_k: tuple[int, ...] = arguments["top_k"]
        index = self._index = ClassIndex(arguments["classes"], arguments["ignore_label"])
        is_column = index.ignored is not None and index.size == len(names_of(arguments["classes"]))
        self._ignored_column = index.ignored if is_column else None
        columns = index.size - (index.ignored is not None)
        self._layout = Layout(
            columns, default_threshold(self._logits), arguments["max_bins"], self._logits
        )

    def update(self, y: Any, score: Any, *, sample_weight: Any = None) -> None:
        """Add one event or a batch, in amortised O(log n) a score. A bad call changes nothing.

        Args:
            y: True classes: one value, or a list, array, column or tensor of any shape.
            score: That shape, and then a last axis with one score per class.
            sample_weight: One weight for all rows, or one each. Zero leaves a row out.

        >>> import numpy as np
        >>> metrics = MulticlassMetrics(5, logits=True, ignore_label=-100)
        >>> metrics.update([[4, 2, -100]], np.zeros((1, 3, 5)))  # (batch, time, classes)
        >>> metrics.compute().n
        2
        """
        settings = self._settings
        rows = read_multiclass_rows(
            y, score, sample_weight, settings["classes"], self._logits, settings["ignore_label"]
        )
        with self._lock:
            (truth,) = self._index.read(rows.y)
        if not len(truth):
            return
        blocks, outcomes = self._summarise(rows, truth)
        is_off_scale = not self._logits and any(
            block.scores.min() < 0 or block.scores.max() > 1 for block in blocks
        )
        with self._lock:
            rest = (
                self._columns.with_blocks(blocks),
                self._outcomes + outcomes,
                self._is_off_scale or bool(is_off_scale),
            )
            self._stage.add_batch(truth, rows.predicted, rows.weights, self._index.size)
            self._columns, self._outcomes, self._is_off_scale = rest

    def _summarise(self, rows: MulticlassRows, truth: Positions) -> tuple[list[Block], Masses]:
        """The scores to rank, and the rows' top-k outcomes."""
        ignored = self._ignored_column
        true_columns = truth if ignored is None else truth - (truth > ignored)
        true_columns = true_columns.astype(np.min_scalar_type(self._layout.columns))
        blocks, outcomes = [], np.zeros(len(truth), np.intp)
        for slab in slabs(*rows.scores.shape):
            scores = rows.scores[slab]
            if self._top_k:
                ahead = classes_ahead(scores, truth[slab])
                outcomes[slab] = np.searchsorted(self._top_k, ahead, "right")
            if self._logits:
                scores = log_odds(scores, rows.predicted[slab])
            if ignored is not None:
                scores = np.delete(scores, ignored, axis=1)
            blocks.append(block_of(scores, true_columns, rows.weights, slab))
        return blocks, np.bincount(outcomes, rows.weights, len(self._top_k) + 1)

    def compute(self) -> MulticlassReport:
        """An immutable report of every row so far. O(classes), plus what the new rows' counts cost.

        New scores are sorted when a ranking metric is first read, and only once.

        >>> metrics = MulticlassMetrics(2)
        >>> metrics.update([0, 1], [[0.9, 0.1], [0.6, 0.4]])
        >>> report = metrics.compute()
        >>> report.accuracy, report.per_class[1].roc_auc
        (0.5, 1.0)
        """
        state = self._snapshot()
        warn_of_scale(self._scale_remedy(state))
        return self._report(state)

    def _task(self) -> MulticlassTask:
        settings = self._settings
        return MulticlassTask(settings["classes"], self._logits, settings["ignore_label"])

    def _scale_remedy(self, state: MulticlassState) -> str | None:
        return SOFTMAX_REMEDY if state.is_off_scale else None

    def _report(self, state: MulticlassState) -> MulticlassReport:
        matrix, columns, outcomes, _ = state
        classes = self._index.snapshot()
        return MulticlassReport(matrix, classes, columns, self._top_k, outcomes.tolist())

    @property
    def nbytes(self) -> int:
        """The bytes held in arrays, waiting rows included."""
        with self._lock:
            return self._stage.nbytes + self._columns.nbytes

    def _blank(self) -> MulticlassState:
        outcomes = np.zeros(len(self._top_k) + 1, np.int64)
        return MulticlassState(MatrixTally(), Columns(self._layout), outcomes, False)

    def _settle(self) -> MulticlassState:
        matrix = self._stage.settled()
        return MulticlassState(matrix, self._columns, self._outcomes, self._is_off_scale)

    def _restore(self, state: MulticlassState) -> None:
        stage = MatrixStage(state.matrix)
        self._stage, self._columns, self._outcomes, self._is_off_scale = stage, *state[1:]

    def _combine(self, states: Sequence[MulticlassState]) -> MulticlassState:
        matrices, columns, outcomes, is_off_scale = zip(*states, strict=True)
        largest, *rest = sorted(matrices, key=lambda matrix: matrix.nbytes, reverse=True)
        return MulticlassState(
            merge_matrices(largest, [(matrix, None) for matrix in rest]),
            merge_columns(columns),
            np.sum(outcomes, axis=0),
            any(is_off_scale),
        )

    def _same(self, state: MulticlassState, other: MulticlassState) -> bool:
        return (
            same_masses(state.outcomes, other.outcomes)
            and state.matrix.cells().same_as(other.matrix.cells())
            and state.columns.same_as(other.columns)
        )

    def _encode(self, state: MulticlassState) -> tuple[dict[str, Any], Arrays]:
        columns, arrays = encode_columns(state.columns)
        arrays |= encode_matrix(state.matrix, self._index.snapshot())
        arrays["outcomes"] = narrowest(state.outcomes)
        return {"rows": state.matrix.rows, "columns": columns}, arrays

    def _decode(self, fields: dict[str, Any], arrays: Arrays) -> MulticlassState:
        rows = read_row_count(fields)
        columns, arrays = decode_columns(fields.get("columns"), arrays, self._layout)
        outcomes = decode_outcomes(arrays, len(self._top_k) + 1, rows)
        classes = self._index.snapshot()
        matrix = decode_matrix(arrays, rows, classes)
        require_multiclass(columns, matrix, classes.order(), outcomes, 1 in self._top_k)
        is_off_scale = not (self._logits or columns.lies_within(0.0, 1.0))
        return MulticlassState(matrix, columns, outcomes, is_off_scale)
