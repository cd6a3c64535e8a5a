"""The report of a task in which each row has any number of labels."""

from collections.abc import Sequence
from functools import cached_property

from streameval._inputs.labels import Label
from streameval._metrics import averages
from streameval._metrics import counts as metrics
from streameval._reports.binary import BinaryReport
from streameval._reports.classes import ClassesReport, RankedAverages
from streameval._reports.classes_page import multilabel_page
from streameval._reports.layout import Page
from streameval._state.columns import Columns
from streameval._state.confusion import ClassCounts, Confusion, stacked


class MultilabelReport(ClassesReport[BinaryReport], RankedAverages):
    """What `MultilabelMetrics.compute()` returns. Later updates never change it.

    Whatever is undefined is NaN. Attributes cost O(labels) unless they say otherwise.
    """

    _SUMMARY = ("accuracy", "hamming_loss")
    _names: Sequence[Label]
    _rows: int
    _outcomes: Sequence[float]  # The rows with every label right, and the rest.

    def __init__(
        self, names: Sequence[Label], columns: Columns, rows: int, outcomes: Sequence[float]
    ) -> None:
        self.__dict__.update(_names=names, _columns=columns, _rows=rows, _outcomes=outcomes)

    @cached_property
    def _counts(self) -> ClassCounts:
        return stacked([summary.confusion for summary in self._columns.summaries()])

    @cached_property
    def _parts(self) -> Sequence[BinaryReport]:
        logits = self._columns.layout.logits
        return [BinaryReport(summary, summary, logits) for summary in self._columns.summaries()]

    @property
    def _interval_counts(self) -> Confusion:
        return Confusion(tp=self._outcomes[0], fn=self._outcomes[1])

    def _page(self) -> Page:
        return multilabel_page(self)

    def _scalars(self) -> dict[str, float]:
        return super()._scalars() | {"threshold": self.threshold, "exact": self.exact}

    @property
    def n(self) -> int:
        """The rows counted, which leaves out weightless ones and those with every cell ignored."""
        return self._rows

    @property
    def total_weight(self) -> float:
        """The sum of the rows' weights; `n` if there are none."""
        return sum(self._outcomes)

    @property
    def classes(self) -> tuple[Label, ...]:
        """The labels' names, in column order."""
        return tuple(self._names)

    @property
    def threshold(self) -> float:
        """A label is predicted when `score >= threshold`."""
        return self._columns.layout.threshold

    @property
    def accuracy(self) -> float:
        """The share of rows with every counted label right."""
        return metrics.cumulative_shares(self._outcomes)[0]

    @property
    def hamming_loss(self) -> float:
        """The share of counted cells that are wrong."""
        return averages.micro_average(metrics.error_rate, self._counts)
