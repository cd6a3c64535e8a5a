"""A task in which each row has a true class and a predicted one, and no scores."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from streameval._accumulators.aggregator import Checked, Keywords, Rename, Task
from streameval._accumulators.base import NO_KEYWORDS, Accumulator
from streameval._accumulators.following import ALL_ROWS, Follower, MarginsReading, example_of
from streameval._core import core
from streameval._inputs import classes as inputs
from streameval._inputs.batch import Batch, Event, Values, counted_rows
from streameval._inputs.class_index import ClassIndex, DeclaredClasses, FoundClasses
from streameval._inputs.classes import Classes, read_named_classes, refuse_one_hot
from streameval._inputs.column import Column
from streameval._inputs.labels import KnownLabels, Label, read_label_setting
from streameval._reports.matrix import ConfusionReport
from streameval._saving.fields import Arrays, Encoded
from streameval._saving.matrix import decode_matrix, encode_matrix
from streameval._saving.rows import RowShapes
from streameval._state.counts import MAX_ROWS
from streameval._state.lazy import Lazy
from streameval._state.matrix import (
    Matrix,
    MatrixCounts,
    merge_matrices,
    same_matrices,
    with_slots,
)


@lru_cache(16)
def _key_reader(classes: ClassIndex, least_class: Label | None) -> Callable[[Any], Any]:
    """A function from a label to its key, or to None if it is ignored or needs the full check."""

    def key_of(label: Any) -> Any:
        return None if (key := classes.key(label, least_class)) == classes.ignored else key

    return lru_cache(4096, typed=True)(key_of)


class ConfusionTask(Task[MatrixCounts]):
    """In a batch, `y` and `outputs` hold the keys that `classes` gives the labels."""

    name = "ConfusionMatrix"
    output_name = "pred"
    shapes = RowShapes(output_is_label=True)
    # Each `add` goes over the cells, so a million rows or more are gathered for it.
    waiting_bytes = 3 << 20
    followed_rows = ALL_ROWS

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__(arguments)
        declared, ignore_label = arguments["classes"], arguments["ignore_label"]
        self.finds_classes = declared is None
        self.classes = (
            FoundClasses(ignore_label)
            if declared is None
            else DeclaredClasses(declared, ignore_label, arguments["names"])
        )

    def check(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Checked:
        labels, predicted = self.label_column(y), self.output_column(output)
        predicted.require_shape_of(
            labels, "Pass one predicted label per row: of scores, the argmax."
        )
        refuse_one_hot(labels, predicted, False, "Pass the argmax of y and of pred.")
        labels, predicted, weights = counted_rows(
            labels, predicted, weight, self.settings["ignore_label"]
        )
        true_keys, known = self.classes.read(labels, known)
        predicted_keys, known = self.classes.read(predicted, known)
        return Checked(Batch(true_keys, predicted_keys, weights), known, labels)

    def check_plain(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Event | Batch | None:
        if (
            weight is None
            and (truth := core.class_keys(y, most := self.classes.own_keys(known))) is not None
        ):
            predicted = core.class_keys(output, most)
            return None if predicted is None or y.shape != output.shape else Batch(truth, predicted)
        return core.plain_event(self.key_reader(known), False, y, output, weight)

    def key_reader(self, known: KnownLabels) -> Callable[[Any], Any]:
        return _key_reader(self.classes, known.least_class)

    def new_rows(self, known: KnownLabels, most: int) -> core.Rows:
        return core.Rows(most, self.key_reader(known))

    def running_counts(self, track: Any, state: MatrixCounts, follower: Follower) -> Any:
        example = example_of(self.report(self.empty()), "_matrix")
        return core.RunningMargins(track, state, (MarginsReading, follower, (example, None)))

    def check_outputs(self, outputs: Column, known: KnownLabels) -> tuple[Values, KnownLabels]:
        return outputs.values, self.classes.read(outputs, known)[1]

    def check_labels(
        self, y: Column, known: KnownLabels, scores: Any = None
    ) -> tuple[Any, KnownLabels]:
        return self.classes.read(y, known)

    def empty(self) -> MatrixCounts:
        return MatrixCounts()

    def add(self, state: MatrixCounts, batch: Batch) -> MatrixCounts:
        return self._within_limit(state.with_rows(batch.y, batch.outputs, batch.weights))

    def class_keys(self, batch: Batch) -> tuple[Values, Values]:
        return batch.y, batch.outputs

    def merge_filled(self, states: Sequence[MatrixCounts]) -> MatrixCounts:
        return self._within_limit(merge_matrices(states))

    def _within_limit(self, state: MatrixCounts) -> MatrixCounts:
        if len(state.slots) - (self.classes.ignored in state.slots) > inputs.MAX_CLASSES:
            raise ValueError(
                f"there would be over {inputs.MAX_CLASSES:,} classes, which is the limit. "
                "Check that y and pred hold classes, and not row identifiers."
            )
        return state

    def renamed(self, state: MatrixCounts, rename: Rename) -> MatrixCounts:
        if not state.rows:
            return state
        slots = with_slots({}, names := list(map(rename, state.slots)))
        cells = state.cells().renumbered(np.array([slots[name] for name in names]))
        return MatrixCounts().with_cells(cells, list(slots), state.rows)

    def report(self, state: Matrix) -> ConfusionReport:
        return ConfusionReport(state, self.classes)

    def unsorted(self, state: MatrixCounts) -> Iterable[Lazy[Any]]:
        return (state.unsorted,)

    def nbytes(self, state: MatrixCounts) -> int:
        return state.nbytes

    def share_of_limits(self, state: MatrixCounts) -> float:
        found = len(state.slots) if self.finds_classes else 0
        return max(state.rows / MAX_ROWS, found / inputs.MAX_CLASSES)

    def same(self, state: MatrixCounts, other: MatrixCounts) -> bool:
        return same_matrices(state, other, self.classes)

    def as_given(self, batch: Batch, known: KnownLabels) -> tuple[Any, Any]:
        return self.classes.labels(batch.y.tolist()), self.classes.labels(batch.outputs.tolist())

    def encode(self, state: MatrixCounts, known: KnownLabels) -> Encoded:
        return encode_matrix(state, self.classes)

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> tuple[MatrixCounts, KnownLabels]:
        state = decode_matrix(fields, arrays, self.classes)
        found = self.classes.listed(state.slots) if self.finds_classes else ()
        return state, KnownLabels(least_class=found[0] if found else None)


class ConfusionMatrix(Accumulator[ConfusionReport], runs=ConfusionTask):
    """Counts of true and predicted labels.

    Args:
        classes: A count, the labels in order, or a mapping from label to the name that reports
            show. Without it, classes are found as they come and listed sorted.
        ignore_label: Rows with this true label are dropped. Predicting it is a miss.

    Raises:
        TypeError: A setting is of the wrong kind.
        ValueError: There are too few or too many classes, or their names repeat or mix types.

    Cost:
        Memory follows the classes and the pairs of them that occur, not those declared.

    Examples:
        >>> matrix = ConfusionMatrix()
        >>> matrix.update(["cat", "dog", "dog"], ["cat", "dog", "cat"])
        >>> matrix.update("bird", "bird")
        >>> report = matrix.compute()
        >>> report.classes, report.accuracy, report.per_class["dog"].recall
        (('bird', 'cat', 'dog'), 0.75, 0.5)
    """

    def __init__(
        self, classes: Classes | None = None, *, ignore_label: Label | None = None
    ) -> None:
        found = {"classes": None, "names": None}
        arguments = {
            **(found if classes is None else read_named_classes("classes", classes, fewest=1)),
            "ignore_label": read_label_setting("ignore_label", ignore_label),
        }
        super().__init__(ConfusionTask(arguments))

    def update(self, y: Any, pred: Any, *, sample_weight: Any = None) -> None:
        """Adds one event or a batch.

        Args:
            y: True labels: one value, or a list, array, column or tensor of any shape.
            pred: Predicted labels in the same shape. Scores are refused.
            sample_weight: One weight for all rows, or one each. Zero leaves a row out.

        Raises:
            TypeError: A value is of the wrong kind.
            ValueError: A shape, label or weight is invalid. No row is then added.

        Cost:
            Amortised O(log n) a row.

        Examples:
            >>> matrix = ConfusionMatrix(3, ignore_label=-100)
            >>> matrix.update([[0, 2], [1, -100]], [[0, 2], [2, 0]])
            >>> matrix.compute().n
            3
        """
        # For one event, the call to `_update` would take as long as all the rest.
        if type(pred) not in (int, str) or not self._buffer.rows.take(y, pred, sample_weight):
            self._update(y, pred, sample_weight, NO_KEYWORDS)
