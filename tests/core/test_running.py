"""The compiled core's running totals, against the reference's and brute force."""

import sys
from fractions import Fraction

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import streameval as se
from streameval._accumulators.following import CountsReading, MarginsReading
from streameval._core import reference
from tests import oracles
from tests.core.layouts import compiled
from tests.streams import binary_rows, feed

weights = st.sampled_from([st.just(1), st.sampled_from([1, 0.1, 3e5]), st.floats(1e-3, 1e3)])
sizes = st.integers(1, 20) | st.just(sys.maxsize)
more_examples = settings(max_examples=3 * settings().max_examples)


class Shown:
    """Stands for a report, and only holds its reading."""


def output(kind):
    return kind, None, ((Shown, "reading", {}),) * 2


def track(core, earlier, size, sides=(1, 0)):
    rows, before = core.Rows(999, None, sides), core.Rows(999, None, sides)
    before.extend(earlier)
    return rows, 0, 3, before, size


def as_events(rows):
    return [(bool(y), float(score), float(weight), None, None) for y, score, weight in rows]


@more_examples
@given(weights.flatmap(lambda own: binary_rows(own, max_size=60)), sizes, st.integers(0, 20))
def test_a_binary_windows_counts_and_pairs(rows, size, held):
    rows = [row for row in rows if row[2]]
    held, empty = min(held, size), se.BinaryMetrics()._codec.empty()
    for core in (compiled, reference):
        own = track(core, as_events(rows[:held]), size)
        counts = core.RunningCounts(own, empty, 0.7, output(CountsReading))
        pairs = core.RunningPairs(own, (), 0, 0, 0, sys.maxsize)
        for stop, event in enumerate(as_events(rows[held:]), 1):
            own[0].append(event)
            last, reading = rows[: held + stop][-size:], counts.read().reading
            # Each sum is exact, and is rounded once, or twice if some weights are 1.
            assert reading.counts == pytest.approx(oracles.confusion(last, 0.7), rel=5e-16, abs=0)
            assert (reading.rows, reading.counts.weighted) == (
                len(last),
                any(w != 1 for *_, w in last),
            )
            assert reading.is_off_scale == any(
                abs(score - 0.5) > 0.5 + 2**-7 for _, score, _ in last
            )
            if (found := pairs.read(stop)) is None:
                assert core is reference
                assert any(weight != 1 for *_, weight in rows)
            elif found[1]:
                expected = float(oracles.roc_auc(last))
                assert found[0] / found[1] == pytest.approx(
                    expected, abs=1e-14 * reading.counts.weighted
                )
            else:
                assert len({bool(y) for y, *_ in last}) == 1


@more_examples
@given(st.data(), weights, sizes)
def test_a_matrixs_margins(data, weight, size):
    events = data.draw(st.lists(st.tuples(*[st.sampled_from("abc")] * 2, weight.map(float))))
    state = se.ConfusionMatrix().evaluate(list("cab"), list("cab"))._matrix
    for core in (compiled, reference):
        own = track(core, [], size, None)
        margins = core.RunningMargins(own, state, output(MarginsReading))
        for stop, event in enumerate(events, 1):
            own[0].append(event)
            found = margins.read().reading.margins
            for name, slot in state.slots.items():
                cells = [Fraction(1), 0, 0, 0]
                for y, pred, mass in events[:stop][-size:]:
                    if name in (y, pred):
                        cells[0 if y == pred else 1 if pred == name else 3] += Fraction(mass)
                assert found[:, slot].tolist() == pytest.approx(cells, rel=5e-16, abs=0)
        own[0].append(("a", "new", 1.0))
        assert margins.read() is None


@more_examples
@pytest.mark.parametrize("max_bins", [None, 16])
@given(weights.flatmap(lambda own: binary_rows(own, max_size=90)), st.integers(0, 60))
def test_pairs_with_the_rows_that_came_before(max_bins, rows, held):
    template = se.BinaryMetrics(max_bins=max_bins, threshold=0.7)
    metrics, reports = feed(template.empty(), rows[:held]), []
    for row in rows[held:]:
        metrics.update(*row[:2], sample_weight=row[2])
        reports.append((report := metrics.compute(), report.roc_auc))
    # An error would carry on to every later read, and so a sample of the reads is enough.
    for stop, (report, auc) in list(enumerate(reports, held + 1))[::-5]:
        expected = feed(template.empty(), rows[:stop]).compute()
        tolerance = 1e-13 * (type(expected.tp) is float)
        assert [auc, report.roc_auc] == pytest.approx(
            [expected.roc_auc] * 2, abs=tolerance, nan_ok=True
        )
        assert (report.n, report.exact) == (expected.n, expected.exact)


@pytest.mark.parametrize("core", [compiled, reference], ids=["compiled", "reference"])
def test_it_declines_a_long_way_and_the_past(core):
    pairs = core.RunningPairs(own := track(core, [], 99), (), 0, 0, 0, 99)
    own[0].extend(as_events([(0, 0.1, 1), (1, 0.2, 1)] * 3))
    assert [pairs.read(stop) for stop in (6, 3, 2, 6)] == [None, (4, 4), None, (18, 18)]
