"""The accumulator of a binary task."""

import struct
from collections.abc import Sequence
from math import isfinite
from operator import itemgetter
from typing import Any, NamedTuple

from streameval._accumulators.scale import THRESHOLD_REMEDY, expects_probabilities, warn_of_scale
from streameval._accumulators.task import TaskAccumulator
from streameval._inputs.binary import (
    EVENT_LABELS,
    EVENT_NUMBERS,
    BinaryRows,
    is_event_weight,
    read_rows,
    read_short_rows,
)
from streameval._inputs.labels import BinaryLabels, Label
from streameval._inputs.seen import Seen
from streameval._inputs.settings import read_binary_arguments, with_defaults
from streameval._inputs.tasks import BinaryTask
from streameval._reports.binary import BinaryReport
from streameval._saving.container import Arrays
from streameval._saving.summary import decode_negative, decode_summary, encode_summary
from streameval._state.staging import Stage
from streameval._state.summary import Summary, merge_summaries, pool_summaries, same_rows
from streameval._state.tally import Tally


class BinaryState(NamedTuple):
    parts: Sequence[Summary]  # At least one. A merge may leave several, until they are read.
    negative: Label | None  # The negative label, once a row has shown it.


class BinaryMetrics(TaskAccumulator[BinaryState], saved_as="BinaryMetrics"):
    """Exact metrics of a binary classifier, over a stream of labels and scores.

    Args:
        threshold: A row is predicted positive when `score >= threshold`. It is in the
            score's own units: by default 0.5, or 0.0 with `logits=True`.
        pos_label: The positive label. Needed unless the labels are 1 and 0, `True`
            and `False`, or 1 and -1.
        logits: Whether the scores are logits. They are ranked as given.
        max_bins: Caps memory. Past this many distinct scores, neighbours share bins, and AUC
            and average precision come with bounds that contain the exact value.
        ignore_label: Rows with this label are dropped.

    >>> metrics = BinaryMetrics()
    >>> metrics.update([0, 0, 1], [0.1, 0.4, 0.35])
    >>> metrics.update(1, 0.8)
    >>> metrics.compute().roc_auc
    0.75
    """

    _tally: Summary
    _unmerged: Sequence[Summary]
    _stage: Stage

    def __init__(
        self,
        *,
        threshold: float | None = None,
        pos_label: Label | None = None,
        logits: bool = False,
        max_bins: int | None = None,
        ignore_label: Label | None = None,
    ) -> None:
        super().__init__(
            read_binary_arguments(threshold, pos_label, logits, max_bins, ignore_label)
        )

    def _configure(self, arguments: dict[str, Any]) -> None:
        self._arguments, self._settings = arguments, with_defaults(arguments)
        self._max_bins: int | None = arguments["max_bins"]
        self._logits: bool = arguments["logits"]
        self._expects_probabilities = expects_probabilities(arguments)
        self._labels = BinaryLabels(
            self._settings["pos_label"], is_declared=arguments["pos_label"] is not None
        )

    def update(self, y: Any, score: Any, *, sample_weight: Any = None) -> None:
        """Add one event or a batch. A bad call raises and changes nothing.

        Checks and copies the rows, in amortised O(log n) time each.

        Args:
            y: True labels: one value, or a list, array, column or tensor of any shape.
            score: Finite scores in the same shape, higher meaning more likely positive.
            sample_weight: One weight for all rows, or one each. Zero leaves a row out.

        >>> metrics = BinaryMetrics(pos_label="fraud")
        >>> metrics.update(["ok", "fraud"], [0.2, 0.9], sample_weight=[10, 1])
        >>> metrics.compute().total_weight
        11.0
        """
        # The two quick paths only ever accept. All they cannot vouch for takes the full
        # path, which alone learns the negative label and raises errors.
        if type(score) in EVENT_NUMBERS:
            if type(y) in EVENT_LABELS and self._add_event(y, score, sample_weight):
                return
        elif sample_weight is None:
            short_rows = read_short_rows(y, score)
            if short_rows and self._add_short_rows(*short_rows):
                return
        self._add_rows(read_rows(y, score, sample_weight, self._settings["ignore_label"]))

    def _add_event(self, y: Label, score: float, weight: Any) -> bool:
        try:
            if not isfinite(score):
                return False
        except OverflowError:
            return False
        if weight is not None and not is_event_weight(weight):
            return False
        with self._lock:
            is_positive = self._is_positive.get(y)
            if is_positive is None:
                return False
            stage = self._stage
            stage.rows += 1
            if weight is None or weight == 1:
                stage.events[is_positive].append(score)
            else:
                stage.weighted_events[is_positive].extend((score, weight))
            if stage.rows >= stage.room:
                self._review_stage()
        return True

    def _add_short_rows(self, labels: list[Any], scores: list[float]) -> bool:
        if len(scores) == 1:  # For one key, `itemgetter` gives no tuple.
            return type(labels[0]) in EVENT_LABELS and self._add_event(labels[0], scores[0], None)
        with self._lock:
            try:
                is_positive = bytes(itemgetter(*labels)(self._is_positive))
            except (KeyError, TypeError):
                return False
            stage = self._stage
            stage.add_packed(is_positive, struct.pack(f"{len(scores)}d", *scores))
            if stage.rows >= stage.room:
                self._review_stage()
        return True

    def _add_rows(self, rows: BinaryRows) -> None:
        with self._lock:
            is_positive, negative = self._labels.read(rows.y, self._negative)
            stage = self._stage
            stage.add_batch(is_positive, rows.scores, rows.weights)
            if negative != self._negative:
                self._set_negative(negative)
            if stage.rows >= stage.room:
                self._review_stage()

    def compute(self) -> BinaryReport:
        """An immutable report of every row so far.

        Costs O(log² n) for each row added since the last call. Old rows are not read again.
        Once `max_bins` has joined scores, new rows also cost one pass over the bins.

        >>> metrics = BinaryMetrics()
        >>> metrics.update([0, 1, 1], [0.2, 0.4, 0.9])
        >>> metrics.compute().recall
        0.5
        """
        with self._lock:
            tally = self._settled_tally()
            if self._unmerged:
                tally = self._merged(self._settle())
                self._tally, self._unmerged = tally, ()
        if self._expects_probabilities and not tally.lies_within(0.0, 1.0):
            warn_of_scale(THRESHOLD_REMEDY)
        return BinaryReport(tally, tally, self._logits)

    @property
    def nbytes(self) -> int:
        """The bytes held in arrays, waiting rows included.

        >>> import numpy as np
        >>> metrics = BinaryMetrics()
        >>> metrics.update(np.zeros(10**6), np.full(10**6, 0.5))
        >>> metrics.nbytes < 1000
        True
        """
        with self._lock:
            return sum(part.nbytes for part in (self._tally, *self._unmerged, self._stage))

    def _task(self) -> BinaryTask:
        return BinaryTask(self._labels, self._settings["ignore_label"])

    def _seen(self) -> Seen:
        return Seen(self._negative)

    def _compacted(self, state: BinaryState) -> BinaryState:
        return BinaryState([self._merged(state)], state.negative)

    def _report(self, state: BinaryState) -> BinaryReport:
        tally = self._merged(state)
        return BinaryReport(tally, tally, self._logits)

    def _scale_remedy(self, state: BinaryState) -> str | None:
        is_off_scale = self._expects_probabilities and not all(
            part.lies_within(0.0, 1.0) for part in state.parts
        )
        return THRESHOLD_REMEDY if is_off_scale else None

    def _review_stage(self) -> None:
        self._tally, self._stage = self._stage.reviewed(self._tally)

    def _settled_tally(self) -> Summary:
        if self._stage.rows:
            self._tally, self._stage = self._stage.settled_into(self._tally), Stage(self._max_bins)
        return self._tally

    def _set_negative(self, negative: Label | None) -> None:
        self._negative = negative
        self._is_positive = {self._labels.positive: True}
        if negative is not None:
            self._is_positive[negative] = False

    def _blank(self) -> BinaryState:
        return BinaryState([Tally(self._settings["threshold"])], None)

    def _settle(self) -> BinaryState:
        return BinaryState([self._settled_tally(), *self._unmerged], self._negative)

    def _restore(self, state: BinaryState) -> None:
        (self._tally, *self._unmerged), self._stage = state.parts, Stage(self._max_bins)
        self._set_negative(state.negative)

    def _combine(self, states: Sequence[BinaryState]) -> BinaryState:
        negative = self._labels.shared_negative([state.negative for state in states])
        parts = [part for state in states for part in state.parts]
        return BinaryState(pool_summaries(parts, self._max_bins), negative)

    def _merged(self, state: BinaryState) -> Summary:
        return merge_summaries(state.parts, self._max_bins)

    def _same(self, state: BinaryState, other: BinaryState) -> bool:
        return state.negative == other.negative and same_rows(*map(self._merged, (state, other)))

    def _encode(self, state: BinaryState) -> tuple[dict[str, Any], Arrays]:
        fields, arrays = encode_summary(self._merged(state))
        return {**fields, "negative_label": state.negative}, arrays

    def _decode(self, fields: dict[str, Any], arrays: Arrays) -> BinaryState:
        tally = decode_summary(fields, arrays, self._settings["threshold"], self._max_bins)
        negative = decode_negative(
            fields.get("negative_label"),
            bool(tally.confusion.negatives),
            self._labels,
            self._settings["ignore_label"],
        )
        return BinaryState([tally], negative)
