"""The statistics under the review, against SciPy, brute force and series of a known make."""

from itertools import product

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import chi2_contingency, t

from streameval._review.search.series import Rule, Seasons, Series, _likeliest_runs
from streameval._review.search.shares import (
    FALSE_ALARMS,
    Shares,
    critical_z,
    low_outliers,
    sampling_z,
)
from streameval._review.search.stretches import find_stretches
from streameval._review.search.variation import Residuals


def drawn(log_odds, rows):
    rows = np.full(np.shape(log_odds), rows)
    return Shares(1.0 * np.random.default_rng(0).binomial(rows, expit(log_odds)), 1.0 * rows)


@pytest.mark.parametrize(("hits", "other_hits"), [(0, 90), (20, 90), (60, 3), (99, 500)])
def test_sampling_is_the_more_cautious_of_the_g_test_and_the_arcsine_test(hits, other_hits):
    table = [[hits, 100 - hits], [other_hits, 1000 - other_hits]]
    g = chi2_contingency(table, correction=False, lambda_="log-likelihood").statistic
    cohens_h = np.ptp(2 * np.arcsin(np.sqrt([hits / 100, other_hits / 1000])))
    expected = min(np.sqrt(g), cohens_h / np.sqrt(1 / 100 + 1 / 1000))
    assert sampling_z(hits / 100, 100, other_hits / 1000, 1000) == pytest.approx(expected)


@pytest.mark.parametrize(("comparisons", "freedom"), [(1, np.inf), (500, np.inf), (500, 100)])
def test_the_critical_value_is_bonferronis_and_students(comparisons, freedom):
    expected = t.isf(FALSE_ALARMS / comparisons, freedom + 30)
    assert critical_z(comparisons, freedom) == pytest.approx(expected, rel=0.004)


def test_the_runs_are_the_likeliest_of_all():
    marks = np.array(list(product([0, 1], repeat=8)))
    # A run pays for its start and for its end, unless it lasts.
    edges = abs(np.diff(marks, prepend=0)).sum(1)
    for log_ratios in np.random.default_rng(0).normal(0, 8, (50, 8)):
        found = np.zeros(8)
        for first, last in _likeliest_runs(log_ratios.tolist()):
            found[first : last + 1] = 1
        assert found.tolist() == marks[(marks @ log_ratios - 4.5 * edges).argmax()].tolist()


@pytest.mark.parametrize("real", [0.1, 0.3])
def test_the_dispersion_is_the_real_one_whatever_sampling_and_an_incident_add(real):
    log_odds = np.random.default_rng(1).normal(0, real, (1, 30, 60))
    log_odds[:, :, 40:] -= 1
    found, _ = Residuals.of(drawn(log_odds, 400), np.full(log_odds.shape, 0.4)).dispersion(0.2)
    assert 0.9 * real < np.median(found) < 1.4 * real


def test_weekends_are_expected_once_they_have_been_seen():
    days, rule = np.arange(35), Rule(0.25, 0.05, is_quality=True)
    shares = drawn(np.where((days % 7 >= 5) | (days == 24), -1.0, 0)[None, None], 5000)
    (found,) = find_stretches(shares, rule, Seasons([7], days % 7 >= 5))
    assert (found.start, found.stop, found.change) == (24, 25, pytest.approx(-1, abs=0.1))
    assert found.baseline.tolist() == (days != 24).tolist()


def test_a_first_weekend_needs_a_larger_change_than_a_weekday():
    rule, seasons = Rule(0.25, 0.05, least_in_a_new_season=1.5), Seasons([7], np.arange(7) >= 5)
    for first_day, change, is_found in ((3, -1, True), (5, -1, False), (5, -2, True)):
        log_odds = np.where((first_day <= np.arange(7)) & (np.arange(7) < first_day + 2), change, 0)
        assert bool(find_stretches(drawn(log_odds[None, None], 5000), rule, seasons)) == is_found


def test_the_quick_bound_drops_no_stretch_that_is_significant():
    log_odds = np.random.default_rng(1).normal(-2, 0.1, (1, 40, 12))
    log_odds[..., 8:] += np.linspace(-2, 2, 40)[:, None]
    rule, expected = Rule(0.1, 0.1), np.full(log_odds.shape, expit(-2))
    with np.errstate(all="ignore"):
        contrast = Series(drawn(log_odds, 300), expected, rule, Seasons(), None).contrast([8], [12])
        z, quick = contrast.z_scores(rule), contrast.z_scores(rule, 4)
    assert 5 < (z > 4).sum() < 35
    np.testing.assert_array_equal(quick[z > 4], z[z > 4])


def test_a_low_slice_stands_out_only_beyond_the_usual_spread():
    for spread, expected in ((0, [0]), (0.4, [])):
        log_odds = np.append(-0.8, np.linspace(-spread, spread, 11))
        assert low_outliers(drawn(log_odds, 20_000), 0.3) == expected
