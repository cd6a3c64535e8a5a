"""A join's rules and counts, and all that its matcher holds as one immutable value."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from streameval._core.constants import NEVER, NO_TIME
from streameval._core.matcher import (
    JoinedRow,
    LabelEvent,
    Mark,
    MatchedId,
    Matcher,
    Prediction,
    joined,
)
from streameval._inputs.times import SECOND
from streameval._metrics.counts import ratio


class JoinStats(NamedTuple):
    """What has become of a join's events. Each is in one count, and a match is two events.

    A label that serves predictions in several slices is in each of their matches.

    Attributes:
        matched: Predictions that met their label.
        pending: Predictions that wait for one.
        expired: Predictions that had none within `max_wait`, and so got any `default_label`.
        evicted: Predictions given up early, to keep within `max_pending`.
        duplicates: Predictions and labels that came twice, of which one was dropped.
        unmatched_labels: Labels that have met no prediction, whether or not they still wait.
        coverage: Of the predictions that are no longer pending, the share that have a label.

    Examples:
        >>> import streameval as se
        >>> join = se.LabelJoin(se.BinaryMetrics(), max_wait="2h")
        >>> join.predict(["a", "b"], [0.9, 0.2])
        >>> join.label("a", 1)
        >>> join.stats.matched, join.stats.pending
        (1, 1)
    """

    matched: int
    pending: int
    expired: int
    evicted: int
    duplicates: int
    unmatched_labels: int
    coverage: float


class Counts(NamedTuple):
    """The events that no longer wait, by what became of them."""

    matched: int = 0
    expired: int = 0
    evicted: int = 0
    duplicates: int = 0
    abandoned_labels: int = 0


class Rules(NamedTuple):
    """A join's settings. Times are in microseconds."""

    max_wait: int
    max_pending: float
    keeps_last: bool
    default_label: Any

    @property
    def settles_late(self) -> bool:
        """Whether a row counts only at its deadline. Early labels alone would be biased."""
        return self.keeps_last or self.default_label is not None


class Matching(NamedTuple):
    """A `Matcher` at one moment. Each kind of entry is in the order of its arrival."""

    now: int = NO_TIME
    counts: Counts = Counts()
    predictions: Sequence[Prediction] = ()
    labels: Sequence[LabelEvent] = ()
    held: Sequence[JoinedRow] = ()  # These rows have their label, and wait for their deadline.
    matches: Sequence[MatchedId] = ()
    # If some events are elsewhere, as in a store, this counts the predictions and the labels.
    elsewhere: tuple[int, int] | None = None

    @classmethod
    def at(cls, mark: Mark, elsewhere: tuple[int, int] | None) -> "Matching":
        return cls._make([mark.now, Counts(*mark.counts), *mark.entries(), elsewhere])

    def resumed(self, rules: Rules, last_place: int = 0) -> Mark:
        """The mark of a new matcher that goes on from here, and gives only later places."""
        limits = [min(rules.max_pending, NEVER) - others for others in self.elsewhere or (0, 0)]
        last_place = max([last_place, *(side[-1].place for side in self.sides if side)])
        limits += [math.inf] * 2
        return Mark(Matcher(rules, self.now, self.counts, self.sides, limits, last_place))

    @property
    def sides(self) -> tuple[Sequence[Any], ...]:
        return self.predictions, self.labels, self.held, self.matches

    @property
    def example_id(self) -> Any:
        """Any id, which tells whether they all are text or numbers, or else None."""
        return next((side[0].id for side in self.sides if side), None)

    @property
    def waiting(self) -> tuple[int, int]:
        """How many predictions and labels wait, here or elsewhere."""
        predictions, labels = self.elsewhere or (0, 0)
        return len(self.predictions) + predictions, len(self.labels) + labels

    def without_events(self) -> "Matching":
        return Matching(self.now, self.counts, elsewhere=self.waiting)

    def stats(self, rules: Rules, overdue: int) -> JoinStats:
        """The counts once that many of the waiting predictions have expired."""
        matched, expired, evicted, duplicates, abandoned = self.counts
        (predictions, labels), expired = self.waiting, expired + overdue
        labelled = matched + expired * (rules.default_label is not None)
        coverage = ratio(labelled, matched + expired + evicted)
        pending, unmatched = predictions - overdue, abandoned + labels
        return JoinStats(matched, pending, expired, evicted, duplicates, unmatched, coverage)

    def set_back(self, allowed: int) -> "Matching":
        """Gives up all events past that time. A held row that goes is two unmatched halves."""
        kept = [[entry for entry in side if entry.time <= allowed] for side in self.sides]
        predictions, labels, held, matches = kept
        unmade = len(self.held) - len(held)
        matched, expired, evicted, duplicates, abandoned = self.counts
        expired += len(self.predictions) - len(predictions) + unmade
        abandoned += len(self.labels) - len(labels) + unmade
        counts = Counts(matched - unmade, expired, evicted, duplicates, abandoned)
        now = max((entry.time for side in kept for entry in side), default=NO_TIME)
        held = [joined(row, min(row.label_time, now), row.y) for row in held]
        return Matching(now, counts, predictions, labels, held, matches, self.elsewhere)


def is_ahead(now: int, allowed: int) -> bool:
    """Whether a stream must be set back. Otherwise every prediction would expire as it came."""
    return now - SECOND > allowed
