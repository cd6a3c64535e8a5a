"""The wrapper that keeps one state per key, for a bounded number of keys."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from streameval._accumulators.aggregator import Aggregator, Checked, Keywords, Rename
from streameval._accumulators.base import Accumulator
from streameval._accumulators.following import Relay
from streameval._inputs import classes
from streameval._inputs.batch import NO_RANKS, Batch, Coded, Event, Ranks, join_batches, least_ranks
from streameval._inputs.keys import plain_key, read_keys, read_listed_keys
from streameval._inputs.labels import KnownLabels, Label
from streameval._inputs.settings import read_count
from streameval._reports.layout import Report
from streameval._reports.sliced import Naming, SlicedReport
from streameval._reports.table import NO_RANKING, Gap
from streameval._saving.fields import Arrays, Encoded, decode_parts, refusal_is_impossible, require
from streameval._saving.rows import decode_names
from streameval._state import lazy
from streameval._state.lazy import Lazy, Sorter
from streameval._wrappers.wrapper import SLICES, Wrapper, WrapperAccumulator

# Rows wait to be sorted into slices until there are this many for each key, or they take this many
# bytes. Without that, a window would hold a tiny state for each key in each pane.
ROWS_PER_SLICE, WAITING_BYTES = 256, 1 << 19
_OF_GROUPS = Gap(
    frozenset({"group_auc", "group_auc_bounds"}),
    "That of the groups is in overall, and each slice.",
)


class SliceStates(NamedTuple):
    slices: Mapping[Label, Any]  # Only keys with rows are here.
    other: Any  # This has the rows of the keys that have no slice.

    def all(self) -> list[Any]:
        return [*self.slices.values(), self.other]


class SlicedState(NamedTuple):
    rows: int
    states: Lazy[SliceStates]
    ranks: Ranks = NO_RANKS


class _KeyedRows(NamedTuple):
    """Rows that wait in a `Lazy`, which sorts them into slices once `rows` reach `LARGE_PART`.

    So `rows` is no count. It is scaled to get there at `ROWS_PER_SLICE` or `WAITING_BYTES`.
    """

    batch: Batch
    rows: float
    nbytes: int


def precedence(key: Label) -> bytes:
    """The keys with the lowest precedence get slices. This is part of the saved format.

    A key that is among the lowest overall is also among the lowest in any accumulator that has
    seen it. So none of them has moved any of its rows to `other`, however the rows were split.
    """
    return hashlib.sha256(json.dumps(key).encode()).digest()


class _SliceSorter(Sorter[SliceStates]):
    """Sorts rows into one state for each key."""

    def __init__(self, inner: Aggregator[Any], max_slices: int, pinned: Sequence[Label]) -> None:
        self._inner, self.pinned, self.short_rows = inner, frozenset(pinned), lazy.LARGE_PART
        self.free_slices = max(0, max_slices - len(pinned))

    def chunk_of(self, batch: Batch) -> _KeyedRows:
        assert batch.keys is not None
        slices = min(len(batch.keys.names), self.free_slices + len(self.pinned) + 1)
        share = max(batch.rows / (slices * ROWS_PER_SLICE), (size := batch.nbytes) / WAITING_BYTES)
        return _KeyedRows(batch, share * lazy.LARGE_PART, size)

    def sort(self, values: Sequence[SliceStates], chunks: Sequence[_KeyedRows]) -> SliceStates:
        filled = [value for value in values if value.slices or value.other.rows] or values
        merged = filled[0] if len(filled) == 1 else self._merge(filled)
        return self._add(merged, self.join(chunks).batch) if chunks else merged

    def join(self, chunks: Sequence[_KeyedRows]) -> _KeyedRows:
        return self.chunk_of(join_batches([chunk.batch for chunk in chunks]))

    def waiting_limits(self, is_part: bool) -> tuple[int, int]:
        return (lazy.LARGE_PART, lazy.LARGE_PART) if is_part else (0, 0)

    def nbytes(self, value: SliceStates) -> int:
        return sum(map(self._inner.nbytes, value.all()))

    def _add(self, state: SliceStates, batch: Batch) -> SliceStates:
        assert batch.keys is not None
        inner, codes, names = self._inner, batch.keys.codes, batch.keys.names
        used = np.bincount(codes).nonzero()[0].tolist()
        slices, other = dict(state.slices), state.other
        if not all(names[code] in slices for code in used):
            kept = self.kept({*slices, *(names[code] for code in used)})
            other = inner.merge([other, *(slices.pop(k) for k in state.slices if k not in kept)])
            slices |= dict.fromkeys(sorted(kept.difference(slices)), inner.empty())
            # The rows of all keys without a slice go to `other` together.
            if unkept := [code for code in used if names[code] not in kept]:
                groups = np.arange(len(names))
                groups[unkept] = unkept[0]
                codes = groups[codes]
        for code, rows in batch._replace(keys=None).split(codes):
            if (key := names[code]) in slices:
                slices[key] = inner.add(slices[key], rows)
            else:
                other = inner.add(other, rows)
        return SliceStates(slices, other)

    def _merge(self, states: Sequence[SliceStates]) -> SliceStates:
        kept = self.kept({key for state in states for key in state.slices})
        groups: dict[Label, list[Any]] = {key: [] for key in sorted(kept)}
        others = [state.other for state in states]
        for state in states:
            for key, part in state.slices.items():
                groups.get(key, others).append(part)
        slices = {key: self._inner.merge(group) for key, group in groups.items()}
        return SliceStates(slices, self._inner.merge(others))

    def kept(self, keys: set[Label]) -> set[Label]:
        """The keys that get a slice: the listed ones, and then those of the lowest precedence."""
        free = keys - self.pinned
        if len(free) <= self.free_slices:
            return keys
        return keys.difference(sorted(free, key=precedence)[self.free_slices :])


class _SliceRelay(Relay):
    """Adds each event to just its own slice, as long as that changes nothing for the others."""

    def __init__(self, inner: Any, rows: Any, start: int, report: SlicedReport[Any]) -> None:
        super().__init__(rows, start, report._states)
        self._inner = inner
        self._rest = report._other, report._reporter, report._naming, report._gaps

    def _passed_on(self, states: Any, event: Any) -> Any:
        y, output, weight, key, _ = event
        if (state := states.get(key := _as_listed(key))) is None:
            return None
        grown = self._inner.add(state, Batch.of([(y, output, weight, None, None)]))
        # A score outside [0, 1] changes what every slice reports.
        is_alike = getattr(grown, "is_off_scale", None) == getattr(state, "is_off_scale", None)
        return {**states, key: grown} if is_alike else None

    def _report(self, states: Any, now: int | None) -> Any:
        return SlicedReport(states, *self._rest)


def _as_listed(key: Any) -> Any:
    """A report lists a key of several columns without their names."""
    return tuple(dict(key).values()) if type(key) is tuple else key


class Slices(Wrapper[SlicedState]):
    name, level, takes_groups = "Sliced", SLICES, True

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__(arguments)
        self.keywords = (*self.inner.keywords, "key")
        self.first_known = KnownLabels(least_key=min(arguments["keys"], default=None))
        self._sorter = _SliceSorter(self.inner, arguments["max_slices"], arguments["keys"])
        self.kept = self._sorter.kept
        self._empty = self._state_of(SliceStates({}, self.inner.empty()))

    def _state_of(self, states: SliceStates, ranks: Ranks = NO_RANKS) -> SlicedState:
        rows = sum(part.rows for part in states.all())
        return SlicedState(rows, Lazy.of(self._sorter, states), ranks)

    def check(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Checked:
        batch, known, rows = self.inner.check(y, output, weight, columns, known)
        keys, known = read_keys(columns["key"], rows, known)
        return Checked(batch._replace(keys=keys), known, rows)

    def check_plain(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Event | Batch | None:
        if (key := plain_key(columns["key"], known.least_key)) is None:
            return None
        rows: Any = self.inner.check_plain(y, output, weight, columns, known)
        if type(rows) is tuple:
            y, output, weight, _, _ = rows
            return y, output, weight, key, None
        if type(rows) is Batch:
            return rows._replace(keys=Coded(np.zeros(rows.rows, np.uint8), [key]))
        return None

    def empty(self) -> SlicedState:
        return self._empty

    def add(self, state: SlicedState, batch: Batch) -> SlicedState:
        chunk = self._sorter.chunk_of(batch.copy())
        ranks = least_ranks([state.ranks, cast(Any, batch.keys).ranks])
        return SlicedState(state.rows + batch.rows, state.states.plus(chunk), ranks)

    def merge_filled(self, states: Sequence[SlicedState]) -> SlicedState:
        rows, (first, *others), ranks = zip(*states, strict=True)
        return SlicedState(sum(rows), first.merged(others), least_ranks(ranks))

    def report(self, state: SlicedState) -> SlicedReport[Any]:
        slices, other = state.states.value()
        listed = dict.fromkeys(self._sorter.pinned, self.inner.empty()) | dict(slices)
        has_aucs = self.task.takes_labels and self.task.settings.get("ranking", True)
        gaps = (NO_RANKING,) * (not has_aucs) + (_OF_GROUPS,) * ("group" in self.keywords)
        columns: tuple[str, ...] = ()
        if type(example := next(iter(listed), None)) is tuple:
            listed = {_as_listed(key): part for key, part in listed.items()}
            columns = tuple(dict(example))
        reporter = self.inner.judged_by([*slices.values(), other])
        naming = Naming(columns, not self._sorter.free_slices and bool(listed), state.ranks)
        return SlicedReport(listed, other, reporter, naming, gaps)

    def relay(self, rows: Any, start: int, report: SlicedReport[Any]) -> Relay | None:
        """Logits that may yet be warned of, as looking like probabilities, are not followed."""
        states = report._states.values()
        if self.task.settings.get("logits") and not any(
            getattr(state, "is_off_scale", False) for state in states
        ):
            return None
        return _SliceRelay(self.inner, rows, start, report)

    def parts(self, state: SlicedState) -> list[Any]:
        return state.states.value().all()

    def renamed(self, state: SlicedState, rename: Rename) -> SlicedState:
        slices, other = state.states.value()
        slices = {key: self.inner.renamed(part, rename) for key, part in slices.items()}
        return self._state_of(SliceStates(slices, self.inner.renamed(other, rename)), state.ranks)

    def compact(self, state: SlicedState, is_part: bool = False) -> None:
        state.states.compact(is_part)
        for part in state.states.sorted_so_far().all():
            self.inner.compact(part, is_part=True)

    def nbytes(self, state: SlicedState) -> int:
        return state.states.nbytes

    def share_of_limits(self, state: SlicedState) -> float:
        """Any slice can be displaced into `other`, so they count together."""
        parts = state.states.sorted_so_far().all()
        waiting = state.rows - sum(part.rows for part in parts)
        new_classes = 2 * waiting if self.task.finds_classes else 0
        return float(
            sum(map(self.inner.share_of_limits, parts)) + new_classes / classes.MAX_CLASSES
        )

    def same(self, state: SlicedState, other: SlicedState) -> bool:
        own, theirs = state.states.value(), other.states.value()
        is_alike = state.ranks == other.ranks and self._same_parts(own.slices, theirs.slices)
        return is_alike and self.inner.same(own.other, theirs.other)

    def encode(self, state: SlicedState, known: KnownLabels) -> Encoded:
        slices, other = state.states.value()
        keys = sorted(slices)
        fields, arrays = self._encode_parts([*map(slices.get, keys), other], known)
        if state.ranks:
            fields["ranks"] = sorted(([*own, rank] for own, rank in state.ranks.items()), key=repr)
        return {"keys": keys, **fields}, arrays

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> tuple[SlicedState, KnownLabels]:
        keys = decode_names(fields.get("keys"), "key")
        require(keys == sorted(set(keys)), "its keys are unsorted or repeated")
        saved = decode_parts(fields.get("parts"), arrays, len(keys) + 1)
        (*parts, other), known = self._decode_parts(saved)
        require(all(part.rows for part in parts), "a slice has no rows")
        spare = self._sorter.free_slices - len(set(keys) - self._sorter.pinned)
        require(spare == 0 if other.rows else spare >= 0, "its slices disagree with max_slices")
        with refusal_is_impossible("ranks"):
            ranks = {(int(at), value): int(rank) for at, value, rank in fields.get("ranks", ())}
        state = self._state_of(SliceStates(dict(zip(keys, parts, strict=True)), other), ranks)
        return state, known._replace(least_key=min(keys, default=None))


class Sliced(WrapperAccumulator[SlicedReport[Report]], runs=Slices):
    """The template's metrics for each `key` given to `update`, and for all rows together.

    Args:
        template: A `Grouped`, a `Paired`, or any accumulator that is no wrapper. Its own rows are
            not used.
        max_slices: Rows of further keys go to the report's `other`. A hash of the keys decides
            which have slices, so a slice has all its rows, but new keys can displace it. What
            needs every slice, such as `group_auc`, is then refused.
        keys: These always have a slice, and count towards `max_slices`. One of several columns is
            a mapping.

    Raises:
        TypeError: The template cannot go inside a `Sliced`, or `keys` is no list.
        ValueError: `max_slices` is negative, or the keys mix text and numbers.

    Cost:
        The template's memory for each slice. `compute` is O(slices), plus what the new rows cost.

    Examples:
        >>> import streameval as se
        >>> sliced = se.Sliced(se.BinaryMetrics())
        >>> sliced.update([0, 1, 0, 1], [0.1, 0.9, 0.7, 0.6], key=["FR", "FR", "US", "US"])
        >>> report = sliced.compute()
        >>> report["US"].roc_auc, report.overall.roc_auc, report.group_auc
        (0.0, 0.75, 0.5)
    """

    def __init__(
        self, template: Accumulator[Report], max_slices: int = 1000, keys: Iterable[Label] = ()
    ) -> None:
        own = {
            "max_slices": read_count("max_slices", max_slices, fewest=0),
            "keys": read_listed_keys(keys),
        }
        super().__init__(Slices({"template": Slices.inner_of(template), **own}))
