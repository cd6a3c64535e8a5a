"""A join's waiting events in their saved form. Loading checks them as new events are checked."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streameval._accumulators.aggregator import Aggregator
from streameval._inputs.labels import KnownLabels
from streameval._inputs.times import LATEST, CheckedTimes
from streameval._monitoring.join_events import JoinEvents, read_labels, read_predictions
from streameval._monitoring.matching import NO_TIME, Counts, Entry, Matching
from streameval._saving.fields import Encoded, narrowest, refusal_is_impossible, require
from streameval._saving.rows import decode_names, decode_rows, encode_rows


def encode_matching(
    matching: Matching, fed: Aggregator[Any]
) -> tuple[dict[str, Any], list[Encoded]]:
    """Its fields, and a part each for the predictions, the labels and the matched ids."""
    now, counts, predictions, labels, matched_ids, matched_times = matching
    times, _, ids, scores, weights, keys = _columns(predictions, 6)
    columns, shapes = {"score": scores}, fed.task.shapes
    if fed.baseline_task:
        columns["score"], columns["baseline"] = _columns(scores, 2)
    if "key" in fed.keywords:
        columns["key"] = keys
    if not set(weights) <= {None, 1}:
        columns["sample_weight"] = [1 if weight is None else weight for weight in weights]
    label_times, _, label_ids, y = _columns(labels, 4)
    return {"now": None if now == NO_TIME else now, **counts._asdict()}, [
        _with_ids(encode_rows(columns, shapes), ids, times, now),
        _with_ids(encode_rows({"y": y}, shapes), label_ids, label_times, now),
        _with_ids(({}, {}), matched_ids, matched_times, now),
    ]


def decode_matching(
    fields: dict[str, Any], parts: Sequence[Encoded], fed: Aggregator[Any], max_wait: int, most: int
) -> tuple[Matching, KnownLabels]:
    """Also gives the labels and keys that its events show."""
    now: Any = NO_TIME if fields.get("now") is None else fields["now"]
    counts = Counts._make(map(fields.get, Counts._fields))
    require(type(now) is int and NO_TIME <= now <= LATEST, "its time is out of range")
    require(all(type(n) is int and n >= 0 for n in counts), "a count is missing or negative")
    (ids, times, columns), (label_ids, label_times, y), (done, done_times, rest) = (
        _without_ids(part, now, max_wait, fed) for part in parts
    )
    all_ids = decode_names([*ids, *label_ids, *done], "id")
    require(len(set(all_ids)) == len(all_ids), "an id comes twice")
    require(max(len(ids), len(label_ids)) <= most, "it has more waiting events than max_pending")
    require("score" in columns and set(y) == {"y"} and not rest, "it has the wrong set of arrays")
    is_in_order = done_times == sorted(done_times) and len(done) <= counts.matched
    require(is_in_order and (now != NO_TIME or not (ids or done)), "its matches are out of order")
    score, weight = columns.pop("score"), columns.pop("sample_weight", None)
    labelled, score = fed.task.as_held(y["y"], score)
    if "baseline" in columns:
        _, columns["baseline"] = fed.task.as_held(y["y"], columns["baseline"])
    with refusal_is_impossible("events"):
        before = JoinEvents((), KnownLabels(), all_ids[0] if all_ids else None)
        predictions = read_predictions(
            fed, before, ids, score, CheckedTimes(times), weight, columns
        )
        labels = read_labels(fed, predictions, label_ids, labelled, CheckedTimes(label_times))
    entries = (
        [(time, place, *rest) for place, (time, *rest) in enumerate(side.events)]
        for side in (predictions, labels)
    )
    return Matching(now, counts, next(entries), next(entries), done, done_times), labels.known


def _columns(entries: Sequence[Entry], count: int) -> list[Any]:
    return [[entry[at] for entry in entries] for at in range(count)]


def _with_ids(part: Encoded, ids: Sequence[Any], times: Sequence[int], now: int) -> Encoded:
    fields, arrays = part
    return {"ids": ids, **fields}, {"ages": narrowest(now - np.array(times, np.int64)), **arrays}


def _without_ids(
    part: Encoded, now: int, max_wait: int, fed: Aggregator[Any]
) -> tuple[list[Any], list[int], dict[str, Any]]:
    fields, arrays = part
    ids = decode_names(fields.get("ids"), "id")
    columns = decode_rows(fields, arrays, len(ids), fed.task.shapes)
    ages = columns.pop("ages", np.empty(0))
    is_held = ages.dtype.kind == "u" and (ages <= min(max_wait, now - NO_TIME)).all()
    require(is_held, "an event has waited longer than max_wait")
    return ids, (now - ages.astype(np.int64)).tolist(), columns
