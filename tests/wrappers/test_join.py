"""`LabelJoin` against a plain model of its rules, and against the raw rows."""

import math
import time
import uuid
import weakref
from random import Random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import streameval as se
from tests.cases import CASES
from tests.streams import close, columns_for, cut_up, feed, fewer_examples, seeds, updated


def replayed(events, max_wait, max_pending, key_at):
    """The stats, and the matched events' positions. It rescans everything at each event."""
    now, waiting, done, matches = -math.inf, {"predict": [], "label": []}, [], []
    lost = dict.fromkeys(["expired", "evicted", "duplicates", "label"], 0)

    def expire():
        for kind, entries in waiting.items():
            kept = [entry for entry in entries if entry[0] >= now - max_wait]
            lost["expired" if kind == "predict" else kind] += len(entries) - len(kept)
            entries[:] = kept

    for at, (kind, name, moment) in enumerate(events):
        now = max(now, now if moment is None else moment)
        expire()
        if kind == "advance":
            continue
        own, other = waiting[kind], waiting["label" if kind == "predict" else "predict"]
        earlier = [match for match in done if match[1] == name and match[0] >= now - max_wait]
        alike = [entry[1] for entry in own if entry[2] == name] + [match[2] for match in earlier]
        partners = [entry for entry in other if entry[2] == name]
        if any(kind == "label" or key_at(before) == key_at(at) for before in alike):
            lost["duplicates"] += 1
        elif partners or earlier:
            other[:] = [entry for entry in other if entry not in partners]
            for partner in [entry[1] for entry in partners] or [earlier[-1][3]]:
                matches.append((at, partner)[:: 1 if kind == "predict" else -1])
                done.append((now, name, *matches[-1]))
        else:
            own.append((now if moment is None else moment, at, name))
            expire()
            if len(own) > max_pending:
                own.remove(min(own))
                lost["evicted" if kind == "predict" else kind] += 1
    unmatched = lost.pop("label") + len(waiting["label"])
    return (len(matches), len(waiting["predict"]), *lost.values(), unmatched), matches


# The rules are the same for every case, and each case gets streams of its own.
@settings(max_examples=settings().max_examples // 4)
@pytest.mark.parametrize("name", CASES)
@given(data=st.data(), random=seeds)
def test_it_follows_its_rules_whatever_the_batching(name, data, random):
    case, random = CASES[name], Random(f"{name} {random.random()}")
    max_pending = random.choice([2, 5, 100])
    rows = data.draw(case.rows) + case.sample
    events, kind = [("advance", None, 0)], "predict"
    for at in range(1, len(rows)):
        kind = (
            kind if random.random() < 0.6 else random.choice(["predict", "label"] * 3 + ["advance"])
        )
        moment = None if kind == "label" and at % 10 < 4 else at + random.choice([0, 0, -3, -15])
        events.append((kind, at // 6 + random.randrange(5), moment))
    join = se.LabelJoin(case.build(), max_wait=10, max_pending=max_pending)
    keys = ["key"] if "Sliced" in repr(join) else []
    baselines = columns_for(se.Paired(se.BinaryMetrics()), rows)["baseline"]

    def give(positions):
        kind, pick = (
            events[positions[0]][0],
            list if len(positions) > 1 else lambda each: next(each),
        )
        ids, times = (pick(events[at][column] for at in positions) for column in (1, 2))
        y, score, weight = (pick(rows[at][column] for at in positions) for column in range(3))
        if kind == "predict":
            columns = {name: pick("abc"[at % 3] for at in positions) for name in keys}
            if "Paired" in repr(join):
                columns["baseline"] = pick(baselines[at] for at in positions)
            join.predict(ids, score, time=times, sample_weight=weight, **columns)
        elif kind == "label":
            join.label(ids, y, time=times)
        else:
            join.advance(times)

    for batch in cut_up(list(range(len(events))), random):
        kinds = {events[at][0] for at in batch}
        if kinds in ({"predict"}, {"label"}) and all(None not in events[at] for at in batch):
            give(batch)
        else:
            for at in batch:
                give([at])
        if random.random() < 0.2:
            restored = se.from_bytes(join.to_bytes())
            assert restored == join == join.copy()
            join = restored

    stats, matches = replayed(events, 10, max_pending, lambda at: at % 3 * len(keys))
    assert join.stats[:6] == stats
    used = len({label for _, label in matches})
    assert sum(stats) + used == sum(kind != "advance" for kind, *_ in events)
    joined = [
        (rows[label][0], *rows[at][1:], {"key": "abc"[at % 3], "time": events[at][2]})
        for at, label in matches
    ]
    for (*_, columns), (at, _) in zip(joined, matches, strict=True):
        columns["baseline"] = baselines[at]
    assert join.accumulator == feed(case.build(), joined)


def test_slow_positives_need_the_delay():
    """Negatives are labelled in minutes, and positives after 90."""
    rng, count = np.random.default_rng(0), 30_000
    times, y = np.sort(rng.uniform(0, 5 * 3600, count)), rng.random(count) < 0.2
    score, country = (
        1 / (1 + np.exp(-1.0 * y - rng.normal(size=count))),
        rng.choice(["FR", "US"], count),
    )
    arrivals = times + np.where(y, 5400, rng.uniform(60, 600, count))
    trailing, hasty = (
        se.LabelJoin(
            se.TimeWindow(se.Sliced(se.BinaryMetrics(max_bins=4096)), "1h", "1m", delay), "2h"
        )
        for delay in ("2h", 0)
    )
    for join in (trailing, hasty):
        for minute in range(300):
            made, known = (np.flatnonzero(when // 60 == minute) for when in (times, arrivals))
            join.predict(made, score[made], time=times[made], key=country[made])
            join.label(known, y[known])
    covered = (times >= 2 * 3600) & (times < 3 * 3600)
    report = trailing.compute()
    for name in ("FR", "US"):
        own = covered & (country == name)
        assert report[name].n == own.sum()
        assert report[name].roc_auc == pytest.approx(roc_auc_score(y[own], score[own]), abs=1e-12)
    low, high = report.overall.roc_auc_bounds
    assert low <= roc_auc_score(y[covered], score[covered]) <= high
    matched = (arrivals < 5 * 3600).sum()
    assert trailing.stats == (matched, count - matched, 0, 0, 0, 0, 1)
    assert hasty.compute().overall.positive.support == 0

    trailing.advance(9 * 3600)
    assert (trailing.compute().n, trailing.stats.coverage) == (0, matched / count)


def test_it_feeds_the_accumulator_it_was_handed():
    metrics = updated(se.BinaryMetrics(), 0, 0.1)
    join = se.LabelJoin(metrics, 60)
    name = uuid.UUID(int=1)
    join.label(name, 1)
    assert math.isnan(join.stats.coverage)
    join.predict(str(name), 0.9)  # At the clock's time, from which the label then waits.
    assert (join.accumulator is metrics, metrics.compute().roc_auc) == (True, 1)
    twin, saved = join.copy(), join.state_dict()
    twin.predict("b", 0.5)
    twin.label("b", 1)
    assert (metrics.compute().n, twin.empty().compute().n) == (2, 0)
    join.reset()
    assert (metrics.compute().n, join.stats.matched) == (0, 0)
    join.load_state_dict(saved)
    assert (metrics.compute().n, join.stats.matched) == (2, 1)
    assert eval(repr(join), vars(se)) == join.empty()


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda j: j.predict([7, 8], [0.5, np.nan], key="a"), ValueError, r"score\[1\] is nan"),
        (lambda j: j.predict([7, None], [0.5, 0.5], key="a"), ValueError, r"id\[1\] is None"),
        (lambda j: j.predict([7, 8], [0.5], key="a"), ValueError, "one prediction per id"),
        (lambda j: j.predict(7, 0.5), TypeError, "key= is missing"),
        (lambda j: j.predict(7, 0.5, kye="a"), TypeError, "kye= was given"),
        (lambda j: j.predict(7, 0.5, key=None), ValueError, "key is None"),
        (lambda j: j.predict(7, 0.5, key="a", sample_weight=-1), ValueError, "sample_weight is -1"),
        (lambda j: j.predict(7, 0.5, key="a", time=time.time() + 4000), ValueError, "max_future"),
        (lambda j: j.label(1, 1, time=time.time() * 1000), ValueError, "not milliseconds"),
        (lambda j: j.label(1, 1, time=time.time() + 4000), ValueError, "max_future"),
        (lambda j: j.label([1, 9], [1, -1]), ValueError, r"y\[1\] is -1: a third label"),
        (lambda j: j.label("1", 1), ValueError, "id is '1': text and numbers"),
        (lambda j: j.advance([1, 2]), TypeError, "one time"),
        (lambda j: j.merge(j), TypeError, "Shard the stream by id"),
    ],
)
def test_each_event_is_checked_when_it_is_given(call, error, message):
    join = se.LabelJoin(se.TimeWindow(se.Sliced(se.BinaryMetrics()), "1h", "1m"), "2h")
    join.predict(1, 0.5, key="a")
    join.label(2, 0)  # Its prediction has not come, so the window has seen no negative label.
    before = join.copy()
    with pytest.raises(error, match=message):
        call(join)
    assert join == before


def test_labels_must_agree_with_rows_that_others_fed():
    join = se.LabelJoin(se.BinaryMetrics(), 60)
    join.predict("a", 0.5)
    join.accumulator.update(-1, 0.2)
    with pytest.raises(ValueError, match="third label"):
        join.label("a", 0)
    assert join.stats.pending == 1


def test_a_clock_that_is_set_back_loses_no_match(monkeypatch):
    join = se.LabelJoin(se.TimeWindow(se.BinaryMetrics(), "1h", "1m"), "2h")
    join.predict([1, 2, 3], [0.1, 0.9, 0.8])
    monkeypatch.setattr(time, "time", lambda: 0)
    join.label([1, 2], [0, 1])
    join.label(3, 1)
    assert join.compute().n == 3


def test_the_join_owns_its_scores():
    join, score = se.LabelJoin(se.MulticlassMetrics(2), 60), np.array([[0.9, 0.1], [0.2, 0.8]])
    join.predict([1, 2], score)
    score[:] = 0
    join.label([1, 2], [0, 1])
    expected = updated(se.MulticlassMetrics(2), [0, 1], [[0.9, 0.1], [0.2, 0.8]])
    assert join.compute().to_dict() == close(expected.compute().to_dict())


def test_memory_is_bounded_by_the_limits():
    join, sizes = se.LabelJoin(se.ConfusionMatrix(2), max_wait=20, max_pending=300), []
    for second in range(200):
        ids = np.arange(100) + 1000 * second
        join.predict(ids, ids % 2, time=second)
        join.label(ids + 50, ids % 2)
        join.compute()
        sizes.append(join.nbytes)
    assert join.stats[:4] == (10_000, 250, 0, 9750)
    assert max(sizes[100:]) < 1.2 * max(sizes[:50])


@pytest.mark.parametrize(
    "options", [{}, {"default_label": 0}, {"keep": "last", "max_pending": 4}], ids=str
)
@fewer_examples
@given(random=seeds)
def test_a_single_event_does_what_a_batch_of_one_does(options, random):
    def build():
        fed = se.TimeWindow(se.Sliced(se.BinaryMetrics(ignore_label=9)), 20, 5, 10, 30, every=10)
        return se.LabelJoin(fed, 10, unlabelled=se.Sliced(se.ScoreDistribution()), **options)

    single, batched, clock = build(), build(), 1000
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "time", lambda: clock)
        for at in range(40):
            clock += random.choice([0, 0.5, 1, 1, 2] * 6 + [-100])
            name = at // 5 + random.randrange(4)
            more = {"time": random.choice([None, clock, clock - 3, clock - 15])}
            if random.random() < 0.5:
                call, value = "label", random.choice([0, 1, True, 0.0, 9])
            else:
                call, value = "predict", random.randrange(20) / 20
                more |= {"key": random.choice("cba"), "sample_weight": random.choice([None, 0, 2])}
            getattr(single, call)(name, value, **more)
            getattr(batched, call)([name], [value], **more)
    assert single.to_bytes() == batched.to_bytes()


def test_plain_single_events_need_no_batch(monkeypatch):
    join = se.LabelJoin(se.TimeWindow(se.Sliced(se.BinaryMetrics()), "1h", "1m"), "2h")
    join.predict([0, 1], [0.1, 0.9], key="a")
    join.label([0, 1], [0, 1])
    monkeypatch.delattr(se.LabelJoin, "_add_events")
    join.predict(2, 0.95, key="b")
    join.label(2, 0)
    assert (join.compute()["b"].fp, join.compute().overall.roc_auc) == (1, 0.5)


def test_entries_expire_by_their_times_in_a_long_disorderly_stream():
    """There are enough for the queues to be rebuilt, and for most to be out of order."""
    rng, count = np.random.default_rng(0), 2000
    times, is_labelled = np.arange(count) - rng.integers(300, size=count), rng.random(count) < 0.8
    join = se.LabelJoin(se.BinaryMetrics(), 400)
    for start in range(0, count, 100):
        ids, now = np.arange(start, start + 100), times[: start + 100].max()
        join.predict(ids, np.full(100, 0.5), time=times[ids])
        join.label(ids[is_labelled[ids]], np.ones(is_labelled[ids].sum()))
        left = times[: start + 100][~is_labelled[: start + 100]]
        assert join.stats.expired == (left < now - 400).sum()
        assert join._stats_at(int(now + 150) * 10**6).pending == (left >= now - 250).sum()


def test_single_events_heed_a_negative_label_that_others_fed():
    join = se.LabelJoin(se.BinaryMetrics(), 60)
    join.label("a", -1)
    join.accumulator.update(0, 0.3)
    with pytest.raises(ValueError, match="third label"):
        join.label("b", -1)


def test_a_reset_frees_the_rows():
    join = se.LabelJoin(se.BinaryMetrics(), 60, max_pending=10**400)
    join.predict("a", 0.5)
    buffer = weakref.ref(join.accumulator._buffer)
    join.reset()
    assert buffer() is None
