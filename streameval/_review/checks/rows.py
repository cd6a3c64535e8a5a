"""The checks for rows that stop coming, and for rows that came but did not count."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from streameval._metrics.ranking import Floats
from streameval._review.checks.placing import all_placed
from streameval._review.findings import Incident, When
from streameval._review.search.series import Rule
from streameval._review.search.shares import Shares
from streameval._review.search.stretches import find_stretches
from streameval._review.status import Status
from streameval._review.timeline import OTHER, Timeline, rows_by_slice

# Rows must fall by half. At a time of day or week that has not been seen, they must nearly stop.
_RULE = Rule(0.7, 0.2, least_in_a_new_season=2.8, fewest_rows=0)
# The search takes shares, so a count becomes the rare hits among this many times the largest count.
_TRIALS_PER_ROW = 1000
# A slice that should have had this many rows in the window, and has none, has gone silent.
_SURE_ROWS = 200
_MOST_LOST_SHARE = 0.01


def rows_stopped(
    timeline: Timeline, counts: Floats, complete_until: int | None
) -> Iterator[Incident]:
    """The stretches with under half the usual rows, of the periods that end by `complete_until`.

    Without that time, the last period counts only if it has about the usual rows.
    """
    # A slice cannot stop before it has begun, and the stream may have begun in mid-period.
    is_complete = counts.cumsum(-1) > 0
    is_complete[:, 0] = False
    if complete_until is not None:
        is_complete &= timeline.edges[1] <= complete_until
    elif (usual := np.median(counts[:, -8:], -1)).any():
        is_complete[:, -1] &= np.median(counts[usual > 0, -1] / usual[usual > 0]) > 0.85
    trials = _TRIALS_PER_ROW * counts.sum(0).max()
    found = find_stretches(Shares(counts, trials).times(is_complete[None]), _RULE, timeline.seasons)

    def per_period(at: int | None, periods: Any) -> float:
        return float((counts.sum(0) if at is None else counts[at])[periods].mean())

    for incident, stretch in all_placed(timeline, "rows_stopped", "rows", found):
        value = per_period(stretch.slice, slice(stretch.start, stretch.stop))
        expected = per_period(stretch.slice, stretch.baseline) if stretch.baseline.any() else 0
        if value < expected / 2:
            details = {"latest": per_period(stretch.slice, [stretch.stop - 1])}
            yield replace(incident, value=value, expected=expected, details=details)


def silent_window(status: Status, history: Timeline | None) -> Iterator[Incident]:
    """A window that has no rows at all, or none of a slice that its history has."""
    if status.window is None or (edges := status.window._edges(status.now)) is None:
        return
    (start, stop), (codec, state, _) = edges, status.arrived
    calendar = codec.calendar
    panes = [pane for number, pane in state.panes.items() if calendar.start(number) >= start]
    if not panes and state.latest is not None:
        first = calendar.start(calendar.number(state.latest) + 1)
        when = When(calendar, first, first, stop, calendar.length, is_lasting=True)
        yield Incident("rows_stopped", "rows", value=0, when=when, details={"newest": state.latest})
    if not panes or history is None or not history.slices or len(history.reports) < 2:
        return
    present = rows_by_slice(codec.inner.report(codec.inner.merge(panes)))
    # The slice must have had its share both yesterday and a week ago, or this may be its weekend.
    before = history.rows[:, [at for at in (-2, -8) if at >= -len(history.reports)]]
    expected = sum(pane.rows for pane in panes) * (before / np.maximum(before.sum(0), 1)).min(-1)
    when = When(calendar, start, start, stop, calendar.length, is_lasting=True, may_be_older=True)
    for at in np.flatnonzero(expected >= _SURE_ROWS):
        if (key := history.keys[at]) is not OTHER and key not in present and OTHER not in present:
            yield Incident("rows_stopped", "rows", key, value=0, when=when)


def rows_lost(status: Status, why_invalid: str) -> Iterator[Incident]:
    """Too many rows were invalid or late. `why_invalid` is the commonest reason, if it is known."""
    if status.window is None:
        invalid, rows = status.invalid_rows, status.invalid_rows + status.report.n
        if invalid > _MOST_LOST_SHARE * rows:
            details = {"reason": "bad", "count": invalid, "why": why_invalid}
            yield Incident("rows_lost", value=invalid / rows, expected=0, details=details)
        return
    codec, state, _ = status.arrived
    # Losses are under the pane in which they came, which a window with a delay has yet to reach.
    newest = max([*state.panes, *state.missed], default=0)
    newest = newest if status.now is None else max(newest, status.now // codec.step)
    recent = range(newest - codec._count + 1, newest + 1)
    lost = {number: count for number, count in state.missed.items() if number in recent}
    kept = {number: pane.rows for number, pane in state.panes.items() if number in recent}
    lossy = [number for number in lost if lost[number] > _MOST_LOST_SHARE * kept.get(number, 0)]
    count = sum(lost.values())
    share = count / (count + sum(kept.values()) or 1)
    invalid = sum(count for number, count in state.bad.items() if number in recent)
    # If no row was invalid or late, the missed ones are a saved join's predictions without a label.
    if lossy and share > _MOST_LOST_SHARE and (invalid or state.late):
        start, last, step = min(lossy) * codec.step, max(lossy) * codec.step, codec.step
        when = When(codec.calendar, start, last, last + step, step, max(lossy) >= newest - 1)
        reason = "bad" if 2 * invalid >= count else "late"
        details = {"reason": reason, "count": count, "why": why_invalid}
        yield Incident("rows_lost", value=share, expected=0, when=when, details=details)
