"""A rolling window beside river's, and the fraud set-up: a join, a window and 50 slices."""

import sys
import tracemalloc

import numpy as np
from river.metrics import ROCAUC, RollingROCAUC

import streameval as se
from benchmarks.harness import (
    Contender,
    Result,
    batches,
    check,
    duel,
    duration,
    exact_auc,
    predictions,
    race,
)

START, HOUR = 1_700_002_800, 3600
COUNTRIES = np.array([f"country {number}" for number in range(50)], object)
# The window's overall AUC is an estimate from 4,096 bins.
CAPPED = 1e-4


def _rolling(size, our_steps, peer_steps, target=None, weight=None):
    y, score = predictions(size + our_steps)
    events = list(zip(y.astype(bool).tolist(), score.tolist(), strict=True))

    def ours(stream):
        rolling = se.Rolling(se.BinaryMetrics(), size)
        for y, score in events[:size]:
            rolling.update(y, score, sample_weight=weight)

        def job():
            for y, score in stream:
                rolling.update(y, score)
                auc = rolling.compute().roc_auc
            return auc

        def weighted_job():
            for y, score in stream:
                rolling.update(y, score, sample_weight=weight)
                auc = rolling.compute().roc_auc
            return auc

        return job if weight is None else weighted_job

    def peer(stream):
        rolling = RollingROCAUC(size)
        for y, score in events[:size]:
            rolling.update(y, score)

        def job():
            for y, score in stream:
                rolling.update(y, score)
                auc = rolling.get()
            return auc

        return job

    def contender(name, prepare, steps, tolerance):
        expected = exact_auc(y[steps : size + steps], score[steps : size + steps])
        stream = events[size : size + steps]
        return Contender(name, lambda: prepare(stream), expected, tolerance, steps=steps)

    return duel(
        f"`Rolling`, AUC after each event, window of {size:,}{'; ours weighted' * bool(weight)}",
        contender("streameval", ours, our_steps, 1e-12),
        contender("river `RollingROCAUC`", peer, peer_steps, 1e-6),
        target,
        None if weight else f"AUC after each event, window of {size:,}",
    )


def rolling():
    yield _rolling(100_000, our_steps=50_000, peer_steps=500, target=150)
    yield _rolling(1000, our_steps=50_000, peer_steps=50_000, target=2.5)
    yield _rolling(100_000, our_steps=20_000, peer_steps=500, weight=0.3)


def _window():
    return se.TimeWindow(se.Sliced(se.BinaryMetrics(max_bins=4096)), "1h", "1m", delay="2h")


def _traffic(rows, per_second, start=START, seed=0):
    """y, score, key and time."""
    keys = COUNTRIES[np.random.default_rng(seed + 1).integers(len(COUNTRIES), size=rows)]
    return *predictions(rows, seed=seed), keys, start + np.arange(rows) / per_second


def _first_hour(window):
    return window.compute(START + 3 * HOUR - 1)


def _filled(stream):
    window = _window()
    for y, score, key, time in stream:
        window.update(y, score, key=key, time=time)
    check("late rows", window.late, 0)  # That also files the last rows.
    return window


def window():
    y, score = predictions(100_000)
    events = list(zip(y.astype(bool).tolist(), score.tolist(), strict=True))

    def river():
        metric = ROCAUC()
        for y, score in events:
            metric.update(y, score)
        return metric

    peer = Contender(
        "river `ROCAUC`", lambda: river, exact_auc(y, score), 0.02, ROCAUC.get, len(events)
    )
    for per_second, is_target in ((1000, True), (4000, False)):
        traffic = _traffic(per_second * HOUR, per_second)
        stream, expected = batches(1000, *traffic), exact_auc(*traffic[:2])
        setting = f"window of 50 slices, {per_second:,} rows a second"
        ours = Contender(
            "streameval",
            lambda stream=stream: lambda: _filled(stream),
            expected,
            CAPPED,
            lambda window: _first_hour(window).overall.roc_auc,
            len(traffic[0]),
        )
        if is_target:
            yield duel(f"{setting}, per row in batches of 1,000", ours, peer, target=5)
        full = _filled(stream)

        def read(full=full):
            unread = full.empty().merge(full)  # A copy would share the last read's merge.
            return lambda: _first_hour(unread).to_dict()["overall/roc_auc"]

        (seconds,) = race(Contender("streameval", read, expected, CAPPED))
        target = "under 1 s" if is_target else ""
        met = seconds < 1 or not is_target
        yield Result(f"{setting}, a full read", duration(seconds), "", "", target, met)


def simulated_day():
    """Negatives are labelled after 3 minutes and positives after 90. It is read every 10."""
    join, rows, due, sizes = se.LabelJoin(_window(), "2h"), 3000, {}, []
    for minute in range(24 * 60):
        y, score, key, time = _traffic(rows, rows / 60, START + 60 * minute, seed=2 * minute)
        ids = minute * rows + np.arange(rows)
        join.predict(ids, score, key=key, time=time)
        for label, wait in ((0, 3), (1, 90)):
            due[minute + wait, label] = ids[y == label]
            known = due.pop((minute, label), [])
            join.label(known, np.full(len(known), label))
        if minute % 10 == 9:
            check("rows in the window", join.compute().n, rows * min(60, max(0, minute - 119)))
            sizes.append((join.nbytes, sys.getallocatedblocks()))
    # The window and the remembered ids are full after four hours.
    early, late = np.max(sizes[24:84], axis=0), np.max(sizes[84:], axis=0)
    yield Result(
        "join and window, 50 rows a second: peak `nbytes` in hours 4 to 14, then 14 to 24",
        f"{early[0] / 1e6:.1f} MB, then {late[0] / 1e6:.1f} MB",
        "",
        "",
        "flat within 5%",
        (late < 1.05 * early).all(),
    )


def join():
    rows = 200_000
    y, score, key, time = _traffic(rows, 1000)
    ids = np.arange(rows) + 10**9

    def contender(stream):
        def job():
            join = se.LabelJoin(_window(), "2h")
            for ids, _, score, key, time in stream:
                join.predict(ids, score, key=key, time=time)
            for ids, y, *_ in stream:
                join.label(ids, y)
            return join.accumulator

        def answer(window):
            return _first_hour(window).overall.roc_auc

        return Contender("streameval", lambda: job, exact_auc(y, score), CAPPED, answer, rows)

    columns = ids, y, score, key, time
    singles = list(zip(*(column.tolist() for column in columns), strict=True))
    batched, single = race(contender(batches(1000, *columns)), contender(singles))
    workload = "`LabelJoin`, a prediction and its label"
    yield Result(f"{workload}, in batches of 1,000", duration(batched), "", "")
    yield Result(f"{workload}, one at a time", duration(single), "", "", "10 µs", single <= 10e-6)

    tracemalloc.start()
    join = se.LabelJoin(se.Sliced(se.BinaryMetrics(max_bins=16)), "2h")
    join.predict(ids, score, key=key, time=time)
    pending = tracemalloc.get_traced_memory()[0]
    check("pending", join.stats.pending, rows)
    join.label(ids, y)
    join.predict(0, 0.5, key=COUNTRIES[0], time=time[-1])  # Lets go of the matched predictions.
    check("matched", join.compute().n, rows)
    matched = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    yield Result(
        "`LabelJoin` memory, with integer ids",
        f"{pending / rows:.0f} B per pending row, {matched / rows:.0f} B per matched id",
        "",
        "",
    )
