"""The report of several classes' scores without labels, and what is to be expected of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from types import MappingProxyType
from typing import Any

from streameval._inputs.column import shown
from streameval._inputs.labels import Label
from streameval._metrics import averages, ranking
from streameval._metrics.bounds import Bounds
from streameval._metrics.counts import f1
from streameval._reports.binary import BinaryReport
from streameval._reports.classes import MOST_ROWS, ClassesReport
from streameval._reports.distribution import (
    ESTIMATE_CAVEAT,
    DistributionReport,
    Unlabelled,
    scores_of,
)
from streameval._reports.layout import (
    Page,
    Printable,
    format_count,
    format_name,
    format_rows,
    format_share,
)
from streameval._reports.matrix import MulticlassReport
from streameval._reports.parts import AverageReport, ClassSquares
from streameval._reports.table import (
    NO_BOUNDS,
    NO_RANKING,
    Gap,
    cached,
    flat_values,
    under,
)
from streameval._state.counts import ClassCounts, Confusion, stacked
from streameval._state.pairs import pairs_in_table

_OF_ONE_CLASS = Gap(
    frozenset({"threshold", "estimate"}),
    "A class is predicted by its row's highest score. The whole report has estimate().",
)


class ClassDistributionReport(Unlabelled):
    """What `compute()` returns for a `ScoreDistribution` with `classes`. It never changes.

    Cost:
        `n` and the predicted shares are O(classes). The rest sort the new rows, and sweep each
        class's histogram.

    Examples:
        >>> import streameval as se
        >>> scores = se.ScoreDistribution(classes=["cat", "dog"])
        >>> report = scores.evaluate([[0.75, 0.25], [0.5, 0.5], [0.25, 0.75], [1, 0]])
        >>> report.per_class["dog"].predicted_rate, report.per_class["dog"].mean
        (0.25, 0.375)
    """

    _NAMED, _NOUNS = "class", ClassesReport._NOUNS
    _rows: MulticlassReport

    def __init__(self, rows: MulticlassReport) -> None:
        """`estimate` needs rows whose label is their predicted class. The rest ignore labels."""
        self.__dict__.update(_rows=rows, _logits=rows._logits)

    @property
    def n(self) -> int:
        """The rows counted, which leaves out weightless ones."""
        return self._rows.n

    @property
    def total_weight(self) -> float:
        """The sum of the weights; `n` if there are none."""
        return self._rows.total_weight

    @property
    def exact(self) -> bool:
        """False once `max_bins` has joined scores in any class."""
        return self._rows.exact

    @property
    def classes(self) -> tuple[Label, ...]:
        """The names, in column order."""
        return self._rows.classes

    @property
    def _listed_counts(self) -> ClassCounts:
        return self._rows._listed_counts

    @property
    def _class_squares(self) -> ClassSquares:
        return self._rows._class_squares

    @cached
    def _part_by_name(self) -> dict[Label, DistributionReport]:
        return {
            name: self._one_class(
                DistributionReport(part._scored, math.nan, self._logits, (_OF_ONE_CLASS,)), name
            )
            for name, part in self._rows.per_class.items()
        }

    @property
    def per_class(self) -> Mapping[Label, DistributionReport]:
        """Each class's scores, or with `logits=True` its log-odds, and its `predicted_rate`."""
        return MappingProxyType(self._part_by_name)

    def _named_parts(self) -> Mapping[Label, DistributionReport]:
        return self._part_by_name

    def _counterparts(self, reference: Any, kinds: Any) -> list[Any]:
        """The reference's classes, in the order of these."""
        self._require_reference(reference, kinds, "MulticlassMetrics")
        require_same_classes(self, reference)
        return [reference.per_class[name] for name in self.classes]

    def _pairs_with(self, reference: Any) -> "zip[tuple[DistributionReport, Any]]":
        earlier = self._counterparts(reference, MulticlassReport | ClassDistributionReport)
        return zip(self.per_class.values(), earlier, strict=True)

    def _drift(self, key: str, reference: Any) -> float:
        return max(own._drift(key, earlier) for own, earlier in self._pairs_with(reference))

    def _drift_bounds(self, key: str, reference: Any) -> Bounds:
        each = (own._drift_bounds(key, earlier) for own, earlier in self._pairs_with(reference))
        return Bounds(*map(max, zip(*each, strict=True)))

    def estimate(self, reference: MulticlassReport) -> "EstimatedClasses":
        """What is to be expected of these rows, if each class's score still means what it did.

        Args:
            reference: The report of an earlier period, with its labels.

        Returns:
            A report with `accuracy`, and with `precision`, `recall`, `f1` and `roc_auc` in `macro`
            and `per_class`. It has neither bounds nor intervals.

        Raises:
            TypeError: The reference is no multiclass report with its scores.
            ValueError: It has no rows, or differs in `logits` or its classes.

        Cost:
            One sweep of each class's histogram, and on first use of the reference's.

        Examples:
            >>> import streameval as se
            >>> sure, unsure = [0.1, 0.9], [0.6, 0.4]
            >>> before = se.MulticlassMetrics(2).evaluate([1, 1, 0, 1], [sure] * 2 + [unsure] * 2)
            >>> se.ScoreDistribution(classes=2).evaluate([sure, unsure]).estimate(before).accuracy
            0.75
        """
        counts, aucs = [], []
        earlier = self._counterparts(reference, MulticlassReport)
        for part, then in zip(self._rows._parts, earlier, strict=True):
            table = part._scored.histogram.table()
            chances = then._ranking.isotonic.chances_in(table)
            # The table's positives are the rows in which this class is predicted.
            tp, fp, fn, tn = (
                float((rows * side).sum()) for rows in table[2:] for side in (chances, 1 - chances)
            )
            counts.append(Confusion(tp, fp, tn, fn))
            aucs.append(ranking.roc_auc(pairs_in_table(then._ranking.isotonic.expected(table))))
        return EstimatedClasses(self, stacked(counts), aucs)

    def _frame_rows(self, intervals: bool) -> tuple[str, Mapping[Any, Mapping[str, float]]]:
        return "class", {name: part._frame_row(intervals) for name, part in self.per_class.items()}

    def __repr__(self) -> str:
        return f"ClassDistributionReport(n={self.n}, classes={len(self.classes)})"

    def _page(self) -> Page:
        parts = self.per_class
        commonest = sorted(parts, key=lambda name: -parts[name].predicted_rate)[:MOST_ROWS]
        rows = [
            [format_name(name), *map(format_share, (part.predicted_rate, part.mean))]
            for name, part in parts.items()
            if name in commonest
        ]
        notes = {
            f"These are the {MOST_ROWS} commonest. to_dict() has all.": len(rows) < len(parts),
            "The means are of each class's log-odds.": self._logits,
            "Scores are gathered in bins, so the means are estimates.": not self.exact,
        }
        size = format_rows(self.n, self.total_weight)
        title = f"{size} without labels, {format_count(len(parts), *self._NOUNS)}"
        grid = [["class", "predicted_rate", "mean"], *rows]
        return Page(title, [grid], [note for note in notes if notes[note]])


def require_same_classes(report: Any, reference: Any) -> None:
    if {*report.classes} != {*reference.classes}:
        raise ValueError(
            f"the classes are {shown(report.classes)} here, but {shown(reference.classes)} in the "
            "reference. Give both the same ones."
        )


def scores_in(report: Any) -> Any:
    """Any report's rows without their labels, or None if it has no scores that can drift."""
    if isinstance(report, Unlabelled):
        return report
    if not isinstance(report, BinaryReport | MulticlassReport) or NO_RANKING in report._gaps:
        return None
    return (
        scores_of(report) if isinstance(report, BinaryReport) else ClassDistributionReport(report)
    )


class _EstimatedShares(AverageReport):
    """The expected metrics of one class, or their mean over several."""

    _auc: float

    def __init__(self, kind: str, counts: ClassCounts, auc: float) -> None:
        super().__init__(averages.KINDS[kind], counts, (NO_BOUNDS,))
        self.__dict__["_auc"] = auc

    @property
    def roc_auc(self) -> float:
        """The AUC of the class against the rest, or the mean of those."""
        return self._auc


class EstimatedClasses(Printable):
    """What `ClassDistributionReport.estimate` returns."""

    _CHILDREN, _NAMED, estimated = ("macro",), "class", True
    _scores: ClassDistributionReport
    _counts: ClassCounts
    _aucs: Sequence[float]

    def __init__(
        self, scores: ClassDistributionReport, counts: ClassCounts, aucs: Sequence[float]
    ) -> None:
        self.__dict__.update(_scores=scores, _counts=counts, _aucs=aucs)

    @property
    def accuracy(self) -> float:
        """The share of rows that are expected to be predicted right."""
        # A row's fitted chances need not sum to 1. Micro precision and recall, which are both
        # the accuracy if they do, then err by turns, and their mean errs least.
        return averages.micro_average(f1, self._counts)

    @property
    def macro(self) -> _EstimatedShares:
        """The plain mean over the classes."""
        auc = averages.mean_of_defined(self._aucs, [1] * len(self._aucs))
        return _EstimatedShares("macro", self._counts, auc)

    @property
    def per_class(self) -> Mapping[Label, _EstimatedShares]:
        """Each class against the rest, by name."""
        return {
            name: _EstimatedShares("micro", self._counts[:, [at]], self._aucs[at])
            for at, name in enumerate(self._scores.classes)
        }

    def _named_parts(self) -> Mapping[Label, _EstimatedShares]:
        return self.per_class

    def _further_values(self) -> Mapping[str, Callable[[], float]]:
        return {"estimated": lambda: True}

    def __repr__(self) -> str:
        return f"EstimatedClasses(n={self._scores.n}, accuracy={self.accuracy})"

    def _page(self) -> Page:
        values = {"accuracy": self.accuracy, **under("macro", flat_values(self.macro))}
        grid = [["metric", "value"], *([key, format_share(v)] for key, v in values.items())]
        rows = format_count(self._scores.n, "row", "rows")
        return Page(f"An estimate without labels: {rows}", [grid], [ESTIMATE_CAVEAT])
