"""One state per key, for a bounded number of keys."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval._inputs.batch import Batch
from streameval._inputs.labels import Label
from streameval._inputs.seen import Seen
from streameval._monitoring.shape import BACKLOG_BYTES, Leaf, Reportable
from streameval._reports.sliced import SlicedReport
from streameval._saving.container import Arrays, require
from streameval._saving.parts import decode_parts, encode_parts
from streameval._saving.rows import decode_names


class SliceStates(NamedTuple):
    slices: Mapping[Label, Any]  # Those with rows.
    other: Any

    def all(self) -> list[Any]:
        return [*self.slices.values(), self.other]


def precedence(key: Label) -> bytes:
    """The keys with the lowest get slices. It is part of the saved format.

    A key that is among the lowest of all is among the lowest of any part that has it, so no
    part has given up any of its rows.
    """
    return hashlib.sha256(json.dumps(key).encode()).digest()


class Slices(Reportable[SliceStates]):
    def __init__(self, leaf: Leaf, max_slices: int, pinned: Sequence[Label]) -> None:
        self._leaf, self._pinned = leaf, frozenset(pinned)
        self._free_slices = max(0, max_slices - len(pinned))

    def _kept(self, keys: set[Label]) -> set[Label]:
        free = keys - self._pinned
        if len(free) <= self._free_slices:
            return keys
        return keys.difference(sorted(free, key=precedence)[self._free_slices :])

    def blank(self) -> SliceStates:
        return SliceStates({}, self._leaf.blank())

    def grown(self, content: SliceStates, batch: Batch) -> SliceStates:
        assert batch.keys is not None
        leaf, (codes, names) = self._leaf, batch.keys
        used = np.bincount(codes).nonzero()[0].tolist()
        kept = self._kept({*content.slices, *(names[code] for code in used)})
        slices = {key: state for key, state in content.slices.items() if key in kept}
        displaced = [state for key, state in content.slices.items() if key not in kept]
        other = leaf.combine([content.other, *displaced])
        if unkept := [code for code in used if names[code] not in kept]:
            groups = np.arange(len(names))
            groups[unkept] = unkept[0]
            codes = groups[codes]
        batches = {names[code]: rows for code, rows in batch._replace(keys=None).split(codes)}
        if unkept:
            other = leaf.grown(other, batches.pop(names[unkept[0]]))
        states = [slices.get(key, leaf.blank()) for key in batches]
        slices.update(zip(batches, leaf.each_grown(states, batches.values()), strict=True))
        return SliceStates(slices, other)

    def combine(self, contents: Sequence[SliceStates]) -> SliceStates:
        kept = self._kept({key for content in contents for key in content.slices})
        parts: dict[Label, list[Any]] = {key: [] for key in kept}
        others = [content.other for content in contents]
        for content in contents:
            for key, state in content.slices.items():
                parts.get(key, others).append(state)
        *slices, other = self._leaf.each_combined([*parts.values(), others])
        return SliceStates(dict(zip(parts, slices, strict=True)), other)

    def same(self, content: SliceStates, other: SliceStates) -> bool:
        return (
            content.slices.keys() == other.slices.keys()
            and self._leaf.same(content.other, other.other)
            and all(self._leaf.same(own, other.slices[key]) for key, own in content.slices.items())
        )

    def encode(self, content: SliceStates) -> tuple[dict[str, Any], Arrays]:
        keys = sorted(content.slices)
        states = [*(content.slices[key] for key in keys), content.other]
        parts, arrays = encode_parts(map(self._leaf.encode, states))
        return {"keys": keys, "parts": parts}, arrays

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> SliceStates:
        keys = decode_names(fields.get("keys"), "key")
        require(keys == sorted(set(keys)), "its keys are unsorted or repeated")
        parts = decode_parts(fields.get("parts"), arrays, len(keys) + 1)
        *states, other = (self._leaf.decode(*part) for part in parts)
        require(all(self._leaf.report(state).n for state in states), "a slice has no rows")
        spare = self._free_slices - len(set(keys) - self._pinned)
        has_other = self._leaf.report(other).n > 0
        require(spare == 0 if has_other else spare >= 0, "its slices disagree with max_slices")
        other = other if has_other else self._leaf.blank()
        return SliceStates(dict(zip(keys, states, strict=True)), other)

    def seen_in(self, content: SliceStates) -> Iterable[Seen]:
        own = Seen(least_key=min(content.slices, default=None))
        return [own, *self._leaf.seen_in_each(content.all())]

    def nbytes(self, content: SliceStates) -> int:
        return self._leaf.nbytes_of_all(content.all())

    def report(self, content: SliceStates) -> SlicedReport:
        states = dict.fromkeys(self._pinned, self._leaf.blank()) | dict(content.slices)
        return SlicedReport(states, content.other, self._leaf)

    def scale_remedy(self, content: SliceStates) -> str | None:
        return next(filter(None, map(self._leaf.scale_remedy, content.all())), None)

    def pane_room(self, waiting: Batch) -> int:
        assert waiting.keys is not None
        slices = min(len(waiting.keys.names), self._free_slices + len(self._pinned) + 1)
        return min(slices * self._leaf.part_room, BACKLOG_BYTES)
