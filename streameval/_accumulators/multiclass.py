"""A task in which each row has one class, and a score for every class."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval._accumulators.aggregator import Checked, Keywords
from streameval._accumulators.base import NO_KEYWORDS, Accumulator
from streameval._accumulators.scores import ColumnTask
from streameval._inputs.batch import Batch, Values, counted_rows
from streameval._inputs.class_index import DeclaredClasses
from streameval._inputs.classes import names_of, read_classes
from streameval._inputs.column import Column
from streameval._inputs.labels import KnownLabels, Label, read_label_setting
from streameval._inputs.numbers import read_scores
from streameval._inputs.settings import read_logits, read_max_bins, read_top_k
from streameval._metrics.counts import cumulative_shares
from streameval._metrics.within_rows import classes_ahead, log_odds
from streameval._reports.matrix import MulticlassReport
from streameval._saving.fields import (
    Arrays,
    Encoded,
    agree,
    at_most,
    narrowest,
    read_row_count,
    require,
)
from streameval._saving.histograms import decode_outcomes, encode_columns
from streameval._saving.matrix import decode_matrix, encode_matrix
from streameval._saving.rows import RowShapes
from streameval._state.columns import Block, Columns, merge_columns, slabs
from streameval._state.counts import Masses, pooled, require_countable, unstacked
from streameval._state.histogram import SortedRows
from streameval._state.lazy import Lazy
from streameval._state.matrix import MatrixCounts, listed_margins, merge_matrices, same_matrices


class MulticlassState(NamedTuple):
    matrix: MatrixCounts
    columns: Columns
    outcomes: Masses  # The rows are counted by the first k in `top_k` that has their class.
    is_off_scale: bool = False

    @property
    def rows(self) -> int:
        return self.matrix.rows


class MulticlassTask(ColumnTask[MulticlassState]):
    """In a batch, `y` holds the position of each row's class."""

    name = "MulticlassMetrics"
    _OFF_SCALE_REMEDY = (
        "so they are no probabilities. Pass logits=True if they are logits, or AUC, average "
        "precision and the curves rank each column as given and not by the softmax. The counts are "
        "right either way."
    )

    def __init__(self, arguments: dict[str, Any]) -> None:
        classes = self._classes = DeclaredClasses(arguments["classes"], arguments["ignore_label"])
        super().__init__(arguments, arguments["classes"], classes.count_listed(()))
        self.shapes = RowShapes(output=(classes.count,))
        self._top_k: tuple[int, ...] = arguments["top_k"]
        self._ignored_column = None if classes.ignored == classes.count else classes.ignored
        # A report's counts come from the matrix. Each column's own are kept only under a cap,
        # where its bins could not give them exactly.
        self._counts_columns = self.max_bins is not None

    def check(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Checked:
        labels, scores = self.label_column(y), self.output_column(output)
        labels.require_shape_of(
            scores, "Pass one class per row of scores: of one-hot rows, the argmax."
        )
        labels, scores, weights = counted_rows(labels, scores, weight, self.ignore_label)
        checked_scores, _ = self.check_outputs(scores, known)
        truth, _ = self.check_labels(labels, known)
        return Checked(Batch(truth, checked_scores, weights), known, labels)

    def check_outputs(self, outputs: Column, known: KnownLabels) -> tuple[Values, KnownLabels]:
        scores = read_scores(outputs, allow_masked=self.logits).reshape(-1, outputs.width)
        # A row can be wholly masked only if its first class is.
        if self.logits and -np.inf in scores[:, 0]:
            is_masked = scores.max(axis=1) == -np.inf
            if is_masked.any():
                outputs.refuse(
                    int(is_masked.argmax()) * outputs.width,
                    "so is the rest of its row, and one class must stay unmasked. Drop the row.",
                )
        return scores, known

    def check_labels(
        self, y: Column, known: KnownLabels, scores: Any = None
    ) -> tuple[Any, KnownLabels]:
        return self._classes.read(y, known)

    def empty(self) -> MulticlassState:
        outcomes = np.zeros(len(self._top_k) + 1, np.int64)
        return MulticlassState(MatrixCounts(), self._no_columns, outcomes)

    def add(self, state: MulticlassState, batch: Batch) -> MulticlassState:
        matrix, columns, outcomes, is_off_scale = state
        ignored, predictions = self._ignored_column, []
        for truth, scores, weights, _, _ in slabs(batch):
            predictions.append(predicted := scores.argmax(axis=1))
            ahead = classes_ahead(scores, truth) if self._top_k else np.zeros_like(predicted)
            ranks = np.searchsorted(self._top_k, ahead, "right")
            outcomes = outcomes + np.bincount(ranks, weights, len(outcomes))
            if self.logits:
                is_off_scale = self.leaves_scale(is_off_scale, scores)
                scores = log_odds(scores, predicted)
            if ignored is not None:
                scores, truth = np.delete(scores, ignored, axis=1), truth - (truth > ignored)
            block = Block.of(scores, truth, weights)
            if not self.logits:
                is_off_scale = self.leaves_scale(is_off_scale, block.scores)
            columns = columns.with_block(block, self.threshold if self._counts_columns else None)
        matrix = matrix.with_rows(batch.y, np.concatenate(predictions), batch.weights)
        return MulticlassState(matrix, columns, outcomes, is_off_scale)

    def merge_filled(self, states: Sequence[MulticlassState]) -> MulticlassState:
        matrices, columns, outcomes, are_off = zip(*states, strict=True)
        matrix = merge_matrices(matrices)
        require_countable(matrix.rows * self._column_settings.width, "scores")
        return MulticlassState(matrix, merge_columns(columns), np.sum(outcomes, 0), any(are_off))

    def report(self, state: MulticlassState) -> MulticlassReport:
        shares = cumulative_shares(state.outcomes.tolist())
        top_k = dict(zip(self._top_k, shares, strict=False))
        return MulticlassReport(
            state.matrix, self._classes, state.columns, self._column_settings, top_k
        )

    def unsorted(self, state: MulticlassState) -> Iterable[Lazy[Any]]:
        return state.matrix.unsorted, state.columns.histograms

    def nbytes(self, state: MulticlassState) -> int:
        return state.matrix.nbytes + state.columns.nbytes

    def same(self, state: MulticlassState, other: MulticlassState) -> bool:
        return same_matrices(state.matrix, other.matrix, self._classes) and super().same(
            state, other
        )

    def as_given(self, batch: Batch, known: KnownLabels) -> tuple[Any, Any]:
        return self._classes.labels(batch.y.tolist()), batch.outputs

    def encode(self, state: MulticlassState, known: KnownLabels) -> Encoded:
        columns, arrays = encode_columns(self._each(state.columns))
        fields, cells = encode_matrix(state.matrix, self._classes)
        return {**fields, "columns": columns}, arrays | cells | {
            "outcomes": narrowest(state.outcomes)
        }

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> tuple[MulticlassState, KnownLabels]:
        rows = read_row_count(fields)
        decoded, is_off_scale, arrays = self._decode_columns(fields, arrays)
        outcomes = decode_outcomes(arrays, len(self._top_k) + 1, rows)
        matrix = decode_matrix(fields, arrays, self._classes)
        self._require_consistent(decoded, matrix, outcomes)
        columns = self._columns_of(decoded, self._counts_columns)
        # Saved log-odds no longer show where the logits lay, so they earn no warning.
        is_off_scale |= self.logits and rows > 0
        return MulticlassState(matrix, columns, outcomes, is_off_scale), KnownLabels()

    def _require_consistent(
        self, columns: Sequence[SortedRows], matrix: MatrixCounts, outcomes: Masses
    ) -> None:
        """Every column has every row, and its positives are those of its class in the matrix."""
        rows, overall, total = matrix.rows, pooled(matrix.margins), outcomes.sum().item()
        fits = type(total) is type(overall.positives) and agree(total, overall.positives, rows)
        fits &= (agree if 1 in self._top_k else at_most)(overall.tp, outcomes.item(0), rows)
        require(fits, "its top-k counts disagree with its matrix")
        margins = unstacked(listed_margins(matrix, self._classes))
        for (histogram, held), expected in zip(columns, margins, strict=True):
            fits = histogram.rows == rows and type(held.total) is type(total)
            fits &= agree(held.total, total, rows) and agree(
                held.positives, expected.positives, rows
            )
            require(fits, "a column's counts disagree with its matrix")


class MulticlassMetrics(Accumulator[MulticlassReport], runs=MulticlassTask):
    """Exact metrics of a multiclass classifier, over a stream of labels and rows of scores.

    Args:
        classes: A count, or the names in the order of the score columns.
        logits: Whether the scores are logits. Each class is then ranked by its log-odds under
            the softmax, and `-inf` masks a class.
        top_k: The values of k for `top_k_accuracy`.
        max_bins: Caps each class's memory. AUC and average precision then come with bounds.
        ignore_label: Rows with this label are dropped. If it names a column, that column is
            no class, and predicting it is a miss.

    Raises:
        TypeError: A setting is of the wrong kind.
        ValueError: A setting is out of range, or the classes' names repeat or mix types.

    Cost:
        The memory of one `BinaryMetrics` for each class.

    Examples:
        >>> metrics = MulticlassMetrics(["cat", "dog", "fox"], top_k=[2])
        >>> metrics.update(["cat", "dog"], [[0.7, 0.2, 0.1], [0.5, 0.4, 0.1]])
        >>> metrics.update("fox", [0.1, 0.1, 0.8])
        >>> report = metrics.compute()
        >>> report.per_class["cat"].precision, report.top_k_accuracy[2], report.macro.roc_auc
        (0.5, 1.0, 1.0)
    """

    def __init__(
        self,
        classes: int | Sequence[Label],
        *,
        logits: bool = False,
        top_k: int | Sequence[int] = (),
        max_bins: int | None = None,
        ignore_label: Label | None = None,
    ) -> None:
        declared = read_classes("classes", classes, fewest=2)
        arguments = {
            "classes": declared,
            "logits": read_logits(logits),
            "top_k": read_top_k(top_k, len(names_of(declared))),
            "max_bins": read_max_bins(max_bins),
            "ignore_label": read_label_setting("ignore_label", ignore_label),
        }
        super().__init__(MulticlassTask(arguments))

    def update(self, y: Any, score: Any, *, sample_weight: Any = None) -> None:
        """Adds one event or a batch.

        Args:
            y: True classes: one value, or a list, array, column or tensor of any shape.
            score: That shape, and then a last axis with one score per class.
            sample_weight: One weight for all rows, or one each. Zero leaves a row out.

        Raises:
            TypeError: A value is of the wrong kind.
            ValueError: A shape, label, score or weight is invalid. No row is then added.

        Cost:
            O(1) a score, or amortised O(log n) when scores repeat or are capped.

        Examples:
            >>> import numpy as np
            >>> metrics = MulticlassMetrics(5, logits=True, ignore_label=-100)
            >>> metrics.update([[4, 2, -100]], np.zeros((1, 3, 5)))  # (batch, time, classes)
            >>> metrics.compute().n
            2
        """
        self._update(y, score, sample_weight, NO_KEYWORDS)
