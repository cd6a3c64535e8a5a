"""The wrapper that covers a number of rows. It keeps them, since each must leave in its turn."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np

from streameval._accumulators.aggregator import Checked, Keywords
from streameval._accumulators.base import Accumulator
from streameval._accumulators.following import ALL_ROWS, Follower
from streameval._core import core
from streameval._inputs.batch import Batch, Event, join_batches
from streameval._inputs.classes import ClassesLast
from streameval._inputs.labels import KnownLabels
from streameval._inputs.settings import read_count
from streameval._reports.layout import Report
from streameval._saving.fields import (
    Arrays,
    Encoded,
    read_row_count,
    refusal_is_impossible,
    require,
)
from streameval._saving.rows import decode_rows, encode_rows
from streameval._state.matrix import MatrixCounts
from streameval._wrappers.wrapper import WINDOW, Wrapper, WrapperAccumulator

# A batch is joined with the next one until it holds this share of the window.
_BATCHES_PER_WINDOW = 32


class RollingState:
    """The last batches, of which the first can begin with rows that have left the window."""

    __slots__ = ("_summary", "batches", "inner", "rows")

    def __init__(self, inner: Any, batches: Sequence[Batch], rows: int) -> None:
        self.inner, self.batches, self.rows = inner, batches, rows
        self._summary: Any = None

    def batch(self) -> Batch:
        """The window's rows in one batch. There must be at least one."""
        whole = join_batches(self.batches)
        return whole.cut(whole.rows - self.rows, whole.rows).normalised()

    def summary(self) -> Any:
        """The inner aggregator's state of these rows. It costs O(size), and sorts nothing."""
        if self._summary is None:
            empty = self.inner.empty()
            self._summary = self.inner.add(empty, self.batch()) if self.rows else empty
        return self._summary


class LastRows(Wrapper[RollingState]):
    """Round a binary task or a confusion matrix, the core follows the window from read to read."""

    name, level = "Rolling", WINDOW

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__(arguments)
        self.size: int = arguments["size"]
        self.followed_rows = min(self.size, ALL_ROWS - 1) if self.inner.followed_rows else 0

    def check(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Checked:
        return self.inner.check(y, output, weight, columns, known)

    def check_plain(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Event | Batch | None:
        return self.inner.check_plain(y, output, weight, columns, known)

    def new_rows(self, known: KnownLabels, most: int) -> core.Rows:
        return self.inner.new_rows(known, most)

    def most_waiting_rows(self, most_bytes: int) -> int:
        return self.inner.most_waiting_rows(most_bytes)

    def running_counts(self, track: Any, state: RollingState, follower: Follower) -> Any:
        """The core counts the window's rows itself, so it starts from an empty state."""
        inner, nothing = cast(Any, self.inner), self.inner.empty()
        if isinstance(summary := state.summary(), MatrixCounts):
            margins = np.zeros(summary.margins.shape, np.int64)
            nothing = MatrixCounts(0, summary.slots, margins)
        return inner.running_counts(track, nothing, follower)

    def running_pairs(self, track: Any, state: RollingState) -> Any:
        """The core follows only an exact AUC. One under a cap comes from the window's own bins."""
        inner = cast(Any, self.inner)
        is_exact = inner.max_bins is None or inner.max_bins >= self.size
        return core.RunningPairs(track, (), 0, 0, 0, ALL_ROWS) if is_exact else None

    def empty(self) -> RollingState:
        return RollingState(self.inner, (), 0)

    def add(self, state: RollingState, batch: Batch) -> RollingState:
        batches, newest = list(state.batches), [batch.cut(-self.size, batch.rows).copy()]
        if batches and batches[-1].rows * _BATCHES_PER_WINDOW < self.size:
            newest.insert(0, batches.pop())
        batches.append(join_batches(newest))
        spare = sum(part.rows for part in batches) - self.size
        while spare >= batches[0].rows:
            spare -= batches.pop(0).rows
        if 4 * spare > self.size:
            batches[0] = batches[0].cut(spare, batches[0].rows).copy()
        return RollingState(self.inner, batches, min(state.rows + batch.rows, self.size))

    def report(self, state: RollingState) -> Any:
        return self.inner.report(state.summary())

    def warning(self, state: RollingState) -> str | None:
        return self.inner.warning(state.summary())

    def parts(self, state: RollingState) -> Iterable[Any]:
        """A `Rolling` holds rows, and no states."""
        return ()

    def nbytes(self, state: RollingState) -> int:
        held, summary = sum(batch.nbytes for batch in state.batches), state._summary
        return held + (0 if summary is None else self.inner.nbytes(summary))

    def share_of_limits(self, state: RollingState) -> float:
        return 0.0

    def same(self, state: RollingState, other: RollingState) -> bool:
        return state.rows == other.rows and (not state.rows or state.batch().same_as(other.batch()))

    def encode(self, state: RollingState, known: KnownLabels) -> Encoded:
        if not state.rows:
            return {"rows": 0}, {}
        batch = state.batch()
        y, outputs = self.task.as_given(batch, known)
        columns = {"score": outputs, "y": y}
        if batch.baseline is not None:
            _, columns["baseline"] = self.task.as_given(
                batch._replace(outputs=batch.baseline), known
            )
        if batch.keys is not None:
            columns["key"] = batch.keys.tolist()
        if batch.cell_weights is not None:
            columns["cell_weights"] = batch.cell_weights
        elif batch.weights is not None:
            columns["sample_weight"] = batch.weights
        fields, arrays = encode_rows(columns, self.task.saved_shapes)
        return {"rows": batch.rows, **fields}, arrays

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> tuple[RollingState, KnownLabels]:
        rows = read_row_count(fields)
        require(
            {"y", "score"} <= set(arrays) if rows else not arrays, "it has the wrong set of arrays"
        )
        if not rows:
            return self.empty(), KnownLabels()
        columns = decode_rows(fields, arrays, rows, self.task.saved_shapes)
        y, score, weight = (columns.pop(name, None) for name in ("y", "score", "sample_weight"))
        with refusal_is_impossible("rows"):
            y, score = self.task.as_saved(y, score)
            if "cell_weights" in columns:
                weight = ClassesLast(columns.pop("cell_weights"))
            self.require_keywords(columns)
            if "baseline" in columns:
                _, columns["baseline"] = self.task.as_saved(y, columns["baseline"])
            batch, known, _ = self.check(y, score, weight, columns, KnownLabels())
        require(batch.rows == rows, "it holds rows that do not count")
        require(rows <= self.size, "it has more rows than its size")
        return self.add(self.empty(), batch), known


class Rolling(WrapperAccumulator[Report], runs=LastRows):
    """The template's metrics over exactly the last `size` rows. It cannot merge.

    Args:
        template: A `Sliced`, a `Paired`, or any accumulator that is no wrapper. Its own rows are
            not used.
        size: The number of rows. Ignored and weightless ones do not count.

    Raises:
        TypeError: The template cannot go inside a window, or `size` is no integer.
        ValueError: `size` is below 1.

    Cost:
        It keeps the rows. Round a `BinaryMetrics` or a `ConfusionMatrix`, a metric of the counts
        costs O(1) for each new row, and an exact AUC O(log size). Any other
        read goes over the window.

    Examples:
        >>> import streameval as se
        >>> rolling = se.Rolling(se.BinaryMetrics(), size=2)
        >>> rolling.update([1, 0, 1], [0.1, 0.2, 0.9])
        >>> rolling.compute().roc_auc
        1.0
    """

    _why_no_merge = (
        "the rows of two streams have no common order, so none of them are the last. "
        "Use a TimeWindow, which merges."
    )

    def __init__(self, template: Accumulator[Report], size: int) -> None:
        count = read_count("size", size, fewest=1)
        super().__init__(LastRows({"template": LastRows.inner_of(template), "size": count}))
