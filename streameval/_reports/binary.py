"""The report of a binary task, and the page that it prints as."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streameval._inputs.settings import read_number
from streameval._metrics import averages
from streameval._metrics import counts as metrics
from streameval._metrics.ranking import frozen
from streameval._reports.intervals import ONLY_COUNTS, NoInterval
from streameval._reports.layout import (
    Grid,
    Page,
    Printable,
    format_bounds,
    format_mass,
    format_rows,
    format_share,
    format_threshold,
)
from streameval._reports.parts import AverageReport, ClassReport, ClassRows
from streameval._reports.ranking import RankedAgainstRest
from streameval._reports.table import (
    AVERAGES,
    BOUNDED,
    NO_BOUNDS,
    NO_THRESHOLD,
    Gaps,
    keys_of_view,
    optional,
)
from streameval._state.counts import Confusion, is_present, reach, stacked
from streameval._state.groups import GroupedRows
from streameval._state.histogram import ScoredRows

_CLASSES = ("positive", "negative")


class BinaryReport(Printable, RankedAgainstRest):
    """What `BinaryMetrics.compute()` returns. Later updates never change it.

    Whatever is undefined is NaN. `precision`, `recall`, `f1` and `fbeta` are those of the
    positive class. If a score lies outside [0, 1] and neither `logits` nor `threshold` was given,
    the report has no metrics at the threshold and no losses.

    Cost:
        Every metric at the threshold is O(1). The first ranking metric that is read sorts the
        rows that are new since the last one. Any further cost is in each attribute's text.

    Examples:
        >>> import streameval as se
        >>> metrics = se.BinaryMetrics()
        >>> metrics.update([0, 0, 1, 1], [0.1, 0.4, 0.4, 0.8])
        >>> report = metrics.compute()
        >>> report.roc_auc, report.precision, report.macro.recall
        (0.875, 1.0, 0.75)
    """

    _CHILDREN = (*_CLASSES, *AVERAGES)
    estimated = False
    """True only for what `DistributionReport.estimate` gives, which has seen no labels."""

    def __init__(self, scored: ScoredRows, threshold: float, logits: bool, gaps: Gaps = ()) -> None:
        fields = self.__dict__
        fields["_scored"], fields["_threshold"] = scored, threshold
        fields["_logits"], fields["_gaps"] = logits, gaps

    @property
    def n(self) -> int:
        """The rows counted, which leaves out ignored and weightless ones."""
        return self._scored.rows

    @property
    def total_weight(self) -> float:
        """The sum of the weights; `n` if there are none."""
        return self._scored.counts.total

    @property
    def threshold(self) -> float:
        """A row is predicted positive when `score >= threshold`."""
        self._require("threshold")
        return self._threshold

    @property
    def accuracy(self) -> float:
        """The share of rows predicted right."""
        return self._share("accuracy", metrics.accuracy)

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that occur."""
        self._require("balanced_accuracy")
        return averages.balanced_accuracy(stacked(self._classes))

    @property
    def mcc(self) -> float:
        """Matthews' correlation between truth and prediction."""
        self._require("mcc")
        return metrics.mcc(self._classes)

    @property
    def kappa(self) -> float:
        """Cohen's kappa: the agreement beyond chance."""
        self._require("kappa")
        return metrics.kappa(self._classes)

    @property
    def confusion_matrix(self) -> NDArray[Any]:
        """`[[tn, fp], [fn, tp]]`, as in scikit-learn: rows are the truth, negative first."""
        self._require("confusion_matrix")
        return frozen(np.array([[self.tn, self.fp], [self.fn, self.tp]]))

    @property
    def positive(self) -> ClassReport:
        """The positive class's counts and their shares."""
        return self._one_class(ClassReport(self._scored, self._gaps), None)

    @property
    def negative(self) -> ClassReport:
        """The negative class's counts and their shares."""
        rows = ClassRows(self._counts.swapped(), self._swapped_squares)
        return self._one_class(ClassReport(rows, self._gaps), "negative")

    @property
    def macro(self) -> AverageReport:
        """The plain mean over the two classes."""
        return AverageReport(averages.macro_average, stacked(self._classes), self._gaps)

    @property
    def micro(self) -> AverageReport:
        """The metrics of the two classes' pooled counts."""
        return AverageReport(averages.micro_average, stacked(self._classes), self._gaps)

    @property
    def weighted(self) -> AverageReport:
        """The mean over the two classes, weighted by support."""
        return AverageReport(averages.weighted_average, stacked(self._classes), self._gaps)

    @optional
    def at(self, threshold: float) -> "BinaryReport":
        """The report of the same rows at another threshold.

        Args:
            threshold: Any number, in the score's own units. Unless the report is `exact`, one
                that would split a bin moves down to the bin's lowest score.

        Returns:
            A new report, whose `threshold` says where the rows were counted.

        Raises:
            ValueError: The threshold is NaN.

        Cost:
            O(log² n) once the scores are sorted; with weights, O(n).

        Examples:
            >>> import streameval as se
            >>> metrics = se.BinaryMetrics()
            >>> metrics.update([0, 1, 1], [0.2, 0.4, 0.9])
            >>> metrics.compute().at(0.4).recall
            1.0
        """
        moved, scored = self._recounted(read_number("threshold", threshold, allow_infinite=True))
        # A threshold that is given says what the scores' units are, so the scale leaves no gaps.
        gaps = tuple(gap for gap in self._gaps if gap == NO_BOUNDS)
        report = self._same_rows(type(self)(scored, moved, self._logits, gaps))
        report.__dict__["_origin"] = self._origin or (self._threshold, self._scored)
        return report

    @property
    def _classes(self) -> tuple[Confusion, Confusion]:
        return self._counts, self._counts.swapped()

    def _swapped_squares(self) -> Confusion | None:
        return (squares := self._scored.squares) and squares.swapped()

    def _predicted_negative(self, rows: GroupedRows) -> Any:
        if rows.scores is None:  # This is one of several classes, at a threshold of its own.
            raise NoInterval("this class at a threshold", ONLY_COUNTS)
        return ~reach(rows.scores, self._threshold)

    def _against_the_rest(self, name: Any, rows: GroupedRows) -> tuple[Any, Any]:
        is_negative = name == "negative"
        return rows.truth != is_negative, self._predicted_negative(rows) != is_negative

    def __repr__(self) -> str:
        keys = [key for key in ("n", "threshold", "f1", "roc_auc", "exact") if hasattr(self, key)]
        return f"BinaryReport({', '.join(f'{key}={getattr(self, key)}' for key in keys)})"

    def _page(self) -> Page:
        summary = [["metric", "value"]]
        for key in keys_of_view(self, "ranking", "summary"):
            summary.append([key, format_share(getattr(self, key))])
        title, notes = format_rows(self.n, self.total_weight) + format_threshold(self), []
        grids: list[Grid] = [summary]
        if NO_THRESHOLD not in self._gaps:
            grids += self._grids_at_the_threshold()
            notes = [
                f"The averages leave out the {name} class: it neither occurs nor was predicted."
                for name, is_in in zip(_CLASSES, is_present(stacked(self._classes)), strict=True)
                if self.n and not is_in
            ]
        if NO_BOUNDS not in self._gaps and not self.exact:
            summary[0].append("bounds")
            for row in summary[1:]:
                is_bounded = row[0] in BOUNDED
                row.append(format_bounds(*getattr(self, f"{row[0]}_bounds")) if is_bounded else "")
            notes.append(
                f"Scores are gathered in {len(self._ranking.table.scores):,} bins, so the values "
                "with bounds and the curves are estimates. The rest here is exact."
            )
        return Page(title, grids, notes)

    def _grids_at_the_threshold(self) -> list[Grid]:
        shares = keys_of_view(self, "class")
        classes = [["class", *shares, "support"]]
        for name in (*_CLASSES, *AVERAGES):
            part = getattr(self, name)
            support = format_mass(part.support) if name in _CLASSES else ""
            classes.append([name, *(format_share(getattr(part, key)) for key in shares), support])
        matrix = [
            ("truth", "predicted positive", "predicted negative"),
            ("positive", format_mass(self.tp), format_mass(self.fn)),
            ("negative", format_mass(self.fp), format_mass(self.tn)),
        ]
        return [classes, matrix]
