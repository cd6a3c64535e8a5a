"""Passes a join's new predictions and matched rows on to its accumulators."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np

from streameval._accumulators.aggregator import Aggregator, Keywords
from streameval._accumulators.base import Accumulator
from streameval._accumulators.buffer import Step
from streameval._core.matcher import JoinedRow, Prediction
from streameval._core.singles import BufferWriter, SingleEvents
from streameval._inputs.batch import join_batches
from streameval._inputs.keys import as_argument, plain_key, plain_name
from streameval._inputs.labels import to_label
from streameval._inputs.times import CheckedTimes, event_time
from streameval._join.backlog import Backlog

# At most so many rows are turned into columns at a time, since a store can settle millions at once.
FED_AT_ONCE = 1 << 16


def column_of(entries: Iterable[Any], field: str) -> list[Any]:
    return list(map(attrgetter(field), entries))


class _PredictionColumns(NamedTuple):
    """The fields of some predictions or rows, each as a column."""

    outputs: Any
    weights: list[float] | None
    keys: list[Any]
    times: CheckedTimes

    @classmethod
    def of(cls, predictions: Sequence[Prediction]) -> "_PredictionColumns":
        outputs, weights, keys, times = (
            column_of(predictions, field) for field in ("output", "weight", "key", "time")
        )
        is_weighted = weights.count(None) < len(weights)
        filled = [1 if weight is None else weight for weight in weights] if is_weighted else None
        return cls(outputs, filled, keys, CheckedTimes(np.array(times, np.int64)))

    def as_update(
        self, y: Any, codec: Aggregator[Any], has_pairs: bool
    ) -> tuple[Any, Any, Any, Keywords]:
        """The arguments of an `update` with those labels, which cannot refuse them."""
        outputs, columns = self.outputs, {"key": as_argument(self.keys), "time": self.times}
        if has_pairs:
            outputs, baselines = zip(*outputs, strict=True)
            _, columns["baseline"] = codec.task.as_held(y, baselines)
        y, outputs = codec.task.as_held(y, outputs)
        return y, outputs, self.weights, columns


class Feeds(NamedTuple):
    """The accumulators that change with a join."""

    fed: Accumulator[Any]  # This gets each row that has its label.
    unlabelled: Accumulator[Any] | None  # This gets each new prediction's score.
    arrivals: Accumulator[Any] | None  # This counts the predictions that a window could have.

    def adding(self, rows: Iterable[JoinedRow], predictions: Sequence[Prediction]) -> list[Step]:
        """The steps that add the rows which now count, and the predictions which are new."""
        fed, unlabelled, arrivals = self
        has_pairs = fed._codec.baseline_task is not None
        steps = self._adding_rows(iter(rows), has_pairs)
        if predictions and (unlabelled or arrivals):
            columns = _PredictionColumns.of(predictions)
            if unlabelled is not None:
                steps += unlabelled._adding(*columns.as_update(None, unlabelled._codec, has_pairs))
            if arrivals is not None:
                _, weights, keys, times = columns
                steps += arrivals._adding(None, keys, weights, {"time": times})
        return steps

    def single_events(self, backlog: Backlog) -> SingleEvents | None:
        """The core's shortcut for single events, if a row is just one label and one value."""
        task = self.fed._codec.task
        if self.fed._codec.baseline_task or (key_of := task.key_reader(backlog.known)) is None:
            return None
        has_scores = not task.shapes.output_is_label
        writers = [BufferWriter(self.fed, task.key_reader(self.fed._known()), has_scores, True)]
        if self.arrivals is not None:  # These counts keep no least key, and so take any.
            writers.append(BufferWriter(self.arrivals, None, has_scores, False))
        if self.unlabelled is not None:
            writers.append(BufferWriter(self.unlabelled, None, has_scores, True))
        readers = to_label, plain_name, plain_key, event_time
        return SingleEvents(backlog, self, writers, key_of, has_scores, readers)

    def _adding_rows(self, rows: Iterator[JoinedRow], has_pairs: bool) -> list[Step]:
        """The aggregator's `check` turns labels into classes, and drops the rows to be ignored."""
        codec, known, batches = self.fed._codec, self.fed._known(), []
        while some := list(islice(rows, FED_AT_ONCE)):
            arguments = _PredictionColumns.of(some).as_update(
                column_of(some, "y"), codec, has_pairs
            )
            batch, known, _ = codec.check(*arguments, known)
            if batch.rows:
                batches.append(batch)
        return [self.fed._adding_checked(join_batches(batches), known)] if batches else []
