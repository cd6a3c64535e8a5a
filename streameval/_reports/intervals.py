"""Gives the views their confidence intervals, and their differences from one another."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, TypeVar

from streameval._inputs.column import shown
from streameval._inputs.settings import read_choice, read_confidence
from streameval._metrics import differences, intervals
from streameval._metrics.bounds import Bounds
from streameval._metrics.clusters import GroupSpread
from streameval._metrics.differences import Difference
from streameval._metrics.intervals import Estimate, Interval, NoSquares
from streameval._metrics.ranking import Floats
from streameval._reports.table import METRICS, WITH_ARGUMENT, Frozen, value_at, value_of
from streameval._state.groups import GroupedRows

View = TypeVar("View")
# These keys describe the rows, and estimate nothing.
_FACTS = {"off_scale", *(row.key for row in METRICS if row.group in ("size", "count", "setting"))}
ONLY_COUNTS = "of several classes, Grouped keeps only what the metrics of the matrix need."


class NoInterval(ValueError):
    """The state cannot give an interval of this metric."""

    def __init__(self, key: str, reason: str) -> None:
        super().__init__(f"there is no interval of {shown(key)}: {reason}")
        self.reason = reason


@contextmanager
def refusing_by_name(key: str) -> Iterator[None]:
    try:
        yield
    except NoSquares as error:
        raise NoInterval(key, str(error)) from None


def is_delong(method: str | None, metric: str) -> bool:
    if method is None:
        return False
    read_choice("method", method, ["delong"])
    if metric.rpartition("/")[2] not in ("roc_auc", "gini"):
        raise ValueError(f"method is 'delong', which is for roc_auc, and not {shown(metric)}.")
    return True


class Comparable(Frozen):
    """Gives a view `interval` and `difference`, for the metrics that its `_estimate` knows.

    Throughout, `frequencies` says whether a weight counts repeated rows, or is a sampling weight.
    """

    # The command sets this on a whole report, in place of passing `frequency_weights` each time.
    _are_frequencies = False
    # These tokens let `difference` notice shared rows. A report of slices gives its token to
    # `overall` as `_all_of`, and to each slice as `_some_of`.
    _all_of: object = None
    _some_of: object = None
    # Inside a `Grouped` this gives the view's rows, so that its intervals can allow for groups.
    _grouped_rows: Callable[[], GroupedRows] | None = None

    def _estimate(self, key: str, value: float, frequencies: bool) -> Estimate:
        """The estimate of one of this view's own metrics, or of one of its averages'."""
        raise NoInterval(key, "it is no metric of one model's rows.")

    def _row_influences(self, key: str, rows: GroupedRows) -> Floats:
        """How far one unit of each row's weight moves the metric. Only a `Grouped` asks."""
        raise NoInterval(key, ONLY_COUNTS)

    def _against_the_rest(self, name: Any, rows: GroupedRows) -> tuple[Any, Any]:
        """Which rows are truly not of the named class, and which are predicted not to be."""
        raise NotImplementedError

    def _same_rows(self, view: View) -> View:
        """Tells another view of these rows, as at another threshold, what this one knows."""
        for key in ("_all_of", "_some_of", "_are_frequencies", "_grouped_rows"):
            if known := getattr(self, key):
                vars(view)[key] = known
        return view

    def _one_class(self, view: View, name: object) -> View:
        """As `_same_rows`, for the view of a class. None names a binary task's positive class."""
        fields = vars(self._same_rows(view))
        for key in ("_all_of", "_some_of"):
            if key in fields and name is not None:
                fields[key] = fields[key], name
        if self._grouped_rows is not None:
            fields["_grouped_rows"] = partial(self._rows_of_class, self._grouped_rows, name)
        return view

    def _rows_of_class(self, all_rows: Callable[[], GroupedRows], name: object) -> GroupedRows:
        truth, predicted = self._against_the_rest(name, rows := all_rows())
        return rows._replace(truth=truth, predicted=predicted, scores=None)

    def _require_independent_rows(self, what: str) -> None:
        if self._grouped_rows is not None:
            raise ValueError(f"{what} takes the rows as independent, and not in groups. Omit it.")

    def _take_weights_as_frequencies(self) -> None:
        """Call it before anything is read, since views inside this one copy the setting."""
        self.__dict__["_are_frequencies"] = True

    def _asked_value(self, key: str) -> float | None:
        metric, _, end = key.rpartition("/")
        if end not in Interval._fields or metric.endswith("_bounds"):
            return None
        value_at(self, metric)
        return float(getattr(self.interval(metric), end))

    def _with_intervals(self, values: Mapping[str, float]) -> dict[str, float]:
        """The given values, each followed by the ends of its interval if it has one."""
        found = {}
        for key, value in values.items():
            found[key] = value
            with suppress(NoInterval):
                found |= {f"{key}/{end}": own for end, own in self.interval(key)._asdict().items()}
        return found

    def _owner_of(self, key: str) -> "tuple[Comparable, str]":
        """The view inside this one that the key is about, and the rest of the key."""
        step, _, rest = key.partition("/")
        if step == self._NAMED:
            name, _, rest = rest.partition("/")
            return Comparable._owner_of(self._named_parts()[self._names_by_key[name]], rest)
        if step in self._CHILDREN and isinstance(getattr(self, step), Comparable):
            return Comparable._owner_of(getattr(self, step), rest)
        return self, key

    def _checked_estimate(self, metric: str, frequency_weights: bool) -> tuple[float, Estimate]:
        value = value_of(self, metric, "metric")
        view, key = self._owner_of(metric)
        if key in _FACTS or "_bounds/" in key:
            raise NoInterval(metric, "it describes these rows, and estimates nothing beyond them.")
        if key.startswith("gap/") or key.rpartition("/")[2] in Difference._fields:
            raise NoInterval(metric, "it is no metric of one model's rows.")
        if key.split("/")[0] in WITH_ARGUMENT and not key.startswith("fbeta/"):
            raise NoInterval(metric, "no method for it is offered.")
        frequencies = frequency_weights or self._are_frequencies
        with refusing_by_name(metric):
            estimate = view._estimate(key, value, frequencies)
        if view._grouped_rows is None or not math.isfinite(value):
            return value, estimate
        influences = view._row_influences(key, rows := view._grouped_rows())
        return value, GroupSpread.of(influences, rows, frequencies).widened(estimate)

    def _delong(self, metric: str, frequency_weights: bool) -> tuple[float, Bounds, float, float]:
        """An AUC or a Gini, its bounds, its variance by DeLong's method, and the rows."""
        value, _ = self._checked_estimate(metric, frequency_weights)
        view: Any
        view, key = self._owner_of(metric)
        view._require_independent_rows("method='delong'")
        variance, rows, _ = view._ranking.auc_spread(frequency_weights or self._are_frequencies)
        stretch = 2 if key == "gini" else 1
        return value, getattr(view, f"{key}_bounds"), variance * stretch**2, sum(rows)

    def interval(
        self,
        metric: str,
        confidence: float = 0.95,
        *,
        frequency_weights: bool = False,
        method: str | None = None,
    ) -> Interval:
        """Where the metric would lie on unlimited rows, if the rows are independent.

        Args:
            metric: A key of `to_dict()`, such as `"roc_auc"` or `"macro/f1"`.
            confidence: A share between 0 and 1.
            frequency_weights: Whether a weight counts repeated rows. Otherwise it is a sampling
                weight, and scaling all weights changes nothing.
            method: `"delong"` gives an AUC's interval as pROC does. It is too narrow with few rows.

        Returns:
            `(low, high)`, widened by what `max_bins` leaves open. Both are NaN if the metric or its
            variance is undefined. Equal states give equal intervals.

        Raises:
            ValueError: The key is unknown, the state cannot give its interval, the confidence is
                out of range, or the method does not suit the metric.

        Cost:
            A few sweeps of the histogram for a metric of the scores, O(cells) for an average over
            the classes, and otherwise O(1).

        Examples:
            >>> import streameval as se
            >>> metrics = se.BinaryMetrics()
            >>> metrics.update([1] * 10, [0.9] * 8 + [0.1] * 2)
            >>> [round(end, 3) for end in metrics.compute().interval("recall")]
            [0.49, 0.943]
        """
        _, estimate = self._checked_estimate(metric, frequency_weights)
        if is_delong(method, metric):
            _, bounds, variance, _ = self._delong(metric, frequency_weights)
            estimate = intervals.symmetric(bounds, variance)._replace(limits=estimate.limits)
        return estimate.interval(read_confidence(confidence))

    def difference(
        self,
        other: "Comparable",
        metric: str,
        confidence: float = 0.95,
        *,
        frequency_weights: bool = False,
        method: str | None = None,
    ) -> Difference:
        """This metric less that of other rows, such as last week's or another slice's.

        The two must share no rows. For two models on the same rows, use `Paired`.

        Args:
            other: The report of the other rows.
            metric: A key of `to_dict()`, as for `interval`.
            confidence: A share between 0 and 1.
            frequency_weights: As for `interval`.
            method: `"delong"` tests two AUCs as pROC does for different rows.

        Returns:
            `(value, low, high, p_value)`. The p-value is two-sided.

        Raises:
            TypeError: `other` is no report.
            ValueError: As for `interval`, on either report. Or they are parts of one report that
                share rows: a slice and `overall`, or `model` and `baseline`.

        Cost:
            That of `interval` on both.

        Examples:
            >>> import streameval as se
            >>> now = se.ConfusionMatrix().evaluate([1] * 80, [1] * 48 + [0] * 32)
            >>> before = se.ConfusionMatrix().evaluate([1] * 70, [1] * 56 + [0] * 14)
            >>> [round(part, 3) for part in now.difference(before, "accuracy")]
            [-0.2, -0.334, -0.052, 0.008]
        """
        if not isinstance(other, Comparable):
            raise TypeError(
                f"other is {shown(other)}: it must be the report of other rows, as compute() gives "
                "it. For two models on the same rows, use Paired."
            )
        for one, another in ((self, other), (other, self)):
            whole = getattr(one, "_all_of", None)
            if whole and whole in (getattr(another, key, None) for key in ("_all_of", "_some_of")):
                raise ValueError(
                    "the two reports share rows, which this test cannot allow for. Compare a slice "
                    "with another slice, and two models with the paired report's own difference()."
                )
        level = read_confidence(confidence)
        if not is_delong(method, metric):
            return self._unpaired(other, metric, level, frequency_weights)
        both = (view._delong(metric, frequency_weights) for view in (self, other))
        (own, theirs), bounds, variances, rows = zip(*both, strict=True)
        reach = 2 if metric.endswith("gini") else 1
        return differences.welch(
            own - theirs, bounds[0].less(bounds[1]), variances, rows, reach, level
        )

    def _unpaired(
        self, other: "Comparable", metric: str, confidence: float, frequency_weights: bool
    ) -> Difference:
        (own, first), (theirs, second) = (
            view._checked_estimate(metric, frequency_weights) for view in (self, other)
        )
        return differences.unpaired(own - theirs, first, second, confidence)
