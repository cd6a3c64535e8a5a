"""A join's waiting events in their saved form. Loading checks them as new events are checked."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np

from streameval._accumulators.aggregator import Aggregator
from streameval._core.constants import NO_TIME
from streameval._core.matcher import Entry, JoinedRow, LabelEvent, MatchedId, Prediction, joined
from streameval._inputs.batch import Coded
from streameval._inputs.keys import read_each_key
from streameval._inputs.labels import KnownLabels, to_label
from streameval._inputs.times import LATEST, CheckedTimes
from streameval._join.events import EventReader
from streameval._join.feeding import column_of
from streameval._join.matching import Counts, Matching, Rules
from streameval._saving.fields import Encoded, narrowest, refusal_is_impossible, require
from streameval._saving.rows import decode_names, decode_rows, encode_rows
from streameval._state.counts import MAX_ROWS

_Entry = TypeVar("_Entry", bound=Entry)


class _Table(NamedTuple):
    """One saved part's entries, before they are checked."""

    ids: list[Any]
    times: list[int]
    columns: dict[str, Any]


def part_count(rules: Rules) -> int:
    return 5 if rules.settles_late else 3


def encode_matching(
    matching: Matching, fed: Aggregator[Any], rules: Rules, with_outcomes: bool = True
) -> tuple[dict[str, Any], list[Encoded]]:
    """Its fields, and a part each for the predictions, the labels and the matched ids.

    Rows that are held until their deadline follow as two more: their predictions and their labels.
    A match's outcome is its label and its key.
    """
    now, counts, predictions, labels, held, matches, elsewhere = matching
    fields = {"now": None if now == NO_TIME else now, **counts._asdict()}
    if elsewhere is not None:
        fields["elsewhere"] = list(elsewhere)

    def part(encoded: Encoded, entries: Sequence[Entry], time: str = "time") -> Encoded:
        ages = narrowest(now - np.array(column_of(entries, time), np.int64))
        return {"ids": column_of(entries, "id"), **encoded[0]}, {"ages": ages, **encoded[1]}

    parts = [
        part(_encode_predictions(predictions, fed), predictions),
        part(encode_rows({"y": column_of(labels, "y")}, fed.task.shapes), labels),
        part(_encode_outcomes(matches if with_outcomes else ()), matches),
    ]
    if rules.settles_late:
        held_labels = encode_rows({"y": column_of(held, "y")}, fed.task.shapes)
        parts += [part(_encode_predictions(held, fed), held), part(held_labels, held, "label_time")]
    return fields, parts


def _encode_predictions(predictions: Sequence[Prediction], fed: Aggregator[Any]) -> Encoded:
    outputs = column_of(predictions, "output")
    columns = {"score": outputs}
    if fed.baseline_task:
        columns = {"score": [own for own, _ in outputs], "baseline": [own for _, own in outputs]}
    if "key" in fed.keywords:
        columns["key"] = column_of(predictions, "key")
    if not set(weights := column_of(predictions, "weight")) <= {None, 1}:
        columns["sample_weight"] = [1 if weight is None else weight for weight in weights]
    return encode_rows(columns, fed.task.shapes)


def _encode_outcomes(matches: Sequence[MatchedId]) -> Encoded:
    def spelled(y: Any) -> Any:
        return tuple(map(to_label, y)) if isinstance(y, np.ndarray | list | tuple) else to_label(y)

    outcomes = [None if own.key is None else (spelled(own.y), own.key) for own in matches]
    if not any(outcomes):
        return {}, {}
    coded = Coded.of(outcomes)
    return {"outcome": coded.names}, {"outcome": narrowest(coded.codes)}


def decode_matching(
    fields: dict[str, Any], parts: Sequence[Encoded], fed: Aggregator[Any], rules: Rules
) -> tuple[Matching, KnownLabels]:
    """The matching, and the labels and keys that its events show."""
    now: Any = NO_TIME if fields.get("now") is None else fields["now"]
    counts = Counts._make(map(fields.get, Counts._fields))
    elsewhere = fields.get("elsewhere", [0, 0])
    require(type(now) is int and NO_TIME <= now <= LATEST, "its time is out of range")
    require(isinstance(elsewhere, list) and len(elsewhere) == 2, "a count is missing or negative")
    are_counts = all(type(n) is int and 0 <= n <= MAX_ROWS for n in (*counts, *elsewhere))
    require(are_counts, "a count is missing or negative")
    # A held row's label may have waited for its prediction, and so can be older than the rest.
    oldest = [*[rules.max_wait] * 4, now - NO_TIME]
    tables = [_read_table(part, now, age, fed) for part, age in zip(parts, oldest, strict=False)]
    pending, early, done, *held_halves = tables
    held_ids = held_halves[0].ids if held_halves else []
    all_ids = decode_names([*pending.ids, *early.ids, *done.ids, *held_ids], "id")
    require(done.columns.keys() <= {"outcome"}, "it has the wrong set of arrays")
    is_in_order = done.times == sorted(done.times) and len(done.ids) <= counts.matched
    is_timed = now != NO_TIME or not (pending.ids or done.ids or held_ids)
    require(is_in_order and is_timed, "its matches are out of order")
    reader = EventReader(fed, KnownLabels(), all_ids[0] if all_ids else None)
    predictions, labels = _decode_halves(pending, early, fed, reader)
    held: list[JoinedRow] = []
    if held_halves:
        require(held_ids == held_halves[1].ids, "a held row has no label")
        halves = _decode_halves(held_halves[0], held_halves[1], fed, reader)
        held = [joined(own, label.time, label.y) for own, label in zip(*halves, strict=True)]
    matching = Matching(now, counts, predictions, labels, held, _decode_matches(done, fed, reader))
    _require_unique(matching)
    if "elsewhere" in fields:
        require(not all_ids, "its events are both here and elsewhere")
        matching = matching._replace(elsewhere=(elsewhere[0], elsewhere[1]))
    require(max(matching.waiting) <= rules.max_pending, "it has more events than max_pending")
    return matching, reader.known


def _read_table(part: Encoded, now: int, max_wait: int, fed: Aggregator[Any]) -> _Table:
    fields, arrays = part
    ids = decode_names(fields.get("ids"), "id")
    columns = decode_rows(fields, arrays, len(ids), fed.task.shapes)
    ages = columns.pop("ages", np.empty(0))
    is_in_time = ages.dtype.kind == "u" and (ages <= min(max_wait, now - NO_TIME)).all()
    require(is_in_time, "an event has waited longer than max_wait")
    return _Table(ids, (now - ages.astype(np.int64)).tolist(), columns)


def _decode_halves(
    made: _Table, labelled: _Table, fed: Aggregator[Any], reader: EventReader
) -> tuple[list[Prediction], list[LabelEvent]]:
    columns = made.columns
    require("score" in columns and set(labelled.columns) == {"y"}, "it has the wrong set of arrays")
    score, weight = columns.pop("score"), columns.pop("sample_weight", None)
    y, score = fed.task.as_held(labelled.columns["y"], score)
    if "baseline" in columns:
        _, columns["baseline"] = fed.task.as_held(labelled.columns["y"], columns["baseline"])
    with refusal_is_impossible("events"):
        predictions: Iterable[Prediction] = ()
        if made.ids:  # An empty list of keys cannot show which columns the other keys have.
            times = CheckedTimes(made.times)
            predictions = reader.predictions(made.ids, score, times, weight, columns)
        labels = reader.labels(labelled.ids, y, CheckedTimes(labelled.times))
    return _numbered(predictions), _numbered(labels)


def _decode_matches(done: _Table, fed: Aggregator[Any], reader: EventReader) -> list[MatchedId]:
    ys, keys = [None] * len(done.ids), [None] * len(done.ids)
    outcomes = done.columns.get("outcome", ())
    if sliced := [at for at, outcome in enumerate(outcomes) if outcome is not None]:
        require("key" in fed.keywords, "its matches have keys, but it has no slices")
        with refusal_is_impossible("matches"):
            y, saved_keys = map(list, zip(*(outcomes[at] for at in sliced), strict=True))
            y, _ = fed.task.as_held(y, None)
            labels = reader.labels([done.ids[at] for at in sliced], y, None)
            for at, label, key in zip(sliced, labels, read_each_key(saved_keys), strict=True):
                ys[at], keys[at] = label.y, key
    return _numbered(map(MatchedId, done.times, done.ids, ys, keys))


def _numbered(entries: Iterable[_Entry]) -> list[_Entry]:
    """The entries, with places in the order in which they were saved."""
    listed = list(entries)
    for place, entry in enumerate(listed):
        entry.place = place
    return listed


def _require_unique(matching: Matching) -> None:
    """A slice has each id once, and an id has a label that waits only if it has nothing else."""
    pending, labels, held, done = ([(own.id, own.key) for own in side] for side in matching.sides)
    is_unique = all(len(set(own)) == len(own) for own in (pending + done, pending + held, labels))
    predicted = (id for id, _ in (*pending, *held, *done))
    require(is_unique and {id for id, _ in labels}.isdisjoint(predicted), "an id comes twice")
