"""What the review finds in what comes in: rows and labels that stop, and rows that are lost."""

import numpy as np
import pytest

import streameval as se
from tests.review.simulated import (
    ANIMALS,
    DAY,
    HOUR,
    START,
    animals,
    binary,
    daily,
    harm,
    joined,
    told,
)

END = START + 30 * HOUR


def hours(count=30, **harms):
    return binary(count, HOUR, 100, **harms)


ROWS = hours()
HOUR_OF = (ROWS.time - START) // HOUR


def window(span="24h", template=se.BinaryMetrics, **options):
    return se.TimeWindow(se.Sliced(template()), span, "1h", **options)


def join(delay="1h", max_wait="2h", span="24h", **options):
    return se.LabelJoin(window(span, delay=delay), max_wait, **options)


def found(accumulator, now=END):
    return told(se.review(accumulator, now=now), HOUR)


def test_rows_that_stop_are_found_long_before_the_window_is_empty():
    full = ROWS.into(window())
    assert se.review(full, now=END).verdict == "clear"
    assert found(full, None) == []
    for later in (2 * HOUR, 2 * DAY):
        assert found(full, END + later) == [("rows_stopped", None, 30, None)]


def test_periods_should_have_rows_up_to_now():
    review = se.review(binary(10, rows=50).into(daily()), now=START + 13 * DAY)
    assert review.findings[0].text == "No rows have come since 2026-03-12."


@pytest.mark.parametrize(("stop", "end"), [(99, None), (26, 25)])
def test_a_slice_goes_silent_and_comes_back(stop, end):
    assert found(hours(kept=harm(0, 1, "FR", 23, stop)).into(window())) == [
        ("rows_stopped", "FR", 23, end)
    ]


def test_a_history_remembers_a_slice_that_has_left_the_window():
    rows = hours(144, kept=harm(0, 1, "FR", 100))
    (finding,) = se.review(rows.into(window("3h", every="1d")), now=START + 6 * DAY).findings
    assert finding.text == "Rows in slice FR have fallen off since 2026-03-06, and none come now."


def test_a_live_window_leaves_out_what_ended_before_it():
    past = hours(144, apart=harm(0.3, 2, "FR", 72, 96)).into(window("3h", every="1d"))
    assert told(se.review(past)) == [("fall", "FR", 3, 3)]
    assert se.review(past, now=START + 6 * DAY).verdict == "clear"


def test_late_rows_are_told_until_they_leave_the_window():
    short = ROWS.where(HOUR_OF < 24).into(window("3h"))
    ROWS.where(slice(300)).into(short)
    (finding,) = se.review(short, now=START + DAY).findings
    assert finding.kind == "rows_lost"
    assert finding.text.startswith("300 rows (")
    assert finding.text.endswith("Most came too late for the window.")
    assert found(ROWS.where(HOUR_OF >= 24).into(short)) == []


@pytest.mark.parametrize("region", [None, "FR"])
@pytest.mark.parametrize("default_label", [None, 0])
def test_labels_that_stop(region, default_label):
    is_sent = ROWS.y == 1 if default_label == 0 else np.ones(len(ROWS.y), bool)
    is_dead = harm(True, False, region, 23)(ROWS.key, HOUR_OF)
    broken = joined(join("2h", default_label=default_label), ROWS, is_labelled=is_sent & ~is_dead)
    assert found(broken) == [("labels_stopped", region, 23, None)]


@pytest.mark.parametrize(("default_label", "last_hour"), [(None, -1), (None, 3), (0, 3)])
def test_labels_that_stopped_before_the_window(default_label, last_hour):
    dead = join("2h", span="6h", default_label=default_label)
    joined(dead, ROWS, is_labelled=last_hour >= HOUR_OF, until=(now := START + 14 * HOUR))
    assert found(dead, now) == [("labels_stopped", None, None, None)]


def test_a_default_class_is_no_label_either():
    rows, periods = animals(rows=50), daily(se.MulticlassMetrics(ANIMALS, ranking=False))
    is_sent = (rows.y != "bird") & (rows.time < START + 15 * DAY)
    dead = joined(se.LabelJoin(periods, "1d", default_label="bird"), rows, 0, is_sent, tick=DAY)
    assert told(se.review(dead)) == [("labels_stopped", None, 15, None)]


def test_rows_that_cannot_settle_since_the_stream_stands_do_not_lack_labels():
    paused = joined(join("2h", default_label=0), ROWS, is_labelled=ROWS.y == 1)
    assert se.review(paused, now=END).verdict == "clear"
    assert found(paused, END + 3 * HOUR) == [("rows_stopped", None, 30, None)]


def test_a_slice_that_never_had_a_label():
    (finding,) = se.review(joined(join(), ROWS, is_labelled=ROWS.key != "FR"), now=END).findings
    assert finding.text.startswith("None of the predictions in slice FR have a label, against 9")


@pytest.mark.parametrize(
    ("fed", "slow_class"),
    [("window", 1), ("short window", 0), ("delayed", 0), ("periods", 0), ("plain", 1)],
)
def test_slow_labels_of_one_class_are_no_finding(slow_class, fed):
    accumulator = {
        "window": window(),
        "short window": window("2h"),
        "delayed": window(delay="4h"),
        "periods": se.Periods(se.Sliced(se.BinaryMetrics()), "1h"),
        "plain": se.BinaryMetrics(),
    }[fed]
    rows = ROWS.where((26 if fed == "plain" else 18) <= HOUR_OF)
    slow = joined(
        se.LabelJoin(accumulator, "4h"), rows, np.where(rows.y == slow_class, 3 * HOUR, 60)
    )
    reference = hours(10, seed=1).into(se.Sliced(se.BinaryMetrics()))
    assert se.review(slow, now=END, reference=reference).findings == ()


def test_with_a_delay_it_says_when_the_metrics_will_appear():
    now = START + 2 * HOUR
    for wait, words in ((60, "labels have come."), (5 * HOUR, "No label has come yet.")):
        review = se.review(joined(join("6h", "6h"), ROWS, wait, until=now), now=now)
        assert (review.verdict, words in review.unchecked[0]) == ("incomplete", True)
        assert review.unchecked[0].endswith("will appear from 2026-03-02 06:00:00 UTC.")


def test_drift_is_found_before_its_labels_come():
    waiting = join("6h", "6h", unlabelled=window(template=se.ScoreDistribution))
    joined(waiting, hours(shift=harm(2, 0, "FR", 26)), 5 * HOUR)
    assert found(waiting) == [("drift", "FR", 26, None)]


def test_labels_that_reach_the_wrong_worker_are_told_while_they_come():
    worker = join()
    for hour in range(30):
        joined(worker, ROWS.where(hour == HOUR_OF), 0, prefix=f"{hour} ")
        if hour < 25:
            strays = [f"other {hour} {at}" for at in range(400)]
            worker.label(strays, [0] * 400, time=START + (hour + 1) * HOUR - 1)
        if hour == 24:
            (finding,) = se.review(worker).findings
            assert (finding.kind, 0.4 < finding.value < 0.7) == ("unmatched_labels", True)
    assert found(worker) == []


def test_evictions_are_one_finding_which_ends_with_them():
    crowded = joined(join(span="6h", max_pending=250), ROWS)
    (finding,) = se.review(crowded, now=END).findings
    assert finding.text.endswith("Raise max_pending.")
    rows = hours(kept=harm(0.4, 1, None, 4))
    calm = joined(join(span="6h", max_pending=250), rows, is_labelled=np.arange(len(rows.y)) % 20)
    assert calm.stats.evicted
    assert found(calm) == []
