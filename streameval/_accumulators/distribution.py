"""Scores without labels. They are kept as the state of a task with labels that are made up."""

from typing import Any, overload

import numpy as np

from streameval._accumulators.aggregator import Checked, Keywords
from streameval._accumulators.base import NO_KEYWORDS, Accumulator
from streameval._accumulators.binary import BinaryTask
from streameval._accumulators.multiclass import MulticlassState, MulticlassTask
from streameval._accumulators.scores import read_binary_arguments
from streameval._inputs.batch import Batch, Event, counted_rows
from streameval._inputs.classes import Classes, read_named_classes
from streameval._inputs.column import Column
from streameval._inputs.labels import KnownLabels
from streameval._inputs.numbers import read_scores
from streameval._reports.class_distribution import ClassDistributionReport
from streameval._reports.distribution import DistributionReport
from streameval._reports.layout import Report
from streameval._saving.fields import Arrays, require
from streameval._state.counts import pooled


class DistributionTask(BinaryTask):
    """A binary task that ignores `y`, and takes every row as positive."""

    name = "ScoreDistribution"
    view = DistributionReport
    takes_labels = False

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__(arguments | {"pos_label": None, "ignore_label": None, "ranking": True})
        # `classes` leads, so that a mismatch with a task that has some is blamed on that.
        self.arguments, self.settings = arguments, {"classes": None} | self.settings

    def check(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Checked:
        scores = Column.read(self.output_name, output)
        if len(scores.shape) > 1 and scores.shape[-1] > 1:
            raise ValueError(
                f"score has shape {scores.shape}, but there must be one score a row. Of "
                "two-column probabilities, pass the positive class's, and for several classes "
                "declare classes=. If cells are meant, flatten."
            )
        _, scores, weights = counted_rows(scores, scores, weight, None)
        return Checked(
            Batch(np.ones(scores.rows, bool), read_scores(scores), weights), known, scores
        )

    def check_plain(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Event | None:
        return super().check_plain(True, output, weight, columns, known)


class ClassDistributionTask(MulticlassTask):
    """A multiclass task that ignores `y`, and takes each row's predicted class as its label."""

    name = DistributionTask.name
    takes_labels = False

    def __init__(self, arguments: dict[str, Any]) -> None:
        fixed = {"top_k": (), "ignore_label": None, "ranking": True, "class_axis": -1}
        super().__init__(arguments | fixed)
        self.arguments = arguments

    def check(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Checked:
        scores = self.output_column(output)
        rows = Column.read(self.output_name, np.zeros(scores.shape_of_rows, bool))
        rows, scores, weights = counted_rows(rows, scores, weight, None)
        checked, _ = self.check_outputs(scores, known)
        predicted = np.asarray(checked).argmax(axis=1).astype(self.classes.key_type)
        return Checked(Batch(predicted, checked, weights), known, rows)

    def report(self, state: MulticlassState) -> Any:
        return ClassDistributionReport(super().report(state))

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> tuple[MulticlassState, KnownLabels]:
        state, known = super().decode(fields, arrays)
        require(not pooled(state.matrix.margins).fn, "its rows have labels")
        return state, known


class ScoreDistribution(Accumulator[Report], runs=DistributionTask):
    """How a model's scores are spread, which shows drift before any label has come.

    Args:
        classes: For a model with a score for each class, as for `MulticlassMetrics`.
        threshold: A row is predicted positive when `score >= threshold`. It is in the
            score's own units: by default 0.5, or 0.0 with `logits=True`.
        logits: Whether the scores are logits.
        max_bins: Caps memory. Past this many distinct scores, neighbours share bins.

    Raises:
        TypeError: A setting is of the wrong kind.
        ValueError: A setting is out of range, or both `classes` and `threshold` are given.

    Cost:
        That of a `BinaryMetrics`, or with `classes` of a `MulticlassMetrics`.

    Examples:
        >>> scores = ScoreDistribution()
        >>> scores.update([0.1, 0.4, 0.8, 0.9])
        >>> scores.compute().predicted_rate
        0.5
    """

    @overload
    def __init__(
        self: "ScoreDistribution[DistributionReport]",
        *,
        threshold: float | None = None,
        logits: bool = False,
        max_bins: int | None = None,
    ) -> None: ...

    @overload
    def __init__(
        self: "ScoreDistribution[ClassDistributionReport]",
        *,
        classes: Classes,
        logits: bool = False,
        max_bins: int | None = None,
    ) -> None: ...

    def __init__(
        self,
        *,
        classes: Classes | None = None,
        threshold: float | None = None,
        logits: bool = False,
        max_bins: int | None = None,
    ) -> None:
        read = read_binary_arguments(threshold, None, logits, max_bins, None, True)
        arguments = {name: read[name] for name in ("logits", "threshold", "max_bins")}
        if classes is None:
            super().__init__(DistributionTask(arguments))
            return
        if arguments.pop("threshold") is not None:
            raise ValueError(
                "threshold has no meaning with classes, where the highest score wins. Leave it out."
            )
        declared = read_named_classes("classes", classes, fewest=2)
        super().__init__(ClassDistributionTask(declared | arguments))

    def update(self, score: Any, *, sample_weight: Any = None) -> None:
        """Adds one event or a batch.

        Args:
            score: Finite scores, one for each row: a value, or a list, array, column or tensor.
                With `classes`, a last axis has one for each class.
            sample_weight: One weight for all rows, or one each. Zero leaves a row out.

        Raises:
            TypeError: A value is of the wrong kind.
            ValueError: A shape, score or weight is invalid. No row is then added.

        Cost:
            O(1) a row, or amortised O(log n) when scores repeat or are capped.

        Examples:
            >>> scores = ScoreDistribution()
            >>> scores.update([0.25, 0.75], sample_weight=[3, 1])
            >>> scores.compute().mean
            0.375
        """
        self._update(None, score, sample_weight, NO_KEYWORDS)
