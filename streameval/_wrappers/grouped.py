"""The wrapper for very many small groups. It keeps the rows, since any group may get more."""

import copy
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from streameval._accumulators.aggregator import Checked, Keywords, Rename
from streameval._accumulators.base import Accumulator
from streameval._accumulators.binary import BinaryTask
from streameval._accumulators.multilabel import MultilabelTask
from streameval._inputs.batch import Batch, Coded, join_batches
from streameval._inputs.keys import read_groups
from streameval._inputs.labels import KnownLabels
from streameval._reports.grouped import NO_GROUP_AUC, GroupedReport
from streameval._reports.layout import Report
from streameval._reports.sliced import model_of
from streameval._saving.fields import (
    Arrays,
    Encoded,
    agree,
    decode_parts,
    encode_parts,
    require,
    same_encoding,
)
from streameval._saving.groups import decode_groups, encode_groups
from streameval._state.groups import ChunkKeeper, GroupChunk, GroupedRows, numbered_groups
from streameval._state.lazy import Lazy
from streameval._state.matrix import shared_codes
from streameval._wrappers.wrapper import GROUPS, Wrapper, WrapperAccumulator


class GroupedState(NamedTuple):
    overall: Any  # This is the template's state.
    chunks: Lazy[Sequence[GroupChunk]]

    @property
    def rows(self) -> int:
        return int(self.overall.rows)


class _RowsOnDemand:
    """A report's views share this, so that the rows are gathered at most once."""

    def __init__(self, aggregator: "Groups", state: GroupedState) -> None:
        self._source = aggregator, state
        self._rows: GroupedRows | None = None

    def __call__(self) -> GroupedRows:
        if self._rows is None:
            self._rows = Groups.rows_of(*self._source)
        return self._rows


class Groups(Wrapper[GroupedState]):
    """Of several classes, a kept row has the keys of its true and its predicted class."""

    name, level = "Grouped", GROUPS
    _reports_overall = False

    def __init__(self, arguments: dict[str, Any]) -> None:
        super().__init__(arguments)
        self.keywords = (*self.inner.keywords, "group")
        self._is_binary = isinstance(self.task, BinaryTask)
        self._outputs = ["scores", *self.inner.keywords] if self._is_binary else ["predicted"]
        self._empty = GroupedState(self.inner.empty(), Lazy.of(ChunkKeeper(), ()))

    def check(
        self, y: Any, output: Any, weight: Any, columns: Keywords, known: KnownLabels
    ) -> Checked:
        batch, known, rows = self.inner.check(y, output, weight, columns, known)
        groups, known = read_groups(columns["group"], rows, known)
        return Checked(batch._replace(groups=groups), known, rows)

    def empty(self) -> GroupedState:
        return self._empty

    def add(self, state: GroupedState, batch: Batch) -> GroupedState:
        overall = self.inner.add(state.overall, batch._replace(groups=None))
        if not self._is_binary:
            truth, predicted = self.task.class_keys(batch)
            batch = batch._replace(y=truth, outputs=predicted)
        # A slice's rows still have the names of the whole batch's groups, which the cut drops.
        chunk = GroupChunk.of(batch.cut(0, batch.rows).copy())
        return GroupedState(overall, state.chunks.plus(chunk))

    def merge_filled(self, states: Sequence[GroupedState]) -> GroupedState:
        wholes, (first, *others) = zip(*states, strict=True)
        return GroupedState(self.inner.merge(wholes), first.merged(others))

    def rows_of(self, state: GroupedState) -> GroupedRows:
        if not state.rows:
            nothing = np.empty(0, np.int64)
            outputs = dict.fromkeys(self._outputs, np.empty(0) if self._is_binary else nothing)
            return GroupedRows(nothing, nothing, nothing, None, **outputs)
        batch = join_batches([chunk.unpacked() for chunk in state.chunks.value()]).normalised()
        ids, groups = numbered_groups(batch.groups)
        if self._is_binary:
            scores = batch.outputs, batch.baseline
            return GroupedRows(ids, groups, ~batch.y, batch.weights, None, *scores)
        codes, keys = shared_codes([batch.y, batch.outputs], 0)
        present = [keys[code] for code in np.unique(codes).tolist()]
        truth, predicted = self.task.classes.numbers(keys, present).take(codes)
        return GroupedRows(ids, groups, truth, batch.weights, predicted)

    def _state_of(self, overall: Any, rows: GroupedRows, keys: Sequence[Any] = ()) -> GroupedState:
        """The reverse of `rows_of`. Of several classes, `keys` has the key of each number."""
        ids = Coded(rows.groups, rows.ids) if isinstance(rows.ids, list) else rows.ids[rows.groups]
        if self._is_binary:
            y, outputs = rows.truth == 0, rows.scores
        else:
            y, outputs = (_as_keys(own, keys) for own in (rows.truth, rows.predicted))
        chunk = GroupChunk.of(Batch(y, outputs, rows.weights, baseline=rows.baseline, groups=ids))
        return GroupedState(overall, Lazy.of(self._empty.chunks.sorter, [chunk]))

    def _keys_in(self, overall: Any) -> list[Any]:
        """The key of each class's number. A predicted `ignore_label` comes after the classes."""
        listed, classes = self.inner.report(overall).classes, self.task.classes
        return classes.keys_at(np.arange(len(listed) + (classes.ignored is not None)), listed)

    def report(self, state: GroupedState) -> Any:
        rows, gaps = _RowsOnDemand(self, state), () if self._is_binary else (NO_GROUP_AUC,)
        report: Any = GroupedReport(self.inner.report(state.overall), rows, gaps)
        if self._reports_overall:
            vars(report.overall)["_grouped"] = report
            return report.overall
        return report

    def ungrouped(self) -> Self:
        twin = copy.copy(self)
        twin._reports_overall = True
        return twin

    def parts(self, state: GroupedState) -> Iterable[Any]:
        return (state.overall,)

    def renamed(self, state: GroupedState, rename: Rename) -> GroupedState:
        if not state.rows:
            return state
        keys = list(map(rename, self._keys_in(state.overall)))
        return self._state_of(self.inner.renamed(state.overall, rename), self.rows_of(state), keys)

    def compact(self, state: GroupedState, is_part: bool = False) -> None:
        self.inner.compact(state.overall, is_part)
        state.chunks.compact(is_part)

    def nbytes(self, state: GroupedState) -> int:
        return self.inner.nbytes(state.overall) + state.chunks.nbytes

    def share_of_limits(self, state: GroupedState) -> float:
        return self.inner.share_of_limits(state.overall)

    def same(self, state: GroupedState, other: GroupedState) -> bool:
        return self.inner.same(state.overall, other.overall) and same_encoding(
            *(encode_groups(self.rows_of(own)) for own in (state, other))
        )

    def encode(self, state: GroupedState, known: KnownLabels) -> Encoded:
        both = self.inner.encode(state.overall, known), encode_groups(self.rows_of(state))
        parts, arrays = encode_parts(both)
        return {"parts": parts}, arrays

    def decode(self, fields: dict[str, Any], arrays: Arrays) -> tuple[GroupedState, KnownLabels]:
        whole, saved = decode_parts(fields.get("parts"), arrays, 2)
        overall, known = self.inner.decode(*whole)
        keys = () if self._is_binary else self._keys_in(overall)
        rows = decode_groups(*saved, overall.rows, self._outputs, len(keys) - 1 if keys else 1)
        if not overall.rows:
            return self.empty(), known
        cells = model_of(self.inner.report(overall))._named_cells.cells
        own, theirs = np.bincount(rows.truth, rows.weights), np.bincount(cells.truth, cells.masses)
        is_alike = len(own) == len(theirs) and all(
            agree(float(a), float(b), overall.rows) for a, b in zip(own, theirs, strict=True)
        )
        require(is_alike, "its rows disagree with its counts")
        smallest = rows.ids[0] if isinstance(rows.ids, list) else rows.ids.item(0)
        return self._state_of(overall, rows, keys), known._replace(least_group=smallest)


def _as_keys(numbers: Any, keys: Sequence[Any]) -> Any:
    """Renaming can give two classes one key."""
    distinct = Coded.of(keys)
    return Coded(distinct.codes.take(numbers), distinct.names)


class Grouped(WrapperAccumulator[GroupedReport[Report]], runs=Groups):
    """Rows that come in very many small groups, such as users, queries or patients.

    `update` takes each row's `group`, which is text or a number. A group's rows may come in any
    batch, on any worker. The report has the mean AUC within the groups, and the template's own
    metrics with intervals that allow for the rows of a group being alike.

    Args:
        template: A `BinaryMetrics`, a `Paired` of one, a `ConfusionMatrix` or a
            `MulticlassMetrics`. Its own rows are not used.

    Raises:
        TypeError: The template is anything else.

    Cost:
        The template's memory, and for each row its id, its label, its score or predicted class,
        and any weight. So `max_bins` does not bound it.

    Examples:
        >>> import streameval as se
        >>> grouped = se.Grouped(se.BinaryMetrics())
        >>> grouped.update([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.8], group=[7, 7, 8, 8])
        >>> report = grouped.compute()
        >>> report.group_auc, report.overall.roc_auc
        (1.0, 0.75)
    """

    def __init__(self, template: Accumulator[Report]) -> None:
        inner = Groups.inner_of(template)
        task = inner.task
        is_unsuited = isinstance(task, MultilabelTask) or not task.takes_labels
        if is_unsuited or (inner is not task and not isinstance(task, BinaryTask)):
            raise TypeError(
                f"template is a {inner.name}{f' of a {task.name}' * (inner is not task)}, which "
                "Grouped does not take. It takes a BinaryMetrics, a Paired of one, a "
                "ConfusionMatrix or a MulticlassMetrics."
            )
        super().__init__(Groups({"template": inner}))
