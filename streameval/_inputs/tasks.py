"""Each accumulator's checks without the accumulator, for wrappers that pass rows on later."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import isfinite
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.binary import EVENT_LABELS, EVENT_NUMBERS, read_rows
from streameval._inputs.class_axis import read_class_axis
from streameval._inputs.class_index import ClassIndex
from streameval._inputs.classes import Declared, names_of
from streameval._inputs.column import Column
from streameval._inputs.labels import BinaryLabels, Label, matches
from streameval._inputs.multiclass import read_class_scores, read_multiclass_rows
from streameval._inputs.multilabel import MARKS, read_multilabel_rows
from streameval._inputs.numbers import read_scores
from streameval._inputs.predicted import read_predicted_rows
from streameval._inputs.seen import Seen, least

Weights: TypeAlias = NDArray[np.float64] | None
# The rows that count: their labels, their outputs along the first axis, and their weights.
Counted: TypeAlias = tuple[Column, NDArray[Any], Weights, Seen]


class Task(ABC):
    """`read` checks whole rows. The label join checks each half of a row when that comes.

    Each check is given what has been seen so far, and returns what has been seen then.
    """

    outputs_are_labels = False
    label_shape: tuple[int, ...] = ()  # Of one row.
    output_shape: tuple[int, ...] = ()
    _binary_labels = MARKS  # Where there is a negative label.

    def __init__(self, ignore_label: Label | None) -> None:
        self._ignore_label = ignore_label

    @abstractmethod
    def read(self, y: Any, score: Any, weight: Any, seen: Seen) -> Counted: ...

    def label_column(self, y: Any) -> Column:
        return Column.read("y", y)

    def output_column(self, score: Any) -> Column:
        return Column.read("score", score)

    def check_outputs(self, outputs: Column, seen: Seen) -> tuple[NDArray[Any], Seen]:
        return read_scores(outputs).reshape(-1, *outputs.row_shape), seen

    def check_labels(self, y: Column, seen: Seen) -> Seen:
        """Ignored ones pass."""
        if self._ignore_label is not None:
            y = y.as_cells().keep((~matches(y.values, self._ignore_label)).nonzero()[0])
        return self._check_counted_labels(y, seen)

    def _check_counted_labels(self, y: Column, seen: Seen) -> Seen:
        return seen._replace(negative=self._binary_labels.read(y, seen.negative)[1])

    def plain_label(self, y: Any, seen: Seen) -> Label | None:
        """One event's label, if that is sure to be valid and new to nobody."""
        return None

    def plain_score(self, score: Any) -> float | None:
        """One event's score, if that is sure to be valid."""
        return None

    def shared(self, parts: Sequence[Seen]) -> Seen:
        """What they have seen between them, or an error if their rows do not go together."""
        negatives, classes, keys = zip(*parts, strict=True)
        negative = self._binary_labels.shared_negative(negatives)
        return Seen(negative, least("class", classes), least("key", keys))


class BinaryTask(Task):
    def __init__(self, labels: BinaryLabels, ignore_label: Label | None) -> None:
        super().__init__(ignore_label)
        self._binary_labels = labels
        self._known = {labels.positive: labels.positive}
        self._known_negative: Label | None = None

    def read(self, y: Any, score: Any, weight: Any, seen: Seen) -> Counted:
        rows = read_rows(y, score, weight, self._ignore_label)
        return *rows, self._check_counted_labels(rows.y, seen)

    def plain_label(self, y: Any, seen: Seen) -> Label | None:
        if seen.negative != self._known_negative:
            labels = self._binary_labels.positive, seen.negative
            self._known = {label: label for label in labels if label is not None}
            self._known_negative = seen.negative
        return self._known.get(y) if type(y) in EVENT_LABELS else None

    def plain_score(self, score: Any) -> float | None:
        try:
            return float(score) if type(score) in EVENT_NUMBERS and isfinite(score) else None
        except OverflowError:
            return None


class MulticlassTask(Task):
    def __init__(self, classes: Declared, logits: bool, ignore_label: Label | None) -> None:
        super().__init__(ignore_label)
        self._classes, self._logits = classes, logits
        self.output_shape = (len(names_of(classes)),)
        self._index = ClassIndex(classes, ignore_label)

    def read(self, y: Any, score: Any, weight: Any, seen: Seen) -> Counted:
        rows = read_multiclass_rows(
            y, score, weight, self._classes, self._logits, self._ignore_label
        )
        return rows.y, rows.scores, rows.weights, self._check_counted_labels(rows.y, seen)

    def output_column(self, score: Any) -> Column:
        return read_class_axis("score", score, self._classes)

    def check_outputs(self, outputs: Column, seen: Seen) -> tuple[NDArray[Any], Seen]:
        return read_class_scores(outputs, self._logits)[0], seen

    def _check_counted_labels(self, y: Column, seen: Seen) -> Seen:
        self._index.read(y)
        return seen


class MultilabelTask(Task):
    def __init__(self, labels: Declared, ignore_label: Label | None) -> None:
        super().__init__(ignore_label)
        self._labels = labels
        self.label_shape = self.output_shape = (len(names_of(labels)),)

    def read(self, y: Any, score: Any, weight: Any, seen: Seen) -> Counted:
        rows = read_multilabel_rows(y, score, weight, self._labels, self._ignore_label)
        seen = self._check_counted_labels(rows.y, seen)
        return rows.whole_y, rows.as_grid(rows.scores, 0), rows.weights, seen

    def label_column(self, y: Any) -> Column:
        return read_class_axis("y", y, self._labels)

    def output_column(self, score: Any) -> Column:
        return read_class_axis("score", score, self._labels)


class MatrixTask(Task):
    outputs_are_labels = True

    def __init__(self, classes: Declared | None, ignore_label: Label | None) -> None:
        super().__init__(ignore_label)
        self._declared = None if classes is None else ClassIndex(classes, ignore_label)

    def read(self, y: Any, score: Any, weight: Any, seen: Seen) -> Counted:
        truth, predicted, weights = read_predicted_rows(
            self.label_column(y), self.output_column(score), weight, self._ignore_label
        )
        outputs, seen = self.check_outputs(predicted, self._check_counted_labels(truth, seen))
        return truth, outputs, weights, seen

    def output_column(self, score: Any) -> Column:
        return Column.read("pred", score)

    def check_outputs(self, outputs: Column, seen: Seen) -> tuple[NDArray[Any], Seen]:
        return outputs.values, self._check_counted_labels(outputs, seen)

    def _check_counted_labels(self, y: Column, seen: Seen) -> Seen:
        if self._declared is not None:
            self._declared.read(y)
            return seen
        index = ClassIndex(None, self._ignore_label)
        index.add([] if seen.least_class is None else [seen.least_class])
        index.read(y)
        return seen._replace(least_class=min(index.snapshot().listed(), default=None))
