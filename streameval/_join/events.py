"""Checks the events of a label join, each of which is only half of a row."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import repeat
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval._accumulators.aggregator import Aggregator, Keywords, Task
from streameval._core.constants import NO_TIME
from streameval._core.matcher import Entry, JoinedRow, LabelEvent, Prediction
from streameval._inputs.column import Column, shown
from streameval._inputs.keys import read_keys, read_names
from streameval._inputs.labels import KnownLabels, Label, to_label
from streameval._inputs.numbers import read_weights
from streameval._inputs.times import CheckedTimes, read_row_times


class EventReader:
    """Turns one call's arguments into events that the accumulator is sure to accept as rows.

    It changes nothing in the join. What the events show is gathered in `known` and `example_id`.
    """

    __slots__ = ("_fed", "_max_future", "example_id", "known")

    def __init__(
        self,
        fed: Aggregator[Any],
        known: KnownLabels,
        example_id: Label | None,
        max_future: int | None = None,
    ) -> None:
        self._fed, self._max_future = fed, max_future
        self.known, self.example_id = known, example_id

    def predictions(
        self, ids: Any, output: Any, time: Any, weight: Any, columns: Keywords
    ) -> Iterable[Prediction]:
        self._fed.require_keywords(columns)
        return map(Prediction, *self._prediction_fields(ids, output, time, weight, columns))

    def labels(self, ids: Any, y: Any, time: Any) -> Iterable[LabelEvent]:
        return map(LabelEvent, *self._label_fields(ids, y, time))

    def mixed(
        self,
        has_prediction: NDArray[np.bool_],
        has_label: NDArray[np.bool_],
        columns: Mapping[str, Any],
    ) -> Iterable[Entry]:
        """Predictions, labels and whole rows in one stream, whose order they keep.

        Each column is an array with a value for every event. The times are checked microseconds.
        """
        made: list[Iterator[Any]] = [iter(())] * 5
        labelled: list[Iterator[Any]] = [iter(())] * 3
        if has_prediction.any():
            own = _selected({n: columns[n] for n in columns.keys() - {"y"}}, has_prediction)
            first = own.pop("id"), own.pop("score"), CheckedTimes(own.pop("time"))
            fields = self._prediction_fields(*first, own.pop("sample_weight", None), own)
            made = list(map(iter, fields))
        if has_label.any():
            ids, y, times = (_selected(columns[name], has_label) for name in ("id", "y", "time"))
            labelled = list(map(iter, self._label_fields(ids, y, CheckedTimes(times))))
        label_times, label_ids, ys = labelled
        # All three draw on the same iterators, so each event takes the next values of its halves.
        by_kind: list[Iterator[Entry]] = [
            map(LabelEvent, *labelled),
            map(Prediction, *made),
            map(JoinedRow, *made, label_times, map(itemgetter(1), zip(label_ids, ys, strict=True))),
        ]
        kinds = (has_prediction.view(np.uint8) << has_label).tolist()
        return map(next, map(by_kind.__getitem__, kinds))

    def _prediction_fields(
        self, ids: Any, output: Any, time: Any, weight: Any, columns: Keywords
    ) -> tuple[Iterable[Any], ...]:
        """A batch's checked columns, in the order in which `Prediction` takes them."""
        fed = self._fed
        rows, names = self._read_ids(ids)
        outputs: Iterable[Any] = self._read_outputs(fed.task, output, rows)
        if fed.baseline_task:
            baselines = self._read_outputs(fed.baseline_task, columns["baseline"], rows)
            outputs = zip(outputs, baselines, strict=True)
        weights: Iterable[float | None] = repeat(None)
        if weight is not None:
            column = Column.read("sample_weight", weight)
            if column.shape:
                column.require_shape_of(rows, "Pass one weight per id, or a single number.")
            weights = np.broadcast_to(read_weights(column), rows.rows).tolist()
        keys: Iterable[Label | None] = repeat(None)
        if "key" in fed.keywords:
            coded, self.known = read_keys(columns["key"], rows, self.known)
            keys = coded.tolist()
        return self._read_times(time, rows), names, outputs, weights, keys

    def _label_fields(self, ids: Any, y: Any, time: Any) -> tuple[Iterable[Any], ...]:
        """A batch's checked columns, in the order in which `LabelEvent` takes them."""
        (rows, names), task = self._read_ids(ids), self._fed.task
        column = task.label_column(y)
        rows.require_shape_of(column, "Pass one label per id.")
        self.known = task.check_lone_labels(column, self.known)
        times = repeat(NO_TIME) if time is None else self._read_times(time, rows)
        return times, names, _each(column.values.reshape(-1, *column.row_shape))

    def _read_ids(self, ids: Any) -> tuple[Column, Sequence[Label]]:
        column = Column.read("id", ids)
        names = read_names(column, "id", self.example_id)
        if names and self.example_id is None:
            self.example_id = names[0]
        return column, names

    def _read_outputs(self, task: Task[Any], given: Any, rows: Column) -> list[Any]:
        column = task.output_column(given)
        rows.require_shape_of(column, "Pass one prediction per id.")
        outputs, self.known = task.check_outputs(column, self.known)
        return _each(outputs)

    def _read_times(self, time: Any, rows: Column) -> Any:
        return read_row_times(time, rows, self._max_future, self._fed.zone).tolist()


def read_default_label(task: Task[Any], y: Any) -> tuple[Any, KnownLabels]:
    """One row's label as a setting, and what it tells of all later labels."""
    try:
        column = task.label_column(y)
        known = task.check_lone_labels(column, KnownLabels())
    except (TypeError, ValueError) as error:
        raise type(error)(f"default_label is no label of this task: {error}") from None
    if column.shape_of_rows:
        raise TypeError(f"default_label is {shown(y)}: it must be the label of one row.")
    labels = tuple(map(to_label, column.values.tolist()))
    return labels if column.row_shape else labels[0], known


def _selected(values: Any, mask: NDArray[np.bool_]) -> Any:
    """Those rows of an array, or of each array in a mapping."""
    if isinstance(values, Mapping):
        return {name: _selected(own, mask) for name, own in values.items()}
    return values if mask.all() else values[mask]


def _each(rows: Any) -> list[Any]:
    """Python values, or for several classes an array each that keeps no other row alive."""
    return list(rows.tolist()) if rows.ndim == 1 else [row.copy() for row in rows]
