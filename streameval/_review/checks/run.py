"""Runs every check that applies to a status."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streameval._inputs.times import read_time
from streameval._inputs.zones import zone_named
from streameval._metrics.intervals import NoSquares
from streameval._reports.intervals import NoInterval
from streameval._reports.table import cached
from streameval._review.causes import one_per_cause
from streameval._review.checks import labels, rows
from streameval._review.checks.changes import changes
from streameval._review.checks.throughout import throughout
from streameval._review.checks.unchecked import Unchecked, blind_spots, missing_rows
from streameval._review.findings import Incident
from streameval._review.sentences import METRIC_NAMES
from streameval._review.status import Status
from streameval._review.timeline import Timeline
from streameval._wrappers.time_window import Window

# While under this share of the rows wait for a label, no class of any size can hide among them.
_FEW_AWAITED = 0.001


class CheckedTimeline(NamedTuple):
    """A timeline that the checks went over, from which a page can draw their evidence."""

    timeline: Timeline
    checked_for: tuple[str, ...]  # This has "rows", or some of "labels" and "scores".
    is_window: bool
    predictions: Any = None  # These are the rows that it would have if all had their labels.


class Checks:
    """The incidents of a status, with a record of what was checked and what was not."""

    def __init__(self, status: Status, why_invalid: str) -> None:
        self._status = status
        self.all_time = Timeline([status.report], status.frequency_weights)
        self.timelines: list[CheckedTimeline] = []
        self.measures: dict[str, None] = {}  # The keys name what was followed, in order.
        self.periods = 0  # This is the most periods with rows that any timeline has.
        found = [*labels.join_troubles(status), *rows.rows_lost(status, why_invalid)]
        found += self._check_row_counts()
        self.unchecked = list(missing_rows(status, self.all_time))
        try:
            of_metrics, example = list(self._check_metrics()), self.all_time.example
            default_label = None if status.rules is None else status.rules.default_label
            found += labels.blaming_dead_feeds(of_metrics, default_label, example)
            if status.report.n:
                kinds = {incident.kind for incident in found}
                self.unchecked += blind_spots(
                    status, self.all_time, self.reference, self.periods, kinds
                )
        except (NoSquares, NoInterval) as error:
            text = f"No metric was checked, since {getattr(error, 'reason', error)}"
            self.unchecked.append(Unchecked(text, is_gap=True))
        self.incidents = one_per_cause(found, self.all_time.slices)

    @cached
    def reference(self) -> Timeline | None:
        status = self._status
        if status.reference is None:
            return None
        if periods := status.reference_periods:
            panes = periods._calendar, periods._reporter, periods._states
            return Timeline.over(*panes, status.frequency_weights).at_threshold_of(self.all_time)
        return Timeline([status.reference], status.frequency_weights).at_threshold_of(self.all_time)

    @property
    def _awaited_share(self) -> float:
        """The predictions whose labels are not yet due, over the rows. It is 0 for a mere few."""
        status = self._status
        if status.stats is None or status.settles_late or status.window_has_delay:
            return 0
        is_many = status.missed and status.stats.pending >= _FEW_AWAITED * status.report.n
        return status.stats.pending / max(status.report.n, 1) if is_many else 0

    def _grids(
        self, snapshot: Any, only_covered: bool
    ) -> Iterator[tuple[Any, dict[int, Any], int | None]]:
        """For a window and for any periods: the aggregator, the panes, and the number after `now`.

        `only_covered` leaves out a window's panes that are still within its delay, or too old.
        """
        now, grids = self._status.now, [(snapshot.codec, snapshot.state)]
        if isinstance(snapshot.codec, Window) and snapshot.codec.past is not None:
            grids.append((snapshot.codec.past, snapshot.codec.past_of(snapshot.state)))
        for codec, state in grids:
            until = None if now is None else codec.calendar.number(now) + 1
            panes = dict(state.panes)
            if isinstance(codec, Window) and only_covered and panes:
                covered = codec.covered(
                    state, max(now or state.latest, codec.earliest_whole(state))
                )
                panes, until = {n: pane for n, pane in panes.items() if n in covered}, covered.stop
            if panes:
                yield codec, panes, until

    def _check_row_counts(self) -> Iterator[Incident]:
        status = self._status
        if not (status.window or status.history):
            return
        arrived, history, complete_until = status.arrived, None, status.now
        if status.window and complete_until is None:
            complete_until = arrived.state.latest
        if status.window and complete_until is not None and not status.stats:
            # Without a join, a delay says that the rows themselves come late.
            complete_until -= arrived.codec._delay
        for codec, panes, until in self._grids(arrived, only_covered=False):
            timeline = Timeline.over(codec.calendar, codec.inner, panes, until=until)
            history = history if codec is arrived.codec else timeline
            self.timelines.append(CheckedTimeline(timeline, ("rows",), isinstance(codec, Window)))
            if len(timeline.reports) > 2:
                self.measures["row counts"] = None
                # A file's predictions that have no label have come all the same.
                counts = labels.predictions_in(timeline, None, status.missed_in)
                yield from rows.rows_stopped(timeline, counts, complete_until)
        yield from rows.silent_window(status, history)

    def _check_metrics(self) -> Iterator[Incident]:
        status, reference = self._status, self.reference
        if status.has_labels and status.report.n:
            for incident in throughout(self.all_time, reference):
                # The labels of one class often come first, so the other's may be on their way.
                if incident.kind != "one_class" or not self._awaited_share:
                    yield incident
            if status.missed_in and not status.history:
                predictions = labels.predictions_in(self.all_time, None, status.missed_in)
                yield from labels.labels_stopped(self.all_time, predictions, np.array([True]))
        # Drift is looked for in the newest scores, which are those that need no label.
        checked_for = ("labels",) if status.has_labels else ()
        if status.unlabelled_source is None:
            yield from self._check_over_time(status.fed, (*checked_for, "scores"))
        else:
            yield from self._check_over_time(status.fed, checked_for)
            yield from self._check_over_time(status.unlabelled_source, ("scores",))

    def _check_over_time(self, source: Any, checked_for: tuple[str, ...]) -> Iterator[Incident]:
        status, skipped = self._status, () if "scores" in checked_for else ("psi", "predicted_rate")
        for timeline, predicted, is_window in self._timelines_of(source):
            measures = [measure for measure in timeline.measures if measure not in skipped]
            if self.reference is not None or len(timeline.reports) > 1:
                self.measures |= dict.fromkeys(METRIC_NAMES.get(key, key) for key in measures)
            awaited = predictions = None
            if "labels" in checked_for and timeline.calendar and (predicted or status.missed_in):
                self.measures["labels"] = None
                predictions = labels.predictions_in(timeline, predicted, status.missed_in)
                is_due = timeline.edges[1] <= status.labels_due
                yield from labels.labels_stopped(timeline, predictions, is_due)
                if predicted:
                    yield from labels.unlabelled_slices(timeline, predicted, status.labels_due)
                if not status.settles_late:
                    awaited = labels.AwaitedLabels.of(timeline, predictions, is_due)
            elif "labels" in checked_for and self._awaited_share:
                predictions = timeline.rows * (1 + self._awaited_share)
                awaited = labels.AwaitedLabels.of(timeline, predictions, np.array([False]))
            if timeline.calendar is not None:
                self.periods = max(self.periods, timeline.filled_periods)
                self.timelines.append(
                    CheckedTimeline(timeline, checked_for, is_window, predictions)
                )
            yield from changes(timeline, measures, self.reference, awaited)

    def _timelines_of(self, source: Any) -> Iterator[tuple[Timeline, Timeline | None, bool]]:
        """Each timeline of an accumulator, that of its predictions, and whether it is a window."""
        status, snapshot, is_fed = self._status, source._snapshot(), source is self._status.fed
        weights = status.frequency_weights
        if not hasattr(snapshot.codec, "calendar"):
            timeline = self.all_time if is_fed else Timeline([status.unlabelled], weights)
            if timeline.reports[0].n:
                yield timeline, None, False
            return
        arrivals = self._grids(status.predictions, True) if status.predictions and is_fed else ()
        predictions = {type(codec): (codec, panes) for codec, panes, _ in arrivals}
        for codec, panes, _ in self._grids(snapshot, only_covered=True):
            # The timeline must reach the last predictions, even if none of those has its label.
            if type(codec) in predictions:
                counter, counts = predictions[type(codec)]
                predicted = Timeline.over(counter.calendar, counter.inner, counts, step=1)
                until: int | None = max(counts) + 1
            else:
                predicted, until = None, self._after_last_unlabelled()
            timeline = Timeline.over(codec.calendar, codec.inner, panes, weights, until)
            yield timeline, predicted, isinstance(codec, Window)

    def _after_last_unlabelled(self) -> int | None:
        """The number after the last period in which a file's predictions had no label."""
        names = {key.split("/")[1] for key in self._status.missed_in if key.startswith("period/")}
        calendar = self._status.fed._codec.calendar
        zone = zone_named(calendar.timezone)
        return max((calendar.number(read_time("", name, zone)) + 1 for name in names), default=None)
