"""The page's charts over time: each finding's evidence, and the history to explore."""

import math
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from streameval._inputs.times import plain_time
from streameval._metrics.ranking import Floats
from streameval._page.charts import Chart, Figure, Scale
from streameval._page.subject import METRIC_WORDS, Point, Subject, dates_text, point_of
from streameval._reports.layout import format_name
from streameval._reports.sliced import model_of
from streameval._reports.table import value_at
from streameval._review.checks.changes import LEAST_PSI
from streameval._review.checks.run import CheckedTimeline
from streameval._review.findings import Finding
from streameval._review.sentences import METRIC_NAMES, capitalised, rounded, time_text
from streameval._review.status import Observed
from streameval._review.timeline import OTHER, Timeline, overall_of
from streameval._review.values import metric_of

# So many pairs of a slice and a period go into the page, which bounds its size.
_MOST_CELLS = 20_000
_MOST_CLASSES, _MOST_DOTS = 20, 100
_NAMES = (
    METRIC_NAMES | {key: name for key, (name, _) in METRIC_WORDS.items()} | {"psi": "drift (PSI)"}
)
# The evidence for any other metric is in a timeline that was checked for labels.
_CHECKED_FOR = {"rows": "rows", "psi": "scores", "predicted_rate": "scores"}


class Gauge(NamedTuple):
    """A value and what was expected, for a finding that has no periods."""

    name: str
    scale: Scale
    value: float
    expected: float


def _name(metric: str, label: Any = None) -> str:
    name = capitalised(_NAMES.get(metric, metric))
    return name if label is None else f"{name} of {format_name(label)}"


def _each_period(timeline: Timeline, key: Any = None) -> list[Any]:
    """The model's report of that slice, or of all rows, in each period. An empty one has None."""
    found = (overall_of(report) if key is None else report.get(key) for report in timeline.reports)
    return [model_of(part) if part is not None and part.n else None for part in found]


def _values(
    checked: CheckedTimeline, metric: str, key: Any = None, label: Any = None, before: Any = None
) -> Floats:
    """The metric in each period. Drift is measured from the report `before`."""
    timeline = checked.timeline
    if metric in ("rows", "coverage"):
        at = slice(None) if key is None else [timeline.keys.index(key)]
        rows = timeline.rows[at].sum(0)
        with np.errstate(invalid="ignore"):
            return np.asarray(rows if metric == "rows" else rows / checked.predictions[at].sum(0))

    def value(part: Any) -> float:
        if metric == "psi":
            return _drift_and_estimates(part, before).get("drift/psi", math.nan)
        if metric == "calibration_error":
            return float(part.calibration_error())
        return value_at(part, metric) if "/" in metric else metric_of(part, metric, label)

    parts = _each_period(timeline, key)
    return np.array([math.nan if part is None else value(part) for part in parts])


def _drift_and_estimates(report: Any, reference: Any) -> dict[str, float]:
    return {} if report is None else Observed(report, None, None, reference, None).values()


def _empty_chart(
    timeline: Timeline, values: Sequence[float], y_name: str = ""
) -> tuple[Chart, Floats]:
    """A chart whose axes fit the periods and those values, and the middle of each period."""
    (starts, stops), calendar = timeline.edges, timeline.calendar
    assert calendar is not None
    middles = (starts + stops) / 2
    marked = dict.fromkeys((0, len(starts) // 2, len(starts) - 1))
    ticks = [(middles[at], time_text(calendar, starts.item(at))) for at in marked]
    if not calendar.has_whole_days and len({text[:10] for _, text in ticks}) == 1:
        ticks = [(time, text[11:]) for time, text in ticks]  # The day is the same throughout.
    return Chart(Scale(starts[0], stops[-1], ticks), Scale.covering(values), "", y_name), middles


def _dates(timeline: Timeline) -> str:
    assert timeline.calendar is not None
    return dates_text(timeline.calendar, timeline.edges.item(0), timeline.edges.item(-1))


def evidence(subject: Subject, finding: Finding) -> Figure | None:
    """A chart of the finding's metric in its slice, with its stretch and the expected value."""
    if finding.value is None:
        return None
    metric, expected = finding.metric or "share", finding.expected
    name = _name(metric, finding.label)
    if (checked := _timeline_for(subject, finding)) is None:
        if expected is None:
            return None
        scale = Scale.covering([0, finding.value, expected])
        return Figure("gauge", name, "", Gauge(name, scale, finding.value, expected))
    timeline, (starts, stops) = checked.timeline, checked.timeline.edges
    start = starts[0] if finding.start is None else plain_time(finding.start)
    stop = stops[-1] if finding.end is None else stops[stops > plain_time(finding.end)][0]
    before = None
    if metric == "psi":
        reference = subject.checks.reference
        before = reference.counterpart(finding.slice) if reference else None
        before = before or timeline.merged(finding.slice, stops <= max(start, stops[0]))
    values = _values(checked, metric, finding.slice, finding.label, before)
    on_axis = [math.nan if expected is None else expected, 0 if metric == "rows" else math.nan]
    chart, middles = _empty_chart(timeline, [*values, *on_axis], name)
    chart.band([start, stop], [chart.y.low] * 2, [chart.y.high] * 2, "stretch")
    if expected is not None:
        chart.level(expected)
    chart.line(middles, values, "bad")
    return Figure("chart", name, "", chart, dates=_dates(timeline))


def _timeline_for(subject: Subject, finding: Finding) -> CheckedTimeline | None:
    """The finest timeline that reaches back to before the finding began, or else the longest."""
    if finding.metric is None:
        return None
    suited = [
        checked
        for checked in subject.checks.timelines
        if _CHECKED_FOR.get(finding.metric, "labels") in checked.checked_for
        and len(checked.timeline.reports) > 1
        and finding.slice in (None, *checked.timeline.keys)
        and (finding.metric != "coverage" or checked.predictions is not None)
        and (finding.end is None or plain_time(finding.end) < checked.timeline.edges.item(-1))
    ]
    for checked in suited:
        if finding.start is None or checked.timeline.edges.item(0) < plain_time(finding.start):
            return checked
    return suited[-1] if suited else None


def explorers(subject: Subject) -> Iterator[Figure]:
    """For each timeline, a chart in which the reader picks the metric, the slice and the dates."""
    for checked in subject.checks.timelines:
        if "rows" not in checked.checked_for and checked.timeline.filled_periods > 1:
            yield _explorer(subject, checked)


def _measures(subject: Subject, checked: CheckedTimeline) -> list[tuple[str, Any]]:
    """What the reader can pick: each a metric, and its class or None."""
    timeline, has_labels = checked.timeline, "labels" in checked.checked_for
    main = subject.main_metrics if has_labels else ["predicted_rate", "mean"]
    measures = [(key, None) for key in main if hasattr(timeline.example, key.partition("/")[0])]
    of_class = "recall" if has_labels else "predicted_rate"
    if timeline.labels == [None]:
        measures += [("observed_rate", None)] if has_labels else []
    elif len(timeline.labels) <= _MOST_CLASSES and of_class in timeline.measures:
        measures += [(of_class, label) for label in timeline.labels]
    counts = ["rows"] if checked.predictions is None else ["rows", "coverage"]
    return measures + [(key, None) for key in counts]


def _explorer(subject: Subject, checked: CheckedTimeline) -> Figure:
    timeline, measures = checked.timeline, _measures(subject, checked)
    # If not all slices fit, those with a finding and then the largest are kept.
    flagged = {finding.slice for finding in subject.review.findings}
    rows = dict(zip(timeline.keys, timeline.rows.sum(1), strict=True))
    keys: list[Any] = list(rows.keys() - {None, OTHER})
    keys.sort(key=lambda key: (key not in flagged, -rows[key]))
    most = max(_MOST_CELLS * 6 // (len(timeline.reports) * max(len(measures), 6)), 1)
    shown = [None, *sorted(keys[:most])]
    assert timeline.calendar is not None
    periods = [time_text(timeline.calendar, start) for start in timeline.edges[0].tolist()]
    choices = {
        "metrics": [_name(*measure) for measure in measures],
        "slices": ["All rows", *map(format_name, shown[1:])],
        "periods": periods,
        "edges": (timeline.edges - timeline.edges.item(0)).tolist(),
        "series": [
            [_for_json(_values(checked, metric, key, label)) for key in shown]
            for metric, label in measures
        ],
    }
    chart, note = _first_view(subject, checked, *measures[0], periods)
    if len(keys) > most:
        note += f" Only {most:,} of the slices can be picked."
    caption = f"{_name(*measures[0])} {'in the window' if checked.is_window else 'over time'}"
    is_join = subject.status.stats is not None
    if is_join and checked.checked_for == ("scores",):
        caption += ", before labels"
    width = "half" if is_join and "labels" not in checked.checked_for else "wide"
    return Figure("explorer", caption, note, (chart, choices), width, dates=_dates(timeline))


def _first_view(
    subject: Subject, checked: CheckedTimeline, metric: str, label: Any, periods: Sequence[str]
) -> tuple[Chart, str]:
    """The chart of all rows that an explorer shows without its script, and a note on it."""
    if metric in METRIC_WORDS and label is None:
        weighed, parts = subject.status.weighed, _each_period(checked.timeline)
        points = [Point() if part is None else point_of(weighed(part), metric) for part in parts]
    else:
        points = list(map(Point, _values(checked, metric, None, label).tolist()))
    values, lows, highs = zip(*points, strict=True)
    chart, middles = _empty_chart(checked.timeline, [*values, *lows, *highs])
    chart.band(middles, lows, highs, "main")
    chart.line(middles, values, "main")
    if len(points) <= _MOST_DOTS:
        for middle, period, point in zip(middles, periods, points, strict=True):
            chart.dot(middle, point.value, "main", f"{period}: {point}")
    return chart, "" if np.isnan(lows).all() else "The band is the 95% confidence interval."


def _for_json(values: Floats) -> list[float | None]:
    """As short as JSON can have the values: counts whole, and the rest to four digits."""
    finite = (value if math.isfinite(value) else None for value in values.tolist())
    return [value and (float(f"{value:.4g}") if value % 1 else int(value)) for value in finite]


def estimated_auc(keys: Container[str]) -> str | None:
    """The kind of AUC whose estimate is among those keys, if there is one."""
    return next((key for key in ("roc_auc", "macro/roc_auc") if f"estimate/{key}" in keys), None)


def against_the_reference(subject: Subject) -> Iterator[Figure]:
    """Drift and estimates come from the newest scores, and so can reach further than the labels."""
    timed = [checked for checked in subject.checks.timelines if checked.timeline.filled_periods > 1]
    scored = [checked for checked in timed if "scores" in checked.checked_for]
    if subject.checks.reference is None or not scored:
        return
    reference, (timeline, _, is_window, _) = subject.checks.reference.merged(None), scored[-1]
    periods = [_drift_and_estimates(part, reference) for part in _each_period(timeline)]
    if metric := estimated_auc({key for values in periods for key in values}):
        labelled = [it for it in timed if "labels" in it.checked_for and it.is_window == is_window]
        estimates = [values.get(f"estimate/{metric}", math.nan) for values in periods]
        yield _estimates(timeline, metric, estimates, labelled, value_at(reference, metric))
    if not np.isnan(drift := [values.get("drift/psi", math.nan) for values in periods]).all():
        chart, middles = _empty_chart(timeline, [0, LEAST_PSI, *drift])
        chart.level(LEAST_PSI)
        chart.line(middles, drift, "main")
        note = (
            "How far each period's scores lie from the reference. Under the dashed line is stable."
        )
        yield Figure("chart", "Drift (PSI) by period", note, chart, "half", dates=_dates(timeline))


def _estimates(
    timeline: Timeline,
    metric: str,
    estimates: list[float],
    labelled: list[CheckedTimeline],
    in_reference: float,
) -> Figure:
    real = [(checked.timeline.edges.mean(0), _values(checked, metric)) for checked in labelled]
    real_values = [value for _, values in real for value in values]
    chart, middles = _empty_chart(timeline, [in_reference, *estimates, *real_values])
    chart.level(in_reference)
    chart.line(middles, estimates, "other1")
    for times, values in real:
        chart.line(times, np.where(times >= chart.x.low, values, np.nan), "main")
    legend = [("main", "Real")] if real else []
    legend += (
        ("other1", "Estimated without labels"),
        ("expected", f"Reference, {rounded(in_reference)}"),
    )
    note = "If the real line falls below the estimate, what a score means has changed."
    caption = f"{'Estimated and real' if real else 'Estimated'} {_NAMES[metric]}"
    return Figure("chart", caption, note, chart, "half", legend, _dates(timeline))
