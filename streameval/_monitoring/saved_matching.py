"""A join's waiting events as fields and arrays. Loading checks them as new events are checked."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streameval._inputs.halves import Halves, read_labels, read_predictions
from streameval._inputs.reader import CheckedTimes, Reader
from streameval._inputs.seen import Seen
from streameval._inputs.times import LATEST
from streameval._monitoring.matching import NO_TIME, Counts, Entry, Matching
from streameval._saving.container import Arrays, refusal_is_impossible, require
from streameval._saving.masses import narrowest
from streameval._saving.rows import (
    decode_columns_of_rows,
    decode_names,
    encode_columns_of_rows,
    split_outputs,
)

Encoded = tuple[dict[str, Any], Arrays]


def encode_matching(matching: Matching, reader: Reader) -> tuple[dict[str, Any], list[Encoded]]:
    """Its fields, and a part each for the predictions, the labels and the matched ids."""
    now, counts, predictions, labels, matched_ids, matched_times = matching
    times, _, ids, scores, weights, keys = _columns(predictions, 6)
    coded, numbers = split_outputs(scores, reader)
    if reader.has_keys:
        coded["key"] = keys
    if not set(weights) <= {None, 1}:
        numbers["sample_weight"] = [1 if weight is None else weight for weight in weights]
    label_times, _, label_ids, y = _columns(labels, 4)
    return {"now": None if now == NO_TIME else now, **counts._asdict()}, [
        _with_ids(encode_columns_of_rows(coded, numbers), ids, times, now),
        _with_ids(encode_columns_of_rows({"y": y}, {}), label_ids, label_times, now),
        _with_ids(({}, {}), matched_ids, matched_times, now),
    ]


def decode_matching(
    fields: dict[str, Any], parts: Sequence[Encoded], reader: Reader, max_wait: int, most: int
) -> tuple[Matching, Halves]:
    """Also gives what its events have seen."""
    now: Any = NO_TIME if fields.get("now") is None else fields["now"]
    counts = Counts._make(map(fields.get, Counts._fields))
    require(type(now) is int and NO_TIME <= now <= LATEST, "its time is out of range")
    require(all(type(n) is int and n >= 0 for n in counts), "a count is missing or negative")
    (ids, times, columns), (label_ids, label_times, y), (done, done_times, rest) = (
        _without_ids(part, now, max_wait, reader) for part in parts
    )
    all_ids = decode_names([*ids, *label_ids, *done], "id")
    require(len(set(all_ids)) == len(all_ids), "an id comes twice")
    require(max(len(ids), len(label_ids)) <= most, "it has more waiting events than max_pending")
    require("score" in columns and set(y) == {"y"} and not rest, "it has the wrong set of arrays")
    is_in_order = done_times == sorted(done_times) and len(done) <= counts.matched
    require(is_in_order and (now != NO_TIME or not (ids or done)), "its matches are out of order")
    score, weight = columns.pop("score"), columns.pop("sample_weight", None)
    with refusal_is_impossible("events"):
        known = Halves((), Seen(), all_ids[0] if all_ids else None)
        predictions = read_predictions(
            reader, known, ids, score, CheckedTimes(times), weight, columns
        )
        labels = read_labels(reader, predictions, label_ids, y["y"], CheckedTimes(label_times))
    entries = (
        [(time, place, *rest) for place, (time, *rest) in enumerate(side.events)]
        for side in (predictions, labels)
    )
    return Matching(now, counts, next(entries), next(entries), done, done_times), labels


def _columns(entries: Sequence[Entry], count: int) -> list[Any]:
    return [[entry[at] for entry in entries] for at in range(count)]


def _with_ids(part: Encoded, ids: Sequence[Any], times: Sequence[int], now: int) -> Encoded:
    fields, arrays = part
    return {"ids": ids, **fields}, {"ages": narrowest(now - np.array(times, np.int64)), **arrays}


def _without_ids(
    part: Encoded, now: int, max_wait: int, reader: Reader
) -> tuple[list[Any], list[int], dict[str, Any]]:
    fields, arrays = part
    ids = decode_names(fields.get("ids"), "id")
    columns = decode_columns_of_rows(fields, arrays, len(ids), reader)
    ages = columns.pop("ages", np.empty(0))
    is_held = ages.dtype.kind == "u" and (ages <= min(max_wait, now - NO_TIME)).all()
    require(is_held, "an event has waited longer than max_wait")
    return ids, (now - ages.astype(np.int64)).tolist(), columns
