"""Exports an accumulator's metrics to Prometheus."""

import re
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any

from prometheus_client import registry
from prometheus_client.metrics_core import Metric

from streameval._accumulators.base import require_accumulator
from streameval._inputs.column import shown
from streameval._inputs.times import read_time
from streameval._metrics.bounds import Bounds
from streameval._metrics.counts import ratio
from streameval._metrics.intervals import NoSquares
from streameval._page.live import Throttled
from streameval._reports.binary import BinaryReport
from streameval._reports.distribution import DRIFTS
from streameval._reports.intervals import NoInterval
from streameval._reports.paired import PairedReport
from streameval._reports.sliced import SlicedReport
from streameval._reports.table import (
    AVERAGES,
    BOUNDED,
    METRICS,
    key_of,
    keys_of_view,
    scale_note,
    value_or_nan,
)
from streameval._review.findings import KINDS
from streameval._review.judgement import Context, Judgement
from streameval._review.status import ESTIMATED, Scope, Status, read_reference

__all__ = ["Collector"]

_Labels = dict[str, str]
_Sample = tuple[str, _Labels, float]

_EXPORTED = {metric.key: metric.exported_as for metric in METRICS if metric.exported_as}
_ENDS = ("lower", "upper")
# A name that ends in `_total` is exported as a counter. `expired` and `unmatched_labels` are read
# at the clock's time and can fall again, so they are gauges.
_JOIN_STATS = {
    "matched": ("join_matched_total", "Predictions that met their label."),
    "pending": ("join_pending", "Predictions that wait for a label."),
    "expired": ("join_expired", "Predictions that had no label within max_wait."),
    "evicted": ("join_evicted_total", "Predictions given up to keep within max_pending."),
    "duplicates": ("join_duplicates_total", "Predictions and labels that came again."),
    "unmatched_labels": ("join_unmatched_labels", "Labels that have met no prediction."),
    "coverage": (
        "join_coverage",
        "Match rate: of the predictions no longer pending, those with a label.",
    ),
}
_WITH_INTERVALS = ("roc_auc", "accuracy", "precision", "recall", "kappa", "predicted_rate")
# This gives the exported name and help of each value that `Scope.values` has beside a report.
_SCOPE_VALUES = {
    "predictions": ("predictions", "Predictions made in the time that the window covers."),
    "coverage": ("coverage", "The rows counted, over all that should have been."),
    "unlabelled/n": ("unlabelled_rows", "The newest predictions, with a label or not."),
    "unlabelled/predicted_rate": (
        "unlabelled_predicted_rate",
        "Share of those predicted positive, or as the class.",
    ),
    "unlabelled/mean": ("unlabelled_mean", "Their mean score."),
    "drift/psi": ("drift_psi", "Population stability index of the scores, against the reference."),
    "drift/ks": ("drift_ks", "Kolmogorov-Smirnov distance of the scores from the reference."),
    **{
        f"drift/{key}_bounds/{field}": (
            f"drift_{key}_{end}_bound",
            f"Certain {end} bound on the exact drift_{key}.",
        )
        for key in DRIFTS
        for field, end in zip(Bounds._fields, _ENDS, strict=True)
    },
    **{
        f"estimate/{key}": (f"estimated_{key}", f"An estimate of {key} without labels.")
        for key in ESTIMATED
    },
}
_HELP = {
    "findings": "Findings of the review that still last.",
    "review_incomplete": "1 if the review has no finding, but could not make every check.",
    **dict(_SCOPE_VALUES.values()),
    **{
        f"{name}_ci_{end}": f"The {end} end of the 95% confidence interval of {name}."
        for name in _WITH_INTERVALS
        for end in _ENDS
    },
    "calibration_error": "Mean gap between score and share of positives, in ten bins.",
    "off_scale": "Some scores lie outside [0, 1], so metrics that need their scale are left out.",
    "observed_rate": "Share of rows that are positive.",
    "support_of_rarer_class": "The fewer of the positives and the negatives, in effective rows.",
    **{metric.exported_as: metric.meaning for metric in METRICS if metric.exported_as},
    **dict(_JOIN_STATS.values()),
    **{
        f"{name}_{end}_bound": f"Certain {end} bound on the exact {name}."
        for name in BOUNDED
        for end in _ENDS
    },
    "late_rows_total": "Rows that were too old for the window when they came, or were given up.",
}
_RESERVED_LABELS = {"scope", "slice", "class", "average", "k", "slice_escaped", "class_escaped"}
_NAME = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*")


class Collector(registry.Collector):
    """Reads an accumulator at each scrape, and never changes it. Register it with a registry.

    Args:
        accumulator: Any accumulator or wrapper. Windows and joins are read at the clock's time.
        namespace: The start of every metric's name. Collectors in one registry need their own.
        labels: Labels for every sample, such as `{"model": "fraud"}`.
        clock: Gives the time now. Replace it to export a replay.
        reference: An earlier period's accumulator or report, to compare with.
        frequency_weights: As for `interval`.

    Raises:
        TypeError: `accumulator` is not one, or the reference is of another task.
        ValueError: The namespace or a label's name is invalid, or is one that the collector sets.
            Or the reference has no rows.

    Cost:
        Each scrape is one `compute()`, a sweep of each slice and class, and a `review`. A slow
        review is reused, so that it takes at most a fifth of the time.

    Examples:
        >>> import prometheus_client, streameval as se
        >>> registry = prometheus_client.CollectorRegistry()
        >>> registry.register(Collector(se.BinaryMetrics()))
        >>> registry.get_sample_value("streameval_rows", {"scope": "overall"})
        0
    """

    def __init__(
        self,
        accumulator: Any,
        *,
        namespace: str = "streameval",
        labels: Mapping[str, str] | None = None,
        clock: Callable[[], Any] = time.time,
        reference: Any = None,
        frequency_weights: bool = False,
    ) -> None:
        require_accumulator("accumulator", accumulator)
        _require_name("namespace", namespace)
        self._accumulator, self._namespace, self._clock = accumulator, namespace, clock
        self._reference = read_reference(reference, accumulator)
        self._frequency_weights = frequency_weights
        self._review = Throttled(lambda: Judgement(self._status(), Context(is_live=True)))
        self._labels: _Labels = {}
        for name, value in (labels or {}).items():
            _require_name("a name in labels", name)
            if name in _RESERVED_LABELS:
                raise ValueError(f"labels has {name!r}, which the collector sets. Rename it.")
            self._labels |= _label(name, value)

    def describe(self) -> Iterator[Metric]:
        """Lets a registry see a clash of names without a read."""
        return map(self._family, _HELP)

    def collect(self) -> Iterator[Metric]:
        """Gives a registry the metrics of one scrape."""
        return self._families(self._status(), self._review())

    def _status(self) -> Status:
        now = read_time("clock()", self._clock())
        return Status(self._accumulator, now, self._reference, 0, self._frequency_weights)

    def _families(self, status: Status | None, review: Judgement) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        samples = () if status is None else _status_samples(status, self._labels)
        for name, labels, value in chain(samples, _review_samples(review)):
            if name not in families:
                families[name] = self._family(name)
            families[name].add_sample(f"{self._namespace}_{name}", self._labels | labels, value)
        return iter(families.values())

    def _family(self, name: str) -> Metric:
        kind = "counter" if name.endswith("_total") else "gauge"
        return Metric(f"{self._namespace}_{name.removesuffix('_total')}", _HELP[name], kind)


def _require_name(subject: str, name: object) -> None:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise ValueError(
            f"{subject} is {shown(name)}: it must be letters, digits and underscores, and start "
            "with neither a digit nor two underscores."
        )


def _label(name: str, value: object) -> _Labels:
    """One label. Text that UTF-8 cannot hold is escaped, since it would fail the whole scrape.

    A second label then marks it, so that it differs from text that only looks like the escape.
    """
    text = str(value)
    try:
        text.encode()
    except UnicodeEncodeError:
        return {name: ascii(text), f"{name}_escaped": "true"}
    return {name: text}


def _status_samples(status: Status, taken: Collection[str]) -> Iterator[_Sample]:
    for field, value in status.stats._asdict().items() if status.stats else ():
        yield _JOIN_STATS[field][0], {}, value
    if status.window is not None:
        yield "late_rows_total", {}, status.window.late
    if isinstance(status.report, SlicedReport):
        yield from _view_samples(status.report, {"scope": "overall"}, "slices")
    names = _label_names(status.key_columns, taken)
    for scope in status.scopes:
        labels = {"scope": scope.kind}
        if scope.kind == "slice":
            labels |= _slice_label(scope.key)
            for name, value in zip(names, scope.key if names else (), strict=True):
                labels |= _label(name, value)
        if scope.report is not None:
            yield from _report_samples(scope.report, labels)
        yield from _scope_samples(scope, labels)


def _scope_samples(scope: Scope, labels: _Labels) -> Iterator[_Sample]:
    """Coverage, drift and estimates. A class or an average in a value's key becomes a label."""
    classes = {key_of(name): name for name in getattr(scope.scores, "classes", ())}
    for key, value in scope.values().items():
        all_labels = labels
        if key.startswith("class/"):
            _, name, key = key.split("/", 2)
            all_labels = labels | _label("class", classes[name])
        elif "/macro/" in key:
            key, all_labels = key.replace("macro/", ""), labels | {"average": "macro"}
        if key in _SCOPE_VALUES:
            yield _SCOPE_VALUES[key][0], all_labels, value


def _review_samples(review: Judgement) -> Iterator[_Sample]:
    """Only findings that last are counted, so that an alert ends when its cause does."""
    counts = Counter(dict.fromkeys(((kind, None) for kind in KINDS), 0))
    counts.update((found.kind, found.slice) for found in review.findings if found.end is None)
    for (kind, key), count in counts.items():
        part = {"scope": "overall"} if key is None else {"scope": "slice", **_slice_label(key)}
        yield "findings", {"kind": kind, **part}, count
    yield "review_incomplete", {}, review.verdict == "incomplete"


def _slice_label(key: Any) -> _Labels:
    return _label("slice", key_of(key) if type(key) is tuple else key)


def _label_names(columns: Sequence[str], taken: Collection[str]) -> list[str]:
    """A label's name for each key column: its own, unless that is invalid or reserved."""
    names, reserved = [], {*_RESERVED_LABELS, *taken, "job", "instance", "le", "quantile"}
    for column in columns:
        name = re.sub(r"\W", "_", column, flags=re.ASCII)
        while not _NAME.fullmatch(name) or {name, f"{name}_escaped"} & reserved:
            name = f"slice_{name}"
        names.append(name)
        reserved |= {name, f"{name}_escaped"}
    return names


def _report_samples(report: Any, labels: _Labels) -> Iterator[_Sample]:
    if isinstance(report, PairedReport):
        yield from _report_samples(report.model, labels)
        yield from _report_samples(
            report.baseline, labels | {"scope": f"baseline_{labels['scope']}"}
        )
        return
    yield from _view_samples(report, labels)
    yield from _interval_samples(report, labels)
    if scale_note(report):
        yield "off_scale", labels, 1
    if isinstance(report, BinaryReport):
        yield "observed_rate", labels, ratio(report.positive.support, report.total_weight)
        yield "support_of_rarer_class", labels, _rows_of_rarer_class(report)
        if hasattr(report, "calibration_error"):
            yield "calibration_error", labels, report.calibration_error()
    if not hasattr(report, "per_class"):
        return
    for average in AVERAGES:
        yield from _view_samples(getattr(report, average), labels | {"average": average})
    for name, part in report.per_class.items():
        class_labels = labels | _label("class", name)
        yield from _view_samples(part, class_labels, "class", "ranking")
        yield from _view_samples(getattr(part, "positive", part), class_labels, "size")


def _rows_of_rarer_class(report: BinaryReport) -> float:
    """Tells alerts how much evidence there is. It is in effective rows, where those are known."""
    with suppress(NoSquares):
        return min(report._class_rows(report._are_frequencies))
    return min(report._class_rows(True))


def _interval_samples(report: Any, labels: _Labels) -> Iterator[_Sample]:
    for key in keys_of_view(report):
        if key in _WITH_INTERVALS:
            with suppress(NoInterval):
                ends = zip(_ENDS, report.interval(key), strict=True)
                yield from ((f"{key}_ci_{end}", labels, value) for end, value in ends)


def _view_samples(view: object, labels: _Labels, *groups: str) -> Iterator[_Sample]:
    """The view's exported metrics: all, or those in these groups of the table."""
    for key in keys_of_view(view, *groups):
        if (name := _EXPORTED.get(key)) is None:
            continue
        value = value_or_nan(view, key)
        if isinstance(value, Mapping):
            yield from ((name, labels | {"k": str(k)}, share) for k, share in value.items())
        else:
            yield name, labels, value
        if key in BOUNDED:
            for end, bound in zip(_ENDS, value_or_nan(view, f"{key}_bounds"), strict=True):
                yield f"{name}_{end}_bound", labels, bound
