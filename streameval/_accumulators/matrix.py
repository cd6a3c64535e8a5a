"""The accumulator of predicted labels."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from numpy.typing import NDArray

from streameval._accumulators.task import TaskAccumulator
from streameval._inputs.arrays import to_numpy
from streameval._inputs.binary import EVENT_LABELS
from streameval._inputs.class_index import ClassIndex, ClassList
from streameval._inputs.column import Column
from streameval._inputs.labels import Label
from streameval._inputs.predicted import read_predicted_rows
from streameval._inputs.seen import Seen
from streameval._inputs.settings import read_matrix_arguments
from streameval._inputs.tasks import MatrixTask
from streameval._reports.matrix import ConfusionReport
from streameval._saving.container import Arrays
from streameval._saving.masses import read_row_count
from streameval._saving.matrix import decode_found_classes, decode_matrix, encode_matrix
from streameval._state.matrix import MatrixTally, merge_matrices
from streameval._state.matrix_stage import MatrixStage


class MatrixState(NamedTuple):
    matrix: MatrixTally
    classes: ClassList


class ConfusionMatrix(TaskAccumulator[MatrixState], saved_as="ConfusionMatrix"):
    """Counts of true and predicted labels, in memory that follows the pairs seen.

    Args:
        classes: A count, or the names in order. Without it, classes are found as they come
            and listed sorted.
        ignore_label: Rows with this true label are dropped. Predicting it is a miss.

    >>> matrix = ConfusionMatrix()
    >>> matrix.update(["cat", "dog", "dog"], ["cat", "dog", "cat"])
    >>> matrix.update("bird", "bird")
    >>> report = matrix.compute()
    >>> report.classes, report.accuracy, report.per_class["dog"].recall
    (('bird', 'cat', 'dog'), 0.75, 0.5)
    """

    def __init__(
        self, classes: int | Sequence[Label] | None = None, *, ignore_label: Label | None = None
    ) -> None:
        super().__init__(read_matrix_arguments(classes, ignore_label))

    def _configure(self, arguments: dict[str, Any]) -> None:
        self._arguments = self._settings = arguments
        self._index = ClassIndex(arguments["classes"], arguments["ignore_label"])

    def _blank_index(self) -> ClassIndex:
        """With no class found yet. Declared classes never change, so their index is kept."""
        index = self._index
        return ClassIndex(None, self._settings["ignore_label"]) if index.is_open else index

    def update(self, y: Any, pred: Any, *, sample_weight: Any = None) -> None:
        """Add one event or a batch, in amortised O(log n) a row. A bad call changes nothing.

        Args:
            y: True labels: one value, or a list, array, column or tensor of any shape.
            pred: Predicted labels in the same shape. Scores are refused.
            sample_weight: One weight for all rows, or one each. Zero leaves a row out.

        >>> matrix = ConfusionMatrix(3, ignore_label=-100)
        >>> matrix.update([[0, 2], [1, -100]], [[0, 2], [2, 0]])
        >>> matrix.compute().n
        3
        """
        # The two quick paths only ever accept. All they cannot vouch for takes the full path.
        is_event = type(y) in EVENT_LABELS and type(pred) in EVENT_LABELS
        if is_event and sample_weight is None and self._add_event(y, pred):
            return
        y, pred = to_numpy("y", y), to_numpy("pred", pred)
        all_count = sample_weight is None and self._index.ignored is None
        if all_count and y.ndim == 1 and y.shape == pred.shape and self._add_integers(y, pred):
            return
        truth, predicted, weights = read_predicted_rows(
            Column.of("y", y),
            Column.of("pred", pred),
            sample_weight,
            self._settings["ignore_label"],
        )
        with self._lock:
            true_positions, predicted_positions = self._index.read(truth, predicted)
            self._stage.add_batch(true_positions, predicted_positions, weights, self._index.size)

    def _add_event(self, y: Label, pred: Label) -> bool:
        with self._lock:
            index = self._index
            truth, predicted = index.position(y), index.position(pred)
            if truth < 0 or predicted < 0 or truth == index.ignored:
                return False
            self._stage.add_event(truth, predicted, index.size)
        return True

    def _add_integers(self, y: NDArray[Any], pred: NDArray[Any]) -> bool:
        with self._lock:
            truth, predicted = self._index.find_integers(y), self._index.find_integers(pred)
            if truth is None or predicted is None:
                return False
            self._stage.add_batch(truth, predicted, None, self._index.size)
        return True

    def compute(self) -> ConfusionReport:
        """An immutable report of every row so far. O(classes), plus what the new rows cost.

        >>> matrix = ConfusionMatrix()
        >>> matrix.update([0, 1, 2], [0, 1, 1])
        >>> matrix.compute().macro.precision
        0.5
        """
        return self._report(self._snapshot())

    @property
    def nbytes(self) -> int:
        """The bytes held in arrays and in the table of classes, waiting rows included."""
        with self._lock:
            return self._stage.nbytes + self._index.nbytes

    def _task(self) -> MatrixTask:
        return MatrixTask(self._settings["classes"], self._settings["ignore_label"])

    def _seen(self) -> Seen:
        return Seen(least_class=self._index.example if self._index.is_open else None)

    def _report(self, state: MatrixState) -> ConfusionReport:
        return ConfusionReport(*state)

    def _blank(self) -> MatrixState:
        return MatrixState(MatrixTally(), self._blank_index().snapshot())

    def _settle(self) -> MatrixState:
        return MatrixState(self._stage.settled(), self._index.snapshot())

    def _index_of(self, classes: ClassList) -> ClassIndex:
        index = self._blank_index()
        index.add(classes.names[index.size :])
        return index

    def _restore(self, state: MatrixState) -> None:
        self._index, self._stage = self._index_of(state.classes), MatrixStage(state.matrix)

    def _combine(self, states: Sequence[MatrixState]) -> MatrixState:
        (largest, classes), *rest = sorted(states, key=lambda s: s.matrix.nbytes, reverse=True)
        if not classes.is_open:
            return MatrixState(merge_matrices(largest, [(s.matrix, None) for s in rest]), classes)
        index = self._index_of(classes)
        others = [(matrix, index.adopt(theirs)) for matrix, theirs in rest]
        return MatrixState(merge_matrices(largest, others), index.snapshot())

    def _same(self, state: MatrixState, other: MatrixState) -> bool:
        own, theirs = (s.matrix.cells_by(s.classes.positions()) for s in (state, other))
        return (
            state.matrix.rows == other.matrix.rows
            and state.classes.listed() == other.classes.listed()
            and own.same_as(theirs)
        )

    def _encode(self, state: MatrixState) -> tuple[dict[str, Any], Arrays]:
        found = {"classes": state.classes.listed()} if state.classes.is_open else {}
        return {"rows": state.matrix.rows, **found}, encode_matrix(*state)

    def _decode(self, fields: dict[str, Any], arrays: Arrays) -> MatrixState:
        index = self._blank_index()
        if index.is_open:
            decode_found_classes(fields.get("classes"), index)
        classes = index.snapshot()
        return MatrixState(decode_matrix(arrays, read_row_count(fields), classes), classes)
