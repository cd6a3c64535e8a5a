"""Counts a join's predictions by key. Inside a window, that gives each slice's coverage."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval._accumulators.aggregator import Aggregator, Checked, Keywords, Task
from streameval._inputs.batch import Batch, Coded
from streameval._inputs.column import Column
from streameval._inputs.labels import KnownLabels, Label
from streameval._saving.fields import Arrays, Encoded, read_row_count, require
from streameval._saving.rows import decode_names

_BYTES_PER_KEY = 100


class Arrivals(NamedTuple):
    rows: int
    by_key: Mapping[Any, int]  # Only the keys that could get a slice are here.


class ArrivalCounts(Aggregator[Arrivals]):
    """Counts predictions by key. It is lighter than a `Sliced`, as labels can take weeks to come.

    In place of outputs it takes a list of keys, which the join has checked already.
    """

    name = "Arrivals"

    def __init__(self, fed: Any) -> None:
        """`fed` is the aggregator inside the join's window."""
        super().__init__({})
        self._fed, self.keywords = fed, ("key",) if "key" in fed.keywords else ()

    @property
    def task(self) -> Task[Any]:
        return self._fed.task  # type: ignore[no-any-return]

    def check(
        self, y: Any, output: list[Any], weight: Any, columns: Keywords, known: KnownLabels
    ) -> Checked:
        nothing = np.zeros(len(output), bool)
        batch = Batch(nothing, nothing, keys=Coded.of(output) if self.keywords else None)
        rows = Column.of("id", nothing)
        if weight is not None:
            counted = np.flatnonzero(weight)
            batch, rows = batch.take(counted), rows.keep(counted)
        return Checked(batch, known, rows)

    def empty(self) -> Arrivals:
        return Arrivals(0, {})

    def add(self, state: Arrivals, batch: Batch) -> Arrivals:
        by_key = {}
        if batch.keys is not None:
            counts = np.bincount(batch.keys.codes).tolist()
            by_key = {key: n for key, n in zip(batch.keys.names, counts, strict=False) if n}
        return self.merge([state, Arrivals(batch.rows, by_key)])

    def merge(self, states: Sequence[Arrivals]) -> Arrivals:
        total: Counter[Label] = Counter()
        for state in states:
            total.update(state.by_key)
        kept = self._fed.kept(set(total)) if total else ()
        return Arrivals(sum(state.rows for state in states), {key: total[key] for key in kept})

    def report(self, state: Arrivals) -> Arrivals:
        return state

    def nbytes(self, state: Arrivals) -> int:
        return _BYTES_PER_KEY * (1 + len(state.by_key))

    def share_of_limits(self, state: Arrivals) -> float:
        return 0.0

    def compact(self, state: Arrivals, is_part: bool = False) -> None:
        """Nothing waits in it."""

    def same(self, state: Arrivals, other: Arrivals) -> bool:
        return state == other

    def encode(self, state: Arrivals, known: KnownLabels) -> Encoded:
        keys = sorted(state.by_key)
        return {"rows": state.rows, "keys": keys, "counts": list(map(state.by_key.get, keys))}, {}

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> tuple[Arrivals, KnownLabels]:
        rows, keys = read_row_count(fields), decode_names(fields.get("keys"), "key")
        counts: Any = fields.get("counts")
        are_counts = isinstance(counts, list) and all(type(n) is int and n > 0 for n in counts)
        fits = are_counts and len(counts) == len(set(keys)) == len(keys) and sum(counts) <= rows
        require(
            fits and (bool(self.keywords) or not keys), "its counts of predictions do not add up"
        )
        by_key = dict(zip(keys, counts, strict=True))
        return Arrivals(rows, by_key), KnownLabels(least_key=min(keys, default=None))
