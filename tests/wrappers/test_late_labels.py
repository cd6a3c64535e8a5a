"""A join's default labels, corrections and unlabelled scores, and its store."""

import gc
import os
import shutil
import sqlite3
import tempfile
import time
from contextlib import closing
from itertools import product
from pathlib import Path
from random import Random

import pytest
from hypothesis import given, settings

import streameval as se
from streameval._join import feeding
from tests.accumulators.test_interrupts import JOIN_CALLS, assert_atomic
from tests.cases import CASES
from tests.processes import run_python
from tests.streams import columns_for, cut_up, seeds

STORE_FIXTURE = Path(__file__).parents[1] / "fixtures" / "store_1" / "join.db"
# Each example of these tests is a whole stream, which is checked after every step.
few_streams = settings(max_examples=settings().max_examples // 3)


def stream(random, count):
    """(kind, id, time, score or y). Ids repeat, and times jump both ways."""
    events, kind = [], "label"
    for at in range(count):
        kind = (
            kind if random.random() < 0.6 else random.choice(["predict", "label"] * 4 + ["advance"])
        )
        moment = at + 30 * (at > 40) + random.choice([0, 0, 0, -3, -15])
        moment = None if kind == "label" and at % 12 < 5 else moment
        value = random.randrange(20) / 20 if kind == "predict" else random.randrange(2)
        events.append((kind, at // 5 + random.randrange(4), moment, value))
    return events


def give(join, events):
    kinds, ids, times, values = map(list, zip(*events, strict=True))
    if len(events) > 1 and (len(set(kinds)) > 1 or None in times or kinds[0] == "advance"):
        for event in events:
            give(join, [event])
    elif kinds[0] == "advance":
        join.advance(times[0])
    else:
        getattr(join, kinds[0])(ids, values, time=None if None in times else times)


@pytest.mark.parametrize(("default", "keep"), [(0, "first"), (None, "last"), (0, "last")])
@given(random=seeds)
def test_each_row_settles_with_the_label_that_it_should(default, keep, random):
    made = {name: (random.randrange(40), name / 30) for name in range(30)}
    labels = [(random.randrange(60), random.randrange(30), random.randrange(2)) for _ in range(50)]
    # A label that comes before its prediction is left out, so that the rule below stays short.
    labels = sorted({(when, name): y for when, name, y in labels if when >= made[name][0]}.items())
    events = [("predict", name, when, score) for name, (when, score) in made.items()]
    events += [("label", name, when, y) for (when, name), y in labels]
    join = se.LabelJoin(
        se.BinaryMetrics(), 10, default_label=default, keep=keep, unlabelled=se.ScoreDistribution()
    )
    for batch in filter(None, cut_up(sorted(events, key=lambda event: event[2]), random)):
        give(join, batch)
        join = se.from_bytes(join.to_bytes()) if random.random() < 0.3 else join
        now, expected = batch[-1][2], se.BinaryMetrics()
        for name, (when, score) in made.items():
            own = [y for (came, its), y in labels if its == name and came <= when + 10] or [default]
            if now > when + 10 and own != [None]:
                expected.update(own[-1 if keep == "last" else 0], score)
        assert join.accumulator == expected
    assert join.unlabelled.compute().n == len(made)


def test_a_label_that_is_delivered_again_does_not_undo_its_correction():
    join = se.LabelJoin(se.BinaryMetrics(), 60, keep="last")
    join.label("early", 0, time=1)
    join.label("early", 1, time=2)
    join.predict(["early", "late"], [0.9, 0.8], time=3)
    join.label(["late", "late", "late"], [0, 1, 0], time=[4, 5, 4])
    assert (join.compute().n, join.stats[:5]) == (0, (2, 0, 0, 0, 3))
    join.advance(64)
    assert join.compute().tp == 2


def test_defaulted_rows_are_covered():
    join = se.LabelJoin(se.MultilabelMetrics(2), 60, default_label=[0, 0])
    join.predict([1, 2], [[0.9, 0.1], [0.2, 0.3]], time=0)
    join.label(1, [1, 0])
    join.advance(61)
    assert (join.compute().accuracy, join.stats) == (1, (1, 0, 1, 0, 0, 0, 1))
    assert eval(repr(join), vars(se)) == join.empty() == se.from_bytes(join.empty().to_bytes())


def test_unlabelled_gets_each_prediction_once_and_at_once():
    unlabelled = se.TimeWindow(se.Sliced(se.ScoreDistribution()), "1h", "1m")
    join = se.LabelJoin(se.Sliced(se.Paired(se.BinaryMetrics())), "1h", unlabelled=unlabelled)
    join.predict([1, 2, 1], [0.25, 0.75, 0.5], baseline=[0.1] * 3, key=["a", "b", "a"])
    join.predict(3, 0.75, baseline=0.1, key="a", sample_weight=3)
    with pytest.raises(ValueError, match="max_future"):
        join.predict(4, 0.5, baseline=0.5, key="a", time=time.time() + 9000)
    assert {key: part.mean for key, part in unlabelled.compute().items()} == {"a": 0.625, "b": 0.75}
    assert se.from_bytes(join.to_bytes()).unlabelled == unlabelled
    join.reset()
    assert unlabelled.compute().n == 0


def window(delay):
    return se.TimeWindow(se.BinaryMetrics(), "1h", "1m", delay)


@pytest.mark.parametrize(
    ("accumulator", "options", "error", "message"),
    [
        (window("1h"), {"default_label": 0}, ValueError, "would call it late"),
        (window(0), {"keep": "last"}, ValueError, "would call it late"),
        (window(0), {"keep": "latest"}, ValueError, "keep is 'latest'"),
        (window("2h"), {"default_label": "ok"}, ValueError, "default_label is no label"),
        (window("2h"), {"default_label": [0, 0]}, TypeError, "label of one row"),
        (window(0), {"unlabelled": se.BinaryMetrics()}, TypeError, "must be a ScoreDistribution"),
        (window(0), {"unlabelled": se.Sliced(se.ScoreDistribution())}, TypeError, "Slice both"),
        (
            se.ConfusionMatrix(),
            {"unlabelled": se.ScoreDistribution()},
            TypeError,
            "one score a row",
        ),
    ],
)
def test_refusals(accumulator, options, error, message):
    with pytest.raises(error, match=message):
        se.LabelJoin(accumulator, "2h", **options)


def test_the_longest_wait_that_a_window_takes_makes_no_row_late():
    join = se.LabelJoin(window("1h"), "119m", default_label=0)
    join.predict("at the end of a pane", 0.5, time=59)
    join.advance(59.5 + 119 * 60)
    assert join.compute().n == 1


def test_by_default_no_prediction_is_given_up_and_a_state_with_a_cap_still_loads():
    join, capped = (se.LabelJoin(se.BinaryMetrics(), 60, *cap) for cap in ([], [1_000_000]))
    capped.predict([1, 2, 3], [0.5] * 3)
    join.load_state_dict(capped.state_dict())
    assert (join.stats.pending, "max_pending=None" in repr(join)) == (3, True)
    with pytest.raises(ValueError, match="3 events wait in state_dict, past max_pending"):
        se.LabelJoin(se.BinaryMetrics(), 60, 2).load_state_dict(capped.state_dict())


@pytest.mark.parametrize("options", [{}, {"default_label": 0}, {"keep": "last"}], ids=str)
@few_streams
@given(random=seeds)
def test_a_store_does_what_memory_does(options, random):
    random = Random(f"{options} {random.random()}")
    max_pending = random.choice([2, 5, None])

    def build(**more):
        more |= options | {"unlabelled": se.ScoreDistribution()}
        return se.LabelJoin(se.BinaryMetrics(), 10, max_pending, **more)

    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(feeding, "FED_AT_ONCE", 3)
        path = Path(folder, "store")
        stored, memory = build(store=path), build()
        for batch in filter(None, cut_up(stream(random, 60), random)):
            for join in (stored, memory):
                give(join, batch)
            assert (stored, stored.stats[:6]) == (memory, memory.stats[:6])
            if random.random() < 0.05:
                stored.close()
                stored = build(store=path)
            elif random.random() < 0.1:
                stored.load_state_dict(memory.state_dict())
        stored.close()


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_a_store_holds_every_kind_of_row(case, tmp_path):
    y, score, _ = map(list, zip(*case.sample, strict=True))
    columns = columns_for(case.build(), case.sample) | {"time": 0}
    columns |= (
        {"key": {"a": "x", "b": [1, 2, 1, 2]}}
        if "keys" not in repr(case.build()) and "key" in columns
        else {}
    )
    joins = [se.LabelJoin(case.build(), 60, None, store=path) for path in (tmp_path / "db", None)]
    ids = ["\ud800", "é\0", "2", "'"]
    for join in joins:
        join.label(ids[:1], y[:1])
        join.predict(ids, score, sample_weight=[1, 2, 0.1, 1], **columns)
        join.label(ids[1:3], y[1:3])
    assert joins[0] == joins[1] == se.from_bytes(joins[0].to_bytes())
    joins[0].close()


@pytest.mark.parametrize(("name", "has_store"), [("label", 0), ("advance", 0), ("predict", 1)])
def test_an_interrupt_at_each_step(name, has_store, tmp_path):
    def build(**more):
        options = {"default_label": 0, "keep": "last", "unlabelled": se.ScoreDistribution()}
        return se.LabelJoin(se.BinaryMetrics(), 10, 3, **options, **more)

    start, stored = build(), build(store=tmp_path / "db")
    start.predict([0, 1, 2], [0.1, 0.2, 0.3], time=[0, 1, 2])
    start.label([0, 7], [0, 1])

    def restored():
        stored._restore(start._snapshot())
        return stored

    assert_atomic(restored if has_store else start.copy, JOIN_CALLS[name])
    stored.close()


def test_a_store_recovers_from_a_clock_that_ran_ahead(tmp_path, monkeypatch):
    joins = [se.LabelJoin(window(0), "2h", None, store=path) for path in (tmp_path / "db", None)]
    for now, name in ((0, 1), (3000, 2), (3001, 3), (5, 4), (6, 5)):
        monkeypatch.setattr(time, "time", lambda now=now: 1e9 + now)
        for join in joins:
            join.predict(name, 0.5)
            join.label([name] * (name % 2), [1] * (name % 2))
        assert joins[0] == joins[1]
    assert joins[0].stats[:3] == (3, 1, 1)
    joins[0].close()


def opened(path, max_wait=60):
    return se.LabelJoin(se.BinaryMetrics(), max_wait, store=path)


@pytest.mark.skipif(os.name != "posix", reason="needs fork")
def test_a_crash_goes_back_to_the_checkpoint_and_a_normal_end_loses_nothing(tmp_path):
    program = """
import os, sys, streameval as se
join = se.LabelJoin(se.BinaryMetrics(), 60, store=sys.argv[1])
join.predict([1, 2], [0.1, 0.9], time=0)
join.label(1, 0)
if not os.fork():
    sys.exit()
os.wait()
join.checkpoint()
join.label(2, 1)
if sys.argv[2] == "crash":
    os._exit(0)
"""
    for ending, matched in (("crash", 1), ("end", 2)):
        run_python("-c", program, str(tmp_path / ending), ending)
        with closing(opened(tmp_path / ending)) as join:
            assert (join.compute().n, *join.stats[:2]) == (matched, matched, 2 - matched)


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_after_a_kill_the_database_alone_has_the_checkpoint(tmp_path):
    program = """
import os, sys, streameval as se
join = se.LabelJoin(se.BinaryMetrics(), 60, store=sys.argv[1])
join.predict(range(3000), [0.5] * 3000, time=0)
join.checkpoint()
join._backlog._db.execute("PRAGMA cache_size = 1")  # Later events now spill to the disk.
join.predict(range(3000, 9000), [0.5] * 6000, time=0)
os._exit(0)
"""
    run_python("-c", program, str(tmp_path / "db"))
    assert (tmp_path / "db-wal").stat().st_size
    for path in (shutil.copy(tmp_path / "db", tmp_path / "copy"), tmp_path / "db"):
        with closing(opened(path)) as join:
            assert join.stats.pending == 3000


def test_a_copy_from_the_middle_of_a_checkpoint_is_whole_or_refused(tmp_path):
    path, copies = tmp_path / "db", []
    with closing(opened(path)) as join:
        join.predict(range(400), [0.5] * 400, time=0)
        join.checkpoint()
        join.label(range(100), [1] * 100)
        join._backlog._db.set_trace_callback(
            lambda statement: "version = 2" in statement and copies.append(path.read_bytes())
        )
        before = path.read_bytes()
    outcomes = set()
    for written in range(4096, len(copies[0]) + 1, 4096):  # SQLite writes the pages in order.
        (tmp_path / "copy").write_bytes(copies[0][:written] + before[written:])
        try:
            with closing(opened(tmp_path / "copy")) as join:
                outcomes.add((join.compute().n, len(join._backlog.snapshot().predictions)))
        except ValueError as error:
            outcomes.add("damaged" in str(error))
    assert {True, (100, 300)} <= outcomes <= {True, (100, 300), (0, 400)}


def test_copying_an_open_store_lets_no_second_owner_in(tmp_path):
    program = """
import sys, streameval as se
try:
    se.LabelJoin(se.BinaryMetrics(), 60, store=sys.argv[1])
except OSError as error:
    print(error)
"""
    with closing(opened(tmp_path / "db")):
        shutil.copy(tmp_path / "db", tmp_path / "copy")
        assert "is in use" in run_python("-c", program, str(tmp_path / "db"))


def test_a_store_refuses_what_would_lose_rows(tmp_path):
    path, filled = tmp_path / "db", se.BinaryMetrics()
    join = opened(path)
    join.predict(1, 0.5)
    with pytest.raises(OSError, match="is in use"):
        opened(path)
    for saved in (join, filled):
        with pytest.raises(ValueError, match="the store"):
            saved.save(path)
    del saved
    del join
    gc.collect()
    with pytest.raises(ValueError, match="max_wait is 61 here"):
        opened(path, 61)
    filled.update(1, 0.5)
    with pytest.raises(ValueError, match="would replace the rows"):
        se.LabelJoin(filled, 60, store=path)
    with closing(opened(path)) as join, pytest.raises(ValueError, match="text and numbers"):
        join.label("1", 1)
    with pytest.raises(OSError, match="is closed"):
        join.label(1, 1)
    assert join.stats.pending == 1


def test_other_files_are_left_alone(tmp_path):
    (tmp_path / "text").write_text("label,score\n" * 100)
    with closing(sqlite3.connect(tmp_path / "other")) as other:
        other.execute("CREATE TABLE orders(id)")
    for path in [*tmp_path.iterdir()]:
        before = path.read_bytes()
        with pytest.raises(ValueError, match="is no store"):
            opened(path)
        assert path.read_bytes() == before
    with pytest.raises(OSError, match="unable to open"):
        opened(tmp_path / "no folder" / "db")


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path):
    join = opened(tmp_path / "db")
    join.predict(0, 0.5)
    join.checkpoint()
    join._backlog._db.execute("PRAGMA max_page_count = 8")
    with pytest.raises(OSError, match="disk is full"):
        join.predict(range(1, 5000), [0.5] * 4999)
    with pytest.raises(OSError, match="Open it again"):
        join.checkpoint()
    join.close()
    with closing(opened(tmp_path / "db")) as join:
        assert join.stats.pending == 1


def frozen_join(store):
    unlabelled = se.Sliced(se.ScoreDistribution())
    fed = se.TimeWindow(se.Sliced(se.BinaryMetrics()), 60, 30, delay=40)
    return se.LabelJoin(
        fed, 40, None, unlabelled=unlabelled, default_label=0, keep="last", store=store
    )


def filled_frozen_join(store):
    join = frozen_join(store)
    ids = [f"é{number}" for number in range(80)]
    key = {"region": ["FR", "US"] * 30, "version": 2}
    join.predict(ids[:60], [row / 59 for row in range(60)], time=range(60), key=key)
    join.label(ids[30::3], [1] * 17)
    return join


def test_store_1_still_opens(tmp_path):
    with closing(frozen_join(path := shutil.copy(STORE_FIXTURE, tmp_path))) as loaded:
        fresh = filled_frozen_join(None)
        assert loaded == fresh
        for join in (loaded, fresh):
            join.label(["é30", "é31"], [0, 1])
            join.advance(100)
        assert loaded == fresh
    with closing(frozen_join(path)) as loaded:
        assert loaded == fresh


TEMPLATES = {
    "binary": (se.BinaryMetrics(), lambda score: score),
    "paired": (se.Paired(se.BinaryMetrics(max_bins=16)), lambda score: score),
    "labels": (se.ConfusionMatrix(), round),
    "classes": (se.MulticlassMetrics(2), lambda score: [1 - score, score]),
}
KEYS = {"no key": None, "key": str, "columns": lambda name: {"region": "FR", "version": name % 2}}
WINDOWS = {
    "no window": lambda inner: inner,
    "time": lambda inner: se.TimeWindow(inner, 20, 5, delay=10, max_future=None),
    "history": lambda inner: se.TimeWindow(inner, 20, 5, delay=10, every=10, keep=30),
    "periods": lambda inner: se.Periods(inner, 10, keep=30),
    "rows": lambda inner: se.Rolling(inner, 3),
}


SETTLINGS = list(product([None, 0], ["first", "last"]))


@pytest.mark.parametrize(
    ("seed", "names"), list(enumerate(product(TEMPLATES, KEYS, WINDOWS))), ids=str
)
def test_what_a_join_saves_after_any_step_loads_and_is_equal(seed, names):
    """Five windows take turns with four ways to settle, so each meets each, as do the others."""
    (template, output_of), key_of = TEMPLATES[names[0]], KEYS[names[1]]
    fed = WINDOWS[names[2]](se.Sliced(template) if key_of else template)
    has_one_score = template._codec.task.name == "BinaryMetrics"
    default, keep = SETTLINGS[seed % len(SETTLINGS)]
    random = Random(f"{seed} {fed}")
    unlabelled = se.ScoreDistribution() if has_one_score and random.random() < 0.5 else None
    options = {"default_label": default, "keep": keep, "unlabelled": unlabelled}
    join = se.LabelJoin(fed.empty(), 10, random.choice([2, None]), **options)
    for kind, name, moment, value in [("predict", 9, 0, 0.5), *stream(random, 48)[-12:]]:
        if kind != "predict":
            give(join, [(kind, name, moment, value)])
        else:
            columns = {"key": key_of(name)} if key_of else {}
            columns |= {"baseline": 1 - value} if isinstance(template, se.Paired) else {}
            weight = random.choice([None, None, 0, 2.5])
            join.predict(name, output_of(value), time=moment, sample_weight=weight, **columns)
        assert se.from_bytes(join.to_bytes()) == join


@pytest.mark.parametrize(("default", "keep"), [(None, "first"), (0, "first"), (None, "last")])
@pytest.mark.parametrize("has_store", [False, True])
@few_streams
@given(random=seeds)
def test_a_label_serves_each_slice_as_its_own_join_would(default, keep, has_store, random):
    models, events = [{"model": name, "version": 2} for name in "abc"], []
    for name in range(12):
        events += [
            (name, model, random.random()) for model in models for _ in range(random.randrange(3))
        ]
        events += [(name, None, random.randrange(2)) for _ in range(random.randrange(3))]
    random.shuffle(events)
    options = {"max_wait": 1000, "default_label": default, "keep": keep}
    alone = [se.LabelJoin(se.BinaryMetrics(), **options) for _ in models]
    with tempfile.TemporaryDirectory() as folder:
        store = Path(folder, "db") if has_store else None
        join = se.LabelJoin(se.Sliced(se.BinaryMetrics()), **options, store=store)
        for at, (name, model, value) in enumerate(events):
            if model is None:
                for each in (join, *alone):
                    each.label(name, value, time=at)
            else:
                join.predict(name, value, time=at, key=model)
                alone[models.index(model)].predict(name, value, time=at)
            if at % 9 == 0 and not has_store:
                join = se.from_bytes(join.to_bytes())
        for each in (join, *alone):
            each.advance(5000)
        found = {key[0]: part.to_dict() for key, part in join.compute().items()}
        join.close()
    reports = {model["model"]: own.compute() for model, own in zip(models, alone, strict=True)}
    assert found == {name: report.to_dict() for name, report in reports.items() if report.n}


@pytest.mark.parametrize("call", ["predict", "label"])
def test_an_interrupt_at_each_step_of_a_single_event(call):
    def build():
        join = se.LabelJoin(window(0), 10, unlabelled=se.ScoreDistribution())
        join.predict([0, 1, 2], [0.1, 0.2, 0.3], time=[0, 5, 5])
        join.label([1, 3], [0, 1])
        return join

    arguments = (3, 0.5) if call == "predict" else (2, 1)
    assert_atomic(build, lambda join: getattr(join, call)(*arguments, time=12))


def test_a_late_slice_takes_no_label_that_may_have_been_corrected_since():
    join = se.LabelJoin(se.Sliced(se.BinaryMetrics()), 10, keep="last")
    join.predict(1, 0.9, key="old", time=0)
    join.label([1, 1], [0, 1], time=[8, 9])
    join.predict(1, 0.9, key="new", time=12)  # The corrected row has settled, and is gone.
    join.advance(100)
    assert (list(join.compute()), join.compute().overall.tp) == (["old"], 1)


def test_saving_does_not_change_the_order_in_which_rows_settle():
    join = se.LabelJoin(se.Rolling(se.BinaryMetrics(), 1), 10, default_label=0)
    join.predict(1, 0.9, time=0)
    join.label(1, 1)
    join.predict(2, 0.8, time=0)
    for each in (se.from_bytes(join.to_bytes()), join):
        each.advance(11)
        assert each.compute().tp == 1


@pytest.mark.parametrize("has_store", [False, True])
def test_a_label_from_before_any_time_waits_from_the_first_one(has_store, tmp_path):
    store = tmp_path / "db" if has_store else None
    with closing(se.LabelJoin(se.BinaryMetrics(), 10, store=store)) as join:
        join.label("early", 1)
        join.predict(["a", "b"], [0.5, 0.5], time=[100, 111])
        join.predict("early", 0.5, time=111)
        assert (join.stats.matched, join.stats.unmatched_labels) == (0, 1)
        assert se.from_bytes(join.to_bytes()).stats.unmatched_labels == 1
        assert join._backlog.without_events().waiting == (2, 0)


def test_loading_a_store_as_a_state_says_what_it_is(tmp_path):
    opened(tmp_path / "db").close()
    with pytest.raises(ValueError, match="it is a join's store"):
        se.load(tmp_path / "db")
