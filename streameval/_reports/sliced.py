"""The report of rows that are sliced by a key, and the page that it prints as."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from operator import itemgetter
from typing import Any, NamedTuple, Protocol, Self, TypeAlias, cast

from streameval._inputs.batch import NO_RANKS, Ranks
from streameval._inputs.column import shown
from streameval._inputs.keys import as_key
from streameval._inputs.settings import read_number
from streameval._metrics import averages, bounds, intervals
from streameval._reports.binary import BinaryReport
from streameval._reports.class_distribution import ClassDistributionReport
from streameval._reports.distribution import DistributionReport
from streameval._reports.grouped import ungrouped
from streameval._reports.intervals import Comparable, NoInterval
from streameval._reports.layout import (
    Page,
    Printable,
    Report,
    format_bounds,
    format_count,
    format_name,
    format_rows,
    format_share,
)
from streameval._reports.matrix import MOST_PRINTED_CLASSES
from streameval._reports.paired import DIFFERENCE_HEADINGS, PairedReport
from streameval._reports.table import (
    Gaps,
    Incomplete,
    cached,
    keys_of_view,
    optional,
    value_at,
    value_of,
)

MOST_SLICES = 60
# This is text or a number, or with several columns a tuple of those.
Key: TypeAlias = Any


class Reporter(Protocol):
    """The part of an aggregator that a report of slices uses."""

    def report(self, state: Any) -> Any: ...

    def merge(self, states: Sequence[Any]) -> Any: ...


class _AtThreshold(NamedTuple):
    """A `Reporter` whose reports are at another threshold."""

    inner: Reporter
    threshold: float

    def report(self, state: Any) -> Any:
        return self.inner.report(state).at(self.threshold)

    def merge(self, states: Sequence[Any]) -> Any:
        return self.inner.merge(states)


class Naming(NamedTuple):
    """What is known of a report's keys."""

    columns: tuple[str, ...] = ()  # If the keys are tuples, these name their entries.
    are_listed: bool = False  # This is true if the user chose all the slices, and no hash did.
    ranks: Ranks = NO_RANKS

    def in_order(self, keys: Iterable[Key]) -> list[Key]:
        """Ordered categories keep their order, ahead of any other values."""

        def place(key: Key) -> list[Any]:
            values = enumerate(key if self.columns else [key])
            return [(self.ranks.get(own, math.inf), own[1]) for own in values]

        return sorted(keys, key=place if self.ranks else None)


class SlicedReport(Printable, Comparable, Mapping[Key, Report]):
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
    _states: Mapping[Any, Any]
    _other: Any
    _reporter: Reporter
    _naming: Naming
    _reports: dict[Key, Any]

    def __init__(
        self,
        states: Mapping[Any, Any],
        other: Any,
        reporter: Reporter,
        naming: Naming,
        gaps: Gaps = (),
    ) -> None:
        self.__dict__.update(_states=states, _other=other, _reporter=reporter, _reports={})
        self.__dict__.update(_naming=naming, _gaps=gaps, _all_of=object())

    @property
    def _columns(self) -> tuple[str, ...]:
        return self._naming.columns

    def _part(self, state: Any, relation: str = "_some_of") -> Report:
        report = self._reporter.report(state)
        vars(ungrouped(report))[relation] = self._all_of
        if self._are_frequencies:
            report._take_weights_as_frequencies()
        return cast(Report, report)

    def __getitem__(self, key: Key) -> Report:
        if key not in self._states:  # A band or a date finds the slice that it was given for.
            key = tuple(map(as_key, key)) if type(key) is tuple else as_key(key)
        if key not in self._reports:
            self._reports[key] = self._part(self._states[key])
        return cast(Report, self._reports[key])

    def __iter__(self) -> Iterator[Key]:
        return iter(self._naming.in_order(self._states))

    def __len__(self) -> int:
        return len(self._states)

    @cached
    def other(self) -> Report:
        """The report of the rows whose keys have no slice, of which there may be none."""
        return self._part(self._other)

    @cached
    def overall(self) -> Report:
        """The report of all rows, those in `other` too. One merge of the slices, on first use."""
        states = [self._states[key] for key in self]
        return self._part(self._reporter.merge([*states, self._other]), "_all_of")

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

    def _require_all_rows(self, what: str, otherwise: str = "") -> None:
        if self._other.rows:
            raise Incomplete(
                f"{what} needs every row in a slice, but other has {self._other.rows:,} of "
                f"{self.n:,}. Raise max_slices to the number of keys{otherwise}."
            )

    @cached
    def group_auc(self) -> float:
        """The mean of the slices' defined AUCs, each counting by its rows or their weight.

        With several classes, a slice's AUC is its macro average. Of two models, it is `model`'s.
        It raises a `ValueError` if `other` has rows, since the slices are then only a sample.
        """
        self._require("group_auc")
        self._require_all_rows("group_auc", ", or for very many, such as users, use Grouped")
        aucs = [getattr(headline(report), "roc_auc", math.nan) for report in self._slices]
        return averages.mean_of_defined(aucs, [report.total_weight for report in self._slices])

    @cached
    def group_auc_bounds(self) -> bounds.Bounds:
        """`(low, high)`, certain to contain the exact `group_auc`."""
        self._require("group_auc_bounds")
        value, reports = self.group_auc, list(map(model_of, self._slices))
        if all(getattr(report, "exact", True) for report in reports):
            return bounds.Bounds(value, value)
        each = [headline(report).roc_auc_bounds for report in reports]
        return bounds.mean_bounds(each, [report.total_weight for report in reports], self.n)

    def _estimate(self, key: str, value: float, frequencies: bool) -> intervals.Estimate:
        """The estimate of `group_auc`. Each slice's AUC varies, and so does its share of rows."""
        if not isinstance(model_of(self.other), BinaryReport):
            raise NoInterval(key, "a slice of several classes has no interval of its macro AUC.")
        if math.isnan(value):
            return intervals.UNDEFINED
        parts = [part for part in map(model_of, self._slices) if not math.isnan(part.roc_auc)]
        total, variance, of_shares = sum(part.total_weight for part in parts), 0.0, 0.0
        for part in parts:
            share, (own, rows, _) = part.total_weight / total, part._ranking.auc_spread(frequencies)
            # One row of a class shows no variance. No AUC varies more than one pair's outcome does.
            own = max(value * (1 - value), (part.roc_auc - value) ** 2) if math.isnan(own) else own
            moved = (part.roc_auc - value) ** 2 / part._effective_rows(frequencies)
            variance += share * share * (own + moved)
            of_shares += share * share / min(rows)
        return intervals.like_a_share(value, self.group_auc_bounds, variance, 1 / of_shares)

    def _asked_value(self, key: str) -> float | None:
        if (metric := key.removeprefix("gap/")) == key:
            return super()._asked_value(key)
        if metric.endswith(("/low", "/high")):  # It would pass for an end of the gap's interval.
            raise KeyError("A gap has no interval. Test two slices with difference().")
        value_at(self.overall, metric)
        return self.gap(metric)

    @optional
    def at(self, threshold: float) -> "SlicedReport[BinaryReport]":
        """The report of the same rows with every slice at another threshold.

        Args:
            threshold: As for `BinaryReport.at`. Under `max_bins`, each slice moves it by itself.

        Returns:
            A new report.

        Raises:
            TypeError: The slices are not of a binary task.
            ValueError: The threshold is NaN.

        Cost:
            That of `BinaryReport.at`, for each slice that is read.

        Examples:
            >>> import streameval as se
            >>> sliced = se.Sliced(se.BinaryMetrics())
            >>> sliced.update([1, 1], [0.2, 0.9], key=["FR", "US"])
            >>> sliced.compute().at(0.1)["FR"].recall
            1.0
        """
        if not isinstance(self.other, BinaryReport):
            raise TypeError(
                f"the slices are each a {type(self.other).__name__}, which has no one threshold to "
                "move. Call at() on a binary report inside one."
            )
        moved = read_number("threshold", threshold, allow_infinite=True)
        reporter = _AtThreshold(self._reporter, moved)
        return SlicedReport(self._states, self._other, reporter, self._naming)

    def by(self, *columns: str) -> Self:
        """The report of the same rows by just some of the columns that `key` had.

        Args:
            *columns: Their names. With one, the keys are its values, and with several, tuples.

        Returns:
            A new report, with the same `overall` and `other`.

        Raises:
            ValueError: A column is unknown or repeated, or none is given. Or `other` has rows,
                which the new slices would lack.

        Cost:
            A merge of the slices.

        Examples:
            >>> import streameval as se
            >>> sliced = se.Sliced(se.BinaryMetrics())
            >>> sliced.update([1, 1], [0.2, 0.9], key={"region": ["FR", "US"], "version": 2})
            >>> report = sliced.compute()
            >>> report["FR", 2].recall, report.by("version")[2].recall
            (0.0, 0.5)
        """
        is_known = not self or len(set(columns) & set(self._columns)) == len(columns)
        if not (columns and is_known):
            raise ValueError(
                f"columns is {shown(columns)}: it must be some of those that key had, "
                f"{shown(self._columns)}. Give update a mapping of columns as its key."
            )
        if len(columns) < len(self._columns):
            self._require_all_rows("by()")
        groups: dict[Key, list[Any]] = {}
        for key in self:
            pick = itemgetter(*map(self._columns.index, columns))
            groups.setdefault(pick(key), []).append(self._states[key])
        states = {key: self._reporter.merge(group) for key, group in groups.items()}
        ranks = {
            (columns.index(self._columns[at]), value): rank
            for (at, value), rank in self._naming.ranks.items()
            if self._columns[at] in columns
        }
        naming = self._naming._replace(columns=columns if len(columns) > 1 else (), ranks=ranks)
        return type(self)(states, self._other, self._reporter, naming, self._gaps)

    def gap(self, metric: str) -> float:
        """The highest slice's value less the lowest's. `other` is no slice.

        Args:
            metric: A key of a slice's `to_dict()`, such as `"recall"` or `"macro/f1"`.

        Returns:
            The gap among the slices where the metric is defined, or NaN if there are none. Small
            slices differ by chance too, which `difference` can tell.

        Raises:
            ValueError: The slices have no such key. Or `other` has rows, and the slices are not
                just those listed in `keys`, so that the widest gap may lie among the rest.

        Cost:
            That of the metric, for each slice.

        Examples:
            >>> import streameval as se
            >>> sliced = se.Sliced(se.BinaryMetrics())
            >>> sliced.update([1, 1, 1], [0.2, 0.9, 0.8], key=["FR", "FR", "US"])
            >>> sliced.compute().gap("recall")
            0.5
        """
        if not self._naming.are_listed:
            self._require_all_rows("gap()")
        values = []
        for part in self._slices if isinstance(metric, str) else ():
            with suppress(KeyError):  # A class may have been found in only some slices.
                values.append(float(value_at(part, metric)))
        if not values:
            value_of(self.overall, metric, "metric")  # This raises, unless there are no slices.
        defined = [value for value in values if not math.isnan(value)]
        return max(defined) - min(defined) if defined else math.nan

    def _frame_rows(self, intervals: bool) -> tuple[Any, Mapping[Any, Mapping[str, float]]]:
        if not self._naming.are_listed:
            self._require_all_rows("to_frame()")
        rows = {
            key: part._frame_row(intervals) for key, part in zip(self, self._slices, strict=True)
        }
        return self._columns or "slice", rows

    def _named_parts(self) -> Mapping[Key, Report]:
        return self

    def __repr__(self) -> str:
        return f"SlicedReport(n={self.n}, slices={len(self)})"

    def _page(self) -> Page:
        keys, other = shown_keys(self), cast(Any, self.other)
        parts = [(format_name(key), self[key]) for key in keys]
        noun = format_name(self._columns or "slice")
        page = summary_page(noun, parts, self.overall, [("other", other)] * bool(other.n))
        notes = [f"These are the {MOST_SLICES} largest slices. to_dict() has them all."] * (
            len(keys) < len(self)
        )
        notes += ["other has the rows of the keys past max_slices."] * bool(other.n)
        has_group_auc = has_ranking(other) and keys_of_view(self, "slices")
        if has_group_auc and not (isinstance(other, PairedReport) or other.n):
            undefined = sum(math.isnan(headline(part).roc_auc) for part in self.values())
            left_out = f", leaving out {format_count(undefined, 'slice', 'slices')} with no AUC"
            notes.append(
                f"group_auc is {format_share(self.group_auc)}{left_out * bool(undefined)}."
            )
        title = format_rows(self.n, self.total_weight)
        title += f", {format_count(len(self), 'slice', 'slices')}"
        return Page(title, page.grids, [*notes, *page.notes])

    @property
    def _scale_note(self) -> str:
        return cast(Printable, self.other)._scale_note


def has_ranking(report: Any) -> bool:
    return bool(keys_of_view(headline(report), "ranking"))


def headline(report: Any) -> Any:
    """The part of any report that has one precision, recall and F1, and if ranked one AUC."""
    model = model_of(report)
    return model if isinstance(model, BinaryReport) else getattr(model, "macro", model)


def model_of(report: Any) -> Any:
    report = ungrouped(report)
    return report.model if isinstance(report, PairedReport) else report


def shown_keys(report: SlicedReport[Any]) -> list[Any]:
    return report._naming.in_order(sorted(report, key=lambda key: -report[key].n)[:MOST_SLICES])


# These are the headings of a table of parts, a function that gives a part's cells, and notes.
_Columns: TypeAlias = tuple[Sequence[str], Callable[[Any], list[str]], Sequence[str]]


def summary_page(
    noun: str, parts: Sequence[tuple[str, Any]], overall: Any, more: Sequence[tuple[str, Any]] = ()
) -> Page:
    """A row for each named part, and below them one for all rows and for any `more`."""
    if isinstance(overall := ungrouped(overall), PairedReport):
        headings, cells, notes = _paired_columns(overall, "period" if noun == "period" else "slice")
    elif isinstance(overall, DistributionReport):
        headings, cells, notes = _distribution_columns(overall)
    elif isinstance(overall, ClassDistributionReport):
        headings, cells, notes = share_columns(overall)
    else:
        headings, cells, notes = _metric_columns(overall)
    grids = [
        [
            [first, "rows", *headings],
            *([name, f"{own.n:,}", *cells(ungrouped(own))] for name, own in rows),
        ]
        for first, rows in ((noun, parts), ("total", [("overall", overall), *more]))
    ]
    return Page("", grids, notes)


def _distribution_columns(overall: Any) -> _Columns:
    keys = keys_of_view(overall, "share", "finer")

    def cells(part: Any) -> list[str]:
        return list(map(format_share, (*(getattr(part, key) for key in keys), part.quantile(0.5))))

    return [*keys, "median"], cells, []


def share_columns(overall: Any) -> _Columns:
    names = overall.classes[:MOST_PRINTED_CLASSES]

    def cells(part: Any) -> list[str]:
        return [format_share(part.per_class[name].predicted_rate) for name in names]

    which = "each class" if names == overall.classes else f"the first {len(names)} classes"
    return list(map(format_name, names)), cells, [f"These are the predicted shares of {which}."]


def _paired_columns(overall: Any, noun: str) -> _Columns:
    if not overall._main_metrics:
        return [], lambda _: [], []
    metric = overall._main_metrics[0]
    notes = [
        f"The values are of {metric}. With equally good models, one {noun} in twenty has p < 0.05.",
        overall._verdict(metric, "Overall, on"),
    ]
    return DIFFERENCE_HEADINGS, lambda part: part._row(metric), notes


def _metric_columns(overall: Any) -> _Columns:
    fields = keys_of_view(headline(overall), "ranking") + keys_of_view(headline(overall), "class")
    is_estimate = has_ranking(overall) and not overall.exact
    accuracy = ["accuracy"] * hasattr(overall, "accuracy")

    def cells(part: Any) -> list[str]:
        view = headline(part)
        shares = [
            *(getattr(view, field) for field in fields),
            *(getattr(part, key) for key in accuracy),
        ]
        bounds = [format_bounds(*view.roc_auc_bounds)] if is_estimate else []
        return [*map(format_share, shares), *bounds]

    notes = ["All but accuracy are macro averages."] * (not isinstance(overall, BinaryReport))
    if is_estimate:
        notes.append(
            "Scores are gathered in bins, so the AUCs and average_precision are estimates."
        )
    return [*fields, *accuracy, *(["roc_auc bounds"] if is_estimate else [])], cells, notes
