"""Finds all stretches that stand out, and tells whether each is one slice's or the whole model's.

A slice is compared with its own other periods, allowing for how the other slices moved. What is
left once the slices' own stretches are taken out belongs to the whole model.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streameval._metrics.ranking import Floats
from streameval._review.search.series import Candidate, Rule, Seasons, Series
from streameval._review.search.shares import Mask, Shares, change_in_log_odds, critical_z, shifted

_MOST_ROUNDS = 8


class Stretch(NamedTuple):
    """The periods from `start` to before `stop`, in which a share had moved."""

    group: int
    slice: int | None  # This is None for all slices together.
    start: int
    stop: int
    is_lasting: bool  # No later period has rows.
    change: float  # This is in log-odds.
    evidence: float  # This is the z-score over its critical value.
    baseline: Mask  # This marks the periods that the stretch is compared with.


def find_stretches(
    shares: Shares, rule: Rule, seasons: Seasons, reference: Shares | None = None
) -> list[Stretch]:
    """With a reference, which has periods of its own, each slice is compared with that instead."""
    if not shares.rows.any() or (reference is None and shares.rows.shape[-1] < 2):
        return []
    search = _Search(shares, rule, seasons, reference)
    with np.errstate(all="ignore"):
        found = list(search.stretches())
    # A stretch that was found later is no part of an earlier one's baseline.
    return [old._replace(baseline=old.baseline & search.normal_periods(old)) for old in found]


class _SliceViews(NamedTuple):
    """Each slice's series in two ways, since another slice's incident can distort the first."""

    adjusted: Series  # What is expected here follows how the other slices moved.
    alone: Series
    rule: Rule

    def moved_by_itself(self, candidate: Candidate) -> bool:
        """If another slice moves, a healthy one seems to move too, but only once it is adjusted."""
        change = self.alone.change(candidate)
        is_most = change / self.adjusted.change(candidate) > 0.5
        return is_most and abs(change) > self.rule.least_change

    def moved_first(self, candidate: Candidate) -> bool:
        """Whether the other slices stayed as they were in the candidate's first periods."""
        at, start, stop = run = self.alone.refined(candidate, 0)[0]
        stops = np.arange(start + 1, min(start + 3, stop) + 1)
        early = self.adjusted.contrast([start], stops, at, past_only=True)
        is_most = early.change / self.alone.change(run) > 0.5
        return bool((is_most & (early.z_scores(self.rule) > 4)).any())


class _Search:
    """Finds stretches round by round. The periods of each are left out of the later rounds."""

    def __init__(self, shares: Shares, rule: Rule, seasons: Seasons, reference: Shares | None):
        self._shares, self._rule, self._seasons, self._reference = shares, rule, seasons, reference
        self._has_rows = shares.rows > 0
        if reference is not None:
            self._has_rows &= reference.summed(-1).rows > 0
        self._is_normal = self._has_rows.copy()  # This marks the cells that are in no stretch.
        self._rises = np.zeros(shares.rows.shape)  # A rise that is no incident is the new normal.

    def stretches(self) -> Iterator[Stretch]:
        groups, slices, periods = self._is_normal.shape
        comparisons = groups * periods * max(math.log2(periods), 1)
        views = None
        for _ in range(_MOST_ROUNDS if slices > 1 else 0):
            adjusted, alone, _ = views = self._slice_views()
            critical = critical_z(comparisons * slices, adjusted.degrees_of_freedom)
            # If others fail later, an adjusted slice seems to recover, so `alone` overrides it.
            found = {
                candidate.at: (series, candidate)
                for series, holds in ((adjusted, views.moved_by_itself), (alone, views.moved_first))
                for candidate in filter(holds, series.candidates(critical))
            }
            for series, candidate in found.values():
                yield from self._take_out(series, candidate, candidate.at[1], critical)
            if not found:
                break
        for _ in range(_MOST_ROUNDS):
            whole = self._whole()
            critical = critical_z(comparisons, whole.degrees_of_freedom)
            candidates = whole.candidates(critical)
            for candidate in candidates:
                cause = None if views is None else self._causing_slice(whole, views, candidate)
                yield from self._take_out(whole, candidate, cause, critical)
            if not candidates:
                break

    def normal_periods(self, stretch: Stretch) -> Mask:
        cells = self._is_normal[stretch.group]
        return np.asarray(cells.any(0) if stretch.slice is None else cells[stretch.slice])

    def _normal(self) -> tuple[Shares, Floats]:
        """The cells that are in no stretch, and the usual share of each cell's slice."""
        shares = self._shares.times(self._is_normal)
        usual = self._reference or shares.times(self._rises == 0)
        return shares, shifted(usual.summed(-1).smoothed(), self._rises)

    def _slice_views(self) -> _SliceViews:
        shares, usual = self._normal()
        information = shares.rows * usual * (1 - usual)
        # These four are the sums over all other slices.
        hits, rows, usual_hits, their_information = (
            np.maximum(term.sum(1, keepdims=True) - term, 0)
            for term in (*shares, shares.rows * usual, information)
        )
        has_others = their_information > 1e-9 * information
        their_change = change_in_log_odds(hits / rows, usual_hits / rows, rows)
        expected = shifted(usual, np.where(has_others, their_change, 0))
        # The others' change is uncertain too, which is as if the slice had fewer rows.
        weight = np.where(has_others, their_information / (their_information + information), 0)
        # Where all slices have collapsed, a period says nothing about how they differ.
        weight *= np.minimum(expected * (1 - expected) / (usual * (1 - usual)), 1)
        settings = self._rule, self._seasons, self._reference
        alone = Series(shares, usual, *settings)
        # The others' incidents would pass for this slice's dispersion, if that had no cap.
        adjusted = Series(shares.times(weight), expected, *settings, 1.5 * alone.dispersion)
        return _SliceViews(adjusted, alone, self._rule)

    def _whole(self, without_slice: int | None = None) -> Series:
        shares, usual = self._normal()
        shares = shares.times(np.arange(usual.shape[1])[:, None] != without_slice)
        whole, usual_hits = shares.summed(1), (shares.rows * usual).sum(1, keepdims=True)
        expected = np.where(whole.rows > 0, usual_hits / whole.rows, 0.5)
        reference = None if self._reference is None else self._reference.summed(1)
        return Series(whole, expected, self._rule, self._seasons, reference)

    def _causing_slice(self, whole: Series, views: _SliceViews, candidate: Candidate) -> int | None:
        """The one slice without which the whole has hardly moved, if there is one."""
        (group, _), start, stop = candidate
        if len(left := np.flatnonzero(self._is_normal[group, :, start:stop].any(-1))) == 1:
            return int(left[0])
        z = views.adjusted.contrast([start], [stop]).z_scores(self._rule)[group, :, 0]
        for suspect in (-z).argsort()[:2].tolist():
            if (
                z[suspect] > 3
                and views.moved_by_itself(Candidate((group, suspect), start, stop))
                and self._whole(suspect).change(candidate) / whole.change(candidate) < 0.4
            ):
                return int(suspect)
        return None

    def _take_out(
        self, series: Series, candidate: Candidate, in_slice: int | None, critical: float
    ) -> Iterator[Stretch]:
        """Yields the candidate's stretches, and marks their cells as no longer normal."""
        group = candidate.at[0]
        cells = group, slice(None) if in_slice is None else slice(in_slice, in_slice + 1)
        runs = series.refined(candidate, critical)
        baseline = np.asarray(self._is_normal[cells].any(0))
        for _, start, stop in runs:
            baseline[start:stop] = False
        for run in runs:
            (_, start, stop), measured = run, run if series.z(run) else candidate
            change, evidence = series.change(measured), series.z(measured) / critical
            if change > 0 and not self._rule.reports_rises:
                self._rises[cells][:, start:stop] += change
                continue
            self._is_normal[cells][:, start:stop] = False
            others = baseline & (self._rule.is_quality | (np.arange(len(baseline)) < start))
            is_lasting = not self._has_rows[cells][:, stop:].any()
            yield Stretch(group, in_slice, start, stop, is_lasting, change, evidence, others)
