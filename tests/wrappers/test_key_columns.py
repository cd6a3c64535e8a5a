"""Slices by several columns."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import streameval as se
from tests.streams import (
    binary_rows,
    close,
    cut_up,
    feed,
    fewer_examples,
    probabilities,
    seeds,
    updated,
)

TEMPLATE = se.Sliced(se.BinaryMetrics())
WRAPPERS = {
    "alone": lambda sliced: sliced,
    "window": lambda sliced: se.TimeWindow(sliced, "1h", "1m"),
    "rolling": lambda sliced: se.Rolling(sliced, 1000),
    "join": lambda sliced: se.LabelJoin(sliced, "1h"),
}


def add(accumulator, rows, are_events):
    """Each row is an id, a label, a score, a weight, a region and a version."""
    for part in rows if are_events else [list(map(list, zip(*rows, strict=True)))] * bool(rows):
        name, y, score, weight, region, version = part
        given = {"sample_weight": weight, "key": {"region": region, "version": version}}
        if isinstance(accumulator, se.LabelJoin):
            accumulator.predict(name, score, **given)
            accumulator.load_state_dict(accumulator.state_dict())
            accumulator.label(name, y)
        else:
            accumulator.update(y, score, **given)


@pytest.mark.parametrize("wrap", WRAPPERS.values(), ids=WRAPPERS)
@fewer_examples
@given(rows=binary_rows(scores=probabilities, max_size=20), random=seeds)
def test_each_combination_and_each_column_has_its_rows(wrap, tiny_limits, rows, random):
    rows = [
        (at, *row, random.choice(["FR", "a,b"]), random.choice([1, 2, 2**63 + 1]))
        for at, row in enumerate(rows)
    ]
    accumulator = wrap(TEMPLATE.empty())
    for batch in cut_up(rows, random):
        add(accumulator, batch, random.random() < 0.3)
        accumulator = se.from_bytes(accumulator.to_bytes())
    report = accumulator.compute()
    for view, key_of in [
        (report, lambda row: row[4:]),
        (report.by("version"), lambda row: row[5]),
        (report.by("version", "region"), lambda row: row[:3:-1]),
    ]:
        assert list(view) == sorted({key_of(row) for row in rows if row[3]})
        for key, part in view.items():
            own = [row[1:4] for row in rows if key_of(row) == key]
            assert part.to_dict() == close(feed(se.BinaryMetrics(), own).compute().to_dict())
        assert view.overall.to_dict() == close(report.overall.to_dict())


@given(random=seeds, max_slices=st.integers(1, 5))
def test_the_split_never_matters(limits, random, max_slices):
    rows = [(0, at % 2, at / 40, 1, random.choice("abc"), random.randrange(3)) for at in range(40)]
    template = se.Sliced(se.BinaryMetrics(), max_slices, keys=[{"region": "a", "version": 1}])
    whole, parts = template.empty(), [template.empty() for _ in range(3)]
    add(whole, rows, are_events=False)
    for batch in cut_up(random.sample(rows, len(rows)), random):
        add(random.choice(parts), batch, random.random() < 0.3)
    assert sum(parts).to_bytes() == whole.to_bytes()
    assert ("a", 1) in whole.compute()
    assert eval(repr(template), vars(se)) == template


def test_by_takes_only_columns_of_the_key():
    key = {"region": ["a", "b", "c"], "version": 1}
    report = se.Sliced(se.BinaryMetrics(), 2).evaluate([1] * 3, [1] * 3, key=key)
    for columns in ([], ["day"], ["region", "region"]):
        with pytest.raises(
            ValueError, match=r"some of those that key had, \('region', 'version'\)"
        ):
            report.by(*columns)


@pytest.mark.parametrize(
    ("key", "error", "message"),
    [
        ("FR", ValueError, "earlier keys have the columns"),
        ({"version": 1, "region": "FR"}, ValueError, "in the same order"),
        (
            {"region": "FR", "version": "1"},
            ValueError,
            r"key\['version'\] is '1': text and numbers",
        ),
        ({"region": ["FR", None], "version": 1}, ValueError, r"key\['region'\]\[1\] is None"),
        ({"region": ["FR"], "version": 1}, ValueError, "has shape"),
        ({}, TypeError, "names of columns"),
    ],
)
def test_a_bad_key_changes_nothing(key, error, message):
    sliced = updated(TEMPLATE.empty(), 1, 0.5, key={"region": "FR", "version": 1})
    before = sliced.copy()
    with pytest.raises(error, match=message):
        sliced.update([0, 1], [0.5, 0.5], key=key)
    assert sliced == before


@pytest.mark.parametrize("key", ["FR", {"country": "FR"}, {"region": 1}])
def test_other_columns_cannot_merge(key):
    one, other = (updated(TEMPLATE.empty(), 1, 0.5, key=own) for own in ({"region": "FR"}, key))
    for first, second in ((one, other), (other, one)):
        with pytest.raises(ValueError, match=r"same columns|cannot be mixed"):
            first + second


def test_no_two_keys_share_a_name(need):
    need("pandas")
    report = TEMPLATE.evaluate([1, 1], [0, 1], key={"x": ["a,b", "a"], "y": ["c", "b,c"]})
    assert report.scalars("slice/a%2Cb,c/tp", "slice/a,b%2Cc/tp") == {
        "slice/a%2Cb,c/tp": 0,
        "slice/a,b%2Cc/tp": 1,
    }
    frame = report.to_frame()
    assert (list(frame.index.names), frame.loc[("a", "b,c"), "tp"]) == (["x", "y"], 1)
