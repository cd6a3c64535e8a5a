"""The report of rows in very many small groups, and the page that it prints as."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Generic, NamedTuple, cast

import numpy as np

from streameval._core import core
from streameval._inputs.settings import read_confidence
from streameval._metrics import differences, intervals
from streameval._metrics.bounds import Bounds
from streameval._metrics.clusters import GroupSpread, over_groups
from streameval._metrics.differences import Difference
from streameval._metrics.ranking import Floats
from streameval._reports.intervals import Comparable
from streameval._reports.layout import (
    Page,
    Printable,
    Report,
    format_count,
    format_difference,
    format_share,
)
from streameval._reports.paired import PairedReport
from streameval._reports.table import Gap, Gaps, cached, has_attribute, under
from streameval._state.groups import GroupedRows

_MEANS = ("group_auc", "mean_group_auc")
NO_GROUP_AUC = Gap(
    frozenset({*_MEANS, "defined_groups"}), "Only a binary task has an AUC for each group."
)


class _ByGroup(NamedTuple):
    roc_auc: Floats
    positives: Floats
    negatives: Floats


class GroupedReport(Printable, Comparable, Generic[Report]):
    """What `Grouped.compute()` returns. Later updates never change it.

    Cost:
        The first read of the groups, or of an interval, goes over all the rows.

    Examples:
        >>> import streameval as se
        >>> grouped = se.Grouped(se.BinaryMetrics())
        >>> grouped.update([0, 1, 1], [0.2, 0.9, 0.1], group=["a", "a", "b"])
        >>> report = grouped.compute()
        >>> report.group_auc, report.groups, report.defined_groups, report.overall.roc_auc
        (1.0, 2, 1, 0.5)
    """

    _WHOLE = "overall"
    _overall: Any
    _rows: Callable[[], GroupedRows]

    def __init__(self, overall: Any, rows: Callable[[], GroupedRows], gaps: Gaps) -> None:
        self.__dict__.update(_overall=overall, _rows=rows, _gaps=gaps)
        vars(overall)["_grouped_rows"] = rows
        if hasattr(overall, "baseline"):
            vars(overall.model)["_grouped_rows"] = rows
            vars(overall.baseline)["_grouped_rows"] = partial(_of_baseline, rows)

    def _take_weights_as_frequencies(self) -> None:
        self._overall._take_weights_as_frequencies()

    @property
    def overall(self) -> Report:
        """The template's report of all rows. Its intervals and tests allow for the groups."""
        return cast(Report, self._overall)

    @property
    def n(self) -> int:
        """The rows counted, which leaves out ignored and weightless ones."""
        return int(self._overall.n)

    @property
    def total_weight(self) -> float:
        """The sum of the weights; `n` if there are none."""
        return cast(float, self._overall.total_weight)

    @property
    def groups(self) -> int:
        """The number of groups that have rows."""
        return len(self._rows().ids)

    @cached
    def _model(self) -> _ByGroup:
        return _by_group(self._rows())

    @cached
    def _baseline(self) -> _ByGroup:
        return _by_group(_of_baseline(self._rows))

    @property
    def defined_groups(self) -> int:
        """The number of groups with both classes. Only those have an AUC."""
        self._require("defined_groups")
        return int(np.count_nonzero(~np.isnan(self._model.roc_auc)))

    @property
    def group_auc(self) -> float:
        """The mean of the groups' defined AUCs, each counting by its rows or their weight.

        Of two models, it is `model`'s. It is exact, whatever the template's `max_bins`.
        """
        self._require("group_auc")
        return self._mean("group_auc", self._model.roc_auc)[0]

    @property
    def mean_group_auc(self) -> float:
        """As `group_auc`, but each group counts once."""
        self._require("mean_group_auc")
        return self._mean("mean_group_auc", self._model.roc_auc)[0]

    def _mean(self, key: str, values: Floats) -> tuple[float, float, float]:
        masses = self._model.positives + self._model.negatives
        return over_groups(values, masses if key == "group_auc" else np.ones(len(masses)))

    def _owner_of(self, key: str) -> tuple[Comparable, str]:
        if key in self._further_values():
            return self, key
        return cast(tuple[Comparable, str], self._overall._owner_of(key.removeprefix("overall/")))

    def _estimate(self, key: str, value: float, frequencies: bool) -> intervals.Estimate:
        if (mean := key.removeprefix("baseline/")) not in _MEANS:
            return super()._estimate(key, value, frequencies)
        aucs = self._model if mean == key else self._baseline
        _, variance, groups = self._mean(mean, aucs.roc_auc)
        estimate = intervals.like_a_share(value, Bounds(value, value), variance, groups)
        return GroupSpread(variance, groups, 1).widened(estimate)

    def difference(self, metric: str, confidence: float = 0.95) -> Difference:  # type: ignore[override]
        """Round a `Paired`, the model's metric less the baseline's, allowing for the groups.

        Args:
            metric: `"group_auc"`, `"mean_group_auc"`, or any that `overall.difference` takes.
            confidence: A share between 0 and 1.

        Returns:
            `(value, low, high, p_value)`. The p-value is two-sided.

        Raises:
            TypeError: The template is no `Paired`.
            ValueError: As for `PairedReport.difference`.

        Cost:
            O(n log n).

        Examples:
            >>> import streameval as se
            >>> grouped = se.Grouped(se.Paired(se.BinaryMetrics()))
            >>> grouped.update([0, 1], [0.2, 0.9], baseline=[0.5, 0.5], group=7)
            >>> grouped.compute().difference("group_auc").value
            0.5
        """
        if not isinstance(self._overall, PairedReport):
            raise TypeError(
                "there is no baseline: that needs Grouped(Paired(...)). To compare with other "
                "groups' rows, call overall.difference(other.overall, metric)."
            )
        if metric not in _MEANS:
            return self._overall.difference(metric, confidence)
        value, variance, groups = self._mean(metric, self._model.roc_auc - self._baseline.roc_auc)
        level = read_confidence(confidence)
        test = differences.welch(value, Bounds(value, value), [variance], [groups], 1, level)
        return differences.within_reach(test, groups, level)

    def _further_values(self) -> Mapping[str, Callable[[], float]]:
        """The keys of `to_dict` that `overall` does not have."""
        names = [
            name for name in ("groups", "defined_groups", *_MEANS) if has_attribute(self, name)
        ]
        values: dict[str, Callable[[], float]] = {n: partial(getattr, self, n) for n in names}
        for mean in _MEANS if isinstance(self._overall, PairedReport) else ():
            values[f"baseline/{mean}"] = partial(self._of_the_baseline, mean)
            for field in Difference._fields:
                key = f"difference/{mean}/{field}".removesuffix("/value")
                values[key] = partial(self._of_the_difference, mean, field)
        return values

    def _of_the_baseline(self, mean: str) -> float:
        return self._mean(mean, self._baseline.roc_auc)[0]

    def _of_the_difference(self, mean: str, field: str) -> float:
        return cast(float, getattr(self.difference(mean), field))

    def _group_values(self) -> dict[str, float]:
        """The groups' own keys of `to_dict`, and the ends of the means' intervals."""
        values = {key: work_out() for key, work_out in self._further_values().items()}
        for mean in filter(values.__contains__, _MEANS):
            values |= under(mean, self.interval(mean)._asdict())
        return values

    def to_frame(self, *, intervals: bool = False) -> Any:
        """A table with a row for each group. pandas is imported only now.

        Args:
            intervals: It must stay false, since a group has too few rows for an interval.

        Returns:
            A `pandas.DataFrame` with each group's `n` and `total_weight`. A binary task adds its
            `positives`, `negatives` and `roc_auc`, two models `baseline/roc_auc` too, and several
            classes its `accuracy`.

        Raises:
            ImportError: pandas is not installed.
            ValueError: Comparable were asked for.

        Cost:
            One pass over the rows.

        Examples:
            >>> import streameval as se
            >>> report = se.Grouped(se.BinaryMetrics()).evaluate([0, 1], [0.2, 0.9], group=7)
            >>> report.to_frame()["roc_auc"].to_dict()  # doctest: +SKIP
            {7: 1.0}
        """
        if intervals:
            raise ValueError("a group has no intervals. Call overall.to_frame(intervals=True).")
        import pandas

        rows = self._rows()
        masses = np.bincount(rows.groups, rows.weights)
        columns: dict[str, Any] = {"n": np.bincount(rows.groups), "total_weight": masses}
        if rows.scores is None:
            hits = (rows.truth == rows.predicted) * (1 if rows.weights is None else rows.weights)
            columns["accuracy"] = np.bincount(rows.groups, hits) / masses
        else:
            aucs, *sides = self._model
            columns["positives"], columns["negatives"] = (own.astype(masses.dtype) for own in sides)
            columns["roc_auc"] = aucs
        if rows.baseline is not None:
            columns["baseline/roc_auc"] = self._baseline.roc_auc
        return pandas.DataFrame(columns, pandas.Index(rows.ids, name="group"))

    def __repr__(self) -> str:
        return f"GroupedReport(n={self.n}, groups={self.groups})"

    @property
    def _scale_note(self) -> str:
        return cast(str, self._overall._scale_note)

    def _groups_page(self) -> Page:
        title, values = format_count(self.groups, "group", "groups"), self._group_values()
        notes = ["Intervals and tests allow for the rows of a group being alike."]
        if "group_auc" not in values:
            return Page(title, [], notes)
        grid = [["metric", "value", "95% interval"]]
        for key in (start + mean for start in ("", "difference/") for mean in _MEANS):
            if key in values:
                shown = format_share if key in _MEANS else format_difference
                value, low, high = (values[key + end] for end in ("", "/low", "/high"))
                ends = "undefined" if math.isnan(low) else f"{shown(low)} to {shown(high)}"
                grid.append([key, shown(value), ends])
        return Page(f"{title}, {self.defined_groups:,} with both classes", [grid], notes)

    def _page(self) -> Page:
        own, whole = self._groups_page(), self._overall._page()
        grids, notes = [*own.grids, *whole.grids], [*own.notes, *whole.notes]
        return Page(f"{whole.title}; {own.title}", grids, notes)


def _of_baseline(rows: Callable[[], GroupedRows]) -> GroupedRows:
    return rows()._replace(scores=rows().baseline)


def _by_group(rows: GroupedRows) -> _ByGroup:
    ids, groups, truth, weights, _, scores, _ = rows
    return _ByGroup(*core.aucs_by_group(groups, len(ids), truth == 0, scores, weights))


def ungrouped(report: Any) -> Any:
    return report.overall if isinstance(report, GroupedReport) else report
