"""The wrapper that covers a number of rows."""

from math import isfinite
from typing import Any

from streameval._accumulators.binary import BinaryMetrics
from streameval._accumulators.scale import THRESHOLD_REMEDY, warn_of_scale
from streameval._inputs.binary import EVENT_LABELS
from streameval._inputs.numbers import read_count
from streameval._monitoring.last_rows import LastRows, SlidingStore
from streameval._monitoring.store import Store
from streameval._monitoring.wrapper import WINDOW, Wrapper, shape_for
from streameval._reports.binary import BinaryReport
from streameval._reports.ranking import Readable


class Rolling(Wrapper, saved_as="Rolling"):
    """The template's metrics over exactly the last `size` rows. It keeps them, and cannot merge.

    Args:
        template: A `Sliced`, or any accumulator that is no wrapper. Its own rows are not used.
        size: The number of rows. Ignored and weightless ones do not count.

    >>> import streameval as se
    >>> rolling = se.Rolling(se.BinaryMetrics(), size=2)
    >>> rolling.update([1, 0, 1], [0.1, 0.2, 0.9])
    >>> rolling.compute().roc_auc
    1.0
    """

    _level = WINDOW
    _shape: LastRows
    _why_no_merge = (
        "the rows of two streams have no common order, so none of them are the last. "
        "Use a TimeWindow, which merges."
    )

    def __init__(self, template: Any, size: int) -> None:
        super().__init__(template, size=read_count("size", size, fewest=1))

    def _configure(self, arguments: dict[str, Any]) -> None:
        super()._configure(arguments)
        self._template = arguments["template"]
        self._shape = LastRows(shape_for(self._template), arguments["size"], self._reader)

    def _store_for(self, content: Any) -> Store:
        self._shape.parts.forget()
        settings = self._template._settings
        if not isinstance(self._template, BinaryMetrics) or settings["max_bins"] is not None:
            return super()._store_for(content)
        size = self._arguments["size"]
        return SlidingStore(content, size, settings["threshold"], settings["pos_label"])

    def update(self, y: Any, score: Any, *, sample_weight: Any = None, **columns: Any) -> None:
        # The usual event goes straight to the log, since a read may follow every one.
        if (
            type(score) is float
            and sample_weight is None
            and not columns
            and type(y) in EVENT_LABELS
        ):
            with self._lock:
                store = self._store
                if type(store) is SlidingStore and isfinite(score):
                    is_positive = store.sides.get(y)
                    if is_positive is not None:
                        store.rows.add_row(is_positive, score)
                        return
        super().update(y, score, sample_weight=sample_weight, **columns)

    update.__doc__ = Wrapper.update.__doc__

    def compute(self) -> Any:
        """The template's report of the last `size` rows.

        With an exact binary template, counts and AUC cost O(log size) for each new row. Any other
        read sorts the window.
        """
        store = self._store
        if type(store) is not SlidingStore:
            return self._shape.parts.report([self._snapshot().content])
        reading: tuple[Readable, bool] | None = store.rows.current
        if reading is None:
            with self._lock:
                reading = store.rows.read()
        tally, is_off_scale = reading
        if is_off_scale and self._template._expects_probabilities:
            warn_of_scale(THRESHOLD_REMEDY)
        return BinaryReport(tally, tally, self._template._logits)
