"""All that a monitor knows at one moment. The exporter, the command and its page read this."""

import math
from collections.abc import Container, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from streameval._accumulators.base import Accumulator
from streameval._accumulators.buffer import Snapshot
from streameval._accumulators.loading import accumulator_of
from streameval._core.constants import NO_TIME
from streameval._inputs.column import shown
from streameval._inputs.times import EARLIEST, LATEST
from streameval._join.arrivals import Arrivals
from streameval._join.label_join import LabelJoin
from streameval._join.matching import JoinStats, Rules
from streameval._join.merging import labelled_and_not, with_unlabelled
from streameval._metrics.bounds import Bounds
from streameval._metrics.counts import ratio
from streameval._reports.binary import BinaryReport
from streameval._reports.class_distribution import (
    ClassDistributionReport,
    require_same_classes,
    scores_in,
)
from streameval._reports.columns import MultilabelReport
from streameval._reports.distribution import (
    DRIFTS,
    DistributionReport,
    Unlabelled,
    require_same_logits,
)
from streameval._reports.grouped import ungrouped
from streameval._reports.matrix import MatrixReport, MulticlassReport
from streameval._reports.periods import PeriodsReport
from streameval._reports.sliced import SlicedReport, model_of
from streameval._reports.table import cached, key_of, keys_of_view, under, value_at, why_lacking
from streameval._wrappers.panes import PaneState
from streameval._wrappers.periods import Periods
from streameval._wrappers.time_window import TimeWindow, Window

# Under this share of the rows, the metrics are in doubt, and gates fail.
LEAST_COVERAGE = 0.8
# These metrics can be estimated from the scores and a reference, before any labels come.
ESTIMATED = ("roc_auc", "average_precision", "accuracy", "precision", "recall", "f1")
_ESTIMATED_OF_CLASSES = ("macro/roc_auc", "accuracy", "macro/f1")
# A report can be compared with a reference of the same one of these kinds.
_COMPARABLE = (
    BinaryReport | DistributionReport,
    MatrixReport | ClassDistributionReport,
    MultilabelReport,
)


class Scope(NamedTuple):
    """All rows, or one slice. Each part is None where the monitor has no such thing."""

    kind: str  # This is "overall", "slice" or "other".
    key: Any
    report: Any
    unlabelled: Any = None
    reference: Any = None
    predictions: int | None = None  # So many were made in the time that `report` covers.
    coverage: float | None = None  # This is the rows counted, over all that should have been.

    @property
    def rows(self) -> int:
        return 0 if self.report is None else int(self.report.n)

    @property
    def scores(self) -> Any:
        """The newest scores that there are, with labels or without."""
        return scores_in(model_of(self.report)) if self.unlabelled is None else self.unlabelled

    def values(self) -> dict[str, float]:
        """The values that the report lacks: coverage, scores without labels, drift, estimates."""
        counts = {"predictions": self.predictions, "coverage": self.coverage}
        values = {key: value for key, value in counts.items() if value is not None}
        if (grouped := getattr(self.report, "_grouped", None)) is not None:
            values |= grouped._group_values()
        if self.unlabelled is not None:
            values["unlabelled/n"] = self.unlabelled.n
            for prefix, part in _with_classes(self.unlabelled).items():
                if summary := summary_of_scores(part):
                    summary |= under("mean_bounds", part.mean_bounds._asdict())
                    values |= under(f"{prefix}unlabelled", summary)
        earlier = scores_in(self.reference)
        if earlier is None or (scores := self.scores) is None:
            return values
        parts, references = _with_classes(scores), _with_classes(self.reference)
        if parts.keys() != references.keys():
            return values
        for prefix, part in parts.items():
            values |= under(f"{prefix}drift", _drift(part, references[prefix], bool(earlier.n)))
        return values | under("estimate", self._estimates(scores))

    def _estimates(self, scores: Any) -> dict[str, float]:
        keys: Sequence[str] = ()
        if isinstance(self.reference, BinaryReport):
            keys = [key for key in ESTIMATED if not why_lacking(scores, key)]
        elif isinstance(self.reference, MulticlassReport):
            # A state with labels does not keep which of a class's scores won their rows.
            keys = _ESTIMATED_OF_CLASSES[: 1 if self.unlabelled is None else None]
        if not (keys and self.reference.n):
            return dict.fromkeys(keys, math.nan)
        expected = scores.estimate(self.reference)
        return {key: value_at(expected, key) for key in keys}


def summary_of_scores(unlabelled: Any) -> dict[str, float]:
    return {key: getattr(unlabelled, key) for key in keys_of_view(unlabelled, "share", "finer")}


def predictions_by_key(arrivals: Arrivals) -> dict[Any, int]:
    """A join's counts of predictions, under the keys that the slices have in a report."""
    return {
        tuple(dict(key).values()) if type(key) is tuple else key: count
        for key, count in arrivals.by_key.items()
    }


def main_estimates(values: Container[str]) -> list[str]:
    """The few metrics whose estimates are printed, of those that a scope's values have."""
    is_binary = "estimate/roc_auc" in values
    keys = ("roc_auc", "precision", "recall") if is_binary else _ESTIMATED_OF_CLASSES
    return [key for key in keys if f"estimate/{key}" in values]


def _with_classes(report: Any) -> dict[str, Any]:
    """The report and each of its classes, by the prefix of their keys."""
    classes = getattr(report, "per_class", {})
    return {"": report} | {f"class/{key_of(name)}/": part for name, part in classes.items()}


def _drift(scores: Any, reference: Any, is_known: bool) -> dict[str, float]:
    values = {}
    for key in DRIFTS:
        bounds = scores._drift_bounds(key, reference) if is_known else Bounds(math.nan, math.nan)
        values[key] = scores._drift(key, reference) if bounds.low < bounds.high else bounds.low
        values |= under(f"{key}_bounds", bounds._asdict())
    return values


class Observed:
    """What is known of one stretch of time: its rows, its predictions, and the rows it lacks."""

    def __init__(
        self,
        report: Any,
        unlabelled: Any,
        arrivals: Arrivals | None,
        reference: Any,
        coverage: float | None,
    ) -> None:
        self.report, self.unlabelled, self.arrivals = report, unlabelled, arrivals
        self.reference, self._coverage = reference, coverage
        if isinstance(model_of(getattr(report, "other", report)), Unlabelled):
            self.unlabelled = report

    @property
    def has_labels(self) -> bool:
        return self.report is not self.unlabelled

    @property
    def key_columns(self) -> Sequence[str]:
        """If the keys are tuples, these name their entries."""
        reports = map(_slices, (self.report, self.unlabelled))
        return next(filter(None, (getattr(report, "_columns", ()) for report in reports)), ())

    @cached
    def scopes(self) -> list[Scope]:
        """The scope of all rows, and then those of any slices."""
        report = self.report if self.has_labels else None
        whole, unlabelled, reference = (
            getattr(part, "overall", part) for part in (report, self.unlabelled, self.reference)
        )
        predictions = self.arrivals and self.arrivals.rows
        scopes = [
            Scope(
                "overall", None, whole, unlabelled, model_of(reference), predictions, self._coverage
            )
        ]
        if isinstance(self.report, SlicedReport):
            scopes += [Scope("other", None, report.other)] if report is not None else []
            scopes += self._slice_scopes(report)
        return scopes

    def _slice_scopes(self, report: Any) -> Iterator[Scope]:
        labelled, unlabelled = _slices(report), _slices(self.unlabelled)
        references = {key_of(key): model_of(part) for key, part in _slices(self.reference).items()}
        predictions = predictions_by_key(self.arrivals) if self.arrivals else {}
        # A slice that the reference lacks has no drift to show, since slices differ by nature.
        no_reference = (
            _no_rows(self.reference) if isinstance(self.reference, SlicedReport) else None
        )
        no_scores = _no_rows(self.unlabelled) if _has_every_slice(self.unlabelled) else None
        for key in sorted({*labelled, *unlabelled, *predictions}):
            scores, reference = (
                unlabelled.get(key, no_scores),
                references.get(key_of(key), no_reference),
            )
            scope = Scope("slice", key, labelled.get(key), scores, reference)
            # Some saved joins have no counts of predictions. And past `max_slices`, a slice's rows
            # may be in `other`, so that its coverage is unknown.
            if self.arrivals and (
                key in predictions if key in labelled else _has_every_slice(report)
            ):
                count = predictions.get(key, 0)
                coverage = ratio(scope.rows, max(count, scope.rows))
                scope = scope._replace(predictions=count, coverage=coverage)
            yield scope

    def values(self) -> dict[str, float]:
        """The values of all scopes, under keys that go with those of the report's `to_dict`."""
        values: dict[str, float] = {}
        for scope in self.scopes:
            if not isinstance(self.report, SlicedReport):
                return values | scope.values()
            prefix = f"slice/{key_of(scope.key)}" if scope.kind == "slice" else scope.kind
            values |= under(prefix, scope.values())
        return values


class Status(Observed):
    """An accumulator or a join, read at `now`, or if that is None at the stream's latest time.

    Attributes:
        fed: The accumulator that has the rows. Of a join, it is the one inside.
        report: The report of `fed`. Of `Periods`, it is that of all periods together.
        window: `fed`, if that is a `TimeWindow`.
        history: The `Periods` that `fed` is, or that it keeps beside its window.
        missed: The rows that should have counted and did not, for whatever reason.
        stats: A join's counts. Without a join, this and the next three are None.
        rules: A join's settings.
        unlabelled_source: The accumulator to which a join gives each prediction at once.
        predictions: A join's count of predictions in each pane, if `fed` has panes.
    """

    def __init__(
        self,
        accumulator: Any,
        now: int | None,
        reference: Any = None,
        missed: int = 0,
        frequency_weights: bool = False,
        missed_in: Mapping[str, int] = {},
    ) -> None:
        """`missed` counts rows that should have counted, but that the accumulator never saw.

        `missed_in` has those of them that had no label, by the prefix of their slice or period.
        """
        accumulator = _ungrouped(accumulator)
        self.missed_in, self.invalid_rows = missed_in, missed - missed_in.get("", 0)
        self.reference_periods = reference if isinstance(reference, PeriodsReport) else None
        reference = reference if self.reference_periods is None else reference.overall
        self.rules: Rules | None = None
        self.waiting_labels = 0
        self.frequency_weights, self.has_default_label = frequency_weights, False
        self.stats: JoinStats | None = None
        self.unlabelled_source: Any = None
        self.predictions: Snapshot | None = None
        if isinstance(accumulator, LabelJoin):
            with accumulator._lock:  # The counts and the rows must be of one moment.
                self.stats = accumulator._stats_at(NO_TIME if now is None else now)
                now = accumulator._latest() if now is None else now
                self.fed, self.unlabelled_source, made = (
                    part and part.copy() for part in accumulator._parts
                )
                self.waiting_labels = accumulator._backlog.without_events().waiting[1]
            self.rules = accumulator._codec.rules
            self.has_default_label = self.rules.default_label is not None
            self.predictions = made and made._snapshot()
        else:
            is_timed = isinstance(accumulator, TimeWindow | Periods)
            self.fed = accumulator.copy() if is_timed else accumulator
        self.now, report = now, self.weighed(_report_at(self.fed, now))
        self.window: TimeWindow[Any] | None = self.fed if isinstance(self.fed, TimeWindow) else None
        self.history: Periods[Any] | None = _periods_of(self.fed)
        counted, arrivals = report.n, None
        if self.window or self.history:
            codec, state, _ = self.fed._snapshot()
            covered: Container[int] = range(EARLIEST, LATEST)
            if self.window is not None:
                covered = range(*(edge // codec.step for edge in self.window._edges(now) or (0, 0)))
            if (made := self.predictions) is not None:
                panes = [pane for n, pane in made.state.panes.items() if n in covered]
                arrivals, state = made.codec.inner.merge(panes), with_unlabelled(state, made.state)
            missed += sum(count for number, count in state.missed.items() if number in covered)
        elif self.stats is not None:  # A `Rolling` has only the last of the rows that counted.
            counted, missed = labelled_and_not(self.stats, self.has_default_label)
        self.missed, self.coverage = missed, ratio(counted, counted + missed)
        unlabelled = self.unlabelled_source and _report_at(self.unlabelled_source, now)
        super().__init__(report, unlabelled, arrivals, reference, self.coverage)

    @property
    def arrived(self) -> Snapshot:
        """The panes that show what has come: a join's predictions, or else the rows themselves."""
        return self.predictions or self.fed._snapshot()

    @property
    def window_has_delay(self) -> bool:
        """A delay says that the labels of all rows in the window should have come."""
        return self.window is not None and bool(self.window._codec._delay)

    @property
    def settles_late(self) -> bool:
        """Whether a join's rows count only once `max_wait` has passed."""
        return self.rules is not None and self.rules.settles_late

    @property
    def labels_due(self) -> int:
        """A prediction that was made before this time should have its label by now."""
        if self.rules is None:
            return LATEST
        is_by_delay = self.window_has_delay and not self.settles_late
        wait = int(self.fed._codec._delay if is_by_delay else self.rules.max_wait)
        due = LATEST if self.now is None else self.now - wait
        if self.settles_late and self.predictions:
            # Such rows wait for the stream's own time, which stands still while nothing comes.
            return min(due, int(self.predictions.state.latest or 0) - wait)
        return due

    def weighed(self, report: Any) -> Any:
        """Marks the weights of a new report as frequencies, if they are that, and returns it."""
        if self.frequency_weights:
            report._take_weights_as_frequencies()
        return report

    def values(self) -> dict[str, float]:
        counts = {} if self.stats is None else under("join", self.stats._asdict())
        return counts | super().values()

    @cached
    def periods(self) -> dict[str, Observed]:
        """Each period of the history that has rows or predictions, by its name, oldest first."""
        if self.history is None:
            return {}
        codec, state, _ = self.history._snapshot()
        made = self.predictions and _past(*self.predictions[:2])
        state = with_unlabelled(state, made) if made else state
        rows, scores = codec.report(state), _periods_of(self.unlabelled_source)
        scored = scores.compute() if scores and scores._codec.calendar == codec.calendar else None
        # Only a monitor knows in which period its bad lines came.
        knows_coverage = self.window or made or state.missed
        periods = {}
        for number in sorted({*state.panes, *state.missed, *(scored._states if scored else ())}):
            if number >= codec.first_kept(state):
                report = self.weighed(rows._numbered(number))
                lacking = state.missed.get(number, 0)
                periods[codec.calendar.name(number)] = Observed(
                    report,
                    None if scored is None else scored._numbered(number),
                    made.panes.get(number) if made else None,
                    self.reference,
                    ratio(report.n, report.n + lacking) if knows_coverage else None,
                )
        return periods


def _ungrouped(accumulator: Any) -> Any:
    """A view whose reports are the template's, since the checks and the page know no groups."""
    if "group" not in getattr(accumulator._codec, "keywords", ()):
        return accumulator
    snapshot = accumulator._snapshot()
    return accumulator_of(snapshot._replace(codec=snapshot.codec.ungrouped()))


def _periods_of(accumulator: Any) -> Any:
    return (
        accumulator if isinstance(accumulator, Periods) else getattr(accumulator, "periods", None)
    )


def _past(codec: Any, state: PaneState) -> PaneState:
    return codec.past_of(state) if isinstance(codec, Window) else state


def _report_at(accumulator: Any, now: int | None) -> Any:
    if isinstance(accumulator, Periods):
        return accumulator.compute().overall
    is_timed = isinstance(accumulator, TimeWindow) and now is not None
    return accumulator._read_from(now) if is_timed else accumulator.compute()


def _slices(report: Any) -> Mapping[Any, Any]:
    return report if isinstance(report, SlicedReport) else {}


def _has_every_slice(report: Any) -> bool:
    return isinstance(report, SlicedReport) and not report.other.n


def _no_rows(report: Any) -> Any:
    return model_of(report._reporter.report(report._reporter.merge([])))


def read_reference(reference: Any, accumulator: Accumulator[Any]) -> Any:
    """The report of an earlier period, if it is of the accumulator's task."""
    if reference is None:
        return None
    is_accumulator = isinstance(reference, Accumulator)
    report = _ungrouped(reference).compute() if is_accumulator else ungrouped(reference)
    whole = report.overall if isinstance(report, PeriodsReport) else report
    earlier = model_of(whole.overall if isinstance(whole, SlicedReport) else whole)
    task = accumulator._codec.task
    example = task.report(task.empty())
    if not any(isinstance(example, kind) and isinstance(earlier, kind) for kind in _COMPARABLE):
        raise TypeError(
            f"reference is {shown(reference)}: it must be an earlier period's accumulator or "
            f"report, of the same task as {shown(task)}."
        )
    if not earlier.n:
        raise ValueError("reference has no rows. Pass a period that has some.")
    require_same_logits(example, earlier)
    if isinstance(example, ClassDistributionReport):
        require_same_classes(example, earlier)
    return report
