"""The checks for labels that stop coming, or that never meet their predictions."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streameval._metrics.ranking import Floats
from streameval._reports.matrix import MatrixReport
from streameval._reports.table import key_of
from streameval._review.causes import begin_together
from streameval._review.checks.placing import all_placed
from streameval._review.findings import Incident
from streameval._review.search.series import Rule
from streameval._review.search.shares import Mask, Shares, low_outliers
from streameval._review.search.stretches import find_stretches
from streameval._review.status import LEAST_COVERAGE, Status
from streameval._review.timeline import OTHER, Timeline

_RULE = Rule(0.7, 0.2, is_quality=True)
# Coverage is often 0 or 1, which have no log-odds, so it is squeezed this far in from both ends.
_MARGIN = 0.1
# If a slice should have had this many labels and has none, that is no accident.
SURE_LABELS = 30
_MOST_UNMATCHED_PER_MATCH, _FEWEST_EVENTS = 0.25, 10
# Under a default label, labels have stopped if the other labels fall to this share of the usual.
_DEAD_FEED = 0.2


def predictions_in(
    labelled: Timeline, predicted: Timeline | None, missed_in: Mapping[str, int]
) -> Floats:
    """How many rows each slice and period would have, if every prediction had its label.

    A join knows that from `predicted`, and a command that read a file of labels from `missed_in`.
    """
    rows, calendar, step = np.zeros(labelled.rows.shape), labelled.calendar, labelled.step
    if predicted is not None:
        periods = {number: at for at, number in enumerate(labelled.numbers)}
        slices = {key: at for at, key in enumerate(labelled.keys)}
        for key, counts in zip(predicted.keys, predicted.rows.tolist(), strict=True):
            for number, count in zip(predicted.numbers, counts, strict=True):
                if key in slices and (period := periods.get(number - number % step)) is not None:
                    rows[slices[key], period] += count
        return np.maximum(rows, labelled.rows)
    for period, first in enumerate(labelled.numbers if missed_in else ()):
        names = [f"period/{calendar.name(first + n)}/" for n in range(step)] if calendar else [""]
        for at, key in enumerate(labelled.keys):
            in_slice = "" if key is None else f"slice/{key_of(key)}/"
            rows[at, period] = sum(missed_in.get(name + in_slice, 0) for name in names)
    return rows + labelled.rows


class AwaitedLabels(NamedTuple):
    """The periods whose labels are not yet due, and of which too many are missing to judge by."""

    some: Mask  # Enough are missing to change the base rate.
    most: Mask

    @classmethod
    def of(cls, labelled: Timeline, predictions: Floats, is_due: Mask) -> "AwaitedLabels":
        with np.errstate(all="ignore"):
            coverage = np.nan_to_num(labelled.rows.sum(0) / predictions.sum(0))
        usual = np.median(coverage[is_due]) if is_due.sum() > 2 else 1
        positives, negatives = (side[0].sum() for side in labelled.masses("observed_rate"))
        rarer = min(positives, negatives) / (positives + negatives or 1)
        return cls(*(~is_due & (coverage < usual * (1 - share)) for share in (rarer / 4, 0.5)))

    def spoil(self, measure: str) -> Mask:
        """The first labels are often of one class, which matters less to AUC and recall."""
        return self.most if measure in ("roc_auc", "recall") else self.some


def labels_stopped(labelled: Timeline, predictions: Floats, is_due: Mask) -> Iterator[Incident]:
    """Where the share of predictions that have a label has fallen, or is far below the rest's."""
    rows, predictions = labelled.rows * is_due, predictions * is_due
    hits = _MARGIN * predictions + (1 - 2 * _MARGIN) * rows
    found = find_stretches(Shares(hits[None], predictions[None]), _RULE, labelled.seasons)

    def coverage(at: int | None, periods: Any = slice(None)) -> float:
        cells = slice(None) if at is None else at, periods
        return float(rows[cells].sum() / max(predictions[cells].sum(), 1))

    for incident, stretch in all_placed(labelled, "labels_stopped", "coverage", found):
        value = coverage(stretch.slice, slice(stretch.start, stretch.stop))
        if value < LEAST_COVERAGE * (expected := coverage(stretch.slice, stretch.baseline)):
            yield replace(incident, value=value, expected=expected)
    for at in low_outliers(Shares(hits.sum(-1), predictions.sum(-1)), _RULE.least_change):
        value, expected = coverage(at), coverage(None)
        if value < expected / 2 and (key := labelled.keys[at]) is not OTHER:
            yield Incident("labels_stopped", "coverage", key, None, value, expected)


def unlabelled_slices(labelled: Timeline, predicted: Timeline, due: int) -> Iterator[Incident]:
    """Slices that have no row at all, though the others' labels have come."""
    due_counts = (predicted.rows * (predicted.edges[1] <= due)).sum(-1)
    has_rows = np.array([key in labelled.keys for key in predicted.keys])
    usual = min(labelled.rows.sum() / max(predicted.rows[has_rows].sum(), 1), 1)
    for at in np.flatnonzero(~has_rows & (due_counts * usual >= SURE_LABELS)):
        if predicted.keys[at] not in (None, OTHER) and OTHER not in labelled.keys:
            yield Incident("labels_stopped", "coverage", predicted.keys[at], None, 0.0, usual)


def join_troubles(status: Status) -> Iterator[Incident]:
    """Evicted predictions, labels that meet none, and a join that gets no labels at all.

    The join's counts never fall. So a window goes by what waits now, and its alarms can end.
    """
    if (stats := status.stats) is None or (rules := status.rules) is None:
        return
    is_window = status.window is not None
    # A window that lacks more rows than all other causes explain has lost some to evictions.
    is_recent = status.missed > stats.expired + stats.pending + status.invalid_rows
    is_evicting = stats.pending >= rules.max_pending * 0.9 or is_recent or not is_window
    if evicted := stats.evicted if is_evicting else 0:
        details = {"reason": "evicted", "count": evicted}
        yield Incident("rows_lost", value=evicted, expected=0, details=details)

    unmatched, matched = stats.unmatched_labels, float(stats.matched)
    if is_window:
        predictions = stats.matched + stats.pending + stats.expired + stats.evicted
        recent = _predictions_within(status, rules.max_wait)
        unmatched, matched = status.waiting_labels, matched * min(recent / max(predictions, 1), 1)
    # The label of an evicted prediction meets none, which is reported above.
    if unmatched - evicted >= max(_FEWEST_EVENTS, _MOST_UNMATCHED_PER_MATCH * matched):
        share = unmatched / (unmatched + matched)
        details = {"count": unmatched, "are_recent": is_window}
        yield Incident("unmatched_labels", value=share, expected=0, details=details)

    has_no_labels = stats.expired >= _FEWEST_EVENTS and not stats.matched
    if is_window and status.arrivals and status.arrivals.rows >= _FEWEST_EVENTS:
        are_due = status.window_has_delay or stats.expired > 0
        has_no_labels |= are_due and not status.report.n and not rules.settles_late
    if has_no_labels:
        yield Incident("labels_stopped", "coverage", value=0.0)


def _predictions_within(status: Status, span: int) -> float:
    """About how many predictions were made in that last span, going by the panes that are held."""
    codec, state, _ = status.arrived
    if state.latest is None:
        return 0
    first = max((state.latest - span) // codec.step, codec.first_kept(state))
    rows = sum(pane.rows for number, pane in state.panes.items() if number >= first)
    return float(rows * span / max(state.latest - first * codec.step, min(span, codec.step)))


def blaming_dead_feeds(found: list[Incident], default_label: Any, example: Any) -> list[Incident]:
    """Where nearly all rows have the default label, the labels are at fault and not the model.

    Such a change of the base rate becomes a `labels_stopped`, and the falls that began with it go.
    """

    def is_dead_feed(incident: Incident) -> bool:
        if default_label is None or incident.metric != "observed_rate":
            return False
        if isinstance(example, MatrixReport) and incident.label != default_label:
            return False
        # These become the shares of the rows that do not have the default.
        value, expected = incident.value, incident.expected
        if value > 0.5:
            value, expected = 1 - value, 1 - expected
        return not value or value < _DEAD_FEED * expected

    dead = {it: replace(it, kind="labels_stopped") for it in found if is_dead_feed(it)}
    return [
        dead.get(incident, incident)
        for incident in found
        if incident in dead
        or incident.kind in ("labels_stopped", "drift")
        or not any(
            it.slice in (None, incident.slice) and begin_together(it, incident) for it in dead
        )
    ]
