"""`TimeWindow` against an accumulator fed the rows that it should cover."""

import time
from datetime import UTC, datetime, timedelta, timezone

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from tests.streams import binary_rows, close, cut_up, feed, probabilities, seeds, updated

NOON = 1_767_268_800  # 2026-01-01 12:00 UTC.


def window_of(span="1h", step="1m", **settings):
    return se.TimeWindow(se.BinaryMetrics(), span, step, **settings)


@pytest.mark.parametrize(
    "template", [se.BinaryMetrics(), se.ConfusionMatrix(), se.Sliced(se.BinaryMetrics(), 2)]
)
@given(random=seeds, delay=st.sampled_from([0, 7]), ahead=st.sampled_from([None, 0, 3]))
def test_a_read_after_each_event_is_that_of_its_rows(template, random, delay, ahead):
    window, rows, reports = se.TimeWindow(template, 20, 10, delay), [], []
    for at in range(60):
        score = random.randrange(2) if type(template) is se.ConfusionMatrix else random.random()
        own = {"sample_weight": random.choice([1, 1, 0.5])}
        own |= {"key": random.randrange(3)} if type(template) is se.Sliced else {}
        rows.append((random.randrange(2), score, own, at + random.choice([0, 0, -9, -30])))
        window.update(*rows[-1][:2], **own, time=rows[-1][3])
        now = max(row[3] for row in rows) + (ahead or 0)
        report = window.compute(None if ahead is None else now)
        getattr(report, "roc_auc", None)
        newest = (now - delay) // 10
        reports.append((report, [row for row in rows if newest - 2 < row[3] // 10 <= newest]))
    assert [report.n for report, _ in reports] == [len(covered) for _, covered in reports]
    for report, covered in random.sample(reports, 3):  # Later events have left these alone.
        expected = template.empty()
        for y, score, own, _ in covered:
            expected.update(y, score, **own)
        assert report.to_dict() == close(expected.compute().to_dict())


@pytest.mark.parametrize(
    "template", [se.BinaryMetrics(), se.Sliced(se.BinaryMetrics(max_bins=16), 2)]
)
@given(
    rows=binary_rows(scores=probabilities, max_size=100),
    random=seeds,
    panes=st.integers(1, 4),
    delay=st.sampled_from([0, 7, 20]),
    max_future=st.sampled_from(["auto", None]),
)
def test_it_covers_the_right_rows(tiny_limits, template, rows, random, panes, delay, max_future):
    times = [at - 40 + random.choice([0, 0, 0.5, -9, -60]) for at in range(len(rows))]
    rows = [
        (*row, {"time": t, "key": random.randrange(4)}) for row, t in zip(rows, times, strict=True)
    ]
    window = se.TimeWindow(template, 10 * panes, 10, delay, max_future)
    for batch in cut_up(rows, random):
        feed(window, batch, random)
        if random.random() < 0.3:
            window.compute()

    def starts(now):
        return [((now - delay) // 10 - back) * 10 for back in reversed(range(panes))]

    def expected(starts):
        covered = [row for row in rows if row[3]["time"] // 10 * 10 in starts]
        return close(feed(template.empty(), covered).compute().to_dict())

    counted = [row[3]["time"] for row in rows if row[2]]
    assert window.late == sum(t < starts(max(counted[: at + 1]))[0] for at, t in enumerate(counted))
    if counted:
        latest = max(counted)
        assert window.compute().to_dict() == expected(starts(latest))
        for now in (latest + 5, latest + delay, latest + 200):
            assert window.compute(now).to_dict() == expected(starts(now))
        history = [(start, report.to_dict()) for start, report in window.history()]
        assert history == [(start, expected([start])) for start in starts(latest)]

    servers = [window.empty() for _ in range(3)]
    for batch in cut_up(random.sample(rows, len(rows)), random):
        feed(random.choice(servers), batch, random)
    assert sum(servers) == window == se.from_bytes(window.to_bytes())
    assert sum(servers).late == sum(server.late for server in servers)


@pytest.mark.parametrize(
    "moment",
    [
        NOON,
        float(NOON) + 59.999_999_7,
        np.int64(NOON),
        np.float64(NOON),
        datetime(2026, 1, 1, 12),
        datetime(2026, 1, 1, 12, tzinfo=UTC),
        datetime(2026, 1, 1, 7, tzinfo=timezone(timedelta(hours=-5))),
        "2026-01-01 12:00",
        "2026-01-01T07:00:59.5-05:00",
        np.datetime64("2026-01-01T12:00"),
        np.datetime64("2026-01-01T12:00:59.999999999"),
    ],
    ids=repr,
)
def test_every_spelling_of_a_time_in_any_zone(moment, in_tokyo):
    window = window_of("1m", max_future=None, timezone="UTC")
    for given_time in (moment, moment, [moment], np.array([moment])):
        window.update(1, 0.5, time=given_time)
    window.update([1, 1], [0.5, 0.5], time=[moment, datetime(2026, 1, 1, 12)])
    assert [(start, report.n) for start, report in window.history(moment)] == [(NOON, 6)]


def test_a_naive_datetime_needs_a_zone_on_a_machine_that_is_not_in_utc(in_tokyo):
    with pytest.raises(ValueError, match=r"names no time zone, and this machine's is JST"):
        window_of().update(1, 0.5, time=datetime.now())
    window = updated(window_of(timezone="Asia/Tokyo"), 1, 0.5, time=datetime.now())
    assert window.compute(time.time()).n == window.compute(datetime.now()).n == 1


def test_times_from_data_frames(need):
    pd, pl, pa = map(need, ("pandas", "polars", "pyarrow"))
    naive = pd.Series(pd.to_datetime([NOON, NOON + 60], unit="s"))
    paris = naive.dt.tz_localize("UTC").dt.tz_convert("Europe/Paris")
    expected = updated(window_of(max_future=None), [0, 1], [0, 1], time=[NOON, NOON + 60])
    for column in (naive, paris):
        arrow = pa.array(column)
        for times in (column, list(column), arrow, list(arrow), pl.from_arrow(arrow)):
            assert updated(expected.empty(), [0, 1], [0, 1], time=times) == expected
        for times in (column.shift(), list(column.shift()), pa.array(column.shift())):
            with pytest.raises((TypeError, ValueError), match=r"time\[0\] is"):
                updated(expected.empty(), [0, 1], [0, 1], time=times)


def test_decimal_times_fall_in_their_own_panes():
    times = [step / 10 for step in range(1000)]
    window = updated(window_of(100, 0.1), [1] * 1000, [0.5] * 1000, time=times)
    assert [(start, report.n) for start, report in window.history()] == [(t, 1) for t in times]


@pytest.mark.parametrize(
    "span",
    [
        5400,
        5400.0,
        "5400",
        "5400s",
        "90m",
        "1.5h",
        "1h30m",
        " 1h 30m ",
        timedelta(minutes=90),
        np.timedelta64(90, "m"),
    ],
    ids=repr,
)
def test_every_spelling_of_a_duration(span):
    assert window_of(span) == window_of(5400, 60, delay="0s", max_future="5m")


@pytest.mark.parametrize(
    ("settings", "error", "message"),
    [
        ({"span": "1 fortnight"}, ValueError, "span is '1 fortnight'"),
        ({"span": "1M"}, ValueError, "span is '1M'"),
        ({"span": "1h30"}, ValueError, "span is '1h30'"),
        ({"span": 0}, ValueError, "span is 0"),
        ({"span": None}, TypeError, "span is None"),
        ({"span": np.inf}, ValueError, "span is inf"),
        ({"span": np.timedelta64("NaT", "s")}, TypeError, "span is"),
        ({"step": "7m"}, ValueError, "whole number of steps"),
        ({"step": "1ms"}, ValueError, "3,600,000 panes"),
        ({"delay": -1}, ValueError, "delay is -1"),
        ({"max_future": "soon"}, ValueError, "max_future is 'soon'"),
    ],
)
def test_bad_settings_are_named(settings, error, message):
    with pytest.raises(error, match=message):
        window_of(**settings)


def test_a_wild_time_wipes_nothing():
    now = time.time()
    window = updated(window_of(), [0, 1], [0.2, 0.9], time=now)
    before = window.copy()
    for wild, error, message in [
        (now * 1000, ValueError, "not milliseconds"),
        (now + 3600, ValueError, r"more than max_future \(300 s\)"),
        (np.nan, ValueError, "not missing"),
        (10**400, ValueError, "years 1 to 9999"),
        ("01/02/2026", TypeError, "epoch seconds"),
    ]:
        with pytest.raises(error, match=rf"time\[1\] is .*{message}"):
            window.update([1, 1], [0.1, 0.1], time=[now, wild])
        with pytest.raises(error, match=f"time is .*{message}"):
            window.update(1, 0.1, time=wild)
    assert window == before
    with pytest.raises(ValueError, match=r"max_future \(30 s\)"):
        window_of("1m").update(1, 0.1, time=now + 60)
    assert updated(window_of(max_future=None), 1, 0.1, time=now + 10**6).compute().n == 1


def test_a_time_just_ahead_leaves_the_clocks_window_whole():
    now = time.time()
    window = updated(window_of("10m"), [0, 1], [0.2, 0.9], time=[now - 530, now + 290])
    assert (window.compute(now).n, window.compute().n) == (1, 1)


def test_a_quiet_stream_reads_as_empty_and_reading_changes_nothing():
    window = updated(window_of(), [0, 1], [0.2, 0.9])  # Filed under the clock's time.
    assert window.compute(time.time() + 7200).n == 0
    assert window.compute(time.time()).n == window.compute().n == 2
    assert (window.empty().compute().n, window.empty().history()) == (0, [])


def test_a_window_that_has_lost_rows_is_refused():
    window = updated(window_of("2m", max_future=None), [1] * 3, [1] * 3, time=[0, 60, 120])
    with pytest.raises(ValueError, match=r"dropped\. Pass 1970-01-01 00:02:00 UTC or later"):
        window.compute(119)


def test_memory_is_flat():
    window, rng, sizes = (
        se.TimeWindow(se.BinaryMetrics(max_bins=16), 10, 1),
        np.random.default_rng(0),
        [],
    )
    for second in range(200):
        window.update(rng.integers(2, size=2000), rng.random(2000), time=second)
        window.compute()
        sizes.append(window.nbytes)
    assert max(sizes[100:]) < 1.1 * max(sizes[:40]) < 50_000


@pytest.mark.parametrize(
    "template", [se.BinaryMetrics(max_bins=16), se.Sliced(se.ConfusionMatrix(), 2)], ids=repr
)
def test_a_read_after_each_event_equals_one_from_scratch(template):
    rng, window = np.random.default_rng(0), se.TimeWindow(template, 4, 1, delay=1)
    for step in range(70):
        is_sliced, time = isinstance(template, se.Sliced), step / 7 - 3 * rng.random()
        output = rng.integers(3) if is_sliced else rng.random()
        window.update(
            rng.integers(2), output, time=time, **{"key": rng.integers(4)} if is_sliced else {}
        )
        if step % 7:
            assert (
                window.compute().to_dict() == se.from_bytes(window.to_bytes()).compute().to_dict()
            )


@pytest.mark.parametrize("timezone", ["UTC", "America/New_York"])
@pytest.mark.parametrize("unit", ["M", "D", "s", "us", "ns"])
@pytest.mark.parametrize(
    "keys", [[1, 2.0, 2.5, True], [{"a": "x", "b": b} for b in (1, 2.0, 0, 3)]]
)
def test_an_event_with_any_key_or_time_is_as_in_a_batch(timezone, unit, keys):
    # In New York, the second time does not exist and the third comes twice.
    texts = "1969-12-31T23:59:59.9999995", "2025-03-09T02:30", "2025-11-02T01:30", "2025-12-01"
    single, batched = (
        se.Periods(se.Sliced(se.BinaryMetrics()), "1h", timezone=timezone) for _ in "ab"
    )
    for key, when in zip(
        keys * 2, np.array(texts * 2, "M8[ns]").astype(f"M8[{unit}]"), strict=True
    ):
        single.update(1, 0.5, key=key, time=when)
        batched.update([1], [0.5], key=key, time=np.array([when]))
    assert single.to_bytes() == batched.to_bytes()


def test_a_merge_adds_up_the_late_rows_of_each_pane():
    first = updated(window_of("2m"), [1] * 4, [0.5] * 4, time=[600, 0, 660, 0])
    second = updated(window_of("2m"), [1] * 3, [0.5] * 3, time=[660, 0, 0])
    _, state = (first + second)._held()
    assert (state.late, state.missed) == (4, {10: 1, 11: 3})
