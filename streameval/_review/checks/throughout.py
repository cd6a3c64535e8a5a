"""The checks of all periods together, which find what is wrong but not since when.

Each takes a timeline with a single period, which has all the rows.
"""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from streameval._reports.binary import BinaryReport
from streameval._reports.columns import MultilabelReport
from streameval._reports.distribution import scores_of
from streameval._reports.matrix import MatrixReport
from streameval._reports.paired import PairedReport
from streameval._reports.table import keys_of_view
from streameval._review.findings import Incident
from streameval._review.search.shares import FALSE_ALARMS, Shares, low_outliers, sampling_z
from streameval._review.timeline import OTHER, Timeline, overall_of, slices_of
from streameval._review.values import commonest_mistake, metric_of

# With fewer effective rows than this in its rarer class, a slice is too small to judge.
_FEWEST_ROWS = 10
# If a class should have had so many rows, or so many hits, and has none, that is no accident.
_SURE_ROWS = 20
# Guessing gets the first of these values, and a model that is surely below the second is no use.
_CHANCE = {"roc_auc": (0.5, 0.6), "kappa": (0.0, 0.1)}
# In log-odds, slices differ by this much without any being broken: AUC 0.85 against 0.81.
_LEAST_WEAKNESS = {"roc_auc": 0.3, "balanced_accuracy": 0.7, "recall": 1.5}
# A weak slice must also lie this far below the others in the metric itself.
_LEAST_GAP = 0.03
_COLLAPSED_RECALL = 0.1
_LEAST_BEHIND_BASELINE = 0.005


def throughout(timeline: Timeline, reference: Timeline | None) -> Iterator[Incident]:
    """Runs all the checks here. A slice that is as it was in the reference is no incident."""

    def in_reference(incident: Incident) -> float:
        earlier = reference and incident.slice is not None and reference.counterpart(incident.slice)
        return metric_of(earlier, incident.metric, incident.label) if earlier else math.nan

    weak = list(_weak_slices(timeline))  # The whole is sorted sooner once its slices have been.
    model = timeline.merged(None)
    yield from (result for result in against_chance(model) if isinstance(result, Incident))
    if isinstance(model, BinaryReport):
        has_labels = reference is not None and isinstance(reference.example, BinaryReport)
        for incident in _one_class(timeline):
            if not has_labels or in_reference(incident) != incident.value:
                yield incident
    if "recall" in timeline.measures:
        yield from _missed_classes(timeline, model)
    for incident in weak:
        is_useless = incident.metric == "roc_auc" and incident.value < _CHANCE["roc_auc"][1]
        is_new = not in_reference(incident) < incident.value + _LEAST_GAP
        if incident.expected - incident.value >= _LEAST_GAP and (is_useless or is_new):
            yield incident
    if isinstance(whole := overall_of(timeline.reports[0]), PairedReport):
        yield from _behind_baseline(timeline, whole)


def count_small_slices(timeline: Timeline) -> int:
    """How many slices have too few rows for any check to tell."""
    sizes = timeline.effective_rows() / 3
    if isinstance(timeline.example, BinaryReport):
        positives, rows = timeline.shares("observed_rate")
        sizes = np.minimum(positives, rows - positives)[0, :, 0]
    return int((sizes[: timeline.slices] < _FEWEST_ROWS).sum())


def against_chance(model: Any) -> list[Incident | bool]:
    """For the model, or each of its labels: an incident, or else whether it beats guessing."""
    parts = model.per_class if isinstance(model, MultilabelReport) else {None: model}
    return [_against_chance(part, label) for label, part in parts.items()]


def _against_chance(model: Any, label: Any) -> Incident | bool:
    if (key := next((key for key in _CHANCE if key in keys_of_view(model)), None)) is None:
        return True
    (guess, useless), value = _CHANCE[key], getattr(model, key)
    if key == "roc_auc" and value > 0.65 and min(model._class_rows(model._are_frequencies)) > 500:
        return True  # The interval would say the same, after a sweep of all the scores.
    low, high = model.interval(key)
    if low <= guess and high < useless:
        details = {"is_worse": high < guess}
        return Incident("chance", key, None, label, value, guess, details=details)
    return bool(low > guess)


def _one_class(timeline: Timeline) -> Iterator[Incident]:
    """All rows, or those of a slice, are negative (the value 0) or positive (the value 1)."""
    positives, rows = (table[0, :, 0] for table in timeline.shares("observed_rate"))
    for value, others in ((0.0, positives), (1.0, rows - positives)):
        if not others.any():
            if rows.sum() >= _SURE_ROWS:
                yield Incident("one_class", "observed_rate", value=value)
            continue
        # Slices differ in their base rates, so one is held only to the lowest rate of the others.
        lowest_rate = (others[others > 0] / rows[others > 0]).min()
        usual = metric_of(timeline.merged(None), "observed_rate")
        for at in np.flatnonzero((others == 0) & (rows * lowest_rate >= _SURE_ROWS)):
            if (key := timeline.keys[at]) is not OTHER:
                yield Incident("one_class", "observed_rate", key, None, value, usual)


def _missed_classes(timeline: Timeline, model: Any) -> Iterator[Incident]:
    """Classes that are never predicted, or whose recall is a small part of the usual class's."""
    support = timeline.shares("recall").rows.sum((1, 2))
    found, missed = (table.sum((1, 2)) for table in timeline.masses("recall"))
    predicted = timeline.masses("predicted_rate")[0].sum((1, 2))
    is_large = support >= _SURE_ROWS
    recalls = found[is_large] / (found + missed)[is_large]
    usual = float(np.median(recalls)) if len(recalls) > 2 else float(recalls.max(initial=0))
    # A collapsed recall lies below this limit, and is surely below twice the limit.
    limit = min(_COLLAPSED_RECALL, usual / 6)
    for at, recall in zip(np.flatnonzero(is_large), recalls.tolist(), strict=True):
        if not predicted[at]:
            kind = "never_predicted"
        elif recall < limit and sampling_z(recall, support[at], 2 * limit, 1e12) > 2:
            kind = "collapsed_class"
        else:
            continue
        label, details = timeline.labels[at], {"threshold": getattr(model, "threshold", None)}
        if isinstance(model, MatrixReport):
            details["mistaken_for"] = commonest_mistake(model, label)
        yield Incident(kind, "recall", None, label, recall, usual or math.nan, details=details)


def _weak_slices(timeline: Timeline) -> Iterator[Incident]:
    if timeline.slices < 2:
        return
    if "roc_auc" in timeline.measures:
        for label, hits, rows in zip(timeline.labels, *timeline.shares("roc_auc"), strict=True):
            yield from _far_below_the_rest(timeline, "roc_auc", Shares(hits, rows), label)
    elif isinstance(timeline.example, MatrixReport):
        yield from _far_below_the_rest(timeline, "balanced_accuracy", _mean_recalls(timeline))
    if isinstance(timeline.example, BinaryReport) and "recall" in timeline.measures:
        found, missed = (table[0] for table in timeline.masses("recall"))
        support = timeline.shares("recall").rows[0]
        recalls = np.nan_to_num(found / np.maximum(found + missed, 1e-300))
        for incident in _far_below_the_rest(timeline, "recall", Shares(recalls * support, support)):
            if _scores_too_low(timeline.merged(incident.slice), timeline.merged(None)):
                yield incident


def _mean_recalls(timeline: Timeline) -> Shares:
    """Each slice's balanced accuracy, which does not follow its base rates as accuracy does."""
    (found, missed), support = timeline.masses("recall"), timeline.shares("recall").rows
    is_counted = support >= 5
    with np.errstate(all="ignore"):
        mean = np.where(is_counted, found / (found + missed), 0).sum(0) / is_counted.sum(0)
        rows = is_counted.sum(0) ** 2 / np.where(is_counted, 1 / support, 0).sum(0)
    return Shares(np.nan_to_num(mean * rows), np.nan_to_num(rows))


def _far_below_the_rest(
    timeline: Timeline, metric: str, shares: Shares, label: Any = None
) -> Iterator[Incident]:
    hits, rows = shares.hits[:, 0], shares.rows[:, 0]
    for at in low_outliers(Shares(hits, rows), _LEAST_WEAKNESS[metric]):
        if (key := timeline.keys[at]) is not OTHER:
            report = timeline.merged(key)
            rest = float((hits.sum() - hits[at]) / (rows.sum() - rows[at]))
            value, details = metric_of(report, metric, label), {"rows": report.n}
            yield Incident("weak_slice", metric, key, label, value, rest, details=details)


def _scores_too_low(part: Any, whole: Any) -> bool:
    """Whether a slice has twice the positives that its scores suggest.

    Otherwise its recall is low only because its positives are rare, and rightly get low scores.
    """
    if not hasattr(whole, "roc_auc"):
        return False
    expected = scores_of(part).estimate(whole)._counts.positives
    return bool(part._counts.positives > 2 * expected)


def _behind_baseline(timeline: Timeline, whole: Any) -> Iterator[Incident]:
    metric = next((key for key in whole._main_metrics if key in ("roc_auc", "accuracy")), None)
    parts = {None: whole, **slices_of(timeline.reports[0])} if metric else {}
    parts.pop(OTHER, None)
    found = []
    for key, part in parts.items():
        value, baseline = part._both(metric)
        level = 10 * FALSE_ALARMS / (1 if key is None else timeline.slices)
        # The test is the slow part, and most slices are plainly not behind.
        is_behind = baseline - value >= _LEAST_BEHIND_BASELINE
        if is_behind and part._plain_difference(metric).p_value < level:
            found.append(Incident("behind_baseline", metric, key, None, value, baseline))
    # If few slices are behind they are the cause, and otherwise the whole is.
    slices = [incident for incident in found if incident.slice is not None]
    is_local = slices and (len(slices) == len(found) or 2 * len(slices) <= timeline.slices)
    yield from slices if is_local else found[:1]
    if "recall" in whole._main_metrics and not found:
        value, baseline = whole._both("recall")
        if value < baseline / 4 and whole._plain_difference("recall").p_value < FALSE_ALARMS:
            yield Incident("behind_baseline", "recall", None, None, value, baseline)
