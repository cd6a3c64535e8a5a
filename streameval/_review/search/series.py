"""Compares any stretch of a time series with its baseline, and finds the one that differs most."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval._metrics.ranking import Floats
from streameval._reports.table import cached
from streameval._review.search.shares import Mask, Shares, change_in_log_odds, sampling_z, shifted
from streameval._review.search.variation import Residuals

# Neighbouring periods are alike, so this share of the dispersion never averages out of a stretch.
_LASTING_DISPERSION = 0.55
# Starting or ending a stretch costs this log-likelihood, which is three standard errors.
_EDGE_COST = 4.5
# A collapse counts as no larger than this, or a few lucky rows would pass for its end.
_LARGEST_CHANGE = 2.5


class Rule(NamedTuple):
    """What counts as an incident in one measure. Sizes are in log-odds."""

    least_change: float  # A smaller change does not matter, however certain it is.
    assumed_dispersion: float
    # A measure of quality is compared with all other periods, and only its falls count. Any other
    # is compared with the periods before, since those say what was normal.
    is_quality: bool = False
    reports_rises: bool = False
    fewest_rows: float = 3
    # A smaller change may be just a night or a weekend, if there is no earlier one to go by.
    least_in_a_new_season: float = 0


class Seasons(NamedTuple):
    cycles: Sequence[int] = ()  # These are the numbers of periods in a day and in a week.
    may_differ: Mask | bool = False  # This marks the periods that are weekends or parts of a day.


class Candidate(NamedTuple):
    """The periods from `start` to before `stop`, of one group in one slice."""

    at: tuple[int, ...]  # This is the group and the slice.
    start: int
    stop: int


class Contrast(NamedTuple):
    """Stretches beside their baselines. The arrays broadcast to one entry for each stretch."""

    share: Any
    rows: Any
    expected: Any
    baseline_rows: Any
    baseline_shift: Any  # The baseline lies this far from what was expected of it, in log-odds.
    least_change: Any
    dispersion: Any
    # The differences between periods give the change this times the dispersion's variance.
    variance_factor: Any

    @property
    def change(self) -> Any:
        return change_in_log_odds(self.share, self.expected, self.rows)

    def z_scores(self, rule: Rule, critical: float = 0) -> Any:
        """Each change in standard errors, or 0 if it does not matter or cannot reach `critical`."""
        share, expected = self.share, self.expected
        rows = 1 / (1 / self.rows + 1 / self.baseline_rows)
        # Few stretches pass this bound on sampling, and only those are worth the logarithms.
        lower, higher = np.minimum(share, expected), np.maximum(share, expected)
        is_kept = (share - expected) ** 2 * rows > critical**2 * lower * (1 - higher)
        is_kept &= rows >= rule.fewest_rows
        z = np.zeros(is_kept.shape)
        if is_kept.any():
            kept = Contrast(*(column[is_kept] for column in np.broadcast_arrays(*self)))
            change = kept.change
            by_dispersion = abs(change) / kept.dispersion / np.sqrt(kept.variance_factor)
            by_sampling = sampling_z(kept.share, kept.rows, kept.expected, kept.baseline_rows)
            matters = (-change if rule.is_quality else abs(change)) > kept.least_change
            by_both = (by_sampling**-2 + by_dispersion**-2) ** -0.5
            z[is_kept] = np.where(matters & (by_dispersion > critical), by_both, 0)
        return z


class Series:
    """A time series of shares for each group and slice, with the share expected in each period."""

    def __init__(
        self,
        shares: Shares,
        expected: Floats,
        rule: Rule,
        seasons: Seasons,
        reference: Shares | None,
        most_dispersion: Any = np.inf,
    ) -> None:
        residuals = Residuals.of(shares, expected)
        is_new_season = np.broadcast_to(seasons.may_differ, expected.shape)
        for cycle in seasons.cycles:
            if cycle < expected.shape[-1]:
                effect, is_known = residuals.seasonal(cycle, rule.least_change)
                residuals = residuals._replace(values=residuals.values - effect)
                expected, is_new_season = shifted(expected, effect), is_new_season & ~is_known

        assumed = rule.assumed_dispersion * (1 if reference is None else 0.5)
        dispersion, self.degrees_of_freedom = residuals.dispersion(assumed)
        if reference is not None and reference.rows.shape[-1] > 6:
            of_reference = Residuals.of(reference, reference.summed(-1).smoothed())
            dispersion = np.maximum(dispersion, of_reference.dispersion(assumed)[0])
        if rule.is_quality:  # A model whose quality swings by more than this is not healthy.
            most_dispersion = np.minimum(most_dispersion, 3 * rule.assumed_dispersion)
        self.dispersion = np.minimum(dispersion, most_dispersion)

        # Rows count for less in a very large period, whose share is no surer than its dispersion.
        row_weight = 1 / (1 + shares.rows * self.dispersion**2 * expected * (1 - expected))
        hits, weight = shares.times(row_weight)
        least = np.maximum(rule.least_change, is_new_season * rule.least_in_a_new_season)
        terms = weight, hits, weight * expected, weight * row_weight, weight**2, weight * least
        # With running sums of the terms, those of any stretch take one subtraction.
        self._sums = np.zeros((len(terms), *expected.shape[:-1], expected.shape[-1] + 1))
        np.cumsum(terms, -1, out=self._sums[..., 1:])
        self._rule, self._shares, self._expected, self._weights = rule, shares, expected, weight
        self._reference_rows = None if reference is None else reference.summed(-1).rows

    @cached
    def _baselines_before(self) -> Floats:
        """For each period, the baseline that all earlier ones make."""
        return np.array(_baseline(self._sums))

    def contrast(
        self, start: Any, stop: Any, at: tuple[int, ...] = (), past_only: bool = False
    ) -> Contrast:
        """`start` and `stop` index the periods. `at` picks one group and slice, and not all."""
        cells: Any = (slice(None), *at)
        sums = self._sums[cells]
        inside = sums[..., stop] - sums[..., start]
        weight, hits, expected, row_squares, period_squares, least_change = inside
        if self._reference_rows is not None:
            other_rows, other_periods, shift = self._reference_rows[at], np.inf, 0.0
        elif self._rule.is_quality and not past_only:
            other_rows, other_periods, shift = _baseline(sums[..., -1:] - inside)
        else:
            other_rows, other_periods, shift = self._baselines_before[cells][..., start]
        periods = weight**2 / period_squares
        return Contrast(
            share=(hits / weight).clip(0, 1),
            rows=weight**2 / row_squares,
            expected=shifted(expected / weight, shift),
            baseline_rows=other_rows,
            baseline_shift=shift,
            least_change=least_change / weight,
            dispersion=self.dispersion[at],
            variance_factor=1 / periods + 1 / other_periods + _LASTING_DISPERSION**2,
        )

    def _contrast_of(self, candidate: Candidate) -> Contrast:
        return self.contrast([candidate.start], [candidate.stop], candidate.at)

    def change(self, candidate: Candidate) -> float:
        return float(self._contrast_of(candidate).change[0])

    def z(self, candidate: Candidate) -> float:
        return float(self._contrast_of(candidate).z_scores(self._rule)[0])

    def candidates(self, critical: float) -> list[Candidate]:
        """For each group and slice its clearest stretch, if that passes `critical` standard errors.

        Only lengths that grow by half are tried, and all that reach the end. `refined` then finds
        the true edges.
        """
        *shape, periods = self._weights.shape
        lengths = np.ceil(1.5 ** np.arange(math.log(periods, 1.5) + 1))
        lengths = np.unique(np.minimum(lengths, periods)).astype(int)
        by_length = [(slice(periods + 1 - length), slice(length, None)) for length in lengths]
        edges, best = np.arange(periods + 1), np.full(shape, critical)
        found = {}
        for starts, stops in [*by_length, (slice(periods), slice(periods, None))]:
            z = self.contrast(starts, stops).z_scores(self._rule, critical)
            for at in map(tuple, np.argwhere(z.max(-1) > best).tolist()):
                best[at], clearest = z[at].max(), z[at].argmax()
                start, stop = np.broadcast_arrays(edges[starts], edges[stops])
                found[at] = Candidate(at, start.item(clearest), stop.item(clearest))
        return sorted(found.values())

    def refined(self, candidate: Candidate, critical: float) -> list[Candidate]:
        """The likeliest runs of periods at the candidate's level, so that a recovery splits it."""
        (at, start, stop), contrast = candidate, self._contrast_of(candidate)
        usual = shifted(self._expected[at], contrast.baseline_shift)
        changed = shifted(usual, contrast.change.clip(-_LARGEST_CHANGE, _LARGEST_CHANGE))
        share = np.nan_to_num(self._shares.hits[at] / self._shares.rows[at])
        of_hit, of_miss = np.log(changed / usual), np.log((1 - changed) / (1 - usual))
        log_ratios = self._weights[at] * (share * of_hit + (1 - share) * of_miss)
        filled = np.flatnonzero(self._weights[at] > 0).tolist()
        runs = [
            Candidate(at, filled[first], filled[last] + 1)
            for first, last in _likeliest_runs(log_ratios[filled].tolist())
        ]
        overlapping = (run for run in runs if run.start < stop and start < run.stop)
        clear = [run for run in overlapping if self.z(run) > 0.6 * critical]
        inside = [period for period in filled if start <= period < stop]
        return clear or [Candidate(at, inside[0], inside[-1] + 1)]


def _baseline(sums: Floats) -> tuple[Any, Any, Any]:
    """Its effective rows, its effective periods, and how far it lies from what was expected."""
    weight, hits, expected, row_squares, period_squares, _ = sums
    rows = weight**2 / row_squares
    shift = change_in_log_odds(hits / weight, expected / weight, rows)
    return rows, weight**2 / period_squares, shift


def _likeliest_runs(log_ratios: Sequence[float]) -> list[tuple[int, int]]:
    """Viterbi's algorithm, given each period's log-likelihood ratio of being in a run.

    Returns the first and the last period of each run.
    """
    # These describe the likeliest past that ends outside a run, and that which ends inside one.
    outside, runs = 0.0, list[tuple[int, int]]()
    inside, earlier_runs, first = -math.inf, runs, 0
    for at, log_ratio in enumerate(log_ratios):
        if inside - _EDGE_COST > outside:
            outside, runs = inside - _EDGE_COST, [*earlier_runs, (first, at - 1)]
        elif outside - _EDGE_COST > inside:
            inside, earlier_runs, first = outside - _EDGE_COST, runs, at
        inside += log_ratio
    return [*earlier_runs, (first, len(log_ratios) - 1)] if inside > outside else runs
