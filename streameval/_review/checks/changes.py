"""The checks for what has changed: over time, and since a reference."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from streameval._reports.binary import BinaryReport
from streameval._reports.class_distribution import scores_in
from streameval._reports.distribution import scores_of
from streameval._reports.matrix import MatrixReport
from streameval._review.causes import begin_together
from streameval._review.checks.labels import AwaitedLabels
from streameval._review.checks.placing import all_placed, placed
from streameval._review.findings import Incident, When
from streameval._review.search.series import Rule
from streameval._review.search.shares import Shares, log_odds
from streameval._review.search.stretches import Stretch, find_stretches
from streameval._review.timeline import Timeline
from streameval._review.values import commonest_mistake, metric_of

# Sizes are in log-odds. 0.15 is a fall of AUC from 0.85 to 0.83, and 0.4 half as many again.
_RULES = {
    "roc_auc": Rule(0.15, 0.12, is_quality=True, fewest_rows=20),
    "recall": Rule(0.25, 0.15, is_quality=True),
    "accuracy": Rule(0.2, 0.15, is_quality=True, least_in_a_new_season=0.5),
    "precision": Rule(0.4, 0.2, is_quality=True, least_in_a_new_season=1.1),
    # A base rate wanders by itself, so like the number of rows it must about double or halve.
    "observed_rate": Rule(0.7, 0.2, reports_rises=True, least_in_a_new_season=1.1),
    "predicted_rate": Rule(0.5, 0.2, reports_rises=True, least_in_a_new_season=1.1),
    "psi": Rule(0.4, 0.15, reports_rises=True, least_in_a_new_season=1.1),
}
_KINDS = {"observed_rate": "base_rate", "predicted_rate": "drift", "psi": "drift"}
# Near 0 or 1, a large change in the odds is still no fall that anyone would notice.
_LEAST_FALL = 0.005
LEAST_PSI = 0.1
_LEAST_BELOW_ESTIMATE, _LEAST_CALIBRATION_CHANGE = 0.02, 0.02
# Past this many counts, classes are followed in all slices together.
_MOST_COUNTS = 2_000_000


def changes(
    timeline: Timeline,
    measures: Sequence[str],
    reference: Timeline | None,
    awaited: AwaitedLabels | None,
) -> Iterator[Incident]:
    """Compares the periods with each other, and then with any reference."""
    if timeline.rows.size * len(timeline.labels) > _MOST_COUNTS and timeline.slices:
        if "accuracy" in measures:
            yield from _Comparison(timeline, awaited).incidents("accuracy")
        timeline = timeline.without_slices()
    has_periods = len(timeline.reports) > 1
    comparisons = [_Comparison(timeline, awaited, reference)] if has_periods else []
    if reference is not None:
        sides = [timeline, reference]
        if None in (*timeline.keys, *reference.keys):
            # Slices differ by nature, so none can be compared with the other side's whole.
            sides = [side if None in side.keys else side.without_slices() for side in sides]
        comparisons.append(_Comparison(sides[0], awaited, reference, against=sides[1]))
    for comparison in comparisons:
        found = [incident for measure in measures for incident in comparison.incidents(measure)]
        yield from _without_many_recalls(found, len(timeline.labels))
    # A flood of rows in a hard slice lowers the whole, though no slice is worse than before.
    measure = "accuracy" if "accuracy" in measures else "recall"
    if timeline.slices > 1 and has_periods and measure in measures:
        pooled = _Comparison(timeline.without_slices(), awaited, reference)
        for incident in pooled.incidents(measure):
            yield incident.with_details(is_of_the_mix=True)


@dataclass(frozen=True)
class _Comparison:
    """Compares a timeline with `against`, or without that with its own other periods."""

    timeline: Timeline
    awaited: AwaitedLabels | None
    reference: Timeline | None = None  # This gives estimates, whatever the comparison is with.
    against: Timeline | None = None

    def incidents(self, measure: str) -> list[Incident]:
        timeline, against = self.timeline, self.against
        if against is None:
            shares, earlier = timeline.shares(measure), None
        elif measure not in against.measures or (
            measure == "psi" and {*against.labels} != {*timeline.labels}
        ):
            return []
        else:
            shares, earlier = _comparable_shares(timeline, against, measure)
        if self.awaited is not None:
            shares = shares.times(~self.awaited.spoil(measure))
        found = _united(find_stretches(shares, _RULES[measure], timeline.seasons, earlier), measure)
        located = all_placed(timeline, self._kind(measure), measure, found)
        return list(filter(None, (self._incident(measure, stretch) for _, stretch in located)))

    def _kind(self, measure: str) -> str:
        return _KINDS.get(measure, "fall" if self.against is None else "below_reference")

    def _incident(self, measure: str, stretch: Stretch) -> Incident | None:
        incident = self._measured(measure, stretch)
        return incident and replace(incident, redated=partial(self._redated, measure, stretch))

    def _redated(self, measure: str, stretch: Stretch, when: When) -> Incident | None:
        starts, stops = self.timeline.edges
        start = int(stops.searchsorted(when.start, "right"))
        stop = stretch.stop if when.is_lasting else int(starts.searchsorted(when.stop))
        baseline = stretch.baseline.copy()
        baseline[start:stop] = False
        moved = stretch._replace(start=start, stop=stop, baseline=baseline)
        return self._incident(measure, moved) if start < stop else None

    def _measured(self, measure: str, stretch: Stretch) -> Incident | None:
        """The incident with the exact values of its rows, or None if by those it is too small."""
        timeline, against = self.timeline, self.against
        incident = placed(timeline, self._kind(measure), measure, stretch)
        key, direction = incident.slice, np.sign(stretch.change)
        now = timeline.merged(key, slice(stretch.start, stretch.stop))
        before = against.counterpart(key) if against else timeline.merged(key, stretch.baseline)
        reference = self.reference.counterpart(key) if self.reference else None
        if not (now.n and before is not None and before.n):
            return None
        incident = incident.with_details(has_reference=against is not None)
        if measure in ("recall", "precision", "psi") and _ranks_worse(now, before):
            # Once the stretch is known, its AUC needs less evidence than a search for one does.
            incident = incident.with_details(found_by=measure)
            measure, direction = "roc_auc", -1
            incident = replace(incident, kind=self._kind(measure), metric=measure)
        if measure == "psi":
            drift = _as_drift(incident, now, before)
            return drift and _with_estimate(drift, now, reference)

        rule = _RULES[measure]
        value, expected = (metric_of(report, measure, incident.label) for report in (now, before))
        if rule.is_quality and not expected - value >= _LEAST_FALL:
            return None
        usual = [expected]
        # First periods that were as the reference is are normal, whatever came after them.
        if reference and incident.when and incident.when.may_be_older:
            in_reference = metric_of(reference, measure, incident.label)
            usual += [] if math.isnan(in_reference) else [in_reference]
        odds = log_odds(np.clip([value, *usual], 1e-9, 1 - 1e-9))
        if not ((odds[0] - odds[1:]) * direction > rule.least_change / 2).all():
            return None
        # A shift of the scores lowers recall or precision, but raises the other.
        may_be_a_trade = measure in ("recall", "precision") and value > expected / 10
        incident = replace(incident, value=value, expected=expected).with_details(
            is_surely_worse=not may_be_a_trade or _worse_calibration(now, before) is not None
        )
        if measure == "recall" and isinstance(now, MatrixReport):
            return incident.with_details(mistaken_for=commonest_mistake(now, incident.label))
        return _with_estimate(incident, now, reference) if measure == "roc_auc" else incident


def _comparable_shares(
    timeline: Timeline, reference: Timeline, measure: str
) -> tuple[Shares, Shares]:
    """The timeline's shares, and the reference's with the same classes, slices and weighting."""
    # Whatever the reference lacks points to the last entry, which is padded with zeros.
    slices = [-1 if at is None else at for at in reference.places_of(timeline.keys)]
    places = {name: at for at, name in enumerate(reference.labels)}
    classes = [places.get(name, -1) for name in timeline.labels]
    groups = slice(-1) if measure in ("psi", "accuracy") else classes

    def aligned(table: Any) -> Any:
        return np.pad(table, [(0, 1), (0, 1), (0, 0)])[groups][:, slices]

    earlier = Shares(*map(aligned, reference.shares(measure)))
    if measure == "psi":
        return timeline.above(aligned(reference.quantiles.T[..., None])[..., 0].T), earlier
    if measure == "roc_auc":
        return timeline.shares(measure), earlier
    # The reference may be weighted in another way, so its masses are divided by the timeline's
    # weights. They are then scaled, so that neither side has more effective rows than it had.
    masses = map(aligned, reference.masses(measure))
    hits, misses = map(np.divide, masses, timeline.row_weights(measure))
    with np.errstate(all="ignore"):
        of_hits, of_misses = (
            np.where(new.sum(-1) > 0, old.sum(-1) / new.sum(-1), np.inf)
            for old, new in ((earlier.hits, hits), (earlier.rows - earlier.hits, misses))
        )
    scale = np.minimum(of_hits, of_misses)[..., None]
    scaled = Shares(hits, hits + misses).times(np.where(np.isfinite(scale), scale, 0))
    return timeline.shares(measure), scaled


def _united(found: Sequence[Stretch], measure: str) -> list[Stretch]:
    """Stretches of one slice and class that touch become one, as do those of several quantiles."""
    united: dict[Any, list[Stretch]] = {}
    for new in sorted(found, key=lambda stretch: -stretch.evidence):
        kept = united.setdefault((0 if measure == "psi" else new.group, new.slice), [])
        touching = (
            at for at, old in enumerate(kept) if old.start <= new.stop and new.start <= old.stop
        )
        if (at := next(touching, None)) is None or (
            kept[at].change * new.change < 0 and measure != "psi"
        ):
            kept.append(new)
        elif (old := kept[at]).group == new.group:  # The clearest quantile knows the edges best.
            kept[at] = old._replace(
                start=min(old.start, new.start),
                stop=max(old.stop, new.stop),
                is_lasting=old.is_lasting or new.is_lasting,
                baseline=old.baseline & new.baseline,
            )
    return [stretch for kept in united.values() for stretch in kept]


def _without_many_recalls(found: list[Incident], classes: int) -> list[Incident]:
    """If all classes fall together, or more than two, the fall in accuracy stands for them all."""
    for accuracy in [incident for incident in found if incident.metric == "accuracy"]:
        recalls = [it for it in found if it.metric == "recall" and it.slice == accuracy.slice]
        together = [recall for recall in recalls if begin_together(accuracy, recall)]
        if len(together) > min(2, classes - 1):
            found = [incident for incident in found if incident not in together]
    return found


def _are_binary_with(metric: str, *reports: Any) -> bool:
    return all(isinstance(report, BinaryReport) and hasattr(report, metric) for report in reports)


def _ranks_worse(now: Any, before: Any) -> bool:
    """Whether there are clearly half as many pairs again in the wrong order."""
    return (
        _are_binary_with("roc_auc", now, before)
        and 1 - now.roc_auc > 1.5 * (1 - before.roc_auc) + _LEAST_FALL
        and now.difference(before, "roc_auc").p_value < 1e-4
    )


def _worse_calibration(now: Any, before: Any) -> tuple[float, float] | None:
    """The two calibration errors, if the scores have clearly become worse as probabilities."""
    if not _are_binary_with("brier", now, before):
        return None
    error, earlier = now.calibration_error(), before.calibration_error()
    rate = metric_of(now, "observed_rate")
    by_sampling = 3 * math.sqrt(rate * (1 - rate) / now._effective_rows(now._are_frequencies))
    is_worse = error - earlier > max(by_sampling, min(_LEAST_CALIBRATION_CHANGE, rate / 2))
    return (error, earlier) if is_worse else None


def _as_drift(incident: Incident, now: Any, before: Any) -> Incident | None:
    """The incident with its PSI, if that is large. Of several classes, it is the largest."""
    scores = scores_in(now)
    if hasattr(scores, "classes"):
        classes = scores.per_class.items()
        psi, label = max((part.psi(before.per_class[name]), name) for name, part in classes)
    else:
        psi, label = scores.psi(before), None
    if not psi >= LEAST_PSI:
        return None
    flagged = [getattr(report, "predicted_rate", None) for report in (now, before)]
    incident = replace(incident, label=label).with_details(psi=psi, flagged=flagged)
    if errors := _worse_calibration(now, before):
        return incident.recast("calibration", "calibration_error", *errors)
    return replace(incident, value=psi, expected=0.0)


def _with_estimate(incident: Incident, now: Any, reference: Any) -> Incident:
    """The scores alone say what AUC to expect. If the labels fall short, their meaning changed."""
    if not _are_binary_with("roc_auc", reference):
        return incident
    estimate = scores_of(now).estimate(reference).roc_auc
    incident = incident.with_details(estimate=estimate, reference=reference.roc_auc)
    auc = getattr(now, "roc_auc", math.nan)
    is_far_below = min(estimate, reference.roc_auc) - auc > _LEAST_BELOW_ESTIMATE
    if is_far_below and now.interval("roc_auc", 0.9999).high < estimate:
        expected = reference.roc_auc if incident.metric == "roc_auc" else estimate
        return incident.recast("below_estimate", "roc_auc", auc, expected)
    return incident
