"""What a rolling window holds: the rows themselves, since each must leave in its turn."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from streameval._inputs.batch import Batch, Event, compact_labels, join_batches
from streameval._inputs.labels import Label, matches
from streameval._inputs.reader import Reader
from streameval._inputs.seen import Seen
from streameval._monitoring.part import Part, Parts
from streameval._monitoring.shape import Reportable, Shape
from streameval._saving.container import Arrays, require, same_encoding
from streameval._saving.rows import decode_batch, encode_batch
from streameval._state.sliding import SlidingRows


class LastRows(Shape[Part]):
    """The content is a part whose rows all wait."""

    def __init__(self, inner: Reportable[Any], size: int, reader: Reader) -> None:
        self.parts, self._inner, self._size, self._reader = Parts(inner), inner, size, reader

    def blank(self) -> Part:
        return Part(self._inner.blank())

    def grown(self, content: Part, batch: Batch) -> Part:
        if content.waiting is not None and batch.rows < self._size:
            batch = join_batches([content.waiting, batch])
        if batch.rows > self._size:
            batch = batch.take(np.arange(batch.rows - self._size, batch.rows))
        return content._replace(waiting=batch)

    def same(self, content: Part, other: Part) -> bool:
        return same_encoding(self.encode(content), self.encode(other))

    def encode(self, content: Part) -> tuple[dict[str, Any], Arrays]:
        return encode_batch(content.waiting, self._reader)

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> Part:
        batch = decode_batch(fields, arrays, self._reader)
        require(batch is None or batch.rows <= self._size, "it has more rows than its size")
        return Part(self._inner.blank(), batch)

    def seen_in(self, content: Part) -> Iterable[Seen]:
        return self._inner.seen_in(self.parts.settled(content))

    def nbytes(self, content: Part) -> int:
        return self.parts.nbytes([content])

    def backlog_room(self, content: Part) -> int:
        """`grown` copies the window, so it waits for half as many rows again."""
        held = 0 if content.waiting is None else content.waiting.nbytes
        return max(super().backlog_room(content), held // 2)


class SlidingStore:
    """The store for an exact binary template, whose counts and AUC need no pass over the rows."""

    def __init__(self, content: Part, size: int, threshold: float, positive: Label) -> None:
        self.rows, self._blank = SlidingRows(size, threshold), content._replace(waiting=None)
        self._positive = positive
        self.sides = {positive: True}  # Whether each label that a row has shown is the positive.
        if content.waiting is not None:
            self.add_batch(content.waiting)

    @property
    def nbytes(self) -> int:
        return self.rows.nbytes

    def add_event(self, event: Event) -> None:
        y, score, weight, _, _ = event
        if weight == 1:
            self.rows.add_row(self.sides.setdefault(y, False), score)
        else:
            self.rows.add_weighted_row(self.sides.setdefault(y, False), score, weight)

    def add_batch(self, batch: Batch) -> None:
        is_positive = matches(batch.y, self._positive)
        if not is_positive.all():
            self.sides.setdefault(batch.y.item(is_positive.argmin()), False)
        self.rows.add_batch(is_positive, batch.outputs, batch.weights)

    def content(self) -> Part:
        is_positive, scores, weights = self.rows.window()
        labels = compact_labels(np.array(list(self.sides), object))  # The positive comes first.
        batch = Batch(labels.take(~is_positive), scores, weights)
        return self._blank._replace(waiting=batch if batch.rows else None)
