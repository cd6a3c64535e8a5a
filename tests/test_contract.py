"""The promises that every accumulator keeps. A new one joins by adding to `CASES`."""

import copy
import pickle
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from tests.streams import (
    binary_rows,
    close,
    columns_for,
    cut_up,
    feed,
    probabilities,
    rows_of,
    scores,
    seeds,
    spread_scores,
    vectors,
)


class Case(NamedTuple):
    build: Callable
    rows: st.SearchStrategy  # Lists of (y, score, weight).
    sample: list  # A few such rows, unweighted.
    bad_rows: list
    other_settings: dict


def _binary_case(negative, positive, **settings):
    def relabel(rows):
        return [((negative, positive)[y], score, weight) for y, score, weight in rows]

    return Case(
        partial(se.BinaryMetrics, **settings),
        (binary_rows() | binary_rows(scores=spread_scores, max_size=150)).map(relabel),
        relabel([(0, 0.1, 1), (1, 0.8, 1), (0, 0.4, 1), (1, 0.4, 1)]),
        [(positive, np.nan, 1), (positive, 0.5, -1), (None, 0.5, 1), (positive * 2, 0.5, 1)],
        {"threshold": 0.9, "ignore_label": 77, "pos_label": 5, "max_bins": 99},
    )


def _matrix_case(names, **settings):
    """The first name may be the ignored one."""
    a, b, c = names[1:4]
    return Case(
        partial(se.ConfusionMatrix, **settings),
        rows_of(st.sampled_from(names), st.sampled_from(names)),
        [(a, a, 1), (b, c, 1), (c, c, 1), (a, b, 1)],
        [(a, 0.5, 1), (a, a, -1), (None, a, 1), (a, None, 1)],
        {"classes": 77, "ignore_label": 77},
    )


def _multiclass_case(names, values, **settings):
    """Any name past the three columns' is the ignored one."""
    a, b, c = [name for name in names * 2 if name != settings.get("ignore_label")][:3]
    first, second = [0.5, 0.25, 0.25], [0.1, 0.2, 0.7]
    return Case(
        partial(se.MulticlassMetrics, classes=names[:3], **settings),
        rows_of(st.sampled_from(names), vectors(values, 3), max_size=40),
        [(a, first, 1), (b, first, 1), (c, second, 1), (b, second, 1)],
        [(a, [0.1, np.nan, 0.1], 1), (a, [0, 0, np.inf], 1), (a, first, -1), (None, first, 1)],
        {"classes": ("x", "y", "z"), "top_k": (3,), "ignore_label": 77, "max_bins": 99},
    )


def _multilabel_case(marks, values, **settings):
    no, low, high = marks[0], [0.1, 0.4], [0.8, 0.4]
    return Case(
        partial(se.MultilabelMetrics, labels=["news", "sport"], **settings),
        rows_of(vectors(st.sampled_from(marks), 2), vectors(values, 2), max_size=40),
        [([no, no], low, 1), ([1, no], high, 1), ([1, 1], low, 1), ([no, 1], high, 1)],
        [([1, 1], [0.1, np.nan], 1), ([1, 2], low, 1), ([1, None], low, 1), ([1, 1], low, -1)],
        {"labels": 2, "threshold": 0.9, "ignore_label": 77, "max_bins": 99},
    )


CASES = {
    "binary": _binary_case(0, 1, threshold=0.7),
    "binary capped": _binary_case(-1, 1, threshold=0.7, max_bins=16),
    "binary text logits": _binary_case("ok", "fraud", pos_label="fraud", logits=True),
    "matrix declared": _matrix_case([0, 1, 2, 3], classes=4),
    "matrix found": _matrix_case([3, 0, 1, 2, 9, -5, 10**12]),
    "matrix found text": _matrix_case(["?", "dog", "cat", "emu", "ant"], ignore_label="?"),
    "multiclass": _multiclass_case([0, 1, 2], probabilities, top_k=(1, 2)),
    "multiclass capped logits": _multiclass_case(
        [0, 1, 2, -100], scores, logits=True, max_bins=16, ignore_label=-100
    ),
    "multiclass ignored column": _multiclass_case(
        ["dog", "pad", "cat"], probabilities, top_k=2, ignore_label="pad"
    ),
    "multilabel": _multilabel_case([-1, 1], scores, threshold=0.7),
    "multilabel capped gaps": _multilabel_case(
        [0, 1, -1], spread_scores, logits=True, max_bins=16, ignore_label=-1
    ),
}


def _wrapped(name, wrapper, other_settings, **settings):
    inner = CASES[name]
    CASES[f"{wrapper.__name__} {name}"] = inner._replace(
        build=partial(wrapper, inner.build(), **settings), other_settings=other_settings
    )


_wrapped("binary capped", se.Sliced, {"max_slices": 9, "keys": ("z",)}, max_slices=3, keys=["b"])
_wrapped("matrix found text", se.Sliced, {"max_slices": 9})
_wrapped("multilabel capped gaps", se.Sliced, {"max_slices": 9}, max_slices=2)
for _name in ("Sliced binary capped", "multiclass ignored column"):
    _wrapped(_name, se.TimeWindow, {"step": 30, "delay": 1, "max_future": None}, span=180, step=60)

pytestmark = pytest.mark.parametrize("case", CASES.values(), ids=CASES)


def assert_same_results(accumulator, expected):
    assert accumulator == expected
    assert accumulator.to_bytes() == expected.to_bytes()
    assert accumulator.compute().to_dict() == close(expected.compute().to_dict())


@given(data=st.data(), random=seeds)
def test_batching_order_and_reads_never_matter(case, limits, data, random):
    rows = data.draw(case.rows)
    streamed = case.build()
    for batch in cut_up(random.sample(rows, len(rows)), random):
        feed(streamed, batch, random)
        if random.random() < 0.4:
            streamed.compute()
    assert_same_results(streamed, feed(case.build(), rows))


@given(data=st.data(), random=seeds)
def test_the_merge_tree_never_matters(case, limits, data, random):
    rows = data.draw(case.rows)
    parts = [case.build(), *(feed(case.build(), batch, random) for batch in cut_up(rows, random))]
    while len(parts) > 1:
        random.shuffle(parts)
        first, *others = [parts.pop() for _ in range(min(len(parts), random.randint(2, 6)))]
        parts.append(first.merge(*others) if random.random() < 0.5 else sum(others, first))
    assert_same_results(parts[0], feed(case.build(), rows))


@given(data=st.data(), random=seeds)
def test_later_calls_never_change_a_report(case, limits, data, random):
    before, after = data.draw(case.rows), data.draw(case.rows)
    accumulator = feed(case.build(), before, random)
    unread = accumulator.compute()
    for batch in cut_up(after, random):
        feed(accumulator, batch, random).compute()
    accumulator.merge(accumulator).reset()
    assert unread.to_dict() == close(feed(case.build(), before).compute().to_dict())


def through_state_dict(accumulator):
    restored = accumulator.copy().merge(accumulator)  # Loading replaces these rows.
    restored.load_state_dict(accumulator.state_dict())
    return restored


@given(data=st.data(), random=seeds)
def test_a_restored_accumulator_carries_on(case, limits, tmp_path, data, random):
    def through_file(accumulator):
        accumulator.save(tmp_path / "state")
        return se.load(tmp_path / "state")

    trips = [
        through_file,
        through_state_dict,
        lambda accumulator: se.from_bytes(accumulator.to_bytes()),
        lambda accumulator: pickle.loads(pickle.dumps(accumulator)),
    ]
    rows, restored = data.draw(case.rows), case.build()
    for batch in cut_up(rows, random):
        restored = random.choice(trips)(feed(restored, batch, random))
    assert_same_results(restored, feed(case.build(), rows))
    assert repr(restored) == repr(case.build())


def test_a_state_dict_survives_a_torch_checkpoint(case, need, tmp_path):
    torch = need("torch")
    accumulator, resumed = feed(case.build(), case.sample), case.build()
    torch.save({"metrics": accumulator.state_dict()}, tmp_path / "checkpoint.pt")
    resumed.load_state_dict(torch.load(tmp_path / "checkpoint.pt", weights_only=True)["metrics"])
    assert resumed == accumulator


def test_merging_leaves_the_others_alone(case):
    first, second = feed(case.build(), case.sample[:1]), feed(case.build(), case.sample[1:])
    total = first + second
    assert first == feed(case.build(), case.sample[:1])
    assert first.merge(second) is first
    assert first == total
    feed(first, case.sample)
    assert second == feed(case.build(), case.sample[1:])
    assert total == feed(case.build(), case.sample)


def test_empty_is_the_identity_and_sums_are_new(case):
    accumulator = feed(case.build(), case.sample)
    assert accumulator.empty() == case.build() != accumulator
    for total in (sum([accumulator]), accumulator + case.build(), case.build() + accumulator):
        assert total == accumulator
        assert total is not accumulator


def test_merging_with_itself_doubles_the_rows(case):
    accumulator = feed(case.build(), case.sample)
    assert accumulator.merge(accumulator) == feed(case.build(), case.sample * 2)


@pytest.mark.parametrize("clone", [lambda a: a.copy(), copy.copy, copy.deepcopy])
def test_copies_are_independent(case, clone):
    accumulator = feed(case.build(), case.sample)
    twin = clone(accumulator)
    assert twin == accumulator
    assert feed(twin, case.sample) == feed(case.build(), case.sample * 2)
    assert accumulator == feed(case.build(), case.sample)


def test_reset_forgets_rows_and_frees_memory(case):
    accumulator = feed(case.build(), case.sample * 100)
    assert accumulator.nbytes > case.build().nbytes
    accumulator.reset()
    assert accumulator == case.build()
    assert accumulator.nbytes == case.build().nbytes


def test_equality_sees_every_row(case):
    whole = feed(case.build(), case.sample)
    for row in range(len(case.sample)):
        swapped = [*case.sample[:row], case.sample[row - 1], *case.sample[row + 1 :]]
        assert whole != feed(case.build(), swapped)
    assert whole != case.sample


def test_repr_rebuilds_the_settings(case):
    assert eval(repr(case.build()), vars(se)) == case.build()


def test_other_settings_are_refused_by_name(case):
    accumulator = feed(case.build(), case.sample)
    for name, value in case.other_settings.items():
        other = case.build(**{name: value})
        assert other != case.build()
        message = f"{name} is .* here, but {re.escape(repr(value))} in "
        with pytest.raises(ValueError, match=message + "others.1."):
            accumulator.merge(accumulator.copy(), other)
        with pytest.raises(ValueError, match=message + "state_dict"):
            accumulator.load_state_dict(other.state_dict())
    with pytest.raises(TypeError, match="list"):
        accumulator.merge([accumulator])
    with pytest.raises(TypeError):
        1 + accumulator
    assert accumulator == feed(case.build(), case.sample)


@pytest.mark.parametrize("good_rows", [0, 1, 8, 600])
def test_a_bad_call_changes_nothing(case, good_rows):
    accumulator = feed(case.build(), case.sample)
    for bad in case.bad_rows:
        with pytest.raises(ValueError, match=rf"\[{good_rows}(, \d)?\] is "):
            feed(accumulator, [*(case.sample * good_rows)[:good_rows], bad, bad])
        columns = {name: one for name, (one,) in columns_for(accumulator, [bad]).items()}
        with pytest.raises(ValueError, match=r"^(y|score|pred|sample_weight)(\[\d\])? is "):
            accumulator.update(*bad[:2], sample_weight=bad[2], **columns)
    assert_same_results(accumulator, feed(case.build(), case.sample))


@pytest.mark.parametrize("repeats", [1, 30, 500])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("classes", [1, 4])
def test_callers_may_reuse_their_buffers(case, repeats, weighted, classes):
    rows = [(y, score, 1 + weighted) for y, score, _ in case.sample[:classes] * repeats]
    y, score, weight = (np.array(column) for column in zip(*rows, strict=True))
    weight = weight.astype(float)
    accumulator = case.build()
    columns = {name: np.array(given) for name, given in columns_for(accumulator, rows).items()}
    accumulator.update(y, score, sample_weight=weight if weighted else None, **columns)
    for column in columns.values():
        column[:] = 0
    y[:], score[:], weight[:] = case.sample[1][0], 0.99, 7
    assert accumulator == feed(case.build(), rows)


def test_threads_share_an_accumulator(case, limits, eager_thread_switches):
    shared, rounds = case.build(), 150

    def write(seed):
        random = Random(seed)
        for _ in range(rounds):
            if random.random() < 0.2:
                shared.merge(feed(case.build(), case.sample))
            else:
                feed(shared, case.sample, random)

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, seed) for seed in range(3)]
        counts = pool.submit(lambda: [shared.compute().n for _ in range(rounds * 5)]).result()
        for writer in writers:
            writer.result()
    assert counts == sorted(counts)
    assert_same_results(shared, feed(case.build(), case.sample * rounds * 3))


def test_opposite_merges_do_not_deadlock(case, eager_thread_switches):
    first, second = case.build(), case.build()
    with ThreadPoolExecutor(2) as pool:
        jobs = [
            pool.submit(lambda a, b: [a.merge(b) for _ in range(500)], *pair)
            for pair in ((first, second), (second, first))
        ]
        assert [len(job.result(timeout=60)) for job in jobs] == [500, 500]
