"""An accumulator's rows as a table of slices by periods, with what each cell has counted."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.calendar import Calendar
from streameval._inputs.zones import DAY, HOUR
from streameval._join.arrivals import Arrivals
from streameval._metrics import drift
from streameval._metrics.intervals import checked_squares, effective_rows, hits_and_misses
from streameval._metrics.ranking import Floats
from streameval._reports.binary import BinaryReport
from streameval._reports.class_distribution import scores_in
from streameval._reports.columns import MultilabelReport
from streameval._reports.distribution import Unlabelled
from streameval._reports.matrix import MatrixReport
from streameval._reports.paired import PairedReport
from streameval._reports.sliced import SlicedReport, model_of
from streameval._reports.table import NO_RANKING, NO_THRESHOLD, cached, key_of
from streameval._review.findings import When
from streameval._review.search.series import Seasons
from streameval._review.search.shares import Mask, Shares
from streameval._review.status import predictions_by_key
from streameval._state.counts import Confusion
from streameval._state.histogram import merge_histograms

# This stands for the rows whose keys have no slice. They count in the whole, and are never named.
OTHER: Any = type("Other", (), {"__repr__": lambda _: "(all others)"})()
# Neighbouring periods are merged if there are more than this, or if they have so few rows.
_MOST_PERIODS, _FEWEST_ROWS = 800, 10
# About so many periods without rows are kept, which is enough to see that rows have stopped.
_MOST_EMPTY_PERIODS = 400
# A shift of the scores is looked for at these quantiles of each slice's first rows.
_QUANTILES, _ROWS_FOR_QUANTILES = np.array([0.1, 0.3, 0.5, 0.7, 0.9]), 500
# With more classes, sorting each one's scores in each cell is slow, so only their shares count.
_MOST_CLASSES_WITH_PSI = 20
_NEED_NO_THRESHOLD = ("roc_auc", "observed_rate", "psi")
# A row's share of its pairs varies at most about this much of what a hit or a miss would.
_AUC_VARIANCE = 1 / 3


def slices_of(report: Any) -> Mapping[Any, Any]:
    """Each slice's report. Rows that are not sliced are the one slice None."""
    if not isinstance(report, SlicedReport):
        return {None: report}
    return {key: report.other if key is OTHER else report[key] for key in rows_by_slice(report)}


def rows_by_slice(report: Any) -> dict[Any, int]:
    """The rows in each slice of a report, or the predictions in each slice of a join."""
    if isinstance(report, Arrivals):
        rows = predictions_by_key(report)
        rest = report.rows - sum(rows.values())
        return rows | ({OTHER if rows else None: rest} if rest else {})
    if not isinstance(report, SlicedReport):
        return {None: report.n}
    rows = {key: state.rows for key, state in report._states.items()}
    return rows | ({OTHER: report._other.rows} if report._other.rows else {})


def overall_of(report: Any) -> Any:
    return report.overall if isinstance(report, SlicedReport) else report


@dataclass(eq=False)
class Timeline:
    """One report for each period. A cell is one slice in one period.

    The arrays have the axes group, slice and period, or the last two of those. A group is one
    class, or one quantile of the scores. Rows without times are a single period with no calendar.
    """

    reports: Sequence[Any]
    frequency_weights: bool = False
    calendar: Calendar | None = None
    # A period here is `step` periods of the calendar, from the one with its number on.
    numbers: Sequence[int] = (0,)
    step: int = 1
    # With a calendar, these are the reports' states and what can merge them.
    states: Sequence[Any] = ()
    aggregator: Any = None

    def __post_init__(self) -> None:
        self._rows = list(map(rows_by_slice, self.reports))
        found = {key for period in self._rows for key in period}
        self.slices = len(found - {OTHER, None})  # Their keys come first.
        self.keys = [*sorted(found - {OTHER, None}), *({OTHER, None} & found)] or [None]
        self._merged: dict[Any, Any] = {}

    @classmethod
    def over(
        cls,
        calendar: Calendar,
        aggregator: Any,
        panes: Mapping[int, Any],
        frequency_weights: bool = False,
        until: int | None = None,
        step: int | None = None,
    ) -> Self:
        """From the states of a window or of periods, with empty ones up to the number `until`."""
        step = step or _periods_to_merge(calendar, panes)
        groups: dict[int, list[Any]] = {}
        for number in sorted(panes):
            groups.setdefault(number // step, []).append(panes[number])
        filled = list(groups)
        end = filled[-1] + 1 if until is None else max(-(-until // step), filled[-1] + 1)
        # Each span is a filled period and the empty ones after it. Long gaps are cut short.
        spans = list(map(range, filled, [*filled[1:], end]))
        gaps = sum(span.stop > span.start + 1 for span in spans)
        longest = 1 + max((_MOST_EMPTY_PERIODS + len(filled)) // max(gaps, 1), 1)
        numbers = [number for span in spans for number in span[:longest]]
        states = [aggregator.merge(groups.get(number, [])) for number in numbers]
        aggregator = aggregator.judged_by(states)
        reports, firsts = list(map(aggregator.report, states)), [n * step for n in numbers]
        return cls(reports, frequency_weights, calendar, firsts, step, states, aggregator)

    def at_threshold_of(self, other: "Timeline") -> Self:
        """Moves a reference to the other's threshold, or else drops the measures that need one."""
        threshold, wanted = (getattr(side.example, "threshold", None) for side in (self, other))
        if wanted is None or threshold == wanted:
            return self
        if "roc_auc" not in self.measures or self.labels != [None]:
            self.measures = [key for key in self.measures if key in _NEED_NO_THRESHOLD]
            return self
        whole = self._merge_periods(range(len(self.reports)))
        if isinstance(getattr(whole, "other", None), PairedReport):
            whole = whole.overall  # The slices of two models cannot be moved.
        return type(self)([model_of(whole).at(wanted)], self.frequency_weights)

    def without_slices(self) -> Self:
        return replace(self, reports=list(map(overall_of, self.reports)))

    @cached
    def edges(self) -> NDArray[np.int64]:
        """Where each period starts, and where each stops."""
        assert self.calendar is not None
        return np.array(
            [self.calendar.starts(np.add(self.numbers, at).tolist()) for at in (0, self.step)]
        )

    def when(self, start: int, stop: int, is_lasting: bool) -> When | None:
        """The times of the periods from `start` to before `stop`."""
        if (calendar := self.calendar) is None:
            return None
        first, end = self.edges.item(0, start), self.edges.item(1, stop - 1)
        last, length = calendar.start(self.numbers[stop - 1] + self.step - 1), calendar.length
        return When(calendar, first, last, end, length * self.step, is_lasting, start == 0)

    @cached
    def seasons(self) -> Seasons:
        if (calendar := self.calendar) is None or (length := calendar.length * self.step) > DAY:
            return Seasons()
        cycles = [span // length for span in (DAY, 7 * DAY) if span > length and not span % length]
        if length < DAY:
            return Seasons(cycles, may_differ=length * len(self.numbers) > 3 * HOUR)
        weekdays = [calendar.datetime_of(start).weekday() for start in self.edges[0].tolist()]
        return Seasons(cycles, may_differ=np.array(weekdays) >= 5)

    def merged(self, key: Any, periods: Mask | slice = slice(None)) -> Any:
        """The model's report of that slice in those periods. The key None is all slices."""
        places = tuple(np.arange(len(self.reports))[periods].tolist())
        if (key, places) not in self._merged:
            if key is None:
                report = overall_of(self._merge_periods(places))
            elif self.aggregator is None:
                report = self.reports[0].get(key)
            else:
                cells = filter(None, (self.reports[at]._states.get(key) for at in places))
                reporter = self.reports[0]._reporter
                report = reporter.report(reporter.merge(list(cells)))
            if self.frequency_weights and report is not None:
                report._take_weights_as_frequencies()
            self._merged[key, places] = model_of(report)
        return self._merged[key, places]

    def _merge_periods(self, places: Iterable[int]) -> Any:
        if self.aggregator is None:
            return self.reports[0]
        return self.aggregator.report(self.aggregator.merge([self.states[at] for at in places]))

    def counterpart(self, key: Any) -> Any:
        """The model's report of the slice here that matches another timeline's key, if any."""
        if key is None:
            return self.merged(None)
        (at,) = self.places_of([key])
        return None if at is None else self.merged(self.keys[at])

    def places_of(self, keys: Sequence[Any]) -> list[int | None]:
        """Where another timeline's slices are here. Keys match if they are written the same."""
        return [self._places.get(None if key is None else key_of(key)) for key in keys]

    @cached
    def _places(self) -> dict[str | None, int]:
        named = ((at, key) for at, key in enumerate(self.keys) if key is not OTHER)
        return {None if key is None else key_of(key): at for at, key in named}

    @cached
    def _cells(self) -> list[tuple[int, int, Any]]:
        """The slice, the period and the model's report of each cell that has rows."""
        places = {key: at for at, key in enumerate(self.keys)}
        return [
            (places[key], period, model_of(part))
            for period, report in enumerate(self.reports)
            for key, part in slices_of(report).items()
            if self._rows[period][key]
        ]

    @cached
    def example(self) -> Any:
        """One report of the kind that all cells have."""
        report = self.reports[0]
        return model_of(report.other if isinstance(report, SlicedReport) else report)

    def _table(self, values: Sequence[Any], groups: int) -> Floats:
        """Lays out the values of `_cells`, which are so many for each. Empty cells get zeros."""
        table = np.zeros((groups, len(self.keys), len(self.reports)))
        if self._cells:
            slices, periods, _ = zip(*self._cells, strict=True)
            table[:, slices, periods] = np.array(values, float).reshape(len(slices), -1).T
        return table

    @cached
    def rows(self) -> Floats:
        return np.array([[period.get(key, 0) for period in self._rows] for key in self.keys], float)

    @property
    def filled_periods(self) -> int:
        return int(self.rows.any(0).sum())

    @cached
    def labels(self) -> list[Any]:
        """The classes. A binary task has the one group None."""
        cells = self._cells if hasattr(self.example, "classes") else ()
        return list(dict.fromkeys(name for *_, cell in cells for name in cell.classes)) or [None]

    @cached
    def _counts(self) -> tuple[Any, Any]:
        """Each cell's confusion counts, and each slice's sums of squared weights for them."""
        if self.labels == [None]:
            scored = [report._scored for *_, report in self._cells]
            counts = self._table([cell.counts for cell in scored], 4)[:, None]
            squares = self._table([cell.squares or cell.counts for cell in scored], 4)[:, None]
        else:
            places = {name: at for at, name in enumerate(self.labels)}
            counts = np.zeros((4, len(places), *self.rows.shape))
            squares = np.zeros((4, len(places), len(self.keys), 1))
            for at, period, report in self._cells:
                classes = [places[name] for name in report.classes]
                # A class that this cell has not found has all its rows as true negatives.
                counts[2, :, at, period] = report.total_weight
                counts[:, classes, at, period] = report._listed_counts
                squares[:, classes, at, 0] += _class_squares(report)
        summed, squares = counts.sum(-1, keepdims=True), squares.sum(-1, keepdims=True)
        are_rows = self.frequency_weights or np.array_equal(squares, summed)
        return Confusion(*counts), Confusion(*checked_squares(summed, squares, are_rows))

    def masses(self, measure: str) -> tuple[Floats, Floats]:
        """The hits and the misses of a measure that is a share of the confusion counts."""
        return _hits_and_misses(measure, self._counts[0])

    def row_weights(self, measure: str) -> list[Floats]:
        """What a hit and a miss weigh in each slice. A mass over that is its effective rows."""
        counts, squares = self._counts
        summed = Confusion(*(table.sum(-1, keepdims=True) for table in counts))
        sides = zip(*(_hits_and_misses(measure, it) for it in (squares, summed)), strict=True)
        with np.errstate(all="ignore"):
            usual = np.where(sum(squares) > 0, sum(squares) / sum(summed), 1)
            return [np.where(mass > 0, square / mass, usual[: len(mass)]) for square, mass in sides]

    def shares(self, measure: str) -> Shares:
        """Any of the `measures` as hits out of effective rows, which is what the search takes."""
        if measure == "roc_auc":
            return self._aucs
        if measure == "psi":
            return self.above(self.quantiles)
        hits, misses = map(np.divide, self.masses(measure), self.row_weights(measure))
        return Shares(hits, hits + misses)

    @cached
    def measures(self) -> list[str]:
        """The metrics that can be followed over time in this kind of report."""
        example = self.example
        is_matrix, has_labels = (
            isinstance(example, MatrixReport),
            not isinstance(example, Unlabelled),
        )
        has_counts = is_matrix or NO_THRESHOLD not in example._gaps
        is_ranked = NO_RANKING not in example._gaps
        has = {
            "roc_auc": is_ranked and isinstance(example, BinaryReport | MultilabelReport),
            "recall": has_labels and has_counts,
            "accuracy": is_matrix,
            "precision": has_labels and has_counts and not is_matrix,
            "observed_rate": has_labels,
            "psi": scores_in(example) is not None and len(self.labels) <= _MOST_CLASSES_WITH_PSI,
            "predicted_rate": has_counts,
        }
        return [measure for measure in has if has[measure]]

    @cached
    def _aucs(self) -> Shares:
        """Each AUC as a share of so many rows that it would be about as certain."""
        each = [part.roc_auc for *_, report in self._cells for part in _binary_parts(report)]
        aucs = self._table(each, len(self.labels))
        positives, rows = self.shares("observed_rate")
        with np.errstate(all="ignore"):
            information = np.nan_to_num(positives * (1 - positives / rows))
        rows = np.where(np.isnan(aucs), 0, information) / _AUC_VARIANCE
        return Shares(np.nan_to_num(aucs) * rows, rows)

    @cached
    def quantiles(self) -> Floats:
        """For each slice, the quantiles of its first rows' scores, one class after another."""
        firsts: list[list[Any]] = [[] for _ in self.keys]
        rows = [0] * len(self.keys)
        for at, _, report in self._cells:
            if rows[at] < _ROWS_FOR_QUANTILES:
                firsts[at].append(_histograms(report))
                rows[at] += report.n
        cuts = np.zeros((len(self.keys), len(self.labels), len(_QUANTILES)))
        for at, cells in enumerate(firsts):
            for column, histograms in enumerate(zip(*cells, strict=True)):
                spread = drift.Spread.of(merge_histograms(histograms, None).table())
                cuts[at, column] = spread.highest[spread.bins_at(_QUANTILES)]
        return cuts.reshape(len(self.keys), -1)

    def above(self, cuts: Floats) -> Shares:
        """The rows whose scores lie above each of their slice's cuts, laid out as `quantiles`."""
        by_class = list(map(list, cuts.reshape(len(cuts), -1, len(_QUANTILES))))
        each = [
            masses
            for at, _, report in self._cells
            for masses in map(_masses_up_to, _histograms(report), by_class[at])
        ]
        total, squares = (counts.total[0] for counts in self._counts)
        with np.errstate(all="ignore"):
            row_weight = np.nan_to_num(squares / total.sum(-1, keepdims=True), nan=1)
        above = np.maximum(total - self._table(each, cuts.shape[1]), 0)
        return Shares(above / row_weight, np.broadcast_to(total / row_weight, above.shape))

    def effective_rows(self) -> Floats:
        """Each slice's effective rows, over all periods."""
        counts, squares = self._counts
        return np.array(list(map(effective_rows, counts.total[0], squares.total[0])))


def _hits_and_misses(measure: str, counts: Any) -> tuple[Floats, Floats]:
    if measure == "accuracy":  # Only several classes have this, and each row is in just one.
        return counts.tp.sum(0, keepdims=True), counts.fn.sum(0, keepdims=True)
    if measure == "observed_rate":
        return np.asarray(counts.positives), np.asarray(counts.negatives)
    hits, misses = hits_and_misses(measure, counts)
    return hits, misses


def _histograms(report: Any) -> list[Any]:
    """Each class's scores, sorted by name, since a reference may list them in another order."""
    if not hasattr(report, "classes"):
        return [report._scored.histogram]
    return [report.per_class[name]._scored.histogram for name in sorted(report.classes)]


def _masses_up_to(histogram: Any, scores: Floats) -> Any:
    if histogram.exact:
        runs = histogram.positives.runs + histogram.negatives.runs
        masses = [run.mass_before(run.scores.searchsorted(scores, "right")) for run in runs]
        return reduce(add, masses)
    spread = drift.Spread.of(histogram.table())
    return spread.share_up_to(scores) * spread.passed[-1]


def _binary_parts(report: Any) -> Sequence[Any]:
    return report._parts if isinstance(report, MultilabelReport) else [report]


def _class_squares(report: Any) -> Any:
    if isinstance(report, MultilabelReport):
        return np.array([part._squares() or part._counts for part in report._parts]).T
    squares = report._class_squares._all
    return report._listed_counts if squares is None else squares


def _periods_to_merge(calendar: Calendar, panes: Mapping[int, Any]) -> int:
    """How many of the calendar's periods make one of a timeline's."""
    span, rows = max(panes) - min(panes) + 1, np.median([pane.rows for pane in panes.values()])
    if len(panes) <= _MOST_PERIODS and (rows >= _FEWEST_ROWS or len(panes) < 100):
        return 1
    wanted = min(_MOST_PERIODS, max(len(panes) * rows / _FEWEST_ROWS, 50))
    least = math.ceil(min(span, 10 * len(panes)) / wanted)
    # Seasons show only if the merged periods fit into a day, or days into them.
    for step in range(least, 2 * least + 24):
        if not DAY % (length := step * calendar.length) or not length % DAY:
            return step
    return least
