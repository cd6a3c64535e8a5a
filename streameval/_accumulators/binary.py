"""A binary task: each row is positive or negative, and has one score."""

import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from streameval._accumulators.aggregator import Checked, Keywords
from streameval._accumulators.base import NO_KEYWORDS, Accumulator
from streameval._accumulators.following import ALL_ROWS, CountsReading, Follower, example_of
from streameval._accumulators.scores import ScoredTask, read_binary_arguments
from streameval._core import core
from streameval._inputs.batch import Batch, Event, Values, counted_rows
from streameval._inputs.class_index import DeclaredClasses
from streameval._inputs.classes import refuse_one_hot
from streameval._inputs.column import Column
from streameval._inputs.labels import BinaryLabels, KnownLabels, Label
from streameval._inputs.numbers import read_scores
from streameval._reports.binary import BinaryReport
from streameval._saving.fields import Arrays, Encoded
from streameval._saving.histograms import decode_negative
from streameval._state.counts import MAX_ROWS, Confusion, reach, require_countable, total_of
from streameval._state.exact import ExactHistogram
from streameval._state.histogram import BinaryState, ScoreSorter, SplitRows
from streameval._state.lazy import Discarded, Lazy

# In this many bytes, batches of thousands of rows share one `add`, and still fit the CPU's cache.
MOST_WAITING_BYTES = 1 << 19
_ONE_HOT_REMEDY = (
    "Pass the positive class's column of each, such as y[:, 1] and score[:, 1], or use "
    "MulticlassMetrics."
)


class BinaryTask(ScoredTask[BinaryState]):
    """In a batch, `y` says whether each row is positive."""

    name = "BinaryMetrics"
    view: Any = BinaryReport
    followed_rows = ALL_ROWS
    classes = DeclaredClasses(2, None, None)  # The positive class comes first.

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__(arguments)
        self._positive = self.settings["pos_label"]
        self.binary_labels = BinaryLabels(self._positive, arguments["pos_label"] is not None)
        self._sorter = ScoreSorter(self.max_bins)
        if self.ranking:  # A small cap asks for little memory, so fewer rows wait.
            most = min(MOST_WAITING_BYTES, 8 * (self.max_bins or MOST_WAITING_BYTES))
            self.waiting_bytes = max(self.waiting_bytes, most)
        no_scores = Lazy.of(self._sorter, ExactHistogram()) if self.ranking else Discarded()
        self._empty = BinaryState(0, Confusion(), False, no_scores)

    def check(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Checked:
        labels, scores = Column.read("y", y), Column.read(self.output_name, output)
        scores.require_shape_of(
            labels, "Pass one score per label: of two-column probabilities, the positive class's."
        )
        refuse_one_hot(labels, scores, True, _ONE_HOT_REMEDY)
        labels, scores, weights = counted_rows(labels, scores, weight, self.ignore_label)
        checked_scores = read_scores(scores)
        is_positive, known = self.check_labels(labels, known, checked_scores)
        return Checked(Batch(is_positive, checked_scores, weights), known, labels)

    def check_plain(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Event | None:
        return core.plain_event(self.key_reader(known), True, y, output, weight)

    def key_reader(self, known: KnownLabels) -> Callable[[Any], bool | None]:
        """A label's class is whether it is the positive one."""
        if known.negative is None:
            return {self._positive: True}.get
        return {self._positive: True, known.negative: False}.get

    def most_waiting_rows(self, most_bytes: int) -> int:
        return most_bytes // core.ROW_BYTES

    def new_rows(self, known: KnownLabels, most: int) -> core.Rows:
        """Until rows have shown the negative label, it expects 0, if that could be the one."""
        negative = known.negative
        if negative is None and self._positive == 1 and self.ignore_label != 0:
            negative = 0
        sides = self._positive, self._positive if negative is None else negative
        key_of = self.key_reader(KnownLabels(negative)) if self.takes_labels else None
        return core.Rows(most, key_of, sides)

    def empty(self) -> BinaryState:
        return self._empty

    def add(self, state: BinaryState, batch: Batch) -> BinaryState:
        split, counts, own, is_off_scale = core.split_rows(*batch[:3], self.threshold)
        squares = state.squares
        if squares or own:
            squares = (squares or state.counts).plus(own or counts)
        return BinaryState(
            state.rows + batch.rows,
            state.counts.plus(counts),
            state.is_off_scale or (self._watches_scale and is_off_scale),
            state.scores.plus(SplitRows._make(split)),
            squares,
        )

    def running_counts(self, track: Any, state: BinaryState, follower: Follower) -> Any:
        """Logits that look like probabilities are left to `compute`, which warns of them."""
        on_scale, off_scale = (
            example_of(self.report(self._empty._replace(is_off_scale=own)), "_scored")
            for own in (False, True)
        )
        output = CountsReading, follower, (None if self.logits else on_scale, off_scale)
        return core.RunningCounts(track, state, self.threshold, output)

    def running_pairs(self, track: Any, state: BinaryState) -> Any:
        """Follows the AUC, unless a float could not hold the pairs or number the grid's cells."""
        histogram, (won, possible) = state.histogram, state.pairs
        shift, runs, entries = histogram.start_of_running_pairs()
        if possible > 1e300 or (not histogram.exact and shift < 64 - sys.float_info.mant_dig):
            return None
        spare = (self.max_bins or sys.maxsize) - entries
        return core.RunningPairs(track, runs, float(won), float(possible - won), shift, spare)

    def class_keys(self, batch: Batch) -> tuple[Values, Values]:
        return (~batch.y).view(np.uint8), (~reach(batch.outputs, self.threshold)).view(np.uint8)

    def merge_filled(self, states: Sequence[BinaryState]) -> BinaryState:
        rows, counts, are_off, (first, *others), squared = zip(*states, strict=True)
        require_countable(sum(rows))
        squares = total_of(own.squares or own.counts for own in states) if any(squared) else None
        return BinaryState(sum(rows), total_of(counts), any(are_off), first.merged(others), squares)

    def report(self, state: Any) -> Any:
        return self.view(state, self.threshold, self.logits, self.gaps[state.is_off_scale])

    def warning(self, state: Any) -> str | None:
        return self.warning_about([state]) if self.logits and not state.is_off_scale else None

    def unsorted(self, state: BinaryState) -> Iterable[Lazy[Any]]:
        return (state.scores,)

    def nbytes(self, state: BinaryState) -> int:
        return state.scores.nbytes

    def share_of_limits(self, state: BinaryState) -> float:
        return state.rows / MAX_ROWS

    def same(self, state: BinaryState, other: BinaryState) -> bool:
        is_scale_alike = self._scale_field(state) == self._scale_field(other)
        return is_scale_alike and self._same_scores(state, other)

    def as_given(self, batch: Batch, known: KnownLabels) -> tuple[Any, Any]:
        labels = np.array([known.negative, self._positive], object)
        return labels.take(batch.y.view(np.uint8)), batch.outputs

    def encode(self, state: BinaryState, known: KnownLabels) -> Encoded:
        fields, arrays = self._encode_scores(state)
        negative = known.negative if state.counts.negatives else None
        return {**fields, "negative_label": negative, **self._scale_field(state)}, arrays

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> tuple[BinaryState, KnownLabels]:
        scored, is_off_scale = self._decode_scores(fields, arrays)
        saved, has_negatives = fields.get("negative_label"), bool(scored.counts.negatives)
        negative = decode_negative(saved, has_negatives, self.binary_labels, self.ignore_label)
        scores = Lazy.of(self._sorter, scored.histogram) if self.ranking else self._empty.scores
        is_off_scale |= fields.get("off_scale") is True
        state = BinaryState(scored.rows, scored.counts, is_off_scale, scores, scored.squares)
        return state, KnownLabels(negative)


class BinaryMetrics(Accumulator[BinaryReport], runs=BinaryTask):
    """Exact metrics of a binary classifier, over a stream of labels and scores.

    Args:
        threshold: A row is predicted positive when `score >= threshold`. It is in the
            score's own units: by default 0.5, or 0.0 with `logits=True`. Scores outside [0, 1]
            need one of the two, or the report has no metrics at the threshold.
        pos_label: The positive label. Needed unless the labels are 1 and 0, `True`
            and `False`, or 1 and -1.
        logits: Whether the scores are logits. They are ranked as given.
        max_bins: Caps memory. Past this many distinct scores, neighbours share bins, and AUC
            and average precision come with bounds that contain the exact value.
        ignore_label: Rows with this label are dropped.
        ranking: False keeps only the counts, in far less time and memory. The report then has no
            AUC, curve, loss or other threshold.

    Raises:
        TypeError: A setting is of the wrong kind.
        ValueError: A setting is out of range, or `ignore_label` is the positive label.

    Cost:
        4 to 12 bytes for each distinct score, or 32 for each bin. Weights add 16 to 24.

    Examples:
        >>> metrics = BinaryMetrics()
        >>> metrics.update([0, 0, 1], [0.1, 0.4, 0.35])
        >>> metrics.update(1, 0.8)
        >>> metrics.compute().roc_auc
        0.75
    """

    def __init__(
        self,
        *,
        threshold: float | None = None,
        pos_label: Label | None = None,
        logits: bool = False,
        max_bins: int | None = None,
        ignore_label: Label | None = None,
        ranking: bool = True,
    ) -> None:
        arguments = read_binary_arguments(
            threshold, pos_label, logits, max_bins, ignore_label, ranking
        )
        super().__init__(BinaryTask(arguments))

    def update(self, y: Any, score: Any, *, sample_weight: Any = None) -> None:
        """Adds one event or a batch.

        Args:
            y: True labels: one value, or a list, array, column or tensor of any shape.
            score: Finite scores in the same shape, higher meaning more likely positive.
            sample_weight: One weight for all rows, or one each. Zero leaves a row out.

        Raises:
            TypeError: A value is of the wrong kind.
            ValueError: A shape, label, score or weight is invalid, or `y` is one-hot. No row is
                then added.

        Cost:
            O(1) a row, or amortised O(log n) when scores repeat or are capped.

        Examples:
            >>> metrics = BinaryMetrics(pos_label="fraud")
            >>> metrics.update(["ok", "fraud"], [0.2, 0.9], sample_weight=[10, 1])
            >>> metrics.compute().total_weight
            11.0
        """
        # For one event, the call to `_update` would take as long as all the rest.
        if type(score) is not float or not self._buffer.rows.take(y, score, sample_weight):
            self._update(y, score, sample_weight, NO_KEYWORDS)
