"""Calendar periods: alone, beside a window and inside a join."""

import pickle
import time
from collections import Counter
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given, settings

import streameval as se
from tests.streams import cut_up, feed, seeds, updated

NEW_YORK = "America/New_York"
HOUR, DAY = 3600, 86_400
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# Each zone's clocks do something awkward within a day of this date.
CHANGES = [
    ("UTC", "1970-01-01"),
    (NEW_YORK, "2026-03-08"),
    (NEW_YORK, "2026-11-01"),
    (NEW_YORK, "1966-10-30"),
    ("Europe/London", "2024-03-31"),
    ("Asia/Kolkata", "2024-01-01"),
    ("Australia/Lord_Howe", "2026-04-05"),
    ("Australia/Lord_Howe", "2026-10-04"),
    ("America/Sao_Paulo", "2017-10-15"),
    ("America/Sao_Paulo", "2018-02-18"),
    ("America/Havana", "2025-11-02"),
    ("Pacific/Chatham", "2025-09-28"),
    ("Pacific/Apia", "2011-12-30"),
]
FIRST_DAY = {
    "1d": lambda day: day,
    "1w": lambda day: day - timedelta(day.weekday()),
    "1mo": lambda day: day.replace(day=1),
    "1q": lambda day: date(day.year, (day.month - 1) // 3 * 3 + 1, 1),
    "1y": lambda day: date(day.year, 1, 1),
}


def local(seconds, zone):
    return (EPOCH + timedelta(seconds=seconds)).astimezone(ZoneInfo(zone))


def at(text, zone="UTC"):
    return int(datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone)).timestamp())


def periods_of(times, every="1d", **options):
    periods = se.Periods(se.BinaryMetrics(), every, **options)
    return updated(periods, [1] * len(times), [0.5] * len(times), time=times)


def counts(periods):
    """The rows of each period, by the name that it has in a key."""
    report = periods.compute() if isinstance(periods, se.Periods) else periods
    keys = ((key.split("/"), value) for key, value in report.to_dict().items())
    return {key[1]: n for key, n in keys if key[0] == "period" and key[2:] == ["n"]}


def rows_at(times, random):
    return [(random.randrange(2), random.randrange(9) / 8, 1, {"time": own}) for own in times]


@pytest.mark.parametrize(("zone", "day"), CHANGES)
@given(random=seeds)
def test_days_and_longer_periods_are_those_of_the_zones_clocks(zone, day, random):
    spreads = [200] * 30 + [100_000] * 5
    times = [at(day) + random.randint(-own, own) * 900 - random.randrange(2) for own in spreads]
    for every, first_day in FIRST_DAY.items():
        report = periods_of(times, every, timezone=zone).compute()
        expected = sorted(Counter(first_day(local(own, zone).date()) for own in times).items())
        assert [(start.date(), part.n) for start, part in report.items()] == expected
        for start, (first, rows) in zip(report, expected, strict=True):
            assert local(start.timestamp() - 1, zone).date() < first
            assert report[start].n == report[first].n == report[str(first)].n == rows


@pytest.mark.parametrize(("zone", "day"), CHANGES)
@pytest.mark.parametrize(("every", "minutes"), [("90m", 90), ("2h", 120), ("6h", 360)])
def test_parts_of_a_day_start_when_the_clocks_first_reach_them(zone, day, every, minutes):
    times, reached, starts = range(at(day) - 2 * DAY, at(day) + 2 * DAY, 900), None, []
    for own in times:
        wall = local(own, zone)
        part = wall.date(), (wall.hour * 60 + wall.minute) // minutes
        starts.append(own if reached is None or part > reached else starts[-1])
        reached = max(part, reached or part)
    report = periods_of(list(times), every, timezone=zone).compute()
    found = [(start.timestamp(), part.n) for start, part in report.items()]
    assert found[1:] == list(Counter(starts).items())[1:]


@pytest.mark.parametrize(
    ("zone", "day", "hours"),
    [
        (NEW_YORK, "2026-03-08", 23),
        (NEW_YORK, "2026-11-01", 25),
        ("America/Sao_Paulo", "2017-10-15", 23),
        ("Asia/Kolkata", "2026-03-08", 24),
    ],
)
def test_a_days_hours_are_each_a_period_of_their_own(zone, day, hours):
    times = list(range(at(day) - DAY, at(day) + 2 * DAY, 900))
    report = periods_of(times, "1H", timezone=zone).compute()
    own = report.between(day, date.fromisoformat(day) + timedelta(1))
    assert [own[start].n for start in own] == list(counts(own).values()) == [4] * hours
    assert {start.minute for start in own} == {0}
    assert counts(own.regroup("1D")) == {day: 4 * hours}


@pytest.mark.parametrize(
    "spellings",
    [("1d", "1D", "24h", DAY, timedelta(1)), ("1h", "1H", "60min"), ("1y", "4q", "12mo")],
)
def test_spellings_of_one_length_merge(spellings):
    total = sum(periods_of([0], every, timezone=ZoneInfo("UTC")) for every in spellings)
    assert total == periods_of([0] * len(spellings), spellings[0])


@pytest.mark.parametrize("every", ["1y", "1w", "1d", "1h", 0.25])
@pytest.mark.parametrize("zone", ["UTC", NEW_YORK, "Asia/Tokyo"])
def test_the_first_and_last_years(every, zone):
    periods = periods_of(["0001-01-01T00:00Z", "9999-12-31T23:59Z"], every, timezone=zone)
    report = se.from_bytes(periods.to_bytes()).compute()
    assert [part.n for part in report.values()] == list(counts(report).values()) == [1, 1]


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        *(({"every": own}, ValueError, "every is .*'1mo'") for own in ("1M", "0mo", "101y", 0)),
        ({"every": None}, TypeError, "every is None"),
        *(({"timezone": own}, ValueError, "timezone is") for own in ("Paris", "America", "", "/")),
        ({"timezone": -5}, TypeError, "timezone is -5"),
        ({"keep": "ever"}, ValueError, "keep is 'ever'"),
    ],
)
def test_bad_settings(options, error, message):
    with pytest.raises(error, match=message):
        periods_of([], **options)


@pytest.mark.parametrize("keep", [None, 2])
@settings(max_examples=8)
@given(random=seeds)
def test_what_is_kept_is_the_same_under_any_split_merge_or_save(limits, keep, random):
    times = [at("2025-11-02") + random.randint(-99, 99) * HOUR for _ in range(40)]
    whole = se.Periods(se.BinaryMetrics(), "1d", timezone=NEW_YORK, keep=keep and f"{keep}d")
    parts, rows = [whole.empty() for _ in range(3)], rows_at(times, random)
    for batch in cut_up(random.sample(rows, len(rows)), random):
        parts.append(se.from_bytes(feed(parts.pop(random.randrange(3)), batch, random).to_bytes()))
    assert sum(parts).to_bytes() == feed(whole, rows).to_bytes()
    days = [local(own, NEW_YORK).date() for own in times]
    kept = {day for day in days if (max(days) - day).days <= (keep or 99)}
    assert counts(whole) == {str(day): days.count(day) for day in kept}
    for day in kept:
        own = [row for row, its in zip(rows, days, strict=True) if its == day]
        assert whole.compute()[day].to_dict() == feed(se.BinaryMetrics(), own).compute().to_dict()


def test_a_stray_row_from_the_future_drops_nothing():
    periods = periods_of(["2024-03-01", "2024-03-02", "2924-03-02"], keep="1d")
    assert list(counts(periods)) == ["2024-03-01", "2024-03-02", "2924-03-02"]
    periods = se.from_bytes(periods.to_bytes()) + periods_of(["2024-03-03"], keep="1d")
    assert list(counts(periods)) == ["2024-03-02", "2024-03-03", "2924-03-02"]


def test_what_keep_has_cut_short_is_not_passed_off_as_whole():
    report = periods_of(["2024-03-01", "2024-03-31", "2024-04-01"], keep="1d").compute()
    for edges in (["2024-03-01"], [None, "2024-03-02"]):
        with pytest.raises(ValueError, match="before 2024-03-02 were too old"):
            report.between(*edges)
    with pytest.raises(ValueError, match=r"2024-03-01 were too old .* from 2024-04-01"):
        report.regroup("1mo")
    assert counts(report.between("2024-04-01").regroup("1mo")) == {"2024-04-01": 1}


@pytest.fixture
def days():
    times = ["2026-03-07 23:00", "2026-03-08", "2026-03-08 23:59", "2026-04-01"]
    periods = se.Periods(se.BinaryMetrics(), "1d", timezone=NEW_YORK)
    return periods.evaluate([1, 0, 1, 0], [0.2, 0.4, 0.9, 0.6], time=times)


def test_only_a_periods_start_finds_it(days):
    for start in ("2026-03-08T05:00Z", datetime(2026, 3, 8), np.datetime64("2026-03-08")):
        assert days[start].n == 2
    for other in ("2026-03-09", "2026-03-08 12:00", datetime(2026, 3, 8, tzinfo=UTC), "x", [0]):
        assert other not in days
    assert (days.n, len(days), days.overall.roc_auc) == (4, 3, 0.5)


def test_a_range_leaves_out_its_end(days):
    assert counts(days.between("2026-03-08", "2026-04")) == {"2026-03-08": 2}
    assert days.between(end=date(2026, 3, 8)).overall.n == 1
    assert days.between("2027-01").to_dict() == se.BinaryMetrics().compute().to_dict()
    with pytest.raises(ValueError, match=r"would cut .* 2026-03-08 and 2026-03-09"):
        days.between("2026-03-08 12:00")
    with pytest.raises(ValueError, match="must be later than start"):
        days.between("2026-03-08", "2026-03-08")


@given(random=seeds)
def test_regrouping_gives_what_the_longer_periods_would_have(random):
    rows = rows_at([at("2026-01-01") + random.randint(-9999, 9999) * 900 for _ in range(8)], random)
    hours = feed(se.Periods(se.BinaryMetrics(), "1h"), rows).compute()
    longer = se.Periods(se.BinaryMetrics(), every := random.choice([*FIRST_DAY]), timezone=NEW_YORK)
    regrouped = hours.regroup("1d", timezone=NEW_YORK).regroup(every)
    assert regrouped.to_dict() == feed(longer, rows).compute().to_dict()


def test_regrouping_cuts_no_period(days):
    for report, every, zone in [(days, "1h", None), (days, "1d", "UTC")]:
        with pytest.raises(ValueError, match="would cut the one that starts at 2026-03-07"):
            report.regroup(every, timezone=zone)
    with pytest.raises(ValueError, match="would cut the one that starts at 2026-03-30"):
        days.regroup("1w").regroup("1mo")


def test_a_report_as_values_and_as_text(days):
    assert days.to_dict()["period/2026-03-08/roc_auc"] == days.scalars()["roc_auc"] * 2 == 1
    assert pickle.loads(pickle.dumps(days)).to_dict() == days.to_dict()
    assert repr(days) == "PeriodsReport(n=4, periods=3, every='1d')"
    assert f"3 periods of 1d in {NEW_YORK}" in str(days)
    assert "2026-04-01" in days._repr_html_()
    assert "0 periods" in str(periods_of([]).compute())
    long = str(periods_of(np.arange(61) * DAY).compute())
    assert ("1970-01-01" in long, "1970-01-02" in long, "last 60" in long) == (False, True, True)
    assert counts(periods_of([5400], "1h")) == {"1970-01-01T01:00:00Z": 1}


def test_frames(need, days):
    pd = need("pandas")
    frame = days.to_frame()
    assert (list(frame.index), list(frame.n)) == (list(days), [1, 2, 1])
    assert (frame.index.name, str(frame.index.tz)) == ("period", NEW_YORK)
    assert frame.loc["2026-03-08", "roc_auc"] == 1
    assert periods_of([]).compute().to_frame().empty
    twice = [at("2026-11-01 05:00"), at("2026-11-01 06:00")]
    index = periods_of(twice, "1h", timezone=NEW_YORK).compute().to_frame(intervals=True).index
    assert [start.timestamp() for start in index] == twice
    for key, names in ((["a", "b"], ["slice"]), ({"os": ["a", "b"], "v": 1}, ["os", "v"])):
        sliced = se.Periods(se.Sliced(se.BinaryMetrics()), "1d")
        frame = sliced.evaluate([1, 1], [0.2, 0.9], key=key, time=[0, DAY]).to_frame()
        assert frame.index.names == ["period", *names]
        assert list(frame.loc[pd.Timestamp("1970-01-02", tz="UTC")].recall) == [1]


SCORE = [0.2, 0.9, 0.4, 0.7]
TEMPLATES = [
    (se.Sliced(se.BinaryMetrics()), [[0, 1, 1, 0], SCORE], {"key": list("abab")}),
    (se.Paired(se.BinaryMetrics()), [[0, 1, 1, 0], SCORE], {"baseline": SCORE[::-1]}),
    (se.Sliced(se.Paired(se.BinaryMetrics())), [[0, 1] * 2, SCORE], {"key": 1, "baseline": SCORE}),
    (se.ScoreDistribution(), [SCORE], {}),
    (se.Sliced(se.ScoreDistribution()), [SCORE], {"key": list("abab")}),
    (se.MulticlassMetrics(2), [[0, 1, 1, 0], [[1 - own, own] for own in SCORE]], {}),
    (se.ConfusionMatrix(), [list("abcc"), list("aacd")], {}),
]


@pytest.mark.parametrize(("template", "rows", "columns"), TEMPLATES)
def test_each_period_has_the_templates_report(need, template, rows, columns):
    def values(start, stop):
        own, cut = template.empty(), slice(start, stop)
        more = {name: it[cut] if type(it) is list else it for name, it in columns.items()}
        own.update(*(column[cut] for column in rows), **more)
        return own.compute().to_dict()

    periods = se.Periods(template, "1mo")
    periods.update(*rows, **columns, time=["2026-01-01", "2026-01-31", "2026-02", "2026-02-28"])
    report = pickle.loads(pickle.dumps(periods.compute()))
    assert report.to_dict() == values(0, 4) | {
        f"period/2026-0{month}-01/{key}": value
        for month in (1, 2)
        for key, value in values(2 * month - 2, 2 * month).items()
    }
    assert "2026-02-01" in str(report)
    need("pandas")
    assert report.to_frame().index.get_level_values("period").nunique() == 2


def test_columns_with_a_zone_keep_it_and_others_are_in_the_calendars(need):
    pd, pl, pa = map(need, ("pandas", "polars", "pyarrow"))
    walls = ["2026-03-08 01:30", "2026-03-08 03:30", "2026-11-01 23:30"]
    expected = periods_of([at(wall, NEW_YORK) for wall in walls], "1h", timezone=NEW_YORK)
    naive = pd.Series(pd.to_datetime(walls))
    aware = naive.dt.tz_localize(NEW_YORK)
    for column in (naive, aware, aware.dt.tz_convert("UTC"), aware.dt.tz_convert("Asia/Tokyo")):
        arrow = pa.array(column)
        forms = [column, column.array, pd.Index(column), column.to_numpy(), list(column)]
        forms += [column.astype("category"), column.astype(pd.ArrowDtype(arrow.type))]
        forms += [arrow, list(arrow), pa.chunked_array([arrow]), arrow.dictionary_encode()]
        forms += [pl.from_arrow(arrow), column.astype(str), pl.Series(column.astype(str).tolist())]
        forms += [column.to_frame("t"), pa.table({"t": arrow}), pl.from_arrow(arrow).to_frame()]
        for times in forms:
            assert periods_of(times, "1h", timezone=NEW_YORK) == expected, times
    dates = [date(2026, 3, 8), date(2026, 11, 1)]
    for times in (pa.array(dates), pl.Series(dates), pd.Series(dates), np.array(dates, "M8[D]")):
        assert counts(periods_of(times, timezone=NEW_YORK)) == dict.fromkeys(map(str, dates), 1)


@pytest.mark.parametrize("naive", [datetime(2026, 3, 5, 23), "2026-03-05 23:00"])
def test_a_time_with_no_zone_needs_one_on_a_machine_that_is_not_in_utc(in_tokyo, naive):
    for periods in (periods_of([]), se.from_bytes(periods_of([]).to_bytes())):
        with pytest.raises(ValueError, match=r"names no time zone.* timezone="):
            periods.update(1, 0.5, time=naive)
    assert counts(periods_of([naive], timezone="UTC")) == {"2026-03-05": 1}
    assert counts(periods_of([date(2026, 3, 5), "2026-03-05"])) == {"2026-03-05": 2}


def window_of(template=None, **history):
    return se.TimeWindow(template or se.BinaryMetrics(), "2h", "1h", **history)


@settings(max_examples=8)
@given(random=seeds)
def test_a_history_is_periods_of_all_rows_and_leaves_the_window_as_it_was(limits, random):
    history = {"every": "1d", "timezone": NEW_YORK, "keep": random.choice([None, "1d"])}
    rows = rows_at([at("2025-11-01") + random.randrange(99) * HOUR for _ in range(30)], random)
    window = window_of(**history)
    for batch in cut_up(rows, random):
        window = se.from_bytes(feed(window, batch, random).to_bytes())
    plain = feed(window_of(), rows)
    assert (window.compute().to_dict(), window.late) == (plain.compute().to_dict(), plain.late)
    assert window.periods == feed(se.Periods(se.BinaryMetrics(), **history), rows)
    assert (feed(window.empty(), rows[:9]) + feed(window.empty(), rows[9:])) == window


def test_a_row_too_late_for_the_window_counts_in_its_period():
    window = updated(window_of(every="1d"), [1, 1], [0.5, 0.5], time=[DAY, 0])
    window.periods.reset()  # This is a copy.
    assert (window.compute().n, window.late, window_of().periods) == (1, 1, None)
    assert counts(window.periods) == {"1970-01-01": 1, "1970-01-02": 1}
    with pytest.raises(TypeError, match="keep was given, but every was not"):
        window_of(keep="1d")


def test_a_window_without_a_history_starts_one_with_its_panes():
    plain = updated(window_of(), [1, 1], [0.5, 0.5], time=[DAY - 1, DAY])
    kept, loaded = updated(window_of(every="1d"), 1, 0.5, time=DAY), window_of(every="1d")
    loaded.load_state_dict(plain.state_dict())
    for window in (kept + plain, plain + kept, updated(loaded, 1, 0.5, time=DAY)):
        window = se.from_bytes(window.to_bytes())
        assert counts(window.periods) == {"1970-01-01": 1, "1970-01-02": 2}
    # Hours of UTC would be cut by Kolkata's midnight.
    cut = window_of(every="1d", timezone="Asia/Kolkata")
    cut.merge(updated(window_of(), 1, 0.5, time=18 * HOUR))
    assert (cut.compute().n, counts(cut.periods)) == (1, {})


def test_a_history_is_never_lost_or_mixed_with_another():
    kept = updated(window_of(every="1d", keep="1d"), [1, 1], [0.5, 0.5], time=[0, 2 * DAY])
    others = [{"every": "1w"}, {"every": "1d", "keep": "1h"}, {"every": "1d", "timezone": NEW_YORK}]
    for other in others:
        with pytest.raises(ValueError, match=r"history is .* every 1d in UTC for 1d"):
            window_of(**other).merge(kept)
    for other in (*others, {}):
        with pytest.raises(ValueError, match="history is"):
            window_of(**other).load_state_dict(kept.state_dict())
    longer = window_of(every="1d", keep="9d")
    longer.load_state_dict(kept.state_dict())
    longer.update([1, 1], [0.5, 0.5], time=[0, 5 * DAY])  # The first day can never be whole again.
    assert list(counts(se.from_bytes(longer.to_bytes()).periods)) == ["1970-01-03", "1970-01-06"]


def test_a_history_that_is_kept_for_ever_stays_so_after_a_load():
    window = window_of(every="1d")
    window.load_state_dict(updated(window_of(every="1d", keep="1d"), 1, 0.5, time=0).state_dict())
    assert updated(window, 1, 0.5, time=9 * DAY).periods == periods_of([0, 9 * DAY])


def test_a_window_with_a_zone_can_start_a_history_in_that_zone():
    plain = updated(window_of(timezone=NEW_YORK), 1, 0.5, time="2025-03-01 23:00")
    kept = window_of(every="1d", timezone=NEW_YORK)
    merged = plain + kept
    kept.load_state_dict(plain.state_dict())
    assert counts(merged.periods) == counts(kept.periods) == {"2025-03-01": 1}
    with pytest.raises(ValueError, match=f"history is none, in {NEW_YORK} here"):
        plain.merge(window_of(every="1d"))


@pytest.mark.parametrize("other", [{"every": "1w"}, {"timezone": NEW_YORK}])
def test_a_window_without_a_history_does_not_bring_two_together(other):
    with pytest.raises(ValueError, match="history is every 1d in UTC for ever in one of the"):
        window_of().merge(window_of(every="1d"), window_of(**other))


def test_a_history_outlasts_a_clock_that_is_set_back(monkeypatch):
    window = window_of(every="1d", keep="2d")
    for now in (DAY, 2 * DAY, DAY + 5):
        monkeypatch.setattr(time, "time", lambda now=now: float(now))
        window = se.from_bytes(updated(window, 1, 0.5).to_bytes())
    assert counts(window.periods) == {"1970-01-02": 2, "1970-01-03": 1}


@pytest.mark.parametrize("wrap", [se.Periods, window_of])
def test_in_a_join_a_row_counts_in_the_period_of_its_prediction(in_tokyo, wrap):
    history = {"every": "1d", "timezone": NEW_YORK}
    fed, scores = wrap(se.BinaryMetrics(), **history), wrap(se.ScoreDistribution(), **history)
    join = se.LabelJoin(fed, "3d", unlabelled=scores)
    join.predict([1, 2], [0.2, 0.9], time=["2025-03-08 23:30", "2025-03-09 00:30"])
    join.predict(3, 0.5, time=datetime(2025, 3, 9, 23, 30))
    join = se.from_bytes(join.to_bytes())
    join.label([1, 2], [0, 1], time="2025-03-11 09:00")
    join.advance("2025-03-12 23:00")
    fed, scores = (getattr(own, "periods", own) for own in (join.accumulator, join.unlabelled))
    assert counts(fed) == {"2025-03-08": 1, "2025-03-09": 1}
    assert (counts(scores), join.stats.pending) == ({"2025-03-08": 1, "2025-03-09": 2}, 1)


def test_a_join_that_starts_a_history_keeps_its_rows():
    def join_of(**history):
        scores = window_of(se.ScoreDistribution(), **history)
        return se.LabelJoin(window_of(**history), "1h", unlabelled=scores)

    plain, kept = join_of(), join_of(every="1d")
    plain.predict([1, 2], [0.2, 0.9], time=0)
    plain.label(1, 0)
    kept.load_state_dict(plain.state_dict())
    kept.label(2, 1)
    kept.predict(3, 0.5, time=DAY)
    kept = se.from_bytes(kept.to_bytes())
    assert counts(kept.accumulator.periods) == {"1970-01-01": 2}
    assert counts(kept.unlabelled.periods) == {"1970-01-01": 2, "1970-01-02": 1}


def test_a_join_whose_window_gains_a_history_in_a_merge_can_be_saved():
    join = se.LabelJoin(window_of(), "1h")
    join.predict([1, 2], [0.2, 0.9], time=DAY)
    join.accumulator.merge(updated(window_of(every="1d"), 1, 0.5, time=0))
    join.label(1, 1)
    assert se.from_bytes(join.to_bytes()) == join
    assert counts(join.accumulator.periods) == {"1970-01-01": 1, "1970-01-02": 1}


@pytest.mark.parametrize(("keep", "minutes"), [(60, [3, 4]), (61, [2, 3, 4]), (120, [2, 3, 4])])
def test_keep_is_rounded_up_to_whole_periods(keep, minutes):
    periods = se.Periods(se.BinaryMetrics(), "1m", keep=keep)
    report = periods.evaluate([1] * 5, [0.5] * 5, time=range(0, 300, 60))
    assert [start.minute for start in report] == minutes
