"""The report of rows that are sliced by a key, and the page that it prints as."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar, cast

from streameval._inputs.labels import Label
from streameval._metrics import averages, bounds
from streameval._reports.binary import BinaryReport
from streameval._reports.layout import (
    Page,
    Printable,
    format_bounds,
    format_count,
    format_name,
    format_rows,
    format_share,
)
from streameval._reports.table import (
    all_values,
    cached,
    fit_for_json,
    keys_of_view,
    without_ranking,
)

if TYPE_CHECKING:  # With a default, a type checker takes these classes without a parameter too.
    import typing_extensions

    Report = typing_extensions.TypeVar("Report", covariant=True, default=Any)
else:
    Report = TypeVar("Report", covariant=True)

MOST_SLICES = 60


class Reporter(Protocol):
    """The part of an aggregator that a report of slices uses."""

    def report(self, state: Any) -> Any: ...

    def merge(self, states: Sequence[Any]) -> Any: ...


class SlicedReport(Printable, Mapping[Label, Report]):
    """What `Sliced.compute()` returns: each key's report, in the keys' order.

    Later updates never change it.

    Cost:
        Attributes are O(slices) unless they say otherwise.

    Examples:
        >>> import streameval as se
        >>> sliced = se.Sliced(se.BinaryMetrics())
        >>> sliced.update([1, 1], [0.2, 0.9], key=["FR", "US"])
        >>> {key: report.recall for key, report in sliced.compute().items()}
        {'FR': 0.0, 'US': 1.0}
    """

    _CHILDREN, _NAMED = ("overall", "other"), "slice"
    _states: Mapping[Label, Any]
    _other: Any
    _reporter: Reporter
    _reports: dict[Label, Any]

    def __init__(self, states: Mapping[Label, Any], other: Any, reporter: Reporter) -> None:
        self.__dict__.update(_states=states, _other=other, _reporter=reporter, _reports={})

    def __getitem__(self, key: Label) -> Report:
        if key not in self._reports:
            self._reports[key] = self._reporter.report(self._states[key])
        return cast(Report, self._reports[key])

    def __iter__(self) -> Iterator[Label]:
        return iter(sorted(self._states))

    def __len__(self) -> int:
        return len(self._states)

    @cached
    def other(self) -> Report:
        """The report of the rows whose keys have no slice, of which there may be none."""
        return cast(Report, self._reporter.report(self._other))

    @cached
    def overall(self) -> Report:
        """The report of all rows, those in `other` too. One merge of the slices, on first use."""
        states = [self._states[key] for key in self]
        return cast(Report, self._reporter.report(self._reporter.merge([*states, self._other])))

    @property
    def _slices(self) -> list[Any]:
        return list(self.values())

    @property
    def n(self) -> int:
        """The rows counted, those in `other` too."""
        return int(sum(state.rows for state in (*self._states.values(), self._other)))

    @property
    def total_weight(self) -> float:
        """The sum of the weights; `n` if there are none."""
        reports: list[Any] = [*self._slices, self.other]
        return cast(float, sum(report.total_weight for report in reports))

    @cached
    def group_auc(self) -> float:
        """The mean of the slices' defined AUCs, weighted by their rows. `other` is no slice.

        With several classes, a slice's AUC is its macro average.
        """
        aucs = [getattr(headline(report), "roc_auc", math.nan) for report in self._slices]
        return averages.mean_of_defined(aucs, [report.n for report in self._slices])

    @cached
    def group_auc_bounds(self) -> bounds.Bounds:
        """`(low, high)`, certain to contain the exact `group_auc`."""
        reports = self._slices
        if all(getattr(report, "exact", True) for report in reports):
            return bounds.Bounds(self.group_auc, self.group_auc)
        each = [headline(report).roc_auc_bounds for report in reports]
        return bounds.mean_bounds(each, [report.n for report in reports], self.n)

    def to_dict(self) -> dict[str, float | None]:
        """Every scalar in the report and in its slices.

        Returns:
            A flat dictionary that is fit for JSON. The parts' keys start with `overall/`,
            `other/` and `slice/KEY/`.

        Cost:
            That of `to_dict()` for each slice, and for all rows together.

        Examples:
            >>> import streameval as se
            >>> sliced = se.Sliced(se.BinaryMetrics())
            >>> sliced.update([0, 1], [0.2, 0.9], key="FR")
            >>> sliced.compute().to_dict()["slice/FR/roc_auc"]
            1.0
        """
        return fit_for_json(all_values(self))

    def _named_parts(self) -> Mapping[Label, Report]:
        return self

    def __repr__(self) -> str:
        return f"SlicedReport(n={self.n}, slices={len(self)})"

    def _page(self) -> Page:
        return _sliced_page(self)


@without_ranking
class SlicedCountsReport(SlicedReport[Report]):
    """The report of slices of a task with `ranking=False`."""


def has_ranking(report: Any) -> bool:
    return bool(keys_of_view(headline(report), "ranking"))


def headline(report: Any) -> Any:
    """The part of any report that has one precision, recall and F1, and if ranked one AUC."""
    return report if isinstance(report, BinaryReport) else report.macro


def shown_keys(report: SlicedReport[Any]) -> list[Any]:
    return sorted(sorted(report, key=lambda key: -report[key].n)[:MOST_SLICES])


def _sliced_page(report: SlicedReport[Any]) -> Page:
    overall, notes = report.overall, []
    is_ranked = has_ranking(overall)
    fields = keys_of_view(headline(overall), "ranking") + keys_of_view(headline(overall), "class")
    is_estimate = is_ranked and not overall.exact

    def row(name: str, part: Any) -> list[str]:
        view = headline(part)
        shares = [*(getattr(view, field) for field in fields), part.accuracy]
        bounds = [format_bounds(*view.roc_auc_bounds)] if is_estimate else []
        return [name, f"{part.n:,}", *map(format_share, shares), *bounds]

    keys = shown_keys(report)
    if len(keys) < len(report):
        notes.append(f"These are the {MOST_SLICES} largest slices. to_dict() has them all.")
    headings = ["rows", *fields, "accuracy", *(["roc_auc bounds"] if is_estimate else [])]
    slices = [["slice", *headings], *(row(format_name(key), report[key]) for key in keys)]
    totals = [["total", *headings], row("overall", overall)]
    if report.other.n:
        totals.append(row("other", report.other))
        notes.append("other has the rows of the keys past max_slices.")
    if not isinstance(overall, BinaryReport):
        notes.append("All but accuracy are macro averages.")
    if is_ranked:
        undefined = sum(math.isnan(headline(part).roc_auc) for part in report.values())
        left_out = f", leaving out {format_count(undefined, 'slice', 'slices')} with no AUC"
        notes.append(f"group_auc is {format_share(report.group_auc)}{left_out * bool(undefined)}.")
    if is_estimate:
        notes.append(
            "Scores are gathered in bins, so the AUCs and average_precision are estimates."
        )
    title = format_rows(report.n, report.total_weight)
    return Page(f"{title}, {format_count(len(report), 'slice', 'slices')}", [slices, totals], notes)
