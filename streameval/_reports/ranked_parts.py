"""One class, and one average over the classes, with their ranking metrics."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from streameval._metrics import averages, bounds
from streameval._metrics.averages import Averaging
from streameval._reports.binary import BinaryReport
from streameval._reports.calibration import Calibration
from streameval._reports.decisions import Decisions
from streameval._reports.flat import BOUNDED, FINER
from streameval._reports.parts import AverageReport, ClassReport
from streameval._reports.ranking import Ranking
from streameval._state.columns import Columns, pool_columns
from streameval._state.confusion import ClassCounts, Confusion, unstacked
from streameval._state.summary import Summary


class RankedClassReport(ClassReport, Decisions, Calibration):
    """One class against the rest. The first ranking metric that is read sorts all new rows."""

    _FIELDS = (*ClassReport._FIELDS, *BOUNDED, *FINER, "exact")
    _INTERVALS = ("roc_auc", *ClassReport._INTERVALS)
    _columns: Columns
    _column: int

    def __init__(self, counts: Confusion, columns: Columns, column: int) -> None:
        self.__dict__.update(_counts=counts, _columns=columns, _column=column)
        self.__dict__["_logits"] = columns.layout.logits

    def at(self, threshold: float) -> BinaryReport:
        """This class against the rest, predicted by its own score and not by the row's highest."""
        return BinaryReport(self._tally, self._tally, self._logits).at(threshold)

    @cached_property
    def _tally(self) -> Summary:  # type: ignore[override]
        return self._columns.summaries()[self._column]


class RankedClasses(Sequence[RankedClassReport]):
    """Builds the classes' reports on first use, which an average of counts never comes to."""

    def __init__(self, counts: ClassCounts, columns: Columns) -> None:
        self._counts, self._columns = counts, columns

    @cached_property
    def _reports(self) -> list[RankedClassReport]:
        classes = enumerate(unstacked(self._counts))
        return [RankedClassReport(counts, self._columns, at) for at, counts in classes]

    def __getitem__(self, at: Any) -> Any:
        return self._reports[at]

    def __len__(self) -> int:
        return self._columns.layout.columns


class PooledRanking(Ranking):
    """All classes' scores as one binary task."""

    _columns: Columns

    def __init__(self, columns: Columns) -> None:
        self.__dict__["_columns"] = columns

    @cached_property
    def _tally(self) -> Summary:  # type: ignore[override]
        return pool_columns(self._columns.summaries())


class RankedAverageReport(AverageReport):
    """An average whose ranking metrics leave out the classes where they are undefined."""

    _FIELDS = (*AverageReport._FIELDS, *BOUNDED)
    _rankings: Sequence[Ranking]
    _weights: Sequence[float]

    def __init__(
        self,
        averaging: Averaging,
        classes: ClassCounts,
        rankings: Sequence[Ranking],
        weights: Sequence[float],
    ) -> None:
        super().__init__(averaging, classes)
        self.__dict__.update(_rankings=rankings, _weights=weights)

    @cached_property
    def roc_auc(self) -> float:
        """Of each class against the rest. For `micro`, of all scores sorted together."""
        return self._mean("roc_auc")

    @cached_property
    def average_precision(self) -> float:
        """Of each class against the rest. For `micro`, of all scores sorted together."""
        return self._mean("average_precision")

    @cached_property
    def roc_auc_bounds(self) -> bounds.Bounds:
        """`(low, high)`, certain to contain the exact average."""
        return self._bounds("roc_auc")

    @cached_property
    def average_precision_bounds(self) -> bounds.Bounds:
        """`(low, high)`, certain to contain the exact average."""
        return self._bounds("average_precision")

    def _mean(self, name: str) -> float:
        values = [getattr(ranking, name) for ranking in self._rankings]
        return averages.mean_of_defined(values, self._weights)

    def _bounds(self, name: str) -> bounds.Bounds:
        if all(ranking.exact for ranking in self._rankings):
            return bounds.Bounds(getattr(self, name), getattr(self, name))
        each = [getattr(ranking, f"{name}_bounds") for ranking in self._rankings]
        rows = max(ranking._tally.rows for ranking in self._rankings)
        return bounds.mean_bounds(each, self._weights, rows)
