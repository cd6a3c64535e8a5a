"""Exports an accumulator's metrics to Prometheus."""

import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from prometheus_client import registry
from prometheus_client.metrics_core import Metric

from streameval._accumulators.base import require_accumulator
from streameval._inputs.column import shown
from streameval._inputs.times import read_time
from streameval._monitoring.label_join import LabelJoin
from streameval._monitoring.time_window import TimeWindow
from streameval._reports.paired import PairedReport
from streameval._reports.sliced import SlicedReport
from streameval._reports.table import AVERAGES, BOUNDED, METRICS, key_of, keys_of_view

__all__ = ["Collector"]

_Labels = dict[str, str]
_Sample = tuple[str, _Labels, float]

_EXPORTED = {metric.key: metric.exported_as for metric in METRICS if metric.exported_as}
_ENDS = ("lower", "upper")
# Those that are read at the clock's time can fall again, and so are no counters.
_JOIN_STATS = {
    "matched": ("join_matched_total", "Predictions that met their label."),
    "pending": ("join_pending", "Predictions that wait for a label."),
    "expired": ("join_expired", "Predictions that had no label within max_wait."),
    "evicted": ("join_evicted_total", "Predictions given up to keep within max_pending."),
    "duplicates": ("join_duplicates_total", "Predictions and labels that came again."),
    "unmatched_labels": ("join_unmatched_labels", "Labels that have met no prediction."),
    "coverage": ("join_coverage", "Matched share of the predictions no longer pending."),
}
_HELP = {
    **{metric.exported_as: metric.meaning for metric in METRICS if metric.exported_as},
    **dict(_JOIN_STATS.values()),
    **{
        f"{name}_{end}_bound": f"Certain {end} bound on the exact {name}."
        for name in BOUNDED
        for end in _ENDS
    },
    "late_rows_total": "Rows that were too old for the window when they came, or were given up.",
}
_OWN_LABELS = {"scope", "slice", "class", "average", "k", "slice_escaped", "class_escaped"}
_NAME = re.compile(r"(?!__)[a-zA-Z_][a-zA-Z0-9_]*")


class Collector(registry.Collector):
    """Reads an accumulator at each scrape, and never changes it. Register it with a registry.

    Args:
        accumulator: Any accumulator or wrapper. Windows and joins are read at the clock's time.
        namespace: The start of every metric's name. Collectors in one registry need their own.
        labels: Labels for every sample, such as `{"model": "fraud"}`.
        clock: Gives the time now. Replace it to export a replay.

    Raises:
        TypeError: `accumulator` is not one.
        ValueError: The namespace or a label's name is invalid, or is one that the collector sets.

    Cost:
        Each scrape is one `compute()`, and a sweep of each slice and class.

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
    ) -> None:
        require_accumulator("accumulator", accumulator)
        _require_name("namespace", namespace)
        self._accumulator, self._namespace, self._clock = accumulator, namespace, clock
        self._labels: _Labels = {}
        for name, value in (labels or {}).items():
            _require_name("a name in labels", name)
            if name in _OWN_LABELS:
                raise ValueError(f"labels has {name!r}, which the collector sets. Rename it.")
            self._labels |= _label(name, value)

    def describe(self) -> Iterator[Metric]:
        """Lets a registry see a clash of names without a read."""
        return map(self._family, _HELP)

    def collect(self) -> Iterator[Metric]:
        """Gives a registry the metrics of one scrape."""
        families: dict[str, Metric] = {}
        now = read_time("clock()", self._clock())
        for name, labels, value in _samples(self._accumulator, now, self._labels):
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
    """Text that UTF-8 cannot hold would fail the whole scrape. A mark keeps its escape unique."""
    text = str(value)
    try:
        text.encode()
    except UnicodeEncodeError:
        return {name: ascii(text), f"{name}_escaped": "true"}
    return {name: text}


def _samples(accumulator: Any, now: int, taken: Collection[str]) -> Iterator[_Sample]:
    if isinstance(accumulator, LabelJoin):
        for field, value in accumulator._stats_at(now)._asdict().items():
            yield _JOIN_STATS[field][0], {}, value
        accumulator = accumulator.accumulator
    if isinstance(accumulator, TimeWindow):
        yield "late_rows_total", {}, accumulator.late
        report = accumulator._read_from(now)
    else:
        report = accumulator.compute()
    if not isinstance(report, SlicedReport):
        yield from _of_report(report, {"scope": "overall"})
        return
    yield from _of_view(report, {"scope": "overall"}, "slices")
    yield from _of_report(report.overall, {"scope": "overall"})
    yield from _of_report(report.other, {"scope": "other"})
    names = _label_names(report._columns, taken)
    for key, part in report.items():
        labels = {"scope": "slice", **_label("slice", key_of(key) if names else key)}
        for name, value in zip(names, key if names else (), strict=True):
            labels |= _label(name, value)
        yield from _of_report(part, labels)


def _label_names(columns: Sequence[str], taken: Collection[str]) -> list[str]:
    """Each column's own name, unless Prometheus cannot take it or it means something else."""
    names, reserved = [], {*_OWN_LABELS, *taken, "job", "instance", "le", "quantile"}
    for column in columns:
        name = re.sub(r"\W", "_", column, flags=re.ASCII)
        while not _NAME.fullmatch(name) or {name, f"{name}_escaped"} & reserved:
            name = f"slice_{name}"
        names.append(name)
        reserved |= {name, f"{name}_escaped"}
    return names


def _of_report(report: Any, labels: _Labels) -> Iterator[_Sample]:
    if isinstance(report, PairedReport):
        yield from _of_report(report.model, labels)
        yield from _of_report(report.baseline, labels | {"scope": f"baseline_{labels['scope']}"})
        return
    yield from _of_view(report, labels)
    if not hasattr(report, "per_class"):
        return
    for average in AVERAGES:
        yield from _of_view(getattr(report, average), labels | {"average": average})
    for name, part in report.per_class.items():
        own = labels | _label("class", name)
        yield from _of_view(part, own, "class", "ranking")
        yield from _of_view(getattr(part, "positive", part), own, "size")


def _of_view(view: object, labels: _Labels, *groups: str) -> Iterator[_Sample]:
    """The view's exported metrics: all, or those in these groups of the table."""
    for key in keys_of_view(view, *groups):
        if (name := _EXPORTED.get(key)) is None:
            continue
        value = getattr(view, key)
        if isinstance(value, Mapping):
            yield from ((name, labels | {"k": str(k)}, share) for k, share in value.items())
        else:
            yield name, labels, value
        if key in BOUNDED:
            for end, bound in zip(_ENDS, getattr(view, f"{key}_bounds"), strict=True):
                yield f"{name}_{end}_bound", labels, bound
