"""The guarantee of `max_bins`: bounded memory, and bounds that contain the exact value."""

import math
import struct
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score, roc_auc_score

import streameval as se
from benchmarks import distributions
from streameval._core import core
from tests import oracles
from tests.cases import CASES
from tests.streams import binary_rows, cut_up, feed, filled, seeds, spread_scores, wild_weights

caps = st.integers(16, 24)


def streamed(rows, random, **settings):
    metrics = se.BinaryMetrics(**settings)
    for batch in cut_up(rows, random):
        feed(metrics, batch, random)
        if random.random() < 0.3:
            metrics.compute()
    return metrics.compute()


@pytest.mark.parametrize(
    ("weights", "limits"),
    [(None, "tiny limits"), (wild_weights, "real limits"), (wild_weights, "tiny limits")],
    ids=["plain", "wild weights", "wild weights and tiny limits"],
    indirect=["limits"],
)
@given(data=st.data(), cap=caps, random=seeds)
def test_the_bounds_contain_the_exact_values(limits, weights, data, cap, random):
    rows = data.draw(binary_rows(weights, spread_scores, max_size=70))
    with np.errstate(all="raise", under="ignore"):
        report = streamed(rows, random, max_bins=cap, logits=True)
        report.to_dict()
    assert report.exact == (len(oracles.thresholds(rows)) <= cap)
    assert len(report.pr_curve().thresholds) <= cap
    for name in ("roc_auc", "average_precision"):
        exact, value = getattr(oracles, name)(rows), getattr(report, name)
        low, high = getattr(report, f"{name}_bounds")
        if math.isnan(exact):
            assert np.isnan([low, value, high]).all()
        elif report.exact:
            assert low == value == high == pytest.approx(float(exact), abs=1e-13)
        else:
            assert 0 <= Fraction(low) <= exact <= Fraction(high) <= 1
            assert low <= value <= high


@given(
    rows=binary_rows(None, spread_scores, 80), own=spread_scores, other=spread_scores, random=seeds
)
def test_counts_are_exact_at_the_threshold_reported(limits, rows, own, other, random):
    report = streamed(rows, random, max_bins=16, threshold=own)
    on_curve = report.roc_curve().thresholds.tolist()
    assert set(on_curve[1:]) <= set(oracles.thresholds(rows))
    for asked in (own, other, -math.inf, *on_curve):
        there = report.at(other).at(asked)
        assert (there.tp, there.fp, there.tn, there.fn) == oracles.confusion(rows, there.threshold)
        if there.threshold != asked:
            assert asked == other != own
            assert there.threshold == max(score for score in on_curve if score < asked)


@given(seed=st.integers(0, 2**32), cap=caps, random=seeds)
def test_states_on_different_grids_merge_to_the_same_bytes(limits, seed, cap, random):
    rng = np.random.default_rng(seed)
    shards = [
        (
            rng.random(size) < 0.4,
            rng.normal(rng.choice([0, 0.5, 1]), 10.0 ** -rng.integers(9), size),
        )
        for size in rng.integers(1, 120, rng.integers(2, 9))
    ]
    parts = [filled(*shard, max_bins=cap) for shard in random.sample(shards, len(shards))]
    whole = filled(*map(np.concatenate, zip(*shards, strict=True)), max_bins=cap).to_bytes()
    assert sum(parts).to_bytes() == whole
    assert sum(se.from_bytes(part.to_bytes()) for part in parts[::-1]).to_bytes() == whole
    assert parts[0].merge(*parts[1:]).to_bytes() == whole


def documented_key(score):
    def bits(value):
        return struct.unpack("<Q", struct.pack("<d", value))[0]

    if score < 0:
        return 2**63 - 1 - bits(-score) // 2
    if 0.5 < score < 1:
        return 2**63 + (2 * bits(0.5) - bits(1 - score)) // 2
    return 2**63 + (bits(abs(score)) + (52 << 52 if score >= 1 else 0)) // 2


@given(values=st.lists(spread_scores, min_size=40, max_size=80), cap=caps)
def test_the_grid_is_the_finest_that_fits(values, cap):
    values = sorted(set(values))
    keys = [documented_key(value) for value in values]
    assert core.grid_cells(np.array(values), 0).tolist() == keys == sorted(keys)
    if len(values) > cap:
        shift = next(s for s in range(64) if len({key >> s for key in keys}) <= cap)
        lowest = {key >> shift: value for key, value in zip(keys[::-1], values[::-1], strict=True)}
        report = filled([1] * len(values), values, max_bins=cap, logits=True).compute()
        assert report.pr_curve().thresholds.tolist() == list(lowest.values())


def test_neighbouring_floats_are_exact_until_the_cap_is_passed():
    score = 1 + np.arange(17) * 2.0**-52
    y = np.arange(17) % 2
    metrics = filled(np.tile(y[:16], 50), np.tile(score[:16], 50), max_bins=16)
    assert (metrics.compute().exact, metrics.compute().roc_auc) == (True, 36 / 64)
    metrics.update(0, score[16])
    assert not metrics.compute().exact


def test_rows_that_fall_within_the_bins_count_once():
    y, score = np.arange(100) % 2, np.linspace(0, 1, 100)
    metrics = filled(y, score, max_bins=16)
    assert not metrics.compute().exact
    metrics.update(y, score * 0.999)
    report = metrics.compute().at(0.25)
    assert report.n == report.tp + report.fp + report.tn + report.fn == 200


def test_true_ties_add_no_doubt():
    y, score = [0, 1] * 50 + [1] * 50, [0.0] * 100 + np.linspace(0.6, 0.9, 50).tolist()
    report = filled(y, score, max_bins=16).compute()
    assert not report.exact
    assert report.roc_auc_bounds == pytest.approx((0.75, 0.75), abs=1e-13)
    assert report.average_precision_bounds == pytest.approx((5 / 6, 5 / 6), abs=1e-13)


def test_huge_counts_keep_their_bounds():
    metrics = filled([0, 1] * 50, range(100), max_bins=16, threshold=50)
    before = metrics.compute()
    for _ in range(55):
        metrics.merge(metrics)
    after = metrics.compute()
    assert after.tp == before.tp * 2**55
    assert after.roc_auc_bounds == before.roc_auc_bounds
    assert after.average_precision_bounds == pytest.approx(before.average_precision_bounds)


@pytest.mark.parametrize("name", distributions.SCORERS)
def test_named_distributions(name):
    y, score = distributions.draw(name, 250_000)
    metrics = se.BinaryMetrics(max_bins=65536, threshold=0.5)
    for rows in range(0, len(y), 8192):
        metrics.update(y[rows : rows + 8192], score[rows : rows + 8192])
        if rows == 12 * 8192:
            assert metrics.compute().roc_auc > 0.5  # The later rows now meet existing bins.
    report = metrics.compute()
    # scikit-learn rounds too, which shows where the state is exact and the bounds have no width.
    rounding = 1e-14 if report.exact else 0
    for (low, high), oracle in (
        (report.roc_auc_bounds, roc_auc_score),
        (report.average_precision_bounds, average_precision_score),
    ):
        assert low - rounding <= oracle(y, score) <= high + rounding
    assert report.roc_auc_bounds.high - report.roc_auc_bounds.low <= 2e-4
    assert report.tp == np.count_nonzero((score >= 0.5) & (y == 1))


@pytest.mark.parametrize(("batch", "weight"), [(10, None), (10, 2), (5000, None), (5000, 2)])
def test_memory_stops_growing(batch, weight):
    rng, metrics, sizes = np.random.default_rng(0), se.BinaryMetrics(max_bins=64), []
    for _ in range(80_000 // batch):
        metrics.update(rng.random(batch) < 0.3, rng.random(batch), sample_weight=weight)
        sizes.append(metrics.nbytes)
    half = len(sizes) // 2
    assert max(sizes[half:]) <= 1.1 * max(sizes[:half])


def test_a_cap_costs_nothing_until_it_is_reached():
    assert filled(1, 0.5, max_bins=2**30).nbytes == filled(1, 0.5).nbytes


def test_binned_scores_still_show_their_scale():
    metrics = filled([1] * 101, np.linspace(0, 1.01, 101), max_bins=16)
    assert not hasattr(se.from_bytes(metrics.to_bytes()).compute(), "recall")


def test_the_report_shows_its_bounds():
    report = filled([0, 1] * 50, np.linspace(0, 1, 100), max_bins=16).compute()
    values, text = report.to_dict(), str(report)
    assert values["exact"] is False
    assert "are estimates" in text
    for name in ("roc_auc", "average_precision"):
        low, high = getattr(report, f"{name}_bounds")
        assert (values[f"{name}_bounds/low"], values[f"{name}_bounds/high"]) == (low, high)
        *_, shown_low, _, shown_high = next(
            line.split() for line in text.splitlines() if line.startswith(name)
        )
        assert low - 1e-6 <= float(shown_low) <= low < high <= float(shown_high) <= high + 1e-6


@pytest.mark.parametrize(
    "name",
    [
        "binary capped",
        "multiclass capped logits",
        "multilabel capped gaps",
        "Paired binary capped",
        "Periods Sliced binary capped",
    ],
)
@pytest.mark.filterwarnings("ignore::streameval.ScoreScaleWarning")
@given(data=st.data())
def test_every_value_is_exact_or_has_bounds_that_contain_the_exact_one(name, data):
    rows, capped = data.draw(CASES[name].rows), CASES[name].build()
    uncapped = eval(repr(capped).replace("max_bins=16", "max_bins=None"), vars(se))
    values, exact = (feed(each, rows).compute().scalars() for each in (capped, uncapped))
    # The ends of a confidence interval are no estimates of the exact state's: they only widen.
    for key in (key for key in exact if not key.endswith(("exact", "/low", "/high", "p_value"))):
        if f"{key}_bounds/low" in values and not math.isnan(exact[key]):
            assert values[f"{key}_bounds/low"] <= exact[key] <= values[f"{key}_bounds/high"], key
        else:
            assert values[key] == pytest.approx(exact[key], rel=1e-12, nan_ok=True), key
