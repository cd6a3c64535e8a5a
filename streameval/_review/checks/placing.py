"""Turns the stretches that a search found into incidents with a slice, a class and dates."""

from collections.abc import Iterable

from streameval._review.causes import begin_together
from streameval._review.findings import Incident
from streameval._review.search.stretches import Stretch
from streameval._review.timeline import OTHER, Timeline

# The groups of these measures are not classes.
_WITHOUT_CLASS = ("rows", "coverage", "accuracy", "psi")


def placed(timeline: Timeline, kind: str, metric: str, stretch: Stretch) -> Incident:
    """The stretch as an incident that has no values yet."""
    return Incident(
        kind,
        metric,
        None if stretch.slice is None else timeline.keys[stretch.slice],
        None if metric in _WITHOUT_CLASS else timeline.labels[stretch.group],
        when=timeline.when(stretch.start, stretch.stop, stretch.is_lasting),
        evidence=stretch.evidence,
    )


def all_placed(
    timeline: Timeline, kind: str, metric: str, stretches: Iterable[Stretch]
) -> list[tuple[Incident, Stretch]]:
    """Stretches that began together in over half of the slices become one, of the whole model."""
    found = {placed(timeline, kind, metric, stretch): stretch for stretch in stretches}
    for group in _simultaneous([incident for incident in found if incident.slice is not None]):
        if len(group) > 1 and 2 * len({incident.slice for incident in group}) > timeline.slices:
            whole = found[max(group, key=lambda incident: incident.evidence)]._replace(slice=None)
            found = {incident: found[incident] for incident in found if incident not in group}
            found[placed(timeline, kind, metric, whole)] = whole
    return [(incident, found[incident]) for incident in found if incident.slice is not OTHER]


def _simultaneous(incidents: Iterable[Incident]) -> list[list[Incident]]:
    """Groups the incidents of one class that began together."""
    groups: list[list[Incident]] = []
    for incident in incidents:
        for group in groups:
            if group[0].label == incident.label and begin_together(group[0], incident):
                group.append(incident)
                break
        else:
            groups.append([incident])
    return groups
