"""One cause moves many measures, in many slices. This keeps the incident that shows it best."""

from collections.abc import Iterable

from streameval._inputs.times import LATEST
from streameval._review.findings import Incident

# Of the measures that one cause moves, the first of these says most about it.
_MEASURES = (
    "rows",
    "coverage",
    "roc_auc",
    "recall",
    "accuracy",
    "observed_rate",
    "precision",
    "calibration_error",
    "psi",
    "predicted_rate",
)
# These kinds are about all the time covered, and add nothing to an incident that says since when.
_UNDATED = {"one_class", "chance", "never_predicted", "collapsed_class", "weak_slice"}


def one_per_cause(incidents: Iterable[Incident], slices: int) -> list[Incident]:
    """`slices` is how many slices there are, with an incident or without."""
    by_slice: dict[object, list[Incident]] = {None: []}
    of_the_input = []
    for incident in sorted(incidents, key=lambda it: (_rank(it), it.when is None, -it.evidence)):
        if incident.metric is None:  # Trouble with the input is no sign of anything else.
            of_the_input.append(incident)
        else:
            _add_if_new(by_slice.setdefault(incident.slice, []), incident)
    dated = [incident for found in by_slice.values() for incident in found if incident.when]
    wholes = [whole for whole in by_slice.pop(None) if not _is_explained_mix(whole, dated)]
    parts = [part for found in by_slice.values() for part in _without_mirror_images(found, wholes)]
    wholes = _without_mirror_images(wholes, wholes)
    for whole in list(wholes):
        alike = [part for part in parts if begin_together(whole, part)]
        if 2 * len(alike) <= slices and any(_rank(part) < _rank(whole) for part in alike):
            if whole.evidence < 2:  # A few slices show it better, and explain the whole's change.
                wholes.remove(whole)
        else:
            parts = [part for part in parts if part not in alike and not _explains(whole, part)]
    return [*of_the_input, *wholes, *parts]


def begin_together(one: Incident, other: Incident) -> bool:
    """Whether they overlap and start alike. A faint incident's start is less sure, and may lag."""
    if one.when is None or other.when is None:
        return one.when is other.when and one.metric == other.metric
    is_clear = min(one.evidence, other.evidence) > 2
    periods = 1 if is_clear else 2 if one.slice != other.slice else 5
    slack = periods * max(one.when.period_length, other.when.period_length)
    return _overlap(one, other) and abs(one.when.start - other.when.start) <= slack


def _overlap(one: Incident, other: Incident) -> bool:
    return max(one.start, other.start) < min(one.stop, other.stop)


def _rank(incident: Incident) -> tuple[bool, int]:
    """The lower this is, the better the incident stands for others with the same cause."""
    found_by = incident.details.get("found_by", incident.metric)
    place = _MEASURES.index(found_by) if found_by in _MEASURES else -1
    if "is_of_the_mix" in incident.details:
        place += len(_MEASURES)
    return incident.kind in _UNDATED, place


def _add_if_new(kept: list[Incident], new: Incident) -> None:
    """Adds the incident to those of its slice, unless one of them has the same cause."""
    for at, old in enumerate(kept):
        if old.label not in (None, new.label) and new.metric in ("roc_auc", "recall"):
            continue  # Two classes that fail together are both named.
        is_alike = (old.metric, old.label) == (new.metric, new.label)
        if begin_together(old, new) or (is_alike and _overlap(old, new)) or _explains(old, new):
            kept[at] = _better_dated(old, new)
            return
    kept.append(new)


def _better_dated(kept: Incident, dropped: Incident) -> Incident:
    """A clearer measure, or finer or older periods, may know better when the kept one began."""
    old, new = kept.when, dropped.when
    if old is None or new is None or dropped.kind in _UNDATED:
        return kept
    if old.calendar == new.calendar:
        is_clearer = dropped.evidence > 2 * kept.evidence and not new.may_be_older
        is_alike = begin_together(kept, dropped) and old.is_lasting == new.is_lasting
        return (kept.redated(new) or kept) if is_clearer and is_alike and old != new else kept
    slack = 0 if old.may_be_older else new.period_length + old.period_length
    is_near = abs(new.start - old.start) <= old.period_length
    is_finer = new.period_length < old.period_length and is_near and not new.may_be_older
    is_better = new.start < old.start - slack or is_finer
    return dropped if is_better and dropped.metric == kept.metric else kept


def _is_explained_mix(whole: Incident, dated: list[Incident]) -> bool:
    """A fall of all rows together is blamed on their mix only if nothing else was found then."""
    return "is_of_the_mix" in whole.details and any(
        begin_together(whole, other) if other.metric == "rows" else _overlap(whole, other)
        for other in dated
        if other is not whole
    )


def _without_mirror_images(found: list[Incident], wholes: list[Incident]) -> list[Incident]:
    """One change can be read as the end of an early fall, or as the start of a later incident.

    The fall is dropped unless the model was surely worse then. If it was, and from the first
    period on, the later incident is only its recovery.
    """
    for early in found:
        if early.kind != "fall" or early.when is None or early.when.is_lasting:
            continue
        is_sure, slack = early.details["is_surely_worse"], 2 * early.when.period_length
        latest = LATEST if early.when.may_be_older and not is_sure else early.stop + slack
        later = [
            other
            for other in (*found, *wholes)
            if other.when
            and other.metric not in ("rows", "coverage", early.metric)
            and early.stop - slack <= other.start <= latest
        ]
        if not is_sure and later:
            found = [incident for incident in found if incident is not early]
        elif is_sure and early.when.may_be_older:
            found = [incident for incident in found if incident not in later]
    return found


def _explains(cause: Incident, effect: Incident) -> bool:
    """Whether the second incident is no more than a sign of the first."""
    is_same_slice = cause.slice == effect.slice
    if effect.kind == "one_class":
        return cause.kind in ("labels_stopped", "base_rate", "one_class")
    if effect.kind in _UNDATED:
        is_of_quality = cause.metric not in ("rows", "coverage", "observed_rate")
        is_same_class = None in (cause.label, effect.label) or cause.label == effect.label
        return is_of_quality and is_same_class and (is_same_slice or cause.kind == effect.kind)
    if cause.kind in _UNDATED or effect.kind == "behind_baseline":
        return False
    slack = max((side.when.period_length for side in (cause, effect) if side.when), default=0)
    if effect.start < cause.start - slack or effect.stop > cause.stop + slack:
        return False
    # Fewer rows explain another stop in their slice, but a change of its metrics only if faint.
    is_stop = effect.kind in ("rows_stopped", "labels_stopped")
    if is_same_slice and (cause.kind != "rows_stopped" or is_stop):
        return True
    is_faint = effect.evidence < 1.5
    return is_faint and cause.when is not None and (is_same_slice or cause.metric != effect.metric)
