"""Slices by data frames, bands, dates, periods and ordered categories."""

from datetime import UTC, date, datetime
from pathlib import Path

import numpy as np
import pytest

import streameval as se
from streameval._inputs.batch import least_ranks
from tests.streams import updated

Y, SCORE = [0, 1] * 3, [0.1, 0.9, 0.8, 0.3, 0.5, 0.5]
AGES, SIZES = [7, 9, 15, 12, 101, 104], ["small", "medium", "large"]


def sliced(key, **more):
    return updated(se.Sliced(se.BinaryMetrics()), Y, SCORE, key=key, **more)


def aucs(report):
    return [(key, part.roc_auc) for key, part in report.items()]


def test_bands_keep_their_order_through_saving_and_merging(need):
    pd = need("pandas")
    bands = pd.cut(pd.Series(AGES), [5, 10, 100, 200])
    expected = [("(5, 10]", 1), ("(10, 100]", 0), ("(100, 200]", 0.5)]
    whole = sliced(bands)
    parts = [
        updated(whole.empty(), Y[at], SCORE[at], key=bands[at : at + 1].iloc[:1].array[0])
        for at in (4, 5)
    ]
    parts.append(updated(whole.empty(), Y[:4], SCORE[:4], key=bands[:4]))
    assert sum(parts).to_bytes() == whole.to_bytes()
    report = se.from_bytes(whole.to_bytes()).compute()
    assert aucs(report) == expected
    assert report[pd.Interval(10, 100)] is report["(10, 100]"]
    assert list(report.to_frame().index) == list(report.at(0.2)) == [key for key, _ in expected]
    assert str(report).index("(5, 10]") < str(report).index("(10, 100]")
    with_a_gap = pd.cut(AGES, [5, 10, 100])
    assert aucs(sliced(with_a_gap, sample_weight=[1, 1, 1, 1, 0, 0]).compute()) == expected[:2]
    with pytest.raises(ValueError, match=r"key\[4\] is nan.*Fill it in"):
        sliced(with_a_gap)


def test_each_librarys_frames_and_ordered_categories(need):
    pd, pl, pa = need("pandas"), need("polars"), need("pyarrow")
    sizes = np.repeat(SIZES, 2).tolist()
    frame = pd.DataFrame({"shop": 7, "size": pd.Categorical(sizes, SIZES, ordered=True)})
    polars = pl.DataFrame({"shop": [7] * 6, "size": pl.Series(sizes, dtype=pl.Enum(SIZES))})
    for key in (frame, polars, pa.Table.from_pandas(frame)):
        report = sliced(key).compute()
        assert aucs(report) == [((7, "small"), 1), ((7, "medium"), 0), ((7, "large"), 0.5)]
        assert list(report.by("size")) == SIZES
    assert list(sliced(pd.Categorical(sizes, SIZES)).compute()) == sorted(SIZES)
    with pytest.raises(ValueError, match="its own name"):
        sliced(frame[["shop", "shop"]])


def test_dates_and_periods_are_iso_text(need):
    pd, pl = need("pandas"), need("polars")
    days = [date(2026, month, 5) for month in (2, 2, 3, 3, 11, 11)]
    times = pd.Series(pd.to_datetime(days))
    for key in (days, times, times.dt.date, np.array(days, "M8[D]"), pl.Series(days)):
        report = sliced(key).compute()
        assert aucs(report) == [("2026-02-05", 1), ("2026-03-05", 0), ("2026-11-05", 0.5)]
        assert report[days[0]].n == 2
    assert list(sliced(times.dt.to_period("M")).compute()) == ["2026-02", "2026-03", "2026-11"]
    assert list(sliced(datetime(2026, 3, 5, 14, tzinfo=UTC)).compute()) == [
        "2026-03-05T14:00:00+00:00"
    ]
    with pytest.raises(TypeError, match=r"key\[0\].*Fill it in"):
        sliced(times.where(times.dt.month > 2))
    with pytest.raises(TypeError, match="Convert it to text"):
        sliced(times - times)


def test_a_frozen_order_still_opens():
    saved = se.load(Path(__file__).parents[1] / "fixtures" / "format_1" / "ordered_keys.npz")
    assert aucs(saved.compute()) == [("small", 1), ("medium", 0), ("large", 0.5)]


def test_each_row_under_an_entry_of_the_first_axis_has_its_key():
    y, predicted = [[1, 1, -1], [0, 0, 1]], [[1, 1, 1], [1, 1, 1]]
    matrix = se.ConfusionMatrix(ignore_label=-1)
    report = updated(se.Sliced(matrix), y, predicted, key=["a", "b"]).compute()
    assert [(part.n, part.accuracy) for part in report.values()] == [(2, 1), (3, 1 / 3)]


def test_orders_that_disagree_merge_alike_either_way():
    one, other = {(0, "small"): 0, (0, "large"): 2}, {(0, "small"): 1, (0, "large"): 0}
    earliest = {(0, "small"): 0, (0, "large"): 0}
    assert least_ranks([one, other]) == least_ranks([other, one]) == earliest
