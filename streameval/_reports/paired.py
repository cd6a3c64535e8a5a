"""The report of two models on the same rows, and the page that it prints as."""

import math
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Generic, cast

import numpy as np

from streameval._inputs.column import shown
from streameval._inputs.settings import read_confidence
from streameval._metrics import differences, variances
from streameval._metrics.bounds import Bounds
from streameval._metrics.clusters import GroupSpread
from streameval._metrics.differences import Difference
from streameval._metrics.intervals import hits_and_misses
from streameval._reports.binary import BinaryReport
from streameval._reports.cells import SIGNED, cell_squares
from streameval._reports.intervals import (
    Comparable,
    NoInterval,
    is_delong,
    refusing_by_name,
)
from streameval._reports.layout import (
    Page,
    Printable,
    Report,
    format_difference,
    format_rows,
    format_share,
)
from streameval._reports.scores import LOSSES
from streameval._reports.table import (
    AVERAGES,
    BOUNDED,
    SHARES,
    cached,
    has_value,
    value_of,
)
from streameval._state.counts import Confusion, Masses
from streameval._state.joint import JointCounts, JointScores
from streameval._state.lazy import Lazy
from streameval._state.matrix import Cells
from streameval._state.threads import map_threaded

# These are the differences that `to_dict` and the page have. The first one decides who is ahead.
_MAIN_BINARY = ("roc_auc", "average_precision", "accuracy", "precision", "recall", "f1")
_MAIN_CLASSES = ("accuracy", "macro/precision", "macro/recall", "macro/f1")
# Each of these shares has the same rows in its denominator for both models.
_OF_THE_SAME_ROWS = ("accuracy", "recall", "specificity", "fpr", "predicted_rate")
_AT_THE_THRESHOLD = (*_OF_THE_SAME_ROWS, *SHARES, *SIGNED)
_CONFIDENCE = 0.95
DIFFERENCE_HEADINGS = ("model", "baseline", "difference", "95% interval", "p")


class PairedReport(Printable, Comparable, Generic[Report]):
    """What `Paired.compute()` returns. Later updates never change it.

    Cost:
        That of the template's report for each model. `difference` states its own.

    Examples:
        >>> import streameval as se
        >>> paired = se.Paired(se.BinaryMetrics())
        >>> paired.update([1] * 12, [0.9] * 12, baseline=[0.9] * 3 + [0.1] * 9)
        >>> report = paired.compute()
        >>> report.baseline.recall, round(report.difference("recall").p_value, 4)
        (0.25, 0.0039)
    """

    _CHILDREN = ("model", "baseline")
    _reports: tuple[Any, Any]
    _count_outcomes: Callable[[], JointCounts]
    _scores: Lazy[JointScores]
    _spreads: dict[tuple[str, bool], list[variances.ClassSpread]]

    def __init__(
        self,
        model: Report,
        baseline: Report,
        outcomes: Callable[[], JointCounts],
        scores: Lazy[JointScores],
        rows: object,
    ) -> None:
        """`rows` is the same object for all reports of the same state."""
        self.__dict__.update(
            _reports=(model, baseline), _count_outcomes=outcomes, _scores=scores, _spreads={}
        )
        vars(model)["_all_of"] = vars(baseline)["_all_of"] = rows if self.n else None

    def _take_weights_as_frequencies(self) -> None:
        super()._take_weights_as_frequencies()
        for report in self._reports:
            report._take_weights_as_frequencies()

    @property
    def model(self) -> Report:
        """The template's report of what was given as `score`."""
        return cast(Report, self._reports[0])

    @property
    def baseline(self) -> Report:
        """The template's report of what was given as `baseline`."""
        return cast(Report, self._reports[1])

    @property
    def n(self) -> int:
        """The rows counted, which leaves out ignored and weightless ones."""
        return int(self._reports[0].n)

    @property
    def total_weight(self) -> float:
        """The sum of the weights; `n` if there are none."""
        return cast(float, self._reports[0].total_weight)

    def difference(  # type: ignore[override]
        self,
        metric: str,
        confidence: float = 0.95,
        *,
        frequency_weights: bool = False,
        method: str | None = None,
    ) -> Difference:
        """The model's metric less the baseline's, tested on the pairs of their outputs.

        Args:
            metric: A key of the template's `to_dict()`. For a binary task, `"roc_auc"`,
                `"average_precision"`, `"log_loss"`, `"brier"` or any metric at the threshold. With
                several classes, `"accuracy"`, `"balanced_accuracy"` or an average of counts such as
                `"macro/f1"`.
            confidence: A share between 0 and 1.
            frequency_weights: Whether a weight counts repeated rows, and is no sampling weight.
            method: `"delong"` tests `roc_auc` just as pROC does, which is too bold with few rows.

        Returns:
            `(value, low, high, p_value)`. The p-value is two-sided. Under `max_bins`, the interval
            and the p-value err on the cautious side.

        Raises:
            ValueError: The metric is none of those, the confidence is out of range, the method
                does not suit it, or the state cannot give its interval.

        Cost:
            O(n log n) for a metric of the scores, once per report. Otherwise O(cells).

        Examples:
            >>> import streameval as se
            >>> paired = se.Paired(se.BinaryMetrics())
            >>> paired.update([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9], baseline=[0.1, 0.6, 0.4, 0.9])
            >>> paired.compute().difference("roc_auc")
            Difference(value=0.0, low=0.0, high=0.0, p_value=1.0)
        """
        value, level = self._value(metric), read_confidence(confidence)
        as_delong = is_delong(method, metric)
        if not math.isfinite(value):
            return Difference(value)
        frequencies = frequency_weights or self._are_frequencies
        if as_delong:
            self._require_independent_rows("method='delong'")
        test = self._of_independent_rows(metric, value, level, frequencies, as_delong)
        if self._grouped_rows is None:
            return test
        own, theirs = (_row_influences(report, metric) for report in self._reports)
        variance, groups, _ = GroupSpread.of(own - theirs, self._grouped_rows(), frequencies)
        bounds = self._bounds(metric) if metric in (*BOUNDED, *LOSSES) else Bounds(value, value)
        reach = math.inf if metric == "log_loss" else 1 + (metric in SIGNED)
        by_groups = differences.welch(value, bounds, [variance], [groups], reach, level)
        return differences.more_cautious(test, by_groups)

    def _of_independent_rows(
        self, metric: str, value: float, level: float, frequencies: bool, as_delong: bool
    ) -> Difference:
        with refusing_by_name(metric):
            if metric in (*BOUNDED, *LOSSES):
                test = self._of_scores(metric, value, level, frequencies, as_delong)
            elif (share := metric.removeprefix("positive/")) in _OF_THE_SAME_ROWS:
                squares = cell_squares(self._cells[0], frequencies)
                return differences.mcnemar(value, *self._disagreements(share, squares), level)
            else:
                test = self._of_counts(metric, value, level, frequencies)
            rows = self._reports[0]._effective_rows(frequencies)
        return test if as_delong else differences.within_reach(test, rows, level)

    def _as_unpaired(self, metric: str, level: float, frequencies: bool) -> Difference:
        """Tests the models as if on different rows, for a metric that lies at an end of its range.

        A precision of 1 on one row shows no variance, which only its own interval allows for.
        """
        model, baseline = self._reports
        return cast(Difference, model._unpaired(baseline, metric, level, frequencies))

    def _of_counts(self, metric: str, value: float, level: float, frequencies: bool) -> Difference:
        squares = cell_squares(cells := self._cells[0], frequencies)
        if value and {-1 if metric in SIGNED else 0, 1} & set(self._both(metric)):
            return self._as_unpaired(metric, level, frequencies)
        sides = zip(self._reports, self._cells, strict=True)
        own, theirs = (report._named_cells.influences(metric, own) for report, own in sides)
        parts, rows = variances.by_true_class(own - theirs, cells, squares)
        reach = 2 if metric in SIGNED else 1
        return differences.welch(value, Bounds(value, value), parts, rows, reach, level)

    def _of_scores(
        self, metric: str, value: float, level: float, frequencies: bool, as_delong: bool
    ) -> Difference:
        if (metric, frequencies) not in self._spreads:
            self._spreads[metric, frequencies] = self._spreads_of(metric, frequencies)
        spreads, bounds = self._spreads[metric, frequencies], self._bounds(metric)
        if metric in LOSSES:  # A loss is a mean over all rows, so a class may have just one.
            spreads = [own._replace(rows=max(own.rows, 2)) for own in spreads]
        elif not as_delong:
            at_ends = [own in (0, 1) for own in self._both(metric)]
            is_blind = all(at_ends) if metric == "roc_auc" else any(at_ends)
            if is_blind and not self._scores.value().are_equal:
                return self._as_unpaired(metric, level, frequencies)
            spreads = variances.floored(spreads) if metric == "roc_auc" else spreads
        parts = [own.variance + own.heavy.variance * (not as_delong) for own in spreads]
        rows = [own.rows for own in spreads]
        if metric == "roc_auc":
            return differences.paired(value, bounds, sum(parts), min(rows), 1, level)
        reach = math.inf if metric == "log_loss" else 1
        return differences.welch(value, bounds, parts, rows, reach, level)

    def _bounds(self, metric: str) -> Bounds:
        own, theirs = (getattr(report, f"{metric}_bounds") for report in self._reports)
        return cast(Bounds, own.less(theirs))

    def _value(self, metric: str) -> float:
        """The difference itself, of a metric that can be tested."""
        is_binary = isinstance(self.model, BinaryReport)
        kinds = (*AVERAGES, *(("positive", "negative") if is_binary else ()))
        offered = {f"{kind}/{key}" for kind in kinds for key in SHARES}
        offered |= {"accuracy", "balanced_accuracy"}
        if is_binary:
            offered |= {*BOUNDED, *LOSSES, *_AT_THE_THRESHOLD}
        if isinstance(metric, str) and re.sub("fbeta/[^/]*$", "f1", metric) not in offered:
            what = (
                "roc_auc, average_precision, log_loss, brier and the metrics at the threshold"
                if is_binary
                else "accuracy and the averages of counts, such as 'macro/f1'"
            )
            raise ValueError(f"there is no paired test of {shown(metric)}. It has {what}.")
        own, theirs = (value_of(report, metric, "metric") for report in self._reports)
        return own - theirs

    @cached
    def _cells(self) -> list[Cells]:
        """Each model's cell for every combination of a true class and two predicted ones."""
        joint = self._count_outcomes()
        sides = zip(self._reports, joint.columns[1:], strict=True)
        return [report._named_cells.among(joint, predicted) for report, predicted in sides]

    def _disagreements(self, share: str, squares: Masses) -> tuple[float, float, float]:
        """The rows that are hits of the model alone, those of the baseline alone, and all.

        Weights are counted in units of those on which the models disagree.
        """
        are_hits, masses = [], self._cells[0].masses
        for truth, predicted, *_ in self._cells:
            # Of several classes only accuracy is tested here, and any class can stand as positive.
            is_right, is_first = truth == predicted, truth == 0
            cells = (
                is_right & is_first,
                ~(is_right | is_first),
                is_right > is_first,
                is_right < is_first,
            )
            hits, misses = hits_and_misses(share, Confusion._make(cells))
            are_hits.append(hits)
        own, theirs = are_hits
        won, lost, rows = (
            masses[are].sum() for are in (own > theirs, own < theirs, hits + misses > 0)
        )
        squared = float(squares[own != theirs].sum())
        unit = squared / float(won + lost) if squared else 1.0
        return float(won) / unit, float(lost) / unit, float(rows) / unit

    def _spreads_of(self, metric: str, frequencies: bool) -> list[variances.ClassSpread]:
        def influences_of(at: int) -> variances.Influences:
            report = self._reports[at]
            if metric in LOSSES:
                return cast(variances.Influences, report._calibration.influences(metric))
            return cast(variances.Influences, report._ranking.influences(metric, tables[at][1]))

        joint = self._scores.value()
        squares = [cell_squares(side, frequencies) for side in joint.sides]
        tables = [
            (own._ranking.table, own._ranking.squared_table(frequencies)) for own in self._reports
        ]
        influences = map_threaded(influences_of, (0, 1), joint.rows)
        return variances.paired_spreads(joint, squares, tables, influences)

    @property
    def _main_metrics(self) -> list[str]:
        main = _MAIN_BINARY if isinstance(self.model, BinaryReport) else _MAIN_CLASSES
        return [key for key in main if all(has_value(report, key) for report in self._reports)]

    @property
    def _scale_note(self) -> str:
        own, theirs = (str(report._scale_note) for report in self._reports)
        return own or (theirs and f"In the baseline: {theirs}")

    def _plain_difference(self, metric: str) -> Difference:
        """The difference for a table, with NaN for a test that the state cannot give."""
        with suppress(NoInterval):
            return self.difference(metric, _CONFIDENCE)
        return Difference(self._value(metric))

    def _asked_value(self, key: str) -> float | None:
        if (rest := key.removeprefix("difference/")) == key or key in self._further_values():
            return None
        metric, _, end = rest.rpartition("/")
        if end not in Difference._fields[1:]:
            return self._value(rest)
        return cast(float, getattr(self.difference(metric), end))

    def _further_values(self) -> Mapping[str, Callable[[], float]]:
        def part(whole: Callable[[str], Any], metric: str, name: str) -> float:
            return cast(float, getattr(whole(metric), name))

        values: dict[str, Callable[[], float]] = {}
        for metric in self._main_metrics:
            values[f"difference/{metric}"] = partial(self._value, metric)
            for name in Difference._fields[1:]:
                values[f"difference/{metric}/{name}"] = partial(
                    part, self._plain_difference, metric, name
                )
            for name in Bounds._fields if metric in BOUNDED else ():
                values[f"difference/{metric}_bounds/{name}"] = partial(
                    part, self._bounds, metric, name
                )
        return values

    def _frame_rows(self, intervals: bool) -> tuple[str, Mapping[Any, Mapping[str, float]]]:
        names = ("model", "baseline", "difference", *Difference._fields[1:])
        rows = {key: (*self._both(key), *self._plain_difference(key)) for key in self._main_metrics}
        frame = {key: dict(zip(names, row, strict=True)) for key, row in rows.items()}
        for key in frame if intervals else ():
            own = {f"{model}/{key}": math.nan for model in self._CHILDREN}
            ends = self._with_intervals(own).items()
            frame[key] |= {k.replace(f"/{key}", ""): end for k, end in ends if k not in own}
        return "metric", frame

    def _both(self, metric: str) -> list[float]:
        return [value_of(report, metric, "metric") for report in self._reports]

    def __repr__(self) -> str:
        return f"PairedReport(model={self.model!r}, baseline={self.baseline!r})"

    def _row(self, metric: str) -> list[str]:
        """The cells under `DIFFERENCE_HEADINGS`."""
        value, low, high, p_value = self._plain_difference(metric)
        test = [f"{format_difference(low)} to {format_difference(high)}", f"{p_value:.2g}"]
        shares = map(format_share, self._both(metric))
        return [*shares, format_difference(value), *(["", ""] if np.isnan(p_value) else test)]

    def _page(self) -> Page:
        metrics = self._main_metrics
        grid = [["metric", *DIFFERENCE_HEADINGS], *([key, *self._row(key)] for key in metrics)]
        notes = list(map(self._verdict, metrics[:1]))
        if metrics and metrics[0] in BOUNDED and not all(report.exact for report in self._reports):
            notes.append(
                "Scores are gathered in bins, so roc_auc and average_precision are estimates, and "
                "their intervals allow for that."
            )
        title = f"{format_rows(self.n, self.total_weight)}, model against baseline"
        return Page(title, [grid], notes)

    def _lead(self, metric: str) -> int:
        """1 if the model is ahead by more than chance, -1 if the baseline is, and otherwise 0."""
        value, _, _, p_value = self._plain_difference(metric)
        return int(math.copysign(p_value < 1 - _CONFIDENCE, value))

    def _verdict(self, metric: str, opening: str = "On") -> str:
        """Which model is ahead. One metric decides, since one of six often differs by chance."""
        try:
            self.difference(metric)
        except NoInterval as error:
            return f"No model is said to be ahead, since {error}"
        if not (lead := self._lead(metric)):
            return f"{opening} {metric}, these rows cannot tell which model is ahead."
        ahead, behind = ("model", "baseline") if lead > 0 else ("baseline", "model")
        return f"{opening} {metric}, the {ahead} is ahead of the {behind}, by more than chance."


def _row_influences(report: Any, metric: str) -> Any:
    view, key = report._owner_of(metric)
    return view._row_influences(key, view._grouped_rows())
