"""Says what a review could not check, since its silence about that proves nothing."""

from collections.abc import Iterator
from typing import NamedTuple

from streameval._inputs.column import listed
from streameval._inputs.times import format_time
from streameval._reports.layout import format_count
from streameval._review.checks.labels import SURE_LABELS
from streameval._review.checks.throughout import against_chance, count_small_slices
from streameval._review.sentences import METRIC_NAMES, percent
from streameval._review.status import LEAST_COVERAGE, Status
from streameval._review.timeline import OTHER, Timeline

_FEWEST_IN_REFERENCE = 30
# Incidents of these kinds already say why a model does not beat chance.
_EXPLAIN_CHANCE = ("one_class", "chance", "labels_stopped")


class Unchecked(NamedTuple):
    text: str
    # A gap is a check that applies but could not be made, and it makes the verdict incomplete.
    is_gap: bool = False


def _gap(text: str) -> Unchecked:
    return Unchecked(text, is_gap=True)


def missing_rows(status: Status, all_time: Timeline) -> Iterator[Unchecked]:
    if not status.report.n:
        yield _gap(_why_no_rows(status))
    elif status.coverage < LEAST_COVERAGE:
        yield _gap(
            f"Only {percent(status.coverage)} of the rows count. The others are invalid, "
            "late or without a label, and the metrics may not stand for them."
        )
    if note := status.report._scale_note:
        yield _gap(note)
    if OTHER in all_time.keys:
        rows = format_count(status.report.other.n, "row has", "rows have")
        yield _gap(f"{rows} no slice, so a weak one may hide among them. Raise max_slices.")


def _why_no_rows(status: Status) -> str:
    stats, rules = status.stats, status.rules
    if stats is None or rules is None or not (stats.matched or stats.pending):
        return "There are no rows to judge it by."
    labels = f"{format_count(stats.matched, 'label has', 'labels have')} come"
    if status.window is not None and status.predictions and status.predictions.state.panes:
        codec = status.window._codec
        lag = max(codec._delay, rules.max_wait if rules.settles_late else 0)
        first = min(status.predictions.state.panes) * codec.step + lag
        if first > (status.now or 0) and (stats.matched or lag):
            return (
                f"{labels if stats.matched else 'No label has come yet'}. The window trails by "
                f"its delay, so its metrics will appear from {format_time(first)}."
            )
    if not stats.matched:
        return "No row has its label yet."
    if rules.settles_late:
        return f"{labels}. Each row counts once max_wait has passed."
    return "No row in the window has its label yet."


def blind_spots(
    status: Status, all_time: Timeline, reference: Timeline | None, periods: int, found: set[str]
) -> Iterator[Unchecked]:
    """What the rows that there are cannot show. `found` has the kinds of the incidents."""
    if not status.has_labels:
        if reference is None and periods < 2:
            yield _gap("There are no labels, no reference and no periods to judge the scores by.")
        yield Unchecked("There are no labels, so a change in what a score means would not show.")
    elif found.isdisjoint(_EXPLAIN_CHANCE) and not any(against_chance(all_time.merged(None))):
        yield _gap("There are too few rows to tell whether the model beats chance.")
    if small := count_small_slices(all_time):
        slices = format_count(all_time.slices, "slice", "slices")
        yield Unchecked(f"In {small:,} of {slices} there are too few rows to tell.")
    if status.arrivals and "labels_stopped" not in found:
        # A slice's labels may only be slower, but until they come nothing is known of it.
        keys = [
            scope.key
            for scope in status.scopes
            if scope.kind == "slice" and not scope.rows
            if (scope.predictions or 0) * status.coverage >= SURE_LABELS
        ]
        if keys:
            yield _gap(f"These slices have predictions, but no label yet: {listed(keys)}.")
    if reference is not None:
        yield from _lacking_in(reference, all_time)
    if not all_time.slices:
        yield Unchecked("The rows were not split into slices, so a weak one would not show.")
    if periods < 2:
        yield Unchecked("The rows were not split into periods, so a change would not show.")


def _lacking_in(reference: Timeline, all_time: Timeline) -> Iterator[Unchecked]:
    keys = all_time.keys[: all_time.slices]
    if keys and not reference.slices:
        yield Unchecked("The reference has no slices, so only all rows are held to it.")
    elif new := reference.places_of(keys).count(None):
        slices = format_count(len(keys), "slice", "slices")
        yield Unchecked(f"The reference lacks {new:,} of {slices}, so cannot judge those.")
    if unknown := [name for name in all_time.labels if name not in (None, *reference.labels)]:
        text = f"The reference lacks these classes, so cannot judge them: {listed(unknown)}."
        yield Unchecked(text, is_gap=unknown == all_time.labels)
    wanted = [key for key in all_time.measures if key in ("roc_auc", "recall")]
    if lacking := [METRIC_NAMES.get(key, key) for key in wanted if key not in reference.measures]:
        text = f"The reference has no {' or '.join(lacking)} that this one can be compared with."
        # A reference that has labels was surely meant to judge the quality too.
        has_labels = "observed_rate" in reference.measures
        yield Unchecked(text, is_gap=has_labels and len(lacking) == len(wanted))
    if (rows := reference.merged(None).n) < _FEWEST_IN_REFERENCE:
        rows = format_count(rows, "row", "rows")
        yield _gap(f"The reference has only {rows}, which is too few to judge by.")
