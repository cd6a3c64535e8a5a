"""A task in which each row has one class, and a score for every class."""

import math
from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple, cast

import numpy as np

from streameval._accumulators.aggregator import Checked, Keywords
from streameval._accumulators.base import NO_KEYWORDS, Accumulator
from streameval._accumulators.binary import BinaryTask
from streameval._accumulators.scores import ColumnTask, read_binary_arguments
from streameval._core import core
from streameval._inputs.arrays import is_dense, to_numpy
from streameval._inputs.batch import Batch, Values, Weights, counted_rows
from streameval._inputs.class_index import DeclaredClasses
from streameval._inputs.classes import (
    Classes,
    ClassesLast,
    names_of,
    read_named_classes,
)
from streameval._inputs.column import Column
from streameval._inputs.labels import KnownLabels, Label, read_label_setting
from streameval._inputs.numbers import read_scores
from streameval._inputs.settings import read_axis, read_flag, read_max_bins, read_top_k
from streameval._metrics.within_rows import (
    ReducedScores,
    classes_ahead,
    log_odds,
    pick,
    reduce_scores,
)
from streameval._reports.matrix import MulticlassReport
from streameval._reports.table import NO_PROBABILITIES
from streameval._saving.fields import (
    Arrays,
    Encoded,
    agree,
    at_most,
    decode_parts,
    encode_parts,
    read_row_count,
    require,
)
from streameval._saving.histograms import decode_outcomes, encode_outcomes
from streameval._saving.matrix import decode_matrix, encode_matrix
from streameval._saving.rows import RowShapes
from streameval._state.columns import Block, Columns, OneColumn, Outcomes, merge_columns, slabs
from streameval._state.counts import (
    ClassCounts,
    Mass,
    Masses,
    is_no_probability,
    pooled,
    require_countable,
    unstacked,
)
from streameval._state.histogram import BinaryState, SortedRows
from streameval._state.lazy import Lazy
from streameval._state.matrix import MatrixCounts, listed_margins, merge_matrices, same_matrices
from streameval._state.sorting import Indices

_SHAPE_REMEDY = "Pass one class per row of scores: of one-hot rows, the argmax."
_PLAIN_LABELS = (int, str, np.int64)
_FURTHER = "further_"  # This starts the names of the saved arrays that are beside the columns.
# `one_vs_one` keeps a histogram for each ordered pair of classes.
MAX_COMPARED_CLASSES = 100


class MulticlassState(NamedTuple):
    matrix: MatrixCounts
    columns: Columns
    outcomes: Outcomes  # The rows are counted by the first k in `top_k` that has their class.
    is_off_scale: bool = False
    # This is a binary task's state of whether each row's best score was right. It is None if the
    # task keeps none, or some rows were saved without it.
    top_label: BinaryState | None = None
    by_truth: Sequence[Columns] = ()  # Under `one_vs_one`, these have each class's own rows.

    @property
    def rows(self) -> int:
        return self.matrix.rows


class MulticlassTask(ColumnTask[MulticlassState]):
    """In a batch, `y` holds the position of each row's class."""

    name = "MulticlassMetrics"
    classes: DeclaredClasses
    _OFF_SCALE_GAPS = (NO_PROBABILITIES,)  # The highest score wins on any scale.

    def __init__(self, arguments: dict[str, Any]) -> None:
        classes = self.classes = DeclaredClasses(
            arguments["classes"], arguments["ignore_label"], arguments["names"]
        )
        super().__init__(arguments, arguments["classes"], classes.count_listed(()))
        self.shapes = RowShapes(output=(classes.count,))
        self.top_k: tuple[int, ...] = arguments["top_k"]
        self._ignored_column = None if classes.ignored == classes.count else classes.ignored
        # A report's counts come from the matrix. Each column's own are kept only under a cap,
        # where its bins could not give them exactly.
        self._counts_columns = self.max_bins is not None
        self._compared = self._column_settings.width if arguments.get("one_vs_one") else 0
        self._top_label = BinaryTask(
            read_binary_arguments(self.threshold, None, self.logits, self.max_bins, None, True)
        )

    def check(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Checked:
        labels, scores = self.label_column(y), self.output_column(output)
        labels.require_shape_of(scores, _SHAPE_REMEDY)
        labels, scores, weights = counted_rows(labels, scores, weight, self.ignore_label)
        checked_scores, _ = self.check_outputs(scores, known)
        truth, _ = self.check_labels(labels, known)
        return Checked(Batch(truth, checked_scores, weights), known, labels)

    def check_plain(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Batch | None:
        """Takes one unweighted event whose scores are finite floats, as a batch of one row."""
        classes = self.classes
        key = classes.key(y) if weight is None and type(y) in _PLAIN_LABELS else None
        if key is None or key == classes.ignored:
            return None
        if type(output) is list:
            is_plain = set(map(type, output)) == {float} and math.isfinite(sum(output))
        else:
            is_floats = type(output) is np.ndarray and output.dtype in (np.float64, np.float32)
            is_plain = is_floats and output.ndim == 1 and bool(np.isfinite(output).all())
        if not is_plain or len(output) != classes.count:
            return None
        return Batch(np.array([key], classes.key_type), np.array([output]))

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
        return self.classes.read(y, known)

    def empty(self) -> MulticlassState:
        outcomes = self._count_outcomes(np.empty(0, np.intp), None)
        top_label = self._top_label.empty() if self.ranking and self.takes_labels else None
        by_truth = [self._no_columns] * self._compared
        return MulticlassState(
            MatrixCounts(), self._no_columns, outcomes, False, top_label, by_truth
        )

    def add(self, state: MulticlassState, batch: Batch) -> MulticlassState:
        matrix, columns, outcomes, is_off_scale, top_label, (*by_truth,) = state
        ignored, predictions = self._ignored_column, []
        threshold = self.threshold if self._counts_columns else None
        for truth, scores, weights, *_ in slabs(batch):
            predictions.append(predicted := scores.argmax(axis=1))
            ahead = classes_ahead(scores, truth) if self.top_k else np.zeros_like(predicted)
            outcomes = outcomes.plus(self._count_outcomes(ahead, weights))
            if self.logits:
                is_off_scale = self.leaves_scale(is_off_scale, scores)
                scores = log_odds(scores, predicted)
            if top_label is not None:
                best = Batch(predicted == truth, pick(scores, predicted), weights)
                top_label = self._top_label.add(top_label, best.normalised())
            if ignored is not None:
                scores, truth = np.delete(scores, ignored, axis=1), truth - (truth > ignored)
            block = Block.of(scores, truth, weights, is_own=self.logits)
            if not self.logits:
                is_off_scale = self.leaves_scale(is_off_scale, block.scores)
            columns = columns.with_block(block, threshold)
            for at, own in Batch(truth, scores, weights).split(truth) if by_truth else ():
                own_block = Block.of(own.outputs, own.y, own.weights)
                by_truth[at] = by_truth[at].with_block(own_block, threshold)
        matrix = matrix.with_rows(batch.y, np.concatenate(predictions), batch.weights)
        return MulticlassState(matrix, columns, outcomes, is_off_scale, top_label, by_truth)

    def _count_outcomes(self, ahead: Indices, weights: Weights) -> Outcomes:
        ranks = np.searchsorted(self.top_k, ahead, "right")
        return Outcomes.of(ranks, weights, len(self.top_k) + 1)

    def class_keys(self, batch: Batch) -> tuple[Values, Values]:
        return batch.y, batch.outputs.argmax(axis=1)

    def merge_filled(self, states: Sequence[MulticlassState]) -> MulticlassState:
        matrices, columns, outcomes, are_off, top_labels, by_truth = zip(*states, strict=True)
        matrix = merge_matrices(matrices)
        require_countable(matrix.rows * self._column_settings.width, "scores")
        return MulticlassState(
            matrix,
            merge_columns(columns),
            reduce(Outcomes.plus, outcomes),
            any(are_off),
            self._top_label.merge(top_labels) if all(top_labels) else None,
            [merge_columns(parts) for parts in zip(*by_truth, strict=True)],
        )

    def report(self, state: MulticlassState) -> MulticlassReport:
        return MulticlassReport(
            state.matrix,
            self.classes,
            state.columns,
            self._column_settings,
            self.top_k,
            state.outcomes,
            state.top_label,
            state.by_truth,
            self.gaps[state.is_off_scale],
        )

    def unsorted(self, state: MulticlassState) -> Iterable[Lazy[Any]]:
        yield from (state.matrix.unsorted, state.columns.histograms)
        yield from (own.histograms for own in state.by_truth)
        if state.top_label is not None:
            yield state.top_label.scores

    def nbytes(self, state: MulticlassState) -> int:
        columns = sum(own.nbytes for own in (state.columns, *state.by_truth))
        top_label = state.top_label.scores.nbytes if state.top_label else 0
        return state.matrix.nbytes + columns + top_label

    def same(self, state: MulticlassState, other: MulticlassState) -> bool:
        """A state that was saved without its top label equals any with the same columns."""
        own, theirs = (
            [column for columns in side.by_truth for column in self._each(columns)]
            for side in (state, other)
        )
        tops = state.top_label, other.top_label
        return (
            same_matrices(state.matrix, other.matrix, self.classes)
            and super().same(state, other)
            and all(map(self._same_scores, own, theirs))
            and (not all(tops) or self._top_label.same(*cast(Any, tops)))
        )

    def as_given(self, batch: Batch, known: KnownLabels) -> tuple[Any, Any]:
        return self.classes.labels(batch.y.tolist()), batch.outputs

    def encode(self, state: MulticlassState, known: KnownLabels) -> Encoded:
        columns, arrays = self._encode_columns(state.columns)
        fields, cells = encode_matrix(state.matrix, self.classes)
        if self.logits and state.rows and not state.is_off_scale:
            fields["off_scale"] = False  # Log-odds no longer show where the logits lay.
        fields, arrays = fields | {"columns": columns}, arrays | cells
        if state.top_label is not None and state.rows:
            top_label = self._top_label.encode(state.top_label, KnownLabels(0))
            each = (self._encode_columns(own) for own in state.by_truth)
            further = [top_label, *(({"columns": own}, held) for own, held in each)]
            fields["further"], pools = encode_parts(further)
            arrays |= {f"{_FURTHER}{name}": pool for name, pool in pools.items()}
        return fields, arrays | encode_outcomes(state.outcomes)

    def _decode_further(
        self, saved: Any, arrays: Arrays, margins: ClassCounts, rows: int
    ) -> tuple[BinaryState | None, list[Columns]]:
        """The top label's state, and each class's own columns."""
        if saved is None:
            require(not (arrays or (rows and self._compared)), "its classes' own rows are missing")
            return None if rows else self.empty().top_label, [self._no_columns] * self._compared
        first, *each = decode_parts(saved, arrays, 1 + self._compared)
        top_label, _ = self._top_label.decode(*first)
        fits = top_label.rows == rows and agree(
            float(top_label.counts.positives), float(pooled(margins).tp), rows
        )
        decoded = [self._decode_columns(*own)[0] for own in each]
        for own, counts in zip(decoded, unstacked(margins), strict=False):
            fits &= all(agree(float(it.counts.total), float(counts.positives), rows) for it in own)
        require(fits, "its further scores disagree with its matrix")
        return top_label, [self._columns_of(own, self._counts_columns) for own in decoded]

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> tuple[MulticlassState, KnownLabels]:
        rows = read_row_count(fields)
        decoded, is_off_scale, arrays = self._decode_columns(fields, arrays)
        pools = {
            n.removeprefix(_FURTHER): arrays.pop(n) for n in [*arrays] if n.startswith(_FURTHER)
        }
        outcomes = decode_outcomes(arrays, len(self.top_k) + 1, rows)
        matrix = decode_matrix(fields, arrays, self.classes)
        self._require_outcomes(matrix, outcomes.masses)
        margins = listed_margins(matrix, self.classes)
        _require_columns(decoded, margins, rows, outcomes.masses.sum().item())
        further = self._decode_further(fields.get("further"), pools, margins, rows)
        columns = self._columns_of(decoded, self._counts_columns)
        if self.logits:
            is_off_scale = rows > 0 and fields.get("off_scale") is not False
        return MulticlassState(matrix, columns, outcomes, is_off_scale, *further), KnownLabels()

    def _require_outcomes(self, matrix: MatrixCounts, outcomes: Masses) -> None:
        rows, overall, total = matrix.rows, pooled(matrix.margins), outcomes.sum().item()
        fits = type(total) is type(overall.positives) and agree(total, overall.positives, rows)
        fits &= (agree if 1 in self.top_k else at_most)(overall.tp, outcomes.item(0), rows)
        require(fits, "its top-k counts disagree with its matrix")


def _require_columns(
    columns: Sequence[SortedRows], margins: ClassCounts, rows: int, total: Mass
) -> None:
    """Every column has every row, and its positives are those of its class in the matrix."""
    for (histogram, held, _), expected in zip(columns, unstacked(margins), strict=True):
        fits = histogram.rows == rows and type(held.total) is type(total)
        fits &= agree(held.total, total, rows) and agree(held.positives, expected.positives, rows)
        require(fits, "a column's counts disagree with its matrix")


class MulticlassCountsTask(MulticlassTask):
    """With `ranking=False`, `check` reduces each row's scores to three numbers at once.

    They are its prediction, how many classes lie ahead of its own (rounded down to 0 or to a k in
    `top_k`), and whether a score lies outside [0, 1].
    """

    waiting_bytes = 1 << 19

    def check(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Checked:
        labels, grid = self.label_column(y), None
        if type(reduced := output) is not ReducedScores:
            grid, _ = self.class_axis.classes_last(self.output_name, output)
            if grid.dtype not in (np.float32, np.float64):
                return self._check_in_full(y, output, weight, columns, known)
            reduced = reduce_scores(grid, self.logits)
        # One score stands for each row. It is invalid or off the scale if any in the row is.
        extremes = Column.read(self.output_name, reduced.extreme)
        whole_shape = (*extremes.shape, self.classes.count)
        labels.require_shape_of(
            extremes._replace(shape=whole_shape, has_class_axis=True, source=output), _SHAPE_REMEDY
        )
        labels, extremes, weights = counted_rows(labels, extremes, weight, self.ignore_label)
        if grid is not None and not np.isfinite(extremes.values).all():
            return self._check_in_full(y, output, weight, columns, known)  # This names the score.
        scores, (truth, _) = read_scores(extremes), self.check_labels(labels, known)
        counted = slice(None) if labels.positions is None else labels.positions
        predicted, ahead = to_numpy("score", reduced.predicted).reshape(-1)[counted], None
        if self.top_k and grid is not None:
            ahead = classes_ahead(grid.reshape(-1, self.classes.count)[counted], truth)
        elif self.top_k:
            ahead = to_numpy("score", reduced.ahead).reshape(-1)[counted]
        return Checked(
            Batch(truth, self._outputs(predicted, ahead, scores), weights), known, labels
        )

    def check_plain(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Batch | None:
        """The usual step is a vector of small integers, and a row of floats for each."""
        if weight is not None or self.class_axis.axis not in (1, -1) or not is_dense(output):
            return None
        truth = core.class_keys(y, self.classes.own_keys(known))
        if truth is None or output.shape != (*y.shape, self.classes.count):
            return None
        outputs = core.reduced_rows(grid := to_numpy("score", output), self.logits)
        if outputs is not None and self.top_k:
            outputs[:, 1] = self._rounded_down(classes_ahead(grid, truth))
        return None if outputs is None else Batch(truth, outputs)

    def _rounded_down(self, ahead: Indices) -> Any:
        return np.array([0, *self.top_k])[np.searchsorted(self.top_k, ahead, "right")]

    def _outputs(self, predicted: Indices, ahead: Indices | None, extremes: Any) -> Any:
        outputs = np.zeros((3, len(predicted)), self.classes.key_type)
        outputs[0], outputs[2] = predicted, is_no_probability(extremes)
        if ahead is not None:
            outputs[1] = self._rounded_down(ahead)
        return outputs.T

    def _check_in_full(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Checked:
        """Checks every score, and then reduces the rows that count."""
        batch, _, labels = super().check(y, output, weight, columns, known)
        reduced, _, _ = self.check(labels.values, ClassesLast(batch.outputs), None, columns, known)
        return Checked(reduced._replace(weights=batch.weights), known, labels)

    def add(self, state: MulticlassState, batch: Batch) -> MulticlassState:
        predicted, ahead, is_off_scale = batch.outputs.T
        return MulticlassState(
            state.matrix.with_rows(batch.y, predicted, batch.weights),
            state.columns,
            state.outcomes.plus(self._count_outcomes(ahead, batch.weights)),
            state.is_off_scale or bool(is_off_scale.any()),
        )

    def class_keys(self, batch: Batch) -> tuple[Values, Values]:
        return batch.y, batch.outputs[:, 0]

    def _each(self, columns: Columns) -> list[OneColumn]:
        return []

    @property
    def saved_shapes(self) -> RowShapes:
        return RowShapes(output=(3,))

    def as_saved(self, y: Any, outputs: Any) -> tuple[Any, Any]:
        predicted, ahead, is_off_scale = outputs.T
        is_class = (predicted >= 0) & (predicted < self.classes.count) & (predicted % 1 == 0)
        is_valid = is_class & np.isin(ahead, (0, *self.top_k)) & np.isin(is_off_scale, (0, 1))
        require(is_valid.all(), "a row's prediction or rank is out of range")
        return y, ReducedScores(predicted, 2.0 * is_off_scale, ahead)

    def encode(self, state: MulticlassState, known: KnownLabels) -> Encoded:
        fields, cells = encode_matrix(state.matrix, self.classes)
        return fields | self._scale_field(state), cells | encode_outcomes(state.outcomes)

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> tuple[MulticlassState, KnownLabels]:
        arrays = dict(arrays)
        outcomes = decode_outcomes(arrays, len(self.top_k) + 1, read_row_count(fields))
        matrix = decode_matrix(fields, arrays, self.classes)
        self._require_outcomes(matrix, outcomes.masses)
        is_off_scale = fields.get("off_scale") is True
        return MulticlassState(matrix, self._no_columns, outcomes, is_off_scale), KnownLabels()


class MulticlassMetrics(Accumulator[MulticlassReport], runs=MulticlassTask):
    """Exact metrics of a multiclass classifier, over a stream of labels and rows of scores.

    Args:
        classes: A count, the labels in the order of the score columns, or a mapping from label to
            the name that reports show, such as `id2label`.
        logits: Whether the scores are logits. Each class is then ranked by its log-odds under
            the softmax, and `-inf` masks a class.
        top_k: The values of k for `top_k_accuracy`.
        max_bins: Caps each class's memory. AUC and average precision then come with bounds.
        ignore_label: Rows with this label are dropped. If it names a column, that column is
            no class, and predicting it is a miss.
        ranking: False keeps only the counts, in far less time and memory. The report then has no
            AUC, curve, loss or other threshold.
        class_axis: The axis with one entry per class: 1 for torch's `(batch, classes, ...)`.
        one_vs_one: Whether `macro` and `weighted` also have `roc_auc_ovo`. That takes at most 100
            classes, and doubles the memory, or under `max_bins` multiplies it by the classes.

    Raises:
        TypeError: A setting is of the wrong kind.
        ValueError: A setting is out of range, or the classes' names repeat or mix types.

    Cost:
        The memory of one `BinaryMetrics` for each class, and one for the best score.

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
        classes: Classes,
        *,
        logits: bool = False,
        top_k: int | Sequence[int] = (),
        max_bins: int | None = None,
        ignore_label: Label | None = None,
        ranking: bool = True,
        class_axis: int = -1,
        one_vs_one: bool = False,
    ) -> None:
        declared = read_named_classes("classes", classes, fewest=2)
        arguments = {
            **declared,
            "logits": read_flag("logits", logits),
            "top_k": read_top_k(top_k, len(names_of(declared["classes"]))),
            "max_bins": read_max_bins(max_bins),
            "ignore_label": read_label_setting("ignore_label", ignore_label),
            "ranking": read_flag("ranking", ranking),
            "class_axis": read_axis(class_axis),
            "one_vs_one": read_flag("one_vs_one", one_vs_one),
        }
        if one_vs_one and not (
            ranking and len(names_of(declared["classes"])) <= MAX_COMPARED_CLASSES
        ):
            raise ValueError(
                f"one_vs_one needs ranking=True, and at most {MAX_COMPARED_CLASSES} classes. Leave "
                "it out, and read macro.roc_auc, which is of each class against the rest."
            )
        super().__init__((MulticlassTask if ranking else MulticlassCountsTask)(arguments))

    def update(self, y: Any, score: Any, *, sample_weight: Any = None) -> None:
        """Adds one event or a batch.

        Args:
            y: True classes: one value, or a list, array, column or tensor of any shape.
            score: That shape, with one more axis, `class_axis`, that has a score per class.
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
