"""The views of a task with a column of scores per class or label, and the multilabel report."""

from collections.abc import Sequence
from functools import partial
from itertools import permutations
from typing import Any, NamedTuple, cast

import numpy as np

from streameval._inputs.labels import Label
from streameval._metrics import averages, intervals
from streameval._metrics import counts as metrics
from streameval._metrics.averages import Averaging
from streameval._metrics.bounds import Bounds, mean_bounds
from streameval._reports.binary import BinaryReport
from streameval._reports.classes import ClassesReport
from streameval._reports.intervals import NoInterval
from streameval._reports.layout import Page, format_threshold
from streameval._reports.parts import AverageReport, ClassReport, ClassRows, ClassSquares
from streameval._reports.ranking import RankedAgainstRest
from streameval._reports.scores import Ranking
from streameval._reports.table import AVERAGES, NO_RANKING, Gaps, Incomplete, cached, optional
from streameval._state.columns import Columns, OneColumn, Outcomes
from streameval._state.counts import ClassCounts, Confusion, unstacked
from streameval._state.histogram import ScoredRows, SortedRows, merge_histograms
from streameval._state.row_counts import RowCounts


class ColumnSettings(NamedTuple):
    width: int
    threshold: float
    logits: bool


class RankedClassReport(ClassReport, RankedAgainstRest):
    """One class against the rest. The first ranking metric that is read sorts all new rows."""

    def __init__(self, rows: ClassRows, threshold: float, logits: bool, gaps: Gaps) -> None:
        super().__init__(rows, gaps)
        self.__dict__.update(_threshold=threshold, _logits=logits, _origin=(threshold, rows.column))

    @optional
    def at(self, threshold: float) -> BinaryReport:
        """This class against the rest, predicted by its own score and not by the row's highest.

        Args:
            threshold: A probability, or with `logits=True` the log-odds.

        Returns:
            The binary report, as `BinaryReport.at` gives it.

        Raises:
            ValueError: The threshold is NaN.

        Cost:
            O(log² n) once the scores are sorted; with weights, O(n).

        Examples:
            >>> import streameval as se
            >>> metrics = se.MulticlassMetrics(2)
            >>> metrics.update([0, 1], [[0.9, 0.1], [0.6, 0.4]])
            >>> metrics.compute().per_class[1].at(0.3).recall
            1.0
        """
        own_threshold, column = self._recounted(self._threshold)
        return self._same_rows(BinaryReport(column, own_threshold, self._logits)).at(threshold)


class MeanRanking:
    """A weighted mean of rankings, which leaves out those where a metric is undefined."""

    def __init__(self, rankings: Sequence[Ranking], weights: Sequence[float]) -> None:
        self._rankings, self._weights = rankings, weights
        self._known: dict[str, float] = {}

    def value(self, key: str) -> float:
        if key not in self._known:
            each = [getattr(own, key) for own in self._rankings]
            self._known[key] = averages.mean_of_defined(each, self._weights)
        return self._known[key]

    def bounds(self, key: str) -> Bounds:
        if all(own.exact for own in self._rankings):
            return Bounds(self.value(key), self.value(key))
        each = [own.bounds(key) for own in self._rankings]
        return mean_bounds(each, self._weights, max(own.scored.rows for own in self._rankings))


class RankedAverageReport(AverageReport):
    """An average whose ranking metrics leave out the classes where they are undefined."""

    _views: "ColumnViews"
    _kind: str
    _places: Sequence[int]

    def __init__(
        self,
        views: "ColumnViews",
        kind: str,
        averaging: Averaging,
        classes: ClassCounts,
        places: Sequence[int],
    ) -> None:
        super().__init__(averaging, classes, views.gaps)
        self.__dict__.update(_views=views, _kind=kind, _places=places)

    @cached
    def _ranking(self) -> MeanRanking:
        """It is built only when a ranking metric is read, so an average of counts stays cheap."""
        return self._views.against_the_rest(self._kind, self._classes, self._places)

    @property
    def roc_auc(self) -> float:
        """The mean AUC of each class against the rest. `micro` pools all scores."""
        self._require("roc_auc")
        return self._ranking.value("roc_auc")

    @property
    def average_precision(self) -> float:
        """The mean average precision of each class against the rest. `micro` pools all scores."""
        self._require("average_precision")
        return self._ranking.value("average_precision")

    @property
    def roc_auc_bounds(self) -> Bounds:
        """`(low, high)`, certain to contain the exact average."""
        self._require("roc_auc_bounds")
        return self._ranking.bounds("roc_auc")

    @property
    def average_precision_bounds(self) -> Bounds:
        """`(low, high)`, certain to contain the exact average."""
        self._require("average_precision_bounds")
        return self._ranking.bounds("average_precision")


class PairwiseAverageReport(RankedAverageReport):
    """A macro or weighted average under `one_vs_one=True`."""

    @cached
    def _pairwise(self) -> MeanRanking:
        return self._views.against_each_other(self._kind, self._places)

    @property
    def roc_auc_ovo(self) -> float:
        """Hand and Till's mean AUC, of each class that occurs against each other one."""
        return self._pairwise.value("roc_auc")

    @property
    def roc_auc_ovo_bounds(self) -> Bounds:
        """`(low, high)`, certain to contain the exact average."""
        return self._pairwise.bounds("roc_auc")


class ColumnViews:
    """Builds each column's view on first use, for a report and its averages to share.

    The averages refer to this and not to the report, so no cycle keeps a report's rows alive.
    """

    def __init__(
        self, report: Any, squares: ClassSquares | None, by_truth: Sequence[Columns] = ()
    ) -> None:
        """A multilabel task has no matrix, and so no `squares`."""
        self._counts, self._columns = report._listed_counts, report._columns
        self._settings, self.gaps = report._settings, report._gaps
        self._squares, self._by_truth = squares, by_truth
        self._pairs: dict[tuple[int, int], Ranking] = {}

    @cached
    def parts(self) -> Sequence[Any]:
        width, threshold, logits = self._settings
        columns = [OneColumn(self._columns, at, threshold) for at in range(width)]
        if self._squares is None:
            return [BinaryReport(column, threshold, logits, self.gaps) for column in columns]
        classes = map(ClassRows, unstacked(self._counts), self._squares.each(), columns)
        return [RankedClassReport(rows, threshold, logits, self.gaps) for rows in classes]

    @cached
    def exact(self) -> bool:
        return NO_RANKING in self.gaps or all(part.exact for part in self.parts)

    def average(
        self, kind: str, averaging: Averaging, counts: ClassCounts, places: Sequence[int]
    ) -> RankedAverageReport:
        has_pairs = self._by_truth and kind != "micro"
        view = PairwiseAverageReport if has_pairs else RankedAverageReport
        return view(self, kind, averaging, counts, places)

    def against_the_rest(
        self, kind: str, counts: ClassCounts, places: Sequence[int]
    ) -> MeanRanking:
        parts = [self.parts[at] for at in places]
        if kind == "micro":
            return MeanRanking([_pooled([part._scored for part in parts])], [1])
        weights = [1] * len(parts) if kind == "macro" else averages.supports(counts).tolist()
        return MeanRanking([part._ranking for part in parts], weights)

    def against_each_other(self, kind: str, places: Sequence[int]) -> MeanRanking:
        """In a class's own rows, its column has only positives, and the others only negatives."""
        supports = averages.supports(self._counts).tolist()
        pairs = list(permutations([at for at in places if supports[at]], 2))
        for own, rival in set(pairs) - self._pairs.keys():
            both = [OneColumn(self._by_truth[at], own, 0) for at in (own, rival)]
            self._pairs[own, rival] = _pooled(both)
        weights = [
            1 if kind == "macro" else supports[own] + supports[rival] for own, rival in pairs
        ]
        return MeanRanking([self._pairs[pair] for pair in pairs], weights)


def _pooled(columns: Sequence[ScoredRows]) -> Ranking:
    """The pool is exact if all columns are, or else on the coarsest one's grid."""
    histogram = merge_histograms([column.histogram for column in columns], None)
    return Ranking(SortedRows(histogram, Confusion()))


def of_outcomes(outcomes: Outcomes, groups: int, frequencies: bool) -> intervals.Estimate:
    """The estimate of the share of rows that have one of the first so many outcomes."""
    squares = intervals.checked_squares(*outcomes, frequencies)
    return intervals.of_first(outcomes.masses.tolist(), squares.tolist(), groups)


class MultilabelReport(ClassesReport[BinaryReport, RankedAverageReport]):
    """What `MultilabelMetrics.compute()` returns. Later updates never change it.

    Whatever is undefined is NaN.

    Cost:
        Every metric at the threshold is O(labels). The first ranking metric that is read sorts
        the rows that are new since the last one.

    Examples:
        >>> import streameval as se
        >>> metrics = se.MultilabelMetrics(["news", "sport"])
        >>> metrics.update([[1, 0], [1, 1]], [[0.9, 0.2], [0.8, 0.3]])
        >>> metrics.compute().per_class["sport"].recall
        0.0
    """

    _CHILDREN, _NOUNS = (*AVERAGES, "samples"), ("label", "labels")
    _row_counts: RowCounts | None
    _names: Sequence[Label]
    _columns: Columns
    _settings: ColumnSettings
    _rows: int
    _outcomes: Outcomes  # These are the rows with every label right, and the rest.

    def __init__(
        self,
        names: Sequence[Label],
        columns: Columns,
        settings: ColumnSettings,
        rows: int,
        outcomes: Outcomes,
        row_counts: RowCounts | None,
        gaps: Gaps,
    ) -> None:
        self.__dict__.update(_row_counts=row_counts, _gaps=gaps)
        self.__dict__.update(
            _names=names, _columns=columns, _settings=settings, _rows=rows, _outcomes=outcomes
        )

    @cached
    def _listed_counts(self) -> ClassCounts:
        counts = self._columns.counts
        return np.zeros((4, len(self._names)), np.int64) if counts is None else counts.stacked()

    @cached
    def _views(self) -> ColumnViews:
        return ColumnViews(self, None)

    @property
    def _parts(self) -> Sequence[BinaryReport]:
        return self._views.parts

    def _average(
        self, kind: str, averaging: Averaging, counts: ClassCounts, places: Sequence[int]
    ) -> RankedAverageReport:
        return self._views.average(kind, averaging, counts, places)

    @property
    def exact(self) -> bool:
        """False once `max_bins` has joined scores in any label."""
        return self._views.exact

    def _effective_rows(self, frequencies: bool) -> float:
        squares = intervals.checked_squares(*self._outcomes, frequencies)
        return intervals.effective_rows(self._outcomes.masses, squares)

    def _estimate(self, key: str, value: float, frequencies: bool) -> intervals.Estimate:
        if key == "accuracy":
            return of_outcomes(self._outcomes, 1, frequencies)
        raise NoInterval(
            key,
            "each row adds to every label, and the state does not keep which errors shared a row. "
            "Each label has its own, as 'class/NAME/f1'.",
        )

    def _page(self) -> Page:
        page = super()._page()
        return page._replace(title=page.title + format_threshold(self))

    @property
    def n(self) -> int:
        """The rows counted, which leaves out weightless ones and those with every cell ignored."""
        return self._rows

    @property
    def total_weight(self) -> float:
        """The sum of the rows' weights; `n` if there are none."""
        return cast(float, self._outcomes.masses.sum().item())

    @property
    def classes(self) -> tuple[Label, ...]:
        """The labels' names, in column order."""
        return tuple(self._names)

    @property
    def threshold(self) -> float:
        """A label is predicted when `score >= threshold`."""
        self._require("threshold")
        return self._settings.threshold

    @property
    def accuracy(self) -> float:
        """The share of rows with every counted label right."""
        self._require("accuracy")
        return metrics.cumulative_shares(self._outcomes.masses.tolist())[0]

    @property
    def hamming_loss(self) -> float:
        """The share of counted cells that are wrong."""
        self._require("hamming_loss")
        return averages.micro_average(metrics.error_rate, self._listed_counts)

    @property
    def samples(self) -> AverageReport:
        """The mean over the rows, of each row's own share of its labels. Undefined counts as 0."""
        averaging = partial(_mean_over_rows, self._row_counts)
        return AverageReport(averaging, self._listed_counts, self._gaps)


def _mean_over_rows(rows: RowCounts | None, formula: metrics.Formula, _: ClassCounts) -> float:
    if rows is None:
        raise Incomplete(
            "the samples average needs each row's own counts, which some rows were saved without. "
            "Count them again."
        )
    return averages.mean_by(lambda *_: rows.masses, formula, rows.counts())
