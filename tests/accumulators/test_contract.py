"""The promises that every accumulator keeps. A new one joins in `tests/cases.py`."""

import copy
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from functools import partial, reduce
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from streameval._state.columns import ColumnSorter
from streameval._state.histogram import ScoreSorter
from streameval._state.matrix import CellSorter
from tests.cases import EVERY_CASE, GROUPED, cases
from tests.streams import (
    close,
    columns_for,
    cut_up,
    feed,
    fewer_examples,
    seeds,
    update,
)

# The cases with logits share their sample rows with the others.
pytestmark = pytest.mark.filterwarnings("ignore:every score lies within")
# The slow tests of what all accumulators share run on these, which have each kind of state.
ONE_OF_EACH = (
    "binary capped",
    "matrix found text",
    "multiclass ignored column",
    "multilabel capped gaps",
    "Paired binary",
    "TimeWindow Sliced binary capped",
    "Grouped matrix found text",
)


def assert_same_results(accumulator, expected):
    assert accumulator == expected
    assert accumulator.to_bytes() == expected.to_bytes()
    assert accumulator.compute().to_dict() == close(expected.compute().to_dict())


def through_state_dict(accumulator):
    restored = accumulator.copy().merge(accumulator)  # Loading replaces these rows.
    restored.load_state_dict(accumulator.state_dict())
    return restored


ROUND_TRIPS = [
    through_state_dict,
    lambda accumulator: se.from_bytes(accumulator.to_bytes()),
    lambda accumulator: pickle.loads(pickle.dumps(accumulator)),
]


def by_any_history(case, rows, random):
    """The rows in any order and batches, read and restored at any time, and merged in any tree."""
    parts = [case.build() for _ in range(random.choice([1, 1, 2, 7]))]
    batches = list(cut_up(random.sample(rows, len(rows)), random))
    restored_after = random.randrange(len(batches) + 1)
    for number, batch in enumerate(batches):
        part = feed(parts[at := random.randrange(len(parts))], batch, random)
        if random.random() < 0.4:
            part.compute()
        if number == restored_after:
            parts[at] = random.choice(ROUND_TRIPS)(part)
    while len(parts) > 1:
        random.shuffle(parts)
        first, *others = [parts.pop() for _ in range(min(len(parts), random.randint(2, 4)))]
        parts.append(first.merge(*others) if random.random() < 0.5 else sum(others, first))
    return parts[0]


def assert_history_never_matters(case, rows, random):
    total, expected = by_any_history(case, rows, random), feed(case.build(), rows)
    unread, kept = total.compute(), total.copy()
    feed(total, case.sample, random).compute()
    total.merge(total).reset()
    assert unread.to_dict() == close(expected.compute().to_dict())
    assert kept == expected
    assert kept.to_bytes() == expected.to_bytes()


@cases()
@fewer_examples
@given(data=st.data(), random=seeds)
def test_history_never_matters_and_later_calls_never_change_a_report(
    case, tiny_limits, data, random
):
    assert_history_never_matters(case, data.draw(case.rows), random)


@cases()
def test_nor_does_history_matter_while_all_rows_wait(case):
    """With the real limits, these few rows never fill a buffer."""
    for random in map(Random, range(3)):
        rows = [(*row[:2], random.choice([1, 1, 0.25])) for row in case.sample * 6]
        assert_history_never_matters(case, rows, random)


@cases()
def test_a_file_keeps_the_rows_and_the_settings(case, tmp_path):
    accumulator = feed(case.build(), case.sample)
    accumulator.save(tmp_path / "state")
    for restored in (se.load(tmp_path / "state"), *(trip(accumulator) for trip in ROUND_TRIPS)):
        assert repr(restored) == repr(case.build())
        assert feed(restored, case.sample) == feed(case.build(), case.sample * 2)


@cases()
def test_a_state_dict_survives_a_torch_checkpoint(case, need, tmp_path):
    torch = need("torch")
    accumulator, resumed = feed(case.build(), case.sample), case.build()
    torch.save({"metrics": accumulator.state_dict()}, tmp_path / "checkpoint.pt")
    resumed.load_state_dict(torch.load(tmp_path / "checkpoint.pt", weights_only=True)["metrics"])
    assert resumed == accumulator


@cases()
def test_merging_leaves_the_others_alone(case):
    first, second = feed(case.build(), case.sample[:1]), feed(case.build(), case.sample[1:])
    total = first + second
    assert first == feed(case.build(), case.sample[:1])
    assert first.merge(second) is first
    assert first == total
    feed(first, case.sample)
    assert second == feed(case.build(), case.sample[1:])
    assert total == feed(case.build(), case.sample)


@cases()
def test_empty_is_the_identity_and_sums_are_new(case):
    accumulator = feed(case.build(), case.sample)
    assert accumulator.empty() == case.build() != accumulator
    for total in (sum([accumulator]), accumulator + case.build(), case.build() + accumulator):
        assert total == accumulator
        assert total is not accumulator


@cases()
def test_merging_with_itself_doubles_the_rows(case):
    accumulator = feed(case.build(), case.sample)
    assert accumulator.merge(accumulator) == feed(case.build(), case.sample * 2)


@cases()
@pytest.mark.parametrize("clone", [lambda a: a.copy(), copy.copy, copy.deepcopy])
def test_copies_are_independent(case, clone):
    accumulator = feed(case.build(), case.sample)
    twin = clone(accumulator)
    assert twin == accumulator
    assert feed(twin, case.sample) == feed(case.build(), case.sample * 2)
    assert accumulator == feed(case.build(), case.sample)


@cases()
def test_reset_forgets_rows_and_frees_memory(case):
    accumulator = feed(case.build(), case.sample * 100)
    assert accumulator != case.build()
    if "ranking=False" not in repr(accumulator):  # Counts alone take no more with rows.
        assert accumulator.nbytes > case.build().nbytes
    accumulator.reset()
    assert accumulator == case.build()
    assert accumulator.nbytes == case.build().nbytes


@cases()
def test_equality_sees_every_row(case):
    whole = feed(case.build(), case.sample)
    for row in range(len(case.sample)):
        swapped = [*case.sample[:row], case.sample[row - 1], *case.sample[row + 1 :]]
        assert whole != feed(case.build(), swapped)
    assert whole != case.sample


@cases()
def test_repr_rebuilds_the_settings(case):
    assert eval(repr(case.build()), vars(se)) == case.build()


@cases()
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


@cases()
@pytest.mark.parametrize("good_rows", [0, 1, 8, 600])
def test_a_bad_call_changes_nothing(case, good_rows):
    accumulator = feed(case.build(), case.sample)
    for bad in case.bad_rows:
        with pytest.raises(ValueError, match=rf"\[{good_rows}(, \d)?\] is "):
            feed(accumulator, [*(case.sample * good_rows)[:good_rows], bad, bad])
        columns = {name: one for name, (one,) in columns_for(accumulator, [bad]).items()}
        with pytest.raises(ValueError, match=r"^(y|score|pred|sample_weight)(\[\d\])? is "):
            update(accumulator, *bad[:2], sample_weight=bad[2], **columns)
    assert_same_results(accumulator, feed(case.build(), case.sample))


@cases()
@pytest.mark.parametrize(
    ("repeats", "weighted", "classes"),
    [(1, False, 1), (1, True, 4), (30, False, 4), (30, True, 1), (500, False, 1), (500, True, 4)],
)
def test_callers_may_reuse_their_buffers(case, repeats, weighted, classes):
    rows = [(y, score, 1 + weighted) for y, score, _ in case.sample[:classes] * repeats]
    y, score, weight = (np.array(column) for column in zip(*rows, strict=True))
    weight = weight.astype(float)
    accumulator = case.build()
    columns = {name: np.array(given) for name, given in columns_for(accumulator, rows).items()}
    update(accumulator, y, score, sample_weight=weight if weighted else None, **columns)
    for column in columns.values():
        column[:] = 0
    y[:], score[:], weight[:] = case.sample[1][0], 0.99, 7
    assert accumulator == feed(case.build(), rows)


@cases(*ONE_OF_EACH)
def test_threads_share_an_accumulator(case, limits, eager_thread_switches):
    shared, rounds = case.build(), 100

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


@cases("binary", "TimeWindow binary")
def test_opposite_merges_do_not_deadlock(case, eager_thread_switches):
    first, second = case.build(), case.build()
    with ThreadPoolExecutor(2) as pool:
        jobs = [
            pool.submit(lambda a, b: [a.merge(b) for _ in range(500)], *pair)
            for pair in ((first, second), (second, first))
        ]
        assert [len(job.result(timeout=60)) for job in jobs] == [500, 500]


@cases()
@pytest.mark.parametrize("wrap", [lambda inner: inner, partial(se.Rolling, size=50)])
@pytest.mark.parametrize("repeats", [1, 40])
def test_reading_counts_never_sorts(case, monkeypatch, wrap, repeats):
    is_alone = isinstance(case.build(), se.TimeWindow | se.Periods) or case in GROUPED.values()
    accumulator, sorts = case.build() if is_alone else wrap(case.build()), []
    for sorter in (ScoreSorter, ColumnSorter, CellSorter):
        monkeypatch.setattr(sorter, "sort", counting(sorter.sort, sorts))
    fed, read = [], []
    for row in case.sample[::-1]:
        fed += [row] * repeats
        report = feed(accumulator, [row] * repeats, Random(repeats)).compute()
        read.append((counts_in(report), fed[-50:] if type(accumulator) is se.Rolling else fed[:]))
    assert not sorts
    for values, rows in read:
        assert values == counts_in(feed(case.build(), rows).compute())
    # Reading the rest shows that a sort would have been noticed. Counts alone have none to make.
    report.to_dict()
    getattr(innermost(report), "confusion_pairs", None)
    keeps_only_counts = case in (EVERY_CASE["binary counts"], EVERY_CASE["multilabel counts"])
    assert bool(sorts) != keeps_only_counts


def innermost(report):
    while hasattr(report, "overall"):
        report = report.overall
    return getattr(report, "baseline", report)


def counts_in(report):
    report = innermost(report)
    if isinstance(report, se.ClassDistributionReport):
        return [part.predicted_rate for part in report.per_class.values()]
    return report.n, report.macro.f1, report.accuracy


def counting(function, calls):
    return lambda *arguments: calls.append(arguments) or function(*arguments)


@pytest.mark.parametrize("fold", [lambda a, b: a + b, lambda a, b: b + a], ids=["left", "right"])
@cases(*ONE_OF_EACH)
def test_many_small_parts_merge_in_any_direction(case, fold):
    total = reduce(fold, [feed(case.build(), case.sample)] * 200)
    assert_same_results(total, feed(case.build(), case.sample * 200))
