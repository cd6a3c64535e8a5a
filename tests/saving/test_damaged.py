"""Truncated, altered, foreign, newer and impossible data: each is refused under its own name."""

import io
import json
import pickle
import tracemalloc
import zipfile
from contextlib import contextmanager
from functools import cache

import numpy as np
import pytest

import streameval as se
from streameval._saving.archive import pack_record, read_record
from streameval._saving.fields import decode_parts, encode_parts
from tests.saving.frozen import bytes_of, npy, rewritten, sealed


def test_every_truncation_is_named():
    data = bytes_of("capped")
    for size in range(len(data)):
        with pytest.raises(ValueError, match="is truncated"):
            se.from_bytes(data[:size])


def test_every_altered_byte_is_named():
    data = bytes_of("capped")
    flipped = [data[:at] + bytes([data[at] ^ 0x20]) + data[at + 1 :] for at in range(len(data))]
    for altered in (*flipped, data + b"\n", data + data, data[:300] + data[301:]):
        with pytest.raises(ValueError, match="was altered"):
            se.from_bytes(altered)


def test_foreign_data_is_named(tmp_path):
    np.savez(tmp_path / "other.npz", scores=np.arange(3))
    for data in (b"y,score\n1,0.5\n", pickle.dumps([1]), (tmp_path / "other.npz").read_bytes()):
        with pytest.raises(ValueError, match="is foreign"):
            se.from_bytes(data)
    with pytest.raises(ValueError, match=r"other\.npz.*is foreign"):
        se.load(tmp_path / "other.npz")
    with pytest.raises(ValueError, match="is foreign"):
        se.BinaryMetrics().load_state_dict({"weight": 1})
    with pytest.raises(TypeError, match="use load"):
        se.from_bytes("metrics.npz")


@pytest.mark.parametrize("change", [{"format": 2, "fields": None}, {"kind": "Future"}])
def test_newer_data_is_named(change):
    with pytest.raises(ValueError, match="newer release"):
        se.from_bytes(rewritten("exact", **change))


def first_is(value):
    return lambda array: np.append(value, array[1:])


def claims_a_billion(array):
    return npy(array).replace(b"(60,), }        ", b"(1000000000,), }")


def last_changed(array):
    return np.append(array[:-1], array[-1:] + 1)


IMPOSSIBLE = [
    ("paired", {"f8": lambda array: np.append(array[:-1], 9.0)}, "disagree with its two models"),
    ("paired_capped", {"u1": last_changed}, "disagree with its two models"),
    ("paired_found", {"u1": last_changed}, "too large"),
    ("exact", {"scores": np.flip}, "unsorted"),
    ("exact", {"scores": np.zeros_like}, "repeated"),
    ("exact", {"scores": first_is(np.nan)}, "finite"),
    ("exact", {"scores": first_is(-np.inf)}, "finite"),
    ("exact", {"scores": lambda array: array[1:]}, "differ in length"),
    ("exact", {"scores": claims_a_billion}, "size that it does not hold"),
    ("exact", {"scores": lambda array: array.astype(object)}, "no list of numbers"),
    ("exact", {"scores": lambda array: array[None]}, "no list of numbers"),
    ("exact", {"scores": b"junk"}, "not an array"),
    ("exact", {"scores": None}, "wrong set"),
    ("exact", {"positives": lambda array: -array.astype(np.int64)}, "no list of numbers"),
    ("exact", {"positives": lambda array: array.astype(float)}, "mixes"),
    ("exact", {"positives": np.full(60, 2**63, np.uint64)}, "too large"),
    ("exact", {"positives": np.zeros_like}, "no rows"),
    ("exact", {"rows": 10**12}, "add up"),
    ("exact", {"rows": -1}, "out of range"),
    ("exact", {"rows": "18000"}, "out of range"),
    ("exact", {"negative_label": None}, "negative label"),
    ("exact", {"negative_label": 1}, "negative label"),
    ("exact", {"negative_label": 2}, "negative label"),
    ("exact", {"negative_label": [0]}, "negative label"),
    ("exact", {"max_bins": 16}, "more bins"),
    ("exact", {"threshold": "high"}, "settings"),
    ("exact", {"settings": {"colour": 1}}, "settings"),
    ("exact", {"fields": []}, "header"),
    ("exact", {"format": "1"}, "version"),
    ("empty", {"negative_label": 0}, "no negative rows"),
    ("weighted", {"positives": np.negative}, "negative"),
    ("weighted", {"positives": first_is(np.inf)}, "too large"),
    ("weighted", {"rows": 3}, "add up"),
    ("weighted", {"negative_label": "?"}, "negative label"),
    ("capped", {"max_bins": None}, "grid"),
    ("capped", {"max_bins": 4096}, "grid"),
    ("capped", {"scores": first_is(-1.0)}, "add up|grid"),
    ("capped", {"highest": first_is(0.9)}, "unsorted"),
    ("capped", {"threshold": 0.9}, "disagree"),
    ("capped", {"confusion": lambda counts: {**counts, "tn": counts["tn"] + 1}}, "disagree"),
    ("capped", {"confusion": lambda counts: {**counts, "tn": -1}}, "negative"),
    ("capped", {"confusion": None}, "missing"),
    ("capped_weighted", {"confusion": lambda counts: {**counts, "tp": np.inf}}, "disagree"),
    ("matrix", {"truth": np.flip}, "unsorted"),
    ("matrix", {"truth": None}, "wrong set"),
    ("matrix", {"truth": lambda array: array[1:]}, "differ in length"),
    ("matrix", {"predicted": lambda array: array + 2}, "no class"),
    ("matrix", {"predicted": lambda array: array / 2}, "no class"),
    ("matrix", {"counts": np.negative}, "negative"),
    ("matrix", {"counts": first_is(0.0)}, "no rows"),
    ("matrix", {"rows": 2}, "add up"),
    ("matrix", {"classes": 10**12}, "settings"),
    ("matrix", {"classes": None}, "classes are missing"),
    ("matrix_found", {"truth": lambda array: array + 1}, "no class"),
    ("matrix_found", {"rows": 60}, "add up"),
    ("matrix_found", {"fields": lambda f: f | {"classes": f["classes"][::-1]}}, "unsorted"),
    ("matrix_found", {"fields": lambda f: f | {"classes": ["?", "a", "b"]}}, "cannot be found"),
    ("matrix_found", {"fields": lambda f: f | {"classes": ["a", "a", 1]}}, "invalid"),
    ("multiclass", {"classes": 4_000_000}, "columns are not all there"),
    ("multiclass", {"columns": [1, 2, 3]}, "columns are not all there"),
    ("multiclass", {"1/scores": np.flip}, "unsorted"),
    ("multiclass", {"1/scores": None}, "wrong set"),
    ("multiclass", {"7/scores": np.ones(1)}, "wrong set"),
    ("multiclass", {"outcomes": None}, "outcomes"),
    ("multiclass", {"outcomes": np.uint8([60, 0, 0])}, "top-k counts disagree"),
    ("multiclass", {"counts": lambda array: array[[3, 1, 2, 0, *range(4, 9)]]}, "disagree"),
    ("multiclass_capped", {"outcomes": lambda array: array * 2}, "disagree"),
    ("multilabel", {"outcomes": np.uint8([60, 0])}, "disagree"),
    ("multilabel", {"rows": 59, "outcomes": np.uint8([9, 50])}, "too large for its rows"),
    ("cell_weights", {"row_codes": np.uint8([1])}, "differ in length"),
    ("one_vs_one", {"further": None}, "own rows are missing"),
    ("grouped", {"parts": []}, "parts are not all there"),
    ("multilabel", {"negative_label": -1}, "negative label"),
    ("sliced", {"max_slices": 2}, "disagree with max_slices"),
    ("sliced", {"max_slices": 4}, "disagree with max_slices"),
    ("sliced", {"fields": lambda f: f | {"keys": f["keys"][::-1]}}, "unsorted"),
    ("sliced", {"parts": lambda parts: parts[1:]}, "not all there"),
    ("sliced", {"f8": lambda array: array[1:]}, "size that it does not hold"),
    ("sliced", {"seen": lambda seen: seen | {"negative": -1}}, "third label"),
    ("sliced", {"seen": lambda seen: seen | {"least_key": "zebra"}}, "disagree"),
    ("sliced", {"template": {"kind": 5}}, "no accumulator"),
    ("window", {"latest": 10**9}, "disagree with its latest"),
    ("window", {"late": -1}, "disagree with its latest"),
    ("window", {"dropped": "1"}, "no integer"),
    ("window", {"seen": lambda seen: seen | {"least_class": 1}}, "cannot be mixed|invalid"),
    ("periods", {"keep": 1}, "disagree with its latest"),
    ("periods", {"every": "1mo"}, "disagree with its latest"),
    ("periods", {"every": "often"}, "settings"),
    ("periods", {"fields": lambda f: f | {"missed": [[1, 0]]}}, "missed rows"),
    ("rolling", {"size": 49}, "more rows than its size"),
    ("rolling", {"score": first_is(np.nan)}, "rows are invalid"),
    ("rolling", {"sample_weight": first_is(0.0)}, "do not count"),
    ("rolling", {"y": [0, 1]}, "stands for nothing"),
    ("rolling", {"rows": 49}, "differ in length"),
    ("join", {"max_wait": 5}, "longer than max_wait"),
    ("join", {"max_pending": 5}, "than max_pending"),
    ("join", {"matched": 0}, "out of order"),
    ("join", {"expired": None}, "missing or negative"),
    ("join", {"now": 10**30}, "out of range"),
    ("multilabel", {"truth": np.ones(1)}, "wrong set"),
    ("exact", {"positive_squares": np.ones(60)}, "no weights"),
    ("squares", {"positive_squares": lambda array: array[1:]}, "squares"),
    ("squares", {"positive_squares": np.negative}, "squares"),
    ("squares", {"negative_squares": lambda array: array * 100}, "squares"),
    ("squares_counts", {"squares": first_is(np.nan)}, "squares"),
    ("squares_multiclass", {"outcome_squares": first_is(np.inf)}, "squares"),
]


@contextmanager
def little_memory():
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < 10e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("name", "changes", "problem"), IMPOSSIBLE)
def test_impossible_content_is_named(name, changes, problem):
    data = rewritten(name, **changes)
    with little_memory(), pytest.raises(ValueError, match=f"impossible: .*({problem})"):
        se.from_bytes(data)


@pytest.mark.parametrize(
    ("name", "part", "flipped", "problem"),
    [
        ("grouped", 1, ["ids"], "groups are unsorted"),
        ("paired_found", 2, ["truth", "model", "baseline", "counts"], "cells are unsorted"),
        ("paired_capped", 3, ["model", "baseline", "counts"], "pairs are unsorted"),
    ],
)
def test_a_part_in_the_wrong_order_is_named(name, part, flipped, problem):
    """Every sum is still right, so only the check of the order can tell."""
    record = read_record(io.BytesIO(bytes_of(name)))
    parts = decode_parts(record.fields["parts"], record.arrays, len(record.fields["parts"]))
    _, arrays = parts[part]
    arrays.update({key: np.flip(arrays[key]) for key in flipped})
    listed, pools = encode_parts(parts)
    data = pack_record(record._replace(fields=record.fields | {"parts": listed}, arrays=pools))
    with pytest.raises(ValueError, match=f"impossible: its {problem}"):
        se.from_bytes(data)


@pytest.mark.parametrize(
    "data",
    [
        sealed({"streameval.json": "[" * 100_000}),
        sealed({"streameval.json": "[]"}),
        sealed({"other": "{}"}),
        sealed({"streameval.json": bytes(30_000_000)}, zipfile.ZIP_DEFLATED),
    ],
    ids=["nested", "list", "no header", "compressed"],
)
def test_impossible_archives_are_named(data):
    with little_memory(), pytest.raises(ValueError, match="impossible"):
        se.from_bytes(data)


def test_a_large_foreign_file_is_refused_unread(tmp_path):
    with (tmp_path / "large").open("wb") as file:
        file.truncate(200_000_000)
    with little_memory(), pytest.raises(ValueError, match="is foreign"):
        se.load(tmp_path / "large")


WRAPPERS = [
    "sliced",
    "window",
    "rolling",
    "join",
    "paired_capped",
    "paired_found",
    "columns_join",
    "settling_join",
    "periods",
    "history_join",
    "models_join",
]


def members_of(name):
    with zipfile.ZipFile(io.BytesIO(bytes_of(name))) as archive:
        return {member: archive.read(member) for member in archive.namelist()}


def places_in(value, path, role=()):
    """Each path into the JSON value, with its role: its key, that key's neighbours, and its type.

    Places with the same role are read by the same code, however deeply they are nested.
    """
    yield path, (role, type(value))
    if isinstance(value, list):
        for at, child in enumerate(value):
            yield from places_in(child, (*path, at), (*role, "item"))
    elif isinstance(value, dict):
        for key, child in value.items():
            child_role = ("an array's extent",) if path[-1] == "arrays" else (key, frozenset(value))
            yield from places_in(child, (*path, key), child_role)


@cache
def first_place_of_each_role():
    places = {}
    for name in WRAPPERS:
        fields = json.loads(members_of(name)["streameval.json"])["fields"]
        for path, role in places_in(fields, ("fields",), (name,)):
            places.setdefault(role, (name, path))
    return list(places.values())


def replaced(value, path, junk):
    if not path:
        return junk
    changed = value.copy()
    changed[path[0]] = replaced(value[path[0]], path[1:], junk)
    return changed


@pytest.mark.parametrize("name", WRAPPERS)
def test_junk_in_any_field_of_a_wrapper_is_refused_or_works(name):
    members = members_of(name)
    header, refusals = json.loads(members["streameval.json"]), []
    for path in (path for owner, path in first_place_of_each_role() if owner == name):
        for junk in (None, -1, 10**30, "x", [[]], {}):
            changed = json.dumps(replaced(header, path, junk))
            try:
                loaded = se.from_bytes(sealed(members | {"streameval.json": changed}))
            except ValueError as error:
                refusals.append(str(error))
            else:
                assert se.from_bytes(loaded.to_bytes()).compute().n == loaded.compute().n
    assert refusals
    assert [message for message in refusals if "is impossible" not in message] == []
